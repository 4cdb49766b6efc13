//! What a step launches, and in which phase.

use super::RankSteps;
use crate::run::Phase;
use serde::Serialize;
use std::collections::BTreeMap;

/// A count for each step.
#[derive(Serialize)]
pub(crate) struct StructureRow {
    /// `launches`, or a kind of collective.
    pub what: &'static str,
    pub phase: &'static str,
    pub base: f64,
    pub new: f64,
}

/// Launches have no kind of collective, and so come first.
type Counts = BTreeMap<(Option<&'static str>, Phase), f64>;

fn counts(run: &RankSteps) -> Counts {
    let view = run.view;
    let mut counts = Counts::new();
    for stage in Phase::ALL.into_iter().filter(|_| view.on_gpu()) {
        counts.extend(
            run.phases
                .iter()
                .find(|row| &*row.phase == stage)
                .map(|row| ((None, stage), row.launches)),
        );
    }
    let is_compared = |time: i64| {
        view.links
            .steps
            .at(time)
            .is_some_and(|step| run.steps.contains_key(&step))
    };
    for call in view
        .collectives()
        .iter()
        .filter(|call| is_compared(call.launched))
    {
        *counts
            .entry((Some(call.what.kind.name()), view.phases.at(call.launched)))
            .or_default() += 1.0 / run.steps.len() as f64;
    }
    counts
}

pub(super) fn rows(base: &RankSteps, new: &RankSteps) -> Vec<StructureRow> {
    let before = counts(base);
    let after = counts(new);
    let keys: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).copied().collect();
    let row = |key: (Option<&'static str>, Phase)| {
        let [base, new] =
            [&before, &after].map(|counts| (counts.get(&key).unwrap_or(&0.0) * 1e3).round() / 1e3);
        ((base - new).abs() > 0.01 * base).then(|| StructureRow {
            what: key.0.unwrap_or("launches"),
            phase: key.1.name(),
            base,
            new,
        })
    };
    keys.into_iter().filter_map(row).collect()
}
