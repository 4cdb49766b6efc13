//! Makes a typed signature of the parallel arrays that describe an operator's inputs.
//!
//! Each array has one item for each input. These describe `aten::sum(x, [1], False)`:
//!
//! ```text
//! "Input Dims":       [[4, 8],   [],            []      ]
//! "Input type":       ["float",  "ScalarList",  "Scalar"]
//! "Input Strides":    [[8, 1],   [],            []      ]
//! "Concrete Inputs":  ["",       "[1]",         "False" ]
//! ```

use crate::read::kineto::json::Value;
use crate::read::limits::MAX_TENSOR_RANK;
use crate::read::untyped::untyped_arg;
use crate::trace::{Arg, Dtype, Signature, Tensor, TritonArgs};

/// The launch arguments with which Inductor gives the block size of a pointwise axis.
const POINTWISE_BLOCKS: [&str; 3] = ["XBLOCK", "YBLOCK", "ZBLOCK"];
/// The launch arguments with which Inductor gives the block size of a reduction axis.
const REDUCTION_BLOCKS: [&str; 3] = ["RBLOCK", "R0_BLOCK", "R1_BLOCK"];

/// The members of an operator's `args` that make up its signature, not yet decoded.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordedInputs<'t> {
    pub dims: Option<Value<'t>>,
    pub types: Option<Value<'t>>,
    pub strides: Option<Value<'t>>,
    /// The values of scalars, as text.
    pub concrete: Option<Value<'t>>,
    // Only the kernels of `torch.compile` have these four.
    pub kernel_backend: Option<Value<'t>>,
    pub kernel_kwargs: Option<Value<'t>>,
    pub kernel_flop: Option<Value<'t>>,
    pub kernel_num_gb: Option<Value<'t>>,
}

impl RecordedInputs<'_> {
    /// Appends bytes that identify these inputs. Most operators repeat the inputs of an earlier
    /// one, and are then not decoded again.
    pub fn fingerprint(&self, out: &mut Vec<u8>) {
        for member in [
            self.dims,
            self.types,
            self.strides,
            self.concrete,
            self.kernel_backend,
            self.kernel_kwargs,
            self.kernel_flop,
            self.kernel_num_gb,
        ] {
            out.push(u8::from(member.is_some()));
            if let Some(value) = member {
                value.fingerprint(out);
            }
        }
    }

    /// Whether there are dims but no types, as in PyTorch 1.8.
    pub fn is_untyped(&self) -> bool {
        items(self.types).next().is_none() && items(self.dims).next().is_some()
    }

    /// `given_dtype` is the dtype of untyped tensors. `None` when a tensor has more dimensions than
    /// the limit.
    pub fn decode(&self, given_dtype: Option<Dtype>) -> Option<Signature> {
        let mut types = items(self.types);
        let mut strides = items(self.strides);
        let mut concrete = items(self.concrete);
        let mut args = Vec::new();
        for dims in items(self.dims) {
            let input = RecordedInput {
                dims,
                type_name: types.next().and_then(Value::text).unwrap_or(""),
                strides: strides.next(),
                concrete: concrete.next().and_then(Value::text).unwrap_or(""),
            };
            let arg = if self.is_untyped() && !dims.items().any(Value::is_array) {
                untyped_arg(sizes(dims), given_dtype.unwrap_or(Dtype::Unknown))
            } else {
                input.decode()
            };
            if has_too_many_dims(&arg) {
                return None;
            }
            args.push(arg);
        }
        // Where strides were recorded for every input, a tensor that lacks them is sparse.
        let has_all_strides = self.strides.is_some() && items(self.strides).count() == args.len();
        Some(Signature {
            has_sparse_tensor: has_all_strides && args.iter().any(lacks_strides),
            args,
            triton: self.triton().map(Box::new),
            dtype_assumed: false,
            is_dtype_of_kernel: false,
        })
    }

    fn triton(&self) -> Option<TritonArgs> {
        if self.kernel_backend?.text()? != "triton" {
            return None;
        }
        let tiled_axes = self.kernel_kwargs.and_then(Value::text).map(|kwargs| {
            (
                count_kwargs(kwargs, &POINTWISE_BLOCKS),
                count_kwargs(kwargs, &REDUCTION_BLOCKS),
            )
        });
        Some(TritonArgs {
            tiled_axes,
            flops: positive_count(self.kernel_flop, 1.0),
            bytes: positive_count(self.kernel_num_gb, 1e9),
        })
    }
}

/// One input's item from each of the arrays. A text that is missing is empty.
struct RecordedInput<'t> {
    dims: Value<'t>,
    type_name: &'t str,
    strides: Option<Value<'t>>,
    concrete: &'t str,
}

impl RecordedInput<'_> {
    fn decode(&self) -> Arg {
        let first_dim = self.dims.items().next();
        if self.type_name == "TensorList" || first_dim.is_some_and(Value::is_array) {
            return Arg::TensorList(self.dims.items().map(sizes).collect());
        }
        if first_dim.is_some() {
            return self.tensor(Dtype::from_name(self.type_name).unwrap_or(Dtype::Unknown));
        }
        match self.type_name {
            "" | "None" | "Device" | "String" | "Object" | "Tuple" | "Generator" => Arg::Absent,
            "Scalar" | "ScalarList" => scalar(self.concrete),
            // These are the scalars of the format of 2021.
            "Int" | "Double" | "Bool" | "GenericList" => scalar(self.concrete),
            // With a dtype and no dims, the input is a 0-dim tensor.
            name => match Dtype::from_name(name) {
                Some(dtype) => self.tensor(dtype),
                None => Arg::Absent,
            },
        }
    }

    fn tensor(&self, dtype: Dtype) -> Arg {
        let dims = sizes(self.dims);
        let mut strides: Vec<i64> = items(self.strides)
            .filter_map(Value::integer)
            .map(|stride| stride as i64)
            .collect();
        if strides.len() != dims.len() {
            strides.clear();
        }
        Arg::Tensor(Tensor {
            dtype,
            dims: dims.into(),
            strides: strides.into(),
        })
    }
}

/// The items of an array that may be missing.
fn items<'t>(array: Option<Value<'t>>) -> impl Iterator<Item = Value<'t>> {
    array.unwrap_or(Value::MISSING).items()
}

/// A tensor's dims. A size that is negative or no number becomes one that overflows, so that the
/// operator's cost is unknown.
fn sizes(dims: Value) -> Vec<u64> {
    dims.items()
        .map(|dim| dim.unsigned().unwrap_or(u64::MAX))
        .collect()
}

fn has_too_many_dims(arg: &Arg) -> bool {
    match arg {
        Arg::Tensor(tensor) => tensor.dims.len() > MAX_TENSOR_RANK,
        Arg::TensorList(list) => list.iter().any(|dims| dims.len() > MAX_TENSOR_RANK),
        _ => false,
    }
}

fn lacks_strides(arg: &Arg) -> bool {
    matches!(arg, Arg::Tensor(tensor) if tensor.strides.len() != tensor.dims.len())
}

/// How many of the `names` are set in a text such as `XBLOCK=128,RBLOCK=64`.
fn count_kwargs(kwargs: &str, names: &[&str]) -> usize {
    kwargs
        .split(',')
        .map(|pair| pair.split('=').next().unwrap_or("").trim())
        .filter(|name| names.contains(name))
        .count()
}

/// A recorded number times its `unit`, if the number is above 0.
fn positive_count(value: Option<Value>, unit: f64) -> Option<u64> {
    let number = value?.float().filter(|&number| number > 0.0)?;
    Some((number * unit).round() as u64)
}

/// Parses the recorded value of a scalar, or of a list of integers.
fn scalar(text: &str) -> Arg {
    if let Some(rest) = text.strip_prefix('[')
        && let Some(list) = rest.strip_suffix(']')
    {
        let integers: Option<_> = list.split_terminator(',').map(integer).collect();
        return integers.map_or(Arg::Unrecorded, Arg::IntList);
    }
    if let Some(integer) = integer(text) {
        return Arg::Int(integer);
    }
    match text.parse::<f64>() {
        Ok(float) => Arg::Float(float.to_bits()),
        Err(_) => Arg::Unrecorded,
    }
}

/// Parses an integer, or a boolean as 0 or 1.
fn integer(text: &str) -> Option<i64> {
    match text.trim() {
        "True" | "true" => Some(1),
        "False" | "false" => Some(0),
        digits => digits.parse().ok(),
    }
}
