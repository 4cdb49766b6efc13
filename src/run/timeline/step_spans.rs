//! When each step starts and ends on each processor.
//!
//! Step markers are on the host, which runs ahead of the GPU, so they do not say when a step's work
//! ran. A step ends when both its GPU work and its host work have ended, and the next step starts
//! there. A wait for data therefore counts towards the step that waits. Only the first step starts
//! at its marker.
//!
//! ```text
//! host    [ step 1 ][ step 2                  ]
//! GPU        [ work of 1 ]    [ work of 2 ]
//! spans   |    step 1    |     step 2         |
//! ```

use super::processor::ProcessorId;
use crate::link::{StepId, Steps};
use crate::names::Tag;
use crate::run::Ledger;
use crate::trace::{FastIndexMap, Id, NameId, Span, Trace};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// From the start of the first work to the end of the last, for each step on each processor.
type WorkSpans = FastIndexMap<(ProcessorId, StepId), Span>;

impl Ledger {
    /// Fills in the steps of each processor.
    pub(crate) fn measure_steps(&mut self, trace: &Trace, markers: &Steps) {
        let work_spans = self.work_spans();
        let Some(first_step) = work_spans.keys().map(|&(_, step)| step).min() else {
            return;
        };
        let lead_in_start = self.start_of_lead_in(trace, markers, first_step);

        for ((processor, step), work) in work_spans {
            let steps = &mut self.processors[processor].steps;
            let start = if let Some((_, previous)) = steps.last() {
                previous.end
            } else {
                let marker = match lead_in_start {
                    Some(start) if step == first_step => Some(start),
                    _ => markers.marked_start(step),
                };
                marker.map_or(work.start, |marker| marker.min(work.start))
            };
            let host_end = self.host_ends[step].unwrap_or(work.end);
            let end = work.end.max(host_end).max(start);
            steps.push((step, Span { start, end }));
        }
    }

    /// The spans of the steps' work, sorted by processor and then by step.
    fn work_spans(&self) -> WorkSpans {
        let mut spans = self.work.ids().fold(|spans: &mut WorkSpans, id| {
            let work = self.work.get(id);
            if let Some(step) = work.step
                && work.is_on_timeline()
            {
                let span = spans.entry((work.processor, step)).or_insert(work.span);
                *span = span.hull(work.span);
            }
        });
        spans.sort_unstable_keys();
        spans
    }

    /// The start of the very first marker, if the steps before `first_with_work` only waited. Their
    /// time is then a *lead-in*, which counts towards that step.
    fn start_of_lead_in(
        &self,
        trace: &Trace,
        markers: &Steps,
        first_with_work: StepId,
    ) -> Option<i64> {
        let start = markers.marked_start(StepId::from_index(0))?;
        let end = markers.marked_start(first_with_work)?;
        if start >= end || self.asks_for_work(trace, start..end) {
            return None;
        }
        Some(start)
    }

    /// Whether the host launches anything, or calls a matmul, in the period. If no work shows for
    /// it, that work was lost or not recorded, and the period is no wait.
    fn asks_for_work(&self, trace: &Trace, period: Range<i64>) -> bool {
        let events = &trace.events;
        let is_launch = Tag::Launch.among(trace);
        if events
            .launches
            .any(|call| is_launch[call.name] && period.contains(&call.span.start))
        {
            return true;
        }
        let matmul_names: FxHashSet<NameId> = self
            .prices
            .iter()
            .filter(|price| price.family.is_matmul_like())
            .map(|price| price.name)
            .collect();
        events
            .ops
            .any(|op| period.contains(&op.span.start) && matmul_names.contains(&op.name))
    }
}
