//! Gathers the context that a formula asks for, and evaluates each distinct case once.

use super::ownership::Ownership;
use crate::cost::{Cost, CostModel, Family, Inputs, Needs, Related, Unmodeled};
use crate::link::{Links, Phase};
use crate::trace::{Arg, Dtype, IdVec, Interner, NameId, OpId, OpKind, SignatureId, Trace, ids};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

ids!(PriceId);

/// The cost of every call that has this name, these inputs and one context.
pub(crate) struct Price {
    pub name: NameId,
    pub signature: SignatureId,
    pub family: Family,
    /// One of PyTorch's own operators.
    pub is_aten: bool,
    pub cost: Result<Cost, Unmodeled>,
    /// Calls with these inputs do different work, which only their kernels tell apart.
    pub varies_by_kernel: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Basis {
    Formula {
        related: Vec<(NameId, SignatureId)>,
        kernel_dtype: Option<Dtype>,
        is_replayed: bool,
    },
    /// A copy or memset, by its own size.
    Bytes {
        count: u64,
        is_copy: bool,
    },
    Unknown(Unmodeled),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Case {
    pub name: NameId,
    pub signature: SignatureId,
    pub basis: Basis,
}

const MAX_CHILDREN: usize = 256;

/// The events related to `op`, but for gradients, which [`Pricer`] keeps track of.
pub(super) fn related(trace: &Trace, links: &Links, op: OpId, needs: Needs) -> Vec<OpId> {
    let has_tensor = |&other: &OpId| trace.op_signature(other).tensors().next().is_some();
    match needs {
        Needs::Nothing | Needs::Gradients => Vec::new(),
        Needs::Parent => links.parent[op].into_iter().collect(),
        Needs::Children => links.children(op).take(MAX_CHILDREN).collect(),
        Needs::Batch => batch_annotation(trace, links, links.annotation[op]).into_iter().collect(),
        Needs::Neighbours => {
            let position = links.order.partition_point(|&other| trace.op(other).span.start < trace.op(op).span.start);
            let before = links.order[..position].iter().rev().take(4).copied();
            links
                .children(op)
                .take(4)
                .chain(before)
                .chain(links.later_siblings(op).take(2))
                .filter(has_tensor)
                .collect()
        }
        Needs::Consumers if !trace.op_signature(op).args.contains(&Arg::Unrecorded) => Vec::new(),
        Needs::Consumers => {
            let wrappers = || links.lineage(Some(op)).take_while(|&outer| trace.op_name(outer).starts_with("aten::"));
            let inner = std::iter::successors(Some(op), |&outer| {
                links.children(outer).find(|&child| trace.op(child).sequence.is_some())
            });
            let node = inner.take(8).chain(wrappers()).find_map(|maker| links.autograd.node.get(&maker).copied());
            let next = links.later_siblings(wrappers().last().unwrap_or(op)).take(4);
            [links.parent[op].unwrap_or(op)].into_iter().chain(node).chain(next).collect()
        }
    }
}

pub(super) fn batch_annotation(trace: &Trace, links: &Links, innermost: Option<OpId>) -> Option<OpId> {
    links.lineage(innermost).find(|&range| trace.op_name(range).starts_with("execute_"))
}

/// The element type in the name of a kernel that works on a list of tensors.
pub(super) fn kernel_dtype(name: &str) -> Option<Dtype> {
    const SPELLINGS: [(&str, Dtype); 10] = [
        ("OpaqueType<1", Dtype::U8),
        ("OpaqueType<2", Dtype::Bf16),
        ("OpaqueType<4", Dtype::Fp32),
        ("OpaqueType<8", Dtype::I64),
        ("BFloat16", Dtype::Bf16),
        ("Half", Dtype::Fp16),
        ("<float", Dtype::Fp32),
        ("<double", Dtype::Fp64),
        ("<long", Dtype::I64),
        ("<int", Dtype::I32),
    ];
    SPELLINGS.iter().filter_map(|&(spelling, dtype)| Some((name.find(spelling)?, dtype))).min().map(|(_, dtype)| dtype)
}

/// The operators over shapeless lists that follow one backward pass.
#[derive(Default)]
struct OptimizerStep {
    gradients: Vec<OpId>,
    calls: FxHashMap<NameId, Vec<OpId>>,
}

pub(super) struct Pricer<'a> {
    trace: &'a Trace,
    links: &'a Links,
    ownership: &'a Ownership,
    costs: &'a CostModel,
    cases: Interner<PriceId, Case>,
    /// For a shapeless list operator that covers every parameter, the gradients before it.
    gradients: FxHashMap<OpId, Vec<OpId>>,
    /// A fused optimizer runs once for each parameter group; the first call stands for all.
    merged: FxHashMap<OpId, OpId>,
}

impl<'a> Pricer<'a> {
    pub fn new(trace: &'a Trace, links: &'a Links, ownership: &'a Ownership, costs: &'a CostModel) -> Self {
        let mut pricer = Self {
            trace,
            links,
            ownership,
            costs,
            cases: Interner::default(),
            gradients: FxHashMap::default(),
            merged: FxHashMap::default(),
        };
        pricer.find_optimizer_steps();
        pricer
    }

    fn find_optimizer_steps(&mut self) {
        let (trace, links) = (self.trace, self.links);
        let accumulates = trace.by_name(|name| name == "torch::autograd::AccumulateGrad");
        let mut steps = vec![OptimizerStep::default()];
        let mut last_sequence = None;
        for &id in &links.order {
            let op = trace.op(id);
            // A backward pass visits its nodes in falling order, so a rise starts another.
            if op.kind == OpKind::BackwardNode
                && op.sequence.is_some()
                && links.parent[id].is_none()
                && std::mem::replace(&mut last_sequence, op.sequence) < op.sequence
            {
                steps.pop_if(|step| step.calls.is_empty());
                steps.push(OptimizerStep::default());
            }
            let Some(step) = steps.last_mut() else { continue };
            let wants_gradients = || {
                self.ownership.rules[op.name].is_some_and(|rule| rule.needs == Needs::Gradients)
                    && self.ownership.owner[id] == Some(id)
            };
            let in_optimizer =
                || links.lineage(links.annotation[id]).any(|range| trace.op_name(range).starts_with("Optimizer.step"));
            if accumulates[op.name] {
                step.gradients.push(id);
            } else if wants_gradients()
                && links.autograd.phase[id] == Phase::Forward
                && (in_optimizer() || trace.name(op.name).contains("_fused_"))
            {
                step.calls.entry(op.name).or_default().push(id);
            }
        }
        for step in steps.iter().filter(|step| !step.gradients.is_empty()) {
            let is_shapeless = |&call: &OpId| trace.op_signature(call).tensor_list(0).is_some_and(<[_]>::is_empty);
            for (&name, calls) in
                step.calls.iter().filter(|(name, calls)| calls.len() == 1 || trace.name(**name).contains("_fused_"))
            {
                if let Some(&first) = calls.iter().find(|call| is_shapeless(call)) {
                    self.gradients.insert(first, step.gradients.clone());
                    self.merged.extend(
                        calls.iter().filter(|_| trace.name(name).contains("_fused_")).map(|&call| (call, first)),
                    );
                }
            }
        }
    }

    /// The operator that is charged for work done inside `op`, if any has a formula.
    pub fn owner(&self, op: OpId) -> Option<OpId> {
        self.ownership.owner[op].map(|owner| *self.merged.get(&owner).unwrap_or(&owner))
    }

    pub fn of_case(&mut self, case: Case) -> PriceId {
        self.cases.intern(case)
    }

    pub fn of_op(&mut self, id: OpId, kernel: Option<NameId>) -> PriceId {
        let (trace, op) = (self.trace, self.trace.op(id));
        let basis = match self.ownership.rules[op.name] {
            Some(_) if self.ownership.owner[id] != Some(id) => Basis::Unknown(Unmodeled::Wrapper),
            rule => {
                let needs = rule.map_or(Needs::Nothing, |rule| rule.needs);
                let over_lists = matches!(needs, Needs::Neighbours | Needs::Gradients);
                let events = self
                    .gradients
                    .get(&id)
                    .filter(|_| over_lists)
                    .cloned()
                    .unwrap_or_else(|| related(trace, self.links, id, needs));
                Basis::Formula {
                    related: events
                        .into_iter()
                        .map(|other| (trace.op(other).name, trace.op(other).signature))
                        .collect(),
                    kernel_dtype: kernel.filter(|_| over_lists).and_then(|kernel| kernel_dtype(trace.name(kernel))),
                    is_replayed: false,
                }
            }
        };
        self.of_case(Case { name: op.name, signature: op.signature, basis })
    }

    pub fn finish(self) -> IdVec<PriceId, Price> {
        let (trace, costs) = (self.trace, self.costs);
        let has_shapes = trace.has_shapes();
        let cases: Vec<&Case> = self.cases.values().collect();
        let price = |case: &&Case| {
            let (name, signature) = (trace.name(case.name), &*trace.symbols.signatures[case.signature]);
            let cost = match &case.basis {
                Basis::Unknown(reason) => Err(reason.clone()),
                Basis::Bytes { count, is_copy } => Cost::of_bytes(*count, *is_copy),
                Basis::Formula { is_replayed: false, .. } if !has_shapes => Err(Unmodeled::NoShapes),
                Basis::Formula { related, kernel_dtype, is_replayed } => {
                    let related: Vec<Related> = related
                        .iter()
                        .map(|&(name, signature)| Related {
                            name: trace.name(name),
                            signature: &trace.symbols.signatures[signature],
                        })
                        .collect();
                    let cost =
                        costs.evaluate(&Inputs { name, signature, related: &related, kernel_dtype: *kernel_dtype });
                    cost.map(|cost| {
                        if *is_replayed {
                            cost.assuming("a graph replay records no shapes; these are the captured operator's")
                        } else {
                            cost
                        }
                    })
                }
            };
            let rule = costs
                .rule(name)
                .filter(|_| !matches!(case.basis, Basis::Unknown(Unmodeled::NoOperator | Unmodeled::GraphReplay)));
            let family = if matches!(case.basis, Basis::Bytes { .. }) {
                Family::DataMovement
            } else {
                rule.map_or(Family::Other, |rule| rule.family)
            };
            Price {
                name: case.name,
                signature: case.signature,
                family,
                is_aten: name.starts_with("aten::"),
                cost,
                varies_by_kernel: rule.is_some_and(|rule| rule.needs == Needs::Batch),
            }
        };
        cases.par_iter().with_min_len(256).map(price).collect::<Vec<_>>().into_iter().collect()
    }
}
