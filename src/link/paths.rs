//! Stacks and module paths, in one trie.

use crate::trace::{Id, IdVec, Interner, NameId, Trace, ids};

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
    pub const MODULE: Self = Self { is_module: true, is_source: false };

    /// What each name means as a frame.
    pub fn of_frames(trace: &Trace) -> IdVec<NameId, Self> {
        let names_modules = trace.symbols.names.values().any(|name| name.starts_with(MODULE_PREFIX));
        trace.by_name(|name| Self {
            is_module: if names_modules { name.starts_with(MODULE_PREFIX) } else { name.ends_with("): forward") },
            is_source: is_user_code(name),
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
    pub(super) fn extended(&mut self, outer: Option<PathId>, name: NameId, role: Role) -> Option<PathId> {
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
