//! When each processor was busy, and with what.
//!
//! Streams overlap, so busy time is a union of intervals and not a sum. A processor keeps three
//! unions, each of which contains the one before. Their differences are the *exposed* communication
//! and transfers, which no computing hides.
//!
//! ```text
//! kernels                    [======]
//! collectives                     [======]
//! transfers                            [======]
//!
//! compute                    [------]
//! compute_or_communication   [-----------]
//! busy                       [----------------]
//! ```

use super::processor::{Processor, ProcessorId};
use crate::device::Device;
use crate::run::{Bucket, Ledger, Work};
use crate::trace::{Id, Ids, Intervals, Span, in_order};
use std::sync::Arc;

impl Ledger {
    /// Totals the buckets, sorts the work by time, and fills in each processor's busy time and
    /// window. The steps must have been measured.
    pub(crate) fn measure_timelines(&mut self) {
        self.total_buckets();
        self.sort_work_by_time();

        let mut remaining = self.work_in_time.ids();
        for index in 0..self.processors.len() {
            let id = ProcessorId::from_index(index);
            let (positions, later) =
                remaining.partition(|position| self.timeline_work(position).processor == id);
            self.measure_busy_time(id, positions);
            remaining = later;
        }
    }

    /// The processor that is busy for longest, or the first such in a tie. The headline figures
    /// describe it.
    pub fn busiest(&self) -> Option<ProcessorId> {
        self.processors
            .entries()
            .rev()
            .max_by_key(|(_, processor)| busy_time(processor))
            .map(|(id, _)| id)
    }

    /// The device of the busiest processor, if it is known. [`Processor::device`] keeps the reason
    /// why it is not.
    pub fn device(&self) -> Option<&Device> {
        self.processors[self.busiest()?].device.as_ref().ok()
    }

    /// The work at a position of [`Ledger::work_in_time`].
    #[inline]
    pub(crate) fn timeline_work(&self, position: u32) -> Work {
        self.work.get(self.work_in_time.get(position))
    }

    /// Counts the work in each bucket, and adds up its time.
    fn total_buckets(&mut self) {
        self.buckets = self.work.ids().fold(|buckets: &mut [(usize, i64); _], id| {
            let work = self.work.get(id);
            let (count, time) = &mut buckets[work.bucket as usize];
            *count += 1;
            *time += work.span.length();
        });
    }

    /// Orders the work on the timeline by processor, and then by start.
    fn sort_work_by_time(&mut self) {
        let all_work = &self.work;
        self.work_in_time = in_order(
            all_work.ids(),
            |id| {
                let work = all_work.get(id);
                let key = (work.processor.index() as u32, work.span.start);
                work.is_on_timeline().then_some(key)
            },
            |tied| {
                tied.sort_by_key(|entry| {
                    let work = all_work.get(entry.id);
                    (work.span, work.launched)
                })
            },
        );
    }

    /// Fills in the timeline of the processor whose work is at `positions`.
    fn measure_busy_time(&mut self, id: ProcessorId, positions: Ids<u32>) {
        // Where a run has no transfers or no collectives, two of the unions are equal and shared.
        let busy = self.time_in_work(positions, &[]);
        let compute_or_communication = if self.count_in(Bucket::Transfer) > 0 {
            self.time_in_work(positions, &[Bucket::Transfer])
        } else {
            Arc::clone(&busy)
        };
        let compute = if self.count_in(Bucket::Communication) > 0 {
            self.time_in_work(positions, &[Bucket::Communication, Bucket::Transfer])
        } else {
            Arc::clone(&compute_or_communication)
        };

        let processor = &mut self.processors[id];
        // A step includes the wait for its first work, so the window covers the steps too.
        let step_spans = processor.steps.iter().map(|&(_, span)| span);
        processor.window = busy.hull().map(|hull| step_spans.fold(hull, Span::hull));
        processor.work = positions;
        processor.busy = busy;
        processor.compute_or_communication = compute_or_communication;
        processor.compute = compute;
    }

    /// When the work at `positions` ran, without the work in the `excluded` buckets.
    fn time_in_work(&self, positions: Ids<u32>, excluded: &[Bucket]) -> Arc<Intervals> {
        Arc::new(Intervals::of_ordered(positions, |position| {
            let work = self.timeline_work(position);
            if excluded.contains(&work.bucket) {
                return None;
            }
            Some(work.span)
        }))
    }
}

/// The busy time inside the processor's window, or `None` if it has no work.
fn busy_time(processor: &Processor) -> Option<i64> {
    Some(processor.busy.within(processor.window?))
}
