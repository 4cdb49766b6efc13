//! Analyses one trace of a batch, and writes its part and any extras.
//!
//! The trace goes through the same pipeline as a trace that is named on its own, so a batch's
//! figures equal those of the other commands.

use super::Batch;
use super::folder::Folder;
use super::layout::extras_folder;
use super::manifest::PartEntry;
use super::part::{LazyRows, Part, json_rows};
use crate::analysis::job::comms::Comms;
use crate::analysis::summary::archive::{Status, TraceRow};
use crate::analysis::{Summary, rows_by_shape};
use crate::api::Analysis;
use crate::disk::{OutputKind, OwnFiles, remove_leftovers};
use crate::error::{Error, ErrorKind, Result};
use crate::output::report;
use crate::read::Source;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Writes the part of one trace.
pub(super) struct PartWriter<'a> {
    pub batch: &'a Batch,
    pub folder: &'a Folder,
    pub entry: &'a PartEntry,
}

impl PartWriter<'_> {
    /// Analyses the trace, writes its part, and returns its row of the `traces` table.
    ///
    /// An input that cannot be analysed gets a part too, whose row says why. So an error from here
    /// is no fault of the input's. It is usually a failure to write, and it ends the run.
    pub fn write(&self, source: Result<Source>) -> Result<TraceRow> {
        let error = match self.analyse_catching_panics(source) {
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
            .write_part(&self.entry.file, &part, self.batch.shard)?;
        Ok(part.trace)
    }

    /// Even a bug that one trace sets off must not cost a night's run, so a panic becomes a failure
    /// of that trace.
    fn analyse_catching_panics(&self, source: Result<Source>) -> Result<TraceRow> {
        let pool = &self.batch.options.pool;
        let outcome = catch_unwind(AssertUnwindSafe(|| pool.install(|| self.analyse(source))));
        match outcome {
            Ok(result) => result,
            Err(_panic) => {
                let problem = "rooftrace failed on it, which is a bug; please report it";
                Err(Error::input(&self.entry.path, problem))
            }
        }
    }

    fn analyse(&self, source: Result<Source>) -> Result<TraceRow> {
        let batch = self.batch;
        let analysis = &Analysis::read(source?, &batch.options)?;
        let summary = analysis.summary();
        let comms = analysis.comms();
        let mut trace = TraceRow::of(&self.entry.path, &analysis.view, &summary);

        // The extras are written first, since a part says that its trace is finished.
        if batch.with_reports || batch.with_annotated {
            let extras = extras_folder(&self.entry.path);
            self.write_extras(&extras, analysis, &summary, &comms)?;
            if batch.with_reports {
                trace.report = Some(format!("{extras}/{}", report::PAGE));
            }
            if batch.with_annotated {
                trace.annotated = Some(format!("{extras}/{}", report::ANNOTATED));
            }
        }

        let part = Part {
            trace,
            steps: LazyRows(&|| json_rows(analysis.steps())),
            ops: LazyRows(&|| json_rows(rows_by_shape(&analysis.view, |_, _| true))),
            collectives: LazyRows(&|| json_rows(&comms.rows)),
        };
        self.folder
            .write_part(&self.entry.file, &part, batch.shard)?;
        Ok(part.trace)
    }

    /// Writes the report, the annotated trace or both, into `extras` inside the batch's folder.
    fn write_extras(
        &self,
        extras: &str,
        analysis: &Analysis,
        summary: &Summary,
        comms: &Comms,
    ) -> Result<()> {
        let batch = self.batch;
        let tag = batch.shard.tag();
        let path = self.folder.path.join(extras);
        remove_leftovers(&path, &tag);
        // A batch named this folder, so only a batch can have filled it.
        let own_files = OwnFiles::new(&path, OutputKind::Report, &batch.options.files)
            .tagged(&tag)
            .setting_aside_unrecorded();

        let (pages, annotated) = rayon::join(
            || {
                if !batch.with_reports {
                    return Ok(Vec::new());
                }
                report::pages(&own_files, &analysis.name(), analysis, summary, comms)
            },
            || {
                if !batch.with_annotated {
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
