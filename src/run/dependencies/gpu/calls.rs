//! Picks the *ordering calls*: API calls that launch nothing, and yet decide what follows what.
//!
//! They are the calls that synchronise, record an event or make a stream wait, and loops that poll.
//! A single `cudaEventQuery` returns at once, and orders nothing. But twenty in a row, with no
//! launch between them, are a host that spins until the GPU is done. They become one call, which
//! lasts from the start of the first query to the end of the last.

use super::launch_order::MainThreads;
use crate::names::Tag;
use crate::trace::{IdVec, Launch, NameId, Trace};

/// This many queries in a row, with no launch between them, are a wait. Fewer are only checks.
const MIN_POLLS_IN_WAIT: usize = 8;

/// What a call of the runtime or the driver means for the order of work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    /// It blocks the host until all streams are done, as `cudaDeviceSynchronize` does.
    WaitsForDevice,
    /// It blocks the host until a stream or an event is done. A call that frees memory at once counts
    /// too.
    WaitsForStreamOrEvent,
    /// It asks whether work has ended, as `cudaEventQuery` does.
    Polls,
    /// It makes a stream wait for an event, as `cudaStreamWaitEvent` does. The host goes on.
    MakesStreamWait,
    RecordsEvent,
    LaunchesKernel,
    LaunchesGraph,
    /// It launches a copy and blocks the host until the copy is done.
    BlockingCopy,
    Other,
}

impl CallKind {
    pub fn from_name(name: &str) -> Self {
        // A name can fit several tags, and the first that fits decides.
        const KINDS: [(Tag, CallKind); 9] = [
            (Tag::QueryCall, CallKind::Polls),
            (Tag::BlockingCopy, CallKind::BlockingCopy),
            (Tag::DeviceSync, CallKind::WaitsForDevice),
            (Tag::SyncCall, CallKind::WaitsForStreamOrEvent),
            (Tag::DriverRelease, CallKind::WaitsForStreamOrEvent),
            (Tag::StreamWaitCall, CallKind::MakesStreamWait),
            (Tag::EventRecord, CallKind::RecordsEvent),
            (Tag::KernelLaunch, CallKind::LaunchesKernel),
            (Tag::GraphLaunch, CallKind::LaunchesGraph),
        ];
        KINDS
            .iter()
            .find(|(tag, _)| tag.fits(name))
            .map_or(Self::Other, |&(_, kind)| kind)
    }
}

/// The trace's ordering calls in order of time, with each polling loop merged into one call.
pub(super) fn ordering_calls(
    trace: &Trace,
    kinds: &IdVec<NameId, CallKind>,
    main_threads: &MainThreads,
) -> Vec<Launch> {
    let launches = &trace.events.launches;
    let candidates = launches.ids().select(|id| {
        let call = launches.get(id);
        match kinds[call.name] {
            CallKind::Other
            | CallKind::LaunchesKernel
            | CallKind::LaunchesGraph
            | CallKind::BlockingCopy => None,
            // A side thread that polls holds nothing up.
            CallKind::Polls if !main_threads.contains(call.thread) => None,
            _ => Some(call),
        }
    });

    let polls = |call: &Launch| kinds[call.name] == CallKind::Polls;
    // Each series is either one polling loop, or a single call of another kind.
    let all_series = candidates.chunk_by(|a, b| {
        polls(a) && polls(b) && main_threads.next_launch(a.span.start) >= b.span.end
    });
    let mut calls = Vec::new();
    for series in all_series {
        let first = series[0];
        if polls(&first) && series.len() < MIN_POLLS_IN_WAIT {
            continue;
        }
        let last = series[series.len() - 1];
        calls.push(Launch {
            span: first.span.hull(last.span),
            ..first
        });
    }
    calls
}
