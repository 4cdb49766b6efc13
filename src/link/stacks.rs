//! Where in the user's code an operator ran: its stack, module and source line.

use super::autograd::{Autograd, AutogradPass};
use super::paths::{PathId, Paths, Role};
use super::{Spans, Tree};
use crate::names::Tag;
use crate::parallel::{Memo, lock, unlocked};
use crate::trace::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

pub(super) fn intern_recorded_frames(trace: &mut Trace) {
    let is_stack = Marks::new(trace.symbols.names.len());
    trace
        .events
        .ops
        .ids()
        .par_iter()
        .filter_map(|op| trace.op(op).stack)
        .for_each(|stack| is_stack.set(stack));
    for stack in trace
        .symbols
        .names
        .ids()
        .iter()
        .filter(|&name| is_stack.has(name))
    {
        for frame in Arc::clone(&trace.symbols.names[stack]).split(';') {
            trace.symbols.names.intern(frame.into());
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Site {
    /// The innermost Python frame.
    frame: Option<FrameId>,
    path: Option<PathId>,
    module: Option<PathId>,
}
row!(Site {
    frame,
    path,
    module
});

/// A backward operator has the site of its forward operator.
pub(crate) struct Stacks {
    pub paths: Paths,
    /// Empty when the trace has no stacks, and no ranges of the user's.
    sites: Packed<OpId, Site>,
    frame_parent: Packed<FrameId, Option<FrameId>>,
}

impl Stacks {
    pub(super) fn new(trace: &Trace, tree: &Tree, autograd: &Autograd) -> Self {
        let Events {
            ops,
            frames,
            operators,
            ..
        } = &trace.events;
        let spans = Spans::new(frames, frames.ids());
        let frame_parent =
            Packed::from_pieces(&frames.ids().pieces(), |piece| spans.parents_in(piece));
        let mut stacks = Self {
            paths: Paths::default(),
            sites: Packed::default(),
            frame_parent,
        };
        if !frames.is_empty() || ops.any(|op| op.stack.is_some()) {
            (stacks.paths, stacks.sites) = stacks.trace_paths(trace, tree, &spans);
        }
        let ranges =
            (!stacks.paths.has_modules()).then(|| stacks.annotations_as_modules(trace, tree));
        if !stacks.paths.has_modules() && stacks.sites.is_empty() {
            return stacks;
        }
        let own = |op: OpId| {
            let Site { frame, path, .. } = stacks.site(op);
            let module = match &ranges {
                Some(ranges) => tree
                    .annotation(op)
                    .and_then(|range| ranges[trace.events.annotations.offset(range)]),
                None => path.and_then(|path| stacks.paths.module(path)),
            };
            Site {
                frame,
                path: path.or(module),
                module,
            }
        };
        let sites = credited_to_forward(*operators, &stacks.paths, autograd, own);
        Self { sites, ..stacks }
    }

    /// Each operator's frame and path.
    fn trace_paths(
        &self,
        trace: &Trace,
        tree: &Tree,
        frames: &Spans<FrameId, Frame>,
    ) -> (Paths, Packed<OpId, Site>) {
        let paths = Mutex::new(Paths::default());
        let roles = Role::of_frames(trace);
        let known_steps = Memo::new();
        let known_stacks = Memo::new();
        let extended = |outer, name| {
            known_steps.get((outer, name), |_| {
                lock(&paths).extended(outer, name, roles[name])
            })
        };
        let of_recorded = |&stack: &NameId| {
            trace
                .name(stack)
                .split(';')
                .filter_map(|name| trace.symbols.names.find(name))
                .fold(None, extended)
        };
        let sites = Packed::from_pieces(&tree.stretches, |stretch| {
            let (mut known, mut unknown) =
                (FxHashMap::<FrameId, Option<PathId>>::default(), Vec::new());
            let mut of_frame = |frame: FrameId| {
                let outer = self.frames_from(Some(frame)).find_map(|frame| {
                    let path = known.get(&frame).copied();
                    unknown.extend(path.is_none().then_some(frame));
                    path
                });
                unknown
                    .drain(..)
                    .rev()
                    .fold(outer.flatten(), |outer, frame| {
                        *known
                            .entry(frame)
                            .or_insert(extended(outer, trace.events.frames.get(frame).name))
                    })
            };
            let mut cursor = frames.cursor();
            tree.inherit(stretch, |id, outer: Option<Site>| {
                let op = trace.op(id);
                // Frames cross the edges of operators by a little, so the start alone decides.
                let frame = cursor.innermost(op.thread, Span::at(op.span.start));
                let path = match op.stack {
                    Some(stack) => known_stacks.get(stack, of_recorded),
                    None => frame
                        .and_then(&mut of_frame)
                        .or(outer.and_then(|outer| outer.path)),
                };
                Site {
                    frame,
                    path,
                    module: None,
                }
            })
        });
        (unlocked(paths), sites)
    }

    /// One for each annotation.
    fn annotations_as_modules(&mut self, trace: &Trace, tree: &Tree) -> Vec<Option<PathId>> {
        let is_frameworks = Tag::FrameworkRange.among(trace);
        tree.inherit(
            trace.events.annotations,
            |id, outer: Option<Option<PathId>>| {
                let outer = outer.flatten();
                let name = trace.op(id).name;
                if is_frameworks[name] {
                    outer
                } else {
                    self.paths.extended(outer, name, Role::MODULE)
                }
            },
        )
    }

    #[inline]
    fn site(&self, op: OpId) -> Site {
        if self.sites.is_empty() {
            Site::default()
        } else {
            self.sites.get(op)
        }
    }

    pub fn path(&self, op: OpId) -> Option<PathId> {
        self.site(op).path
    }

    pub fn module(&self, op: OpId) -> Option<PathId> {
        self.site(op).module
    }

    pub fn source(&self, op: OpId) -> Option<NameId> {
        self.paths.source(self.path(op)?)
    }

    /// The Python frames around an operator, innermost first.
    pub fn frames(&self, op: Option<OpId>) -> impl Iterator<Item = FrameId> {
        self.frames_from(op.and_then(|op| self.site(op).frame))
    }

    fn frames_from(&self, frame: Option<FrameId>) -> impl Iterator<Item = FrameId> {
        std::iter::successors(frame, |&inner| self.frame_parent.get(inner))
    }
}

fn credited_to_forward(
    operators: Ids<OpId>,
    paths: &Paths,
    autograd: &Autograd,
    own: impl Fn(OpId) -> Site + Sync,
) -> Packed<OpId, Site> {
    /// Gradients of gradients lead back in as many steps as their order.
    const MAX_STEPS_BACK: usize = 32;
    // A recomputed module is called without its parents; its name, unique to it, finds them.
    let forward_module = |op: OpId| {
        own(op)
            .module
            .filter(|_| autograd.phase(op) == AutogradPass::Forward)
    };
    let entering = |op: OpId| {
        let before = op
            .index()
            .checked_sub(1)
            .map(OpId::from_index)
            .and_then(forward_module);
        forward_module(op)
            .filter(|&module| Some(module) != before)
            .map(|module| (paths.last(module), op))
    };
    let by_name = Lookup::new(if autograd.recomputes() {
        operators.select(entering)
    } else {
        Vec::new()
    });
    Packed::from_fn(operators.len(), |mut op| {
        for _ in 0..MAX_STEPS_BACK {
            let Some(forward) = autograd.forward(op) else {
                break;
            };
            if let Some(module) = (autograd.phase(op) == AutogradPass::Recompute)
                .then(|| own(op).module)
                .flatten()
            {
                let called = by_name
                    .last_before(paths.last(module), op)
                    .and_then(forward_module);
                return Site {
                    module: called.or(Some(module)),
                    ..own(op)
                };
            }
            op = forward;
        }
        own(op)
    })
}
