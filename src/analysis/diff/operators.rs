//! Operators match by what they compute, never by kernel name.

use super::RankSteps;
use crate::analysis::diff::metrics::{Change, PerStep};
use crate::link::StepId;
use crate::names::{aten_name, operation};
use crate::run::{Price, PriceId};
use crate::table::{column_type, table_row};
use crate::trace::{FastIndexMap, IdVec};
use crate::units::{micros, ratio};
use serde::Serialize;

table_row! {
    #[derive(Serialize)]
    pub(crate) struct DiffRow {
        pub label: String,
        pub base_calls: f64,
        pub new_calls: f64,
        pub base_us: Option<f64>,
        pub new_us: Option<f64>,
        pub change_us: f64,
        /// New over base.
        pub time_ratio: Option<f64>,
        pub change: Change,
    }
}
column_type!(Text: Change);

/// Calls and time per step on the busiest device, in the order of the labels.
fn by_label(run: &RankSteps, with_shapes: bool) -> Vec<(String, (f64, PerStep))> {
    let view = run.view;
    let processor = view.main_processor();
    let steps = run.steps.len().max(1) as f64;
    let name = |price: &Price| match price {
        _ if with_shapes => price.label(&view.trace),
        Price { family, .. } if family.is_product() => family.name().to_owned(),
        _ => operation(view.trace.name(price.name)),
    };
    let labels: IdVec<PriceId, String> = view.prices().iter().map(name).collect();
    let mut sums = view.fold_calls(
        |sums: &mut FastIndexMap<(&str, StepId), (u64, i64)>, _, call| {
            if let Some(step) = call
                .step
                .filter(|step| call.processor == processor && run.steps.contains_key(step))
            {
                let (calls, time) = sums.entry((&labels[call.price], step)).or_default();
                (*calls, *time) = (*calls + 1, *time + call.time);
            }
        },
    );
    sums.sort_unstable_keys();
    let sums: Vec<_> = sums
        .into_iter()
        .map(|((label, step), (calls, time))| (label, step, calls, time))
        .collect();
    let per_step = |in_steps: &[(&str, StepId, u64, i64)]| {
        let calls = in_steps
            .iter()
            .map(|&(_, _, calls, _)| calls as f64)
            .sum::<f64>()
            / steps;
        // Noise is how one call's time varies, not whether a step has any. Only a label with shapes means equal work.
        let likeness = |step: &StepId| (!with_shapes).then(|| run.steps[step]);
        let scaled = in_steps
            .iter()
            .map(|&(_, step, count, time)| (likeness(&step), micros(time) / count as f64 * calls));
        let mean = in_steps.iter().map(|&(.., time)| micros(time)).sum::<f64>() / steps;
        (in_steps[0].0.to_owned(), (calls, PerStep::of(mean, scaled)))
    };
    sums.chunk_by(|a, b| a.0 == b.0).map(per_step).collect()
}

/// Of the operators with this name, label or family, in a step.
pub(super) fn time_of(run: &RankSteps, wanted: &str) -> Option<f64> {
    let view = run.view;
    let is_meant = |price: &Price| {
        let name = view.trace.name(price.name);
        name == wanted || aten_name(name) == Some(wanted) || price.label(&view.trace) == wanted
    };
    let (meant, main): (IdVec<PriceId, bool>, _) = (
        view.prices().iter().map(is_meant).collect(),
        view.main_processor(),
    );
    let time: Option<i64> = view.call_ids().sum(|id| {
        let call = view.call(id);
        let is_meant = meant[call.price] || wanted == view.family(&call);
        (is_meant && call.processor == main && run.steps.contains_key(&call.step?))
            .then_some(Some(call.time))
    });
    ratio(micros(time?), run.steps.len() as f64)
}

/// Largest change first.
pub(super) fn rows(base: &RankSteps, new: &RankSteps) -> Vec<DiffRow> {
    let with_shapes = [base, new]
        .iter()
        .all(|run| run.view.trace.has_shapes() || run.view.fit.model_name.is_some());
    let row = |label: String, base: Option<(f64, PerStep)>, new: Option<(f64, PerStep)>| {
        let base_us = base.map(|(_, time)| time.mean);
        let new_us = new.map(|(_, time)| time.mean);
        DiffRow {
            label,
            base_calls: base.map_or(0.0, |(calls, _)| calls),
            new_calls: new.map_or(0.0, |(calls, _)| calls),
            base_us,
            new_us,
            change_us: new_us.unwrap_or(0.0) - base_us.unwrap_or(0.0),
            time_ratio: new_us.zip(base_us).and_then(|(new, base)| ratio(new, base)),
            change: match (base, new) {
                (Some((_, base)), Some((_, new))) => base.change_to(new),
                (Some(_), None) => Change::Vanished,
                (None, _) => Change::Appeared,
            },
        }
    };
    let before = by_label(base, with_shapes);
    let mut after = by_label(new, with_shapes).into_iter().peekable();
    let mut rows = Vec::with_capacity(before.len());
    for (label, base) in before {
        while let Some((label, new)) = after.next_if(|(other, _)| *other < label) {
            rows.push(row(label, None, Some(new)));
        }
        let new = after.next_if(|(other, _)| *other == label);
        rows.push(row(label, Some(base), new.map(|(_, new)| new)));
    }
    rows.extend(after.map(|(label, new)| row(label, None, Some(new))));
    rows.sort_unstable_by(|a, b| {
        b.change_us
            .abs()
            .total_cmp(&a.change_us.abs())
            .then_with(|| a.label.cmp(&b.label))
    });
    rows
}
