//! Puts the verdict into words.
//!
//! The message has up to three sentences. The headline names the limit, the detail says what roofs
//! add to it or what would limit next, and the caveat warns where the headline could mislead:
//!
//! ```text
//! headline    GPU-bound: matmul 70%, attention 20%.
//! detail      Compute-bound: arithmetic limits 85% of that.
//! caveat      The GPU is also idle for 45% of the time.
//! ```

use super::bound::{Bound, TimeByRoof};
use super::limit::Limit;
use crate::analysis::predict::path::Causes;
use crate::analysis::summary::mix::{WorkShare, largest_in_words};
use crate::analysis::{Finding, FindingKind, Tally, Timeline};
use crate::run::View;
use crate::units::{duration, joined, micros, percent, ratio};

/// Without a GPU, a run is CPU-bound if operators compute for at least this share of the host's
/// time. Otherwise it is bound by the overhead between them.
const MIN_CPU_COMPUTE_SHARE: f64 = 0.5;
/// A GPU that waits for its host, yet is idle for less than this share of the span, would be the
/// next limit.
const MAX_IDLE_SHARE_OF_NEXT_LIMIT: f64 = 0.25;
/// What perfect kernels would save is stated only if this percentage of the operators' time has a
/// roof.
const MIN_ROOFED_PERCENT: i128 = 90;
/// A saving below this share of the idle time shows that the kernels are not the problem.
const MAX_SMALL_SAVING_SHARE_OF_IDLE: f64 = 0.5;
/// Unfused operators are named as the reason once they take more than this share of the
/// memory-bound time.
const MIN_FUSABLE_SHARE: f64 = 0.5;
/// Waiting for a rank that had not begun to record is mentioned above this share of the critical
/// path.
const MIN_MENTIONED_UNRECORDED_SHARE: f64 = 0.1;
/// The idle time of a GPU-bound run is mentioned above this share of its compute time.
const MIN_MENTIONED_IDLE_TO_COMPUTE: f64 = 0.7;

/// The figures that the verdict's sentences rest on. All but `causes` are of the busiest device.
pub(super) struct VerdictFacts<'a> {
    pub view: &'a View,
    pub timeline: Timeline,
    /// How the critical path divides.
    pub causes: Causes,
    /// The sum over the device's calls.
    pub calls: &'a Tally,
    pub findings: &'a [Finding],
    pub work: &'a [WorkShare],
    pub bound: Bound,
}

impl VerdictFacts<'_> {
    /// Words the verdict of a run whose critical path spends `limit_us` on its `limit`.
    pub fn message(&self, limit: Limit, limit_us: f64) -> String {
        let sentences = [
            Some(self.headline(limit, limit_us)),
            self.detail(limit),
            self.caveat(limit),
        ];
        joined(sentences.into_iter().flatten(), " ")
    }

    /// The message for a trace whose critical path shows no limit.
    pub fn why_no_verdict(&self) -> &'static str {
        if self.view.times_measure_real_work() {
            "No verdict: the trace holds no timed work."
        } else {
            "No verdict: the operators launch device work that this trace does not time."
        }
    }

    fn headline(&self, limit: Limit, limit_us: f64) -> String {
        let causes = &self.causes;
        let share = self.percent_of_path(limit_us);
        let work = largest_in_words(self.work);
        // Where the computing is itself the limit, the kinds of work are the whole headline.
        let claim = match limit {
            Limit::Gpu if self.gaps_outweigh_kernels() => format!(
                "GPU-bound: for {} of the time kernels are queued and none runs",
                self.percent_of_path(causes.launch_us)
            ),
            Limit::Gpu => return format!("GPU-bound: {work}."),
            Limit::Host if self.view.on_gpu() => {
                format!("Host-bound: the host sets the pace for {share} of the time")
            }
            Limit::Host if causes.compute_us >= MIN_CPU_COMPUTE_SHARE * limit_us => {
                return format!("CPU-bound: {work}.");
            }
            Limit::Host => format!(
                "Overhead-bound: {} of the time passes outside any operator",
                self.percent_of_path(causes.host_us - causes.unrecorded_us)
            ),
            Limit::DataLoading => {
                format!("Loader-bound: {share} of the time passes waiting for data")
            }
            Limit::Communication => {
                format!("Communication-bound: {share} of the time passes waiting for collectives")
            }
            Limit::Transfer => format!(
                "Transfer-bound: {share} of the time passes waiting for copies to or from the host"
            ),
            Limit::WarmUp => {
                format!("Cold start: {share} of the time goes into loading and setting up")
            }
        };
        if work.is_empty() {
            format!("{claim}.")
        } else {
            format!("{claim}; the computing is {work}.")
        }
    }

    fn detail(&self, limit: Limit) -> Option<String> {
        match limit {
            Limit::Host if self.view.on_gpu() => self.detail_of_waiting_gpu(),
            Limit::Gpu | Limit::Host => self.detail_of_roof(),
            Limit::DataLoading | Limit::Communication | Limit::Transfer | Limit::WarmUp => None,
        }
    }

    /// For a GPU that waits for its host, says that a faster host would gain little, or that faster
    /// kernels would.
    fn detail_of_waiting_gpu(&self) -> Option<String> {
        let idle_us = self.timeline.idle_us;
        if idle_us < MAX_IDLE_SHARE_OF_NEXT_LIMIT * self.timeline.span_us {
            let metadata = &self.view.trace.metadata;
            let has_other_ranks = metadata.world_size.is_some_and(|size| size > 1);
            let whose = match metadata.rank {
                Some(rank) if has_other_ranks => format!("Rank {rank}'s"),
                _ => "Its".to_owned(),
            };
            return Some(format!(
                "{whose} GPU is idle for only {}, and would limit next.",
                self.percent_of_span(idle_us)
            ));
        }

        let calls = self.calls;
        // The comparison is made in 128 bits, so that it cannot overflow.
        let is_mostly_roofed = calls.floor.is_some()
            && i128::from(calls.time_with_roof) * 100
                >= i128::from(calls.time) * MIN_ROOFED_PERCENT;
        let saving_us = calls.time_saved_at_roof / 1e3;
        if is_mostly_roofed && saving_us < MAX_SMALL_SAVING_SHARE_OF_IDLE * idle_us {
            return Some(format!(
                "Perfect kernels would save only {}.",
                self.percent_of_span(saving_us)
            ));
        }
        None
    }

    /// For a run that its computing limits, says which roof most of the computing is under.
    fn detail_of_roof(&self) -> Option<String> {
        let by_roof = TimeByRoof::of(self.calls);
        let fusable_us: f64 = self
            .findings
            .iter()
            .filter(|finding| finding.kind == FindingKind::Fusion)
            .map(|finding| finding.now_us)
            .sum();
        match self.bound {
            Bound::Memory if fusable_us > MIN_FUSABLE_SHARE * by_roof.memory_bound_us => {
                Some(format!(
                    "Memory-bound: unfused elementwise operators take {} of that.",
                    self.percent_of_computing(fusable_us)
                ))
            }
            Bound::Memory => Some(format!(
                "Memory-bound: bandwidth limits {} of that.",
                self.percent_of_computing(by_roof.memory_bound_us)
            )),
            Bound::Compute => Some(format!(
                "Compute-bound: arithmetic limits {} of that.",
                self.percent_of_computing(by_roof.compute_bound_us)
            )),
            Bound::Communication | Bound::Transfer | Bound::Idle | Bound::Unknown => None,
        }
    }

    fn caveat(&self, limit: Limit) -> Option<String> {
        if self.causes.unrecorded_us > MIN_MENTIONED_UNRECORDED_SHARE * self.causes.span_us() {
            return Some(format!(
                "That leaves out {} in which a rank had not begun to record.",
                duration(self.causes.unrecorded_us)
            ));
        }

        let idle_us = self.timeline.idle_us;
        let compute_us = self.timeline.compute_us;
        let is_often_idle = idle_us > MIN_MENTIONED_IDLE_TO_COMPUTE * compute_us;
        // Where the gaps outweigh the kernels, the headline has already spoken of the idle time.
        if limit == Limit::Gpu && is_often_idle && !self.gaps_outweigh_kernels() {
            return Some(format!(
                "The GPU is also idle for {} of the time.",
                self.percent_of_span(idle_us)
            ));
        }

        let has_stacks = self.view.trace.metadata.has_python_stacks;
        if limit == Limit::Host && has_stacks && idle_us > compute_us {
            let caveat =
                "Recording Python stacks inflates the idle time; confirm it without with_stack.";
            return Some(caveat.to_owned());
        }
        None
    }

    /// Whether the critical path spends longer between queued kernels than inside them.
    fn gaps_outweigh_kernels(&self) -> bool {
        self.causes.launch_us > self.causes.compute_us
    }

    fn percent_of_span(&self, time_us: f64) -> String {
        percent_of(time_us, self.timeline.span_us)
    }

    /// The path is taken without the waiting for ranks that had not begun to record.
    fn percent_of_path(&self, time_us: f64) -> String {
        percent_of(time_us, self.causes.span_us() - self.causes.unrecorded_us)
    }

    fn percent_of_computing(&self, time_us: f64) -> String {
        percent_of(time_us, micros(self.calls.time))
    }
}

fn percent_of(part: f64, whole: f64) -> String {
    percent(ratio(part, whole).unwrap_or(0.0))
}
