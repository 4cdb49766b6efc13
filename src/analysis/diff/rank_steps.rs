//! The steps of one rank that take part in a comparison.

use super::noise::{PeerGroup, peer_groups};
use crate::analysis::StepRow;
use crate::analysis::steps::phases::{PhaseRow, mean_phases, phases};
use crate::link::StepId;
use crate::parallel::Merge;
use crate::run::{Call, View};
use crate::trace::{FastIndexMap, GeometryId, NameId};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::hash::Hash;

/// A kernel's name, and the grid and block with which it was launched. Work on a CPU has none.
type Launched = Option<(NameId, Option<GeometryId>)>;

/// What some work adds up to.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    /// A call counts with its longest kernel.
    pub calls: u32,
    /// The kernels, copies and memsets.
    pub events: u32,
    /// In nanoseconds.
    pub time: i64,
}

impl Merge for Sum {
    fn merge(&mut self, later: Self) {
        self.calls += later.calls;
        self.events += later.events;
        self.time += later.time;
    }
}

/// What some work adds up to in each step that has any of it.
#[derive(Clone, Default)]
pub(super) struct StepSums {
    /// Where shapes vary, most work is in one step alone, and so needs no map.
    first: Option<(StepId, Sum)>,
    #[expect(
        clippy::box_collection,
        reason = "without a map, it takes a third of the room"
    )]
    others: Option<Box<BTreeMap<StepId, Sum>>>,
}

impl StepSums {
    fn add_to_step(&mut self, step: StepId, more: Sum) {
        let (first_step, of_first) = self.first.get_or_insert((step, Sum::default()));
        if *first_step == step {
            of_first.merge(more);
        } else {
            self.others
                .get_or_insert_default()
                .entry(step)
                .or_default()
                .merge(more);
        }
    }

    pub fn add(&mut self, more: &Self) {
        for (step, sum) in more.by_step() {
            self.add_to_step(step, sum);
        }
    }

    pub fn by_step(&self) -> impl Iterator<Item = (StepId, Sum)> {
        let others = self.others.iter().flat_map(|others| others.iter());
        self.first
            .into_iter()
            .chain(others.map(|(&step, &sum)| (step, sum)))
    }

    fn sums_mut(&mut self) -> impl Iterator<Item = &mut Sum> {
        let others = self
            .others
            .iter_mut()
            .flat_map(|others| others.values_mut());
        self.first.iter_mut().map(|(_, sum)| sum).chain(others)
    }

    pub fn step_count(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.as_ref().map_or(0, |others| others.len())
    }

    pub fn total(&self) -> Sum {
        let mut total = Sum::default();
        for (_, sum) in self.by_step() {
            total.merge(sum);
        }
        total
    }

    pub fn count_no_calls(&mut self) {
        for sum in self.sums_mut() {
            sum.calls = 0;
        }
    }

    pub fn count_events_as_calls(&mut self) {
        for sum in self.sums_mut() {
            sum.calls = sum.events;
        }
    }
}

/// One rank's trace, with the steps of it that are compared.
pub(super) struct RankSteps<'a> {
    pub view: &'a View,
    /// The compared steps, each with the group of steps that should take as long as it does.
    pub steps: FastIndexMap<StepId, PeerGroup>,
    /// The mean of each phase and named range over the compared steps.
    pub phases: Vec<PhaseRow>,
}

impl<'a> RankSteps<'a> {
    /// Picks the steps of `view`'s rank out of `job_steps`.
    pub fn new(view: &'a View, job_steps: &[StepRow]) -> Self {
        let rank_steps = steps_of_rank(job_steps, view.trace.metadata.rank);
        let step_ids = rank_steps.iter().map(|row| row.id);
        Self {
            view,
            steps: step_ids.zip(peer_groups(rank_steps)).collect(),
            phases: mean_phases_in(rank_steps, phases(view)),
        }
    }

    /// Whether `step` is among the compared steps. Work outside every step is never compared.
    #[inline]
    pub fn includes(&self, step: Option<StepId>) -> bool {
        step.is_some_and(|step| self.steps.contains_key(&step))
    }

    /// Divides a sum over the compared steps by their number.
    pub fn per_step(&self, sum: f64) -> f64 {
        sum / self.steps.len().max(1) as f64
    }

    /// Sums the work of the busiest device's calls in the compared steps, by any key.
    pub fn sums_by<Key: Hash + Eq + Send>(
        &self,
        key_of: impl Fn(&Call, Launched) -> Key + Sync,
    ) -> FastIndexMap<Key, StepSums> {
        let view = self.view;
        let busiest = view.main_processor();
        let compared_step = |call: &Call| {
            call.step
                .filter(|_| call.processor == busiest && self.includes(call.step))
        };

        let mut sums = view.fold_calls(|sums: &mut FastIndexMap<(Key, StepId), Sum>, _, call| {
            if let Some(step) = compared_step(call) {
                let key = key_of(call, call.kernel.map(|kernel| (kernel, call.geometry)));
                sums.entry((key, step)).or_default().calls += 1;
            }
        });
        sums.merge(
            view.work_ids()
                .fold(|sums: &mut FastIndexMap<(Key, StepId), Sum>, id| {
                    let work = view.work(id);
                    if let Some(call) = work.call.map(|call| view.call(call))
                        && let Some(step) = compared_step(&call)
                    {
                        let kernel = view.kernel_of_work(id);
                        let launched =
                            kernel.map(|name| (name, view.trace.events.gpu.get(id).geometry));
                        let sum = sums.entry((key_of(&call, launched), step)).or_default();
                        sum.events += 1;
                        sum.time += work.span.length();
                    }
                }),
        );

        let mut by_key: FastIndexMap<Key, StepSums> = FastIndexMap::default();
        for ((key, step), sum) in sums {
            by_key.entry(key).or_default().add_to_step(step, sum);
        }
        by_key
    }

    /// For how long in a step the device is idle while the host is in this phase.
    pub fn idle_in_phase_us(&self, name: &str) -> f64 {
        let phase = self
            .phases
            .iter()
            .find(|row| row.phase == name && !row.is_range);
        phase.map_or(0.0, |row| row.idle_us)
    }
}

/// The steps of one rank among `job_steps`, which are sorted by rank.
pub(super) fn steps_of_rank(job_steps: &[StepRow], rank: Option<u64>) -> &[StepRow] {
    let first = job_steps.partition_point(|row| row.rank < rank);
    let end = job_steps.partition_point(|row| row.rank <= rank);
    &job_steps[first..end]
}

/// The mean of each phase and named range over some of a rank's `steps`. `phase_rows` are those of all
/// its steps.
pub(super) fn mean_phases_in(steps: &[StepRow], mut phase_rows: Vec<PhaseRow>) -> Vec<PhaseRow> {
    let step_numbers: FxHashSet<_> = steps.iter().map(|row| row.step).collect();
    phase_rows.retain(|row| step_numbers.contains(&row.step));
    mean_phases(&phase_rows, steps.len())
}
