//! Groups GPU events into calls, by deciding who pays for each event.
//!
//! Usually the payer is the operator whose formula covers the event. Events without such an
//! operator are grouped as well as the trace allows:
//!
//! ```text
//! event          launched from                    payer
//! memset, gemm   aten::mm                         aten::mm: one call of two events
//! warp           my_ops::warp, without formula    my_ops::warp
//! Memcpy DtoD    my_ops::warp, without formula    itself, since its size gives it a cost
//! my_kernel      anywhere, without a cost         itself, if a user's formula names it
//! triton_poi_0   CompiledFunction                 itself, since its name says more
//! gemm           a CUDA graph with a capture      the captured operator
//! gemm           a CUDA graph without a capture   itself
//! ```

use super::events::GpuEvents;
use crate::run::CallId;
use crate::run::ledger::pricing::Pricer;
use crate::run::shapes::inferred::InferredCosts;
use crate::trace::{GpuKind, Id, Ids, Lookup, OpId, Packed, WorkId, in_order};
use rayon::prelude::*;
use std::cmp::Reverse;

/// What a GPU event is counted under. All events with one payer form one call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Payer {
    /// An operator of this trace.
    Op(OpId),
    /// A captured operator or a part of the model. This trace has no event for it, so its first
    /// kernel stands for it.
    Inferred(WorkId),
    /// The event is a call by itself.
    Itself(WorkId),
    /// The event is a call by itself, and one of the user's formulas names its kernel.
    UserFormula(WorkId),
}

impl Payer {
    fn of(event: WorkId, events: &GpuEvents, pricer: &Pricer, inferred: &InferredCosts) -> Self {
        if events.has_user_formula(event) && !is_covered(event, events, pricer, inferred) {
            return Self::UserFormula(event);
        }
        if let Some(source) = inferred.source_of(event) {
            return match source.call() {
                Some(call) => Self::Inferred(call.first_kernel),
                None => Self::Itself(event),
            };
        }
        let Some(op) = events.launching_op(event) else {
            return Self::Itself(event);
        };
        if let Some(owner) = pricer.owner(op) {
            return Self::Op(owner);
        }
        // No formula covers the event. A whole compiled graph says less about a kernel than the
        // kernel's own name does, and a copy can be costed by its size.
        if events.runs_compiled_graph(op) || events.copied_bytes(events.get(event)).is_some() {
            return Self::Itself(event);
        }
        Self::Op(op)
    }
}

/// Whether an operator's formula, or the model's configuration, already gives the event a cost. A
/// user's formula for a kernel only fills the gaps, since it says nothing about the operator's
/// other kernels.
fn is_covered(
    event: WorkId,
    events: &GpuEvents,
    pricer: &Pricer,
    inferred: &InferredCosts,
) -> bool {
    if let Some(source) = inferred.source_of(event) {
        let case = source.call().map(|call| &inferred.cases[call.case]);
        return case.is_some_and(|case| pricer.can_cost(case));
    }
    let Some(owner) = events.launching_op(event).and_then(|op| pricer.owner(op)) else {
        return false;
    };
    match inferred.case_of_op(owner) {
        Some(case) => pricer.can_cost(case),
        None => pricer.can_cost(&pricer.case_of_op(owner, Some(events.get(event).name))),
    }
}

/// The GPU events of one call. There is at least one.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    /// Where the events begin in [`EventGroups::all_events`].
    pub start: u32,
    entries: &'a [(Payer, WorkId)],
}

impl<'a> Group<'a> {
    /// The group that begins at `start` in a list of events that is sorted by payer.
    fn at(start: u32, by_payer: &'a [(Payer, WorkId)]) -> Self {
        let rest = &by_payer[start.index()..];
        let (payer, _) = rest[0];
        let count = rest.iter().take_while(|(other, _)| *other == payer).count();
        Self {
            start,
            entries: &rest[..count],
        }
    }

    pub fn payer(self) -> Payer {
        let (payer, _) = self.entries[0];
        payer
    }

    pub fn event_count(self) -> usize {
        self.entries.len()
    }

    pub fn events(self) -> impl Iterator<Item = WorkId> {
        self.entries.iter().map(|&(_, event)| event)
    }

    pub fn first_launched(self, events: &GpuEvents) -> WorkId {
        self.event_with_least(|id| events.launch_order(id))
    }

    /// The longest kernel or, in a group without any kernel, the longest copy or memset.
    pub fn main_event(self, events: &GpuEvents) -> WorkId {
        self.event_with_least(|id| {
            let event = events.get(id);
            let importance = (event.kind == GpuKind::Kernel, event.span.length());
            (Reverse(importance), events.launch_order(id))
        })
    }

    fn event_with_least<Key: Ord>(self, key: impl Fn(WorkId) -> Key) -> WorkId {
        let (_, first) = self.entries[0];
        // Most calls have one event, and need no key.
        if self.entries.len() == 1 {
            return first;
        }
        self.events().min_by_key(|&id| key(id)).unwrap_or(first)
    }
}

/// The GPU events of all calls, grouped by call.
pub(super) struct EventGroups {
    by_payer: Lookup<Payer, WorkId>,
    /// Where each call's events begin in `by_payer`. Calls are numbered in the order of launch.
    starts: Packed<CallId, u32>,
}

impl EventGroups {
    pub fn new(events: &GpuEvents, pricer: &Pricer, inferred: &InferredCosts) -> Self {
        let paid_events = events.trace.events.gpu.ids().select(|id| {
            if !events.needs_call(id) {
                return None;
            }
            Some((Payer::of(id, events, pricer, inferred), id))
        });
        let by_payer = Lookup::new(paid_events);
        let starts = starts_in_launch_order(by_payer.entries(), events);
        Self { by_payer, starts }
    }

    /// The ids of the calls that have GPU events.
    pub fn call_ids(&self) -> Ids<CallId> {
        self.starts.ids()
    }

    pub fn group(&self, call: CallId) -> Group<'_> {
        Group::at(self.starts.get(call), self.by_payer.entries())
    }

    pub fn pays_for_any_event(&self, op: OpId) -> bool {
        self.by_payer.first(Payer::Op(op)).is_some()
    }

    /// The events of all calls, with those of one call next to each other.
    pub fn all_events(&self) -> Packed<u32, WorkId> {
        let entries = self.by_payer.entries();
        Packed::from_fn(entries.len(), |position: u32| {
            let (_, event) = entries[position.index()];
            event
        })
    }

    /// The call of each of the trace's `event_count` GPU events.
    pub fn call_of_each_event(&self, event_count: usize) -> Packed<WorkId, Option<CallId>> {
        let events_with_calls = self
            .call_ids()
            .par_iter()
            .flat_map_iter(|call| self.group(call).events().map(move |event| (event, call)));
        Packed::scattered(event_count, events_with_calls, |call| call)
    }
}

/// The positions at which the groups of `by_payer` begin, sorted by each group's first launch.
fn starts_in_launch_order(by_payer: &[(Payer, WorkId)], events: &GpuEvents) -> Packed<CallId, u32> {
    /// `in_order` sorts by a section and then by time. Calls are sorted by time alone.
    const ONLY_SECTION: u32 = 0;

    let first_launched = |start: u32| Group::at(start, by_payer).first_launched(events);
    in_order(
        Ids::below(by_payer.len()),
        |position: u32| {
            let index = position.index();
            let continues_group = index > 0 && by_payer[index - 1].0 == by_payer[index].0;
            if continues_group {
                return None;
            }
            Some((ONLY_SECTION, events.launched(first_launched(position))))
        },
        |tied| tied.sort_by_cached_key(|start| events.launch_order(first_launched(start.id))),
    )
}
