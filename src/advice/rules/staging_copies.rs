//! A serving engine copies a tensor into a collective's buffer, and out of it again.
//!
//! ```text
//! matmul   Memcpy DtoD   all-reduce   Memcpy DtoD   norm
//!          `-counted-'                `-counted-'
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, time_of_events};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::run::{Engine, Pass, Piece};
use crate::trace::{GpuKind, WorkId};
use crate::units::micros;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A serving engine copies before and after its all-reduces",
        looks_for: "In vLLM and SGLang: copies within the device, just before and just after a \
                    collective.",
        floor: "0.",
        change: "Fuse the all-reduce with its norm.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(engine) = evidence.engine else {
        return Vec::new();
    };
    let mut copies: Vec<WorkId> = evidence
        .passes
        .iter()
        .flat_map(|pass| copies_beside_collectives(evidence, pass))
        .collect();
    // A copy between two collectives has been found twice.
    copies.dedup();

    let now_us = micros(time_of_events(evidence.view, &copies));
    let calls = evidence.claim_calls_of(&copies);
    vec![Waste {
        place: "staging copies around all-reduces".to_owned(),
        count: copies.len() as u64,
        now_us,
        floor_us: 0.0,
        note: "if avoided".to_owned(),
        change: Change::new("Fuse the all-reduce with its norm", advice(engine)),
        location: None,
        remedy: Remedy::saving(evidence.view, calls, now_us),
    }]
}

fn copies_beside_collectives(evidence: &Evidence, pass: &Pass) -> Vec<WorkId> {
    let mut neighbours = Vec::new();
    for collective in pass.find(Piece::Collective, 0..pass.units.len()) {
        if collective > 0 {
            neighbours.push(pass.work_of(collective - 1)[0]);
        }
        if collective + 1 < pass.units.len() {
            neighbours.push(pass.work_of(collective + 1)[0]);
        }
    }
    let gpu_events = &evidence.view.trace.events.gpu;
    neighbours.retain(|&id| gpu_events.get(id).kind == GpuKind::Copy && evidence.is_unclaimed(id));
    neighbours
}

fn advice(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Pass --compilation-config \
             '{\"pass_config\": {\"fuse_allreduce_rms\": true}}'."
        }
        Engine::Sglang => {
            "Pass --flashinfer-allreduce-fusion-backend auto, or \
             --enable-aiter-allreduce-fusion."
        }
    }
}
