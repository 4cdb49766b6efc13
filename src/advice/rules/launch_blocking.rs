//! Every launch waits for its kernel, as with `CUDA_LAUNCH_BLOCKING=1`.
//!
//! A launch call returns within microseconds, however long its kernel takes. If nearly all long
//! kernels instead end before their calls return, the host never gets ahead.
//!
//! ```text
//! host   [ launch A ............ ] Python [ launch B ............ ]
//! GPU       [ kernel A         ]             [ kernel B         ]
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::View;
use crate::trace::GpuKind;

/// A shorter kernel can end during any launch call.
const MIN_KERNEL_NS: i64 = 20_000;
const MIN_KERNELS: usize = 20;
/// The setting holds for a whole run, so its first kernels show it.
const MAX_EXAMINED_KERNELS: usize = 4096;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesShortHostWork],
    highlight: Highlight::Gaps(GapCause::Launching),
    manual: Manual {
        title: "Every launch waits for its kernel",
        looks_for: "Short gaps before launches, if 90% of at least 20 kernels of over 20 µs \
             end before their launch calls return.",
        floor: "0.",
        change: "Unset `CUDA_LAUNCH_BLOCKING`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    if !launches_block(evidence.view) {
        return Vec::new();
    }
    let Some(gaps) = evidence.explain_launch_gaps() else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Let launches return at once",
        "Unset CUDA_LAUNCH_BLOCKING, or HIP_LAUNCH_BLOCKING and \
         AMD_SERIALIZE_KERNEL on ROCm.",
    )
    .with_code(&["unset CUDA_LAUNCH_BLOCKING"])
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        "full_determinism=False",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "every launch waits for its kernel",
        change,
    )]
}

fn launches_block(view: &View) -> bool {
    let events = &view.trace.events;
    let mut long_kernels = 0;
    let mut blocking = 0;
    for id in events.gpu.ids().iter().take(MAX_EXAMINED_KERNELS) {
        let kernel = events.gpu.get(id);
        if kernel.kind == GpuKind::Kernel
            && kernel.span.length() > MIN_KERNEL_NS
            && let Some(launch) = view.links.gpu.get(id).launch
            && Tag::KernelLaunch.fits(view.trace.name(events.launches.get(launch).name))
        {
            long_kernels += 1;
            blocking += usize::from(kernel.span.end <= events.launches.get(launch).span.end);
        }
    }
    long_kernels >= MIN_KERNELS && 10 * blocking >= 9 * long_kernels
}
