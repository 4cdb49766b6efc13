//! What a run already uses, and what it could use. No rule should advise anything else.

use crate::names::{Family, Tag};
use crate::run::View;

/// Inductor refuses GPUs whose compute capability is below this.
const MIN_CAPABILITY_TO_COMPILE: u64 = 7;

/// A framework that runs the training loop, and has options of its own for many changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framework {
    /// The `Trainer` of Hugging Face's transformers.
    Trainer,
    Lightning,
    DeepSpeed,
}

impl Framework {
    /// Where its options are set. The rules spell them as transformers 5.27, Lightning 2.6 and
    /// DeepSpeed 0.20 do.
    pub fn place_of_options(self) -> &'static str {
        match self {
            Self::Trainer => "TrainingArguments",
            Self::Lightning => "Lightning's Trainer",
            Self::DeepSpeed => "DeepSpeed's configuration",
        }
    }
}

/// The techniques that a run already uses.
#[derive(Clone, Copy)]
pub(crate) struct InUse {
    /// Some code has been through `torch.compile`.
    pub compiles: bool,
    /// The device is not known to be too old for `torch.compile`.
    pub can_compile: bool,
    /// Some work is launched by replaying a CUDA graph.
    pub replays_graphs: bool,
    /// A serving engine launches some attention outside any CUDA graph.
    pub attention_outside_graphs: bool,
    /// The data loader has worker processes.
    pub loads_in_workers: bool,
    /// For each [`Framework`], whether the trace shows it.
    frameworks: [bool; 3],
}

impl InUse {
    pub fn of(view: &View) -> Self {
        let attention_outside_graphs = view.iterations.engine.is_some()
            && view.has_call(|call| !call.is_replayed && view.family(&call) == Family::Attention);
        let compiles = Tag::CompiledCode.occurs_in(&view.trace);
        Self {
            compiles,
            can_compile: compiles
                || capability(view).is_none_or(|major| major >= MIN_CAPABILITY_TO_COMPILE),
            replays_graphs: view.shape_search().any(),
            attention_outside_graphs,
            loads_in_workers: Tag::LoaderWithWorkers.occurs_in(&view.trace),
            frameworks: [Tag::OfTrainer, Tag::OfLightning, Tag::OfDeepSpeed]
                .map(|tag| tag.occurs_in(&view.trace)),
        }
    }

    pub fn runs_under(self, framework: Framework) -> bool {
        self.frameworks[framework as usize]
    }
}

/// The major number of the busiest GPU's compute capability.
fn capability(view: &View) -> Option<u64> {
    let gpu = view.processor(view.main_processor()).gpu?;
    let (major, _) = view.trace.metadata.properties_of(gpu)?.version?;
    Some(major)
}
