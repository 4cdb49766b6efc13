//! The command line, as clap parses it.
//!
//! The doc comments on fields and variants in this folder are the text of `--help`.

mod commands;
mod common;
mod help;
mod values;

pub(super) use commands::{
    AnnotateArgs, BatchArgs, DiffArgs, ExplainArgs, MemoryArgs, NameArgs, OpsArgs, PlotArgs,
    ReportArgs,
};
pub(super) use common::{Common, Format};
pub(super) use help::command_for;

use crate::analysis::predict::whatif::Scale;
use crate::analysis::{HostGroupBy, StackWeight};
use clap::{Parser, Subcommand, ValueEnum};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  rooftrace trace.json.gz                 the verdict, and what to fix first
  rooftrace report trace.json.gz -o out   the same as a page, with charts and tables

Exit status: 0 done, 1 an input or output could not be used, 2 wrong usage, 3 a --fail-if rule tripped.";

/// Says what a PyTorch run waits for, what to fix, and what that would save.
#[derive(Parser)]
#[command(name = "rooftrace", version, after_help = EXAMPLES)]
#[command(subcommand_negates_reqs = true, arg_required_else_help = true)]
#[command(override_usage = "rooftrace [OPTIONS] <TRACE>\n       rooftrace [OPTIONS] <COMMAND>")]
pub(super) struct Cli {
    /// A trace to summarise: plain, gzip or zstd; `-` is standard input.
    #[arg(required = true)]
    pub trace: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub common: Common,
}

fn examples(lines: &[&str]) -> String {
    format!("Examples:\n  rooftrace {}", lines.join("\n  rooftrace "))
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// The first screen: what limits the run, and the changes to make.
    #[command(after_help = examples(&[
        "summary trace.json.gz --module '*mlp' --phase backward",
        "summary a.json b.json --name eager --name compiled",
    ]))]
    Summary {
        /// A trace, or the folder of one job; `-` is standard input. Several runs get a row each.
        #[arg(required = true, value_name = "TRACE")]
        inputs: Vec<PathBuf>,
        #[command(flatten)]
        names: NameArgs,
    },
    /// Write a page, charts, tables and the annotated trace to a folder.
    #[command(after_help = examples(&[
        "report trace.json.gz -o out",
        "report job/ --step 5 -o out",
    ]))]
    Report(ReportArgs),
    /// Write the trace again for a viewer, repaired and with costs on its events.
    #[command(after_help = examples(&[
        "annotate trace.json.gz --time 10-20ms -o part.json.gz",
        "annotate job/ --ranks 0-3 --no-python -o job.json.gz",
    ]))]
    Annotate(AnnotateArgs),
    /// Draw a roofline or another chart, of one run or several.
    #[command(after_help = examples(&[
        "plot trace.json.gz -o roofline.png",
        "plot before.json after.json --chart steps --theme dark -o both.pdf",
    ]))]
    Plot(PlotArgs),
    /// Time, FLOPs, bytes and share of the roof for each operator, kernel or module.
    #[command(after_help = examples(&[
        "ops trace.json.gz --filter 'aten::*mm' --top 20",
        "ops trace.json.gz --by module --depth 3",
    ]))]
    Ops(OpsArgs),
    /// The place and the code of a fix, or the formula and roof of an operator or kernel.
    #[command(after_help = examples(&[
        "explain trace.json.gz --fix 1",
        "explain trace.json.gz my_kernel --flops 2.1e9 --bytes 48MB",
    ]))]
    Explain(ExplainArgs),
    /// Time, FLOPs and MFU of each step.
    #[command(after_help = examples(&[
        "steps trace.json.gz --format csv",
        "steps trace.json.gz --by phase",
    ]))]
    Steps {
        /// A trace, or the folder of one job; `-` is standard input.
        trace: PathBuf,
        /// Divide each step into data, forward, backward, optimizer and your own ranges.
        #[arg(long, value_enum)]
        by: Option<StepDivision>,
    },
    /// Each GPU event, with its operator, source and costs; with --top, the longest.
    #[command(after_help = examples(&[
        "kernels trace.json.gz --module Attention --top 10",
        "kernels job/ -o kernels.parquet",
    ]))]
    Kernels {
        /// A trace, or the folder of one job; `-` is standard input.
        trace: PathBuf,
        /// Write a .csv or .parquet file.
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Where the CPU's time goes, and how long the GPU waits for each place.
    #[command(after_help = examples(&[
        "host trace.json.gz",
        "host job/ --rank 3 --by cause",
    ]))]
    Host {
        /// A trace, or the folder of one job; `-` is standard input.
        trace: PathBuf,
        /// What one row stands for. A place is a function of your code or, without Python stacks,
        /// an operator.
        #[arg(long, default_value = "place", value_parser = values::one_of::<HostGroupBy>())]
        by: HostGroupBy,
    },
    /// Each gap in which the GPU is idle, with its cause, place and next kernel.
    #[command(after_help = examples(&[
        "gaps trace.json.gz --step 5",
        "gaps trace.json.gz --top 5 --format json",
    ]))]
    Gaps {
        /// A trace, or the folder of one job; `-` is standard input.
        trace: PathBuf,
    },
    /// The critical path, by cause, operator, phase and rank.
    #[command(after_help = examples(&[
        "path trace.json.gz --step 5",
        "path job/",
    ]))]
    Path {
        /// A trace, or the traces or folder of one job.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
    },
    /// How long a step would take if something took more or less time.
    #[command(after_help = examples(&[
        "whatif trace.json.gz --scale matmul=0.5 --scale RMSNorm=0.2",
        "whatif trace.json.gz --phase optimizer --scale selection=0.5",
    ]))]
    Whatif {
        /// A trace, or the traces or folder of one job.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
        /// Multiply a time by F. WHAT is compute, comm, transfer, data, host, selection, or the name
        /// of an operator, kernel, module or function. host:NAME takes only the CPU's time in it,
        /// and WHAT@RANK only one rank.
        #[arg(long, required = true, value_name = "WHAT=F")]
        scale: Vec<Scale>,
    },
    /// Folded stacks, for flame-graph tools.
    #[command(after_help = examples(&[
        "stacks trace.json.gz --weight flops > flops.folded",
        "stacks trace.json.gz --weight idle > idle.folded",
    ]))]
    Stacks {
        /// A trace, or the folder of one job; `-` is standard input.
        trace: PathBuf,
        /// What a stack's number counts: the work's time or FLOPs, the CPU's own time, or the time
        /// for which the GPU waits for the CPU.
        #[arg(long, default_value = "time", value_parser = values::one_of::<StackWeight>())]
        weight: StackWeight,
        /// Keep only the modules in each stack.
        #[arg(long)]
        modules: bool,
    },
    /// Collectives: sizes, bandwidth, overlap, waiting and the straggler.
    #[command(after_help = examples(&[
        "comms job/",
        "comms job/ --phase backward --format csv",
    ]))]
    Comms {
        /// Traces, or a folder of one job's ranks.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
    },
    /// Parameter and activation bytes by module, the peak, and what to checkpoint.
    #[command(after_help = examples(&[
        "memory trace.json.gz --depth 2",
        "memory trace.json.gz --checkpoint 20GB",
    ]))]
    Memory(MemoryArgs),
    /// What got faster and slower between two runs, and whether CI should fail.
    #[command(after_help = examples(&[
        "diff before.json.gz after.json.gz",
        "diff baseline/summary.json trace.json.gz --fail-if 'busy>+5%'",
    ]))]
    Diff(DiffArgs),
    /// Turn an archive of traces into Parquet tables and an index page.
    #[command(after_help = examples(&[
        "batch archive/ old.tar.gz -o tables",
        "batch archive/ -o tables --shard 0/8",
    ]))]
    Batch(BatchArgs),
    /// Join the shards of a batch; give it the options that they had.
    #[command(after_help = examples(&[
        "merge tables",
        "merge tables --allow-missing",
    ]))]
    Merge {
        /// The folder that the shards wrote to.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Write the tables even if shards are missing.
        #[arg(long)]
        allow_missing: bool,
    },
    /// The built-in devices and their peaks.
    #[command(after_help = examples(&[
        "devices --format csv",
        "devices --device h100-sxm",
    ]))]
    Devices,
    /// Print an Agent Skill that teaches a coding agent to use rooftrace.
    #[command(after_help = examples(&[
        "skill | less",
        "skill > .agents/skills/rooftrace/SKILL.md",
    ]))]
    Skill,
    /// Print a completion script for a shell.
    #[command(after_help = examples(&[
        "completions bash > ~/.local/share/bash-completion/completions/rooftrace",
        "completions fish > ~/.config/fish/completions/rooftrace.fish",
    ]))]
    Completions { shell: clap_complete::Shell },
}

/// What `steps --by` divides each step into.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum StepDivision {
    Phase,
}
