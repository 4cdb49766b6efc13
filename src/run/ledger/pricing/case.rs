//! The input of pricing: everything that a call's cost depends on, as one key of a hash map.

use crate::cost::{Cost, Event, Part, Unmodeled};
use crate::trace::{Dtype, GeometryId, NameId, OpId, SignatureId, Trace};
use std::sync::Arc;

/// Everything that decides a call's cost. Calls with equal cases share one price.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Case {
    /// The name of the operator, of the GPU event that has none, or of the part of the model.
    pub name: NameId,
    /// The operator's recorded arguments.
    pub signature: SignatureId,
    pub basis: Basis,
}

impl Case {
    /// The name and arguments as a formula reads them.
    pub(super) fn event<'a>(&self, trace: &'a Trace) -> Event<'a> {
        let inputs = NamedInputs {
            name: self.name,
            signature: self.signature,
        };
        inputs.event(trace)
    }
}

/// Where a case's cost comes from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Basis {
    /// The operator's formula, applied to its arguments.
    Formula(FormulaContext),
    /// A user's formula for the kernel of this name, which was launched with this grid and block.
    KernelFormula(Option<GeometryId>),
    /// The recorded size of a copy or, unless `is_copy`, of a memset.
    Bytes { count: u64, is_copy: bool },
    /// The model's configuration, from which the cost of this part has been worked out already.
    Configured(Part, Arc<Result<Cost, Unmodeled>>),
    /// Nothing gives the cost, for this reason.
    Unknown(Unmodeled),
}

/// What a formula may need besides its operator's own arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FormulaContext {
    /// The other events that the formula asks for; see [`related_events`](super::related_events).
    pub related: Vec<NamedInputs>,
    /// For an operator over lists of tensors, the dtype that its kernel's name gives.
    pub kernel_dtype: Option<Dtype>,
    /// Whether the arguments were recorded in a graph's capture or another trace, and not for this
    /// very call. The cost is then marked as inferred.
    pub has_shapes_from_elsewhere: bool,
}

/// The name and the recorded arguments of an operator or annotation, without its time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NamedInputs {
    pub name: NameId,
    pub signature: SignatureId,
}

impl NamedInputs {
    pub fn of(trace: &Trace, op: OpId) -> Self {
        let op = trace.op(op);
        Self {
            name: op.name,
            signature: op.signature,
        }
    }

    /// The name and arguments as a formula reads them.
    pub(super) fn event(self, trace: &Trace) -> Event<'_> {
        Event {
            name: trace.name(self.name),
            signature: &trace.symbols.signatures[self.signature],
        }
    }
}
