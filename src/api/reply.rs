//! What every question and its result have in common.
//!
//! A question is a struct of options that implements [`Ask`]. Its result is a typed value that
//! implements [`Reply`]. A reply renders nothing by itself: the command calls the one method that
//! `--format` needs, and [`Answer`](super::Answer) calls each when its user first wants it.

use super::Analysis;
use super::cut::Cut;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::json::Rows;
use crate::table::Columns;
use serde::Serialize;

/// A question about one trace or job, with its options.
pub(crate) trait Ask {
    type Reply: Reply;

    /// Whether a selection that holds only idle time is an error for this question.
    const NEEDS_WORK: bool = true;

    /// Works out the result. The caller must be on the threads of `analysis`.
    fn ask(&self, analysis: &Analysis, request: Request) -> Result<Self::Reply>;
}

/// How much of a reply is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub audience: Audience,
    /// Only this many rows are wanted. A question may leave out the others, and [`Cut`] does
    /// otherwise.
    pub top: Option<usize>,
}

impl Analysis {
    /// Asks a question, and cuts its reply to the rows that are wanted.
    pub(crate) fn reply_to<Q: Ask>(&self, question: &Q, request: Request) -> Result<Cut<Q::Reply>> {
        if Q::NEEDS_WORK {
            self.view.require_work()?;
        }
        Ok(Cut {
            reply: question.ask(self, request)?,
            top: request.top,
        })
    }
}

/// Who a reply is for. By default people see only the first rows of some tables, and a question
/// need not work out the rest for them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Only the document will be rendered.
    People,
    /// The rows or the JSON may be wanted, so they must be complete. The document stays as short as
    /// it is for people.
    Programs,
}

/// The result of a question, and the forms in which it can be shown.
pub(crate) trait Reply {
    type Row: Serialize + Columns + Sync;

    /// The rows of the CSV, and of Python's table.
    fn rows(&self) -> &[Self::Row];

    /// How many rows there are, with any that the question has left out.
    fn all_rows(&self) -> usize {
        self.rows().len()
    }

    /// The warnings and notes that come with the result.
    fn diagnostics(&self) -> &[Diagnostic];

    /// Whether people are told of this one of the diagnostics. Programs get them all.
    fn is_for_people(&self, _diagnostic: &Diagnostic) -> bool {
        true
    }

    /// What people see in a terminal, in Markdown or in a notebook.
    fn document(&self) -> Document;

    /// The document with at most `top` rows in each table.
    fn document_cut_to(&self, top: usize) -> Document {
        self.document().cut_to(top)
    }

    /// A document for Markdown alone, if the reply has one. It stands by itself, with its warnings.
    fn markdown(&self) -> Option<Document> {
        None
    }

    /// The JSON object. Unless a reply has more to say, it holds the rows and the diagnostics.
    fn json(&self) -> impl Serialize {
        Rows {
            rows: self.rows(),
            diagnostics: self.diagnostics(),
        }
    }
}
