//! The arithmetic of shapes that formulas share.

use super::{Count, Unmodeled};
use crate::trace::{Dtype, Tensor};
use crate::units::joined;

/// PyTorch's indices are int64.
pub(super) const INDEX_BYTES: u64 = 8;
/// What the profiler leaves out of a long tensor list, in words for `Unmodeled::NotRecorded`.
pub(super) const LIST_SHAPES: &str = "the shapes in a list of over 30 tensors";

impl Dtype {
    /// The bytes of this many elements. An unknown dtype gives an overflowed count.
    pub(super) fn bytes(self, elements: Count) -> Count {
        elements * self.size().unwrap_or(u64::MAX)
    }

    /// The dtype of one part of a complex number. A real dtype stays as it is.
    pub(super) fn real(self) -> Self {
        match self {
            Self::Complex32 => Self::Fp16,
            Self::Complex64 => Self::Fp32,
            Self::Complex128 => Self::Fp64,
            real => real,
        }
    }
}

impl Tensor {
    pub(super) fn numel(&self) -> Count {
        Count::of(&self.dims)
    }

    /// The bytes of a new tensor like this one.
    pub(super) fn dense_bytes(&self) -> Count {
        self.dtype.bytes(self.numel())
    }

    /// The bytes that reading this tensor touches. Each distinct element counts once, so an
    /// expanded or overlapping view stores fewer elements than its shape shows.
    pub(crate) fn stored_bytes(&self) -> Count {
        if self.strides.is_empty() || self.dims.contains(&0) {
            return self.dense_bytes();
        }
        let mut elements = Count::from(1);
        // The distance from the first element to the last, which bounds an overlapping view.
        let mut extent = Count::from(1);
        for (&dim, stride) in self.dims.iter().zip(&self.strides) {
            // An expanded dim has stride 0, and repeats the same elements.
            if *stride != 0 {
                elements = elements * dim;
                extent = extent + Count::from(dim - 1) * stride.unsigned_abs();
            }
        }
        self.dtype.bytes(elements.min(extent))
    }

    /// The dims of a tensor that must have exactly `RANK` of them.
    pub(super) fn shape<const RANK: usize>(&self) -> Result<[u64; RANK], Unmodeled> {
        self.dims[..]
            .try_into()
            .map_err(|_| Unmodeled::InconsistentShapes)
    }

    /// The index of a dim that may count from the end.
    pub(super) fn axis(&self, dim: i64) -> Result<usize, Unmodeled> {
        let rank = self.dims.len().max(1) as i64;
        consistent((-rank..rank).contains(&dim))?;
        Ok(dim.rem_euclid(rank) as usize)
    }

    /// The length along a dim, which may count from the end. A 0-dim tensor has length 1.
    pub(super) fn length(&self, dim: i64) -> Result<u64, Unmodeled> {
        Ok(self.dims.get(self.axis(dim)?).copied().unwrap_or(1))
    }
}

/// The shape that PyTorch's broadcasting gives: `[8, 1, 4]` and `[5, 1]` give `[8, 5, 4]`.
pub(super) fn broadcast(a: &[u64], b: &[u64]) -> Result<Vec<u64>, Unmodeled> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = longer.to_vec();
    for (dim, &other) in dims.iter_mut().rev().zip(shorter.iter().rev()) {
        consistent(*dim == other || *dim == 1 || other == 1)?;
        if *dim == 1 {
            *dim = other;
        }
    }
    Ok(dims)
}

/// The number of elements that these tensors broadcast to.
pub(super) fn broadcast_elements(tensors: &[&Tensor]) -> Result<Count, Unmodeled> {
    let mut dims = Vec::new();
    for tensor in tensors {
        dims = broadcast(&dims, &tensor.dims)?;
    }
    Ok(Count::of(&dims))
}

/// Fails unless a condition on the shapes holds. Formulas use it in place of an assertion.
pub(super) fn consistent(holds: bool) -> Result<(), Unmodeled> {
    if holds {
        Ok(())
    } else {
        Err(Unmodeled::InconsistentShapes)
    }
}

/// A shape as text, such as `8×64×32`.
pub(super) fn times(dims: &[u64]) -> String {
    joined(dims, "×")
}

/// How many positions a sliding window takes along one axis, which is the output's length.
pub(super) fn window_positions(
    length: u64,
    window: u64,
    stride: u64,
    padding: u64,
    dilation: u64,
) -> Result<u64, Unmodeled> {
    let padded = (Count::from(padding) * 2 + length)
        .get()
        .ok_or(Unmodeled::Overflow)?;
    let reach = (Count::from(window.saturating_sub(1)) * dilation + 1)
        .get()
        .ok_or(Unmodeled::Overflow)?;
    let steps = padded
        .checked_sub(reach)
        .and_then(|room| room.checked_div(stride));
    Ok(steps.ok_or(Unmodeled::InconsistentShapes)? + 1)
}
