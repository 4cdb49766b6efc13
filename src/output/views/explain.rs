//! A row's formula, inputs, assumptions and roof.

use crate::analysis::ops::explain::Explanation;
use crate::control::Control;
use crate::output::document::Document;
use crate::units::{counted, duration, figure, percent, shortened};

const MAX_KERNELS: usize = 6;

/// Each line as its subject and its text.
pub(crate) fn lines(explanation: &Explanation) -> Vec<(&'static str, String)> {
    let row = &explanation.row;
    let mut lines = vec![(
        "operator",
        format!(
            "{} · {} · {}",
            shortened(&row.name, 300),
            counted(row.calls as usize, "call"),
            duration(row.time_us)
        ),
    )];
    lines.extend(
        Some(("inputs", shortened(&explanation.inputs, 400)))
            .filter(|(_, inputs)| !inputs.is_empty()),
    );
    lines.extend(
        (!explanation.producers.is_empty()).then(|| ("made by", explanation.producers.join(", "))),
    );
    lines.extend(row.reason.clone().map(|reason| ("unmodeled", reason)));
    lines.extend(
        explanation
            .formula
            .clone()
            .map(|formula| ("formula", formula)),
    );
    lines.extend(
        explanation
            .assumptions
            .iter()
            .map(|assumption| ("assumes", assumption.clone())),
    );
    if let Some(call) = &explanation.per_call {
        let flops = call
            .flops
            .map_or("unknown".to_owned(), |flops| flops.to_string());
        lines.push((
            "each call",
            format!(
                "{flops} FLOPs and {} bytes in {}",
                call.bytes,
                duration(call.time_us)
            ),
        ));
        let compute = call
            .compute_floor_us
            .zip(call.peak_tflop_s)
            .map(|(time, peak)| {
                format!(
                    "{} of arithmetic at {} TFLOP/s {}, and ",
                    duration(time),
                    figure(peak),
                    call.unit.replace('_', " ")
                )
            });
        let memory = call
            .memory_floor_us
            .zip(call.memory_gb_s)
            .map(|(time, peak)| format!("{} of traffic at {} GB/s", duration(time), figure(peak)));
        lines.push((
            "roof",
            memory.map_or(
                "none, as the device or its peak for this dtype is unknown".to_owned(),
                |memory| compute.unwrap_or_default() + &memory,
            ),
        ));
    }
    lines.extend(row.bound.zip(row.roof_fraction).map(|(bound, fraction)| {
        (
            "result",
            format!("{bound}-bound, at {} of the roof", percent(fraction)),
        )
    }));
    lines.extend(row.attainable_us.map(|time| {
        let caveat = row
            .attainable_caveat
            .as_ref()
            .map(|caveat| format!(", by figures {caveat}"))
            .unwrap_or_default();
        (
            "attainable",
            format!(
                "about {} a call for a good library kernel{caveat}",
                duration(time / row.calls as f64)
            ),
        )
    }));
    lines.extend(row.above_roof.map(|cause| {
        let why = match cause {
            "cache" if row.fits_cache == Some(true) => {
                "one call's bytes fit the last-level cache, which is faster than memory"
            }
            "cache" => "the last-level cache holds enough of one call's bytes to account for it",
            "algorithm" => "a Winograd or FFT kernel does less arithmetic than the nominal count",
            "assumption" => "an assumption above must overstate the work",
            _ => "no reason is known: the device's peaks or the formula do not fit this kernel",
        };
        ("above roof", why.to_owned())
    }));
    lines.extend(row.least_bytes.zip(row.least_gb_s).map(|(bytes, rate)| {
        let each = bytes / row.calls.max(1);
        (
            "traffic",
            format!(
                "at least {each} bytes a call and {} GB/s, inferred from grids or inputs",
                figure(rate)
            ),
        )
    }));
    lines.extend(row.geometry.in_words().map(|words| ("launch", words)));
    let kernels = explanation.kernels.iter().take(MAX_KERNELS);
    lines.extend(kernels.map(|kernel| {
        (
            "kernel",
            format!(
                "{} × {} in {}",
                kernel.calls,
                shortened(&kernel.name, 140),
                duration(kernel.time_us)
            ),
        )
    }));
    lines
}

pub(crate) fn document(explanations: &[Explanation], matching_rows: usize) -> Document {
    let one = |document: Document, explanation: &Explanation| {
        document
            .heading(shortened(&explanation.row.title(), 200))
            .lines(
                lines(explanation)
                    .into_iter()
                    .map(|(subject, text)| format!("  {subject:<11} {text}")),
            )
    };
    let more = (matching_rows > explanations.len()).then(|| {
        format!(
            "The longest {} of {matching_rows} matching rows; see {}.",
            explanations.len(),
            Control::Top
        )
    });
    explanations
        .iter()
        .fold(Document::default(), one)
        .lines(more)
}
