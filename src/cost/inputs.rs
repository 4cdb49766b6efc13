//! What a formula is given: a call's arguments by name, and the events that it asked for.

use super::{Count, Unmodeled};
use crate::names::{Arguments, ParameterKind};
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

/// What a cost can depend on besides the call's own arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    /// The events that the call's rule asked for through [`super::Needs`].
    pub related: &'a [Event<'a>],
    /// The element type that the kernel's name gives, for tensor lists, which record none.
    pub kernel_dtype: Option<Dtype>,
}

/// One call, as a formula sees it. Formulas call it `op`. Versions and libraries spell an
/// argument's name differently, so `names` holds all its spellings, joined by `|`:
/// `op.flag("is_causal|causal")`.
pub(crate) struct Inputs<'a> {
    pub(super) event: Event<'a>,
    pub(super) context: Context<'a>,
    pub(super) arguments: Arguments<'a>,
    /// The latest argument whose value a formula asked for, but which the trace does not hold.
    pub(super) unrecorded: Cell<Option<&'static str>>,
}

/// Refuses a tensor of unknown dtype, whose bytes cannot be counted.
fn require_dtype(tensor: Option<&Tensor>) -> Result<Option<&Tensor>, Unmodeled> {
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

    /// A tensor argument that must be present.
    pub(super) fn tensor(&self, names: &str) -> Result<&'a Tensor, Unmodeled> {
        self.optional(names)?.ok_or(Unmodeled::UnexpectedArguments)
    }

    /// A tensor argument that may be absent, such as a bias.
    pub(super) fn optional(&self, names: &str) -> Result<Option<&'a Tensor>, Unmodeled> {
        require_dtype(self.arguments.tensor(names))
    }

    /// The first `COUNT` tensor arguments, for operators that differ only in what they call them.
    pub(super) fn operands<const COUNT: usize>(&self) -> Result<[&'a Tensor; COUNT], Unmodeled> {
        let operands = self
            .arguments
            .all()
            .filter(|(parameter, _)| parameter.kind == ParameterKind::Tensor)
            .take(COUNT);
        let passed = operands
            .map(|(_, arg)| require_dtype(arg.as_tensor())?.ok_or(Unmodeled::UnexpectedArguments));
        passed
            .collect::<Result<Vec<_>, _>>()?
            .try_into()
            .map_err(|_| Unmodeled::UnexpectedArguments)
    }

    /// The first tensor argument.
    pub(super) fn input(&self) -> Result<&'a Tensor, Unmodeled> {
        self.operands().map(|[first]| first)
    }

    /// Every input tensor, except the ones named in `left_out`.
    pub(super) fn tensors_but(&self, left_out: &[&str]) -> Result<Vec<&'a Tensor>, Unmodeled> {
        let wanted = self.arguments.all().filter(|(parameter, _)| {
            parameter.kind == ParameterKind::Tensor && !left_out.contains(&parameter.name)
        });
        wanted
            .filter_map(|(_, arg)| require_dtype(arg.as_tensor()).transpose())
            .collect()
    }

    /// The stored bytes of every input tensor, except the ones named in `left_out`.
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

    /// The stored bytes of the named tensors. An absent tensor counts as 0.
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
            .find(|(parameter, _)| parameter.kind == ParameterKind::Out)?;
        arg.as_tensor()
            .filter(|tensor| tensor.dtype != Dtype::Unknown)
    }

    /// The shape of each tensor in a list. The list is empty if its shapes were not recorded.
    pub(super) fn tensor_list(&self, names: &str) -> Option<&'a [Vec<u64>]> {
        if let (_, Arg::TensorList(list)) = self.arguments.find(names)? {
            Some(list)
        } else {
            None
        }
    }

    /// Whether the operator's schema has this argument, whatever was passed for it.
    pub(super) fn has(&self, names: &str) -> bool {
        self.arguments.find(names).is_some()
    }

    pub(super) fn is_unrecorded(&self, names: &str) -> bool {
        matches!(self.arguments.find(names), Some((_, Arg::Unrecorded)))
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.arguments.is_in_place()
    }

    /// An argument's value. Asking for an unrecorded value is noted, and makes the cost inferred.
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

    /// An integer argument, unless it is negative.
    pub(super) fn size(&self, names: &str) -> Option<u64> {
        self.int(names)?.try_into().ok()
    }

    /// A list of integers, unless one is negative.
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
            _ if values.len() == axes => Some(values),
            _ => None,
        }
    }

    pub(super) fn dtype(&self, names: &str) -> Option<Dtype> {
        Dtype::from_code(self.int(names)?)
    }

    /// The tensors that may be this call's output, for a rule that needs its
    /// [`Consumers`](super::Needs::Consumers): the first tensor of each related operator. The first
    /// of those operators is skipped, since it is the parent and has this call's own inputs.
    pub(super) fn possible_outputs(&self) -> impl Iterator<Item = &'a Tensor> {
        let consumers = self.context.related.iter().skip(1);
        consumers.filter_map(|consumer| consumer.first_tensor())
    }

    /// The dtype of a tensor list, and whether that dtype is an assumption.
    ///
    /// A trace records no dtype for a list. The kernel's name is the best evidence, then a tensor
    /// of a related operator with the shape of a member, then any tensor of a related operator.
    pub(super) fn list_dtype(&self, list: &[Vec<u64>]) -> (Dtype, bool) {
        let mut nearby = self
            .context
            .related
            .iter()
            .flat_map(|other| other.signature.tensors())
            .filter(|tensor| !tensor.dims.is_empty() && tensor.dtype != Dtype::Unknown);
        // Among tensors with a member's shape, floats are preferred to integers.
        let member_dtype = nearby
            .clone()
            .filter(|tensor| list.iter().any(|dims| dims[..] == *tensor.dims))
            .min_by_key(|tensor| tensor.dtype.is_integral())
            .map(|tensor| tensor.dtype);

        if let Some(kernel_dtype) = self.context.kernel_dtype {
            // A kernel that only moves elements may name any type of their size.
            let dtype = match member_dtype {
                Some(dtype) if dtype.size() == kernel_dtype.size() => dtype,
                _ => kernel_dtype,
            };
            return (dtype, false);
        }
        let nearby_dtype = nearby.next().map(|tensor| tensor.dtype);
        (member_dtype.or(nearby_dtype).unwrap_or(Dtype::Fp32), true)
    }
}
