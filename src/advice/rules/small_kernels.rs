//! The layers of a serving engine run several tiny kernels in a row.
//!
//! Such kernels spend their time on starting and ending, so one fused kernel would take about as
//! long as the longest of them.
//!
//! ```text
//! matmul   norm 3 µs   rotary 2 µs   cache write 2 µs   attention
//!          `------- 7 µs now, and 3 µs if fused -----'
//! ```

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, time_of_events, units_in_layers};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::run::{Pass, Piece};
use crate::trace::WorkId;
use crate::units::micros;

/// The time of a shorter kernel is mostly that of starting and ending one.
pub(super) const MAX_SMALL_KERNEL_NS: i64 = 8_000;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "A serving engine's layers run tiny kernels in a row",
        looks_for: "In the layers of vLLM and SGLang: runs of two or more kernels that take \
                    under 8 µs each, and are neither matmuls nor attention.",
        floor: "The longest kernel of each run, as an estimate.",
        change: "Turn on the engine's fusions, or its use of `torch.compile`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(engine) = evidence.engine else {
        return Vec::new();
    };
    let view = evidence.view;
    let mut events: Vec<WorkId> = Vec::new();
    let mut floor = 0;
    for pass in &evidence.passes {
        let small_units: Vec<usize> = units_in_layers(pass)
            .filter(|&unit| is_small(evidence, pass, unit))
            .collect();
        for run in small_units.chunk_by(|&unit, &next| unit + 1 == next) {
            if run.len() < 2 {
                continue;
            }
            let mut longest = 0;
            for &unit in run {
                longest = longest.max(time_of_events(view, pass.work_of(unit)));
                events.extend(pass.work_of(unit));
            }
            floor += longest;
        }
    }

    let now_us = micros(time_of_events(view, &events));
    let floor_us = micros(floor);
    let calls = evidence.claim_calls_of(&events);
    vec![Waste {
        place: "runs of kernels under 8 µs in the layers".to_owned(),
        count: events.len() as u64,
        now_us,
        floor_us,
        note: "if fused; estimated".to_owned(),
        change: engine_advice::fuse_kernels(engine, evidence.in_use),
        location: None,
        remedy: Remedy::saving(view, calls, now_us - floor_us),
    }]
}

/// Whether a unit of the pass, which is a kernel with its helpers, is small, fusable and unclaimed.
fn is_small(evidence: &Evidence, pass: &Pass, unit: usize) -> bool {
    let events = pass.work_of(unit);
    let is_matmul = matches!(
        pass.units[unit].piece,
        Piece::Matmul | Piece::Experts | Piece::Attention | Piece::LinearAttention
    );
    !is_matmul
        && time_of_events(evidence.view, events) < MAX_SMALL_KERNEL_NS
        && evidence.is_unclaimed(events[0])
}
