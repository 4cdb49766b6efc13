//! How events relate: nesting, kernel to launch to operator, backward to forward, modules,
//! steps, collectives and graph replays. Nothing here knows a formula.

mod autograd;
mod collectives;
mod description;
mod graphs;
mod launches;
mod lost;
mod paths;
mod repetition;
mod spans;
mod stacks;
mod start_up;
mod steps;
mod tree;
mod unmarked;

pub(crate) use autograd::{Autograd, AutogradPass};
pub(crate) use collectives::{Collective, collectives};
pub(crate) use description::Description;
pub(crate) use graphs::{CapturedLaunch, captures, eager_launches, replays};
pub(crate) use launches::{GpuLink, LaunchLink};
pub(crate) use lost::LostRecords;
pub(crate) use paths::PathId;
pub(crate) use repetition::repetitions;
pub(crate) use spans::Spans;
pub(crate) use stacks::Stacks;
pub(crate) use start_up::Pace;
pub(crate) use steps::{StepId, Steps};
pub(crate) use tree::{Tree, stretches_between};

use crate::trace::{LaunchId, Packed, Trace, WorkId};
pub(crate) use unmarked::LEAST_LAYERS;

pub(crate) struct Links {
    pub tree: Tree,
    pub launches: Packed<LaunchId, LaunchLink>,
    pub gpu: Packed<WorkId, GpuLink>,
    pub autograd: Autograd,
    pub stacks: Stacks,
    pub steps: Steps,
}

impl Links {
    /// The trace gains the names of frames that only a `Call stack` spells out.
    pub fn new(trace: &mut Trace) -> Self {
        stacks::intern_recorded_frames(trace);
        let annotations = Spans::new(&trace.events.ops, trace.events.annotations);
        let (launches, gpu) = launches::link(trace, &annotations);
        let tree = Tree::new(trace, &annotations);
        let autograd = Autograd::new(trace, &tree);
        let stacks = Stacks::new(trace, &tree, &autograd);
        let links = Self {
            tree,
            launches,
            gpu,
            autograd,
            stacks,
            steps: Steps::new(trace),
        };
        match Steps::inferred(trace, &links) {
            Some(steps) => Self { steps, ..links },
            None => links,
        }
    }

    /// When a GPU event was in its stream's queue: once its launch call had returned.
    pub fn queued(&self, trace: &Trace, event: WorkId) -> Option<i64> {
        self.gpu
            .get(event)
            .launch
            .map(|launch| trace.events.launches.get(launch).span.end)
    }

    /// When the host asked for a GPU event, as far as the trace tells.
    pub fn launched(&self, trace: &Trace, event: WorkId) -> i64 {
        match self.gpu.get(event) {
            GpuLink {
                launch: Some(launch),
                ..
            } => trace.events.launches.get(launch).span.start,
            GpuLink { op: Some(op), .. } => trace.op(op).span.start,
            _ => trace.events.gpu.get(event).span.start,
        }
    }
}
