//! Searches for the best way to cut a chain of blocks into checkpointed segments.
//!
//! Long segments keep few outputs between them, but need much memory while one is recomputed. Short
//! segments do the opposite. Algorithm 3 of Chen et al. 2016 (arXiv 1604.06174) walks the chain and
//! ends a segment whenever its activations outgrow a size limit. Six blocks of 100 MB are cut so:
//!
//! ```text
//! limit 0        [A] [B] [C] [D] [E]  F
//! limit 150 MB   [A   B] [C   D]  E   F
//! ```
//!
//! The end of the chain is never checkpointed. The paper's grid of limits gives a few candidates,
//! and the simulation decides among them.

use super::simulation::{Tensors, simulated_peak};
use super::step::{Segment, TrainingStep};

/// The paper's grid has this many size limits.
const GRID_POINTS: u32 = 6;
/// Recomputing is worth it only if that frees more than the output's size divided by this number.
/// Blocks that keep little besides their output gain nothing, since the output stays anyway.
const OUTPUT_TO_MIN_SAVING_RATIO: i64 = 8;

/// One way to checkpoint the step, with its predicted effect.
pub(super) struct Candidate {
    pub segments: Vec<Segment>,
    /// The simulated peak of the activations, in bytes.
    pub activation_peak: i64,
    /// The time that recomputing the segments adds to a step, in nanoseconds.
    pub added_time: i64,
}

impl Candidate {
    fn new(step: &TrainingStep, segments: Vec<Segment>) -> Self {
        let recomputed_blocks = segments
            .iter()
            .flat_map(|segment| &step.blocks[segment.clone()]);
        Self {
            added_time: recomputed_blocks.map(|block| block.forward_time).sum(),
            activation_peak: simulated_peak(step, &segments, Tensors::Activations),
            segments,
        }
    }

    /// Whether the activations stay within a budget in bytes.
    pub fn fits(&self, budget: u64) -> bool {
        self.activation_peak as u64 <= budget
    }
}

/// The candidate that adds the least time and fits the budget. Without a budget, or if none fits,
/// it is the candidate with the lowest peak. It may have no segments at all.
pub(super) fn best_candidate(step: &TrainingStep, budget: Option<u64>) -> Candidate {
    let mut candidates = vec![Candidate::new(step, Vec::new())];
    for size_limit in size_limits(step) {
        let mut segments = cut_chain(step, size_limit).segments;
        if let Some(budget) = budget {
            segments.truncate(segments_needed(step, &segments, budget));
        }
        candidates.push(Candidate::new(step, segments));
    }

    // The sorts are stable, so the earliest of equal candidates wins.
    if let Some(budget) = budget
        && candidates.iter().any(|candidate| candidate.fits(budget))
    {
        candidates.retain(|candidate| candidate.fits(budget));
        candidates.sort_by_key(|candidate| (candidate.added_time, candidate.activation_peak));
    } else {
        candidates.sort_by_key(|candidate| (candidate.activation_peak, candidate.added_time));
    }
    candidates.swap_remove(0)
}

/// The size limits to try, in bytes. As in the paper, a first cut with a limit of 0 gives the two
/// costs that a limit trades off, and the grid lies around their geometric mean.
fn size_limits(step: &TrainingStep) -> Vec<f64> {
    let finest = cut_chain(step, 0.0);
    let middle = (finest.output_bytes as f64 * finest.largest_segment_bytes as f64).sqrt();
    let mut limits = Vec::new();
    for point in 0..GRID_POINTS {
        // The exponent runs from -0.5 to 0.5, and so the limit from middle / √2 to middle × √2.
        let exponent = f64::from(point) / f64::from(GRID_POINTS - 1) - 0.5;
        limits.push(middle * 2_f64.powf(exponent));
    }
    limits.extend([0.0, middle]);
    limits
}

/// The chain, as one size limit cuts it.
#[derive(Default)]
struct CutChain {
    /// The segments that are worth checkpointing.
    segments: Vec<Segment>,
    /// The summed outputs at all cuts, which stay in memory between segments.
    output_bytes: i64,
    /// The most activations between two cuts, which recomputation has to hold at once.
    largest_segment_bytes: i64,
}

/// Walks the chain, and cuts it after each block with which a segment outgrows `size_limit` bytes.
fn cut_chain(step: &TrainingStep, size_limit: f64) -> CutChain {
    let mut chain = CutChain::default();
    let mut start = 0;
    let mut segment_bytes = 0;
    for (index, block) in step.blocks.iter().enumerate() {
        segment_bytes += block.left_alive;
        let next_block = step.blocks.get(index + 1);
        // One checkpoint call cannot span the `forward` methods of two parent modules.
        let parent_ends = next_block.is_some_and(|next| next.parent != block.parent);
        let is_full = segment_bytes as f64 > size_limit;
        if !is_full && !parent_ends {
            continue;
        }

        let output_bytes = step.output_bytes(block);
        chain.output_bytes += output_bytes;
        chain.largest_segment_bytes = chain.largest_segment_bytes.max(segment_bytes);
        // The backward pass needs the last segment's activations at once, so that one is left
        // alone.
        if next_block.is_some() && is_worth_recomputing(segment_bytes, output_bytes) {
            let segment = without_useless_start(step, start..index + 1);
            chain.segments.push(segment);
        }
        start = index + 1;
        segment_bytes = 0;
    }
    chain
}

/// Whether blocks that leave `left_alive` bytes, their output among them, free enough.
fn is_worth_recomputing(left_alive: i64, output_bytes: i64) -> bool {
    left_alive - output_bytes > output_bytes / OUTPUT_TO_MIN_SAVING_RATIO
}

/// Drops the blocks at a segment's start that keep little besides their output. The last block
/// always stays.
fn without_useless_start(step: &TrainingStep, mut segment: Segment) -> Segment {
    while segment.len() > 1 {
        let first = &step.blocks[segment.start];
        if is_worth_recomputing(first.left_alive, step.output_bytes(first)) {
            break;
        }
        segment.start += 1;
    }
    segment
}

/// How many of the segments, from the first on, must be checkpointed to meet the budget. Fewer
/// segments cost less time. If even all of them miss the budget, the answer is the fewest that
/// reach the same peak as all.
fn segments_needed(step: &TrainingStep, segments: &[Segment], budget: u64) -> usize {
    let lowest_peak = simulated_peak(step, segments, Tensors::Activations);
    let target = lowest_peak.max(i64::try_from(budget).unwrap_or(i64::MAX));
    // Each further segment lowers the peak or leaves it, so a binary search finds the count.
    let counts: Vec<usize> = (0..segments.len()).collect();
    counts.partition_point(|&count| {
        simulated_peak(step, &segments[..count], Tensors::Activations) > target
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_ends_when_it_outgrows_the_limit() {
        let step = TrainingStep::of_equal_blocks(6);
        assert_eq!(cut_chain(&step, 150.0).segments, [0..2, 2..4]);
        assert_eq!(cut_chain(&step, 0.0).segments.len(), 5);
    }

    #[test]
    fn without_a_budget_the_lowest_peak_wins() {
        let best = best_candidate(&TrainingStep::of_equal_blocks(3), None);
        assert_eq!(best.segments, [0..1, 1..2]);
        assert_eq!(best.activation_peak, 10 + 10 + 100);
    }

    #[test]
    fn with_a_budget_the_least_time_that_fits_wins() {
        let step = TrainingStep::of_equal_blocks(3);
        let best = best_candidate(&step, Some(250));
        assert_eq!(best.activation_peak, 10 + 100 + 100);
        assert_eq!(best.added_time, 10);
        assert!(best_candidate(&step, Some(300)).segments.is_empty());
    }
}
