//! Counter tracks of achieved TFLOP/s and GB/s, one pair for each GPU.

use super::fields::rounded;
use crate::analysis::Analysis;
use std::io::Write;

/// Past this many changes, a track shows means over equal stretches, so that viewers stay quick.
const MAX_SAMPLES: usize = 20_000;
const TRACKS: [&str; 2] = ["TFLOP/s", "GB/s"];

pub(super) struct Sample {
    time: i64,
    pid: i64,
    track: usize,
    value: f64,
}

pub(super) fn samples(analysis: &Analysis) -> Vec<Sample> {
    let (trace, model) = (&analysis.trace, &analysis.model);
    let shares = model.shares(trace);
    let host = analysis.links.order.first().and_then(|&op| trace.symbols.threads[trace.op(op).thread].0.as_number());
    let mut samples = Vec::new();
    for (id, processor) in model.processors.entries().filter(|_| model.times_are_work) {
        let mut changes: Vec<(i64, i64, [f64; 2])> = Vec::new();
        for (index, work) in model
            .work
            .iter()
            .enumerate()
            .filter(|(_, work)| work.processor == id && work.is_on_timeline() && work.span.length() > 0)
        {
            let Some((call, cost)) =
                work.call.map(|call| &model.calls[call]).and_then(|call| Some((call, model.cost(call)?)))
            else {
                continue;
            };
            let whole = (cost.flop_count().unwrap_or(0), cost.byte_count(), call.time);
            let (flops, bytes, time) =
                shares.get(index).map_or(whole, |share| (share.flops, share.bytes, work.span.length()));
            let rates = [flops as f64 / time as f64 / 1e3, bytes as f64 / time as f64];
            changes.extend([(work.span.start, 1, rates), (work.span.end, -1, rates.map(|rate| -rate))]);
        }
        changes.sort_by_key(|&(time, ..)| time);
        track_samples(&changes, processor.gpu.map(i64::from).or(host).unwrap_or(0), &mut samples);
    }
    samples
}

/// Each change is a time, the change in how much work is running, and in each rate.
fn track_samples(changes: &[(i64, i64, [f64; 2])], pid: i64, samples: &mut Vec<Sample>) {
    let (Some(&(first, ..)), Some(&(last, ..))) = (changes.first(), changes.last()) else { return };
    let shortest = if changes.len() > MAX_SAMPLES { (last - first) / MAX_SAMPLES as i64 } else { 0 };
    let mut shown = [f64::NAN; 2];
    let mut show = |time: i64, values: [f64; 2]| {
        for (track, value) in values.map(|value| rounded(value.max(0.0))).into_iter().enumerate() {
            if std::mem::replace(&mut shown[track], value) != value {
                samples.push(Sample { time, pid, track, value });
            }
        }
    };
    let (mut since, mut previous, mut running, mut rates, mut done) = (first, first, 0, [0.0; 2], [0.0; 2]);
    for &(time, count, change) in changes {
        done = [0, 1].map(|track| done[track] + rates[track] * (time - previous) as f64);
        if time - since > shortest || (time == last && time > since) {
            show(since, done.map(|work| work / (time - since) as f64));
            (since, done) = (time, [0.0; 2]);
        }
        (previous, running) = (time, running + count);
        // Starting afresh whenever nothing runs keeps rounding errors from piling up.
        rates = if running == 0 { [0.0; 2] } else { [0, 1].map(|track| rates[track] + change[track]) };
    }
    show(last, [0.0; 2]);
}

pub(super) fn events(samples: &[Sample]) -> Vec<u8> {
    let mut text = Vec::new();
    for &Sample { time, pid, track, value } in samples {
        let (sign, micros, nanos, name) =
            (if time < 0 { "-" } else { "" }, time.abs() / 1000, time.abs() % 1000, TRACKS[track]);
        let _ = write!(
            text,
            ",\n  {{\"ph\":\"C\",\"cat\":\"rooftrace\",\"name\":\"{name}\",\"pid\":{pid},\"ts\":{sign}{micros}.{nanos:03},\"args\":{{\"achieved\":{value}}}}}"
        );
    }
    text
}
