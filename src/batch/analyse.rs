//! Analyses one trace of a batch, or the ranks of one job, and writes its part and any extras.
//!
//! The trace goes through the same pipeline as a trace that is named on its own, so a batch's
//! figures equal those of the other commands.

use super::Shard;
use super::digest::digest;
use super::folder::Folder;
use super::layout::extras_folder;
use super::manifest::PartEntry;
use super::part::{LazyRows, Part, json_rows};
use crate::analysis::job::comms::Comms;
use crate::analysis::summary::archive::{Status, TraceRow};
use crate::analysis::summary::job_row::{JobRow, finding_rows};
use crate::analysis::{Summary, rows_by_shape};
use crate::api::{Analysis, Options};
use crate::disk::{OutputKind, OwnFiles, remove_leftovers};
use crate::error::{Error, ErrorKind, Result};
use crate::output::report;
use crate::parallel;
use crate::read::Source;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How parts are made.
pub(super) struct Settings<'a> {
    pub options: &'a Options,
    pub with_reports: bool,
    pub with_annotated: bool,
    /// Marks the temporary files.
    pub shard: Shard,
    /// A digest of everything but the trace itself that a part depends on.
    pub digest: String,
}

impl<'a> Settings<'a> {
    pub fn new(
        options: &'a Options,
        with_reports: bool,
        with_annotated: bool,
        shard: Shard,
    ) -> Self {
        let extras = format!("{with_reports} {with_annotated}");
        let digest = digest(&[env!("CARGO_PKG_VERSION"), &options.fingerprint(), &extras]);
        Self {
            options,
            with_reports,
            with_annotated,
            shard,
            digest,
        }
    }
}

/// Writes the part of one trace or job.
pub(super) struct PartWriter<'a> {
    pub settings: &'a Settings<'a>,
    pub folder: &'a Folder,
    pub entry: &'a PartEntry,
}

impl PartWriter<'_> {
    /// Analyses the trace, writes its part, and returns its row of the `traces` table.
    ///
    /// An input that cannot be analysed gets a part too, whose row says why. So an error from here
    /// is no fault of the input's. It is usually a failure to write, and it ends the run.
    pub fn write(&self, sources: Result<Vec<Source>>) -> Result<TraceRow> {
        let error = match self.analyse_catching_panics(sources) {
            Ok(row) => return Ok(row),
            Err(error) => error,
        };
        let status = match error.kind() {
            ErrorKind::Input => Status::Failed,
            ErrorKind::NotATrace => Status::Skipped,
            _ => return Err(error),
        };
        let path = &self.entry.path;
        let part: Part = Part {
            trace: TraceRow::unread(path, status, error.told_of(path)),
            ..Part::default()
        };
        self.folder
            .write_part(&self.entry.file, &part, self.settings.shard)?;
        Ok(part.trace)
    }

    /// Even a bug that one trace sets off must not cost a night's run, so a panic becomes a failure
    /// of that trace.
    fn analyse_catching_panics(&self, sources: Result<Vec<Source>>) -> Result<TraceRow> {
        let pool = &self.settings.options.pool;
        let outcome = catch_unwind(AssertUnwindSafe(|| pool.install(|| self.analyse(sources))));
        match outcome {
            Ok(result) => result,
            Err(_panic) => {
                let problem = "rooftrace failed on it, which is a bug; please report it";
                Err(Error::input(&self.entry.path, problem))
            }
        }
    }

    fn analyse(&self, sources: Result<Vec<Source>>) -> Result<TraceRow> {
        let settings = self.settings;
        let sources = sources?;
        // The ranks of a job have their own parts, with their rows and their annotated copies.
        let is_one_file = sources.len() == 1;
        let with_annotated = settings.with_annotated && is_one_file;
        let analysis = &Analysis::read_all(sources, settings.options)?;
        let summary = analysis.summary();
        let comms = analysis.comms();
        let mut trace = TraceRow::of(&self.entry.path, &analysis.view, &summary);

        // The extras are written first, since a part says that its trace is finished.
        if settings.with_reports || with_annotated {
            let extras = extras_folder(&self.entry.path);
            self.write_extras(&extras, analysis, &summary, &comms, with_annotated)?;
            if settings.with_reports {
                trace.report = Some(format!("{extras}/{}", report::PAGE));
            }
            if with_annotated {
                trace.annotated = Some(format!("{extras}/{}", report::ANNOTATED));
            }
        }

        let steps = || json_rows(analysis.steps());
        let ops = || json_rows(rows_by_shape(&analysis.view, |_, _| true));
        let collectives = || json_rows(&comms.rows);
        let findings = || json_rows(finding_rows(&summary));
        let no_rows = || json_rows([(); 0]);
        let part = Part {
            job: Some(JobRow::of(&trace, &summary)),
            trace,
            steps: LazyRows(if is_one_file { &steps } else { &no_rows }),
            ops: LazyRows(if is_one_file { &ops } else { &no_rows }),
            collectives: LazyRows(if is_one_file { &collectives } else { &no_rows }),
            findings: Some(LazyRows(&findings)),
        };
        self.folder
            .write_part(&self.entry.file, &part, settings.shard)?;
        Ok(part.trace)
    }

    /// Writes the report, the annotated trace or both, into `extras` inside the batch's folder.
    fn write_extras(
        &self,
        extras: &str,
        analysis: &Analysis,
        summary: &Summary,
        comms: &Comms,
        with_annotated: bool,
    ) -> Result<()> {
        let settings = self.settings;
        let tag = settings.shard.tag();
        let path = self.folder.path.join(extras);
        remove_leftovers(&path, &tag);
        // A batch named this folder, so only a batch can have filled it.
        let own_files = OwnFiles::new(&path, OutputKind::Report, &settings.options.files)
            .tagged(&tag)
            .setting_aside_unrecorded();

        let (pages, annotated) = parallel::join(
            || {
                if !settings.with_reports {
                    return Ok(Vec::new());
                }
                report::pages(&own_files, &analysis.name(), analysis, summary, comms)
            },
            || {
                if !with_annotated {
                    return Ok(None);
                }
                report::annotated(&own_files, analysis).map(Some)
            },
        );
        let mut files = pages?;
        if let Some(file) = annotated? {
            files.push(file);
        }
        // The part's name is recorded with the files, so that a rerun can tell if they are current.
        own_files.commit(files, &self.entry.file)?;
        Ok(())
    }
}
