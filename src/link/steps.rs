//! The steps of a run, as spans of the host's time, and the step that a moment belongs to.
//!
//! Steps normally come from the profiler's `ProfilerStep#N` markers. For a trace without markers,
//! [`super::unmarked`] tries to infer them. If that fails too, the whole trace is one step without
//! a number.

use crate::names::step_number;
use crate::trace::{Id, IdVec, OpId, Span, Trace, ids};

ids!(StepId);

/// The span of a step that nothing bounds. Its ends are halved so that its length fits an `i64`.
pub(super) const ALL_TIME: Span = Span {
    start: i64::MIN / 2,
    end: i64::MAX / 2,
};

/// One iteration of a training or serving loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// The number in the step's marker. Inferred steps count from 1. The number is `None` for the
    /// single step of a trace in which no steps were found.
    pub number: Option<u64>,
    /// The step's time on the host. Its GPU work may end later.
    pub span: Span,
}

/// What the steps of a trace without markers were inferred from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StepEvidence {
    /// A serving engine marked its iterations.
    Iterations,
    /// Each run of the optimizer ends a step.
    OptimizerSteps,
    /// The user has put a range around each step.
    Ranges,
    /// Each launch of a CUDA graph that holds a whole model begins a step.
    GraphLaunches,
    /// A series of kernels or operators repeats exactly.
    Repetition,
}

impl StepEvidence {
    /// The evidence as a phrase for a message to the user.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Iterations => "the engine's iterations",
            Self::OptimizerSteps => "the optimizer's steps",
            Self::Ranges => "a range that repeats",
            Self::GraphLaunches => "the graph launches",
            Self::Repetition => "what repeats",
        }
    }
}

/// All steps of a trace. There is always at least one.
pub(crate) struct Steps {
    /// The steps, in order of time.
    pub all: IdVec<StepId, Step>,
    evidence: Option<StepEvidence>,
}

impl Steps {
    /// The steps that the profiler marked or, without any marker, one step that spans all time.
    pub(super) fn from_markers(trace: &Trace) -> Self {
        let annotations = trace.events.annotations;
        let markers = annotations.select(|annotation| marked_step(trace, annotation));
        let mut steps = join_repeated_markers(markers);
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

    /// Inferred steps. `edges` holds the start of each step, and then the end of the last.
    pub(super) fn from_edges(edges: &[i64], evidence: StepEvidence) -> Self {
        let mut steps = IdVec::default();
        for (pair, number) in edges.windows(2).zip(1..) {
            // A span includes its end, so a step ends a nanosecond before the next begins.
            let span = Span {
                start: pair[0],
                end: pair[1].saturating_sub(1),
            };
            steps.push(Step {
                number: Some(number),
                span,
            });
        }
        Self {
            all: steps,
            evidence: Some(evidence),
        }
    }

    /// Whether real steps were found, and not just the one that stands for the whole trace.
    pub(super) fn are_numbered(&self) -> bool {
        self.all.iter().any(|step| step.number.is_some())
    }

    /// What the steps were inferred from, or `None` if they were not inferred.
    pub fn evidence(&self) -> Option<StepEvidence> {
        self.evidence
    }

    /// The step that the host was in at `time`, or `None` before the first step and after the
    /// last. The few microseconds between two markers belong to the earlier step.
    pub fn at(&self, time: i64) -> Option<StepId> {
        let steps_begun = self.all.partition_point(|step| step.span.start <= time);
        let latest = StepId::from_index(steps_begun.checked_sub(1)?);
        let is_last = steps_begun == self.all.len();
        if is_last && time > self.all[latest].span.end {
            return None;
        }
        Some(latest)
    }

    /// The index of the first step in the later half of the steps. It is past the only step of a
    /// trace that has just one.
    pub fn first_of_later_half(&self) -> usize {
        self.all.len().div_ceil(2)
    }

    /// The start of a step's marker, or `None` if the step has no marker.
    pub fn marked_start(&self, step: StepId) -> Option<i64> {
        self.is_profilers(step).then(|| self.all[step].span.start)
    }

    /// Whether a step comes from one of the profiler's markers.
    pub fn is_profilers(&self, step: StepId) -> bool {
        self.evidence.is_none() && self.all[step].number.is_some()
    }

    /// The number of the step that the host was in at `time`.
    pub fn number_at(&self, time: i64) -> Option<u64> {
        self.all[self.at(time)?].number
    }
}

/// The step that an annotation marks, if it is a `ProfilerStep#N`.
fn marked_step(trace: &Trace, annotation: OpId) -> Option<Step> {
    let number = step_number(trace.op_name(annotation))?;
    Some(Step {
        number: Some(number),
        span: trace.op(annotation).span,
    })
}

/// Joins overlapping markers of one number into one step. A trace that was merged from several
/// processes marks each step once in each process.
fn join_repeated_markers(markers: Vec<Step>) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for marker in markers {
        if let Some(previous) = steps.last_mut()
            && previous.number == marker.number
            && marker.span.start <= previous.span.end
        {
            previous.span = previous.span.hull(marker.span);
        } else {
            steps.push(marker);
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marker(number: u64, start: i64, end: i64) -> Step {
        Step {
            number: Some(number),
            span: Span { start, end },
        }
    }

    #[test]
    fn the_time_between_two_markers_belongs_to_the_earlier_step() {
        let markers = [marker(4, 10, 20), marker(5, 25, 30)];
        let steps = Steps {
            all: markers.into_iter().collect(),
            evidence: None,
        };
        let numbers = [9, 10, 22, 25, 30, 31].map(|time| steps.number_at(time));
        assert_eq!(numbers, [None, Some(4), Some(4), Some(5), Some(5), None]);
    }

    #[test]
    fn overlapping_markers_of_one_number_are_one_step() {
        let markers = vec![marker(1, 0, 10), marker(1, 2, 12), marker(2, 11, 20)];
        let steps = join_repeated_markers(markers);
        let spans: Vec<Span> = steps.iter().map(|step| step.span).collect();
        assert_eq!(
            spans,
            [Span { start: 0, end: 12 }, Span { start: 11, end: 20 }]
        );
    }
}
