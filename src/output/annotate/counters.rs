//! Counter tracks of achieved TFLOP/s and GB/s, one pair for each GPU.

use super::fields::rounded;
use crate::run::{Bucket, Processor, Share, View};
use crate::trace::{Span, ThreadId, WorkId};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::sync::Arc;

/// Past this many changes, a track shows means over equal stretches, so that viewers stay quick.
const MAX_SAMPLES: usize = 20_000;
const TRACKS: [&str; 2] = ["TFLOP/s", "GB/s"];

pub(super) struct Sample {
    time: i64,
    /// As JSON.
    pid: Arc<str>,
    track: usize,
    value: f64,
}

/// A time, the change in how much work is running, and in each rate.
type Change = (i64, i64, [f64; 2]);

/// It starts no parallel work, so other threads can safely wait for it.
pub(super) fn samples(view: &View) -> Vec<Sample> {
    let mut samples = Vec::new();
    for processor in view.processors().iter().filter(|_| view.times_are_work()) {
        let spans = costed_work(view, processor).map(|(_, span)| (1, span));
        if let Some((count, hull)) = spans.reduce(|all, one| (all.0 + one.0, all.1.hull(one.1))) {
            let shortest = if 2 * count > MAX_SAMPLES {
                hull.length() / MAX_SAMPLES as i64
            } else {
                0
            };
            let thread = gpu_thread(view, processor).or(view.first_operator().map(|op| op.thread));
            let pid = thread
                .and_then(|thread| process_id(view, thread))
                .unwrap_or_else(|| "0".to_owned());
            track_samples(
                changes(view, processor),
                hull,
                shortest,
                pid.into(),
                &mut samples,
            );
        }
    }
    samples
}

/// One of the rows that a GPU is drawn in.
fn gpu_thread(view: &View, processor: &Processor) -> Option<ThreadId> {
    processor.gpu?;
    Some(
        view.trace
            .events
            .gpu
            .get(view.work_at(processor.work.iter().next()?))
            .thread,
    )
}

/// As the trace writes it: to a viewer, `"7"` and `7` can be two processes.
fn process_id(view: &View, thread: ThreadId) -> Option<String> {
    let (process, _) = view.trace.symbols.threads[thread];
    match view.trace.symbols.process_texts.get(&process) {
        Some(text) => serde_json::to_string(text).ok(),
        None => process.as_number().map(|number| number.to_string()),
    }
}

/// In order of time.
fn costed_work(view: &View, processor: &Processor) -> impl Iterator<Item = (WorkId, Span)> {
    processor.work.iter().filter_map(|place| {
        let id = view.work_at(place);
        let work = view.work(id);
        (work.bucket == Bucket::Modeled && work.span.length() > 0).then_some((id, work.span))
    })
}

fn rates(view: &View, id: WorkId) -> Option<[f64; 2]> {
    let work = view.work(id);
    let call = &view.call(work.call?);
    let (share, time) = match view.on_gpu() {
        true => (view.share(call, id), work.span.length()),
        false => (Share::whole(view.cost(call)?), call.time),
    };
    Some([
        share.flops as f64 / time as f64 / 1e3,
        share.bytes as f64 / time as f64,
    ])
}

/// In order of time.
fn changes(view: &View, processor: &Processor) -> impl Iterator<Item = Change> {
    let mut ahead = costed_work(view, processor).peekable();
    let mut running: BinaryHeap<(Reverse<i64>, [u64; 2])> = BinaryHeap::new();
    std::iter::from_fn(move || {
        let next_end = running.peek().map_or(i64::MAX, |&(Reverse(end), _)| end);
        let Some((id, span)) = ahead.next_if(|(_, span)| span.start < next_end) else {
            return running
                .pop()
                .map(|(Reverse(end), rates)| (end, -1, rates.map(|bits| -f64::from_bits(bits))));
        };
        let rates = rates(view, id).unwrap_or_default();
        running.push((Reverse(span.end), rates.map(f64::to_bits)));
        Some((span.start, 1, rates))
    })
}

/// No sample stands for `shortest` or less, but the last.
fn track_samples(
    changes: impl Iterator<Item = Change>,
    hull: Span,
    shortest: i64,
    pid: Arc<str>,
    samples: &mut Vec<Sample>,
) {
    let Span {
        start: first,
        end: last,
    } = hull;
    let mut shown = [f64::NAN; 2];
    let mut show = |time: i64, values: [f64; 2]| {
        for (track, value) in values
            .map(|value| rounded(value.max(0.0)))
            .into_iter()
            .enumerate()
        {
            if std::mem::replace(&mut shown[track], value) != value {
                samples.push(Sample {
                    time,
                    pid: Arc::clone(&pid),
                    track,
                    value,
                });
            }
        }
    };
    let mut since = first;
    let mut previous = first;
    let mut running = 0;
    let mut rates = [0.0; 2];
    let mut done = [0.0; 2];
    for (time, count, change) in changes {
        done = [0, 1].map(|track| done[track] + rates[track] * (time - previous) as f64);
        if time - since > shortest || (time == last && time > since) {
            show(since, done.map(|work| work / (time - since) as f64));
            (since, done) = (time, [0.0; 2]);
        }
        (previous, running) = (time, running + count);
        // Starting afresh whenever nothing runs keeps rounding errors from piling up.
        rates = if running == 0 {
            [0.0; 2]
        } else {
            [0, 1].map(|track| rates[track] + change[track])
        };
    }
    show(last, [0.0; 2]);
}

pub(super) fn events(samples: &[Sample]) -> Vec<u8> {
    let mut text = Vec::new();
    for &Sample {
        time,
        ref pid,
        track,
        value,
    } in samples
    {
        let time = super::merge::timestamp(time);
        let name = TRACKS[track];
        let _ = write!(
            text,
            ",\n  {{\"ph\":\"C\",\"cat\":\"rooftrace\",\"name\":\"{name}\",\"pid\":{pid},\"ts\":{time},\"args\":{{\"achieved\":{value}}}}}"
        );
    }
    text
}
