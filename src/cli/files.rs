//! The commands that write files. Each claims its output before the slow work begins.

use super::args::{ChartKind, PlotArgs, ReportArgs};
use super::console::Console;
use crate::analysis::comms::{Comms, Rank};
use crate::analysis::{Analysis, GroupBy};
use crate::error::{Error, Result};
use crate::output::annotate::{self, Compression};
use crate::output::atomic::OutputFile;
use crate::output::chart::{self, Chart, Picture, Series, Style};
use crate::output::report::{self, short_name};
use crate::output::views;
use crate::read::Source;
use std::path::{Path, PathBuf};

pub(super) fn annotate(console: &Console, trace: &Path, output: &Path) -> Result<()> {
    let inputs = [trace.to_owned()];
    let options = console.options(&inputs, 2)?;
    let mut file = OutputFile::create(output, &console.inputs(&inputs))?;
    let analysis = Analysis::open(trace, &options)?;
    annotate::write(&analysis, Compression::of(output), &mut file)?;
    file.commit()?;
    console.warn(&analysis.input_diagnostics());
    Ok(())
}

pub(super) fn plot(console: &Console, args: &PlotArgs) -> Result<()> {
    let picture = Picture::of(&args.output)?;
    if matches!(args.chart, ChartKind::Steps | ChartKind::Operators) && args.inputs.len() > 1 {
        return Err(Error::usage("this chart shows one trace; only the roofline overlays several"));
    }
    let file = OutputFile::create(&args.output, &console.inputs(&args.inputs))?;
    let style = Style {
        title: args.style.title.clone(),
        size: args.style.size,
        theme: args.style.theme,
        labels: args.style.labels,
    };
    let chart = match args.chart {
        ChartKind::Bandwidth | ChartKind::Waiting => {
            let comms = Comms::open(&args.inputs, &console.options(&args.inputs, 1)?)?;
            console.warn(&comms.diagnostics);
            if args.chart == ChartKind::Waiting {
                chart::waiting(&comms, &style)
            } else {
                chart::bandwidth(&comms, &style)
            }
        }
        _ => operator_chart(console, args, &style)?,
    };
    file.holding(chart.to_bytes(picture)?)?.commit()
}

fn operator_chart(console: &Console, args: &PlotArgs, style: &Style) -> Result<Chart> {
    let options = console.options(&args.inputs, 1)?;
    // A module's row includes those inside it, so a chart of all would show time twice.
    let by = if args.rows.by == GroupBy::Module { GroupBy::Class } else { args.rows.by };
    let mut runs = Vec::new();
    for input in &args.inputs {
        let analysis = Analysis::read(Source::from_path(input), &options)?;
        let rows: Vec<_> = analysis
            .ops(by)
            .into_iter()
            .filter(|row| args.rows.keeps(row))
            .take(args.rows.top.unwrap_or(usize::MAX))
            .collect();
        if let Some(filter) = args.rows.filter.as_ref().filter(|_| rows.is_empty()) {
            return Err(Error::input(input.display(), format!("no row matches '{filter}'; see `rooftrace ops`")));
        }
        runs.push((analysis.summary(), rows, analysis.steps()));
    }
    runs.iter().for_each(|(summary, ..)| console.warn(&summary.diagnostics));
    let is_ambiguous =
        |path: &str| runs.iter().filter(|(other, ..)| short_name(&other.path) == short_name(path)).count() > 1;
    let series = runs.iter().map(|(summary, rows, _)| Series {
        name: if is_ambiguous(&summary.path) { &summary.path } else { short_name(&summary.path) },
        summary,
        rows,
    });
    let series: Vec<Series> = series.collect();
    Ok(match args.chart {
        ChartKind::Steps => chart::step_times(&series[0], &runs[0].2, style),
        ChartKind::Operators => chart::top_operators(&series[0], style),
        _ => chart::roofline(&series, style),
    })
}

pub(super) fn report(console: &Console, args: &ReportArgs) -> Result<()> {
    let first = &args.inputs[0];
    let is_job = args.inputs.len() > 1 || first.is_dir();
    let options = console.options(&args.inputs, if is_job { 1 } else { 2 })?;
    let inputs = console.inputs(&args.inputs);
    let was_there = args.output.exists();
    drop(OutputFile::create(&args.output.join(report::ANNOTATED), &inputs)?);
    if !was_there {
        // It could be made, and is made again once there is something to put in it.
        let _ = std::fs::remove_dir(&args.output);
    }
    let job = is_job.then(|| Comms::open(&args.inputs, &options)).transpose()?;
    let trace = job.as_ref().map_or(Ok(first.clone()), |job| rank_to_show(job, args.rank, first))?;
    let analysis = Analysis::open(&trace, &options)?;
    let (summary, comms) =
        (analysis.summary(), job.unwrap_or_else(|| Comms::of(vec![Rank::of(&analysis)], Vec::new())));
    let named = if first.is_dir() { first.canonicalize().unwrap_or_default() } else { trace }.display().to_string();
    let folder = report::Folder { path: &args.output, inputs: &inputs, with_annotated: true };
    report::write(
        &folder,
        args.title.as_deref().unwrap_or(short_name(&named)),
        &analysis,
        &summary,
        &comms,
        &Style::default(),
    )?;
    let straggler = is_job.then_some(&comms.straggler_evidence);
    console.show(
        &summary,
        || crate::output::columns::csv(&[crate::output::columns::FINDINGS], &summary.findings),
        || views::summary::document(&summary).lines(straggler),
    )?;
    console.warn(&summary.diagnostics);
    console.warn(if is_job { &comms.diagnostics } else { &[] });
    console.tell(&format!("Wrote {}", args.output.join(report::PAGE).display()));
    Ok(())
}

fn rank_to_show(job: &Comms, wanted: Option<u64>, input: &Path) -> Result<PathBuf> {
    let rank = job.ranks.iter().find(|rank| wanted.or(job.straggler).is_none_or(|number| rank.rank == Some(number)));
    rank.map(|rank| PathBuf::from(&rank.path))
        .ok_or_else(|| Error::input(input.display(), "no trace has that rank; see `rooftrace comms`"))
}
