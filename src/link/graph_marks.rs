//! Gives the kernels of a replayed CUDA graph the modules and phases that its annotations name.
//!
//! A replayed kernel has no operator, and so no stack. But code can mark kernels while their graph
//! is captured, with `torch.cuda.graph_annotations.mark_kernels`, and the trace then repeats the
//! mark on every replay. A name with dots is read as a path of modules. A kernel without a mark
//! stays in the phase of the kernel before it, until an optimizer's kernel begins that phase:
//!
//! ```text
//! kernel   mark                         module                        phase
//! gemm     layers.0.mlp                 layers.0 > layers.0.mlp
//! gemm     layers.0.mlp, in backward    layers.0 > layers.0.mlp       backward
//! add                                                                 backward
//! adam                                                                optimizer
//! ```

use super::paths::{FrameRole, PathId, Paths};
use super::{Links, replays};
use crate::names::{Family, kernel_facts};
use crate::trace::{GpuEvent, Id, NameId, Packed, Trace, WorkId, row};
use rustc_hash::FxHashMap;

/// A name with more dots than this is taken as one module.
const MAX_PATH_DEPTH: usize = 32;

/// The phase that a graph's annotations give to a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MarkedPhase {
    /// The kernel is in the phase in which its graph was launched.
    #[default]
    OfLaunch,
    Backward,
    Optimizer,
}
row!(MarkedPhase[OfLaunch, Backward, Optimizer]);

/// What a graph's annotations say about one GPU event.
#[derive(Clone, Copy, Default)]
pub(crate) struct GraphMark {
    pub module: Option<PathId>,
    pub phase: MarkedPhase,
}
row!(GraphMark { module, phase });

/// The mark of each GPU event. The table is empty for a trace without graph annotations.
#[derive(Default)]
pub(crate) struct GraphMarks(Packed<WorkId, GraphMark>);

impl GraphMarks {
    /// The trace gains the names of the modules around the marked ones, and `links` their paths.
    pub(super) fn new(trace: &mut Trace, links: &mut Links) -> Self {
        if !trace.events.gpu.any(|event| is_marked(&event)) {
            return Self::default();
        }
        let mut marks = vec![GraphMark::default(); trace.events.gpu.len()];
        let mut reader = MarkReader::default();
        for (_, mut events) in replays(trace, links) {
            let gpu = &trace.events.gpu;
            if !events.iter().any(|&id| is_marked(&gpu.get(id))) {
                continue;
            }
            events.sort_by_cached_key(|&id| gpu.get(id).span.start);
            let mut phase = MarkedPhase::OfLaunch;
            for id in events {
                let event = trace.events.gpu.get(id);
                phase = reader.phase_of(trace, &event, phase);
                let module = event
                    .mark
                    .and_then(|name| reader.module_of(trace, &mut links.stacks.paths, name));
                marks[id.index()] = GraphMark { module, phase };
            }
        }
        Self(Packed::from_fn(marks.len(), |id: WorkId| marks[id.index()]))
    }

    #[inline]
    pub fn of(&self, event: WorkId) -> GraphMark {
        if self.0.is_empty() {
            GraphMark::default()
        } else {
            self.0.get(event)
        }
    }
}

fn is_marked(event: &GpuEvent) -> bool {
    event.mark.is_some() || event.is_marked_backward
}

/// Reads each distinct name only once.
#[derive(Default)]
struct MarkReader {
    modules: FxHashMap<NameId, Option<PathId>>,
    is_optimizer_kernel: FxHashMap<NameId, bool>,
}

impl MarkReader {
    /// The phase of `event`, which follows an event of the same replay in the phase `before`.
    fn phase_of(&mut self, trace: &Trace, event: &GpuEvent, before: MarkedPhase) -> MarkedPhase {
        if event.is_marked_backward {
            return MarkedPhase::Backward;
        }
        let is_optimizer = *self
            .is_optimizer_kernel
            .entry(event.name)
            .or_insert_with(|| kernel_facts(trace.name(event.name)).family == Family::Optimizer);
        if is_optimizer {
            return MarkedPhase::Optimizer;
        }
        match event.mark {
            Some(name) => phase_in_name(trace.name(name)),
            None => before,
        }
    }

    fn module_of(&mut self, trace: &mut Trace, paths: &mut Paths, name: NameId) -> Option<PathId> {
        *self.modules.entry(name).or_insert_with(|| {
            let text = trace.name(name).to_owned();
            let mut path = None;
            for module in modules_on_path(&text) {
                let name = trace.symbols.names.intern(module.into());
                path = paths.extended(path, name, FrameRole::MODULE);
            }
            path
        })
    }
}

/// Code that marks a whole phase usually names the mark after it.
fn phase_in_name(name: &str) -> MarkedPhase {
    let first_word = name.split(|letter: char| !letter.is_alphabetic()).next();
    match first_word {
        Some(word) if word.eq_ignore_ascii_case("backward") => MarkedPhase::Backward,
        Some(word) if word.eq_ignore_ascii_case("optimizer") => MarkedPhase::Optimizer,
        _ => MarkedPhase::OfLaunch,
    }
}

/// The full names of the modules on a path, outermost first. A list such as `layers` only holds its
/// numbered modules, and is left out.
fn modules_on_path(path: &str) -> Vec<&str> {
    let is_path = path
        .chars()
        .all(|letter| letter.is_alphanumeric() || matches!(letter, '.' | '_'));
    if !is_path || path.matches('.').count() > MAX_PATH_DEPTH {
        return vec![path];
    }
    let mut modules = Vec::new();
    for (dot, _) in path.match_indices('.') {
        let holds_numbered = path[dot + 1..].starts_with(|letter: char| letter.is_ascii_digit());
        if dot > 0 && !holds_numbered {
            modules.push(&path[..dot]);
        }
    }
    modules.push(path);
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_the_modules_around_it() {
        assert_eq!(
            modules_on_path("layers.0.attention.wq"),
            ["layers.0", "layers.0.attention", "layers.0.attention.wq"]
        );
        assert_eq!(modules_on_path("phase A, v1.b"), ["phase A, v1.b"]);
    }
}
