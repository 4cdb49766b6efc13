//! The arguments of the commands that have more than two or three.

use super::values;
use crate::analysis::diff::{DiffGroupBy, Rule};
use crate::analysis::ops::given_cost::GivenCost;
use crate::analysis::{GroupBy, Query, SortKey};
use crate::api::questions::memory::CheckpointGoal;
use crate::api::questions::ops::OpsQuestion;
use crate::batch::Shard;
use crate::error::{Error, Result};
use crate::output::chart::{ChartKind, Style, Theme};
use clap::Args;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(in crate::cli) struct AnnotateArgs {
    /// Plain, gzip or zstd; `-` is standard input. The ranks in a folder go on one timeline.
    pub trace: PathBuf,
    /// A .json, .json.gz or .json.zst file; `-` is standard output.
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Of a folder, write only these ranks.
    #[arg(
        long,
        value_name = "N,N-M",
        value_delimiter = ',',
        conflicts_with = "rank"
    )]
    #[arg(value_parser = values::number_range)]
    pub ranks: Vec<RangeInclusive<u64>>,
    /// Leave out Python frames, so that a large trace fits a viewer.
    #[arg(long)]
    pub no_python: bool,
}

// `ops` and `plot` share these. A doc comment here would become their description in `--help`.
#[derive(Args)]
pub(in crate::cli) struct RowArgs {
    /// What one row stands for. `module` is a tree; `class` folds it; `layer` is the median layer,
    /// kernel by kernel.
    #[arg(long, default_value = "shape", value_parser = values::one_of::<GroupBy>())]
    pub by: GroupBy,
    /// Keep the rows with this in their name or shapes, or else the calls of what it names, such as
    /// a module or a kernel; * matches anything.
    #[arg(long, value_name = "PATTERN")]
    pub filter: Option<String>,
}

impl RowArgs {
    /// The rows that a chart is to show.
    pub fn query(&self, top: Option<usize>) -> Query {
        Query {
            by: self.by,
            filter: self.filter.clone(),
            top,
            ..Query::default()
        }
    }
}

#[derive(Args)]
pub(in crate::cli) struct OpsArgs {
    /// A trace, or the folder of one job; `-` is standard input.
    pub trace: PathBuf,
    #[command(flatten)]
    pub rows: RowArgs,
    /// Sort by this, largest first. `gap` is the time above the roof's; `roof` and `name` begin with
    /// the lowest.
    #[arg(long, value_parser = values::one_of::<SortKey>())]
    pub sort: Option<SortKey>,
    /// With --by module, show this many levels.
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
}

impl OpsArgs {
    pub fn question(&self) -> OpsQuestion {
        OpsQuestion {
            by: self.rows.by,
            filter: self.rows.filter.clone(),
            sort: self.sort,
            depth: self.depth,
        }
    }
}

#[derive(Args)]
pub(in crate::cli) struct ExplainArgs {
    /// A trace, or the folder of one job; `-` is standard input.
    pub trace: PathBuf,
    /// A row's number in `ops`, or any name: of an operator, a kernel or a module.
    #[arg(required_unless_present = "fix", value_name = "NAME")]
    pub op: Option<String>,
    /// Explain the fix with this number on the first screen.
    #[arg(long, value_name = "N", conflicts_with_all = ["op", "flops", "bytes"])]
    pub fix: Option<usize>,
    /// The FLOPs of one call of your kernel, such as 2.1e9 or '2*4096*4096*1024'. --dtype names
    /// their peak.
    #[arg(long, value_name = "N", value_parser = GivenCost::parse_count)]
    pub flops: Option<u64>,
    /// The bytes that one call of your kernel reads and writes, such as 48MB.
    #[arg(long, value_name = "N", value_parser = GivenCost::parse_count)]
    pub bytes: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Chart options")]
pub(in crate::cli) struct StyleArgs {
    /// Use this title.
    #[arg(long)]
    pub title: Option<String>,
    /// `slide` (16:9), `paper` (4:3), or pixels such as 1600x900.
    #[arg(long, default_value = "slide", value_parser = Style::parse_size)]
    pub size: (u32, u32),
    /// The background.
    #[arg(long, default_value = "light", value_parser = values::one_of::<Theme>())]
    pub theme: Theme,
    /// Name this many operators.
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub labels: usize,
}

impl StyleArgs {
    pub fn to_style(&self) -> Style {
        Style {
            title: self.title.clone(),
            size: self.size,
            theme: self.theme,
            labels: self.labels,
            ..Style::default()
        }
    }
}

#[derive(Args, Default)]
pub(in crate::cli) struct NameArgs {
    /// What to call a run that is compared. Give one for each run, in their order.
    #[arg(long, value_name = "NAME")]
    pub name: Vec<String>,
}

#[derive(Args)]
pub(in crate::cli) struct PlotArgs {
    /// A trace, or a folder of one job's ranks. Several runs are compared.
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
    pub names: NameArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub(in crate::cli) struct ReportArgs {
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
pub(in crate::cli) struct MemoryArgs {
    /// A trace, or the folder of one job; `-` is standard input.
    #[arg(required_unless_present = "checkpoint")]
    pub trace: Option<PathBuf>,
    /// Plan activation checkpointing: for the lowest peak, or the least time within a budget for
    /// activations.
    #[arg(long, value_name = "BUDGET")]
    pub checkpoint: Option<Option<PathBuf>>,
    /// Show this many levels of modules [default: 3 in a table, else all].
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
}

impl MemoryArgs {
    /// Sorts out which word is the trace and which is the budget. The budget is optional, so in
    /// `memory --checkpoint trace.json` clap takes the trace for the value of the flag.
    pub fn trace_and_goal(&self) -> Result<(&Path, Option<CheckpointGoal>)> {
        let Some(trace) = &self.trace else {
            if let Some(Some(word)) = &self.checkpoint
                && (word.exists() || budget(word).is_err())
            {
                return Ok((word, Some(CheckpointGoal::LowestPeak)));
            }
            return Err(Error::usage(
                "no trace is given; try `rooftrace memory trace.json.gz --checkpoint 20GB`",
            ));
        };
        let goal = match &self.checkpoint {
            None => None,
            Some(None) => Some(CheckpointGoal::LowestPeak),
            Some(Some(word)) => Some(CheckpointGoal::Budget(budget(word)?)),
        };
        Ok((trace, goal))
    }
}

/// Parses the value of `--checkpoint` as a number of bytes.
fn budget(word: &Path) -> Result<u64> {
    let word = word.to_string_lossy();
    values::bytes(&word).map_err(|advice| {
        Error::usage(format!("invalid value '{word}' for --checkpoint: {advice}"))
    })
}

#[derive(Args)]
pub(in crate::cli) struct DiffArgs {
    /// A trace, or a saved summary.json.
    pub base: PathBuf,
    /// A trace, or a saved summary.json.
    pub new: PathBuf,
    /// Exit 3 if span, busy, exposed_comm, idle, mfu, tokens_per_s, peak_memory, op:NAME or
    /// phase:NAME changes by more than a percentage of BASE's, or passes a limit such as 50ms. A
    /// phase takes the longer of its host and GPU time.
    #[arg(long, value_name = "RULE")]
    pub fail_if: Vec<Rule>,
    /// What one row stands for.
    #[arg(long, default_value = "operator", value_parser = values::one_of::<DiffGroupBy>())]
    pub by: DiffGroupBy,
    #[command(flatten)]
    pub names: NameArgs,
    /// Also write the comparison as a page, to this .html file.
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub(in crate::cli) struct BatchArgs {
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
