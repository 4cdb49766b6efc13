//! The options and questions that a message can point to. Each front end has its own names for them.

use std::fmt;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Device,
    DeviceIdOrFile,
    Formulas,
    ShapesFrom,
    Model,
    Context,
    Tokens,
    TensorParallel,
    Requests,
    Steps,
    Gpu,
    Rank,
    Dtype,
    Strict,
    Top,
    Size,
    Json,
    Csv,
    Shard,
    AllowMissing,
    Annotate,
    Batch,
    Comms,
    Devices,
    Explain,
    Ops,
    OpsByName,
    StepTable,
}

type Spelling = fn(Control) -> &'static str;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

impl Control {
    /// For the rest of the process, which has one front end.
    #[cfg(feature = "cli")]
    pub fn spell_with(spelling: Spelling) {
        SPELLING.get_or_init(|| spelling);
    }

    fn in_library(self) -> &'static str {
        match self {
            Self::Device | Self::DeviceIdOrFile => "the `device` option",
            Self::Formulas => "the `formulas` option",
            Self::ShapesFrom => "the `shapes_from` option",
            Self::Model => "the `model` option",
            Self::Context => "the `context` option",
            Self::Tokens => "the `tokens` option",
            Self::TensorParallel => "the `tensor_parallel` option",
            Self::Requests => "the `requests` option",
            Self::Steps => "the `steps` option",
            Self::Gpu => "`select`'s `gpu`",
            Self::Rank => "`select`'s `rank`",
            Self::Dtype => "the `dtype` option",
            Self::Strict => "the `strict` option",
            Self::Size => "size",
            Self::Json => "the JSON",
            Self::Csv | Self::Top => "the table itself",
            Self::Shard => "shard",
            Self::AllowMissing => "`allow_missing`",
            Self::Annotate => "`annotate`",
            Self::Batch => "a batch",
            Self::Comms => "`comms`",
            Self::Devices => "the list that the command's `devices` prints",
            Self::Explain => "`explain`",
            Self::Ops => "`ops`",
            Self::OpsByName => "`ops` by name",
            Self::StepTable => "`steps`",
        }
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            SPELLING
                .get()
                .map_or(self.in_library(), |spelling| spelling(*self)),
        )
    }
}
