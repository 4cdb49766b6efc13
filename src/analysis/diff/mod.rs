//! Two runs side by side, per step, and like with like.

mod compared;
mod gate;
mod operators;
mod saved;
mod structure;

pub(crate) use gate::Rule;
pub(crate) use operators::DiffRow;
pub(crate) use structure::StructureRow;

use super::StepRow;
use super::metrics::{Change, Metric, Metrics};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::Result;
use crate::run::View;
use crate::trace::FastIndexMap;
use compared::{Compared, RankSteps};
use gate::{RuleResult, Subject};
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Diff {
    pub base: Metrics,
    pub new: Metrics,
    /// Empty when a side is a saved summary.
    pub rows: Vec<DiffRow>,
    pub rules: Vec<RuleResult>,
    /// For each headline figure that both sides have.
    pub changes: IndexMap<String, Change>,
    pub diagnostics: Vec<Diagnostic>,
    /// The counts that differ.
    pub structure: Vec<StructureRow>,
}

/// One of the two runs, as it was given.
pub(crate) enum Side<'a> {
    Trace {
        view: &'a View,
        /// Of its busiest device or, for a job, of each rank's.
        steps: Vec<StepRow>,
        peak_memory_bytes: Option<u64>,
        /// Those that rules apply to as well. Some may have to be read again.
        other_ranks: Box<dyn Iterator<Item = Result<View>> + 'a>,
    },
    /// A summary, which has no operators.
    Saved(&'a Metrics),
}

/// An engine's kind of iteration, and its tokens if those are to agree too.
type Workload = (String, Option<u64>);

impl Diff {
    /// `diagnostics` are those of the two inputs.
    pub fn of(base: Side, new: Side, rules: &[Rule], mut diagnostics: Vec<Diagnostic>) -> Result<Self> {
        let is_old = [&base, &new].map(|side| matches!(side, Side::Saved(metrics) if metrics.has_old_definitions));
        let batch = shared_batch(&base, &new, &mut diagnostics);
        let (base, new) = (
            Compared::new(base, batch.as_ref(), is_old[1], rules)?,
            Compared::new(new, batch.as_ref(), is_old[0], rules)?,
        );
        if is_old[0] != is_old[1] {
            diagnostics.push(definitions_differ(base.metrics.has_old_definitions == new.metrics.has_old_definitions));
        }
        let rules: Vec<RuleResult> = rules.iter().map(|rule| rule.check(&base, &new)).collect::<Result<_>>()?;
        let change = |metric: Metric| {
            let (before, after) = (base.metrics.per_step(metric)?, new.metrics.per_step(metric)?);
            // What a rule fails is no noise.
            let fails =
                |rule: &RuleResult| rule.tripped && rule.is_relative && rule.subject == Subject::Headline(metric);
            let is_noise =
                before.change_to(after) == Change::Noise && !(rules.iter().any(fails) && before.mean != after.mean);
            let change = match (after.mean > before.mean) == metric.is_better_higher() {
                _ if is_noise => Change::Noise,
                true => Change::Faster,
                false => Change::Slower,
            };
            Some((metric.field(), change))
        };
        let changes = Metric::ALL.into_iter().filter_map(change).collect();
        let tables = |(base, new)| (operators::rows(base, new), structure::rows(base, new));
        let (rows, structure) = base.rank.as_ref().zip(new.rank.as_ref()).map(tables).unwrap_or_default();
        Ok(Self { base: base.metrics, new: new.metrics, rows, rules, changes, diagnostics, structure })
    }
}

/// Where two engines' traces hold different batches: the one that both have most of, with the same tokens if possible.
fn shared_batch(base: &Side, new: &Side, diagnostics: &mut Vec<Diagnostic>) -> Option<Workload> {
    let (Side::Trace { steps: base, .. }, Side::Trace { steps: new, .. }) = (base, new) else { return None };
    let counts = |rows: &[StepRow], by_tokens: bool| {
        let mut counts: FastIndexMap<Workload, usize> = FastIndexMap::default();
        for row in rows.iter().filter(|row| row.requests.is_some()) {
            *counts.entry((row.kind.clone(), row.tokens.filter(|_| by_tokens))).or_default() += 1;
        }
        counts
    };
    let shared = |by_tokens: bool| {
        let theirs = counts(new, by_tokens);
        let both = counts(base, by_tokens)
            .into_iter()
            .filter_map(|(batch, count)| Some((count.min(*theirs.get(&batch)?), batch)));
        both.max()
    };
    [base, new].iter().all(|rows| rows.iter().any(|row| row.requests.is_some())).then_some(())?;
    let best = match (shared(true), shared(false)) {
        (Some(exact), Some((most, _))) if exact.0 * 4 >= most => Some(exact),
        (_, by_kind) => by_kind,
    };
    let Some((_, batch)) = best else {
        let message = "the runs share no kind of iteration, so their steps do not compare; record the same requests";
        diagnostics.push(Diagnostic::warning(Code::KindsCompared, 1, message));
        return None;
    };
    let sizes = batch.1.map_or(", whose tokens differ".to_owned(), |tokens| format!(" of {tokens} tokens"));
    let left_out = base
        .iter()
        .chain(new)
        .filter(|row| row.kind != batch.0 || batch.1.is_some_and(|_| row.tokens != batch.1))
        .count();
    let message = format!("only {} iterations{sizes} are compared; {left_out} others are left out", batch.0);
    diagnostics.extend(
        (left_out > 0 || batch.1.is_none()).then(|| Diagnostic::note(Code::KindsCompared, left_out.max(1), message)),
    );
    Some(batch)
}

fn definitions_differ(is_made_up_for: bool) -> Diagnostic {
    const OLD: &str = "release 0.1.1 saved one summary, and began a run at its first kernel and left no time out";
    if is_made_up_for {
        Diagnostic::note(Code::OldDefinitions, 1, format!("{OLD}, so the trace is measured that way too"))
    } else {
        Diagnostic::warning(
            Code::OldDefinitions,
            1,
            format!("{OLD}, so spans do not compare; give the newer trace itself"),
        )
    }
}
