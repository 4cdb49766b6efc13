//! `kernels`: one row for each GPU event, on every rank of a job unless one is selected.
//!
//! A trace can have tens of millions of such rows, so [`KernelTable`] holds none. It makes them a
//! few thousand at a time, while they are written to a file or gathered into columns.

use crate::analysis::ops::kernels::{KernelRow, kernels};
use crate::api::cut::Cut;
use crate::api::reply::Reply;
use crate::api::{Analysis, Answer, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::columns::TableBuffer;
use crate::output::document::Document;
use crate::output::views;
use crate::run::View;
use crate::table::Columns;

/// The table of kernels, whose rows are made anew for each use.
pub(crate) struct KernelTable<'a> {
    analysis: &'a Analysis,
    /// Only this many of the longest rows are wanted.
    top: Option<usize>,
}

/// Some of the rows, and the number of all.
#[derive(Default)]
struct FirstRows {
    rows: Vec<KernelRow>,
    row_count: usize,
}

impl Analysis {
    pub(crate) fn kernel_table(&self, top: Option<usize>) -> Result<KernelTable<'_>> {
        self.view.require_work()?;
        Ok(KernelTable {
            analysis: self,
            top,
        })
    }
}

impl KernelTable<'_> {
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.analysis.diagnostics(Scope::AllRanks)
    }

    /// The reply with only the longest rows, if only some are wanted.
    pub fn longest(&self) -> Result<Option<Cut<LongestKernels>>> {
        let Some(top) = self.top else {
            return Ok(None);
        };
        let mut longest = FirstRows::default();
        for chunk in self.all_chunks() {
            let mut rows = chunk?;
            longest.row_count += rows.len();
            longest.rows.append(&mut rows);
            // Sorting only when the list has doubled keeps the time in proportion to the rows.
            if longest.rows.len() / 2 > top {
                longest.keep_longest(top);
            }
        }
        longest.keep_longest(top);
        let reply = LongestKernels {
            longest,
            diagnostics: self.diagnostics(),
        };
        Ok(Some(Cut {
            reply,
            top: self.top,
        }))
    }

    /// The first rows, and the number of all rows.
    pub fn document(&self) -> Result<Document> {
        let mut preview = FirstRows::default();
        for chunk in self.all_chunks() {
            preview.add(chunk?);
        }
        Ok(preview.document())
    }

    /// Gathers all rows into columns, since an answer must not need its trace.
    pub(super) fn to_answer(&self) -> Result<Answer> {
        self.analysis.ask(|_| match self.longest()? {
            Some(reply) => Ok(Answer::of(reply, self.analysis.options.pool.size())),
            None => self.gather(),
        })
    }

    fn gather(&self) -> Result<Answer> {
        let mut table = TableBuffer::new(KernelRow::columns());
        let mut preview = FirstRows::default();
        for chunk in self.all_chunks() {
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

    /// The rows that are wanted, a chunk at a time.
    pub(super) fn chunks(&self) -> Box<dyn Iterator<Item = Chunk> + '_> {
        match self.longest().transpose() {
            Some(cut) => Box::new(std::iter::once(cut.map(|cut| cut.reply.longest.rows))),
            None => self.all_chunks(),
        }
    }

    /// All rows, a chunk at a time and rank after rank. A rank that cannot be read again yields its
    /// error in place of its rows.
    fn all_chunks(&self) -> Box<dyn Iterator<Item = Chunk> + '_> {
        let analysis = self.analysis;
        let Some(job) = analysis.whole_job() else {
            return chunks_of(analysis.view.clone());
        };
        let indices: Vec<usize> = (0..job.results.len()).collect();
        let ranks = analysis.map_ranks(&indices, |index| analysis.rank_at(index));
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

impl FirstRows {
    /// Counts the rows, and keeps as many as the document shows.
    fn add(&mut self, rows: Vec<KernelRow>) {
        self.row_count += rows.len();
        let room = views::kernels::SHOWN - self.rows.len();
        self.rows.extend(rows.into_iter().take(room));
    }

    fn keep_longest(&mut self, count: usize) {
        self.rows.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
        self.rows.truncate(count);
    }

    fn document(&self) -> Document {
        views::kernels::document(&self.rows, self.row_count, "first")
    }
}

/// The longest GPU events, longest first.
pub(crate) struct LongestKernels {
    longest: FirstRows,
    diagnostics: Vec<Diagnostic>,
}

impl Reply for LongestKernels {
    type Row = KernelRow;

    fn rows(&self) -> &[KernelRow] {
        &self.longest.rows
    }

    fn all_rows(&self) -> usize {
        self.longest.row_count
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::kernels::document(self.rows(), self.all_rows(), "longest")
    }
}
