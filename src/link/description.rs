//! What a collective moved, and among whom, from the up to five events that describe it.

use crate::names::{CollectiveKind, Tag};
use crate::trace::{
    Arg, CommArgs, Dtype, GpuEvent, OpId, RankList, Signature, Trace, element_count,
};
use std::sync::Arc;

/// Of c10d's operators: `send(tensors, group, peer, tag)` and `alltoall_base_(output, input, group, splits, splits)`.
const PEER_SLOT: usize = 2;
const OUTPUT_SPLITS_SLOT: usize = 3;
const INPUT_SPLITS_SLOT: usize = 4;

/// What repeats from step to step, and so is stored once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    pub kind: CollectiveKind,
    pub dtype: Option<Dtype>,
    pub in_elements: Option<u64>,
    pub out_elements: Option<u64>,
    pub group_name: Option<Arc<str>>,
    pub group_size: Option<u64>,
    pub group_size_assumed: bool,
    pub group_ranks: Option<RankList>,
    /// The global rank at the other end of a send or receive.
    pub peer: Option<u64>,
    pub on_gpu: bool,
    /// It can end on one rank before it has begun on another.
    pub is_one_sided: bool,
}

impl Description {
    /// The message size as nccl-tests defines it.
    pub fn bytes(&self) -> Option<u64> {
        let times_group = |elements: Option<u64>| elements?.checked_mul(self.group_size?);
        let elements = match (self.kind, self.in_elements, self.out_elements) {
            (CollectiveKind::Barrier, ..) => return Some(0),
            (CollectiveKind::AllGather, input, None) => times_group(input),
            (CollectiveKind::ReduceScatter, None, output) => times_group(output),
            // Only the root holds the whole buffer; the other ranks record their own part.
            (CollectiveKind::Gather | CollectiveKind::Scatter, input, output) => times_group(
                [input, output]
                    .into_iter()
                    .flatten()
                    .filter(|&count| count > 0)
                    .min(),
            ),
            (_, input, output) => input.max(output),
        };
        elements?.checked_mul(self.dtype?.size()?)
    }
}

/// Of an uneven all-to-all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Splits {
    pub inputs: Option<Vec<u64>>,
    pub outputs: Option<Vec<u64>>,
}

#[derive(Default)]
pub(super) struct Described {
    pub what: Description,
    pub splits: Splits,
    pub sequence: Option<u64>,
    peer_in_group: Option<u64>,
}

impl Described {
    /// `ops` are innermost, and so most exact, first. `records` closed before the launch.
    pub fn by(trace: &Trace, kernel: Option<GpuEvent>, ops: &[OpId], records: &[OpId]) -> Self {
        let mut call = Self::default();
        call.what.on_gpu = kernel.is_some();
        call.what.is_one_sided =
            kernel.is_some_and(|kernel| Tag::OneSidedKernel.fits(trace.name(kernel.name)));
        call.take_batch(
            records
                .iter()
                .filter_map(|&op| Some(&*trace.symbols.comms[trace.op(op).comm.args?]))
                .collect(),
        );
        for comm in kernel
            .map(|kernel| kernel.comm)
            .into_iter()
            .chain(ops.iter().map(|&op| trace.op(op).comm))
        {
            comm.args
                .inspect(|&args| call.take_args(&trace.symbols.comms[args]));
            call.sequence = call
                .sequence
                .or_else(|| Some(comm.sequence?.as_number()? as u64));
        }
        if call.what.kind == CollectiveKind::Unknown {
            let by_op = ops
                .iter()
                .find_map(|&op| CollectiveKind::from_name(trace.op_name(op)));
            call.what.kind = by_op
                .or_else(|| CollectiveKind::from_bypass_kernel(trace.name(kernel?.name)))
                .unwrap_or_default();
        }
        for &op in ops {
            let name = trace.op_name(op);
            let signature = trace.op_signature(op);
            if !Tag::CollectiveRecord.fits(name) {
                call.take_shapes(name, signature);
            }
        }
        call.settle_group(trace);
        let point_to_point = ops
            .iter()
            .filter(|&&op| Tag::PointToPointCall.fits(trace.op_name(op)));
        let mut peers = point_to_point
            .filter_map(|&op| u64::try_from(trace.op_signature(op).int(PEER_SLOT)?).ok());
        call.settle_peer(peers.next());
        call
    }

    /// The size of a batch is that of its messages in the busier direction.
    fn take_batch(&mut self, batch: Vec<&CommArgs>) {
        let [first, _, ..] = batch[..] else {
            return batch.into_iter().for_each(|only| self.take_args(only));
        };
        let kind = |args: &CommArgs| {
            args.name
                .as_deref()
                .and_then(CollectiveKind::from_name)
                .unwrap_or_default()
        };
        let bytes = |is_wanted: &dyn Fn(CollectiveKind) -> bool,
                     elements: fn(&CommArgs) -> Option<u64>| {
            let mut wanted = batch.iter().filter(|args| is_wanted(kind(args)));
            wanted.try_fold(0_u64, |sum, args| {
                sum.checked_add(elements(args)?.checked_mul(args.dtype?.size()?)?)
            })
        };
        let in_elements_of_first = |bytes: Option<u64>| bytes?.checked_div(first.dtype?.size()?);
        let is_alike = batch
            .iter()
            .all(|args| kind(args) == kind(first) && args.peer == first.peer);
        if !is_alike && !batch.iter().all(|args| kind(args).is_point_to_point()) {
            return;
        }
        self.what.kind = if is_alike {
            kind(first)
        } else {
            CollectiveKind::SendRecv
        };
        self.what.in_elements = in_elements_of_first(bytes(
            &|kind| is_alike || kind == CollectiveKind::Send,
            |args| args.in_elements,
        ));
        self.what.out_elements = in_elements_of_first(bytes(
            &|kind| is_alike || kind == CollectiveKind::Recv,
            |args| args.out_elements,
        ));
        self.take_args(first);
    }

    fn take_args(&mut self, args: &CommArgs) {
        if self.what.kind == CollectiveKind::Unknown {
            self.what.kind = args
                .name
                .as_deref()
                .and_then(CollectiveKind::from_name)
                .unwrap_or(CollectiveKind::Unknown);
        }
        // A record with no sizes, such as a `wait`, calls its dtype Byte and its group one rank.
        if args
            .in_elements
            .max(args.out_elements)
            .is_some_and(|count| count > 0)
        {
            self.what.dtype = self.what.dtype.or(args.dtype);
            self.what.in_elements = self.what.in_elements.or(args.in_elements);
            self.what.out_elements = self.what.out_elements.or(args.out_elements);
        }
        self.splits.inputs = self.splits.inputs.take().or_else(|| args.in_splits.clone());
        self.splits.outputs = self
            .splits
            .outputs
            .take()
            .or_else(|| args.out_splits.clone());
        self.what.group_name = self
            .what
            .group_name
            .take()
            .or_else(|| args.group_name.clone());
        self.what.group_size = self.what.group_size.or(args.group_size);
        self.what.group_ranks = self
            .what
            .group_ranks
            .take()
            .or_else(|| args.group_ranks.clone());
        if self.what.kind.is_point_to_point() {
            self.what.peer = self.what.peer.or(args.peer);
            self.peer_in_group = self.peer_in_group.or(args.rank);
        }
    }

    fn take_shapes(&mut self, name: &str, signature: &Signature) {
        let elements = |slot: usize| match signature.args.get(slot)? {
            Arg::Tensor(tensor) => element_count(&tensor.dims),
            Arg::TensorList(list) if !list.is_empty() => list
                .iter()
                .try_fold(0_u64, |sum, dims| sum.checked_add(element_count(dims)?)),
            _ => None,
        };
        let output_first = Tag::ProcessGroupCall.fits(name)
            && matches!(
                self.what.kind,
                CollectiveKind::AllGather
                    | CollectiveKind::ReduceScatter
                    | CollectiveKind::AllToAll
                    | CollectiveKind::Gather
                    | CollectiveKind::Scatter
            );
        // Other libraries' operators may lead with a handle or a dummy of one element, and put either buffer first.
        let mut slots: Vec<usize> = (0..signature.args.len())
            .filter(|&slot| elements(slot).is_some())
            .collect();
        if slots.len() > 1 && elements(slots[0]) == Some(1) && !Tag::ProcessGroupCall.fits(name) {
            slots.remove(0);
        }
        let [first, second] = [0, 1].map(|index| slots.get(index).and_then(|&slot| elements(slot)));
        let (input, output) = match self.what.kind {
            _ if output_first => (elements(1), elements(0)),
            CollectiveKind::AllGather if second.is_some() && first != second => {
                (first.min(second), first.max(second))
            }
            CollectiveKind::ReduceScatter if second.is_some() && first != second => {
                (first.max(second), first.min(second))
            }
            _ => (first, None),
        };
        if input.or(output).is_some() {
            let buffer = slots.iter().find_map(|&slot| signature.tensor(slot));
            self.what.dtype = self.what.dtype.or(buffer.map(|tensor| tensor.dtype));
        }
        self.what.in_elements = self.what.in_elements.or(input);
        self.what.out_elements = self.what.out_elements.or(output);
        if Tag::UnevenAllToAll.fits(name) {
            let splits = |slot| {
                signature
                    .ints(slot)
                    .filter(|list| !list.is_empty())
                    .map(|list| list.iter().map(|&rows| rows as u64).collect())
            };
            self.splits.outputs = self
                .splits
                .outputs
                .take()
                .or_else(|| splits(OUTPUT_SPLITS_SLOT));
            self.splits.inputs = self
                .splits
                .inputs
                .take()
                .or_else(|| splits(INPUT_SPLITS_SLOT));
        }
    }

    /// A call names its peer within the group, which is the global rank only in the world.
    fn settle_peer(&mut self, named_by_call: Option<u64>) {
        self.what.peer = self.what.peer.or(match &self.what.group_ranks {
            Some(ranks) => self
                .peer_in_group
                .or(named_by_call)
                .and_then(|member| ranks.get(member)),
            None => named_by_call,
        });
    }

    fn settle_group(&mut self, trace: &Trace) {
        let metadata = &trace.metadata;
        let from_shapes = match (
            self.what.kind,
            self.what.in_elements,
            self.what.out_elements,
        ) {
            (CollectiveKind::AllGather, Some(part @ 1..), Some(whole))
            | (CollectiveKind::ReduceScatter, Some(whole), Some(part @ 1..))
                if whole % part == 0 =>
            {
                Some(whole / part)
            }
            (CollectiveKind::AllToAll, ..) => self
                .splits
                .inputs
                .as_ref()
                .map(|splits| splits.len() as u64),
            _ => None,
        };
        let named = metadata.group(self.what.group_name.as_deref());
        self.what.group_size = self
            .what
            .group_size
            .or(named.and_then(|group| group.size))
            .or(from_shapes);
        if self.what.group_size.is_none() && self.what.kind.is_point_to_point() {
            self.what.group_size = Some(2);
        } else if self.what.group_size.is_none() {
            let is_only_size = !metadata.groups.is_empty()
                && metadata
                    .groups
                    .iter()
                    .all(|group| group.size == metadata.world_size);
            self.what.group_size = metadata.world_size;
            self.what.group_size_assumed = self.what.group_size.is_some() && !is_only_size;
        }
        if self.what.group_ranks.is_none() {
            self.what.group_ranks = named.and_then(|group| group.ranks.clone());
        }
        if !matches!(
            self.what.kind,
            CollectiveKind::AllGather
                | CollectiveKind::ReduceScatter
                | CollectiveKind::AllToAll
                | CollectiveKind::Gather
                | CollectiveKind::Scatter
                | CollectiveKind::SendRecv
                | CollectiveKind::Unknown
        ) {
            self.what.out_elements = self.what.out_elements.or(self.what.in_elements);
        }
    }
}
