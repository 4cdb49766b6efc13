//! A serving engine's sampler sorts the whole vocabulary, to apply top-k or top-p.
//!
//! The rule looks after the last matmul of each pass, which makes the logits. It counts from the
//! first kernel of a sort to the last kernel that sorts, or that scatters the values back.
//!
//! ```text
//! head matmul   divide   sort   softmax   cumsum   scatter   argmax
//!                        `------------ counted -----------'
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, time_of_events};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::Tag;
use crate::run::{Engine, Pass, Piece};
use crate::trace::WorkId;
use crate::units::micros;

/// The engines' own samplers for top-k and top-p take about this share of a sort's time.
const SHARE_WITHOUT_SORT: f64 = 0.25;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A serving engine's sampler sorts the vocabulary",
        looks_for: "In vLLM and SGLang: the kernels from the sort of the logits to the scatter \
                    that undoes it.",
        floor: "A quarter of their time, as an estimate.",
        change: "Sample with FlashInfer, which needs no sort, or leave out `top_p` and `top_k`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(engine) = evidence.engine else {
        return Vec::new();
    };
    let events: Vec<WorkId> = evidence
        .passes
        .iter()
        .filter_map(|pass| sorting_kernels(evidence, pass))
        .flatten()
        .collect();
    let time = time_of_events(evidence.view, &events);
    let now_us = micros(time);
    let floor_us = SHARE_WITHOUT_SORT * time as f64 / 1e3;
    let calls = evidence.claim_calls_of(&events);
    vec![Waste {
        place: "sampling that sorts the vocabulary".to_owned(),
        count: events.len() as u64,
        now_us,
        floor_us,
        note: "without it; estimated".to_owned(),
        change: Change::new("Sample without a sort", advice(engine)),
        location: None,
        remedy: Remedy::saving(evidence.view, calls, now_us - floor_us),
    }]
}

/// The kernels from the sort of the logits to the scatter that undoes it, if the pass has a sort.
fn sorting_kernels(evidence: &Evidence, pass: &Pass) -> Option<Vec<WorkId>> {
    let trace = &evidence.view.trace;
    let name = |event: WorkId| trace.name(trace.events.gpu.get(event).name);

    let head = pass.find(Piece::Matmul, 0..pass.units.len()).next_back()?;
    let from_head: Vec<WorkId> = pass
        .work_in(head..pass.units.len())
        .filter(|&event| evidence.is_unclaimed(event))
        .collect();
    let first = from_head
        .iter()
        .position(|&event| Tag::SortKernel.fits(name(event)))?;
    let last = from_head.iter().rposition(|&event| {
        Tag::SortKernel.fits(name(event)) || Tag::ScatterKernel.fits(name(event))
    })?;
    Some(from_head[first..=last].to_vec())
}

fn advice(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Install FlashInfer and do not set VLLM_USE_FLASHINFER_SAMPLER=0, or \
             leave out top_p and top_k."
        }
        Engine::Sglang => "Pass --sampling-backend flashinfer, or leave out top_p and top_k.",
    }
}
