//! The commands that print a result.

use super::args::{MemoryArgs, OpsArgs};
use super::console::Console;
use super::values;
use crate::analysis::predict::whatif::Scale;
use crate::analysis::{
    Query, StackWeight, {self},
};
use crate::api::Scope;
use crate::device::{Device, built_in};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::output::csv::csv;
use crate::output::json::Rows;
use crate::output::views;
use std::path::{Path, PathBuf};

pub(super) fn summary(console: &Console, trace: &Path) -> Result<()> {
    let summary = console.analyse(trace)?.summary();
    console.show(
        &summary,
        || csv(&summary.findings),
        || views::summary::document(&summary),
    )?;
    console.warn(&summary.diagnostics);
    Ok(())
}

/// Prints rows that come with the warnings about their input.
fn show_rows<T: serde::Serialize + crate::table::Columns>(
    console: &Console,
    diagnostics: Vec<Diagnostic>,
    rows: &[T],
    document: impl FnOnce() -> crate::output::document::Document,
) -> Result<()> {
    console.show(
        &Rows {
            rows,
            diagnostics: &diagnostics,
        },
        || csv(rows),
        document,
    )?;
    console.warn(&diagnostics);
    Ok(())
}

pub(super) fn ops(console: &Console, args: &OpsArgs) -> Result<()> {
    let analysis = console.analyse(&args.trace)?;
    let query = Query {
        sort: args.sort,
        depth: args.depth,
        ..args.rows.query()
    };
    let matches = query.ask(&analysis.view);
    let diagnostics = analysis
        .diagnostics(Scope::ShownRank)
        .into_iter()
        .chain(query.missing_places(&analysis.view, &matches))
        .collect();
    show_rows(console, diagnostics, &matches.rows, || {
        views::ops::document(&matches, query.by)
    })
}

pub(super) fn explain(console: &Console, trace: &Path, op: &str, top: Option<usize>) -> Result<()> {
    let analysis = console.analyse(trace)?;
    let mut rows = analysis::ops::explain::rows_matching(&analysis.view, op)?;
    let matching = rows.len();
    rows.truncate(top.unwrap_or(if console.is_for_people() {
        3
    } else {
        usize::MAX
    }));
    let rows = analysis::ops::explain::explain(&analysis.view, rows);
    show_rows(
        console,
        analysis.diagnostics(Scope::ShownRank),
        &rows,
        || views::explain::document(&rows, matching),
    )
}

pub(super) fn steps(console: &Console, trace: &Path) -> Result<()> {
    let analysis = console.analyse(trace)?;
    let rows = analysis.steps();
    show_rows(
        console,
        analysis.diagnostics(Scope::AllRanks),
        &rows,
        || views::steps::document(&rows, analysis.view.device()),
    )
}

pub(super) fn phases(console: &Console, trace: &Path) -> Result<()> {
    let analysis = console.analyse(trace)?;
    let rows = analysis.phases();
    show_rows(
        console,
        analysis.diagnostics(Scope::AllRanks),
        &rows,
        || views::job::phases_document(&rows),
    )
}

pub(super) fn path(console: &Console, inputs: &[PathBuf]) -> Result<()> {
    let analysis = console.analyse_all(inputs)?;
    let path = analysis::predict::path::critical_path(
        analysis.graph(),
        analysis.diagnostics(Scope::AllRanks),
    );
    console.show(&path, || csv(&path.rows), || views::path::document(&path))?;
    console.warn(&path.diagnostics);
    Ok(())
}

pub(super) fn whatif(console: &Console, inputs: &[PathBuf], scales: &[Scale]) -> Result<()> {
    let analysis = console.analyse_all(inputs)?;
    let name = inputs[0].display().to_string();
    let prediction = analysis::predict::whatif::whatif(
        analysis.graph(),
        scales,
        &name,
        analysis.diagnostics(Scope::AllRanks),
    )?;
    console.show(
        &prediction,
        || csv(&[&prediction]),
        || views::path::prediction(&prediction),
    )?;
    console.warn(&prediction.diagnostics);
    Ok(())
}

pub(super) fn stacks(
    console: &Console,
    trace: &Path,
    weight: StackWeight,
    modules_only: bool,
) -> Result<()> {
    let analysis = console.analyse(trace)?;
    console.print(&views::ops::folded(&analysis::stacks(
        &analysis.view,
        weight,
        modules_only,
    )))?;
    console.warn(&analysis.diagnostics(Scope::ShownRank));
    Ok(())
}

pub(super) fn comms(console: &Console, inputs: &[PathBuf]) -> Result<()> {
    let analysis = console.analyse_all(inputs)?;
    let comms = analysis.comms();
    console.show(
        &comms,
        || csv(&comms.rows),
        || views::comms::document(&comms),
    )?;
    console.warn(&comms.diagnostics);
    Ok(())
}

/// The budget is optional, so in `--checkpoint trace.json` the word after the flag is the trace.
fn trace_and_budget(args: &MemoryArgs) -> Result<(&Path, Option<Option<u64>>)> {
    let budget = |word: &Path| values::bytes(&word.to_string_lossy());
    match (&args.trace, &args.checkpoint) {
        (Some(trace), Some(Some(word))) => {
            let invalid = |advice| {
                Error::usage(format!(
                    "invalid value '{}' for --checkpoint: {advice}",
                    word.display()
                ))
            };
            Ok((trace, Some(Some(budget(word).map_err(invalid)?))))
        }
        (Some(trace), plan) => Ok((trace, plan.as_ref().map(|_| None))),
        (None, Some(Some(word))) if word.exists() || budget(word).is_err() => {
            Ok((word, Some(None)))
        }
        (None, _) => Err(Error::usage(
            "no trace is given; try `rooftrace memory trace.json.gz --checkpoint 20GB`",
        )),
    }
}

pub(super) fn memory(console: &Console, args: MemoryArgs) -> Result<()> {
    let (trace, checkpoint) = trace_and_budget(&args)?;
    let analysis = console.analyse(trace)?;
    let mut memory = analysis.memory(checkpoint)?;
    let depth = args.depth.unwrap_or(if console.is_for_people() {
        3
    } else {
        usize::MAX
    });
    memory.rows.retain(|row| row.depth() < depth);
    console.show(
        &memory,
        || csv(&memory.rows),
        || views::memory::document(&memory),
    )?;
    console.warn(&memory.diagnostics);
    Ok(())
}

pub(super) fn devices(console: &Console) -> Result<()> {
    let chosen = console.quiet_options()?.settings.device;
    let rows: Vec<&Device> = chosen
        .as_ref()
        .map_or_else(|| built_in().collect(), |device| vec![device]);
    console.show(
        &Rows {
            rows: &rows,
            diagnostics: &[],
        },
        || csv(&rows),
        || views::devices::document(&rows),
    )
}
