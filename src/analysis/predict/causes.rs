//! Divides a critical path by cause, and names what limits the run.
//!
//! Each node on the path gives its own time to the cause of its activity, and the gap before it to
//! launching. The limit is whatever holds most of the path. For example, a path of 100 ms holds
//! 38 ms of kernels, 7 ms of gaps, 40 ms of the host's work and 15 ms of data loading. The gaps
//! count with the kernels, so the limit is the GPU, with 45 ms.

use crate::analysis::Limit;
use crate::run::dependencies::{Activity, Graph, Scenario, Segment, Simulation};
use crate::run::job::CollectiveCause;
use crate::run::timeline::gaps::MAX_START_DELAY_NS;
use crate::trace::Id;
use crate::units::micros;
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    /// What a part of the critical path is spent on. [`Causes`] says what each cause holds.
    pub(crate) enum Cause {
        Compute = "compute",
        Communication = "communication",
        Transfer = "transfer",
        DataLoading = "data_loading",
        Host = "host",
        Launch = "launch",
    }
}

impl Cause {
    /// The cause that gets the own time of a node with this activity.
    pub(crate) fn of(activity: Activity) -> Self {
        match activity {
            Activity::Compute => Self::Compute,
            Activity::Transfer => Self::Transfer,
            Activity::Communication | Activity::Junction => Self::Communication,
            Activity::DataLoading => Self::DataLoading,
            Activity::Host
            | Activity::Capturable
            | Activity::Chore(_)
            | Activity::Sync(_)
            | Activity::ColdStart
            | Activity::Recompilation
            | Activity::GarbageCollection
            | Activity::Profiler
            | Activity::Allocation => Self::Host,
        }
    }

    /// The cause that gets the gaps between nodes. A run on a CPU launches nothing.
    pub(super) fn of_gaps(graph: &Graph) -> Self {
        if graph.is_on_gpu() {
            Self::Launch
        } else {
            Self::Host
        }
    }
}

/// The time on a critical path by cause. The first six fields add up to the span.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Causes {
    /// Kernels, and copies within one device. On a CPU, operators.
    pub compute_us: f64,
    /// The transfer time of collectives. A wait for a straggler goes to what made that rank late.
    pub communication_us: f64,
    /// Copies between host and device, or between devices.
    pub transfer_us: f64,
    /// The host's time inside the data loader.
    pub data_loading_us: f64,
    /// All of the host's other time that is not waiting.
    pub host_us: f64,
    /// The latency of launches, and gaps between queued kernels.
    pub launch_us: f64,
    /// The part of `host_us` that is a cold start.
    #[serde(skip)]
    pub cold_us: f64,
    /// The part of `host_us` in which ranks waited for one that had not begun to record. It says
    /// nothing about a step.
    #[serde(skip)]
    pub unrecorded_us: f64,
    /// The part of `host_us` in which ranks waited for one that was recording, but had not yet
    /// launched its first work.
    #[serde(skip)]
    pub before_first_work_us: f64,
    /// The part of `launch_us` in which queued work waited for long, and the GPU ran nothing.
    #[serde(skip)]
    pub stall_us: f64,
    /// The part of `host_us` during which the GPU was stalled, and so did not wait for the host. It
    /// is known only for the run as it was recorded.
    #[serde(skip)]
    pub host_during_stalls_us: f64,
    /// The index in the graph of the rank whose host has most time on the path.
    #[serde(skip)]
    pub main_host: usize,
    /// The part of `communication_us` that is the slow first calls of process groups.
    #[serde(skip)]
    pub start_up_us: f64,
    /// The part of `communication_us` that lies between the end of a collective on one rank and its
    /// end on the next rank of the path, as between a send and its receive.
    #[serde(skip)]
    pub between_ranks_us: f64,
}

impl Causes {
    /// The causes of what is selected, as it was recorded.
    pub fn of_selection(graph: &Graph) -> Self {
        let recorded = graph.as_recorded();
        if graph.share_of_part().is_none() {
            return Self::of_unchanged(&recorded);
        }
        // A part need not lie on the path at all, so the path cannot fall short of it.
        Self::along(graph, recorded.selected_path(), 0.0)
    }

    /// The causes of a simulation that changes nothing in the run.
    pub fn of_unchanged(simulation: &Simulation<impl Scenario>) -> Self {
        let mut causes = Self::of(simulation);
        let Some(rank) = simulation.graph().ranks.get(causes.main_host) else {
            return causes;
        };
        // The path covers the whole span. So where a stall is not on it, the host is.
        let stalled_us = micros(rank.stalled_time);
        let plain_host_us = causes.host_us - causes.cold_us - causes.unrecorded_us;
        causes.host_during_stalls_us = (stalled_us - causes.stall_us).min(plain_host_us).max(0.0);
        causes
    }

    /// Walks the simulation's critical path, and adds up its time.
    pub fn of(simulation: &Simulation<impl Scenario>) -> Self {
        Self::along(simulation.graph(), simulation.path(), simulation.span())
    }

    /// Adds up a path that should take `span` nanoseconds.
    fn along(graph: &Graph, path: impl Iterator<Item = Segment>, span: f64) -> Self {
        let gap_cause = Cause::of_gaps(graph);
        // These sums are in nanoseconds.
        let mut times = [0.0; Cause::ALL.len()];
        let mut cold = 0.0;
        let mut start_up = 0.0;
        let mut stall = 0.0;
        let mut host_by_rank = vec![0.0; graph.ranks.len()];
        let mut rank_at_end = None;
        let mut rank_at_start = None;
        let mut changes_rank = false;
        for segment in path {
            times[Cause::of(segment.node.activity) as usize] += segment.own_time;
            times[gap_cause as usize] += segment.gap;
            if segment.node.activity == Activity::ColdStart {
                cold += segment.own_time;
            } else if Cause::of(segment.node.activity) == Cause::Host {
                host_by_rank[segment.rank] += segment.own_time;
            }
            if gap_cause == Cause::Launch && segment.gap > MAX_START_DELAY_NS as f64 {
                stall += segment.gap;
            }
            if is_start_up_collective(graph, &segment) {
                start_up += segment.own_time;
            }
            // The path runs backwards.
            rank_at_end.get_or_insert(segment.rank);
            rank_at_start = Some(segment.rank);
            changes_rank |= rank_at_start != rank_at_end;
        }

        // A path that leads to another rank falls short of the span if that rank's own span began
        // later, with its recording or its first work. One that returns to its own rank loses the
        // time by which a collective ends earlier on one rank than on the next. Any other shortfall
        // is a gap.
        let shortfall = (span - times.iter().sum::<f64>()).max(0.0).floor();
        let mut unrecorded = 0.0;
        let mut between_ranks = 0.0;
        let mut before_first_work = 0.0;
        if let Some(rank) = rank_at_start
            && rank_at_start != rank_at_end
        {
            before_first_work = shortfall.min(graph.ranks[rank].recorded_before_start as f64);
            unrecorded = shortfall - before_first_work;
            host_by_rank[rank] += before_first_work;
            times[Cause::Host as usize] += shortfall;
        } else if changes_rank {
            between_ranks = shortfall;
            times[Cause::Communication as usize] += shortfall;
        } else {
            times[gap_cause as usize] += shortfall;
        }

        let time_us = |cause: Cause| rounded_micros(times[cause as usize]);
        Self {
            compute_us: time_us(Cause::Compute),
            communication_us: time_us(Cause::Communication),
            transfer_us: time_us(Cause::Transfer),
            data_loading_us: time_us(Cause::DataLoading),
            host_us: time_us(Cause::Host),
            launch_us: time_us(Cause::Launch),
            cold_us: cold / 1e3,
            unrecorded_us: unrecorded / 1e3,
            before_first_work_us: before_first_work / 1e3,
            stall_us: stall / 1e3,
            host_during_stalls_us: 0.0,
            main_host: index_of_largest(&host_by_rank),
            start_up_us: start_up / 1e3,
            between_ranks_us: between_ranks / 1e3,
        }
    }

    /// Each cause with its time in microseconds.
    pub fn each(&self) -> impl Iterator<Item = (Cause, f64)> {
        [
            (Cause::Compute, self.compute_us),
            (Cause::Communication, self.communication_us),
            (Cause::Transfer, self.transfer_us),
            (Cause::DataLoading, self.data_loading_us),
            (Cause::Host, self.host_us),
            (Cause::Launch, self.launch_us),
        ]
        .into_iter()
    }

    pub fn span_us(&self) -> f64 {
        self.each().map(|(_, time)| time).sum()
    }

    /// What holds most of the path, with its time in microseconds. It is `None` for an empty path.
    pub fn limit(&self, on_gpu: bool) -> Option<(Limit, f64)> {
        let mut gpu_us = self.compute_us + self.launch_us - self.stall_us;
        let mut host_us =
            self.host_us - self.cold_us - self.unrecorded_us - self.host_during_stalls_us;
        if !on_gpu {
            // On a CPU, the host does the computing too.
            host_us += gpu_us;
            gpu_us = 0.0;
        }
        // In a tie, the later of these wins.
        let candidates = [
            (Limit::WarmUp, self.cold_us + self.start_up_us),
            (Limit::GpuStall, self.stall_us + self.host_during_stalls_us),
            (Limit::Transfer, self.transfer_us),
            (
                Limit::Communication,
                self.communication_us - self.start_up_us,
            ),
            (Limit::DataLoading, self.data_loading_us),
            (Limit::Host, host_us),
            (Limit::Gpu, gpu_us),
        ];
        candidates
            .into_iter()
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .filter(|&(_, time)| time > 0.0)
    }

    /// Whether the host is the limit, and not through operators that compute on a CPU.
    pub fn is_bound_by_overhead(&self, on_gpu: bool) -> bool {
        /// Without a GPU, a run is CPU-bound if operators compute for at least this share of the
        /// host's time.
        const MIN_CPU_COMPUTE_SHARE: f64 = 0.5;

        match self.limit(on_gpu) {
            Some((Limit::Host, host_us)) => {
                on_gpu || self.compute_us < MIN_CPU_COMPUTE_SHARE * host_us
            }
            _ => false,
        }
    }

    /// The name that results give to the limit of a path through `graph`.
    pub fn limit_name(&self, graph: &Graph) -> Option<&'static str> {
        let (limit, _) = self.limit(graph.is_on_gpu())?;
        Some(limit.name())
    }
}

/// The index of the largest of the times, or of the first in a tie.
fn index_of_largest(times: &[f64]) -> usize {
    let indices = (0..times.len()).rev();
    indices
        .max_by(|&a, &b| times[a].total_cmp(&times[b]))
        .unwrap_or(0)
}

/// Rounds a simulated time to whole nanoseconds, and gives it in microseconds.
pub(crate) fn rounded_micros(nanoseconds: f64) -> f64 {
    nanoseconds.round() / 1e3
}

/// Whether the segment is a collective that was slow only because its process group was starting.
fn is_start_up_collective(graph: &Graph, segment: &Segment) -> bool {
    let Some(id) = segment.node.collective else {
        return false;
    };
    graph.ranks[segment.rank].collectives[id.index()].cause == CollectiveCause::StartUp
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Causes {
        Causes {
            compute_us: 38.0,
            launch_us: 7.0,
            host_us: 40.0,
            data_loading_us: 15.0,
            ..Causes::default()
        }
    }

    #[test]
    fn gaps_count_with_the_gpu() {
        assert_eq!(example().limit(true), Some((Limit::Gpu, 38.0 + 7.0)));
    }

    #[test]
    fn computing_on_a_cpu_counts_with_the_host() {
        assert_eq!(
            example().limit(false),
            Some((Limit::Host, 40.0 + 38.0 + 7.0))
        );
    }

    #[test]
    fn a_cold_start_does_not_count_with_the_host() {
        let causes = Causes {
            host_us: 100.0,
            cold_us: 70.0,
            ..example()
        };
        assert_eq!(causes.limit(true), Some((Limit::WarmUp, 70.0)));
    }
}
