//! Time by place in the user's model: modules, classes, source lines and whole stacks.

use super::OpRow;
use super::group::Group;
use crate::analysis::ops::{grouped, row, rows_by};
use crate::link::{AutogradPass, PathId};
use crate::parallel::Merge;
use crate::run::{Call, Phase, ProcessorId, View};
use crate::trace::FastIndexMap;
use std::collections::BTreeMap;

const NO_MODULE: &str = "(no module)";
const OWN_TIME: &str = "(its own operators)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum StackWeight {
    /// Nanoseconds.
    Time,
    Flops,
}

/// Outermost first.
pub(crate) fn module_path(view: &View, module: Option<PathId>) -> Vec<String> {
    let names = view.links.stacks.paths.names(&view.trace, module);
    if names.is_empty() {
        vec![NO_MODULE.to_owned()]
    } else {
        names.into_iter().map(str::to_owned).collect()
    }
}

/// Each module before those inside it, and siblings in the order in which they first ran. `with_own` adds a row
/// for the time that a module spends outside those inside it.
pub(crate) fn module_tree(view: &View, with_own: bool) -> Vec<OpRow> {
    let owns = grouped(view, |_, call| Some(view.module_of(call)));
    let mut groups: FastIndexMap<(ProcessorId, Option<PathId>), Group> = FastIndexMap::default();
    for (&(processor, module), own) in &owns {
        for outer in view
            .links
            .stacks
            .paths
            .lineage(module)
            .map(Some)
            .chain(module.is_none().then_some(None))
        {
            groups
                .entry((processor, outer))
                .or_default()
                .merge(own.clone());
        }
    }
    let position = |&(processor, module): &(ProcessorId, Option<PathId>)| {
        let mut path: Vec<usize> = view
            .links
            .stacks
            .paths
            .lineage(module)
            .filter_map(|outer| groups.get_index_of(&(processor, Some(outer))))
            .collect();
        path.reverse();
        (processor, module.is_none(), path)
    };
    let positions: Vec<_> = groups.keys().map(position).collect();
    let total = view.call_time();
    let in_order: BTreeMap<_, _> = positions.into_iter().zip(groups).collect();
    let tree_row = |((processor, module), group)| {
        let modules = module_path(view, module);
        OpRow {
            modules: modules.clone(),
            ..row(view, modules.join("/"), processor, group, total)
        }
    };
    let with_parts = |((processor, module), group): ((ProcessorId, Option<PathId>), Group)| {
        let own = owns
            .get(&(processor, module))
            .filter(|own| with_own && own.tally.calls < group.tally.calls);
        let own = own.map(|own| {
            let modules = [module_path(view, module), vec![OWN_TIME.to_owned()]].concat();
            OpRow {
                modules: modules.clone(),
                ..row(view, modules.join("/"), processor, own.clone(), total)
            }
        });
        let phases = if module.is_none() {
            outside_modules(view, processor)
        } else {
            Vec::new()
        };
        [tree_row(((processor, module), group))]
            .into_iter()
            .chain(own)
            .chain(phases)
    };
    in_order.into_values().flat_map(with_parts).collect()
}

/// A compiled graph's kernels name no module, and yet their phase says much.
fn outside_modules(view: &View, processor: ProcessorId) -> Vec<OpRow> {
    let mut groups = grouped(view, |_, call| {
        let stage = || {
            call.op.map_or(Phase::Forward, |op| {
                view.stage(Some(op), view.trace.op(op).span.start)
            })
        };
        (call.processor == processor && view.module_of(call).is_none()).then(stage)
    });
    groups.sort_unstable_keys();
    let phase_row = |((_, stage), group): ((_, Phase), Group)| {
        let modules = vec![NO_MODULE.to_owned(), format!("({})", stage.name())];
        OpRow {
            modules: modules.clone(),
            ..row(view, modules.join("/"), processor, group, view.call_time())
        }
    };
    if groups.len() > 1 {
        groups.into_iter().map(phase_row).collect()
    } else {
        Vec::new()
    }
}

pub(super) fn rows_by_class(view: &View) -> Vec<OpRow> {
    let class = |call: &Call| {
        view.module_of(call)
            .map_or(NO_MODULE, |module| view.class_of(module))
    };
    rows_by(view, class, |class| (*class).to_owned())
}

pub(super) fn rows_by_source(view: &View) -> Vec<OpRow> {
    let source = |call: &Call| view.links.stacks.source(call.op?);
    rows_by(view, source, |source| {
        source
            .map_or("(no source)", |name| view.trace.name(name))
            .to_owned()
    })
}

/// Each distinct stack, outermost frame first and the operator last, with its weight.
pub(crate) fn stacks(
    view: &View,
    weight: StackWeight,
    modules_only: bool,
) -> BTreeMap<Vec<&str>, u128> {
    let sums = view.fold_calls(|sums: &mut FastIndexMap<_, u128>, _, call| {
        let path = call.op.and_then(|op| {
            if modules_only {
                view.links.stacks.module(op)
            } else {
                view.links.stacks.path(op)
            }
        });
        *sums
            .entry((view.phase(call), path, view.price(call.price).name))
            .or_default() += match weight {
            StackWeight::Time => call.time as u128,
            StackWeight::Flops => view
                .cost(call)
                .and_then(|cost| cost.flop_count())
                .unwrap_or(0)
                .into(),
        };
    });
    let mut stacks = BTreeMap::new();
    for ((phase, path, name), sum) in sums.into_iter().filter(|&(_, sum)| sum > 0) {
        let mut frames = view.links.stacks.paths.names(&view.trace, path);
        frames.extend(match phase {
            AutogradPass::Forward => None,
            AutogradPass::Backward => Some("(backward)"),
            AutogradPass::Recompute => Some("(recompute)"),
        });
        frames.push(view.trace.name(name));
        *stacks.entry(frames).or_default() += sum;
    }
    stacks
}
