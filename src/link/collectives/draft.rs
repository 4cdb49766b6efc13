//! Reads what a collective moved, and among which ranks, out of the events that describe it.
//!
//! Up to five events describe one collective, and which of them exist depends on PyTorch's version
//! and on the profiler's options. They are read from the most exact to the least, and each fills in
//! only the facts that are still unknown:
//!
//! 1. The arguments of the kernel and of `record_param_comms`: kind, sizes, dtype and group.
//! 2. The names of the operators around the launch, or of the kernel: the kind.
//! 3. The shapes of those operators' inputs: sizes and dtype.
//! 4. The trace's metadata: the size and the ranks of the group.
//!
//! For example, `c10d::_allgather_base_` with inputs of shapes `[8000]` and `[1000]`, and nothing
//! else, is an all-gather from 1,000 elements to 8,000. Its group must have 8 ranks.

use super::description::{Description, Splits};
use crate::names::{CollectiveKind, Tag};
use crate::trace::{Arg, Comm, CommArgs, GpuEvent, OpId, Signature, Trace, element_count};

/// The position of `peer` in c10d's `send(tensors, group, peer, tag)` and its `recv_`.
const PEER_SLOT: usize = 2;
/// The positions of the splits in c10d's `alltoall_base_(output, input, group, splits, splits)`.
const OUTPUT_SPLITS_SLOT: usize = 3;
const INPUT_SPLITS_SLOT: usize = 4;

/// The facts about one collective, while they are being collected.
#[derive(Default)]
pub(super) struct Draft {
    pub description: Description,
    pub splits: Splits,
    /// The call's number within its process group.
    pub sequence: Option<u64>,
    /// The other end of a send or a receive, counted within the group.
    peer_in_group: Option<u64>,
}

impl Draft {
    /// Reads all events of one collective. `ops` are the operators around the launch, with the
    /// innermost and most exact first. `earlier_records` ended before the launch.
    pub fn from_events(
        trace: &Trace,
        kernel: Option<GpuEvent>,
        ops: &[OpId],
        earlier_records: &[OpId],
    ) -> Self {
        let mut draft = Self::default();
        draft.read_earlier_records(trace, earlier_records);
        if let Some(kernel) = kernel {
            draft.description.on_gpu = true;
            draft.description.is_one_sided = Tag::OneSidedKernel.fits(trace.name(kernel.name));
            draft.read_event(trace, kernel.comm);
        }
        for &op in ops {
            draft.read_event(trace, trace.op(op).comm);
        }

        if draft.description.kind == CollectiveKind::Unknown {
            draft.description.kind = kind_from_names(trace, kernel, ops).unwrap_or_default();
        }
        for &op in ops {
            let name = trace.op_name(op);
            if !Tag::CollectiveRecord.fits(name) {
                draft.read_shapes(name, trace.op_signature(op));
            }
        }

        draft.complete_group(trace);
        draft.complete_peer(peer_argument(trace, ops));
        if has_output_like_input(draft.description.kind) {
            fill(
                &mut draft.description.out_elements,
                &draft.description.in_elements,
            );
        }
        draft
    }

    fn read_earlier_records(&mut self, trace: &Trace, records: &[OpId]) {
        let mut messages: Vec<&CommArgs> = Vec::new();
        for &record in records {
            if let Some(args) = trace.op(record).comm.args {
                messages.push(&trace.symbols.comms[args]);
            }
        }
        match messages[..] {
            [] => {}
            [only] => self.read_arguments(only),
            _ => self.read_message_batch(&messages),
        }
    }

    /// Reads the records of two or more messages that one kernel carried.
    ///
    /// Messages of one kind and one peer add up. A mix of sends and receives gets what it sends as
    /// its input, and what it receives as its output, so its size is that of the busier direction.
    /// Any other mix is not understood, and tells nothing.
    fn read_message_batch(&mut self, messages: &[&CommArgs]) {
        let first = messages[0];
        let are_alike = messages
            .iter()
            .all(|message| kind_of(message) == kind_of(first) && message.peer == first.peer);
        let are_point_to_point = messages
            .iter()
            .all(|message| kind_of(message).is_point_to_point());
        if are_alike {
            self.description.kind = kind_of(first);
        } else if are_point_to_point {
            self.description.kind = CollectiveKind::SendRecv;
        } else {
            return;
        }

        let sent = messages
            .iter()
            .filter(|message| are_alike || kind_of(message) == CollectiveKind::Send)
            .map(|message| message_bytes(message, message.in_elements));
        let received = messages
            .iter()
            .filter(|message| are_alike || kind_of(message) == CollectiveKind::Recv)
            .map(|message| message_bytes(message, message.out_elements));
        self.description.in_elements = total_in_dtype_of(first, sent);
        self.description.out_elements = total_in_dtype_of(first, received);
        self.read_arguments(first);
    }

    /// Reads what one kernel or operator recorded about its collective.
    fn read_event(&mut self, trace: &Trace, comm: Comm) {
        if let Some(args) = comm.args {
            self.read_arguments(&trace.symbols.comms[args]);
        }
        if self.sequence.is_none()
            && let Some(label) = comm.sequence
        {
            self.sequence = label.as_number().map(|number| number as u64);
        }
    }

    fn read_arguments(&mut self, args: &CommArgs) {
        let description = &mut self.description;
        if description.kind == CollectiveKind::Unknown {
            description.kind = kind_of(args);
        }
        // A record with no sizes, such as a `wait`, calls its dtype Byte and its group one rank.
        if args.in_elements.max(args.out_elements) > Some(0) {
            fill(&mut description.dtype, &args.dtype);
            fill(&mut description.in_elements, &args.in_elements);
            fill(&mut description.out_elements, &args.out_elements);
        }
        fill(&mut description.message_bytes, &args.message_bytes);
        fill(&mut self.splits.inputs, &args.in_splits);
        fill(&mut self.splits.outputs, &args.out_splits);
        fill(&mut description.group_name, &args.group_name);
        fill(&mut description.group_size, &args.group_size);
        fill(&mut description.group_ranks, &args.group_ranks);
        if description.kind.is_point_to_point() {
            fill(&mut description.peer, &args.peer);
            fill(&mut self.peer_in_group, &args.peer_in_group);
        }
    }

    /// Reads the sizes and the dtype from the recorded inputs of an operator called `name`.
    fn read_shapes(&mut self, name: &str, signature: &Signature) {
        let is_c10d_call = Tag::ProcessGroupCall.fits(name);
        let slots = buffer_slots(signature, is_c10d_call);
        let buffers = if is_c10d_call && takes_output_first(self.description.kind) {
            BufferSizes {
                input: elements_in_slot(signature, 1),
                output: elements_in_slot(signature, 0),
            }
        } else {
            BufferSizes::guess(self.description.kind, signature, &slots)
        };

        if buffers.input.is_some() || buffers.output.is_some() {
            let first_tensor = slots.iter().find_map(|&slot| signature.tensor(slot));
            let dtype = first_tensor.map(|tensor| tensor.dtype);
            fill(&mut self.description.dtype, &dtype);
        }
        fill(&mut self.description.in_elements, &buffers.input);
        fill(&mut self.description.out_elements, &buffers.output);

        if Tag::UnevenAllToAll.fits(name) {
            let outputs = splits_in_slot(signature, OUTPUT_SPLITS_SLOT);
            let inputs = splits_in_slot(signature, INPUT_SPLITS_SLOT);
            fill(&mut self.splits.outputs, &outputs);
            fill(&mut self.splits.inputs, &inputs);
        }
    }

    /// Fills in the group's size and ranks where no event gave them.
    fn complete_group(&mut self, trace: &Trace) {
        let metadata = &trace.metadata;
        if let Some(group) = metadata.group(self.description.group_name.as_deref()) {
            fill(&mut self.description.group_size, &group.size);
            fill(&mut self.description.group_ranks, &group.ranks);
        }
        if self.description.group_size.is_some() {
            return;
        }

        if let Some(size) = self.group_size_from_shapes() {
            self.description.group_size = Some(size);
        } else if self.description.kind.is_point_to_point() {
            self.description.group_size = Some(2);
        } else if let Some(world_size) = metadata.world_size {
            // The world's size is no mere guess if every group of the job has that size.
            let groups = &metadata.groups;
            let is_only_size =
                !groups.is_empty() && groups.iter().all(|group| group.size == Some(world_size));
            self.description.group_size = Some(world_size);
            self.description.group_size_assumed = !is_only_size;
        }
    }

    /// The number of ranks that follows from the buffers: one part, or one split, for each rank.
    fn group_size_from_shapes(&self) -> Option<u64> {
        let description = &self.description;
        match description.kind {
            CollectiveKind::AllGather => {
                exact_ratio(description.out_elements?, description.in_elements?)
            }
            CollectiveKind::ReduceScatter => {
                exact_ratio(description.in_elements?, description.out_elements?)
            }
            CollectiveKind::AllToAll => Some(self.splits.inputs.as_ref()?.len() as u64),
            _ => None,
        }
    }

    /// Fills in the global rank of the peer. A call names its peer by the rank within the group,
    /// which is the global rank only if the group is the world.
    fn complete_peer(&mut self, peer_argument: Option<u64>) {
        if self.description.peer.is_some() {
            return;
        }
        self.description.peer = match &self.description.group_ranks {
            Some(global_ranks) => {
                let peer_in_group = self.peer_in_group.or(peer_argument);
                peer_in_group.and_then(|member| global_ranks.get(member))
            }
            None => peer_argument,
        };
    }
}

/// Sets a fact that is still unknown. A known fact came from a more exact event, and stays.
fn fill<T: Clone>(fact: &mut Option<T>, value: &Option<T>) {
    if fact.is_none() {
        fact.clone_from(value);
    }
}

/// The kind of collective that a record names.
fn kind_of(args: &CommArgs) -> CollectiveKind {
    let kind = args.name.as_deref().and_then(CollectiveKind::from_name);
    kind.unwrap_or(CollectiveKind::Unknown)
}

/// The kind that the innermost telling operator names, or else the kind that the kernel names.
fn kind_from_names(
    trace: &Trace,
    kernel: Option<GpuEvent>,
    ops: &[OpId],
) -> Option<CollectiveKind> {
    for &op in ops {
        if let Some(kind) = CollectiveKind::from_name(trace.op_name(op)) {
            return Some(kind);
        }
    }
    CollectiveKind::from_bypass_kernel(trace.name(kernel?.name))
}

/// Whether c10d's operator for this kind takes the output buffer first, and the input second.
fn takes_output_first(kind: CollectiveKind) -> bool {
    use CollectiveKind::{AllGather, AllToAll, Gather, ReduceScatter, Scatter};
    matches!(
        kind,
        AllGather | ReduceScatter | AllToAll | Gather | Scatter
    )
}

/// Whether this kind has one buffer, so that its output is as large as its input.
fn has_output_like_input(kind: CollectiveKind) -> bool {
    use CollectiveKind::{AllReduce, Barrier, Broadcast, Recv, Reduce, Send};
    matches!(kind, AllReduce | Broadcast | Reduce | Send | Recv | Barrier)
}

/// The `peer` argument of the innermost send or receive that recorded a valid one.
fn peer_argument(trace: &Trace, ops: &[OpId]) -> Option<u64> {
    ops.iter()
        .filter(|&&op| Tag::PointToPointCall.fits(trace.op_name(op)))
        .filter_map(|&op| trace.op_signature(op).int(PEER_SLOT))
        // A negative number names no rank.
        .find_map(|peer| u64::try_from(peer).ok())
}

/// The size of one of a message's buffers, which has `elements` elements.
fn message_bytes(message: &CommArgs, elements: Option<u64>) -> Option<u64> {
    elements?.checked_mul(message.dtype?.size()?)
}

/// Adds up sizes in bytes, and gives the total in elements of `message`'s dtype. The messages of a
/// batch may differ in dtype. If any size is unknown, so is the total.
fn total_in_dtype_of(message: &CommArgs, sizes: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    let mut total_bytes: u64 = 0;
    for bytes in sizes {
        total_bytes = total_bytes.checked_add(bytes?)?;
    }
    total_bytes.checked_div(message.dtype?.size()?)
}

/// `whole / part`, if that division leaves no remainder.
fn exact_ratio(whole: u64, part: u64) -> Option<u64> {
    if part == 0 || !whole.is_multiple_of(part) {
        return None;
    }
    Some(whole / part)
}

/// The number of elements in a collective's input and output buffers.
struct BufferSizes {
    input: Option<u64>,
    output: Option<u64>,
}

impl BufferSizes {
    /// Guesses the buffers of an operator whose order of arguments is not known. `slots` are the
    /// positions of its tensors.
    fn guess(kind: CollectiveKind, signature: &Signature, slots: &[usize]) -> Self {
        let mut sizes = slots
            .iter()
            .filter_map(|&slot| elements_in_slot(signature, slot));
        let first = sizes.next();
        let second = sizes.next();
        // Libraries put either buffer first. But an all-gather grows and a reduce-scatter shrinks.
        let sizes_differ = second.is_some() && first != second;
        match kind {
            CollectiveKind::AllGather if sizes_differ => Self {
                input: first.min(second),
                output: first.max(second),
            },
            CollectiveKind::ReduceScatter if sizes_differ => Self {
                input: first.max(second),
                output: first.min(second),
            },
            _ => Self {
                input: first,
                output: None,
            },
        }
    }
}

/// The positions of the arguments that may be buffers.
fn buffer_slots(signature: &Signature, is_c10d_call: bool) -> Vec<usize> {
    let mut slots: Vec<usize> = (0..signature.args.len())
        .filter(|&slot| elements_in_slot(signature, slot).is_some())
        .collect();
    // The operators of other libraries may lead with a handle or a dummy of one element.
    if !is_c10d_call && slots.len() > 1 && elements_in_slot(signature, slots[0]) == Some(1) {
        slots.remove(0);
    }
    slots
}

/// The number of elements in an argument that is a tensor, or a list with tensors in it.
fn elements_in_slot(signature: &Signature, slot: usize) -> Option<u64> {
    match signature.args.get(slot)? {
        Arg::Tensor(tensor) => element_count(&tensor.dims),
        Arg::TensorList(list) if !list.is_empty() => list
            .iter()
            .try_fold(0_u64, |total, dims| total.checked_add(element_count(dims)?)),
        _ => None,
    }
}

/// The splits in an argument of an all-to-all. An empty list, as in an even all-to-all, gives none.
fn splits_in_slot(signature: &Signature, slot: usize) -> Option<Vec<u64>> {
    let splits = signature.ints(slot)?;
    if splits.is_empty() {
        return None;
    }
    Some(splits.iter().map(|&rows| rows as u64).collect())
}
