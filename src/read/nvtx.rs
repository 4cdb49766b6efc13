//! The names that PyTorch's `emit_nvtx` gives to the ranges of operators.
//!
//! NVTX ranges have no arguments, so everything is in the name, and each field may be missing:
//!
//! ```text
//! aten::mm, seq = 7, op_id = 42, sizes = [[4, 8], [8, 8]], input_op_ids = [(41,0), (0,-1)]
//! ```

use super::limits::MAX_TENSOR_RANK;
use super::untyped::untyped_arg;
use crate::trace::{Dtype, Signature};

pub(super) struct NvtxName<'a> {
    /// The operator's name alone.
    pub name: &'a str,
    /// Autograd's sequence number, which ties a backward operator to its forward one.
    pub sequence: Option<i64>,
    pub op_id: Option<i64>,
    /// The dims of each input, as a JSON array of arrays.
    pub sizes: Option<&'a str>,
    input_op_ids: Option<&'a str>,
}

impl<'a> NvtxName<'a> {
    /// `None` for a name that has none of the fields.
    pub fn parse(text: &'a str) -> Option<Self> {
        // Every operator's name is tried, and this quick search rules out nearly all.
        memchr::memchr(b'=', text.as_bytes())?;
        // The fields come off the end, in the reverse of the order in which PyTorch writes them.
        let mut name = text;
        let input_op_ids = take_last_field(&mut name, ", input_op_ids = ");
        let sizes = take_last_field(&mut name, ", sizes = ");
        let op_id = take_last_field(&mut name, ", op_id = ");
        let sequence = take_last_field(&mut name, ", seq = ");
        if name.len() == text.len() {
            return None;
        }
        Some(Self {
            name,
            sequence: sequence.and_then(number),
            op_id: op_id.and_then(number),
            sizes,
            input_op_ids,
        })
    }

    /// The `op_id` of each input's producer, where it is known.
    pub fn producers(&self) -> impl Iterator<Item = i64> {
        let pairs = self.input_op_ids.unwrap_or("").split('(').skip(1);
        pairs.filter_map(producer)
    }

    /// The inputs as tensors of the given dtype, or else of an assumed fp32. `None` when a tensor
    /// has more dimensions than the limit.
    pub fn signature(&self, dtype: Option<Dtype>) -> Option<Signature> {
        // Sizes that cannot be parsed leave the operator without inputs.
        let sizes: Vec<Vec<u64>> = self
            .sizes
            .and_then(|sizes| serde_json::from_str(sizes).ok())
            .unwrap_or_default();
        let mut args = Vec::new();
        for dims in sizes {
            if dims.len() > MAX_TENSOR_RANK {
                return None;
            }
            args.push(untyped_arg(dims, dtype.unwrap_or(Dtype::Fp32)));
        }
        Some(Signature {
            args,
            dtype_assumed: dtype.is_none(),
            ..Signature::default()
        })
    }
}

/// Cuts `name` off at the last `marker`, and returns what followed the marker.
fn take_last_field<'a>(name: &mut &'a str, marker: &str) -> Option<&'a str> {
    let (before, value) = name.rsplit_once(marker)?;
    *name = before;
    Some(value)
}

fn number(text: &str) -> Option<i64> {
    text.trim().parse().ok()
}

/// `pair` starts with an operator's id and the index of one of its outputs, as in `41,0)`. A
/// negative index means that the producer is not known.
fn producer(pair: &str) -> Option<i64> {
    let (op_id, output) = pair.split_once(',')?;
    if output.trim_start().starts_with('-') {
        return None;
    }
    number(op_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_found_and_unknown_producers_are_left_out() {
        let text = "aten::mm, seq = 7, sizes = [[4, 8]], input_op_ids = [(41,0), (0,-1)]";
        let nvtx = NvtxName::parse(text).unwrap();
        assert_eq!(nvtx.name, "aten::mm");
        assert_eq!((nvtx.sequence, nvtx.op_id), (Some(7), None));
        assert_eq!(nvtx.sizes, Some("[[4, 8]]"));
        assert_eq!(nvtx.producers().collect::<Vec<_>>(), [41]);
    }

    #[test]
    fn an_equals_sign_alone_makes_no_nvtx_name() {
        assert!(NvtxName::parse("decode, batch = 4").is_none());
    }
}
