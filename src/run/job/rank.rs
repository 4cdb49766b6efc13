//! One rank, reduced to what a job needs of it.
//!
//! A job can have more ranks than fit in memory, so this summary outlives the rank's trace. Its
//! times are in nanoseconds: on the wall clock if the trace gives that, and else on the trace's.

use crate::device::Device;
use crate::link::{Collective, Description, Pace};
use crate::run::{Origin, Processor, Purposes, View};
use crate::trace::{ProcessGroup, Span};
use rayon::prelude::*;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// A thread takes at least this many calls at a time, because each is little work.
const MIN_CALLS_PER_TASK: usize = 1024;

/// One rank's side of a collective.
#[derive(Clone)]
pub(crate) struct RankCall {
    /// The collective's kind, size and process group.
    pub description: Arc<Description>,
    pub span: Span,
    /// For how much of the span the same processor also computed, and so hid the collective.
    pub hidden_time: i64,
    /// The number of the step that launched the call, if the trace marks its steps.
    pub step: Option<u64>,
    /// The call's sequence number in its process group, if that was recorded.
    pub sequence: Option<u64>,
    /// Whether the call is one of its group's slow first calls.
    pub pace: Pace,
}

/// The selected steps of one rank: who it is, when it ran, and its collectives.
#[derive(Clone, Default)]
pub(crate) struct Rank {
    pub origin: Origin,
    /// The rank's index among the traces that were offered as ranks of the job.
    pub candidate: usize,
    /// The rank's number, as the trace's metadata gives it.
    pub number: Option<u64>,
    pub world_size: Option<u64>,
    /// A digest of the id that our recorder gave the job.
    pub job_id: Option<u64>,
    /// The rank's process groups, except those that span the whole job.
    pub groups: Vec<ProcessGroup>,
    pub device: Option<Device>,
    /// The time that the rank's recorded work and calls cover.
    pub window: Span,
    pub has_wall_time: bool,
    /// For how long communication ran with no computing beside it.
    pub exposed: i64,
    pub calls: Vec<RankCall>,
    pub purposes: Purposes,
    /// The number of selected steps, which is at least 1.
    pub steps: usize,
    /// Whether a single step is selected, of several that were recorded.
    pub is_one_step_of_many: bool,
    /// What to add to a time in the trace, to get a time on the clock of `window` and `calls`.
    pub to_wall: i64,
}

impl Rank {
    pub fn of(view: &View) -> Self {
        let metadata = &view.trace.metadata;
        let main = view.processor(view.main_processor());
        let call_spans = view.collectives().iter().map(|call| call.span);
        let window = call_spans
            .chain(main.window)
            .reduce(Span::hull)
            .unwrap_or_default();
        let wall_start = metadata.wall_time(window.start);
        let to_wall = wall_start.map_or(0, |wall_start| wall_start - window.start);

        let calls = view
            .collectives()
            .par_iter()
            .with_min_len(MIN_CALLS_PER_TASK)
            .map(|collective| RankCall::new(view, main, collective, to_wall))
            .collect();
        let subgroups = metadata
            .groups
            .iter()
            .filter(|group| group.size < metadata.world_size);
        let job_id = metadata.recording.job.as_ref();
        let selects_one_step = view.selection.steps.is_some() && main.steps.len() == 1;

        Self {
            origin: view.origin.clone(),
            candidate: 0,
            number: metadata.rank,
            world_size: metadata.world_size,
            job_id: job_id.map(|id| xxh3_64(id.as_bytes())),
            groups: subgroups.cloned().collect(),
            device: view.device().cloned(),
            window: window.shifted(to_wall),
            has_wall_time: wall_start.is_some(),
            exposed: exposed_communication(main),
            calls,
            purposes: view.purposes(),
            steps: main.steps.len().max(1),
            is_one_step_of_many: selects_one_step && view.links.steps.all.len() > 1,
            to_wall,
        }
    }
}

impl RankCall {
    /// `main` is the view's main processor, which stands in for a collective without a kernel.
    fn new(view: &View, main: &Processor, collective: &Collective, to_wall: i64) -> Self {
        let processor = match collective.first_kernel() {
            Some(kernel) => view.processor(view.work(kernel).processor),
            None => main,
        };
        // Inferred steps are counted from wherever a rank began to record, so their numbers cannot
        // be compared between ranks.
        let steps_are_inferred = view.links.steps.evidence().is_some();
        let step = if steps_are_inferred {
            None
        } else {
            view.links.steps.number_at(collective.launched)
        };
        Self {
            description: Arc::clone(&collective.description),
            span: collective.span.shifted(to_wall),
            hidden_time: processor.compute.within(collective.span),
            step,
            sequence: collective.sequence,
            pace: collective.pace,
        }
    }
}

fn exposed_communication(processor: &Processor) -> i64 {
    let Some(window) = processor.window else {
        return 0;
    };
    processor.compute_or_communication.within(window) - processor.compute.within(window)
}
