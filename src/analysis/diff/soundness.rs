//! Decides whether two runs are sound enough for rules to be checked on them.
//!
//! Most faults of a recording make a run look faster. If the slow rank's file is empty, the mean
//! over the other ranks falls. If kernels were lost, so does the busy time. A rule would then hold
//! although nothing was measured, so it is refused instead. Without rules the runs are still
//! compared, and the faults are only warnings.
//!
//! ```text
//! base              new               rules are
//! ranks 0-3 of 4    ranks 0-7 of 8    checked: both jobs are whole
//! ranks 0-1 of 4    ranks 0-1 of 4    checked: both have the same ranks
//! ranks 0-3 of 4    ranks 0-2 of 4    refused: rank 3 may be the straggler
//! ```

use super::figures::RunFigures;
use super::metrics::{DEFINITIONS, Metric};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use crate::units::ranges;
use std::collections::BTreeSet;

/// With each of these diagnostics, either work is missing, or the folder holds another recording
/// that may be the one that the user meant.
const FAULTS: [Code; 6] = [
    Code::PartOfTrace,
    Code::UnreadableRank,
    Code::Truncated,
    Code::LostRecords,
    Code::LostKernelTimes,
    Code::OtherJob,
];

/// Fails, with the first reason, unless rules can be trusted on the two runs.
pub(super) fn check(base: &RunFigures, new: &RunFigures) -> Result<()> {
    for run in [base, new] {
        if let Some(fault) = fault_of(run) {
            return Err(refusal(run, &fault.message));
        }
    }
    for (run, other) in [(new, base), (base, new)] {
        if lacks_gpu_work(run, other) {
            let problem = format!(
                "it has no GPU kernels, unlike {}, so its times are the CPU's; \
                 record ProfilerActivity.CUDA in both",
                other.input
            );
            return Err(refusal(run, &problem));
        }
    }
    if let (Some(of_base), Some(of_new)) = (&base.selection, &new.selection)
        && !of_base.eq_ignore_ascii_case(of_new)
    {
        let problem = format!(
            "it describes {of_new}, but {} describes {of_base}",
            base.input
        );
        return Err(refusal(new, &problem));
    }
    check_ranks(base, new)
}

/// Fails if only one run is narrowed to a part, as when a saved summary meets a selection. Two
/// different parts do compare, such as one layer with another.
pub(super) fn check_selections(base: &RunFigures, new: &RunFigures) -> Result<()> {
    for (whole, other) in [(base, new), (new, base)] {
        if let (None, Some(part)) = (&whole.selection, &other.selection) {
            let problem = format!(
                "it describes whole steps, but {} only {part}; make the same selection of both",
                other.input
            );
            return Err(Error::input(&whole.input, problem));
        }
    }
    Ok(())
}

/// The error for a run on which rules cannot be trusted.
pub(super) fn refusal(run: &RunFigures, problem: &str) -> Error {
    Error::input(&run.input, format!("no rule can be checked: {problem}"))
}

/// The first diagnostic that makes a run unfit for rules, whatever it is compared with.
fn fault_of(run: &RunFigures) -> Option<&Diagnostic> {
    if let Some(fault) = run.diagnostic(&FAULTS) {
        return Some(fault);
    }
    // Of several traces without a rank, only the order of their names decides which is read.
    if run.ranks.iter().all(|rank| rank.rank.is_none())
        && let Some(fault) = run.diagnostic(&[Code::NoRank])
    {
        return Some(fault);
    }
    // In a run that has GPU kernels, this diagnostic means that some rank has none.
    if run.is_timed_on_gpu() {
        return run.diagnostic(&[Code::NoDeviceWork]);
    }
    None
}

/// Whether `run` has no GPU kernels, on some or all ranks, although `other` has them.
fn lacks_gpu_work(run: &RunFigures, other: &RunFigures) -> bool {
    if !run.is_timed_on_gpu() && other.is_timed_on_gpu() {
        return true;
    }
    run.diagnostic(&[Code::NoDeviceWork]).is_some()
        && other.diagnostic(&[Code::NoDeviceWork]).is_none()
}

fn rank_numbers(run: &RunFigures) -> BTreeSet<u64> {
    run.ranks.iter().filter_map(|rank| rank.rank).collect()
}

/// Whether some of a job's ranks are missing. Where a run does not state its world size, only the
/// other run can show that it should have more ranks.
fn is_partial(run: &RunFigures, other: &RunFigures) -> bool {
    let ranks = rank_numbers(run);
    match run.world_size {
        Some(world_size) => (run.ranks.len() as u64) < world_size,
        None => !ranks.is_empty() && !ranks.is_superset(&rank_numbers(other)),
    }
}

/// Fails if missing ranks could hide a straggler. Two whole jobs compare, even of different sizes.
/// So do the same ranks of two jobs, and any two single traces.
fn check_ranks(base: &RunFigures, new: &RunFigures) -> Result<()> {
    if base.ranks.len() == 1 && new.ranks.len() == 1 {
        return Ok(());
    }
    let base_is_partial = is_partial(base, new);
    let new_is_partial = is_partial(new, base);
    if base_is_partial && new_is_partial {
        if rank_numbers(base) == rank_numbers(new) {
            return Ok(());
        }
        // The error names the run that has fewer ranks.
        if base.ranks.len() < new.ranks.len() {
            return Err(missing_ranks(base, new));
        }
    }
    if new_is_partial {
        return Err(missing_ranks(new, base));
    }
    if base_is_partial {
        return Err(missing_ranks(base, new));
    }
    Ok(())
}

fn missing_ranks(partial: &RunFigures, other: &RunFigures) -> Error {
    let problem = format!(
        "it has only {}, but {} has {}, and a missing rank may be the slow one; give \
         the same ranks on both sides",
        ranks_in_words(partial),
        other.input,
        ranks_in_words(other)
    );
    refusal(partial, &problem)
}

/// Names the ranks that a run has, as in `rank 2 of 8`.
fn ranks_in_words(run: &RunFigures) -> String {
    let numbers = Vec::from_iter(rank_numbers(run));
    let present = match numbers[..] {
        [] => return "one trace without a rank".to_owned(),
        [only] => format!("rank {only}"),
        _ => format!("ranks {}", ranges(&numbers)),
    };
    match run.world_size {
        Some(world_size) => format!("{present} of {world_size}"),
        None => present,
    }
}

/// Fails if the two runs were measured by different definitions of this figure.
pub(super) fn check_definition(metric: Metric, base: &RunFigures, new: &RunFigures) -> Result<()> {
    if base.definitions == new.definitions {
        return Ok(());
    }
    let (older, newer) = if base.definitions < new.definitions {
        (base, new)
    } else {
        (new, base)
    };
    if newer.definitions > DEFINITIONS {
        return Err(refusal(
            newer,
            "a later release saved it, with other definitions; upgrade rooftrace",
        ));
    }
    // Version 1 began a run at its first kernel, counted unrecorded time as idle, and inferred no
    // steps. Version 2 ended a step with its last GPU work, and left a stalled GPU's time out.
    let has_changed = match metric {
        Metric::Span | Metric::Idle | Metric::Mfu | Metric::TokensPerS => true,
        Metric::Busy | Metric::ExposedComm => {
            older.definitions == 1 && newer.diagnostic(&[Code::StepsInferred]).is_some()
        }
        Metric::PeakMemory => false,
    };
    if has_changed {
        let problem = format!(
            "an earlier release saved it, and measured {} differently; save the baseline \
             again with this release",
            metric.name()
        );
        return Err(Error::input(&older.input, problem));
    }
    Ok(())
}

/// The warning for two runs that were measured by different definitions.
pub(super) fn definitions_warning(base: &RunFigures, new: &RunFigures) -> Option<Diagnostic> {
    if base.definitions == new.definitions {
        return None;
    }
    let saved = if base.definitions == DEFINITIONS {
        new
    } else {
        base
    };
    let message = "another release saved it, with other definitions of span, idle time and MFU, \
                   so those do not compare; save the baseline again";
    Some(Diagnostic::warning(Code::OldDefinitions, 1, message).about(&saved.input))
}
