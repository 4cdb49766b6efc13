//! Gathers the events of the collectives that run as GPU kernels, such as NCCL's and RCCL's.
//!
//! The search starts from each communication kernel, and goes outwards through the operators around
//! its launch. Kernels that one operator launched are one collective.
//!
//! A batch of sends and receives is different. Each message leaves a `record_param_comms` that ends
//! without launching anything, and one kernel then carries all the messages:
//!
//! ```text
//! host   |- record: send -|  |- record: recv -|  |- cudaLaunchKernel -|
//! GPU                                                        |- ncclDevKernel_SendRecv -|
//! ```
//!
//! Such a record belongs to the next communication kernel that its thread launches.

use super::{Collective, CollectiveEvents};
use crate::link::Links;
use crate::names::{CollectiveKind, Tag};
use crate::trace::{IdVec, Launch, Lookup, NameId, OpId, Subject, ThreadId, Trace, WorkId};
use rayon::prelude::*;

/// Finds the collectives that run kernels. `describe` is applied to the events of each at once, so
/// that the events of all calls are never in memory together.
pub(super) fn find_calls(
    trace: &Trace,
    links: &Links,
    describe: impl Fn(CollectiveEvents) -> Collective + Sync,
) -> Vec<Collective> {
    let finder = CallFinder {
        trace,
        links,
        describes_collective: trace.by_name(describes_collective),
    };
    let kernels_by_call = finder.kernels_by_call();
    let all_kernels = kernels_by_call.entries().iter().map(|&(_, kernel)| kernel);
    let earlier_records = EarlierRecords::new(trace, links, all_kernels);

    let calls: Vec<&[(Subject, WorkId)]> = kernels_by_call.groups().collect();
    calls
        .into_par_iter()
        .map(|entries| {
            let kernels = entries.iter().map(|&(_, kernel)| kernel).collect();
            describe(finder.events_of_call(kernels, &earlier_records))
        })
        .collect()
}

/// Whether an operator of this name says something about the collective inside it. Serving engines
/// wrap collectives in operators of their own, such as `vllm::all_reduce`.
fn describes_collective(name: &str) -> bool {
    if Tag::CommunicationOp.fits(name) {
        return true;
    }
    Tag::EngineOp.fits(name)
        && CollectiveKind::from_name(name).is_some_and(CollectiveKind::is_synchronising)
}

/// The API call that launched a kernel, if it was recorded.
fn launch_of(trace: &Trace, links: &Links, kernel: WorkId) -> Option<Launch> {
    let launch = links.gpu.get(kernel).launch?;
    Some(trace.events.launches.get(launch))
}

/// Goes from communication kernels to the host events around their launches.
struct CallFinder<'a> {
    trace: &'a Trace,
    links: &'a Links,
    describes_collective: IdVec<NameId, bool>,
}

impl CallFinder<'_> {
    /// All communication kernels, by the event that stands for their call.
    fn kernels_by_call(&self) -> Lookup<Subject, WorkId> {
        Lookup::new(self.trace.events.gpu.ids().select(|kernel| {
            let link = self.links.gpu.get(kernel);
            if !link.is_communication || link.before_recording {
                return None;
            }
            Some((self.call_of(kernel), kernel))
        }))
    }

    /// The event that stands for a kernel's call: the innermost operator that describes the kernel,
    /// or else the kernel itself.
    fn call_of(&self, kernel: WorkId) -> Subject {
        // The kernels of a coalesced call each carry their own description, so they stay apart.
        let describes_itself = self.trace.events.gpu.get(kernel).comm.args.is_some();
        if !describes_itself && let Some(op) = self.describing_ops(kernel).next() {
            Subject::Op(op)
        } else {
            Subject::Gpu(kernel)
        }
    }

    /// The communication operators directly around a kernel's launch, innermost first, and then
    /// NCCL's annotation.
    fn describing_ops(&self, kernel: WorkId) -> impl Iterator<Item = OpId> {
        let lineage = self.links.tree.lineage(self.links.gpu.get(kernel).op);
        lineage
            .take_while(|&op| self.describes_collective[self.trace.op(op).name])
            .chain(self.nccl_annotation(kernel))
    }

    /// The annotation, such as `nccl:all_reduce`, in which a kernel was launched.
    fn nccl_annotation(&self, kernel: WorkId) -> Option<OpId> {
        let launch = self.links.gpu.get(kernel).launch?;
        let annotation = self.links.launches.get(launch).annotation?;
        let is_from_nccl = Tag::NcclRange.fits(self.trace.op_name(annotation));
        is_from_nccl.then_some(annotation)
    }

    /// The events of the call that ran `kernels`, of which there must be at least one.
    fn events_of_call(&self, kernels: Vec<WorkId>, records: &EarlierRecords) -> CollectiveEvents {
        let trace = self.trace;
        let first_kernel = trace.events.gpu.get(kernels[0]);
        let mut span = first_kernel.span;
        for &kernel in &kernels[1..] {
            span = span.hull(trace.events.gpu.get(kernel).span);
        }
        let launch = launch_of(trace, self.links, kernels[0]);
        let launched = launch.map_or(first_kernel.span.start, |launch| launch.span.start);

        let ops: Vec<OpId> = self.describing_ops(kernels[0]).collect();
        let has_arguments = first_kernel.comm.args.is_some()
            || ops.iter().any(|&op| trace.op(op).comm.args.is_some());
        let earlier_records = match launch {
            Some(launch) if !has_arguments => records.before(launch),
            _ => Vec::new(),
        };
        CollectiveEvents {
            ops,
            earlier_records,
            kernels,
            span,
            launched,
        }
    }
}

/// The `record_param_comms` operators that moved data but launched nothing themselves, as in a
/// batch of sends.
#[derive(Default)]
struct EarlierRecords {
    /// The key is the thread and the start of the next launch of a communication kernel.
    by_next_launch: Lookup<(ThreadId, i64), OpId>,
}

impl EarlierRecords {
    /// `kernels` are all communication kernels.
    fn new(trace: &Trace, links: &Links, kernels: impl Iterator<Item = WorkId>) -> Self {
        let launch_starts: Vec<(ThreadId, i64)> = kernels
            .filter_map(|kernel| launch_of(trace, links, kernel))
            .map(|launch| (launch.thread, launch.span.start))
            .collect();
        if launch_starts.is_empty() {
            return Self::default();
        }
        let launch_starts = Lookup::new(launch_starts);

        let records = trace.events.operators.select(|id| {
            let record = trace.op(id);
            let args = &trace.symbols.comms[record.comm.args?];
            // A group of one rank launches nothing, so no later kernel belongs to its records.
            let has_elements = args.in_elements.max(args.out_elements) > Some(0);
            if !has_elements || args.group_size == Some(1) {
                return None;
            }
            let next_launch = launch_starts.first_after(record.thread, record.span.start - 1)?;
            let launches_itself = next_launch <= record.span.end;
            if launches_itself {
                return None;
            }
            Some(((record.thread, next_launch), id))
        });
        Self {
            by_next_launch: Lookup::new(records),
        }
    }

    /// The records that belong to the kernel of `launch`, in order.
    fn before(&self, launch: Launch) -> Vec<OpId> {
        let key = (launch.thread, launch.span.start);
        self.by_next_launch.all(key).collect()
    }
}
