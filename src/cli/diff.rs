//! The `diff` command: it prints the comparison, may write it as a page, and exits 3 if a rule
//! trips.

use super::Status;
use super::args::DiffArgs;
use super::console::{Console, files_read};
use crate::analysis::diff::Diff;
use crate::api::Analysis;
use crate::api::questions::diff::{DiffQuestion, DiffReply};
use crate::api::questions::diff_input::DiffInput;
use crate::api::reply::Reply;
use crate::error::{ErrorKind, Result};
use crate::output::report;

pub(super) fn diff(console: &Console, args: DiffArgs) -> Result<Status> {
    let inputs = [args.base.clone(), args.new.clone()];
    let question = DiffQuestion {
        fail_if: args.fail_if,
        by: args.by,
        name: args.names.name,
    };
    let options = question.options_to_open_with(&console.options(&inputs, 1)?);
    let page = match &args.output {
        Some(path) => Some((
            path,
            report::create_diff_page(path, &files_read(&inputs, &options))?,
        )),
        None => None,
    };
    let base = DiffInput::open(&args.base, &options)?;
    let new = DiffInput::open(&args.new, &options)?;
    let traces: Vec<&Analysis> = [&base, &new]
        .into_iter()
        .filter_map(DiffInput::analysis)
        .collect();
    warn_of_unused_flags(console, &traces);

    let rules = &question.fail_if;
    let diff = question.compare(base.side(rules)?, new.side(rules)?)?;
    if let Some((path, file)) = page {
        file.holding(report::diff_page(&diff, &traces)?)?.commit()?;
        console.tell(&format!("Wrote {}", path.display()));
    }

    let reply = DiffReply::new(diff, console.common.top);
    // The verdict of the rules must not be lost to `| head`, so a closed pipe ends nothing.
    if let Err(error) = console.print_reply(&reply)
        && error.kind() != ErrorKind::ClosedPipe
    {
        return Err(error);
    }
    console.tell_after_result(reply.diagnostics());
    Ok(report_tripped_rules(console, &reply.reply.diff))
}

/// `traces` are those of the two sides that are not saved summaries.
fn warn_of_unused_flags(console: &Console, traces: &[&Analysis]) {
    if traces.is_empty() {
        console.no_effect(
            &[
                "step",
                "gpu",
                "module",
                "range",
                "phase",
                "stream",
                "time",
                "device",
                "convention",
                "formulas",
                "strict",
            ],
            "a saved summary keeps the options that it was made with",
        );
    }
    if traces.len() < 2 {
        console.no_effect(
            &["top", "by"],
            "a saved summary has no operators to compare",
        );
    }
    console.warn_of_unused_options(traces);
}

fn report_tripped_rules(console: &Console, diff: &Diff) -> Status {
    let mut status = Status::Done;
    for rule in diff.rules.iter().filter(|rule| rule.tripped) {
        console.tell(&format!("failed: {}: {}", rule.rule, rule.evidence()));
        status = Status::RuleTripped;
    }
    status
}
