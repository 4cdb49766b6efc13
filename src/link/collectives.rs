//! Rebuilds each collective once, from the up to five events that describe it.

use super::Links;
use super::communication::{CollectiveKind as Kind, is_communication_op};
use crate::trace::{Arg, CommArgs, Dtype, FastIndexMap, Id, OpId, Signature, Span, Trace, element_count};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Collective {
    pub kind: Kind,
    pub dtype: Option<Dtype>,
    pub in_elements: Option<u64>,
    pub out_elements: Option<u64>,
    pub in_splits: Option<Vec<u64>>,
    pub out_splits: Option<Vec<u64>>,
    pub group_name: Option<Arc<str>>,
    pub group_size: Option<u64>,
    pub group_size_assumed: bool,
    pub group_ranks: Option<Arc<[u64]>>,
    /// The global rank at the other end of a send or receive.
    pub peer: Option<u64>,
    pub sequence: Option<u64>,
    /// Of its kernels or, for Gloo, of its range on the host.
    pub span: Span,
    pub launched: i64,
    /// The host events that describe it.
    pub ops: Vec<OpId>,
    /// Indices of its GPU events; none for Gloo.
    pub kernels: Vec<usize>,
}

impl Collective {
    /// The message size as nccl-tests defines it.
    pub fn bytes(&self) -> Option<u64> {
        let times_group = |elements: Option<u64>| elements?.checked_mul(self.group_size?);
        let elements = match (self.kind, self.in_elements, self.out_elements) {
            (Kind::Barrier, ..) => return Some(0),
            (Kind::AllGather, input, None) => times_group(input),
            (Kind::ReduceScatter, None, output) => times_group(output),
            // Only the root holds the whole buffer; the other ranks record their own part.
            (Kind::Gather | Kind::Scatter, input, output) => {
                times_group([input, output].into_iter().flatten().filter(|&count| count > 0).min())
            }
            (_, input, output) => input.max(output),
        };
        elements?.checked_mul(self.dtype?.size()?)
    }

    fn take_args(&mut self, args: &CommArgs, groups: &mut RankLists) {
        if self.kind == Kind::Unknown {
            self.kind = args.name.as_deref().and_then(Kind::from_name).unwrap_or(Kind::Unknown);
        }
        // A record with no sizes, such as a `wait`, calls its dtype Byte and its group one rank.
        if args.in_elements.max(args.out_elements).is_some_and(|count| count > 0) {
            self.dtype = self.dtype.or(args.dtype);
            self.in_elements = self.in_elements.or(args.in_elements);
            self.out_elements = self.out_elements.or(args.out_elements);
        }
        self.in_splits = self.in_splits.take().or_else(|| args.in_splits.clone());
        self.out_splits = self.out_splits.take().or_else(|| args.out_splits.clone());
        self.group_name = self.group_name.take().or_else(|| args.group_name.as_deref().map(Arc::from));
        self.group_size = self.group_size.or(args.group_size);
        self.group_ranks =
            self.group_ranks.take().or_else(|| args.group_ranks.as_deref().map(|ranks| groups.shared(ranks)));
        self.sequence = self.sequence.or(args.sequence);
        if self.kind.is_point_to_point() {
            let in_group = || self.group_ranks.as_ref()?.get(args.rank? as usize).copied();
            self.peer = self.peer.or(args.peer).or_else(in_group);
        }
    }

    fn take_shapes(&mut self, name: &str, signature: &Signature) {
        let elements = |slot: usize| match signature.args.get(slot)? {
            Arg::Tensor(tensor) => element_count(&tensor.dims),
            Arg::TensorList(list) if !list.is_empty() => {
                list.iter().try_fold(0_u64, |sum, dims| sum.checked_add(element_count(dims)?))
            }
            _ => None,
        };
        let output_first = name.starts_with("c10d::")
            && matches!(
                self.kind,
                Kind::AllGather | Kind::ReduceScatter | Kind::AllToAll | Kind::Gather | Kind::Scatter
            );
        // vLLM's and SGLang's operators lead with a handle.
        let first = (0..signature.args.len()).find(|&slot| elements(slot).is_some()).unwrap_or(0);
        let (input, output) = if output_first { (elements(1), elements(0)) } else { (elements(first), None) };
        if input.or(output).is_some() {
            self.dtype = self.dtype.or(signature.tensors().next().map(|tensor| tensor.dtype));
        }
        self.in_elements = self.in_elements.or(input);
        self.out_elements = self.out_elements.or(output);
        if name == "c10d::alltoall_base_" {
            let splits = |slot| {
                signature
                    .ints(slot)
                    .filter(|list| !list.is_empty())
                    .map(|list| list.iter().map(|&rows| rows as u64).collect())
            };
            self.out_splits = self.out_splits.take().or_else(|| splits(3));
            self.in_splits = self.in_splits.take().or_else(|| splits(4));
        }
    }

    fn settle_group(&mut self, trace: &Trace, groups: &mut RankLists) {
        let metadata = &trace.metadata;
        let from_shapes = match (self.kind, self.in_elements, self.out_elements) {
            (Kind::AllGather, Some(part @ 1..), Some(whole)) | (Kind::ReduceScatter, Some(whole), Some(part @ 1..))
                if whole % part == 0 =>
            {
                Some(whole / part)
            }
            (Kind::AllToAll, ..) => self.in_splits.as_ref().map(|splits| splits.len() as u64),
            _ => None,
        };
        let named = metadata.groups.iter().find(|group| Some(&*group.name) == self.group_name.as_deref());
        self.group_size = self.group_size.or(named.and_then(|group| group.size)).or(from_shapes);
        if self.group_size.is_none() && self.kind.is_point_to_point() {
            self.group_size = Some(2);
        } else if self.group_size.is_none() {
            let is_only_size =
                !metadata.groups.is_empty() && metadata.groups.iter().all(|group| group.size == metadata.world_size);
            self.group_size = metadata.world_size;
            self.group_size_assumed = self.group_size.is_some() && !is_only_size;
        }
        if self.group_ranks.is_none() {
            self.group_ranks = named.and_then(|group| group.ranks.as_deref()).map(|ranks| groups.shared(ranks));
        }
        if !matches!(
            self.kind,
            Kind::AllGather | Kind::ReduceScatter | Kind::AllToAll | Kind::Gather | Kind::Scatter | Kind::Unknown
        ) {
            self.out_elements = self.out_elements.or(self.in_elements);
        }
    }
}

/// Every call of a group shares one list of its ranks.
#[derive(Default)]
struct RankLists(rustc_hash::FxHashSet<Arc<[u64]>>);

impl RankLists {
    fn shared(&mut self, ranks: &[u64]) -> Arc<[u64]> {
        self.0.get(ranks).cloned().unwrap_or_else(|| {
            let list: Arc<[u64]> = ranks.into();
            self.0.insert(Arc::clone(&list));
            list
        })
    }
}

/// The events of one collective, innermost and so most exact first.
struct Evidence {
    ops: Vec<OpId>,
    kernels: Vec<usize>,
    span: Span,
    launched: i64,
}

/// In order of time. `is_communication` has an entry for each GPU event.
pub(crate) fn collectives(trace: &Trace, links: &Links, is_communication: &[bool]) -> Vec<Collective> {
    let mut groups = RankLists::default();
    let evidence = on_gpu(trace, links, is_communication).chain(on_host(trace, links));
    let mut found: Vec<Collective> = evidence.map(|evidence| describe(trace, evidence, &mut groups)).collect();
    found.sort_by_key(|collective| collective.span);
    found
}

fn on_gpu(trace: &Trace, links: &Links, is_communication: &[bool]) -> impl Iterator<Item = Evidence> {
    let describes = trace.by_name(|name| {
        is_communication_op(name)
            || (name.starts_with("vllm::") || name.starts_with("sglang::"))
                && Kind::from_name(name).is_some_and(Kind::is_synchronising)
    });
    let mut calls: FastIndexMap<Result<OpId, usize>, Evidence> = FastIndexMap::default();
    for (index, (event, link)) in trace.events.gpu.iter().zip(&links.gpu).enumerate() {
        if !is_communication[index] || link.before_recording {
            continue;
        }
        let mut ops: Vec<OpId> = links.lineage(link.op).take_while(|&op| describes[trace.op(op).name]).collect();
        let range = link.launch.and_then(|launch| links.launch_annotation[launch]);
        ops.extend(range.filter(|&range| trace.op_name(range).starts_with("nccl:")));
        let launched = link.launch.map_or(event.span.start, |launch| trace.events.launches[launch.index()].span.start);
        // A coalesced call's kernels each carry their own description, so they stay apart.
        let key = ops.first().copied().filter(|_| event.comm.is_none()).ok_or(index);
        let call = calls.entry(key).or_insert(Evidence { ops, kernels: Vec::new(), span: event.span, launched });
        call.kernels.push(index);
        call.span = call.span.hull(event.span);
    }
    calls.into_values()
}

/// Gloo runs each call on a worker thread, in the order of the calls, and launches no kernel.
fn on_host(trace: &Trace, links: &Links) -> Vec<Evidence> {
    /// Workers take calls from one queue, so a range's call is among the latest few.
    const QUEUE_DEPTH: usize = 256;
    let ranges: Vec<OpId> =
        links.annotations.iter().copied().filter(|&range| trace.op_name(range).starts_with("gloo:")).collect();
    if ranges.is_empty() {
        return Vec::new();
    }
    let is_call = trace.by_name(|name| name.starts_with("c10d::") && Kind::from_name(name).is_some());
    let is_nccl = |op: OpId| {
        links.children(op).any(|child| trace.op_name(child) == "record_param_comms") && !trace.events.gpu.is_empty()
    };
    let mut calls = links.order.iter().copied().filter(|&op| is_call[trace.op(op).name] && !is_nccl(op)).peekable();
    let mut queue: Vec<OpId> = Vec::new();
    let pair = |range: OpId| {
        let span = trace.op(range).span;
        queue.extend(std::iter::from_fn(|| calls.next_if(|&call| trace.op(call).span.start <= span.start)));
        queue.drain(..queue.len().saturating_sub(QUEUE_DEPTH));
        let call = queue.iter().position(|&call| runs_as(trace, call, range)).map(|index| queue.remove(index));
        let launched = call.map_or(span.start, |call| trace.op(call).span.start);
        Evidence { ops: call.into_iter().chain([range]).collect(), kernels: Vec::new(), span, launched }
    };
    ranges.into_iter().map(pair).collect()
}

fn runs_as(trace: &Trace, call: OpId, range: OpId) -> bool {
    let kinds = (Kind::from_name(trace.op_name(call)), Kind::from_name(trace.op_name(range)));
    let args = &trace.op_signature(call).args;
    let holds = |dims: &Vec<u64>| {
        args.iter().take(2).any(|arg| match arg {
            Arg::Tensor(tensor) => element_count(&tensor.dims) == element_count(dims),
            Arg::TensorList(list) => list.is_empty() || list.contains(dims),
            _ => kinds.0 == Some(Kind::ReduceScatter),
        })
    };
    let same_size = trace.op_signature(range).tensor(0).is_none_or(|tensor| args.is_empty() || holds(&tensor.dims));
    same_size && (kinds.0 == kinds.1 || kinds == (Some(Kind::ReduceScatter), Some(Kind::AllReduce)))
}

fn describe(trace: &Trace, evidence: Evidence, groups: &mut RankLists) -> Collective {
    let Evidence { ops, kernels, span, launched } = evidence;
    let mut call = Collective {
        kind: Kind::Unknown,
        dtype: None,
        in_elements: None,
        out_elements: None,
        in_splits: None,
        out_splits: None,
        group_name: None,
        group_size: None,
        group_size_assumed: false,
        group_ranks: None,
        peer: None,
        sequence: None,
        span,
        launched,
        ops: Vec::new(),
        kernels: Vec::new(),
    };
    let kernel = kernels.first().map(|&index| &trace.events.gpu[index]);
    for args in kernel.and_then(|kernel| kernel.comm).into_iter().chain(ops.iter().filter_map(|&op| trace.op(op).comm))
    {
        call.take_args(&trace.symbols.comms[args], groups);
    }
    if call.kind == Kind::Unknown {
        let by_op = ops.iter().find_map(|&op| Kind::from_name(trace.op_name(op)));
        call.kind = by_op.or_else(|| Kind::from_bypass_kernel(trace.name(kernel?.name))).unwrap_or(Kind::Unknown);
    }
    for &op in &ops {
        let (name, signature) = (trace.op_name(op), trace.op_signature(op));
        if name != "record_param_comms" {
            call.take_shapes(name, signature);
        }
        // The call names its peer within the group, which is the global rank only in the world.
        if matches!(name, "c10d::send" | "c10d::recv_") && call.peer.is_none() {
            let in_group = signature.int(2).and_then(|rank| u64::try_from(rank).ok());
            call.peer = in_group.and_then(|rank| {
                call.group_ranks.as_ref().map_or(Some(rank), |ranks| ranks.get(rank as usize).copied())
            });
        }
    }
    call.settle_group(trace, groups);
    Collective { ops, kernels, ..call }
}
