//! Finds the idle time that a sync causes long after it has returned.
//!
//! A host that waits 7 ms in a sync was 7 ms ahead of the GPU. Without the sync, that lead would have
//! covered its next 7 ms of slow launching or Python. So that much of the idle time before the next
//! sync is this sync's doing.
//!
//! ```text
//! host   | sync waits 7 ms | launches slowly ....................
//! GPU    |#################|   #   #   #   #   #   #   #   #   #
//!                          `-- the first 7 ms of idle time --'
//! ```

use crate::run::{HostCause, View};
use crate::trace::Span;

/// A shorter wait is only the time that a sync always takes.
const MIN_LEAD_NS: i64 = 100_000;

/// The periods whose idle time follows from a sync, in order. Each has the index of its sync among
/// those of the host's account.
pub(super) fn periods_without_lead(view: &View) -> Vec<(Span, usize)> {
    let processor = view.processor(view.main_processor());
    let waiting = view.host.time_in(HostCause::Waiting);
    let mut leads = Vec::new();
    for (index, sync) in view.host.syncs.iter().enumerate() {
        let waits = waiting.parts_in(sync.span);
        let lead: i64 = waits.map(|wait| processor.busy.within(wait)).sum();
        if lead >= MIN_LEAD_NS {
            leads.push((index, lead));
        }
    }

    let run_end = processor.window.unwrap_or_default().end;
    let mut periods = Vec::new();
    for (position, &(index, lead)) in leads.iter().enumerate() {
        let sync = view.host.syncs[index];
        let next_start = match leads.get(position + 1) {
            Some(&(next, _)) => view.host.syncs[next].span.start,
            None => run_end,
        };
        let mut period = Span {
            start: sync.span.end,
            end: next_start.max(sync.span.end),
        };
        let mut left = lead;
        for idle in processor.busy.gaps_in(period) {
            if idle.length() >= left {
                period.end = idle.start + left;
                break;
            }
            left -= idle.length();
        }
        if sync.origin.is_own_finding() && period.length() > 0 {
            periods.push((period, index));
        }
    }
    periods
}
