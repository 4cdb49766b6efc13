//! The GPU is idle because the host waited for it, and so had nothing queued.
//!
//! The host normally runs ahead of the GPU. After `loss.item()` it has lost that lead, and the GPU
//! idles until the next launch. The wait itself is not counted, since the GPU works during it.
//!
//! ```text
//! host   | item() waits ......| Python | launch |
//! GPU    |####################|                 |####
//!                             `---- counted ----'
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{
    Evidence, Framework, GapCause, Gaps, fold_gaps, location_of_sync, sync_in_words,
};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::advice::{common_changes, engine_advice};
use crate::analysis::host::gaps::largest;
use crate::parallel::Merge;
use crate::run::dependencies::Activity;
use crate::run::{Chore, SyncOrigin};
use crate::trace::FastIndexMap;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::DropsSyncs(SyncOrigin::Scalar)],
    highlight: Highlight::Gaps(GapCause::Sync),
    manual: Manual {
        title: "The GPU runs dry after the CPU has waited for it",
        looks_for: "Idle time after a call that made the CPU wait for the GPU: a gap of up to \
             1 ms just after it, and as much later idle time as the CPU had been ahead. \
             There is one finding for each origin: reading a value, an optimizer's step \
             counts, a boolean mask, an upload, a download, `synchronize()`, and an \
             operator's own sync.",
        floor: "0.",
        change: "It depends on the origin. In vLLM or SGLang, let the scheduler work \
             during the previous iteration.",
    },
};

/// The idle time after the syncs with one origin.
#[derive(Default)]
struct AfterSyncs {
    gaps: Gaps,
    /// The idle time after each sync, by its index in the host's account.
    by_sync: FastIndexMap<usize, i64>,
}

impl Merge for AfterSyncs {
    fn merge(&mut self, later: Self) {
        self.gaps.merge(later.gaps);
        self.by_sync.merge(later.by_sync);
    }
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    if !evidence.gaps.contains_key(&GapCause::Sync) {
        return Vec::new();
    }
    let view = evidence.view;
    let by_origin = fold_gaps(
        view,
        |sums: &mut FastIndexMap<SyncOrigin, AfterSyncs>, part| {
            if let Some(sync) = part.gap.sync {
                let sum = sums.entry(view.host.syncs[sync].origin).or_default();
                sum.gaps.add(&part);
                *sum.by_sync.entry(sync).or_default() += part.span.length();
            }
        },
    );

    let mut found = Vec::new();
    for (origin, mut sum) in by_origin {
        let Some(costliest) = largest(sum.by_sync.iter().map(|(&sync, &time)| (sync, time))) else {
            continue;
        };
        let location = location_of_sync(view, evidence.sweep(), view.host.syncs[costliest]);
        let place = format!(
            "GPU idle after {}: {}",
            in_words(origin),
            sync_in_words(&location)
        );
        let change = change(evidence, origin).simulated_as(&effects(origin));
        sum.gaps.count = sum.by_sync.len() as u64;
        found.push(Waste::of_gaps_at(
            view,
            &sum.gaps,
            Some(location),
            place,
            change,
        ));
    }
    found
}

fn in_words(origin: SyncOrigin) -> &'static str {
    match origin {
        SyncOrigin::Upload => "a blocking upload",
        SyncOrigin::Download => "a blocking download",
        _ => "a sync",
    }
}

fn effects(origin: SyncOrigin) -> Vec<Effect> {
    let mut effects = vec![Effect::DropsSyncs(origin)];
    if origin == SyncOrigin::OptimizerStep {
        effects.push(Effect::Removes(Activity::Chore(Chore::ReadingStepCounts)));
    }
    effects
}

fn change(evidence: &Evidence, origin: SyncOrigin) -> Change {
    if let Some(engine) = evidence.engine {
        return engine_advice::overlap_scheduling(engine);
    }
    match origin {
        SyncOrigin::Scalar => Change::new(
            "Keep values on the GPU",
            "Take .item() and tests such as `if tensor:` out of the step. Add losses \
             up on the GPU, and read them only when you log.",
        )
        .with_code(&[
            "- total_loss += loss.item()",
            "+ total_loss += loss.detach()",
            "- if mask.any():",
            "-     output = output + update",
            "+ output = torch.where(mask.any(), output + update, output)",
        ])
        .or_set(
            evidence.in_use,
            Framework::Trainer,
            "logging_nan_inf_filter=False",
        )
        .or_set(
            evidence.in_use,
            Framework::Lightning,
            "a larger log_every_n_steps",
        ),
        SyncOrigin::OptimizerStep => common_changes::fuse_optimizer(evidence.in_use).and(
            "Its step now reads a value from the GPU for each parameter, as Adam does \
                 once a checkpoint has put its step counts there.",
        ),
        SyncOrigin::Mask => Change::new(
            "Replace the boolean mask",
            "The size of the result depends on the data, so the CPU must wait for it. \
             Use torch.where or masked_fill, which keep the shape.",
        )
        .with_code(&[
            "- loss = losses[mask].mean()",
            "+ loss = torch.where(mask, losses, 0).sum() / mask.sum()",
        ]),
        SyncOrigin::Upload => Change::new(
            "Upload without blocking",
            "Copy from pinned memory with non_blocking=True, or create the tensor on \
             the GPU once, outside the step.",
        )
        .with_code(&[
            "- batch = batch.to(\"cuda\")",
            "+ batch = batch.pin_memory().to(\"cuda\", non_blocking=True)",
        ])
        .or_set(
            evidence.in_use,
            Framework::Trainer,
            "accelerator_config={\"non_blocking\": True}",
        ),
        SyncOrigin::Download => Change::uncertain(
            "Download later",
            "The CPU waits for .cpu(), .tolist() or .numpy(). If it does not need the \
             values at once, copy them with non_blocking=True and read them a step \
             later.",
        ),
        SyncOrigin::Explicit => Change::new(
            "Remove synchronize()",
            "Take torch.cuda.synchronize() out of the step. To time a part of it, use \
             CUDA events.",
        )
        .with_code(&["- torch.cuda.synchronize()"])
        .or_set(
            evidence.in_use,
            Framework::DeepSpeed,
            "wall_clock_breakdown and timers.throughput.synchronized to false",
        ),
        SyncOrigin::Library | SyncOrigin::Allocator | SyncOrigin::Chore => Change::uncertain(
            "Avoid that operator's sync",
            "This operator itself waits for the GPU, to check or to size its result. \
             Look in its documentation for a variant or an argument that does not, such \
             as linalg's _ex functions, or num_classes and output_size.",
        ),
    }
}
