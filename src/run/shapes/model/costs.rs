//! Gives each part of a forward pass its cost from the model's configuration.
//!
//! Recorded shapes are exact, so a kernel that has them keeps its own cost. The one exception is
//! paged attention: its formula charges every layer for the whole context, and only the
//! configuration knows which layers have a sliding window.

use super::Fitter;
use super::caveats::Caveats;
use super::parts::{AssignedPart, Layout};
use super::sizes::SizedPass;
use crate::control::Control;
use crate::cost::{Assumption, Cost, Part, PassSizes, Unmodeled};
use crate::model::count;
use crate::run::ledger::pricing::{Basis, Case};
use crate::run::shapes::inferred::{CaseId, InferredCall};
use crate::run::{Pass, Piece, ProcessorId};
use crate::trace::{Dtype, Interner, NameId, SignatureId, WorkId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The results of the passes that have been fitted so far. They become the fields of the same names
/// in [`Fit`](super::Fit).
#[derive(Default)]
pub(super) struct FittedPasses {
    pub parts: Vec<(WorkId, Part)>,
    pub calls: Vec<(WorkId, InferredCall)>,
    pub cases: Interner<CaseId, Case>,
    pub tokens: Vec<(i64, u64)>,
    pub caveats: Caveats,
}

/// All that the cost of a part depends on within one pass. Most layers share their keys.
#[derive(PartialEq, Eq, Hash)]
struct CostKey {
    part: Part,
    /// The length of the layer's sliding window, if it has one.
    window: Option<u64>,
    /// The dtype in the kernel's name, which can overrule the configuration's.
    kernel_dtype: Option<Dtype>,
    is_blas_kernel: bool,
}

/// The cost of a part by the configuration, and the case under which the ledger will price it.
#[derive(Clone)]
struct PartCost {
    case: CaseId,
    cost: Arc<Result<Cost, Unmodeled>>,
}

impl Fitter<'_> {
    /// Costs the parts of one pass, and adds them to `fitted`. An error says why the costs cannot
    /// be right, and refuses the model for the whole trace.
    pub(super) fn add_pass(
        &self,
        processor: ProcessorId,
        pass: &Pass,
        layout: &Layout,
        fitted: &mut FittedPasses,
    ) -> Result<(), String> {
        let Some(SizedPass { sizes, reasoning }) = self.size_pass(pass, layout) else {
            fitted.caveats.passes_without_tokens += 1;
            return Ok(());
        };
        let heads = self.model.heads;
        let ranks = sizes.tensor_parallel;
        if !heads.is_multiple_of(ranks) {
            return Err(format!(
                "its {heads} heads cannot be split over {ranks} ranks; see {}",
                Control::TensorParallel
            ));
        }
        self.note_doubts(pass, &sizes, &mut fitted.caveats);
        let launch_time = self.launch_time(pass);
        fitted.tokens.push((launch_time, tokens_of(&sizes)));

        let mut costing = PassCosting {
            fitter: self,
            processor,
            pass,
            sizes,
            reasoning,
            known_costs: FxHashMap::default(),
            lacks_context: false,
        };
        for assigned in &layout.parts {
            costing.add_part(assigned, fitted)?;
        }
        if costing.lacks_context {
            fitted.caveats.passes_without_context += 1;
        }
        Ok(())
    }

    /// Notes where the pass speaks against the user's options, or needs one more of them.
    fn note_doubts(&self, pass: &Pass, sizes: &PassSizes, caveats: &mut Caveats) {
        if let Some(option) = self.overruled_option(pass, sizes) {
            caveats.overruled_option = Some(option);
        }
        if sizes.batch.requests().is_none() {
            caveats.lacks_requests = true;
        }
        if sizes.tensor_parallel > 1 && !pass.has(Piece::Collective, pass.inner_layer()) {
            caveats.lacks_all_reduce = true;
        }
    }

    /// The first option that has no effect on this pass, because the trace gives the value.
    fn overruled_option(&self, pass: &Pass, sizes: &PassSizes) -> Option<Control> {
        let given = self.deployment;
        let recorded = self.batch_of(pass);
        if count(given.tokens).is_some_and(|tokens| tokens != tokens_of(sizes)) {
            Some(Control::Tokens)
        } else if given.context.is_some() && recorded.lengths(None).is_some() {
            Some(Control::Context)
        } else if given.requests.is_some() && recorded.requests().is_some() {
            Some(Control::Requests)
        } else {
            None
        }
    }
}

/// The tokens of a pass, without a graph's padding where the batch tells them apart.
fn tokens_of(sizes: &PassSizes) -> u64 {
    sizes.batch.tokens().unwrap_or(sizes.rows)
}

/// Costs the parts of one pass, one after the other.
struct PassCosting<'a> {
    fitter: &'a Fitter<'a>,
    processor: ProcessorId,
    pass: &'a Pass,
    sizes: PassSizes<'a>,
    /// How the sizes were found, in words for the user.
    reasoning: String,
    known_costs: FxHashMap<CostKey, PartCost>,
    /// Whether the attention of some layer was left without a cost.
    lacks_context: bool,
}

impl PassCosting<'_> {
    /// Checks one part against the trace and, unless its recorded shapes win, makes it a call.
    fn add_part(
        &mut self,
        assigned: &AssignedPart,
        fitted: &mut FittedPasses,
    ) -> Result<(), String> {
        let fitter = self.fitter;
        let pass = self.pass;
        let part = assigned.part;
        let kernel_name = pass.units[assigned.units[0]].name;
        let mut kernels = Vec::new();
        for &unit in &assigned.units {
            kernels.extend_from_slice(pass.work_of(unit));
        }
        for &kernel in &kernels {
            fitted.parts.push((kernel, part));
        }

        let configured = self.cost_of(assigned, kernel_name, &mut fitted.cases);
        fitter.check_shapes(&self.sizes, part, kernel_name, kernels[0])?;

        let recorded = kernels
            .iter()
            .find_map(|&kernel| fitter.recorded_cost(kernel));
        if let Some(recorded) = recorded {
            let ignores_window =
                part == Part::Attention && recorded.assumptions.contains(&Assumption::WholeContext);
            if !ignores_window || configured.cost.is_err() {
                return Ok(());
            }
            // The new call replaces the recorded one, and so must take over all of its kernels.
            kernels = self.kernels_of_same_call(kernels[0], assigned.layer);
        } else if let Ok(cost) = &*configured.cost {
            fitter.check_speed(self.processor, part, cost, &kernels)?;
        } else if part == Part::Attention {
            self.lacks_context = true;
        }

        for &kernel in &kernels {
            let call = InferredCall {
                first_kernel: kernels[0],
                case: configured.case,
            };
            fitted.calls.push((kernel, call));
        }
        Ok(())
    }

    /// The cost of a part by the configuration. A new cost is added to `cases`.
    fn cost_of(
        &mut self,
        assigned: &AssignedPart,
        kernel_name: NameId,
        cases: &mut Interner<CaseId, Case>,
    ) -> PartCost {
        let fitter = self.fitter;
        let part = assigned.part;
        let layer = fitter.model.layers[assigned.layer];
        let kernel_facts = fitter.ledger.kernels.facts(kernel_name);
        let key = CostKey {
            part,
            window: layer.window,
            kernel_dtype: kernel_facts.and_then(|facts| facts.dtype),
            is_blas_kernel: fitter.is_blas_kernel[kernel_name],
        };
        if let Some(known) = self.known_costs.get(&key) {
            return known.clone();
        }

        let cost = self
            .sizes
            .cost(part, layer, (key.kernel_dtype, key.is_blas_kernel))
            .map(|cost| cost.assuming(Assumption::Configured(self.reasoning.clone())));
        let cost = Arc::new(cost);
        let case = cases.intern(Case {
            name: fitter.part_names[part as usize],
            signature: SignatureId::EMPTY,
            basis: Basis::Configured(part, Arc::clone(&cost)),
        });
        let part_cost = PartCost { case, cost };
        self.known_costs.insert(key, part_cost.clone());
        part_cost
    }

    /// The kernels of a layer that the trace counts in one call with `kernel`.
    fn kernels_of_same_call(&self, kernel: WorkId, layer: usize) -> Vec<WorkId> {
        let work = &self.fitter.ledger.work;
        let call = work.get(kernel).call;
        self.pass
            .work_in(self.pass.layers[layer].units.clone())
            .filter(|&other| work.get(other).call == call)
            .collect()
    }
}
