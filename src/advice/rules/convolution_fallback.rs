//! A convolution runs without cuDNN or MIOpen.
//!
//! PyTorch's own fallback unfolds each sample and multiplies it, with two launches for every sample of
//! the batch.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::SpeedsUpCalls,
        Effect::Removes(Activity::Chore(Chore::ConvolutionFallback)),
    ],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A convolution runs without cuDNN",
        looks_for: "The calls inside PyTorch's `slow_conv` and `thnn_conv` operators on a \
             GPU, and the idle time during them.",
        floor: "0.",
        change: "Check `torch.backends.cudnn.enabled`, and try another dtype, \
             `channels_last` or another release of PyTorch.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let calls = evidence
        .unclaimed_calls_during(evidence.view.host.time_of_chore(Chore::ConvolutionFallback));
    let change = Change::uncertain(
        "Get cuDNN to run the convolution",
        "Check that torch.backends.cudnn.enabled is True. If it is, PyTorch avoids \
         cuDNN for this dtype or size: try another dtype, channels_last, or a newer \
         PyTorch and cuDNN.",
    );
    let mut waste = Waste::of_calls(
        evidence,
        calls,
        0.0,
        "a convolution runs without cuDNN, one sample at a time",
        change,
    );
    waste.note = "with its launches".to_owned();
    vec![waste.with_idle_time_of(evidence, Chore::ConvolutionFallback)]
}
