//! What each of a rank's process groups is for.
//!
//! A group's description says so, where the framework wrote one. Otherwise the purpose is inferred
//! from the group's collectives and their phases. The first row that fits decides:
//!
//! | Collectives | Purpose |
//! |---|---|
//! | Some are launched inside FSDP's ranges | Sharded |
//! | Most are sends and receives | Pipeline |
//! | Most are all-to-alls, in a run with expert kernels | Expert |
//! | A reduction in each forward pass | Tensor |
//! | Both all-gathers and reduce-scatters, in training | Sharded |
//! | A reduction in each training step | Data |
//!
//! A *reduction* is an all-reduce or a reduce-scatter. For example, a group that all-reduces 25 MB
//! twelve times in each backward pass, and 4 bytes in each forward pass, is data-parallel: the
//! small message is a loss, and is ignored.

use crate::link::Collective;
use crate::names::{CollectiveKind, Purpose, Role, Tag};
use crate::run::{Phase, View};
use crate::trace::{FastIndexMap, Intervals, Span};
use std::sync::Arc;

/// Smaller messages carry losses, norms and flags, and say nothing about a group's purpose.
const MIN_TELLING_BYTES: u64 = 1024;

/// For each process group by its name: its purpose, and whether that purpose is inferred.
pub(crate) type Purposes = FastIndexMap<Option<Arc<str>>, (Purpose, bool)>;

impl View {
    /// The purposes of the groups with selected collectives. A group is missing if nothing tells
    /// its purpose.
    pub fn purposes(&self) -> Purposes {
        let mut calls_by_group: FastIndexMap<&Option<Arc<str>>, Vec<&Collective>> =
            FastIndexMap::default();
        for call in self.collectives() {
            let calls = calls_by_group
                .entry(&call.description.group_name)
                .or_default();
            if call
                .description
                .bytes()
                .is_none_or(|bytes| bytes >= MIN_TELLING_BYTES)
            {
                calls.push(call);
            }
        }

        let fsdp_ranges = self.trace.time_in(&Tag::ShardingRange.among(&self.trace));
        let mut purposes = Purposes::default();
        for (name, calls) in calls_by_group {
            let listed = self.trace.metadata.group(name.as_deref());
            let described = listed.and_then(|group| Purpose::described_as(&group.description));
            let inferred = infer_purpose(self, &calls, &fsdp_ranges);
            let (purpose, is_inferred) = match (described, inferred) {
                // A group that is described as data-parallel also serves sharded parameters.
                (Some(Purpose::Data), Some(Purpose::Sharded)) => (Purpose::Sharded, true),
                (Some(described), _) => (described, false),
                (None, Some(inferred)) => (inferred, true),
                (None, None) => continue,
            };
            purposes.insert(name.clone(), (purpose, is_inferred));
        }
        purposes
    }
}

/// The purpose that a group's `calls` show, by the table at the top of this file.
fn infer_purpose(view: &View, calls: &[&Collective], fsdp_ranges: &Intervals) -> Option<Purpose> {
    if calls.iter().any(|call| fsdp_ranges.has(call.launched)) {
        return Some(Purpose::Sharded);
    }
    let step_count = view.processor(view.main_processor()).steps.len().max(1);
    let backward_pass_count = view.phases.backward.iter().count();
    let is_training = backward_pass_count > 0;
    let counts = CallCounts::new(view, calls, is_training);

    if counts.sends_and_receives * 2 > calls.len() {
        Some(Purpose::Pipeline)
    } else if counts.all_to_alls * 2 > calls.len() && has_expert_kernels(view) {
        Some(Purpose::Expert)
    } else if counts.reductions_in_forward_pass >= step_count.max(backward_pass_count)
        // Tensor parallelism reduces about as often in the forward pass as in the backward pass.
        && counts.reductions_in_forward_pass * 10 > counts.reductions
    {
        Some(Purpose::Tensor)
    } else if is_training && counts.reduce_scatters > 0 && counts.all_gathers > 0 {
        Some(Purpose::Sharded)
    } else if is_training && counts.reductions >= step_count {
        Some(Purpose::Data)
    } else {
        None
    }
}

/// How many of a group's collectives are of each telling sort.
#[derive(Default)]
struct CallCounts {
    sends_and_receives: usize,
    all_to_alls: usize,
    all_gathers: usize,
    reduce_scatters: usize,
    /// The all-reduces and reduce-scatters outside the data loader.
    reductions: usize,
    /// Those of the `reductions` that are inside a forward pass.
    reductions_in_forward_pass: usize,
}

impl CallCounts {
    fn new(view: &View, calls: &[&Collective], is_training: bool) -> Self {
        let mut counts = Self::default();
        for call in calls {
            match call.description.kind {
                CollectiveKind::Send | CollectiveKind::Recv | CollectiveKind::SendRecv => {
                    counts.sends_and_receives += 1;
                }
                CollectiveKind::AllToAll => counts.all_to_alls += 1,
                CollectiveKind::AllGather => counts.all_gathers += 1,
                CollectiveKind::AllReduce => counts.add_reduction(view, call.launched, is_training),
                CollectiveKind::ReduceScatter => {
                    counts.reduce_scatters += 1;
                    counts.add_reduction(view, call.launched, is_training);
                }
                _ => {}
            }
        }
        counts
    }

    fn add_reduction(&mut self, view: &View, launched: i64, is_training: bool) {
        let phase = view.phases.at(launched);
        if phase != Phase::Data {
            self.reductions += 1;
        }
        // The forward phase is all time outside the other phases. So it also holds the gradients
        // that are reduced between the backward pass and the optimizer's step.
        if phase == Phase::Forward && (!is_training || backward_pass_comes_next(view, launched)) {
            self.reductions_in_forward_pass += 1;
        }
    }
}

/// Whether a backward pass begins after `time`, and before any step of the optimizer does.
fn backward_pass_comes_next(view: &View, time: i64) -> bool {
    let rest_of_run = Span {
        start: time,
        end: i64::MAX / 2,
    };
    let Some(backward) = view.phases.backward.parts_in(rest_of_run).next() else {
        return false;
    };
    let optimizer = view.phases.optimizer.parts_in(rest_of_run).next();
    optimizer.is_none_or(|optimizer| backward.start < optimizer.start)
}

/// Whether the run has kernels of a mixture of experts. All-to-alls alone do not show that, because
/// they also move embeddings, and sequences between attention heads.
fn has_expert_kernels(view: &View) -> bool {
    view.has_call(|call| {
        let role = view.kernel_facts(&call).and_then(|facts| facts.role);
        matches!(role, Some(Role::Experts | Role::Routing))
    })
}
