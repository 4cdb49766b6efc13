//! The bubble of a serving engine: the GPU's idle time between two iterations.
//!
//! Between two passes through the model, an engine samples tokens, schedules requests and prepares
//! inputs. Small kernels and copies run meanwhile, so the bubble is measured between matmuls, and
//! counts only the time in which nothing runs.
//!
//! ```text
//!        iteration 1                           iteration 2
//! GPU    [matmul][matmul][sample]......[copy]..[matmul][matmul]
//!                        |<------------------->|
//!                        the bubble of iteration 2 is the dotted time
//! ```

use crate::link::StepId;
use crate::run::{ProcessorId, View};
use crate::trace::{FastIndexMap, Span};
use rustc_hash::FxHashMap;

/// Returns the bubble before each step, in nanoseconds. Steps without matmuls have none, and
/// neither has the first step with matmuls.
pub(super) fn bubbles(view: &View, processor_id: ProcessorId) -> FxHashMap<StepId, i64> {
    let processor = view.processor(processor_id);
    let mut bubbles = FxHashMap::default();
    let mut previous_end = None;
    for (step, matmuls) in matmul_extents(view, processor_id) {
        if let Some(start) = previous_end {
            // Iterations can overlap, which leaves an empty span between them.
            let between = Span {
                start,
                end: matmuls.start.max(start),
            };
            let idle_time = processor.span_of(between) - processor.busy.within(between);
            bubbles.insert(step, idle_time);
        }
        previous_end = Some(matmuls.end);
    }
    bubbles
}

/// Returns the span from each step's first matmul to the end of its last, in the order of steps.
fn matmul_extents(view: &View, processor: ProcessorId) -> FastIndexMap<StepId, Span> {
    let work_ids = view.work_ids();
    let mut extents = work_ids.fold(|extents: &mut FastIndexMap<StepId, Span>, id| {
        let work = view.work(id);
        if work.processor != processor || !work.is_on_timeline() {
            return;
        }
        if let Some(step) = work.step
            && let Some(call) = work.call
            && view.family(&view.call(call)).is_matmul_like()
        {
            let extent = extents.entry(step).or_insert(work.span);
            *extent = extent.hull(work.span);
        }
    });
    extents.sort_unstable_keys();
    extents
}
