//! Each GPU of a trace, or its CPU: the device, and when it was busy with what.

use super::{Bucket, Model};
use crate::analysis::intervals::Intervals;
use crate::device::Device;
use crate::link::StepId;
use crate::trace::{IdVec, Span, ids};
use rayon::prelude::*;
use std::collections::BTreeMap;

ids!(ProcessorId);

pub(crate) struct Processor {
    /// `None` for the CPU.
    pub gpu: Option<i32>,
    /// The error says why it is not known.
    pub device: Result<Device, String>,
    /// A step runs from the end of the previous step's last work to the end of its own.
    pub steps: Vec<(StepId, Span)>,
    /// `None` when none of its work was recorded or chosen.
    pub window: Option<Span>,
    pub compute: Intervals,
    pub compute_or_communication: Intervals,
    pub busy: Intervals,
}

impl Processor {
    pub(super) fn new(gpu: Option<i32>, device: Result<Device, String>) -> Self {
        let (compute, compute_or_communication, busy) = Default::default();
        Self { gpu, device, steps: Vec::new(), window: None, compute, compute_or_communication, busy }
    }
}

impl Model {
    pub(super) fn measure_steps(&mut self) {
        let mut hulls: BTreeMap<(ProcessorId, StepId), Span> = BTreeMap::new();
        for work in self.work.iter().filter(|work| work.is_on_timeline()) {
            if let Some(step) = work.step {
                hulls
                    .entry((work.processor, step))
                    .and_modify(|hull| *hull = hull.hull(work.span))
                    .or_insert(work.span);
            }
        }
        for ((processor, step), hull) in hulls {
            let steps = &mut self.processors[processor].steps;
            let start = steps.last().map_or(hull.start, |(_, previous)| previous.end);
            steps.push((step, Span { start, end: hull.end.max(start) }));
        }
    }

    pub(super) fn measure_timelines(&mut self, by_steps: bool) {
        let mut spans: IdVec<ProcessorId, Vec<(Span, Bucket)>> = self.processors.iter().map(|_| Vec::new()).collect();
        for work in self.work.iter().filter(|work| work.is_on_timeline()) {
            spans[work.processor].push((work.span, work.bucket));
        }
        self.processors.par_iter_mut().zip(spans.par_iter_mut()).for_each(|(processor, spans)| {
            spans.par_sort_by_key(|(span, _)| span.start);
            let without = |left_out: &[Bucket]| {
                Intervals::union(spans.iter().filter(|(_, bucket)| !left_out.contains(bucket)).map(|&(span, _)| span))
            };
            processor.compute = without(&[Bucket::Communication, Bucket::Transfer]);
            processor.compute_or_communication = without(&[Bucket::Transfer]);
            processor.busy = without(&[]);
            // A chosen step includes the wait for its first work.
            let waits = processor.steps.iter().map(|&(_, span)| span).filter(|_| by_steps);
            processor.window = processor.busy.hull().map(|hull| waits.fold(hull, Span::hull));
        });
    }

    /// The processor that the headline figures describe.
    pub fn busiest(&self) -> Option<ProcessorId> {
        let busy = |processor: &Processor| processor.window.map(|window| processor.busy.within(window));
        self.processors.entries().rev().max_by_key(|(_, processor)| busy(processor)).map(|(id, _)| id)
    }

    pub fn device(&self) -> Option<&Device> {
        self.processors[self.busiest()?].device.as_ref().ok()
    }
}
