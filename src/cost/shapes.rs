//! The arithmetic of shapes that formulas share.

use super::{Count, Unmodeled};
use crate::trace::{Dtype, Tensor};
use crate::units::joined;

/// PyTorch's indices are int64.
pub(super) const INDEX_BYTES: u64 = 8;
/// What the profiler leaves out.
pub(super) const LIST_SHAPES: &str = "the shapes in a list of over 30 tensors";

impl Dtype {
    pub(super) fn bytes(self, elements: Count) -> Count {
        elements * self.size().unwrap_or(u64::MAX)
    }

    /// Of one part of a complex number.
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

    /// Each distinct element once: an expanded or overlapping view stores fewer than it shows.
    pub(crate) fn stored_bytes(&self) -> Count {
        if self.strides.is_empty() || self.dims.contains(&0) {
            return self.dense_bytes();
        }
        let axes = || {
            self.dims
                .iter()
                .zip(&self.strides)
                .filter(|(_, stride)| **stride != 0)
        };
        let distinct: Count = axes().map(|(&dim, _)| Count::from(dim)).product();
        let extent = axes()
            .map(|(&dim, stride)| Count::from(dim - 1) * stride.unsigned_abs())
            .sum::<Count>()
            + 1;
        self.dtype.bytes(distinct.min(extent))
    }

    pub(super) fn shape<const RANK: usize>(&self) -> Result<[u64; RANK], Unmodeled> {
        self.dims[..]
            .try_into()
            .map_err(|_| Unmodeled::InconsistentShapes)
    }

    /// The index of a dim that may count from the end.
    pub(super) fn axis(&self, dim: i64) -> Result<usize, Unmodeled> {
        let rank = self.dims.len().max(1) as i64;
        (-rank..rank)
            .contains(&dim)
            .then(|| dim.rem_euclid(rank) as usize)
            .ok_or(Unmodeled::InconsistentShapes)
    }

    /// A 0-dim tensor has length 1 along any dim.
    pub(super) fn length(&self, dim: i64) -> Result<u64, Unmodeled> {
        Ok(self.dims.get(self.axis(dim)?).copied().unwrap_or(1))
    }
}

pub(super) fn broadcast(a: &[u64], b: &[u64]) -> Result<Vec<u64>, Unmodeled> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = longer.to_vec();
    for (dim, &other) in dims.iter_mut().rev().zip(shorter.iter().rev()) {
        consistent(*dim == other || *dim == 1 || other == 1)?;
        *dim = if *dim == 1 { other } else { *dim };
    }
    Ok(dims)
}

pub(super) fn consistent(holds: bool) -> Result<(), Unmodeled> {
    holds.then_some(()).ok_or(Unmodeled::InconsistentShapes)
}

pub(super) fn times(dims: &[u64]) -> String {
    joined(dims, "×")
}

/// The length along one axis after a window slides over it.
pub(super) fn slid(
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
