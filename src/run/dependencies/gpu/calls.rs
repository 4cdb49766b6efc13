//! Picks the *ordering calls*: API calls that launch nothing, and yet decide what follows what.
//!
//! They are the calls that synchronise, record an event or make a stream wait, and loops that poll.
//! A single `cudaEventQuery` returns at once, and orders nothing. The host's account says which
//! series of them are a wait.

use crate::names::Tag;
use crate::run::View;
use crate::trace::{IdVec, Launch, NameId};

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
    /// It launches a copy and blocks the host until the copy is done.
    BlockingCopy,
    Other,
}

impl CallKind {
    pub fn from_name(name: &str) -> Self {
        // A name can fit several tags, and the first that fits decides.
        const KINDS: [(Tag, CallKind); 7] = [
            (Tag::QueryCall, CallKind::Polls),
            (Tag::BlockingCopy, CallKind::BlockingCopy),
            (Tag::DeviceSync, CallKind::WaitsForDevice),
            (Tag::SyncCall, CallKind::WaitsForStreamOrEvent),
            (Tag::DriverRelease, CallKind::WaitsForStreamOrEvent),
            (Tag::StreamWaitCall, CallKind::MakesStreamWait),
            (Tag::EventRecord, CallKind::RecordsEvent),
        ];
        KINDS
            .iter()
            .find(|(tag, _)| tag.fits(name))
            .map_or(Self::Other, |&(_, kind)| kind)
    }
}

/// The trace's ordering calls in order of time, with each polling loop merged into one call.
pub(super) fn ordering_calls(view: &View, kinds: &IdVec<NameId, CallKind>) -> Vec<Launch> {
    let launches = &view.trace.events.launches;
    let mut calls = launches
        .ids()
        .select(|id| match kinds[launches.get(id).name] {
            CallKind::Other | CallKind::BlockingCopy | CallKind::Polls => None,
            _ => Some(launches.get(id)),
        });
    calls.extend(&view.host.polling_loops);
    calls.sort_by_key(|call| call.span.start);
    calls
}
