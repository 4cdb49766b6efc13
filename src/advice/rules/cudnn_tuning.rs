//! cuDNN times all of its kernels again for each new input size.
//!
//! With `cudnn.benchmark`, the first convolution of each shape runs every candidate kernel. That pays
//! if shapes repeat. If each batch has a new size, every convolution runs eight or more times.

use crate::advice::change::Change;
use crate::advice::common_changes;
use crate::advice::evidence::{Evidence, Framework, time_of_calls};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;
use crate::run::{CallId, Chore, SyncOrigin};
use crate::trace::Id;
use crate::units::ratio;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::SpeedsUpCalls,
        Effect::Removes(Activity::Chore(Chore::Tuning)),
        Effect::DropsSyncs(SyncOrigin::Chore),
    ],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "cuDNN tunes again for each new shape",
        looks_for: "Convolutions that wait for two or more timing events, if some are in the \
             later half of the steps; and the idle time during them.",
        floor: "The mean kernel of each such call, as an estimate.",
        change: "Set `torch.backends.cudnn.benchmark = False`, or pad the inputs to a few sizes.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let calls = evidence.unclaimed_calls_during(view.host.time_of_chore(Chore::Tuning));
    if calls.is_empty() {
        return Vec::new();
    }
    let one_kernel_each: i64 = calls
        .iter()
        .map(|&id| view.call(id))
        .map(|call| call.time / i64::from(call.events.max(1)))
        .sum();
    let kept_share =
        ratio(one_kernel_each as f64, time_of_calls(view, &calls) as f64).unwrap_or(1.0);

    let steps = &view.links.steps;
    let is_late = |&id: &CallId| {
        view.call(id)
            .step
            .is_some_and(|step| step.index() >= steps.first_of_later_half())
    };
    let (place, change) = if steps.all.len() > 1 && calls.iter().any(is_late) {
        let change = Change::new(
            "Turn cudnn.benchmark off",
            "The input sizes keep changing, so cuDNN keeps tuning. Set \
             torch.backends.cudnn.benchmark = False, or pad the inputs to a few sizes.",
        )
        .with_code(&["torch.backends.cudnn.benchmark = False"])
        .or_set(evidence.in_use, Framework::Lightning, "benchmark=False");
        ("cuDNN tunes its kernels again for each new shape", change)
    } else {
        let change = common_changes::warm_up(evidence)
            .and("If later steps tune too, turn cudnn.benchmark off.");
        ("cuDNN tunes its kernels for the first time", change)
    };
    let waste = Waste::of_calls(evidence, calls, kept_share, place, change);
    vec![waste.with_idle_time_of(evidence, Chore::Tuning)]
}
