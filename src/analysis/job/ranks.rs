//! The ranks of a job together: their tables, their graph, and the job's tokens per second.
//!
//! One rank is always *shown*: the operators and the timeline of an answer are that rank's. Methods
//! take its view as `shown`, since a rank whose trace is no longer in memory has to be read again
//! to be shown.

use super::comms::Comms;
use super::rank_results::RankResults;
use crate::analysis::steps::mean_step::MeanStep;
#[cfg(feature = "charts")]
use crate::analysis::timeline::lanes::PlacedRank;
use crate::analysis::{PhaseRow, StepAverage, StepRow};
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::run::job::{Job, Rank, joint_calls};

/// A job, with the results of each of its ranks.
pub(crate) struct Ranks {
    pub job: Job,
    /// The results of each rank, in the order of `job.ranks`.
    pub results: Vec<RankResults>,
    pub comms: Comms,
}

impl Ranks {
    /// Makes a job of the largest set of `candidates` that were recorded together.
    pub fn new(candidates: Vec<(Rank, RankResults)>) -> Self {
        let mut ranks = Vec::with_capacity(candidates.len());
        let mut candidate_results = Vec::with_capacity(candidates.len());
        for (index, (mut rank, results)) in candidates.into_iter().enumerate() {
            // The job sorts its ranks and drops some, so each remembers where its results are.
            rank.candidate = index;
            ranks.push(rank);
            candidate_results.push(Some(results));
        }

        let mut job = Job::new(ranks);
        let results: Vec<RankResults> = job
            .ranks
            .iter()
            .filter_map(|rank| candidate_results[rank.candidate].take())
            .collect();
        if let Some(warning) = ranks_without_gpu_work(&results) {
            job.diagnostics.push(warning);
        }
        Self {
            comms: Comms::of(&job),
            job,
            results,
        }
    }

    /// The index in `results` of the rank that `view` is of. Every view that is shown is one of the
    /// job's ranks, so the search cannot fail.
    pub fn index_of(&self, view: &View) -> usize {
        self.results
            .iter()
            .position(|rank| rank.summary.rank == view.trace.metadata.rank)
            .unwrap_or(0)
    }

    /// The results of all ranks but the one that is shown.
    pub fn others(&self, shown: &View) -> impl Iterator<Item = &RankResults> {
        self.results
            .iter()
            .filter(|rank| rank.summary.rank != shown.trace.metadata.rank)
    }

    /// The steps of every rank, on all GPUs.
    pub fn steps(&self) -> Vec<StepRow> {
        let rows = self.results.iter().flat_map(|rank| &rank.steps);
        rows.cloned().collect()
    }

    /// The steps of every rank, on its busiest device.
    pub fn steps_on_busiest_device(&self) -> Vec<StepRow> {
        let rows = self
            .results
            .iter()
            .flat_map(RankResults::steps_on_busiest_device);
        rows.cloned().collect()
    }

    /// The phases of every step of every rank.
    pub fn phases(&self) -> Vec<PhaseRow> {
        let rows = self.results.iter().flat_map(|rank| &rank.phases);
        rows.cloned().collect()
    }

    /// The highest peak of allocated memory on any rank.
    pub fn peak_memory_bytes(&self) -> Option<u64> {
        self.results
            .iter()
            .filter_map(|rank| rank.peak_memory_bytes)
            .max()
    }

    /// How many batches the job works on at once, or `None` if any rank cannot tell.
    pub fn replicas(&self) -> Option<u64> {
        // One rank alone stands only for itself.
        if self.results.len() == 1 {
            return Some(1);
        }
        // A rank that shows no sign of sharing its batch gives the highest number, so the lowest is
        // the best informed. `None` is lower than any number.
        self.results.iter().map(|rank| rank.replicas).min()?
    }

    /// The job's tokens per second, over the chosen steps of the ranks that have any.
    pub fn tokens_per_s(&self, is_chosen: impl Fn(&StepRow) -> bool) -> Option<f64> {
        let mut mean_steps = Vec::new();
        for rank in &self.results {
            let chosen: Vec<&StepRow> = rank
                .steps_on_busiest_device()
                .filter(|row| is_chosen(row))
                .collect();
            if let Some(average) = StepAverage::of(&chosen) {
                mean_steps.push(Some(MeanStep::from(&average)));
            } else if rank.steps.is_empty() {
                // A rank without any steps at all leaves the job's rate unknown.
                mean_steps.push(None);
            }
        }
        MeanStep::of_job(&mean_steps, self.replicas()).tokens_per_s
    }

    /// The graph of what waited for what, across all ranks.
    pub fn graph(&self) -> Graph {
        let graphs: Vec<_> = self.results.iter().map(|rank| rank.graph.clone()).collect();
        if self
            .results
            .iter()
            .all(|rank| rank.with_all_steps.is_none())
        {
            return Graph::new(&graphs, &self.job.calls);
        }
        let mut with_all_steps = Vec::new();
        for (rank, results) in self.job.ranks.iter().zip(&self.results) {
            with_all_steps.push(results.with_all_steps.as_ref().unwrap_or(rank).clone());
        }
        Graph::new(&graphs, &joint_calls(&with_all_steps))
    }

    /// The ranks that are in memory, each with the nanoseconds that move its times onto the clock
    /// of the rank that is shown.
    #[cfg(feature = "charts")]
    pub fn views_with_clock_shifts<'a>(&'a self, shown: &'a View) -> Vec<PlacedRank<'a>> {
        let shown_index = self.index_of(shown);
        let mut placed = Vec::new();
        for (index, rank) in self.results.iter().enumerate() {
            if index == shown_index {
                placed.push((shown, 0));
            } else if let Some(view) = &rank.view {
                placed.push((view, self.job.shift(index, shown_index)));
            }
        }
        placed
    }
}

/// Warns if some ranks are timed on their GPU and others on their CPU, since a mean over both says
/// nothing.
fn ranks_without_gpu_work(results: &[RankResults]) -> Option<Diagnostic> {
    let cpu_ranks: Vec<&RankResults> = results.iter().filter(|rank| !rank.on_gpu).collect();
    if cpu_ranks.is_empty() || cpu_ranks.len() == results.len() {
        return None;
    }
    let message = format!(
        "{} of the job's {} ranks recorded no GPU kernels, so the job's figures mix CPU and GPU \
         times; record ProfilerActivity.CUDA on every rank",
        cpu_ranks.len(),
        results.len()
    );
    let warning = Diagnostic::warning(Code::NoDeviceWork, cpu_ranks.len(), message);
    Some(warning.about(&cpu_ranks[0].summary.path))
}
