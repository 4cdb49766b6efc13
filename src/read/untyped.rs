//! Inputs of which only the sizes were recorded, as in NVTX names and in traces of PyTorch 1.8.

use crate::trace::{Arg, Dtype, Tensor};

/// A tensor of the given dtype. An input without dims is unrecorded, since it could be a scalar,
/// `None` or a 0-dim tensor.
pub(super) fn untyped_arg(dims: Vec<u64>, dtype: Dtype) -> Arg {
    if dims.is_empty() {
        return Arg::Unrecorded;
    }
    Arg::Tensor(Tensor {
        dtype,
        dims: dims.into(),
        strides: Box::default(),
    })
}
