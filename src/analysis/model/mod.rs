//! Joins links and costs: every piece of timed work in one bucket, and each costed call once.

mod cpu;
mod gpu;
mod ownership;
mod pricing;
mod processor;
mod replay;
mod roof;
mod shares;

pub(crate) use cpu::is_compilation;
pub(crate) use pricing::{Price, PriceId};
pub(crate) use processor::{Processor, ProcessorId};
pub(crate) use replay::{Captures, ReplayCounts};
pub(crate) use roof::Roof;
pub(crate) use shares::Share;

use super::Options;
use crate::cost::Cost;
use crate::device::Unit;
use crate::link::{Collective, Links, StepId, collectives, communication_kernels};
use crate::trace::{IdVec, NameId, OpId, Span, Trace, ids};
use crate::units::joined;
use ownership::Ownership;
use pricing::Pricer;

ids!(CallId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bucket {
    Modeled,
    Unmodeled,
    Communication,
    /// Copies between host and device, or between devices.
    Transfer,
    BeforeRecording,
    /// Outside the chosen steps or GPU.
    Excluded,
}

impl Bucket {
    pub fn is_timed(self) -> bool {
        !matches!(self, Self::BeforeRecording | Self::Excluded)
    }

    pub fn name(self) -> &'static str {
        ["modeled", "unmodeled", "communication", "transfer", "before_recording", "excluded"][self as usize]
    }
}

/// A GPU event or, in a trace without any, a stretch of one operator's own time.
#[derive(Clone, Debug)]
pub(crate) struct Work {
    pub span: Span,
    pub launched: i64,
    pub call: Option<CallId>,
    pub step: Option<StepId>,
    pub processor: ProcessorId,
    pub bucket: Bucket,
}

impl Work {
    /// A lost timestamp is written as 0, which must not stretch the timeline back to it.
    pub fn is_on_timeline(&self) -> bool {
        const SECOND: i64 = 1_000_000_000;
        self.bucket.is_timed() && !(self.span.start == 0 && (self.span.end == 0 || self.launched > SECOND))
    }
}

/// One counted run of an operator, or a GPU event that has none.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub time: i64,
    pub price: PriceId,
    /// For a replayed call, the operator around the graph launch.
    pub op: Option<OpId>,
    pub step: Option<StepId>,
    pub processor: ProcessorId,
    /// Its longest kernel.
    pub kernel: Option<NameId>,
    pub events: u32,
    pub unit: Unit,
    pub is_replayed: bool,
}

impl Call {
    /// With no time yet. Its unit is settled once its price is known.
    fn new(price: PriceId, op: Option<OpId>, step: Option<StepId>, processor: ProcessorId) -> Self {
        Self {
            time: 0,
            price,
            op,
            step,
            processor,
            kernel: None,
            events: 0,
            unit: Unit::Fp32Vector,
            is_replayed: false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Model {
    /// With it, `work[i]` is the trace's GPU event `i`.
    pub on_gpu: bool,
    /// False when operators only launch work that the trace did not record.
    pub times_are_work: bool,
    pub work: Vec<Work>,
    /// In the order of their launch.
    pub calls: IdVec<CallId, Call>,
    pub prices: IdVec<PriceId, Price>,
    pub processors: IdVec<ProcessorId, Processor>,
    pub collectives: Vec<Collective>,
    pub replays: ReplayCounts,
}

impl Model {
    /// The trace gains the names and signatures of captured graphs.
    pub fn new(trace: &mut Trace, links: &Links, options: &Options) -> Result<Self, String> {
        let on_gpu = !trace.events.gpu.is_empty();
        let is_communication = communication_kernels(trace, links);
        let (ownership, collectives) = rayon::join(
            || Ownership::new(trace, links, &options.costs),
            || collectives(trace, links, &is_communication),
        );
        let replayed = replay::match_replays(trace, links, &ownership, options);
        let trace = &*trace;
        let launches_work = trace.by_name(|name| name.contains("Launch"));
        let has_lost_work =
            trace.metadata.has_foreign_device || trace.events.launches.iter().any(|launch| launches_work[launch.name]);
        let mut model = Self {
            on_gpu,
            times_are_work: on_gpu || !has_lost_work,
            collectives,
            replays: replayed.counts.clone(),
            ..Self::default()
        };
        let mut pricer = Pricer::new(trace, links, &ownership, &options.costs);
        if on_gpu {
            model.add_gpu_work(trace, links, &is_communication, options);
            model.add_gpu_calls(trace, links, &ownership, &replayed, &mut pricer);
        } else {
            model.add_cpu_work(trace, links, &ownership, &mut pricer, options);
        }
        model.prices = pricer.finish();
        model.settle_calls(trace);
        model.narrow(links, options)?;
        Ok(model)
    }

    pub fn cost(&self, call: &Call) -> Option<&Cost> {
        self.prices[call.price].cost.as_ref().ok()
    }

    /// Gives each call its unit and each piece of work its bucket, now that prices are known.
    fn settle_calls(&mut self, trace: &Trace) {
        let uses_tf32 = trace.by_name(roof::is_tf32_kernel);
        for call in self.calls.iter_mut() {
            let price = &self.prices[call.price];
            if let Ok(cost) = &price.cost {
                let unit = roof::unit_for(cost, call.kernel.is_some_and(|kernel| uses_tf32[kernel]));
                call.unit =
                    self.processors[call.processor].device.as_ref().map_or(unit, |device| device.available(unit));
            }
        }
        for work in &mut self.work {
            if work.call.is_some_and(|call| self.prices[self.calls[call].price].cost.is_ok()) {
                work.bucket = Bucket::Modeled;
            }
        }
    }

    /// Measures each processor's steps, and then leaves out whatever was not chosen.
    fn narrow(&mut self, links: &Links, options: &Options) -> Result<(), String> {
        self.measure_steps();
        let is_chosen_step = |step: Option<StepId>| {
            let number = step.and_then(|step| links.steps.0[step].number);
            options.steps.as_ref().is_none_or(|chosen| number.is_some_and(|number| chosen.contains(&number)))
        };
        if options.steps.is_some() && !self.work.iter().any(|work| work.bucket.is_timed() && is_chosen_step(work.step))
        {
            let with_work = |&(id, _): &(StepId, _)| {
                self.processors.iter().any(|processor| processor.steps.iter().any(|(step, _)| *step == id))
            };
            let numbers: Vec<u64> =
                links.steps.0.entries().filter(with_work).filter_map(|(_, step)| step.number).take(20).collect();
            return Err(match numbers[..] {
                [] => "it has no step markers; leave out --step, or call prof.step() while recording".to_owned(),
                _ => format!("no work was launched in that step; try --step with one of {}", joined(numbers, ", ")),
            });
        }
        if options.gpu.is_some() && !self.processors.iter().any(|processor| processor.gpu == options.gpu) {
            let numbers = joined(self.processors.iter().filter_map(|processor| processor.gpu), ", ");
            return Err(format!("it has no such GPU; leave out --gpu, or pick from [{numbers}]"));
        }
        let is_chosen_gpu: IdVec<ProcessorId, bool> =
            self.processors.iter().map(|processor| options.gpu.is_none() || processor.gpu == options.gpu).collect();
        if options.steps.is_some() || options.gpu.is_some() {
            let mut kept = IdVec::default();
            let is_chosen = |step, processor| is_chosen_step(step) && is_chosen_gpu[processor];
            let new_ids: IdVec<CallId, Option<CallId>> = self
                .calls
                .iter()
                .map(|call| is_chosen(call.step, call.processor).then(|| kept.push(call.clone())))
                .collect();
            for work in &mut self.work {
                let stays = work.call.map_or(is_chosen(work.step, work.processor), |call| new_ids[call].is_some());
                work.call = work.call.and_then(|call| new_ids[call]);
                work.bucket = if stays { work.bucket } else { Bucket::Excluded };
            }
            self.calls = kept;
            let work = &self.work;
            self.collectives.retain(|call| {
                call.kernels
                    .first()
                    .map_or(is_chosen_step(links.steps.at(call.launched)), |&event| work[event].bucket.is_timed())
            });
            self.processors
                .iter_mut()
                .for_each(|processor| processor.steps.retain(|&(step, _)| is_chosen_step(Some(step))));
        }
        self.measure_timelines(options.steps.is_some());
        Ok(())
    }
}
