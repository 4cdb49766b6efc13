//! Convolutions. Every weight meets every position of the output, or of the input when
//! transposed. The weight's shape already divides by `groups`.

use super::Family::Convolution;
use super::rule::{Formula, weight_and_bias};
use super::shapes::{consistent, slid, times};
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
        let by_parent = || {
            op.context
                .related
                .first()
                .is_some_and(|parent| Tag::TransposedConvolution.fits(parent.name))
        };
        forward(op, op.flag("transposed").unwrap_or_else(by_parent))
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
        |op| one_gradient(op, false, Wanted::INPUT),
    ),
    gradient_rule(
        "cudnn_convolution_backward_weight miopen_convolution_backward_weight",
        |op| one_gradient(op, false, Wanted::WEIGHT),
    ),
    gradient_rule("cudnn_convolution_transpose_backward_input", |op| {
        one_gradient(op, true, Wanted::INPUT)
    }),
    gradient_rule("cudnn_convolution_transpose_backward_weight", |op| {
        one_gradient(op, true, Wanted::WEIGHT)
    }),
];

/// Which gradients a backward call computes.
#[derive(Clone, Copy)]
struct Wanted {
    input: bool,
    weight: bool,
}

impl Wanted {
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

/// `[batch, channels, spatial...]`, where the batch may be missing.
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

    fn pass(&self, weight: &Tensor) -> Count {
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

fn forward(op: &Inputs, transposed: bool) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let weight = op.tensor("weight")?;
    let input = Image::of(x, weight)?;
    let first = weight.dims[0];
    let second = weight.dims[1];
    consistent(if transposed {
        input.channels == first
    } else {
        second > 0 && input.channels % second == 0
    })?;
    let computed = output_size(op, &input, weight, transposed).transpose()?;
    let (channels, spatial) = match &computed {
        Some(spatial) if transposed => (
            second.saturating_mul(op.size("groups").unwrap_or(1)),
            &spatial[..],
        ),
        Some(spatial) => (first, &spatial[..]),
        None => {
            let seen =
                output_nearby(op, &input, weight, transposed).ok_or(Unmodeled::NotRecorded(
                    "its stride and padding, or an operator that takes its output",
                ))?;
            (seen.channels, seen.spatial)
        }
    };
    let output = Image {
        batch: input.batch,
        channels,
        spatial,
    };
    // A stride wider than the kernel skips part of the input.
    let reached = input
        .spatial
        .iter()
        .zip(spatial)
        .zip(&weight.dims[2..])
        .map(|((&length, &outputs), &window)| {
            Count::from(length).min(Count::from(outputs) * window)
        });
    let touched = x
        .dtype
        .bytes(reached.product::<Count>() * input.batch * input.channels);
    let read = if transposed {
        x.stored_bytes()
    } else {
        x.stored_bytes().min(touched)
    };
    let formula = if transposed {
        "2·N·(input positions)·(weight elements)"
    } else {
        "2·N·(output positions)·(weight elements)"
    };
    Ok(Cost::new(formula, x.dtype.max(weight.dtype))
        .products(if transposed {
            input.pass(weight)
        } else {
            output.pass(weight)
        })
        .reads(read + op.input_bytes_but(&["input", "self"])?)
        .writes(x.dtype.bytes(Count::of(spatial) * channels * input.batch))
        .labelled(label(
            if transposed {
                "transposed conv"
            } else {
                "conv"
            },
            &input,
            &output,
            weight,
        ))
        .assuming_if(computed.is_none(), Assumption::StrideFromOutput))
}

fn output_size(
    op: &Inputs,
    input: &Image,
    weight: &Tensor,
    transposed: bool,
) -> Option<Result<Vec<u64>, Unmodeled>> {
    let setting = |name| op.per_axis(name, input.spatial.len());
    let stride = setting("stride")?;
    let padding = setting("padding")?;
    let dilation = setting("dilation")?;
    let extra = if transposed {
        setting("output_padding")?
    } else {
        Vec::new()
    };
    let along = |(axis, (&length, &window)): (usize, (&u64, &u64))| {
        if !transposed {
            return slid(length, window, stride[axis], padding[axis], dilation[axis]);
        }
        let spread = Count::from(length.saturating_sub(1)) * stride[axis]
            + Count::from(window.saturating_sub(1)) * dilation[axis]
            + extra[axis]
            + 1;
        spread
            .get()
            .ok_or(Unmodeled::Overflow)?
            .checked_sub(padding[axis].saturating_mul(2))
            .ok_or(Unmodeled::InconsistentShapes)
    };
    Some(
        input
            .spatial
            .iter()
            .zip(&weight.dims[2..])
            .enumerate()
            .map(along)
            .collect(),
    )
}

/// The first related operator is the parent, whose inputs are this one's.
fn output_nearby<'a>(
    op: &Inputs<'a>,
    input: &Image,
    weight: &Tensor,
    transposed: bool,
) -> Option<Image<'a>> {
    let others = op
        .context
        .related
        .iter()
        .skip(1)
        .filter_map(|other| other.first_tensor());
    others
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
        Some([input, weight, ..]) => Some(Wanted {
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
        wanted.unwrap_or(Wanted::BOTH),
    )?;
    Ok(cost.assuming_if(wanted.is_none(), Assumption::BothGradients))
}

/// Before PyTorch 1.11 each gradient had its own operator, and only their parent sees all shapes.
fn one_gradient(op: &Inputs, transposed: bool, wanted: Wanted) -> Result<Cost, Unmodeled> {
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

fn gradients(
    [grad, x, weight]: [&Tensor; 3],
    transposed: Option<bool>,
    wanted: Wanted,
) -> Result<Cost, Unmodeled> {
    let output = Image::of(grad, weight)?;
    let input = Image::of(x, weight)?;
    let first = weight.dims[0];
    let transposed = transposed.unwrap_or(
        output.channels != first
            || (input.channels == first && input.pass(weight) < output.pass(weight)),
    );
    consistent(
        input.batch == output.batch
            && first
                == if transposed {
                    input.channels
                } else {
                    output.channels
                },
    )?;
    let inputs = u64::from(wanted.input);
    let weights = u64::from(wanted.weight);
    let pass = if transposed {
        input.pass(weight)
    } else {
        output.pass(weight)
    };
    let what = match (wanted.input, wanted.weight) {
        (true, true) => "conv backward",
        (true, false) => "conv input grad",
        (false, true) => "conv weight grad",
        (false, false) => "conv bias grad",
    };
    // Beside the other gradients, that of the bias is a reduction with an operator of its own.
    let bias = if wanted.input || wanted.weight {
        Count::ZERO
    } else {
        grad.dtype.bytes(Count::from(output.channels))
    };
    Ok(Cost::new(
        "one forward pass for each of the input and weight gradients asked for",
        x.dtype.max(weight.dtype),
    )
    .products(pass * (inputs + weights))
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
