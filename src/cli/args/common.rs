//! The flags that every command takes, and the [`Options`] that they stand for.

use super::values;
use crate::api::Options;
use crate::cost::Convention;
use crate::error::Result;
use crate::model::Deployment;
use crate::parallel::Pool;
use crate::run::{Phase, Selection};
use crate::trace::{Dtype, Span};
use clap::{Args, ValueEnum};
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(Args, Debug)]
#[command(next_help_heading = "Shared options")]
pub(in crate::cli) struct Common {
    /// How to print results.
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Keep only the first N rows. JSON says what was cut, in `cut_from`.
    #[arg(long, global = true, value_name = "N")]
    pub top: Option<usize>,
    /// Use the peaks of this device (see `rooftrace devices`) or device file.
    #[arg(long, global = true, value_name = "ID|FILE")]
    pub device: Option<String>,
    /// Count FLOPs as another tool does.
    #[arg(long, global = true, default_value = "standard")]
    #[arg(value_parser = values::one_of::<Convention>())]
    pub convention: Convention,
    /// Add or override formulas from a TOML file.
    #[arg(long, global = true, value_name = "FILE")]
    pub formulas: Option<PathBuf>,
    /// Take missing shapes from another trace of the same model, or of its graphs' capture; or from
    /// a folder of them.
    #[arg(long, global = true, value_name = "PATH")]
    pub shapes_from: Option<PathBuf>,
    /// The dtype of tensors whose trace records none: NVTX names, and PyTorch 1.8.
    #[arg(long, global = true, value_parser = values::dtype)]
    pub dtype: Option<Dtype>,
    /// The number of threads [default: one for each core].
    #[arg(short, long, global = true, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Refuse a damaged or cut-off trace instead of repairing it.
    #[arg(long, global = true)]
    pub strict: bool,
    #[command(flatten)]
    pub selection: SelectionArgs,
    #[command(flatten)]
    pub serving: ServingArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Selection (keeps only the work that fits all of these)")]
pub(in crate::cli) struct SelectionArgs {
    /// Launched in this profiler step, or these.
    #[arg(long, global = true, value_name = "N|N-M", value_parser = values::number_range)]
    pub step: Option<RangeInclusive<u64>>,
    /// Launched inside these modules, by name, class or path; * matches anything.
    #[arg(long, global = true, value_name = "PATTERN")]
    pub module: Option<String>,
    /// Launched inside these ranges, or else operators or functions.
    #[arg(long, global = true, value_name = "PATTERN")]
    pub range: Option<String>,
    /// Launched in this phase.
    #[arg(long, global = true, value_name = "NAME", value_parser = values::one_of::<Phase>())]
    pub phase: Option<Phase>,
    /// On this stream.
    #[arg(long, global = true, value_name = "N")]
    pub stream: Option<u64>,
    /// Starting in this window, counted from the start of the run, such as 0-1.5ms.
    #[arg(long, global = true, value_name = "FROM-TO", value_parser = Selection::parse_window)]
    pub time: Option<Span>,
    /// On this GPU.
    #[arg(long, global = true, value_name = "N")]
    pub gpu: Option<i32>,
    /// For a job, the rank whose operators are shown [default: the straggler, or the lowest].
    #[arg(long, global = true, value_name = "N")]
    pub rank: Option<u64>,
}

impl SelectionArgs {
    fn to_selection(&self) -> Selection {
        Selection {
            steps: self.step.clone(),
            gpu: self.gpu,
            rank: self.rank,
            module: self.module.clone(),
            range: self.range.clone(),
            phase: self.phase,
            stream: self.stream,
            time: self.time,
        }
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Serving options")]
pub(in crate::cli) struct ServingArgs {
    /// Cost a transformer's kernels from its Hugging Face config.json, or the folder that holds it.
    #[arg(long, global = true, value_name = "CONFIG")]
    pub model: Option<PathBuf>,
    /// The mean context length of a request, where the trace records none.
    #[arg(long, global = true, value_name = "N")]
    pub context: Option<NonZeroU32>,
    /// The tokens of each pass, where the trace does not tell.
    #[arg(long, global = true, value_name = "N")]
    pub tokens: Option<NonZeroU32>,
    /// The requests of each pass, where the trace does not tell.
    #[arg(long, global = true, value_name = "N")]
    pub requests: Option<NonZeroU32>,
    /// How many ranks split each matmul [default: from the layers' collectives].
    #[arg(long, global = true, value_name = "N")]
    pub tensor_parallel: Option<NonZeroU32>,
    /// How many ranks split the experts [default: from the layers' collectives].
    #[arg(long, global = true, value_name = "N")]
    pub expert_parallel: Option<NonZeroU32>,
    /// The dtype of the KV cache [default: from its kernels, or the model's].
    // Only whether the cache is fp8 matters, so the parser keeps no more than that.
    #[arg(long, global = true, value_name = "DTYPE")]
    #[arg(value_parser = crate::model::is_fp8_cache)]
    pub kv_cache_dtype: Option<bool>,
}

/// How results are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(in crate::cli) enum Format {
    #[default]
    Table,
    Json,
    Csv,
    #[value(alias = "markdown")]
    Md,
}

impl Common {
    /// The library's options for these flags. This reads the files that the flags name.
    pub fn to_options(&self, pool: Pool) -> Result<Options> {
        let mut options = Options::default()
            .convention(self.convention)
            .strict(self.strict)
            .deployment(self.serving.deployment());
        options.pool = pool;
        options.read.dtype = self.dtype;
        options.selection = self.selection.to_selection();
        if let Some(device) = &self.device {
            options = options.device(device)?;
        }
        if let Some(formulas) = &self.formulas {
            options = options.formulas(formulas)?;
        }
        if let Some(model) = &self.serving.model {
            options = options.model(model)?;
        }
        // This comes last, because the other trace is read and costed with the options so far.
        if let Some(other_trace) = &self.shapes_from {
            options = options.shapes_from(other_trace)?;
        }
        Ok(options)
    }
}

impl ServingArgs {
    fn deployment(&self) -> Deployment {
        Deployment {
            tensor_parallel: self.tensor_parallel,
            expert_parallel: self.expert_parallel,
            fp8_cache: self.kv_cache_dtype,
            context: self.context,
            tokens: self.tokens,
            requests: self.requests,
        }
    }
}
