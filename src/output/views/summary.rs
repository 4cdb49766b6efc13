//! The first screen.

use super::ops::{legend, marks, row_title};
use super::utilisation;
use crate::analysis::{Finding, Summary};
use crate::device::{Device, Unit};
use crate::output::document::{Cell, Document, Table};
use crate::units::{counted, duration, figure, joined, percent, quantity, ratio, shortened};
use indexmap::IndexMap;

pub(crate) fn device_line(device: &Device, unit: Option<Unit>) -> String {
    let unit = unit
        .into_iter()
        .chain([Unit::Bf16, Unit::Fp16, Unit::Fp32Vector])
        .find_map(|unit| Some((unit, device.peak_tflop_s(unit)?)));
    let peak = unit.map(|(unit, peak)| format!("{} {}", quantity(peak * 1e12, "FLOP/s"), unit.label()));
    let parts = [
        Some(device.name.clone()),
        peak,
        Some(quantity(device.memory_gb_s * 1e9, "B/s")),
        Some(format!("{} peaks", device.basis)),
    ];
    joined(parts.into_iter().flatten(), " · ")
}

pub(crate) fn device_headline(summary: &Summary) -> String {
    let device = summary.device.as_ref().map(|device| device_line(device, summary.main_unit));
    let device = device.unwrap_or_else(|| format!("Unknown {}", summary.timed_on.to_uppercase()));
    let rank = summary.rank.zip(summary.world_size).map(|(rank, world)| format!("rank {rank} of {world}"));
    let gpus = (summary.gpus.len() > 1).then(|| format!("busiest of {} GPUs", summary.gpus.len()));
    joined([Some(device), rank, gpus].into_iter().flatten(), " · ")
}

pub(crate) fn time_headline(summary: &Summary) -> String {
    let (timeline, average) = (summary.timeline, summary.per_step.as_ref());
    let time = format!("{} on the {}", duration(timeline.span_us), summary.timed_on.to_uppercase());
    let lead = match (&summary.step_numbers[..], average) {
        ([number], _) => format!("Step {number}: {time}"),
        (_, Some(average)) if average.steps > 1 => {
            format!("{} steps of {}: {time}", average.steps, duration(average.timeline.span_us))
        }
        _ => time,
    };
    let parts = [
        ("compute", timeline.compute_us),
        ("communication", timeline.exposed_comm_us),
        ("copies", timeline.exposed_transfer_us),
        ("idle", timeline.idle_us),
    ];
    let shares = parts
        .into_iter()
        .filter_map(|(name, time)| Some((name, ratio(time, timeline.span_us).filter(|&share| share >= 0.005)?)));
    let mfu = average.and_then(|average| {
        Some(format!("MFU {}", utilisation(average.mfu.filter(|&mfu| mfu > 0.0)?, average.is_lower_bound)))
    });
    joined([lead].into_iter().chain(shares.map(|(name, share)| format!("{name} {}", percent(share)))).chain(mfu), " · ")
}

pub(crate) fn findings_table(findings: &[Finding], width: usize) -> Table {
    let row = |(index, finding): (usize, &Finding)| {
        let floor = Cell::time(Some(finding.floor_us).filter(|&floor| floor > 0.0));
        let (place, saves) = (Cell::text(shortened(&finding.place, width)), Cell::time(finding.saves_us));
        [
            Cell::count(index as u64 + 1),
            place,
            Cell::count(finding.calls),
            Cell::time(finding.now_us),
            floor,
            saves,
            Cell::text(&finding.note),
        ]
    };
    Table::new(">#|where|>calls|>now|>floor|>saves at most|", findings.iter().enumerate().map(row))
}

/// Findings that share their advice share its line.
pub(crate) fn advice(findings: &[Finding]) -> Vec<String> {
    let mut numbers: IndexMap<&str, Vec<usize>> = IndexMap::new();
    findings
        .iter()
        .enumerate()
        .for_each(|(index, finding)| numbers.entry(&finding.advice).or_default().push(index + 1));
    numbers.iter().map(|(advice, numbers)| format!("{}: {advice}", joined(numbers, ", "))).collect()
}

pub(crate) fn coverage_lines(summary: &Summary) -> Vec<String> {
    let coverage = &summary.coverage;
    let Some(fraction) = coverage.modeled_fraction.filter(|_| summary.totals.bytes.is_some()) else {
        return Vec::new();
    };
    let inferred =
        ratio(coverage.inferred_us, coverage.modeled_us + coverage.unmodeled_us).filter(|&share| share >= 0.005);
    let inferred = inferred.map_or(String::new(), |share| format!(", and {} rests on an assumption", percent(share)));
    let worth_naming = summary
        .unmodeled_ops
        .iter()
        .filter(|row| row.unmodeled_us >= 0.002 * (coverage.modeled_us + coverage.unmodeled_us));
    let mut by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for row in worth_naming.take(4) {
        by_reason.entry(row.reason.as_deref().unwrap_or("")).or_default().push(format!(
            "{} ({})",
            shortened(&row_title(row), 36),
            duration(row.unmodeled_us)
        ));
    }
    let unmodeled = by_reason
        .into_iter()
        .map(|(reason, names)| format!("Unmodeled: {}: {reason}", joined(names.iter().take(2), ", ")));
    [format!("Coverage: {} of operator time is modeled{inferred}.", percent(fraction))]
        .into_iter()
        .chain(unmodeled)
        .collect()
}

pub(crate) fn gpus_table(summary: &Summary) -> Table {
    let rows = summary.gpus.iter().filter(|_| summary.gpus.len() > 1).map(|gpu| {
        let (name, timeline) = (gpu.device.as_ref().map_or("unknown", |device| &device.name), gpu.timeline);
        let share = |time| Cell::percent(ratio(time, timeline.span_us));
        [
            Cell::text(gpu.gpu.to_string()),
            Cell::text(name),
            Cell::time(timeline.span_us),
            share(timeline.compute_us),
            share(timeline.exposed_comm_us),
            share(timeline.idle_us),
        ]
    });
    Table::new(">GPU|device|>span|>compute|>communication|>idle", rows)
}

pub(crate) fn document(summary: &Summary) -> Document {
    let findings = &summary.findings[..summary.findings.len().min(5)];
    let top = &summary.top_ops[..summary.top_ops.len().min(6)];
    let row = |row| {
        [
            Cell::text(shortened(&row_title(row), 52)),
            Cell::count(row.calls),
            Cell::time(row.time_us),
            Cell::rate(row.tflop_s),
            Cell::rate(row.gb_s),
            Cell::percent(row.roof_fraction),
            Cell::text(marks(row)),
        ]
    };
    let top_table = Table::new("longest|>calls|>time|>TFLOP/s|>GB/s|>of roof|", top.iter().map(row)).compact();
    let kernels = (summary.totals.bytes.is_none() && summary.totals.kernels > 0).then(|| {
        format!(
            "{} in {}; none has a cost.",
            counted(summary.totals.kernels as usize, "kernel"),
            duration(summary.totals.kernel_time_us)
        )
    });
    Document::default()
        .lines([device_headline(summary), time_headline(summary), summary.verdict.message.clone()])
        .table(gpus_table(summary))
        .table(findings_table(findings, 60).compact())
        .lines(advice(findings))
        .table(top_table)
        .lines(legend(top).into_iter().chain(kernels).chain(coverage_lines(summary)))
}

pub(crate) fn rate_with_unit(rate: Option<f64>, unit: &str) -> Option<String> {
    rate.map(|rate| format!("{} {unit}", figure(rate)))
}
