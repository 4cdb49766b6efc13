//! Runs of memory-bound operators that follow each other with nothing in between.

use crate::cost::{Family, Unmodeled};
use crate::link::{AutogradPass, StepId};
use crate::names::Tag;
use crate::run::{Bucket, Call, CallId, ProcessorId, View};
use crate::trace::{FrameId, Id, IdVec, Ids, Marks, NameId};
use rayon::prelude::*;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// How far out from an operator a fusable function is looked for.
const MAX_FRAMES: usize = 64;

/// What a frame runs: 0, 1 or several fusable calls, or else anything that is not.
const SEVERAL: u8 = 2;
const UNFUSABLE: u8 = 3;

/// Neighbouring calls are in one chain when all of this is equal.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Link {
    /// The outermost frame around it that runs several operators, all fusable.
    pub unit: Option<FrameId>,
    pub phase: AutogradPass,
    /// The range of the optimizer's step.
    pub optimizer: Option<NameId>,
    step: Option<StepId>,
    barriers_before: usize,
    in_module: bool,
}

/// Finds the chains of the busiest device.
pub(super) struct ChainFinder<'a> {
    view: &'a View,
    /// The calls that other findings have.
    taken: Marks<CallId>,
    processor: ProcessorId,
    /// A collective or a copy to the host needs its input whole, so no chain crosses one.
    barriers: Vec<i64>,
    frame_contents: Vec<AtomicU8>,
    is_plumbing: IdVec<NameId, bool>,
    is_optimizer_step: IdVec<NameId, bool>,
    is_fused: IdVec<NameId, bool>,
    is_elementwise_kernel: IdVec<NameId, bool>,
}

impl<'a> ChainFinder<'a> {
    pub fn new(view: &'a View, taken: Marks<CallId>) -> Self {
        let trace = &view.trace;
        let mut barriers = view.work_ids().select(|id| {
            let work = view.work(id);
            matches!(work.bucket, Bucket::Communication | Bucket::Transfer).then_some(work.launched)
        });
        barriers.par_sort_unstable();
        let finder = Self {
            view,
            taken,
            processor: view.main_processor(),
            barriers,
            frame_contents: trace
                .events
                .frames
                .ids()
                .iter()
                .map(|_| AtomicU8::new(0))
                .collect(),
            is_optimizer_step: Tag::OptimizerStep.among(trace),
            is_plumbing: Tag::TorchFrame.among(trace),
            is_fused: Tag::FusedOptimizer.among(trace),
            is_elementwise_kernel: Tag::ElementwiseKernel.among(trace),
        };
        if !trace.events.frames.is_empty() {
            view.call_ids()
                .par_iter()
                .for_each(|id| finder.count_in_frames(&view.call(id)));
        }
        finder
    }

    /// The outcome is the same in any order of calls.
    fn count_in_frames(&self, call: &Call) {
        if self.view.phase(call) == AutogradPass::Backward {
            return;
        }
        let is_fusable = self.is_fusable(call);
        let raise = |now: u8| {
            if is_fusable {
                (now < SEVERAL).then_some(now + 1)
            } else {
                (now < UNFUSABLE).then_some(UNFUSABLE)
            }
        };
        let mut frames = self.view.links.stacks.frames(call.op);
        // Where one frame does not change, those around it will not either.
        frames.all(|frame| {
            self.frame_contents[frame.index()]
                .try_update(Relaxed, Relaxed, raise)
                .is_ok()
        });
    }

    /// Generated kernels and other libraries' fused ones are fused already.
    fn is_fusable(&self, call: &Call) -> bool {
        let view = self.view;
        let price = self.view.price(call.price);
        if price.is_kernel {
            return self.is_elementwise_kernel[price.name];
        }
        let is_plain =
            !price.family.is_product() && !matches!(price.family, Family::Compiled | Family::Other);
        // On a GPU, these families are memory-bound at any size.
        let lacks_only_figures =
            view.on_gpu() && matches!(price.cost, Ok(_) | Err(Unmodeled::NoShapes));
        let is_memory_bound = view
            .roof(call)
            .map_or(lacks_only_figures, |roof| !roof.is_compute_bound());
        is_plain && price.is_aten && !self.is_fused[price.name] && is_memory_bound
    }

    fn optimizer(&self, call: &Call) -> Option<NameId> {
        let trace = &self.view.trace;
        let tree = &self.view.links.tree;
        let mut ranges = tree
            .lineage(tree.annotation(call.op?))
            .map(|range| trace.op(range).name);
        ranges.find(|&name| self.is_optimizer_step[name])
    }

    fn link(&self, call: &Call) -> Option<Link> {
        let view = self.view;
        let trace = &view.trace;
        let contents = |frame: FrameId| self.frame_contents[frame.index()].load(Relaxed);
        let frames = view.links.stacks.frames(call.op).take(MAX_FRAMES);
        let units = frames
            .take_while(|&frame| contents(frame) != UNFUSABLE)
            .filter(|&frame| {
                contents(frame) == SEVERAL && !self.is_plumbing[trace.events.frames.get(frame).name]
            });
        let barriers_before = |start: i64| self.barriers.partition_point(|&time| time < start);
        self.is_fusable(call).then(|| Link {
            unit: units.last(),
            phase: view.phase(call),
            optimizer: self.optimizer(call),
            step: call.step,
            barriers_before: call
                .op
                .map_or(0, |op| barriers_before(trace.op(op).span.start)),
            in_module: view.module_of(call).is_some(),
        })
    }

    /// Visits the chains that begin in `piece`, wherever they end.
    pub fn for_each_in(&self, piece: Ids<CallId>, mut visit: impl FnMut(Link, &[CallId])) {
        let own = |ids: Ids<CallId>| {
            ids.iter()
                .filter(|&id| self.view.call(id).processor == self.processor)
        };
        let link = |id: CallId| {
            self.link(&self.view.call(id))
                .filter(|_| !self.taken.has(id))
        };
        let Some(first) = own(piece).next() else {
            return;
        };
        let mut current = own(Ids::below(first.index())).next_back().and_then(link);
        let mut chain = Vec::new();
        for id in own(Ids::new(first.index()..self.view.call_count())) {
            let next = link(id);
            let continues = next.is_some() && next == current;
            if !continues {
                current
                    .filter(|_| chain.len() > 1)
                    .inspect(|&link| visit(link, &chain));
                chain.clear();
            }
            if id.index() >= piece.end && chain.is_empty() {
                return;
            }
            // A chain that began in an earlier piece is that piece's.
            if !continues || !chain.is_empty() {
                chain.push(id);
            }
            current = next;
        }
        current
            .filter(|_| chain.len() > 1)
            .inspect(|&link| visit(link, &chain));
    }
}
