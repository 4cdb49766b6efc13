//! One small record for each useful event, and the tables that hold them.
//!
//! Two kinds of id from the profiler tie the records together:
//!
//! ```text
//! Op  <-- external -->  Launch  <-- correlation -->  GpuEvent
//! aten::mm              cudaLaunchKernel             the matmul's kernel
//! ```

use super::{
    CommId, FrameId, GeometryId, Ids, LaunchId, NameId, OpId, Packed, Row, SignatureId, ThreadId,
    WorkId, row,
};
use crate::parallel::Merge;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::sync::Arc;

/// An interval of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    /// A span that holds every event of a trace, and whose length still fits its type.
    pub const ALWAYS: Self = Self {
        start: i64::MIN / 2,
        end: i64::MAX / 2,
    };

    /// The span of no length at `time`.
    pub fn at(time: i64) -> Self {
        Self {
            start: time,
            end: time,
        }
    }

    pub fn length(self) -> i64 {
        self.end - self.start
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The time that both spans cover. For spans that do not meet, it is minus their distance.
    pub fn overlap(self, other: Self) -> i64 {
        self.end.min(other.end) - self.start.max(other.start)
    }

    /// The shortest span that contains both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }

    /// The part inside `window`. A span outside it becomes an empty one at the window's edge.
    pub fn clipped(self, window: Self) -> Self {
        let start = self.start.min(window.end).max(window.start);
        Self {
            start,
            end: self.end.min(window.end).max(start),
        }
    }

    pub fn shifted(self, by: i64) -> Self {
        Self {
            start: self.start.saturating_add(by),
            end: self.end.saturating_add(by),
        }
    }
}

impl Merge for Span {
    fn merge(&mut self, later: Self) {
        *self = self.hull(later);
    }
}

/// A span is stored as its start and its length, since a length takes fewer bits than an end.
impl Row for Span {
    const COLUMNS: usize = 2;

    #[inline(always)]
    fn write(self, column: &mut impl FnMut(u64)) {
        self.start.write(column);
        column(self.end.wrapping_sub(self.start) as u64);
    }

    #[inline(always)]
    fn read(column: &mut impl FnMut() -> u64) -> Self {
        let start = i64::read(column);
        Self {
            start,
            end: start.wrapping_add(column() as i64),
        }
    }
}

/// A process, thread or correlation id, however it was spelt. Numbers keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label(NonZeroU64);
row!(Label(NonZeroU64));

impl Label {
    /// Hashed text lives above this, where no counter gets.
    const TEXT: u64 = 0b111 << 61;

    /// Flipping the sign bit keeps negative numbers before positive ones.
    pub fn number(value: i64) -> Self {
        Self(NonZeroU64::new(value as u64 ^ (1 << 63)).unwrap_or(NonZeroU64::MIN))
    }

    /// A label for an id that was written as text. Only a hash of the text is kept.
    pub fn text(text: &str) -> Self {
        Self(NonZeroU64::MIN | (FxBuildHasher.hash_one(text) << 1) | Self::TEXT)
    }

    /// The number, or `None` for a label that was made from text.
    pub fn as_number(self) -> Option<i64> {
        (self.0.get() < Self::TEXT).then_some((self.0.get() ^ (1 << 63)) as i64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpKind {
    Operator,
    /// An autograd node, whose sequence number names a forward operator.
    BackwardNode,
    /// A range that user or framework code marked, such as a step.
    Annotation,
}
row!(OpKind[Operator, BackwardNode, Annotation]);

/// What an event says about a collective. The sequence number differs for each call, so it is kept
/// outside the interned arguments.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Comm {
    pub args: Option<CommId>,
    pub sequence: Option<Label>,
}
row!(Comm { args, sequence });

/// An operator or an annotated range, on the CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub span: Span,
    /// The profiler's `External id`, which the operator's launches and kernels repeat.
    pub external: Option<Label>,
    /// Autograd's sequence number, which a forward operator shares with its backward node.
    pub sequence: Option<Label>,
    pub name: NameId,
    pub signature: SignatureId,
    pub thread: ThreadId,
    pub comm: Comm,
    /// `Call stack` or `Module Hierarchy`, outermost first and joined by `;`.
    pub stack: Option<NameId>,
    pub kind: OpKind,
}
row!(Op {
    span,
    external,
    sequence,
    name,
    signature,
    thread,
    comm,
    stack,
    kind
});

/// A call of the runtime or driver API.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    pub span: Span,
    /// The id that the call shares with the GPU events that it started.
    pub correlation: Option<Label>,
    pub external: Option<Label>,
    pub name: NameId,
    pub thread: ThreadId,
    /// AMD names the kernel on the call, which is all that a graph capture records.
    pub kernel: Option<NameId>,
}
row!(Launch {
    span,
    correlation,
    external,
    name,
    thread,
    kernel
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuKind {
    Kernel,
    Copy,
    Memset,
    /// A whole replay of a CUDA graph, whose kernels were not recorded.
    Graph,
}
row!(GpuKind[Kernel, Copy, Memset, Graph]);

/// A kernel, copy or memset, as it ran on the GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuEvent {
    pub span: Span,
    pub correlation: Option<Label>,
    pub external: Option<Label>,
    /// The size of a copy or memset.
    pub bytes: Option<NonZeroU64>,
    pub name: NameId,
    pub comm: Comm,
    /// The position in its graph, counted from 1; 0 when not recorded.
    pub graph_node: u32,
    /// The name with which the event was marked when its graph was captured.
    pub mark: Option<NameId>,
    /// Whether that mark says that the event is part of a backward pass.
    pub is_marked_backward: bool,
    pub device: i32,
    /// The process and row that it is drawn in. Traces merged from several hosts differ only in
    /// this.
    pub thread: ThreadId,
    pub stream: Option<Label>,
    pub geometry: Option<GeometryId>,
    pub kind: GpuKind,
}
row!(GpuEvent {
    span,
    correlation,
    external,
    bytes,
    name,
    comm,
    graph_node,
    mark,
    is_marked_backward,
    device,
    thread,
    stream,
    geometry,
    kind
});

impl GpuEvent {
    /// The `graph_node` for an id as CUPTI records it. The upper half of that id names the graph,
    /// and is dropped.
    pub fn graph_node_of_id(recorded_id: u64) -> u32 {
        (recorded_id as u32).saturating_add(1)
    }

    /// An id that reads back as this event's `graph_node`, or `None` if it has none.
    pub fn graph_node_id(&self) -> Option<u32> {
        self.graph_node.checked_sub(1)
    }
}

/// How a kernel was launched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Geometry {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub registers_per_thread: Option<u32>,
    /// The shared memory of each block.
    pub shared_memory_bytes: Option<u32>,
}

/// Who waits for what in a synchronising call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitKind {
    Unknown,
    /// The host waits for every stream of a device.
    HostForDevice,
    HostForStream,
    HostForEvent,
    /// A stream waits for an event that another recorded.
    StreamForEvent,
}
row!(WaitKind[Unknown, HostForDevice, HostForStream, HostForEvent, StreamForEvent]);

/// What the profiler says about one synchronising call, when it is asked to record that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub span: Span,
    pub kind: WaitKind,
    /// The correlation id of the call that waits.
    pub correlation: Option<Label>,
    pub device: i32,
    pub thread: ThreadId,
    /// The stream that waits or, where the host does, the one that it waits for.
    pub stream: Option<Label>,
    /// The stream of the awaited event.
    pub event_stream: Option<Label>,
    /// The correlation id of the call that recorded the awaited event.
    pub event_correlation: Option<Label>,
}
row!(Wait {
    span,
    kind,
    correlation,
    device,
    thread,
    stream,
    event_stream,
    event_correlation
});

/// Time that the profiler or the driver took for itself, such as loading a kernel's code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overhead {
    pub span: Span,
    pub name: NameId,
    pub thread: ThreadId,
}
row!(Overhead { span, name, thread });

/// A Python function or module call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub span: Span,
    pub name: NameId,
    pub thread: ThreadId,
}
row!(Frame { span, name, thread });

/// An allocation or, with negative bytes, a release.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryEvent {
    pub time: i64,
    pub bytes: i64,
    pub address: Option<Label>,
    /// The bytes in use after this event.
    pub total_allocated: Option<NonZeroU64>,
    /// The bytes that the allocator holds after this event, in use or cached.
    pub total_reserved: Option<NonZeroU64>,
    pub thread: ThreadId,
    /// The accelerator's number, or -1 for the host.
    pub device: i32,
}
row!(MemoryEvent {
    time,
    bytes,
    address,
    total_allocated,
    total_reserved,
    thread,
    device
});

/// An operator, an annotation or a GPU event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Gpu(WorkId),
    Op(OpId),
}

impl Subject {
    pub fn gpu(self) -> Option<WorkId> {
        if let Self::Gpu(event) = self {
            Some(event)
        } else {
            None
        }
    }

    pub fn op(self) -> Option<OpId> {
        if let Self::Op(op) = self {
            Some(op)
        } else {
            None
        }
    }
}

/// All events of a trace. GPU events are in the order in which they were given, and the others in
/// order of their starts.
#[derive(Default)]
pub(crate) struct Events {
    /// The operators, parents before their children, and then the annotations likewise.
    pub ops: Packed<OpId, Op>,
    /// The part of `ops` that holds the operators.
    pub operators: Ids<OpId>,
    /// The part of `ops` that holds the annotations.
    pub annotations: Ids<OpId>,
    pub launches: Packed<LaunchId, Launch>,
    pub gpu: Packed<WorkId, GpuEvent>,
    pub frames: Packed<FrameId, Frame>,
    pub memory: Packed<u32, MemoryEvent>,
    pub waits: Packed<u32, Wait>,
    pub overheads: Packed<u32, Overhead>,
    /// From NVTX names: the id of an operator, and that of one that produced an input of it.
    pub producers: Vec<(Label, Label)>,
    /// Whether any operator has recorded inputs.
    pub has_shapes: bool,
}

/// What `record_param_comms`, or the kernel it launched, says about a collective.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CommArgs {
    pub name: Option<String>,
    pub dtype: Option<super::Dtype>,
    pub in_elements: Option<u64>,
    pub out_elements: Option<u64>,
    /// The size of the message, from a record that gives neither elements nor a dtype.
    pub message_bytes: Option<u64>,
    /// The sizes that an all-to-all exchanges with each rank. Lists are `None` when absent or
    /// shortened.
    pub in_splits: Option<Vec<u64>>,
    pub out_splits: Option<Vec<u64>>,
    pub group_name: Option<Arc<str>>,
    pub group_size: Option<u64>,
    pub group_ranks: Option<super::RankList>,
    /// On a send or receive, the rank of its other end within the group.
    pub peer_in_group: Option<u64>,
    /// The global rank of a send's or receive's other end.
    pub peer: Option<u64>,
}
