//! Puts the verdict into words.
//!
//! The headline names the limit, the detail says what roofs add to it or what would limit next, and
//! the caveat warns where the headline could mislead. The limit comes from the critical path, whose
//! shares differ from those of the timeline above it on the screen, so a headline repeats neither:
//!
//! ```text
//! headline    GPU-bound: matmul 70%, attention 20%.
//! detail      Compute-bound: arithmetic limits 85% of the computing time.
//! caveat      The GPU is also idle for 45% of the time.
//! ```

use super::bound::{Bound, TimeByRoof};
use super::limit::Limit;
use crate::analysis::host::HostOutline;
use crate::analysis::host::outline::profiler_in_words;
use crate::analysis::predict::path::Causes;
use crate::analysis::summary::mix::{WorkShare, largest_in_words};
use crate::analysis::{Finding, FindingKind, Tally, Timeline};
use crate::run::View;
use crate::units::{duration, joined, micros, percent, ratio};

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
/// Uneven work between the ranks is mentioned above this share of the span.
const MIN_MENTIONED_UNEVEN_SHARE: f64 = 0.1;
/// A stalled GPU is mentioned above this share of the span.
const MIN_MENTIONED_STALL_SHARE: f64 = 0.05;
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
    /// Where the host's time goes, if the host is the limit.
    pub host: Option<&'a HostOutline>,
}

impl VerdictFacts<'_> {
    /// Words the verdict of a run with this `limit`.
    pub fn message(&self, limit: Limit) -> String {
        let sentences = [
            Some(self.headline(limit)),
            self.host.and_then(HostOutline::place_in_words),
            self.detail(limit),
            self.stall_beside(limit),
            self.uneven_work(),
            self.caveat(limit),
        ];
        joined(sentences.into_iter().flatten(), " ")
    }

    /// The message for a trace whose critical path shows no limit.
    pub fn why_no_verdict(&self) -> &'static str {
        if self.view.times_measure_real_work() && self.view.part().is_some() {
            super::OFF_THE_PATH
        } else if self.view.times_measure_real_work() {
            "No verdict: the trace holds no timed work."
        } else {
            "No verdict: the operators launch device work that this trace does not time."
        }
    }

    fn headline(&self, limit: Limit) -> String {
        let work = largest_in_words(self.work);
        // Where the computing is itself the limit, the kinds of work are the whole headline.
        let claim = match limit {
            Limit::Gpu if self.gaps_outweigh_kernels() => {
                "GPU-bound: the gaps between queued kernels take longer than the kernels"
            }
            Limit::Gpu => return format!("GPU-bound: {work}."),
            Limit::Host if self.view.on_gpu() => return self.headline_of_waiting_gpu(),
            Limit::Host if !self.causes.is_bound_by_overhead(false) => {
                return format!("CPU-bound: {work}.");
            }
            Limit::Host => {
                let claim = "Overhead-bound: most of the time passes between the operators";
                return match self.host {
                    Some(host) => format!("{claim}, in {}.", host.causes_in_words()),
                    None => format!("{claim}."),
                };
            }
            Limit::DataLoading => "Loader-bound: the run waits most for its data",
            Limit::Communication => "Communication-bound: the run waits most for collectives",
            Limit::Transfer => "Transfer-bound: the run waits most for copies to or from the host",
            Limit::WarmUp => "Cold start: the run waits most for loading and setting up",
            Limit::GpuStall => return self.headline_of_stall().to_owned(),
        };
        if work.is_empty() {
            format!("{claim}.")
        } else {
            format!("{claim}. Its computing divides into {work}.")
        }
    }

    fn headline_of_stall(&self) -> &'static str {
        if self.stalled_us() > 0.0 {
            "Stalled GPU: kernels are queued, and yet the GPU runs none of them. Another process \
             may share it."
        } else {
            "Stalled GPU: queued kernels take long to start. They wait for another stream or \
             another process."
        }
    }

    /// The time for which the GPU again and again left queued work waiting.
    fn stalled_us(&self) -> f64 {
        let processor = self.view.processor(self.view.main_processor());
        let window = processor.window.unwrap_or_default();
        micros(processor.unrecorded_time.stalled.within(window))
    }

    /// Mentions a stall that is not the limit.
    fn stall_beside(&self, limit: Limit) -> Option<String> {
        let is_notable = self.stalled_us() > MIN_MENTIONED_STALL_SHARE * self.timeline.span_us;
        if limit == Limit::GpuStall || !is_notable {
            return None;
        }
        Some(format!(
            "For {} of the time, the GPU also leaves queued work waiting, as when another process \
             shares it.",
            self.percent_of_span(self.stalled_us())
        ))
    }

    /// The critical path follows the rank with most work, so the limit hides that the others wait.
    fn uneven_work(&self) -> Option<String> {
        let mut findings = self.findings.iter();
        let uneven = findings.find(|finding| finding.kind == FindingKind::UnevenWork)?;
        if uneven.now_us < MIN_MENTIONED_UNEVEN_SHARE * self.timeline.span_us {
            return None;
        }
        Some(format!(
            "The ranks' work is uneven: waiting for the rank with most takes {} of the time.",
            self.percent_of_span(uneven.now_us)
        ))
    }

    fn headline_of_waiting_gpu(&self) -> String {
        let Some(host) = self.host else {
            return "Host-bound: the GPU waits for the CPU.".to_owned();
        };
        let whose = match host.rank {
            Some(rank) => format!("the GPUs wait for a CPU, most of all rank {rank}'s"),
            None => "the GPU waits for the CPU".to_owned(),
        };
        format!("Host-bound: {whose} ({}).", host.causes_in_words())
    }

    fn detail(&self, limit: Limit) -> Option<String> {
        match limit {
            Limit::Host if self.view.on_gpu() => self.detail_of_waiting_gpu(),
            Limit::Gpu | Limit::Host => self.detail_of_roof(),
            Limit::DataLoading
            | Limit::Communication
            | Limit::Transfer
            | Limit::WarmUp
            | Limit::GpuStall => None,
        }
    }

    /// For a GPU that waits for its host, says that a faster host would gain little, or that faster
    /// kernels would.
    fn detail_of_waiting_gpu(&self) -> Option<String> {
        let idle_us = self.timeline.idle_us;
        if idle_us < MAX_IDLE_SHARE_OF_NEXT_LIMIT * self.timeline.span_us {
            return Some(self.why_seldom_idle().to_owned());
        }

        let calls = self.calls;
        // The comparison is made in 128 bits, so that it cannot overflow.
        let is_mostly_roofed = calls.floor.is_some()
            && i128::from(calls.time_with_roof) * 100
                >= i128::from(calls.time) * MIN_ROOFED_PERCENT;
        let saving_us = calls.time_saved_at_roof / 1e3;
        if is_mostly_roofed && saving_us < MAX_SMALL_SAVING_SHARE_OF_IDLE * idle_us {
            return Some(format!(
                "Perfect kernels would save only {} of the run.",
                self.percent_of_span(saving_us)
            ));
        }
        None
    }

    /// Explains how the host can be the limit of a GPU that is seldom idle.
    fn why_seldom_idle(&self) -> &'static str {
        let timeline = self.timeline;
        if timeline.exposed_comm_us > timeline.idle_us {
            "The GPU seems busy, but a collective also counts as busy while it waits for another rank's CPU."
        } else {
            "The GPU is still mostly busy: it is nearly as slow as the CPU, and would limit next."
        }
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
                    "Memory-bound: unfused elementwise operators take {} of the computing time.",
                    self.percent_of_computing(fusable_us)
                ))
            }
            Bound::Memory => Some(format!(
                "Memory-bound: bandwidth limits {} of the computing time.",
                self.percent_of_computing(by_roof.memory_bound_us)
            )),
            Bound::Compute => Some(format!(
                "Compute-bound: arithmetic limits {} of the computing time.",
                self.percent_of_computing(by_roof.compute_bound_us)
            )),
            Bound::Communication | Bound::Transfer | Bound::Idle | Bound::Unknown => None,
        }
    }

    fn caveat(&self, limit: Limit) -> Option<String> {
        if self.causes.unrecorded_us > MIN_MENTIONED_UNRECORDED_SHARE * self.causes.span_us() {
            return Some(format!(
                "The verdict leaves out {} in which a rank had not begun to record.",
                duration(self.causes.unrecorded_us)
            ));
        }

        let idle_us = self.timeline.idle_us - self.stalled_us();
        let compute_us = self.timeline.compute_us;
        let is_often_idle = idle_us > MIN_MENTIONED_IDLE_TO_COMPUTE * compute_us;
        // Where the gaps outweigh the kernels, the headline has already spoken of the idle time.
        if limit == Limit::Gpu && is_often_idle && !self.gaps_outweigh_kernels() {
            return Some(format!(
                "The GPU is also idle for {} of the time.",
                self.percent_of_span(idle_us)
            ));
        }

        let is_measured = self
            .view
            .trace
            .metadata
            .recording
            .unprofiled_step_us
            .is_some();
        // The profiler's share is known only for whole steps.
        let is_wanted = (self.host.is_some() && limit == Limit::Host) || is_measured;
        if is_wanted && self.view.part().is_none() {
            return profiler_in_words(self.view, self.timeline.span_us, compute_us);
        }
        None
    }

    /// Whether the critical path spends longer between queued kernels than inside them.
    fn gaps_outweigh_kernels(&self) -> bool {
        self.causes.launch_us - self.causes.stall_us > self.causes.compute_us
    }

    fn percent_of_span(&self, time_us: f64) -> String {
        percent_of(time_us, self.timeline.span_us)
    }

    fn percent_of_computing(&self, time_us: f64) -> String {
        percent_of(time_us, micros(self.calls.time))
    }
}

fn percent_of(part: f64, whole: f64) -> String {
    percent(ratio(part, whole).unwrap_or(0.0))
}
