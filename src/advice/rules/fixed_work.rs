//! Each layer of a serving engine copies or casts something that does not depend on the tokens.
//!
//! A decode has few tokens, so a copy of their activations is about as quick as a norm, which reads
//! and writes them too. If the layers' norms take 3 µs and a cast in each layer takes 20 µs, the
//! cast moves something much larger, such as the whole rotary table. It could be done just once.

use super::small_kernels::MAX_SMALL_KERNEL_NS;
use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, time_of_events, units_in_layers};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::{BatchKind, Family, Tag};
use crate::run::{Pass, Piece, View};
use crate::trace::{FastIndexMap, NameId, WorkId};
use crate::units::{median, micros, shortened};
use rustc_hash::FxHashSet;

/// A copy that takes longer than this many norms of the same tokens moves something else.
const MAX_RATIO_TO_NORM: f64 = 1.5;
/// The kernel's title is cut to this many characters, so that the place fits the first screen.
const MAX_TITLE_LENGTH: usize = 36;
/// The advice suits both engines.
const ADVICE: &str = "This copy is far larger than the tokens, as when a whole rotary table is \
     cast in each layer. Do it once, when the model is loaded.";

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Each layer of a decode copies more than its tokens",
        looks_for: "In the decodes of vLLM and SGLang: a copy or cast in the layers that takes \
                    over 8 µs, and over 1.5 times as long as the layers' norms. Such a kernel \
                    moves something other than the tokens, as when a whole rotary table is cast \
                    in each layer.",
        floor: "0.",
        change: "Do that work once, when the model is loaded.",
    },
};

/// The runs of one copying kernel in the layers of decodes.
#[derive(Default)]
struct Copies {
    events: Vec<WorkId>,
    /// For each event, its time over that of the median norm in its pass.
    ratios_to_norm: Vec<f64>,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    if evidence.passes.is_empty() {
        return Vec::new();
    }
    let view = evidence.view;
    let mut found = Vec::new();
    for (kernel, copies) in copies_in_decodes(evidence) {
        let count = copies.events.len();
        let time = time_of_events(view, &copies.events);
        // The time of a small kernel says nothing about how much it moves.
        let are_small = time <= MAX_SMALL_KERNEL_NS * count as i64;
        let outlast_norms = median(copies.ratios_to_norm) > Some(MAX_RATIO_TO_NORM);
        if are_small || !outlast_norms {
            continue;
        }
        let title = shortened(view.kernel_title(kernel), MAX_TITLE_LENGTH);
        let calls = evidence.claim_calls_of(&copies.events);
        found.push(Waste {
            place: format!("each layer copies or casts a whole table: {title}"),
            count: count as u64,
            now_us: micros(time),
            floor_us: 0.0,
            note: "if done once; inferred".to_owned(),
            change: Change::new("Do that copy once", ADVICE),
            location: None,
            remedy: Remedy::saving(view, calls, micros(time)),
        });
    }
    found
}

/// The unclaimed copies and casts in the layers of decodes, by the name of their kernel.
fn copies_in_decodes(evidence: &Evidence) -> FastIndexMap<NameId, Copies> {
    let view = evidence.view;
    let decode_steps: FxHashSet<_> = evidence
        .steps
        .iter()
        .filter(|step| &*step.kind == BatchKind::Decode)
        .map(|step| step.id)
        .collect();
    let is_generated_copy = view.trace.by_name(|name| Tag::GeneratedCopy.fits(name));

    let mut by_kernel: FastIndexMap<NameId, Copies> = FastIndexMap::default();
    for pass in &evidence.passes {
        let step = view.work(pass.work_of(0)[0]).step;
        if !step.is_some_and(|step| decode_steps.contains(&step)) {
            continue;
        }
        let Some(norm_time) = median_norm_time(view, pass) else {
            continue;
        };
        for id in pass.work_in(units_in_layers(pass)) {
            let event = view.trace.events.gpu.get(id);
            let is_copy = is_generated_copy[event.name] || is_plain_copy(view, event.name);
            if is_copy && evidence.is_unclaimed(id) {
                let copies = by_kernel.entry(event.name).or_default();
                copies.events.push(id);
                copies
                    .ratios_to_norm
                    .push(event.span.length() as f64 / norm_time);
            }
        }
    }
    by_kernel
}

/// In nanoseconds. `None` if the layers of the pass have no norm.
fn median_norm_time(view: &View, pass: &Pass) -> Option<f64> {
    let norms = pass.find(Piece::Norm, units_in_layers(pass));
    let times = norms.map(|unit| time_of_events(view, pass.work_of(unit)) as f64);
    median(times.collect())
}

/// Whether the kernel moves data, and has no particular role such as writing the KV cache.
fn is_plain_copy(view: &View, kernel: NameId) -> bool {
    view.facts_of_kernel(kernel)
        .is_some_and(|facts| facts.family == Family::DataMovement && facts.role.is_none())
}
