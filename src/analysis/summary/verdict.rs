//! What the run waits for, and which roof its work is under.

use super::mix::{largest_in_words, work_mix};
use crate::analysis::predict::path::Causes;
use crate::analysis::{Finding, FindingKind, OpRow, Tally, Timeline, WorkShare};
use crate::run::View;
use crate::units::{duration, joined, micros, percent, ratio};
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    pub(crate) enum Bound {
        Compute = "compute",
        Memory = "memory",
        Communication = "communication",
        Transfer = "transfer",
        Idle = "idle",
        Unknown = "unknown",
    }
}

vocabulary! {
    pub(crate) enum Limit {
        Gpu = "gpu",
        Host = "host",
        DataLoading = "data_loading",
        Communication = "communication",
        Transfer = "transfer",
        WarmUp = "warm_up",
    }
}

/// What the run waits for, and where its device's time goes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The largest part of the time: `idle`, `communication`, `transfer`, `memory` or `compute`; or `unknown` when
    /// time without a roof could change the answer.
    pub bound: &'static str,
    /// The verdict and its evidence, in a sentence or two.
    pub message: String,
    /// The time of operators that memory bandwidth bounds.
    pub memory_bound_us: f64,
    /// The time of operators that arithmetic bounds.
    pub compute_bound_us: f64,
    /// What running every modeled operator at its roof would save.
    pub perfect_kernels_save_us: Option<f64>,
    /// What the critical path holds most of: `gpu`, `host`, `data_loading`, `communication`, `transfer` or `warm_up`.
    /// `None` for a trace that times no work.
    pub limit: Option<&'static str>,
    /// Where the computing time goes, largest first.
    pub work: Vec<WorkShare>,
}

impl Verdict {
    /// The headline, and then the rest of the message.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = &str> {
        let end = self
            .message
            .find(". ")
            .map_or(self.message.len(), |stop| stop + 1);
        [&self.message[..end], self.message[end..].trim_start()]
            .into_iter()
            .filter(|part| !part.is_empty())
    }
}

/// `rows` hold each call once.
pub(crate) fn verdict(
    view: &View,
    timeline: Timeline,
    rows: &[OpRow],
    findings: &[Finding],
    causes: Causes,
) -> Verdict {
    let gpu = view.processor(view.main_processor()).gpu;
    let tally = Tally::sum(
        rows.iter()
            .filter(|row| row.gpu == gpu)
            .map(|row| &row.group.tally),
    );
    let [compute, memory, open] = [
        tally.compute_bound_time,
        tally.roofed_time - tally.compute_bound_time,
        tally.time - tally.roofed_time,
    ]
    .map(micros);
    let parts = [
        (Bound::Compute, compute),
        (Bound::Memory, memory),
        (Bound::Communication, timeline.exposed_comm_us),
        (Bound::Transfer, timeline.exposed_transfer_us),
        (Bound::Idle, timeline.idle_us),
    ];
    let (largest, most) = parts.into_iter().fold((Bound::Unknown, 0.0), |best, part| {
        if part.1 > best.1 { part } else { best }
    });
    let could_change = parts[..2]
        .iter()
        .any(|&(name, time)| name != largest && time + open > most);
    let bound = if could_change || !view.times_are_work() {
        Bound::Unknown
    } else {
        largest
    };

    let perfect_kernels_save_us = tally.floor.map(|_| tally.above_floor / 1e3);
    let limit = causes.limit(view.on_gpu());
    let work = work_mix(view);
    let story = Story {
        view,
        timeline,
        causes,
        tally: &tally,
        findings,
    };
    let message = match limit {
        Some((limit, time)) => {
            let sentences = [
                Some(story.headline(limit, time, &work)),
                story.detail(limit, bound),
                story.caveat(limit),
            ];
            joined(sentences.into_iter().flatten(), " ")
        }
        None if view.times_are_work() => "No verdict: the trace holds no timed work.".to_owned(),
        None => {
            "No verdict: the operators launch device work that this trace does not time.".to_owned()
        }
    };
    Verdict {
        bound: bound.name(),
        message,
        memory_bound_us: memory,
        compute_bound_us: compute,
        perfect_kernels_save_us,
        limit: limit.map(|(limit, _)| limit.name()),
        work,
    }
}

/// The figures that the verdict's sentences rest on.
struct Story<'a> {
    view: &'a View,
    timeline: Timeline,
    causes: Causes,
    tally: &'a Tally,
    findings: &'a [Finding],
}

impl Story<'_> {
    fn of_span(&self, time_us: f64) -> String {
        percent(ratio(time_us, self.timeline.span_us).unwrap_or(0.0))
    }

    fn of_path(&self, time_us: f64) -> String {
        percent(ratio(time_us, self.causes.span_us() - self.causes.unrecorded_us).unwrap_or(0.0))
    }

    fn headline(&self, limit: Limit, time_us: f64, work: &[WorkShare]) -> String {
        let (
            Causes {
                compute_us,
                launch_us,
                host_us,
                ..
            },
            on_gpu,
        ) = (self.causes, self.view.on_gpu());
        let share = self.of_path(time_us);
        let work = largest_in_words(work);
        let lead = match limit {
            Limit::Gpu if launch_us > compute_us => {
                format!(
                    "GPU-bound: for {} of the time kernels are queued and none runs",
                    self.of_path(launch_us)
                )
            }
            Limit::Gpu => return format!("GPU-bound: {work}."),
            Limit::Host if on_gpu => {
                format!("Host-bound: the host sets the pace for {share} of the time")
            }
            Limit::Host if compute_us >= time_us / 2.0 => return format!("CPU-bound: {work}."),
            Limit::Host => format!(
                "Overhead-bound: {} of the time passes outside any operator",
                self.of_path(host_us - self.causes.unrecorded_us)
            ),
            Limit::DataLoading => {
                format!("Loader-bound: {share} of the time passes waiting for data")
            }
            Limit::Communication => {
                format!("Communication-bound: {share} of the time passes waiting for collectives")
            }
            Limit::Transfer => {
                format!(
                    "Transfer-bound: {share} of the time passes waiting for copies to or from the host"
                )
            }
            Limit::WarmUp => {
                format!("Cold start: {share} of the time goes into loading and setting up")
            }
        };
        if work.is_empty() {
            format!("{lead}.")
        } else {
            format!("{lead}; the computing is {work}.")
        }
    }

    /// What shapes add.
    fn detail(&self, limit: Limit, bound: Bound) -> Option<String> {
        let tally = self.tally;
        let of_work = |time_us: f64| percent(ratio(time_us, micros(tally.time)).unwrap_or(0.0));
        let compute = micros(tally.compute_bound_time);
        let memory = micros(tally.roofed_time - tally.compute_bound_time);
        let chains = self
            .findings
            .iter()
            .filter(|finding| finding.kind == FindingKind::Fusion);
        let fusable: f64 = chains.map(|finding| finding.now_us).sum();
        let saved = tally.above_floor / 1e3;
        let is_roofed = tally.floor.is_some() && tally.roofed_time * 10 >= tally.time * 9;
        match bound {
            _ if limit == Limit::Host
                && self.view.on_gpu()
                && self.timeline.idle_us < self.timeline.span_us / 4.0 =>
            {
                let metadata = &self.view.trace.metadata;
                let rank = metadata.rank.filter(|_| metadata.world_size > Some(1));
                let whose = rank.map_or("Its".to_owned(), |rank| format!("Rank {rank}'s"));
                Some(format!(
                    "{whose} GPU is idle for only {}, and would limit next.",
                    self.of_span(self.timeline.idle_us)
                ))
            }
            _ if limit == Limit::Host && self.view.on_gpu() => (is_roofed
                && saved < self.timeline.idle_us / 2.0)
                .then(|| format!("Perfect kernels would save only {}.", self.of_span(saved))),
            _ if !matches!(limit, Limit::Gpu | Limit::Host) => None,
            Bound::Memory if fusable > memory / 2.0 => Some(format!(
                "Memory-bound: unfused elementwise operators take {} of that.",
                of_work(fusable)
            )),
            Bound::Memory => Some(format!(
                "Memory-bound: bandwidth limits {} of that.",
                of_work(memory)
            )),
            Bound::Compute => Some(format!(
                "Compute-bound: arithmetic limits {} of that.",
                of_work(compute)
            )),
            _ => None,
        }
    }

    fn caveat(&self, limit: Limit) -> Option<String> {
        let Timeline {
            idle_us,
            compute_us,
            ..
        } = self.timeline;
        let has_stacks = self.view.trace.metadata.has_python_stacks;
        match limit {
            _ if self.causes.unrecorded_us > 0.1 * self.causes.span_us() => Some(format!(
                "That leaves out {} in which a rank had not begun to record.",
                duration(self.causes.unrecorded_us)
            )),
            Limit::Gpu
                if idle_us > 0.7 * compute_us
                    && self.causes.launch_us <= self.causes.compute_us =>
            {
                Some(format!(
                    "The GPU is also idle for {} of the time.",
                    self.of_span(idle_us)
                ))
            }
            Limit::Host if has_stacks && idle_us > compute_us => Some(
                "Recording Python stacks inflates the idle time; confirm it without with_stack."
                    .to_owned(),
            ),
            _ => None,
        }
    }
}
