//! Matches the operators of two runs, and says how the time of each changed.
//!
//! Operators match by what they compute, never by kernel name, since two runs may pick different
//! kernels for one matmul. If both runs have shapes, an operator's label includes its shapes.
//! Otherwise the label is only the operation, and `aten::mm` and `aten::addmm` are both `matmul`.

use super::noise::{Change, PerStep};
use super::rank_steps::RankSteps;
use crate::link::StepId;
use crate::names::{NamePattern, operation};
use crate::run::{Price, PriceId, View};
use crate::table::{column_type, table_row};
use crate::trace::{FastIndexMap, IdVec};
use crate::units::{micros, ratio};
use serde::Serialize;

table_row! {
    /// One operator in both runs. Calls and times are per step, on the busiest device.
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
    }
}
column_type!(Text: Change);

/// The calls that have one label, summed over one step.
struct StepSum<'a> {
    label: &'a str,
    step: StepId,
    calls: u64,
    /// The time of the calls, in nanoseconds.
    time: i64,
}

/// What the calls that have one label take in a run's mean step.
#[derive(Clone, Copy)]
struct Usage {
    calls: f64,
    time_us: PerStep,
}

/// One row for each label that either run has, with the largest change first.
pub(super) fn rows(base: &RankSteps, new: &RankSteps) -> Vec<DiffRow> {
    let with_shapes = knows_shapes(base.view) && knows_shapes(new.view);
    let base_usages = usage_by_label(base, with_shapes);
    let mut new_usages = usage_by_label(new, with_shapes).into_iter().peekable();

    // Both lists are sorted by label, so one pass merges them.
    let mut rows = Vec::with_capacity(base_usages.len());
    for (label, base_usage) in base_usages {
        while let Some((new_label, usage)) = new_usages.next_if(|(next, _)| *next < label) {
            rows.push(diff_row(new_label, None, Some(usage)));
        }
        let matching = new_usages.next_if(|(next, _)| *next == label);
        let new_usage = matching.map(|(_, usage)| usage);
        rows.push(diff_row(label, Some(base_usage), new_usage));
    }
    for (label, usage) in new_usages {
        rows.push(diff_row(label, None, Some(usage)));
    }

    rows.sort_unstable_by(|a, b| {
        let by_change = b.change_us.abs().total_cmp(&a.change_us.abs());
        by_change.then_with(|| a.label.cmp(&b.label))
    });
    rows
}

/// Whether shapes were recorded, or taken from a model's configuration.
fn knows_shapes(view: &View) -> bool {
    view.trace.has_shapes() || view.fit.model_name.is_some()
}

fn diff_row(label: String, base: Option<Usage>, new: Option<Usage>) -> DiffRow {
    let base_us = base.map(|usage| usage.time_us.mean);
    let new_us = new.map(|usage| usage.time_us.mean);
    let time_ratio = match (base_us, new_us) {
        (Some(base_us), Some(new_us)) => ratio(new_us, base_us),
        _ => None,
    };
    let change = match (base, new) {
        (Some(base), Some(new)) => base.time_us.change_to(new.time_us),
        (Some(_), None) => Change::Vanished,
        (None, _) => Change::Appeared,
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
    }
}

/// The label by which calls are matched with those of the other run.
fn label_of(price: &Price, view: &View, with_shapes: bool) -> String {
    if with_shapes {
        price.label(&view.trace)
    } else if price.family.is_matmul_like() {
        price.family.name().to_owned()
    } else {
        operation(view.trace.name(price.name))
    }
}

/// The calls and time per step of each label on the busiest device, sorted by label.
fn usage_by_label(rank: &RankSteps, with_shapes: bool) -> Vec<(String, Usage)> {
    let view = rank.view;
    let labels: IdVec<PriceId, String> = view
        .prices()
        .iter()
        .map(|price| label_of(price, view, with_shapes))
        .collect();
    let sums = sum_by_label_and_step(rank, &labels);

    let mut usages = Vec::new();
    for label_sums in sums.chunk_by(|a, b| a.label == b.label) {
        let label = label_sums[0].label.to_owned();
        usages.push((label, mean_usage(label_sums, rank, with_shapes)));
    }
    usages
}

/// Sums the busiest device's calls in the compared steps. The sums are sorted by label and step.
fn sum_by_label_and_step<'a>(
    rank: &RankSteps,
    labels: &'a IdVec<PriceId, String>,
) -> Vec<StepSum<'a>> {
    let busiest = rank.view.main_processor();
    let mut sums = rank.view.fold_calls(
        |sums: &mut FastIndexMap<(&'a str, StepId), (u64, i64)>, _, call| {
            if let Some(step) = call.step
                && call.processor == busiest
                && rank.steps.contains_key(&step)
            {
                let (calls, time) = sums.entry((&labels[call.price], step)).or_default();
                *calls += 1;
                *time += call.time;
            }
        },
    );
    sums.sort_unstable_keys();
    sums.into_iter()
        .map(|((label, step), (calls, time))| StepSum {
            label,
            step,
            calls,
            time,
        })
        .collect()
}

/// Averages one label's sums over all compared steps, including the steps without such a call.
fn mean_usage(sums: &[StepSum], rank: &RankSteps, with_shapes: bool) -> Usage {
    let step_count = rank.steps.len().max(1) as f64;
    let calls = sums.iter().map(|sum| sum.calls as f64).sum::<f64>() / step_count;
    let mean_us = sums.iter().map(|sum| micros(sum.time)).sum::<f64>() / step_count;

    let step_times = sums.iter().map(|sum| {
        // A label with shapes means equal work in every step, so all steps are peers. Without
        // shapes, only steps of one kind and size are.
        let peers = if with_shapes {
            None
        } else {
            Some(rank.steps[&sum.step])
        };
        // Noise is how the time of one call varies, not how many calls a step has. So each step's
        // time is scaled to the mean number of calls.
        (peers, micros(sum.time) / sum.calls as f64 * calls)
    });
    Usage {
        calls,
        time_us: PerStep::of(mean_us, step_times),
    }
}

/// The time per step, on the busiest device, of the work that `wanted` names. Returns `None` if the
/// compared steps have no such work.
pub(super) fn time_per_step_us(rank: &RankSteps, wanted: &str) -> Option<f64> {
    let view = rank.view;
    let named = view.named(&NamePattern::new(wanted))?;
    // The sum is an `Option`, to tell an operator that took no time from one that never ran.
    let mut time = None;
    for id in named.region.selected_work(view) {
        let work = view.work(id);
        if work.processor == view.main_processor() && rank.includes(work.step) {
            *time.get_or_insert(0) += work.span.length();
        }
    }
    ratio(micros(time?), rank.steps.len() as f64)
}
