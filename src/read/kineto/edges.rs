//! Pairs begin (`B`) and end (`E`) events into spans.
//!
//! On each thread, an end closes the latest open begin of its name, or the latest of any name if it
//! has none itself. Going by name lets ranges cross:
//!
//! ```text
//! time    1      2      3      4
//! event   B a    B b    E a    E       gives a from 1 to 3, and b from 2 to 4
//! ```

use super::records::{Edge, LateArgs, RecordIndex};
use crate::trace::{Events, FastIndexMap, Id, NameId, SignatureId, Span, ThreadId};

/// How many of the latest open begins are searched for the name of an end.
const MAX_SEARCH_DEPTH: usize = 256;

/// Ends each begin's record at the time of its end event. Returns how many records have no end.
pub(super) fn pair_edges(edges: Vec<Edge>, events: &mut Events) -> usize {
    let mut edges_by_thread: FastIndexMap<ThreadId, Vec<Edge>> = FastIndexMap::default();
    for edge in edges {
        edges_by_thread.entry(edge.thread).or_default().push(edge);
    }
    let mut unpaired = 0;
    let mut endings = Vec::new();
    for edges in edges_by_thread.into_values() {
        unpaired += pair_on_thread(edges, &mut endings);
    }
    if !endings.is_empty() {
        Endings::new(endings).apply(events);
    }
    unpaired
}

/// Adds the endings of one thread's records. Returns how many of its records have no end.
fn pair_on_thread(mut edges: Vec<Edge>, endings: &mut Vec<Ending>) -> usize {
    // Only in a file that is in order of time does the order within one instant mean anything.
    // Otherwise, an instant's ends are put before its begins.
    if !edges.is_sorted_by_key(|edge| edge.time) {
        edges.sort_by_key(|edge| (edge.time, edge.begins));
    }
    let mut pairer = Pairer {
        open: Vec::new(),
        endings,
    };
    for instant in edges.chunk_by(|a, b| a.time == b.time) {
        let mut unmatched_ends = Vec::new();
        for edge in instant {
            if edge.begins {
                pairer.open.push(edge);
            } else if !pairer.close(edge, edge.name) {
                unmatched_ends.push(edge);
            }
        }
        // Such an end belongs to a range of no length, whose begin has come by now, or it goes by
        // another name than its begin.
        for end in unmatched_ends {
            if !pairer.close(end, end.name) {
                pairer.close(end, None);
            }
        }
    }
    let never_ended = pairer.open.iter().filter(|begin| begin.record.is_some());
    never_ended.count()
}

struct Pairer<'a> {
    /// The begins that have not ended yet, the latest last.
    open: Vec<&'a Edge>,
    endings: &'a mut Vec<Ending>,
}

impl Pairer<'_> {
    /// Closes the latest begin that has `name`, or the latest of all if no name is given. Returns
    /// whether there was such a begin.
    fn close(&mut self, end: &Edge, name: Option<NameId>) -> bool {
        let depth = self
            .open
            .iter()
            .rev()
            .take(MAX_SEARCH_DEPTH)
            .position(|begin| name.is_none() || begin.name == name);
        let Some(depth) = depth else {
            return false;
        };
        let begin = self.open.remove(self.open.len() - 1 - depth);
        if let Some(record) = begin.record {
            self.endings.push(Ending {
                record,
                time: end.time,
                late_args: end.late_args,
            });
        }
        true
    }
}

/// What an end event says about the record of its begin.
struct Ending {
    record: RecordIndex,
    time: i64,
    late_args: Option<LateArgs>,
}

/// The endings of all threads, sorted by their records.
struct Endings(Vec<Ending>);

impl Endings {
    fn new(mut endings: Vec<Ending>) -> Self {
        endings.sort_unstable_by_key(|ending| ending.record);
        Self(endings)
    }

    /// Moves the end of a record's span to its end event, and returns any `args` of that event.
    fn end_span(&self, record: RecordIndex, span: &mut Span) -> Option<LateArgs> {
        let found = self.0.binary_search_by_key(&record, |ending| ending.record);
        let ending = &self.0[found.ok()?];
        span.end = ending.time;
        ending.late_args
    }

    fn apply(&self, events: &mut Events) {
        events.ops.update(|id, mut op| {
            if let Some(late) = self.end_span(RecordIndex::Op(id.index()), &mut op.span) {
                op.external = late.external.or(op.external);
                op.sequence = late.sequence.or(op.sequence);
                if late.signature != SignatureId::EMPTY {
                    op.signature = late.signature;
                }
            }
            op
        });
        events.launches.update(|id, mut launch| {
            if let Some(late) = self.end_span(RecordIndex::Launch(id.index()), &mut launch.span) {
                launch.external = late.external.or(launch.external);
                launch.correlation = late.correlation.or(launch.correlation);
            }
            launch
        });
        events.gpu.update(|id, mut event| {
            if let Some(late) = self.end_span(RecordIndex::Gpu(id.index()), &mut event.span) {
                event.external = late.external.or(event.external);
                event.correlation = late.correlation.or(event.correlation);
            }
            event
        });
        events.frames.update(|id, mut frame| {
            self.end_span(RecordIndex::Frame(id.index()), &mut frame.span);
            frame
        });
        events.waits.update(|id, mut wait| {
            self.end_span(RecordIndex::Wait(id.index()), &mut wait.span);
            wait
        });
        events.overheads.update(|id, mut overhead| {
            self.end_span(RecordIndex::Overhead(id.index()), &mut overhead.span);
            overhead
        });
    }
}
