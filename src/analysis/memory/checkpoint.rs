//! Which blocks to checkpoint, by the greedy search of Chen et al. 2016 (arXiv 1604.06174,
//! algorithm 3). Each candidate is judged by replaying the trace's own allocations under it.

use super::allocations::{Allocation, Delta, Usage, peak};
use super::visits::{Visit, VisitId, Visits};
use crate::analysis::memory::is_activation;
use crate::analysis::ops::module_path;
use crate::run::View;
use crate::trace::Span;
use crate::units::micros;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::ops::Range;

#[derive(Serialize)]
pub(crate) struct Plan {
    /// How many blocks were lined up.
    pub blocks: usize,
    /// Wrap each in one `torch.utils.checkpoint` call.
    pub segments: Vec<Recomputed>,
    pub predicted_activation_peak_bytes: u64,
    pub predicted_peak_bytes: u64,
    /// For one step: the measured forward time of the segments.
    pub added_us: f64,
    pub budget_bytes: Option<u64>,
    pub fits_budget: Option<bool>,
}

#[derive(Serialize)]
pub(crate) struct Recomputed {
    pub modules: Vec<String>,
    pub activation_bytes: u64,
    pub forward_us: f64,
    /// Of the modules, without those around them.
    #[serde(skip)]
    pub own_names: Vec<String>,
}

struct Block<'a> {
    visit: &'a Visit,
    /// The allocation that it hands to the next block.
    output: Option<usize>,
    forward_time: i64,
    /// When the gradients of its operators are computed.
    backward: Option<Span>,
}

struct Planner<'a> {
    blocks: Vec<Block<'a>>,
    /// Of one training step, and whether each is an activation.
    allocations: Vec<(Allocation, bool)>,
    /// Where the next step's forward pass begins.
    end: i64,
}

struct Candidate {
    segments: Vec<Range<usize>>,
    activation_peak: i64,
    added: i64,
}

pub(super) fn plan(
    view: &View,
    visits: &Visits,
    usage: &Usage,
    peak_bytes: u64,
    budget: Option<u64>,
) -> Result<Plan, &'static str> {
    let planner = Planner::new(view, visits, usage)?;
    // The paper's grid: six budgets around the geometric mean of what a budget of 0 needs.
    let (_, kept, largest) = planner.greedy(0.0);
    let middle = (kept as f64 * largest as f64).sqrt();
    let budgets = (0..6)
        .map(|step| middle * 2_f64.powf(f64::from(step) / 5.0 - 0.5))
        .chain([0.0, middle]);
    let plans = budgets
        .map(|budget| planner.greedy(budget).0)
        .map(|segments| planner.first_that_fit(segments, budget));
    let candidates: Vec<Candidate> = [Vec::new()]
        .into_iter()
        .chain(plans)
        .map(|segments| planner.candidate(segments))
        .collect();
    let fits = |candidate: &&Candidate| {
        budget.is_some_and(|budget| candidate.activation_peak as u64 <= budget)
    };
    let cheapest_that_fits = candidates
        .iter()
        .filter(fits)
        .min_by_key(|candidate| (candidate.added, candidate.activation_peak));
    let best = cheapest_that_fits
        .or(candidates
            .iter()
            .min_by_key(|candidate| (candidate.activation_peak, candidate.added)))
        .unwrap_or(&candidates[0]);

    let segment = |range: &Range<usize>| {
        let blocks = &planner.blocks[range.clone()];
        let paths: Vec<_> = blocks
            .iter()
            .map(|block| module_path(view, Some(block.visit.module)))
            .collect();
        Recomputed {
            modules: paths.iter().map(|path| path.join("/")).collect(),
            own_names: paths
                .iter()
                .filter_map(|path| path.last().cloned())
                .collect(),
            activation_bytes: blocks
                .iter()
                .map(|block| block.visit.left_alive)
                .sum::<i64>() as u64,
            forward_us: micros(blocks.iter().map(|block| block.forward_time).sum()),
        }
    };
    Ok(Plan {
        blocks: planner.blocks.len(),
        segments: best.segments.iter().map(segment).collect(),
        predicted_activation_peak_bytes: best.activation_peak as u64,
        predicted_peak_bytes: peak_bytes.saturating_add_signed(
            planner.replay(&best.segments, false) - planner.replay(&[], false),
        ),
        added_us: micros(best.added),
        budget_bytes: budget,
        fits_budget: budget.map(|_| cheapest_that_fits.is_some()),
    })
}

/// The outermost modules of a pass, each opened up while it holds most of the activations.
fn line_up(visits: &Visits, pass: usize) -> Vec<VisitId> {
    let children = |parent: Option<VisitId>| {
        visits
            .all
            .entries()
            .filter(move |(_, visit)| visit.parent == parent && visit.pass == pass)
            .map(|(id, _)| id)
    };
    let mut blocks: Vec<VisitId> = children(None).collect();
    loop {
        let total: i64 = blocks
            .iter()
            .map(|&block| visits.all[block].left_alive)
            .sum();
        let dominant = blocks.iter().position(|&block| {
            visits.all[block].left_alive as f64 > 0.6 * total as f64
                && children(Some(block)).next().is_some()
        });
        let Some(index) = dominant else { return blocks };
        blocks.splice(index..=index, children(Some(blocks[index])));
    }
}

impl<'a> Planner<'a> {
    fn new(view: &View, visits: &'a Visits, usage: &Usage) -> Result<Self, &'static str> {
        let trace = &view.trace;
        let links = &view.links;
        if !links.autograd.reaches_forward() {
            return Err(
                "it has no backward pass, so there is nothing to checkpoint; record a training step",
            );
        }
        if links.autograd.recomputes() {
            return Err(
                "it already recomputes activations; record a step without checkpointing to plan from",
            );
        }
        // The last forward pass that a backward pass follows, which is past any warm-up.
        let last_forward = trace
            .events
            .operators
            .iter()
            .rev()
            .find_map(|op| visits.of_op[links.autograd.forward(op)?]);
        let pass = visits.all
            [last_forward.ok_or("it names no modules; record with with_stack=True")?]
        .pass;
        let ids = line_up(visits, pass);
        let mut blocks: Vec<Block> = ids
            .iter()
            .map(|&id| Block {
                visit: &visits.all[id],
                output: None,
                forward_time: 0,
                backward: None,
            })
            .collect();
        let block_at = |blocks: &[Block], time: i64| {
            blocks
                .partition_point(|block| block.visit.span.start <= time)
                .checked_sub(1)
                .filter(|&index| time < blocks[index].visit.span.end)
        };
        for call in view.calls() {
            if let Some(index) = call
                .op
                .and_then(|op| block_at(&blocks, trace.op(op).span.start))
            {
                blocks[index].forward_time += call.time;
            }
        }
        for op in trace.events.operators.iter() {
            if let Some(index) = links
                .autograd
                .forward(op)
                .and_then(|forward| block_at(&blocks, trace.op(forward).span.start))
            {
                let span = trace.op(op).span;
                blocks[index].backward = Some(
                    blocks[index]
                        .backward
                        .map_or(span, |known| known.hull(span)),
                );
            }
        }
        let start = visits
            .all
            .iter()
            .find(|visit| visit.pass == pass)
            .map_or(0, |visit| visit.span.start);
        let end = visits
            .all
            .iter()
            .find(|visit| visit.pass > pass)
            .map_or(i64::MAX, |visit| visit.span.start);
        let in_step = usage
            .allocations
            .iter()
            .filter(|allocation| allocation.made < end && allocation.freed >= start);
        let allocations: Vec<(Allocation, bool)> = in_step
            .map(|&allocation| (allocation, is_activation(view, &allocation, visits)))
            .collect();
        for (index, (allocation, _)) in allocations.iter().enumerate() {
            if let Some(block) = block_at(&blocks, allocation.made)
                .filter(|&block| allocation.freed > blocks[block].visit.span.end)
            {
                // Allocators round sizes up a little.
                let is_next_input = |bytes: i64| {
                    blocks
                        .get(block + 1)
                        .and_then(|next| next.visit.input_bytes)
                        .is_some_and(|input| (0..512).contains(&(bytes - input as i64)))
                };
                if is_next_input(allocation.bytes)
                    || blocks[block]
                        .output
                        .is_none_or(|earlier| !is_next_input(allocations[earlier].0.bytes))
                {
                    blocks[block].output = Some(index);
                }
            }
        }
        Ok(Self {
            blocks,
            allocations,
            end,
        })
    }

    /// Ends a segment whenever it outgrows `budget`. Also gives the bytes kept between segments,
    /// and those of the largest.
    fn greedy(&self, budget: f64) -> (Vec<Range<usize>>, i64, i64) {
        let mut segments = Vec::new();
        let mut start = 0;
        let mut size = 0;
        let mut kept = 0;
        let mut largest = 0;
        for (index, block) in self.blocks.iter().enumerate() {
            size += block.visit.left_alive;
            // One checkpoint call cannot span two parents.
            let parent_ends = self
                .blocks
                .get(index + 1)
                .is_some_and(|next| next.visit.parent != block.visit.parent);
            if size as f64 > budget || parent_ends {
                let output = block
                    .output
                    .map_or(0, |output| self.allocations[output].0.bytes);
                (kept, largest) = (kept + output, largest.max(size));
                // The last segment's activations are needed at once, and one that keeps little
                // besides its output gains nothing.
                if index + 1 < self.blocks.len() && size - output > output / 8 {
                    let saves = |block: &Block| {
                        block.visit.left_alive
                            > block
                                .output
                                .map_or(0, |output| self.allocations[output].0.bytes)
                                * 9
                                / 8
                    };
                    let idle = self.blocks[start..index]
                        .iter()
                        .take_while(|block| !saves(block))
                        .count();
                    segments.push(start + idle..index + 1);
                }
                (start, size) = (index + 1, 0);
            }
        }
        (segments, kept, largest)
    }

    /// Checkpointing only the first segments costs less time, and may be enough. Each one more lowers the peak or
    /// leaves it, so without a plan that fits, they are the fewest that reach the lowest.
    fn first_that_fit(
        &self,
        mut segments: Vec<Range<usize>>,
        budget: Option<u64>,
    ) -> Vec<Range<usize>> {
        let Some(budget) = budget else {
            return segments;
        };
        let enough = self
            .replay(&segments, true)
            .max(budget.try_into().unwrap_or(i64::MAX));
        let counts: Vec<usize> = (0..segments.len()).collect();
        segments.truncate(
            counts.partition_point(|&count| self.replay(&segments[..count], true) > enough),
        );
        segments
    }

    fn candidate(&self, segments: Vec<Range<usize>>) -> Candidate {
        let added = segments
            .iter()
            .flat_map(|range| &self.blocks[range.clone()])
            .map(|block| block.forward_time)
            .sum();
        Candidate {
            activation_peak: self.replay(&segments, true),
            segments,
            added,
        }
    }

    /// The peak if each segment drops what it saved, and allocates it again as its backward begins.
    fn replay(&self, segments: &[Range<usize>], activations_only: bool) -> i64 {
        let backward = |range: &Range<usize>| {
            self.blocks[range.clone()]
                .iter()
                .filter_map(|block| block.backward)
                .reduce(Span::hull)
        };
        let spans: Vec<_> = segments
            .iter()
            .map(|range| {
                (
                    self.blocks[range.start]
                        .visit
                        .span
                        .hull(self.blocks[range.end - 1].visit.span),
                    backward(range),
                    range,
                )
            })
            .collect();
        let input_of = |range: &Range<usize>| self.blocks[range.start.checked_sub(1)?].output;
        let held: FxHashMap<usize, Span> = spans
            .iter()
            .filter_map(|&(_, backward, range)| input_of(range).zip(backward))
            .collect();
        let segment_at = |time: i64| {
            let place = spans
                .partition_point(|(forward, ..)| forward.start <= time)
                .checked_sub(1)?;
            Some(&spans[place]).filter(|(forward, ..)| time < forward.end)
        };
        let mut changes: Vec<Delta> = Vec::new();
        for (index, &(mut allocation, _)) in self
            .allocations
            .iter()
            .enumerate()
            .filter(|(_, (_, is_activation))| *is_activation || !activations_only)
        {
            // A checkpoint holds on to its input until it has run again.
            allocation.freed = allocation
                .freed
                .max(held.get(&index).map_or(i64::MIN, |backward| backward.end));
            let Some(&(forward, Some(backward), range)) = segment_at(allocation.made) else {
                changes.extend(allocation.changes());
                continue;
            };
            let is_saved = allocation.freed > backward.start
                && self.blocks[range.end - 1].output != Some(index);
            changes.extend(
                Allocation {
                    freed: if is_saved {
                        forward.end
                    } else {
                        allocation.freed
                    },
                    ..allocation
                }
                .changes(),
            );
            let again = |time: i64| time.min(forward.end) - forward.start + 1;
            changes.push((backward.start, again(allocation.made), allocation.bytes));
            changes.push(if is_saved {
                (allocation.freed, 0, -allocation.bytes)
            } else {
                (backward.start, again(allocation.freed), -allocation.bytes)
            });
        }
        peak(changes.into_iter().filter(|&(time, ..)| time < self.end)).0
    }
}
