//! Decodes operators and ranges, from Kineto's own events or from the names of NVTX ranges.

use super::event::Event;
use super::inputs::RecordedInputs;
use super::{Decoder, TooManyDims};
use crate::names::{Tag, module_frame};
use crate::read::kineto::json::Value;
use crate::read::kineto::records::{Records, Seen};
use crate::read::nvtx::{DtypeSource, NvtxName};
use crate::trace::{Comm, Dtype, Label, NameId, Op, OpKind, SignatureId, Span};
use crate::units::joined;

/// What the `args` of an operator say.
#[derive(Default)]
struct OpArgs<'t> {
    inputs: RecordedInputs<'t>,
    external: Option<Label>,
    /// Autograd's sequence number.
    sequence: Option<Label>,
    comm: Comm,
    /// The frames from the outermost to the innermost, joined by `;`.
    stack: Option<NameId>,
    /// Only a backward operator names the thread of a forward one.
    has_forward_thread: bool,
    /// A converted Nsight export keeps the range's whole name here, and then what its dtype was.
    nvtx_name: Option<&'t str>,
    given_dtype: Option<Dtype>,
    kernel_dtype: Option<Dtype>,
}

impl Decoder<'_> {
    /// Decodes an operator or a range. `kind` is what the event's category says, which its name and
    /// `args` can overrule. Counts and producers go to `out`, but the operator is only returned.
    pub(super) fn op(
        &mut self,
        mut kind: OpKind,
        event: &Event,
        span: Span,
        out: &mut Records,
    ) -> Result<Op, TooManyDims> {
        let mut args = self.op_args(event);
        let mut name = event.name;
        let mut is_backward = args.has_forward_thread;
        let signature = match NvtxName::parse(args.nvtx_name.unwrap_or(name)) {
            Some(nvtx) => {
                name = nvtx.name;
                kind = nvtx.kind();
                args.sequence = nvtx.sequence.map(Label::number);
                args.external = nvtx.op_id.map(Label::number);
                out.events.producers.extend(nvtx.producers());
                self.nvtx_signature(&nvtx, &args, &mut out.seen)?
            }
            None => self.recorded_signature(&args.inputs, &mut out.seen)?,
        };

        let name_id = self.symbols.name(name);
        let kind_by_name = self.kinds_by_name.entry(name_id);
        match *kind_by_name.or_insert_with(|| kind_of_name(name)) {
            OpKind::Annotation => kind = OpKind::Annotation,
            OpKind::BackwardNode => is_backward = true,
            OpKind::Operator => {}
        }
        if kind == OpKind::Operator && is_backward {
            kind = OpKind::BackwardNode;
        }
        Ok(Op {
            span,
            external: args.external,
            sequence: args.sequence,
            name: name_id,
            signature,
            thread: self.thread(event),
            comm: args.comm,
            stack: args.stack,
            kind,
        })
    }

    #[inline]
    fn op_args<'t>(&mut self, event: &Event<'t>) -> OpArgs<'t> {
        let mut args = OpArgs::default();
        for (key, value) in event.args.members() {
            match key {
                "External id" | "external id" => args.external = event.nonzero_id(key, value),
                "Input Dims" | "Input dims" => args.inputs.dims = Some(value),
                "Input type" => args.inputs.types = Some(value),
                "Input Strides" => args.inputs.strides = Some(value),
                "Concrete Inputs" => args.inputs.concrete = Some(value),
                "Sequence number" => {
                    args.sequence = value.unsigned().map(|number| Label::number(number as i64))
                }
                "Fwd thread id" => {
                    args.has_forward_thread = value.unsigned().is_some_and(|thread| thread > 0)
                }
                "kernel_backend" => args.inputs.kernel_backend = Some(value),
                "kernel_kwargs" => args.inputs.kernel_kwargs = Some(value),
                "kernel_flop" => args.inputs.kernel_flop = Some(value),
                "kernel_num_gb" => args.inputs.kernel_num_gb = Some(value),
                "NVTX name" => args.nvtx_name = value.text(),
                "Given dtype" => args.given_dtype = value.text().and_then(Dtype::from_name),
                "Kernel dtype" => args.kernel_dtype = value.text().and_then(Dtype::from_name),
                "Collective name" => args.comm = self.comm(event),
                // A module hierarchy is preferred to a call stack, whichever comes first.
                "Call stack" if args.stack.is_none() => args.stack = self.call_stack(value),
                "Module Hierarchy" => args.stack = self.module_hierarchy(value).or(args.stack),
                _ => {}
            }
        }
        args
    }

    fn recorded_signature(
        &mut self,
        inputs: &RecordedInputs,
        seen: &mut Seen,
    ) -> Result<SignatureId, TooManyDims> {
        if inputs.dims.is_none() {
            return Ok(SignatureId::EMPTY);
        }
        if inputs.is_untyped() {
            seen.untyped_inputs += 1;
            seen.unknown_dtypes += usize::from(self.given_dtype.is_none());
        }
        self.fingerprint.clear();
        inputs.fingerprint(&mut self.fingerprint);
        self.symbols
            .signature(&self.fingerprint, || inputs.decode(self.given_dtype))
            .ok_or(TooManyDims)
    }

    fn nvtx_signature(
        &mut self,
        nvtx: &NvtxName,
        args: &OpArgs,
        seen: &mut Seen,
    ) -> Result<SignatureId, TooManyDims> {
        let dtype = DtypeSource::choose(self.given_dtype.or(args.given_dtype), args.kernel_dtype);
        if nvtx.sizes.is_some() {
            seen.untyped_inputs += 1;
            // In a converted export, most operators without a dtype are those that launch nothing.
            // The others keep the mark of their assumption.
            seen.assumed_dtypes +=
                usize::from(dtype == DtypeSource::Nothing && args.nvtx_name.is_none());
        }
        nvtx.signature(dtype, &mut self.symbols).ok_or(TooManyDims)
    }

    /// Reverses a recorded call stack, which has its innermost frame first.
    fn call_stack(&mut self, value: Value) -> Option<NameId> {
        let innermost_first = value.text().filter(|stack| !stack.is_empty())?;
        let frames = innermost_first
            .rsplit(';')
            .filter(|frame| !frame.is_empty());
        Some(self.symbols.name(&joined(frames, ";")))
    }

    /// Turns `TOP(Net)::forward.layer1(Linear)::forward` into frames named as Python's would be.
    fn module_hierarchy(&mut self, value: Value) -> Option<NameId> {
        let frames = value.text()?.split('.').filter_map(|module| {
            let (attribute, rest) = module.split_once('(')?;
            let (class, _) = rest.split_once(')')?;
            Some(module_frame(class, attribute))
        });
        let stack = joined(frames, ";");
        if stack.is_empty() {
            return None;
        }
        Some(self.symbols.name(&stack))
    }
}

/// What an operator's name alone says about its kind. Older formats file ranges under the category
/// of operators, and give a backward node no mark.
fn kind_of_name(name: &str) -> OpKind {
    if Tag::KnownRange.fits(name) {
        OpKind::Annotation
    } else if Tag::EngineNode.fits(name) {
        OpKind::BackwardNode
    } else {
        OpKind::Operator
    }
}
