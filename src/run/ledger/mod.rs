//! The ledger: where a trace's time went, and how many FLOPs and bytes that time paid for.
//!
//! Nearly every figure that rooftrace shows is a sum over the ledger's tables. Four words describe
//! them:
//!
//! - **[`Work`]** is a span of time in which a processor was busy. On a GPU it is one kernel, copy
//!   or memset. In a trace without GPU events it is a part of an operator's time that none of the
//!   operator's children covers.
//! - A **[`Call`]** is one run of an operator, together with all the work that the run caused.
//!   Operators nest, so only one level of a nest becomes a call, and nothing is counted twice.
//! - A **[`Price`]** is what a call costs in FLOPs and bytes, or the reason why that is unknown.
//!   A model repeats itself, so many calls share one price.
//! - A **[`Bucket`]** says how far a piece of work is understood. Each piece is in exactly one
//!   bucket, so the buckets add up to the time of all work.
//!
//! In this example a program runs two bf16 matmuls of 1024×1024 matrices, a custom operator that
//! has no formula, an all-reduce and a copy to the host:
//!
//! ```text
//! operator      work           bucket         call          price
//!
//! aten::matmul                                (none: the aten::mm inside it counts)
//!   aten::mm    memset   1 µs  modeled      ┐ call 0, 9 µs ┐
//!               gemm     8 µs  modeled      ┘              ├ price 0: 2.1 GFLOP, 6.3 MB
//! aten::mm      gemm     8 µs  modeled        call 1, 8 µs ┘
//! my_ops::warp  warp     3 µs  unmodeled      call 2, 3 µs   price 1: no formula
//! all_reduce    nccl    40 µs  communication  (none)
//! aten::copy_   DtoH     5 µs  transfer       (none)
//! ```
//!
//! The calls take 20 µs, of which 17 µs have a cost, so the trace's coverage is 85%.
//!
//! [`Ledger::new`] fills the tables in these steps:
//!
//! 1. [`ownership`] picks the level of each nest of operators that counts.
//! 2. [`shapes`](super::shapes) finds shapes for kernels whose own operators record none.
//! 3. [`gpu`] or [`cpu`] lists the work and groups it into calls. Both ask [`pricing`] what each
//!    call costs.
//! 4. [`timeline`](super::timeline) measures when each processor was busy.
//!
//! The finished ledger can say how fast a call could have been ([`roof`]), which part of a call's
//! cost falls to each of its kernels ([`shares`]), and what the kernels' names reveal
//! ([`kernels`]). Code outside `run/` asks through a [`View`](super::View).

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
use super::{Fit, Phase, Phases, Processor, ProcessorId, Settings, ShapeSearchCounts};
use crate::cost::Cost;
use crate::device::Unit;
use crate::link::{Collective, Links, PathId, StepId, collectives};
use crate::names::Tag;
use crate::trace::{GeometryId, IdVec, NameId, OpId, Packed, Span, Trace, WorkId, ids, row};
use crate::vocabulary::vocabulary;
use kernels::Kernels;
use ownership::Ownership;
use pricing::{Price, PriceId, Pricer, Quote};
use shares::Division;
use std::sync::Arc;

ids!(CallId);

vocabulary! {
    /// How far a piece of work is understood. Only modeled and unmodeled work belongs to a call.
    pub(crate) enum Bucket {
        /// The work's call has a cost in FLOPs and bytes.
        Modeled = "modeled",
        /// The work's call has no cost, and the call's price gives the reason.
        Unmodeled = "unmodeled",
        /// The work is part of a collective, such as an all-reduce.
        Communication = "communication",
        /// The work is a copy between host and device, or between devices.
        Transfer = "transfer",
        /// The work was launched before the profiler started.
        BeforeRecording = "before_recording",
        /// The work lies outside what a view has selected.
        Excluded = "excluded",
    }
}
row!(Bucket[Modeled, Unmodeled, Communication, Transfer, BeforeRecording, Excluded]);

impl Bucket {
    /// Whether the work in this bucket counts towards the run's figures.
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::BeforeRecording | Self::Excluded)
    }
}

/// A GPU event or, in a trace without any, an unbroken span of one operator's own time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    /// When the work ran.
    pub span: Span,
    /// When the host launched the work. An operator's own time on a CPU is launched at its start.
    pub launched: i64,
    /// The call that the work belongs to. Only modeled and unmodeled work has one.
    pub call: Option<CallId>,
    /// The step in which the work was launched. A GPU may run the work during a later step.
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
    /// Whether the work counts towards the run's figures, and has a usable place in time.
    #[inline]
    pub fn is_on_timeline(&self) -> bool {
        self.bucket.is_timed() && !self.has_lost_timestamp()
    }

    /// The profiler writes a lost timestamp as 0, which must not stretch the timeline back to 0.
    #[inline]
    fn has_lost_timestamp(&self) -> bool {
        /// A trace's clock may really begin at 0. But work that was launched later than this
        /// cannot have started then.
        const MAX_LAUNCH_TIME_FOR_START_AT_ZERO: i64 = 1_000_000_000;

        self.span.start == 0
            && (self.span.end == 0 || self.launched > MAX_LAUNCH_TIME_FOR_START_AT_ZERO)
    }
}

/// One counted run of an operator with all its work, or a GPU event that no operator accounts for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// The sum of the durations of the call's work, in nanoseconds.
    pub time: i64,
    pub price: PriceId,
    /// The call's operator. For a call inside a replayed CUDA graph, this is the operator around
    /// the graph's launch.
    pub op: Option<OpId>,
    pub step: Option<StepId>,
    /// The phase in which the call was launched.
    pub phase: Phase,
    /// The module that the annotations of the call's CUDA graph name, if they name one.
    pub marked_module: Option<PathId>,
    pub processor: ProcessorId,
    /// The name of the call's longest kernel or, if it has no kernel, of its longest copy or
    /// memset. `None` for a call without GPU events.
    pub kernel: Option<NameId>,
    /// The grid and block with which `kernel` was launched.
    pub geometry: Option<GeometryId>,
    /// For a call without a cost, a lower bound of the bytes that it moved; 0 if none is known.
    pub least_bytes: u64,
    /// How many GPU events the call has.
    pub events: u32,
    /// The arithmetic unit whose peak sets the call's roof.
    pub unit: Unit,
    /// Whether the call ran inside a CUDA graph.
    pub is_replayed: bool,
    /// How the call's cost is divided among its GPU events.
    pub(super) division: Division,
}
row!(Call {
    time,
    price,
    op,
    step,
    phase,
    marked_module,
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

/// All work, calls and prices of one rank, and the timeline of each of its processors.
///
/// A view of some steps has a ledger of its own. The tables behind an `Arc` do not depend on the
/// selection, so all ledgers of a run share them.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Whether the trace has GPU events. If so, each piece of work is the GPU event of the same id.
    pub on_gpu: bool,
    /// False when operators only launch work that the trace did not record. Their times then say
    /// nothing about how fast that work ran.
    pub times_measure_real_work: bool,
    pub work: Packed<WorkId, Work>,
    /// The work on the timelines, one processor after another and each in order of time.
    pub work_in_time: Packed<u32, WorkId>,
    /// For each bucket, the number of its pieces of work and their total time.
    pub(super) buckets: [(usize, i64); Bucket::ALL.len()],
    /// The calls, in the order of their launch.
    pub calls: Packed<CallId, Call>,
    /// The GPU events of all calls, with those of one call next to each other. A call's
    /// [`Division`] says where its events begin.
    pub(super) events_of_calls: Arc<Packed<u32, WorkId>>,
    /// For each name, whether it is a kernel that only rearranges the operands of a matmul or
    /// convolution.
    pub(super) is_layout_kernel: Arc<IdVec<NameId, bool>>,
    pub kernels: Arc<Kernels>,
    pub prices: Arc<IdVec<PriceId, Price>>,
    /// The GPUs, or the CPU of a trace that has none.
    pub processors: IdVec<ProcessorId, Processor>,
    pub collectives: Vec<Collective>,
    /// For each step, when the host's work in it ended.
    pub host_ends: Arc<IdVec<StepId, Option<i64>>>,
    /// How well the search for missing shapes went.
    pub shape_search: ShapeSearchCounts,
}

impl Ledger {
    /// Builds the ledger of a whole run. `fit` holds the costs from a model's configuration, and is
    /// empty without one.
    ///
    /// The trace is mutable because it gains the names and signatures of the operators that are
    /// taken from graph captures and other traces.
    pub fn new(
        trace: &mut Trace,
        links: &Links,
        phases: &Phases,
        settings: &Settings,
        fit: &Fit,
    ) -> Self {
        let on_gpu = !trace.events.gpu.is_empty();
        let mut ledger = Self {
            on_gpu,
            times_measure_real_work: on_gpu || !drives_an_accelerator(trace),
            collectives: collectives(trace, links),
            host_ends: Arc::new(super::host::ends_of_steps(trace, links)),
            ..Self::default()
        };
        ledger.add_work(trace, links, phases, settings, fit);
        ledger.measure_steps(trace, &links.steps);
        ledger.measure_timelines();
        ledger.find_unrecorded_time(trace, links);
        ledger
    }

    /// Fills the tables of processors, work, calls and prices.
    fn add_work(
        &mut self,
        trace: &mut Trace,
        links: &Links,
        phases: &Phases,
        settings: &Settings,
        fit: &Fit,
    ) {
        let ownership = Ownership::new(trace, links, &settings.costs, self.on_gpu);

        let mut inferred = graph_replay::match_replays(trace, links, &ownership, settings);
        let other_traces = &settings.captures.other_traces;
        other_traces.add_shapes_to(&mut inferred, trace, links, &ownership);
        fit.add_costs_to(&mut inferred);
        self.shape_search = inferred.counts.clone();

        let pricer = Pricer::new(trace, links, &ownership, &settings.costs);
        if self.on_gpu {
            let has_model = fit.model_name.is_some();
            self.add_gpu_work(pricer, phases, inferred, settings, has_model);
        } else {
            self.add_cpu_work(pricer, phases, settings);
        }
    }

    /// A ledger with only what all views of a run share. A view adds its own work and calls.
    pub(super) fn without_work(&self) -> Self {
        Self {
            on_gpu: self.on_gpu,
            times_measure_real_work: self.times_measure_real_work,
            events_of_calls: Arc::clone(&self.events_of_calls),
            is_layout_kernel: Arc::clone(&self.is_layout_kernel),
            kernels: Arc::clone(&self.kernels),
            prices: Arc::clone(&self.prices),
            host_ends: Arc::clone(&self.host_ends),
            processors: self.processors.iter().cloned().collect(),
            shape_search: self.shape_search.clone(),
            ..Self::default()
        }
    }

    /// A call that has its price, but no work and no time yet.
    fn new_call(
        &self,
        quote: Quote,
        op: Option<OpId>,
        step: Option<StepId>,
        phase: Phase,
        processor: ProcessorId,
    ) -> Call {
        let unit = match (quote.unit, &self.processors[processor].device) {
            // A device that lacks the unit for a dtype runs the call on another one.
            (Some(unit), Ok(device)) => device.available(unit),
            (Some(unit), Err(_)) => unit,
            // A call without a cost has no roof, so any unit will do.
            (None, _) => Unit::Fp32Vector,
        };
        Call {
            time: 0,
            price: quote.price,
            op,
            step,
            phase,
            marked_module: None,
            processor,
            kernel: None,
            geometry: None,
            least_bytes: 0,
            events: 0,
            unit,
            is_replayed: false,
            division: Division::default(),
        }
    }

    /// The operator that launched the work or, on a CPU, the operator of the work's call.
    pub fn op_of(&self, links: &Links, work: WorkId) -> Option<OpId> {
        if self.on_gpu {
            return links.gpu.get(work).op;
        }
        let call = self.work.get(work).call?;
        self.calls.get(call).op
    }

    /// The call's FLOPs and bytes. If they are unknown, the call's price has the reason.
    #[inline]
    pub fn cost(&self, call: &Call) -> Option<&Cost> {
        self.prices[call.price].cost.as_ref().ok()
    }

    /// How many pieces of work are in the bucket.
    pub fn count_in(&self, bucket: Bucket) -> usize {
        let (count, _) = self.buckets[bucket as usize];
        count
    }

    /// The time of the work in the bucket, in nanoseconds.
    pub fn time_in(&self, bucket: Bucket) -> i64 {
        let (_, time) = self.buckets[bucket as usize];
        time
    }

    /// The time of all calls, in nanoseconds. Collectives and transfers are not calls.
    pub fn call_time(&self) -> i64 {
        self.time_in(Bucket::Modeled) + self.time_in(Bucket::Unmodeled)
    }
}

/// Whether the traced program ran its work on an accelerator, whether or not that was recorded.
fn drives_an_accelerator(trace: &Trace) -> bool {
    if trace.metadata.has_foreign_device {
        return true;
    }
    let launches_work = Tag::Launch.among(trace);
    let launches = &trace.events.launches;
    launches.any(|launch| launches_work[launch.name])
}
