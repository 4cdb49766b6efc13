//! Gathers the records of all batches, and puts them in order of time.

use super::edges::pair_edges;
use super::lost_time::place_lost_events;
use super::records::{Edge, Record, Records, Seen};
use crate::trace::*;
use rayon::prelude::*;
use std::cmp::Reverse;

#[derive(Default)]
pub(super) struct Tables {
    pub ops: Packer<OpId, Op>,
    launches: Packer<LaunchId, Launch>,
    pub gpu: Packer<WorkId, GpuEvent>,
    frames: Packer<FrameId, Frame>,
    memory: Packer<u32, MemoryEvent>,
    producers: Vec<(Label, Label)>,
    edges: Vec<Edge>,
    pub seen: Seen,
}

/// For each operator or annotation in the order of the file, its id.
pub(super) type OpsInFile = Packed<u32, OpId>;

impl Tables {
    pub fn append(&mut self, mut batch: Records) {
        for edge in &mut batch.edges {
            edge.record = edge.record.map(|record| match record {
                Record::Op(index) => Record::Op(self.ops.len() + index),
                Record::Launch(index) => Record::Launch(self.launches.len() + index),
                Record::Gpu(index) => Record::Gpu(self.gpu.len() + index),
                Record::Frame(index) => Record::Frame(self.frames.len() + index),
            });
        }
        self.ops.extend(&batch.ops);
        self.launches.extend(&batch.launches);
        self.gpu.extend(&batch.gpu);
        self.frames.extend(&batch.frames);
        self.memory.extend(&batch.memory);
        self.producers.append(&mut batch.producers);
        self.edges.append(&mut batch.edges);
        self.seen.add(batch.seen);
    }

    pub fn is_overfull(&self) -> bool {
        let lengths = [self.ops.len(), self.launches.len(), self.gpu.len(), self.frames.len(), self.memory.len()];
        lengths.into_iter().any(|length| length > MAX_RECORDS)
    }

    pub fn finish(self) -> (Events, OpsInFile, Seen) {
        let mut events = Events {
            ops: self.ops.finish(),
            launches: self.launches.finish(),
            gpu: self.gpu.finish(),
            frames: self.frames.finish(),
            memory: self.memory.finish(),
            producers: self.producers,
            ..Events::default()
        };
        let unpaired = pair_edges(self.edges, &mut events);
        let misplaced = place_lost_events(&mut events);
        let in_file = sort_ops(&mut events.ops);
        sort(&mut events.launches, |launch| launch.span.start, |launch| launch.correlation);
        sort(&mut events.frames, |frame| frame.span.start, |frame| Reverse(frame.span.end));
        sort(&mut events.memory, |event| event.time, |_| ());
        (events.operators, events.annotations) =
            events.ops.ids().partition(|id| events.ops.get(id).kind != OpKind::Annotation);
        events.has_shapes = events.ops.any(|op| op.signature != SignatureId::EMPTY);
        (events, in_file, Seen { unpaired, misplaced, ..self.seen })
    }
}

fn sort<I: Id, T: Row, Tie: Ord>(
    table: &mut Packed<I, T>,
    time: impl Fn(T) -> i64 + Sync,
    tie: impl Fn(T) -> Tie + Sync,
) {
    let key = |id| Some((0, time(table.get(id))));
    let order = in_order(table.ids(), key, |tied| tied.sort_by_key(|entry| tie(table.get(entry.id))));
    rearrange(table, &order);
}

fn sort_ops(ops: &mut Packed<OpId, Op>) -> OpsInFile {
    let key = |id| Some(((ops.get(id).kind == OpKind::Annotation).into(), ops.get(id).span.start));
    let order = in_order(ops.ids(), key, |tied| {
        // External ids rise in the order in which operators began, whatever the order of the file.
        // A 0 µs operator may precede a longer one with the same start, without being its child.
        let by_id_alone = tied.iter().any(|entry| ops.get(entry.id).span.length() == 0)
            && tied.iter().all(|entry| ops.get(entry.id).external.is_some());
        tied.sort_by_key(|entry| {
            let op = ops.get(entry.id);
            (op.external.filter(|_| by_id_alone), Reverse(op.span.end), op.external)
        });
    });
    rearrange(ops, &order);
    let places = order.ids().par_iter().map(|id| (order.get(id).index() as u32, id));
    Packed::scattered(order.len(), places, |id| id.unwrap_or(OpId::from_index(0)))
}

fn rearrange<I: Id, T: Row>(table: &mut Packed<I, T>, order: &Packed<I, I>) {
    if order.ids().any(|id| order.get(id) != id) {
        *table = Packed::from_fn(order.len(), |id| table.get(order.get(id)));
    }
}
