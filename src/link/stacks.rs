//! Finds where in the user's code each operator ran: its stack, its module and its source line.
//!
//! A stack comes from the operator's own `Call stack` or `Module Hierarchy` argument, or else from
//! the Python frames around the operator. The modules are those in the stack. If no stack names a
//! module, the user's annotations stand in for modules.
//!
//! Backward operators run in autograd's engine, far from the user's code. So each is credited to
//! the place of its forward operator:
//!
//! ```text
//! operator                        Python frames around it        module
//! aten::addmm                     main > Net_0 > Linear_0        Net_0 > Linear_0
//! aten::mm, in AddmmBackward0     main > backward, or none       Net_0 > Linear_0
//! ```

use super::autograd::{Autograd, AutogradPass};
use super::paths::{FrameRole, PathId, Paths};
use super::{Spans, Tree};
use crate::names::Tag;
use crate::parallel::{Memo, lock, unlocked};
use crate::trace::{
    Frame, FrameId, Id, IdVec, Ids, Lookup, Marks, NameId, OpId, Packed, Span, Trace, row,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// Separates the frames in an operator's recorded stack, which lists the outermost first.
const FRAME_SEPARATOR: char = ';';

/// A gradient of order n is n links away from its forward operator. No more than this many links
/// are followed.
const MAX_GRADIENT_ORDER: usize = 32;

/// Where in the user's code one operator ran.
#[derive(Clone, Copy, Default)]
struct Site {
    /// The innermost Python frame.
    frame: Option<FrameId>,
    /// The whole stack or, without one, the module path.
    path: Option<PathId>,
    /// The module path.
    module: Option<PathId>,
}
row!(Site {
    frame,
    path,
    module
});

/// For each Python frame, the frame that called it.
type FrameParents = Packed<FrameId, Option<FrameId>>;

/// The stack and the module of each operator. A backward operator has those of its forward
/// operator.
pub(crate) struct Stacks {
    pub paths: Paths,
    /// The table is empty if the trace has neither stacks nor annotations of the user's.
    sites: Packed<OpId, Site>,
    frame_parents: FrameParents,
}

impl Stacks {
    pub(super) fn new(trace: &Trace, tree: &Tree, autograd: &Autograd) -> Self {
        let frames = &trace.events.frames;
        let frame_spans = Spans::new(frames, frames.ids());
        let frame_parents = Packed::from_pieces(&frames.ids().pieces(), |piece| {
            frame_spans.parents_in(piece)
        });
        let mut stacks = Self {
            paths: Paths::default(),
            sites: Packed::default(),
            frame_parents,
        };

        // First, each operator gets the stack that was recorded for it.
        if !frames.is_empty() || trace.events.ops.any(|op| op.stack.is_some()) {
            let builder = PathBuilder::new(trace, &stacks.frame_parents);
            stacks.sites = Packed::from_pieces(&tree.forests, |forest| {
                builder.sites_of_forest(tree, &frame_spans, forest)
            });
            stacks.paths = builder.finish();
        }

        // Second, the modules are taken from those stacks, or else from the annotations.
        let module_source = if stacks.paths.has_modules() {
            ModuleSource::Stacks
        } else {
            ModuleSource::Annotations(annotations_as_modules(trace, tree, &mut stacks.paths))
        };
        if !stacks.paths.has_modules() && stacks.sites.is_empty() {
            return stacks;
        }

        // Third, backward operators take the sites of their forward operators.
        let finder = SiteFinder {
            trace,
            tree,
            autograd,
            recorded: &stacks,
            module_source,
        };
        let sites = finder.credited_sites();
        Self { sites, ..stacks }
    }

    #[inline]
    fn site(&self, op: OpId) -> Site {
        if self.sites.is_empty() {
            Site::default()
        } else {
            self.sites.get(op)
        }
    }

    /// An operator's whole stack or, if it has none, its module path.
    pub fn path(&self, op: OpId) -> Option<PathId> {
        self.site(op).path
    }

    /// The modules that an operator ran in, as one path.
    pub fn module(&self, op: OpId) -> Option<PathId> {
        self.site(op).module
    }

    /// The innermost frame of an operator's stack that is in the user's code.
    pub fn source(&self, op: OpId) -> Option<NameId> {
        self.paths.source(self.path(op)?)
    }

    /// The Python frames around an operator, innermost first.
    pub fn frames(&self, op: Option<OpId>) -> impl Iterator<Item = FrameId> {
        self.frame_and_callers(op.and_then(|op| self.site(op).frame))
    }

    /// A frame and the frames around it, innermost first.
    pub fn frame_and_callers(&self, innermost: Option<FrameId>) -> impl Iterator<Item = FrameId> {
        std::iter::successors(innermost, |&frame| self.frame_parents.get(frame))
    }
}

/// Gives each frame of the operators' recorded stacks a name of its own. The reader keeps a whole
/// stack as one name, and the parallel sweep that splits stacks cannot add names.
pub(super) fn intern_recorded_frames(trace: &mut Trace) {
    let stack_names = Marks::new(trace.symbols.names.len());
    let ops = trace.events.ops.ids().par_iter();
    ops.filter_map(|op| trace.op(op).stack)
        .for_each(|stack| stack_names.set(stack));

    let names = &mut trace.symbols.names;
    for name in names.ids().iter() {
        if !stack_names.has(name) {
            continue;
        }
        let stack = Arc::clone(&names[name]);
        for frame in stack.split(FRAME_SEPARATOR) {
            names.intern(frame.into());
        }
    }
}

/// Turns stacks into paths, on many threads at once.
struct PathBuilder<'a> {
    trace: &'a Trace,
    frame_parents: &'a FrameParents,
    roles: IdVec<NameId, FrameRole>,
    paths: Mutex<Paths>,
    /// Each thread remembers the results of [`Paths::extended`], and so seldom takes the lock.
    known_extensions: Memo<(Option<PathId>, NameId), Option<PathId>>,
    /// Each thread remembers the paths of recorded stacks, and so seldom splits one.
    known_stacks: Memo<NameId, Option<PathId>>,
}

/// The paths of the Python frames that the sweep over one forest has met.
#[derive(Default)]
struct FramePaths {
    known: FxHashMap<FrameId, Option<PathId>>,
    /// A buffer for the frames that still need a path. It is kept only to save allocations.
    pending: Vec<FrameId>,
}

impl<'a> PathBuilder<'a> {
    fn new(trace: &'a Trace, frame_parents: &'a FrameParents) -> Self {
        Self {
            trace,
            frame_parents,
            roles: FrameRole::by_name(trace),
            paths: Mutex::default(),
            known_extensions: Memo::new(),
            known_stacks: Memo::new(),
        }
    }

    fn finish(self) -> Paths {
        unlocked(self.paths)
    }

    /// The frame and the stack of each operator of a forest. The modules are left for later.
    fn sites_of_forest(
        &self,
        tree: &Tree,
        frame_spans: &Spans<FrameId, Frame>,
        forest: Ids<OpId>,
    ) -> Vec<Site> {
        let mut frame_cursor = frame_spans.cursor();
        let mut frame_paths = FramePaths::default();
        tree.inherit(forest, |id, parent_site: Option<Site>| {
            let op = self.trace.op(id);
            // Frames cross the edges of operators by a little, so the first nanosecond alone
            // decides. That also keeps an operator out of a frame that ends when it starts.
            let opening = Span {
                start: op.span.start,
                end: op.span.end.min(op.span.start.saturating_add(1)),
            };
            let frame = frame_cursor.innermost(op.thread, opening);
            let path = if let Some(stack) = op.stack {
                self.path_of_recorded_stack(stack)
            } else if let Some(frame) = frame {
                self.path_of_frame(frame, &mut frame_paths)
            } else {
                parent_site.and_then(|site| site.path)
            };
            Site {
                frame,
                path,
                module: None,
            }
        })
    }

    fn path_of_recorded_stack(&self, stack: NameId) -> Option<PathId> {
        self.known_stacks.get(stack, |_| {
            let mut path = None;
            for frame in self.trace.name(stack).split(FRAME_SEPARATOR) {
                if let Some(name) = self.trace.symbols.names.find(frame) {
                    path = self.extended(path, name);
                }
            }
            path
        })
    }

    /// The path of a Python frame and all its callers.
    fn path_of_frame(&self, innermost: FrameId, cache: &mut FramePaths) -> Option<PathId> {
        // Walk outwards, up to the first frame whose path is known.
        let mut path = None;
        let mut next = Some(innermost);
        while let Some(frame) = next {
            if let Some(&known_path) = cache.known.get(&frame) {
                path = known_path;
                break;
            }
            cache.pending.push(frame);
            next = self.frame_parents.get(frame);
        }
        // Walk back inwards, and extend that path by one frame at a time.
        while let Some(frame) = cache.pending.pop() {
            let name = self.trace.events.frames.get(frame).name;
            // Only the long calls of a built-in function are kept, and must not get other paths.
            if !Tag::BuiltinFrame.fits(self.trace.name(name)) {
                path = self.extended(path, name);
            }
            cache.known.insert(frame, path);
        }
        path
    }

    fn extended(&self, outer: Option<PathId>, name: NameId) -> Option<PathId> {
        self.known_extensions.get((outer, name), |_| {
            lock(&self.paths).extended(outer, name, self.roles[name])
        })
    }
}

/// Where the modules of a trace come from.
enum ModuleSource {
    Stacks,
    /// The module path that each annotation stands for, in the order of the annotations.
    Annotations(Vec<Option<PathId>>),
}

/// Treats each of the user's annotations as a module inside the annotations around it. PyTorch's
/// own annotations, such as step markers, stand for no part of the model and are passed over.
fn annotations_as_modules(trace: &Trace, tree: &Tree, paths: &mut Paths) -> Vec<Option<PathId>> {
    let is_from_pytorch = Tag::FrameworkRange.among(trace);
    let annotations = trace.events.annotations;
    tree.inherit::<Option<PathId>>(annotations, |annotation, parent_module| {
        let outer = parent_module.flatten();
        let name = trace.op(annotation).name;
        if is_from_pytorch[name] {
            outer
        } else {
            paths.extended(outer, name, FrameRole::MODULE)
        }
    })
}

/// Works out the final site of each operator.
struct SiteFinder<'a> {
    trace: &'a Trace,
    tree: &'a Tree,
    autograd: &'a Autograd,
    /// The stacks as they were recorded, with no modules yet.
    recorded: &'a Stacks,
    module_source: ModuleSource,
}

impl SiteFinder<'_> {
    fn credited_sites(&self) -> Packed<OpId, Site> {
        let module_entries = self.module_entries();
        Packed::from_fn(self.trace.events.operators.len(), |op| {
            self.credited_site(op, &module_entries)
        })
    }

    /// The site that an operator's time is credited to. For a backward operator this is the site of
    /// its forward operator.
    fn credited_site(&self, mut op: OpId, module_entries: &Lookup<NameId, OpId>) -> Site {
        for _ in 0..MAX_GRADIENT_ORDER {
            let Some(forward) = self.autograd.forward(op) else {
                break;
            };
            if self.autograd.pass(op) == AutogradPass::Recompute
                && let Some(site) = self.recomputed_site(op, module_entries)
            {
                return site;
            }
            op = forward;
        }
        self.actual_site(op)
    }

    /// The site at which an operator really ran.
    #[inline]
    fn actual_site(&self, op: OpId) -> Site {
        let Site { frame, path, .. } = self.recorded.site(op);
        let module = match &self.module_source {
            ModuleSource::Stacks => path.and_then(|path| self.recorded.paths.module(path)),
            ModuleSource::Annotations(modules) => {
                let annotations = self.trace.events.annotations;
                let innermost = self.tree.annotation(op);
                innermost.and_then(|annotation| modules[annotations.offset(annotation)])
            }
        };
        Site {
            frame,
            path: path.or(module),
            module,
        }
    }

    /// The site of a recomputed operator, or `None` if the operator ran in no module.
    ///
    /// Checkpointing calls a module again without its parents, so the module path is incomplete.
    /// But a module's name is unique, and so finds the whole path in the last forward pass.
    fn recomputed_site(&self, op: OpId, module_entries: &Lookup<NameId, OpId>) -> Option<Site> {
        let mut site = self.actual_site(op);
        let module_name = self.recorded.paths.innermost(site.module?);
        if let Some(forward_op) = module_entries.last_before(module_name, op)
            && let Some(whole_path) = self.module_in_forward_pass(forward_op)
        {
            site.module = Some(whole_path);
        }
        Some(site)
    }

    /// The forward operators at which the module changes, by the name of the module that they
    /// enter. Only recomputed operators need them, so without any the result is empty.
    fn module_entries(&self) -> Lookup<NameId, OpId> {
        if !self.autograd.recomputes() {
            return Lookup::default();
        }
        Lookup::new(self.trace.events.operators.select(|op| {
            let module = self.module_in_forward_pass(op)?;
            if let Some(previous) = op.index().checked_sub(1)
                && self.module_in_forward_pass(OpId::from_index(previous)) == Some(module)
            {
                return None;
            }
            Some((self.recorded.paths.innermost(module), op))
        }))
    }

    /// The module path of a forward operator, or `None` for an operator of another pass.
    fn module_in_forward_pass(&self, op: OpId) -> Option<PathId> {
        if self.autograd.pass(op) != AutogradPass::Forward {
            return None;
        }
        self.actual_site(op).module
    }
}
