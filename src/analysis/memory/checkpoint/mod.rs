//! Plans activation checkpointing: which parts of the model to recompute in the backward pass.
//!
//! A checkpointed **segment** keeps only its input and output during the forward pass, and runs
//! again when the backward pass reaches it. That trades time for memory. A plan takes three steps:
//!
//! 1. [`step`] lines up one training step's modules as a chain of **blocks**.
//! 2. [`search`] cuts the chain into segments, in several ways.
//! 3. [`simulation`] predicts each way's peak from the trace's own allocations.
//!
//! The plan with the lowest activation peak wins. Given a budget, the winner is instead the plan
//! that adds the least time and stays within the budget.
//!
//! Take three blocks that each save 90 MB for their backward pass, and hand on 10 MB. The last
//! block is never checkpointed, because the backward pass needs its activations at once:
//!
//! ```text
//! checkpointed   held at the end of the forward pass   added time
//! none           100 + 100 + 100 = 300 MB              none
//! A               10 + 100 + 100 = 210 MB              A's forward pass
//! A and B         10 +  10 + 100 = 120 MB              A's and B's
//! ```
//!
//! Without a budget, A and B are checkpointed. With a budget of 250 MB, only A is.

mod search;
mod simulation;
mod step;

use super::usage::Usage;
use super::visits::Visits;
use crate::analysis::ops::module_path;
use crate::run::View;
use crate::units::micros;
use serde::Serialize;
use simulation::{Tensors, simulated_peak};
use step::{Block, TrainingStep};

/// Which modules to checkpoint, and what that is predicted to save and to cost.
#[derive(Serialize)]
pub(crate) struct Plan {
    /// How many blocks the model was divided into.
    pub blocks: usize,
    /// The user should wrap each segment in one `torch.utils.checkpoint` call.
    pub segments: Vec<Recomputed>,
    /// The peak of the activations with the plan applied.
    pub predicted_activation_peak_bytes: u64,
    /// The peak of all memory with the plan applied.
    pub predicted_peak_bytes: u64,
    /// The time that the plan adds to one step, in microseconds. It is the measured forward time of
    /// the segments.
    pub added_us: f64,
    /// The user's limit for the peak of the activations.
    pub budget_bytes: Option<u64>,
    /// Whether the plan stays within the budget. It is `None` without a budget.
    pub fits_budget: Option<bool>,
}

/// One segment of a plan: consecutive modules that are recomputed together.
#[derive(Serialize)]
pub(crate) struct Recomputed {
    /// The path of each module, with the modules around it first and joined by `/`.
    pub modules: Vec<String>,
    /// What these modules leave alive without checkpointing.
    pub activation_bytes: u64,
    /// The measured time of their forward pass, in microseconds.
    pub forward_us: f64,
    /// The name of each module, without the modules around it.
    #[serde(skip)]
    pub own_names: Vec<String>,
}

/// Plans for the last training step of the trace. `peak_bytes` is the peak of all memory without
/// checkpointing, and `budget` limits the activations, in bytes. The error tells the user why this
/// trace allows no plan.
pub(super) fn plan(
    view: &View,
    visits: &Visits,
    usage: &Usage,
    peak_bytes: u64,
    budget: Option<u64>,
) -> Result<Plan, &'static str> {
    let step = TrainingStep::new(view, visits, usage)?;
    let best = search::best_candidate(&step, budget);

    // The simulation knows only this step's allocations, and not the older memory beneath them. So
    // only the difference that it finds is applied to the real peak.
    let peak_with_plan = simulated_peak(&step, &best.segments, Tensors::All);
    let peak_without_plan = simulated_peak(&step, &[], Tensors::All);

    Ok(Plan {
        blocks: step.blocks.len(),
        segments: best
            .segments
            .iter()
            .map(|segment| describe_segment(view, &step.blocks[segment.clone()]))
            .collect(),
        predicted_activation_peak_bytes: best.activation_peak as u64,
        predicted_peak_bytes: peak_bytes.saturating_add_signed(peak_with_plan - peak_without_plan),
        added_us: micros(best.added_time),
        budget_bytes: budget,
        fits_budget: budget.map(|budget| best.fits(budget)),
    })
}

fn describe_segment(view: &View, blocks: &[Block]) -> Recomputed {
    let paths: Vec<Vec<String>> = blocks
        .iter()
        .map(|block| module_path(view, Some(block.module)))
        .collect();
    let activation_bytes: i64 = blocks.iter().map(|block| block.left_alive).sum();
    Recomputed {
        modules: paths.iter().map(|path| path.join("/")).collect(),
        activation_bytes: activation_bytes as u64,
        forward_us: micros(blocks.iter().map(|block| block.forward_time).sum()),
        own_names: paths
            .iter()
            .filter_map(|path| path.last().cloned())
            .collect(),
    }
}
