//! Says why each of a rank's collectives runs, and so what would remove it.

use super::reductions::Reductions;
use crate::link::{Collective, Pace};
use crate::names::{CollectiveKind, Purpose, Tag};
use crate::run::{Phase, Purposes, View};
use crate::trace::Intervals;

/// Why a collective runs. A collective has the first cause that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CollectiveCause {
    /// It is one of the first, which connect the ranks or wait for a rank to start.
    StartUp,
    /// It reduces gradients that a later backward pass of the same update reduces again.
    RepeatedReduction,
    /// It is DDP's broadcast of the model's buffers before a forward pass.
    BufferBroadcast,
    /// It is FSDP's all-gather of sharded parameters.
    ParameterAllGather,
    Other,
}

impl CollectiveCause {
    pub const ALL: [Self; 5] = [
        Self::StartUp,
        Self::RepeatedReduction,
        Self::BufferBroadcast,
        Self::ParameterAllGather,
        Self::Other,
    ];
}

/// The cause of each of the view's collectives, in their order.
pub(crate) fn causes_of_collectives(view: &View) -> Vec<CollectiveCause> {
    let calls = view.collectives();
    if calls.is_empty() {
        return Vec::new();
    }
    let purposes = view.purposes();
    let reductions = Reductions::new(view, &purposes);
    let wrappers = Wrappers::new(view, &purposes);

    // With `broadcast_buffers`, DDP broadcasts in every pass. Rarer broadcasts are something else.
    let passes = view.phases.backward.iter();
    let pass_count = passes
        .filter(|pass| view.is_selected_on_host(pass.start))
        .count();
    let broadcasts = calls.iter().filter(|call| wrappers.is_ddp_broadcast(call));
    let broadcasts_in_each_pass = broadcasts.count() >= pass_count;

    let mut causes = Vec::with_capacity(calls.len());
    for call in calls {
        let cause = if call.pace == Pace::StartUp {
            CollectiveCause::StartUp
        } else if reductions.is_repeated(call) {
            CollectiveCause::RepeatedReduction
        } else if broadcasts_in_each_pass && wrappers.is_ddp_broadcast(call) {
            CollectiveCause::BufferBroadcast
        } else if wrappers.is_fsdp_all_gather(call) {
            CollectiveCause::ParameterAllGather
        } else {
            CollectiveCause::Other
        };
        causes.push(cause);
    }
    causes
}

/// Recognises the collectives of DDP and FSDP. The advice names their options, so a collective must
/// have been launched inside one of their ranges, and not merely look like theirs.
struct Wrappers<'a> {
    view: &'a View,
    purposes: &'a Purposes,
    in_ddp: Intervals,
    in_fsdp: Intervals,
}

impl<'a> Wrappers<'a> {
    fn new(view: &'a View, purposes: &'a Purposes) -> Self {
        let trace = &view.trace;
        Self {
            view,
            purposes,
            in_ddp: trace.time_in(&Tag::ReplicatedForward.among(trace)),
            in_fsdp: trace.time_in(&Tag::ShardingRange.among(trace)),
        }
    }

    fn purpose_of(&self, call: &Collective) -> Option<Purpose> {
        let &(purpose, _) = self.purposes.get(&call.description.group_name)?;
        Some(purpose)
    }

    fn is_ddp_broadcast(&self, call: &Collective) -> bool {
        call.description.kind == CollectiveKind::Broadcast
            && self.purpose_of(call) == Some(Purpose::Data)
            && self.view.phases.at(call.launched) == Phase::Forward
            && self.in_ddp.has(call.launched)
    }

    fn is_fsdp_all_gather(&self, call: &Collective) -> bool {
        call.description.kind == CollectiveKind::AllGather
            && self.purpose_of(call) == Some(Purpose::Sharded)
            && self.view.phases.at(call.launched) != Phase::Optimizer
            && self.in_fsdp.has(call.launched)
    }
}
