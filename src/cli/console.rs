//! Results to standard output; warnings and progress to standard error.

use super::args::{Common, Format};
use crate::analysis::{Analysis, Options};
use crate::diagnostic::{Diagnostic, Severity};
use crate::error::Result;
use crate::output::atomic::OutputFile;
use crate::output::document::Document;
use crate::output::text::printable;
use crate::read::Source;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Work that ends sooner shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);

pub(super) struct Console {
    pub common: Common,
    pub bar: DelayedBar,
}

#[derive(Clone)]
pub(super) struct DelayedBar {
    bar: ProgressBar,
    started: Instant,
}

impl DelayedBar {
    pub fn count_files(&self) {
        self.bar.set_style(style("{bar:30} {pos}/{len} files, {eta} left"));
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

impl Console {
    pub fn new(common: Common) -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden())
            .with_style(style("{bar:30} {decimal_bytes} read, {eta} left"));
        Self { common, bar: DelayedBar { bar, started: Instant::now() } }
    }

    /// The options alone, with no progress reported.
    pub fn quiet_options(&self) -> Result<Options> {
        let common = &self.common;
        let mut options = Options { steps: common.step.clone(), gpu: common.gpu, ..Options::default() }
            .convention(common.convention)
            .strict(common.strict);
        options.read.dtype = common.dtype;
        if let Some(jobs) = common.jobs {
            options = options.jobs(jobs.into());
        }
        if let Some(device) = &common.device {
            options = options.device(device)?;
        }
        if let Some(formulas) = &common.formulas {
            options = options.formulas(formulas)?;
        }
        common.capture.iter().try_fold(options, Options::capture)
    }

    /// Options whose progress covers `passes` readings of each of `inputs`.
    pub fn options(&self, inputs: &[PathBuf], passes: u64) -> Result<Options> {
        let mut options = self.quiet_options()?;
        let files = inputs.iter().flat_map(|input| crate::read::trace_files(input).unwrap_or_default());
        self.bar.expect(passes * files.filter_map(|file| Source::from_path(&file).stored_size()).sum::<u64>());
        let bar = self.bar.clone();
        options.read.progress = Some(Arc::new(move |bytes| bar.advance(bytes)));
        Ok(options)
    }

    pub fn analyse(&self, trace: &Path) -> Result<Analysis> {
        Analysis::read(Source::from_path(trace), &self.options(&[trace.to_owned()], 1)?)
    }

    /// Every file that a command reads, none of which it may write.
    pub fn inputs(&self, traces: &[PathBuf]) -> Vec<PathBuf> {
        let settings =
            [self.common.device.as_ref().map(PathBuf::from), self.common.formulas.clone(), self.common.capture.clone()];
        traces
            .iter()
            .cloned()
            .chain(settings.into_iter().flatten())
            .flat_map(|path| crate::read::trace_files(&path).unwrap_or_default())
            .collect()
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
        // With standard error closed there is nowhere left to say so.
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    }

    pub fn warn(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.tell(&format!(
                "{}: {}",
                if diagnostic.severity == Severity::Warning { "warning" } else { "note" },
                diagnostic.message
            ));
        }
    }
}
