//! The GPU is idle for long although work is queued.
//!
//! A queued kernel normally starts within microseconds. One whose launch returns on an idle GPU,
//! and that starts 200 µs later, has waited for an event of another stream or for another process.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause, name_of_work};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::ClosesStreamWaits],
    highlight: Highlight::Gaps(GapCause::Blocked),
    manual: Manual {
        title: "Queued work waits for another stream or process",
        looks_for: "Idle time of over 0.1 ms with the next kernel already queued, unless a slow \
                    launch call explains it. The finding names the work that ends the longest \
                    gap.",
        floor: "0.",
        change: "Check which event the stream waits for, and what else uses the GPU.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Blocked) else {
        return Vec::new();
    };
    let place = match gaps.longest.next {
        Some(work) => format!(
            "GPU idle although {} is queued",
            name_of_work(evidence.view, work)
        ),
        None => "GPU idle although kernels are queued".to_owned(),
    };
    let change = Change::uncertain(
        "Find what the stream waits for",
        "Queued work waits only for another stream's event or another process. \
         Check both; the profiler's enable_cuda_sync_events records the events.",
    );
    vec![Waste::of_queued_gaps(evidence, gaps, place, change)]
}
