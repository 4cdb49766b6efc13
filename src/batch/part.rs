//! One trace's rows, from the same pipeline that a single trace goes through.

use super::Batch;
use super::folder::{Folder, PartName, extras_of};
use crate::analysis::rows_by_shape;
use crate::analysis::summary::archive::{Status, TraceRow};
use crate::api::Analysis;
use crate::disk::{OwnFiles, Product, remove_leftovers};
use crate::error::{Error, ErrorKind, Result};
use crate::output::report;
use crate::read::Source;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The rows have the fields of the JSON that the other commands print.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Part<Rows = StoredRows> {
    pub trace: TraceRow,
    pub steps: Rows,
    pub ops: Rows,
    pub collectives: Rows,
}

/// Rows as JSON text, which is a tenth the size of their values. A failed trace has none.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredRows(Option<Vec<Box<RawValue>>>);

impl StoredRows {
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        self.0
            .iter()
            .flatten()
            .filter_map(|row| serde_json::from_str(row.get()).ok())
    }
}

/// Makes each row as it is written, and leaves its nulls out.
struct FreshRows<'a>(&'a dyn Fn() -> Box<dyn Iterator<Item = Value> + 'a>);

impl Serialize for FreshRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0().map(|mut row| {
            row.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            row
        }))
    }
}

fn values<'a>(
    rows: impl IntoIterator<Item = impl Serialize> + 'a,
) -> Box<dyn Iterator<Item = Value> + 'a> {
    Box::new(rows.into_iter().map(|row| serde_json::json!(row)))
}

/// A part's first field alone, which is much quicker to read.
#[derive(Deserialize)]
pub(super) struct PartHead {
    pub trace: TraceRow,
}

impl Part {
    /// A bad input is a row. Only a failure to write ends the run.
    pub fn write(
        batch: &Batch,
        folder: &Folder,
        name: &PartName,
        source: Result<Source>,
    ) -> Result<TraceRow> {
        let path = &name.path;
        let analyse = || {
            Self::write_analysed(
                batch,
                folder,
                name,
                &Analysis::read(source?, &batch.options)?,
            )
        };
        let analyse = || batch.options.pool.install(analyse);
        // Even a bug that one trace sets off must not cost a night's run.
        let bug = |_| {
            Err(Error::input(
                path,
                "rooftrace failed on it, which is a bug; please report it",
            ))
        };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(analyse))
            .unwrap_or_else(bug)
            .or_else(|error: Error| {
                let status = match error.kind() {
                    ErrorKind::Input => Status::Failed,
                    ErrorKind::NotATrace => Status::Skipped,
                    _ => return Err(error),
                };
                let part = Self {
                    trace: TraceRow::unread(path, status, error.told_of(path)),
                    ..Self::default()
                };
                folder
                    .write_part(&name.file, &part, batch.shard)
                    .map(|()| part.trace)
            })
    }

    fn write_analysed(
        batch: &Batch,
        folder: &Folder,
        name: &PartName,
        analysis: &Analysis,
    ) -> Result<TraceRow> {
        let path = &name.path;
        let summary = analysis.summary();
        let comms = analysis.comms();
        let mut trace = TraceRow::of(path, &analysis.view, &summary);
        if batch.with_reports || batch.with_annotated {
            let relative = extras_of(path);
            let tag = batch.shard.tag();
            let place = folder.path.join(&relative);
            remove_leftovers(&place, &tag);
            // A batch named this folder, so only a batch can have filled it.
            let own = OwnFiles::new(&place, Product::Report, &batch.options.files)
                .tagged(&tag)
                .setting_aside_unrecorded();
            let (pages, annotated) = rayon::join(
                || {
                    batch
                        .with_reports
                        .then(|| report::pages(&own, &analysis.name(), analysis, &summary, &comms))
                },
                || {
                    batch
                        .with_annotated
                        .then(|| report::annotated(&own, analysis))
                },
            );
            let files = pages
                .transpose()?
                .into_iter()
                .flatten()
                .chain(annotated.transpose()?);
            own.commit(files.collect(), &name.file)?;
            trace.report = batch
                .with_reports
                .then(|| format!("{relative}/{}", report::PAGE));
            trace.annotated = batch
                .with_annotated
                .then(|| format!("{relative}/{}", report::ANNOTATED));
        }
        let part = Part {
            trace,
            steps: FreshRows(&|| values(analysis.steps())),
            ops: FreshRows(&|| values(rows_by_shape(&analysis.view, |_, _| true))),
            collectives: FreshRows(&|| values(&comms.rows)),
        };
        folder
            .write_part(&name.file, &part, batch.shard)
            .map(|()| part.trace)
    }
}
