//! Finds the size of the parameters that an operator takes, as far as this rank holds them.
//!
//! A sharded model shows its operators larger weights than one rank stores. Take a linear layer
//! whose weight has a recorded size of 64 MB:
//!
//! - As a DTensor, it has its global shape. If the matmul inside DTensor's dispatch takes a 16 MB
//!   weight, this rank holds 16 MB.
//! - Under FSDP, it was gathered just for this call. If that all-gather spans 8 ranks, this rank
//!   holds 8 MB.

use crate::analysis::memory::allocations::MAX_TENSOR_BYTES;
use crate::cost::{Event, parameter_bytes};
use crate::names::{CollectiveKind, Tag};
use crate::run::View;
use crate::trace::{IdVec, Intervals, NameId, OpId, SignatureId};
use rustc_hash::FxHashMap;

pub(super) struct Weights<'a> {
    view: &'a View,
    /// The unsharded bytes for each operator and signature that was seen so far.
    whole_bytes: FxHashMap<(NameId, SignatureId), u64>,
    /// Whether a name marks the dispatch of a tensor subclass, such as DTensor.
    is_subclass_dispatch: IdVec<NameId, bool>,
    /// The number of ranks from which FSDP gathers each weight, or 1 without FSDP.
    fsdp_shards: u64,
}

impl<'a> Weights<'a> {
    /// `fsdp_time` is the time inside FSDP's ranges.
    pub fn new(view: &'a View, fsdp_time: &Intervals) -> Self {
        let gather_size = view
            .collectives()
            .iter()
            .filter(|collective| collective.description.kind == CollectiveKind::AllGather)
            .filter(|gather| fsdp_time.has(gather.launched))
            .find_map(|gather| gather.description.group_size);
        Self {
            view,
            whole_bytes: FxHashMap::default(),
            is_subclass_dispatch: Tag::PythonSubclass.among(&view.trace),
            fsdp_shards: gather_size.unwrap_or(1).max(1),
        }
    }

    /// This rank's bytes of the operator's weight arguments, or 0 if it is not known to have any.
    pub fn local_bytes(&mut self, op: OpId) -> u64 {
        let whole_bytes = self.whole_bytes(op);
        if whole_bytes == 0 {
            return 0;
        }
        (whole_bytes as f64 * self.dtensor_fraction(op)) as u64 / self.fsdp_shards
    }

    fn whole_bytes(&mut self, id: OpId) -> u64 {
        let trace = &self.view.trace;
        let op = trace.op(id);
        let cached = self.whole_bytes.entry((op.name, op.signature));
        *cached.or_insert_with(|| {
            let event = Event {
                name: trace.op_name(id),
                signature: trace.op_signature(id),
            };
            parameter_bytes(event).min(MAX_TENSOR_BYTES)
        })
    }

    /// The fraction of the operator's weight that DTensor keeps on this rank, or 1 for a plain
    /// tensor. The matmul that tells may be the operator itself, or up to two levels inside it, as
    /// `addmm` is inside `linear`.
    fn dtensor_fraction(&self, op: OpId) -> f64 {
        let tree = &self.view.links.tree;
        if let Some(fraction) = self.fraction_of_matmul(op) {
            return fraction;
        }
        for child in tree.children(op) {
            if let Some(fraction) = self.fraction_of_matmul(child) {
                return fraction;
            }
            for grandchild in tree.children(child) {
                if let Some(fraction) = self.fraction_of_matmul(grandchild) {
                    return fraction;
                }
            }
        }
        1.0
    }

    /// For a matmul on DTensors, this rank's fraction of its weight. Returns `None` for any other
    /// operator. The dispatch runs the operator again, and the last such run has the local shapes.
    fn fraction_of_matmul(&self, op: OpId) -> Option<f64> {
        let trace = &self.view.trace;
        let tree = &self.view.links.tree;
        let dispatch = tree
            .children(op)
            .find(|&child| self.is_subclass_dispatch[trace.op(child).name])?;
        let rule = self.view.costs.rule(trace.op_name(op))?;
        if !rule.family.is_matmul_like() {
            return None;
        }
        let local_op = tree
            .children(dispatch)
            .filter(|&inner| trace.op(inner).name == trace.op(op).name)
            .last()?;
        let local_bytes = self.last_tensor_bytes(local_op)?;
        let global_bytes = self.last_tensor_bytes(op)?.max(1);
        Some((local_bytes as f64 / global_bytes as f64).min(1.0))
    }

    /// A matmul's last tensor argument is taken to be its weight.
    fn last_tensor_bytes(&self, op: OpId) -> Option<u64> {
        let signature = self.view.trace.op_signature(op);
        signature.tensors().next_back()?.byte_count()
    }
}
