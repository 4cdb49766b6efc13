//! Takes events in any order, from any source, and puts them in the order that a trace promises.

use super::*;
use rayon::prelude::*;
use std::cmp::Reverse;

/// Some events, not yet packed.
#[derive(Default)]
pub(crate) struct NewEvents {
    pub ops: Vec<Op>,
    pub launches: Vec<Launch>,
    pub gpu: Vec<GpuEvent>,
    pub frames: Vec<Frame>,
    pub memory: Vec<MemoryEvent>,
    pub waits: Vec<Wait>,
    pub overheads: Vec<Overhead>,
    pub producers: Vec<(Label, Label)>,
}

/// How many events of each kind there are.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    pub ops: usize,
    pub launches: usize,
    pub gpu: usize,
    pub frames: usize,
    pub memory: usize,
    pub waits: usize,
    pub overheads: usize,
}

/// For each operator or annotation in the order in which it was given, its id.
pub(crate) type OpsAsGiven = Packed<u32, OpId>;

/// Collects events, and packs them as they come.
#[derive(Default)]
pub(crate) struct Builder {
    ops: Packer<OpId, Op>,
    launches: Packer<LaunchId, Launch>,
    gpu: Packer<WorkId, GpuEvent>,
    frames: Packer<FrameId, Frame>,
    memory: Packer<u32, MemoryEvent>,
    waits: Packer<u32, Wait>,
    overheads: Packer<u32, Overhead>,
    producers: Vec<(Label, Label)>,
}

impl Builder {
    pub fn add(&mut self, mut new: NewEvents) {
        self.ops.extend(&new.ops);
        self.launches.extend(&new.launches);
        self.gpu.extend(&new.gpu);
        self.frames.extend(&new.frames);
        self.memory.extend(&new.memory);
        self.waits.extend(&new.waits);
        self.overheads.extend(&new.overheads);
        self.producers.append(&mut new.producers);
    }

    pub fn counts(&self) -> Counts {
        Counts {
            ops: self.ops.len(),
            launches: self.launches.len(),
            gpu: self.gpu.len(),
            frames: self.frames.len(),
            memory: self.memory.len(),
            waits: self.waits.len(),
            overheads: self.overheads.len(),
        }
    }

    /// Whether one kind of event has more records than ids can index.
    pub fn is_overfull(&self) -> bool {
        let Counts {
            ops,
            launches,
            gpu,
            frames,
            memory,
            waits,
            overheads,
        } = self.counts();
        [ops, launches, gpu, frames, memory, waits, overheads]
            .into_iter()
            .any(|count| count > MAX_RECORDS)
    }

    /// Sorts the events. `amend` first sees them in the order in which they were given, to settle
    /// what the source learnt only at its end.
    pub fn finish(self, amend: impl FnOnce(&mut Events)) -> (Events, OpsAsGiven) {
        let mut events = Events {
            ops: self.ops.finish(),
            launches: self.launches.finish(),
            gpu: self.gpu.finish(),
            frames: self.frames.finish(),
            memory: self.memory.finish(),
            waits: self.waits.finish(),
            overheads: self.overheads.finish(),
            producers: self.producers,
            ..Events::default()
        };
        amend(&mut events);
        let as_given = sort_ops(&mut events.ops);
        sort(
            &mut events.launches,
            |launch| launch.span.start,
            |launch| launch.correlation,
        );
        sort(
            &mut events.frames,
            |frame| frame.span.start,
            |frame| Reverse(frame.span.end),
        );
        sort(&mut events.memory, |event| event.time, |_| ());
        sort(
            &mut events.waits,
            |wait| wait.span.start,
            |wait| wait.correlation,
        );
        sort(
            &mut events.overheads,
            |overhead| overhead.span.start,
            |overhead| Reverse(overhead.span.end),
        );
        events.survey_ops();
        (events, as_given)
    }
}

impl Events {
    /// Sets the fields that follow from `ops`, which must be in order by now.
    pub(super) fn survey_ops(&mut self) {
        let ids = self.ops.ids();
        let (operators, annotations) =
            ids.partition(|id| self.ops.get(id).kind != OpKind::Annotation);
        self.operators = operators;
        self.annotations = annotations;
        self.has_shapes = self.ops.any(|op| op.signature != SignatureId::EMPTY);
    }
}

/// Sorts a table by `time`, and rows with equal times by `tie`.
fn sort<I: Id, T: Row, Tie: Ord>(
    table: &mut Packed<I, T>,
    time: impl Fn(T) -> i64 + Sync,
    tie: impl Fn(T) -> Tie + Sync,
) {
    let key = |id| Some((0, time(table.get(id))));
    let order = in_order(table.ids(), key, |tied| {
        tied.sort_by_key(|entry| tie(table.get(entry.id)))
    });
    rearrange(table, &order);
}

/// Puts the operators before the annotations, and each in order of their starts.
fn sort_ops(ops: &mut Packed<OpId, Op>) -> OpsAsGiven {
    let order = in_order(
        ops.ids(),
        |id| {
            let op = ops.get(id);
            let group = u32::from(op.kind == OpKind::Annotation);
            Some((group, op.span.start))
        },
        |tied| sort_tied_ops(ops, tied),
    );
    rearrange(ops, &order);
    // `order` leads from the new id to the old position, and the caller needs the reverse.
    let new_ids = order
        .ids()
        .par_iter()
        .map(|id| (order.get(id).index() as u32, id));
    Packed::scattered(order.len(), new_ids, |id| id.unwrap_or(OpId::from_index(0)))
}

/// Orders operators that start at the same time. The longer one is the parent, and comes first.
///
/// But an operator of 0 µs may precede a longer one without being its child. External ids then
/// decide, since they rise in the order in which operators began, whatever the order of the file.
fn sort_tied_ops(ops: &Packed<OpId, Op>, tied: &mut [Timed<OpId>]) {
    let ids_decide = tied
        .iter()
        .any(|entry| ops.get(entry.id).span.length() == 0)
        && tied
            .iter()
            .all(|entry| ops.get(entry.id).external.is_some());
    if ids_decide {
        tied.sort_by_key(|entry| {
            let op = ops.get(entry.id);
            (op.external, Reverse(op.span.end))
        });
    } else {
        tied.sort_by_key(|entry| {
            let op = ops.get(entry.id);
            (Reverse(op.span.end), op.external)
        });
    }
}

/// Rebuilds `table` so that row `id` is its old row `order.get(id)`, unless no row moves.
fn rearrange<I: Id, T: Row>(table: &mut Packed<I, T>, order: &Packed<I, I>) {
    if order.ids().any(|id| order.get(id) != id) {
        *table = Packed::from_fn(order.len(), |id| table.get(order.get(id)));
    }
}
