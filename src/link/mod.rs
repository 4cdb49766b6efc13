//! Works out how the events of one trace relate to each other. Nothing here knows a formula.
//!
//! A trace is a flat list of events. [`Links`] adds the structure that every later stage needs:
//!
//! | Question | Module |
//! |---|---|
//! | Which operator called which? | [`tree`], with the sweeps of [`spans`] |
//! | Which API call and which operator launched a kernel? | [`launches`] |
//! | Which forward operator does a backward operator belong to? | [`autograd`] |
//! | In which module and source line did an operator run? | [`stacks`] and [`paths`] |
//! | In which module and phase did a CUDA graph's kernel run? | [`graph_marks`] |
//! | Where do the steps begin? | [`steps`] or, without markers, [`unmarked`] and [`step_ranges`] |
//!
//! Three more modules build on finished links: [`mod@collectives`] finds the collectives,
//! [`graphs`] the captures and replays of CUDA graphs, and [`lost`] the records that are missing.

mod autograd;
mod collectives;
mod graph_marks;
mod graphs;
mod launches;
mod lost;
mod paths;
mod repetition;
mod spans;
mod stacks;
mod step_ranges;
mod steps;
mod tree;
mod unmarked;

pub(crate) use autograd::{Autograd, AutogradPass};
pub(crate) use collectives::{Collective, Description, Pace, collectives};
pub(crate) use graph_marks::{GraphMarks, MarkedPhase};
pub(crate) use graphs::{CapturedLaunch, captures, eager_launches, replays};
pub(crate) use launches::{GpuLink, LaunchLink};
pub(crate) use lost::LostRecords;
pub(crate) use paths::PathId;
pub(crate) use repetition::repetitions;
pub(crate) use spans::{OnThread, Spans};
pub(crate) use stacks::Stacks;
pub(crate) use steps::{StepId, Steps};
pub(crate) use tree::{Tree, forests_between};
pub(crate) use unmarked::MIN_LAYERS;

use crate::trace::{LaunchId, Packed, Trace, WorkId};

/// The relations between the events of one trace.
pub(crate) struct Links {
    pub tree: Tree,
    /// For each API call, the operator and the annotation that it was made in.
    pub launches: Packed<LaunchId, LaunchLink>,
    /// For each GPU event, the API call and the operator that launched it.
    pub gpu: Packed<WorkId, GpuLink>,
    pub autograd: Autograd,
    pub stacks: Stacks,
    pub graph_marks: GraphMarks,
    pub steps: Steps,
}

impl Links {
    /// Links a trace. The trace changes in one way only: it gains a name for each frame or module
    /// that is spelt out nowhere but in an operator's `Call stack` or in a graph's annotation.
    pub fn new(trace: &mut Trace) -> Self {
        stacks::intern_recorded_frames(trace);
        let annotations = Spans::new(&trace.events.ops, trace.events.annotations);
        let (launches, gpu) = launches::link(trace, &annotations);
        let tree = Tree::new(trace, &annotations);
        let autograd = Autograd::new(trace, &tree);
        let stacks = Stacks::new(trace, &tree, &autograd);
        let mut links = Self {
            tree,
            launches,
            gpu,
            autograd,
            stacks,
            graph_marks: GraphMarks::default(),
            steps: Steps::from_markers(trace),
        };
        links.graph_marks = GraphMarks::new(trace, &mut links);

        // Inferring steps needs the other links, so it comes last.
        if !links.steps.are_numbered()
            && let Some(steps) = unmarked::infer_steps(trace, &links)
        {
            links.steps = steps;
        }
        links
    }

    /// The time from which a GPU event was in its stream's queue, which is when its launch call
    /// returned. It is `None` if the call was not recorded.
    pub fn queued(&self, trace: &Trace, event: WorkId) -> Option<i64> {
        let launch = self.gpu.get(event).launch?;
        Some(trace.events.launches.get(launch).span.end)
    }

    /// The time at which the host asked for a GPU event, as far as the trace tells: the start of
    /// its launch call, or else of its operator, or else of the event itself.
    pub fn launched(&self, trace: &Trace, event: WorkId) -> i64 {
        let link = self.gpu.get(event);
        if let Some(launch) = link.launch {
            trace.events.launches.get(launch).span.start
        } else if let Some(op) = link.op {
            trace.op(op).span.start
        } else {
            trace.events.gpu.get(event).span.start
        }
    }
}
