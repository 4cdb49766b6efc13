//! The output of pricing: the cost of one case, or the reason why it has none.

use super::case::{Basis, Case, FormulaContext, NamedInputs};
use crate::cost::{Assumption, Context, Cost, CostModel, Event, Family, Part, Unmodeled, label};
use crate::names::Tag;
use crate::trace::{Id, IdVec, NameId, SignatureId, Trace, ids};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

ids!(PriceId);

/// The cost of every call that has this name, these arguments and one context.
#[derive(Clone)]
pub(crate) struct Price {
    pub name: NameId,
    pub signature: SignatureId,
    pub family: Family,
    /// Whether the operator is one of PyTorch's own.
    pub is_aten: bool,
    /// Whether the price is named after a GPU event, and not after an operator.
    pub is_kernel: bool,
    /// The part of the model, if the model's configuration gives the cost.
    pub part: Option<Part>,
    /// The FLOPs and bytes of one call, or the reason why they are unknown.
    pub cost: Result<Cost, Unmodeled>,
    /// Whether calls with this price can do different work, which only their kernels tell apart.
    /// Paged attention does, in a model where some layers have a sliding window.
    pub varies_by_kernel: bool,
    /// One id for all prices that differ only in scalars or strides that leave the cost alone.
    /// Tables by shape show such prices as one row.
    pub same_as: PriceId,
}

impl Price {
    /// Works out the cost of a case. `same_as` is left for [`link_equivalent_prices`] to fill.
    pub(super) fn new(case: &Case, trace: &Trace, costs: &CostModel) -> Self {
        let name = trace.name(case.name);
        let rule = costs.rule(name);
        let is_compiled_graph = Tag::CompiledGraph.fits(name) && rule.is_none();
        let is_kernel = matches!(
            case.basis,
            Basis::KernelFormula(_)
                | Basis::Unknown(
                    Unmodeled::NoOperator | Unmodeled::GraphReplay | Unmodeled::CompiledGraph
                )
        );
        // A kernel can have the name of an operator, but that operator's rule does not apply to it.
        let rule = if is_kernel { None } else { rule };
        let family = match case.basis {
            Basis::Bytes { .. } => Family::DataMovement,
            Basis::Configured(part, _) => part.family(),
            Basis::KernelFormula(_) => costs.user.family_of_kernel(name).unwrap_or(Family::Other),
            _ if is_compiled_graph => Family::Compiled,
            _ => rule.map_or(Family::Other, |rule| rule.family),
        };
        let part = match case.basis {
            Basis::Configured(part, _) => Some(part),
            _ => None,
        };
        let cost = cost_of(case, is_compiled_graph, trace, costs);
        // Only an operator that does not record its window can have several.
        let varies_by_kernel = match &cost {
            Ok(cost) => cost.assumptions.contains(&Assumption::WholeContext),
            Err(_) => Tag::EngineOp.fits(name) && family == Family::Attention,
        };
        Self {
            name: case.name,
            signature: case.signature,
            family,
            is_aten: Tag::Aten.fits(name),
            is_kernel,
            part,
            cost,
            varies_by_kernel,
            same_as: PriceId::from_index(0),
        }
    }

    /// A short description of the operator and its sizes, for a row of a table.
    pub fn label(&self, trace: &Trace) -> String {
        let inputs = NamedInputs {
            name: self.name,
            signature: self.signature,
        };
        label(inputs.event(trace), self.family, self.cost.as_ref().ok())
    }
}

fn cost_of(
    case: &Case,
    is_compiled_graph: bool,
    trace: &Trace,
    costs: &CostModel,
) -> Result<Cost, Unmodeled> {
    let event = case.event(trace);
    let hands_over_to_python =
        Tag::PythonSubclass.fits(event.name) || Tag::PythonDispatchMode.fits(event.name);
    match &case.basis {
        Basis::Unknown(reason) => Err(reason.clone()),
        Basis::Configured(_, cost) => (**cost).clone(),
        Basis::KernelFormula(geometry) => {
            let geometry = geometry.map(|id| trace.symbols.geometries[id]);
            costs
                .user
                .evaluate_kernel(event, geometry.unwrap_or_default())
        }
        _ if is_compiled_graph => Err(Unmodeled::CompiledGraph),
        _ if hands_over_to_python => Err(Unmodeled::Wrapper),
        Basis::Bytes { count, is_copy } => Cost::of_bytes(*count, *is_copy),
        Basis::Formula(context) => cost_by_formula(event, context, trace, costs),
    }
}

fn cost_by_formula(
    event: Event,
    context: &FormulaContext,
    trace: &Trace,
    costs: &CostModel,
) -> Result<Cost, Unmodeled> {
    if !context.has_shapes_from_elsewhere && !trace.has_shapes() {
        // A user's formula of constants alone needs no shapes.
        return match costs.user.evaluate(event) {
            Some(Ok(cost)) => cost.checked(),
            _ => Err(Unmodeled::NoShapes),
        };
    }
    let related: Vec<Event> = context
        .related
        .iter()
        .map(|inputs| inputs.event(trace))
        .collect();
    let cost = costs.evaluate(
        event,
        Context {
            related: &related,
            kernel_dtype: context.kernel_dtype,
        },
    )?;
    if context.has_shapes_from_elsewhere {
        return Ok(cost.assuming(Assumption::CapturedShapes));
    }
    Ok(cost)
}

/// Points each price's `same_as` at the first price that has the same name, shapes and cost.
pub(super) fn link_equivalent_prices(prices: &mut IdVec<PriceId, Price>, trace: &Trace) {
    /// Hashing the shapes of one price is too little work for a task of its own.
    const MIN_PRICES_PER_TASK: usize = 256;

    // A digest takes less memory than the text of the shapes, and at 128 bits none collide.
    let shape_digests: Vec<u128> = prices
        .par_iter()
        .with_min_len(MIN_PRICES_PER_TASK)
        .map(|price| {
            let shapes = trace.symbols.signatures[price.signature].shapes();
            xxh3_128(shapes.as_bytes())
        })
        .collect();

    let mut first_with_key = FxHashMap::default();
    let mut firsts = Vec::with_capacity(prices.len());
    for ((id, price), shapes) in prices.entries().zip(shape_digests) {
        let key = (price.name, shapes, &price.cost);
        firsts.push(*first_with_key.entry(key).or_insert(id));
    }
    for (price, first) in prices.iter_mut().zip(firsts) {
        price.same_as = first;
    }
}
