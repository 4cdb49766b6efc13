//! Arguments, progress and exit codes. The only code that prints.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod archives;
mod args;
mod compare;
mod console;
mod controls;
mod files;
mod ignored;
mod kernels;
mod signals;
mod tables;
mod values;

use crate::control::Control;
use crate::error::{ErrorKind, Result};
use args::{Cli, Command};
use clap::{CommandFactory, FromArgMatches};
use console::Console;
use ignored::TypedFlags;
use std::ffi::OsString;
use std::process::ExitCode;

/// How a command that ran to its end went.
#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    BadInput = 1,
    Usage = 2,
    RuleTripped = 3,
}

/// Runs the `rooftrace` command on this process's arguments.
pub fn run() -> ExitCode {
    ExitCode::from(run_with(std::env::args_os().collect()))
}

/// The same on these, of which the first is the program. Gives the exit status.
pub fn run_with(arguments: Vec<OsString>) -> u8 {
    let parsed = Cli::command().try_get_matches_from(&arguments);
    let (cli, matches) =
        match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
            Ok(parsed) => parsed,
            // Help and the version end here too.
            Err(error) => {
                let _ = error.print();
                return error.exit_code() as u8;
            }
        };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::release_large_blocks();
    signals::handle();
    Control::spell_with(controls::spelling);
    let typed = TypedFlags::of(&matches);
    let warnings = typed.warnings(&cli, &arguments);
    let console = Console::new(cli.common, typed);
    console.warn_of(&warnings);
    let command = cli.command.unwrap_or(Command::Summary {
        trace: cli.trace.unwrap_or_default(),
    });
    let outcome = match command {
        // It spends its time waiting for the pool, which must keep all of its threads for the traces.
        Command::Batch(_) => dispatch(&console, command),
        _ => console.pool.install(|| dispatch(&console, command)),
    };
    let status = outcome.unwrap_or_else(|error| {
        let status = match error.kind() {
            ErrorKind::ClosedPipe => return Status::Done,
            ErrorKind::Usage => Status::Usage,
            _ => Status::BadInput,
        };
        console.tell(&format!("error: {error}"));
        status
    });
    console.end_progress();
    status as u8
}

fn dispatch(console: &Console, command: Command) -> Result<Status> {
    match command {
        Command::Summary { trace } => tables::summary(console, &trace),
        Command::Ops(args) => tables::ops(console, &args),
        Command::Explain { trace, op, top } => tables::explain(console, &trace, &op, top),
        Command::Steps { trace, by: None } => tables::steps(console, &trace),
        Command::Steps { trace, by: Some(_) } => tables::phases(console, &trace),
        Command::Kernels { trace, output } => kernels::kernels(console, &trace, output.as_deref()),
        Command::Path { inputs } => tables::path(console, &inputs),
        Command::Whatif { inputs, scale } => tables::whatif(console, &inputs, &scale),
        Command::Stacks {
            trace,
            weight,
            modules,
        } => tables::stacks(console, &trace, weight, modules),
        Command::Comms { inputs } => tables::comms(console, &inputs),
        Command::Memory(args) => tables::memory(console, args),
        Command::Devices => tables::devices(console),
        Command::Annotate(args) => files::annotate(console, &args),
        Command::Plot(args) => files::plot(console, &args),
        Command::Report(args) => files::report(console, &args),
        Command::Diff(args) => return compare::diff(console, &args),
        Command::Batch(args) => return archives::batch(console, args),
        Command::Merge {
            folder,
            allow_missing,
        } => return archives::merge(console, &folder, allow_missing),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rooftrace", &mut script);
            console.print(&String::from_utf8_lossy(&script))
        }
    }
    .map(|()| Status::Done)
}
