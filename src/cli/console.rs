//! What every command shares: it opens inputs with a progress bar, prints results to standard
//! output, and prints warnings to standard error.

use super::args::{Common, Format};
use super::ignored::TypedFlags;
use super::progress::Progress;
use crate::api::reply::{Audience, Reply, Request};
use crate::api::{Analysis, Options};
use crate::diagnostic::{Code, Diagnostic, Severity, selection_lines};
use crate::disk::{OutputFile, trace_files};
use crate::error::{Error, Result};
use crate::output::csv::csv_of;
use crate::output::document::Document;
use crate::output::text::printable;
use crate::parallel::Pool;
use crate::read::Source;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// The common flags, the threads and the terminal of one run of the command.
pub(super) struct Console {
    pub common: Common,
    pub progress: Progress,
    pub pool: Pool,
    typed_flags: TypedFlags,
}

// Opening inputs.
impl Console {
    pub fn new(common: Common, typed_flags: TypedFlags) -> Self {
        let pool = match common.jobs {
            Some(jobs) => Pool::new(jobs.into()),
            None => Pool::default(),
        };
        Self {
            common,
            progress: Progress::new(),
            pool,
            typed_flags,
        }
    }

    pub fn options_without_progress(&self) -> Result<Options> {
        self.common.to_options(self.pool.clone())
    }

    /// Options that move the progress bar, which expects each of `inputs` to be read `passes`
    /// times.
    pub fn options(&self, inputs: &[PathBuf], passes: u64) -> Result<Options> {
        let standard_inputs = inputs.iter().filter(|input| *input == Path::new("-"));
        if standard_inputs.count() > 1 {
            return Err(Error::usage(
                "standard input can be read only once; give the other trace as a file",
            ));
        }
        let options = self.options_without_progress()?;

        let stored_bytes: u64 = files_in(inputs)
            .filter_map(|file| Source::from_path(&file).stored_size())
            .sum();
        self.progress.expect(passes * stored_bytes);
        let progress = self.progress.clone();
        Ok(options.progress(move |bytes| {
            progress.advance(bytes);
            ControlFlow::Continue(())
        }))
    }

    /// Opens a trace, or the ranks of a job, for a command that reads it only once.
    pub fn open(&self, inputs: &[PathBuf]) -> Result<Analysis> {
        let options = self.options(inputs, 1)?;
        let analysis = Analysis::open_for_questions(inputs, &options)?;
        self.warn_of_unused_options(&[&analysis]);
        Ok(analysis)
    }
}

/// Every file that a command reads, none of which it may write.
pub(super) fn files_read(inputs: &[PathBuf], options: &Options) -> Vec<PathBuf> {
    files_in(inputs).chain(options.files.clone()).collect()
}

/// The trace files among `inputs` and in their folders. An input that cannot be listed is passed
/// over, because opening it will give that error.
fn files_in(inputs: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    inputs
        .iter()
        .flat_map(|input| trace_files(input).unwrap_or_default())
}

// Standard output.
impl Console {
    pub fn request(&self) -> Request {
        Request {
            audience: self.audience(),
            top: self.common.top,
        }
    }

    fn audience(&self) -> Audience {
        match self.common.format {
            Format::Table | Format::Md => Audience::People,
            Format::Json | Format::Csv => Audience::Programs,
        }
    }

    /// Prints a reply, and then its diagnostics.
    pub fn show(&self, reply: &impl Reply) -> Result<()> {
        self.print_reply(reply)?;
        let mut diagnostics = reply.diagnostics().to_vec();
        if self.audience() == Audience::People {
            diagnostics.retain(|diagnostic| reply.is_for_people(diagnostic));
        }
        self.tell_after_result(&diagnostics);
        Ok(())
    }

    /// Renders a reply in the one format that was asked for, and prints it.
    pub fn print_reply<R: Reply>(&self, reply: &R) -> Result<()> {
        match self.common.format {
            Format::Json => self
                .standard_output()?
                .holding_json(&reply.json())?
                .commit(),
            Format::Csv => self.print(&csv_of::<R::Row>(reply.rows())),
            Format::Table => self.print_document(reply.document(), reply.diagnostics()),
            Format::Md => {
                let document = reply.markdown().unwrap_or_else(|| reply.document());
                self.print_document(document, reply.diagnostics())
            }
        }
    }

    /// Prints a document, after what the `diagnostics` say is selected.
    pub fn print_document(&self, document: Document, diagnostics: &[Diagnostic]) -> Result<()> {
        let selection = Document::default().lines(selection_lines(diagnostics));
        let document = selection.followed_by(document);
        if self.common.format == Format::Md {
            self.print(&document.to_markdown())
        } else {
            self.print(&document.to_terminal())
        }
    }

    pub fn print(&self, text: &str) -> Result<()> {
        self.standard_output()?.holding(text)?.commit()
    }

    /// Ends the progress bar, which would otherwise mix with the results.
    pub fn standard_output(&self) -> Result<OutputFile> {
        self.progress.finish();
        OutputFile::create(Path::new("-"), &[])
    }
}

// Standard error.
impl Console {
    /// Ends the progress bar, and prints a line.
    pub fn tell(&self, line: &str) {
        self.progress.finish();
        to_standard_error(line);
    }

    /// Prints the diagnostics of a result that has been printed, but none that its document shows.
    pub fn tell_after_result(&self, diagnostics: &[Diagnostic]) {
        let mut diagnostics = diagnostics.to_vec();
        if self.audience() == Audience::People {
            diagnostics.retain(|diagnostic| diagnostic.code != Code::Selected);
        }
        self.tell_diagnostics(&diagnostics);
    }

    pub fn tell_diagnostics(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            let label = match diagnostic.severity {
                Severity::Warning => "warning",
                Severity::Note => "note",
            };
            self.tell(&format!("{label}: {}", diagnostic.message));
        }
    }

    /// Prints warnings while work goes on, so the progress bar stays.
    pub fn warn(&self, warnings: &[String]) {
        for warning in warnings {
            self.progress
                .suspend(|| to_standard_error(&format!("warning: {warning}")));
        }
    }

    /// Warns that `flags` have no effect, if the user typed them. Each is named by its field.
    pub fn no_effect(&self, flags: &[&str], why: &str) {
        self.warn(&self.typed_flags.without_effect(flags, why));
    }

    /// Warns of the flags that only some traces have a use for, if none of these has.
    pub fn warn_of_unused_options(&self, analyses: &[&Analysis]) {
        // The dtype also chooses the peak for FLOPs that are given.
        let mut uses_dtype = self.typed_flags.has("flops");
        let mut uses_shapes = false;
        let mut has_rank = false;
        for analysis in analyses {
            let metadata = &analysis.view.trace.metadata;
            let replays = analysis.view.shape_search();
            uses_dtype |= metadata.has_untyped_inputs;
            uses_shapes |= replays.any() || replays.from_other_trace.is_some();
            has_rank |= metadata.rank == self.common.selection.rank;
        }
        if !uses_dtype {
            self.no_effect(&["dtype"], "the trace has no shapes that lack a dtype");
        }
        if !uses_shapes {
            let why = "the trace replays no graph, and has no kernels whose shapes it could supply";
            self.no_effect(&["shapes_from"], why);
        }
        if !has_rank {
            let why = "this one trace is not of that rank; give the job's folder";
            self.no_effect(&["rank"], why);
        }
    }
}

fn to_standard_error(line: &str) {
    // With standard error closed, there is nowhere left to say that writing failed.
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}
