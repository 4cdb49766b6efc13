//! The commands that write files: `annotate`, `plot` and `report`.
//!
//! Each claims its output before it reads a trace, so that a wrong path fails at once and not after
//! minutes of work.

use super::args::{AnnotateArgs, PlotArgs, ReportArgs};
use super::console::{Console, files_read};
use crate::api::{Analysis, Options, Scope};
use crate::disk::{OutputFile, OutputKind, OwnFiles};
use crate::error::{Error, Result};
use crate::output::annotate::{self, Compression, Extent};
use crate::output::chart::{Chart, ChartKind, Picture, Plotted};
use crate::output::report;
use std::path::Path;

pub(super) fn annotate(console: &Console, args: &AnnotateArgs) -> Result<()> {
    let inputs = [args.trace.clone()];
    // The trace is read once to analyse it, and once more to copy it.
    let options = console.options(&inputs, 2)?;
    let mut file = OutputFile::create(&args.output, &files_read(&inputs, &options))?;
    let analysis = Analysis::open(&args.trace, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    if !args.trace.is_dir() {
        console.no_effect(&["ranks"], "it chooses among the traces of a folder");
    }

    let mut extent = Extent::of(&analysis);
    extent.without_python = args.no_python;
    if !args.ranks.is_empty() {
        extent.ranks = args
            .ranks
            .iter()
            .map(|range| (*range.start(), *range.end()))
            .collect();
    }
    annotate::write(&analysis, &extent, Compression::of(&args.output), &mut file)?;
    file.commit()?;

    // An extent without ranks stands for the shown file alone.
    let scope = if extent.ranks.is_empty() {
        Scope::ShownRank
    } else {
        Scope::AllRanks
    };
    console.tell_diagnostics(&analysis.diagnostics(scope));
    Ok(())
}

pub(super) fn plot(console: &Console, args: &PlotArgs) -> Result<()> {
    let picture = Picture::of(&args.output)?;
    let options = console.options(&args.inputs, 1)?;
    let file = OutputFile::create(&args.output, &files_read(&args.inputs, &options))?;
    let chart = if args.chart.compares_runs() {
        chart_of_runs(console, args, &options)?
    } else {
        chart_of_job(console, args, &options)?
    };
    file.holding(chart.to_bytes(picture)?)?.commit()
}

/// Draws a chart in which each input is a run of its own. Only one trace is in memory at a time.
fn chart_of_runs(console: &Console, args: &PlotArgs, options: &Options) -> Result<Chart> {
    let mut runs = Vec::new();
    let mut diagnostics = Vec::new();
    for input in &args.inputs {
        let analysis = Analysis::open(input, options)?;
        // Among several inputs, another one may have a use for the option.
        if args.inputs.len() == 1 {
            console.warn_of_unused_options(&[&analysis]);
        }
        runs.push(Plotted::of(
            &analysis,
            &args.rows.query(console.common.top),
        )?);
        diagnostics.extend(analysis.chart_diagnostics(args.chart));
    }
    console.tell_diagnostics(&diagnostics);
    Ok(args.chart.of_runs(&runs, &args.style.to_style()))
}

/// Draws a chart whose inputs are one trace, or the ranks of one job.
fn chart_of_job(console: &Console, args: &PlotArgs, options: &Options) -> Result<Chart> {
    let analysis = Analysis::open_all(&args.inputs, options)?;
    let is_about_network = matches!(args.chart, ChartKind::Bandwidth | ChartKind::Waiting);
    if !is_about_network
        && let Some(ranks) = &analysis.ranks
        && ranks.results.len() < args.inputs.len()
    {
        return Err(Error::usage(
            "these are not the ranks of one job; only roofline, steps and operators compare runs",
        ));
    }
    console.tell_diagnostics(&analysis.chart_diagnostics(args.chart));
    args.chart.of_one(&analysis, &args.style.to_style())
}

pub(super) fn report(console: &Console, args: &ReportArgs) -> Result<()> {
    // Writing the annotated trace reads it again. The bar counts that only for a single trace.
    let is_job = args.inputs.len() > 1 || args.inputs[0].is_dir();
    let passes = if is_job { 1 } else { 2 };
    let options = console.options(&args.inputs, passes)?;
    let inputs = files_read(&args.inputs, &options);
    let folder = OwnFiles::new(&args.output, OutputKind::Report, &inputs);
    folder.claim(&report::FILES)?;
    check_writable(&folder, &args.output)?;

    let analysis = Analysis::open_all(&args.inputs, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    let summary = report::write(&folder, args.title.as_deref(), &analysis)?;
    console.show(&summary)?;
    let page = args.output.join(report::PAGE);
    console.tell(&format!("Wrote {}", page.display()));
    Ok(())
}

/// Fails unless the page can be created in `folder`, which lies at `path`. It leaves nothing
/// behind.
fn check_writable(folder: &OwnFiles, path: &Path) -> Result<()> {
    let existed = path.exists();
    // A file that is dropped without a commit is removed.
    drop(folder.create(report::PAGE)?);
    if !existed {
        // The folder is made again when there is something to put in it. If it cannot be removed,
        // the only harm is an empty folder after a failed run.
        let _ = std::fs::remove_dir(path);
    }
    Ok(())
}
