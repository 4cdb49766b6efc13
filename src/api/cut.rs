//! Keeps only the first rows of any reply, and says so, for a reader with little room.

use super::reply::Reply;
use crate::diagnostic::Diagnostic;
use crate::output::document::Document;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// These lists of a JSON document stay whole, because a reader must not miss any of their entries.
const NEVER_CUT: [&str; 4] = ["diagnostics", "parts", "plan", "rules"];

/// A reply with at most `top` rows in each table.
pub(crate) struct Cut<R> {
    pub reply: R,
    pub top: Option<usize>,
}

impl<R: Reply> Reply for Cut<R> {
    type Row = R::Row;

    fn rows(&self) -> &[R::Row] {
        let rows = self.reply.rows();
        &rows[..rows.len().min(self.top.unwrap_or(usize::MAX))]
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        self.reply.diagnostics()
    }

    fn is_for_people(&self, diagnostic: &Diagnostic) -> bool {
        self.reply.is_for_people(diagnostic)
    }

    fn document(&self) -> Document {
        self.reply.document_cut_to(self.top.unwrap_or(usize::MAX))
    }

    fn markdown(&self) -> Option<Document> {
        self.reply.markdown()
    }

    fn json(&self) -> impl Serialize {
        CutJson(self)
    }
}

/// The reply's JSON. If any list was cut, `cut_from` gives its whole length by its name.
struct CutJson<'a, R>(&'a Cut<R>);

impl<R: Reply> Serialize for CutJson<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Cut { reply, top } = self.0;
        let Some(top) = *top else {
            return reply.json().serialize(serializer);
        };
        let Value::Object(mut fields) =
            serde_json::to_value(reply.json()).map_err(S::Error::custom)?
        else {
            return Err(S::Error::custom("a reply is always an object"));
        };

        let mut cut_from = Map::new();
        for (name, value) in &mut fields {
            if let Value::Array(list) = value
                && !NEVER_CUT.contains(&name.as_str())
            {
                let length = if name == "rows" {
                    reply.all_rows()
                } else {
                    list.len()
                };
                if length > top {
                    list.truncate(top);
                    cut_from.insert(name.clone(), length.into());
                }
            }
        }
        if !cut_from.is_empty() {
            fields.insert("cut_from".to_owned(), cut_from.into());
        }
        fields.serialize(serializer)
    }
}
