//! Generates `docs/diagnostics.md` from the comments in `code.rs`. Its test fails when the page is
//! stale, and `UPDATE_FINDINGS=1 cargo test diagnostics` writes the page again.

use super::Code;

const PAGE: &str = "docs/diagnostics.md";

const INTRODUCTION: &str = "\
# Diagnostics

<!-- Generated from src/diagnostic/code.rs by `UPDATE_FINDINGS=1 cargo test diagnostics`. Do not edit. -->

A diagnostic says what was repaired, assumed or left out. A **warning** means that the results are
incomplete or doubtful. A **note** means that they stand, and helps to read them.

To see the codes, add `--format json`: each entry of `diagnostics` has a `code`, a `severity`, a
`message`, and a `count` of the events, rows or files that it concerns. Scripts can rely on the
codes, but the wording of a message may change. This page names the command's flags; in Python, a
message names the matching option.
";

/// The codes under one heading.
struct Topic {
    heading: &'static str,
    entries: Vec<Entry>,
}

/// A code's name, and its doc comment as one line.
struct Entry {
    name: &'static str,
    text: String,
}

/// Reads the enum from its source, since a program cannot see its own doc comments.
fn topics() -> Vec<Topic> {
    let (_, variants) = include_str!("code.rs").split_once("enum Code {").unwrap();
    let mut topics = Vec::new();
    let mut doc_lines = Vec::new();
    for line in variants.lines().map(str::trim) {
        if let Some(doc_line) = line.strip_prefix("///") {
            doc_lines.push(doc_line.trim());
        } else if let Some(heading) = line.strip_prefix("// ") {
            let entries = Vec::new();
            topics.push(Topic { heading, entries });
        } else if let Some(name) = line.split('"').nth(1) {
            let text = doc_lines.join(" ");
            doc_lines.clear();
            let topic = topics.last_mut().expect("a heading comes before any code");
            topic.entries.push(Entry { name, text });
        }
    }
    topics
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for Topic { heading, entries } in topics() {
        page += &format!("\n## {heading}\n\n| Code | What it means |\n|---|---|\n");
        for Entry { name, text } in entries {
            page += &format!("| `{name}` | {text} |\n");
        }
    }
    page
}

#[test]
fn all_diagnostics_have_a_text() {
    let mut names = Vec::new();
    for Entry { name, text } in topics().into_iter().flat_map(|topic| topic.entries) {
        assert!(
            text.ends_with('.'),
            "`{name}` needs a doc comment in whole sentences: what happened, what it means for \
             the figures, and what to do"
        );
        names.push(name);
    }
    assert_eq!(names, Code::ALL.map(Code::name));
}

#[test]
fn the_page_of_diagnostics_is_up_to_date() {
    let generated = page();
    if std::env::var_os("UPDATE_FINDINGS").is_some() {
        std::fs::write(PAGE, &generated).unwrap();
    }
    assert!(
        generated == std::fs::read_to_string(PAGE).unwrap(),
        "{PAGE} is stale: run `UPDATE_FINDINGS=1 cargo test diagnostics`"
    );
}
