//! The GPU is idle while the driver allocates or frees memory.
//!
//! PyTorch's caching allocator calls the driver only when its pool has no block that fits, so a
//! warm run with steady shapes has no such calls. Where the frees are made tells why this one has:
//!
//! ```text
//! frees                                   reason
//! about one for each operator             the caching allocator is off
//! outside any operator                    empty_cache()
//! inside an operator                      memory is full: the allocator frees its pool, and retries
//! none                                    the pool still grows
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::dependencies::Activity;
use crate::run::{HostCause, SyncOrigin, View};

/// Fewer frees than this do not show that every tensor is freed.
const MIN_FREES_WITHOUT_CACHE: u64 = 20;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::Removes(Activity::Allocation),
        Effect::DropsSyncs(SyncOrigin::Allocator),
    ],
    highlight: Highlight::Gaps(GapCause::Allocation),
    manual: Manual {
        title: "The GPU waits for the driver's allocator",
        looks_for: "Idle time during the driver's calls that allocate, free or map memory, \
             outside a cold start. The place and the number of the frees tell \
             `empty_cache()`, allocator retries, a caching allocator that is off, and a \
             pool that still grows apart.",
        floor: "0.",
        change: "Remove `empty_cache()`, turn the caching allocator on, or use \
             `expandable_segments` and less memory.",
    },
};

/// Why the program calls the driver's allocator.
enum Reason {
    CacheIsOff,
    EmptyCache,
    Retries,
    GrowingPool,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Allocation) else {
        return Vec::new();
    };
    let (what, change) = match reason(evidence.view) {
        Reason::CacheIsOff => (
            "an allocation by the driver for every tensor",
            Change::new(
                "Turn the caching allocator on",
                "Unset PYTORCH_NO_CUDA_MEMORY_CACHING, or PYTORCH_NO_HIP_MEMORY_CACHING on \
                 ROCm.",
            )
            .with_code(&["unset PYTORCH_NO_CUDA_MEMORY_CACHING"]),
        ),
        Reason::EmptyCache => (
            "empty_cache() and allocating again",
            Change::new(
                "Remove empty_cache()",
                "Take torch.cuda.empty_cache() out of the step. The allocator reuses its \
                 cache by itself.",
            )
            .with_code(&["- torch.cuda.empty_cache()"])
            .or_set(
                evidence.in_use,
                Framework::Trainer,
                "torch_empty_cache_steps=None",
            ),
        ),
        Reason::Retries => (
            "allocator retries",
            Change::new(
                "Leave the allocator more room",
                "Memory is so full that the allocator frees its cache and tries again. Set \
                 PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True or, if it is set, lower \
                 the batch size.",
            )
            .with_code(&["export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"]),
        ),
        Reason::GrowingPool => (
            "the driver allocates memory",
            Change::uncertain(
                "Let the pool settle",
                "Record later steps. If the pool grows there too, pad the inputs to a few \
                 sizes, or run the largest batch first.",
            ),
        ),
    };
    vec![Waste::of_gaps_in_place(evidence, gaps, what, change)]
}

fn reason(view: &View) -> Reason {
    let calls = &view.trace.events.launches;
    let is_free = Tag::MemoryRelease.among(&view.trace);
    let allocating = view.host.time_in(HostCause::Allocation);
    let (frees, in_operators): (u64, u64) = calls.ids().sum(|id| {
        let call = calls.get(id);
        if !is_free[call.name] || allocating.within(call.span) == 0 {
            return None;
        }
        Some((1, u64::from(view.links.launches.get(id).op.is_some())))
    });
    let is_allocation = Tag::DriverAllocation.among(&view.trace);
    let allocations: u64 = calls.ids().sum(|id| {
        let name = calls.get(id).name;
        (is_allocation[name] && !is_free[name]).then_some(1)
    });
    let pairs = frees.min(allocations);
    if Tag::EmptyCache.occurs_in(&view.trace) && frees > 0 {
        Reason::EmptyCache
    } else if pairs >= MIN_FREES_WITHOUT_CACHE && 2 * pairs > view.call_count() as u64 {
        Reason::CacheIsOff
    } else if 2 * in_operators > frees {
        Reason::Retries
    } else if frees > 0 && view.links.steps.all.len() > 1 {
        // Within a program's steps, nothing else frees memory outside an operator.
        Reason::EmptyCache
    } else {
        Reason::GrowingPool
    }
}
