//! Turns one training step into what the planner works on: a chain of blocks, and the allocations
//! that are alive during the step.
//!
//! The chain begins as the outermost modules. A module that holds most of the activations leaves
//! little to choose from, so it is replaced by the modules inside it, until none is left:
//!
//! ```text
//! Model (100%)
//! Embedding (5%)   Encoder (90%)                                  Head (5%)
//! Embedding (5%)   Layer 0 (30%)   Layer 1 (30%)   Layer 2 (30%)  Head (5%)
//! ```

use crate::analysis::memory::allocations::{Allocation, NEVER};
use crate::analysis::memory::usage::Usage;
use crate::analysis::memory::visits::{Visit, VisitId, Visits};
use crate::link::PathId;
use crate::run::View;
use crate::trace::Span;
use std::ops::Range;

/// A block with a larger share of the activations is replaced by the modules inside it.
const MAX_SHARE_OF_ONE_BLOCK: f64 = 0.6;
/// Allocators round a tensor's size up, by less than this many bytes.
const ALLOCATOR_ROUNDING_BYTES: i64 = 512;

/// Consecutive blocks that are checkpointed together, as indices into [`TrainingStep::blocks`].
pub(super) type Segment = Range<usize>;

/// One forward call of a module, which a plan either recomputes whole or leaves alone.
pub(super) struct Block {
    pub module: PathId,
    /// The call of the module around it.
    pub parent: Option<VisitId>,
    /// When the host ran its forward pass.
    pub forward: Span,
    /// When the host computed the gradients of its operators, if it did.
    pub backward: Option<Span>,
    /// The time of its forward work, in nanoseconds, which recomputing it would add to a step.
    pub forward_time: i64,
    /// The bytes that it allocates and that outlive it, including its output.
    pub left_alive: i64,
    /// The size of the first tensor that it touches.
    input_bytes: Option<u64>,
    /// The tensor that it hands to the next block, as an index into [`TrainingStep::allocations`].
    pub output: Option<usize>,
}

/// An allocation that is alive at some time during the step.
#[derive(Clone, Copy)]
pub(super) struct StepAllocation {
    pub allocation: Allocation,
    pub is_activation: bool,
}

/// One forward pass, and all that follows it up to the next.
pub(super) struct TrainingStep {
    /// The blocks, in the order in which they ran.
    pub blocks: Vec<Block>,
    pub allocations: Vec<StepAllocation>,
    /// When the next forward pass begins.
    pub end: i64,
}

impl TrainingStep {
    /// The error tells the user why the trace has no step to plan from.
    pub fn new(view: &View, visits: &Visits, usage: &Usage) -> Result<Self, &'static str> {
        let pass = pass_to_plan(view, visits)?;
        let mut blocks: Vec<Block> = line_up_visits(visits, pass)
            .into_iter()
            .map(|visit| Block::new(&visits.all[visit]))
            .collect();
        measure_forward_times(view, &mut blocks);
        find_backward_spans(view, &mut blocks);

        let first_visit = visits.all.iter().find(|visit| visit.pass == pass);
        let next_pass_visit = visits.all.iter().find(|visit| visit.pass > pass);
        let start = first_visit.map_or(0, |visit| visit.span.start);
        let end = next_pass_visit.map_or(NEVER, |visit| visit.span.start);
        let mut allocations = Vec::new();
        for &allocation in &usage.allocations {
            if allocation.made < end && allocation.freed >= start {
                allocations.push(StepAllocation {
                    allocation,
                    is_activation: visits.is_activation(view, &allocation),
                });
            }
        }

        let mut step = Self {
            blocks,
            allocations,
            end,
        };
        step.find_outputs();
        Ok(step)
    }

    /// The size of the tensor that a block hands to the next, or 0 if it has none.
    pub fn output_bytes(&self, block: &Block) -> i64 {
        match block.output {
            Some(output) => self.allocations[output].allocation.bytes,
            None => 0,
        }
    }

    /// A trace does not say which tensor a module returns. Among the tensors that outlive a block,
    /// its output is taken to be the last one that has the size of the next block's input. If none
    /// has that size, it is simply the last one.
    fn find_outputs(&mut self) {
        for (index, StepAllocation { allocation, .. }) in self.allocations.iter().enumerate() {
            let Some(block_index) = block_at(&self.blocks, allocation.made) else {
                continue;
            };
            let block = &self.blocks[block_index];
            if allocation.freed <= block.forward.end {
                continue;
            }
            let has_matching_output =
                block.output.is_some() && self.is_next_input(block_index, self.output_bytes(block));
            if !has_matching_output || self.is_next_input(block_index, allocation.bytes) {
                self.blocks[block_index].output = Some(index);
            }
        }
    }

    /// Whether an allocation of this size could be the input of the block after the given one.
    fn is_next_input(&self, block_index: usize, allocated_bytes: i64) -> bool {
        let next_block = self.blocks.get(block_index + 1);
        let Some(input_bytes) = next_block.and_then(|block| block.input_bytes) else {
            return false;
        };
        (0..ALLOCATOR_ROUNDING_BYTES).contains(&(allocated_bytes - input_bytes as i64))
    }
}

impl Block {
    /// The block's work, backward pass and output are found later.
    fn new(visit: &Visit) -> Self {
        Self {
            module: visit.module,
            parent: visit.parent,
            forward: visit.span,
            backward: None,
            forward_time: 0,
            left_alive: visit.left_alive,
            input_bytes: visit.input_bytes,
            output: None,
        }
    }
}

/// The number of the last forward pass that a backward pass follows. Being last, it is past any
/// warm-up.
fn pass_to_plan(view: &View, visits: &Visits) -> Result<usize, &'static str> {
    let autograd = &view.links.autograd;
    if !autograd.reaches_forward() {
        return Err(
            "it has no backward pass, so there is nothing to checkpoint; record a training step",
        );
    }
    if autograd.recomputes() {
        return Err(
            "it already recomputes activations; record a step without checkpointing to plan from",
        );
    }
    for op in view.trace.events.operators.iter().rev() {
        if let Some(forward_op) = autograd.forward(op)
            && let Some(visit) = visits.innermost[forward_op]
        {
            return Ok(visits.all[visit].pass);
        }
    }
    Err("it names no modules; record with with_stack=True")
}

/// Chooses the visits of a pass that become its blocks, as the top of this file shows.
fn line_up_visits(visits: &Visits, pass: usize) -> Vec<VisitId> {
    let mut chain = children(visits, pass, None);
    while let Some(index) = visit_to_open(visits, pass, &chain) {
        let inner_visits = children(visits, pass, Some(chain[index]));
        chain.splice(index..=index, inner_visits);
    }
    chain
}

/// The index in `chain` of a visit that holds most of the activations and has modules inside it.
fn visit_to_open(visits: &Visits, pass: usize, chain: &[VisitId]) -> Option<usize> {
    let total_bytes: i64 = chain.iter().map(|&id| visits.all[id].left_alive).sum();
    let max_bytes = MAX_SHARE_OF_ONE_BLOCK * total_bytes as f64;
    chain.iter().position(|&id| {
        visits.all[id].left_alive as f64 > max_bytes && !children(visits, pass, Some(id)).is_empty()
    })
}

/// The visits of a pass that are directly inside `parent`, or the outermost ones for `None`.
fn children(visits: &Visits, pass: usize, parent: Option<VisitId>) -> Vec<VisitId> {
    let all_visits = visits.all.entries();
    all_visits
        .filter(|(_, visit)| visit.parent == parent && visit.pass == pass)
        .map(|(id, _)| id)
        .collect()
}

/// The index of the block whose forward pass the host is in at `time`.
fn block_at(blocks: &[Block], time: i64) -> Option<usize> {
    let started_count = blocks.partition_point(|block| block.forward.start <= time);
    let index = started_count.checked_sub(1)?;
    (time < blocks[index].forward.end).then_some(index)
}

fn measure_forward_times(view: &View, blocks: &mut [Block]) {
    for call in view.calls() {
        if let Some(op) = call.op
            && let Some(index) = block_at(blocks, view.trace.op(op).span.start)
        {
            blocks[index].forward_time += call.time;
        }
    }
}

/// A block's backward pass spans all backward operators whose forward operator ran in the block.
fn find_backward_spans(view: &View, blocks: &mut [Block]) {
    let trace = &view.trace;
    for op in trace.events.operators.iter() {
        if let Some(forward_op) = view.links.autograd.forward(op)
            && let Some(index) = block_at(blocks, trace.op(forward_op).span.start)
        {
            let span = trace.op(op).span;
            let block = &mut blocks[index];
            block.backward = Some(match block.backward {
                Some(so_far) => so_far.hull(span),
                None => span,
            });
        }
    }
}

#[cfg(test)]
impl TrainingStep {
    /// A chain of equal blocks for tests. Each saves 90 bytes for its backward pass, and hands on
    /// 10 bytes that the next block's backward pass needs. Each pass of a block takes 10 ns.
    pub fn of_equal_blocks(count: i64) -> Self {
        use crate::trace::Id;

        let activation = |bytes, made, freed| StepAllocation {
            allocation: Allocation {
                bytes,
                made,
                freed,
                op: None,
            },
            is_activation: true,
        };
        let ten_from = |start| Span {
            start,
            end: start + 10,
        };
        let mut blocks = Vec::new();
        let mut allocations = Vec::new();
        for index in 0..count {
            let forward = ten_from(10 * index);
            let backward = ten_from(10 * (2 * count - index));
            allocations.push(activation(90, forward.start + 1, backward.end - 1));
            allocations.push(activation(10, forward.start + 5, backward.start - 1));
            blocks.push(Block {
                module: PathId::from_index(0),
                parent: None,
                forward,
                backward: Some(backward),
                forward_time: 10,
                left_alive: 100,
                input_bytes: Some(10),
                output: None,
            });
        }
        let mut step = Self {
            blocks,
            allocations,
            end: NEVER,
        };
        step.find_outputs();
        step
    }
}
