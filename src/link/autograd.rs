//! Backward operators, the forward operators they belong to, and recomputation.

use super::Tree;
use crate::parallel::{Merge, merged};
use crate::trace::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AutogradPass {
    /// Anything outside the backward pass, the optimizer too.
    Forward,
    Backward,
    /// Forward work that activation checkpointing runs again during the backward pass.
    Recompute,
}
row!(AutogradPass[Forward, Backward, Recompute]);

#[derive(Clone, Copy)]
struct Role {
    phase: AutogradPass,
    forward: Option<OpId>,
    /// Inside a node whose own work runs with gradients on, for a gradient of the gradient.
    creates_graph: bool,
}
row!(Role {
    phase,
    forward,
    creates_graph
});

const OUTSIDE: Role = Role {
    phase: AutogradPass::Forward,
    forward: None,
    creates_graph: false,
};

/// A process, a sequence number, and whether it was given out during the backward pass. Each
/// thread counts for itself, so recomputed operators are kept apart.
type Number = (Label, Label, bool);

/// What can only be known from all stretches together.
#[derive(Default)]
struct Survey {
    numbered: Vec<(Number, OpId)>,
    first_forward: FastIndexMap<(NameId, SignatureId), OpId>,
}

impl Merge for Survey {
    fn merge(&mut self, mut later: Self) {
        self.numbered.append(&mut later.numbered);
        later
            .first_forward
            .into_iter()
            .for_each(|(call, op)| _ = self.first_forward.entry(call).or_insert(op));
    }
}

#[derive(Default)]
pub(crate) struct Autograd {
    /// Empty for a trace without a backward pass.
    roles: Packed<OpId, Role>,
    nodes: Lookup<OpId, OpId>,
}

impl Autograd {
    pub(super) fn new(trace: &Trace, tree: &Tree) -> Self {
        if !trace.events.ops.any(|op| op.kind == OpKind::BackwardNode) {
            return Self::default();
        }
        let Survey {
            numbered,
            first_forward,
        } = merged(&tree.stretches, &|stretch| survey(trace, tree, stretch));
        let numbered = Lookup::new(numbered);
        let role = |id: OpId, outer: Option<Role>| {
            let op = trace.op(id);
            let outer = outer.unwrap_or(OUTSIDE);
            if op.kind != OpKind::BackwardNode {
                // Only an operator run with gradients on has a number. Inside a backward node that is
                // recomputation if the same call ran before, unless the node creates a graph.
                let ran_before = || {
                    first_forward
                        .get(&(op.name, op.signature))
                        .is_some_and(|&first| first < id)
                };
                let is_recomputed = outer.phase != AutogradPass::Forward
                    && !outer.creates_graph
                    && op.sequence.is_some()
                    && ran_before();
                return Role {
                    phase: if is_recomputed {
                        AutogradPass::Recompute
                    } else {
                        outer.phase
                    },
                    ..outer
                };
            }
            let parent = tree.parent(id).map(|parent| trace.op(parent));
            if parent.is_some_and(|parent| parent.kind == op.kind && parent.sequence == op.sequence)
            {
                return Role {
                    phase: AutogradPass::Backward,
                    creates_graph: creates_graph(trace, tree, id),
                    ..outer
                };
            }
            // Of the operators that share a sequence number, the last to start made the node.
            let maker = |in_backward| numbered.last_before(number(trace, id, in_backward)?, id);
            let recomputed = (outer.phase != AutogradPass::Forward)
                .then(|| maker(true))
                .flatten();
            Role {
                phase: AutogradPass::Backward,
                forward: recomputed.or_else(|| maker(false)),
                creates_graph: creates_graph(trace, tree, id),
            }
        };
        let roles = Packed::from_pieces(&tree.stretches, |stretch| tree.inherit(stretch, role));
        let has_inputs =
            |op: Op| op.kind == OpKind::BackwardNode && op.signature != SignatureId::EMPTY;
        let nodes = roles.ids().select(|id| {
            roles
                .get(id)
                .forward
                .filter(|_| has_inputs(trace.op(id)))
                .zip(Some(id))
        });
        Self {
            roles,
            nodes: Lookup::new(nodes),
        }
    }

    #[inline]
    fn role(&self, op: OpId) -> Role {
        if self.roles.is_empty() {
            OUTSIDE
        } else {
            self.roles.get(op)
        }
    }

    pub fn phase(&self, op: OpId) -> AutogradPass {
        self.role(op).phase
    }

    /// For an operator inside a backward node, the forward operator that made the node.
    pub fn forward(&self, op: OpId) -> Option<OpId> {
        self.role(op).forward
    }

    /// For a forward operator, its backward node.
    pub fn node(&self, op: OpId) -> Option<OpId> {
        self.nodes.first(op)
    }

    pub fn reaches_forward(&self) -> bool {
        self.roles.any(|role| role.forward.is_some())
    }

    pub fn recomputes(&self) -> bool {
        self.roles.any(|role| role.phase == AutogradPass::Recompute)
    }
}

/// A node recomputes first, if at all, and ends with its own work, whose operators have numbers only with gradients on.
fn creates_graph(trace: &Trace, tree: &Tree, node: OpId) -> bool {
    let mut last = None;
    for child in tree.children(node).map(|child| trace.op(child)) {
        if child.kind == OpKind::BackwardNode {
            return false;
        }
        last = Some(child);
    }
    last.is_some_and(|op| op.sequence.is_some())
}

fn number(trace: &Trace, op: OpId, in_backward: bool) -> Option<Number> {
    let sequence = trace.op(op).sequence?;
    Some((
        trace.symbols.threads[trace.op(op).thread].0,
        sequence,
        in_backward,
    ))
}

fn survey(trace: &Trace, tree: &Tree, stretch: Ids<OpId>) -> Survey {
    let mut survey = Survey::default();
    tree.inherit(stretch, |id, outer: Option<bool>| {
        let op = trace.op(id);
        let in_backward = outer.unwrap_or(false);
        if op.kind == OpKind::BackwardNode {
            return true;
        }
        survey
            .numbered
            .extend(number(trace, id, in_backward).zip(Some(id)));
        if !in_backward {
            survey
                .first_forward
                .entry((op.name, op.signature))
                .or_insert(id);
        }
        in_backward
    });
    survey
}
