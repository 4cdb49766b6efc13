//! Says which of the arguments have no effect.

use super::args::{Cli, Command, PlotArgs};
use crate::analysis::GroupBy;
use crate::output::chart::{ChartKind, LEAST_BARS};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use std::ffi::OsString;

const COUNTING: &[&str] = &["convention", "formulas", "shapes_from", "model"];
const DEPLOYMENT: &[&str] = &[
    "context",
    "tokens",
    "requests",
    "tensor_parallel",
    "expert_parallel",
    "kv_cache_dtype",
];
const READING: &[&str] = &["step", "gpu", "rank", "dtype", "strict"];

/// The ids of the flags that the user typed, as opposed to defaults.
pub(super) struct TypedFlags(Vec<String>);

impl TypedFlags {
    pub fn of(matches: &ArgMatches) -> Self {
        let matches = matches.subcommand().map_or(matches, |(_, inner)| inner);
        let ids = matches.ids().map(clap::Id::as_str);
        Self(
            ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine))
                .map(str::to_owned)
                .collect(),
        )
    }

    /// A warning for each of `flags` that was typed.
    pub fn without_effect(&self, flags: &[&str], why: &str) -> Vec<String> {
        let typed = flags
            .iter()
            .filter(|flag| self.0.iter().any(|typed| typed == *flag));
        typed
            .map(|flag| format!("--{} has no effect: {why}", flag.replace('_', "-")))
            .collect()
    }

    /// The warnings that need no look at the inputs.
    pub fn warnings(&self, cli: &Cli, arguments: &[OsString]) -> Vec<String> {
        let unused = if cli.common.model.model.is_none() {
            DEPLOYMENT
        } else {
            &[]
        };
        let without_model =
            self.without_effect(unused, "it describes the model that --model names");
        let Some(command) = &cli.command else {
            return without_model;
        };
        let stray = cli.trace.iter().map(|trace| {
            format!(
                "{} is ignored, since it comes before the command; give inputs after it",
                trace.display()
            )
        });
        let useless = useless_flags(command)
            .into_iter()
            .flat_map(|(flags, why)| self.without_effect(&flags, why));
        stray
            .chain(repeated_flags(arguments))
            .chain(useless)
            .chain(without_model)
            .collect()
    }
}

/// A common option may stand both before and after the command.
fn repeated_flags(arguments: &[OsString]) -> Vec<String> {
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| argument.to_string_lossy())
        .collect();
    let times = |option: &clap::Arg| {
        let is_it = |argument: &str| match argument.strip_prefix("--") {
            Some(long) => long.split('=').next() == option.get_long(),
            None => option
                .get_short()
                .is_some_and(|short| argument.starts_with(&format!("-{short}"))),
        };
        arguments
            .iter()
            .take_while(|argument| *argument != "--")
            .filter(|argument| is_it(argument))
            .count()
    };
    let command = Cli::command();
    let repeated = command
        .get_arguments()
        .filter(|option| option.get_action().takes_values() && times(option) > 1);
    repeated
        .filter_map(clap::Arg::get_long)
        .map(|flag| format!("--{flag} is given twice; the last counts"))
        .collect()
}

fn useless_flags(command: &Command) -> Vec<(Vec<&'static str>, &'static str)> {
    let writes_files = (
        vec!["format"],
        "this command writes files, and prints no result",
    );
    match command {
        Command::Annotate { .. }
        | Command::Batch(_)
        | Command::Kernels {
            output: Some(_), ..
        } => vec![writes_files],
        Command::Plot(args) => [writes_files]
            .into_iter()
            .chain(useless_in_chart(args))
            .collect(),
        Command::Ops(args) if args.rows.by != GroupBy::Module => {
            vec![(vec!["depth"], "only the rows of --by module have levels")]
        }
        Command::Stacks { .. } => vec![
            (
                vec!["format"],
                "folded stacks have one format; `ops --by module` has the others",
            ),
            (vec!["device"], "stacks use no roof"),
        ],
        Command::Comms { .. } => vec![(COUNTING.to_vec(), "collectives have no FLOPs")],
        Command::Memory { .. } => vec![(vec!["device"], "memory use needs no roof")],
        Command::Merge { .. } => vec![
            writes_files,
            (
                [COUNTING, READING, &["device"]].concat(),
                "merge reads no trace; give it to each shard of `batch`",
            ),
        ],
        Command::Devices => vec![([COUNTING, READING].concat(), "this command reads no trace")],
        Command::Completions { .. } => {
            vec![(
                [COUNTING, READING, &["device", "format"]].concat(),
                "this command only prints a script",
            )]
        }
        _ => Vec::new(),
    }
}

fn useless_in_chart(args: &PlotArgs) -> Vec<(Vec<&'static str>, &'static str)> {
    let no_operators = (
        vec!["by", "filter", "top", "labels"],
        "this chart shows no operators",
    );
    match args.chart {
        ChartKind::Steps | ChartKind::Memory | ChartKind::Families | ChartKind::Timeline => {
            vec![no_operators]
        }
        ChartKind::Bandwidth | ChartKind::Waiting => {
            vec![
                no_operators,
                (COUNTING.to_vec(), "collectives have no FLOPs"),
            ]
        }
        ChartKind::Operators if args.style.labels < LEAST_BARS => {
            vec![(
                vec!["labels"],
                "this chart names every bar; use --top for fewer",
            )]
        }
        ChartKind::Roofline | ChartKind::Operators => Vec::new(),
    }
}
