//! Gives each part of a forward pass its cost from the model's configuration.
//!
//! Recorded shapes are exact, so a kernel that has them keeps its own cost. The one exception is
//! paged attention: its formula charges every layer for the whole context, and only the
//! configuration knows which layers have a sliding window.

use super::Fitter;
use super::caveats::Caveats;
use super::parts::{AssignedPart, Layout};
use super::sizes::SizedPass;
use super::too_small::{ConfiguredMatmul, MatmulSpeeds};
use crate::control::Control;
use crate::cost::{Assumption, Cost, Part, PartInLayer, PassSizes, Unmodeled};
use crate::model::count;
use crate::run::ledger::pricing::{Basis, Case};
use crate::run::shapes::inferred::{CaseId, InferredCall};
use crate::run::{Pass, Piece, ProcessorId};
use crate::trace::{Interner, NameId, SignatureId, WorkId};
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
    pub speeds: MatmulSpeeds,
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
        let parallelism = self.parallelism(pass, layout)?;
        let Some(SizedPass { sizes, reasoning }) = self.size_pass(pass, layout, &parallelism)
        else {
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
        } else if given.context.is_some() && recorded.has_lengths() {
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
    known_costs: FxHashMap<PartInLayer, PartCost>,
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
        let kernel_name = self.main_kernel_of(assigned);
        let mut kernels = Vec::new();
        for &unit in &assigned.units {
            kernels.extend_from_slice(pass.work_of(unit));
        }
        for &kernel in &kernels {
            fitted.parts.push((kernel, part));
        }

        let configured = self.cost_of(assigned, kernel_name, &mut fitted.cases);
        // The weights of a part that runs as several matmuls are not those of any one of them.
        let is_one_unit = assigned.units.len() == 1;
        if is_one_unit {
            fitter.check_shapes(&self.sizes, part, kernel_name, kernels[0])?;
        }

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
            // The head says nothing about the width of the layers, and its rows are less sure.
            let matrix = self.sizes.matrix(part);
            let is_dense_matmul = matrix.is_some() && is_one_unit && part != Part::Head;
            if is_dense_matmul || part.is_experts() {
                let matmul = ConfiguredMatmul {
                    part,
                    rows: self.sizes.rows,
                    matrix,
                    cost,
                    kernels: &kernels,
                };
                fitter.check_large_enough(self.processor, &matmul, &mut fitted.speeds)?;
            }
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

    /// The kernel whose name gives a part's dtype. A large projection may be quantised while the
    /// small ones of the same part are not, so among those it is the one that runs longest.
    fn main_kernel_of(&self, assigned: &AssignedPart) -> NameId {
        let mut main_unit = assigned.units[0];
        if matches!(assigned.part, Part::LinearInputs | Part::Indexer) {
            let time_of = |unit: usize| self.fitter.time_of(self.pass.work_of(unit));
            for &unit in &assigned.units {
                if time_of(unit) > time_of(main_unit) {
                    main_unit = unit;
                }
            }
        }
        self.pass.units[main_unit].name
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
        let key = PartInLayer {
            part,
            reach: layer.reach,
            stored: part.format_in(&fitter.model.storage.layers[assigned.layer]),
            kernel_dtype: kernel_facts.and_then(|facts| facts.dtype),
            is_blas_kernel: fitter.is_blas_kernel[kernel_name],
        };
        if let Some(known) = self.known_costs.get(&key) {
            return known.clone();
        }

        let cost = self
            .sizes
            .cost(key)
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
