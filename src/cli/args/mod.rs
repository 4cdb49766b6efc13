//! The command line, as clap parses it.
//!
//! The doc comments on fields and variants in this folder are the text of `--help`.

mod commands;
mod common;
mod values;

pub(super) use commands::{
    AnnotateArgs, BatchArgs, DiffArgs, MemoryArgs, OpsArgs, PlotArgs, ReportArgs,
};
pub(super) use common::{Common, Format};

use crate::analysis::predict::whatif::Scale;
use crate::analysis::{HostGroupBy, StackWeight};
use clap::{Parser, Subcommand, ValueEnum};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  rooftrace trace.json.gz                    the verdict and what to fix first
  rooftrace report trace.json.gz -o out      a page, charts, tables and the annotated trace
  rooftrace vllm.json.gz --model Qwen3-8B/   tokens per second, and each part of a layer against its roof
  rooftrace whatif t.json --scale host=0.5   what a fix would save
  rooftrace comms job/                       bandwidth, waiting and the straggler
  rooftrace diff before.json after.json      what got faster and slower

Exit status: 0 done, 1 an input or output could not be used, 2 wrong usage, 3 a --fail-if rule tripped.";

/// Roofline analysis of PyTorch profiler traces.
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

#[derive(Subcommand)]
pub(super) enum Command {
    /// One screen: device, verdict, what to fix, coverage and warnings.
    #[command(after_help = "Example: rooftrace summary trace.json.gz --step 5 --format json")]
    Summary {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
    },
    /// Write a page, charts, tables and the annotated trace to a folder.
    #[command(
        after_help = "Examples:\n  rooftrace report trace.json.gz -o out\n  rooftrace report job/ -o out"
    )]
    Report(ReportArgs),
    /// Write the trace again, repaired, with costs and rates on its operators and kernels.
    #[command(
        after_help = "Examples:\n  rooftrace annotate trace.json.gz --step 5 -o step5.json.gz\n  rooftrace annotate job/ --ranks 0-3 --no-python -o job.json.gz"
    )]
    Annotate(AnnotateArgs),
    /// Draw a roofline or another chart. Several traces are overlaid.
    #[command(
        after_help = "Examples:\n  rooftrace plot trace.json.gz -o roofline.png\n  rooftrace plot before.json after.json --theme dark -o both.pdf\n  rooftrace plot job/ --chart waiting -o waiting.svg"
    )]
    Plot(PlotArgs),
    /// Time, FLOPs, bytes and share of roof for each operator, kernel or module.
    #[command(
        after_help = "Examples:\n  rooftrace ops trace.json.gz --top 20\n  rooftrace ops trace.json.gz --by module --depth 3"
    )]
    Ops(OpsArgs),
    /// The evidence and the change behind a fix, or the formula and roof behind a row of `ops`.
    #[command(
        after_help = "Examples:\n  rooftrace explain trace.json.gz --fix 1\n  rooftrace explain trace.json.gz aten::mm"
    )]
    Explain {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// A row's number, an operator's name, or part of a name or shape.
        #[arg(required_unless_present = "fix")]
        op: Option<String>,
        /// Explain the fix with this number on the first screen.
        #[arg(long, value_name = "N", conflicts_with_all = ["op", "top"])]
        fix: Option<usize>,
        /// Show this many of the matching rows [default: 3 in a table, else all].
        #[arg(long, value_name = "N")]
        top: Option<usize>,
    },
    /// Time, FLOPs, MFU and HFU for each step.
    #[command(after_help = "Example: rooftrace steps trace.json.gz --format csv")]
    Steps {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// Divide each step into data, forward, backward, optimizer and your own ranges.
        #[arg(long, value_enum)]
        by: Option<StepDivision>,
    },
    /// Each GPU event, with its launch, stream, step, phase, operator and costs.
    #[command(
        after_help = "Examples:\n  rooftrace kernels trace.json.gz -o kernels.parquet\n  rooftrace kernels job/ --step 5 --format csv"
    )]
    Kernels {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// Write a .csv or .parquet file.
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Where the CPU's time goes, and how long the GPU waits for each place.
    #[command(
        after_help = "Examples:\n  rooftrace host trace.json.gz\n  rooftrace host job/ --rank 3 --by cause"
    )]
    Host {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// What one row stands for. A place is a function of your code or, without Python stacks,
        /// an operator.
        #[arg(long, default_value = "place", value_parser = values::one_of::<HostGroupBy>())]
        by: HostGroupBy,
        /// Keep the first N rows [default: 20 in a table, else all].
        #[arg(long, value_name = "N")]
        top: Option<usize>,
    },
    /// Each gap in which the GPU is idle, longest first, with its cause, place and next kernel.
    #[command(after_help = "Example: rooftrace gaps trace.json.gz --step 5")]
    Gaps {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// Keep the N longest gaps [default: 20 in a table, else all].
        #[arg(long, value_name = "N")]
        top: Option<usize>,
    },
    /// What the run waited for: its critical path by cause, operator, phase and rank.
    #[command(
        after_help = "Examples:\n  rooftrace path trace.json.gz --step 5\n  rooftrace path job/"
    )]
    Path {
        /// A trace, or the traces or folder of one job.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
    },
    /// How long the run would take if some things took more or less time.
    #[command(
        after_help = "Examples:\n  rooftrace whatif trace.json.gz --scale matmul=0.5 --scale data=0\n  rooftrace whatif job/ --scale host@3=0.7"
    )]
    Whatif {
        /// A trace, or the traces or folder of one job.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
        /// Multiply the time of a family, an operator or pattern, comm, transfer, data or host;
        /// WHAT@RANK on one rank.
        #[arg(long, required = true, value_name = "WHAT=F")]
        scale: Vec<Scale>,
    },
    /// Folded stacks, for flame-graph tools.
    #[command(after_help = "Example: rooftrace stacks trace.json.gz --weight flops > flops.folded")]
    Stacks {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// What a stack's number counts.
        #[arg(long, value_enum, default_value_t = StackWeight::Time)]
        weight: StackWeight,
        /// Keep only the modules in each stack.
        #[arg(long)]
        modules: bool,
    },
    /// Collectives: sizes, bandwidth, overlap, waiting and the straggler.
    #[command(after_help = "Example: rooftrace comms job/")]
    Comms {
        /// Traces, or a folder of one job's ranks.
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
    },
    /// Parameter and activation bytes by module, the peak, and what to checkpoint.
    #[command(after_help = "Example: rooftrace memory trace.json.gz --checkpoint 20GB")]
    Memory(MemoryArgs),
    /// What got faster, slower, appeared and vanished between two runs.
    #[command(
        after_help = "Example: rooftrace diff baseline/summary.json trace.json.gz --fail-if 'busy>+5%' --fail-if 'mfu<-2%'"
    )]
    Diff(DiffArgs),
    /// Turn an archive of traces into Parquet tables and an index page.
    #[command(
        after_help = "Examples:\n  rooftrace batch archive/ old.tar.gz -o tables\n  rooftrace batch archive/ -o tables --shard 0/8"
    )]
    Batch(BatchArgs),
    /// Join the shards of a batch.
    #[command(after_help = "Example: rooftrace merge tables")]
    Merge {
        /// The folder that the shards wrote to.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Write the tables even if shards are missing.
        #[arg(long)]
        allow_missing: bool,
    },
    /// The built-in devices and their peaks; with --device, that one.
    Devices,
    /// Print a completion script for a shell.
    #[command(
        after_help = "Example: rooftrace completions bash > ~/.local/share/bash-completion/completions/rooftrace"
    )]
    Completions { shell: clap_complete::Shell },
}

/// What `steps --by` divides each step into.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum StepDivision {
    Phase,
}
