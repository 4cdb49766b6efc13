//! Finds when the host was blocked on the GPU or on another rank.
//!
//! A call that synchronises waits for as long as it lasts. A blocking copy or a `cudaFree` also
//! does work of its own, so it waits only while the GPU is busy:
//!
//! ```text
//! host    [ cudaFree                          ]
//! GPU     [ earlier kernels   ]
//! cause   |      waiting      |  allocation   |
//! ```

use super::threads::HostThreads;
use crate::link::Links;
use crate::names::Tag;
use crate::run::Ledger;
use crate::trace::{Id, Ids, Launch, LaunchId, Span, Trace};

/// This many queries in a row, with no launch between them, are a wait. Fewer are only checks.
const MIN_POLLS_IN_WAIT: usize = 8;

/// The calls of the driving threads that can block: syncs, blocking copies, and calls that free
/// memory.
pub(super) fn blocking_calls(trace: &Trace, links: &Links, threads: &HostThreads) -> Vec<LaunchId> {
    let calls = &trace.events.launches;
    let can_block = trace.by_name(|name| Tag::SyncCall.fits(name) || Tag::DriverRelease.fits(name));
    let mut found = calls
        .ids()
        .select(|id| can_block[calls.get(id).name].then_some(id));

    // An asynchronous copy of pageable memory blocks too, if it starts before its call returns.
    let is_pageable = Tag::PageableCopy.among(trace);
    if is_pageable.contains(&true) {
        let gpu = &trace.events.gpu;
        found.extend(gpu.ids().select(|id| {
            if !is_pageable[gpu.get(id).name] {
                return None;
            }
            let launch = links.gpu.get(id).launch?;
            (gpu.get(id).span.start <= calls.get(launch).span.end).then_some(launch)
        }));
    }
    found.retain(|&id| threads.drives(calls.get(id).thread));
    found.sort_unstable();
    found.dedup();
    found
}

/// The waits of the driving threads, except those for room in a full queue.
pub(super) fn blocked_time(
    trace: &Trace,
    ledger: &Ledger,
    blocking_calls: &[LaunchId],
    polling_loops: &[Launch],
) -> Vec<Span> {
    if !ledger.on_gpu {
        return waits_for_collectives(ledger);
    }
    let only_waits =
        trace.by_name(|name| Tag::SyncCall.fits(name) && !Tag::BlockingCopy.fits(name));
    let calls = blocking_calls
        .iter()
        .map(|&id| trace.events.launches.get(id));
    let mut waits = Vec::new();
    for call in calls.chain(polling_loops.iter().copied()) {
        if only_waits[call.name] {
            waits.push(call.span);
            continue;
        }
        for gpu in ledger.processors.iter() {
            waits.extend(gpu.busy.parts_in(call.span));
            waits.extend(gpu.unrecorded_time.left_out.parts_in(call.span));
            waits.extend(gpu.unrecorded_time.stalled.parts_in(call.span));
        }
    }
    waits
}

/// Without a GPU, the host waits during collectives, unless it computes meanwhile.
fn waits_for_collectives(ledger: &Ledger) -> Vec<Span> {
    let collectives = ledger.collectives.iter().map(|collective| collective.span);
    super::outside_all(
        collectives.collect(),
        ledger.processors.iter().map(|cpu| &*cpu.compute),
    )
}

/// Each loop in which a driving thread asks again and again whether the GPU is done. A loop becomes
/// one call, from the start of its first query to the end of its last.
pub(super) fn polling_loops(trace: &Trace, threads: &HostThreads) -> Vec<Launch> {
    let calls = &trace.events.launches;
    let is_query = Tag::QueryCall.among(trace);
    if !is_query.contains(&true) {
        return Vec::new();
    }
    let queries = calls.ids().select(|id| {
        (is_query[calls.get(id).name] && threads.drives(calls.get(id).thread)).then_some(id)
    });
    let ends_loop = trace.by_name(|name| {
        let tags = [
            Tag::WorkCall,
            Tag::SyncCall,
            Tag::EventRecord,
            Tag::StreamWaitCall,
        ];
        tags.iter().any(|tag| tag.fits(name))
    });
    let are_in_one_loop = |first: &LaunchId, second: &LaunchId| {
        let between = Ids::<LaunchId>::new(first.index() + 1..second.index()).iter();
        !between
            .map(|id| calls.get(id))
            .any(|call| ends_loop[call.name] && threads.drives(call.thread))
    };

    let mut loops = Vec::new();
    for series in queries.chunk_by(are_in_one_loop) {
        if series.len() >= MIN_POLLS_IN_WAIT {
            let first = calls.get(series[0]);
            let last = calls.get(series[series.len() - 1]);
            loops.push(Launch {
                span: first.span.hull(last.span),
                ..first
            });
        }
    }
    loops
}
