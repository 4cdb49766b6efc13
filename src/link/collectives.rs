//! Finds each collective once, with the events that belong to it.

use super::Links;
use super::description::{Described, Description, Splits};
use super::start_up::{Pace, mark_slow_first_calls};
use crate::names::{CollectiveKind, Tag};
use crate::parallel::Memo;
use crate::trace::{Arg, Lookup, OpId, Span, Subject, ThreadId, Trace, WorkId, element_count};
use rayon::prelude::*;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Collective {
    pub what: Arc<Description>,
    pub splits: Option<Box<Splits>>,
    pub sequence: Option<u64>,
    /// Of its kernels or, for Gloo, of its range on the host.
    pub span: Span,
    pub launched: i64,
    pub pace: Pace,
    /// Its kernels, of which Gloo has none, and then the host events that describe it.
    pub events: Box<[Subject]>,
}

impl Collective {
    pub fn first_kernel(&self) -> Option<WorkId> {
        self.events.first()?.gpu()
    }
}

/// The events of one collective, innermost first.
struct Evidence {
    ops: Vec<OpId>,
    /// Those that closed before the launch.
    records: Vec<OpId>,
    kernels: Vec<WorkId>,
    span: Span,
    launched: i64,
}

/// In order of time.
pub(crate) fn collectives(trace: &Trace, links: &Links) -> Vec<Collective> {
    let known = Memo::new();
    let describe = |Evidence {
                        ops,
                        records,
                        kernels,
                        span,
                        launched,
                    }: Evidence| {
        let kernel = kernels.first().map(|&kernel| trace.events.gpu.get(kernel));
        let Described {
            what,
            splits,
            sequence,
            ..
        } = Described::by(trace, kernel, &ops, &records);
        Collective {
            what: known.get(what, |what| Arc::new(what.clone())),
            splits: (splits != Splits::default()).then(|| Box::new(splits)),
            sequence,
            span,
            launched,
            pace: Pace::Steady,
            events: kernels
                .into_iter()
                .map(Subject::Gpu)
                .chain(ops.into_iter().map(Subject::Op))
                .collect(),
        }
    };
    let mut found = on_gpu(trace, links, describe);
    found.par_extend(on_host(trace, links).into_par_iter().map(describe));
    found.par_sort_unstable_by(|a, b| (a.span, &a.events).cmp(&(b.span, &b.events)));
    mark_slow_first_calls(&mut found, &links.steps);
    found
}

fn on_gpu(
    trace: &Trace,
    links: &Links,
    describe: impl Fn(Evidence) -> Collective + Sync,
) -> Vec<Collective> {
    let gpu = &trace.events.gpu;
    let describes = trace.by_name(|name| {
        Tag::CommunicationOp.fits(name)
            || Tag::EngineOp.fits(name)
                && CollectiveKind::from_name(name).is_some_and(CollectiveKind::is_synchronising)
    });
    let ops = |kernel: WorkId| {
        let link = links.gpu.get(kernel);
        let range = link
            .launch
            .and_then(|launch| links.launches.get(launch).annotation);
        let ops = links
            .tree
            .lineage(link.op)
            .take_while(|&op| describes[trace.op(op).name]);
        ops.chain(range.filter(|&range| Tag::NcclRange.fits(trace.op_name(range))))
    };
    let by_call = Lookup::new(gpu.ids().select(|kernel| {
        Some(links.gpu.get(kernel))
            .filter(|link| link.is_communication && !link.before_recording)?;
        // A coalesced call's kernels each carry their own description, so they stay apart.
        let op = ops(kernel)
            .next()
            .filter(|_| gpu.get(kernel).comm.args.is_none());
        Some((op.map_or(Subject::Gpu(kernel), Subject::Op), kernel))
    }));
    let closed_records = ClosedRecords::new(
        trace,
        links,
        by_call.entries().iter().map(|&(_, kernel)| kernel),
    );
    let groups: Vec<&[(Subject, WorkId)]> = by_call.groups().collect();
    let evidence = |group: &[(Subject, WorkId)]| {
        let first = group[0].1;
        let kernels = group.iter().map(|&(_, kernel)| kernel);
        let span = kernels.clone().fold(gpu.get(first).span, |span, kernel| {
            span.hull(gpu.get(kernel).span)
        });
        let launch = links
            .gpu
            .get(first)
            .launch
            .map(|launch| trace.events.launches.get(launch).span);
        let launched = launch.unwrap_or(gpu.get(first).span).start;
        let ops: Vec<OpId> = ops(first).collect();
        let is_described = gpu.get(first).comm.args.is_some()
            || ops.iter().any(|&op| trace.op(op).comm.args.is_some());
        let records = if is_described {
            Vec::new()
        } else {
            closed_records.before(trace, links, first)
        };
        Evidence {
            ops,
            records,
            kernels: kernels.collect(),
            span,
            launched,
        }
    };
    groups
        .into_par_iter()
        .map(evidence)
        .map(&describe)
        .collect()
}

/// The records that moved data and launched nothing themselves, as in a batch of sends. The next
/// communication kernel that their thread launches is theirs.
struct ClosedRecords {
    /// By the thread and the start of that launch.
    records: Lookup<(ThreadId, i64), OpId>,
}

impl ClosedRecords {
    fn new(trace: &Trace, links: &Links, kernels: impl Iterator<Item = WorkId>) -> Self {
        let launches = kernels
            .filter_map(|kernel| links.gpu.get(kernel).launch)
            .map(|id| trace.events.launches.get(id));
        let launches = Lookup::new(
            launches
                .map(|launch| (launch.thread, launch.span.start))
                .collect(),
        );
        let if_closed = |id: OpId| {
            let op = trace.op(id);
            let args = &trace.symbols.comms[op.comm.args?];
            let next_launch = launches.first_after(op.thread, op.span.start - 1)?;
            // A group of one rank launches nothing.
            let moves_data =
                args.in_elements.max(args.out_elements) > Some(0) && args.group_size != Some(1);
            (moves_data && next_launch > op.span.end).then_some(((op.thread, next_launch), id))
        };
        let records = if launches.entries().is_empty() {
            Vec::new()
        } else {
            trace.events.operators.select(if_closed)
        };
        Self {
            records: Lookup::new(records),
        }
    }

    fn before(&self, trace: &Trace, links: &Links, kernel: WorkId) -> Vec<OpId> {
        let Some(launch) = links
            .gpu
            .get(kernel)
            .launch
            .map(|id| trace.events.launches.get(id))
        else {
            return Vec::new();
        };
        self.records
            .all((launch.thread, launch.span.start))
            .collect()
    }
}

/// Gloo runs each call on a worker thread, in the order of the calls, and launches no kernel.
fn on_host(trace: &Trace, links: &Links) -> Vec<Evidence> {
    /// Workers take calls from one queue, so a range's call is among the latest few.
    const QUEUE_DEPTH: usize = 256;
    let ranges = trace
        .events
        .annotations
        .select(|range| Tag::GlooRange.fits(trace.op_name(range)).then_some(range));
    if ranges.is_empty() {
        return Vec::new();
    }
    let is_call = trace.by_name(|name| {
        Tag::ProcessGroupCall.fits(name) && CollectiveKind::from_name(name).is_some()
    });
    let is_nccl = |op: OpId| {
        links
            .tree
            .children(op)
            .any(|child| Tag::CollectiveRecord.fits(trace.op_name(child)))
            && !trace.events.gpu.is_empty()
    };
    let calls = trace
        .events
        .operators
        .select(|op| (is_call[trace.op(op).name] && !is_nccl(op)).then_some(op));
    let mut calls = calls.into_iter().peekable();
    let mut queue: Vec<OpId> = Vec::new();
    let pair = |range: OpId| {
        let span = trace.op(range).span;
        queue.extend(std::iter::from_fn(|| {
            calls.next_if(|&call| trace.op(call).span.start <= span.start)
        }));
        queue.drain(..queue.len().saturating_sub(QUEUE_DEPTH));
        let call = queue
            .iter()
            .position(|&call| runs_as(trace, call, range))
            .map(|index| queue.remove(index));
        let launched = call.map_or(span.start, |call| trace.op(call).span.start);
        // A send's range stays open until it is waited for, however much its thread does in between.
        let posted = call
            .filter(|_| {
                CollectiveKind::from_name(trace.op_name(range)) == Some(CollectiveKind::Send)
            })
            .filter(|&call| {
                let (_, later) = trace
                    .events
                    .operators
                    .partition(|op| trace.op(op).span.start < trace.op(call).span.end);
                later
                    .iter()
                    .next()
                    .is_some_and(|next| trace.op(next).span.start < span.end)
            });
        let span = posted.map_or(span, |call| Span {
            end: trace.op(call).span.end.max(span.start),
            ..span
        });
        Evidence {
            ops: call.into_iter().chain([range]).collect(),
            records: Vec::new(),
            kernels: Vec::new(),
            span,
            launched,
        }
    };
    ranges.into_iter().map(pair).collect()
}

fn runs_as(trace: &Trace, call: OpId, range: OpId) -> bool {
    let kinds = (
        CollectiveKind::from_name(trace.op_name(call)),
        CollectiveKind::from_name(trace.op_name(range)),
    );
    let args = &trace.op_signature(call).args;
    let holds = |dims: &[u64]| {
        args.iter().take(2).any(|arg| match arg {
            Arg::Tensor(tensor) => element_count(&tensor.dims) == element_count(dims),
            Arg::TensorList(list) => list.is_empty() || list.iter().any(|member| member == dims),
            _ => kinds.0 == Some(CollectiveKind::ReduceScatter),
        })
    };
    let same_size = trace
        .op_signature(range)
        .tensor(0)
        .is_none_or(|tensor| args.is_empty() || holds(&tensor.dims));
    same_size
        && (kinds.0 == kinds.1
            || kinds
                == (
                    Some(CollectiveKind::ReduceScatter),
                    Some(CollectiveKind::AllReduce),
                ))
}
