//! Finds the visits in one sweep over the operators, in order of time.
//!
//! Each thread has a stack of open visits, with the outermost at the bottom. The next operator's
//! module path is compared with that stack from the bottom up. Visits that match go on, the others
//! end, and the rest of the path opens new ones. If the stack is `Block, Norm` and the path is
//! `Block/MLP`, then `Block` goes on, `Norm` ends and `MLP` opens.

use super::weights::Weights;
use super::{Visit, VisitId, Visits};
use crate::cost::Family;
use crate::link::{AutogradPass, PathId};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{FrameId, IdVec, NameId, Op, OpId, ThreadId};
use rustc_hash::FxHashMap;
use std::mem;

pub(super) fn find_visits(view: &View) -> Visits {
    let mut builder = VisitBuilder::new(view);
    for id in view.trace.events.operators.iter() {
        let op = view.trace.op(id);
        if !view.is_selected_on_host(op.span.start) {
            continue;
        }
        if view.links.autograd.pass(id) == AutogradPass::Forward {
            builder.add_forward_op(id, &op);
        } else {
            builder.end_forward_pass(op.span.start);
        }
    }
    builder.visits
}

struct VisitBuilder<'a> {
    view: &'a View,
    weights: Weights<'a>,
    /// Whether a name is that of the Python frame of a module's call.
    is_module_frame: IdVec<NameId, bool>,
    is_matmul: IdVec<NameId, bool>,

    visits: Visits,
    /// Each thread's open visits, outermost first.
    stacks: FxHashMap<ThreadId, Vec<VisitId>>,
    /// The number of the current forward pass.
    pass: usize,
    /// Whether a backward pass has run since the last visit was opened.
    is_after_backward: bool,
    /// The operators outside any module since the last operator inside one. It is `None` if no
    /// forward pass is under way: at first, and after a backward pass, an optimizer or a loader.
    ops_since_module: Option<Vec<OpId>>,

    // These two describe the current operator. They are fields so that their memory is reused.
    /// The modules around the operator, outermost first.
    path: Vec<PathId>,
    /// The Python frame of each module in `path`, or nothing if the two do not pair up.
    frames: Vec<FrameId>,
}

impl<'a> VisitBuilder<'a> {
    fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let fsdp_time = trace.time_in(&Tag::ShardingRange.among(trace));
        Self {
            view,
            weights: Weights::new(view, &fsdp_time),
            is_module_frame: Tag::ModuleFrame.among(trace),
            is_matmul: trace.by_name(|name| {
                let rule = view.costs.rule(name);
                rule.is_some_and(|rule| rule.family == Family::Matmul)
            }),
            visits: Visits {
                all: IdVec::default(),
                innermost: IdVec::filled(None, trace.events.ops.len()),
                between_modules: Vec::new(),
                fsdp_time,
            },
            stacks: FxHashMap::default(),
            pass: 0,
            is_after_backward: false,
            ops_since_module: None,
            path: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// An operator of the backward pass ends the open visits of all threads.
    fn end_forward_pass(&mut self, time: i64) {
        for (_, stack) in self.stacks.drain() {
            for visit in stack {
                self.visits.all[visit].span.end = time;
            }
        }
        self.is_after_backward = true;
        self.ops_since_module = None;
    }

    fn add_forward_op(&mut self, id: OpId, op: &Op) {
        self.read_path(id);
        if self.is_in_optimizer_or_loader() {
            self.path.clear();
            self.ops_since_module = None;
        } else {
            self.track_ops_between_modules(id, op);
        }
        self.read_frames(id);

        let mut stack = mem::take(self.stacks.entry(op.thread).or_default());
        let continuing = self.count_continuing_visits(&stack, op);
        for ended in stack.drain(continuing..) {
            self.visits.all[ended].span.end = op.span.start;
        }
        self.open_visits(&mut stack, op);
        self.add_op_to_visits(&stack, id, op);
        self.stacks.insert(op.thread, stack);
    }

    fn read_path(&mut self, id: OpId) {
        let stacks = &self.view.links.stacks;
        self.path.clear();
        self.path.extend(stacks.paths.lineage(stacks.module(id)));
        self.path.reverse();
    }

    fn read_frames(&mut self, id: OpId) {
        let view = self.view;
        self.frames.clear();
        for frame in view.links.stacks.frames(Some(id)) {
            if self.is_module_frame[view.trace.events.frames.get(frame).name] {
                self.frames.push(frame);
            }
        }
        self.frames.reverse();
        if self.frames.len() != self.path.len() {
            self.frames.clear();
        }
    }

    /// Where annotations stand in for modules, the optimizer's and the loader's ranges look like
    /// outermost modules. They are no part of the model.
    fn is_in_optimizer_or_loader(&self) -> bool {
        let Some(&outermost) = self.path.first() else {
            return false;
        };
        let view = self.view;
        let name = view.links.stacks.paths.last_name(&view.trace, outermost);
        Tag::OptimizerRange.fits(name) || Tag::DataLoading.fits(name)
    }

    /// An operator outside any module waits in a list. It turns out to be between modules when the
    /// same forward pass, in the same step, enters another module.
    fn track_ops_between_modules(&mut self, id: OpId, op: &Op) {
        if self.path.is_empty() {
            if let Some(waiting_ops) = &mut self.ops_since_module {
                waiting_ops.push(id);
            }
            return;
        }
        let Some(waiting_ops) = self.ops_since_module.replace(Vec::new()) else {
            return;
        };
        if let Some(&first) = waiting_ops.first()
            && self.is_same_step(self.view.trace.op(first).span.start, op.span.start)
        {
            self.visits.between_modules.extend(waiting_ops);
        }
    }

    fn is_same_step(&self, time: i64, other_time: i64) -> bool {
        let steps = &self.view.links.steps;
        steps.at(time) == steps.at(other_time)
    }

    /// How many of the thread's open visits, from the outermost in, also hold the operator.
    fn count_continuing_visits(&self, stack: &[VisitId], op: &Op) -> usize {
        // No visit goes on into the next step, even if that step begins in the same module.
        if let Some(&outermost) = stack.first()
            && !self.is_same_step(self.visits.all[outermost].span.start, op.span.start)
        {
            return 0;
        }
        let mut depth = 0;
        for (&visit, &module) in stack.iter().zip(&self.path) {
            let visit = &self.visits.all[visit];
            if visit.module != module || visit.frame != self.frames.get(depth).copied() {
                break;
            }
            depth += 1;
        }
        depth
    }

    /// Opens a visit for each module of the operator's path that is not yet on the stack.
    fn open_visits(&mut self, stack: &mut Vec<VisitId>, op: &Op) {
        for depth in stack.len()..self.path.len() {
            if self.is_after_backward {
                self.pass += 1;
                self.is_after_backward = false;
            }
            let visit = self.visits.all.push(Visit {
                module: self.path[depth],
                frame: self.frames.get(depth).copied(),
                parent: stack.last().copied(),
                span: op.span,
                pass: self.pass,
                input_bytes: None,
                own_parameter_bytes: 0,
                runs_matmul: false,
                left_alive: 0,
            });
            stack.push(visit);
        }
    }

    /// Adds what the operator tells to each of the visits around it.
    fn add_op_to_visits(&mut self, stack: &[VisitId], id: OpId, op: &Op) {
        let trace = &self.view.trace;
        let Some(&innermost) = stack.last() else {
            return;
        };
        self.visits.innermost[id] = Some(innermost);

        let signature = trace.op_signature(id);
        for &visit in stack {
            let visit = &mut self.visits.all[visit];
            visit.span.end = visit.span.end.max(op.span.end);
            visit.runs_matmul |= self.is_matmul[op.name];
            if visit.input_bytes.is_none()
                && let Some(first_tensor) = signature.tensors().next()
            {
                visit.input_bytes = first_tensor.byte_count();
            }
        }

        // Operators inside an ATen operator take the same weights again, so only it counts.
        let parent = self.view.links.tree.parent(id);
        let is_inside_aten = parent.is_some_and(|parent| Tag::Aten.fits(trace.op_name(parent)));
        if !is_inside_aten {
            self.visits.all[innermost].own_parameter_bytes += self.weights.local_bytes(id);
        }
    }
}
