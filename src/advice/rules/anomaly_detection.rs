//! Autograd's anomaly detection was left on.
//!
//! It saves a Python traceback for each forward operator, and checks each gradient for NaN, which is a
//! sync. Without Python stacks only the checks are seen, so the real gain is larger.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::link::AutogradPass;
use crate::run::dependencies::Activity;
use crate::run::{CallId, Chore, SyncOrigin, View};
use crate::trace::Intervals;
use crate::units::ratio;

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
    let view = evidence.view;
    let detecting = view.host.time_of_chore(Chore::AnomalyDetection);
    let mut checks = evidence.unclaimed_calls_during(detecting);
    if view.on_gpu() {
        // A forward operator's kernel is real work, however long its traceback takes.
        checks.retain(|&call| view.autograd_pass(&view.call(call)) == AutogradPass::Backward);
    }
    let kept_share = share_of_real_work(view, &checks, detecting);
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
        kept_share,
        "autograd's anomaly detection",
        change,
    );
    vec![waste.with_idle_time_of(evidence, Chore::AnomalyDetection)]
}

/// On a CPU, an operator's time holds its traceback beside its own work, which stays.
fn share_of_real_work(view: &View, calls: &[CallId], detecting: &Intervals) -> f64 {
    let mut whole = 0;
    let mut real_work = 0;
    for op in calls.iter().filter_map(|&call| view.call(call).op) {
        let span = view.trace.op(op).span;
        whole += span.length();
        real_work += span.length() - detecting.within(span);
    }
    ratio(real_work as f64, whole as f64).unwrap_or(0.0)
}
