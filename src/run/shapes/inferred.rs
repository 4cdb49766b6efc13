//! The result of the search for shapes: which kernels and operators get their cost from elsewhere.
//!
//! Graph captures, other traces and the model's configuration each add to one [`InferredCosts`].
//! The ledger consults it before it looks at a kernel's own operator.

use crate::run::ledger::pricing::Case;
use crate::trace::{Interner, Lookup, OpId, WorkId, ids};

ids!(CaseId);

/// The costs that a trace does not give by itself.
#[derive(Default)]
pub(crate) struct InferredCosts {
    /// The source of the cost of each GPU event that is not left to an operator of this trace.
    pub(super) events: Lookup<WorkId, CostSource>,
    /// The case for each operator of this trace that takes its shapes from another trace.
    pub(super) ops: Lookup<OpId, CaseId>,
    /// What each `CaseId` stands for.
    pub cases: Interner<CaseId, Case>,
    pub counts: ShapeSearchCounts,
}

impl InferredCosts {
    /// Where the event's cost comes from. `None` leaves the event to its own operator.
    pub fn source_of(&self, event: WorkId) -> Option<CostSource> {
        self.events.first(event)
    }

    /// The case by which to price an operator that takes its shapes from another trace.
    pub fn case_of_op(&self, op: OpId) -> Option<&Case> {
        let case = self.ops.first(op)?;
        Some(&self.cases[case])
    }
}

/// A call that has no operator in this trace. All its GPU events refer to the same value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InferredCall {
    /// The call's first kernel, which tells it apart from other calls of the same case.
    pub first_kernel: WorkId,
    pub case: CaseId,
}

/// Where a GPU event's cost comes from, if not from an operator of its own trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CostSource {
    /// The event ran in a CUDA graph, and belongs to an operator that the capture recorded.
    Captured(InferredCall),
    /// The event ran outside any graph, and belongs to an operator that another trace recorded.
    FromOtherTrace(InferredCall),
    /// The event belongs to a part of the model, and the model's configuration gives its cost. It
    /// may not be in a graph at all.
    Configured {
        call: InferredCall,
        is_replayed: bool,
    },
    /// The event ran in a CUDA graph, and no captured operator was found for it.
    UnmatchedReplay,
}

impl CostSource {
    /// The call that the event belongs to, if one was found.
    pub fn call(self) -> Option<InferredCall> {
        match self {
            Self::Captured(call) | Self::FromOtherTrace(call) | Self::Configured { call, .. } => {
                Some(call)
            }
            Self::UnmatchedReplay => None,
        }
    }

    /// The value of [`Call::is_replayed`](crate::run::Call::is_replayed) for the event's call.
    pub fn is_replayed(self) -> bool {
        match self {
            Self::Captured(_) | Self::UnmatchedReplay => true,
            Self::FromOtherTrace(_) => false,
            Self::Configured { is_replayed, .. } => is_replayed,
        }
    }
}

/// How well the search for shapes went. The warnings about missing shapes are made from this.
#[derive(Clone, Default)]
pub(crate) struct ShapeSearchCounts {
    /// Of the kernels outside graphs, how many took their shapes from another trace, and how many
    /// were left without. `None` if no other trace had shapes, or this trace needed none.
    pub from_other_trace: Option<(usize, usize)>,
    /// How many graph launches were matched to one capture.
    pub matched: usize,
    /// How many graph launches fit several captures, with nothing to choose between them.
    pub ambiguous: usize,
    /// How many graph launches fit none of the captures.
    pub mismatched: usize,
    /// How many graph launches had no capture to be compared with.
    pub without_capture: usize,
    /// How many graph launches were recorded as one event each, without their kernels.
    pub opaque: usize,
}

impl ShapeSearchCounts {
    /// Whether the trace replays any CUDA graph.
    pub fn any(&self) -> bool {
        self.matched + self.ambiguous + self.mismatched + self.without_capture + self.opaque > 0
    }
}
