//! What a rule reports: time that is wasted in one place, and what to do about it.

use super::change::Change;
use super::evidence::{Evidence, ExposedCollectives, GapCause, Gaps, SlowRow, time_of_calls};
use super::location::Location;
use crate::analysis::host::gaps::step_number_at;
use crate::run::{CallId, Chore, View};
use crate::trace::FastIndexMap;
use crate::units::{duration, micros, percent, ratio};
use std::cmp::Ordering;

/// A finding as its rule reports it, before it is filtered, simulated and ranked.
pub(super) struct Waste {
    /// The module, function, operator or cause, as the user sees it under `where`.
    pub place: String,
    /// How many calls, chains or gaps there are.
    pub count: u64,
    /// The time that they take now.
    pub now_us: f64,
    /// The least time that they could take after the change.
    pub floor_us: f64,
    /// A few words beside the saving, such as its condition: "if fused".
    pub note: String,
    /// The change to try, for the framework that made the trace.
    pub change: Change,
    /// Where the waste is. If it is `None`, it is taken from the longest of the remedy's calls.
    pub location: Option<Location>,
    pub remedy: Remedy,
}

impl Waste {
    /// Idle time with one cause, all of which could go.
    pub fn of_gaps(
        evidence: &Evidence,
        gaps: &Gaps,
        place: impl Into<String>,
        change: Change,
    ) -> Self {
        let location = evidence
            .whereabouts(gaps)
            .map(|found| found.location.clone());
        Self::of_gaps_at(evidence.view, gaps, location, place.into(), change)
    }

    pub fn of_gaps_at(
        view: &View,
        gaps: &Gaps,
        location: Option<Location>,
        place: String,
        change: Change,
    ) -> Self {
        Self {
            place,
            count: gaps.count,
            now_us: micros(gaps.time),
            floor_us: 0.0,
            note: note_on_gaps(view, gaps),
            change,
            location,
            remedy: Remedy::NO_CALLS,
        }
    }

    /// Idle time in which the next work was queued, so that the host's place does not matter.
    pub fn of_queued_gaps(
        evidence: &Evidence,
        gaps: &Gaps,
        place: impl Into<String>,
        change: Change,
    ) -> Self {
        let view = evidence.view;
        let next_call = gaps.longest.next.and_then(|work| view.work(work).call);
        let op = next_call.and_then(|call| view.call(call).op);
        let location = Location::at(view, op, gaps.longest.span.start);
        Self::of_gaps_at(view, gaps, Some(location), place.into(), change)
    }

    /// Like [`of_gaps`](Self::of_gaps), and the place also says where the host was.
    pub fn of_gaps_in_place(evidence: &Evidence, gaps: &Gaps, what: &str, change: Change) -> Self {
        let place = match evidence.whereabouts(gaps) {
            Some(found) => found.after(what),
            None => what.to_owned(),
        };
        Self::of_gaps(evidence, gaps, place, change)
    }

    /// Calls that could take `kept_share` of their time. This claims them.
    pub fn of_calls(
        evidence: &Evidence,
        calls: Vec<CallId>,
        kept_share: f64,
        place: impl Into<String>,
        change: Change,
    ) -> Self {
        let calls = evidence.claim(calls);
        let now_us = micros(time_of_calls(evidence.view, &calls));
        Self {
            place: place.into(),
            count: calls.len() as u64,
            now_us,
            floor_us: kept_share * now_us,
            note: if kept_share > 0.0 {
                "estimated"
            } else {
                "if avoided"
            }
            .to_owned(),
            change,
            location: None,
            remedy: Remedy::new(calls, kept_share, 1.0),
        }
    }

    /// Adds the idle time that the host's chore causes.
    pub fn with_idle_time_of(mut self, evidence: &Evidence, chore: Chore) -> Self {
        if let Some(gaps) = evidence.gaps.get(&GapCause::Chore(chore)) {
            self.now_us += micros(gaps.time);
            if self.count == 0 {
                self.count = gaps.count;
            }
            if self.remedy.calls.is_empty() && self.location.is_none() {
                self.location = evidence
                    .whereabouts(gaps)
                    .map(|found| found.location.clone());
            }
        }
        self
    }

    /// Exposed communication with one cause, all of which could go or be hidden behind compute.
    pub fn of_collectives(exposed: &ExposedCollectives, place: &str, change: Change) -> Self {
        Self {
            place: place.to_owned(),
            count: exposed.count,
            now_us: exposed.exposed_us,
            floor_us: 0.0,
            note: format!("{} overlaps compute now", percent(exposed.hidden_share)),
            change,
            location: exposed.longest.clone(),
            remedy: Remedy::NO_CALLS,
        }
    }

    /// The waste in rows of the operator table that are far below their roof. Rows that differ only
    /// in strides or operand order have one title, and are one thing to fix, so they are merged.
    /// The advice is that for the first of them, which is the longest.
    pub fn of_slow_rows(rows_with_changes: Vec<(&SlowRow, Change)>) -> Vec<Self> {
        let mut by_title: FastIndexMap<&str, Self> = FastIndexMap::default();
        for (row, change) in rows_with_changes {
            let on_device = remaining_share(row.time_us, row.floor_us, row.attainable_us);
            if let Some(waste) = by_title.get_mut(row.title.as_str()) {
                waste.add_row(row, on_device);
                continue;
            }
            let waste = Self {
                place: row.title.clone(),
                count: row.count,
                now_us: row.time_us,
                floor_us: row.floor_us,
                note: share_of_roof(row.floor_us, row.time_us),
                change,
                location: None,
                remedy: Remedy {
                    calls: row.calls.clone(),
                    on_device,
                    on_host: 1.0,
                    row_number: row.number,
                },
            };
            by_title.insert(&row.title, waste);
        }
        by_title.into_values().collect()
    }

    /// Adds a row whose time the change would multiply by `on_device`.
    fn add_row(&mut self, row: &SlowRow, on_device: f64) {
        let attainable_us = self.now_us * self.remedy.on_device + row.time_us * on_device;
        self.count += row.count;
        self.now_us += row.time_us;
        self.floor_us += row.floor_us;
        self.note = share_of_roof(self.floor_us, self.now_us);
        self.remedy.on_device = attainable_us / self.now_us;
        self.remedy.calls.extend(&row.calls);
    }

    /// The most that the change could save.
    pub fn saves_us(&self) -> f64 {
        self.now_us - self.floor_us
    }

    /// Orders by saving. Equal savings go by their place, and then as in the operator table.
    pub fn largest_first(a: &Self, b: &Self) -> Ordering {
        b.saves_us()
            .total_cmp(&a.saves_us())
            .then_with(|| a.place.cmp(&b.place))
            .then(a.remedy.row_number.cmp(&b.remedy.row_number))
    }
}

/// Says how the idle time is spread, and above all if it came only once.
fn note_on_gaps(view: &View, gaps: &Gaps) -> String {
    if gaps.time_of_other_ranks > 0 {
        let share = gaps.time_of_other_ranks as f64 / gaps.time as f64;
        return format!("{} of it on other ranks", percent(share));
    }
    if gaps.count > 1 {
        return format!("{} each", duration(micros(gaps.time) / gaps.count as f64));
    }
    match step_number_at(view, gaps.longest.span.start) {
        Some(step) if view.links.steps.all.len() > 1 => format!("once, in step {step}"),
        _ => "once; the trace cannot tell if it recurs".to_owned(),
    }
}

fn share_of_roof(floor_us: f64, now_us: f64) -> String {
    format!("{} of roof", percent(floor_us / now_us))
}

/// The calls that a change speeds up, and the factors by which it multiplies their times.
#[derive(Clone, Debug)]
pub(crate) struct Remedy {
    pub calls: Vec<CallId>,
    /// The factor for the time of their kernels or, on a CPU, of the operators.
    pub on_device: f64,
    /// The factor for the host's time that leads up to their launches.
    pub on_host: f64,
    /// The [`SlowRow::number`] of the first of the calls, or 0 if they are not from such a row.
    row_number: usize,
}

impl Remedy {
    /// For a change that is not about particular calls.
    pub const NO_CALLS: Self = Self::new(Vec::new(), 1.0, 1.0);

    pub const fn new(calls: Vec<CallId>, on_device: f64, on_host: f64) -> Self {
        Self {
            calls,
            on_device,
            on_host,
            row_number: 0,
        }
    }

    /// For a change that takes `saves_us` off these calls together. It may concern only some of
    /// their kernels; the simulation spreads the saving over the whole calls.
    pub fn saving(view: &View, calls: Vec<CallId>, saves_us: f64) -> Self {
        let whole_us = micros(calls.iter().map(|&call| view.call(call).time).sum());
        let on_device = ratio(whole_us - saves_us, whole_us).unwrap_or(1.0);
        Self::new(calls, on_device, 1.0)
    }
}

/// The share of its time that work keeps when it takes its attainable time. The work never gets
/// quicker than its floor, nor slower than it is now.
pub(super) fn remaining_share(now_us: f64, floor_us: f64, attainable_us: f64) -> f64 {
    match ratio(attainable_us.max(floor_us), now_us) {
        Some(share) => share.min(1.0),
        None => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_attainable_time_lies_between_the_floor_and_the_present_time() {
        assert_eq!(remaining_share(100.0, 25.0, 50.0), 0.5);
        assert_eq!(remaining_share(100.0, 25.0, 10.0), 0.25);
        assert_eq!(remaining_share(100.0, 25.0, 300.0), 1.0);
        assert_eq!(remaining_share(0.0, 0.0, 5.0), 1.0);
    }
}
