//! Decides which of the host's time a CUDA graph would remove.
//!
//! A graph replaces a series of launches with one. So the time before the first launch of a series
//! stays, and the time between its launches goes. A series ends wherever a capture must end.
//!
//! ```text
//! host    Python  launch . launch . launch   .item()   Python  launch . launch
//!         stays   stays   goes     goes      stays     stays   stays   goes
//! ```
//!
//! In a program that uses `torch.compile`, the advice is its `reduce-overhead` mode. That captures
//! each call of a compiled region on its own, and nothing between them.

use crate::link::StepId;
use crate::names::Tag;
use crate::run::{Bucket, View, Work};
use crate::trace::{IdVec, Intervals, Launch, NameId, Span};

/// Longer work between two launches of eager code is no part of the model, and would still run.
const MAX_EAGER_PAUSE_NS: i64 = 1_000_000;

/// Follows the launches of one rank, in order of time.
pub(super) struct Series {
    /// When compiled code ran. It is `None` if the whole step could be captured instead.
    compiled: Option<Intervals>,
    is_graph_launch: IdVec<NameId, bool>,
    /// The start and the step of the last launch, if a series can go on from it.
    last: Option<(i64, Option<StepId>)>,
}

impl Series {
    pub fn new(view: &View) -> Self {
        let trace = &view.trace;
        let compiled = trace.time_in(&Tag::CompiledGraph.among(trace));
        // A serving engine captures its whole forward pass, compiled or not.
        let captures_regions = compiled.hull().is_some() && view.iterations.engine.is_none();
        Self {
            compiled: captures_regions.then_some(compiled),
            is_graph_launch: Tag::GraphLaunch.among(trace),
            last: None,
        }
    }

    /// Takes the next launch, and says whether one graph could hold both it and the launch before.
    /// `last_sync` is when the host last returned from waiting for the GPU.
    pub fn continues_with(&mut self, call: Launch, work: Work, last_sync: i64) -> bool {
        let previous = self.last.take();
        if self.is_graph_launch[call.name] || work.bucket == Bucket::Transfer {
            return false;
        }
        self.last = Some((call.span.start, work.step));
        let Some((start, step)) = previous else {
            return false;
        };
        if step != work.step || last_sync > start {
            return false;
        }
        let between = Span {
            start,
            end: call.span.start.max(start),
        };
        match &self.compiled {
            Some(compiled) => compiled.within(between) == between.length(),
            None => between.length() <= MAX_EAGER_PAUSE_NS,
        }
    }
}
