//! The operator table: where the time went, and how close each part came to the hardware's limits.
//!
//! Every table is made in two steps. A `by_*` module sorts the calls into groups ([`Group`]), each
//! of which keeps a running sum of time and costs ([`tally::Tally`]). Then [`row()`] turns each
//! group into an [`OpRow`]. [`Query`] filters and sorts the finished rows.
//!
//! Three related questions live here too: [`explain`] shows how one row was calculated, [`kernels`]
//! lists each piece of work by itself, and [`stacks()`] feeds flame graphs.

mod above_roof;
mod by_family;
mod by_kernel;
mod by_layer;
mod by_module;
mod by_name;
mod by_phase;
mod by_shape;
pub(crate) mod explain;
#[cfg(feature = "charts")]
mod finder;
pub(crate) mod given_cost;
mod group;
pub(crate) mod kernel_times;
pub(crate) mod kernels;
pub(crate) mod launch;
mod query;
mod row;
mod search;
mod stacks;
pub(crate) mod tally;

pub(crate) use above_roof::{AboveRoof, why_above_roof};
pub(crate) use by_layer::Layers;
pub(crate) use by_module::{module_path, module_tree};
pub(crate) use by_shape::{condensed_by_shape, rows_by_shape, shape_key};
#[cfg(feature = "charts")]
pub(crate) use finder::RowFinder;
pub(crate) use group::Group;
pub(crate) use query::{Matches, Query, SortKey};
pub use row::OpRow;
pub(super) use row::row;
pub(crate) use stacks::{StackWeight, stacks};

use crate::run::View;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What one row of the operator table stands for.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum GroupBy {
        /// An operator with one set of input shapes.
        #[default]
        Shape = "shape",
        /// An operator, whatever its input shapes.
        Name = "name",
        /// A family of operators, such as matmul or norm.
        Family = "family",
        /// A GPU kernel, copy or memset. A trace without GPU events is grouped by operator instead.
        Kernel = "kernel",
        /// A module, including the modules inside it. The rows form a tree.
        Module = "module",
        /// A class of module, such as `Linear`, not including the modules inside it.
        Class = "class",
        /// A place in your own code: the innermost Python frame outside PyTorch.
        Source = "source",
        /// A kernel of the model's median layer, for each kind of layer. The rows come in the order
        /// in which the kernels run.
        Layer = "layer",
        /// A phase of the step: data, forward, backward and optimizer, in that order. Your own
        /// ranges follow, and overlap the phases.
        Phase = "phase",
    }
}

/// The operator table, with the longest row first. The tables by module, layer and phase keep the
/// order that [`GroupBy`] describes.
pub(crate) fn ops(view: &View, by: GroupBy) -> Vec<OpRow> {
    match by {
        GroupBy::Shape => rows_by_shape(view, |_, _| true).collect(),
        GroupBy::Name => longest_first(by_name::rows_by_operator(view)),
        GroupBy::Family => longest_first(by_family::rows_by_family(view)),
        GroupBy::Kernel if view.on_gpu() => longest_first(by_kernel::rows_by_kernel(view)),
        GroupBy::Kernel => ops(view, GroupBy::Name),
        GroupBy::Module => module_tree(view, false),
        GroupBy::Class => longest_first(by_name::rows_by_class(view)),
        GroupBy::Source => longest_first(by_name::rows_by_source(view)),
        GroupBy::Layer => match Layers::of(view, &super::steps(view)) {
            Some(layers) => layers.rows(view),
            None => Vec::new(),
        },
        GroupBy::Phase => by_phase::rows_by_phase(view),
    }
}

fn longest_first(mut rows: Vec<OpRow>) -> Vec<OpRow> {
    rows.sort_by(OpRow::table_order);
    rows
}
