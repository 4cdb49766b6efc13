//! The operator table.

mod above_roof;
mod by_phase;
mod by_shape;
pub(crate) mod explain;
mod finder;
mod group;
pub(crate) mod kernels;
pub(crate) mod launch;
mod layers;
mod places;
mod query;
mod row;
pub(crate) mod tally;

pub(crate) use above_roof::{AboveRoof, why_above_roof};
pub(crate) use by_shape::shape_key;
pub(crate) use by_shape::{condensed_by_shape, rows_by_shape};
pub(crate) use finder::RowFinder;
pub(crate) use group::Group;
pub(crate) use layers::Layers;
pub(crate) use places::{StackWeight, module_path, module_tree, stacks};
pub(crate) use query::{Matches, Query, SortKey};
pub use row::OpRow;
pub(super) use row::row;

use crate::names::Family;
use crate::parallel::Merge;
use crate::run::{Bucket, Call, CallId, ProcessorId, View};
use crate::trace::{FastIndexMap, NameId};
use places::{rows_by_class, rows_by_source};
use std::hash::Hash;

/// What one row of the operator table stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupBy {
    /// An operator with one set of input shapes.
    #[default]
    Shape,
    /// An operator.
    Name,
    /// A family, such as matmul or norm.
    Family,
    /// A GPU kernel, copy or memset.
    Kernel,
    /// A module, with those inside it, as a tree.
    Module,
    /// A class of module, without those inside it.
    Class,
    /// A line of your own code.
    Source,
    /// A kernel of the median layer, for each kind of layer; in the order in which they run.
    Layer,
    /// Data, forward, backward and optimizer, in that order; and then each of your own ranges, which overlap them.
    Phase,
}

/// The operator table, longest first; the module tree comes in its own order.
pub(crate) fn ops(view: &View, by: GroupBy) -> Vec<OpRow> {
    let price = |call: &Call| view.price(call.price);
    let mut rows = match by {
        GroupBy::Shape => return rows_by_shape(view, |_, _| true).collect(),
        GroupBy::Name => rows_by(
            view,
            |call| price(call).name,
            |&name| view.trace.name(name).to_owned(),
        ),
        GroupBy::Family => rows_by_family(view),
        GroupBy::Kernel if view.on_gpu() => rows_by_kernel(view),
        GroupBy::Kernel => return ops(view, GroupBy::Name),
        GroupBy::Module => return module_tree(view, false),
        GroupBy::Layer => {
            return Layers::of(view, &super::steps(view))
                .map(|it| it.rows(view))
                .unwrap_or_default();
        }
        GroupBy::Phase => return by_phase::rows_by_phase(view),
        GroupBy::Class => rows_by_class(view),
        GroupBy::Source => rows_by_source(view),
    };
    rows.sort_by(OpRow::table_order);
    rows
}

/// In the order of their first calls. A call without a key is left out.
pub(super) fn grouped<K: Hash + Eq + Send>(
    view: &View,
    key: impl Fn(CallId, &Call) -> Option<K> + Sync,
) -> FastIndexMap<(ProcessorId, K), Group> {
    view.fold_calls(|groups: &mut FastIndexMap<_, Group>, id, call| {
        if let Some(key) = key(id, call) {
            groups
                .entry((call.processor, key))
                .or_default()
                .add(view, id, call);
        }
    })
}

pub(super) fn rows_by<K: Hash + Eq + Send>(
    view: &View,
    key: impl Fn(&Call) -> K + Sync,
    name: impl Fn(&K) -> String,
) -> Vec<OpRow> {
    let groups = grouped(view, |_, call| Some(key(call)));
    let total = view.call_time();
    groups
        .into_iter()
        .map(|((processor, key), group)| row(view, name(&key), processor, group, total))
        .collect()
}

/// An operator that no formula knows may run kernels of several families.
fn rows_by_family(view: &View) -> Vec<OpRow> {
    let gpu = &view.trace.events.gpu;
    let is_divided = |call: &Call| call.events > 1 && view.is_opaque(call);
    let mut groups = grouped(view, |_, call| {
        (!is_divided(call)).then(|| view.family(call))
    });
    groups.merge(gpu.ids().fold(
        |groups: &mut FastIndexMap<(ProcessorId, Family), Group>, event| {
            let call = view.work(event).call.map(|id| (id, view.call(id)));
            let Some((id, call)) = call.filter(|(_, call)| is_divided(call)) else {
                return;
            };
            let kernel = Some(gpu.get(event).name);
            let time = gpu.get(event).span.length();
            let group = groups
                .entry((call.processor, view.family_in(&call, kernel)))
                .or_default();
            group
                .tally
                .add_part(view, Some(&call), time, Default::default());
            group.describe(view, id, &call, kernel, time);
        },
    ));
    let row = |((processor, family), group): ((_, Family), _)| {
        row(
            view,
            family.name().to_owned(),
            processor,
            group,
            view.call_time(),
        )
    };
    groups.into_iter().map(row).collect()
}

fn rows_by_kernel(view: &View) -> Vec<OpRow> {
    let trace = &view.trace;
    let groups = view
        .work_ids()
        .fold(|groups: &mut FastIndexMap<_, Group>, event| {
            let work = view.work(event);
            if !work.bucket.is_timed() {
                return;
            }
            let kernel = trace.events.gpu.get(event);
            let key = (
                work.processor,
                kernel.name,
                Some(work.bucket).filter(|_| work.call.is_none()),
            );
            groups.entry(key).or_default().add_event(view, event);
        });
    let total = groups.values().map(|group| group.tally.time).sum();
    let row =
        |((processor, name, bucket), group): ((ProcessorId, NameId, Option<Bucket>), Group)| {
            let facts = view.facts_of_kernel(name);
            let geometry = group.geometry.and_then(|(_, geometry)| geometry);
            let row = OpRow {
                label: Some(view.kernel_title(name).to_owned()),
                ..row(view, trace.name(name).to_owned(), processor, group, total)
            };
            let row = row.with_kernel(
                view,
                processor,
                facts.filter(|_| bucket.is_none()),
                geometry,
            );
            match bucket {
                Some(bucket) => OpRow {
                    family: bucket.name(),
                    unmodeled_us: 0.0,
                    ..row
                },
                None => row,
            }
        };
    groups.into_iter().map(row).collect()
}
