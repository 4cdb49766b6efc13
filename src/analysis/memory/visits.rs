//! Each forward call of a module, as the unbroken run of operators inside it. This needs only
//! the operators' module paths, so it works whichever way the trace records them.

use super::weights::Weights;
use crate::cost::Family;
use crate::link::{AutogradPass, PathId};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{FrameId, IdVec, Intervals, OpId, Span, ThreadId, ids};
use rustc_hash::FxHashMap;

ids!(VisitId);

pub(super) struct Visit {
    pub module: PathId,
    /// Tells two calls in a row apart, where Python frames were recorded.
    frame: Option<FrameId>,
    pub parent: Option<VisitId>,
    /// It lasts until the next operator outside it, by when its temporaries are released.
    pub span: Span,
    /// Counts the backward passes before it.
    pub pass: usize,
    /// The size of the first tensor that it touches.
    pub input_bytes: Option<u64>,
    pub own_parameter_bytes: u64,
    /// It, or a module inside it, runs a product, whose operands may be parameters under any name.
    pub multiplies: bool,
    pub left_alive: i64,
}

pub(super) struct Visits {
    pub all: IdVec<VisitId, Visit>,
    /// The innermost.
    pub of_op: IdVec<OpId, Option<VisitId>>,
    /// Outside any module, but between two of one forward pass. In order.
    between: Vec<OpId>,
    sharding: Intervals,
}

impl Visits {
    pub fn new(view: &View) -> Self {
        let trace = &view.trace;
        let links = &view.links;
        let mut visits = Self {
            all: IdVec::default(),
            of_op: IdVec::filled(None, trace.events.ops.len()),
            between: Vec::new(),
            sharding: trace.time_in(&Tag::ShardingRange.among(trace)),
        };
        let mut open: FxHashMap<ThreadId, Vec<VisitId>> = FxHashMap::default();
        let mut weights = Weights::new(view, &visits.sharding);
        let is_module = Tag::ModuleFrame.among(trace);
        let is_product = trace.by_name(|name| {
            view.costs
                .rule(name)
                .is_some_and(|rule| rule.family == Family::Matmul)
        });
        // The operators since the last module, unless something has ended its pass.
        let mut since_module: Option<Vec<OpId>> = None;
        let mut pass = 0;
        let mut in_backward = false;
        let mut path = Vec::new();
        for id in trace
            .events
            .operators
            .iter()
            .filter(|&op| view.is_in_chosen_steps(trace.op(op).span.start))
        {
            let op = trace.op(id);
            if links.autograd.phase(id) != AutogradPass::Forward {
                open.drain()
                    .flat_map(|(_, stack)| stack)
                    .for_each(|visit| visits.all[visit].span.end = op.span.start);
                (in_backward, since_module) = (true, None);
                continue;
            }
            path.clear();
            path.extend(links.stacks.paths.lineage(links.stacks.module(id)));
            path.reverse();
            let is_optimizer = path.first().is_some_and(|&root| {
                let name = links.stacks.paths.last_name(trace, root);
                Tag::OptimizerRange.fits(name) || Tag::DataLoading.fits(name)
            });
            path.truncate(if is_optimizer { 0 } else { path.len() });
            if is_optimizer {
                since_module = None;
            } else if path.is_empty() {
                since_module.iter_mut().for_each(|ops| ops.push(id));
            } else {
                let is_same_step = |&other: &OpId| {
                    links.steps.at(trace.op(other).span.start) == links.steps.at(op.span.start)
                };
                let ops = since_module
                    .replace(Vec::new())
                    .filter(|ops| ops.first().is_some_and(is_same_step));
                visits.between.extend(ops.into_iter().flatten());
            }
            let mut frames: Vec<FrameId> = links
                .stacks
                .frames(Some(id))
                .filter(|&frame| is_module[trace.events.frames.get(frame).name])
                .collect();
            frames.reverse();
            let frame_at = |depth: usize| {
                frames
                    .get(depth)
                    .copied()
                    .filter(|_| frames.len() == path.len())
            };
            let stack = open.entry(op.thread).or_default();
            let is_new_step = stack.first().is_some_and(|&visit| {
                links.steps.at(visits.all[visit].span.start) != links.steps.at(op.span.start)
            });
            let shared = if is_new_step {
                0
            } else {
                let goes_on = |&(depth, (&visit, &module)): &(usize, (&VisitId, &PathId))| {
                    (visits.all[visit].module, visits.all[visit].frame) == (module, frame_at(depth))
                };
                stack
                    .iter()
                    .zip(&path)
                    .enumerate()
                    .take_while(goes_on)
                    .count()
            };
            stack
                .drain(shared..)
                .for_each(|visit| visits.all[visit].span.end = op.span.start);
            for &module in &path[shared..] {
                pass += usize::from(std::mem::take(&mut in_backward));
                let parent = stack.last().copied();
                stack.push(visits.all.push(Visit {
                    module,
                    frame: frame_at(stack.len()),
                    parent,
                    span: op.span,
                    pass,
                    input_bytes: None,
                    own_parameter_bytes: 0,
                    multiplies: false,
                    left_alive: 0,
                }));
            }
            let signature = trace.op_signature(id);
            for &visit in stack.iter() {
                let visit = &mut visits.all[visit];
                visit.span.end = visit.span.end.max(op.span.end);
                visit.multiplies |= is_product[op.name];
                visit.input_bytes = visit
                    .input_bytes
                    .or_else(|| signature.tensors().next()?.byte_count());
            }
            visits.of_op[id] = stack.last().copied();
            let is_outermost = links
                .tree
                .parent(id)
                .is_none_or(|parent| !Tag::Aten.fits(trace.op_name(parent)));
            if let Some(&visit) = stack.last().filter(|_| is_outermost) {
                visits.all[visit].own_parameter_bytes += weights.of(id);
            }
        }
        visits
    }

    /// Whether a forward operator is the model's. One outside any module is if the backward pass goes through it.
    pub fn is_in_model(&self, view: &View, op: OpId) -> bool {
        let has_gradient = || {
            view.links
                .tree
                .lineage(Some(op))
                .any(|outer| view.links.autograd.node(outer).is_some())
        };
        self.all.is_empty() || self.of_op[op].is_some() || has_gradient()
    }

    pub fn is_between_modules(&self, op: OpId) -> bool {
        self.between.binary_search(&op).is_ok()
    }

    /// What FSDP allocates holds gathered weights or gradients, and no activation.
    pub fn is_sharding(&self, view: &View, op: OpId) -> bool {
        self.sharding.has(view.trace.op(op).span.start)
    }
}
