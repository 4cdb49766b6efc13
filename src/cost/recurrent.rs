//! Fused RNN, LSTM and GRU layers. Unfused ones count as the products and cells they run.

use super::{Cost, Count, Family, Inputs, Rule, Unmodeled};
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(Family::Recurrent, "mkldnn_rnn_layer", |op| one_layer(op, 1)),
    Rule::new(Family::Recurrent, "mkldnn_rnn_layer_backward", |op| one_layer(op, 2)),
    Rule::new(Family::Recurrent, "_cudnn_rnn", |op| stack(op, 6, true, 1)),
    Rule::new(Family::Recurrent, "miopen_rnn", |op| stack(op, 5, false, 1)),
    Rule::new(Family::Recurrent, "_cudnn_rnn_backward", |op| stack(op, 10, true, passes(op, 21))),
    Rule::new(Family::Recurrent, "miopen_rnn_backward", |op| stack(op, 10, false, passes(op, 20))),
    Rule::new(Family::Elementwise, "_thnn_fused_lstm_cell", |op| cell(op, 2, 6)),
    Rule::new(Family::Elementwise, "_thnn_fused_gru_cell", |op| cell(op, 2, 6)),
    Rule::new(Family::Elementwise, "_thnn_fused_lstm_cell_backward_impl", |op| cell(op, 2, 5)),
    Rule::new(Family::Elementwise, "_thnn_fused_gru_cell_backward", |op| cell(op, 0, 7)),
];

/// The data gradient is always computed; that of the weights when the mask asks for it.
fn passes(op: &Inputs, mask: usize) -> u64 {
    if op.signature.ints(mask).and_then(|mask| mask.get(3)) == Some(&0) { 1 } else { 2 }
}

fn layers(op: &Inputs, input: &Tensor, weights: Count, output_width: Count, passes: u64) -> Result<Cost, Unmodeled> {
    let tokens = input.numel() / input.length(-1)?;
    let (weight_bytes, output_bytes) = (input.dtype.bytes(weights), input.dtype.bytes(tokens * output_width));
    let cost =
        Cost::new("2·(time steps × batch)·(weight elements), once forward and once for each gradient", input.dtype)
            .products(tokens * weights * 2 * passes)
            .reads(input.stored_bytes() + weight_bytes);
    Ok(match op.name.ends_with("backward") {
        true => cost.reads(output_bytes * 2).writes(input.dense_bytes() + weight_bytes * (passes - 1)),
        false => cost.writes(output_bytes),
    })
}

fn one_layer(op: &Inputs, passes: u64) -> Result<Cost, Unmodeled> {
    let (from_input, from_hidden) = (op.tensor(1)?, op.tensor(2)?);
    layers(op, op.tensor(0)?, from_input.numel() + from_hidden.numel(), from_hidden.length(-1)?.into(), passes)
}

/// The arguments run: mode, hidden size, (projection size,) layers, and four later, bidirectional.
fn stack(op: &Inputs, mode: usize, projects: bool, passes: u64) -> Result<Cost, Unmodeled> {
    let size = |slot| op.size(slot).ok_or(Unmodeled::NotRecorded("its mode and sizes"));
    let input = op.tensor(0)?;
    let gates = [1, 1, 4, 3].get(size(mode)? as usize).ok_or(Unmodeled::UnexpectedArguments)?;
    let (hidden, projected) = (size(mode + 1)?, if projects { size(mode + 2)? } else { 0 });
    let depth_slot = mode + 2 + usize::from(projects);
    let (depth, directions) = (size(depth_slot)?, 1 + size(depth_slot + 4)?.min(1));
    let state = Count::from(if projected > 0 { projected } else { hidden });
    let layer = |width: Count| ((width + state) * hidden * *gates + Count::from(projected) * hidden) * directions;
    let weights = layer(input.length(-1)?.into()) + layer(state * directions) * depth.saturating_sub(1);
    layers(op, input, weights, state * directions, passes)
}

/// The gates' activations, which write this many tensors the size of the state.
fn cell(op: &Inputs, state: usize, outputs: u64) -> Result<Cost, Unmodeled> {
    let state = op.tensor(state)?;
    let cost = Cost::new("1 per output element", state.dtype).flops(state.numel() * outputs);
    Ok(cost.reads(op.bytes_of(0..op.signature.args.len())?).writes(state.dense_bytes() * outputs))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn layers_match_their_weights() {
        // Two bidirectional LSTM layers of 4 units on 3 features: 2·16·(3+4) + 2·16·(8+4) weights.
        let weights = 224 + 384;
        check(&[
            ("_cudnn_rnn", "f32[5,2,3] () 4 _ _ _ 2 4 0 2 0 0.0 1 1 []", 2 * 10 * weights, (30 + weights + 80) * 4),
            ("miopen_rnn", "f32[5,2,3] () 4 _ _ 3 4 1 0 0.0 1 0 []", 2 * 10 * 84, (30 + 84 + 40) * 4),
            ("mkldnn_rnn_layer_backward", "f32[5,2,3] f32[16,3] f32[16,4]", 4 * 10 * 112, (60 + 224 + 80) * 4),
        ]);
    }
}
