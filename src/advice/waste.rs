//! What a rule reports: time that is wasted in one place, and what to do about it.

use super::evidence::{ExposedCollectives, Gaps, SlowRow};
use crate::run::{CallId, View};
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
    pub advice: String,
    pub remedy: Remedy,
}

impl Waste {
    /// Idle time with one cause, all of which could go.
    pub fn of_gaps(gaps: &Gaps, place: impl Into<String>, advice: &str) -> Self {
        let now_us = micros(gaps.time);
        Self {
            place: place.into(),
            count: gaps.count,
            now_us,
            floor_us: 0.0,
            note: format!("{} a gap", duration(now_us / gaps.count as f64)),
            advice: advice.to_owned(),
            remedy: Remedy::NO_CALLS,
        }
    }

    /// Exposed communication with one cause, all of which could go or be hidden behind compute.
    pub fn of_collectives(exposed: &ExposedCollectives, place: &str, advice: &str) -> Self {
        Self {
            place: place.to_owned(),
            count: exposed.count,
            now_us: exposed.exposed_us,
            floor_us: 0.0,
            note: format!("{} hidden now", percent(exposed.hidden_share)),
            advice: advice.to_owned(),
            remedy: Remedy::NO_CALLS,
        }
    }

    /// The waste in rows of the operator table that are far below their roof. Rows that differ only
    /// in strides or operand order have one title, and are one thing to fix, so they are merged.
    /// The advice is that for the first of them, which is the longest.
    pub fn of_slow_rows(rows_with_advice: Vec<(&SlowRow, String)>) -> Vec<Self> {
        let mut by_title: FastIndexMap<&str, Self> = FastIndexMap::default();
        for (row, advice) in rows_with_advice {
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
                advice,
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
