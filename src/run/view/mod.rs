//! A view is a run, narrowed to what a question is about.
//!
//! Every question takes a [`View`], and so works for any selection.
//!
//! | File | Its job |
//! |---|---|
//! | `selection.rs` | What the user can select |
//! | `steps.rs` | Builds the ledger of some steps, or of one GPU |
//! | `part.rs`, `cut_calls.rs` | Narrows that to a module, a range, a phase, a stream or a time window |
//! | `region.rs`, `naming.rs` | What belongs to each of those, and what any name stands for |
//! | `tables.rs` | The methods by which questions read the ledger |

mod cut_calls;
mod naming;
mod part;
mod region;
mod selection;
mod steps;
mod tables;

pub(crate) use region::Region;
pub(crate) use selection::Selection;

use super::{Call, CallId, Ledger, Phase, ProcessorId, Run};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::link::{AutogradPass, PathId};
use crate::names::module_class;
use crate::parallel::Merge;
use crate::trace::{Id, Op, Span};
use part::{Part, select_part};
use std::ops::Deref;
use std::sync::Arc;
use steps::{finished_steps, ledger_of_calls, selected_ledger};

/// A run with a selection. It dereferences to its [`Run`], and is cheap to clone.
#[derive(Clone)]
pub(crate) struct View {
    run: Arc<Run>,
    pub selection: Selection,
    /// The ledger of the selected calls. All other work is in it as excluded work, because that
    /// work still keeps a device busy.
    pub(super) ledger: Arc<Ledger>,
    /// It is `None` if whole steps are selected.
    part: Option<Arc<Part>>,
}

impl Deref for View {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl View {
    /// Fails if the run lacks what is selected. If no steps are selected and the recorder had to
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
        let whole_steps = Self {
            run: Arc::clone(&run),
            selection: selection.without_part(),
            ledger,
            part: None,
        };
        if !selection.has_part() {
            return Ok(whole_steps);
        }
        let (part, ledger) = select_part(whole_steps, &selection)?;
        Ok(Self {
            run,
            selection,
            ledger: Arc::new(ledger),
            part: Some(Arc::new(part)),
        })
    }

    /// The selected module, range, phase, stream or time window, if there is one.
    #[inline]
    pub fn part(&self) -> Option<&Part> {
        self.part.as_deref()
    }

    /// Fails for a part that has only idle time, such as the data loader's.
    pub fn require_work(&self) -> Result<()> {
        if self.part.is_none() || self.timeline_positions().len() > 0 {
            return Ok(());
        }
        let problem = format!(
            "no kernel or operator runs in {}; {} shows what the CPU does there",
            self.selection.in_words(),
            Control::Host
        );
        Err(Error::input(&self.origin.name, problem))
    }

    /// Whether the view leaves out a step that the recorder could not finish, and no other step.
    pub fn leaves_out_unfinished_step(&self) -> bool {
        self.selection.steps.is_some() && self.selection.steps == finished_steps(&self.run)
    }

    /// A view with the same GPU and rank, but with all steps and all of their work.
    pub fn whole_run(&self) -> Self {
        if let Some(part) = &self.part {
            return part.surroundings.whole_run();
        }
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
        let whole = self.whole_run();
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

    /// Whether the host was in what is selected at `time`.
    pub fn is_selected_on_host(&self, time: i64) -> bool {
        if self.part().is_some_and(|part| !part.host_time.has(time)) {
            return false;
        }
        self.selection.steps.is_none() || self.selection.has_step(self.links.steps.number_at(time))
    }

    /// The pieces of `span` in which the host was in the selected part. Without one, that is all.
    pub fn selected_host_time(&self, span: Span) -> impl Iterator<Item = Span> {
        let in_part = self.part().map(|part| part.host_time.parts_in(span));
        let all = in_part.is_none().then_some(span);
        let pieces = in_part.into_iter().flatten().chain(all);
        pieces.filter(|piece| piece.length() > 0)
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
