//! Time in which a GPU shows none of the run's work, and yet was not idle.

use crate::link::Links;
use crate::names::Tag;
use crate::parallel::concatenated;
use crate::run::{Bucket, Ledger, ProcessorId};
use crate::trace::{Ids, Intervals, LaunchId, Lookup, Span, Trace};
use std::sync::Arc;

/// A shorter gap is idle time, whatever was queued.
const LEAST_HOLE_NS: i64 = 1_000_000;
/// Work that starts this soon after a gap ends it too. What starts later was waiting for something else.
const SAME_START_NS: i64 = 100_000;

/// Neither meets the processor's own work.
#[derive(Clone, Default)]
pub(crate) struct UnrecordedTime {
    /// Work was queued, or the host was blocked on the GPU, and nothing in the trace says why.
    pub unrecorded: Arc<Intervals>,
    /// That, and the time in which only work from before the recording ran. Spans leave it out.
    pub left_out: Arc<Intervals>,
}

/// When the host was in calls that bear on a hole.
struct Host {
    blocked: Intervals,
    /// Loading code and allocating stall the GPU too.
    stalling: Intervals,
}

impl Host {
    fn new(trace: &Trace, links: &Links) -> Self {
        let launches = &trace.events.launches;
        let [syncs, copies] = [Tag::SyncCall, Tag::BlockingCopy].map(|tag| tag.among(trace));
        let stalls = trace.by_name(|name| {
            [Tag::DriverAllocation, Tag::CodeLoading]
                .iter()
                .any(|tag| tag.fits(name))
        });
        // A pageable copy is staged by the host, at about a byte a nanosecond or better.
        let sizes = Lookup::new(links.gpu.ids().select(|event| {
            links
                .gpu
                .get(event)
                .launch
                .zip(trace.events.gpu.get(event).bytes)
        }));
        let staged = |id: LaunchId| {
            sizes
                .first(id)
                .map_or(0, |bytes| bytes.get().min(1 << 60) as i64)
        };
        let is_long = |id: &LaunchId| launches.get(*id).span.length() > LEAST_HOLE_NS;
        let long: Vec<LaunchId> = launches.ids().select(|id| Some(id).filter(is_long));
        let blocks = |&id: &LaunchId| {
            let call = launches.get(id);
            syncs[call.name]
                && (!copies[call.name] || call.span.length() > staged(id) + LEAST_HOLE_NS)
        };
        let spans = |is_wanted: &dyn Fn(&LaunchId) -> bool| {
            long.iter()
                .filter(|id| is_wanted(id))
                .map(|&id| launches.get(id).span)
                .collect::<Vec<_>>()
        };
        let mut stalling = spans(&|&id| stalls[launches.get(id).name]);
        stalling.extend(trace.events.overheads.iter().map(|record| record.span));
        Self {
            blocked: Intervals::union(spans(&blocks)),
            stalling: Intervals::union(stalling),
        }
    }
}

impl Ledger {
    /// Once the timelines are measured.
    pub(crate) fn find_holes(&mut self, trace: &Trace, links: &Links) {
        if !self.on_gpu {
            return;
        }
        let host = std::cell::LazyCell::new(|| Host::new(trace, links));
        let found: Vec<UnrecordedTime> = self
            .processors
            .entries()
            .map(|(id, _)| self.holes_of(id, trace, links, &|| &host))
            .collect();
        self.processors
            .iter_mut()
            .zip(found)
            .for_each(|(processor, holes)| processor.holes = holes);
    }

    fn holes_of<'a>(
        &self,
        id: ProcessorId,
        trace: &Trace,
        links: &Links,
        host: &dyn Fn() -> &'a Host,
    ) -> UnrecordedTime {
        let processor = &self.processors[id];
        let earlier = Intervals::union(self.work.ids().select(|work| {
            let work = self.work.get(work);
            (work.bucket == Bucket::BeforeRecording && work.processor == id).then_some(work.span)
        }));
        let mut unrecorded = Vec::new();
        for (gap, next) in self.long_gaps(id) {
            let queued = self.first_queued(trace, links, next, processor.work.end);
            let mut parts = Vec::from_iter(queued.map(|start| {
                Span {
                    start,
                    end: gap.end,
                }
                .clipped(gap)
            }));
            parts.extend(host().blocked.parts_in(gap));
            let mut parts: Vec<Span> = Intervals::union(parts).iter().collect();
            // Another GPU's work may be what the host, or this GPU, waits for.
            let others = self.processors.iter().map(|other| &*other.busy);
            for explained in others.chain([&earlier, &host().stalling]) {
                parts = parts
                    .into_iter()
                    .flat_map(|part| explained.gaps_in(part))
                    .collect();
            }
            unrecorded.extend(
                parts
                    .into_iter()
                    .filter(|part| part.length() > LEAST_HOLE_NS),
            );
        }
        let only_earlier = earlier.iter().flat_map(|span| processor.busy.gaps_in(span));
        let left_out = Intervals::union(only_earlier.chain(unrecorded.iter().copied()).collect());
        UnrecordedTime {
            unrecorded: Arc::new(Intervals::union(unrecorded)),
            left_out: Arc::new(left_out),
        }
    }

    /// Each with the place of the work that ends it.
    fn long_gaps(&self, id: ProcessorId) -> Vec<(Span, u32)> {
        let processor = &self.processors[id];
        let span = |place| self.work.get(self.work_in_time.get(place)).span;
        let start = processor.window.map_or(i64::MAX, |window| window.start);
        concatenated(
            &processor
                .work
                .pieces_with_reach(|place| Some(span(place).end)),
            |(piece, reach): (Ids<u32>, i64)| {
                let mut busy_until = reach.max(start);
                let gap_before = |place| {
                    let gap = Span {
                        start: busy_until,
                        end: span(place).start,
                    };
                    busy_until = busy_until.max(span(place).end);
                    (gap.end.saturating_sub(gap.start) > LEAST_HOLE_NS).then_some((gap, place))
                };
                piece.iter().filter_map(gap_before).collect()
            },
        )
    }

    /// A launch that was slow itself loaded its kernel's code, which delays the kernel too.
    fn first_queued(&self, trace: &Trace, links: &Links, next: u32, end: usize) -> Option<i64> {
        let launch = |place| {
            links
                .gpu
                .get(self.work_in_time.get(place))
                .launch
                .map(|id| trace.events.launches.get(id).span)
        };
        if launch(next).is_some_and(|call| call.length() > LEAST_HOLE_NS) {
            return None;
        }
        let start = |place| self.work.get(self.work_in_time.get(place)).span.start;
        let ahead = Ids::<u32>::new(next as usize..end)
            .iter()
            .take_while(|&place| start(place) - start(next) < SAME_START_NS);
        ahead.filter_map(launch).map(|call| call.end).min()
    }
}
