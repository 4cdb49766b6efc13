//! Gives each call its price, and evaluates each distinct case only once.
//!
//! A trace can have millions of calls, but a model repeats the same few operators on the same few
//! shapes. So the [`Pricer`] reduces a call to a [`Case`], which holds only what the cost depends
//! on, and keeps one [`Price`] for each distinct case:
//!
//! ```text
//! call                     case                                 price
//! aten::mm in layer 0  ┐
//! aten::mm in layer 1  ┴── aten::mm, bf16 [8,64] × [64,64]  ──  2·8·64·64 = 65,536 FLOPs
//! aten::mm in the head ─── aten::mm, bf16 [8,64] × [64,10]  ──  2·8·64·10 = 10,240 FLOPs
//! ```
//!
//! Calls are built on many threads while the table of prices is still growing. They therefore get
//! a [`Quote`], which is a copy of the little that a call needs to know of its price.

mod case;
mod price;
mod related;

pub(crate) use case::{Basis, Case, FormulaContext, NamedInputs};
pub(crate) use price::{Price, PriceId};
pub(crate) use related::{batch_annotation, related_events};

use super::optimizer::OptimizerCalls;
use super::ownership::Ownership;
use super::roof::unit_for;
use crate::cost::{CostModel, Count, Needs, Unmodeled};
use crate::device::Unit;
use crate::link::Links;
use crate::names::{Tag, list_element_dtype};
use crate::parallel::{Memo, lock, unlocked};
use crate::trace::{Dtype, Id, IdVec, Interner, NameId, OpId, Tensor, Trace};
use std::sync::Mutex;

/// What a call needs to know of its price, while prices are still being gathered.
#[derive(Clone, Copy)]
pub(super) struct Quote {
    pub price: PriceId,
    /// The arithmetic unit that the call's dtype and kernel ask for. `None` without a cost.
    pub unit: Option<Unit>,
    /// Whether the call is a matmul, a convolution, attention or a recurrent layer.
    pub is_matmul_like: bool,
    /// For a custom operator without a formula, the size of the tensors that it was given.
    pub input_bytes: Option<u64>,
    /// The FLOPs and bytes, if the call has a cost that rests on no assumption.
    pub exact_counts: Option<Counts>,
}

/// The FLOPs and bytes of one call.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub flops: u64,
    pub bytes: u64,
}

impl Quote {
    fn new(id: PriceId, price: &Price, uses_tf32: bool, trace: &Trace) -> Self {
        let mut quote = Self {
            price: id,
            unit: None,
            is_matmul_like: price.family.is_matmul_like(),
            input_bytes: None,
            exact_counts: None,
        };
        match &price.cost {
            Ok(cost) => {
                quote.unit = Some(unit_for(cost, uses_tf32));
                if cost.assumptions.is_empty() {
                    quote.exact_counts = Some(Counts {
                        flops: cost.flop_count().unwrap_or(0),
                        bytes: cost.byte_count(),
                    });
                }
            }
            Err(Unmodeled::NoFormula) if !price.is_aten => {
                let tensors = trace.symbols.signatures[price.signature].tensors();
                quote.input_bytes = tensors.map(Tensor::stored_bytes).sum::<Count>().get();
            }
            Err(_) => {}
        }
        quote
    }

    pub fn has_cost(&self) -> bool {
        self.unit.is_some()
    }
}

/// What a kernel's name adds to the recorded arguments of its operator.
#[derive(Clone, Copy, Default)]
struct KernelHints {
    /// The kernel multiplies fp32 inputs on the Tensor Cores.
    uses_tf32: bool,
    /// The dtype of the tensors in the kernel's lists.
    list_dtype: Option<Dtype>,
}

/// The distinct cases and their prices, under the same ids. They are two tables so that the cases
/// can be dropped without copying the prices.
#[derive(Default)]
struct PriceTable {
    cases: Interner<PriceId, Case>,
    prices: IdVec<PriceId, Price>,
}

/// Prices calls, and gathers the table of prices as it goes.
///
/// Many threads ask it at once, so the order of `PriceId`s depends on their timing. Nothing may be
/// sorted by a `PriceId`.
pub(super) struct Pricer<'a> {
    pub trace: &'a Trace,
    pub links: &'a Links,
    pub ownership: &'a Ownership,
    pub optimizer: OptimizerCalls,
    costs: &'a CostModel,
    kernel_hints: IdVec<NameId, KernelHints>,
    table: Mutex<PriceTable>,
    /// Each thread's recent quotes, by case and by whether the kernel uses TF32. They spare most
    /// calls the lock on `table`.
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
            kernel_hints: trace.by_name(|name| KernelHints {
                uses_tf32: Tag::Tf32Kernel.fits(name),
                list_dtype: list_element_dtype(name),
            }),
            table: Mutex::default(),
            quotes: Memo::new(),
        }
    }

    /// The operator that is charged for the work of `op` itself. `None` if no formula covers it.
    pub fn owner(&self, op: OpId) -> Option<OpId> {
        let owner = self.ownership.owner(op)?;
        Some(self.optimizer.representative(owner))
    }

    /// Prices an operator of this trace by its own arguments. `kernel` is the name of its longest
    /// kernel, if it has one.
    pub fn quote_op(&self, id: OpId, kernel: Option<NameId>) -> Quote {
        self.quote_case(self.case_of_op(id, kernel), kernel)
    }

    /// Whether the case has a cost. The table of prices does not gain the case.
    pub fn can_cost(&self, case: &Case) -> bool {
        Price::new(case, self.trace, self.costs).cost.is_ok()
    }

    /// What to price for an operator of this trace, whose longest kernel is `kernel`.
    pub fn case_of_op(&self, id: OpId, kernel: Option<NameId>) -> Case {
        let op = self.trace.op(id);
        let basis = match self.ownership.rules[op.name] {
            // The operator has a formula, but another level of its nest is counted.
            Some(_) if self.ownership.owner(id) != Some(id) => Basis::Unknown(Unmodeled::Wrapper),
            Some(rule) => Basis::Formula(self.formula_context(id, rule.needs, kernel)),
            // The cost model will say why the operator has no formula.
            None => Basis::Formula(self.formula_context(id, Needs::Nothing, kernel)),
        };
        Case {
            name: op.name,
            signature: op.signature,
            basis,
        }
    }

    /// Prices a case. `kernel` is the name of the call's longest kernel, if it has one.
    pub fn quote_case(&self, case: Case, kernel: Option<NameId>) -> Quote {
        let uses_tf32 = self.hints_of(kernel).uses_tf32;
        self.quotes.get((case, uses_tf32), |(case, _)| {
            let id = self.find_or_add_price(case);
            Quote::new(id, &lock(&self.table).prices[id], uses_tf32, self.trace)
        })
    }

    /// The finished table of prices.
    pub fn finish(self) -> IdVec<PriceId, Price> {
        // The quotes and the cases go first, to keep the peak of memory low.
        drop(self.quotes);
        let PriceTable { cases, mut prices } = unlocked(self.table);
        drop(cases);
        price::link_equivalent_prices(&mut prices, self.trace);
        prices
    }

    fn hints_of(&self, kernel: Option<NameId>) -> KernelHints {
        kernel.map_or_else(KernelHints::default, |kernel| self.kernel_hints[kernel])
    }

    /// Gathers what the formula of `op` needs besides the operator's own arguments.
    fn formula_context(&self, op: OpId, needs: Needs, kernel: Option<NameId>) -> FormulaContext {
        let mut gradients = None;
        let mut kernel_dtype = None;
        if needs.is_over_lists() {
            gradients = self.optimizer.gradients_of(op);
            kernel_dtype = self.hints_of(kernel).list_dtype;
        }
        let related = match gradients {
            Some(gradients) => self.named_inputs(gradients),
            None => self.named_inputs(&related_events(self.trace, self.links, op, needs)),
        };
        FormulaContext {
            related,
            kernel_dtype,
            has_shapes_from_elsewhere: false,
        }
    }

    fn named_inputs(&self, ops: &[OpId]) -> Vec<NamedInputs> {
        ops.iter()
            .map(|&op| NamedInputs::of(self.trace, op))
            .collect()
    }

    fn find_or_add_price(&self, case: &Case) -> PriceId {
        if let Some(id) = lock(&self.table).cases.find(case) {
            return id;
        }
        // The formula runs without the lock, so another thread may add the same case meanwhile.
        let price = Price::new(case, self.trace, self.costs);
        let mut table = lock(&self.table);
        let id = table.cases.intern(case.clone());
        let is_new = id.index() == table.prices.len();
        if is_new {
            table.prices.push(price);
        }
        id
    }
}
