//! What the page knows about a row of the operator table besides its cells: the explanation that
//! unfolds under it, and the words by which a search finds it.

use crate::analysis::ops::explain::Explanation;
use crate::analysis::{Finding, RowFinder};
use crate::names::without_noise;
use crate::output::views::{Per, explain};
use crate::units::shortened;
use serde::Serialize;

/// A large model has thousands of modules for each row. This limit keeps the page small.
const MAX_OTHER_NAMES: usize = 10_000;
const MAX_KERNEL_NAMES: usize = 4;
const MAX_NAME_LENGTH: usize = 160;

#[derive(Serialize)]
pub(super) struct OperatorDetails {
    family: &'static str,
    /// The row's own names and its input shapes, which a search looks at along with the cells.
    words: Vec<String>,
    /// The row's kernels, modules, classes and fixes. A search tries them only if nothing else matches.
    other_names: Vec<String>,
    lines: Vec<explain::Line>,
}

/// `explanations` and `finder` must have been made from the same rows.
pub(super) fn operator_details(
    explanations: &[Explanation],
    finder: &RowFinder,
    findings: &[Finding],
    per: Per,
) -> Vec<OperatorDetails> {
    let mut details = Vec::new();
    for explanation in explanations {
        let row = &explanation.row;
        let words = row.spellings().into_iter();
        let kernels = explanation.kernels.iter().take(MAX_KERNEL_NAMES);
        let kernel_names = kernels.map(|kernel| without_noise(&kernel.name));
        let other_names = kernel_names.chain(row.role.map(str::to_owned));
        details.push(OperatorDetails {
            family: row.group.family().in_words(),
            words: words
                .map(|word| shortened(&word, MAX_NAME_LENGTH))
                .collect(),
            other_names: other_names
                .map(|name| shortened(&name, MAX_NAME_LENGTH))
                .collect(),
            lines: explain::lines(explanation, per),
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
