//! `nn.DataParallel` drives all GPUs from one process.
//!
//! It copies the model to each GPU in every forward pass, and its threads share one GIL. DDP has a
//! process for each GPU, and does neither.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::DataParallel))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::DataParallel)),
    manual: Manual {
        title: "`nn.DataParallel` is used",
        looks_for: "Idle time during `DataParallel.forward`.",
        floor: "0.",
        change: "Use `DistributedDataParallel`, with one process for each GPU.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::DataParallel)) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Use DDP",
        "Replace nn.DataParallel with DistributedDataParallel, and start one \
         process for each GPU with torchrun.",
    )
    .with_code(&[
        "torch.distributed.init_process_group(\"nccl\")",
        "model = DistributedDataParallel(model.to(local_rank), \
             device_ids=[local_rank])",
    ]);
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "nn.DataParallel copies the model and shares one GIL",
        change,
    )]
}
