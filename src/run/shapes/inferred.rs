//! Costs that kernels get from elsewhere: from their graph's capture, another trace's shapes, or a model's configuration.

use super::capture::{CapturedOp, NamedInputs};
use crate::cost::Needs;
use crate::names::list_element_dtype;
use crate::run::Fit;
use crate::run::ledger::pricing::{Basis, Case};
use crate::trace::*;
use std::sync::Arc;

ids!(CaseId);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CostSource {
    Call {
        first_kernel: WorkId,
        case: CaseId,
    },
    /// It has a cost from the model's configuration, and may not be in a graph at all.
    Configured {
        first_kernel: WorkId,
        case: CaseId,
        is_replayed: bool,
    },
    Unmatched,
}

#[derive(Clone, Default)]
pub(crate) struct ReplayCounts {
    /// Of the kernels outside graphs, those that have another trace's shapes and those left without.
    /// `None` if there were none to borrow, or no need.
    pub lending: Option<(usize, usize)>,
    // Numbers of graph launches.
    pub matched: usize,
    pub ambiguous: usize,
    pub mismatched: usize,
    pub without_capture: usize,
}

impl ReplayCounts {
    pub fn any(&self) -> bool {
        self.matched + self.ambiguous + self.mismatched + self.without_capture > 0
    }
}

#[derive(Default)]
pub(crate) struct Borrowed {
    pub of_event: Lookup<WorkId, CostSource>,
    pub lent: Lookup<OpId, CaseId>,
    pub cases: Interner<CaseId, Case>,
    pub counts: ReplayCounts,
}

impl Borrowed {
    pub fn of(&self, event: WorkId) -> Option<CostSource> {
        self.of_event.first(event)
    }

    pub fn take_from(&mut self, fit: &Fit) {
        if fit.calls.entries().is_empty() {
            return;
        }
        let cases: Vec<CaseId> = fit
            .cases
            .values()
            .map(|case| self.cases.intern(case.clone()))
            .collect();
        let configured = fit
            .calls
            .entries()
            .iter()
            .map(|&(event, (first_kernel, case))| {
                (
                    event,
                    CostSource::Configured {
                        first_kernel,
                        case: cases[case.index()],
                        is_replayed: self.of(event).is_some(),
                    },
                )
            });
        let others = self
            .of_event
            .entries()
            .iter()
            .filter(|&&(event, _)| fit.calls.first(event).is_none());
        self.of_event = Lookup::new(configured.chain(others.copied()).collect());
    }

    pub fn lent_to(&self, op: OpId) -> Option<Case> {
        self.lent.first(op).map(|case| self.cases[case].clone())
    }
}

/// The annotation that describes a server's batch.
pub(crate) type BatchNote = Option<(NameId, SignatureId)>;

/// The trace gains the operator's names and signatures.
pub(crate) fn imported(
    trace: &mut Trace,
    op: &CapturedOp,
    kernel: NameId,
    batch: BatchNote,
) -> Case {
    let kernel_dtype = list_element_dtype(trace.name(kernel)).filter(|_| op.needs.is_over_lists());
    let Symbols {
        names, signatures, ..
    } = &mut trace.symbols;
    let mut import = |(name, signature): &NamedInputs| {
        (
            names.intern(Arc::clone(name)),
            signatures.intern(Arc::clone(signature)),
        )
    };
    let (name, signature) = import(&op.event);
    let related = if op.needs == Needs::Batch {
        batch.into_iter().collect()
    } else {
        op.related.iter().map(import).collect()
    };
    Case {
        name,
        signature,
        basis: Basis::Formula {
            related,
            kernel_dtype,
            is_borrowed: true,
        },
    }
}
