//! The screen of `explain`: a row's inputs, formula and assumptions, its roof, and its kernels.

use super::Per;
use crate::analysis::OpRow;
use crate::analysis::ops::explain::{Explanation, PerCall};
use crate::analysis::ops::kernel_times::Spread;
use crate::control::Control;
use crate::output::document::Document;
use crate::units::{duration, figure, joined, percent, shortened};

/// An operator's other kernels are left to JSON.
const MAX_KERNELS: usize = 6;

/// A subject such as `formula`, and the text about it.
pub(crate) type Line = (&'static str, String);

/// `matching_rows` counts all rows that fit the user's pattern, explained or not.
pub(crate) fn document(
    explanations: &[Explanation],
    matching_rows: usize,
    matching_us: f64,
) -> Document {
    let mut document = Document::default();
    if matching_rows > 1 {
        document = document.lines([format!(
            "{matching_rows} rows match, and take {} in all.",
            duration(matching_us)
        )]);
    }
    for explanation in explanations {
        let aligned_lines = lines(explanation, Per::RUN)
            .into_iter()
            .map(|(subject, text)| format!("  {subject:<11} {text}"));
        document = document
            .heading(shortened(&explanation.row.title(), 200))
            .lines(aligned_lines);
    }
    if matching_rows > explanations.len() {
        document = document.lines([format!(
            "The longest {} of {matching_rows} matching rows; see {}.",
            explanations.len(),
            Control::Top
        )]);
    }
    document
}

pub(crate) fn lines(explanation: &Explanation, per: Per) -> Vec<Line> {
    let mut lines = operator_lines(explanation, per);
    lines.extend(cost_lines(explanation));
    lines.extend(result_lines(&explanation.row));
    lines.extend(kernel_lines(explanation, per));
    lines
}

/// What was called, and with what.
fn operator_lines(explanation: &Explanation, per: Per) -> Vec<Line> {
    let row = &explanation.row;
    let name = shortened(&row.name, 300);
    let calls = per.counted(row.calls, "call");
    let time = per.duration(row.time_us);
    let mut lines = vec![("operator", format!("{name} · {calls} · {time}"))];
    if row.calls > 1 {
        lines.push(("spread", spread_in_words(explanation.spread)));
    }
    if !explanation.inputs.is_empty() {
        lines.push(("inputs", shortened(&explanation.inputs, 400)));
    }
    if !explanation.producers.is_empty() {
        lines.push(("made by", explanation.producers.join(", ")));
    }
    lines
}

/// How the FLOPs and bytes were counted, and how long they take at the device's peaks.
fn cost_lines(explanation: &Explanation) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(reason) = &explanation.row.reason {
        lines.push(("unmodeled", reason.clone()));
    }
    if let Some(formula) = &explanation.formula {
        lines.push(("formula", formula.clone()));
    }
    for assumption in &explanation.assumptions {
        lines.push(("assumes", assumption.clone()));
    }
    if let Some(call) = &explanation.per_call {
        lines.push(("each call", cost_in_words(call)));
        lines.push(("roof", roof_in_words(call)));
    }
    lines
}

fn cost_in_words(call: &PerCall) -> String {
    let flops = match call.flops {
        Some(flops) => flops.to_string(),
        None => "unknown".to_owned(),
    };
    let time = duration(call.time_us);
    let bytes = match call.bytes {
        Some(bytes) => bytes.to_string(),
        None => "unknown".to_owned(),
    };
    format!("{flops} FLOPs and {bytes} bytes in {time}")
}

fn roof_in_words(call: &PerCall) -> String {
    let mut phrases = Vec::new();
    if let (Some(compute_us), Some(peak_tflop_s)) = (call.compute_floor_us, call.peak_tflop_s) {
        phrases.push(format!(
            "{} of arithmetic at {} TFLOP/s {}",
            duration(compute_us),
            figure(peak_tflop_s),
            call.unit.replace('_', " ")
        ));
    }
    if let (Some(memory_us), Some(memory_gb_s)) = (call.memory_floor_us, call.memory_gb_s) {
        let time = duration(memory_us);
        phrases.push(format!("{time} of traffic at {} GB/s", figure(memory_gb_s)));
    }
    if phrases.is_empty() {
        return "none, as the device or its peak for this dtype is unknown".to_owned();
    }
    phrases.join(", and ")
}

fn spread_in_words(spread: Spread) -> String {
    format!(
        "{} to {} each, with a median of {}",
        duration(spread.min_us),
        duration(spread.max_us),
        duration(spread.median_us)
    )
}

/// How the measured time compares with the roof.
fn result_lines(row: &OpRow) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(fraction) = row.roof_fraction {
        let text = match row.bound {
            Some(bound) => format!("{bound}-bound, at {} of the roof", percent(fraction)),
            None => format!("at {} of that roof", percent(fraction)),
        };
        lines.push(("result", text));
    }
    let rates = [(row.tflop_s, "TFLOP/s"), (row.gb_s, "GB/s")];
    let known_rates = rates
        .iter()
        .filter_map(|(rate, unit)| Some(format!("{} {unit}", figure((*rate)?))));
    let rates = joined(known_rates, " and ");
    if !rates.is_empty() {
        lines.push(("achieved", rates));
    }
    if let Some(attainable_us) = row.attainable_us {
        let each = duration(attainable_us / row.calls as f64);
        let mut text = format!("about {each} a call for a good library kernel");
        if let Some(caveat) = &row.attainable_caveat {
            text += &format!(", by figures {caveat}");
        }
        lines.push(("attainable", text));
    }
    if let Some(cause) = row.above_roof {
        lines.push(("above roof", why_above_roof(row, cause).to_owned()));
    }
    if let (Some(bytes), Some(gb_s)) = (row.least_bytes, row.least_gb_s) {
        let text = format!(
            "at least {} bytes a call and {} GB/s, inferred from grids or inputs",
            bytes / row.calls.max(1),
            figure(gb_s)
        );
        lines.push(("traffic", text));
    }
    lines
}

fn why_above_roof(row: &OpRow, cause: &str) -> &'static str {
    match cause {
        "cache" if row.fits_cache == Some(true) => {
            "one call's bytes fit the last-level cache, which is faster than memory"
        }
        "cache" => "the last-level cache holds enough of one call's bytes to account for it",
        "algorithm" => "a Winograd or FFT kernel does less arithmetic than the nominal count",
        "assumption" => "an assumption above must overstate the work",
        _ => "no reason is known: the device's peaks or the formula do not fit this kernel",
    }
}

/// What ran on the GPU.
fn kernel_lines(explanation: &Explanation, per: Per) -> Vec<Line> {
    let mut lines = Vec::new();
    for kernel in explanation.kernels.iter().take(MAX_KERNELS) {
        let name = shortened(&kernel.name, 140);
        let mut text = format!(
            "{} × {name} in {}",
            per.calls(kernel.calls).text,
            per.duration(kernel.time_us)
        );
        // The spread of a row's only kernel is that of the row.
        if kernel.calls > 1 && explanation.kernels.len() > 1 {
            text += &format!(" · {}", spread_in_words(kernel.spread));
        }
        lines.push(("kernel", text));
        if let Some(geometry) = kernel.geometry.in_words() {
            lines.push(("launch", geometry));
        }
    }
    lines
}
