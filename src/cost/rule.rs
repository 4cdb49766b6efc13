//! A [`Rule`] is all that the cost model knows of an operator: its formula, its family, whether it
//! counts when nested, the related events that it needs, and which arguments are weights.

use super::{Cost, Count, Inputs, Unmodeled};
use crate::names::Family;

/// Which level counts when operators with formulas lie inside each other. For example,
/// `aten::linear` calls `aten::addmm`, and counting both would double the FLOPs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// A matmul gives way to the matmuls inside it. Other operators count where they do work.
    Usual,
    /// The operator stands for the matmuls, or the operators of its own family, inside it.
    Whole,
    /// The operator gives way to any operator with a formula inside it.
    Wrapper,
    /// The operator stands for everything inside it.
    Everything,
    /// The operator counts even inside another counted operator, as in the profiler's own totals.
    Always,
}

/// The related events that a formula needs besides its own inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    Parent,
    Children,
    /// When no scalars were recorded: the parent, the backward node, then the operators that
    /// follow.
    Consumers,
    /// The annotation that describes a serving step's batch.
    RequestBatch,
    /// The children, then the operator before and those after, for the dtype of a tensor list.
    Neighbours,
    /// The `AccumulateGrad` nodes of the latest backward pass.
    Gradients,
}

impl Needs {
    /// Whether the operator works on lists of tensors, whose dtype only its kernel's name gives.
    pub fn is_over_lists(self) -> bool {
        matches!(self, Self::Neighbours | Self::Gradients)
    }
}

/// Computes the cost of one call.
pub(crate) type Formula = fn(&Inputs) -> Result<Cost, Unmodeled>;

/// The bytes of the model's parameters among a call's arguments.
pub(super) type Weights = fn(&Inputs) -> Count;

/// Where an operator's work is counted.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Formula(Formula),
    /// A view or an allocation. On a CPU its time is the framework's overhead.
    Free,
    /// The operators that it calls do all the work.
    Inside,
}

/// How to count the operators with the given names.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// The operators' names, separated by blanks and without `aten::`.
    pub(super) names: &'static str,
    pub(super) work: Work,
    pub family: Family,
    pub nesting: Nesting,
    pub needs: Needs,
    pub(super) weights: Option<Weights>,
    /// The operator allocates its result, and then fills it through an in-place operator.
    pub(super) fills_new: bool,
}

impl Rule {
    pub(super) const fn new(family: Family, names: &'static str, formula: Formula) -> Self {
        Self {
            family,
            ..Self::without_formula(names, Work::Formula(formula))
        }
    }

    pub(super) const fn without_formula(names: &'static str, work: Work) -> Self {
        let family = Family::Other;
        let nesting = Nesting::Usual;
        let needs = Needs::Nothing;
        Self {
            names,
            work,
            family,
            nesting,
            needs,
            weights: None,
            fills_new: false,
        }
    }

    pub(super) const fn with_weights(self, weights: Weights) -> Self {
        Self {
            weights: Some(weights),
            ..self
        }
    }

    pub(super) const fn filling_new(self) -> Self {
        Self {
            fills_new: true,
            ..self
        }
    }

    pub(super) const fn nested(self, nesting: Nesting) -> Self {
        Self { nesting, ..self }
    }

    pub(super) const fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }
}

/// The bytes of a call's `weight` and `bias`. A trace does not mark parameters, so they are
/// recognised by the names of the arguments.
pub(super) fn weight_and_bias(op: &Inputs) -> Count {
    let tensors = ["weight", "bias"]
        .into_iter()
        .filter_map(|name| op.arguments.tensor(name));
    tensors.map(|tensor| tensor.dense_bytes()).sum()
}
