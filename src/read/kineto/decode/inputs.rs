//! The parallel arrays that describe an operator's inputs, to a typed signature.

use crate::read::MAX_TENSOR_RANK;
use crate::read::kineto::json::tape::Value;
use crate::trace::{Arg, Dtype, Signature, Tensor, TritonArgs};

#[derive(Clone, Copy, Default)]
pub(crate) struct RecordedInputs<'t> {
    pub dims: Option<Value<'t>>,
    pub types: Option<Value<'t>>,
    pub strides: Option<Value<'t>>,
    pub concrete: Option<Value<'t>>,
    pub kernel_backend: Option<Value<'t>>,
    pub kernel_kwargs: Option<Value<'t>>,
    pub kernel_flop: Option<Value<'t>>,
    pub kernel_num_gb: Option<Value<'t>>,
}

impl RecordedInputs<'_> {
    pub fn fingerprint(&self, out: &mut Vec<u8>) {
        let triton = [
            self.kernel_backend,
            self.kernel_kwargs,
            self.kernel_flop,
            self.kernel_num_gb,
        ];
        for part in [self.dims, self.types, self.strides, self.concrete]
            .into_iter()
            .chain(triton)
        {
            out.push(u8::from(part.is_some()));
            part.inspect(|value| value.fingerprint(out));
        }
    }

    /// PyTorch 1.8 records dims alone.
    pub fn is_untyped(&self) -> bool {
        let is_empty = |list: Option<Value>| list.is_none_or(|list| list.items().next().is_none());
        is_empty(self.types) && !is_empty(self.dims)
    }

    /// `given` is the dtype of untyped tensors. `None` when a tensor's rank is past the limit.
    pub fn decode(&self, given: Option<Dtype>) -> Option<Signature> {
        let mut columns = [self.types, self.strides, self.concrete]
            .map(|column| column.into_iter().flat_map(Value::items));
        let mut args = Vec::new();
        for dims in self.dims.into_iter().flat_map(Value::items) {
            let [kind, strides, concrete] = columns.each_mut().map(Iterator::next);
            if self.is_untyped() && !dims.items().any(Value::is_array) {
                args.push(untyped(sizes(dims), given.unwrap_or(Dtype::Unknown)));
                continue;
            }
            args.push(argument(
                dims,
                kind.and_then(Value::text),
                strides,
                concrete.and_then(Value::text).unwrap_or(""),
            ));
        }
        let within_limit = |arg: &Arg| match arg {
            Arg::Tensor(tensor) => tensor.dims.len() <= MAX_TENSOR_RANK,
            Arg::TensorList(list) => list.iter().all(|dims| dims.len() <= MAX_TENSOR_RANK),
            _ => true,
        };
        let lacks_strides = |arg: &Arg| matches!(arg, Arg::Tensor(tensor) if tensor.strides.len() != tensor.dims.len());
        let has_sparse_tensor = self
            .strides
            .is_some_and(|strides| strides.items().count() == args.len())
            && args.iter().any(lacks_strides);
        args.iter().all(within_limit).then(|| Signature {
            args,
            triton: self.triton().map(Box::new),
            dtype_assumed: false,
            has_sparse_tensor,
        })
    }

    fn triton(&self) -> Option<TritonArgs> {
        self.kernel_backend
            .and_then(Value::text)
            .filter(|backend| *backend == "triton")?;
        let count = |kwargs: &str, keys: &[&str]| {
            kwargs
                .split(',')
                .filter(|pair| keys.contains(&pair.split('=').next().unwrap_or("").trim()))
                .count()
        };
        let positive = |value: Option<Value>, scale: f64| {
            value?
                .float()
                .filter(|n| *n > 0.0)
                .map(|n| (n * scale).round() as u64)
        };
        Some(TritonArgs {
            tiled_axes: self.kernel_kwargs.and_then(Value::text).map(|kwargs| {
                (
                    count(kwargs, &["XBLOCK", "YBLOCK", "ZBLOCK"]),
                    count(kwargs, &["RBLOCK", "R0_BLOCK", "R1_BLOCK"]),
                )
            }),
            flops: positive(self.kernel_flop, 1.0),
            bytes: positive(self.kernel_num_gb, 1e9),
        })
    }
}

/// A size that is negative or no number becomes one that overflows, so that its cost is unknown.
fn sizes(dims: Value) -> Vec<u64> {
    dims.items()
        .map(|dim| dim.unsigned().unwrap_or(u64::MAX))
        .collect()
}

/// No dims stand for scalars, None and 0-dim tensors alike.
pub(crate) fn untyped(dims: Vec<u64>, dtype: Dtype) -> Arg {
    if dims.is_empty() {
        Arg::Unrecorded
    } else {
        Arg::Tensor(Tensor {
            dtype,
            dims: dims.into(),
            strides: Box::default(),
        })
    }
}

fn argument(dims: Value, kind: Option<&str>, strides: Option<Value>, concrete: &str) -> Arg {
    let first_dim = dims.items().next();
    if kind == Some("TensorList") || first_dim.is_some_and(Value::is_array) {
        return Arg::TensorList(dims.items().map(sizes).collect());
    }
    match kind.unwrap_or("") {
        "" | "None" | "Device" | "String" | "Object" | "Tuple" | "Generator"
            if first_dim.is_none() =>
        {
            Arg::Absent
        }
        // The capitalised names are scalars in the format of 2021.
        "Scalar" | "ScalarList" | "Int" | "Double" | "Bool" | "GenericList"
            if first_dim.is_none() =>
        {
            scalar(concrete)
        }
        kind => match Dtype::from_name(kind) {
            None if first_dim.is_none() => Arg::Absent,
            dtype => {
                let dims = sizes(dims);
                let strides = strides
                    .into_iter()
                    .flat_map(Value::items)
                    .filter_map(Value::integer);
                let strides: Vec<i64> = strides.map(|stride| stride as i64).collect();
                let strides = if strides.len() == dims.len() {
                    strides
                } else {
                    Vec::new()
                };
                Arg::Tensor(Tensor {
                    dtype: dtype.unwrap_or(Dtype::Unknown),
                    dims: dims.into(),
                    strides: strides.into(),
                })
            }
        },
    }
}

fn scalar(text: &str) -> Arg {
    let integer = |text: &str| match text.trim() {
        "True" | "true" => Some(1),
        "False" | "false" => Some(0),
        digits => digits.parse().ok(),
    };
    let parsed = match text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(list) => list
            .split_terminator(',')
            .map(integer)
            .collect::<Option<_>>()
            .map(Arg::IntList),
        None => integer(text).map(Arg::Int).or_else(|| {
            text.parse()
                .ok()
                .map(|value: f64| Arg::Float(value.to_bits()))
        }),
    };
    parsed.unwrap_or(Arg::Unrecorded)
}
