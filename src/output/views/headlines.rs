//! The two lines that open the first screen, a report and most charts: the device, and the time.
//!
//! ```text
//! NVIDIA H100 SXM · 989 TFLOP/s bf16 · 3.35 TB/s · datasheet peaks · 8 ranks
//! Each of 3 steps: 42.0 ms on the GPU · compute 81% · idle 19% · MFU 38.2%
//! ```

use super::{serving, utilisation};
use crate::analysis::steps::mean_step::MeanStep;
use crate::analysis::{RankSummary, StepAverage, Summary, Timeline};
use crate::device::{Device, Unit};
use crate::diagnostic::Code;
use crate::units::{duration, percent, quantity, ratio};

/// The steps stand for the whole run if they cover at least this share of its span.
const MIN_SHARE_OF_RUN_IN_STEPS: f64 = 0.98;
/// A smaller share of the span is not worth its place in the headline.
const MIN_NAMED_SHARE: f64 = 0.005;

/// The device with its peaks. The arithmetic peak is that of `unit` if the device has one for it,
/// and otherwise the first that it has of bf16, fp16 and fp32.
pub(crate) fn device_line(device: &Device, unit: Option<Unit>) -> String {
    let mut parts = vec![device.name.clone()];
    let fallback_units = [Unit::Bf16, Unit::Fp16, Unit::Fp32Vector];
    for unit in unit.into_iter().chain(fallback_units) {
        if let Some(peak_tflop_s) = device.peak_tflop_s(unit) {
            let peak = quantity(peak_tflop_s * 1e12, "FLOP/s");
            parts.push(format!("{peak} {}", unit.label()));
            break;
        }
    }
    parts.push(quantity(device.memory_gb_s * 1e9, "B/s"));
    parts.push(format!("{} peaks", device.basis));
    parts.join(" · ")
}

/// What ran where: the device, the model, and which ranks and GPUs the figures describe.
pub(crate) fn device_headline(summary: &Summary) -> String {
    let mut parts = vec![match &summary.device {
        Some(device) => device_line(device, summary.main_matmul_unit),
        None => format!("Unknown {}", summary.timed_on.to_uppercase()),
    }];
    if let Some(model) = &summary.model {
        parts.push(model.clone());
    }
    if let Some(layers) = summary.layers
        && !serving::kind_lines(summary).is_empty()
    {
        parts.push(format!("{layers} layers"));
    }
    if let Some(ranks) = ranks_in_words(summary) {
        parts.push(ranks);
    }
    if summary.gpus.len() > 1 {
        parts.push(format!("busiest of {} GPUs", summary.gpus.len()));
    }
    parts.join(" · ")
}

/// Such as `8 ranks`, `2 of 128 ranks` or `rank 3 of 8`. A run on one rank gets nothing.
fn ranks_in_words(summary: &Summary) -> Option<String> {
    let traced = summary.ranks.len() as u64;
    let world_size = summary.world_size.filter(|&size| size > 1);
    if traced < 2 {
        return Some(format!("rank {} of {}", summary.rank?, world_size?));
    }
    match world_size {
        Some(size) if size != traced => Some(format!("{traced} of {size} ranks")),
        _ => Some(format!("{traced} ranks")),
    }
}

/// The number of steps by which a screen divides its times, so that they describe one mean step.
///
/// It is 1, and times describe the whole run, wherever a mean step would mislead: if the first step
/// is a cold start, if an engine's prefills and decodes are mixed, if a time window is selected, or if much of the run lies
/// outside the steps.
pub(crate) fn steps_shown(summary: &Summary) -> usize {
    let Some(average) = &summary.per_step else {
        return 1;
    };
    let engine_kinds = summary
        .step_kinds
        .iter()
        .filter(|kind| kind.is_engine_kind());
    let is_mixed = engine_kinds.count() > 1;
    let are_unlike = is_mixed || summary.has_time_window;
    if has_diagnostic(summary, Code::ColdStart) || are_unlike || !steps_fill_run(summary) {
        return 1;
    }
    average.steps
}

/// Whether next to nothing of the run lies outside its steps.
pub(crate) fn steps_fill_run(summary: &Summary) -> bool {
    let Some(average) = &summary.per_step else {
        return false;
    };
    let time_in_steps_us = average.steps as f64 * average.timeline.span_us;
    time_in_steps_us >= MIN_SHARE_OF_RUN_IN_STEPS * summary.timeline.span_us
}

pub(super) fn has_diagnostic(summary: &Summary, code: Code) -> bool {
    summary.diagnostics.iter().any(|found| found.code == code)
}

/// The time line of a chart. Charts show one rank, even for a job.
#[cfg(feature = "charts")]
pub(crate) fn time_headline(summary: &Summary) -> String {
    let times = times_in_words(summary, &[], steps_shown(summary));
    match summary.rank {
        Some(rank) if summary.ranks.len() > 1 => format!("Rank {rank} · {times}"),
        _ => times,
    }
}

/// The time line of the first screen, which describes all ranks and divides the span by `steps`.
pub(crate) fn headline(summary: &Summary, steps: usize) -> String {
    times_in_words(summary, &summary.ranks, steps)
}

/// The span, how it divides, and the MFU. Shares and MFU are those of the mean of `ranks` or, if
/// none are given, those of the rank that the summary shows in full.
fn times_in_words(summary: &Summary, ranks: &[RankSummary], steps: usize) -> String {
    let mut span_us = summary.timeline.span_us;
    let mut timelines = vec![summary.timeline];
    let mut mean_steps = vec![mean_step(&summary.per_step)];
    if !ranks.is_empty() {
        span_us = summary.span_us();
        timelines = ranks.iter().map(|rank| rank.timeline).collect();
        mean_steps = ranks.iter().map(|rank| mean_step(&rank.per_step)).collect();
    }

    let mut parts = vec![span_in_words(summary, span_us, steps)];
    let mut shares = shares_of_span(&timelines);
    if ranks.len() > 1
        && let Some(first) = shares.first_mut()
    {
        first.insert_str(0, "over all ranks, ");
    }
    parts.extend(shares);
    let job = MeanStep::of_job(&mean_steps, summary.replicas);
    if let Some(mfu) = job.mfu
        && mfu > 0.0
    {
        parts.push(format!(
            "MFU {}",
            utilisation(mfu, job.is_lower_bound, job.is_upper_bound)
        ));
    }
    parts.join(" · ")
}

fn mean_step(average: &Option<StepAverage>) -> Option<MeanStep> {
    average.as_ref().map(MeanStep::from)
}

/// The span divided by `steps`, with words that say whether it is that of one step or of several.
fn span_in_words(summary: &Summary, span_us: f64, steps: usize) -> String {
    let processor = summary.timed_on.to_uppercase();
    let time = format!("{} on the {processor}", duration(span_us / steps as f64));

    if let [only_step] = summary.step_numbers[..] {
        return match &summary.per_step {
            Some(step) if !steps_fill_run(summary) => {
                let step_time = duration(step.timeline.span_us);
                format!("{time}, of which step {only_step} takes {step_time}")
            }
            _ => format!("Step {only_step}: {time}"),
        };
    }

    let noun = if has_diagnostic(summary, Code::StepsInferred) {
        "inferred steps"
    } else {
        "steps"
    };
    if steps > 1 && summary.slow_step.is_some() {
        return format!("The mean of {steps} {noun}: {time}");
    }
    if steps > 1 {
        return format!("Each of {steps} {noun}: {time}");
    }
    match &summary.per_step {
        Some(average) if average.steps > 1 => format!("{} {noun} in all: {time}", average.steps),
        _ => time,
    }
}

/// Such as `compute 81%` and `idle 19%`.
fn shares_of_span(timelines: &[Timeline]) -> Vec<String> {
    let parts = [
        ("compute", total(timelines, |one| one.compute_us)),
        ("communication", total(timelines, |one| one.exposed_comm_us)),
        ("copies", total(timelines, |one| one.exposed_transfer_us)),
        ("idle", total(timelines, |one| one.idle_us)),
    ];
    let span_us = total(timelines, |one| one.span_us);
    let mut shares = Vec::new();
    for (name, time_us) in parts {
        if let Some(share) = ratio(time_us, span_us)
            && share >= MIN_NAMED_SHARE
        {
            shares.push(format!("{name} {}", percent(share)));
        }
    }
    shares
}

fn total(timelines: &[Timeline], time_of: fn(&Timeline) -> f64) -> f64 {
    timelines.iter().map(time_of).sum()
}
