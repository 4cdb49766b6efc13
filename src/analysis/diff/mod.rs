//! Compares a new run with a base run, per step, and checks rules such as `busy>+5%` for CI.
//!
//! [`Diff::of`] goes through these modules:
//!
//! 1. [`figures`] and [`saved`] have reduced a trace or a saved summary to one [`RunFigures`],
//!    which describes the steps that [`warm`] chose.
//! 2. [`soundness`] refuses rules if a damaged recording could make them pass.
//! 3. [`workload`] chooses which iterations of two serving engines are compared.
//! 4. [`compared`] measures each run over the chosen steps.
//! 5. [`gate`] checks each [`Rule`], and [`noise`] tells real changes from noise.
//! 6. [`parts`] explains the difference. [`rows`] and [`structure`] list which operators and which
//!    counts changed, after [`matching`] has paired the operators.
//!
//! [`runs`] sets more than two runs side by side.

mod compared;
mod figures;
mod gate;
mod matching;
pub(crate) mod metrics;
mod noise;
mod parts;
mod rank_steps;
mod rows;
mod rule;
pub(crate) mod runs;
mod saved;
mod side;
mod soundness;
mod structure;
mod warm;
mod workload;

pub(crate) use figures::RunFigures;
pub(crate) use rows::{DiffGroupBy, DiffRow};
pub(crate) use rule::Rule;
pub(crate) use side::{OtherRank, Side, TraceSide};
pub(crate) use structure::StructureRow;
pub(crate) use warm::WarmFigures;

use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use compared::ComparedRun;
use gate::RuleResult;
use indexmap::IndexMap;
use metrics::{Metric, Metrics};
use noise::Change;
use parts::DiffPart;
use rank_steps::RankSteps;
use serde::Serialize;
use workload::Overlap;

/// A rule on an operator or a phase sweeps every rank, so the number of rules multiplies the time
/// that a comparison takes.
const MAX_RULES: usize = 1000;

/// The result of comparing two runs.
#[derive(Serialize)]
pub(crate) struct Diff {
    pub base: Metrics,
    pub new: Metrics,
    /// The operators, with the largest change first. It is empty if a side is a saved summary.
    pub rows: Vec<DiffRow>,
    /// The outcome of each rule, in the order in which the rules were given.
    pub rules: Vec<RuleResult>,
    /// How each headline figure that both runs have changed, by the figure's JSON name.
    pub changes: IndexMap<String, Change>,
    pub diagnostics: Vec<Diagnostic>,
    /// The counts of launches and collectives that differ between the runs.
    pub structure: Vec<StructureRow>,
    /// The parts of a step, whose changes add up to that of the span. The largest comes first.
    pub parts: Vec<DiffPart>,
    /// What one of the `rows` stands for.
    pub by: DiffGroupBy,
    /// In jobs, the rank of each run that the `rows` describe.
    pub ranks_of_rows: Option<[u64; 2]>,
    /// It is false for two engines that have no kind of iteration in common.
    #[serde(skip)]
    pub is_same_work: bool,
}

impl Diff {
    /// Compares the runs. Fails if there are rules, and the runs are not sound enough to check
    /// them. A rule that trips is no error: its [`RuleResult`] says so.
    pub fn of(base: Side, new: Side, rules: &[Rule], by: DiffGroupBy) -> Result<Self> {
        if rules.len() > MAX_RULES {
            return Err(Error::usage(format!(
                "there are over {MAX_RULES} rules; check them in several comparisons"
            )));
        }
        soundness::check_selections(&base.figures, &new.figures)?;
        let overlap = Overlap::of(&[&base.figures, &new.figures]);
        if !rules.is_empty() {
            soundness::check(&base.figures, &new.figures)?;
            if matches!(overlap, Overlap::Nothing) {
                return Err(soundness::refusal(&new.figures, workload::NOTHING_SHARED));
            }
        }
        let mut diagnostics = diagnostics(&[&base.figures, &new.figures], &overlap);
        diagnostics.extend(soundness::definitions_warning(&base.figures, &new.figures));
        diagnostics.extend(devices_warning(&base.figures, &new.figures));
        diagnostics.extend(selections_warning(&base.figures, &new.figures));

        let base = ComparedRun::new(base, overlap.workload(), rules)?;
        let new = ComparedRun::new(new, overlap.workload(), rules)?;
        let mut rule_results = Vec::new();
        for rule in rules {
            rule_results.push(gate::check(rule, &base, &new)?);
        }

        let mut changes = IndexMap::new();
        for metric in Metric::ALL {
            if let Some(change) =
                headline_change(metric, &base.metrics, &new.metrics, &rule_results)
            {
                changes.insert(metric.field(), change);
            }
        }

        let mut rows = Vec::new();
        let mut structure = Vec::new();
        let mut ranks_of_rows = None;
        if let (Some(base_rank), Some(new_rank)) = (&base.shown_rank, &new.shown_rank) {
            for (run, other) in [(&base, &new), (&new, &base)] {
                if let Some(problem) = run.why_not_grouped(by, other) {
                    return Err(Error::input(&run.figures.input, problem));
                }
            }
            rows = rows::rows(base_rank, new_rank, by);
            let has_phases = !base.hides_phases(&new) && !new.hides_phases(&base);
            structure = structure::rows(base_rank, new_rank, has_phases);
            if base.metrics.ranks > 1 || new.metrics.ranks > 1 {
                let number = |rank: &RankSteps| rank.view.trace.metadata.rank.unwrap_or(0);
                ranks_of_rows = Some([number(base_rank), number(new_rank)]);
            }
        }
        let parts = parts::parts(
            [&base.metrics, &new.metrics],
            [base.family_times, new.family_times],
        );
        Ok(Self {
            parts: parts.unwrap_or_default(),
            by,
            base: base.metrics,
            new: new.metrics,
            rows,
            rules: rule_results,
            changes,
            diagnostics,
            structure,
            ranks_of_rows,
            is_same_work: !matches!(overlap, Overlap::Nothing),
        })
    }
}

/// Each run's diagnostics, marked with the run's name, and then those about the comparison.
fn diagnostics(runs: &[&RunFigures], overlap: &Overlap) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for run in runs {
        for diagnostic in &run.diagnostics {
            diagnostics.push(diagnostic.clone().about(&run.input));
        }
    }
    diagnostics.extend(overlap.diagnostic(runs));
    diagnostics
}

fn devices_warning(base: &RunFigures, new: &RunFigures) -> Option<Diagnostic> {
    let (of_base, of_new) = base.differing_devices(new)?;
    let message = format!(
        "the runs are on different devices, {of_base} and {of_new}, so a change may come from the hardware and not from the code"
    );
    Some(Diagnostic::warning(Code::DifferentDevices, 1, message))
}

fn selections_warning(base: &RunFigures, new: &RunFigures) -> Option<Diagnostic> {
    let (of_base, of_new) = (base.selection.as_ref()?, new.selection.as_ref()?);
    let message = format!("the base describes {of_base}, but the new run describes {of_new}");
    (!of_base.eq_ignore_ascii_case(of_new))
        .then(|| Diagnostic::warning(Code::DifferentSelections, 1, message))
}

/// Whether a headline figure got better or worse, or `None` if either run lacks the figure.
fn headline_change(
    metric: Metric,
    base: &Metrics,
    new: &Metrics,
    rule_results: &[RuleResult],
) -> Option<Change> {
    let before = base.per_step(metric)?;
    let after = new.per_step(metric)?;

    // Rules do not allow for noise. A change that fails the gate must not be called noise beside
    // the failure.
    let fails_a_rule = before.mean != after.mean
        && rule_results
            .iter()
            .any(|result| result.tripped_on_change_of(metric));
    if before.change_to(after) == Change::Noise && !fails_a_rule {
        return Some(Change::Noise);
    }

    let has_risen = after.mean > before.mean;
    if has_risen == metric.is_better_higher() {
        Some(Change::Faster)
    } else {
        Some(Change::Slower)
    }
}
