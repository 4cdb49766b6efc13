//! What every question and its result have in common.
//!
//! A question is a struct of options that implements [`Ask`]. Its result is a typed value that
//! implements [`Reply`]. A reply renders nothing by itself: the command calls the one method that
//! `--format` needs, and [`Answer`](super::Answer) calls each when its user first wants it.

use super::Analysis;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::json::Rows;
use crate::table::Columns;
use serde::Serialize;

/// A question about one trace or job, with its options.
pub(crate) trait Ask {
    type Reply: Reply;

    /// Works out the result. The caller must be on the threads of `analysis`.
    fn ask(&self, analysis: &Analysis, audience: Audience) -> Result<Self::Reply>;
}

/// Who a reply is for. By default people see only the first rows of some tables, and a question
/// need not work out the rest for them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Only the document will be rendered.
    #[cfg(feature = "cli")]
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

    /// The warnings and notes that come with the result.
    fn diagnostics(&self) -> &[Diagnostic];

    /// Whether people are told of this one of the diagnostics. Programs get them all.
    #[cfg(feature = "cli")]
    fn is_for_people(&self, _diagnostic: &Diagnostic) -> bool {
        true
    }

    /// What people see in a terminal, in Markdown or in a notebook.
    fn document(&self) -> Document;

    /// The JSON object. Unless a reply has more to say, it holds the rows and the diagnostics.
    fn json(&self) -> impl Serialize {
        Rows {
            rows: self.rows(),
            diagnostics: self.diagnostics(),
        }
    }
}
