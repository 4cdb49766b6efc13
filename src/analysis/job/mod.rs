//! What is kept of each rank of a job, and the questions that span them.

pub(crate) mod comms;
pub(crate) mod lateness;

use super::steps::mean_step::{MeanStep, WorkloadMean, workload_means};
use super::steps::phases::{PhaseRow, mean_phases, phases};
use super::steps::{step_average, steps};
use super::summary::tokens::{job_note, one_rank_note};
use super::summary::{coverage, totals};
use super::timeline::lanes::PlacedRank;
use super::{Coverage, StepAverage, StepRow, Summary, Tally, Timeline, Totals, input_diagnostics};
use crate::analysis::job::comms::Comms;
use crate::analysis::job::lateness::straggler;
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::run::job::{Job, Rank};
use crate::units::ratio;
use serde::Serialize;
use std::collections::HashSet;

/// One rank of a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankSummary {
    /// From its trace's metadata.
    pub rank: Option<u64>,
    /// Its trace's path.
    pub path: String,
    /// That of its busiest GPU.
    pub timeline: Timeline,
    /// `None` when no work lies in any step.
    pub per_step: Option<StepAverage>,
    /// Of its mean step.
    pub phases: Vec<PhaseRow>,
    /// As in [`Summary`].
    pub(crate) workloads: Vec<WorkloadMean>,
}

/// A rank's results, which outlast its trace.
pub(crate) struct Digest {
    pub summary: RankSummary,
    totals: Totals,
    coverage: Coverage,
    on_gpu: bool,
    /// How many the job has, as this rank's process groups show it.
    replicas: Option<u64>,
    main_gpu: Option<i32>,
    peak_memory_bytes: Option<u64>,
    steps: Vec<StepRow>,
    phases: Vec<PhaseRow>,
    diagnostics: Vec<Diagnostic>,
    /// Only for the first ranks of a large job.
    pub view: Option<View>,
}

impl Digest {
    pub fn of(view: &View) -> Self {
        let all = view.fold_calls(|all: &mut Tally, _, call| all.add(view, call));
        let steps = steps(view);
        let phases = phases(view);
        let main_gpu = view.processor(view.main_processor()).gpu;
        let summary = RankSummary {
            rank: view.trace.metadata.rank,
            path: view.origin.name.clone(),
            timeline: view
                .processor(view.main_processor())
                .timeline()
                .unwrap_or_default(),
            per_step: step_average(view, &steps),
            phases: mean_phases(&phases, view.processor(view.main_processor()).steps.len()),
            workloads: workload_means(steps.iter().filter(|row| row.gpu == main_gpu)),
        };
        let diagnostics = input_diagnostics(view);
        Self {
            summary,
            on_gpu: view.on_gpu(),
            replicas: view.replicas(),
            main_gpu,
            peak_memory_bytes: super::memory::recorded_peak(view),
            totals: totals(view, &all),
            coverage: coverage(view, &all),
            steps,
            phases,
            diagnostics,
            view: None,
        }
    }
}

pub(crate) struct Ranks {
    pub job: Job,
    /// One for each of the job's ranks.
    pub digests: Vec<Digest>,
    pub comms: Comms,
}

impl Ranks {
    pub fn new(candidates: Vec<(Rank, Digest)>) -> Self {
        let (mut ranks, mut digests): (Vec<Rank>, Vec<Option<Digest>>) = candidates
            .into_iter()
            .map(|(rank, digest)| (rank, Some(digest)))
            .unzip();
        ranks
            .iter_mut()
            .enumerate()
            .for_each(|(index, rank)| rank.candidate = index);
        let mut job = Job::new(ranks);
        let digests: Vec<Digest> = job
            .ranks
            .iter()
            .filter_map(|rank| digests[rank.candidate].take())
            .collect();
        job.diagnostics.extend(ranks_without_gpu_work(&digests));
        Self {
            comms: Comms::of(&job),
            job,
            digests,
        }
    }

    /// Makes the summary of the rank that is `shown` that of the job.
    pub fn complete(&self, summary: &mut Summary, shown: &View) {
        for other in self.others(shown) {
            summary.totals.add(&other.totals);
            summary.coverage.add(&other.coverage);
        }
        summary.peak_memory_bytes = self.peak_memory_bytes();
        summary.ranks = self
            .digests
            .iter()
            .map(|digest| digest.summary.clone())
            .collect();
        summary.straggler = straggler(&summary.ranks, &self.comms, shown.on_gpu());
        self.complete_tokens(summary, shown);
        self.add_diagnostics(shown, &mut summary.diagnostics);
    }

    /// How many batches the job works on at once. One rank alone stands only for itself.
    pub fn replicas(&self) -> Option<u64> {
        if self.digests.len() == 1 {
            return Some(1);
        }
        // A rank that shows no sign of sharing its batch gives the highest number, and `None` sorts first.
        self.digests.iter().map(|digest| digest.replicas).min()?
    }

    /// Makes the tokens per second those of the job. Tokens in a step stay those of the rank that is shown.
    fn complete_tokens(&self, summary: &mut Summary, shown: &View) {
        summary.replicas = self.replicas();
        if let Some(per_step) = &mut summary.per_step {
            per_step.tokens_per_s = self.tokens_per_s(|_| true);
        }
        let own_steps = &self.digests[self.place_of(shown)].steps;
        let has_one_kind = summary.step_kinds.len() == 1;
        for kind in &mut summary.step_kinds {
            // Each rank gives its own letters to its kinds of step, so those are matched by the steps' numbers.
            let numbers: HashSet<Option<u64>> = own_steps
                .iter()
                .filter(|step| step.kind == kind.kind)
                .map(|step| step.step)
                .collect();
            kind.tokens_per_s = if kind.is_engines() {
                self.tokens_per_s(|step| step.kind == kind.kind)
            } else {
                self.tokens_per_s(|step| has_one_kind || numbers.contains(&step.step))
            };
            let at_the_roof = kind.most_tokens_per_s.zip(summary.replicas);
            kind.most_tokens_per_s = at_the_roof.map(|(rate, replicas)| rate * replicas as f64);
        }
    }

    /// The job's, over the chosen steps of the ranks that have any.
    fn tokens_per_s(&self, is_chosen: impl Fn(&StepRow) -> bool) -> Option<f64> {
        let mut ranks = Vec::new();
        for digest in &self.digests {
            let steps: Vec<&StepRow> = digest
                .steps
                .iter()
                .filter(|step| step.gpu == digest.main_gpu && is_chosen(step))
                .collect();
            if !steps.is_empty() || digest.steps.is_empty() {
                ranks.push(StepAverage::of(&steps).as_ref().map(MeanStep::from));
            }
        }
        MeanStep::of_job(&ranks, self.replicas()).tokens_per_s
    }

    /// Says whose tokens per second an answer gives, if it has any.
    pub fn tokens_note(&self, shown: &View) -> Option<Diagnostic> {
        if self.digests.len() == 1 {
            return one_rank_note(shown);
        }
        let has_tokens = self
            .digests
            .iter()
            .flat_map(|digest| &digest.steps)
            .any(|step| step.tokens.is_some());
        has_tokens.then(|| job_note(self.replicas(), self.digests.len()))
    }

    pub fn peak_memory_bytes(&self) -> Option<u64> {
        self.digests
            .iter()
            .filter_map(|digest| digest.peak_memory_bytes)
            .max()
    }

    pub fn place_of(&self, view: &View) -> usize {
        self.digests
            .iter()
            .position(|digest| digest.summary.rank == view.trace.metadata.rank)
            .unwrap_or(0)
    }

    /// For each rank; `None` unless it was kept whole, or is `shown`.
    fn views<'a>(&'a self, shown: &'a View) -> Vec<Option<&'a View>> {
        let mut views = Vec::from_iter(self.digests.iter().map(|digest| digest.view.as_ref()));
        views[self.place_of(shown)] = Some(shown);
        views
    }

    pub fn graph(&self, shown: &View) -> Graph {
        Graph::new(&self.views(shown), &self.job.calls)
    }

    /// On the clock of `shown`.
    pub fn placed<'a>(&'a self, shown: &'a View) -> Vec<PlacedRank<'a>> {
        let own = self.place_of(shown);
        let views = self.views(shown).into_iter();
        views
            .enumerate()
            .filter_map(|(index, view)| Some((view?, self.job.shift(index, own))))
            .collect()
    }

    pub fn steps(&self) -> Vec<StepRow> {
        self.digests
            .iter()
            .flat_map(|digest| digest.steps.iter().cloned())
            .collect()
    }

    /// Those of each rank's busiest device.
    pub fn main_steps(&self) -> Vec<StepRow> {
        self.digests
            .iter()
            .flat_map(|digest| {
                digest
                    .steps
                    .iter()
                    .filter(|row| row.gpu == digest.main_gpu)
                    .cloned()
            })
            .collect()
    }

    pub fn phases(&self) -> Vec<PhaseRow> {
        self.digests
            .iter()
            .flat_map(|digest| digest.phases.iter().cloned())
            .collect()
    }

    fn others(&self, shown: &View) -> impl Iterator<Item = &Digest> {
        self.digests
            .iter()
            .filter(|digest| digest.summary.rank != shown.trace.metadata.rank)
    }

    /// `found` are those of the rank that is shown. Adds the job's own, and once each warning that only other ranks have.
    pub fn add_diagnostics(&self, shown: &View, found: &mut Vec<Diagnostic>) {
        // The user named a folder, and has to be told which of its files is damaged.
        for diagnostic in found
            .iter_mut()
            .filter(|diagnostic| diagnostic.is_of_damage())
        {
            *diagnostic = diagnostic.clone().about(&shown.origin.name);
        }
        found.extend(self.job.diagnostics.iter().cloned());
        for other in self.others(shown) {
            for warning in other
                .diagnostics
                .iter()
                .filter(|one| one.severity == Severity::Warning)
            {
                if found.iter().all(|known| known.code != warning.code) {
                    found.push(warning.clone().about(&other.summary.path));
                }
            }
        }
        found.sort_by_key(|diagnostic| diagnostic.severity);
    }

    /// For results that describe one rank.
    pub fn one_shown(&self, shown: &View) -> Option<Diagnostic> {
        let rank = shown.trace.metadata.rank?;
        let count = self.digests.len();
        let message = format!(
            "this is rank {rank} of the job's {count}; choose another with {}",
            Control::Rank
        );
        (count > 1).then(|| Diagnostic::note(Code::OneRankShown, 1, message))
    }
}

/// Warns if some ranks are timed on their GPU and others on their CPU, since a mean over both says nothing.
fn ranks_without_gpu_work(digests: &[Digest]) -> Option<Diagnostic> {
    let first = digests.iter().find(|digest| !digest.on_gpu)?;
    let count = digests.iter().filter(|digest| !digest.on_gpu).count();
    if count == digests.len() {
        return None;
    }
    let message = format!(
        "{count} of the job's {} ranks recorded no GPU kernels, so the job's figures mix CPU and GPU times; record \
         ProfilerActivity.CUDA on every rank",
        digests.len()
    );
    Some(Diagnostic::warning(Code::NoDeviceWork, count, message).about(&first.summary.path))
}

impl Totals {
    fn add(&mut self, other: &Self) {
        let sum = |own: Option<u64>, other: Option<u64>| own?.checked_add(other?);
        self.kernels += other.kernels;
        self.kernel_time_us += other.kernel_time_us;
        self.gpu_time_us += other.gpu_time_us;
        self.flops = sum(self.flops, other.flops);
        self.matmul_flops = sum(self.matmul_flops, other.matmul_flops);
        self.bytes = sum(self.bytes, other.bytes);
    }
}

impl Coverage {
    fn add(&mut self, other: &Self) {
        self.modeled_us += other.modeled_us;
        self.communication_us += other.communication_us;
        self.transfer_us += other.transfer_us;
        self.unmodeled_us += other.unmodeled_us;
        self.before_recording_us += other.before_recording_us;
        self.inferred_us += other.inferred_us;
        self.modeled_fraction = ratio(self.modeled_us, self.modeled_us + self.unmodeled_us);
    }
}
