//! Pairs `B` and `E` events into spans.

use super::records::{Edge, Record};
use crate::trace::{Events, FastIndexMap, NameId, SignatureId};

/// A named end closes the latest begin of that name among this many, since ranges can cross.
const SEARCH_DEPTH: usize = 256;

type Open = Vec<(Option<NameId>, Option<Record>)>;

/// Ends each `B` record at its `E`, and returns how many have none.
pub(super) fn pair_edges(edges: Vec<Edge>, events: &mut Events) -> usize {
    let mut threads: FastIndexMap<_, Vec<Edge>> = FastIndexMap::default();
    edges.into_iter().for_each(|edge| threads.entry(edge.thread).or_default().push(edge));
    let mut unpaired = 0;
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
                } else if !close(&mut open, edge, edge.name, events) {
                    too_early.push(edge);
                }
            }
            // These end something of no length, or go by another name than their begin.
            for edge in too_early {
                let _ = close(&mut open, edge, edge.name, events) || close(&mut open, edge, None, events);
            }
        }
        unpaired += open.iter().filter(|(_, record)| record.is_some()).count();
    }
    unpaired
}

fn close(open: &mut Open, end: &Edge, name: Option<NameId>, events: &mut Events) -> bool {
    let depth = open.iter().rev().take(SEARCH_DEPTH).position(|&(begun, _)| name.is_none() || begun == name);
    let Some((_, record)) = depth.map(|depth| open.remove(open.len() - 1 - depth)) else { return false };
    let late = end.late_args.as_ref();
    let (external, correlation) = (late.and_then(|args| args.external), late.and_then(|args| args.correlation));
    match record {
        Some(Record::Op(index)) => {
            let op = &mut events.ops[index];
            (op.span.end, op.external) = (end.time, external.or(op.external));
            op.sequence = late.and_then(|args| args.sequence).or(op.sequence);
            op.signature =
                late.map(|args| args.signature).filter(|&id| id != SignatureId::EMPTY).unwrap_or(op.signature);
        }
        Some(Record::Launch(index)) => {
            let call = &mut events.launches[index];
            (call.span.end, call.external, call.correlation) =
                (end.time, external.or(call.external), correlation.or(call.correlation));
        }
        Some(Record::Gpu(index)) => {
            let event = &mut events.gpu[index];
            (event.span.end, event.external, event.correlation) =
                (end.time, external.or(event.external), correlation.or(event.correlation));
        }
        Some(Record::Frame(index)) => events.frames[index].span.end = end.time,
        None => {}
    }
    true
}
