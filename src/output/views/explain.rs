//! The screen of `explain`: a row's inputs, formula and assumptions, its roof, and its kernels.

use crate::analysis::OpRow;
use crate::analysis::ops::explain::{Explanation, PerCall};
use crate::control::Control;
use crate::output::document::Document;
use crate::units::{counted, duration, figure, percent, shortened};

/// An operator's other kernels are left to JSON.
const MAX_KERNELS: usize = 6;

/// A subject such as `formula`, and the text about it.
pub(crate) type Line = (&'static str, String);

/// `matching_rows` counts all rows that fit the user's pattern, explained or not.
pub(crate) fn document(explanations: &[Explanation], matching_rows: usize) -> Document {
    let mut document = Document::default();
    for explanation in explanations {
        let aligned_lines = lines(explanation)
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

pub(crate) fn lines(explanation: &Explanation) -> Vec<Line> {
    let mut lines = operator_lines(explanation);
    lines.extend(cost_lines(explanation));
    lines.extend(result_lines(&explanation.row));
    lines.extend(kernel_lines(explanation));
    lines
}

/// What was called, and with what.
fn operator_lines(explanation: &Explanation) -> Vec<Line> {
    let row = &explanation.row;
    let name = shortened(&row.name, 300);
    let calls = counted(row.calls as usize, "call");
    let time = duration(row.time_us);
    let mut lines = vec![("operator", format!("{name} · {calls} · {time}"))];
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
    format!("{flops} FLOPs and {} bytes in {time}", call.bytes)
}

fn roof_in_words(call: &PerCall) -> String {
    let (Some(memory_us), Some(memory_gb_s)) = (call.memory_floor_us, call.memory_gb_s) else {
        return "none, as the device or its peak for this dtype is unknown".to_owned();
    };
    let traffic = format!(
        "{} of traffic at {} GB/s",
        duration(memory_us),
        figure(memory_gb_s)
    );
    let (Some(compute_us), Some(peak_tflop_s)) = (call.compute_floor_us, call.peak_tflop_s) else {
        return traffic;
    };
    format!(
        "{} of arithmetic at {} TFLOP/s {}, and {traffic}",
        duration(compute_us),
        figure(peak_tflop_s),
        call.unit.replace('_', " ")
    )
}

/// How the measured time compares with the roof.
fn result_lines(row: &OpRow) -> Vec<Line> {
    let mut lines = Vec::new();
    if let (Some(bound), Some(fraction)) = (row.bound, row.roof_fraction) {
        let text = format!("{bound}-bound, at {} of the roof", percent(fraction));
        lines.push(("result", text));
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
fn kernel_lines(explanation: &Explanation) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(geometry) = explanation.row.geometry.in_words() {
        lines.push(("launch", geometry));
    }
    for kernel in explanation.kernels.iter().take(MAX_KERNELS) {
        let name = shortened(&kernel.name, 140);
        let time = duration(kernel.time_us);
        lines.push(("kernel", format!("{} × {name} in {time}", kernel.calls)));
    }
    lines
}
