//! Divides exposed communication among its causes.
//!
//! Communication is exposed while no compute runs beside it. Each collective has one cause, which
//! says what would remove it, and the causes take their exposed time from the timeline's total in
//! the order of [`CollectiveCause`]. The last cause gets what is left, so the parts add up even
//! where collectives overlap.
//!
//! ```text
//! µs          0        200      500          900
//! compute     |########|
//! all-gather  |=================|                  in FSDP's range: 300 µs exposed, 40% hidden
//! all-reduce                    |============|     no special cause: the other 400 µs
//! ```

use super::reductions::Reductions;
use crate::link::{Collective, Pace};
use crate::names::{CollectiveKind, Purpose, Tag};
use crate::run::{Phase, Purposes, View};
use crate::trace::{FastIndexMap, Intervals, Span};
use crate::units::{micros, ratio};

/// Why a collective runs. A collective has the first cause that fits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    const ALL: [Self; 5] = [
        Self::StartUp,
        Self::RepeatedReduction,
        Self::BufferBroadcast,
        Self::ParameterAllGather,
        Self::Other,
    ];
}

/// The busiest device's collectives with one cause.
pub(crate) struct ExposedCollectives {
    pub count: u64,
    /// Their time with no compute beside them.
    pub exposed_us: f64,
    /// The share of their time that has compute beside it.
    pub hidden_share: f64,
}

/// Divides `total_exposed_us`, which is the timeline's exposed communication, among all causes.
pub(super) fn exposed_by_cause(
    view: &View,
    total_exposed_us: f64,
) -> FastIndexMap<CollectiveCause, ExposedCollectives> {
    let processor = view.processor(view.main_processor());
    let window = processor.window.unwrap_or_default();
    let causes = causes_of_collectives(view);

    let mut by_cause = FastIndexMap::default();
    let mut left_us = total_exposed_us;
    for cause in CollectiveCause::ALL {
        let spans = spans_with_cause(view, &causes, cause);
        let count = spans.len() as u64;
        let running = Intervals::union(spans);
        let time = running.within(window);
        let hidden: i64 = running
            .parts_in(window)
            .map(|span| processor.compute.within(span))
            .sum();
        let exposed_us = if cause == CollectiveCause::Other {
            left_us
        } else {
            micros(time - hidden).min(left_us)
        };
        left_us -= exposed_us;
        let exposed = ExposedCollectives {
            count,
            exposed_us,
            hidden_share: ratio(hidden as f64, time as f64).unwrap_or(0.0),
        };
        by_cause.insert(cause, exposed);
    }
    by_cause
}

/// When the busiest device's collectives with the `wanted` cause ran.
fn spans_with_cause(view: &View, causes: &[CollectiveCause], wanted: CollectiveCause) -> Vec<Span> {
    let processor = view.main_processor();
    let mut spans = Vec::new();
    for (call, &cause) in view.collectives().iter().zip(causes) {
        if cause != wanted {
            continue;
        }
        // A collective without a kernel, such as Gloo's, runs on no other device either.
        let kernel = call.first_kernel();
        if kernel.is_none_or(|id| view.work(id).processor == processor) {
            spans.push(call.span);
        }
    }
    spans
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
        .filter(|pass| view.is_in_selected_steps(pass.start))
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
