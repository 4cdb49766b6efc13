//! The table of steps.

use super::utilisation;
use crate::analysis::StepRow;
use crate::device::Device;
use crate::output::document::{Cell, Document, Table};
use crate::units::{duration, grouped, joined, ratio};

fn remark(row: &StepRow) -> String {
    let remarks = [
        row.inferred.then(|| "inferred".to_owned()),
        row.is_outlier.then(|| "outlier".to_owned()),
        row.has_lost_records.then(|| "lost records".to_owned()),
        (row.unrecorded_us > 0.0).then(|| format!("{} unrecorded", duration(row.unrecorded_us))),
    ];
    joined(remarks.into_iter().flatten(), ", ")
}

pub(crate) fn document(rows: &[StepRow], device: Option<&Device>) -> Document {
    let row = |row: &StepRow| {
        let share = |time| Cell::percent(ratio(time, row.timeline.span_us));
        let used = |fraction: Option<f64>| {
            Cell::number(fraction, |fraction| {
                utilisation(fraction, row.is_lower_bound)
            })
        };
        [
            row.step.map_or(Cell::text("all"), Cell::count),
            Cell::text(row.rank.map(|rank| rank.to_string()).unwrap_or_default()),
            Cell::text(row.gpu.map(|gpu| gpu.to_string()).unwrap_or_default()),
            Cell::text(&row.kind),
            Cell::count(row.requests),
            Cell::count(row.tokens),
            Cell::number(row.tokens_per_s, grouped),
            Cell::time(row.timeline.span_us),
            share(row.timeline.compute_us),
            share(row.timeline.exposed_comm_us),
            share(row.timeline.exposed_transfer_us),
            share(row.timeline.idle_us),
            Cell::quantity(row.matmul_flops, ""),
            Cell::quantity(row.recompute_matmul_flops, ""),
            used(row.mfu),
            used(row.hfu),
            used(row.mbu),
            Cell::text(remark(row)),
        ]
    };
    let table = Table::new(
        ">step|>rank|>GPU|kind|>requests|>tokens|>tokens/s|>span|>compute|>communication|>copies|>idle|>matmul FLOPs|>recomputed|>MFU|>HFU|>MBU|",
        rows.iter().map(row),
    )
    .without(rows.iter().all(|row| row.rank == rows[0].rank), &["rank"])
    .without(rows.iter().all(|row| row.gpu == rows[0].gpu), &["GPU"])
    .without(rows.iter().all(|row| row.kind == rows[0].kind && row.requests.is_none()), &["kind"])
    .without(rows.iter().all(|row| row.requests.is_none()), &["requests"])
    .without(rows.iter().all(|row| row.tokens.is_none()), &["tokens", "tokens/s"])
    .without(rows.iter().any(|row| row.requests.is_some()), &["HFU"])
    .without(rows.iter().all(|row| row.recompute_us == 0.0), &["recomputed"]);
    let basis = device.map_or("peak".to_owned(), |device| {
        format!("{} peak of the {}", device.basis, device.name)
    });
    let notes = [
        Some(
            "A step holds the work that it launched. Its span runs from the previous step's last work to its own."
                .to_owned(),
        ),
        Some(format!(
            "MFU is matmul FLOPs less recomputation, over the span, against each dtype's {basis}. HFU includes \
             recomputation. MBU is the least bytes, over the span and the bandwidth."
        )),
        rows.iter()
            .any(|row| row.is_lower_bound && row.mfu.is_some())
            .then(|| "≥ marks a step with over 5% of its operator time unmodeled, or with lost records.".to_owned()),
    ];
    Document::default()
        .table(table)
        .lines(notes.into_iter().flatten())
}
