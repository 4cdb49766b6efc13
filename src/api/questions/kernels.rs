//! `kernels`: one row for each GPU event, on every rank of a job unless one is selected.
//!
//! A trace can have tens of millions of such rows, so [`KernelTable`] holds none. It makes them a
//! few thousand at a time, while they are written to a file or gathered into columns.

use crate::analysis::ops::kernels::{KernelRow, kernels};
use crate::api::{Analysis, Answer, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::columns::TableBuffer;
use crate::output::document::Document;
use crate::output::views;
use crate::run::View;
use crate::table::Columns;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KernelsQuestion {}

impl KernelsQuestion {
    pub fn ask<'a>(&self, analysis: &'a Analysis) -> KernelTable<'a> {
        KernelTable { analysis }
    }
}

/// The table of kernels, whose rows are made anew for each use.
pub(crate) struct KernelTable<'a> {
    analysis: &'a Analysis,
}

impl KernelTable<'_> {
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.analysis.diagnostics(Scope::AllRanks)
    }

    /// The first rows, and the number of all rows.
    #[cfg(feature = "cli")]
    pub fn document(&self) -> Result<Document> {
        let mut preview = Preview::default();
        for chunk in self.chunks() {
            preview.add(chunk?);
        }
        Ok(preview.document())
    }

    /// Gathers all rows into columns, since an answer must not need its trace.
    pub(super) fn to_answer(&self) -> Result<Answer> {
        self.analysis.ask(|_| self.gather())
    }

    fn gather(&self) -> Result<Answer> {
        let mut table = TableBuffer::new(KernelRow::columns());
        let mut preview = Preview::default();
        for chunk in self.chunks() {
            let rows = chunk?;
            table.extend(&rows);
            preview.add(rows);
        }
        Ok(Answer::of_columns(
            table.into_columns(),
            preview.document(),
            &self.diagnostics(),
        ))
    }

    /// All rows, a chunk at a time and rank after rank. A rank that cannot be read again yields its
    /// error in place of its rows.
    pub(super) fn chunks(&self) -> Box<dyn Iterator<Item = Chunk> + '_> {
        let analysis = self.analysis;
        let Some(job) = analysis.whole_job() else {
            return chunks_of(analysis.view.clone());
        };
        let ranks = (0..job.results.len()).map(|index| analysis.rank_at(index));
        Box::new(ranks.flat_map(|rank| match rank {
            Ok((_, view)) => chunks_of(view),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }))
    }
}

type Chunk = Result<Vec<KernelRow>>;

fn chunks_of<'a>(view: View) -> Box<dyn Iterator<Item = Chunk> + 'a> {
    Box::new(kernels(view).map(Ok))
}

/// As much of the table as its document needs.
#[derive(Default)]
struct Preview {
    first_rows: Vec<KernelRow>,
    row_count: usize,
}

impl Preview {
    fn add(&mut self, rows: Vec<KernelRow>) {
        self.row_count += rows.len();
        let room = views::kernels::SHOWN - self.first_rows.len();
        self.first_rows.extend(rows.into_iter().take(room));
    }

    fn document(&self) -> Document {
        views::kernels::document(&self.first_rows, self.row_count)
    }
}
