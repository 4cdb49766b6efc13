//! `diff` and its rules.

use super::Status;
use super::args::DiffArgs;
use super::console::Console;
use super::files::files_read;
use crate::analysis::diff::{Diff, RunFigures, Side};
use crate::api::{Analysis, Options};
use crate::disk::{OutputFile, ending};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{
    MAX_SUMMARY_BYTES, MAX_SUMMARY_VALUES, {self},
};
use crate::output::csv::csv;
use crate::output::{report, views};
use crate::read::Source;
use crate::units;
use std::io::Read;
use std::path::{Path, PathBuf};

enum Input {
    Trace(Box<Analysis>),
    Summary(Box<RunFigures>),
}

impl Input {
    fn open(path: &Path, options: &Options) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self::Trace(Analysis::open(path, options)?.into()));
        }
        let source = Source::from_path(path).rereadable()?;
        let error = match Analysis::read(source.clone(), options) {
            Ok(analysis) => return Ok(Self::Trace(analysis.into())),
            Err(error) => error,
        };
        let opening = opening_of(&source);
        let is_meant_as_summary = opening.contains("\"schema_version\"");
        if source.stored_size() == Some(0) {
            return Err(Error::input(
                source.name(),
                "it is empty; save the summary, or export the trace, again",
            ));
        }
        if error.kind() != ErrorKind::NotATrace && !is_meant_as_summary {
            return Err(error);
        }
        let text = summary_text(&source)?;
        match RunFigures::of_saved_summary(source.name(), &text) {
            Ok(figures) => Ok(Self::Summary(figures.into())),
            Err(damage) if is_meant_as_summary || RunFigures::is_saved_summary(&text) => {
                Err(damage)
            }
            Err(_) => Err(error),
        }
    }

    fn analysis(&self) -> Option<&Analysis> {
        if let Self::Trace(analysis) = self {
            Some(analysis)
        } else {
            None
        }
    }

    fn side(&self) -> Side<'_> {
        match self {
            Self::Trace(analysis) => analysis.side(),
            Self::Summary(figures) => Side {
                figures: RunFigures::clone(figures),
                trace: None,
            },
        }
    }
}

/// The first bytes of an input's text, in which our own documents state their version.
fn opening_of(source: &Source) -> String {
    const OPENING_BYTES: u64 = 200;
    let mut opening = Vec::new();
    // The caller already has the error of an input that cannot be read.
    let _ = source
        .open(None)
        .and_then(|stream| stream.take(OPENING_BYTES).read_to_end(&mut opening));
    String::from_utf8_lossy(&opening).into_owned()
}

/// The text of an input that is JSON but no trace, if it is small enough to be a summary.
fn summary_text(source: &Source) -> Result<Vec<u8>> {
    let too_large = |limit: String| {
        let problem = format!(
            "it is no profiler trace, and a saved summary may not have {limit}; is it the right file?"
        );
        Error::input(source.name(), problem)
    };
    let text = source
        .open(None)
        .and_then(|stream| limits::read_at_most(stream, MAX_SUMMARY_BYTES));
    let Some(text) = text.map_err(|error| Error::unreadable(source.name(), &error))? else {
        return Err(too_large(format!(
            "over {}",
            units::bytes(MAX_SUMMARY_BYTES)
        )));
    };
    if limits::has_more_values(&text, MAX_SUMMARY_VALUES) {
        return Err(too_large(format!(
            "over {} values",
            units::grouped(MAX_SUMMARY_VALUES as f64)
        )));
    }
    Ok(text)
}

fn page_file(path: &Path, inputs: &[PathBuf]) -> Result<OutputFile> {
    if ending(path) != "html" {
        return Err(Error::usage(format!(
            "{}: a page's name ends in .html; for data, use --format",
            path.display()
        )));
    }
    OutputFile::create(path, inputs)
}

pub(super) fn diff(console: &Console, args: &DiffArgs) -> Result<Status> {
    let inputs = [args.base.clone(), args.new.clone()];
    let options = console.options(&inputs, 1)?;
    let page = args
        .output
        .as_deref()
        .map(|path| page_file(path, &files_read(&inputs, &options)))
        .transpose()?;
    let base = Input::open(&args.base, &options)?;
    let new = Input::open(&args.new, &options)?;
    let traces: Vec<&Analysis> = base.analysis().into_iter().chain(new.analysis()).collect();
    if traces.is_empty() {
        let flags = ["step", "gpu", "device", "convention", "formulas", "strict"];
        console.no_effect(
            &flags,
            "a saved summary keeps the options that it was made with",
        );
    }
    if traces.len() < 2 {
        console.no_effect(&["top"], "a saved summary has no operators to compare");
    }
    console.warn_of_unused_options(&traces);
    let mut diff = Diff::of(base.side(), new.side(), &args.fail_if)?;
    if let Some((file, path)) = page.zip(args.output.as_ref()) {
        file.holding(report::diff_page(&diff, &traces)?)?.commit()?;
        console.tell(&format!("Wrote {}", path.display()));
    }
    diff.rows.truncate(
        args.top
            .filter(|_| !console.is_for_people())
            .unwrap_or(usize::MAX),
    );
    let shown = console.show(
        &diff,
        || csv(&diff.rows),
        || views::diff::document(&diff, args.top.unwrap_or(20)),
    );
    // A rule's verdict must not be lost to `| head`.
    shown.or_else(|error| {
        if error.kind() == ErrorKind::ClosedPipe {
            Ok(())
        } else {
            Err(error)
        }
    })?;
    console.warn(&diff.diagnostics);
    for rule in diff.rules.iter().filter(|rule| rule.tripped) {
        let change = match rule.change_fraction {
            _ if !rule.is_relative => format!("the value is {}", units::figure(rule.value)),
            Some(change) => format!("the change is {:+.1}%", change * 100.0),
            None => "it rose from zero".to_owned(),
        };
        console.tell(&format!("failed: {}: {change}", rule.rule));
    }
    Ok(if diff.rules.iter().any(|rule| rule.tripped) {
        Status::RuleTripped
    } else {
        Status::Done
    })
}
