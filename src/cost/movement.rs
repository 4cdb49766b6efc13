//! Copies, fills and concatenation, which do no arithmetic, and views, which move nothing.

use super::Family::DataMovement;
use super::rule::Work;
use super::shapes::{broadcast_elements, window_positions};
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(DataMovement, "copy", copy),
    Rule::new(DataMovement, "_to_copy", |op| {
        rearrange(op, op.dtype("dtype"))
    })
    .nested(Nesting::Wrapper)
    .filling_new(),
    Rule::new(DataMovement, "clone", |op| rearrange(op, None))
        .nested(Nesting::Wrapper)
        .filling_new(),
    Rule::new(
        DataMovement,
        "flip roll pixel_shuffle pixel_unshuffle channel_shuffle",
        |op| rearrange(op, None),
    ),
    Rule::new(DataMovement, "fill uniform random exponential", fill),
    Rule::new(DataMovement, "normal bernoulli", draw),
    Rule::new(DataMovement, "zero", fill).nested(Nesting::Wrapper),
    Rule::new(DataMovement, "cat _cat", concatenate).needing(Needs::Neighbours),
    Rule::new(DataMovement, "arange", arange),
    Rule::new(DataMovement, "im2col", unfolded),
    Rule::new(DataMovement, "col2im", |op| {
        let x = op.input()?;
        let window = op.sizes("kernel_size").unwrap_or_default();
        folded(op, x.numel() / x.length(-1)? / Count::of(&window))
    }),
    Rule::new(DataMovement, "unfold_backward", |op| folded(op, 1.into())),
    Rule::new(DataMovement, "repeat_interleave", repeat_interleave).nested(Nesting::Everything),
    Rule::new(
        DataMovement,
        "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d \
         replication_pad3d",
        pad,
    ),
    Rule::new(
        DataMovement,
        "reflection_pad1d_backward reflection_pad2d_backward replication_pad1d_backward replication_pad2d_backward",
        |op| Ok(read(op.tensor("grad_output")?).writes(op.tensor("self")?.dense_bytes())),
    ),
    Rule::new(DataMovement, "_local_scalar_dense", |op| {
        Ok(read(op.input()?))
    }),
    Rule::without_formula("zeros ones full", Work::Inside).filling_new(),
    Rule::without_formula(VIEWS_AND_ALLOCATIONS, Work::Free),
];

const VIEWS_AND_ALLOCATIONS: &str = "\
         alias as_strided cudnn_is_acceptable chunk contiguous detach diagonal dropout empty empty_like \
         empty_strided expand expand_as flatten is_nonzero is_pinned is_same_size item lift_fresh mT movedim \
         narrow new_empty new_empty_strided numpy_T permute record_stream reshape reshape_as resize resize_as \
         resolve_conj resolve_neg result_type select set slice split split_with_sizes squeeze swapaxes t to \
         transpose type_as unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze view view_as \
         view_as_complex view_as_real _has_compatible_shallow_copy_type _reshape_alias _unsafe_view \
         broadcast_tensors broadcast_to dense_dim is_coalesced scalar_tensor sparse_dim _coalesced _fw_primal \
         _has_same_storage_numel _indices _values atleast_1d atleast_2d atleast_3d _conj imag linalg_diagonal \
         matrix_H meshgrid mH moveaxis ravel real tensor_split";

/// A cost without FLOPs, to which the caller adds the traffic.
fn moved(dtype: Dtype) -> Cost {
    Cost::new(
        "0 FLOPs; each input is read and each output written once",
        dtype,
    )
}

fn read(x: &Tensor) -> Cost {
    moved(x.dtype).reads(x.stored_bytes())
}

fn copy(op: &Inputs) -> Result<Cost, Unmodeled> {
    let to = op.tensor("self")?;
    let from = op.tensor("src")?;
    Ok(moved(to.dtype)
        .reads(from.stored_bytes())
        .writes(to.dense_bytes())
        .in_place(true))
}

/// Copies every element into a new tensor, of another `dtype` if one is given.
fn rearrange(op: &Inputs, dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let dtype = dtype.unwrap_or(x.dtype);
    Ok(moved(dtype)
        .reads(x.stored_bytes())
        .writes(dtype.bytes(x.numel())))
}

fn fill(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(moved(x.dtype)
        .writes(x.stored_bytes())
        .in_place(op.is_in_place()))
}

/// A random fill, whose parameters may be tensors.
fn draw(op: &Inputs) -> Result<Cost, Unmodeled> {
    // Beside a separate parameter, `self` only gives the shape.
    let parameters = op.tensors_but(if op.has("p|mean") { &["self"] } else { &[] })?;
    let read = parameters
        .iter()
        .map(|parameter| parameter.stored_bytes())
        .sum();
    if op.has("self") {
        return Ok(fill(op)?.reads(read));
    }
    let Some(first) = parameters.first() else {
        let size = op.sizes("size").ok_or(Unmodeled::NotRecorded("its size"))?;
        let dtype = op
            .out()
            .map(|out| out.dtype)
            .or(op.dtype("dtype"))
            .unwrap_or(Dtype::Fp32);
        return Ok(moved(dtype).writes(dtype.bytes(Count::of(&size))));
    };
    let outputs = broadcast_elements(&parameters)?;
    Ok(moved(first.dtype)
        .reads(read)
        .writes(first.dtype.bytes(outputs)))
}

fn concatenate(op: &Inputs) -> Result<Cost, Unmodeled> {
    let list = op
        .tensor_list("tensors")
        .filter(|list| !list.is_empty())
        .ok_or(Unmodeled::NotRecorded("the shapes in its tensor list"))?;
    let (dtype, assumed) = match op.out() {
        Some(out) => (out.dtype, false),
        None => op.list_dtype(list),
    };
    let bytes = dtype.bytes(list.iter().map(|dims| Count::of(dims)).sum());
    Ok(moved(dtype)
        .reads(bytes)
        .writes(bytes)
        .assuming_if(assumed, Assumption::ListDtype))
}

/// Every form of `arange` ends in a call of `arange(start, end, step, out)`, which is counted.
fn arange(op: &Inputs) -> Result<Cost, Unmodeled> {
    let out = op.tensor("out")?;
    let (Some(end), Some(start), Some(step)) =
        (op.number("end"), op.number("start"), op.number("step"))
    else {
        return Err(Unmodeled::NotRecorded("its range"));
    };
    let length = ((end - start) / step).ceil() as u64;
    Ok(moved(out.dtype).writes(out.dtype.bytes(length.into())))
}

/// The operator stands for the sums inside it that place its rows, as they do no arithmetic on the
/// data.
fn repeat_interleave(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let repeats = op
        .size("repeats")
        .ok_or(Unmodeled::NotRecorded("how often each row repeats"))?;
    Ok(read(x).writes(x.dense_bytes() * repeats))
}

/// Each position of a sliding window becomes a column.
fn unfolded(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let [Some(window), Some(dilation), Some(padding), Some(stride)] =
        ["kernel_size", "dilation", "padding", "stride"].map(|name| op.per_axis(name, 2))
    else {
        return Err(Unmodeled::NotRecorded("its window and stride"));
    };
    let mut outputs = x.numel();
    for axis in 0..2 {
        let length = x.length(axis as i64 - 2)?;
        let positions = window_positions(
            length,
            window[axis],
            stride[axis],
            padding[axis],
            dilation[axis],
        )?;
        outputs = outputs / length * window[axis] * positions;
    }
    Ok(read(x).writes(x.dtype.bytes(outputs)))
}

/// Overlapping windows are summed into `planes` results, each of the call's output size.
fn folded(op: &Inputs, planes: Count) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let size = op
        .sizes("output_size|input_sizes")
        .ok_or(Unmodeled::NotRecorded("its output size"))?;
    let cost = Cost::new("1 per input element", x.dtype).flops(x.numel());
    Ok(cost
        .reads(x.stored_bytes())
        .writes(x.dtype.bytes(planes * Count::of(&size))))
}

fn pad(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let padding = op
        .ints("pad|padding")
        .ok_or(Unmodeled::NotRecorded("its padding"))?;
    let mut dims = x.dims.clone();
    // The padding has two sides for each dim, from the last dim backwards. A negative side crops.
    for (dim, sides) in dims.iter_mut().rev().zip(padding.chunks(2)) {
        for &side in sides {
            *dim = dim.saturating_add_signed(side);
        }
    }
    Ok(read(x).writes(x.dtype.bytes(Count::of(&dims))))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn movement_is_bytes_without_flops() {
        check(&[
            ("copy_", "f32[4,8] bf16[4,8] 0", 0, 32 * 6),
            ("copy_", "f32[4,8] f32[4,8]/[0,1] 0", 0, (32 + 8) * 4),
            ("fill_", "bf16[32] 0", 0, 64),
            ("bernoulli_", "f32[32] 0.5 _", 0, 128),
            ("bernoulli", "f32[32] _", 0, 256),
            ("normal", "f32[4,1] f32[8] _", 0, (12 + 32) * 4),
            ("normal", "0.0 1.0 [4,8] _ 15 _ _ _", 0, 64),
            (
                "im2col",
                "f32[1,2,4,4] [3,3] [1,1] [0,0] [1,1]",
                0,
                (32 + 18 * 4) * 4,
            ),
            (
                "col2im",
                "f32[1,18,4] [4,4] [3,3] [1,1] [0,0] [1,1]",
                72,
                (72 + 32) * 4,
            ),
            ("arange", "0 10 3 int64[0]", 0, 32),
            ("reflection_pad2d", "f32[1,4,4] [1,1,2,0]", 0, (16 + 36) * 4),
        ]);
    }

    #[test]
    fn cat_borrows_a_dtype_and_says_so() {
        let found = cost(
            "cat",
            "([2,8],[3,8]) 0",
            &[("aten::eq", "int64[9]"), ("aten::neg", "bf16[2,8]")],
        )
        .unwrap();
        assert_eq!(
            (found.byte_count(), found.assumptions.len()),
            (2 * 40 * 2, 1)
        );
    }
}
