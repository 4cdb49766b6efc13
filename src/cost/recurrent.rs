//! Fused RNN, LSTM and GRU layers. Unfused ones count as the matmuls and cells they run.

use super::rule::Work;
use super::{Cost, Count, Family, Inputs, Rule, Unmodeled};
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Family::Recurrent,
        "mkldnn_rnn_layer mkldnn_rnn_layer_backward",
        one_layer,
    ),
    Rule::new(
        Family::Recurrent,
        "_cudnn_rnn miopen_rnn _cudnn_rnn_backward miopen_rnn_backward",
        stack,
    ),
    Rule::new(Family::Elementwise, "_thnn_fused_lstm_cell", |op| {
        cell(op, op.tensor("cx")?, 6)
    }),
    Rule::new(Family::Elementwise, "_thnn_fused_gru_cell", |op| {
        cell(op, op.tensor("hx")?, 6)
    }),
    Rule::new(
        Family::Elementwise,
        "_thnn_fused_lstm_cell_backward_impl",
        |op| cell(op, op.tensor("cx")?, 5),
    ),
    Rule::new(Family::Elementwise, "_thnn_fused_gru_cell_backward", |op| {
        cell(op, op.tensor("grad_hy")?, 7)
    }),
    Rule::without_formula("lstm gru rnn_tanh rnn_relu", Work::Inside).with_weights(listed_weights),
    Rule::without_formula(
        "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
        Work::Inside,
    )
    .with_weights(cell_weights),
];

fn cell_weights(op: &Inputs) -> Count {
    let tensors = ["w_ih", "w_hh", "b_ih", "b_hh"]
        .into_iter()
        .filter_map(|name| op.tensor(name).ok());
    tensors.map(Tensor::dense_bytes).sum()
}

fn listed_weights(op: &Inputs) -> Count {
    let elements = op
        .tensor_list("params")
        .unwrap_or_default()
        .iter()
        .map(|dims| Count::of(dims))
        .sum();
    op.input()
        .map_or(Count::ZERO, |input| input.dtype.bytes(elements))
}

/// The forward or backward pass of layers with this many `weights` in all. Every token meets every
/// weight once.
fn layers(op: &Inputs, weights: Count, output_width: Count) -> Result<Cost, Unmodeled> {
    let input = op.tensor("input")?;
    let tokens = input.numel() / input.length(-1)?;
    let weight_bytes = input.dtype.bytes(weights);
    let output_bytes = input.dtype.bytes(tokens * output_width);
    let cost = Cost::new(
        "2·(time steps × batch)·(weight elements), once forward and once for each gradient",
        input.dtype,
    )
    .reads(input.stored_bytes() + weight_bytes);
    let is_backward = op.has("output");
    if !is_backward {
        return Ok(cost
            .all_matmul_flops(tokens * weights * 2)
            .writes(output_bytes));
    }
    // The input's gradient is always computed, and the weights' unless the mask turns it off.
    let weight_gradients =
        u64::from(op.ints("output_mask").and_then(|mask| mask.get(3)) != Some(&0));
    Ok(cost
        .all_matmul_flops(tokens * weights * 2 * (1 + weight_gradients))
        .reads(output_bytes * 2)
        .writes(input.dense_bytes() + weight_bytes * weight_gradients))
}

/// oneDNN runs one layer in each call, and takes its two weight matrices as arguments.
fn one_layer(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [_, from_input, from_hidden] = op.operands()?;
    layers(
        op,
        from_input.numel() + from_hidden.numel(),
        from_hidden.length(-1)?.into(),
    )
}

/// cuDNN and MIOpen run a whole stack of layers in one call. The weights follow from its sizes.
fn stack(op: &Inputs) -> Result<Cost, Unmodeled> {
    /// The modes are RNN with ReLU, RNN with tanh, LSTM and GRU.
    const GATES_BY_MODE: [u64; 4] = [1, 1, 4, 3];
    let gates = *GATES_BY_MODE
        .get(required_size(op, "mode")? as usize)
        .ok_or(Unmodeled::UnexpectedArguments)?;
    let hidden = required_size(op, "hidden_size")?;
    let projected = op.size("proj_size").unwrap_or(0);
    let depth = required_size(op, "num_layers")?;
    let directions = 1 + required_size(op, "bidirectional")?.min(1);
    let shape = LayerShape {
        gates,
        hidden,
        projected,
        directions,
    };

    // The first layer takes the input, and each later one the output of the layer before.
    let first = shape.weights(op.tensor("input")?.length(-1)?.into());
    let later = shape.weights(shape.output_width()) * depth.saturating_sub(1);
    layers(op, first + later, shape.output_width())
}

fn required_size(op: &Inputs, name: &str) -> Result<u64, Unmodeled> {
    op.size(name)
        .ok_or(Unmodeled::NotRecorded("its mode and sizes"))
}

/// The sizes that all layers of a stack share.
struct LayerShape {
    gates: u64,
    hidden: u64,
    /// The width that an LSTM projects its state to, or 0 without a projection.
    projected: u64,
    directions: u64,
}

impl LayerShape {
    fn state_width(&self) -> Count {
        Count::from(if self.projected > 0 {
            self.projected
        } else {
            self.hidden
        })
    }

    fn output_width(&self) -> Count {
        self.state_width() * self.directions
    }

    /// The number of weights in one layer, over all its directions.
    fn weights(&self, input_width: Count) -> Count {
        let in_gates = (input_width + self.state_width()) * self.hidden * self.gates;
        let in_projection = Count::from(self.projected) * self.hidden;
        (in_gates + in_projection) * self.directions
    }
}

/// The gates' activations, which write this many tensors the size of the state.
fn cell(op: &Inputs, state: &Tensor, outputs: u64) -> Result<Cost, Unmodeled> {
    let cost = Cost::per_element("1 per output element", state, outputs);
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(state.dense_bytes() * outputs))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn layers_match_their_weights() {
        // Two bidirectional LSTM layers of 4 units on 3 features: 2·16·(3+4) + 2·16·(8+4) weights.
        let weights = 224 + 384;
        check(&[
            (
                "_cudnn_rnn",
                "f32[5,2,3] () 4 _ _ _ 2 4 0 2 0 0.0 1 1 []",
                2 * 10 * weights,
                (30 + weights + 80) * 4,
            ),
            (
                "miopen_rnn",
                "f32[5,2,3] () 4 _ _ 3 4 1 0 0.0 1 0 []",
                2 * 10 * 84,
                (30 + 84 + 40) * 4,
            ),
            (
                "mkldnn_rnn_layer_backward",
                "f32[5,2,3] f32[16,3] f32[16,4] _ _ _ _ f32[5,2,4]",
                4 * 10 * 112,
                (60 + 224 + 80) * 4,
            ),
        ]);
    }
}
