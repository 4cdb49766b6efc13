//! Joins links and costs: every piece of timed work in one bucket, and each costed call once.

pub(crate) mod cpu;
pub(crate) mod fake_tensors;
pub(crate) mod gpu;
pub(crate) mod kernels;
pub(crate) mod optimizer;
pub(crate) mod ownership;
pub(crate) mod pricing;
pub(crate) mod roof;
pub(crate) mod shares;
pub(crate) mod transfer;

use super::shapes::graph_replay;
use super::{Fit, Processor, ProcessorId, ReplayCounts, Settings};
use crate::cost::Cost;
use crate::device::Unit;
use crate::link::{Collective, Links, StepId, collectives};
use crate::names::Tag;
use crate::run::ledger::kernels::Kernels;
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::{Price, PriceId, Pricer, Quote};
use crate::run::ledger::shares::Division;
use crate::trace::{GeometryId, IdVec, NameId, OpId, Packed, Span, Trace, WorkId, ids, row};
use crate::vocabulary::vocabulary;
use std::sync::Arc;

ids!(CallId);

vocabulary! {
    pub(crate) enum Bucket {
        Modeled = "modeled",
        Unmodeled = "unmodeled",
        Communication = "communication",
        /// Copies between host and device, or between devices.
        Transfer = "transfer",
        BeforeRecording = "before_recording",
        /// Outside the chosen steps or GPU.
        Excluded = "excluded",
    }
}
row!(Bucket[Modeled, Unmodeled, Communication, Transfer, BeforeRecording, Excluded]);

impl Bucket {
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::BeforeRecording | Self::Excluded)
    }
}

/// A GPU event or, in a trace without any, a stretch of one operator's own time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub span: Span,
    pub launched: i64,
    pub call: Option<CallId>,
    pub step: Option<StepId>,
    pub processor: ProcessorId,
    pub bucket: Bucket,
}
row!(Work {
    span,
    launched,
    call,
    step,
    processor,
    bucket
});

impl Work {
    /// A lost timestamp is written as 0, which must not stretch the timeline back to it.
    #[inline]
    pub fn is_on_timeline(&self) -> bool {
        const SECOND: i64 = 1_000_000_000;
        self.bucket.is_timed()
            && !(self.span.start == 0 && (self.span.end == 0 || self.launched > SECOND))
    }
}

/// One counted run of an operator, or a GPU event that has none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub time: i64,
    pub price: PriceId,
    /// For a replayed call, the operator around the graph launch.
    pub op: Option<OpId>,
    pub step: Option<StepId>,
    pub processor: ProcessorId,
    /// Its longest kernel.
    pub kernel: Option<NameId>,
    pub geometry: Option<GeometryId>,
    /// For a call without a cost, a lower bound of its traffic; 0 if none is known.
    pub least_bytes: u64,
    pub events: u32,
    pub unit: Unit,
    pub is_replayed: bool,
    pub(super) division: Division,
}
row!(Call {
    time,
    price,
    op,
    step,
    processor,
    kernel,
    geometry,
    least_bytes,
    events,
    unit,
    is_replayed,
    division
});
row!(Unit[Fp64Vector, Fp64Matrix, Fp32Vector, Fp32Matrix, Tf32, Fp16, Bf16, Fp8, Fp4, Int8]);

#[derive(Default)]
pub(crate) struct Ledger {
    /// With it, each piece of work is the trace's GPU event of the same id.
    pub on_gpu: bool,
    /// False when operators only launch work that the trace did not record.
    pub times_are_work: bool,
    pub work: Packed<WorkId, Work>,
    /// The work on each processor's timeline, in order of time.
    pub work_in_time: Packed<u32, WorkId>,
    /// For each bucket, how much work is in it, and its time.
    pub(super) buckets: [(usize, i64); Bucket::ALL.len()],
    /// In the order of their launch.
    pub calls: Packed<CallId, Call>,
    /// The GPU events of one call after those of another.
    pub(super) events_of_calls: Arc<Packed<u32, WorkId>>,
    pub(super) is_layout_kernel: Arc<IdVec<NameId, bool>>,
    pub kernels: Arc<Kernels>,
    pub prices: Arc<IdVec<PriceId, Price>>,
    pub processors: IdVec<ProcessorId, Processor>,
    pub collectives: Vec<Collective>,
    pub replays: ReplayCounts,
}

impl Ledger {
    /// The trace gains the names and signatures of captured graphs.
    pub fn new(trace: &mut Trace, links: &Links, settings: &Settings, fit: &Fit) -> Self {
        let on_gpu = !trace.events.gpu.is_empty();
        let launches_work = Tag::Launch.among(trace);
        let has_lost_work = || {
            trace.metadata.has_foreign_device
                || trace
                    .events
                    .launches
                    .any(|launch| launches_work[launch.name])
        };
        let mut ledger = Self {
            on_gpu,
            times_are_work: on_gpu || !has_lost_work(),
            collectives: collectives(trace, links),
            ..Self::default()
        };
        ledger.add_work(trace, links, settings, fit);
        ledger.measure_steps(trace, &links.steps);
        ledger.measure_timelines();
        ledger.find_holes(trace, links);
        ledger
    }

    fn add_work(&mut self, trace: &mut Trace, links: &Links, settings: &Settings, fit: &Fit) {
        let ownership = Ownership::new(trace, links, &settings.costs, self.on_gpu);
        let mut replays = graph_replay::match_replays(trace, links, &ownership, settings);
        replays.borrow_shapes(trace, links, &ownership, &settings.captures.lender);
        self.replays = replays.counts.clone();
        replays.take_from(fit);
        let pricer = Pricer::new(trace, links, &ownership, &settings.costs);
        if self.on_gpu {
            self.add_gpu_work(pricer, replays, settings, fit.model_name.is_some());
        } else {
            self.add_cpu_work(pricer, settings);
        }
    }

    /// What all views of a run share.
    pub(super) fn without_work(&self) -> Self {
        Self {
            on_gpu: self.on_gpu,
            times_are_work: self.times_are_work,
            events_of_calls: Arc::clone(&self.events_of_calls),
            is_layout_kernel: Arc::clone(&self.is_layout_kernel),
            kernels: Arc::clone(&self.kernels),
            prices: Arc::clone(&self.prices),
            processors: self.processors.iter().cloned().collect(),
            replays: self.replays.clone(),
            ..Self::default()
        }
    }

    /// With no time yet.
    pub(super) fn new_call(
        &self,
        quote: Quote,
        op: Option<OpId>,
        step: Option<StepId>,
        processor: ProcessorId,
    ) -> Call {
        let device = self.processors[processor].device.as_ref();
        let available = |unit| device.map_or(unit, |device| device.available(unit));
        Call {
            time: 0,
            price: quote.price,
            op,
            step,
            processor,
            kernel: None,
            geometry: None,
            least_bytes: 0,
            events: 0,
            unit: quote.unit.map_or(Unit::Fp32Vector, available),
            is_replayed: false,
            division: Division::default(),
        }
    }

    /// The operator that launched the work or, on a CPU, does it.
    pub fn op_of(&self, links: &Links, work: WorkId) -> Option<OpId> {
        if self.on_gpu {
            links.gpu.get(work).op
        } else {
            self.calls.get(self.work.get(work).call?).op
        }
    }

    #[inline]
    pub fn cost(&self, call: &Call) -> Option<&Cost> {
        self.prices[call.price].cost.as_ref().ok()
    }

    pub fn count_in(&self, bucket: Bucket) -> usize {
        self.buckets[bucket as usize].0
    }

    pub fn time_in(&self, bucket: Bucket) -> i64 {
        self.buckets[bucket as usize].1
    }

    /// The time of all calls.
    pub fn call_time(&self) -> i64 {
        self.time_in(Bucket::Modeled) + self.time_in(Bucket::Unmodeled)
    }
}
