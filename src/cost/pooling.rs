//! Pooling and upsampling.

use super::inputs::{consistent, slid};
use super::{Cost, Count, Family::Reduction, Inputs, Needs, Rule, Unmodeled};
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Reduction,
        "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d",
        pool,
    )
    .needing(Needs::Consumers),
    Rule::new(Reduction, "_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d", |op| {
        pooled(op, resized(op)?)
    }),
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
         _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d \
         upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa",
        upsample,
    ),
    Rule::new(
        Reduction,
        "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward \
         _upsample_nearest_exact2d_backward upsample_linear1d_backward upsample_bilinear2d_backward \
         upsample_trilinear3d_backward upsample_bicubic2d_backward _upsample_bilinear2d_aa_backward \
         _upsample_bicubic2d_aa_backward",
        upsample_backward,
    ),
    Rule::new(Reduction, "grid_sampler_2d grid_sampler_3d cudnn_grid_sampler", grid_sample),
];

fn spatial_axes(name: &str) -> usize {
    [("1d", 1), ("3d", 3)].iter().find(|(part, _)| name.contains(part)).map_or(2, |&(_, axes)| axes)
}

/// The dims before the spatial ones, and those.
fn split<'a>(op: &Inputs, x: &'a Tensor) -> Result<(&'a [u64], &'a [u64]), Unmodeled> {
    let axes = spatial_axes(op.name);
    consistent(x.dims.len() > axes)?;
    Ok(x.dims.split_at(x.dims.len() - axes))
}

fn pooled(op: &Inputs, outputs: Count) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    let keeps_indices = op.name.ends_with("with_indices") || op.name.contains("adaptive_max");
    let cost = Cost::new("1 per input element", x.dtype).flops(x.numel()).reads(x.stored_bytes());
    Ok(cost.writes(x.dtype.bytes(outputs) + outputs * 8 * u64::from(keeps_indices)))
}

fn pool(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (outer, spatial) = split(op, op.tensor(0)?)?;
    let setting = |slot| op.per_axis(slot, spatial.len());
    let (Some(window), Some(padding)) = (setting(1), setting(3)) else {
        let mut others = op.related.iter().skip(1).filter_map(|other| other.signature.tensors().next());
        let output =
            others.find(|seen| seen.dims.starts_with(outer)).ok_or(Unmodeled::NotRecorded("its window and stride"))?;
        return Ok(pooled(op, output.numel())?.assuming(
            "the window is not recorded; the output's shape is that of its gradient, or of the next operator's input",
        ));
    };
    let is_max = op.name.contains("max");
    let stride = setting(2).unwrap_or_else(|| window.clone());
    let dilation = setting(4).filter(|_| is_max).unwrap_or_else(|| vec![1; spatial.len()]);
    let rounds_up = op.flag(if is_max { 5 } else { 4 }) == Some(true);
    let along = |axis: usize| {
        let slack = if rounds_up { stride[axis].saturating_sub(1) } else { 0 };
        let windows =
            slid(spatial[axis].saturating_add(slack), window[axis], stride[axis], padding[axis], dilation[axis])?;
        // No window may start in the padding on the right.
        Ok(Count::from(windows.min(spatial[axis].saturating_add(padding[axis]).div_ceil(stride[axis]))))
    };
    pooled(op, Count::of(outer) * (0..spatial.len()).map(along).product::<Result<Count, Unmodeled>>()?)
}

/// The output elements, from the sizes in the second argument.
fn resized(op: &Inputs) -> Result<Count, Unmodeled> {
    let (outer, spatial) = split(op, op.tensor(0)?)?;
    let sizes = op.per_axis(1, spatial.len()).ok_or(Unmodeled::NotRecorded("its output size"))?;
    Ok(Count::of(outer) * Count::of(&sizes))
}

fn pool_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (grad, x) = (op.tensor(0)?, op.tensor(1)?);
    let cost = Cost::new("1 per input element", x.dtype).flops(x.numel());
    Ok(cost.reads(grad.stored_bytes() + op.bytes_of(2..8)?).writes(x.dense_bytes()))
}

fn flops_per_sample(name: &str) -> u64 {
    let taps_per_axis: u64 = if name.contains("cubic") { 4 } else { 2 };
    if name.contains("nearest") { 0 } else { 2 * taps_per_axis.pow(spatial_axes(name) as u32) }
}

fn upsample(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (x, outputs) = (op.tensor(0)?, resized(op)?);
    let per_output = flops_per_sample(op.name);
    let touched = if op.name.ends_with("_aa") { x.numel() } else { outputs * (per_output / 2).max(1) };
    let cost = Cost::new("a multiply-add for each tap of each output element; 0 for nearest", x.dtype)
        .flops(outputs * per_output);
    Ok(cost.reads(x.stored_bytes().min(x.dtype.bytes(touched))).writes(x.dtype.bytes(outputs)))
}

fn grid_sample(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (x, grid) = (op.tensor(0)?, op.tensor(1)?);
    let outputs = grid.numel() / grid.length(-1)? * x.length(1)?;
    let mode =
        ["linear", "nearest", "cubic"].get(op.size(2).unwrap_or(0) as usize).ok_or(Unmodeled::UnexpectedArguments)?;
    let per_output = flops_per_sample(&format!("{mode} {}", op.name));
    let cost = Cost::new("a multiply-add for each tap of each output element; 0 for nearest", x.dtype)
        .flops(outputs * per_output);
    Ok(cost.reads(grid.stored_bytes() + x.stored_bytes().min(x.dtype.bytes(outputs))).writes(x.dtype.bytes(outputs)))
}

fn upsample_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (grad, sizes) = (op.tensor(0)?, op.sizes(2).ok_or(Unmodeled::NotRecorded("its input size"))?);
    let cost = Cost::new("a multiply-add for each tap of each gradient element; 1 for nearest", grad.dtype);
    Ok(cost
        .flops(grad.numel() * flops_per_sample(op.name).max(1))
        .reads(grad.stored_bytes())
        .writes(grad.dtype.bytes(Count::of(&sizes))))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn outputs_follow_the_window() {
        check(&[
            ("max_pool2d_with_indices", "f32[1,2,8,8] [3,3] [2,2] [1,1] [1,1] 0", 128, 512 + 32 * 12),
            ("avg_pool2d", "f32[1,1,5,5] [2,2] [] [0,0] 1 1 _", 25, (25 + 9) * 4),
            ("_adaptive_avg_pool2d", "f32[1,2,8,8] [2,2]", 128, (128 + 8) * 4),
            ("upsample_nearest2d", "f32[1,2,4,4] [8,8] _ _", 0, (32 + 128) * 4),
            ("upsample_bilinear2d", "f32[1,2,4,4] [8,8] 0 _ _", 128 * 8, (32 + 128) * 4),
            ("upsample_bilinear2d_backward", "f32[1,2,8,8] [8,8] [1,2,4,4] 0 _ _", 128 * 8, (32 + 128) * 4),
        ]);
    }
}
