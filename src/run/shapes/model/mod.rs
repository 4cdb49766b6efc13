//! Costs a transformer's kernels from its configuration, the `config.json` of Hugging Face.
//!
//! A serving engine records no shapes by default. But every layer of a transformer runs the same
//! steps in the same order, so a kernel's place in its layer says which weights it multiplies. The
//! configuration gives the size of those weights, and the trace gives the number of tokens. With a
//! hidden size of 4096, a feed-forward size of 14336 and a batch of 8 tokens:
//!
//! ```text
//! kernel      place in the layer               part               FLOPs
//! gemm        the matmul before attention      qkv
//! attention                                    attention
//! gemm        the first matmul after it        attention output
//! gemm        the second                       gate and up        2 · 8 · 4096 · (2 · 14336)
//! gemm        the third                        down               2 · 8 · 14336 · 4096
//! ```
//!
//! Each forward pass goes through these steps:
//!
//! 1. [`parts`] says which part of the model each kernel is.
//! 2. [`sizes`] finds the size of the batch, and [`parallelism`] how the model is split over ranks.
//! 3. [`costs`] gives each part its cost, and [`checks`] and [`too_small`] hold that cost against
//!    the trace.
//!
//! Wrong costs would be worse than none, so a configuration that does not fit the kernels gives no
//! costs at all. [`caveats`] tells the user what was left out.

mod caveats;
mod checks;
mod costs;
mod padding;
mod parallelism;
mod parts;
mod sizes;
mod too_small;

use super::inferred::{CaseId, CostSource, InferredCall, InferredCosts};
use super::passes::{Pass, PassFinder};
use crate::cost::{Cost, Part};
use crate::diagnostic::{Code, Diagnostic};
use crate::link::{Description, Links};
use crate::model::{Deployment, Model};
use crate::names::{RequestBatch, Tag};
use crate::run::ledger::pricing::Case;
use crate::run::{Iterations, Ledger};
use crate::trace::{Id, IdVec, Interner, Lookup, NameId, Trace, WorkId};
use caveats::Misfit;
use costs::FittedPasses;
use rustc_hash::FxHashMap;

/// What a model's configuration says about the kernels of one trace.
#[derive(Default)]
pub(crate) struct Fit {
    /// The model's name. `None` if no model was given, or if it does not fit.
    pub model_name: Option<String>,
    /// The part of the model that each kernel is, also where recorded shapes give the cost.
    pub parts: Lookup<WorkId, Part>,
    /// For each forward pass, the time of its launch and its number of tokens, in order of time.
    pub tokens: Vec<(i64, u64)>,
    /// Whether the matmuls are so slow for their sizes that the real model may be larger.
    pub may_be_too_small: bool,
    /// The notes and warnings about the fit.
    pub diagnostics: Vec<Diagnostic>,
    /// The call of each kernel that gets its cost from the configuration.
    calls: Lookup<WorkId, InferredCall>,
    /// What the `CaseId`s in `calls` stand for.
    cases: Interner<CaseId, Case>,
}

impl Fit {
    /// Fits the model to the trace. If the model does not fit, the result holds only a warning.
    ///
    /// `ledger` has the costs that the trace gives by itself. The trace gains the names of the
    /// model's parts.
    pub(crate) fn new(
        trace: &mut Trace,
        links: &Links,
        ledger: &Ledger,
        iterations: &Iterations,
        (model, deployment): (&Model, Deployment),
    ) -> Self {
        let part_names = Part::ALL.map(|part| trace.symbols.names.intern(part.name().into()));
        let collectives = ledger
            .collectives
            .iter()
            .filter_map(|collective| Some((collective.first_kernel()?, &*collective.description)))
            .collect();
        let fitter = Fitter {
            trace,
            links,
            ledger,
            iterations,
            model,
            deployment,
            collectives,
            is_blas_kernel: Tag::BlasKernel.among(trace),
            tokens_from_recorder: sizes::tokens_from_recorder(trace, links),
            part_names,
        };
        match fitter.fit() {
            Ok(fit) => fit,
            Err(reason) => {
                let message = format!("{} does not fit, and gives no costs: {reason}", model.path);
                Self {
                    diagnostics: vec![Diagnostic::warning(Code::ModelMismatch, 1, message)],
                    ..Self::default()
                }
            }
        }
    }

    /// Adds the configuration's costs to `inferred`. They replace any other source of a kernel's
    /// cost, because the fit has already left out the kernels whose recorded shapes should win.
    pub(crate) fn add_costs_to(&self, inferred: &mut InferredCosts) {
        if self.calls.entries().is_empty() {
            return;
        }
        let new_case_ids: Vec<CaseId> = self
            .cases
            .values()
            .map(|case| inferred.cases.intern(case.clone()))
            .collect();
        let mut sources = Vec::with_capacity(self.calls.entries().len());
        for &(event, call) in self.calls.entries() {
            let source = CostSource::Configured {
                call: InferredCall {
                    first_kernel: call.first_kernel,
                    case: new_case_ids[call.case.index()],
                },
                is_replayed: inferred
                    .source_of(event)
                    .is_some_and(CostSource::is_replayed),
            };
            sources.push((event, source));
        }
        for &(event, source) in inferred.events.entries() {
            if self.calls.first(event).is_none() {
                sources.push((event, source));
            }
        }
        inferred.events = Lookup::new(sources);
    }
}

/// All that the fit reads. Each step of the fit adds its methods in its own module.
struct Fitter<'a> {
    trace: &'a Trace,
    links: &'a Links,
    /// The ledger with only the costs that the trace gives by itself.
    ledger: &'a Ledger,
    iterations: &'a Iterations,
    model: &'a Model,
    /// What the user said about how the model was run.
    deployment: Deployment,
    /// The description of each collective, by its first kernel.
    collectives: FxHashMap<WorkId, &'a Description>,
    /// For each name, whether it is a kernel of cuBLAS or Tensile, whose operands have one dtype.
    is_blas_kernel: IdVec<NameId, bool>,
    /// The tokens of each pass, if rooftrace's recorder counted them.
    tokens_from_recorder: Option<u64>,
    /// The name of each [`Part`] in the trace's symbols, in the order of `Part::ALL`.
    part_names: [NameId; Part::ALL.len()],
}

impl Fitter<'_> {
    /// Fits every forward pass. An error tells the user why the model does not fit.
    fn fit(&self) -> Result<Fit, String> {
        if !self.ledger.on_gpu {
            return Err(
                "the trace has no GPU kernels; on a CPU, record with record_shapes=True".to_owned(),
            );
        }
        let finder = PassFinder::new(self.trace, self.links, self.ledger, self.iterations);
        let mut fitted = FittedPasses::default();
        let mut fitted_layers = 0;
        let mut misfits = Vec::new();
        for (processor, _) in self.ledger.processors.entries() {
            for pass in finder.passes(processor, |_| true) {
                let layers = pass.layers.len();
                match parts::assign(self.model, &pass, self.batch_of(&pass).kind) {
                    Ok(layout) => {
                        fitted_layers += layers;
                        self.add_pass(processor, &pass, &layout, &mut fitted)?;
                    }
                    Err(reason) => misfits.push(Misfit { layers, reason }),
                }
            }
        }

        // A pass that was cut off, or that a draft model ran, is no evidence against the model. So
        // the model is refused only if most layers are in passes that do not fit.
        let misfit_layers: usize = misfits.iter().map(|misfit| misfit.layers).sum();
        if fitted_layers == 0 || misfit_layers > fitted_layers {
            let reason = Misfit::main_reason(&misfits);
            let reason = reason.unwrap_or("no layers were found among the kernels");
            return Err(reason.to_owned());
        }

        fitted.tokens.sort_unstable();
        let mut caveats = fitted.caveats;
        caveats.doubtful_speed = fitted.speeds.doubtful_speed();
        Ok(Fit {
            model_name: Some(self.model.name.clone()),
            diagnostics: caveats.diagnostics(self.model, fitted.calls.len(), &misfits),
            parts: Lookup::new(fitted.parts),
            tokens: fitted.tokens,
            may_be_too_small: caveats.doubtful_speed.is_some(),
            calls: Lookup::new(fitted.calls),
            cases: fitted.cases,
        })
    }

    /// When the host launched the first layer of the pass.
    fn launch_time(&self, pass: &Pass) -> i64 {
        let first_kernel = pass.first_work_of(pass.layers[0].units.start);
        self.ledger.work.get(first_kernel).launched
    }

    /// What the serving engine's annotation says about the batch of the pass. Without an
    /// annotation, the result knows nothing.
    fn batch_of(&self, pass: &Pass) -> RequestBatch {
        match self.iterations.index_at(self.launch_time(pass)) {
            Some(index) => self.iterations.all[index].batch,
            None => RequestBatch::default(),
        }
    }

    /// The cost of the kernel's call by recorded shapes, without the configuration.
    fn recorded_cost(&self, kernel: WorkId) -> Option<&Cost> {
        let call = self.ledger.work.get(kernel).call?;
        self.ledger.cost(&self.ledger.calls.get(call))
    }

    /// The summed time of the kernels, in nanoseconds.
    fn time_of(&self, kernels: &[WorkId]) -> i64 {
        let work = &self.ledger.work;
        kernels
            .iter()
            .map(|&kernel| work.get(kernel).span.length())
            .sum()
    }

    fn kernel_name(&self, kernel: WorkId) -> &str {
        self.trace.name(self.trace.events.gpu.get(kernel).name)
    }
}
