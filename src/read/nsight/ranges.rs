//! Reads the NVTX ranges. PyTorch's become operators, and all others stay ranges.
//!
//! An operator's range has its sizes at most, and never its dtypes. So its tensors get the dtype that
//! the name of its longest kernel gives.

use super::Reader;
use super::database::{Names, Value};
use crate::names::Tag;
use crate::read::nvtx::{DtypeSource, NvtxName};
use crate::read::problem::Problem;
use crate::trace::{Comm, Dtype, Label, Op, OpKind, SignatureId, Span, ThreadId};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

pub(super) const TABLE: &str = "NVTX_EVENTS";

/// The `eventType` of a nested range, of a free one, and of the creation of a domain.
const NESTED_RANGE: i64 = 59;
const FREE_RANGE: i64 = 60;
const NEW_DOMAIN: i64 = 75;

pub(super) fn is_range(event_type: Value) -> bool {
    matches!(event_type.number(), Some(NESTED_RANGE | FREE_RANGE))
}

/// An event's name, which it has either in its row or as an id.
pub(super) fn name_of<'a>(
    text: Value<'a>,
    text_id: Value,
    names: &mut Names,
) -> Result<Cow<'a, str>, Problem> {
    match text.text() {
        Some(text) => Ok(text),
        None => Ok(Cow::Owned(names.text(text_id)?)),
    }
}

/// Each library has its own domain of ranges, whose id differs from process to process.
pub(super) struct Domains {
    /// The process and the id of each domain of NCCL's.
    of_nccl: FxHashSet<(i64, Option<i64>)>,
}

impl Domains {
    /// Also notes whether each process has any NVTX events, and so may have a use for its kernels' dtypes.
    pub fn read(reader: &mut Reader) -> Result<Self, Problem> {
        let mut of_nccl = FxHashSet::default();
        let columns = ["eventType", "globalTid", "domainId", "text", "textId"];
        reader.database.for_each_row(
            TABLE,
            columns,
            |[event_type, thread, domain, text, text_id]| {
                let (process, _) = thread.process_and_thread();
                if event_type.number() == Some(NEW_DOMAIN)
                    && name_of(text, text_id, &mut reader.names)? == "NCCL"
                {
                    of_nccl.insert((process, domain.number()));
                }
                reader.processes.get(process)?.kernel_dtypes.is_wanted = true;
                Ok(())
            },
        )?;
        Ok(Self { of_nccl })
    }

    pub fn has_nccl(&self) -> bool {
        !self.of_nccl.is_empty()
    }

    pub fn is_nccl(&self, process: i64, domain: Value) -> bool {
        self.of_nccl.contains(&(process, domain.number()))
    }
}

/// Finds the dtype of the longest kernel that was launched inside a range.
#[derive(Default)]
pub(super) struct KernelDtypes {
    /// Without any ranges, nothing needs to be kept.
    is_wanted: bool,
    /// The thread, the time and the correlation id of each launch.
    launches: Vec<(ThreadId, i64, i64)>,
    /// The correlation id, the duration and the dtype of each kernel.
    kernels: Vec<(i64, i64, Option<Dtype>)>,
}

impl KernelDtypes {
    /// A range around more launches than this is no single operator's, and the others are not tried.
    const MAX_LAUNCHES: usize = 64;

    pub fn note_launch(&mut self, thread: ThreadId, time: i64, correlation: i64) {
        if self.is_wanted {
            self.launches.push((thread, time, correlation));
        }
    }

    pub fn note_kernel(&mut self, correlation: i64, duration: i64, dtype: Option<Dtype>) {
        if self.is_wanted {
            self.kernels.push((correlation, duration, dtype));
        }
    }

    fn sort(&mut self) {
        self.launches.sort_unstable();
        self.kernels.sort_unstable();
    }

    fn inside(&self, thread: ThreadId, span: Span) -> Option<(i64, Option<Dtype>)> {
        let first = self
            .launches
            .partition_point(|&(other, time, _)| (other, time) < (thread, span.start));
        let later_launches = self.launches[first..].iter().take(Self::MAX_LAUNCHES);
        let launches =
            later_launches.take_while(|&&(other, time, _)| other == thread && time <= span.end);
        let kernels = launches.filter_map(|&(_, _, correlation)| {
            let index = self
                .kernels
                .binary_search_by_key(&correlation, |&(other, ..)| other)
                .ok()?;
            let (_, duration, dtype) = self.kernels[index];
            Some((duration, dtype))
        });
        kernels.max()
    }
}

impl Reader<'_> {
    pub(super) fn read_ranges(&mut self, domains: &Domains) -> Result<(), Problem> {
        for process in self.processes.by_id.values_mut() {
            process.kernel_dtypes.sort();
        }
        let columns = [
            "start",
            "end",
            "eventType",
            "globalTid",
            "domainId",
            "text",
            "textId",
        ];
        self.database.for_each_row(
            TABLE,
            columns,
            |[start, end, event_type, thread, domain, text, text_id]| {
                if !is_range(event_type) {
                    return Ok(());
                }
                let (process_id, thread_id) = thread.process_and_thread();
                let name = name_of(text, text_id, &mut self.names)?;
                // NCCL's other ranges have gone into the descriptions of their kernels.
                if domains.is_nccl(process_id, domain) && !Tag::CommunicatorLifetime.fits(&name) {
                    return Ok(());
                }
                let span = match (start.time(), end.number::<i64>()) {
                    // The range was still open when the recording ended.
                    (Some(start), None) => Some(Span {
                        start,
                        end: self.processes.get(process_id)?.end.max(start),
                    }),
                    _ => self.processes.span(start, end),
                };
                match span {
                    Some(span) => self.add_range(process_id, thread_id, span, &name),
                    None => Ok(()),
                }
            },
        )?;
        for process in self.processes.by_id.values_mut() {
            process.kernel_dtypes = KernelDtypes::default();
        }
        Ok(())
    }

    fn add_range(
        &mut self,
        process_id: i64,
        thread_id: i64,
        span: Span,
        text: &str,
    ) -> Result<(), Problem> {
        let thread = self.thread(process_id, thread_id);
        let nvtx = NvtxName::parse(text);
        let process = self.processes.for_event(process_id, span)?;
        let mut op = Op {
            span,
            external: None,
            sequence: None,
            name: self
                .symbols
                .name(nvtx.as_ref().map_or(text, |nvtx| nvtx.name)),
            signature: SignatureId::EMPTY,
            thread,
            comm: Comm::default(),
            stack: None,
            kind: OpKind::Annotation,
        };
        if let Some(nvtx) = nvtx {
            process.uses_pytorch = true;
            op.kind = nvtx.kind();
            op.sequence = nvtx.sequence.map(Label::number);
            op.external = nvtx.op_id.map(Label::number);
            process.events.producers.extend(nvtx.producers());
            if nvtx.sizes.is_some() && op.kind != OpKind::Annotation {
                let longest_kernel = process.kernel_dtypes.inside(thread, span);
                let dtype = DtypeSource::choose(
                    self.options.dtype,
                    longest_kernel.and_then(|(_, dtype)| dtype),
                );
                op.signature = nvtx
                    .signature(dtype, &mut self.symbols)
                    .ok_or(Problem::TooManyDimsInExport)?;
                process.untyped_inputs += 1;
                // The dtype of an operator that launches nothing changes no figure.
                process.assumed_dtypes +=
                    usize::from(dtype == DtypeSource::Nothing && longest_kernel.is_some());
            }
        }
        process.events.ops.push(op);
        Ok(())
    }
}
