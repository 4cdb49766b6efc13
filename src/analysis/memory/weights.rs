//! The parameters that an operator takes, as far as they are this rank's own.

use crate::cost::{Event, parameter_bytes};
use crate::names::{CollectiveKind, Tag};
use crate::run::View;
use crate::trace::{IdVec, Intervals, NameId, OpId, SignatureId};
use rustc_hash::FxHashMap;

/// No one tensor is larger, and sums of smaller ones cannot overflow.
const MAX_BYTES: u64 = 1 << 42;

pub(super) struct Weights<'a> {
    view: &'a View,
    known: FxHashMap<(NameId, SignatureId), u64>,
    is_subclass: IdVec<NameId, bool>,
    /// FSDP gives operators whole weights, which it gathers from this many ranks.
    shards: u64,
}

impl<'a> Weights<'a> {
    /// `sharding` is the time inside FSDP's ranges.
    pub fn new(view: &'a View, sharding: &Intervals) -> Self {
        let gathers = view
            .collectives()
            .iter()
            .filter(|call| call.what.kind == CollectiveKind::AllGather);
        let mut of_weights = gathers.filter(|call| sharding.has(call.launched));
        let shards = of_weights
            .find_map(|call| call.what.group_size)
            .unwrap_or(1)
            .max(1);
        Self {
            view,
            known: FxHashMap::default(),
            is_subclass: Tag::PythonSubclass.among(&view.trace),
            shards,
        }
    }

    pub fn of(&mut self, op: OpId) -> u64 {
        let trace = &self.view.trace;
        let of_call = || {
            parameter_bytes(Event {
                name: trace.op_name(op),
                signature: trace.op_signature(op),
            })
            .min(MAX_BYTES)
        };
        let whole = *self
            .known
            .entry((trace.op(op).name, trace.op(op).signature))
            .or_insert_with(of_call);
        if whole == 0 {
            0
        } else {
            (whole as f64 * self.local_share(op)) as u64 / self.shards
        }
    }

    /// A DTensor shows its global shape. The last product inside its dispatch has this rank's part of the weight.
    fn local_share(&self, op: OpId) -> f64 {
        let trace = &self.view.trace;
        let tree = &self.view.links.tree;
        let weight = |product: OpId| {
            trace
                .op_signature(product)
                .tensors()
                .nth_back(0)?
                .byte_count()
        };
        let share = |product: OpId| {
            let dispatch = tree
                .children(product)
                .find(|&child| self.is_subclass[trace.op(child).name])?;
            self.view
                .costs
                .rule(trace.op_name(product))
                .filter(|rule| rule.family.is_product())?;
            let local = tree
                .children(dispatch)
                .filter(|&inner| trace.op(inner).name == trace.op(product).name)
                .last()?;
            Some(weight(local)? as f64 / weight(product)?.max(1) as f64)
        };
        let near = [op].into_iter().chain(
            tree.children(op)
                .flat_map(|child| [child].into_iter().chain(tree.children(child))),
        );
        near.into_iter().find_map(share).unwrap_or(1.0).min(1.0)
    }
}
