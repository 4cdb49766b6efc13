//! Autograd's anomaly detection was left on.
//!
//! It saves a Python traceback for each forward operator, and checks each gradient for NaN, which is a
//! sync. Without Python stacks only the checks are seen, so the real gain is larger.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;
use crate::run::{Chore, SyncOrigin};

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::Removes(Activity::Chore(Chore::AnomalyDetection)),
        Effect::DropsSyncs(SyncOrigin::Chore),
        Effect::SpeedsUpCalls,
    ],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::AnomalyDetection)),
    manual: Manual {
        title: "Anomaly detection is on",
        looks_for: "The NaN checks that autograd's engine makes itself, and idle time during \
             them and during the tracebacks that it saves.",
        floor: "0.",
        change: "Turn anomaly detection off.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let checks =
        evidence.unclaimed_calls_during(evidence.view.host.time_of_chore(Chore::AnomalyDetection));
    let change = Change::new(
        "Turn anomaly detection off",
        "Remove torch.autograd.set_detect_anomaly(True) and any detect_anomaly() \
         block.",
    )
    .with_code(&["- torch.autograd.set_detect_anomaly(True)"])
    .or_set(
        evidence.in_use,
        Framework::Lightning,
        "detect_anomaly=False",
    );
    let waste = Waste::of_calls(
        evidence,
        checks,
        0.0,
        "autograd's anomaly detection",
        change,
    );
    vec![waste.with_idle_time_of(evidence, Chore::AnomalyDetection)]
}
