//! Turns each group of GPU events into a [`Call`], with its price, its time and its main kernel.

use super::events::GpuEvents;
use super::groups::{EventGroups, Group, Payer};
use crate::cost::{Nesting, Unmodeled};
use crate::run::ledger::pricing::{Basis, Case, Pricer, Quote};
use crate::run::shapes::inferred::{CostSource, InferredCosts};
use crate::run::{Call, CallId, Ledger, Phases, ProcessorId};
use crate::trace::{GpuEvent, GpuKind, Id, NameId, OpId, Packed, SignatureId};

/// Builds the calls of a trace with GPU events, on all threads.
pub(super) struct CallBuilder<'a> {
    /// The ledger that is being built. It has its processors, but no calls yet.
    pub ledger: &'a Ledger,
    pub events: &'a GpuEvents<'a>,
    pub groups: &'a EventGroups,
    pub pricer: &'a Pricer<'a>,
    pub phases: &'a Phases,
    pub inferred: &'a InferredCosts,
}

impl CallBuilder<'_> {
    /// The calls that have GPU events, in the order of their launch, and then any that have none.
    pub fn all_calls(&self) -> Packed<CallId, Call> {
        let group_count = self.groups.call_ids().len();
        let ops_without_events = self.counted_ops_without_events();
        Packed::from_fn(group_count + ops_without_events.len(), |id: CallId| {
            if id.index() < group_count {
                self.call_of_group(self.groups.group(id))
            } else {
                self.call_without_events(ops_without_events[id.index() - group_count])
            }
        })
    }

    fn call_of_group(&self, group: Group) -> Call {
        let events = self.events;
        let main_event = events.get(group.main_event(events));
        let first_event = group.first_launched(events);
        let source = self.inferred.source_of(first_event);

        let (quote, op) = match group.payer() {
            Payer::Op(op) => (self.quote_op(op, main_event.name), Some(op)),
            Payer::UserFormula(_) => {
                let launching_op = events.launching_op(first_event);
                let case = self.case_of_user_formula(main_event, launching_op, source);
                (
                    self.pricer.quote_case(case, Some(main_event.name)),
                    launching_op,
                )
            }
            Payer::Inferred(_) | Payer::Itself(_) => {
                let launching_op = events.launching_op(first_event);
                let case = self.case_without_op(main_event, launching_op, source);
                let quote = self.pricer.quote_case(case, Some(main_event.name));
                (quote, launching_op)
            }
        };

        let first_work = events.work_without_call(first_event);
        let processor = first_work.processor;
        let time = group.events().map(|id| events.get(id).span.length()).sum();
        let event_count = group.event_count();
        let ledger = self.ledger;
        let phase = self
            .phases
            .of_gpu_event(events.links, first_event, first_work.launched);
        Call {
            time,
            kernel: Some(main_event.name),
            geometry: main_event.geometry,
            least_bytes: self.least_bytes(quote, main_event, processor, time),
            events: event_count as u32,
            marked_module: events.links.graph_marks.of(first_event).module,
            is_replayed: source.is_some_and(CostSource::is_replayed),
            division: ledger.division(events.trace, group.start, event_count, quote.is_matmul_like),
            ..ledger.new_call(quote, op, first_work.step, phase, processor)
        }
    }

    /// Prices an operator by the shapes that another trace has for it, or else by its own.
    fn quote_op(&self, op: OpId, kernel: NameId) -> Quote {
        match self.inferred.case_of_op(op) {
            Some(case) => self.pricer.quote_case(case.clone(), Some(kernel)),
            None => self.pricer.quote_op(op, Some(kernel)),
        }
    }

    /// What to price for a kernel that one of the user's formulas names. The formula sees the
    /// inputs of the operator that launched the kernel, if there is one.
    fn case_of_user_formula(
        &self,
        kernel: GpuEvent,
        launching_op: Option<OpId>,
        source: Option<CostSource>,
    ) -> Case {
        let signature = match (source, launching_op) {
            (None, Some(op)) => self.pricer.trace.op(op).signature,
            (None, None) => SignatureId::EMPTY,
            (Some(source), _) => match source.call() {
                Some(call) => self.inferred.cases[call.case].signature,
                None => SignatureId::EMPTY,
            },
        };
        Case {
            name: kernel.name,
            signature,
            basis: Basis::KernelFormula(kernel.geometry),
        }
    }

    /// What to price for a call that no operator of this trace pays for. `launching_op` is the
    /// operator around the call's launch, if there is one.
    fn case_without_op(
        &self,
        main_event: GpuEvent,
        launching_op: Option<OpId>,
        source: Option<CostSource>,
    ) -> Case {
        let why_unknown = match source {
            Some(
                CostSource::Captured(call)
                | CostSource::FromOtherTrace(call)
                | CostSource::Configured { call, .. },
            ) => {
                return self.inferred.cases[call.case].clone();
            }
            Some(CostSource::UnmatchedReplay) => Unmodeled::GraphReplay,
            // Of all operators, only a compiled graph leaves its kernels to pay for themselves.
            None if launching_op.is_some() => Unmodeled::CompiledGraph,
            None => Unmodeled::NoOperator,
        };
        let basis = match self.events.copied_bytes(main_event) {
            Some(bytes) => Basis::Bytes {
                count: bytes.get(),
                is_copy: main_event.kind == GpuKind::Copy,
            },
            None => Basis::Unknown(why_unknown),
        };
        Case {
            name: main_event.name,
            signature: SignatureId::EMPTY,
            basis,
        }
    }

    /// For a call without a cost, a lower bound of the bytes that it moved in `time` nanoseconds.
    /// It is 0 if none is known, and for a call that has a cost.
    fn least_bytes(
        &self,
        quote: Quote,
        main_event: GpuEvent,
        processor: ProcessorId,
        time: i64,
    ) -> u64 {
        if quote.has_cost() {
            return 0;
        }
        let bytes = match quote.input_bytes {
            Some(bytes) => bytes,
            None => self.events.least_bytes(main_event),
        };
        // An operator that was given more than it could have read, such as a whole cache, read
        // only a part. The size of that part is unknown.
        if !self.ledger.processors[processor].could_move(bytes, time) {
            return 0;
        }
        bytes
    }

    /// The operators that count although they launched nothing. Only the convention that imitates
    /// the profiler's own totals has any.
    fn counted_ops_without_events(&self) -> Vec<OpId> {
        self.pricer.ownership.counted_ops(
            self.pricer.trace,
            |rule| rule.nesting == Nesting::Always,
            |op| !self.groups.pays_for_any_event(op),
        )
    }

    fn call_without_events(&self, op: OpId) -> Call {
        let start = self.pricer.trace.op(op).span.start;
        let step = self.pricer.links.steps.at(start);
        let quote = self.pricer.quote_op(op, None);
        let processor = self.processor_in_use_at(start);
        let phase = self.phases.of_op(self.pricer.links, Some(op), start);
        self.ledger
            .new_call(quote, Some(op), step, phase, processor)
    }

    /// The GPU of the last call that was launched by `time`, or else that of the very first call.
    fn processor_in_use_at(&self, time: i64) -> ProcessorId {
        let events = self.events;
        let first_event = |call| self.groups.group(call).first_launched(events);
        let calls = self.groups.call_ids();
        let (earlier, _) = calls.partition(|call| events.launched(first_event(call)) <= time);
        match earlier.iter().next_back().or(calls.iter().next()) {
            Some(call) => events.work_without_call(first_event(call)).processor,
            None => ProcessorId::from_index(0),
        }
    }
}
