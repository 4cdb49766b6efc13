//! What a formula is given, and the shape arithmetic that formulas share.

use super::{Count, Unmodeled};
use crate::trace::{Arg, Dtype, Signature, Tensor};
use crate::units::joined;

/// Another event that a rule asked for through [`super::Needs`].
#[derive(Clone, Copy)]
pub(crate) struct Related<'a> {
    pub name: &'a str,
    pub signature: &'a Signature,
}

pub(crate) struct Inputs<'a> {
    pub name: &'a str,
    pub signature: &'a Signature,
    pub related: &'a [Related<'a>],
    /// The element type that the kernel's name gives, for tensor lists, which record none.
    pub kernel_dtype: Option<Dtype>,
}

impl<'a> Inputs<'a> {
    pub(super) fn tensor(&self, slot: usize) -> Result<&'a Tensor, Unmodeled> {
        self.optional(slot)?.ok_or(Unmodeled::UnexpectedArguments)
    }

    pub(super) fn optional(&self, slot: usize) -> Result<Option<&'a Tensor>, Unmodeled> {
        match self.signature.tensor(slot) {
            Some(tensor) if tensor.dtype == Dtype::Unknown => Err(Unmodeled::UnknownDtype),
            tensor => Ok(tensor),
        }
    }

    /// The stored bytes of whichever of these slots hold tensors.
    pub(super) fn bytes_of(&self, slots: impl IntoIterator<Item = usize>) -> Result<Count, Unmodeled> {
        slots.into_iter().map(|slot| Ok(self.optional(slot)?.map_or(Count::ZERO, Tensor::stored_bytes))).sum()
    }

    pub(super) fn flag(&self, slot: usize) -> Option<bool> {
        self.signature.int(slot).map(|value| value != 0)
    }

    pub(super) fn size(&self, slot: usize) -> Option<u64> {
        self.signature.int(slot)?.try_into().ok()
    }

    pub(super) fn sizes(&self, slot: usize) -> Option<Vec<u64>> {
        self.signature.ints(slot)?.iter().map(|&size| size.try_into().ok()).collect()
    }

    /// A setting for each of `axes` spatial axes; one value stands for all.
    pub(super) fn per_axis(&self, slot: usize, axes: usize) -> Option<Vec<u64>> {
        let values = self.sizes(slot).or_else(|| Some(vec![self.size(slot)?]))?;
        match values[..] {
            [value] => Some(vec![value; axes]),
            _ => (values.len() == axes).then_some(values),
        }
    }

    pub(super) fn dtype_argument(&self, slot: usize) -> Option<Dtype> {
        Dtype::from_code(self.signature.int(slot)?)
    }

    pub(super) fn is_unrecorded(&self, slot: usize) -> bool {
        self.signature.args.get(slot) == Some(&Arg::Unrecorded)
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.name.ends_with('_') && !self.name.ends_with("__")
    }

    /// The tensor of an `out=` call, which follows the `arity` tensor inputs.
    pub(super) fn out(&self, arity: usize) -> Option<&'a Tensor> {
        let last = self.signature.args.len().checked_sub(1).filter(|&last| last >= arity)?;
        self.signature.tensor(last).filter(|tensor| tensor.dtype != Dtype::Unknown)
    }

    /// The dtype of a tensor list, and whether it is an assumption.
    pub(super) fn list_dtype(&self, list: &[Vec<u64>]) -> (Dtype, bool) {
        let nearby = self
            .related
            .iter()
            .flat_map(|other| other.signature.tensors())
            .filter(|tensor| !tensor.dims.is_empty() && tensor.dtype != Dtype::Unknown);
        let member =
            nearby.clone().filter(|tensor| list.contains(&tensor.dims)).min_by_key(|tensor| tensor.dtype.is_integral());
        match self.kernel_dtype {
            Some(dtype) => {
                (member.map(|tensor| tensor.dtype).filter(|seen| seen.size() == dtype.size()).unwrap_or(dtype), false)
            }
            None => (member.or(nearby.clone().next()).map_or(Dtype::Fp32, |tensor| tensor.dtype), true),
        }
    }
}

pub(super) const LIST_DTYPE_ASSUMED: &str =
    "tensor lists record no dtype; it is taken from the operators nearby, or else fp32";

impl Dtype {
    pub(super) fn bytes(self, elements: Count) -> Count {
        elements * self.size().unwrap_or(u64::MAX)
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
    pub(super) fn stored_bytes(&self) -> Count {
        if self.strides.is_empty() || self.dims.contains(&0) {
            return self.dense_bytes();
        }
        let axes = || self.dims.iter().zip(&self.strides).filter(|(_, stride)| **stride != 0);
        let distinct: Count = axes().map(|(&dim, _)| Count::from(dim)).product();
        let extent = axes().map(|(&dim, stride)| Count::from(dim - 1) * stride.unsigned_abs()).sum::<Count>() + 1;
        self.dtype.bytes(distinct.min(extent))
    }

    pub(super) fn shape<const RANK: usize>(&self) -> Result<[u64; RANK], Unmodeled> {
        self.dims[..].try_into().map_err(|_| Unmodeled::InconsistentShapes)
    }

    /// The index of a dim that may count from the end.
    pub(super) fn axis(&self, dim: i64) -> Result<usize, Unmodeled> {
        let rank = self.dims.len().max(1) as i64;
        (-rank..rank).contains(&dim).then(|| dim.rem_euclid(rank) as usize).ok_or(Unmodeled::InconsistentShapes)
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
pub(super) fn slid(length: u64, window: u64, stride: u64, padding: u64, dilation: u64) -> Result<u64, Unmodeled> {
    let padded = (Count::from(padding) * 2 + length).get().ok_or(Unmodeled::Overflow)?;
    let reach = (Count::from(window.saturating_sub(1)) * dilation + 1).get().ok_or(Unmodeled::Overflow)?;
    let steps = padded.checked_sub(reach).and_then(|room| room.checked_div(stride));
    Ok(steps.ok_or(Unmodeled::InconsistentShapes)? + 1)
}
