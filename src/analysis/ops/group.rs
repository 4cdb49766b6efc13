//! Collects the calls behind one row of the operator table.
//!
//! A group keeps no list of its calls, since a trace can have millions. It keeps their sums, and
//! remembers the longest call, which stands for the others wherever a row shows one dtype or
//! kernel.

use super::tally::{Tally, share_by_time};
use crate::cost::Family;
use crate::parallel::Merge;
use crate::run::{Call, CallId, Phase, ProcessorId, Share, View};
use crate::trace::{FastIndexMap, GeometryId, NameId, WorkId};
use std::cmp::Reverse;
use std::hash::Hash;

/// Groups by processor and key. Processors never share a group, because each has its own roof.
pub(super) type Groups<Key> = FastIndexMap<(ProcessorId, Key), Group>;

/// Groups the view's calls by a key, on all threads. A call without a key is left out. The groups
/// come in the order of their first calls.
pub(super) fn group_calls<Key: Hash + Eq + Send>(
    view: &View,
    key_of: impl Fn(CallId, &Call) -> Option<Key> + Sync,
) -> Groups<Key> {
    view.fold_calls(|groups: &mut Groups<Key>, id, call| {
        if let Some(key) = key_of(id, call) {
            let group = groups.entry((call.processor, key)).or_default();
            group.add_call(view, id, call);
        }
    })
}

/// The sums of some calls, or of parts of calls, on one processor. Times are in nanoseconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub tally: Tally,
    longest: Option<TimedCall>,
    /// The longest call without a cost, which gives the row's reason for unmodeled time.
    longest_unmodeled: Option<TimedCall>,
    /// The time in each family, indexed by the family's number.
    family_time: [i64; Family::ALL.len()],
    /// The time in each phase, indexed by the phase's number.
    phase_time: [i64; Phase::ALL.len()],
    /// Only a group that was filled with single GPU events has a longest event.
    longest_event: Option<TimedEvent>,
}

/// A call and its time in a group. The greatest is the longest and, among equals, the earliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TimedCall {
    time: i64,
    id: Reverse<CallId>,
}

/// A GPU event's time, and the grid and block with which it was launched.
#[derive(Clone, Copy, Debug)]
struct TimedEvent {
    time: i64,
    geometry: Option<GeometryId>,
}

impl Merge for Group {
    fn merge(&mut self, later: Self) {
        self.tally.merge(later.tally);
        self.longest = self.longest.max(later.longest);
        self.longest_unmodeled = self.longest_unmodeled.max(later.longest_unmodeled);
        self.family_time.merge(later.family_time);
        self.phase_time.merge(later.phase_time);
        if let Some(event) = later.longest_event {
            self.keep_if_longest(event);
        }
    }
}

impl Group {
    /// Adds a whole call.
    pub(super) fn add_call(&mut self, view: &View, id: CallId, call: &Call) {
        self.tally.add(view, call);
        self.note_call(view, id, call, call.kernel, call.time);
    }

    /// Adds one GPU event, with its share of its call's cost. The event may also have no call.
    pub(super) fn add_event(&mut self, view: &View, event: WorkId) {
        let kernel = view.trace.events.gpu.get(event);
        let time = kernel.span.length();
        match view.work(event).call {
            Some(id) => {
                let call = view.call(id);
                let share = view.share(&call, event);
                self.tally.add_part(view, Some(&call), time, share);
                self.note_call(view, id, &call, Some(kernel.name), time);
            }
            None => {
                self.tally.add_part(view, None, time, Share::default());
                self.phase_time[view.phase_of_work(event) as usize] += time;
            }
        }
        self.keep_if_longest(TimedEvent {
            time,
            geometry: kernel.geometry,
        });
    }

    /// Adds the time that a call spends in one of its kernels, but none of the call's cost.
    pub(super) fn add_kernel_time(
        &mut self,
        view: &View,
        id: CallId,
        call: &Call,
        kernel: NameId,
        time: i64,
    ) {
        self.tally
            .add_part(view, Some(call), time, Share::default());
        self.note_call(view, id, call, Some(kernel), time);
    }

    /// Adds part of the time of a call that ran on a CPU, with as large a part of its cost.
    pub(super) fn add_cpu_time(&mut self, view: &View, id: CallId, time: i64) {
        let call = view.call(id);
        let share = share_by_time(view, &call, time);
        self.tally.add_part(view, Some(&call), time, share);
        self.note_call(view, id, &call, None, time);
    }

    /// Of equally long events, the first one stays.
    fn keep_if_longest(&mut self, event: TimedEvent) {
        if self
            .longest_event
            .is_none_or(|longest| event.time > longest.time)
        {
            self.longest_event = Some(event);
        }
    }

    /// Updates everything that the group knows about calls, apart from the tally, with the `time`
    /// that a call spends in `kernel`.
    fn note_call(
        &mut self,
        view: &View,
        id: CallId,
        call: &Call,
        kernel: Option<NameId>,
        time: i64,
    ) {
        let timed_call = Some(TimedCall {
            time,
            id: Reverse(id),
        });
        self.longest = self.longest.max(timed_call);
        if view.price(call.price).cost.is_err() {
            self.longest_unmodeled = self.longest_unmodeled.max(timed_call);
        }
        // A call counts as at least 1 ns, so that a group of calls without a duration has a family.
        self.family_time[view.family_in(call, kernel) as usize] += time.max(1);
        self.phase_time[call.phase as usize] += time;
    }

    pub(super) fn time_in(&self, phase: Phase) -> i64 {
        self.phase_time[phase as usize]
    }

    /// The call with the most time in the group, or the earliest of several such calls.
    pub fn longest(&self, view: &View) -> Option<Call> {
        self.longest.map(|call| view.call(call.id.0))
    }

    pub(super) fn longest_unmodeled(&self, view: &View) -> Option<Call> {
        self.longest_unmodeled.map(|call| view.call(call.id.0))
    }

    /// The grid and block of the longest event that [`Self::add_event`] added.
    pub(super) fn longest_event_geometry(&self) -> Option<GeometryId> {
        self.longest_event?.geometry
    }

    /// The family that takes the most of the group's time.
    pub fn family(&self) -> Family {
        Family::ALL
            .into_iter()
            .max_by_key(|&family| self.family_time[family as usize])
            .unwrap_or(Family::Other)
    }
}
