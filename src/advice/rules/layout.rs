//! A convolution library converts tensors to the layout that its kernels want, and back.
//!
//! ```text
//! nchwToNhwcKernel   convolution kernel   nhwcToNchwKernel
//! `--- counted --'                        `--- counted --'
//! ```
//!
//! Only calls without a roof are counted. In a call with one, the conversions are part of the time
//! that `below_roof` judges.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, RooflessKernels};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::Role;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Convolutions convert the layout of their tensors",
        looks_for: "Layout conversions around convolutions that have no roof, as in a trace \
                    without shapes.",
        floor: "0.",
        change: "Keep the model and its inputs in `channels_last`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let conversions = RooflessKernels::find(evidence, |kernel| {
        kernel.family.is_matmul_like() && kernel.role == Some(Role::Layout)
    });
    let advice = "Keep the model and its inputs in channels_last, the layout that the convolution \
                  kernels want.";
    vec![Waste {
        place: "layout conversions around convolutions".to_owned(),
        count: conversions.count,
        now_us: conversions.time_us,
        floor_us: 0.0,
        note: "if avoided".to_owned(),
        change: Change::new("Use channels_last", advice).with_code(&[
            "model = model.to(memory_format=torch.channels_last)",
            "images = images.to(memory_format=torch.channels_last)",
        ]),
        location: None,
        remedy: Remedy::saving(view, conversions.calls, conversions.time_us),
    }]
}
