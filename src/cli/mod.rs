//! The `rooftrace` command: arguments, progress and exit codes. This is the only code that prints.
//!
//! It decides nothing about results. It turns flags into the options and questions of `api`, and
//! prints the replies in the format that was asked for.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod args;
mod batch;
mod console;
mod controls;
mod diff;
mod files;
mod ignored;
mod kernels;
mod progress;
mod questions;
mod signals;

use crate::api::questions::comms::CommsQuestion;
use crate::api::questions::host::{GapsQuestion, HostQuestion};
use crate::api::questions::path::PathQuestion;
use crate::api::questions::phases::PhasesQuestion;
use crate::api::questions::stacks::StacksQuestion;
use crate::api::questions::steps::StepsQuestion;
use crate::api::questions::whatif::WhatIfQuestion;
use crate::control::Control;
use crate::error::{Error, ErrorKind, Result};
use args::{Cli, Command, NameArgs, StepDivision};
use clap::{CommandFactory, FromArgMatches};
use console::Console;
use ignored::TypedFlags;
use questions::answer;
use std::ffi::OsString;
use std::process::ExitCode;

/// The Python package has a copy, since a packaged crate cannot reach into `python/`. A test
/// compares the two.
const SKILL: &str = include_str!("SKILL.md");

/// The exit status of a command that ran to its end.
#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    /// An input or an output could not be used.
    BadInput = 1,
    Usage = 2,
    /// A rule of `diff --fail-if` tripped.
    RuleTripped = 3,
}

/// Runs the `rooftrace` command on this process's arguments.
pub fn run() -> ExitCode {
    ExitCode::from(run_with(std::env::args_os().collect()))
}

/// Runs the `rooftrace` command, and returns its exit status. The first argument is the program.
pub fn run_with(arguments: Vec<OsString>) -> u8 {
    let (cli, typed_flags) = match parse(arguments) {
        Ok(parsed) => parsed,
        // Clap reports `--help` and `--version` as errors too, with an exit code of 0.
        Err(error) => {
            // If printing fails, there is nowhere left to say so.
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::release_large_blocks();
    signals::handle();
    Control::spell_with(controls::spelling);

    let warnings = typed_flags.warnings(&cli);
    let console = Console::new(cli.common, typed_flags);
    console.warn(&warnings);

    // `rooftrace TRACE` is short for `rooftrace summary TRACE`.
    let command = cli.command.unwrap_or(Command::Summary {
        inputs: Vec::from_iter(cli.trace),
        names: NameArgs::default(),
    });
    let outcome = match command {
        // A batch spends its time waiting for the pool, which needs all its threads for the traces.
        Command::Batch(_) => dispatch(&console, command),
        _ => console.pool.install(|| dispatch(&console, command)),
    };
    let status = outcome.unwrap_or_else(|error| report_error(&console, &error));
    console.progress.finish();
    status as u8
}

fn parse(arguments: Vec<OsString>) -> std::result::Result<(Cli, TypedFlags), clap::Error> {
    let matches = args::command_for(&arguments).try_get_matches_from(arguments)?;
    Ok((Cli::from_arg_matches(&matches)?, TypedFlags::of(&matches)))
}

fn report_error(console: &Console, error: &Error) -> Status {
    let status = match error.kind() {
        // A reader such as `head` has all that it wants.
        ErrorKind::ClosedPipe => return Status::Done,
        ErrorKind::Usage => Status::Usage,
        _ => Status::BadInput,
    };
    console.tell(&format!("error: {error}"));
    status
}

fn dispatch(console: &Console, command: Command) -> Result<Status> {
    match command {
        Command::Summary { inputs, names } => questions::summary(console, &inputs, &names.name)?,
        Command::Ops(args) => {
            let question = args.question();
            answer(console, &[args.trace], question)?;
        }
        Command::Explain(args) => questions::explain(console, args)?,
        Command::Steps { trace, by } => match by {
            None => answer(console, &[trace], StepsQuestion {})?,
            Some(StepDivision::Phase) => answer(console, &[trace], PhasesQuestion {})?,
        },
        Command::Host { trace, by } => answer(console, &[trace], HostQuestion { by })?,
        Command::Gaps { trace } => answer(console, &[trace], GapsQuestion {})?,
        Command::Path { inputs } => answer(console, &inputs, PathQuestion {})?,
        Command::Whatif { inputs, scale } => {
            answer(console, &inputs, WhatIfQuestion { scales: scale })?;
        }
        Command::Comms { inputs } => answer(console, &inputs, CommsQuestion {})?,
        Command::Memory(args) => questions::memory(console, &args)?,
        Command::Stacks {
            trace,
            weight,
            modules,
        } => {
            let question = StacksQuestion {
                weight,
                modules,
                top: console.common.top,
            };
            questions::stacks(console, trace, &question)?;
        }
        Command::Skill => console.print(SKILL)?,
        Command::Devices => questions::devices(console)?,
        Command::Kernels { trace, output } => kernels::kernels(console, trace, output.as_deref())?,
        Command::Annotate(args) => files::annotate(console, &args)?,
        Command::Plot(args) => files::plot(console, &args)?,
        Command::Report(args) => files::report(console, &args)?,
        Command::Completions { shell } => print_completions(console, shell)?,

        // These three can run to their end, and still have a failure to report.
        Command::Diff(args) => return diff::diff(console, args),
        Command::Batch(args) => return batch::batch(console, args),
        Command::Merge {
            folder,
            allow_missing,
        } => return batch::merge(console, &folder, allow_missing),
    }
    Ok(Status::Done)
}

fn print_completions(console: &Console, shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rooftrace", &mut script);
    console.print(&String::from_utf8_lossy(&script))
}
