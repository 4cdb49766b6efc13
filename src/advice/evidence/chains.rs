//! Finds chains: runs of memory-bound operators that one fused kernel could replace.
//!
//! Two neighbouring calls of the busiest device are in one chain if both are fusable and nothing
//! separates them, such as the end of a step or a collective. [`ChainKey`] lists what must agree.
//! With Python stacks, a function or module that runs nothing but fusable calls gets a chain of its
//! own, which can then be named after it.
//!
//! ```text
//! calls    mm   pow  mean  rsqrt  mul   add  gelu   mm   relu   mm
//! frames        `----- RMSNorm -----'
//! chains        `-------- 1 --------'   `-- 2 --'        (a single call is no chain)
//! ```

use crate::cost::{Family, Unmodeled};
use crate::link::{AutogradPass, StepId};
use crate::names::Tag;
use crate::run::{Bucket, Call, CallId, ProcessorId, View};
use crate::trace::{FrameId, Id, IdVec, Ids, Marks, NameId};
use rayon::prelude::*;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// A fusable function is looked for in at most this many frames around an operator.
const MAX_FRAMES: usize = 64;

// What a Python frame runs is one byte, so that threads can update it without a lock. The values 0
// and 1 count its fusable calls, and the value only ever rises.
/// The frame runs two or more calls, which are all fusable.
const SEVERAL_FUSABLE: u8 = 2;
/// The frame runs at least one call that is not fusable.
const NOT_FUSABLE: u8 = 3;

/// Neighbouring fusable calls are in one chain when their keys are equal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ChainKey {
    /// The outermost frame around the call that runs several calls, all of them fusable.
    pub fusable_frame: Option<FrameId>,
    pub phase: AutogradPass,
    /// The name of the range of the optimizer's step, if the call is inside one.
    pub optimizer: Option<NameId>,
    step: Option<StepId>,
    /// How many collectives and transfers were launched before the call.
    barriers_before: usize,
    is_in_module: bool,
}

/// Finds the chains of the busiest device.
pub(crate) struct ChainFinder<'a> {
    view: &'a View,
    /// The calls that other findings count. They are in no chain.
    claimed: Marks<CallId>,
    processor: ProcessorId,
    /// When collectives and transfers were launched, in order. Each needs its input whole, so no
    /// chain crosses one.
    barriers: Vec<i64>,
    /// For each Python frame, what it runs: 0, 1, [`SEVERAL_FUSABLE`] or [`NOT_FUSABLE`].
    frame_contents: Vec<AtomicU8>,
    /// Whether a frame's name means something to the user.
    is_nameable: IdVec<NameId, bool>,
    is_optimizer_step: IdVec<NameId, bool>,
    is_fused_optimizer: IdVec<NameId, bool>,
    is_elementwise_kernel: IdVec<NameId, bool>,
}

impl<'a> ChainFinder<'a> {
    pub fn new(view: &'a View, claimed: Marks<CallId>) -> Self {
        let trace = &view.trace;
        let mut barriers = view.work_ids().select(|id| {
            let work = view.work(id);
            matches!(work.bucket, Bucket::Communication | Bucket::Transfer).then_some(work.launched)
        });
        barriers.par_sort_unstable();
        let frames = &trace.events.frames;
        let finder = Self {
            view,
            claimed,
            processor: view.main_processor(),
            barriers,
            frame_contents: (0..frames.len()).map(|_| AtomicU8::new(0)).collect(),
            is_nameable: trace
                .by_name(|name| Tag::UserFrame.fits(name) || Tag::ModuleFrame.fits(name)),
            is_optimizer_step: Tag::OptimizerStep.among(trace),
            is_fused_optimizer: Tag::FusedOptimizer.among(trace),
            is_elementwise_kernel: Tag::ElementwiseKernel.among(trace),
        };
        if !frames.is_empty() {
            // A function also runs the calls that are not selected.
            let whole = view.part().map_or(view, |part| &part.surroundings);
            whole
                .call_ids()
                .for_each(|id| finder.count_in_frames(whole, &whole.call(id)));
        }
        finder
    }

    /// Visits the chains that begin in `piece`, wherever they end. Threads can so take a piece
    /// each, and every chain is visited once.
    pub fn for_each_in(&self, piece: Ids<CallId>, mut visit: impl FnMut(ChainKey, &[CallId])) {
        let Some(first) = self.calls_of_device(piece).next() else {
            return;
        };
        let call_before = self.calls_of_device(Ids::below(first.index())).next_back();
        let mut previous_key = call_before.and_then(|id| self.key(id));
        let mut chain = Vec::new();

        for id in self.calls_of_device(Ids::new(first.index()..self.view.call_count())) {
            let key = self.key(id);
            let continues_previous = key.is_some() && key == previous_key;
            if continues_previous {
                // While `chain` is empty, the calls belong to a chain of an earlier piece.
                if !chain.is_empty() {
                    chain.push(id);
                } else if id.index() >= piece.end {
                    return;
                }
                continue;
            }
            visit_if_chain(previous_key, &chain, &mut visit);
            if id.index() >= piece.end {
                return;
            }
            chain.clear();
            chain.push(id);
            previous_key = key;
        }
        visit_if_chain(previous_key, &chain, &mut visit);
    }

    fn calls_of_device(&self, ids: Ids<CallId>) -> impl DoubleEndedIterator<Item = CallId> {
        ids.iter()
            .filter(|&id| self.view.call(id).processor == self.processor)
    }

    /// Adds a call to the contents of the frames around it. The outcome is the same in any order of
    /// calls.
    fn count_in_frames(&self, view: &View, call: &Call) {
        if view.autograd_pass(call) == AutogradPass::Backward {
            return;
        }
        let is_fusable = self.is_fusable(view, call);
        for frame in self.view.links.stacks.frames(call.op) {
            let contents = &self.frame_contents[frame.index()];
            let update = contents.try_update(Relaxed, Relaxed, |old| raised(old, is_fusable));
            // Where one frame does not change, the frames around it will not change either.
            if update.is_err() {
                break;
            }
        }
    }

    /// Whether the call is a plain memory-bound one. Generated kernels, and the operators of other
    /// libraries, are fused already.
    fn is_fusable(&self, view: &View, call: &Call) -> bool {
        let price = view.price(call.price);
        if price.is_kernel {
            return self.is_elementwise_kernel[price.name];
        }
        let is_plain = price.is_aten
            && !price.family.is_matmul_like()
            && !matches!(price.family, Family::Compiled | Family::Other)
            && !self.is_fused_optimizer[price.name];
        if !is_plain {
            return false;
        }
        match view.roof(call) {
            Some(roof) => !roof.is_compute_bound(),
            // Only the shapes or the device are missing. On a GPU, the plain families are
            // memory-bound at any size. On a CPU, that is sure only of an optimizer's operators.
            None => {
                let is_memory_bound =
                    self.view.on_gpu() || self.optimizer_step_around(call).is_some();
                is_memory_bound && matches!(price.cost, Ok(_) | Err(Unmodeled::NoShapes))
            }
        }
    }

    /// `None` for a call that can be in no chain.
    fn key(&self, id: CallId) -> Option<ChainKey> {
        let view = self.view;
        let call = view.call(id);
        if self.claimed.has(id) || !self.is_fusable(view, &call) {
            return None;
        }
        Some(ChainKey {
            fusable_frame: self.outermost_fusable_frame(&call),
            phase: view.autograd_pass(&call),
            optimizer: self.optimizer_step_around(&call),
            step: call.step,
            barriers_before: self.barriers_before(&call),
            is_in_module: view.module_of(&call).is_some(),
        })
    }

    /// PyTorch's own frames are passed over, since their names tell the user nothing.
    fn outermost_fusable_frame(&self, call: &Call) -> Option<FrameId> {
        let frames = &self.view.trace.events.frames;
        let mut outermost = None;
        for frame in self.view.links.stacks.frames(call.op).take(MAX_FRAMES) {
            let contents = self.frame_contents[frame.index()].load(Relaxed);
            if contents == NOT_FUSABLE {
                break;
            }
            if contents == SEVERAL_FUSABLE && self.is_nameable[frames.get(frame).name] {
                outermost = Some(frame);
            }
        }
        outermost
    }

    fn optimizer_step_around(&self, call: &Call) -> Option<NameId> {
        let tree = &self.view.links.tree;
        tree.lineage(tree.annotation(call.op?))
            .map(|range| self.view.trace.op(range).name)
            .find(|&name| self.is_optimizer_step[name])
    }

    fn barriers_before(&self, call: &Call) -> usize {
        let Some(op) = call.op else {
            return 0;
        };
        let start = self.view.trace.op(op).span.start;
        self.barriers.partition_point(|&time| time < start)
    }
}

/// The contents of a frame after one more call, or `None` if they stay as they are.
fn raised(contents: u8, is_fusable: bool) -> Option<u8> {
    match contents {
        NOT_FUSABLE => None,
        _ if !is_fusable => Some(NOT_FUSABLE),
        SEVERAL_FUSABLE => None,
        count => Some(count + 1),
    }
}

fn visit_if_chain(
    key: Option<ChainKey>,
    calls: &[CallId],
    visit: &mut impl FnMut(ChainKey, &[CallId]),
) {
    if let Some(key) = key
        && calls.len() > 1
    {
        visit(key, calls);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unfusable_call_spoils_a_frame_for_good() {
        assert_eq!(raised(0, true), Some(1));
        assert_eq!(raised(1, true), Some(SEVERAL_FUSABLE));
        assert_eq!(raised(SEVERAL_FUSABLE, true), None);
        assert_eq!(raised(SEVERAL_FUSABLE, false), Some(NOT_FUSABLE));
        assert_eq!(raised(NOT_FUSABLE, true), None);
    }
}
