//! The operator table by module, which is a tree.
//!
//! A module's row includes the modules inside it. Calls outside any module come last, and are
//! divided by phase if they have several:
//!
//! ```text
//! Model                         10 ms
//! Model/(its own operators)      1 ms   only if `with_own_rows` is set
//! Model/Encoder                  6 ms
//! Model/Head                     3 ms
//! (no module)                    5 ms
//! (no module)/(forward)          1 ms
//! (no module)/(optimizer)        4 ms
//! ```

use super::group::{Group, Groups, group_calls};
use super::row::{OpRow, row};
use crate::link::PathId;
use crate::parallel::Merge;
use crate::run::{ProcessorId, View};

/// The name that stands for a module where a call is outside all modules.
pub(super) const NO_MODULE: &str = "(no module)";
/// The name of the row for a module's time outside the modules inside it.
const OWN_OPERATORS: &str = "(its own operators)";

/// Groups by module. The key `None` holds the calls outside all modules.
type ModuleGroups = Groups<Option<PathId>>;

/// The names of a module and of the modules around it, outermost first. The list is never empty:
/// without a module, it holds [`NO_MODULE`].
pub(crate) fn module_path(view: &View, module: Option<PathId>) -> Vec<String> {
    let names = view.links.stacks.paths.names(&view.trace, module);
    if names.is_empty() {
        return vec![NO_MODULE.to_owned()];
    }
    names.into_iter().map(str::to_owned).collect()
}

/// The rows of the tree. Each module comes before the modules inside it, and siblings come in the
/// order in which they first ran. `with_own_rows` adds a row for the time that a module spends
/// outside the modules inside it, so that the children's rows add up to their parent's.
pub(crate) fn module_tree(view: &View, with_own_rows: bool) -> Vec<OpRow> {
    let exclusive = group_calls(view, |_, call| Some(view.module_of(call)));
    let inclusive = include_inner_modules(view, &exclusive);

    let mut keys: Vec<_> = inclusive.keys().copied().collect();
    keys.sort_by_cached_key(|&(processor, module)| {
        let position = position_in_tree(view, &inclusive, processor, module);
        (processor, module.is_none(), position)
    });

    let mut rows = Vec::new();
    for (processor, module) in keys {
        let group = &inclusive[&(processor, module)];
        let path = module_path(view, module);
        rows.push(tree_row(view, path.clone(), processor, group.clone()));

        if with_own_rows
            && let Some(own_group) = exclusive.get(&(processor, module))
            && own_group.tally.calls < group.tally.calls
        {
            let mut own_path = path;
            own_path.push(OWN_OPERATORS.to_owned());
            rows.push(tree_row(view, own_path, processor, own_group.clone()));
        }
        if module.is_none() {
            rows.extend(phases_outside_modules(view, processor));
        }
    }
    rows
}

/// Adds each module's own calls to that module and to every module around it.
fn include_inner_modules(view: &View, exclusive: &ModuleGroups) -> ModuleGroups {
    let mut inclusive = ModuleGroups::default();
    for (&(processor, module), group) in exclusive {
        if module.is_none() {
            inclusive.insert((processor, None), group.clone());
        }
        for outer in view.links.stacks.paths.lineage(module) {
            let outer_group = inclusive.entry((processor, Some(outer))).or_default();
            outer_group.merge(group.clone());
        }
    }
    inclusive
}

/// A key that sorts modules as a tree, much as section numbers do. `groups` is in the order in
/// which the modules first ran, and the key lists each index there from the outermost module in.
fn position_in_tree(
    view: &View,
    groups: &ModuleGroups,
    processor: ProcessorId,
    module: Option<PathId>,
) -> Vec<usize> {
    let innermost_first = view.links.stacks.paths.lineage(module);
    let mut position: Vec<usize> = innermost_first
        .filter_map(|outer| groups.get_index_of(&(processor, Some(outer))))
        .collect();
    position.reverse();
    position
}

/// Divides a processor's calls outside all modules by phase. A compiled graph's kernels name no
/// module, so these calls can be most of the model, and their phase is all that tells them apart.
fn phases_outside_modules(view: &View, processor: ProcessorId) -> Vec<OpRow> {
    let mut groups = group_calls(view, |_, call| {
        if call.processor != processor || view.module_of(call).is_some() {
            return None;
        }
        Some(call.phase)
    });
    // A single phase would only repeat the row above it.
    if groups.len() <= 1 {
        return Vec::new();
    }
    groups.sort_unstable_keys();

    let mut rows = Vec::new();
    for ((_, phase), group) in groups {
        let path = vec![NO_MODULE.to_owned(), format!("({})", phase.name())];
        rows.push(tree_row(view, path, processor, group));
    }
    rows
}

fn tree_row(view: &View, path: Vec<String>, processor: ProcessorId, group: Group) -> OpRow {
    let mut row = row(view, path.join("/"), processor, group, view.call_time());
    row.modules = path;
    row
}
