//! The names that PyTorch's `emit_nvtx` gives to the ranges of operators.
//!
//! NVTX ranges have no arguments, so everything is in the name, and each field may be missing:
//!
//! ```text
//! aten::mm, seq = 7, op_id = 42, sizes = [[4, 8], [8, 8]], input_op_ids = [(41,0), (0,-1)]
//! ```

use super::limits::MAX_TENSOR_RANK;
use super::symbols::SymbolCache;
use super::untyped::untyped_arg;
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::names::Tag;
use crate::trace::{Arg, Dtype, Label, Op, OpKind, Signature, SignatureId};
use crate::units::{counted, joined};

/// Where the dtype of an operator's tensors comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DtypeSource {
    User(Dtype),
    /// The name of the operator's longest kernel.
    Kernel(Dtype),
    /// The tensors are taken to be fp32.
    Nothing,
}

impl DtypeSource {
    pub fn choose(given: Option<Dtype>, of_kernel: Option<Dtype>) -> Self {
        given
            .map(Self::User)
            .or(of_kernel.map(Self::Kernel))
            .unwrap_or(Self::Nothing)
    }
}

pub(super) fn assumed_dtypes_warning(operators: usize) -> Diagnostic {
    let message = format!(
        "{}: NVTX names carry no dtype, so fp32 is assumed; give the real one with {}",
        counted(operators, "event"),
        Control::Dtype
    );
    Diagnostic::warning(Code::DtypeAssumed, operators, message)
}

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

    /// The text that [`Self::parse`] reads as this operator.
    pub fn spell(
        name: &str,
        op: Op,
        signature: &Signature,
        producers: impl Iterator<Item = Label>,
    ) -> String {
        let mut text = name.to_owned();
        for (field, label) in [("seq", op.sequence), ("op_id", op.external)] {
            if let Some(number) = label.and_then(Label::as_number) {
                text += &format!(", {field} = {number}");
            }
        }
        if op.signature != SignatureId::EMPTY {
            let dims = |arg: &Arg| {
                format!(
                    "{:?}",
                    arg.as_tensor().map_or(&[][..], |tensor| &tensor.dims)
                )
            };
            text += &format!(
                ", sizes = [{}]",
                joined(signature.args.iter().map(dims), ", ")
            );
        }
        let pairs: Vec<String> = producers
            .filter_map(Label::as_number)
            .map(|id| format!("({id},0)"))
            .collect();
        if !pairs.is_empty() {
            text += &format!(", input_op_ids = [{}]", pairs.join(", "));
        }
        text
    }

    /// The ranges that users and frameworks mark get the same fields as operators. But they have no
    /// sequence number and no inputs, and their names have no namespace.
    pub fn kind(&self) -> OpKind {
        let name = self.name;
        let has_inputs = self.sizes.is_some_and(|sizes| sizes != "[]");
        if Tag::KnownRange.fits(name) || Tag::FrameworkRange.fits(name) {
            OpKind::Annotation
        } else if Tag::EngineNode.fits(name)
            || (Tag::BackwardFunction.fits(name) && self.sequence.is_some())
        {
            OpKind::BackwardNode
        } else if self.sequence.is_some() || has_inputs || Tag::OperatorName.fits(name) {
            OpKind::Operator
        } else {
            OpKind::Annotation
        }
    }

    /// This operator's id with that of each input's producer, where they are known.
    pub fn producers(&self) -> impl Iterator<Item = (Label, Label)> {
        let pairs = self.input_op_ids.unwrap_or("").split('(').skip(1);
        pairs.filter_map(|pair| Some((Label::number(self.op_id?), Label::number(producer(pair)?))))
    }

    /// The id of the inputs. It is `None` when a tensor has more dimensions than the limit.
    pub fn signature(&self, source: DtypeSource, symbols: &mut SymbolCache) -> Option<SignatureId> {
        let Some(sizes) = self.sizes else {
            return Some(SignatureId::EMPTY);
        };
        let (dtype, origin) = match source {
            DtypeSource::User(dtype) => (dtype, b'u'),
            DtypeSource::Kernel(dtype) => (dtype, b'k'),
            DtypeSource::Nothing => (Dtype::Fp32, b'n'),
        };
        // The prefix keeps these fingerprints apart from those of recorded inputs.
        let fingerprint = [
            &b"nvtx"[..],
            &[origin],
            dtype.name().as_bytes(),
            sizes.as_bytes(),
        ]
        .concat();
        symbols.signature(&fingerprint, || {
            // Sizes that cannot be parsed leave the operator without inputs.
            let sizes: Vec<Vec<u64>> = serde_json::from_str(sizes).unwrap_or_default();
            if sizes.iter().any(|dims| dims.len() > MAX_TENSOR_RANK) {
                return None;
            }
            Some(Signature {
                args: sizes
                    .into_iter()
                    .map(|dims| untyped_arg(dims, dtype))
                    .collect(),
                dtype_assumed: source == DtypeSource::Nothing,
                is_dtype_of_kernel: source == DtypeSource::Kernel(dtype),
                ..Signature::default()
            })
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
        let text =
            "aten::mm, seq = 7, op_id = 42, sizes = [[4, 8]], input_op_ids = [(41,0), (0,-1)]";
        let nvtx = NvtxName::parse(text).unwrap();
        assert_eq!(nvtx.name, "aten::mm");
        assert_eq!((nvtx.sequence, nvtx.op_id), (Some(7), Some(42)));
        assert_eq!(nvtx.sizes, Some("[[4, 8]]"));
        assert_eq!(
            nvtx.producers().collect::<Vec<_>>(),
            [(Label::number(42), Label::number(41))]
        );
    }

    #[test]
    fn an_equals_sign_alone_makes_no_nvtx_name() {
        assert!(NvtxName::parse("decode, batch = 4").is_none());
    }
}
