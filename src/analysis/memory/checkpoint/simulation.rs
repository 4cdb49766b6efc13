//! Predicts the peak of memory under a checkpointing plan, by moving the step's own allocations.
//!
//! A tensor that a checkpointed segment saved for its backward pass is now freed when the segment's
//! forward pass ends, and is allocated again when the segment's backward pass begins:
//!
//! ```text
//!                   forward                      backward
//!                   |------|                     |------|
//! as recorded         #################################
//! with checkpoint     ######                     ######
//! ```
//!
//! Recomputation also makes the segment's temporaries and output once more. It has no place on the
//! recorded clock, so all of it happens in the instant at which the backward pass begins, in the
//! order that the forward pass had.

use super::step::{Segment, StepAllocation, TrainingStep};
use crate::analysis::memory::allocations::{Allocation, Change, peak};
use crate::trace::Span;
use rustc_hash::FxHashMap;

/// Which allocations count towards a peak.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tensors {
    All,
    Activations,
}

/// A checkpointed segment, as the simulation needs it.
struct Checkpoint {
    forward: Span,
    /// `None` if no gradient goes through the segment, which is then never recomputed.
    backward: Option<Span>,
    /// The tensor that the segment takes, as an index into the step's allocations.
    input: Option<usize>,
    /// The tensor that the segment hands on, as an index into the step's allocations.
    output: Option<usize>,
}

impl Checkpoint {
    fn new(step: &TrainingStep, segment: &Segment) -> Self {
        let blocks = &step.blocks[segment.clone()];
        let last_block = &blocks[blocks.len() - 1];
        let previous_block = step.blocks[..segment.start].last();
        Self {
            forward: blocks[0].forward.hull(last_block.forward),
            backward: blocks
                .iter()
                .filter_map(|block| block.backward)
                .reduce(Span::hull),
            input: previous_block.and_then(|block| block.output),
            output: last_block.output,
        }
    }
}

/// The most bytes that are held at once during the step, if `segments` are checkpointed.
pub(super) fn simulated_peak(step: &TrainingStep, segments: &[Segment], tensors: Tensors) -> i64 {
    let checkpoints: Vec<Checkpoint> = segments
        .iter()
        .map(|segment| Checkpoint::new(step, segment))
        .collect();
    // A checkpoint needs its input to run again, and holds on to it until its backward pass ends.
    let mut inputs_held_until: FxHashMap<usize, i64> = FxHashMap::default();
    for checkpoint in &checkpoints {
        if let Some(input) = checkpoint.input
            && let Some(backward) = checkpoint.backward
        {
            inputs_held_until.insert(input, backward.end);
        }
    }

    let mut changes = Vec::new();
    for (index, recorded) in step.allocations.iter().enumerate() {
        let StepAllocation {
            mut allocation,
            is_activation,
        } = *recorded;
        if tensors == Tensors::Activations && !is_activation {
            continue;
        }
        if let Some(&held_until) = inputs_held_until.get(&index) {
            allocation.freed = allocation.freed.max(held_until);
        }
        if let Some(checkpoint) = checkpoint_at(&checkpoints, allocation.made)
            && let Some(backward) = checkpoint.backward
        {
            let is_output = checkpoint.output == Some(index);
            let recomputation = Recomputation {
                forward: checkpoint.forward,
                time: backward.start,
            };
            recomputation.add_changes(&mut changes, allocation, is_output);
        } else {
            changes.extend(allocation.changes());
        }
    }
    changes.retain(|change| change.time < step.end);
    peak(changes).bytes
}

/// The checkpoint whose forward pass the host is in at `time`.
fn checkpoint_at(checkpoints: &[Checkpoint], time: i64) -> Option<&Checkpoint> {
    let started_count = checkpoints.partition_point(|checkpoint| checkpoint.forward.start <= time);
    let latest = checkpoints[..started_count].last()?;
    (time < latest.forward.end).then_some(latest)
}

/// The second run of a segment's forward pass.
struct Recomputation {
    /// The span of the first run.
    forward: Span,
    /// The instant of the second run, at which the segment's backward pass begins.
    time: i64,
}

impl Recomputation {
    /// Adds both lives of a tensor that the segment makes: one in each run.
    fn add_changes(&self, changes: &mut Vec<Change>, allocation: Allocation, is_output: bool) {
        let bytes = allocation.bytes;
        let is_saved_for_backward = allocation.freed > self.time && !is_output;
        changes.push(self.repeat(allocation.made, bytes));
        if is_saved_for_backward {
            // The first copy goes when the forward pass ends. The second takes its place, and goes
            // when the recorded tensor did.
            let first_copy = Allocation {
                freed: self.forward.end,
                ..allocation
            };
            changes.extend(first_copy.changes());
            changes.push(Change {
                time: allocation.freed,
                order: 0,
                bytes: -bytes,
            });
        } else {
            // A temporary or the output lives as recorded. Its second copy goes with the second
            // run.
            changes.extend(allocation.changes());
            changes.push(self.repeat(allocation.freed, -bytes));
        }
    }

    /// Repeats a change that the first run made at `original_time`. The order starts from 1, so the
    /// second run comes after the recorded changes of its instant.
    fn repeat(&self, original_time: i64, bytes: i64) -> Change {
        Change {
            time: self.time,
            order: original_time.min(self.forward.end) - self.forward.start + 1,
            bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_checkpoints_every_block_keeps_its_activations() {
        let step = TrainingStep::of_equal_blocks(3);
        assert_eq!(simulated_peak(&step, &[], Tensors::Activations), 3 * 100);
    }

    #[test]
    fn a_long_segment_still_holds_all_its_activations_at_once() {
        // The second segment holds its input, and makes the activations of three blocks again.
        let step = TrainingStep::of_equal_blocks(5);
        let peak = simulated_peak(&step, &[0..1, 1..4], Tensors::Activations);
        assert_eq!(peak, 10 + 3 * 100);
    }
}
