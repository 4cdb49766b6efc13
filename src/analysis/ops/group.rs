//! The calls behind a row of the operator table.

use crate::analysis::Tally;
use crate::cost::Family;
use crate::link::AutogradPass;
use crate::parallel::Merge;
use crate::run::{Call, CallId, Share, View};
use crate::trace::{GeometryId, NameId, WorkId};
use std::cmp::Reverse;

/// The earliest of the longest calls.
type Longest = Option<(i64, Reverse<CallId>)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub tally: Tally,
    longest: Longest,
    longest_unmodeled: Longest,
    family_time: [i64; Family::ALL.len()],
    pub(super) backward_time: i64,
    /// Of the longest event, for a group of GPU events.
    pub(super) geometry: Option<(i64, Option<GeometryId>)>,
}

impl Merge for Group {
    fn merge(&mut self, later: Self) {
        self.tally.merge(later.tally);
        self.longest = self.longest.max(later.longest);
        self.longest_unmodeled = self.longest_unmodeled.max(later.longest_unmodeled);
        self.family_time.merge(later.family_time);
        self.backward_time += later.backward_time;
        later
            .geometry
            .inspect(|&(time, geometry)| self.add_geometry(time, geometry));
    }
}

impl Group {
    pub(super) fn add(&mut self, view: &View, id: CallId, call: &Call) {
        self.tally.add(view, call);
        self.describe(view, id, call, call.kernel, call.time);
    }

    /// One GPU event, with its share of its call.
    pub(super) fn add_event(&mut self, view: &View, event: WorkId) {
        let kernel = view.trace.events.gpu.get(event);
        let id = view.work(event).call;
        let call = id.map(|id| view.call(id));
        let time = kernel.span.length();
        let share = call
            .map(|call| view.share(&call, event))
            .unwrap_or_default();
        self.tally.add_part(view, call.as_ref(), time, share);
        id.zip(call)
            .inspect(|(id, call)| self.describe(view, *id, call, Some(kernel.name), time));
        self.add_geometry(time, kernel.geometry);
    }

    /// On a CPU, `time` of a call, with that share of its cost.
    pub(super) fn add_stretch(&mut self, view: &View, id: CallId, call: &Call, time: i64) {
        let share = view
            .cost(call)
            .map(Share::whole)
            .unwrap_or_default()
            .part(time, call.time);
        self.tally.add_part(view, Some(call), time, share);
        self.describe(view, id, call, None, time);
    }

    fn add_geometry(&mut self, time: i64, geometry: Option<GeometryId>) {
        if self.geometry.is_none_or(|(longest, _)| time > longest) {
            self.geometry = Some((time, geometry));
        }
    }

    /// Everything but the tally, for the `time` that the call spends in `kernel`.
    pub(super) fn describe(
        &mut self,
        view: &View,
        id: CallId,
        call: &Call,
        kernel: Option<NameId>,
        time: i64,
    ) {
        let price = view.price(call.price);
        let own = Some((time, Reverse(id)));
        self.longest = self.longest.max(own);
        if price.cost.is_err() {
            self.longest_unmodeled = self.longest_unmodeled.max(own);
        }
        self.family_time[view.family_in(call, kernel) as usize] += time.max(1);
        self.backward_time += if view.phase(call) == AutogradPass::Forward {
            0
        } else {
            time
        };
    }

    pub fn longest(&self, view: &View) -> Option<Call> {
        self.longest.map(|(_, Reverse(id))| view.call(id))
    }

    pub(super) fn longest_unmodeled(&self, view: &View) -> Option<Call> {
        self.longest_unmodeled.map(|(_, Reverse(id))| view.call(id))
    }

    pub fn family(&self) -> Family {
        Family::ALL
            .into_iter()
            .max_by_key(|&family| self.family_time[family as usize])
            .unwrap_or(Family::Other)
    }
}
