//! Kinds of step: an engine's prefills and decodes, or else the steps that run the same operators.

use super::over_time;
use crate::analysis::StepRow;
use crate::link::StepId;
use crate::names::{BatchKind, Family, Role};
use crate::run::{ProcessorId, View};
use crate::trace::{FastIndexMap, RecordedStep, Span};
use crate::units::{median, micros, ratio};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use std::hash::{BuildHasher, Hash};

/// A summary lists no more.
const MOST_KINDS: usize = 8;

/// The steps of one kind, on the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepKind {
    /// As in [`StepRow`].
    pub kind: String,
    /// How many there are.
    pub steps: usize,
    /// Of their spans.
    pub median_us: f64,
    /// Of fewer than a hundred, the longest.
    pub p99_us: f64,
    /// The median, on one rank; `None` unless all are known.
    pub tokens: Option<f64>,
    /// Over all of them. For a job, it is the whole job's.
    pub tokens_per_s: Option<f64>,
    /// The same, if each modeled kernel ran at its roof and nothing else took time.
    pub most_tokens_per_s: Option<f64>,
    /// Over all of them.
    pub mfu: Option<f64>,
    /// Over all of them.
    pub mbu: Option<f64>,
    /// As in [`StepRow`], for any of them.
    pub is_lower_bound: bool,
    /// The median.
    pub bubble_us: Option<f64>,
}

/// What a step is, beside its times and costs.
#[derive(Default)]
pub(crate) struct Description {
    pub kind: String,
    pub requests: Option<u64>,
    pub tokens: Option<u64>,
    pub bubble_us: Option<f64>,
}

pub(crate) fn describe_steps(
    view: &View,
    processor: ProcessorId,
) -> FxHashMap<StepId, Description> {
    let steps = &view.processor(processor).steps;
    let mut described: FxHashMap<StepId, Description> = FxHashMap::default();
    let mut batches: FastIndexMap<StepId, Vec<_>> = FastIndexMap::default();
    for iteration in view
        .iterations
        .all
        .iter()
        .filter(|iteration| iteration.batch.kind.is_some())
    {
        view.links
            .steps
            .at(iteration.start)
            .inspect(|&step| batches.entry(step).or_default().push(iteration.batch));
    }
    let sum = |counts: &mut dyn Iterator<Item = Option<u64>>| {
        counts.reduce(|a, b| a?.checked_add(b?)).flatten()
    };
    let digests = (steps.len() > 1 && steps.iter().any(|(step, _)| !batches.contains_key(step)))
        .then(|| digests(view, processor));
    let mut letters: FastIndexMap<u64, ()> = FastIndexMap::default();
    for &(step, _) in steps {
        let own = batches.get(&step).map_or(&[][..], Vec::as_slice);
        let recording = &view.trace.metadata.recording;
        let number = view.links.steps.all[step].number;
        let recorded = recording.step(number);
        let kind = own
            .iter()
            .filter_map(|batch| batch.kind)
            .reduce(|a, b| if a == b { a } else { BatchKind::Mixed });
        let kind = kind.or_else(|| recorded.and_then(recorded_kind));
        let digest = digests
            .as_ref()
            .and_then(|all| all.get(&step))
            .map_or(0, |&sum| sum as u64);
        let kind = kind.map_or_else(
            || letter(letters.insert_full(digest, ()).0),
            |kind| kind.name().to_owned(),
        );
        let fitted = || sum(&mut fitted_tokens(view, step).map(Some));
        let tokens = sum(&mut own.iter().map(|batch| batch.tokens()))
            .or(recording.tokens_of_step(number))
            .or_else(fitted);
        let requests =
            sum(&mut own.iter().map(|batch| batch.requests())).or_else(|| recorded?.requests);
        described.insert(
            step,
            Description {
                kind,
                requests,
                tokens,
                bubble_us: None,
            },
        );
    }
    if !batches.is_empty() {
        bubbles(view, processor).for_each(|(step, time)| {
            described.entry(step).or_default().bubble_us = Some(micros(time))
        });
    }
    described
}

fn recorded_kind(step: &RecordedStep) -> Option<BatchKind> {
    BatchKind::ALL
        .into_iter()
        .find(|kind| step.kind.as_deref() == Some(kind.name()))
}

fn fitted_tokens(view: &View, step: StepId) -> impl Iterator<Item = u64> {
    let all = &view.fit.tokens;
    let span = view.links.steps.all[step].span;
    let inside = all[all.partition_point(|&(time, _)| time < span.start)..].iter();
    inside
        .take_while(move |&&(time, _)| time <= span.end)
        .map(|&(_, tokens)| tokens)
}

/// `A` to `Z`, and then `A2`.
pub(crate) fn letter(index: usize) -> String {
    let round = if index < 26 {
        String::new()
    } else {
        (index / 26 + 1).to_string()
    };
    format!("{}{round}", char::from(b'A' + (index % 26) as u8))
}

/// Equal for steps that run the same operators and collectives, whatever their sizes and the kernels that those choose.
fn digests(view: &View, processor: ProcessorId) -> FastIndexMap<StepId, u128> {
    fn digest(value: impl Hash) -> u128 {
        FxBuildHasher
            .hash_one(FxBuildHasher.hash_one(value).rotate_left(32))
            .into()
    }
    let mut sums = view.fold_calls(|sums: &mut FastIndexMap<StepId, u128>, _, call| {
        let Some(step) = call.step.filter(|_| call.processor == processor) else {
            return;
        };
        let price = view.price(call.price);
        *sums.entry(step).or_default() += match view.kernel_facts(call).filter(|_| price.is_kernel)
        {
            Some(facts)
                if facts.role == Some(Role::Helper) || facts.family == Family::DataMovement =>
            {
                0
            }
            Some(facts) => digest((facts.family, facts.role)),
            None => digest(price.name),
        };
    });
    for call in view.collectives() {
        view.links
            .steps
            .at(call.launched)
            .inspect(|&step| *sums.entry(step).or_default() += digest(call.what.kind));
    }
    sums
}

/// The idle time from one iteration's last product to the next one's first.
fn bubbles(view: &View, id: ProcessorId) -> impl Iterator<Item = (StepId, i64)> {
    let processor = view.processor(id);
    let mut products = view
        .work_ids()
        .fold(|hulls: &mut FastIndexMap<StepId, Span>, event| {
            let work = view.work(event);
            let multiplies = work
                .call
                .is_some_and(|call| view.family(&view.call(call)).is_product());
            if let Some(step) = work
                .step
                .filter(|_| multiplies && work.processor == id && work.is_on_timeline())
            {
                let hull = hulls.entry(step).or_insert(work.span);
                *hull = hull.hull(work.span);
            }
        });
    products.sort_unstable_keys();
    (1..products.len()).filter_map(move |index| {
        let (start, (&step, own)) = (products[index - 1].end, products.get_index(index)?);
        let between = Span {
            start,
            end: own.start.max(start),
        };
        Some((
            step,
            processor.span_of(between) - processor.busy.within(between),
        ))
    })
}

fn is_engines(kind: &str) -> bool {
    BatchKind::ALL.iter().any(|&known| kind == known)
}

/// `rows` are of one device. The commonest kind comes first.
pub(crate) fn step_kinds<'a>(rows: impl Iterator<Item = &'a StepRow>) -> Vec<StepKind> {
    let mut by_kind: FastIndexMap<&str, Vec<&StepRow>> = FastIndexMap::default();
    rows.for_each(|row| by_kind.entry(&row.kind).or_default().push(row));
    // An engine also runs iterations with nothing in them.
    let has_engine = by_kind.keys().any(|kind| is_engines(kind));
    by_kind.retain(|kind, _| !has_engine || is_engines(kind));
    by_kind.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
    by_kind
        .into_iter()
        .take(MOST_KINDS)
        .map(|(kind, rows)| StepKind::of(kind, &rows))
        .collect()
}

impl StepKind {
    fn of(kind: &str, rows: &[&StepRow]) -> Self {
        let mut spans: Vec<f64> = rows.iter().map(|row| row.timeline.span_us).collect();
        spans.sort_by(f64::total_cmp);
        let time_us: f64 = spans.iter().sum();
        let tokens: Option<Vec<f64>> = rows
            .iter()
            .map(|row| row.tokens.map(|tokens| tokens as f64))
            .collect();
        let rate =
            |time_us: Option<f64>| ratio(tokens.as_ref()?.iter().sum::<f64>() * 1e6, time_us?);
        let share = |of| over_time(rows.iter().copied(), of);
        Self {
            kind: kind.to_owned(),
            steps: rows.len(),
            p99_us: spans[(spans.len() * 99).div_ceil(100) - 1],
            median_us: median(spans).unwrap_or(0.0),
            tokens_per_s: rate(Some(time_us)),
            most_tokens_per_s: rate(
                rows.iter()
                    .map(|row| row.floor_us)
                    .sum::<Option<f64>>()
                    .filter(|&floor| floor <= time_us),
            ),
            tokens: tokens.and_then(median),
            mfu: share(|row| row.mfu),
            mbu: share(|row| row.mbu),
            is_lower_bound: rows.iter().any(|row| row.is_lower_bound),
            bubble_us: median(rows.iter().filter_map(|row| row.bubble_us).collect()),
        }
    }

    pub(crate) fn is_engines(&self) -> bool {
        is_engines(&self.kind)
    }
}
