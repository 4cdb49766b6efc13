//! The screen of `explain --fix`: the evidence, the place, the change, and how to check it.

use super::headlines::steps_shown;
use super::plan::{Outcome, describes_step, rows};
use crate::analysis::{Finding, Summary};
use crate::control::Control;
use crate::names::{frame_in_words, module_title};
use crate::output::document::{Block, Document};
use crate::units::{counted, duration, joined, shortened};

/// A deeper stack shows only its innermost frames.
const MAX_FRAMES: usize = 12;
const MAX_LISTED_FINDINGS: usize = 10;
const MAX_NAME_LENGTH: usize = 200;

/// `finding` is one of the summary's.
pub(crate) fn document(finding: &Finding, summary: &Summary) -> Document {
    let mut document = Document::default()
        .lines([format!("Fix {}: {}", finding.number, finding.place)])
        .heading("Evidence")
        .lines(evidence(finding, summary))
        .heading("Where")
        .lines(place(finding))
        .heading("Change")
        .lines([&finding.advice]);
    if !finding.code.is_empty() {
        document = document.block(Block::Code(finding.code.clone()));
    }
    if finding.change.is_none() {
        return document;
    }
    document
        .lines(also_resolved(finding, summary))
        .heading("Check")
        .lines(check(finding, summary))
}

fn evidence(finding: &Finding, summary: &Summary) -> Vec<String> {
    let occurrences = counted(finding.calls as usize, "time");
    let time = duration(finding.now_us);
    let mut measured = match steps_shown(summary) {
        1 => format!("It happens {occurrences} and takes {time} in all."),
        steps => format!(
            "In {steps} steps, it happens {occurrences} and takes {time}, or {} in each step.",
            duration(finding.now_us / steps as f64)
        ),
    };
    // A note is either more evidence, or the condition of the saving.
    let mut condition = String::new();
    if finding.note.starts_with("if ") {
        condition = format!(" {}", finding.note);
    } else if !finding.note.is_empty() {
        measured += &format!(" Note: {}.", finding.note);
    }

    let rule = finding.title_of_rule().replace('`', "");
    let mut lines = vec![format!("{rule}."), measured];
    if finding.saves_us > 0.0 {
        let gain = if finding.is_predicted {
            let gain = duration(finding.likely_saves_us);
            format!("With no other change, the simulation gains {gain} in all.")
        } else {
            "How much of that the change gains cannot be predicted.".to_owned()
        };
        let at_most = duration(finding.saves_us);
        lines.push(format!(
            "At most {at_most} of the {time} can go{condition}. {gain}"
        ));
    }
    lines
}

fn place(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    let facts = [
        ("Function", finding.location.function_in_words()),
        ("File", finding.source.clone()),
        ("Module or range", finding.module.clone()),
        ("Operator", finding.operator.clone()),
        ("The longest begins at", finding.start_us.map(duration)),
    ];
    for (name, value) in facts {
        if let Some(value) = value {
            lines.push(format!("{name}: {}", shortened(&value, MAX_NAME_LENGTH)));
        }
    }
    let stack = &finding.location.stack;
    if !stack.is_empty() {
        lines.push("Stack, outermost first:".to_owned());
    } else if finding.source.is_none() {
        lines.push(
            "The trace names no function for it. PyTorch's profiler records Python stacks with \
             with_stack=True."
                .to_owned(),
        );
    }
    for frame in &stack[stack.len().saturating_sub(MAX_FRAMES)..] {
        let words = frame_in_words(frame, None).unwrap_or_else(|| module_title(frame).to_owned());
        lines.push(format!("  {}", shortened(&words, MAX_NAME_LENGTH)));
    }
    lines
}

fn also_resolved(finding: &Finding, summary: &Summary) -> Option<String> {
    let others = summary
        .findings
        .iter()
        .filter(|other| other.change == finding.change && other.number != finding.number);
    let numbers: Vec<usize> = others.map(|other| other.number).collect();
    if numbers.is_empty() {
        return None;
    }
    let listed = joined(numbers.iter().take(MAX_LISTED_FINDINGS), ", ");
    let rest = if numbers.len() > MAX_LISTED_FINDINGS {
        " and more"
    } else {
        ""
    };
    Some(format!(
        "The same change also resolves fix {listed}{rest}, which the first screen counts in the same row."
    ))
}

fn check(finding: &Finding, summary: &Summary) -> Vec<String> {
    let mut lines = vec![format!(
        "Record again in the same way, and compare the two traces with {}.",
        Control::Diff
    )];
    let period = if summary.selection.is_some() {
        "whole step"
    } else if describes_step(summary.described()) {
        "step"
    } else {
        "run"
    };
    let rows = rows(summary);
    let row = rows.iter().find(|row| {
        row.findings
            .iter()
            .any(|other| other.number == finding.number)
    });
    if let Some(outcome @ Outcome::Planned { .. }) = row.map(|row| row.outcome) {
        lines.push(format!(
            "With all that this change resolves, and after any earlier changes, the \
                 {period} should go {}.",
            outcome.in_words()
        ));
    }
    lines
}
