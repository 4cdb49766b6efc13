//! Tells the forward pass from the backward pass and from recomputation, and pairs each backward
//! operator with the forward operator that it differentiates.
//!
//! PyTorch records a sequence number on each operator that runs with gradients on, and the same
//! number on the backward node that the operator creates. An operator with a number *inside* a
//! backward node is therefore unusual. If the same call ran before, activation checkpointing is
//! running it again.
//!
//! ```text
//! operator                 number   pass        forward operator
//! aten::mm                 7        Forward
//! MmBackward0              7        Backward    the first aten::mm
//!     aten::mm             0        Recompute   the first aten::mm (same inputs, gradients on)
//!     aten::mm             none     Backward    the first aten::mm
//! ```
//!
//! The exception is a backward pass with `create_graph=True`. All of its work runs with gradients
//! on, and that work is new.

use super::Tree;
use crate::parallel::{Merge, merged};
use crate::trace::{
    FastIndexMap, Ids, Label, Lookup, NameId, OpId, OpKind, Packed, SignatureId, Trace, row,
};
use rayon::prelude::*;

/// The pass of training that an operator belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AutogradPass {
    /// Anything outside the backward pass, including the optimizer.
    Forward,
    Backward,
    /// Forward work that activation checkpointing runs again during the backward pass.
    Recompute,
}
row!(AutogradPass[Forward, Backward, Recompute]);

/// The part that one operator plays in autograd. Children start from the role of their parent.
#[derive(Clone, Copy)]
struct Role {
    pass: AutogradPass,
    /// The forward operator that created the backward node around this operator.
    forward: Option<OpId>,
    /// Whether that node's own work runs with gradients on, for a gradient of the gradient.
    creates_graph: bool,
}
row!(Role {
    pass,
    forward,
    creates_graph
});

impl Role {
    const OUTSIDE_BACKWARD: Self = Self {
        pass: AutogradPass::Forward,
        forward: None,
        creates_graph: false,
    };
}

/// The pass of every operator, and the pairs of forward operators and backward nodes.
#[derive(Default)]
pub(crate) struct Autograd {
    /// The table is empty for a trace without a backward pass.
    roles: Packed<OpId, Role>,
    /// The backward nodes that have recorded inputs, by the forward operator that created them.
    nodes_by_forward: Lookup<OpId, OpId>,
    /// Whether several threads gave out the same sequence numbers in forward passes. A backward
    /// node may then be paired with the wrong thread's operator.
    pub has_rival_threads: bool,
}

impl Autograd {
    pub(super) fn new(trace: &Trace, tree: &Tree) -> Self {
        if !trace.events.ops.any(|op| op.kind == OpKind::BackwardNode) {
            return Self::default();
        }
        let finder = RoleFinder::new(trace, tree);
        let roles = Packed::from_pieces(&tree.forests, |forest| {
            tree.inherit(forest, |op, parent_role| finder.role(op, parent_role))
        });
        let nodes_by_forward = nodes_by_forward(trace, &roles);
        Self {
            roles,
            nodes_by_forward,
            has_rival_threads: finder.has_rival_threads(),
        }
    }

    #[inline]
    fn role(&self, op: OpId) -> Role {
        if self.roles.is_empty() {
            Role::OUTSIDE_BACKWARD
        } else {
            self.roles.get(op)
        }
    }

    /// The pass that an operator belongs to.
    pub fn pass(&self, op: OpId) -> AutogradPass {
        self.role(op).pass
    }

    /// For an operator inside a backward node, the forward operator that created the node.
    pub fn forward(&self, op: OpId) -> Option<OpId> {
        self.role(op).forward
    }

    /// For a forward operator, its backward node, provided that the node has recorded inputs.
    pub fn node(&self, op: OpId) -> Option<OpId> {
        self.nodes_by_forward.first(op)
    }

    /// Whether any backward operator could be paired with a forward operator.
    pub fn reaches_forward(&self) -> bool {
        self.roles.any(|role| role.forward.is_some())
    }

    /// Whether activation checkpointing ran any operator again.
    pub fn recomputes(&self) -> bool {
        self.roles.any(|role| role.pass == AutogradPass::Recompute)
    }
}

fn nodes_by_forward(trace: &Trace, roles: &Packed<OpId, Role>) -> Lookup<OpId, OpId> {
    Lookup::new(roles.ids().select(|id| {
        let forward = roles.get(id).forward?;
        let op = trace.op(id);
        let is_node_with_inputs =
            op.kind == OpKind::BackwardNode && op.signature != SignatureId::EMPTY;
        is_node_with_inputs.then_some((forward, id))
    }))
}

/// What a backward node and the forward operator that created it have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SequenceKey {
    process: Label,
    number: Label,
    /// Whether the number was given out during the backward pass. Each thread counts for itself,
    /// so a recomputed operator can repeat the number of an unrelated forward operator.
    in_backward: bool,
}

impl SequenceKey {
    /// The key is `None` for an operator without a sequence number.
    fn new(trace: &Trace, op: OpId, in_backward: bool) -> Option<Self> {
        let number = trace.op(op).sequence?;
        let (process, _thread) = trace.symbols.threads[trace.op(op).thread];
        Some(Self {
            process,
            number,
            in_backward,
        })
    }
}

/// The facts that a first sweep collects from the whole trace, before any role is decided.
#[derive(Default)]
struct Survey {
    /// The operators that have a sequence number, other than backward nodes.
    numbered_ops: Vec<(SequenceKey, OpId)>,
    /// For each name and set of inputs, its first call outside the backward pass.
    first_forward_calls: FastIndexMap<(NameId, SignatureId), OpId>,
}

impl Survey {
    fn of_forest(trace: &Trace, tree: &Tree, forest: Ids<OpId>) -> Self {
        let mut survey = Self::default();
        // Each operator tells its children whether they are inside a backward node.
        tree.inherit(forest, |id, inside_node: Option<bool>| {
            if trace.op(id).kind == OpKind::BackwardNode {
                return true;
            }
            let in_backward = inside_node.unwrap_or(false);
            survey.add(trace, id, in_backward);
            in_backward
        });
        survey
    }

    fn add(&mut self, trace: &Trace, id: OpId, in_backward: bool) {
        if let Some(key) = SequenceKey::new(trace, id, in_backward) {
            self.numbered_ops.push((key, id));
        }
        if !in_backward {
            let op = trace.op(id);
            let call = (op.name, op.signature);
            self.first_forward_calls.entry(call).or_insert(id);
        }
    }
}

impl Merge for Survey {
    fn merge(&mut self, mut later: Self) {
        self.numbered_ops.append(&mut later.numbered_ops);
        for (call, op) in later.first_forward_calls {
            self.first_forward_calls.entry(call).or_insert(op);
        }
    }
}

/// Decides each operator's role, from its parent's role and from the [`Survey`].
struct RoleFinder<'a> {
    trace: &'a Trace,
    tree: &'a Tree,
    numbered_ops: Lookup<SequenceKey, OpId>,
    first_forward_calls: FastIndexMap<(NameId, SignatureId), OpId>,
}

impl<'a> RoleFinder<'a> {
    fn new(trace: &'a Trace, tree: &'a Tree) -> Self {
        let survey: Survey = merged(&tree.forests, &|forest| {
            Survey::of_forest(trace, tree, forest)
        });
        Self {
            trace,
            tree,
            numbered_ops: Lookup::new(survey.numbered_ops),
            first_forward_calls: survey.first_forward_calls,
        }
    }

    /// Whether threads share sequence numbers in forward passes. A thread that merely records a
    /// number, such as a loader's, does not count up, so it shares at most one.
    fn has_rival_threads(&self) -> bool {
        let thread = |op: OpId| self.trace.op(op).thread;
        let shared_numbers = self.numbered_ops.groups().filter(|ops| {
            let (key, first) = ops[0];
            !key.in_backward && ops.iter().any(|&(_, op)| thread(op) != thread(first))
        });
        shared_numbers.count() >= 2
    }

    fn role(&self, op: OpId, parent_role: Option<Role>) -> Role {
        let inherited = parent_role.unwrap_or(Role::OUTSIDE_BACKWARD);
        if self.trace.op(op).kind == OpKind::BackwardNode {
            self.role_of_node(op, inherited)
        } else if self.is_recomputed(op, inherited) {
            Role {
                pass: AutogradPass::Recompute,
                ..inherited
            }
        } else {
            inherited
        }
    }

    /// Whether an operator runs with gradients on inside a backward node that creates no graph,
    /// and the same call ran in a forward pass before.
    fn is_recomputed(&self, id: OpId, inherited: Role) -> bool {
        if inherited.pass == AutogradPass::Forward || inherited.creates_graph {
            return false;
        }
        let op = self.trace.op(id);
        // Only an operator that runs with gradients on has a sequence number.
        if op.sequence.is_none() {
            return false;
        }
        let first_call = self.first_forward_calls.get(&(op.name, op.signature));
        first_call.is_some_and(|&first| first < id)
    }

    fn role_of_node(&self, node: OpId, inherited: Role) -> Role {
        let forward = if self.repeats_parent(node) {
            inherited.forward
        } else {
            self.creator_of(node, inherited)
        };
        Role {
            pass: AutogradPass::Backward,
            forward,
            creates_graph: self.creates_graph(node),
        }
    }

    /// Whether a backward node's parent stands for the same node. The engine records
    /// `evaluate_function: MmBackward0` around `MmBackward0`, both with one sequence number.
    fn repeats_parent(&self, node: OpId) -> bool {
        let Some(parent) = self.tree.parent(node) else {
            return false;
        };
        let parent = self.trace.op(parent);
        parent.kind == OpKind::BackwardNode && parent.sequence == self.trace.op(node).sequence
    }

    /// The forward operator that created a backward node.
    fn creator_of(&self, node: OpId, inherited: Role) -> Option<OpId> {
        // A node inside another node usually differentiates an operator that was just recomputed.
        if inherited.pass != AutogradPass::Forward
            && let Some(recomputed) = self.last_with_number_of(node, true)
        {
            return Some(recomputed);
        }
        self.last_with_number_of(node, false)
    }

    /// Of the earlier operators that share a node's sequence number, the last to start. That one
    /// created the node. `in_backward` says whether to look inside or outside the backward pass.
    fn last_with_number_of(&self, node: OpId, in_backward: bool) -> Option<OpId> {
        let key = SequenceKey::new(self.trace, node, in_backward)?;
        self.numbered_ops.last_before(key, node)
    }

    /// Whether a backward node's own work runs with gradients on.
    ///
    /// A node recomputes first, if at all, and ends with its own work. So its last child decides:
    /// that child has a sequence number only with gradients on.
    fn creates_graph(&self, node: OpId) -> bool {
        let mut last_child_has_number = false;
        for child in self.tree.children(node) {
            let child = self.trace.op(child);
            if child.kind == OpKind::BackwardNode {
                // The inner node does the work, and is judged by its own children.
                return false;
            }
            last_child_has_number = child.sequence.is_some();
        }
        last_child_has_number
    }
}
