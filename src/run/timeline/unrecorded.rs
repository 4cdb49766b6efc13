//! Finds unrecorded time: time in which a GPU shows none of the run's work, and yet was not idle.
//!
//! An idle GPU starts a kernel within microseconds of its launch, and lets a synchronising call
//! return at once. So in a long gap with a kernel already queued, or with the host blocked on the
//! GPU, the GPU was doing something that the trace does not show. To call that time idle would
//! blame the host for it.
//!
//! ```text
//! ms     0     1          3                                9
//! host                 launch B
//! GPU    [  A  ]                                           [  B  ]
//!              |   idle   |           unrecorded           |
//! ```
//!
//! The launch of B returns at 3 ms, so 6 ms of the 8 ms gap are unrecorded. Time that the trace
//! explains is taken out again: work on another GPU, work from before the recording, and the
//! driver's and the profiler's stalls.
//!
//! One such gap is an accident of the recording. But if queued work is left waiting again and again,
//! and no record is lost, the GPU is really *stalled*, and the run takes that long.

use super::processor::{Processor, ProcessorId, UnrecordedTime};
use crate::link::{Links, LostRecords};
use crate::names::Tag;
use crate::parallel::concatenated;
use crate::run::{Bucket, Ledger};
use crate::trace::{Id, Ids, Intervals, LaunchId, Lookup, Span, Trace};
use std::cell::OnceCell;
use std::sync::Arc;

/// Unrecorded time is longer than this. A shorter gap is idle time, whatever was queued.
const MIN_UNRECORDED_NS: i64 = 1_000_000;
/// Work that starts within this time of a gap's end ends the gap too. Work that starts later was
/// waiting for something else.
const MAX_START_SPREAD_NS: i64 = 100_000;
/// From this many gaps with queued work on, the GPU is stalled.
const MIN_HOLES_OF_STALL: usize = 3;
/// The size of a copy is capped here, so that adding a time to it cannot overflow.
const MAX_COPY_BYTES: u64 = 1 << 60;

impl Ledger {
    /// Fills in each GPU's unrecorded time. The timelines must have been measured.
    pub(crate) fn find_unrecorded_time(&mut self, trace: &Trace, links: &Links) {
        if !self.on_gpu {
            return;
        }
        let finder = Finder {
            ledger: self,
            trace,
            links,
            long_calls: OnceCell::new(),
        };
        let found: Vec<UnrecordedTime> = (0..self.processors.len())
            .map(|index| finder.unrecorded_time(ProcessorId::from_index(index)))
            .collect();
        for (processor, unrecorded) in self.processors.iter_mut().zip(found) {
            processor.unrecorded_time = unrecorded;
        }
    }
}

/// A gap in a GPU's work that is long enough to hold unrecorded time.
#[derive(Clone, Copy)]
struct LongGap {
    span: Span,
    /// The position, in [`Ledger::work_in_time`], of the work that ends the gap.
    next_work: u32,
}

struct Finder<'a> {
    ledger: &'a Ledger,
    trace: &'a Trace,
    links: &'a Links,
    /// These take a sweep over all calls, so they are only collected once a long gap is found.
    long_calls: OnceCell<LongCalls>,
}

impl Finder<'_> {
    fn unrecorded_time(&self, id: ProcessorId) -> UnrecordedTime {
        let processor = &self.ledger.processors[id];
        let earlier_work = self.work_from_before_recording(id);

        let mut unrecorded = Vec::new();
        let mut stalled = Vec::new();
        for gap in self.long_gaps(processor) {
            let not_idle = self.parts_that_are_not_idle(gap, processor);
            let gaps = self.unexplained_parts(not_idle, &earlier_work);
            let queued_since = self.queued_since(gap, processor);
            if queued_since.is_some_and(|time| gap.span.end - time > MIN_UNRECORDED_NS) {
                stalled.extend(gaps);
            } else {
                unrecorded.extend(gaps);
            }
        }
        if stalled.len() < MIN_HOLES_OF_STALL
            || !LostRecords::new(self.trace, self.links).steps.is_empty()
        {
            unrecorded.append(&mut stalled);
        }

        let mut left_out = unrecorded.clone();
        for span in earlier_work.iter() {
            left_out.extend(processor.busy.gaps_in(span));
        }
        UnrecordedTime {
            unrecorded: Arc::new(Intervals::union(unrecorded)),
            left_out: Arc::new(Intervals::union(left_out)),
            stalled: Arc::new(Intervals::union(stalled)),
        }
    }

    /// When the processor ran work that was launched before the recording began.
    fn work_from_before_recording(&self, processor: ProcessorId) -> Intervals {
        let all_work = &self.ledger.work;
        Intervals::union(all_work.ids().select(|id| {
            let work = all_work.get(id);
            let is_wanted = work.bucket == Bucket::BeforeRecording && work.processor == processor;
            is_wanted.then_some(work.span)
        }))
    }

    /// The processor's long gaps, in order. Pieces of its work are searched on all threads.
    fn long_gaps(&self, processor: &Processor) -> Vec<LongGap> {
        let ledger = self.ledger;
        let window_start = processor.window.map_or(i64::MAX, |window| window.start);
        // Each piece comes with the latest end of any work in the pieces before it.
        let pieces = processor
            .work
            .pieces_with_reach(|position| Some(ledger.timeline_work(position).span.end));
        concatenated(&pieces, |(piece, earlier_end): (Ids<u32>, i64)| {
            let mut gaps = Vec::new();
            let mut busy_until = earlier_end.max(window_start);
            for position in piece.iter() {
                let work = ledger.timeline_work(position).span;
                if work.start.saturating_sub(busy_until) > MIN_UNRECORDED_NS {
                    gaps.push(LongGap {
                        span: Span {
                            start: busy_until,
                            end: work.start,
                        },
                        next_work: position,
                    });
                }
                busy_until = busy_until.max(work.end);
            }
            gaps
        })
    }

    /// The parts of a gap in which work was queued, or the host was blocked on the GPU.
    fn parts_that_are_not_idle(&self, gap: LongGap, processor: &Processor) -> Intervals {
        let mut parts = Vec::new();
        if let Some(start) = self.queued_since(gap, processor) {
            let queued = Span {
                start,
                end: gap.span.end,
            };
            parts.push(queued.clipped(gap.span));
        }
        parts.extend(self.long_calls().blocked.parts_in(gap.span));
        Intervals::union(parts)
    }

    /// The long parts of `not_idle` that nothing in the trace explains.
    fn unexplained_parts(&self, not_idle: Intervals, earlier_work: &Intervals) -> Vec<Span> {
        // Another GPU's work may be what the host, or this GPU, waits for.
        let busy_times = self.ledger.processors.iter().map(|other| &*other.busy);
        let explanations = busy_times.chain([earlier_work, &self.long_calls().stalling]);

        let mut parts: Vec<Span> = not_idle.iter().collect();
        for explained in explanations {
            parts = parts
                .into_iter()
                .flat_map(|part| explained.gaps_in(part))
                .collect();
        }
        parts.retain(|part| part.length() > MIN_UNRECORDED_NS);
        parts
    }

    /// Since when some of the work that ends the gap has been queued. Work is queued once its
    /// launch call has returned.
    fn queued_since(&self, gap: LongGap, processor: &Processor) -> Option<i64> {
        // A launch that was slow itself loaded its kernel's code, which delays the kernel too.
        let first_launch = self.launch_at(gap.next_work);
        if first_launch.is_some_and(|call| call.length() > MIN_UNRECORDED_NS) {
            return None;
        }
        Ids::<u32>::new(gap.next_work as usize..processor.work.end)
            .iter()
            .take_while(|&position| {
                self.ledger.timeline_work(position).span.start - gap.span.end < MAX_START_SPREAD_NS
            })
            .filter_map(|position| self.launch_at(position))
            .map(|call| call.end)
            .min()
    }

    /// The span of the call that launched the work at a position of [`Ledger::work_in_time`].
    fn launch_at(&self, position: u32) -> Option<Span> {
        let work = self.ledger.work_in_time.get(position);
        let launch = self.links.gpu.get(work).launch?;
        Some(self.trace.events.launches.get(launch).span)
    }

    fn long_calls(&self) -> &LongCalls {
        self.long_calls
            .get_or_init(|| LongCalls::new(self.trace, self.links))
    }
}

/// When the host was in long calls that bear on a gap.
struct LongCalls {
    /// The host was blocked on the GPU, which therefore had something to do.
    blocked: Intervals,
    /// The driver loaded code or allocated, or the profiler did its own work. These stall the GPU
    /// too, and so explain a gap.
    stalling: Intervals,
}

impl LongCalls {
    fn new(trace: &Trace, links: &Links) -> Self {
        let launches = &trace.events.launches;
        let is_sync = Tag::SyncCall.among(trace);
        let is_copy = Tag::BlockingCopy.among(trace);
        let stalls_gpu =
            trace.by_name(|name| Tag::DriverAllocation.fits(name) || Tag::CodeLoading.fits(name));
        let copy_sizes = bytes_by_launch(trace, links);
        let long_calls = launches
            .ids()
            .select(|id| (launches.get(id).span.length() > MIN_UNRECORDED_NS).then_some(id));

        let mut blocked = Vec::new();
        let mut stalling = Vec::new();
        for id in long_calls {
            let call = launches.get(id);
            // The host stages a pageable copy itself, at about a byte a nanosecond or better. Such
            // a call can be long without any wait for the GPU.
            let staging_time = if is_copy[call.name] {
                copy_sizes
                    .first(id)
                    .map_or(0, |bytes| bytes.min(MAX_COPY_BYTES) as i64)
            } else {
                0
            };
            if is_sync[call.name] && call.span.length() > staging_time + MIN_UNRECORDED_NS {
                blocked.push(call.span);
            }
            if stalls_gpu[call.name] {
                stalling.push(call.span);
            }
        }
        stalling.extend(trace.events.overheads.iter().map(|record| record.span));
        Self {
            blocked: Intervals::union(blocked),
            stalling: Intervals::union(stalling),
        }
    }
}

/// The sizes of the GPU events that record one, by the calls that launched them.
fn bytes_by_launch(trace: &Trace, links: &Links) -> Lookup<LaunchId, u64> {
    Lookup::new(links.gpu.ids().select(|event| {
        let launch = links.gpu.get(event).launch?;
        let bytes = trace.events.gpu.get(event).bytes?;
        Some((launch, bytes.get()))
    }))
}
