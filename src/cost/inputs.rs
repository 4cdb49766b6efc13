//! What a formula is given: a call's arguments by name, and the events that it asked for.

use super::{Count, Unmodeled};
use crate::names::{Arguments, Kind};
use crate::trace::{Arg, Dtype, Signature, Tensor};
use std::cell::Cell;

/// An operator or range, as it was recorded.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub name: &'a str,
    pub signature: &'a Signature,
}

impl<'a> Event<'a> {
    pub(super) fn arguments(&self) -> Option<Arguments<'a>> {
        Arguments::bind(self.name, self.signature)
    }

    pub(super) fn first_tensor(&self) -> Option<&'a Tensor> {
        self.signature.tensors().next()
    }
}

/// What a cost can depend on beside the call's own arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    /// Those that its rule asked for through [`super::Needs`].
    pub related: &'a [Event<'a>],
    /// The element type that the kernel's name gives, for tensor lists, which record none.
    pub kernel_dtype: Option<Dtype>,
}

/// Every method takes an argument's spellings, joined by `|`.
pub(crate) struct Inputs<'a> {
    pub(super) event: Event<'a>,
    pub(super) context: Context<'a>,
    pub(super) arguments: Arguments<'a>,
    /// A value that a formula asked for, and the trace does not hold.
    pub(super) unrecorded: Cell<Option<&'static str>>,
}

fn typed(tensor: Option<&Tensor>) -> Result<Option<&Tensor>, Unmodeled> {
    match tensor {
        Some(tensor) if tensor.dtype == Dtype::Unknown => Err(Unmodeled::UnknownDtype),
        tensor => Ok(tensor),
    }
}

impl<'a> Inputs<'a> {
    pub(super) fn new(event: Event<'a>, context: Context<'a>, arguments: Arguments<'a>) -> Self {
        Self {
            event,
            context,
            arguments,
            unrecorded: Cell::new(None),
        }
    }

    pub(super) fn tensor(&self, names: &str) -> Result<&'a Tensor, Unmodeled> {
        self.optional(names)?.ok_or(Unmodeled::UnexpectedArguments)
    }

    pub(super) fn optional(&self, names: &str) -> Result<Option<&'a Tensor>, Unmodeled> {
        typed(self.arguments.tensor(names))
    }

    /// Its first tensors, for operators that differ only in what they call them.
    pub(super) fn operands<const COUNT: usize>(&self) -> Result<[&'a Tensor; COUNT], Unmodeled> {
        let operands = self
            .arguments
            .all()
            .filter(|(parameter, _)| parameter.kind == Kind::Tensor)
            .take(COUNT);
        let passed =
            operands.map(|(_, arg)| typed(arg.as_tensor())?.ok_or(Unmodeled::UnexpectedArguments));
        passed
            .collect::<Result<Vec<_>, _>>()?
            .try_into()
            .map_err(|_| Unmodeled::UnexpectedArguments)
    }

    pub(super) fn input(&self) -> Result<&'a Tensor, Unmodeled> {
        self.operands().map(|[first]| first)
    }

    /// Every tensor that it takes as an input, but those with one of these names.
    pub(super) fn tensors_but(&self, left_out: &[&str]) -> Result<Vec<&'a Tensor>, Unmodeled> {
        let wanted = self
            .arguments
            .all()
            .filter(|(each, _)| each.kind == Kind::Tensor && !left_out.contains(&each.name));
        wanted
            .filter_map(|(_, arg)| typed(arg.as_tensor()).transpose())
            .collect()
    }

    pub(super) fn input_bytes_but(&self, left_out: &[&str]) -> Result<Count, Unmodeled> {
        Ok(self
            .tensors_but(left_out)?
            .into_iter()
            .map(Tensor::stored_bytes)
            .sum())
    }

    pub(super) fn input_bytes(&self) -> Result<Count, Unmodeled> {
        self.input_bytes_but(&[])
    }

    /// The stored bytes of whichever of these were passed.
    pub(super) fn bytes_of(&self, arguments: &[&str]) -> Result<Count, Unmodeled> {
        arguments
            .iter()
            .map(|names| {
                Ok(self
                    .optional(names)?
                    .map_or(Count::ZERO, Tensor::stored_bytes))
            })
            .sum()
    }

    /// The tensor of an `out=` call.
    pub(super) fn out(&self) -> Option<&'a Tensor> {
        let (_, arg) = self
            .arguments
            .all()
            .find(|(parameter, _)| parameter.kind == Kind::Out)?;
        arg.as_tensor()
            .filter(|tensor| tensor.dtype != Dtype::Unknown)
    }

    pub(super) fn tensor_list(&self, names: &str) -> Option<&'a [Vec<u64>]> {
        if let (_, Arg::TensorList(list)) = self.arguments.find(names)? {
            Some(list)
        } else {
            None
        }
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.arguments.find(names).is_some()
    }

    pub(super) fn is_unrecorded(&self, names: &str) -> bool {
        matches!(self.arguments.find(names), Some((_, Arg::Unrecorded)))
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.arguments.is_in_place()
    }

    /// Asking for one that was not recorded makes the cost inferred.
    fn value(&self, names: &str) -> Option<&'a Arg> {
        let (parameter, arg) = self.arguments.find(names)?;
        if *arg == Arg::Unrecorded {
            self.unrecorded.set(Some(parameter.name));
        }
        Some(arg)
    }

    pub(super) fn int(&self, names: &str) -> Option<i64> {
        if let Arg::Int(value) = self.value(names)? {
            Some(*value)
        } else {
            None
        }
    }

    pub(super) fn ints(&self, names: &str) -> Option<&'a [i64]> {
        if let Arg::IntList(values) = self.value(names)? {
            Some(values)
        } else {
            None
        }
    }

    pub(super) fn number(&self, names: &str) -> Option<f64> {
        match *self.value(names)? {
            Arg::Float(bits) => Some(f64::from_bits(bits)),
            Arg::Int(value) => Some(value as f64),
            _ => None,
        }
    }

    pub(super) fn flag(&self, names: &str) -> Option<bool> {
        self.int(names).map(|value| value != 0)
    }

    pub(super) fn size(&self, names: &str) -> Option<u64> {
        self.int(names)?.try_into().ok()
    }

    pub(super) fn sizes(&self, names: &str) -> Option<Vec<u64>> {
        self.ints(names)?
            .iter()
            .map(|&size| size.try_into().ok())
            .collect()
    }

    /// A setting for each of `axes` spatial axes; one value stands for all.
    pub(super) fn per_axis(&self, names: &str, axes: usize) -> Option<Vec<u64>> {
        let values = self
            .sizes(names)
            .or_else(|| Some(vec![self.size(names)?]))?;
        match values[..] {
            [value] => Some(vec![value; axes]),
            _ => (values.len() == axes).then_some(values),
        }
    }

    pub(super) fn dtype(&self, names: &str) -> Option<Dtype> {
        Dtype::from_code(self.int(names)?)
    }

    /// The dtype of a tensor list, and whether it is an assumption.
    pub(super) fn list_dtype(&self, list: &[Vec<u64>]) -> (Dtype, bool) {
        let tensors = self
            .context
            .related
            .iter()
            .flat_map(|other| other.signature.tensors());
        let mut nearby =
            tensors.filter(|tensor| !tensor.dims.is_empty() && tensor.dtype != Dtype::Unknown);
        let members = nearby
            .clone()
            .filter(|tensor| list.iter().any(|dims| dims[..] == *tensor.dims));
        let member = members
            .min_by_key(|tensor| tensor.dtype.is_integral())
            .map(|tensor| tensor.dtype);
        match self.context.kernel_dtype {
            // A kernel that only moves elements names a type of their size.
            Some(dtype) => (
                member
                    .filter(|seen| seen.size() == dtype.size())
                    .unwrap_or(dtype),
                false,
            ),
            None => (
                member
                    .or(nearby.next().map(|tensor| tensor.dtype))
                    .unwrap_or(Dtype::Fp32),
                true,
            ),
        }
    }
}
