//! Memory over time, by what it holds. A tensor's kind follows from the phase that made it, and from how long it lived.

use super::allocations::{Allocation, Usage, events_on, recorded_device};
use crate::names::{Tag, optimizer_states};
use crate::run::{Phase, View};
use crate::table::table_row;
use crate::trace::{Intervals, Span};
use crate::units::micros;
use rayon::slice::ParallelSliceMut;
use serde::Serialize;

/// Each stretch of time gives its fullest moment, so the peak is among the samples.
const STRETCHES: i64 = 400;

table_row! {
    #[derive(Clone, Serialize)]
    pub(crate) struct MemorySample {
        /// Since the first allocation or release.
        pub at_us: f64,
        pub step: Option<u64>,
        pub phase: &'static str,
        pub parameter_bytes: u64,
        pub gradient_bytes: u64,
        pub optimizer_state_bytes: u64,
        pub activation_bytes: u64,
        pub communication_bytes: u64,
        /// Temporaries, and what was there before recording and is of no known kind.
        pub other_bytes: u64,
        /// The sum of those six.
        pub allocated_bytes: u64,
        pub reserved_bytes: Option<u64>,
    }
}

impl MemorySample {
    pub const KINDS: [&str; 6] = [
        "weights",
        "gradients",
        "optimizer state",
        "activations",
        "communication buffers",
        "other",
    ];

    pub fn by_kind(&self) -> [u64; 6] {
        [
            self.parameter_bytes,
            self.gradient_bytes,
            self.optimizer_state_bytes,
            self.activation_bytes,
            self.communication_bytes,
            self.other_bytes,
        ]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Weights,
    Gradients,
    OptimizerState,
    Activations,
    Communication,
    Other,
}

pub(super) struct Kinds<'a> {
    view: &'a View,
    communicating: Intervals,
    /// When the first product began. A model is built before that.
    first_use: i64,
}

impl<'a> Kinds<'a> {
    pub fn new(view: &'a View) -> Self {
        let communicates = view
            .trace
            .by_name(|name| Tag::CommunicationOp.fits(name) || Tag::ShardingRange.fits(name));
        let mut products = view.calls().filter(|call| view.family(call).is_product());
        let first_use = products
            .find_map(|call| call.op)
            .map(|op| view.links.tree.lineage(Some(op)).last().unwrap_or(op));
        let first_use = first_use.map_or(i64::MIN, |op| view.trace.op(op).span.start);
        Self {
            view,
            communicating: view.trace.time_in(&communicates),
            first_use,
        }
    }

    pub fn of(&self, allocation: &Allocation) -> Kind {
        let Allocation {
            made, freed, op, ..
        } = *allocation;
        if made == i64::MIN {
            return Kind::Other;
        }
        let outlives = |phase: &Intervals| {
            phase
                .parts_in(Span {
                    start: made,
                    end: i64::MAX / 2,
                })
                .next()
                .is_none_or(|it| freed > it.end)
        };
        let stages = &self.view.phases;
        match self.view.stage(op, made) {
            Phase::Backward if outlives(&stages.backward) => Kind::Gradients,
            _ if self.communicating.has(made) => Kind::Communication,
            Phase::Optimizer if outlives(&stages.optimizer) => Kind::OptimizerState,
            Phase::Forward if made < self.first_use && freed == i64::MAX => Kind::Weights,
            Phase::Forward | Phase::Data => Kind::Activations,
            _ if op.is_some_and(|op| {
                self.view.links.autograd.phase(op) == crate::link::AutogradPass::Recompute
            }) =>
            {
                Kind::Activations
            }
            _ => Kind::Other,
        }
    }
}

/// Empty for an estimate. Also tells whether older memory was divided by the size of the parameters.
pub(super) fn samples(
    view: &View,
    usage: &Usage,
    kinds: &Kinds,
    parameter_bytes: Option<u64>,
) -> (Vec<MemorySample>, bool) {
    let Some(device) = recorded_device(view).filter(|_| !usage.is_estimated) else {
        return (Vec::new(), false);
    };
    let of_one = |allocation: &Allocation| {
        let kind = kinds.of(allocation);
        allocation
            .changes()
            .map(move |(time, order, bytes)| (time, order, bytes, kind))
    };
    let mut changes: Vec<_> = usage
        .allocations
        .iter()
        .flat_map(of_one)
        .filter(|&(time, ..)| time != i64::MAX)
        .collect();
    changes.par_sort_unstable();
    let (earlier, changes) =
        changes.split_at(changes.partition_point(|&(time, ..)| time == i64::MIN));
    let Some((first, last)) = changes.first().zip(changes.last()) else {
        return (Vec::new(), false);
    };
    let released: i64 = earlier.iter().map(|&(_, _, bytes, _)| bytes).sum();
    let before = events_on(view, device)
        .next()
        .and_then(|event| Some(event.total_allocated?.get().min(1 << 60) as i64 - event.bytes));
    let mut held = standing(
        view,
        before
            .filter(|_| usage.includes_earlier)
            .map_or(0, |before| (before - released).max(0)),
        parameter_bytes,
    );
    let is_divided = held[Kind::Weights as usize] > 0;
    held[Kind::Other as usize] += released;

    let reserved: Vec<(i64, u64)> = events_on(view, device)
        .filter_map(|event| Some((event.time, event.total_reserved?.get())))
        .collect();
    let stretch = (last.0 - first.0) / STRETCHES + 1;
    let sample = |(time, held): (i64, [i64; 6])| {
        let [
            parameter_bytes,
            gradient_bytes,
            optimizer_state_bytes,
            activation_bytes,
            communication_bytes,
            other_bytes,
        ] = held.map(|bytes| bytes.max(0) as u64);
        MemorySample {
            at_us: micros(time - first.0),
            step: view.links.steps.number_at(time),
            phase: view.phases.at(time).name(),
            parameter_bytes,
            gradient_bytes,
            optimizer_state_bytes,
            activation_bytes,
            communication_bytes,
            other_bytes,
            allocated_bytes: held.iter().sum::<i64>().max(0) as u64,
            reserved_bytes: reserved
                .partition_point(|&(at, _)| at <= time)
                .checked_sub(1)
                .map(|place| reserved[place].1),
        }
    };
    let mut stretches = changes
        .chunk_by(|a, b| (a.0 - first.0) / stretch == (b.0 - first.0) / stretch)
        .peekable();
    let mut moments = Vec::new();
    while let Some(changes) = stretches.next() {
        let states = changes.iter().map(|&(time, _, bytes, kind)| {
            held[kind as usize] += bytes;
            (time, held)
        });
        moments.extend(states.max_by_key(|(_, held)| held.iter().sum::<i64>()));
        // A sample stands until the next, so a pause needs the state that it began with.
        let closing = (changes[changes.len() - 1].0, held);
        let pauses = stretches
            .peek()
            .is_none_or(|next| next[0].0 - closing.0 > stretch);
        moments.extend(Some(closing).filter(|closing| pauses && moments.last() != Some(closing)));
    }
    (moments.into_iter().map(sample).collect(), is_divided)
}

/// Of the `bytes` that were there before recording and stay: the weights, and the states that the optimizer keeps for each.
fn standing(view: &View, bytes: i64, parameter_bytes: Option<u64>) -> [i64; 6] {
    let weights = parameter_bytes
        .map(|size| size.min(1 << 56) as i64)
        .filter(|&size| size <= bytes)
        .unwrap_or(0);
    let optimizer = view
        .trace
        .symbols
        .names
        .values()
        .filter(|name| Tag::OptimizerStep.fits(name));
    let states = optimizer
        .map(|name| optimizer_states(name) as i64)
        .min()
        .unwrap_or(0)
        * weights;
    let states = if weights + states <= bytes { states } else { 0 };
    [weights, 0, states, 0, 0, bytes - weights - states]
}
