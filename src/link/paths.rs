//! Stores call stacks and module paths in one trie, so that each is a single small id.
//!
//! A path is a name together with the path around it. Stacks that begin alike share their
//! beginning. Each path also knows its *module path*, which keeps only the frames that are modules:
//!
//! ```text
//! stack         train.py(9): main > nn.Module: Net_0 > model.py(7): forward > nn.Module: Linear_0
//! module path   nn.Module: Net_0 > nn.Module: Linear_0
//! source        model.py(7): forward
//! ```

use crate::names::{Tag, module_title};
use crate::trace::{Id, IdVec, Interner, NameId, Trace, ids};

ids!(
    /// A stack or a module path. Ids depend on thread timing, so never sort by one.
    PathId
);

/// Deeper stacks are cut, so that everything that walks a stack takes linear time.
const MAX_STACK_DEPTH: u16 = 512;

/// What a name means when it is the name of a frame.
#[derive(Clone, Copy)]
pub(super) struct FrameRole {
    is_module: bool,
    /// Whether the frame is a line of the user's code, and not of PyTorch's.
    is_source: bool,
}

impl FrameRole {
    /// The role of an annotation that stands in for a module.
    pub const MODULE: Self = Self {
        is_module: true,
        is_source: false,
    };

    /// The role of each name in a trace. If the trace names no modules, functions called `forward`
    /// stand in for them.
    pub fn by_name(trace: &Trace) -> IdVec<NameId, Self> {
        let mut names = trace.symbols.names.values();
        let module_tag = if names.any(|name| Tag::ModuleFrame.fits(name)) {
            Tag::ModuleFrame
        } else {
            Tag::ForwardFunction
        };
        trace.by_name(|name| Self {
            is_module: module_tag.fits(name),
            is_source: Tag::UserFrame.fits(name),
        })
    }
}

/// A node of the trie: the innermost name of a path, and the rest of the path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PathNode {
    outer: Option<PathId>,
    name: NameId,
}

/// What is worked out once for each path, to save a walk along it.
#[derive(Clone, Copy, Default)]
struct PathFacts {
    /// The path's modules alone. A path that holds only modules is its own module path.
    module: Option<PathId>,
    /// The innermost frame of the user's code.
    source: Option<NameId>,
    depth: u16,
}

/// All stacks and module paths of a trace.
#[derive(Default)]
pub(crate) struct Paths {
    nodes: Interner<PathId, PathNode>,
    facts: IdVec<PathId, PathFacts>,
}

impl Paths {
    /// The path that consists of `outer` and then `name`, which is added if it is new. At the
    /// greatest depth the result is `outer` itself.
    pub(super) fn extended(
        &mut self,
        outer: Option<PathId>,
        name: NameId,
        role: FrameRole,
    ) -> Option<PathId> {
        let outer_facts = outer.map_or(PathFacts::default(), |outer| self.facts[outer]);
        if outer_facts.depth >= MAX_STACK_DEPTH {
            return outer;
        }
        let path = self.nodes.intern(PathNode { outer, name });
        let is_known = path.index() < self.facts.len();
        if is_known {
            return Some(path);
        }

        let mut facts = outer_facts;
        facts.depth += 1;
        if role.is_source {
            facts.source = Some(name);
        }
        // The facts must be stored before the module path is added, since that takes the next id.
        self.facts.push(facts);
        if role.is_module {
            let outer_holds_only_modules = outer_facts.module == outer;
            self.facts[path].module = if outer_holds_only_modules {
                Some(path)
            } else {
                self.extended(outer_facts.module, name, role)
            };
        }
        Some(path)
    }

    /// Whether any path holds a module.
    pub(super) fn has_modules(&self) -> bool {
        self.facts.iter().any(|facts| facts.module.is_some())
    }

    /// All module paths. Each comes after the paths around it.
    pub fn modules(&self) -> impl Iterator<Item = PathId> {
        let all = self.facts.entries();
        all.filter_map(|(path, facts)| (facts.module == Some(path)).then_some(path))
    }

    /// The module path of a stack: its modules, without the frames between them.
    pub(super) fn module(&self, path: PathId) -> Option<PathId> {
        self.facts[path].module
    }

    /// The innermost frame of a stack that is in the user's code.
    pub(super) fn source(&self, path: PathId) -> Option<NameId> {
        self.facts[path].source
    }

    /// The innermost name of a path, as it was recorded.
    pub fn innermost(&self, path: PathId) -> NameId {
        self.nodes[path].name
    }

    /// `path` and the paths that enclose it, innermost first.
    pub fn lineage(&self, path: Option<PathId>) -> impl Iterator<Item = PathId> {
        std::iter::successors(path, |&inner| self.nodes[inner].outer)
    }

    /// The innermost name of a path, as it is shown. A module is shown by its short title.
    pub fn last_name<'t>(&self, trace: &'t Trace, path: PathId) -> &'t str {
        let name = trace.name(self.innermost(path));
        let is_module_path = self.module(path) == Some(path);
        if is_module_path || Tag::ModuleFrame.fits(name) {
            module_title(name)
        } else {
            name
        }
    }

    /// Whether a module path stands for one module object. A path that ends in an annotation or a
    /// `forward` function stands for all modules that share its name or its line.
    pub fn is_one_object(&self, trace: &Trace, module: PathId) -> bool {
        Tag::ModuleFrame.fits(trace.name(self.innermost(module)))
    }

    /// All names of a path as they are shown, outermost first.
    pub fn names<'t>(&self, trace: &'t Trace, path: Option<PathId>) -> Vec<&'t str> {
        let mut names: Vec<&str> = self
            .lineage(path)
            .map(|path| self.last_name(trace, path))
            .collect();
        names.reverse();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_path_leaves_out_the_frames_between_modules() {
        let [net, forward, linear] = [0, 1, 2].map(NameId::from_index);
        let user_frame = FrameRole {
            is_module: false,
            is_source: true,
        };
        let mut paths = Paths::default();
        let in_net = paths.extended(None, net, FrameRole::MODULE);
        let in_forward = paths.extended(in_net, forward, user_frame);
        let stack = paths
            .extended(in_forward, linear, FrameRole::MODULE)
            .unwrap();

        let modules = paths.lineage(paths.module(stack));
        let module_names: Vec<NameId> = modules.map(|path| paths.innermost(path)).collect();
        assert_eq!(module_names, [linear, net]);
        assert_eq!(paths.source(stack), Some(forward));
    }
}
