//! Convolutions. Every weight meets every position of the output, or of the input when transposed.
//! The weight's shape already divides by `groups`.
//!
//! For example, weights of `[16, 3, 3, 3]` that give one 8×8 image take 2·64·(16·3·3·3) FLOPs.
//! Where a trace records no stride and padding, the output's shape comes from an operator nearby.

use super::Family::Convolution;
use super::rule::{Formula, weight_and_bias};
use super::shapes::{consistent, times, window_positions};
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::Tag;
use crate::trace::Tensor;

const fn forward_rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Convolution, names, formula)
        .needing(Needs::Consumers)
        .with_weights(weight_and_bias)
}

const fn gradient_rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Convolution, names, formula).needing(Needs::Parent)
}

pub(super) const RULES: &[Rule] = &[
    forward_rule("convolution _convolution convolution_overrideable", |op| {
        forward(op, is_transposed(op))
    })
    .nested(Nesting::Whole),
    forward_rule(
        "conv1d conv2d conv3d cudnn_convolution cudnn_convolution_relu cudnn_convolution_add_relu miopen_convolution \
         miopen_convolution_relu miopen_convolution_add_relu miopen_depthwise_convolution mkldnn_convolution \
         mkldnn::_convolution_pointwise _conv_depthwise2d conv_depthwise3d",
        |op| forward(op, false),
    ),
    forward_rule(
        "conv_transpose1d conv_transpose2d conv_transpose3d cudnn_convolution_transpose miopen_convolution_transpose",
        |op| forward(op, true),
    ),
    Rule::new(
        Convolution,
        "convolution_backward convolution_backward_overrideable",
        backward,
    )
    .nested(Nesting::Whole),
    gradient_rule(
        "cudnn_convolution_backward_input miopen_convolution_backward_input",
        |op| one_gradient(op, false, Gradients::INPUT),
    ),
    gradient_rule(
        "cudnn_convolution_backward_weight miopen_convolution_backward_weight",
        |op| one_gradient(op, false, Gradients::WEIGHT),
    ),
    gradient_rule("cudnn_convolution_transpose_backward_input", |op| {
        one_gradient(op, true, Gradients::INPUT)
    }),
    gradient_rule("cudnn_convolution_transpose_backward_weight", |op| {
        one_gradient(op, true, Gradients::WEIGHT)
    }),
];

/// Which gradients a backward call computes.
#[derive(Clone, Copy)]
struct Gradients {
    input: bool,
    weight: bool,
}

impl Gradients {
    const INPUT: Self = Self {
        input: true,
        weight: false,
    };
    const WEIGHT: Self = Self {
        input: false,
        weight: true,
    };
    const BOTH: Self = Self {
        input: true,
        weight: true,
    };
}

/// An input or output of shape `[batch, channels, spatial...]`, where the batch may be missing.
struct Image<'a> {
    batch: u64,
    channels: u64,
    spatial: &'a [u64],
}

impl<'a> Image<'a> {
    fn of(tensor: &'a Tensor, weight: &Tensor) -> Result<Self, Unmodeled> {
        consistent(weight.dims.len() >= 3)?;
        match &tensor.dims[..] {
            [batch, channels, spatial @ ..] if tensor.dims.len() == weight.dims.len() => Ok(Self {
                batch: *batch,
                channels: *channels,
                spatial,
            }),
            [channels, spatial @ ..] if tensor.dims.len() + 1 == weight.dims.len() => Ok(Self {
                batch: 1,
                channels: *channels,
                spatial,
            }),
            _ => Err(Unmodeled::InconsistentShapes),
        }
    }

    /// The FLOPs of applying every weight at each position of this image.
    fn pass_flops(&self, weight: &Tensor) -> Count {
        Count::of(self.spatial) * self.batch * weight.numel() * 2
    }
}

fn label(what: &str, input: &Image, output: &Image, weight: &Tensor) -> String {
    let kernel = times(&weight.dims[2..]);
    let positions = times(output.spatial);
    format!(
        "{what} {kernel} {}→{} at {}×{positions}",
        input.channels, output.channels, input.batch
    )
}

/// Whether a generic convolution is transposed. If the flag is missing, its parent's name tells.
fn is_transposed(op: &Inputs) -> bool {
    if let Some(transposed) = op.flag("transposed") {
        return transposed;
    }
    let parent = op.context.related.first();
    parent.is_some_and(|parent| Tag::TransposedConvolution.fits(parent.name))
}

/// The weight is `[out, in / groups, kernel...]`, or `[in, out / groups, kernel...]` if transposed.
fn forward(op: &Inputs, transposed: bool) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let weight = op.tensor("weight")?;
    let input = Image::of(x, weight)?;
    let channels_per_group = weight.dims[1];
    if transposed {
        consistent(input.channels == weight.dims[0])?;
    } else {
        consistent(channels_per_group > 0 && input.channels % channels_per_group == 0)?;
    }

    let computed_size = output_size(op, &input, weight, transposed).transpose()?;
    let output = match &computed_size {
        Some(spatial) => {
            let channels = if transposed {
                channels_per_group.saturating_mul(op.size("groups").unwrap_or(1))
            } else {
                weight.dims[0]
            };
            Image {
                batch: input.batch,
                channels,
                spatial,
            }
        }
        None => output_nearby(op, &input, weight, transposed).ok_or(Unmodeled::NotRecorded(
            "its stride and padding, or an operator that takes its output",
        ))?,
    };

    let dtype = x.dtype.max(weight.dtype);
    let cost = if transposed {
        Cost::new("2·N·(input positions)·(weight elements)", dtype)
            .all_matmul_flops(input.pass_flops(weight))
            .reads(x.stored_bytes())
            .labelled(label("transposed conv", &input, &output, weight))
    } else {
        let reached_bytes = x.dtype.bytes(elements_reached(&input, &output, weight));
        Cost::new("2·N·(output positions)·(weight elements)", dtype)
            .all_matmul_flops(output.pass_flops(weight))
            .reads(x.stored_bytes().min(reached_bytes))
            .labelled(label("conv", &input, &output, weight))
    };
    Ok(cost
        .reads(op.input_bytes_but(&["input", "self"])?)
        .writes(
            x.dtype
                .bytes(Count::of(output.spatial) * output.channels * input.batch),
        )
        .assuming_if(computed_size.is_none(), Assumption::StrideFromOutput))
}

/// The input elements that some window covers. A stride wider than the kernel skips the others.
fn elements_reached(input: &Image, output: &Image, weight: &Tensor) -> Count {
    let mut positions = Count::from(1);
    let lengths = input.spatial.iter().zip(output.spatial);
    for ((&length, &outputs), &window) in lengths.zip(&weight.dims[2..]) {
        positions = positions * Count::from(length).min(Count::from(outputs) * window);
    }
    positions * input.batch * input.channels
}

/// The output's spatial dims, or `None` if the settings that they follow from were not recorded.
fn output_size(
    op: &Inputs,
    input: &Image,
    weight: &Tensor,
    transposed: bool,
) -> Option<Result<Vec<u64>, Unmodeled>> {
    let axes = input.spatial.len();
    let stride = op.per_axis("stride", axes)?;
    let padding = op.per_axis("padding", axes)?;
    let dilation = op.per_axis("dilation", axes)?;
    let output_padding = if transposed {
        op.per_axis("output_padding", axes)?
    } else {
        Vec::new()
    };
    let lengths = (0..axes).map(|axis| {
        let length = input.spatial[axis];
        let window = weight.dims[2 + axis];
        if transposed {
            transposed_length(
                length,
                window,
                stride[axis],
                padding[axis],
                dilation[axis],
                output_padding[axis],
            )
        } else {
            window_positions(length, window, stride[axis], padding[axis], dilation[axis])
        }
    });
    Some(lengths.collect())
}

/// The length of a transposed convolution's output along one axis.
fn transposed_length(
    length: u64,
    window: u64,
    stride: u64,
    padding: u64,
    dilation: u64,
    output_padding: u64,
) -> Result<u64, Unmodeled> {
    let spread = Count::from(length.saturating_sub(1)) * stride
        + Count::from(window.saturating_sub(1)) * dilation
        + output_padding
        + 1;
    spread
        .get()
        .ok_or(Unmodeled::Overflow)?
        .checked_sub(padding.saturating_mul(2))
        .ok_or(Unmodeled::InconsistentShapes)
}

/// Finds the output among the tensors of the operators nearby, by its batch and channels.
fn output_nearby<'a>(
    op: &Inputs<'a>,
    input: &Image,
    weight: &Tensor,
    transposed: bool,
) -> Option<Image<'a>> {
    op.possible_outputs()
        .filter_map(|tensor| Image::of(tensor, weight).ok())
        .find(|seen| {
            let fits = if transposed {
                seen.channels.is_multiple_of(weight.dims[1])
            } else {
                seen.channels == weight.dims[0]
            };
            fits && seen.batch == input.batch
        })
}

fn backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let wanted = match op.ints("output_mask") {
        Some([input, weight, ..]) => Some(Gradients {
            input: *input != 0,
            weight: *weight != 0,
        }),
        _ => None,
    };
    let tensors = [
        op.tensor("grad_output")?,
        op.tensor("input")?,
        op.tensor("weight")?,
    ];
    let cost = gradients(
        tensors,
        op.flag("transposed"),
        wanted.unwrap_or(Gradients::BOTH),
    )?;
    Ok(cost.assuming_if(wanted.is_none(), Assumption::BothGradients))
}

/// Before PyTorch 1.11 each gradient had its own operator, and only their parent sees all shapes.
fn one_gradient(op: &Inputs, transposed: bool, wanted: Gradients) -> Result<Cost, Unmodeled> {
    let parent = op
        .context
        .related
        .first()
        .and_then(|parent| parent.arguments());
    let tensor = |name| {
        parent
            .and_then(|parent| parent.tensor(name))
            .ok_or(Unmodeled::NotRecorded("the shape of this gradient"))
    };
    gradients(
        [tensor("grad_output")?, tensor("self")?, tensor("weight")?],
        Some(transposed),
        wanted,
    )
}

/// The cost of the wanted gradients, from the output's gradient, the input and the weight.
fn gradients(
    [grad, x, weight]: [&Tensor; 3],
    transposed: Option<bool>,
    wanted: Gradients,
) -> Result<Cost, Unmodeled> {
    let output = Image::of(grad, weight)?;
    let input = Image::of(x, weight)?;
    let first = weight.dims[0];
    // Without the flag, the shapes tell: a plain convolution has the weight's first dim as its
    // output channels. If the input has as many channels too, a larger output means transposed.
    let transposed = transposed.unwrap_or(
        output.channels != first
            || (input.channels == first && input.pass_flops(weight) < output.pass_flops(weight)),
    );
    // The weights are applied at each position of this image.
    let swept = if transposed { &input } else { &output };
    consistent(input.batch == output.batch && swept.channels == first)?;
    let inputs = u64::from(wanted.input);
    let weights = u64::from(wanted.weight);
    let pass = swept.pass_flops(weight);
    let what = match (wanted.input, wanted.weight) {
        (true, true) => "conv backward",
        (true, false) => "conv input grad",
        (false, true) => "conv weight grad",
        (false, false) => "conv bias grad",
    };
    // When other gradients are computed too, the bias gradient is a separate reduction operator.
    let bias = if wanted.input || wanted.weight {
        Count::ZERO
    } else {
        grad.dtype.bytes(Count::from(output.channels))
    };
    Ok(Cost::new(
        "one forward pass for each of the input and weight gradients asked for",
        x.dtype.max(weight.dtype),
    )
    .all_matmul_flops(pass * (inputs + weights))
    .reads(grad.stored_bytes() + weight.stored_bytes() * inputs + x.stored_bytes() * weights)
    .writes(x.dense_bytes() * inputs + weight.dense_bytes() * weights + bias)
    .labelled(label(what, &input, &output, weight)))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn forward_follows_padding_groups_and_argument_order() {
        let padded = 2 * 2 * 16 * (6 * 4 * 9);
        let bytes = (512 + 216 + 2 * 6 * 16) * 4;
        check(&[
            (
                "convolution",
                "f32[2,4,8,8] f32[6,4,3,3] _ [2,2] [1,1] [1,1] 0 [0,0] 1",
                padded,
                bytes,
            ),
            (
                "cudnn_convolution",
                "f32[2,4,8,8] f32[6,4,3,3] [1,1] [2,2] [1,1] 1 0 0 1",
                padded,
                bytes,
            ),
            (
                "miopen_convolution",
                "f32[2,4,8,8] f32[6,4,3,3] _ [1,1] [2,2] [1,1] 1 0 0",
                padded,
                bytes,
            ),
            (
                "conv1d",
                "f32[4,10] f32[4,1,3] _ [1] [0] [2] 4",
                2 * 6 * 12,
                (40 + 12 + 24) * 4,
            ),
            // Grouped and transposed: 4 channels in, 2 × 3 out, 5 positions spread to 10.
            (
                "convolution",
                "f32[1,4,5] f32[4,3,2] _ [2] [0] [1] 1 [0] 2",
                2 * 5 * 24,
                (20 + 24 + 60) * 4,
            ),
            // Stride 2 with a 1×1 kernel reads a quarter of the input.
            (
                "conv2d",
                "f32[1,2,8,8] f32[2,2,1,1] _ [2,2] [0,0] [1,1] 1",
                2 * 16 * 4,
                (32 + 4 + 32) * 4,
            ),
        ]);
    }

    #[test]
    fn each_gradient_in_the_mask_costs_one_forward_whatever_the_groups() {
        let args =
            |mask| format!("f32[1,4,8] f32[1,4,10] f32[4,2,3] [0] [1] [0] [1] 0 [0] 2 {mask}");
        check(&[
            (
                "convolution_backward",
                &args("[0,1,0]"),
                2 * 8 * 24,
                (32 + 40 + 24) * 4,
            ),
            ("convolution_backward", &args("[0,0,1]"), 0, (32 + 4) * 4),
            (
                "convolution_backward",
                &args("[1,1,1]"),
                4 * 8 * 24,
                (32 + 2 * 40 + 2 * 24) * 4,
            ),
        ]);
    }

    #[test]
    fn an_old_trace_takes_the_output_from_its_consumer() {
        let args = "f32[2,4,8,8] f32[6,4,3,3] _ ? ? ? ? ? ?";
        let found = cost(
            "convolution",
            args,
            &[
                ("aten::conv2d", args),
                ("aten::add_", "int64[]"),
                ("aten::relu", "f32[2,6,4,4]"),
            ],
        )
        .unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.assumptions.len()),
            (2 * 2 * 16 * 216, 1)
        );
        assert!(cost("convolution", args, &[]).is_err());
    }
}
