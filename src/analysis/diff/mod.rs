//! Two runs side by side, per step, and like with like.

mod compared;
mod figures;
mod gate;
pub(crate) mod metrics;
mod operators;
mod saved;
mod soundness;
mod structure;
mod workload;

pub(crate) use figures::RunFigures;
pub(crate) use gate::Rule;
pub(crate) use operators::DiffRow;
pub(crate) use structure::StructureRow;

use super::StepRow;
use crate::analysis::diff::metrics::{Change, Metric, Metrics};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::run::View;
use compared::{Compared, RankSteps};
use gate::{RuleResult, Subject};
use indexmap::IndexMap;
use serde::Serialize;
use workload::Overlap;

/// A rule on an operator or a phase sweeps every rank, so their number multiplies the time of a comparison.
const MAX_RULES: usize = 1000;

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
pub(crate) struct Side<'a> {
    pub figures: RunFigures,
    /// `None` for a saved summary.
    pub trace: Option<TraceSide<'a>>,
}

/// What a trace has beyond its summary: operators, and each single step.
pub(crate) struct TraceSide<'a> {
    pub view: &'a View,
    /// Of its busiest device or, for a job, of each rank's.
    pub steps: Vec<StepRow>,
    /// Those that rules apply to as well. Some may have to be read again.
    pub other_ranks: Box<dyn Iterator<Item = Result<View>> + 'a>,
}

impl Diff {
    /// It fails if there are rules, and the runs are not sound enough to check them.
    pub fn of(base: Side, new: Side, rules: &[Rule]) -> Result<Self> {
        if rules.len() > MAX_RULES {
            return Err(Error::usage(format!(
                "there are over {MAX_RULES} rules; check them in several comparisons"
            )));
        }
        let overlap = Overlap::of(&base.figures, &new.figures);
        if !rules.is_empty() {
            soundness::check(&base.figures, &new.figures)?;
            if matches!(overlap, Overlap::Nothing) {
                return Err(soundness::refusal(&new.figures, workload::NOTHING_SHARED));
            }
        }
        let mut diagnostics = Vec::new();
        for run in [&base.figures, &new.figures] {
            diagnostics.extend(
                run.diagnostics
                    .iter()
                    .map(|found| found.clone().about(&run.input)),
            );
        }
        diagnostics.extend(overlap.diagnostic(&base.figures, &new.figures));
        diagnostics.extend(soundness::definitions_warning(&base.figures, &new.figures));

        let base = Compared::new(base, overlap.workload(), rules)?;
        let new = Compared::new(new, overlap.workload(), rules)?;
        let rules: Vec<RuleResult> = rules
            .iter()
            .map(|rule| rule.check(&base, &new))
            .collect::<Result<_>>()?;
        let change = |metric: Metric| {
            let before = base.metrics.per_step(metric)?;
            let after = new.metrics.per_step(metric)?;
            // What a rule fails is no noise.
            let fails = |rule: &RuleResult| {
                rule.tripped && rule.is_relative && rule.subject == Subject::Headline(metric)
            };
            let is_noise = before.change_to(after) == Change::Noise
                && !(rules.iter().any(fails) && before.mean != after.mean);
            let change = match (after.mean > before.mean) == metric.is_better_higher() {
                _ if is_noise => Change::Noise,
                true => Change::Faster,
                false => Change::Slower,
            };
            Some((metric.field(), change))
        };
        let changes = Metric::ALL.into_iter().filter_map(change).collect();
        let tables = |(base, new)| (operators::rows(base, new), structure::rows(base, new));
        let (rows, structure) = base
            .rank
            .as_ref()
            .zip(new.rank.as_ref())
            .map(tables)
            .unwrap_or_default();
        Ok(Self {
            base: base.metrics,
            new: new.metrics,
            rows,
            rules,
            changes,
            diagnostics,
            structure,
        })
    }
}
