//! Gathers the context that a formula asks for, and evaluates each distinct case once.

use super::optimizer::OptimizerCalls;
use super::ownership::Ownership;
use super::roof::unit_for;
use crate::cost::{
    Assumption, Context, Cost, CostModel, Count, Event, Family, Needs, Part, Unmodeled, label,
};
use crate::device::Unit;
use crate::link::Links;
use crate::names::{Tag, list_element_dtype};
use crate::parallel::{Memo, lock, unlocked};
use crate::trace::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use xxhash_rust::xxh3::xxh3_128;

ids!(PriceId);

/// The cost of every call that has this name, these inputs and one context.
pub(crate) struct Price {
    pub name: NameId,
    pub signature: SignatureId,
    pub family: Family,
    /// One of PyTorch's own operators.
    pub is_aten: bool,
    /// It is named after a GPU event, for want of an operator.
    pub is_kernel: bool,
    /// Where the model's configuration gives the cost.
    pub part: Option<Part>,
    pub cost: Result<Cost, Unmodeled>,
    /// Calls with these inputs do different work, which only their kernels tell apart.
    pub varies_by_kernel: bool,
    /// One id for all prices that differ only in scalars or strides that leave the cost alone.
    pub same_as: PriceId,
}

impl Price {
    pub fn label(&self, trace: &Trace) -> String {
        label(
            event(trace, self.name, self.signature),
            self.family,
            self.cost.as_ref().ok(),
        )
    }
}

fn event(trace: &Trace, name: NameId, signature: SignatureId) -> Event<'_> {
    Event {
        name: trace.name(name),
        signature: &trace.symbols.signatures[signature],
    }
}

/// What a call needs to know of its price, while prices are still being gathered.
#[derive(Clone, Copy)]
pub(crate) struct Quote {
    pub price: PriceId,
    /// `None` without a cost.
    pub unit: Option<Unit>,
    pub is_product: bool,
    /// Of the tensors that an operator without a formula was given.
    pub input_bytes: Option<u64>,
    /// FLOPs and bytes, of a cost that rests on no assumption.
    pub exact_counts: Option<[u64; 2]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Basis {
    Formula {
        related: Vec<(NameId, SignatureId)>,
        kernel_dtype: Option<Dtype>,
        is_borrowed: bool,
    },
    /// A copy or memset, by its own size.
    Bytes {
        count: u64,
        is_copy: bool,
    },
    Configured(Part, Arc<Result<Cost, Unmodeled>>),
    Unknown(Unmodeled),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Case {
    pub name: NameId,
    pub signature: SignatureId,
    pub basis: Basis,
}

const MAX_CHILDREN: usize = 256;

/// The events related to `op`, but for gradients, which [`OptimizerCalls`] keeps track of.
pub(crate) fn related(trace: &Trace, links: &Links, op: OpId, needs: Needs) -> Vec<OpId> {
    let tree = &links.tree;
    let has_tensor = |&other: &OpId| trace.op_signature(other).tensors().next().is_some();
    match needs {
        Needs::Nothing | Needs::Gradients => Vec::new(),
        Needs::Parent => tree.parent(op).into_iter().collect(),
        Needs::Children => tree.children(op).take(MAX_CHILDREN).collect(),
        Needs::Batch => batch_annotation(trace, links, tree.annotation(op))
            .into_iter()
            .collect(),
        Needs::Neighbours => {
            let (earlier, _) = Ids::below(op.index())
                .partition(|other| trace.op(other).span.start < trace.op(op).span.start);
            let near = tree
                .children(op)
                .take(4)
                .chain(earlier.iter().rev().take(4))
                .chain(tree.later_siblings(op).take(2));
            near.filter(has_tensor).collect()
        }
        Needs::Consumers if !trace.op_signature(op).args.contains(&Arg::Unrecorded) => Vec::new(),
        Needs::Consumers => {
            let wrappers = || {
                tree.lineage(Some(op))
                    .take_while(|&outer| Tag::Aten.fits(trace.op_name(outer)))
            };
            let inner = std::iter::successors(Some(op), |&outer| {
                tree.children(outer)
                    .find(|&child| trace.op(child).sequence.is_some())
            });
            let node = inner
                .take(8)
                .chain(wrappers())
                .find_map(|maker| links.autograd.node(maker));
            let next = tree.later_siblings(wrappers().last().unwrap_or(op)).take(4);
            [tree.parent(op).unwrap_or(op)]
                .into_iter()
                .chain(node)
                .chain(next)
                .collect()
        }
    }
}

pub(crate) fn batch_annotation(
    trace: &Trace,
    links: &Links,
    innermost: Option<OpId>,
) -> Option<OpId> {
    links
        .tree
        .lineage(innermost)
        .find(|&range| Tag::EngineIteration.fits(trace.op_name(range)))
}

/// Many threads ask it at once, so its ids depend on their timing.
pub(crate) struct Pricer<'a> {
    pub trace: &'a Trace,
    pub links: &'a Links,
    pub ownership: &'a Ownership,
    pub optimizer: OptimizerCalls,
    costs: &'a CostModel,
    /// What each name says as a kernel's: whether it uses TF32, and the element type of its lists.
    kernels: IdVec<NameId, (bool, Option<Dtype>)>,
    /// Apart, so that the prices need no copying when the cases go.
    prices: Mutex<(Interner<PriceId, Case>, IdVec<PriceId, Price>)>,
    quotes: Memo<(Case, bool), Quote>,
}

impl<'a> Pricer<'a> {
    pub fn new(
        trace: &'a Trace,
        links: &'a Links,
        ownership: &'a Ownership,
        costs: &'a CostModel,
    ) -> Self {
        Self {
            trace,
            links,
            ownership,
            optimizer: OptimizerCalls::new(trace, links, ownership),
            costs,
            kernels: trace.by_name(|name| (Tag::Tf32Kernel.fits(name), list_element_dtype(name))),
            prices: Mutex::default(),
            quotes: Memo::new(),
        }
    }

    /// The operator that is charged for work done inside `op`, if any has a formula.
    pub fn owner(&self, op: OpId) -> Option<OpId> {
        self.ownership
            .owner
            .get(op)
            .map(|owner| *self.optimizer.merged.get(&owner).unwrap_or(&owner))
    }

    pub fn of_case(&self, case: Case, kernel: Option<NameId>) -> Quote {
        self.quotes.get(
            (case, kernel.is_some_and(|kernel| self.kernels[kernel].0)),
            |(case, uses_tf32)| {
                let mut prices = lock(&self.prices);
                let id = match prices.0.find(case) {
                    Some(id) => id,
                    None => {
                        drop(prices);
                        let price = self.evaluate(case);
                        prices = lock(&self.prices);
                        let id = prices.0.intern(case.clone());
                        if id.index() == prices.1.len() {
                            prices.1.push(price);
                        }
                        id
                    }
                };
                let Price {
                    cost,
                    family,
                    is_aten,
                    ..
                } = &prices.1[id];
                let tensors = self.trace.symbols.signatures[case.signature].tensors();
                let input_bytes = (!is_aten && *cost == Err(Unmodeled::NoFormula))
                    .then(|| tensors.map(Tensor::stored_bytes).sum::<Count>().get())
                    .flatten();
                let unit = cost.as_ref().ok().map(|cost| unit_for(cost, *uses_tf32));
                let exact = cost
                    .as_ref()
                    .ok()
                    .filter(|cost| cost.assumptions.is_empty());
                let exact_counts =
                    exact.map(|cost| [cost.flop_count().unwrap_or(0), cost.byte_count()]);
                Quote {
                    price: id,
                    unit,
                    is_product: family.is_product(),
                    input_bytes,
                    exact_counts,
                }
            },
        )
    }

    pub fn of_op(&self, id: OpId, kernel: Option<NameId>) -> Quote {
        let trace = self.trace;
        let op = self.trace.op(id);
        let basis = match self.ownership.rules[op.name] {
            Some(_) if self.ownership.owner.get(id) != Some(id) => {
                Basis::Unknown(Unmodeled::Wrapper)
            }
            rule => {
                let needs = rule.map_or(Needs::Nothing, |rule| rule.needs);
                let over_lists = needs.is_over_lists();
                let gradients = over_lists
                    .then(|| self.optimizer.gradients.get(&id))
                    .flatten();
                let events = gradients
                    .map_or_else(|| related(trace, self.links, id, needs), |all| all.to_vec());
                Basis::Formula {
                    related: events
                        .into_iter()
                        .map(|other| (trace.op(other).name, trace.op(other).signature))
                        .collect(),
                    kernel_dtype: kernel
                        .filter(|_| over_lists)
                        .and_then(|kernel| self.kernels[kernel].1),
                    is_borrowed: false,
                }
            }
        };
        self.of_case(
            Case {
                name: op.name,
                signature: op.signature,
                basis,
            },
            kernel,
        )
    }

    fn evaluate(&self, case: &Case) -> Price {
        let trace = self.trace;
        let costs = self.costs;
        let own = event(trace, case.name, case.signature);
        let is_compiled_graph = Tag::CompiledGraph.fits(own.name) && costs.rule(own.name).is_none();
        let cost = match &case.basis {
            Basis::Unknown(reason) => Err(reason.clone()),
            Basis::Configured(_, cost) => (**cost).clone(),
            _ if is_compiled_graph => Err(Unmodeled::CompiledGraph),
            _ if Tag::PythonSubclass.fits(own.name) || Tag::PythonDispatchMode.fits(own.name) => {
                Err(Unmodeled::Wrapper)
            }
            Basis::Bytes { count, is_copy } => Cost::of_bytes(*count, *is_copy),
            Basis::Formula {
                is_borrowed: false, ..
            } if !trace.has_shapes() => Err(Unmodeled::NoShapes),
            Basis::Formula {
                related,
                kernel_dtype,
                is_borrowed,
            } => {
                let related: Vec<Event> = related
                    .iter()
                    .map(|&(name, signature)| event(trace, name, signature))
                    .collect();
                let cost = costs.evaluate(
                    own,
                    Context {
                        related: &related,
                        kernel_dtype: *kernel_dtype,
                    },
                );
                cost.map(|cost| {
                    if *is_borrowed {
                        cost.assuming(Assumption::CapturedShapes)
                    } else {
                        cost
                    }
                })
            }
        };
        let is_kernel_alone = matches!(
            case.basis,
            Basis::Unknown(
                Unmodeled::NoOperator | Unmodeled::GraphReplay | Unmodeled::CompiledGraph
            )
        );
        let rule = costs.rule(own.name).filter(|_| !is_kernel_alone);
        Price {
            name: case.name,
            signature: case.signature,
            family: match case.basis {
                Basis::Bytes { .. } => Family::DataMovement,
                Basis::Configured(part, _) => part.family(),
                _ if is_compiled_graph => Family::Compiled,
                _ => rule.map_or(Family::Other, |rule| rule.family),
            },
            is_aten: Tag::Aten.fits(own.name),
            is_kernel: is_kernel_alone,
            part: if let Basis::Configured(part, _) = case.basis {
                Some(part)
            } else {
                None
            },
            cost,
            varies_by_kernel: rule.is_some_and(|rule| rule.needs == Needs::Batch),
            same_as: PriceId::from_index(0),
        }
    }

    pub fn finish(self) -> IdVec<PriceId, Price> {
        drop(self.quotes);
        let (_, mut prices) = unlocked(self.prices);
        let shapes = |price: &Price| {
            xxh3_128(
                self.trace.symbols.signatures[price.signature]
                    .shapes()
                    .as_bytes(),
            )
        };
        let shapes: Vec<u128> = prices.par_iter().with_min_len(256).map(shapes).collect();
        let mut firsts = FxHashMap::default();
        let keys = prices
            .entries()
            .zip(shapes)
            .map(|((id, price), shapes)| (id, (price.name, shapes, &price.cost)));
        let same_as: Vec<PriceId> = keys
            .map(|(id, key)| *firsts.entry(key).or_insert(id))
            .collect();
        prices
            .iter_mut()
            .zip(same_as)
            .for_each(|(price, first)| price.same_as = first);
        prices
    }
}
