//! A run's steps: the profiler's markers, or else those that can be inferred.

use super::Links;
use super::unmarked::{Evidence, inferred_steps};
use crate::names::step_number;
use crate::trace::{IdVec, OpId, Span, Trace, ids};

ids!(StepId);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// Inferred steps count from 1. `None` for the one step of a trace in which none were found.
    pub number: Option<u64>,
    /// On the host.
    pub span: Span,
}

pub(crate) struct Steps {
    /// In order of time.
    pub all: IdVec<StepId, Step>,
    evidence: Option<Evidence>,
}

/// The span of a step that nothing bounds.
pub(super) const ALL_TIME: Span = Span {
    start: i64::MIN / 2,
    end: i64::MAX / 2,
};

impl Steps {
    pub(super) fn new(trace: &Trace) -> Self {
        let marked = |op: OpId| {
            let number = step_number(trace.op_name(op))?;
            Some(Step {
                number: Some(number),
                span: trace.op(op).span,
            })
        };
        let mut steps: Vec<Step> = trace.events.annotations.select(marked);
        // Traces merged from several processes mark each step once in each.
        steps.dedup_by(|later, earlier| {
            let same = later.number == earlier.number && later.span.start <= earlier.span.end;
            earlier.span = if same {
                earlier.span.hull(later.span)
            } else {
                earlier.span
            };
            same
        });
        if steps.is_empty() {
            steps.push(Step {
                number: None,
                span: ALL_TIME,
            });
        }
        Self {
            all: steps.into_iter().collect(),
            evidence: None,
        }
    }

    /// `None` if the trace has markers, or if in doubt.
    pub(super) fn inferred(trace: &Trace, links: &Links) -> Option<Self> {
        links
            .steps
            .all
            .iter()
            .all(|step| step.number.is_none())
            .then_some(())?;
        let (edges, evidence) = inferred_steps(trace, links)?;
        let step = |(pair, number): (&[i64], u64)| Step {
            number: Some(number),
            span: Span {
                start: pair[0],
                end: pair[1].saturating_sub(1),
            },
        };
        Some(Self {
            all: edges.windows(2).zip(1..).map(step).collect(),
            evidence: Some(evidence),
        })
    }

    /// `None` unless they are inferred.
    pub fn evidence(&self) -> Option<Evidence> {
        self.evidence
    }

    /// The few microseconds between two markers belong to the earlier step.
    pub fn at(&self, time: i64) -> Option<StepId> {
        let index = self
            .all
            .partition_point(|step| step.span.start <= time)
            .checked_sub(1)?;
        let id = crate::trace::Id::from_index(index);
        (index + 1 < self.all.len() || time <= self.all[id].span.end).then_some(id)
    }

    /// `None` where no marker says when the step began.
    pub fn marked_start(&self, step: StepId) -> Option<i64> {
        self.is_profilers(step).then(|| self.all[step].span.start)
    }

    pub fn is_profilers(&self, step: StepId) -> bool {
        self.evidence.is_none() && self.all[step].number.is_some()
    }

    pub fn number_at(&self, time: i64) -> Option<u64> {
        self.all[self.at(time)?].number
    }
}
