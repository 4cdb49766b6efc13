//! What to fix, ranked by the most time each fix could save. No time is counted in two findings:
//! idle time, exposed communication and exposed copies are disjoint, and each call is in at most
//! one fusable chain or else in one row.

mod fusion;
mod idle;
mod kernels;

use super::model::Bucket;
use super::{Analysis, Timeline};
use crate::units::{micros, percent, ratio};
use serde::Serialize;

/// One fix, with an upper bound on what it saves over the whole trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `fusion`, `below_roof` or `launch_overhead`.
    pub kind: &'static str,
    /// The module, function, operator or cause.
    #[serde(rename = "where")]
    pub place: String,
    /// How many calls, chains or gaps.
    pub calls: u64,
    /// The time it takes now.
    pub now_us: f64,
    /// The least it could take.
    pub floor_us: f64,
    /// The difference.
    pub saves_us: f64,
    /// On what condition, in a few words.
    pub note: String,
    /// The next step to try.
    pub advice: String,
}

impl Finding {
    fn new(kind: &'static str, place: impl Into<String>, calls: u64, now_us: f64, floor_us: f64) -> Self {
        Self {
            kind,
            place: place.into(),
            calls,
            now_us,
            floor_us,
            saves_us: now_us - floor_us,
            note: String::new(),
            advice: String::new(),
        }
    }

    fn advising(self, note: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { note: note.into(), advice: advice.into(), ..self }
    }
}

impl Analysis {
    /// For the busiest device, largest saving first.
    pub(super) fn findings(&self, timeline: Timeline) -> Vec<Finding> {
        if !self.model.times_are_work {
            return Vec::new();
        }
        let (mut findings, unchained) = self.fusion_findings();
        findings.extend(self.kernel_findings(unchained));
        findings.extend(self.idle_findings(timeline));
        findings.extend(self.exposure_findings(timeline));
        findings.retain(|finding| finding.saves_us > timeline.span_us / 400.0);
        findings.sort_by(|a, b| b.saves_us.total_cmp(&a.saves_us).then_with(|| a.place.cmp(&b.place)));
        findings
    }

    fn exposure_findings(&self, timeline: Timeline) -> [Finding; 2] {
        let processor = self.main_processor();
        let of = |bucket| {
            self.model
                .work
                .iter()
                .enumerate()
                .filter(move |(_, work)| work.bucket == bucket && work.processor == processor)
        };
        let communication = micros(of(Bucket::Communication).map(|(_, work)| work.span.length()).sum());
        let beside_compute =
            of(Bucket::Communication).map(|(_, work)| self.model.processors[processor].compute.within(work.span));
        let hidden = percent(ratio(micros(beside_compute.sum()), communication).unwrap_or(0.0));
        let pageable = of(Bucket::Transfer)
            .filter(|&(event, _)| self.trace.name(self.trace.events.gpu[event].name).contains("Pageable"));
        let is_pageable =
            micros(pageable.map(|(_, work)| work.span.length()).sum()) > timeline.exposed_transfer_us / 2.0;
        let pin = if is_pageable { "Most use pageable memory: pin it (pin_memory=True), and copy" } else { "Copy" };
        [
            Finding::new("exposed_communication", "collectives with no compute beside them", of(Bucket::Communication).count() as u64, timeline.exposed_comm_us, 0.0).advising(
                format!("{hidden} hidden now"),
                "Run `rooftrace comms` on all ranks to tell waiting from transfer; then start collectives earlier, or give each more compute to hide behind.",
            ),
            Finding::new("transfer", "copies between host and device", of(Bucket::Transfer).count() as u64, timeline.exposed_transfer_us, 0.0)
                .advising("if overlapped", format!("{pin} with non_blocking=True on a side stream, or keep the data on the device.")),
        ]
    }
}
