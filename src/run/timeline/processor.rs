//! Each GPU of a trace, or its CPU: the device, and when it was busy with what.

use super::unrecorded::UnrecordedTime;
use crate::device::Device;
use crate::link::{StepId, Steps};
use crate::names::Tag;
use crate::run::{Bucket, Ledger};
use crate::trace::{FastIndexMap, Id, Ids, Intervals, Span, Trace, ids, in_order};
use rustc_hash::FxHashSet;
use std::sync::Arc;

ids!(ProcessorId);

#[derive(Clone)]
pub(crate) struct Processor {
    /// `None` for the CPU.
    pub gpu: Option<i32>,
    /// The error says why it is not known.
    pub device: Result<Device, String>,
    /// A step runs from the end of the previous step's last work to the end of its own, and the first from
    /// the first marker.
    pub steps: Vec<(StepId, Span)>,
    /// When the first step's own work began.
    pub first_work: i64,
    pub holes: UnrecordedTime,
    /// `None` when none of its work was recorded or chosen.
    pub window: Option<Span>,
    /// Its part of [`Ledger::work_in_time`].
    pub work: Ids<u32>,
    pub compute: Arc<Intervals>,
    pub compute_or_communication: Arc<Intervals>,
    pub busy: Arc<Intervals>,
}

impl Processor {
    pub(crate) fn new(gpu: Option<i32>, device: Result<Device, String>) -> Self {
        let (work, compute, compute_or_communication, busy) = Default::default();
        Self {
            gpu,
            device,
            steps: Vec::new(),
            first_work: i64::MIN,
            holes: UnrecordedTime::default(),
            window: None,
            work,
            compute,
            compute_or_communication,
            busy,
        }
    }

    /// For chosen steps, which take what they take in the `whole` run: a step's first copies may start while the one
    /// before still computes, and the next step's work may fill its gaps.
    pub(crate) fn measure_as_part_of(&mut self, whole: &Self) {
        let Some(window) = self.window else { return };
        self.window = Some(
            self.steps
                .iter()
                .map(|&(_, span)| span)
                .reduce(Span::hull)
                .unwrap_or(window),
        );
        [self.compute, self.compute_or_communication, self.busy] =
            [&whole.compute, &whole.compute_or_communication, &whole.busy].map(Arc::clone);
    }

    /// An operator that was given more, such as a whole cache, read only a part.
    pub(crate) fn could_move(&self, bytes: u64, time: i64) -> bool {
        /// A last-level cache is a few times as fast as memory.
        const CACHE_SPEEDUP: f64 = 4.0;
        self.device.as_ref().ok().is_none_or(|device| {
            let from_memory = device.memory_gb_s * time as f64;
            let from_cache =
                (device.cache_bytes.unwrap_or(0) as f64).min(CACHE_SPEEDUP * from_memory);
            bytes as f64 <= from_memory.max(from_cache)
        })
    }

    /// The part of `during` that the spans count as idle.
    pub fn idle_in(&self, during: &Intervals, window: Span) -> i64 {
        during
            .parts_in(window)
            .map(|part| part.length() - self.busy.within(part) - self.holes.left_out.within(part))
            .sum()
    }
}

impl Ledger {
    pub(crate) fn measure_steps(&mut self, trace: &Trace, markers: &Steps) {
        let mut hulls = self.work.ids().fold(
            |hulls: &mut FastIndexMap<(ProcessorId, StepId), Span>, id| {
                let work = self.work.get(id);
                if let Some(step) = work.step.filter(|_| work.is_on_timeline()) {
                    let hull = hulls.entry((work.processor, step)).or_insert(work.span);
                    *hull = hull.hull(work.span);
                }
            },
        );
        hulls.sort_unstable_keys();
        let first = hulls.keys().map(|&(_, step)| step).min();
        let lead_in = first.and_then(|step| self.start_of_lead_in(trace, markers, step));
        for ((processor, step), hull) in hulls {
            let Processor {
                steps, first_work, ..
            } = &mut self.processors[processor];
            let start = match steps.last() {
                Some((_, previous)) => previous.end,
                None => {
                    *first_work = hull.start;
                    let marker = lead_in
                        .filter(|_| first == Some(step))
                        .or(markers.marked_start(step));
                    marker.map_or(hull.start, |marker| marker.min(hull.start))
                }
            };
            steps.push((
                step,
                Span {
                    start,
                    end: hull.end.max(start),
                },
            ));
        }
    }

    /// The first marker, if the steps before `first` only waited. Work that was lost or not recorded is no wait.
    fn start_of_lead_in(&self, trace: &Trace, markers: &Steps, first: StepId) -> Option<i64> {
        let lead_in = markers.marked_start(StepId::from_index(0))?..markers.marked_start(first)?;
        if lead_in.is_empty() {
            return None;
        }
        let is_launch = Tag::Launch.among(trace);
        let products: FxHashSet<_> = self
            .prices
            .iter()
            .filter(|price| price.family.is_product())
            .map(|price| price.name)
            .collect();
        let launches = trace
            .events
            .launches
            .any(|call| is_launch[call.name] && lead_in.contains(&call.span.start));
        let multiplies = || {
            trace
                .events
                .ops
                .any(|op| lead_in.contains(&op.span.start) && products.contains(&op.name))
        };
        (!launches && !multiplies()).then_some(lead_in.start)
    }

    pub(crate) fn measure_timelines(&mut self) {
        let work = &self.work;
        self.buckets = work.ids().fold(|buckets: &mut [(usize, i64); _], id| {
            let (count, time) = &mut buckets[work.get(id).bucket as usize];
            (*count, *time) = (*count + 1, *time + work.get(id).span.length());
        });
        let key = |id| {
            let work = work.get(id);
            work.is_on_timeline()
                .then(|| (work.processor.index() as u32, work.span.start))
        };
        self.work_in_time = in_order(work.ids(), key, |tied| {
            tied.sort_by_key(|entry| (work.get(entry.id).span, work.get(entry.id).launched))
        });
        let order = &self.work_in_time;
        let mut rest = self.work_in_time.ids();
        let [communicates, transfers] =
            [Bucket::Communication, Bucket::Transfer].map(|bucket| self.count_in(bucket) > 0);
        for (index, processor) in self.processors.iter_mut().enumerate() {
            (processor.work, rest) =
                rest.partition(|place| work.get(order.get(place)).processor.index() == index);
            let places = processor.work;
            let without = |left_out: &[Bucket]| {
                Arc::new(Intervals::of_ordered(places, |place| {
                    let work = work.get(order.get(place));
                    (!left_out.contains(&work.bucket)).then_some(work.span)
                }))
            };
            processor.busy = without(&[]);
            processor.compute_or_communication = if transfers {
                without(&[Bucket::Transfer])
            } else {
                Arc::clone(&processor.busy)
            };
            processor.compute = if communicates {
                without(&[Bucket::Communication, Bucket::Transfer])
            } else {
                Arc::clone(&processor.compute_or_communication)
            };
            // A step includes the wait for its first work.
            let waits = processor.steps.iter().map(|&(_, span)| span);
            processor.window = processor
                .busy
                .hull()
                .map(|hull| waits.fold(hull, Span::hull));
        }
    }

    /// The processor that the headline figures describe.
    pub fn busiest(&self) -> Option<ProcessorId> {
        let busy =
            |processor: &Processor| processor.window.map(|window| processor.busy.within(window));
        self.processors
            .entries()
            .rev()
            .max_by_key(|(_, processor)| busy(processor))
            .map(|(id, _)| id)
    }

    pub fn device(&self) -> Option<&Device> {
        self.processors[self.busiest()?].device.as_ref().ok()
    }
}
