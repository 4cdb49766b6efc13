//! One parsed event to one record.

pub(crate) mod category;
pub(crate) mod comm_args;
pub(crate) mod gpu_args;
pub(crate) mod inputs;

use crate::names::{Tag, directed_copy, is_xla_process, module_frame, rank_in};
use crate::read::kineto::anchor::Anchor;
use crate::read::kineto::decode::category::{Category, category};
use crate::read::kineto::decode::inputs::RecordedInputs;
use crate::read::kineto::json::tape::{Text, Value};
use crate::read::kineto::records::{Edge, LateArgs, Record, Records};
use crate::read::nvtx::NvtxName;
use crate::read::symbols::SymbolCache;
use crate::trace::*;
use crate::units::joined;
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;

pub(crate) struct TooManyDims;

type Member<'t> = Option<(&'t str, Value<'t>)>;

#[derive(Default)]
struct Fields<'t> {
    first_key: &'t str,
    phase: &'t str,
    cat: &'t str,
    name: &'t str,
    pid: Member<'t>,
    tid: Member<'t>,
    ts: Option<&'t str>,
    dur: Option<&'t str>,
    args: Member<'t>,
}

impl<'t> Fields<'t> {
    fn of(event: Value<'t>) -> Self {
        let mut fields = Self {
            first_key: event.members().next().map_or("", |(key, _)| key),
            ..Self::default()
        };
        for (key, value) in event.members() {
            match key {
                "ph" => fields.phase = value.text().unwrap_or(""),
                "cat" => fields.cat = value.text().unwrap_or(""),
                "name" => fields.name = value.text().unwrap_or(""),
                "pid" => fields.pid = Some((key, value)),
                "tid" => fields.tid = Some((key, value)),
                "ts" => fields.ts = Some(key),
                "dur" => fields.dur = Some(key),
                "args" => fields.args = Some((key, value)),
                _ => {}
            }
        }
        fields
    }

    fn args_value(&self) -> Value<'t> {
        self.args.map_or(Value(&[]), |(_, args)| args)
    }

    fn args(&self) -> impl Iterator<Item = (&'t str, Value<'t>)> + use<'t> {
        self.args_value().members()
    }

    /// The rows of a GPU have its number for a process.
    fn row_device(&self) -> i32 {
        self.pid
            .and_then(|(_, pid)| gpu_args::device(pid))
            .unwrap_or(0)
    }

    fn anchor(&self, text: Text) -> Anchor {
        Anchor::of(text, self.first_key, self.args.map(|(key, _)| key))
    }
}

pub(crate) struct Decoder<'a> {
    symbols: SymbolCache<'a>,
    given_dtype: Option<Dtype>,
    fingerprint: Vec<u8>,
    kinds: FxHashMap<NameId, OpKind>,
}

impl<'a> Decoder<'a> {
    pub fn new(symbols: SymbolCache<'a>, given_dtype: Option<Dtype>) -> Self {
        Self {
            symbols,
            given_dtype,
            fingerprint: Vec::new(),
            kinds: FxHashMap::default(),
        }
    }

    pub fn decode(
        &mut self,
        event: Value,
        text: Text,
        out: &mut Records,
    ) -> Result<(), TooManyDims> {
        out.seen.events += 1;
        // Many of the events of a trace without stacks are flows, and say so first.
        if event
            .members()
            .next()
            .is_some_and(|(key, value)| key == "ph" && matches!(value.text(), Some("s" | "f")))
        {
            return Ok(());
        }
        let fields = Fields::of(event);
        let is_edge = matches!(fields.phase, "B" | "E");
        if fields.phase == "M" && fields.name == "process_name" {
            let name = fields
                .args()
                .find(|(key, _)| *key == "name")
                .and_then(|(_, name)| name.text());
            out.seen.xla_processes += usize::from(name.is_some_and(is_xla_process));
            self.note_rank(&fields, text, name.and_then(rank_in));
        }
        if !is_edge && !matches!(fields.phase, "X" | "i" | "I") {
            return Ok(());
        }
        let mut category = if fields.phase == "E" {
            Category::Other
        } else {
            category(fields.cat, fields.name)
        };
        out.seen.foreign += usize::from(category == Category::Foreign);
        out.seen.counters += usize::from(category == Category::Counters);
        out.seen.python_frames += usize::from(category == Category::Python);
        let is_instant = !is_edge && fields.phase != "X";
        // Built-in functions are half of all frames, and say nothing that the operator does not.
        let is_builtin = category == Category::Python && Tag::BuiltinFrame.fits(fields.name);
        if is_builtin
            || matches!(category, Category::Foreign | Category::Counters)
            || (is_instant && category != Category::Memory)
        {
            category = Category::Other;
        }
        if category == Category::Other && !is_edge {
            return Ok(());
        }
        let duration = if fields.phase == "X" {
            fields.dur.and_then(|key| text.time(key))
        } else {
            Some(0)
        };
        let (Some(start), Some(duration)) = (fields.ts.and_then(|key| text.time(key)), duration)
        else {
            out.seen.without_time += 1;
            return Ok(());
        };
        out.seen.negative_durations += usize::from(duration < 0);
        let span = Span {
            start,
            end: start + duration.max(0),
        };
        let record = self.record(category, &fields, span, text, out)?;
        if is_edge {
            let begins = fields.phase == "B";
            let name = (!fields.name.is_empty()).then(|| self.symbols.name(fields.name));
            let late_args = if !begins && fields.args().next().is_some() {
                let Op {
                    signature,
                    sequence,
                    external,
                    ..
                } = self.op(
                    OpKind::Operator,
                    &fields,
                    span,
                    text,
                    &mut Records::default(),
                )?;
                Some(LateArgs {
                    signature,
                    sequence,
                    external,
                    correlation: self.launch(&fields, span, text).correlation,
                })
            } else {
                None
            };
            out.edges.push(Edge {
                thread: self.thread(&fields, text),
                time: start,
                begins,
                name,
                record,
                late_args,
            });
        }
        Ok(())
    }

    fn record(
        &mut self,
        category: Category,
        fields: &Fields,
        span: Span,
        text: Text,
        out: &mut Records,
    ) -> Result<Option<Record>, TooManyDims> {
        fn push<T>(records: &mut Vec<T>, record: T) -> usize {
            records.push(record);
            records.len() - 1
        }
        Ok(match category {
            Category::Op(kind) => {
                let op = self.op(kind, fields, span, text, out)?;
                out.op_anchors.push(fields.anchor(text));
                Some(Record::Op(push(&mut out.events.ops, op)))
            }
            Category::Launch => Some(Record::Launch(push(
                &mut out.events.launches,
                self.launch(fields, span, text),
            ))),
            Category::Gpu(kind) => {
                out.gpu_anchors.push(fields.anchor(text));
                Some(Record::Gpu(push(
                    &mut out.events.gpu,
                    self.gpu_event(kind, fields, span, text),
                )))
            }
            Category::Python => {
                let frame = Frame {
                    span,
                    name: self.symbols.name(fields.name),
                    thread: self.thread(fields, text),
                };
                Some(Record::Frame(push(&mut out.events.frames, frame)))
            }
            Category::Memory => {
                out.events
                    .memory
                    .push(self.memory_event(fields, span.start, text));
                None
            }
            Category::Wait => {
                let wait = gpu_args::wait(
                    fields.name,
                    span,
                    fields.row_device(),
                    self.thread(fields, text),
                    fields.args_value(),
                    text,
                );
                Some(Record::Wait(push(&mut out.events.waits, wait)))
            }
            Category::Overhead => {
                let name = self.symbols.name(fields.name);
                let thread = self.thread(fields, text);
                Some(Record::Overhead(push(
                    &mut out.events.overheads,
                    Overhead { span, name, thread },
                )))
            }
            _ => None,
        })
    }

    fn thread(&mut self, fields: &Fields, text: Text) -> ThreadId {
        let (thread, is_new) = self
            .symbols
            .thread((label(fields.pid, text), label(fields.tid, text)));
        if let Some(process) = fields
            .pid
            .filter(|_| is_new)
            .and_then(|(_, pid)| pid.text())
        {
            self.symbols.process_text(label(fields.pid, text), process);
            self.note_rank(fields, text, rank_in(process));
        }
        thread
    }

    fn note_rank(&mut self, fields: &Fields, text: Text, rank: Option<u64>) {
        rank.inspect(|&rank| self.symbols.rank(label(fields.pid, text), rank));
    }

    fn op(
        &mut self,
        mut kind: OpKind,
        fields: &Fields,
        span: Span,
        text: Text,
        out: &mut Records,
    ) -> Result<Op, TooManyDims> {
        let mut inputs = RecordedInputs::default();
        let mut external = None;
        let mut sequence = None;
        let mut comm = Comm::default();
        let mut stack = None;
        let mut has_forward = false;
        for (key, value) in fields.args() {
            match key {
                "External id" | "external id" => external = nonzero_id(text, key, value),
                "Input Dims" | "Input dims" => inputs.dims = Some(value),
                "Input type" => inputs.types = Some(value),
                "Input Strides" => inputs.strides = Some(value),
                "Concrete Inputs" => inputs.concrete = Some(value),
                "Sequence number" => {
                    sequence = value.unsigned().map(|number| Label::number(number as i64))
                }
                "Fwd thread id" => has_forward = value.unsigned().is_some_and(|thread| thread > 0),
                "kernel_backend" => inputs.kernel_backend = Some(value),
                "kernel_kwargs" => inputs.kernel_kwargs = Some(value),
                "kernel_flop" => inputs.kernel_flop = Some(value),
                "kernel_num_gb" => inputs.kernel_num_gb = Some(value),
                "Collective name" => comm = self.comm(fields),
                "Call stack" if stack.is_none() => stack = self.call_stack(value),
                "Module Hierarchy" => stack = self.module_hierarchy(value).or(stack),
                _ => {}
            }
        }
        let mut name = fields.name;
        self.fingerprint.clear();
        let signature = if let Some(nvtx) = NvtxName::parse(name) {
            (name, kind) = (nvtx.name, OpKind::Operator);
            sequence = nvtx.sequence.map(Label::number);
            external = nvtx.op_id.map(Label::number);
            has_forward = Tag::BackwardFunction.fits(name);
            out.seen.untyped_inputs += usize::from(nvtx.sizes.is_some());
            out.seen.assumed_dtypes +=
                usize::from(nvtx.sizes.is_some() && self.given_dtype.is_none());
            out.events
                .producers
                .extend(external.into_iter().flat_map(|op| {
                    nvtx.producers()
                        .into_iter()
                        .map(move |id| (op, Label::number(id)))
                }));
            self.fingerprint
                .extend(b"nvtx".iter().chain(nvtx.sizes.unwrap_or("").as_bytes()));
            nvtx.sizes.map_or(Some(SignatureId::EMPTY), |_| {
                self.symbols
                    .signature(&self.fingerprint, || nvtx.signature(self.given_dtype))
            })
        } else if inputs.dims.is_some() {
            out.seen.untyped_inputs += usize::from(inputs.is_untyped());
            out.seen.unknown_dtypes +=
                usize::from(inputs.is_untyped() && self.given_dtype.is_none());
            inputs.fingerprint(&mut self.fingerprint);
            self.symbols
                .signature(&self.fingerprint, || inputs.decode(self.given_dtype))
        } else {
            Some(SignatureId::EMPTY)
        };
        let id = self.symbols.name(name);
        let thread = self.thread(fields, text);
        match *self.kinds.entry(id).or_insert_with(|| kind_by_name(name)) {
            OpKind::Annotation => kind = OpKind::Annotation,
            OpKind::BackwardNode => has_forward = true,
            OpKind::Operator => {}
        }
        if kind == OpKind::Operator && has_forward {
            kind = OpKind::BackwardNode;
        }
        let signature = signature.ok_or(TooManyDims)?;
        Ok(Op {
            span,
            external,
            sequence,
            name: id,
            signature,
            thread,
            comm,
            stack,
            kind,
        })
    }

    fn comm(&mut self, fields: &Fields) -> Comm {
        let Some((args, sequence)) = fields.args.map(|(_, args)| comm_args::decode(args)) else {
            return Comm::default();
        };
        Comm {
            args: Some(self.symbols.comm(args)),
            sequence,
        }
    }

    fn call_stack(&mut self, value: Value) -> Option<NameId> {
        let innermost_first = value.text().filter(|stack| !stack.is_empty())?;
        Some(
            self.symbols.name(&joined(
                innermost_first
                    .rsplit(';')
                    .filter(|frame| !frame.is_empty()),
                ";",
            )),
        )
    }

    /// `TOP(Net)::forward.layer1(Linear)::forward` becomes frames named as Python's would be.
    fn module_hierarchy(&mut self, value: Value) -> Option<NameId> {
        let modules = value.text()?.split('.').filter_map(|part| {
            let (attribute, rest) = part.split_once('(')?;
            Some(module_frame(rest.split_once(')')?.0, attribute))
        });
        Some(joined(modules, ";"))
            .filter(|stack| !stack.is_empty())
            .map(|stack| self.symbols.name(&stack))
    }

    fn launch(&mut self, fields: &Fields, span: Span, text: Text) -> Launch {
        let name = self.symbols.name(fields.name);
        let thread = self.thread(fields, text);
        let mut launch = Launch {
            span,
            correlation: None,
            external: None,
            name,
            thread,
            kernel: None,
        };
        for (key, value) in fields.args() {
            match key {
                "External id" | "external id" => launch.external = nonzero_id(text, key, value),
                "correlation" | "correlationId" => {
                    launch.correlation = nonzero_id(text, key, value)
                }
                "rank" => self.note_rank(fields, text, value.unsigned()),
                "kernel" => launch.kernel = value.text().map(|kernel| self.symbols.name(kernel)),
                _ => {}
            }
        }
        launch
    }

    fn gpu_event(&mut self, kind: GpuKind, fields: &Fields, span: Span, text: Text) -> GpuEvent {
        let mut geometry = Geometry::default();
        let mut event = GpuEvent {
            span,
            correlation: None,
            external: None,
            bytes: None,
            name: self.symbols.name(fields.name),
            comm: Comm::default(),
            graph_node: 0,
            device: fields.row_device(),
            thread: self.thread(fields, text),
            // Where the arguments name no stream, the row does.
            stream: fields.tid.and_then(|(key, tid)| text.label(key, tid)),
            geometry: None,
            kind,
        };
        for (key, value) in fields.args() {
            match key {
                "External id" | "external id" => event.external = nonzero_id(text, key, value),
                "correlation" | "correlationId" => event.correlation = nonzero_id(text, key, value),
                "rank" => self.note_rank(fields, text, value.unsigned()),
                "copy kind" => event.name = self.directed_copy(fields, value).unwrap_or(event.name),
                "device" | "fromDevice" => {
                    event.device = gpu_args::device(value).unwrap_or(event.device)
                }
                "stream" => event.stream = gpu_args::id(text, key, value).or(event.stream),
                "grid" => geometry.grid = gpu_args::extent(value),
                "block" => geometry.block = gpu_args::extent(value),
                "registers per thread" => geometry.registers_per_thread = gpu_args::count(value),
                "shared memory" => geometry.shared_memory_bytes = gpu_args::count(value),
                "bytes" => event.bytes = value.unsigned().and_then(NonZeroU64::new),
                // The upper half of a node id is its graph's id.
                "graph node id" => {
                    event.graph_node = value
                        .unsigned()
                        .map_or(0, |id| (id as u32).saturating_add(1))
                }
                "Collective name" => event.comm = self.comm(fields),
                _ => {}
            }
        }
        if geometry != Geometry::default() {
            event.geometry = Some(self.symbols.geometry(geometry));
        }
        event
    }

    fn directed_copy(&mut self, fields: &Fields, direction: Value) -> Option<NameId> {
        let memory = |wanted| {
            fields
                .args()
                .find(|(key, _)| *key == wanted)
                .and_then(|(_, kind)| kind.text())
        };
        let name = directed_copy(
            fields.name,
            direction.text()?,
            ["src kind", "dst kind"].map(memory),
        )?;
        Some(self.symbols.name(&name))
    }

    fn memory_event(&mut self, fields: &Fields, time: i64, text: Text) -> MemoryEvent {
        /// No one allocation is this large, and sums of smaller ones cannot overflow in practice.
        const MAX_ALLOCATION: i128 = 1 << 42;
        let thread = self.thread(fields, text);
        let mut event = MemoryEvent {
            time,
            bytes: 0,
            address: None,
            total_allocated: None,
            total_reserved: None,
            thread,
            device: 0,
        };
        let mut on_host = false;
        for (key, value) in fields.args() {
            match key {
                "Bytes" => {
                    event.bytes = value
                        .integer()
                        .filter(|bytes| (-MAX_ALLOCATION..MAX_ALLOCATION).contains(bytes))
                        .unwrap_or(0) as i64
                }
                "Addr" => event.address = text.label(key, value),
                "Total Allocated" => {
                    event.total_allocated = value.unsigned().and_then(NonZeroU64::new)
                }
                "Total Reserved" => {
                    event.total_reserved = value.unsigned().and_then(NonZeroU64::new)
                }
                "Device Type" => on_host = value.integer() == Some(0),
                "Device Id" => event.device = value.unsigned().unwrap_or(0) as i32,
                _ => {}
            }
        }
        MemoryEvent {
            device: if on_host { -1 } else { event.device },
            ..event
        }
    }
}

/// Older formats file ranges under the operators' category, and give a backward node no mark.
fn kind_by_name(name: &str) -> OpKind {
    if Tag::KnownRange.fits(name) {
        OpKind::Annotation
    } else if Tag::EngineNode.fits(name) {
        OpKind::BackwardNode
    } else {
        OpKind::Operator
    }
}

fn label(member: Member, text: Text) -> Label {
    member
        .and_then(|(key, value)| text.label(key, value))
        .unwrap_or(Label::number(0))
}

/// 0 means none.
fn nonzero_id(text: Text, key: &str, value: Value) -> Option<Label> {
    text.label(key, value).filter(|&id| id != Label::number(0))
}
