//! The loss of connectionist temporal classification (CTC): a recurrence over each sequence's
//! frames and its target's states. A sequence of 50 frames with a target of 10 labels has 50·21
//! cells.

use super::Family::Reduction;
use super::shapes::consistent;
use super::{Assumption, Cost, Count, Inputs, Nesting, Rule, Unmodeled};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Reduction, "_ctc_loss", forward).nested(Nesting::Everything),
    Rule::new(Reduction, "_ctc_loss_backward", backward).nested(Nesting::Everything),
    Rule::new(Reduction, "_cudnn_ctc_loss miopen_ctc_loss", both_passes)
        .nested(Nesting::Everything),
];

/// A cell takes the logarithm of a sum of three exponentials, and adds a score.
const FLOPS_PER_CELL: u64 = 10;

/// The cells of a whole batch. A cell is one frame and one state, and a target of length S has
/// 2·S + 1 states.
struct Lattice {
    cells: Count,
    sequences: u64,
    /// Whether the lengths were recorded. If not, every sequence is counted at full length.
    is_exact: bool,
}

impl Lattice {
    fn of(op: &Inputs) -> Result<Self, Unmodeled> {
        let [frames, sequences, _] = op.tensor("log_probs")?.shape()?;
        if let (Some(frames), Some(lengths)) =
            (op.sizes("input_lengths"), op.sizes("target_lengths"))
        {
            consistent(frames.len() == lengths.len())?;
            let cells = frames
                .iter()
                .zip(&lengths)
                .map(|(&frames, &length)| (Count::from(length) * 2 + 1) * frames);
            return Ok(Self {
                cells: cells.sum(),
                sequences,
                is_exact: true,
            });
        }
        // Lengths in a tensor, or in a long list, are not recorded.
        let states = op.tensor("targets")?.numel() * 2 + sequences;
        Ok(Self {
            cells: states * frames,
            sequences,
            is_exact: false,
        })
    }
}

/// The forward pass reads one score for each cell, and keeps the cells for the backward pass.
fn forward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scores = op.tensor("log_probs")?;
    let lattice = Lattice::of(op)?;
    Ok(
        Cost::new("10 for each frame and target state", scores.dtype)
            .flops(lattice.cells * FLOPS_PER_CELL)
            .reads(
                scores.dtype.bytes(lattice.cells).min(scores.stored_bytes())
                    + op.input_bytes_but(&["log_probs"])?,
            )
            .writes(scores.dtype.bytes(lattice.cells + lattice.sequences))
            .assuming_if(!lattice.is_exact, Assumption::WholeSequences),
    )
}

/// A call that computes the gradient, with `sweeps` times the forward pass's work on each cell.
fn gradient(op: &Inputs, formula: &'static str, sweeps: u64) -> Result<Cost, Unmodeled> {
    let scores = op.tensor("log_probs")?;
    let lattice = Lattice::of(op)?;
    Ok(Cost::new(formula, scores.dtype)
        .flops(lattice.cells * FLOPS_PER_CELL * sweeps + scores.numel() * 4)
        .reads(op.input_bytes()?)
        .writes(scores.dense_bytes())
        .assuming_if(!lattice.is_exact, Assumption::WholeSequences))
}

fn backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    gradient(op, "20 for each frame and target state, and 4 per score", 2)
}

/// cuDNN and MIOpen compute the gradient together with the loss.
fn both_passes(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scores = op.tensor("log_probs")?;
    let losses = scores.dtype.bytes(scores.length(1)?.into());
    Ok(gradient(op, "30 for each frame and target state, and 4 per score", 3)?.writes(losses))
}

#[cfg(test)]
mod tests {
    use crate::cost::Assumption;
    use crate::cost::testing::{check, cost};

    #[test]
    fn recorded_lengths_give_the_cells() {
        let cells = 6 * 5 + 4 * 3;
        check(&[
            (
                "_ctc_loss",
                "f32[6,2,9] int64[2,2] [6,4] [2,1] 0 0",
                10 * cells,
                32 + (2 * cells + 2) * 4,
            ),
            (
                "_ctc_loss_backward",
                "f32[2] f32[6,2,9] int64[2,2] [6,4] [2,1] f32[2] f32[2,6,5] 0 0",
                20 * cells + 4 * 108,
                32 + (4 + 60 + 2 * 108) * 4,
            ),
        ]);
    }

    #[test]
    fn lengths_in_tensors_are_taken_to_be_whole() {
        let found = cost(
            "_ctc_loss",
            "f32[6,2,9] int64[2,2] int64[2] int64[2] 0 0",
            &[],
        )
        .unwrap();
        assert_eq!(
            (found.flop_count(), found.assumptions),
            (Some(10 * 60), vec![Assumption::WholeSequences])
        );
    }
}
