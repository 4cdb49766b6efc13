//! For how long a rank's busiest device works in each step: on each family, and on some named work.
//!
//! A comparison needs these times of every rank, and chooses its steps only when it has seen all
//! ranks. They are small, so a job keeps them, and need not read a rank again to be compared.

use crate::link::StepId;
use crate::names::{Family, NamePattern};
use crate::run::View;
use crate::trace::FastIndexMap;

/// Times in nanoseconds, each with its step. A step without such work has no entry.
type TimesByStep = Box<[(StepId, i64)]>;

/// The times of one rank. Work outside every step is left out.
#[derive(Clone)]
pub(crate) struct WorkTimes {
    of_families: Box<[(Family, StepId, i64)]>,
    of_names: Vec<(String, TimesByStep)>,
}

impl WorkTimes {
    /// Each of the `names` is a pattern for operators, kernels, modules and the like.
    pub fn of(view: &View, names: &[String]) -> Self {
        let mut of_names = Vec::new();
        for name in names {
            of_names.push((name.clone(), times_of_name(view, name)));
        }
        Self {
            of_families: times_of_families(view),
            of_names,
        }
    }

    /// Whether all of these names were timed.
    pub fn has_timed(&self, names: &[String]) -> bool {
        names.iter().all(|name| self.times_of(name).is_some())
    }

    /// The time of each family in the chosen steps, in nanoseconds and in the order of [`Family::ALL`].
    pub fn of_families(&self, is_chosen: impl Fn(StepId) -> bool) -> [i64; Family::ALL.len()] {
        let mut sums = [0; Family::ALL.len()];
        for &(family, step, time) in &self.of_families {
            if is_chosen(step) {
                sums[family as usize] += time;
            }
        }
        sums
    }

    /// The time of a name's work in the chosen steps, in nanoseconds. It is `None` if they have no
    /// such work, which differs from work that took no time.
    pub fn of_name(&self, name: &str, is_chosen: impl Fn(StepId) -> bool) -> Option<i64> {
        let chosen = self
            .times_of(name)?
            .iter()
            .filter(|&&(step, _)| is_chosen(step));
        chosen.map(|&(_, time)| time).reduce(|a, b| a + b)
    }

    fn times_of(&self, name: &str) -> Option<&TimesByStep> {
        let (_, times) = self.of_names.iter().find(|(timed, _)| timed == name)?;
        Some(times)
    }
}

fn times_of_families(view: &View) -> Box<[(Family, StepId, i64)]> {
    let busiest = view.main_processor();
    let times = view
        .work_ids()
        .fold(|times: &mut FastIndexMap<(Family, StepId), i64>, id| {
            let work = view.work(id);
            if let Some(call) = work.call.map(|call| view.call(call))
                && let Some(step) = call.step
                && call.processor == busiest
            {
                let family = view.family_in(&call, view.kernel_of_work(id));
                *times.entry((family, step)).or_default() += work.span.length();
            }
        });
    let entries = times.into_iter();
    entries
        .map(|((family, step), time)| (family, step, time))
        .collect()
}

fn times_of_name(view: &View, name: &str) -> TimesByStep {
    let Some(named) = view.named(&NamePattern::new(name)) else {
        return TimesByStep::default();
    };
    let busiest = view.main_processor();
    let mut times: FastIndexMap<StepId, i64> = FastIndexMap::default();
    for id in named.region.selected_work(view) {
        let work = view.work(id);
        if let Some(step) = work.step
            && work.processor == busiest
        {
            *times.entry(step).or_default() += work.span.length();
        }
    }
    times.into_iter().collect()
}
