//! Backward operators, the forward operators they belong to, and recomputation.

use crate::trace::{IdVec, Label, NameId, OpId, OpKind, SignatureId, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    /// Anything outside the backward pass, the optimizer too.
    Forward,
    Backward,
    /// Forward work that activation checkpointing runs again during the backward pass.
    Recompute,
}

pub(crate) struct Autograd {
    pub phase: IdVec<OpId, Phase>,
    /// For an operator inside a backward node, the forward operator that made the node.
    pub forward: IdVec<OpId, Option<OpId>>,
    /// For a forward operator, its backward node.
    pub node: FxHashMap<OpId, OpId>,
}

impl Autograd {
    pub fn new(trace: &Trace, order: &[OpId], parent: &IdVec<OpId, Option<OpId>>) -> Self {
        let mut links = Self {
            phase: IdVec::filled(Phase::Forward, parent.len()),
            forward: IdVec::filled(None, parent.len()),
            node: FxHashMap::default(),
        };
        if !trace.events.ops.iter().any(|op| op.kind == OpKind::BackwardNode) {
            return links;
        }
        // Of the operators that share a sequence number, the last to start made the node. Each
        // thread counts for itself, so recomputed operators are kept apart.
        let mut makers: FxHashMap<(Label, Label, bool), OpId> = FxHashMap::default();
        let mut seen_forward: FxHashSet<(NameId, SignatureId)> = FxHashSet::default();
        for &id in order {
            let op = trace.op(id);
            let (outer_phase, outer_forward) =
                parent[id].map_or((Phase::Forward, None), |outer| (links.phase[outer], links.forward[outer]));
            let key = |recomputed| Some((trace.symbols.threads[op.thread].0, op.sequence?, recomputed));
            let (mut phase, mut forward) = (outer_phase, outer_forward);
            if op.kind == OpKind::BackwardNode {
                phase = Phase::Backward;
                let repeats_parent = parent[id]
                    .is_some_and(|outer| trace.op(outer).kind == op.kind && trace.op(outer).sequence == op.sequence);
                if !repeats_parent {
                    let maker = |recomputed| makers.get(&key(recomputed)?).copied();
                    forward = maker(true).filter(|_| outer_phase != Phase::Forward).or(maker(false));
                }
                if let Some(forward) = forward.filter(|_| op.signature != SignatureId::EMPTY) {
                    links.node.entry(forward).or_insert(id);
                }
            } else {
                // Only an operator run with gradients on has a number. Inside a backward node that is
                // recomputation if the same call ran before; `create_graph` makes new calls.
                match outer_phase {
                    Phase::Forward => drop(seen_forward.insert((op.name, op.signature))),
                    _ if op.sequence.is_some() && seen_forward.contains(&(op.name, op.signature)) => {
                        phase = Phase::Recompute
                    }
                    _ => {}
                }
                makers.extend(key(outer_phase != Phase::Forward).map(|key| (key, id)));
            }
            (links.phase[id], links.forward[id]) = (phase, forward);
        }
        links
    }
}
