//! Warns of arguments that have no effect.
//!
//! The common flags are accepted by every command, so `rooftrace comms job/ --convention pytorch`
//! parses. It gets the warning "--convention has no effect: collectives have no FLOPs". Flags are
//! named here by clap's ids, which are the names of their fields in `args`.

use super::args::{Cli, Command, PlotArgs};
use crate::analysis::GroupBy;
use crate::output::chart::{ChartKind, MIN_BARS};
use clap::ArgMatches;
use clap::parser::ValueSource;

/// The flags that change how FLOPs and bytes are counted.
const COSTING_FLAGS: &[&str] = &["convention", "formulas", "shapes_from", "model"];

/// The flags that say how the model of `--model` was run.
const DEPLOYMENT_FLAGS: &[&str] = &[
    "context",
    "tokens",
    "requests",
    "tensor_parallel",
    "expert_parallel",
    "kv_cache_dtype",
];

/// The flags that change how a trace is read, and what is selected of it.
const READING_FLAGS: &[&str] = &[
    "step", "module", "range", "phase", "stream", "time", "gpu", "rank", "dtype", "strict",
];

/// The ids of the flags that the user typed, as opposed to those that have their defaults.
pub(super) struct TypedFlags(Vec<String>);

impl TypedFlags {
    pub fn of(matches: &ArgMatches) -> Self {
        // A command's matches also hold the common flags that were typed before it.
        let matches = match matches.subcommand() {
            Some((_, command_matches)) => command_matches,
            None => matches,
        };
        let typed_ids = matches
            .ids()
            .filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine))
            .map(ToString::to_string);
        Self(typed_ids.collect())
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|typed| typed == flag)
    }

    /// A warning for each of `flags` that was typed.
    pub fn without_effect(&self, flags: &[&str], why: &str) -> Vec<String> {
        flags
            .iter()
            .filter(|flag| self.has(flag))
            .map(|flag| format!("--{} has no effect: {why}", flag.replace('_', "-")))
            .collect()
    }

    /// The warnings that need no look at the inputs.
    pub fn warnings(&self, cli: &Cli) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(command) = &cli.command {
            if let Some(trace) = &cli.trace {
                warnings.push(format!(
                    "{} is ignored, since it comes before the command; give inputs after it",
                    trace.display()
                ));
            }
            for unused in unused_by_command(command) {
                warnings.extend(self.without_effect(&unused.flags, unused.why));
            }
        }
        if cli.common.serving.model.is_none() {
            let why = "it describes the model that --model names";
            warnings.extend(self.without_effect(DEPLOYMENT_FLAGS, why));
        }
        warnings
    }
}

/// Flags that a command has no use for, and the reason.
struct Unused {
    flags: Vec<&'static str>,
    why: &'static str,
}

impl Unused {
    fn new(flags: &[&'static str], why: &'static str) -> Self {
        let flags = flags.to_vec();
        Self { flags, why }
    }

    fn format_of_files() -> Self {
        Self::new(
            &["format"],
            "this command writes files, and prints no result",
        )
    }

    fn costs_of_collectives() -> Self {
        Self::new(COSTING_FLAGS, "collectives have no FLOPs")
    }

    fn rows_of_chart() -> Self {
        Self::new(
            &["by", "filter", "top", "labels"],
            "this chart shows no operators",
        )
    }
}

fn unused_by_command(command: &Command) -> Vec<Unused> {
    match command {
        Command::Annotate(_) | Command::Batch(_) | Command::Merge { .. } => {
            vec![
                Unused::format_of_files(),
                Unused::new(&["top"], "this command writes all rows"),
            ]
        }
        Command::Whatif { .. } => vec![Unused::new(&["top"], "a prediction has only one row")],
        Command::Report(_) => vec![Unused::new(&["top"], "a report chooses its own rows")],
        Command::Kernels { output, .. } if output.is_some() => vec![Unused::format_of_files()],
        Command::Plot(args) => {
            let mut unused = vec![Unused::format_of_files()];
            unused.append(&mut unused_by_chart(args));
            unused
        }
        Command::Ops(args) if args.rows.by != GroupBy::Module => {
            vec![Unused::new(
                &["depth"],
                "only the rows of --by module have levels",
            )]
        }
        Command::Stacks { .. } => vec![
            Unused::new(
                &["format"],
                "folded stacks have one format; `ops --by module` has the others",
            ),
            Unused::new(&["device"], "stacks use no roof"),
        ],
        Command::Host { .. } | Command::Gaps { .. } => {
            let flags = [COSTING_FLAGS, &["device"]].concat();
            vec![Unused::new(
                &flags,
                "this command shows times, and no costs",
            )]
        }
        Command::Comms { .. } => vec![Unused::costs_of_collectives()],
        Command::Memory(_) => vec![Unused::new(&["device"], "memory use needs no roof")],
        Command::Devices => {
            let flags = [COSTING_FLAGS, READING_FLAGS].concat();
            vec![Unused::new(&flags, "this command reads no trace")]
        }
        Command::Completions { .. } | Command::Skill => {
            let flags = [COSTING_FLAGS, READING_FLAGS, &["device", "format", "top"]].concat();
            vec![Unused::new(&flags, "this command only prints a file")]
        }
        _ => Vec::new(),
    }
}

fn unused_by_chart(args: &PlotArgs) -> Vec<Unused> {
    match args.chart {
        ChartKind::Steps | ChartKind::Memory | ChartKind::Families | ChartKind::Timeline => {
            vec![Unused::rows_of_chart()]
        }
        ChartKind::Bandwidth | ChartKind::Waiting => {
            vec![Unused::rows_of_chart(), Unused::costs_of_collectives()]
        }
        ChartKind::Operators if args.style.labels < MIN_BARS => {
            vec![Unused::new(
                &["labels"],
                "this chart names every bar; use --top for fewer",
            )]
        }
        ChartKind::Roofline | ChartKind::Operators => Vec::new(),
    }
}
