//! A view is a run, narrowed to the steps and the GPU that a question is about.
//!
//! Every question takes a [`View`], and so works for any selection. `selection.rs` builds the
//! narrowed ledger, and `tables.rs` has the methods by which questions read it.

mod selection;
mod tables;

pub(crate) use selection::Selection;

use super::{Call, CallId, Ledger, Phase, ProcessorId, Run};
use crate::error::Result;
use crate::link::{AutogradPass, PathId};
use crate::names::module_class;
use crate::parallel::Merge;
use crate::trace::{Id, Op};
use selection::{finished_steps, ledger_of_calls, selected_ledger};
use std::ops::Deref;
use std::sync::Arc;

/// A run with a selection. It dereferences to its [`Run`], and is cheap to clone.
#[derive(Clone)]
pub(crate) struct View {
    run: Arc<Run>,
    pub selection: Selection,
    /// The ledger of the selected calls. All other work is in it as excluded work, because that
    /// work still keeps a device busy.
    pub(super) ledger: Arc<Ledger>,
}

impl Deref for View {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl View {
    /// Fails if the run has no such steps or GPU. If no steps are selected and the recorder had to
    /// stop inside a step, the view selects the steps that it finished.
    pub fn new(run: Arc<Run>, mut selection: Selection) -> Result<Self> {
        if selection.steps.is_none() {
            selection.steps = finished_steps(&run);
        }
        let ledger = if selection.steps.is_none() && selection.gpu.is_none() {
            Arc::clone(&run.whole)
        } else {
            Arc::new(selected_ledger(&run, &selection)?)
        };
        Ok(Self {
            run,
            selection,
            ledger,
        })
    }

    /// Whether the view leaves out a step that the recorder could not finish, and no other step.
    pub fn leaves_out_unfinished_step(&self) -> bool {
        self.selection.steps.is_some() && self.selection.steps == finished_steps(&self.run)
    }

    /// A view with the same GPU and rank, but without this view's selection of steps.
    pub fn with_all_steps(&self) -> Self {
        if self.selection.steps.is_none() {
            return self.clone();
        }
        let selection = Selection {
            steps: None,
            ..self.selection.clone()
        };
        // No error is lost: only an unknown step or GPU fails, and this view's GPU exists.
        Self::new(Arc::clone(&self.run), selection).unwrap_or_else(|_| self.clone())
    }

    /// When the main processor's run begins, whichever steps are selected.
    pub fn run_start(&self) -> i64 {
        let whole = self.with_all_steps();
        let window = whole.processor(self.main_processor()).window;
        window.unwrap_or_default().start
    }

    /// The processor that the headline figures describe, which is the busiest.
    pub fn main_processor(&self) -> ProcessorId {
        self.ledger.busiest().unwrap_or(ProcessorId::from_index(0))
    }

    /// The pass of autograd in which the call ran. A call without an operator counts as forward,
    /// unless the annotations of its CUDA graph say otherwise.
    pub fn autograd_pass(&self, call: &Call) -> AutogradPass {
        match call.op.map(|op| self.links.autograd.pass(op)) {
            None | Some(AutogradPass::Forward)
                if call.is_replayed && call.phase == Phase::Backward =>
            {
                AutogradPass::Backward
            }
            pass => pass.unwrap_or(AutogradPass::Forward),
        }
    }

    /// The path of the innermost module in which the call ran.
    pub fn module_of(&self, call: &Call) -> Option<PathId> {
        if call.marked_module.is_some() {
            return call.marked_module;
        }
        self.links.stacks.module(call.op?)
    }

    /// A view of only those of this view's calls that are wanted, without collectives and copies.
    pub fn narrowed_to_calls(&self, is_wanted: impl Fn(CallId, &Call) -> bool + Sync) -> Self {
        let calls = self
            .call_ids()
            .select(|id| is_wanted(id, &self.call(id)).then_some(id));
        Self {
            ledger: Arc::new(ledger_of_calls(&self.ledger, &calls)),
            ..self.clone()
        }
    }

    /// The module's class, as the recorder stored it or else as the module's name suggests.
    pub fn class_of(&self, module: PathId) -> &str {
        let name = self.links.stacks.paths.last_name(&self.trace, module);
        match self.trace.metadata.recording.modules.get(name) {
            Some(recorded) => &recorded.class,
            None => module_class(name),
        }
    }

    /// Whether the module of any selected call is known.
    pub fn has_modules(&self) -> bool {
        self.has_call(|call| self.module_of(&call).is_some())
    }

    /// Whether the source line of any selected call is known.
    pub fn has_sources(&self) -> bool {
        self.has_call(|call| {
            call.op
                .is_some_and(|op| self.links.stacks.source(op).is_some())
        })
    }

    /// Whether the host was in one of the selected steps at `time`.
    pub fn is_in_selected_steps(&self, time: i64) -> bool {
        self.selection.steps.is_none() || self.selection.has_step(self.links.steps.number_at(time))
    }

    /// Sums over the selected calls, on all threads. `add` adds one call to a partial sum.
    pub fn fold_calls<Sum: Merge + Default + Send>(
        &self,
        add: impl Fn(&mut Sum, CallId, &Call) + Sync,
    ) -> Sum {
        self.call_ids().fold(|sum, id| add(sum, id, &self.call(id)))
    }

    /// The first operator of the whole trace, whatever is selected.
    pub fn first_operator(&self) -> Option<Op> {
        let id = self.trace.events.operators.iter().next()?;
        Some(self.trace.op(id))
    }

    /// When the selected work began or, without any, the first operator. The time is in nanoseconds
    /// since 1970, and is `None` if the trace does not tell the wall time.
    #[cfg(feature = "charts")]
    pub fn recorded_at(&self) -> Option<i64> {
        let start = match self.processor(self.main_processor()).window {
            Some(window) => window.start,
            None => self.first_operator()?.span.start,
        };
        self.trace.metadata.wall_time(start)
    }
}
