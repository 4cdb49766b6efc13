//! [`Answer`], the one public type for the result of any question.
//!
//! It holds the question's typed reply, and renders text, HTML, JSON and columns each on first use.
//! A program that only wants a data frame never pays for a table of text.

use super::cached;
use super::diagnostics::messages;
use super::reply::Reply;
use crate::diagnostic::{Diagnostic, Severity, selection_lines};
use crate::output::columns::{Column, TableBuffer};
use crate::output::document::Document;
use crate::output::json;
use crate::parallel::Pool;
use crate::table::Columns;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

/// Text and HTML cut each table to this many rows, so that it does not flood a notebook.
const MAX_SHOWN_ROWS: usize = 40;

/// The result of a question. It needs nothing of its trace, and displays as the command prints it.
///
/// Its serialised form is for passing it between processes of one release; store [`Answer::json`]
/// instead.
#[derive(Clone)]
pub struct Answer(Arc<dyn Forms>);

impl Answer {
    /// A fragment of HTML, for a notebook.
    pub fn html(&self) -> &str {
        self.0.html()
    }

    /// The command's JSON document. That of [`Question::Kernels`](super::Question::Kernels) leaves
    /// its rows to the columns.
    pub fn json(&self) -> &str {
        self.0.json()
    }

    /// The columns of the command's CSV, with their types.
    pub fn columns(&self) -> &[Column] {
        self.0.columns()
    }

    /// The number of values in each column.
    pub fn row_count(&self) -> usize {
        self.0.row_count()
    }

    /// Why results are incomplete or doubtful.
    pub fn warnings(&self) -> &[String] {
        self.0.warnings()
    }

    /// Wraps a reply without rendering it. Its columns will be built on `threads` threads.
    pub(super) fn of(reply: impl OwnedReply, threads: usize) -> Self {
        Self(Arc::new(OnDemand {
            warnings: messages(reply.diagnostics(), Severity::Warning),
            reply,
            threads,
            text: OnceLock::new(),
            html: OnceLock::new(),
            json: OnceLock::new(),
            columns: OnceLock::new(),
        }))
    }

    /// The answer for a table that is too long to keep in any other form than its columns.
    pub(super) fn of_columns(
        columns: Vec<Column>,
        document: Document,
        diagnostics: &[Diagnostic],
    ) -> Self {
        let document = for_notebook(document, diagnostics);
        let no_rows: [(); 0] = [];
        Self(Arc::new(Rendered {
            text: document.to_terminal(),
            html: document.to_html(),
            json: json::to_string(&json::Rows {
                rows: no_rows,
                diagnostics,
            }),
            columns,
            warnings: messages(diagnostics, Severity::Warning),
        }))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.text().trim_end())
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("text", &self.0.text())
            .field("warnings", &self.warnings())
            .finish_non_exhaustive()
    }
}

/// A reply cannot be read back, so serialising an answer renders all its forms.
impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut fields = serializer.serialize_struct("Rendered", 5)?;
        fields.serialize_field("text", self.0.text())?;
        fields.serialize_field("html", self.html())?;
        fields.serialize_field("json", self.json())?;
        fields.serialize_field("columns", self.columns())?;
        fields.serialize_field("warnings", self.warnings())?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for Answer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Arc::new(Rendered::deserialize(deserializer)?)))
    }
}

/// Cuts long tables, and appends the notes, which the command would print to standard error.
fn for_notebook(document: Document, diagnostics: &[Diagnostic]) -> Document {
    let selection = selection_lines(diagnostics);
    let mut notes = messages(diagnostics, Severity::Note);
    notes.retain(|note| !selection.contains(note));
    Document::default()
        .lines(selection)
        .followed_by(document.cut_to(MAX_SHOWN_ROWS))
        .lines(notes.iter().map(|note| format!("note: {note}")))
}

/// A reply that an [`Answer`] can hold: it borrows nothing from its trace, and threads can share
/// it.
pub(super) trait OwnedReply: Reply + Send + Sync + RefUnwindSafe + 'static {}

impl<R: Reply + Send + Sync + RefUnwindSafe + 'static> OwnedReply for R {}

/// The forms of an answer, whatever the type of its reply.
trait Forms: Send + Sync + RefUnwindSafe {
    fn text(&self) -> &str;
    fn html(&self) -> &str;
    fn json(&self) -> &str;
    fn columns(&self) -> &[Column];
    fn row_count(&self) -> usize;
    fn warnings(&self) -> &[String];
}

/// A reply, with those of its forms that have been asked for so far.
struct OnDemand<R> {
    reply: R,
    threads: usize,
    warnings: Vec<String>,
    text: OnceLock<String>,
    html: OnceLock<String>,
    json: OnceLock<String>,
    columns: OnceLock<Vec<Column>>,
}

impl<R: OwnedReply> OnDemand<R> {
    fn document(&self) -> Document {
        for_notebook(self.reply.document(), self.reply.diagnostics())
    }

    fn build_columns(&self) -> Vec<Column> {
        let mut table = TableBuffer::new(R::Row::columns());
        // The pool is a new one, because an answer may outlive its run or move to a forked process.
        Pool::new(self.threads).install(|| table.extend(self.reply.rows()));
        table.into_columns()
    }
}

impl<R: OwnedReply> Forms for OnDemand<R> {
    fn text(&self) -> &str {
        cached(&self.text, || self.document().to_terminal()).as_str()
    }

    fn html(&self) -> &str {
        cached(&self.html, || self.document().to_html()).as_str()
    }

    fn json(&self) -> &str {
        cached(&self.json, || json::to_string(&self.reply.json())).as_str()
    }

    fn columns(&self) -> &[Column] {
        cached(&self.columns, || self.build_columns()).as_slice()
    }

    fn row_count(&self) -> usize {
        self.reply.rows().len()
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// All forms of an answer that has no reply behind it, such as one from another process.
#[derive(Deserialize)]
struct Rendered {
    text: String,
    html: String,
    json: String,
    columns: Vec<Column>,
    warnings: Vec<String>,
}

impl Forms for Rendered {
    fn text(&self) -> &str {
        &self.text
    }

    fn html(&self) -> &str {
        &self.html
    }

    fn json(&self) -> &str {
        &self.json
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn row_count(&self) -> usize {
        self.columns.first().map_or(0, Column::row_count)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::table_row;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    table_row! {
        #[derive(Serialize)]
        struct Count {
            calls: u64,
        }
    }

    /// A reply that counts how often its document is made.
    struct Counting(Arc<AtomicUsize>);

    impl Reply for Counting {
        type Row = Count;

        fn rows(&self) -> &[Count] {
            &[Count { calls: 3 }, Count { calls: 4 }]
        }

        fn diagnostics(&self) -> &[Diagnostic] {
            &[]
        }

        fn document(&self) -> Document {
            self.0.fetch_add(1, Relaxed);
            Document::default().lines(["seven calls"])
        }
    }

    #[test]
    fn text_is_rendered_only_when_wanted_and_only_once() {
        let documents = Arc::new(AtomicUsize::new(0));
        let answer = Answer::of(Counting(Arc::clone(&documents)), 1);
        assert_eq!(answer.columns()[0].name, "calls");
        assert!(answer.json().contains(r#"[{"calls":3},{"calls":4}]"#));
        assert_eq!(documents.load(Relaxed), 0);

        assert_eq!(answer.to_string(), "seven calls");
        assert_eq!(answer.clone().to_string(), "seven calls");
        assert_eq!(documents.load(Relaxed), 1);
    }

    #[test]
    fn a_serialised_answer_keeps_all_its_forms() {
        let answer = Answer::of(Counting(Arc::default()), 1);
        let copy: Answer = serde_json::from_str(&serde_json::to_string(&answer).unwrap()).unwrap();
        assert_eq!(copy.to_string(), "seven calls");
        assert_eq!(copy.html(), answer.html());
        assert_eq!(copy.json(), answer.json());
        assert_eq!(copy.row_count(), 2);
    }
}
