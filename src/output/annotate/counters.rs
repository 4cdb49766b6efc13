//! Counter tracks of the achieved TFLOP/s and GB/s, one pair for each GPU.
//!
//! Each piece of work is taken to run at an even rate, and the rates of overlapping work add up.
//! Work without a known cost counts as nothing. A track gets a sample wherever its value changes:
//!
//! ```text
//! time       0    10    20    30
//! kernel A   |-- 4 GB/s -|
//! kernel B         |-- 1 GB/s -|
//! samples    4     5     1     0
//! ```
//!
//! A long trace would get too many samples for a viewer. Its tracks show means over intervals of
//! about equal length instead.

use super::fields::rounded;
use crate::read::kineto::rewrite::{CounterSample, ProcessId};
use crate::run::{Bucket, Processor, Share, View};
use crate::trace::{Span, ThreadId, WorkId};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Past this many changes, a track shows means over intervals, so that viewers stay quick.
const MAX_SAMPLES: usize = 20_000;

const TRACKS: [&str; 2] = ["TFLOP/s", "GB/s"];

/// A number for each of the [`TRACKS`].
type PerTrack = [f64; TRACKS.len()];

/// The samples of all runs in a file.
///
/// This function starts no parallel work, so other threads of the pool can safely wait for it.
pub(super) fn counter_samples(views: &[Option<View>]) -> Vec<CounterSample> {
    let mut samples = Vec::new();
    for view in views.iter().flatten() {
        if !view.times_measure_real_work() {
            continue;
        }
        for processor in view.processors().iter() {
            samples.append(&mut processor_samples(view, processor));
        }
    }
    samples
}

fn processor_samples(view: &View, processor: &Processor) -> Vec<CounterSample> {
    let mut spans = costed_work(view, processor).map(|(_, span)| span);
    let Some(mut whole_span) = spans.next() else {
        return Vec::new();
    };
    let mut work_count = 1;
    for span in spans {
        whole_span = whole_span.hull(span);
        work_count += 1;
    }
    // Each piece of work changes the rates twice: at its start, and at its end.
    let interval = if 2 * work_count > MAX_SAMPLES {
        whole_span.length() / MAX_SAMPLES as i64
    } else {
        0
    };

    let mut sampler = Sampler::new(process_id(view, processor), whole_span, interval);
    for (id, span) in costed_work(view, processor) {
        sampler.add_work(span, rates(view, id).unwrap_or_default());
    }
    sampler.finish()
}

/// The process under which a processor's tracks are drawn: its GPU's, or else the host's.
pub(super) fn process_id(view: &View, processor: &Processor) -> ProcessId {
    let symbols = &view.trace.symbols;
    let host_thread = view.first_operator().map(|op| op.thread);
    let thread = gpu_thread(view, processor).or(host_thread);
    ProcessId::of(thread.map(|thread| symbols.threads[thread].0), symbols)
}

/// One of the rows that a GPU is drawn in. `None` for a CPU.
fn gpu_thread(view: &View, processor: &Processor) -> Option<ThreadId> {
    processor.gpu?;
    let first_event = view.work_at(processor.work.iter().next()?);
    Some(view.trace.events.gpu.get(first_event).thread)
}

/// The processor's work that has both a cost and a length, in order of time.
fn costed_work(view: &View, processor: &Processor) -> impl Iterator<Item = (WorkId, Span)> {
    processor.work.iter().filter_map(|position| {
        let id = view.work_at(position);
        let work = view.work(id);
        if work.bucket != Bucket::Modeled || work.span.length() <= 0 {
            return None;
        }
        // The file keeps the GPU's times as they were recorded.
        Some((id, work.span.shifted(view.gpu_clock_offset)))
    })
}

/// The TFLOP/s and GB/s of one piece of work.
fn rates(view: &View, id: WorkId) -> Option<PerTrack> {
    let work = view.work(id);
    let call = &view.call(work.call?);
    let (share, time) = if view.on_gpu() {
        (view.share(call, id), work.span.length())
    } else {
        // On a CPU, every part of an operator's own time runs at the rate of the whole call.
        (Share::whole(view.cost(call)?), call.time)
    };
    // A FLOP per nanosecond is a GFLOP/s, and a byte per nanosecond is a GB/s.
    let gflop_s = share.flops as f64 / time as f64;
    let gb_s = share.bytes as f64 / time as f64;
    Some([gflop_s / 1e3, gb_s])
}

/// Work that has started and not yet ended. The greatest is the one that ends first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunningWork {
    end: Reverse<i64>,
    /// The bits of its rates, since floats have no total order.
    rate_bits: [u64; TRACKS.len()],
}

/// Sweeps over one processor's work in order of time, and collects the samples of its tracks.
struct Sampler {
    process: ProcessId,
    /// When the last work ends.
    end: i64,
    /// Every sample but the last stands for more nanoseconds than this.
    interval: i64,

    /// The time that the sweep has reached.
    now: i64,
    running: BinaryHeap<RunningWork>,
    /// The sum of the rates of the running work.
    rates: PerTrack,
    /// The start of the time that no sample covers yet.
    unsampled_since: i64,
    /// The rates, summed over every nanosecond of the time that no sample covers yet.
    unsampled_work: PerTrack,

    /// The value of each track's latest sample.
    shown: [Option<f64>; TRACKS.len()],
    samples: Vec<CounterSample>,
}

impl Sampler {
    /// `whole_span` covers all the work that will be added.
    fn new(process: ProcessId, whole_span: Span, interval: i64) -> Self {
        Self {
            process,
            end: whole_span.end,
            interval,
            now: whole_span.start,
            running: BinaryHeap::new(),
            rates: PerTrack::default(),
            unsampled_since: whole_span.start,
            unsampled_work: PerTrack::default(),
            shown: [None; TRACKS.len()],
            samples: Vec::new(),
        }
    }

    /// Work must be added in the order of its starts.
    fn add_work(&mut self, span: Span, rates: PerTrack) {
        self.end_work_until(span.start);
        self.advance_to(span.start);
        self.running.push(RunningWork {
            end: Reverse(span.end),
            rate_bits: rates.map(f64::to_bits),
        });
        for (sum, rate) in self.rates.iter_mut().zip(rates) {
            *sum += rate;
        }
    }

    fn finish(mut self) -> Vec<CounterSample> {
        self.end_work_until(self.end);
        self.show(self.end, PerTrack::default());
        self.samples
    }

    /// Ends the running work that is over by `time`, the earliest first.
    fn end_work_until(&mut self, time: i64) {
        while let Some(&RunningWork {
            end: Reverse(end),
            rate_bits,
        }) = self.running.peek()
            && end <= time
        {
            self.advance_to(end);
            self.running.pop();
            for (sum, bits) in self.rates.iter_mut().zip(rate_bits) {
                *sum -= f64::from_bits(bits);
            }
            // Starting afresh whenever nothing runs keeps rounding errors from piling up.
            if self.running.is_empty() {
                self.rates = PerTrack::default();
            }
        }
    }

    /// Moves on at the present rates, and shows their mean if enough time has passed for a sample.
    fn advance_to(&mut self, time: i64) {
        let elapsed = (time - self.now) as f64;
        for (work, rate) in self.unsampled_work.iter_mut().zip(self.rates) {
            *work += rate * elapsed;
        }
        self.now = time;

        let unsampled_time = time - self.unsampled_since;
        let is_remainder = time == self.end && unsampled_time > 0;
        if unsampled_time > self.interval || is_remainder {
            let means = self.unsampled_work.map(|work| work / unsampled_time as f64);
            self.show(self.unsampled_since, means);
            self.unsampled_since = time;
            self.unsampled_work = PerTrack::default();
        }
    }

    /// Adds a sample to each track whose value changes.
    fn show(&mut self, time: i64, values: PerTrack) {
        for (index, track) in TRACKS.into_iter().enumerate() {
            // Rounding errors can leave a sum slightly below zero.
            let value = rounded(values[index].max(0.0));
            if self.shown[index] == Some(value) {
                continue;
            }
            self.shown[index] = Some(value);
            self.samples.push(CounterSample {
                process: self.process.clone(),
                track,
                time,
                value,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Symbols;

    /// The times and GB/s of the samples for the example at the top of the file.
    fn bandwidth_samples(interval: i64) -> Vec<(i64, f64)> {
        let process = ProcessId::of(None, &Symbols::default());
        let mut sampler = Sampler::new(process, Span { start: 0, end: 30 }, interval);
        sampler.add_work(Span { start: 0, end: 20 }, [0.0, 4.0]);
        sampler.add_work(Span { start: 10, end: 30 }, [0.0, 1.0]);
        sampler
            .finish()
            .iter()
            .filter(|sample| sample.track == "GB/s")
            .map(|sample| (sample.time, sample.value))
            .collect()
    }

    #[test]
    fn the_rates_of_overlapping_work_add_up() {
        let want = [(0, 4.0), (10, 5.0), (20, 1.0), (30, 0.0)];
        assert_eq!(bandwidth_samples(0), want);
    }

    #[test]
    fn changes_within_an_interval_become_their_mean() {
        let want = [(0, (4.0 + 5.0) / 2.0), (20, 1.0), (30, 0.0)];
        assert_eq!(bandwidth_samples(15), want);
    }
}
