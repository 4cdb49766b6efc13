//! Results to standard output; warnings and progress to standard error.

use super::args::{Common, Format, ModelArgs};
use super::ignored::TypedFlags;
use crate::api::{Analysis, Options};
use crate::diagnostic::{Diagnostic, Severity};
use crate::disk::{OutputFile, trace_files};
use crate::error::{Error, Result};
use crate::model::Deployment;
use crate::output::document::Document;
use crate::output::text::printable;
use crate::parallel::Pool;
use crate::read::Source;
use crate::run::Selection;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Work that ends sooner shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);

pub(super) struct Console {
    pub common: Common,
    pub bar: DelayedBar,
    pub pool: Pool,
    typed: TypedFlags,
}

#[derive(Clone)]
pub(super) struct DelayedBar {
    bar: ProgressBar,
    started: Instant,
}

impl DelayedBar {
    pub fn count_files(&self) {
        self.bar
            .set_style(style("{bar:30} {pos}/{len} files, {eta} left"));
    }

    pub fn expect(&self, amount: u64) {
        self.bar.inc_length(amount);
    }

    /// indicatif draws only on a terminal.
    pub fn advance(&self, amount: u64) {
        if self.bar.is_hidden() && !self.bar.is_finished() && self.started.elapsed() > QUIET_START {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount);
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

fn to_standard_error(line: &str) {
    // With standard error closed there is nowhere left to say so.
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

impl Console {
    pub fn new(common: Common, typed: TypedFlags) -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden())
            .with_style(style("{bar:30} {decimal_bytes} read, {eta} left"));
        let pool = common
            .jobs
            .map_or_else(Pool::default, |jobs| Pool::new(jobs.into()));
        Self {
            common,
            typed,
            pool,
            bar: DelayedBar {
                bar,
                started: Instant::now(),
            },
        }
    }

    /// The options alone, with no progress reported.
    pub fn quiet_options(&self) -> Result<Options> {
        let common = &self.common;
        let selection = Selection {
            steps: common.step.clone(),
            gpu: common.gpu,
            rank: common.rank,
        };
        let mut options = Options {
            selection,
            pool: self.pool.clone(),
            ..Options::default()
        }
        .convention(common.convention)
        .strict(common.strict);
        options.read.dtype = common.dtype;
        if let Some(device) = &common.device {
            options = options.device(device)?;
        }
        if let Some(formulas) = &common.formulas {
            options = options.formulas(formulas)?;
        }
        let ModelArgs {
            context,
            tokens,
            requests,
            tensor_parallel,
            expert_parallel,
            kv_cache_dtype,
            ..
        } = common.model;
        options.settings.deployment = Deployment {
            tensor_parallel,
            expert_parallel,
            fp8_cache: kv_cache_dtype,
            context,
            tokens,
            requests,
        };
        options = common
            .model
            .model
            .iter()
            .try_fold(options, Options::model)?;
        common
            .shapes_from
            .iter()
            .try_fold(options, Options::shapes_from)
    }

    /// Options whose progress covers `passes` readings of each of `inputs`.
    pub fn options(&self, inputs: &[PathBuf], passes: u64) -> Result<Options> {
        if inputs
            .iter()
            .filter(|input| *input == Path::new("-"))
            .count()
            > 1
        {
            return Err(Error::usage(
                "standard input can be read only once; give the other trace as a file",
            ));
        }
        let options = self.quiet_options()?;
        let files = inputs
            .iter()
            .flat_map(|input| trace_files(input).unwrap_or_default());
        self.bar.expect(
            passes
                * files
                    .filter_map(|file| Source::from_path(&file).stored_size())
                    .sum::<u64>(),
        );
        let bar = self.bar.clone();
        Ok(options.progress(move |bytes| {
            bar.advance(bytes);
            ControlFlow::Continue(())
        }))
    }

    pub fn analyse(&self, trace: &Path) -> Result<Analysis> {
        self.analyse_all(&[trace.to_owned()])
    }

    /// A trace, or the ranks of a job. A pipe is read once, and not kept.
    pub fn analyse_all(&self, inputs: &[PathBuf]) -> Result<Analysis> {
        let options = self.options(inputs, 1)?;
        let analysis = match inputs {
            [only] if !only.is_dir() => Analysis::read(Source::from_path(only), &options),
            _ => Analysis::open_all(inputs, &options),
        }?;
        self.warn_of_unused_options(&[&analysis]);
        Ok(analysis)
    }

    /// For the options that only some traces have a use for.
    pub fn warn_of_unused_options(&self, analyses: &[&Analysis]) {
        if !analyses
            .iter()
            .any(|analysis| analysis.view.trace.metadata.has_untyped_inputs)
        {
            self.no_effect(&["dtype"], "the trace has no shapes that lack a dtype");
        }
        let mut replays = analyses.iter().map(|analysis| analysis.view.replays());
        if !replays.any(|replays| replays.any() || replays.lending.is_some()) {
            self.no_effect(
                &["shapes_from"],
                "the trace replays no graph, and has no kernels whose shapes it could supply",
            );
        }
        if analyses
            .iter()
            .all(|analysis| analysis.view.trace.metadata.rank != self.common.rank)
        {
            self.no_effect(
                &["rank"],
                "this one trace is not of that rank; give the job's folder",
            );
        }
    }

    /// Warns of those of `flags` that were typed.
    pub fn no_effect(&self, flags: &[&str], why: &str) {
        self.warn_of(&self.typed.without_effect(flags, why));
    }

    /// The progress bar goes on afterwards.
    pub fn warn_of(&self, warnings: &[String]) {
        for warning in warnings {
            self.bar
                .bar
                .suspend(|| to_standard_error(&format!("warning: {warning}")));
        }
    }

    pub fn end_progress(&self) {
        self.bar.bar.finish_and_clear();
    }

    fn standard_output(&self) -> Result<OutputFile> {
        self.end_progress();
        OutputFile::create(Path::new("-"), &[])
    }

    pub fn print(&self, text: &str) -> Result<()> {
        self.standard_output()?.holding(text)?.commit()
    }

    pub fn is_for_people(&self) -> bool {
        matches!(self.common.format, Format::Table | Format::Md)
    }

    /// Prints one result in the format asked for.
    pub fn show(
        &self,
        json: &impl Serialize,
        csv: impl FnOnce() -> String,
        document: impl FnOnce() -> Document,
    ) -> Result<()> {
        self.print(&match self.common.format {
            Format::Json => return self.standard_output()?.holding_json(json)?.commit(),
            Format::Csv => csv(),
            Format::Table => document().to_terminal(),
            Format::Md => document().to_markdown(),
        })
    }

    pub fn tell(&self, line: &str) {
        self.end_progress();
        to_standard_error(line);
    }

    pub fn warn(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.tell(&format!(
                "{}: {}",
                if diagnostic.severity == Severity::Warning {
                    "warning"
                } else {
                    "note"
                },
                diagnostic.message
            ));
        }
    }
}
