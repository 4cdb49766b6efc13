//! An operator's recorded inputs, as types.

use super::Dtype;
use crate::units::joined;
use std::fmt;

/// The type and layout of a tensor that an operator was given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tensor {
    pub dtype: Dtype,
    pub dims: Box<[u64]>,
    /// Empty when not recorded.
    pub strides: Box<[i64]>,
}

/// One argument of an operator, as far as the profiler recorded it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arg {
    /// `None`, or a kind of value that the profiler does not record.
    Absent,
    Tensor(Tensor),
    /// The dims of each tensor; empty in old traces and for over 30 tensors. No dtype is recorded.
    TensorList(Vec<Vec<u64>>),
    /// An integer or a boolean.
    Int(i64),
    /// The bits of an `f64`, so that signatures can be hashed.
    Float(u64),
    IntList(Vec<i64>),
    /// A scalar or list that was passed, but whose value was not recorded.
    Unrecorded,
}

/// What Inductor records about a Triton kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TritonArgs {
    /// How many of x, y and z are tiled, and how many reduction axes have a block size.
    pub tiled_axes: Option<(usize, usize)>,
    pub flops: Option<u64>,
    pub bytes: Option<u64>,
}

/// The arguments of one call, by position. A `slot` is such a position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub args: Vec<Arg>,
    pub triton: Option<Box<TritonArgs>>,
    /// The source (an NVTX name) has no dtypes, so the tensors carry an assumed one.
    pub dtype_assumed: bool,
    /// The source has no dtypes, and the tensors carry the one that their kernel's name gives.
    pub is_dtype_of_kernel: bool,
    /// A tensor has no strides although others would, so its dims overstate what it stores.
    pub has_sparse_tensor: bool,
}

impl Arg {
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self {
            Some(tensor)
        } else {
            None
        }
    }
}

impl Signature {
    pub fn tensor(&self, slot: usize) -> Option<&Tensor> {
        self.args.get(slot)?.as_tensor()
    }

    pub fn tensors(&self) -> impl DoubleEndedIterator<Item = &Tensor> + Clone {
        (0..self.args.len()).filter_map(|slot| self.tensor(slot))
    }

    pub fn int(&self, slot: usize) -> Option<i64> {
        match self.args.get(slot)? {
            Arg::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn ints(&self, slot: usize) -> Option<&[i64]> {
        match self.args.get(slot)? {
            Arg::IntList(values) => Some(values),
            _ => None,
        }
    }

    pub fn tensor_list(&self, slot: usize) -> Option<&[Vec<u64>]> {
        match self.args.get(slot)? {
            Arg::TensorList(list) => Some(list),
            _ => None,
        }
    }

    /// The tensors alone: `bf16[8,64] bf16[64,32]`.
    pub fn shapes(&self) -> String {
        let shown = |arg: &&Arg| matches!(arg, Arg::Tensor(_) | Arg::TensorList(_));
        joined(self.args.iter().filter(shown), " ")
    }
}

/// The product of `dims`, unless it overflows.
pub(crate) fn element_count(dims: &[u64]) -> Option<u64> {
    dims.iter()
        .try_fold(1, |count: u64, &dim| count.checked_mul(dim))
}

impl Tensor {
    pub fn byte_count(&self) -> Option<u64> {
        element_count(&self.dims)?.checked_mul(self.dtype.size()?)
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => write!(f, "_"),
            Self::Tensor(tensor) => {
                write!(f, "{}[{}]", tensor.dtype.name(), joined(&tensor.dims, ","))
            }
            Self::TensorList(list) => {
                write!(
                    f,
                    "({})",
                    joined(
                        list.iter().map(|dims| format!("[{}]", joined(dims, ","))),
                        ","
                    )
                )
            }
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::IntList(values) => write!(f, "[{}]", joined(values, ",")),
            Self::Unrecorded => write!(f, "?"),
        }
    }
}

#[cfg(test)]
impl Signature {
    /// Reads what `Arg` displays, with `/` before strides: `bf16[3,8]/[0,1] _ [1,1] 2 ([4],[5])`.
    pub fn parse(text: &str) -> Self {
        let arg = |word: &str| match word {
            "_" => Arg::Absent,
            "?" => Arg::Unrecorded,
            _ if word.starts_with('(') => Arg::TensorList(
                serde_json::from_str(&word.replace('(', "[").replace(')', "]")).unwrap(),
            ),
            _ if word.starts_with('[') => Arg::IntList(serde_json::from_str(word).unwrap()),
            _ if word.ends_with(']') => {
                let (shape, strides) = word.split_once('/').unwrap_or((word, "[]"));
                let (dtype, dims) = shape.split_at(shape.find('[').unwrap());
                Arg::Tensor(Tensor {
                    dtype: Dtype::from_name(dtype).unwrap_or(Dtype::Unknown),
                    dims: serde_json::from_str(dims).unwrap(),
                    strides: serde_json::from_str(strides).unwrap(),
                })
            }
            _ => word.parse().map_or_else(
                |_| Arg::Float(word.parse::<f64>().unwrap().to_bits()),
                Arg::Int,
            ),
        };
        Self {
            args: text.split_whitespace().map(arg).collect(),
            ..Self::default()
        }
    }
}
