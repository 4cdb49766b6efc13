//! What the page knows about a row of the operator table besides its cells: the explanation that
//! unfolds under it, and the words by which a search finds it.

use crate::analysis::ops::explain::Explanation;
use crate::analysis::{Finding, RowFinder};
use crate::output::views::explain;
use crate::units::shortened;
use serde::Serialize;

/// A large model has thousands of modules for each row. This limit keeps the page small.
const MAX_OTHER_NAMES: usize = 10_000;

#[derive(Serialize)]
pub(super) struct OperatorDetails {
    family: &'static str,
    /// The row's input shapes and full name, which a search looks at along with the cells.
    words: String,
    /// The row's modules, classes and fixes. A search tries them only if nothing else matches.
    other_names: Vec<String>,
    lines: Vec<explain::Line>,
}

/// `explanations` and `finder` must have been made from the same rows.
pub(super) fn operator_details(
    explanations: &[Explanation],
    finder: &RowFinder,
    findings: &[Finding],
) -> Vec<OperatorDetails> {
    let mut details = Vec::new();
    for explanation in explanations {
        let row = &explanation.row;
        let shapes = row.shapes.as_deref().unwrap_or("");
        details.push(OperatorDetails {
            family: row.family,
            words: shortened(&format!("{shapes} {}", row.name), 300),
            other_names: Vec::new(),
            lines: explain::lines(explanation),
        });
    }

    let mut other_names = finder.other_names(findings);
    if other_names.len() > MAX_OTHER_NAMES {
        // Single modules are many, and their names end in a number. Classes are few, so they stay.
        other_names.retain(|(_, name)| !name.ends_with(|last: char| last.is_ascii_digit()));
    }
    for (row, name) in other_names.into_iter().take(MAX_OTHER_NAMES) {
        details[row].other_names.push(name.to_owned());
    }
    details
}
