//! Stacks and module paths, in one trie.

use crate::names::{Tag, module_title};
use crate::trace::{Id, IdVec, Interner, NameId, Trace, ids};

ids!(PathId);

/// Deeper stacks are cut, so that everything that walks one stays linear.
const MAX_STACK_DEPTH: u16 = 512;

#[derive(Clone, Copy, Default)]
struct PathFacts {
    module: Option<PathId>,
    source: Option<NameId>,
    depth: u16,
}

#[derive(Clone, Copy)]
pub(super) struct Role {
    is_module: bool,
    is_source: bool,
}

impl Role {
    pub const MODULE: Self = Self {
        is_module: true,
        is_source: false,
    };

    /// What each name means as a frame.
    pub fn of_frames(trace: &Trace) -> IdVec<NameId, Self> {
        let names_modules = trace
            .symbols
            .names
            .values()
            .any(|name| Tag::ModuleFrame.fits(name));
        let module = if names_modules {
            Tag::ModuleFrame
        } else {
            Tag::ForwardFunction
        };
        trace.by_name(|name| Self {
            is_module: module.fits(name),
            is_source: Tag::UserFrame.fits(name),
        })
    }
}

/// Ids depend on thread timing, so never sort by one.
#[derive(Default)]
pub(crate) struct Paths {
    paths: Interner<PathId, (Option<PathId>, NameId)>,
    facts: IdVec<PathId, PathFacts>,
}

impl Paths {
    pub(super) fn extended(
        &mut self,
        outer: Option<PathId>,
        name: NameId,
        role: Role,
    ) -> Option<PathId> {
        let above = outer.map_or(PathFacts::default(), |outer| self.facts[outer]);
        if above.depth >= MAX_STACK_DEPTH {
            return outer;
        }
        let path = self.paths.intern((outer, name));
        if path.index() == self.facts.len() {
            let source = if role.is_source {
                Some(name)
            } else {
                above.source
            };
            self.facts.push(PathFacts {
                module: above.module,
                source,
                depth: above.depth + 1,
            });
            if role.is_module {
                self.facts[path].module = if above.module == outer {
                    Some(path)
                } else {
                    self.extended(above.module, name, role)
                };
            }
        }
        Some(path)
    }

    pub(super) fn has_modules(&self) -> bool {
        self.facts.iter().any(|facts| facts.module.is_some())
    }

    pub(super) fn module(&self, path: PathId) -> Option<PathId> {
        self.facts[path].module
    }

    pub(super) fn source(&self, path: PathId) -> Option<NameId> {
        self.facts[path].source
    }

    pub(super) fn last(&self, path: PathId) -> NameId {
        self.paths[path].1
    }

    /// `path` and those that enclose it, innermost first.
    pub fn lineage(&self, path: Option<PathId>) -> impl Iterator<Item = PathId> {
        std::iter::successors(path, |&inner| self.paths[inner].0)
    }

    pub fn last_name<'t>(&self, trace: &'t Trace, path: PathId) -> &'t str {
        let name = trace.name(self.paths[path].1);
        let is_module = self.facts[path].module == Some(path);
        if is_module || Tag::ModuleFrame.fits(name) {
            module_title(name)
        } else {
            name
        }
    }

    /// Whether a path stands for one module object, and not for any that share a name or a line.
    pub fn is_one_object(&self, trace: &Trace, module: PathId) -> bool {
        Tag::ModuleFrame.fits(trace.name(self.paths[module].1))
    }

    /// Outermost first.
    pub fn names<'t>(&self, trace: &'t Trace, path: Option<PathId>) -> Vec<&'t str> {
        let mut names: Vec<&str> = self
            .lineage(path)
            .map(|path| self.last_name(trace, path))
            .collect();
        names.reverse();
        names
    }
}
