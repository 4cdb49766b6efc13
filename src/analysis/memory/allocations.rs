//! Each tensor's size and lifetime: from `[memory]` events, or else estimated from shapes.

use super::visits::Visits;
use crate::cost::{
    Family, {self},
};
use crate::link::{AutogradPass, Spans};
use crate::run::{Call, View};
use crate::trace::{Label, MemoryEvent, OpId, Span};
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub bytes: i64,
    /// `i64::MIN` for one made before recording began.
    pub made: i64,
    /// `i64::MAX` for one that outlives the trace.
    pub freed: i64,
    pub op: Option<OpId>,
}

/// A time, an order within that instant, and bytes gained or lost.
pub(super) type Delta = (i64, i64, i64);

impl Allocation {
    pub fn changes(&self) -> [Delta; 2] {
        [
            (self.made, 0, self.bytes),
            (self.freed, i64::from(self.freed == self.made), -self.bytes),
        ]
    }
}

/// The highest running total, and its time.
pub(super) fn peak(changes: impl Iterator<Item = Delta>) -> (i64, i64) {
    let mut changes: Vec<Delta> = changes.collect();
    changes.par_sort_unstable();
    let totals = changes.iter().scan(0_i64, |total, &(time, _, bytes)| {
        *total = total.saturating_add(bytes);
        Some((*total, time))
    });
    totals.fold(
        (0, i64::MIN),
        |best, next| if next.0 > best.0 { next } else { best },
    )
}

pub(super) struct Usage {
    pub is_estimated: bool,
    pub includes_earlier: bool,
    pub allocations: Vec<Allocation>,
    pub peak_bytes: u64,
    pub peak_op: Option<OpId>,
}

/// The device whose allocations count.
pub(super) fn recorded_device(view: &View) -> Option<i32> {
    let events = &view.trace.events.memory;
    let wanted = view.processor(view.main_processor()).gpu;
    // AMD numbers its kernels' device and its allocations' differently.
    let uses_gpu = view.on_gpu() || events.any(|event| event.device >= 0);
    let on_device = || {
        events
            .iter()
            .map(|event| event.device)
            .filter(|&device| (device >= 0) == uses_gpu)
    };
    on_device()
        .find(|&device| Some(device) == wanted)
        .or_else(|| on_device().next())
}

pub(super) fn events_on(view: &View, device: i32) -> impl Iterator<Item = MemoryEvent> {
    view.trace
        .events
        .memory
        .iter()
        .filter(move |event| event.device == device && view.is_in_chosen_steps(event.time))
}

/// By the allocator's own totals.
pub(crate) fn recorded_peak(view: &View) -> Option<u64> {
    events_on(view, recorded_device(view)?)
        .filter_map(|event| event.total_allocated)
        .max()
        .map(u64::from)
}

impl Usage {
    pub fn new(view: &View, visits: &Visits) -> Option<Self> {
        match recorded_device(view) {
            Some(device) => Some(Self::recorded(view, device)),
            None => knows_outputs(view).then(|| Self::estimated(view, visits)),
        }
    }

    fn with_peak(is_estimated: bool, allocations: Vec<Allocation>) -> Self {
        let (bytes, time) = peak(allocations.iter().flat_map(Allocation::changes));
        let peak_op = allocations
            .iter()
            .find(|allocation| allocation.made == time)
            .and_then(|allocation| allocation.op);
        Self {
            is_estimated,
            includes_earlier: false,
            allocations,
            peak_bytes: bytes as u64,
            peak_op,
        }
    }

    fn recorded(view: &View, device: i32) -> Self {
        let trace = &view.trace;
        let events = events_on(view, device);
        let operators = Spans::new(&trace.events.ops, trace.events.operators);
        let mut cursor = operators.cursor();
        let mut allocations: Vec<Allocation> = Vec::new();
        // Old traces give no address; a release then frees the latest allocation of its size.
        let mut alive: FxHashMap<(Option<Label>, i64), Vec<usize>> = FxHashMap::default();
        let mut highest = None;
        for event in events {
            let op = cursor.innermost(event.thread, Span::at(event.time));
            let key = (event.address, event.bytes.abs());
            let same = alive.entry(key).or_default();
            if event.bytes > 0 {
                same.push(allocations.len());
                allocations.push(Allocation {
                    bytes: event.bytes,
                    made: event.time,
                    freed: i64::MAX,
                    op,
                });
            } else if let Some(index) = same.pop() {
                allocations[index].freed = event.time;
            } else {
                allocations.push(Allocation {
                    bytes: -event.bytes,
                    made: i64::MIN,
                    freed: event.time,
                    op: None,
                });
            }
            if same.is_empty() {
                alive.remove(&key);
            }
            if let Some(total) = event
                .total_allocated
                .filter(|total| highest.is_none_or(|(most, _)| total.get() > most))
            {
                highest = Some((total.get(), op));
            }
        }
        let counted = Self::with_peak(false, allocations);
        // A GPU allocator's own total includes what was allocated before recording began.
        match highest {
            Some((peak_bytes, peak_op)) => Self {
                peak_bytes,
                peak_op,
                includes_earlier: device >= 0,
                ..counted
            },
            None => counted,
        }
    }

    /// Each forward output lives until its operator's part of the backward pass, or without one
    /// until the outermost module returns.
    fn estimated(view: &View, visits: &Visits) -> Self {
        let trace = &view.trace;
        let links = &view.links;
        let in_backward = |op: OpId| links.autograd.phase(op) != AutogradPass::Forward;
        let backward_starts = trace
            .events
            .operators
            .select(|op| in_backward(op).then(|| trace.op(op).span.start));
        let allocation = |call: &Call| {
            let op = call
                .op
                .filter(|&op| links.autograd.phase(op) == AutogradPass::Forward)?;
            let cost = view.cost(call)?;
            let fills_new = links
                .tree
                .parent(op)
                .is_some_and(|parent| cost::fills_new(trace.op_name(parent)));
            let is_in_model = visits.is_in_model(view, op);
            let made = trace.op(op).span.start;
            let outermost =
                std::iter::successors(visits.of_op[op], |&visit| visits.all[visit].parent).last();
            let step_end = call
                .step
                .map_or(i64::MAX, |step| links.steps.all[step].span.end);
            let next_backward = backward_starts
                .get(backward_starts.partition_point(|&start| start <= made))
                .copied()
                .filter(|&start| start < step_end);
            let node = links
                .tree
                .lineage(Some(op))
                .find_map(|maker| links.autograd.node(maker))
                .map(|node| trace.op(node).span.end);
            let freed = node
                .or(next_backward)
                .or(outermost.map(|visit| visits.all[visit].span.end))
                .unwrap_or(step_end)
                .saturating_add(1);
            ((cost.allocates || fills_new) && is_in_model).then_some(Allocation {
                bytes: cost.written.get()?.min(1 << 42) as i64,
                made,
                freed,
                op: Some(op),
            })
        };
        Self::with_peak(
            true,
            view.call_ids().select(|id| allocation(&view.call(id))),
        )
    }
}

/// Whether the outputs of most forward calls are known. A generated kernel does not mark its own.
fn knows_outputs(view: &View) -> bool {
    let [known, all] = view.fold_calls(|[known, all]: &mut [i64; 2], _, call| {
        if view.phase(call) == AutogradPass::Forward {
            let is_known =
                view.cost(call).is_some() && view.price(call.price).family != Family::Compiled;
            *known += if is_known { call.time } else { 0 };
            *all += call.time;
        }
    });
    view.trace.has_shapes() && known as f64 >= 0.9 * all as f64
}

impl Visits {
    /// Adds each allocation to the visits that it outlives.
    pub fn charge(&mut self, view: &View, allocations: &[Allocation]) {
        for allocation in allocations {
            let mut visit = allocation
                .op
                .filter(|&op| {
                    view.links.autograd.phase(op) == AutogradPass::Forward
                        && !self.is_sharding(view, op)
                })
                .and_then(|op| self.of_op[op]);
            while let Some(outer) = visit
                .map(|visit| &mut self.all[visit])
                .filter(|visit| allocation.freed > visit.span.end)
            {
                outer.left_alive += allocation.bytes;
                visit = outer.parent;
            }
        }
    }
}
