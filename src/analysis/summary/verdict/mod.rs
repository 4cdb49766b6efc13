//! The verdict: what the run waits for, and which roof its work is under.
//!
//! These are two answers. The [`Limit`] is the activity that takes most of the critical path, and
//! needs no shapes. The [`Bound`] is the largest part of the device's time, and needs shapes to
//! tell arithmetic from memory traffic. For example, a GPU that runs large matmuls for 90 ms of
//! every 100 ms has the limit `gpu` and the bound `compute`. If it instead waits 70 ms for the
//! loader, the limit is `data_loading` and the bound is `idle`.

mod bound;
mod limit;
mod message;

pub(crate) use bound::Bound;
pub(crate) use limit::Limit;

use super::mix::{WorkShare, work_mix};
use crate::analysis::host::HostOutline;
use crate::analysis::predict::path::Causes;
use crate::analysis::{Finding, OpRow, Tally, Timeline};
use crate::run::View;
use bound::{TimeByRoof, largest_part};
use message::VerdictFacts;
use serde::Serialize;

/// What is said of a selected part that the critical path passes by.
pub(crate) const OFF_THE_PATH: &str =
    "The selection is not on the critical path, so making it faster would gain nothing.";

/// What the run waits for, and where its device's time goes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The largest part of the device's time: `idle`, `communication`, `transfer`, `memory` or
    /// `compute`. It is `unknown` if the time of operators without a roof could change the answer.
    pub bound: &'static str,
    /// The verdict and its evidence, in a few sentences.
    pub message: String,
    /// The time of operators that memory bandwidth limits, in microseconds.
    pub memory_bound_us: f64,
    /// The time of operators that arithmetic limits, in microseconds.
    pub compute_bound_us: f64,
    /// The time that running every modeled operator at its roof would save, in microseconds. It is
    /// `None` if no operator has a roof.
    pub perfect_kernels_save_us: Option<f64>,
    /// What the critical path holds most of: `gpu`, `host`, `data_loading`, `communication`,
    /// `transfer`, `warm_up` or `gpu_stall`. It is `None` for a trace that times no work.
    pub limit: Option<&'static str>,
    /// The kinds of work into which the computing time goes, largest first.
    pub work: Vec<WorkShare>,
}

impl Verdict {
    /// The message as lines. The headline has one to itself, and no sentence is broken.
    pub(crate) fn lines(&self) -> Vec<String> {
        const MAX_LINE_LENGTH: usize = 130;

        let mut sentences = self.message.split_inclusive(". ").map(str::trim_end);
        let mut lines = Vec::from_iter(sentences.next().map(str::to_owned));
        for sentence in sentences {
            match &mut lines[..] {
                [_, .., last] if last.len() + sentence.len() < MAX_LINE_LENGTH => {
                    last.push(' ');
                    last.push_str(sentence);
                }
                _ => lines.push(sentence.to_owned()),
            }
        }
        lines
    }
}

/// Judges the busiest device, whose `timeline` is given. The operator `rows` must hold each call
/// once, and `causes` divides the critical path. `host` is given if the host is the limit.
pub(super) fn verdict(
    view: &View,
    timeline: Timeline,
    rows: &[OpRow],
    findings: &[Finding],
    causes: Causes,
    host: Option<&HostOutline>,
) -> Verdict {
    let main_gpu = view.processor(view.main_processor()).gpu;
    let main_rows = rows.iter().filter(|row| row.gpu == main_gpu);
    let calls = Tally::sum(main_rows.map(|row| &row.group.tally));
    let by_roof = TimeByRoof::of(&calls);
    let bound = if view.times_measure_real_work() {
        largest_part(by_roof, timeline)
    } else {
        Bound::Unknown
    };
    let perfect_kernels_save_us = if calls.floor.is_some() {
        Some(calls.time_saved_at_roof / 1e3)
    } else {
        None
    };
    let limit = causes.limit(view.on_gpu());
    let work = work_mix(view);

    let facts = VerdictFacts {
        view,
        timeline,
        causes,
        calls: &calls,
        findings,
        work: &work,
        bound,
        host,
    };
    let message = match limit {
        Some((limit, _)) => facts.message(limit),
        None => facts.why_no_verdict().to_owned(),
    };
    Verdict {
        bound: bound.name(),
        message,
        memory_bound_us: by_roof.memory_bound_us,
        compute_bound_us: by_roof.compute_bound_us,
        perfect_kernels_save_us,
        limit: limit.map(|(limit, _)| limit.name()),
        work,
    }
}
