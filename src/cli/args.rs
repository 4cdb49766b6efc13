//! The command line.

use super::values;
use crate::analysis::diff::Rule;
use crate::analysis::predict::whatif::Scale;
use crate::analysis::{GroupBy, Query, SortKey, StackWeight};
use crate::batch::Shard;
use crate::cost::Convention;
use crate::output::chart::{ChartKind, Theme};
use crate::trace::Dtype;
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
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
#[command(name = "rooftrace", version, after_help = EXAMPLES, subcommand_negates_reqs = true, arg_required_else_help = true)]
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

#[derive(Args, Debug)]
#[command(next_help_heading = "Common options")]
pub(super) struct Common {
    /// How to print results.
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Use the peaks of this device (see `rooftrace devices`) or device file.
    #[arg(long, global = true, value_name = "ID|FILE")]
    pub device: Option<String>,
    /// Count FLOPs as another tool does.
    #[arg(long, global = true, default_value = "standard", value_parser = values::one_of::<Convention>())]
    pub convention: Convention,
    /// Add or override formulas from a TOML file.
    #[arg(long, global = true, value_name = "FILE")]
    pub formulas: Option<PathBuf>,
    /// Take missing shapes from another trace of the same model, or of its graphs' capture; or from a folder of them.
    #[arg(
        long = "shapes-from",
        visible_alias = "capture",
        global = true,
        value_name = "PATH"
    )]
    pub shapes_from: Option<PathBuf>,
    /// Keep only the work launched in this profiler step, or these.
    #[arg(long, global = true, value_name = "N|N-M", value_parser = values::steps)]
    pub step: Option<RangeInclusive<u64>>,
    /// Keep only the work of this GPU.
    #[arg(long, global = true, value_name = "N")]
    pub gpu: Option<i32>,
    /// For a job, the rank whose operators are shown [default: the straggler, or the lowest].
    #[arg(long, global = true, value_name = "N")]
    pub rank: Option<u64>,
    /// The dtype of tensors whose trace records none: NVTX names, and PyTorch 1.8.
    #[arg(long, global = true, value_parser = values::dtype)]
    pub dtype: Option<Dtype>,
    /// The number of threads [default: one for each core].
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Refuse a damaged or cut-off trace instead of repairing it.
    #[arg(long, global = true)]
    pub strict: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Serving options")]
pub(super) struct ModelArgs {
    /// Cost a transformer's kernels from its Hugging Face config.json, or the folder that holds it.
    #[arg(long, global = true, value_name = "CONFIG")]
    pub model: Option<PathBuf>,
    /// The mean context length of a request, where the trace records none.
    #[arg(long, global = true, value_name = "N")]
    pub context: Option<NonZeroU32>,
    /// The tokens of each pass, where the trace does not tell.
    #[arg(long, global = true, hide_short_help = true, value_name = "N")]
    pub tokens: Option<NonZeroU32>,
    /// The requests of each pass, where the trace does not tell.
    #[arg(long, global = true, hide_short_help = true, value_name = "N")]
    pub requests: Option<NonZeroU32>,
    /// How many ranks split each product [default: from the layers' collectives].
    #[arg(long, global = true, hide_short_help = true, value_name = "N")]
    pub tensor_parallel: Option<NonZeroU32>,
    /// How many ranks split the experts [default: from the layers' collectives].
    #[arg(long, global = true, hide_short_help = true, value_name = "N")]
    pub expert_parallel: Option<NonZeroU32>,
    /// The dtype of the KV cache [default: from its kernels, or the model's].
    #[arg(long, global = true, hide_short_help = true, value_name = "DTYPE", value_parser = crate::model::is_fp8_cache)]
    pub kv_cache_dtype: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Json,
    Csv,
    #[value(alias = "markdown")]
    Md,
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
    /// The formula, inputs, assumptions and roof behind a row of `ops`.
    #[command(after_help = "Example: rooftrace explain trace.json.gz aten::mm")]
    Explain {
        /// Plain, gzip or zstd; `-` is standard input.
        trace: PathBuf,
        /// A row's number, an operator's name, or part of a name or shape.
        op: String,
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
        #[arg(long, value_parser = ["phase"])]
        by: Option<String>,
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
        /// Multiply the time of a family, an operator or pattern, comm, transfer, data or host; WHAT@RANK on one rank.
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

#[derive(Args)]
pub(super) struct AnnotateArgs {
    /// Plain, gzip or zstd; `-` is standard input. The ranks in a folder go on one timeline.
    pub trace: PathBuf,
    /// A .json, .json.gz or .json.zst file; `-` is standard output.
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Of a folder, write only these ranks.
    #[arg(long, value_name = "N,N-M", value_delimiter = ',', value_parser = values::steps, conflicts_with = "rank")]
    pub ranks: Vec<RangeInclusive<u64>>,
    /// Leave out Python frames, so that a large trace fits a viewer.
    #[arg(long)]
    pub no_python: bool,
}

#[derive(Args)]
pub(super) struct RowArgs {
    /// What one row stands for. `module` is a tree; `class` folds it; `layer` is the median layer, kernel by kernel.
    #[arg(long, default_value = "shape", value_parser = values::one_of::<GroupBy>())]
    pub by: GroupBy,
    /// Keep rows whose name, label, shapes or family contain this, in any letter case.
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Keep the first N rows.
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
}

impl RowArgs {
    pub fn query(&self) -> Query {
        Query {
            by: self.by,
            filter: self.filter.clone(),
            top: self.top,
            ..Query::default()
        }
    }
}

#[derive(Args)]
pub(super) struct OpsArgs {
    /// Plain, gzip or zstd; `-` is standard input.
    pub trace: PathBuf,
    #[command(flatten)]
    pub rows: RowArgs,
    /// Sort by this: largest first, but names and share of roof from the lowest [default: time].
    #[arg(long, value_enum)]
    pub sort: Option<SortKey>,
    /// With --by module, show this many levels.
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Chart options")]
pub(super) struct StyleArgs {
    /// Use this title.
    #[arg(long)]
    pub title: Option<String>,
    /// `slide` (16:9), `paper` (4:3), or pixels such as 1600x900.
    #[arg(long, default_value = "slide", value_parser = values::size)]
    pub size: (u32, u32),
    /// The background.
    #[arg(long, value_enum, default_value_t)]
    pub theme: Theme,
    /// Name this many operators.
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub labels: usize,
}

#[derive(Args)]
pub(super) struct PlotArgs {
    /// A trace, or a folder of one job's ranks. The roofline, steps and operators charts compare several.
    #[arg(required = true, value_name = "TRACE")]
    pub inputs: Vec<PathBuf>,
    /// A .svg, .png or .pdf file.
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Which chart.
    #[arg(long, default_value = "roofline", value_parser = values::one_of::<ChartKind>())]
    pub chart: ChartKind,
    #[command(flatten)]
    pub rows: RowArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub(super) struct ReportArgs {
    /// A trace, or the ranks of one job, or a folder of them.
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The folder to write to.
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// The report's heading [default: the input's name].
    #[arg(long)]
    pub title: Option<String>,
}

#[derive(Args)]
#[command(override_usage = "rooftrace memory [OPTIONS] <TRACE>")]
pub(super) struct MemoryArgs {
    /// Plain, gzip or zstd; `-` is standard input.
    #[arg(required_unless_present = "checkpoint")]
    pub trace: Option<PathBuf>,
    /// Plan activation checkpointing: for the lowest peak, or the least time within a budget for activations.
    #[arg(long, value_name = "BUDGET")]
    pub checkpoint: Option<Option<PathBuf>>,
    /// Show this many levels of modules [default: 3 in a table, else all].
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
}

#[derive(Args)]
pub(super) struct DiffArgs {
    /// A trace, or a saved summary.json.
    pub base: PathBuf,
    /// A trace, or a saved summary.json.
    pub new: PathBuf,
    /// Exit 3 if span, busy, exposed_comm, idle, mfu, tokens_per_s, peak_memory, op:NAME or phase:NAME changes by more
    /// than a percentage of BASE's, or passes a limit such as 50ms. A phase takes the longer of its host and GPU time.
    #[arg(long, value_name = "RULE")]
    pub fail_if: Vec<Rule>,
    /// Keep the N largest changes [default: 20 in a table, else all].
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Also write the comparison as a page, to this .html file.
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct BatchArgs {
    /// Files, folders, quoted patterns, and tar or zip archives.
    #[arg(required_unless_present = "list", value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// Also take the inputs in this file, one to a line; `-` is standard input.
    #[arg(long, value_name = "FILE")]
    pub list: Option<PathBuf>,
    /// The folder to write to. A rerun skips what is done.
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Do part I of N, counted from 0 [default: from Slurm's job array, or all].
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Also write a report for each trace.
    #[arg(long)]
    pub report: bool,
    /// Also write each trace annotated.
    #[arg(long)]
    pub annotate: bool,
    /// Start no trace that would take the estimated memory in use past this.
    #[arg(long, value_name = "BYTES", default_value = "4GB", value_parser = values::bytes)]
    pub memory: u64,
}
