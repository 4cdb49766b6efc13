//! The flag or command behind each thing that a message can point to.

use crate::control::Control;

/// How the command's messages name `control`.
pub(super) fn spelling(control: Control) -> &'static str {
    match control {
        Control::Device => "--device",
        Control::DeviceIdOrFile => "--device ID or --device FILE.toml",
        Control::Formulas => "--formulas",
        Control::ShapesFrom => "--shapes-from",
        Control::Model => "--model",
        Control::Context => "--context",
        Control::Tokens => "--tokens",
        Control::TensorParallel => "--tensor-parallel",
        Control::ExpertParallel => "--expert-parallel",
        Control::Requests => "--requests",
        Control::Steps => "--step",
        Control::Range => "--range",
        Control::Gpu => "--gpu",
        Control::Rank => "--rank",
        Control::Dtype => "--dtype",
        Control::Strict => "--strict",
        Control::Top => "--top",
        Control::Size => "--size",
        Control::Json => "--format json",
        Control::Shard => "--shard",
        Control::AllowMissing => "--allow-missing",
        Control::Annotate => "`annotate`",
        Control::Batch => "`rooftrace batch`",
        Control::Comms => "`rooftrace comms`",
        Control::Devices => "`rooftrace devices`",
        Control::Diff => "`rooftrace diff OLD NEW`",
        Control::Explain => "`rooftrace explain`",
        Control::Host => "`rooftrace host`",
        Control::OpsByPhase => "`rooftrace ops --by phase`",
        Control::Ops => "`rooftrace ops`",
        Control::OpsByName => "`rooftrace ops --by name`",
        Control::StepTable => "`rooftrace steps`",
    }
}
