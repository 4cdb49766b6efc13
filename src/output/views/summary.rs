//! The first screen.

use super::ops::{bandwidth, distinct_titles, legend, marks, row_title};
use super::path::before_and_after;
use super::{job, serving, utilisation};
use crate::analysis::steps::mean_step::MeanStep;
use crate::analysis::{Finding, FindingKind, OpRow, RankSummary, StepAverage, Summary, Timeline};
use crate::device::{Device, Unit};
use crate::diagnostic::Code;
use crate::output::document::{Cell, Document, Table};
use crate::units::{duration, figure, joined, percent, quantity, ratio, shortened};
use indexmap::IndexMap;

/// Of the span: a smaller saving shows as none.
const VISIBLE_SHARE: f64 = 0.005;

pub(crate) fn device_line(device: &Device, unit: Option<Unit>) -> String {
    let unit = unit
        .into_iter()
        .chain([Unit::Bf16, Unit::Fp16, Unit::Fp32Vector])
        .find_map(|unit| Some((unit, device.peak_tflop_s(unit)?)));
    let peak =
        unit.map(|(unit, peak)| format!("{} {}", quantity(peak * 1e12, "FLOP/s"), unit.label()));
    let parts = [
        Some(device.name.clone()),
        peak,
        Some(quantity(device.memory_gb_s * 1e9, "B/s")),
        Some(format!("{} peaks", device.basis)),
    ];
    joined(parts.into_iter().flatten(), " · ")
}

pub(crate) fn device_headline(summary: &Summary) -> String {
    let device = summary
        .device
        .as_ref()
        .map(|device| device_line(device, summary.main_unit));
    let device = device.unwrap_or_else(|| format!("Unknown {}", summary.timed_on.to_uppercase()));
    let rank = match (
        summary.ranks.len(),
        summary.world_size.filter(|&world| world > 1),
    ) {
        (count @ 2.., world) if world.is_none_or(|world| world == count as u64) => {
            Some(format!("{count} ranks"))
        }
        (count @ 2.., world) => world.map(|world| format!("{count} of {world} ranks")),
        (_, world) => summary
            .rank
            .zip(world)
            .map(|(rank, world)| format!("rank {rank} of {world}")),
    };
    let gpus = (summary.gpus.len() > 1).then(|| format!("busiest of {} GPUs", summary.gpus.len()));
    let layers = summary
        .layers
        .filter(|_| !serving::kind_lines(summary).is_empty())
        .map(|count| format!("{count} layers"));
    joined(
        [Some(device), summary.model.clone(), layers, rank, gpus]
            .into_iter()
            .flatten(),
        " · ",
    )
}

/// What the screen's times are divided by. A mean step means little if the first is cold, if much lies outside them,
/// or among prefills and decodes.
pub(crate) fn steps_shown(summary: &Summary) -> usize {
    let is_cold = summary
        .diagnostics
        .iter()
        .any(|found| found.code == Code::ColdStart);
    let is_mixed = summary
        .step_kinds
        .iter()
        .filter(|kind| kind.is_engines())
        .count()
        > 1;
    let average = summary.per_step.as_ref().filter(|_| !is_cold && !is_mixed);
    average
        .filter(|_| steps_fill_run(summary))
        .map_or(1, |average| average.steps)
}

pub(crate) fn steps_fill_run(summary: &Summary) -> bool {
    let fills = |average: &StepAverage| {
        average.steps as f64 * average.timeline.span_us >= 0.98 * summary.timeline.span_us
    };
    summary.per_step.as_ref().is_some_and(fills)
}

pub(crate) fn calls_in_a_step(calls: u64, steps: usize) -> Cell {
    match calls.is_multiple_of(steps as u64) {
        true => Cell::count(calls / steps as u64),
        false => Cell::number(calls as f64 / steps as f64, |calls| format!("{calls:.1}")),
    }
}

/// For the whole run of the one rank that charts show.
pub(crate) fn time_headline(summary: &Summary) -> String {
    let rank = summary
        .rank
        .filter(|_| summary.ranks.len() > 1)
        .map_or(String::new(), |rank| format!("Rank {rank} · "));
    rank + &times_in_words(summary, &[], 1)
}

pub(crate) fn headline(summary: &Summary, steps: usize) -> String {
    times_in_words(summary, &summary.ranks, steps)
}

fn times_in_words(summary: &Summary, ranks: &[RankSummary], steps: usize) -> String {
    let average = summary.per_step.as_ref();
    let span_us = if ranks.is_empty() {
        summary.timeline.span_us
    } else {
        summary.span_us()
    };
    // Shares and MFU are those of the mean rank.
    let ranks: Vec<_> = ranks
        .iter()
        .map(|rank| (rank.timeline, rank.per_step.as_ref()))
        .collect();
    let ranks = if ranks.is_empty() {
        vec![(summary.timeline, average)]
    } else {
        ranks
    };
    let sum = |part: fn(&Timeline) -> f64| {
        ranks
            .iter()
            .map(|(timeline, _)| part(timeline))
            .sum::<f64>()
    };
    let time = format!(
        "{} on the {}",
        duration(span_us / steps as f64),
        summary.timed_on.to_uppercase()
    );
    let is_inferred = summary
        .diagnostics
        .iter()
        .any(|found| found.code == Code::StepsInferred);
    let kind = if is_inferred {
        "inferred steps"
    } else {
        "steps"
    };
    let lead = match (&summary.step_numbers[..], average) {
        ([number], Some(step)) if !steps_fill_run(summary) => {
            format!(
                "{time}, of which step {number} takes {}",
                duration(step.timeline.span_us)
            )
        }
        ([number], _) => format!("Step {number}: {time}"),
        _ if steps > 1 => format!("Each of {steps} {kind}: {time}"),
        (_, Some(average)) if average.steps > 1 => {
            format!("{} {kind} in all: {time}", average.steps)
        }
        _ => time,
    };
    let parts = [
        ("compute", sum(|it| it.compute_us)),
        ("communication", sum(|it| it.exposed_comm_us)),
        ("copies", sum(|it| it.exposed_transfer_us)),
        ("idle", sum(|it| it.idle_us)),
    ];
    let shares = parts.into_iter().filter_map(|(name, time)| {
        Some((
            name,
            ratio(time, sum(|it| it.span_us)).filter(|&share| share >= 0.005)?,
        ))
    });
    let mean_steps: Vec<Option<MeanStep>> = ranks
        .iter()
        .map(|(_, average)| average.map(MeanStep::from))
        .collect();
    let job = MeanStep::of_job(&mean_steps, summary.replicas);
    let mfu = job
        .mfu
        .filter(|&mfu| mfu > 0.0)
        .map(|mfu| format!("MFU {}", utilisation(mfu, job.is_lower_bound)));
    joined(
        [lead]
            .into_iter()
            .chain(shares.map(|(name, share)| format!("{name} {}", percent(share))))
            .chain(mfu),
        " · ",
    )
}

/// The span, or one of `steps`, before and after the fix.
pub(crate) fn likely(finding: &Finding, span_us: f64, steps: usize) -> String {
    match finding.likely_saves_us > VISIBLE_SHARE * span_us {
        true => before_and_after(
            span_us / steps as f64,
            (span_us - finding.likely_saves_us) / steps as f64,
        ),
        false => "no gain".to_owned(),
    }
}

/// For the finding that another hides.
pub(crate) fn pair_line(summary: &Summary, steps: usize) -> Option<String> {
    let hidden = summary.findings.iter().find(|it| it.pays_with.is_some())?;
    let span_us = summary.span_us();
    let best = summary
        .findings
        .iter()
        .position(|finding| Some(&finding.place) == hidden.pays_with.as_ref())?;
    let together = before_and_after(
        span_us / steps as f64,
        (span_us - hidden.together_saves_us?).max(0.0) / steps as f64,
    );
    Some(format!(
        "After {}, \"{}\" pays more; together: {together}.",
        best + 1,
        shortened(&hidden.place, 66)
    ))
}

/// Its figures are divided by `steps`.
pub(crate) fn findings_table(
    findings: &[Finding],
    span_us: f64,
    steps: usize,
    width: usize,
) -> Table {
    let time = |time_us: f64| Cell::time(Some(time_us / steps as f64).filter(|&time| time > 0.0));
    let row = |(index, finding): (usize, &Finding)| {
        [
            Cell::count(index as u64 + 1),
            Cell::text(shortened(&finding.place, width)),
            calls_in_a_step(finding.calls, steps),
            time(finding.now_us),
            time(finding.saves_us),
            Cell::text(likely(finding, span_us, steps)),
            Cell::text(&finding.note),
        ]
    };
    let titles = match steps {
        1 => ">#|where|>calls|>now|>saves at most|>likely run|",
        _ => ">#|where|>calls|>now|>saves at most|>likely step|",
    };
    Table::new(titles, findings.iter().enumerate().map(row))
}

/// Findings that share their advice share its line.
pub(crate) fn advice(findings: &[Finding]) -> Vec<String> {
    let mut numbers: IndexMap<&str, Vec<usize>> = IndexMap::new();
    findings
        .iter()
        .enumerate()
        .for_each(|(index, finding)| numbers.entry(&finding.advice).or_default().push(index + 1));
    numbers
        .iter()
        .map(|(advice, numbers)| format!("{}: {advice}", joined(numbers, ", ")))
        .collect()
}

pub(crate) fn coverage_lines(summary: &Summary, steps: usize) -> Vec<String> {
    let coverage = &summary.coverage;
    let Some(fraction) = coverage
        .modeled_fraction
        .filter(|_| summary.totals.bytes.is_some())
    else {
        return Vec::new();
    };
    let inferred = coverage.assumed_share().map_or(String::new(), |share| {
        format!(", and {} rests on an assumption", percent(share))
    });
    let worth_naming = summary
        .unmodeled_ops
        .iter()
        .filter(|row| row.unmodeled_us >= 0.002 * (coverage.modeled_us + coverage.unmodeled_us));
    let mut by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for row in worth_naming.take(4) {
        by_reason
            .entry(row.reason.as_deref().unwrap_or(""))
            .or_default()
            .push(format!(
                "{} ({})",
                shortened(&row_title(row), 36),
                duration(row.unmodeled_us / steps as f64)
            ));
    }
    let unmodeled = by_reason.into_iter().map(|(reason, names)| {
        format!(
            "Unmodeled: {}: {reason}",
            joined(names.iter().take(2), ", ")
        )
    });
    [format!(
        "Coverage: {} of operator time is modeled{inferred}.",
        percent(fraction)
    )]
    .into_iter()
    .chain(unmodeled)
    .collect()
}

/// Its spans are divided by `steps`.
pub(crate) fn gpus_table(summary: &Summary, steps: usize) -> Table {
    let rows = summary
        .gpus
        .iter()
        .filter(|_| summary.gpus.len() > 1)
        .map(|gpu| {
            let name = gpu.device.as_ref().map_or("unknown", |device| &device.name);
            let timeline = gpu.timeline;
            let share = |time| Cell::percent(ratio(time, timeline.span_us));
            [
                Cell::text(gpu.gpu.to_string()),
                Cell::text(name),
                Cell::time(timeline.span_us / steps as f64),
                share(timeline.compute_us),
                share(timeline.exposed_comm_us),
                share(timeline.idle_us),
            ]
        });
    Table::new(">GPU|device|>span|>compute|>communication|>idle", rows)
}

/// Those that gain something, and at least three.
pub(crate) fn first_findings(summary: &Summary) -> &[Finding] {
    let count = summary
        .findings
        .iter()
        .take(5)
        .filter(|finding| finding.kind != FindingKind::SmallBatch)
        .count();
    let gains = summary
        .findings
        .iter()
        .filter(|finding| finding.likely_saves_us > VISIBLE_SHARE * summary.span_us());
    &summary.findings[..count.min(gains.count().max(3))]
}

pub(crate) fn document(summary: &Summary) -> Document {
    let findings = first_findings(summary);
    let has_layer = !summary.layer_rows.is_empty();
    let top = &summary.top_ops[..summary.top_ops.len().min(if has_layer {
        0
    } else if summary.ranks.len() > 1 {
        3
    } else {
        6
    })];
    let steps = steps_shown(summary);
    let row = |(row, title): (&OpRow, String)| {
        let notes = [Some(marks(row)), row.geometry.shortfall()];
        [
            Cell::text(title),
            calls_in_a_step(row.calls, steps),
            Cell::time(row.time_us / steps as f64),
            Cell::rate(row.tflop_s),
            bandwidth(row),
            Cell::percent(row.roof_fraction),
            Cell::text(joined(
                notes.into_iter().flatten().filter(|note| !note.is_empty()),
                " ",
            )),
        ]
    };
    let top_table = Table::new(
        "longest|>calls|>time|>TFLOP/s|>GB/s|>of roof|",
        top.iter().zip(distinct_titles(top, 56)).map(row),
    )
    .compact();
    let top_table = match summary.rank.filter(|_| summary.ranks.len() > 1) {
        Some(rank) => top_table.titled(format!("longest on rank {rank}")),
        None => top_table,
    };
    Document::default()
        .lines(
            [device_headline(summary), headline(summary, steps)]
                .into_iter()
                .chain(serving::kind_lines(summary)),
        )
        .lines(
            summary
                .verdict
                .sentences()
                .map(str::to_owned)
                .chain(job::job_lines(summary)),
        )
        .table(job::ranks_table(summary, 4))
        .table(gpus_table(summary, steps))
        .table(findings_table(findings, summary.span_us(), steps, 66).compact())
        .lines(
            advice(findings)
                .into_iter()
                .chain(pair_line(summary, steps))
                .chain(serving::batch_line(summary)),
        )
        .table(top_table)
        .then(serving::layer_table(summary, &summary.layer_rows))
        .lines(
            legend(if has_layer { &summary.layer_rows } else { top })
                .into_iter()
                .chain(coverage_lines(summary, steps)),
        )
}

pub(crate) fn rate_with_unit(rate: Option<f64>, unit: &str) -> Option<String> {
    rate.map(|rate| format!("{} {unit}", figure(rate)))
}
