//! `diff` and its rules.

use super::Status;
use super::args::DiffArgs;
use super::console::Console;
use super::files::files_read;
use crate::analysis::diff::{Diff, Side};
use crate::analysis::metrics::Metrics;
use crate::diagnostic::Diagnostic;
use crate::disk::{OutputFile, ending};
use crate::error::{Error, ErrorKind, Result};
use crate::open::{Analysis, Options};
use crate::output::csv::csv;
use crate::output::{report, views};
use crate::read::Source;
use std::path::{Path, PathBuf};

enum Input {
    Trace(Box<Analysis>),
    /// With the warnings that it was saved with.
    Summary(Box<Metrics>, Vec<Diagnostic>),
}

impl Input {
    fn open(path: &Path, options: &Options) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self::Trace(Analysis::open(path, options)?.into()));
        }
        let source = Source::from_path(path).rereadable()?;
        match Analysis::read(source.clone(), options) {
            Ok(analysis) => Ok(Self::Trace(analysis.into())),
            Err(error) if error.kind() == ErrorKind::NotATrace => {
                let summary = source.small_json().unwrap_or_default();
                let metrics = Metrics::from_summary(source.name(), &summary).ok_or(error)??;
                Ok(Self::Summary(metrics.into(), Diagnostic::saved_losses(&summary)))
            }
            Err(error) => Err(error),
        }
    }

    fn analysis(&self) -> Option<&Analysis> {
        if let Self::Trace(analysis) = self { Some(analysis) } else { None }
    }

    fn side(&self) -> Side<'_> {
        match self {
            Self::Trace(analysis) => analysis.side(),
            Self::Summary(metrics, _) => Side::Saved(metrics),
        }
    }

    fn diagnostics(&self) -> Vec<Diagnostic> {
        let (path, found) = match self {
            Self::Trace(analysis) => (&analysis.view.origin.name, analysis.diagnostics_of_rank()),
            Self::Summary(metrics, saved) => (&metrics.path, saved.clone()),
        };
        found.into_iter().map(|one| one.about(path)).collect()
    }
}

fn page_file(path: &Path, inputs: &[PathBuf]) -> Result<OutputFile> {
    if ending(path) != "html" {
        return Err(Error::usage(format!("{}: a page's name ends in .html; for data, use --format", path.display())));
    }
    OutputFile::create(path, inputs)
}

pub(super) fn diff(console: &Console, args: &DiffArgs) -> Result<Status> {
    let inputs = [args.base.clone(), args.new.clone()];
    let options = console.options(&inputs, 1)?;
    let page = args.output.as_deref().map(|path| page_file(path, &files_read(&inputs, &options))).transpose()?;
    let (base, new) = (Input::open(&args.base, &options)?, Input::open(&args.new, &options)?);
    let traces: Vec<&Analysis> = base.analysis().into_iter().chain(new.analysis()).collect();
    if traces.is_empty() {
        let flags = ["step", "gpu", "device", "convention", "formulas", "strict"];
        console.no_effect(&flags, "a saved summary keeps the options that it was made with");
    }
    if traces.len() < 2 {
        console.no_effect(&["top"], "a saved summary has no operators to compare");
    }
    console.warn_of_unused_options(&traces);
    let mut diff = Diff::of(base.side(), new.side(), &args.fail_if, [base.diagnostics(), new.diagnostics()].concat())?;
    if let Some((file, path)) = page.zip(args.output.as_ref()) {
        file.holding(report::diff_page(&diff, &traces)?)?.commit()?;
        console.tell(&format!("Wrote {}", path.display()));
    }
    diff.rows.truncate(args.top.filter(|_| !console.is_for_people()).unwrap_or(usize::MAX));
    let shown = console.show(&diff, || csv(&diff.rows), || views::diff::document(&diff, args.top.unwrap_or(20)));
    // A rule's verdict must not be lost to `| head`.
    shown.or_else(|error| if error.kind() == ErrorKind::ClosedPipe { Ok(()) } else { Err(error) })?;
    console.warn(&diff.diagnostics);
    for rule in diff.rules.iter().filter(|rule| rule.tripped) {
        let change = match rule.change_fraction {
            _ if !rule.is_relative => format!("the value is {}", crate::units::figure(rule.value)),
            Some(change) => format!("the change is {:+.1}%", change * 100.0),
            None => "it rose from zero".to_owned(),
        };
        console.tell(&format!("failed: {}: {change}", rule.rule));
    }
    Ok(if diff.rules.iter().any(|rule| rule.tripped) { Status::RuleTripped } else { Status::Done })
}
