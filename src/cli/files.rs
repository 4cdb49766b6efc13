//! The commands that write files. Each claims its output before the slow work begins.

use super::args::{AnnotateArgs, PlotArgs, ReportArgs};
use super::console::Console;
use crate::api::{Analysis, Options, Scope};
use crate::disk::{OutputFile, OwnFiles, Product, trace_files};
use crate::error::{Error, Result};
use crate::output::annotate::{
    Compression, Extent, {self},
};
use crate::output::chart::{ChartKind, Picture, Plotted, Style};
use crate::output::csv::csv;
use crate::output::{report, views};
use std::path::PathBuf;

/// Every file that a command reads, none of which it may write.
pub(super) fn files_read(traces: &[PathBuf], options: &Options) -> Vec<PathBuf> {
    traces
        .iter()
        .flat_map(|path| trace_files(path).unwrap_or_default())
        .chain(options.files.clone())
        .collect()
}

pub(super) fn annotate(console: &Console, args: &AnnotateArgs) -> Result<()> {
    let trace = &args.trace;
    let output = &args.output;
    let inputs = [trace.to_owned()];
    let options = console.options(&inputs, 2)?;
    let mut file = OutputFile::create(output, &files_read(&inputs, &options))?;
    let analysis = Analysis::open(trace, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    let mut extent = Extent {
        without_python: args.no_python,
        ..Extent::of(&analysis)
    };
    if !args.ranks.is_empty() {
        extent.ranks = args
            .ranks
            .iter()
            .map(|range| (*range.start(), *range.end()))
            .collect();
    }
    if !trace.is_dir() {
        console.no_effect(&["ranks"], "it chooses among the traces of a folder");
    }
    annotate::write(&analysis, &extent, Compression::of(output), &mut file)?;
    file.commit()?;
    let scope = if extent.ranks.is_empty() {
        Scope::ShownRank
    } else {
        Scope::AllRanks
    };
    console.warn(&analysis.diagnostics(scope));
    Ok(())
}

pub(super) fn plot(console: &Console, args: &PlotArgs) -> Result<()> {
    let picture = Picture::of(&args.output)?;
    let options = console.options(&args.inputs, 1)?;
    let file = OutputFile::create(&args.output, &files_read(&args.inputs, &options))?;
    let style = Style {
        title: args.style.title.clone(),
        size: args.style.size,
        theme: args.style.theme,
        labels: args.style.labels,
        is_narrow: false,
    };
    let chart = if args.chart.compares_runs() {
        let plotted = |input| {
            let analysis = Analysis::open(input, &options)?;
            if args.inputs.len() == 1 {
                console.warn_of_unused_options(&[&analysis]);
            }
            Plotted::of(&analysis, &args.rows.query())
        };
        let runs: Vec<Plotted> = args.inputs.iter().map(plotted).collect::<Result<_>>()?;
        runs.iter()
            .for_each(|run| console.warn(&run.summary.diagnostics));
        args.chart.of_runs(&runs, &style)
    } else {
        let analysis = Analysis::open_all(&args.inputs, &options)?;
        let is_of_network = matches!(args.chart, ChartKind::Bandwidth | ChartKind::Waiting);
        if !is_of_network
            && analysis
                .ranks
                .as_ref()
                .is_some_and(|ranks| ranks.digests.len() < args.inputs.len())
        {
            return Err(Error::usage(
                "these are not the ranks of one job; only roofline, steps and operators compare runs",
            ));
        }
        console.warn(&match args.chart {
            ChartKind::Bandwidth | ChartKind::Waiting => analysis.comms().diagnostics,
            ChartKind::Timeline => analysis.diagnostics(Scope::AllRanks),
            _ => analysis.diagnostics(Scope::ShownRank),
        });
        args.chart.of_one(&analysis, &style)?
    };
    file.holding(chart.to_bytes(picture)?)?.commit()
}

pub(super) fn report(console: &Console, args: &ReportArgs) -> Result<()> {
    let first = &args.inputs[0];
    let is_job = args.inputs.len() > 1 || first.is_dir();
    let options = console.options(&args.inputs, if is_job { 1 } else { 2 })?;
    let inputs = files_read(&args.inputs, &options);
    let folder = OwnFiles::new(&args.output, Product::Report, &inputs);
    folder.claim(&report::FILES)?;
    let was_there = args.output.exists();
    drop(folder.create(report::PAGE)?);
    if !was_there {
        // It could be made, and is made again once there is something to put in it.
        let _ = std::fs::remove_dir(&args.output);
    }
    let analysis = Analysis::open_all(&args.inputs, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    let summary = report::write(&folder, args.title.as_deref(), &analysis)?;
    console.show(
        &summary,
        || csv(&summary.findings),
        || views::summary::document(&summary),
    )?;
    console.warn(&summary.diagnostics);
    console.tell(&format!(
        "Wrote {}",
        args.output.join(report::PAGE).display()
    ));
    Ok(())
}
