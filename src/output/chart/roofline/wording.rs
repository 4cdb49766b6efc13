//! The title, subtitle and caption of a roofline.

use super::marks::Mark;
use crate::analysis::{AboveRoof, OpRow, Summary};
use crate::output::chart::{LINKED_ROWS, Series};
use crate::output::views::headlines::time_headline;
use crate::units::{counted, duration, joined, percent};

/// The caption has only a few lines, so it describes the roofs of no more runs than this.
const MAX_DESCRIBED_RUNS: usize = 4;

pub(super) fn title(runs: &[Series]) -> String {
    let names = joined(runs.iter().map(|series| series.name), " → ");
    format!("Roofline of {names}")
}

/// Where a single run's time goes, or the step time of each run in an overlay.
pub(super) fn subtitle(runs: &[Series]) -> String {
    if let [only] = runs {
        return time_headline(only.summary);
    }
    let mut step_times = Vec::new();
    for series in runs {
        let mean_step = series.summary.described().per_step.as_ref();
        let span_us = mean_step.map_or(0.0, |step| step.timeline.span_us);
        step_times.push(format!("{} a step", duration(span_us)));
    }
    step_times.join(" → ")
}

/// Says how to read the chart, and what it leaves out. `off_axes` are the marks that are not drawn.
pub(super) fn caption(runs: &[Series], marks: &[Mark], off_axes: &[&Mark]) -> String {
    let mut sentences = Vec::new();
    for series in runs.iter().take(MAX_DESCRIBED_RUNS) {
        sentences.push(roof_and_coverage(series.summary));
    }
    sentences.push("Area shows time.".to_owned());
    if runs.len() > 1 {
        sentences.push("Arrows join matching operators.".to_owned());
    }
    if marks.iter().any(|mark| !mark.is_linked()) {
        sentences.push(format!(
            "Rows after the longest {LINKED_ROWS} are merged, in grey."
        ));
    }
    if !off_axes.is_empty() {
        let row_count = OpRow::count_before_merging(off_axes.iter().map(|mark| mark.row));
        let off_axes_us: f64 = off_axes.iter().map(|mark| mark.time_us).sum();
        let total_us: f64 = marks.iter().map(|mark| mark.time_us).sum();
        sentences.push(format!(
            "Off the axes: {} of small calls, {} of the time.",
            counted(row_count, "row"),
            percent(off_axes_us / total_us)
        ));
    }
    let beats_memory_roof = marks
        .iter()
        .any(|mark| mark.sets_axes && mark.row.above_roof == Some(AboveRoof::Cache.name()));
    if beats_memory_roof {
        sentences.push("Data that fits the cache can beat the memory roof.".to_owned());
    }
    sentences.join(" ")
}

/// A sentence on where a run's roof comes from, and how much of the run's time has a cost.
fn roof_and_coverage(summary: &Summary) -> String {
    let roof = match &summary.device {
        Some(device) => format!("{}, {} peaks", device.name, device.basis),
        None => "Device unknown, so no roof".to_owned(),
    };
    let modeled = percent(summary.coverage.modeled_fraction.unwrap_or(0.0));
    let assumed = match summary.coverage.assumed_share() {
        Some(share) => format!(", {} on an assumption", percent(share)),
        None => String::new(),
    };
    format!("{roof}; {modeled} of operator time modeled{assumed}.")
}
