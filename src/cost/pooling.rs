//! Pooling, upsampling and grid sampling. A tap is an input element that is weighed into an output
//! element: bilinear sampling has 2·2 taps, and bicubic 4·4.

use super::Family::Reduction;
use super::shapes::{INDEX_BYTES, consistent, window_positions};
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::spatial_axes;
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Reduction,
        "max_pool1d max_pool2d max_pool3d avg_pool2d avg_pool3d",
        |op| pool(op, 0),
    )
    .needing(Needs::Consumers),
    Rule::new(
        Reduction,
        "max_pool2d_with_indices max_pool3d_with_indices",
        |op| pool(op, INDEX_BYTES),
    )
    .needing(Needs::Consumers),
    Rule::new(
        Reduction,
        "_adaptive_avg_pool2d _adaptive_avg_pool3d",
        |op| pooled(op, resized(op)?, 0),
    ),
    Rule::new(Reduction, "adaptive_max_pool2d adaptive_max_pool3d", |op| {
        pooled(op, resized(op)?, INDEX_BYTES)
    }),
    // Unpooling stands for the fill that clears its result.
    Rule::new(Reduction, "max_unpool2d max_unpool3d", unpool).nested(Nesting::Everything),
    Rule::new(Reduction, "_upsample_inter_area2d", |op| {
        pooled(op, resized(op)?, 0)
    }),
    Rule::new(
        Reduction,
        "fractional_max_pool2d fractional_max_pool3d",
        |op| Ok(pooled(op, resized(op)?, INDEX_BYTES)?.reads(op.bytes_of(&["random_samples"])?)),
    ),
    Rule::new(
        Reduction,
        "max_pool2d_with_indices_backward max_pool3d_with_indices_backward avg_pool2d_backward avg_pool3d_backward \
         _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward \
         adaptive_max_pool3d_backward",
        pool_backward,
    ),
    Rule::new(
        Reduction,
        "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d \
         _upsample_nearest_exact2d _upsample_nearest_exact3d",
        |op| upsample(op, Sampling::Nearest),
    ),
    Rule::new(
        Reduction,
        "upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
        |op| upsample(op, Sampling::Linear),
    ),
    Rule::new(Reduction, "upsample_bicubic2d", |op| {
        upsample(op, Sampling::Cubic)
    }),
    Rule::new(Reduction, "_upsample_bilinear2d_aa", |op| {
        smoothed(op, Sampling::Linear)
    }),
    Rule::new(Reduction, "_upsample_bicubic2d_aa", |op| {
        smoothed(op, Sampling::Cubic)
    }),
    Rule::new(
        Reduction,
        "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward \
         _upsample_nearest_exact2d_backward",
        |op| upsample_backward(op, Sampling::Nearest),
    ),
    Rule::new(
        Reduction,
        "upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward \
         _upsample_bilinear2d_aa_backward",
        |op| upsample_backward(op, Sampling::Linear),
    ),
    Rule::new(
        Reduction,
        "upsample_bicubic2d_backward _upsample_bicubic2d_aa_backward",
        |op| upsample_backward(op, Sampling::Cubic),
    ),
    Rule::new(
        Reduction,
        "grid_sampler_2d grid_sampler_3d cudnn_grid_sampler",
        grid_sample,
    ),
    // The backward pass stands for the fill that clears the input's gradient.
    Rule::new(
        Reduction,
        "grid_sampler_2d_backward grid_sampler_3d_backward cudnn_grid_sampler_backward",
        grid_sample_backward,
    )
    .nested(Nesting::Everything),
];

/// Splits the input's dims into the outer ones (batch and channels) and the spatial ones.
fn split_dims<'a>(op: &Inputs<'a>) -> Result<(&'a [u64], &'a [u64]), Unmodeled> {
    let x = op.input()?;
    let axes = spatial_axes(op.event.name);
    consistent(x.dims.len() > axes)?;
    Ok(x.dims.split_at(x.dims.len() - axes))
}

/// The cost of pooling into `outputs` elements, each with an index of `index_bytes`, or 0 for none.
fn pooled(op: &Inputs, outputs: Count, index_bytes: u64) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let cost = Cost::per_element("1 per input element", x, 1).reads(x.stored_bytes());
    Ok(cost.writes(x.dtype.bytes(outputs) + outputs * index_bytes))
}

/// Pooling with a sliding window.
fn pool(op: &Inputs, index_bytes: u64) -> Result<Cost, Unmodeled> {
    let (outer, spatial) = split_dims(op)?;
    let axes = spatial.len();
    let (Some(window), Some(padding)) = (
        op.per_axis("kernel_size", axes),
        op.per_axis("padding", axes),
    ) else {
        let output =
            output_nearby(op, outer).ok_or(Unmodeled::NotRecorded("its window and stride"))?;
        return Ok(pooled(op, output.numel(), index_bytes)?.assuming(Assumption::WindowFromOutput));
    };
    let stride = op
        .per_axis("stride", axes)
        .unwrap_or_else(|| window.clone());
    let dilation = op
        .per_axis("dilation", axes)
        .unwrap_or_else(|| vec![1; axes]);
    let rounds_up = op.flag("ceil_mode") == Some(true);

    let mut positions = Count::from(1);
    for (axis, &length) in spatial.iter().enumerate() {
        let slack = if rounds_up {
            stride[axis].saturating_sub(1)
        } else {
            0
        };
        let windows = window_positions(
            length.saturating_add(slack),
            window[axis],
            stride[axis],
            padding[axis],
            dilation[axis],
        )?;
        // No window may start in the padding on the right.
        let starts = length.saturating_add(padding[axis]).div_ceil(stride[axis]);
        positions = positions * windows.min(starts);
    }
    pooled(op, Count::of(outer) * positions, index_bytes)
}

/// Finds the output among the tensors of the operators nearby, by its `outer` dims.
fn output_nearby<'a>(op: &Inputs<'a>, outer: &[u64]) -> Option<&'a Tensor> {
    op.possible_outputs()
        .find(|tensor| tensor.dims.starts_with(outer))
}

/// The number of output elements, for an operator that is given its output size.
fn resized(op: &Inputs) -> Result<Count, Unmodeled> {
    let (outer, spatial) = split_dims(op)?;
    let sizes = op
        .per_axis("output_size", spatial.len())
        .ok_or(Unmodeled::NotRecorded("its output size"))?;
    Ok(Count::of(outer) * Count::of(&sizes))
}

fn unpool(op: &Inputs) -> Result<Cost, Unmodeled> {
    let dtype = op.input()?.dtype;
    let cost = Cost::new(
        "0 FLOPs; each input is read and each output written once",
        dtype,
    );
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(dtype.bytes(resized(op)?)))
}

fn pool_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("self")?;
    Ok(Cost::per_element("1 per input element", x, 1)
        .reads(op.input_bytes_but(&["self"])?)
        .writes(x.dense_bytes()))
}

#[derive(Clone, Copy)]
enum Sampling {
    Nearest,
    Linear,
    Cubic,
}

impl Sampling {
    fn of_grid(op: &Inputs) -> Result<Self, Unmodeled> {
        match op.size("interpolation_mode") {
            None | Some(0) => Ok(Self::Linear),
            Some(1) => Ok(Self::Nearest),
            Some(2) => Ok(Self::Cubic),
            Some(_) => Err(Unmodeled::UnexpectedArguments),
        }
    }

    /// The number of taps for one output element, or 0 if the output only copies an input.
    fn taps(self, op: &Inputs) -> u64 {
        let per_axis: u64 = match self {
            Self::Nearest => 0,
            Self::Linear => 2,
            Self::Cubic => 4,
        };
        per_axis.pow(spatial_axes(op.event.name) as u32)
    }
}

/// The FLOPs and the write of sampling `outputs` elements. The caller adds what is read.
fn sampled(x: &Tensor, outputs: Count, taps: u64) -> Cost {
    let cost = Cost::new(
        "a multiply-add for each tap of each output element; 0 for nearest",
        x.dtype,
    );
    cost.flops(outputs * taps * 2)
        .writes(x.dtype.bytes(outputs))
}

/// The bytes of `x` that are read. A few outputs need only a part of a large input.
fn tapped_bytes(x: &Tensor, outputs: Count, taps: u64) -> Count {
    x.stored_bytes().min(x.dtype.bytes(outputs * taps.max(1)))
}

fn upsample(op: &Inputs, sampling: Sampling) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let outputs = resized(op)?;
    let taps = sampling.taps(op);
    Ok(sampled(x, outputs, taps).reads(tapped_bytes(x, outputs, taps)))
}

/// With antialiasing, every input element counts towards some output.
fn smoothed(op: &Inputs, sampling: Sampling) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(sampled(x, resized(op)?, sampling.taps(op)).reads(x.stored_bytes()))
}

fn grid_sample(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let grid = op.tensor("grid")?;
    let outputs = grid.numel() / grid.length(-1)? * x.length(1)?;
    let taps = Sampling::of_grid(op)?.taps(op);
    Ok(sampled(x, outputs, taps).reads(grid.stored_bytes() + tapped_bytes(x, outputs, taps)))
}

/// The grid's gradient is always computed, and the input's unless the mask says not.
fn grid_sample_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let grad = op.tensor("grad_output")?;
    let x = op.tensor("input|self")?;
    let grid = op.tensor("grid")?;
    let taps = Sampling::of_grid(op)?.taps(op);
    let needs_input = u64::from(
        op.ints("output_mask")
            .is_none_or(|mask| mask.first() != Some(&0)),
    );
    let per_element = 2 * taps * grid.length(-1)?.min(3) + (2 * taps).max(1) * needs_input;
    let read = if taps == 0 {
        Count::ZERO
    } else {
        tapped_bytes(x, grad.numel(), taps)
    };
    Ok(Cost::per_element(
        "a multiply-add for each tap, towards the input and each coordinate",
        grad,
        per_element,
    )
    .reads(grad.stored_bytes() + grid.stored_bytes() + read)
    .writes(grid.dense_bytes() + x.dense_bytes() * needs_input))
}

fn upsample_backward(op: &Inputs, sampling: Sampling) -> Result<Cost, Unmodeled> {
    let grad = op.input()?;
    let sizes = op
        .sizes("input_size")
        .ok_or(Unmodeled::NotRecorded("its input size"))?;
    let formula = "a multiply-add for each tap of each gradient element; 1 for nearest";
    Ok(
        Cost::per_element(formula, grad, (2 * sampling.taps(op)).max(1))
            .reads(grad.stored_bytes())
            .writes(grad.dtype.bytes(Count::of(&sizes))),
    )
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn outputs_follow_the_window() {
        check(&[
            (
                "max_pool2d_with_indices",
                "f32[1,2,8,8] [3,3] [2,2] [1,1] [1,1] 0",
                128,
                512 + 32 * 12,
            ),
            (
                "avg_pool2d",
                "f32[1,1,5,5] [2,2] [] [0,0] 1 1 _",
                25,
                (25 + 9) * 4,
            ),
            (
                "_adaptive_avg_pool2d",
                "f32[1,2,8,8] [2,2]",
                128,
                (128 + 8) * 4,
            ),
            (
                "max_unpool2d",
                "f32[1,2,2,2] int64[1,2,2,2] [4,4]",
                0,
                8 * 12 + 32 * 4,
            ),
            (
                "grid_sampler_2d",
                "f32[1,2,8,8] f32[1,1,3,2] 0 0 0",
                6 * 8,
                (24 + 6 + 6) * 4,
            ),
            (
                "grid_sampler_2d_backward",
                "f32[1,2,1,3] f32[1,2,8,8] f32[1,1,3,2] 0 0 0 [1,1]",
                6 * 24,
                (36 + 134) * 4,
            ),
            (
                "grid_sampler_2d_backward",
                "f32[1,2,1,3] f32[1,2,8,8] f32[1,1,3,2] 0 0 0 [0,1]",
                6 * 16,
                (36 + 6) * 4,
            ),
            (
                "upsample_nearest2d",
                "f32[1,2,4,4] [8,8] _ _",
                0,
                (32 + 128) * 4,
            ),
            (
                "upsample_bilinear2d",
                "f32[1,2,4,4] [8,8] 0 _ _",
                128 * 8,
                (32 + 128) * 4,
            ),
            (
                "upsample_bilinear2d_backward",
                "f32[1,2,8,8] [8,8] [1,2,4,4] 0 _ _",
                128 * 8,
                (32 + 128) * 4,
            ),
        ]);
    }
}
