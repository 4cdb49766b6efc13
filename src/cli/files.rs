//! The commands that write files: `annotate`, `plot` and `report`.
//!
//! Each claims its output before it reads a trace, so that a wrong path fails at once and not after
//! minutes of work.

use super::args::{AnnotateArgs, PlotArgs, ReportArgs};
use super::console::{Console, files_read};
use crate::api::{Analysis, Options, Scope};
use crate::diagnostic::Code;
use crate::disk::{OutputFile, OutputKind, OwnFiles};
use crate::error::Result;
use crate::output::annotate::{self, Compression, Extent};
use crate::output::chart::{Picture, Plot};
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
    let new_plot = |run_count| {
        let query = args.rows.query(console.common.top);
        Plot::new(
            args.chart,
            args.style.to_style(),
            query,
            args.names.name.clone(),
            run_count,
        )
    };

    let mut plot;
    let mut diagnostics = Vec::new();
    if let Some(analysis) = as_one_run(args, &options)? {
        console.warn_of_unused_options(&[&analysis]);
        plot = new_plot(1)?;
        plot.add(&analysis)?;
        diagnostics = analysis.chart_diagnostics(args.chart);
    } else {
        plot = new_plot(args.inputs.len())?;
        for input in &args.inputs {
            let analysis = Analysis::open(input, &options)?;
            plot.add(&analysis)?;
            let of_run = analysis.chart_diagnostics(args.chart).into_iter();
            diagnostics.extend(of_run.map(|found| found.about(&analysis.folder_or_file())));
        }
    }
    console.tell_diagnostics(&diagnostics);
    file.holding(plot.finish()?.to_bytes(picture)?)?.commit()
}

/// Opens the inputs of a chart together, unless they are several runs.
fn as_one_run(args: &PlotArgs, options: &Options) -> Result<Option<Analysis>> {
    if let [input] = &args.inputs[..] {
        return Ok(Some(Analysis::open(input, options)?));
    }
    if !args.chart.joins_ranks() || args.names.name.len() > 1 {
        return Ok(None);
    }
    let analysis = Analysis::open_all(&args.inputs, options)?;
    let diagnostics = analysis.diagnostics(Scope::AllRanks);
    let signs_of_other_runs = [Code::OtherJob, Code::DuplicateRank, Code::NoRank];
    let is_one_job = signs_of_other_runs
        .iter()
        .all(|&code| diagnostics.iter().all(|found| found.code != code));
    Ok(is_one_job.then_some(analysis))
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
