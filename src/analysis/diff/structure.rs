//! Compares how many launch calls, kernels and collectives a step has in each phase.
//!
//! Counts show a change in what the program does, even where times are too noisy to show it. If
//! the backward pass had 4 all-reduces in a step and now has 32, that is one row. Counts that
//! agree within 1% are left out.

use super::rank_steps::RankSteps;
use crate::run::Phase;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A count is listed only if it changed by more than this share of the base run's count.
const MIN_CHANGE_SHARE: f64 = 0.01;

/// A count per step that differs between the runs.
#[derive(Serialize)]
pub(crate) struct StructureRow {
    /// What is counted: `launches`, which are the host's calls, `kernels`, or a kind of collective.
    pub what: &'static str,
    pub phase: &'static str,
    pub base: f64,
    pub new: f64,
}

/// What is counted. The order of the variants is the order of the rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Counted {
    /// The host's calls that launch work. A whole CUDA graph takes one.
    Launches,
    /// Kernels, copies and memsets.
    Kernels,
    /// The collectives of the kind that has this name.
    Collectives(&'static str),
}

type Counts = BTreeMap<(Counted, Phase), f64>;

/// The counts that differ between the two runs. Unless both know their phases, they are for the whole step.
pub(super) fn rows(base: &RankSteps, new: &RankSteps, has_phases: bool) -> Vec<StructureRow> {
    let mut base_counts = counts_per_step(base);
    let mut new_counts = counts_per_step(new);
    // A trace without launch calls does not say that there were none.
    if let (Some(of_base), Some(of_new)) = (launches_per_step(base), launches_per_step(new)) {
        base_counts.extend(of_base);
        new_counts.extend(of_new);
    }
    if !has_phases {
        base_counts = in_one_phase(base_counts);
        new_counts = in_one_phase(new_counts);
    }
    let keys: BTreeSet<_> = base_counts
        .keys()
        .chain(new_counts.keys())
        .copied()
        .collect();

    let mut rows = Vec::new();
    for (counted, phase) in keys {
        let base = rounded_count(&base_counts, counted, phase);
        let new = rounded_count(&new_counts, counted, phase);
        if (base - new).abs() > MIN_CHANGE_SHARE * base {
            let what = match counted {
                Counted::Launches => "launches",
                Counted::Kernels => "kernels",
                Counted::Collectives(kind) => kind,
            };
            rows.push(StructureRow {
                what,
                phase: if has_phases { phase.name() } else { "all" },
                base,
                new,
            });
        }
    }
    rows
}

fn in_one_phase(by_phase: Counts) -> Counts {
    let mut totals = Counts::new();
    for ((counted, _), count) in by_phase {
        *totals.entry((counted, Phase::Forward)).or_default() += count;
    }
    totals
}

/// A count to three decimals, which hides the rounding errors of a sum of fractions.
fn rounded_count(counts: &Counts, counted: Counted, phase: Phase) -> f64 {
    let count = counts.get(&(counted, phase)).unwrap_or(&0.0);
    (count * 1e3).round() / 1e3
}

fn launches_per_step(rank: &RankSteps) -> Option<Counts> {
    let view = rank.view;
    let mut counted_calls = FxHashSet::default();
    let mut counts = Counts::new();
    for id in view.trace.events.gpu.ids().iter() {
        let work = view.work(id);
        if work.bucket.is_timed()
            && work.processor == view.main_processor()
            && rank.includes(work.step)
            && let Some(launch) = view.links.gpu.get(id).launch
            && counted_calls.insert(launch)
        {
            let phase = view.phases.at(work.launched);
            *counts.entry((Counted::Launches, phase)).or_default() += rank.per_step(1.0);
        }
    }
    (!counts.is_empty()).then_some(counts)
}

fn counts_per_step(rank: &RankSteps) -> Counts {
    let view = rank.view;
    let mut counts = Counts::new();
    if view.on_gpu() {
        for phase in Phase::ALL {
            if let Some(row) = rank.phases.iter().find(|row| &*row.phase == phase) {
                counts.insert((Counted::Kernels, phase), row.launches);
            }
        }
    }
    for call in view.collectives().iter() {
        if !rank.includes(view.links.steps.at(call.launched)) {
            continue;
        }
        let counted = Counted::Collectives(call.description.kind.name());
        let phase = view.phases.at(call.launched);
        *counts.entry((counted, phase)).or_default() += 1.0 / rank.steps.len() as f64;
    }
    counts
}
