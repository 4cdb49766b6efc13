//! The work and calls of a trace with GPU events.
//!
//! Every kernel, copy and memset is one piece of work. The tables are filled in three steps:
//!
//! 1. [`events`] gives each event its GPU and its step, and sets apart the events that belong to
//!    no call: collectives, transfers, and work from before the recording.
//! 2. [`groups`] decides who pays for each other event. The events of one payer form one call.
//! 3. [`calls`] prices and times each of these groups.

mod calls;
mod events;
mod groups;

use super::kernels::Kernels;
use super::pricing::Pricer;
use crate::cost::Unmodeled;
use crate::device::{Device, identify};
use crate::names::Tag;
use crate::run::shapes::inferred::InferredCosts;
use crate::run::{Bucket, CallId, Ledger, Phases, Price, Processor, Settings};
use crate::trace::{Packed, WorkId};
use calls::CallBuilder;
use events::GpuEvents;
use groups::EventGroups;
use std::sync::Arc;

impl Ledger {
    /// Fills the tables of processors, work, calls and prices from the trace's GPU events.
    /// `has_model` says whether a model's configuration was given and fits the trace.
    pub(super) fn add_gpu_work(
        &mut self,
        pricer: Pricer,
        phases: &Phases,
        inferred: InferredCosts,
        settings: &Settings,
        has_model: bool,
    ) {
        let trace = pricer.trace;
        let events = GpuEvents::new(trace, pricer.links, &settings.costs.user);
        for &gpu in &events.gpu_numbers {
            let identified = identify(&trace.metadata.devices, gpu);
            self.processors
                .push(gpu_processor(gpu, identified, settings.device.as_ref()));
        }
        self.is_layout_kernel = Tag::LayoutKernel.among(trace).into();
        self.kernels = Arc::new(Kernels::new(trace));

        let call_of_event = self.add_gpu_calls(&events, &pricer, phases, inferred);

        let mut prices = pricer.finish();
        if has_model {
            stop_asking_for_model(&mut prices);
        }
        self.prices = prices.into();
        self.detect_tf32_by_speed();

        self.work = Packed::from_fn(trace.events.gpu.len(), |id| {
            let mut work = events.work_without_call(id);
            work.call = call_of_event.get(id);
            if let Some(call) = work.call
                && self.cost(&self.calls.get(call)).is_some()
            {
                work.bucket = Bucket::Modeled;
            }
            work
        });
    }

    /// Fills the table of calls, and returns the call of each GPU event.
    fn add_gpu_calls(
        &mut self,
        events: &GpuEvents,
        pricer: &Pricer,
        phases: &Phases,
        inferred: InferredCosts,
    ) -> Packed<WorkId, Option<CallId>> {
        let groups = EventGroups::new(events, pricer, &inferred);
        // The builder reads this table when it divides a call's cost among the call's events.
        self.events_of_calls = groups.all_events().into();
        let builder = CallBuilder {
            ledger: self,
            events,
            groups: &groups,
            pricer,
            phases,
            inferred: &inferred,
        };
        self.calls = builder.all_calls();
        groups.call_of_each_event(events.trace.events.gpu.len())
    }
}

/// The processor of a GPU, with the peaks that the user chose, or else with those of the device
/// that the trace was `identified` to name.
fn gpu_processor(
    gpu: i32,
    identified: Result<Device, String>,
    chosen: Option<&Device>,
) -> Processor {
    let Some(chosen) = chosen else {
        return Processor::new(Some(gpu), identified);
    };
    let mut processor = Processor::new(Some(gpu), Ok(chosen.clone()));
    if let Ok(actual) = identified
        && chosen.is_at_odds_with(&actual)
    {
        processor.other_real_device = Some(format!("the {}", actual.name));
    }
    processor
}

/// Replaces the reasons that ask for a model's configuration, since the user has given one.
fn stop_asking_for_model(prices: &mut [Price]) {
    for price in prices {
        if let Err(Unmodeled::NoExpertWeights | Unmodeled::GraphReplay) = price.cost {
            price.cost = Err(Unmodeled::NotInModel);
        }
    }
}
