//! Corrects a GPU clock that is ahead of the host's, or behind it.
//!
//! The profiler converts the GPU's times to the host's clock, and can be hundreds of microseconds
//! off. If kernels seem to start late, an idle GPU seems to have work queued, and the host is not
//! blamed. Two laws limit the offset:
//!
//! ```text
//! host   [launch]            [ sync             ]
//! GPU         |->[ kernel                     ]<-|
//!             no kernel starts        no sync returns before
//!             before its launch       the work that it awaits
//! ```
//!
//! If neither law is broken and no sync confirms the clock, the launches into an idle GPU decide.
//! They should start within microseconds, and not all with the same long delay.

use crate::link::Links;
use crate::names::Tag;
use crate::trace::{GpuEvent, Id, Ids, LaunchId, Trace, WorkId};

/// A smaller offset is left alone. It changes no verdict, and launches vary by as much.
const MIN_OFFSET_NS: i64 = 30_000;
/// Two clocks of one machine do not differ by more. A longer delay is a real one.
const MAX_OFFSET_NS: i64 = 5_000_000;
/// The usual time from the start of a launch call to the start of its kernel, on an idle GPU.
const USUAL_LEAD_NS: i64 = 6_000;
/// The usual time from the end of a kernel to the return of a sync that awaits it.
const USUAL_WAKE_UP_NS: i64 = 3_000;
/// Launches into an idle GPU have leads within this time of the shortest.
const MAX_LEAD_SPREAD_NS: i64 = 20_000;
/// Work that follows a longer gap was launched into an idle GPU.
const MIN_IDLE_GAP_NS: i64 = 5_000;
/// Fewer launches than this prove nothing about a clock.
const MIN_LAUNCHES: usize = 20;
/// Only this many GPU events, from the middle of the trace, are looked at.
const MAX_EXAMINED_EVENTS: usize = 4096;

/// One GPU event, and the call that launched it.
struct Launched {
    call: LaunchId,
    event: GpuEvent,
    /// The time from the start of the call to the start of the event.
    lead: i64,
}

/// Moves the GPU's events onto the host's clock. Returns how much later they were recorded, in
/// nanoseconds; that is 0 if they were left alone.
pub(crate) fn correct_gpu_clock(trace: &mut Trace, links: &Links) -> i64 {
    let offset = estimate_offset(trace, links).unwrap_or(0);
    if !(MIN_OFFSET_NS..=MAX_OFFSET_NS).contains(&offset.saturating_abs()) {
        return 0;
    }
    trace.events.gpu.update(|_, mut event| {
        // A start of 0 is a lost timestamp.
        if event.span.start != 0 {
            event.span = event.span.shifted(-offset);
        }
        event
    });
    offset
}

fn estimate_offset(trace: &Trace, links: &Links) -> Option<i64> {
    let launched = examined_launches(trace, links);
    if launched.len() < MIN_LAUNCHES {
        return None;
    }
    let mut leads: Vec<i64> = launched.iter().map(|launch| launch.lead).collect();
    leads.sort_unstable();
    // A few stray timestamps must not move all the others.
    let shortest_lead = leads[leads.len() / 50];
    let by_launches = shortest_lead.saturating_sub(USUAL_LEAD_NS);
    if shortest_lead < 0 {
        return Some(by_launches);
    }

    let is_often_idle = is_often_idle(&launched, shortest_lead);
    match latest_end_after_sync(trace, &launched) {
        Some(excess) if excess.saturating_abs() < MIN_OFFSET_NS => None,
        Some(excess) if excess > 0 && !is_often_idle => {
            Some(by_launches.min(excess.saturating_add(USUAL_WAKE_UP_NS)))
        }
        _ => is_often_idle.then_some(by_launches),
    }
}

/// The first event of each examined launch call, and the end of its last, in the order of the calls.
fn examined_launches(trace: &Trace, links: &Links) -> Vec<Launched> {
    let gpu = &trace.events.gpu;
    let first = gpu.len().saturating_sub(MAX_EXAMINED_EVENTS) / 2;
    let mut launched = Vec::new();
    for id in Ids::<WorkId>::new(first..gpu.len())
        .iter()
        .take(MAX_EXAMINED_EVENTS)
    {
        let event = gpu.get(id);
        if let Some(call) = links.gpu.get(id).launch
            && event.span.start != 0
        {
            let lead = event
                .span
                .start
                .saturating_sub(trace.events.launches.get(call).span.start);
            launched.push(Launched { call, event, lead });
        }
    }
    launched.sort_by_key(|launch| (launch.call, launch.event.span));
    launched.dedup_by(|later, first| {
        let is_same_call = later.call == first.call;
        if is_same_call {
            first.event.span = first.event.span.hull(later.event.span);
        }
        is_same_call
    });
    launched
}

/// Whether a quarter of the launches follow a gap, and start as soon after their call as any does.
fn is_often_idle(launched: &[Launched], shortest_lead: i64) -> bool {
    let mut busy_until = i64::MIN;
    let mut into_idle_gpu = 0;
    for launch in launched {
        let follows_gap = launch.event.span.start > busy_until.saturating_add(MIN_IDLE_GAP_NS);
        if follows_gap && launch.lead <= shortest_lead.saturating_add(MAX_LEAD_SPREAD_NS) {
            into_idle_gpu += 1;
        }
        busy_until = busy_until.max(launch.event.span.end);
    }
    4 * into_idle_gpu >= launched.len()
}

/// By how much at most some work seems to end after the return of a sync that awaited it. A sync
/// surely awaits the work just before it if it is for the whole device, or if that work is a copy.
fn latest_end_after_sync(trace: &Trace, launched: &[Launched]) -> Option<i64> {
    let calls = &trace.events.launches;
    let mut latest = None;
    for launch in launched {
        let next_index = launch.call.index() + 1;
        if next_index == calls.len() {
            continue;
        }
        let next_call = calls.get(LaunchId::from_index(next_index));
        let name = trace.name(next_call.name);
        let awaits_work = next_call.thread == calls.get(launch.call).thread
            && Tag::SyncCall.fits(name)
            && (Tag::DeviceSync.fits(name)
                || Tag::PageableCopy.fits(trace.name(launch.event.name)));
        if awaits_work {
            latest = latest.max(Some(
                launch.event.span.end.saturating_sub(next_call.span.end),
            ));
        }
    }
    latest
}
