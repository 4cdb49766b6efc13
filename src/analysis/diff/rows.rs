//! The table of a comparison: how the time of each operator, family, module or phase changed.

use super::matching::{self, Matched};
use super::noise::{Change, PerStep};
use super::rank_steps::{RankSteps, StepSums};
use crate::analysis::ops::module_path;
use crate::table::{column_type, table_row};
use crate::units::{micros, ratio};
use crate::vocabulary::vocabulary;
use serde::Serialize;
use std::collections::BTreeMap;

vocabulary! {
    /// What one row of a comparison stands for.
    #[derive(Default)]
    pub(crate) enum DiffGroupBy {
        #[default]
        Operator = "operator",
        Family = "family",
        Module = "module",
        Phase = "phase",
    }
}

table_row! {
    /// One operator or group in both runs. Calls and times are per step, on the busiest device.
    #[derive(Serialize)]
    pub(crate) struct DiffRow {
        pub label: String,
        pub base_calls: f64,
        pub new_calls: f64,
        /// The time in the base run, or `None` if only the new run calls the operator.
        pub base_us: Option<f64>,
        /// The time in the new run, or `None` if only the base run calls the operator.
        pub new_us: Option<f64>,
        pub change_us: f64,
        /// The new run's time divided by the base run's.
        pub time_ratio: Option<f64>,
        pub change: Change,
        /// Whether one run lacks the operator or its shapes, and takes them from the other run,
        /// which has the same kernel.
        pub inferred: bool,
        /// For a phase, how much longer the device is idle in it in the new run.
        pub idle_change_us: Option<f64>,
    }
}
column_type!(Text: Change);

/// What the calls of one row take in a run's mean step.
#[derive(Clone, Copy)]
struct Usage {
    calls: f64,
    time_us: PerStep,
}

/// One row for each label that either run has, with the largest change first.
pub(super) fn rows(base: &RankSteps, new: &RankSteps, by: DiffGroupBy) -> Vec<DiffRow> {
    let groups = match by {
        DiffGroupBy::Operator => matching::match_operators([base, new]),
        DiffGroupBy::Family => match_by_name([base, new], by_family),
        DiffGroupBy::Module => match_by_name([base, new], by_module),
        DiffGroupBy::Phase => match_by_name([base, new], by_phase),
    };
    let mut rows = Vec::with_capacity(groups.len());
    for (label, matched) in groups {
        let mut row = diff_row(label, &matched, base, new);
        if by == DiffGroupBy::Phase {
            row.idle_change_us =
                Some(new.idle_in_phase_us(&row.label) - base.idle_in_phase_us(&row.label));
        }
        rows.push(row);
    }
    // The groups come in the order of their labels, which a stable sort keeps for equal changes.
    let size = |row: &DiffRow| (row.change_us + row.idle_change_us.unwrap_or(0.0)).abs();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    rows
}

type NamedSums = Vec<(String, StepSums)>;

fn match_by_name(
    runs: [&RankSteps; 2],
    groups_of: fn(&RankSteps) -> NamedSums,
) -> BTreeMap<String, Matched> {
    let mut groups: BTreeMap<String, Matched> = BTreeMap::new();
    for (side, run) in runs.into_iter().enumerate() {
        for (name, sums) in groups_of(run) {
            groups.entry(name).or_default().sums[side].add(&sums);
        }
    }
    groups
}

fn by_family(rank: &RankSteps) -> NamedSums {
    let sums =
        rank.sums_by(|call, launched| rank.view.family_in(call, launched.map(|(name, _)| name)));
    sums.into_iter()
        .map(|(family, sums)| (family.name().to_owned(), sums))
        .collect()
}

/// A module's row includes the modules inside it.
fn by_module(rank: &RankSteps) -> NamedSums {
    let view = rank.view;
    let mut groups = Vec::new();
    for (module, sums) in rank.sums_by(|call, _| view.module_of(call)) {
        let path = module_path(view, module);
        for depth in 1..=path.len() {
            groups.push((path[..depth].join("/"), sums.clone()));
        }
    }
    groups
}

fn by_phase(rank: &RankSteps) -> NamedSums {
    let mut groups = Vec::new();
    for (phase, sums) in rank.sums_by(|call, _| call.phase) {
        groups.push((phase.name().to_owned(), sums));
    }
    // A phase can keep the device idle without launching any work, as the loader's does.
    for phase in rank.phases.iter().filter(|row| !row.is_range) {
        groups.push((phase.phase.clone(), StepSums::default()));
    }
    groups
}

fn diff_row(label: String, matched: &Matched, base: &RankSteps, new: &RankSteps) -> DiffRow {
    let base = mean_usage(&matched.sums[0], base, matched.is_one_shape);
    let new = mean_usage(&matched.sums[1], new, matched.is_one_shape);
    let base_us = base.map(|usage| usage.time_us.mean);
    let new_us = new.map(|usage| usage.time_us.mean);
    let time_ratio = match (base_us, new_us) {
        (Some(base_us), Some(new_us)) => ratio(new_us, base_us),
        _ => None,
    };
    let change = match (base, new) {
        (Some(base), Some(new)) => base.time_us.change_to(new.time_us),
        (Some(_), None) => Change::Vanished,
        (None, Some(_)) => Change::Appeared,
        (None, None) => Change::Noise,
    };
    DiffRow {
        label,
        base_calls: base.map_or(0.0, |usage| usage.calls),
        new_calls: new.map_or(0.0, |usage| usage.calls),
        base_us,
        new_us,
        change_us: new_us.unwrap_or(0.0) - base_us.unwrap_or(0.0),
        time_ratio,
        change,
        inferred: matched.is_inferred,
        idle_change_us: None,
    }
}

/// Averages the sums over all compared steps, including the steps without such a call. It is `None`
/// if no step has one.
fn mean_usage(sums: &StepSums, rank: &RankSteps, is_one_shape: bool) -> Option<Usage> {
    if sums.step_count() == 0 {
        return None;
    }
    let total = sums.total();
    let calls = rank.per_step(total.calls as f64);
    let step_times = sums.by_step().map(|(step, sum)| {
        // One shape means equal work in every step, so all steps are peers. Otherwise only steps of
        // one kind and size are.
        let peers = if is_one_shape {
            None
        } else {
            Some(rank.steps[&step])
        };
        // Noise is how the time of one call varies, not how many calls a step has. So each step's
        // time is scaled to the mean number of calls.
        let scale = ratio(calls, sum.calls as f64).unwrap_or(1.0);
        (peers, micros(sum.time) * scale)
    });
    Some(Usage {
        calls,
        time_us: PerStep::of(rank.per_step(micros(total.time)), step_times),
    })
}
