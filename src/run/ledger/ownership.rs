//! Picks the one level of each nest of operators that counts.
//!
//! Operators call each other, and a wrapper repeats its child's shapes. Costing every level would
//! count the same FLOPs several times. So each operator gets at most one *owner*: the operator,
//! itself or one around it, whose formula covers its work. Only owners are costed.
//!
//! ```text
//! operator                       owner
//! aten::matmul                   none: the innermost matmul has the inputs that really ran
//!   aten::mm                     aten::mm
//! aten::convolution              aten::convolution
//!   aten::_convolution           aten::convolution, which stands for the back end inside it
//!     aten::cudnn_convolution    aten::convolution
//! ```
//!
//! An operator without a formula has the owner of its parent. An operator with a formula owns
//! itself, unless the owner around it *absorbs* it, or it *gives way* to an operator inside it.
//! The [`Nesting`] of the operators' rules decides both.

use crate::cost::{CostModel, Nesting, Rule};
use crate::link::Links;
use crate::names::Tag;
use crate::trace::{IdVec, Ids, Marks, NameId, OpId, Packed, Trace};
use rayon::prelude::*;

/// The cost rule and the owner of every operator of a trace.
pub(crate) struct Ownership {
    /// The rule for each name that an operator has, if the cost model knows the name.
    pub rules: IdVec<NameId, Option<Rule>>,
    owners: Packed<OpId, Option<OpId>>,
}

impl Ownership {
    /// `on_gpu` says whether the operators' work runs on a GPU. That is also true of a graph's
    /// capture, which has launch calls but no GPU events.
    pub fn new(trace: &Trace, links: &Links, costs: &CostModel, on_gpu: bool) -> Self {
        let rules = rules_by_name(trace, costs);
        let launching_ops = if on_gpu {
            Some(launching_ops(trace, links))
        } else {
            None
        };
        let search = OwnerSearch {
            trace,
            links,
            rules: &rules,
            launching_ops,
        };
        let owners = Packed::from_pieces(&links.tree.forests, |forest| search.owners(forest));
        Self { rules, owners }
    }

    /// The operator whose formula covers the work of `op` itself. `None` if no formula does.
    #[inline]
    pub fn owner(&self, op: OpId) -> Option<OpId> {
        self.owners.get(op)
    }

    /// Whether the operator is a matmul, a convolution, attention or a recurrent layer.
    pub fn is_matmul_like(&self, trace: &Trace, op: OpId) -> bool {
        self.rules[trace.op(op).name].is_some_and(|rule| rule.family.is_matmul_like())
    }

    /// The operators that own themselves and pass both tests, in order of time.
    pub fn counted_ops(
        &self,
        trace: &Trace,
        is_wanted_rule: impl Fn(&Rule) -> bool + Sync,
        is_wanted_op: impl Fn(OpId) -> bool + Sync,
    ) -> Vec<OpId> {
        // There are far fewer names than operators, so this test often spares the sweep.
        if !self.rules.iter().flatten().any(&is_wanted_rule) {
            return Vec::new();
        }
        trace.events.operators.select(|op| {
            let rule = self.rules[trace.op(op).name].as_ref()?;
            let is_wanted = is_wanted_rule(rule) && self.owner(op) == Some(op) && is_wanted_op(op);
            is_wanted.then_some(op)
        })
    }
}

/// Looks up the rule of each operator's name. The names of other events get none.
fn rules_by_name(trace: &Trace, costs: &CostModel) -> IdVec<NameId, Option<Rule>> {
    let names = &trace.symbols.names;
    let operator_names = Marks::new(names.len());
    let operators = trace.events.operators;
    operators.for_each(|op| operator_names.set(trace.op(op).name));
    names
        .ids()
        .iter()
        .map(|name| {
            if operator_names.has(name) {
                costs.rule(&names[name])
            } else {
                None
            }
        })
        .collect()
}

/// Marks the operators that launch GPU work themselves, and not through a child.
///
/// Either end of a launch may be missing from a trace, so both launch calls and GPU events count.
fn launching_ops(trace: &Trace, links: &Links) -> Marks<OpId> {
    let launches = &trace.events.launches;
    let launches_work = Tag::Launch.among(trace);
    let with_launch_call = launches
        .ids()
        .par_iter()
        .filter(|&launch| launches_work[launches.get(launch).name])
        .filter_map(|launch| links.launches.get(launch).op);
    let with_gpu_event = links
        .gpu
        .ids()
        .par_iter()
        .filter_map(|event| links.gpu.get(event).op);

    let launching = Marks::new(trace.events.operators.len());
    with_launch_call
        .chain(with_gpu_event)
        .for_each(|op| launching.set(op));
    launching
}

/// What lies inside an operator. On a GPU, the inner operators that led to no launch are ignored.
#[derive(Clone, Copy, Default)]
struct Contents {
    /// The operator launches GPU work directly.
    launches_itself: bool,
    /// A child of the operator does work, itself or further down.
    has_working_child: bool,
    /// An operator at any depth is a matmul, a convolution, attention or a recurrent layer.
    has_matmul_like: bool,
    /// An operator at any depth has a formula.
    has_formula: bool,
    /// A child has the operator's own name.
    has_namesake_child: bool,
}

/// Finds the owners. Many threads share it, each with a forest of the operator tree.
struct OwnerSearch<'a> {
    trace: &'a Trace,
    links: &'a Links,
    rules: &'a IdVec<NameId, Option<Rule>>,
    /// `None` if the work runs on the CPU.
    launching_ops: Option<Marks<OpId>>,
}

impl OwnerSearch<'_> {
    /// The owner of each operator of a forest, which is a range that holds only whole nests.
    fn owners(&self, forest: Ids<OpId>) -> Vec<Option<OpId>> {
        let contents = self.contents(forest);
        let tree = &self.links.tree;
        tree.inherit(forest, |op, owner_of_parent: Option<Option<OpId>>| {
            let outer_owner = owner_of_parent.flatten();
            let Some(rule) = self.rule(op) else {
                return outer_owner;
            };
            if let Some(outer) = outer_owner
                && self.absorbs(outer, contents[forest.offset(outer)], op, rule)
            {
                return outer_owner;
            }
            if self.gives_way(rule, contents[forest.offset(op)]) {
                return None;
            }
            Some(op)
        })
    }

    fn on_gpu(&self) -> bool {
        self.launching_ops.is_some()
    }

    fn rule(&self, op: OpId) -> Option<&Rule> {
        self.rules[self.trace.op(op).name].as_ref()
    }

    fn have_same_name(&self, first: OpId, second: OpId) -> bool {
        self.trace.op(first).name == self.trace.op(second).name
    }

    /// Whether the formula of the owner `outer` also covers `inner`, which has a formula too.
    fn absorbs(&self, outer: OpId, in_outer: Contents, inner: OpId, inner_rule: &Rule) -> bool {
        let Some(outer_rule) = self.rule(outer) else {
            return false;
        };
        if inner_rule.nesting == Nesting::Always {
            // This nesting imitates the profiler's own totals, which count every level. They drop
            // only a sole child that has its parent's name.
            return self.is_sole_namesake_child(inner);
        }
        let is_back_end =
            inner_rule.family == outer_rule.family || inner_rule.family.is_matmul_like();
        match outer_rule.nesting {
            Nesting::Everything => true,
            Nesting::Whole if is_back_end => true,
            // Time on a CPU cannot tell a helper from the work, so the outer formula has it all.
            _ if !self.on_gpu() => true,
            // An operator that launches work, and also calls itself, is still one call.
            _ => in_outer.launches_itself && self.have_same_name(outer, inner),
        }
    }

    /// Whether an operator with this rule and these contents leaves the counting to those inside
    /// it.
    fn gives_way(&self, rule: &Rule, contents: Contents) -> bool {
        // Autocast calls an operator again from inside itself, with the inputs that really ran.
        let only_calls_itself = contents.has_namesake_child && !contents.launches_itself;
        match rule.nesting {
            Nesting::Always => false,
            _ if only_calls_itself => true,
            Nesting::Whole | Nesting::Everything => false,
            Nesting::Wrapper => contents.has_formula && !contents.launches_itself,
            // On a CPU any outer formula would absorb the matmul, and so any must give way.
            Nesting::Usual => {
                contents.has_matmul_like && (rule.family.is_matmul_like() || !self.on_gpu())
            }
        }
    }

    fn is_sole_namesake_child(&self, op: OpId) -> bool {
        let Some(parent) = self.links.tree.parent(op) else {
            return false;
        };
        self.have_same_name(parent, op) && self.links.tree.children(parent).nth(1).is_none()
    }

    /// The contents of each operator of a forest.
    fn contents(&self, forest: Ids<OpId>) -> Vec<Contents> {
        let mut contents = vec![Contents::default(); forest.len()];
        if let Some(launching_ops) = &self.launching_ops {
            for op in forest.iter() {
                contents[forest.offset(op)].launches_itself = launching_ops.has(op);
            }
        }
        // Children come after their parents, so in reverse each child is complete before it is
        // added to its parent.
        for child in forest.iter().rev() {
            let in_child = contents[forest.offset(child)];
            if self.on_gpu() && !in_child.launches_itself && !in_child.has_working_child {
                continue;
            }
            let Some(parent) = self.links.tree.parent(child) else {
                continue;
            };
            let rule = self.rule(child);
            let is_matmul_like = rule.is_some_and(|rule| rule.family.is_matmul_like());
            let in_parent = &mut contents[forest.offset(parent)];
            in_parent.has_working_child = true;
            in_parent.has_matmul_like |= in_child.has_matmul_like || is_matmul_like;
            in_parent.has_formula |= in_child.has_formula || rule.is_some();
            in_parent.has_namesake_child |= self.have_same_name(parent, child);
        }
        contents
    }
}
