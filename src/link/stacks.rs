//! Where in the user's code an operator ran: its stack, module and source line.

use super::autograd::{Autograd, Phase};
use super::nesting::{Cursor, nest};
use crate::trace::{FrameId, Id, IdVec, Interner, NameId, OpId, Span, Trace, ids};
use rayon::slice::ParallelSliceMut;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::sync::Arc;

ids!(PathId);

const MODULE_PREFIX: &str = "nn.Module: ";
/// Deeper stacks are cut, so that everything that walks one stays linear.
const MAX_STACK_DEPTH: u16 = 512;

/// `nn.Module: Linear_3` and `Linear_3` give `Linear`.
pub(crate) fn module_class(name: &str) -> &str {
    let name = name.strip_prefix(MODULE_PREFIX).unwrap_or(name);
    match (name.split_once(" ("), name.rsplit_once('_')) {
        (Some((class, _)), _) => class,
        (_, Some((class, count))) if count.bytes().all(|byte| byte.is_ascii_digit()) => class,
        _ => name,
    }
}

/// A frame outside PyTorch, Triton and the plumbing of Python's library.
fn is_user_code(frame: &str) -> bool {
    const PLUMBING: [&str; 7] =
        ["torch/", "triton/", "contextlib.py", "functools.py", "threading.py", "runpy.py", "<frozen"];
    let inside = |part: &&str| frame.starts_with(part) || frame.contains(&format!("-packages/{part}"));
    frame.contains("): ") && !frame.starts_with(MODULE_PREFIX) && !PLUMBING.iter().any(inside)
}

/// An annotation that the user wrote, not one of the framework's.
fn is_user_range(name: &str) -> bool {
    !["ProfilerStep#", "nccl:", "gloo:", "## Call Compiled"].iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn intern_recorded_frames(trace: &mut Trace) {
    let stacks: FxHashSet<NameId> = trace.events.ops.iter().filter_map(|op| op.stack).collect();
    for stack in stacks {
        for frame in Arc::clone(&trace.symbols.names[stack]).split(';') {
            trace.symbols.names.intern(frame.into());
        }
    }
}

pub(super) struct FrameTree {
    order: Vec<FrameId>,
    parent: IdVec<FrameId, Option<FrameId>>,
}

impl FrameTree {
    pub fn new(trace: &Trace) -> Self {
        let frames = &trace.events.frames;
        let mut order: Vec<FrameId> = (0..frames.len()).map(FrameId::from_index).collect();
        order.par_sort_by_key(|id| (frames[id.index()].span.start, Reverse(frames[id.index()].span.end)));
        let mut parent = IdVec::filled(None, frames.len());
        nest(&order, |id| (frames[id.index()].thread, frames[id.index()].span), &mut parent);
        Self { order, parent }
    }
}

pub(super) struct Ops<'a> {
    pub order: &'a [OpId],
    pub annotations: &'a [OpId],
    pub parent: &'a IdVec<OpId, Option<OpId>>,
    pub annotation: &'a IdVec<OpId, Option<OpId>>,
    pub autograd: &'a Autograd,
}

#[derive(Clone, Copy, Default)]
struct PathFacts {
    module: Option<PathId>,
    source: Option<NameId>,
    depth: u16,
}

#[derive(Clone, Copy)]
struct Role {
    is_module: bool,
    is_source: bool,
}

/// Stacks and module paths share one trie. A backward operator has its forward operator's.
pub(crate) struct Stacks {
    paths: Interner<PathId, (Option<PathId>, NameId)>,
    facts: IdVec<PathId, PathFacts>,
    path: IdVec<OpId, Option<PathId>>,
    module: IdVec<OpId, Option<PathId>>,
    /// The innermost Python frame of each operator.
    pub frame: IdVec<OpId, Option<FrameId>>,
    pub frame_parent: IdVec<FrameId, Option<FrameId>>,
}

impl Stacks {
    pub(super) fn new(trace: &Trace, frames: FrameTree, ops: &Ops) -> Self {
        let count = ops.parent.len();
        let mut stacks = Self {
            paths: Interner::default(),
            facts: IdVec::default(),
            path: IdVec::filled(None, count),
            module: IdVec::filled(None, count),
            frame: IdVec::filled(None, count),
            frame_parent: frames.parent,
        };
        let names_modules = trace.symbols.names.values().any(|name| name.starts_with(MODULE_PREFIX));
        let roles = trace.by_name(|name| Role {
            is_module: if names_modules { name.starts_with(MODULE_PREFIX) } else { name.ends_with("): forward") },
            is_source: is_user_code(name),
        });
        let frame = |id: FrameId| &trace.events.frames[id.index()];
        let mut frame_path = IdVec::filled(None, frames.order.len());
        for &id in &frames.order {
            let outer = stacks.frame_parent[id].and_then(|outer| frame_path[outer]);
            frame_path[id] = stacks.extended(outer, frame(id).name, roles[frame(id).name]);
        }
        let mut cursor = Cursor::new(&frames.order, |id| (frame(id).thread, frame(id).span));
        let mut recorded: FxHashMap<NameId, Option<PathId>> = FxHashMap::default();
        for &id in ops.order {
            let op = trace.op(id);
            // Frames cross the edges of operators by a little, so the start alone decides.
            stacks.frame[id] = cursor.innermost((op.thread, Span::at(op.span.start)));
            stacks.path[id] = match op.stack {
                Some(stack) => *recorded.entry(stack).or_insert_with(|| {
                    let names = trace.name(stack).split(';').filter_map(|name| trace.symbols.names.find(name));
                    names.fold(None, |outer, name| stacks.extended(outer, name, roles[name]))
                }),
                None => stacks.frame[id]
                    .and_then(|frame| frame_path[frame])
                    .or(ops.parent[id].and_then(|outer| stacks.path[outer])),
            };
            stacks.module[id] = stacks.path[id].and_then(|path| stacks.facts[path].module);
        }
        if stacks.module.iter().all(Option::is_none) {
            stacks.take_annotations_as_modules(trace, ops);
        }
        stacks.credit_forward(ops);
        stacks
    }

    fn extended(&mut self, outer: Option<PathId>, name: NameId, role: Role) -> Option<PathId> {
        let above = outer.map_or(PathFacts::default(), |outer| self.facts[outer]);
        if above.depth >= MAX_STACK_DEPTH {
            return outer;
        }
        let path = self.paths.intern((outer, name));
        if path.index() == self.facts.len() {
            let source = if role.is_source { Some(name) } else { above.source };
            self.facts.push(PathFacts { module: above.module, source, depth: above.depth + 1 });
            if role.is_module {
                self.facts[path].module =
                    if above.module == outer { Some(path) } else { self.extended(above.module, name, role) };
            }
        }
        Some(path)
    }

    fn take_annotations_as_modules(&mut self, trace: &Trace, ops: &Ops) {
        for &id in ops.annotations {
            let outer = ops.parent[id].and_then(|outer| self.module[outer]);
            let role = Role { is_module: true, is_source: false };
            self.module[id] =
                if is_user_range(trace.op_name(id)) { self.extended(outer, trace.op(id).name, role) } else { outer };
        }
        for &id in ops.order {
            self.module[id] = ops.annotation[id].and_then(|annotation| self.module[annotation]);
            self.path[id] = self.path[id].or(self.module[id]);
        }
    }

    fn credit_forward(&mut self, ops: &Ops) {
        // A recomputed module is called without its parents; its name, unique to it, finds them.
        let mut by_name: FxHashMap<NameId, PathId> = FxHashMap::default();
        for &id in ops.order {
            let own = self.module[id].map(|module| (self.paths[module].1, module));
            match (ops.autograd.phase[id], own, ops.autograd.forward[id]) {
                (Phase::Forward, Some((name, module)), _) => drop(by_name.insert(name, module)),
                (Phase::Forward, ..) | (_, _, None) => {}
                (Phase::Recompute, Some((name, module)), _) => {
                    self.module[id] = Some(*by_name.get(&name).unwrap_or(&module))
                }
                (_, _, Some(forward)) => {
                    self.module[id] = self.module[forward];
                    self.path[id] = self.path[forward];
                    self.frame[id] = self.frame[forward];
                }
            }
        }
    }

    pub fn path(&self, op: OpId) -> Option<PathId> {
        self.path[op]
    }

    pub fn module(&self, op: OpId) -> Option<PathId> {
        self.module[op]
    }

    pub fn source(&self, op: OpId) -> Option<NameId> {
        self.facts[self.path[op]?].source
    }

    /// `path` and those that enclose it, innermost first.
    pub fn lineage(&self, path: Option<PathId>) -> impl Iterator<Item = PathId> {
        std::iter::successors(path, |&inner| self.paths[inner].0)
    }

    pub fn last_name<'t>(&self, trace: &'t Trace, path: PathId) -> &'t str {
        let name = trace.name(self.paths[path].1);
        let is_module = self.facts[path].module == Some(path);
        // A slash separates modules, so one that is named by its source file loses the folder.
        name.strip_prefix(MODULE_PREFIX).unwrap_or(if is_module && name.ends_with("): forward") {
            name.rsplit('/').next().unwrap_or(name)
        } else {
            name
        })
    }

    /// Whether a path stands for one module object, and not for any that share a name or a line.
    pub fn is_one_object(&self, trace: &Trace, module: PathId) -> bool {
        trace.name(self.paths[module].1).starts_with(MODULE_PREFIX)
    }

    /// Outermost first.
    pub fn names<'t>(&self, trace: &'t Trace, path: Option<PathId>) -> Vec<&'t str> {
        let mut names: Vec<&str> = self.lineage(path).map(|path| self.last_name(trace, path)).collect();
        names.reverse();
        names
    }
}
