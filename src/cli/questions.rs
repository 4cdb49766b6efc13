//! The commands that ask one question and print its reply.

use super::args::{ExplainArgs, MemoryArgs};
use super::console::Console;
use crate::api::Analysis;
use crate::api::cut::Cut;
use crate::api::questions::devices::DevicesReply;
use crate::api::questions::explain::ExplainQuestion;
use crate::api::questions::fix::FixQuestion;
use crate::api::questions::memory::MemoryQuestion;
use crate::api::questions::runs::RunList;
use crate::api::questions::stacks::StacksQuestion;
use crate::api::questions::summary::SummaryQuestion;
use crate::api::reply::Ask;
use crate::api::run_names::check_names;
use crate::error::Result;
use std::path::PathBuf;

/// Opens a trace or a job, asks the question, and prints the reply and its diagnostics.
pub(super) fn answer(console: &Console, inputs: &[PathBuf], question: impl Ask) -> Result<()> {
    let analysis = console.open(inputs)?;
    console.show(&analysis.reply_to(&question, console.request())?)?;
    // The process ends now, which frees the trace far more quickly than dropping it would.
    std::mem::forget(analysis);
    Ok(())
}

/// The first screen of one run, or a table of several.
pub(super) fn summary(console: &Console, inputs: &[PathBuf], names: &[String]) -> Result<()> {
    if inputs.len() == 1 {
        console.no_effect(&["name"], "it names the runs of a comparison");
        return answer(console, inputs, SummaryQuestion {});
    }
    check_names(names, inputs.len())?;
    let options = console.options(inputs, 1)?;
    let mut list = RunList::default();
    for input in inputs {
        list.add(&Analysis::open(input, &options)?)?;
    }
    console.show(&Cut {
        reply: list.reply(names)?,
        top: console.common.top,
    })
}

pub(super) fn explain(console: &Console, args: ExplainArgs) -> Result<()> {
    if let Some(fix) = args.fix {
        return answer(console, &[args.trace], FixQuestion { fix });
    }
    let question = ExplainQuestion {
        operator: args.op.unwrap_or_default(),
        flops: args.flops,
        bytes: args.bytes,
    };
    answer(console, &[args.trace], question)
}

pub(super) fn memory(console: &Console, args: &MemoryArgs) -> Result<()> {
    let (trace, checkpoint) = args.trace_and_goal()?;
    let question = MemoryQuestion {
        checkpoint,
        depth: args.depth,
    };
    answer(console, &[trace.to_owned()], question)
}

pub(super) fn stacks(console: &Console, trace: PathBuf, question: &StacksQuestion) -> Result<()> {
    let analysis = console.open(&[trace])?;
    let reply = question.ask(&analysis)?;
    console.print(&reply.folded)?;
    console.tell_diagnostics(&reply.diagnostics);
    Ok(())
}

pub(super) fn devices(console: &Console) -> Result<()> {
    let options = console.options_without_progress()?;
    console.show(&Cut {
        reply: DevicesReply::of(&options),
        top: console.common.top,
    })
}
