//! Pairs `B` and `E` events into spans.

use crate::read::kineto::records::{Edge, LateArgs, Record};
use crate::trace::{Events, FastIndexMap, Id, Label, NameId, SignatureId};

/// A named end closes the latest begin of that name among this many, since ranges can cross.
const SEARCH_DEPTH: usize = 256;

type Open = Vec<(Option<NameId>, Option<Record>)>;

/// A record, the time of its end, and the `args` given there.
type Ending = (Record, i64, Option<LateArgs>);

/// Ends each `B` record at its `E`, and returns how many have none.
pub(crate) fn pair_edges(edges: Vec<Edge>, events: &mut Events) -> usize {
    let mut threads: FastIndexMap<_, Vec<Edge>> = FastIndexMap::default();
    edges
        .into_iter()
        .for_each(|edge| threads.entry(edge.thread).or_default().push(edge));
    let mut unpaired = 0;
    let mut endings = Vec::new();
    for mut edges in threads.into_values() {
        // Only in a file that is in order of time does the order within one instant mean anything.
        let is_ordered = edges.is_sorted_by_key(|edge| edge.time);
        edges.sort_by_key(|edge| (edge.time, edge.begins && !is_ordered));
        let mut open = Open::new();
        for instant in edges.chunk_by(|a, b| a.time == b.time) {
            let mut too_early = Vec::new();
            for edge in instant {
                if edge.begins {
                    open.push((edge.name, edge.record));
                } else if !close(&mut open, edge, edge.name, &mut endings) {
                    too_early.push(edge);
                }
            }
            // These end something of no length, or go by another name than their begin.
            for edge in too_early {
                let _ = close(&mut open, edge, edge.name, &mut endings)
                    || close(&mut open, edge, None, &mut endings);
            }
        }
        unpaired += open.iter().filter(|(_, record)| record.is_some()).count();
    }
    if !endings.is_empty() {
        apply(endings, events);
    }
    unpaired
}

fn close(open: &mut Open, end: &Edge, name: Option<NameId>, endings: &mut Vec<Ending>) -> bool {
    let depth = open
        .iter()
        .rev()
        .take(SEARCH_DEPTH)
        .position(|&(begun, _)| name.is_none() || begun == name);
    let Some((_, record)) = depth.map(|depth| open.remove(open.len() - 1 - depth)) else {
        return false;
    };
    endings.extend(record.map(|record| (record, end.time, end.late_args)));
    true
}

fn apply(mut endings: Vec<Ending>, events: &mut Events) {
    endings.sort_unstable_by_key(|&(record, ..)| record);
    let end = |record: Record, time: &mut i64| {
        let (_, end, late) = endings[endings
            .binary_search_by_key(&record, |&(record, ..)| record)
            .ok()?];
        *time = end;
        late
    };
    let take_ids =
        |late: Option<LateArgs>, external: &mut Option<Label>, correlation: &mut Option<Label>| {
            *external = late.and_then(|late| late.external).or(*external);
            *correlation = late.and_then(|late| late.correlation).or(*correlation);
        };
    events.ops.update(|id, mut op| {
        if let Some(late) = end(Record::Op(id.index()), &mut op.span.end) {
            (op.external, op.sequence) =
                (late.external.or(op.external), late.sequence.or(op.sequence));
            op.signature = if late.signature == SignatureId::EMPTY {
                op.signature
            } else {
                late.signature
            };
        }
        op
    });
    events.launches.update(|id, mut call| {
        take_ids(
            end(Record::Launch(id.index()), &mut call.span.end),
            &mut call.external,
            &mut call.correlation,
        );
        call
    });
    events.gpu.update(|id, mut event| {
        take_ids(
            end(Record::Gpu(id.index()), &mut event.span.end),
            &mut event.external,
            &mut event.correlation,
        );
        event
    });
    events.frames.update(|id, mut frame| {
        end(Record::Frame(id.index()), &mut frame.span.end);
        frame
    });
    events.waits.update(|id, mut wait| {
        end(Record::Wait(id.index()), &mut wait.span.end);
        wait
    });
    events.overheads.update(|id, mut overhead| {
        end(Record::Overhead(id.index()), &mut overhead.span.end);
        overhead
    });
}
