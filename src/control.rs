//! The options and questions that a message can point to.
//!
//! Advice such as "try --device" is wrong in Python, where there are no flags. So a message holds a
//! [`Control`], and each front end spells it in its own way:
//!
//! ```text
//! format!("try {}", Control::Device)     the command:      try --device
//!                                        Rust and Python:  try the `device` option
//! ```

use std::fmt;
use std::sync::OnceLock;

/// An option or a question. `cli/controls.rs` has the flag or command behind each.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Device,
    /// The device option, with both of the forms that its value can take.
    DeviceIdOrFile,
    Formulas,
    ShapesFrom,
    Model,
    Context,
    Tokens,
    TensorParallel,
    ExpertParallel,
    Requests,
    /// The option that selects steps.
    Steps,
    Range,
    Gpu,
    Rank,
    Dtype,
    Strict,
    Top,
    #[cfg(feature = "charts")]
    Size,
    Json,
    Shard,
    AllowMissing,
    Annotate,
    Batch,
    Comms,
    Devices,
    Diff,
    Explain,
    Ops,
    OpsByPhase,
    Host,
    OpsByName,
    /// The question that lists the steps.
    StepTable,
}

type Spelling = fn(Control) -> &'static str;

/// The command's spelling, once the command has set it.
static SPELLING: OnceLock<Spelling> = OnceLock::new();

impl Control {
    /// Sets the spelling for the rest of the process, which has only one front end.
    pub fn spell_with(spelling: Spelling) {
        SPELLING.get_or_init(|| spelling);
    }

    /// The spelling for Rust and Python, whose options have the same names.
    fn in_library(self) -> &'static str {
        match self {
            Self::Device | Self::DeviceIdOrFile => "the `device` option",
            Self::Formulas => "the `formulas` option",
            Self::ShapesFrom => "the `shapes_from` option",
            Self::Model => "the `model` option",
            Self::Context => "the `context` option",
            Self::Tokens => "the `tokens` option",
            Self::TensorParallel => "the `tensor_parallel` option",
            Self::ExpertParallel => "the `expert_parallel` option",
            Self::Requests => "the `requests` option",
            Self::Steps => "the `steps` option",
            Self::Range => "`select`'s `range`",
            Self::Gpu => "`select`'s `gpu`",
            Self::Rank => "`select`'s `rank`",
            Self::Dtype => "the `dtype` option",
            Self::Strict => "the `strict` option",
            #[cfg(feature = "charts")]
            Self::Size => "size",
            Self::Json => "the JSON",
            Self::Top => "the table itself",
            Self::Shard => "shard",
            Self::AllowMissing => "`allow_missing`",
            Self::Annotate => "`annotate`",
            Self::Batch => "a batch",
            Self::Comms => "`comms`",
            Self::Devices => "the list that the command's `devices` prints",
            Self::Diff => "`diff`",
            Self::Explain => "`explain`",
            Self::Host => "`host`",
            Self::OpsByPhase => "`ops` by phase",
            Self::Ops => "`ops`",
            Self::OpsByName => "`ops` by name",
            Self::StepTable => "`steps`",
        }
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SPELLING.get() {
            Some(spelling) => f.write_str(spelling(*self)),
            None => f.write_str(self.in_library()),
        }
    }
}
