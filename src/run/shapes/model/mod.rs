//! Costs a transformer's kernels from its configuration. One that does not fit them gives no costs at all.

mod parts;
mod sizes;

use super::inferred::CaseId;
use crate::control::Control;
use crate::cost::{Assumption, Cost, Part, PassSizes};
use crate::diagnostic::{Code, Diagnostic};
use crate::link::{Description, Links};
use crate::model::{Deployment, Model, count};
use crate::names::{Tag, weights_of};
use crate::run::ledger::pricing::{Basis, Case};
use crate::run::ledger::roof::{IMPOSSIBLE_SHARE, unit_for};
use crate::run::{Iterations, Ledger, Pass, PassFinder, Piece, ProcessorId};
use crate::trace::{IdVec, Interner, Lookup, NameId, SignatureId, Trace, WorkId};
use crate::units::counted;
use parts::{Layout, Placed};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Libraries pad a dimension by less.
const PADDING: f64 = 1.1;

#[derive(Default)]
pub(crate) struct Fit {
    /// `None` if the model does not fit.
    pub model_name: Option<String>,
    /// Also of the kernels whose recorded shapes give their cost.
    pub parts: Lookup<WorkId, Part>,
    /// When each pass was launched, and its tokens; in order.
    pub tokens: Vec<(i64, u64)>,
    pub diagnostics: Vec<Diagnostic>,
    /// For each kernel that gets a cost: the first of its call, and that call's case.
    pub(crate) calls: Lookup<WorkId, (WorkId, CaseId)>,
    pub(crate) cases: Interner<CaseId, Case>,
}

/// `ledger` has the costs that the trace gives by itself.
struct Fitter<'a> {
    trace: &'a Trace,
    links: &'a Links,
    ledger: &'a Ledger,
    iterations: &'a Iterations,
    model: &'a Model,
    deployment: Deployment,
    /// By their first kernels.
    collectives: FxHashMap<WorkId, &'a Description>,
    is_blas: IdVec<NameId, bool>,
    recorded_tokens: Option<u64>,
    /// By [`Part`].
    names: [NameId; Part::ALL.len()],
}

#[derive(Default)]
struct Found {
    parts: Vec<(WorkId, Part)>,
    calls: Vec<(WorkId, (WorkId, CaseId))>,
    cases: Interner<CaseId, Case>,
    tokens: Vec<(i64, u64)>,
    /// Passes that fit, but whose tokens are not known.
    uncounted: usize,
    without_context: usize,
    lacks_requests: bool,
    /// The products are said to be split, and yet no collective sums them.
    lacks_sums: bool,
    /// An option that says something else than the trace.
    overruled: Option<Control>,
}

impl Fit {
    /// The trace gains the names of the parts.
    pub(crate) fn new(
        trace: &mut Trace,
        links: &Links,
        ledger: &Ledger,
        iterations: &Iterations,
        (model, deployment): (&Model, Deployment),
    ) -> Self {
        let names = Part::ALL.map(|part| trace.symbols.names.intern(part.name().into()));
        let collectives = ledger
            .collectives
            .iter()
            .filter_map(|call| Some((call.first_kernel()?, &*call.what)))
            .collect();
        let is_blas = Tag::BlasKernel.among(trace);
        let recorded_tokens = sizes::recorded_tokens(trace, links);
        Fitter {
            trace,
            links,
            ledger,
            iterations,
            model,
            deployment,
            collectives,
            is_blas,
            recorded_tokens,
            names,
        }
        .fit()
        .unwrap_or_else(|why| {
            let message = format!("{} does not fit, and gives no costs: {why}", model.path);
            Self {
                diagnostics: vec![Diagnostic::warning(Code::ModelMismatch, 1, message)],
                ..Self::default()
            }
        })
    }
}

impl Fitter<'_> {
    fn fit(&self) -> Result<Fit, String> {
        if !self.ledger.on_gpu {
            return Err(
                "the trace has no GPU kernels; on a CPU, record with record_shapes=True".to_owned(),
            );
        }
        let finder = PassFinder::new(self.trace, self.links, self.ledger, self.iterations);
        let mut found = Found::default();
        let mut misfits = Vec::new();
        let mut fitted_layers = 0;
        for (processor, _) in self.ledger.processors.entries() {
            for pass in finder.passes(processor, |_| true) {
                let placed = parts::place(self.model, &pass, self.batch_of(&pass).kind);
                fitted_layers += if placed.is_ok() { pass.layers.len() } else { 0 };
                match placed {
                    Ok(layout) => self.add_pass(processor, &pass, &layout, &mut found)?,
                    Err(why) => misfits.push((pass.layers.len(), why)),
                }
            }
        }
        // A pass that was cut off, or a draft model's, is no evidence against it.
        let misfit = misfits
            .iter()
            .max_by_key(|(layers, _)| layers)
            .map(|(_, why)| why.as_str());
        if fitted_layers == 0
            || misfits.iter().map(|(layers, _)| layers).sum::<usize>() > fitted_layers
        {
            return Err(misfit
                .unwrap_or("no layers were found among the kernels")
                .to_owned());
        }
        found.tokens.sort_unstable();
        Ok(Fit {
            model_name: Some(self.model.name.clone()),
            diagnostics: self.diagnostics(&found, misfits.len(), misfit.unwrap_or_default()),
            parts: Lookup::new(found.parts),
            tokens: found.tokens,
            calls: Lookup::new(found.calls),
            cases: found.cases,
        })
    }

    fn diagnostics(&self, found: &Found, misfits: usize, why: &str) -> Vec<Diagnostic> {
        let passes =
            |count: usize| format!("{count} {}", if count == 1 { "pass" } else { "passes" });
        let fitted = format!(
            "{} have costs inferred from {}",
            counted(found.calls.len(), "kernel"),
            self.model.path
        );
        let unfitted = format!(
            "no costs for {}, cut off or of another model: {why}",
            passes(misfits)
        );
        let uncounted = format!(
            "no costs for {}, whose tokens are not recorded; give {}",
            passes(found.uncounted),
            Control::Tokens
        );
        let no_context = format!(
            "attention is unmodeled in {} without context lengths; give their mean with {}, or record with vLLM's \
             detailed_trace_annotation or SGLang's detailed_annotations",
            passes(found.without_context),
            if found.lacks_requests {
                format!("{} and {}", Control::Context, Control::Requests)
            } else {
                Control::Context.to_string()
            }
        );
        let doubts = [
            found.overruled.map(|control| {
                format!("{control} has no effect where the trace records that itself")
            }),
            found.lacks_sums.then(|| {
                format!(
                    "the layers run no collective, which speaks against {}",
                    Control::TensorParallel
                )
            }),
        ];
        let doubts: Vec<String> = doubts.into_iter().flatten().collect();
        vec![
            Diagnostic::note(Code::ModelFitted, found.calls.len(), fitted),
            Diagnostic::warning(Code::PassesUnfitted, misfits, unfitted),
            Diagnostic::warning(Code::OptionDoubted, doubts.len(), doubts.join("; ")),
            Diagnostic::warning(Code::NoTokens, found.uncounted, uncounted),
            Diagnostic::warning(Code::NoContextLengths, found.without_context, no_context),
        ]
    }

    /// By the trace's own shapes.
    fn recorded(&self, event: WorkId) -> Option<&Cost> {
        self.ledger
            .cost(&self.ledger.calls.get(self.ledger.work.get(event).call?))
    }

    fn add_pass(
        &self,
        processor: ProcessorId,
        pass: &Pass,
        layout: &Layout,
        found: &mut Found,
    ) -> Result<(), String> {
        let Some((sizes, reasoning)) = self.sizes(pass, layout) else {
            found.uncounted += 1;
            return Ok(());
        };
        if !self.model.heads.is_multiple_of(sizes.tensor_parallel) {
            let heads = self.model.heads;
            let ranks = sizes.tensor_parallel;
            return Err(format!(
                "its {heads} heads cannot be split over {ranks} ranks; see {}",
                Control::TensorParallel
            ));
        }
        let told = self.deployment;
        let recorded = self.batch_of(pass);
        let overruled = [
            (
                count(told.tokens).is_some_and(|tokens| {
                    Some(tokens) != sizes.batch.tokens().or(Some(sizes.rows))
                }),
                Control::Tokens,
            ),
            (
                told.context.is_some() && recorded.lengths(None).is_some(),
                Control::Context,
            ),
            (
                told.requests.is_some() && recorded.requests().is_some(),
                Control::Requests,
            ),
        ];
        found.overruled = overruled
            .into_iter()
            .find_map(|(holds, control)| holds.then_some(control))
            .or(found.overruled);
        found.lacks_requests |= sizes.batch.requests().is_none();
        found.lacks_sums |= sizes.tensor_parallel > 1
            && pass
                .find(Piece::Collective, pass.layers[1].units.clone())
                .next()
                .is_none();
        found.tokens.push((
            self.launched(pass),
            sizes.batch.tokens().unwrap_or(sizes.rows),
        ));
        let mut cases = FxHashMap::default();
        let mut lacks_context = false;
        for placed in &layout.parts {
            let part = placed.part;
            let kernel = pass.units[placed.units[0]].name;
            let mut events: Vec<WorkId> = placed
                .units
                .iter()
                .flat_map(|&unit| pass.work_of(unit))
                .copied()
                .collect();
            found
                .parts
                .extend(events.iter().map(|&event| (event, part)));
            let layer = self.model.layers[placed.layer];
            let dtype = (
                self.ledger
                    .kernels
                    .facts(kernel)
                    .and_then(|facts| facts.dtype),
                self.is_blas[kernel],
            );
            let (case, cost) = cases.entry((part, layer.window, dtype)).or_insert_with(|| {
                let cost = sizes
                    .cost(part, layer, dtype)
                    .map(|cost| cost.assuming(Assumption::Configured(reasoning.clone())));
                let cost = Arc::new(cost);
                let basis = Basis::Configured(part, Arc::clone(&cost));
                (
                    found.cases.intern(Case {
                        name: self.names[part as usize],
                        signature: SignatureId::EMPTY,
                        basis,
                    }),
                    cost,
                )
            });
            self.check_shapes(&sizes, placed, kernel, events[0])?;
            match (
                events.iter().find_map(|&event| self.recorded(event)),
                &**cost,
            ) {
                // Only the configuration knows which layers have a window.
                (Some(own), Ok(_))
                    if part == Part::Attention
                        && own.assumptions.contains(&Assumption::WholeContext) =>
                {
                    let call = self.ledger.work.get(events[0]).call;
                    let around = pass.work_in(pass.layers[placed.layer].units.clone());
                    events = around
                        .filter(|&event| self.ledger.work.get(event).call == call)
                        .collect();
                }
                (Some(_), _) => continue,
                (None, Ok(cost)) => self.check_speed(processor, part, cost, &events)?,
                (None, Err(_)) => lacks_context |= part == Part::Attention,
            }
            found
                .calls
                .extend(events.iter().map(|&event| (event, (events[0], *case))));
        }
        found.without_context += usize::from(lacks_context);
        Ok(())
    }

    /// Against recorded shapes, and those in a kernel's name.
    fn check_shapes(
        &self,
        sizes: &PassSizes,
        placed: &Placed,
        kernel: NameId,
        event: WorkId,
    ) -> Result<(), String> {
        let Some(matrix) = sizes
            .matrix(placed.part)
            .filter(|_| placed.part != Part::Head)
        else {
            return Ok(());
        };
        let wanted = matrix.elements().get().unwrap_or(u64::MAX);
        let own = self
            .recorded(event)
            .filter(|cost| cost.matmul_flop_count() > 0);
        let weights = own
            .map(|cost| cost.matmul_flop_count() / 2 / sizes.rows)
            .or_else(|| weights_of(self.trace.name(kernel)));
        let fits = |own: u64, wanted: u64| (1.0..=PADDING).contains(&(own as f64 / wanted as f64));
        if weights.is_none_or(|own| fits(own, wanted))
            && own
                .and_then(|it| it.depth)
                .is_none_or(|own| fits(own, matrix.k))
        {
            return Ok(());
        }
        let seen = own
            .and_then(|cost| cost.label.clone())
            .unwrap_or_else(|| format!("{} weights", weights.unwrap_or(0)));
        Err(format!(
            "its {} has {}×{} weights on each of {}, but the trace shows {seen}; see also {}",
            placed.part.name(),
            wanted / matrix.k.max(1),
            matrix.k,
            counted(sizes.tensor_parallel as usize, "rank"),
            Control::TensorParallel
        ))
    }

    /// Experts and attention are left out, since uneven routing and shared prefixes do make them faster.
    fn check_speed(
        &self,
        processor: ProcessorId,
        part: Part,
        cost: &Cost,
        events: &[WorkId],
    ) -> Result<(), String> {
        let Some(device) = self.ledger.processors[processor]
            .device
            .as_ref()
            .ok()
            .filter(|_| cost.depth.is_some())
        else {
            return Ok(());
        };
        let time = events
            .iter()
            .map(|&event| self.ledger.work.get(event).span.length())
            .sum::<i64>() as f64;
        let peak = device.peak_tflop_s(device.available(unit_for(cost, true)));
        let compute = peak.map_or(0.0, |peak| cost.matmul_flop_count() as f64 / (peak * 1e3));
        let memory = cost
            .byte_count()
            .saturating_sub(device.cache_bytes.unwrap_or(0)) as f64
            / device.memory_gb_s;
        match compute.max(memory) / time {
            share if share > IMPOSSIBLE_SHARE && time > 0.0 => Err(format!(
                "its {} would have run {share:.1} times as fast as the device can; is the model smaller, or split \
                 further ({})?",
                part.name(),
                Control::TensorParallel
            )),
            _ => Ok(()),
        }
    }
}
