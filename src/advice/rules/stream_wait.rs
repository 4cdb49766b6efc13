//! The GPU is idle for long although work is queued.
//!
//! A queued kernel normally starts within microseconds. One whose launch returns on an idle GPU,
//! and that starts 200 µs later, has waited for an event of another stream or for another process.

use crate::advice::evidence::{Evidence, GapCause, name_of_work, with_example};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

const PLACE: &str = "idle while queued work waits";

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
        Some(work) => with_example(PLACE, "as does", name_of_work(evidence.view, work)),
        None => PLACE.to_owned(),
    };
    let advice =
        "It waits for another stream's event or another process; check what else uses this GPU.";
    vec![Waste::of_gaps(gaps, place, advice)]
}
