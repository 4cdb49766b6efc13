//! Matmuls are slower while a collective runs beside them.
//!
//! A collective's kernel takes SMs and memory bandwidth. The same matmul with the same shapes shows how
//! much: if it takes 1.0 ms alone and 1.8 ms beside an all-gather, each such call loses 0.8 ms. The
//! overlap may still be worth that, so the gain of a change is not predicted.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, time_of_calls};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::{Bucket, CallId, PriceId};
use crate::trace::{FastIndexMap, Intervals};
use crate::units::{median, ratio};

/// A smaller slowdown is within what clocks and caches do.
const MIN_SLOWDOWN: f64 = 1.15;
const MIN_CALLS: usize = 2;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Matmuls are slowed by a collective beside them",
        looks_for: "Matmuls, convolutions and attention whose calls take over 1.15 times as \
             long beside a collective as alone. It needs shapes, and at least two calls \
             of each kind.",
        floor: "The median time of the same call alone.",
        change: "Give the collectives fewer SMs, or overlap them with other work.",
    },
};

/// The calls of one operator and shape.
#[derive(Default)]
struct Calls {
    times_alone: Vec<f64>,
    beside_collective: Vec<CallId>,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    if !view.on_gpu() || view.collectives().is_empty() {
        return Vec::new();
    }
    let mut slowed = Vec::new();
    let mut floor = 0.0;
    for calls in calls_by_price(evidence).into_values() {
        let count = calls.beside_collective.len();
        if count < MIN_CALLS || calls.times_alone.len() < MIN_CALLS {
            continue;
        }
        let alone = median(calls.times_alone).unwrap_or(0.0) * count as f64;
        if time_of_calls(view, &calls.beside_collective) as f64 > MIN_SLOWDOWN * alone {
            floor += alone;
            slowed.extend(calls.beside_collective);
        }
    }
    let Some(kept_share) = ratio(floor, time_of_calls(view, &slowed) as f64) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Give the collectives fewer SMs",
        "The collectives take SMs from these kernels. Try a lower \
         NCCL_MAX_NCHANNELS, such as 8 or 4, and keep it if the step gets shorter.",
    )
    .with_code(&["export NCCL_MAX_NCHANNELS=8"]);
    let mut waste = Waste::of_calls(
        evidence,
        slowed,
        kept_share,
        "matmuls slowed by a collective beside them",
        change,
    );
    waste.note = format!("{:.1} times as long as alone", 1.0 / kept_share);
    vec![waste]
}

fn calls_by_price(evidence: &Evidence) -> FastIndexMap<PriceId, Calls> {
    let view = evidence.view;
    let processor = view.main_processor();
    let communicating = Intervals::union(view.work_ids().select(|id| {
        let work = view.work(id);
        (work.bucket == Bucket::Communication && work.processor == processor).then_some(work.span)
    }));
    // For each call: how much of its time has a collective beside it.
    let overlaps = view
        .work_ids()
        .fold(|overlaps: &mut FastIndexMap<CallId, i64>, id| {
            let work = view.work(id);
            if let Some(id) = work.call
                && work.processor == processor
                && view
                    .cost(&view.call(id))
                    .is_some_and(|cost| cost.matmul_flop_count() > 0)
                && !evidence.claimed.has(id)
            {
                *overlaps.entry(id).or_default() += communicating.within(work.span);
            }
        });

    let mut by_price: FastIndexMap<PriceId, Calls> = FastIndexMap::default();
    for (id, overlap) in overlaps {
        let call = view.call(id);
        let calls = by_price.entry(call.price).or_default();
        if overlap <= call.time / 10 {
            calls.times_alone.push(call.time as f64);
        } else if overlap > call.time / 2 {
            calls.beside_collective.push(id);
        }
    }
    by_price
}
