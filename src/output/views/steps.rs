//! The screens of `steps`: one row for each step, or for each phase of each step.

use super::utilisation;
use crate::analysis::{PhaseRow, StepRow};
use crate::device::Device;
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{duration, grouped, ratio, shortened};

pub(crate) fn document(rows: &[StepRow], device: Option<&Device>) -> Document {
    Document::default()
        .table(steps_table(rows))
        .lines(notes_on_steps(rows, device))
}

fn steps_table(rows: &[StepRow]) -> Table {
    let is_engine = rows.iter().any(|row| row.engine_kind().is_some());
    let mut table = TableBuilder::new(rows);

    table.number("step", |row| step_number(row.step));
    if table.rows_differ_in(|row| row.rank) {
        table.number("rank", |row| Cell::id(row.rank));
    }
    if table.rows_differ_in(|row| row.gpu) {
        table.number("GPU", |row| Cell::id(row.gpu));
    }
    if is_engine || table.rows_differ_in(|row| &row.kind) {
        table.text("kind", |row| row.kind.as_str());
    }
    if is_engine {
        table.number("requests", |row| Cell::count(row.requests));
    }
    if rows.iter().any(|row| row.tokens.is_some()) {
        table.number("tokens", |row| Cell::count(row.tokens));
        table.number("tokens/s", |row| Cell::number(row.tokens_per_s, grouped));
    }

    table.number("span", |row| Cell::time(row.timeline.span_us));
    table.number("compute", |row| share(row, row.timeline.compute_us));
    table.number("communication", |row| {
        share(row, row.timeline.exposed_comm_us)
    });
    table.number("copies", |row| share(row, row.timeline.exposed_transfer_us));
    table.number("idle", |row| share(row, row.timeline.idle_us));

    table.number("matmul FLOPs", |row| Cell::quantity(row.matmul_flops, ""));
    if rows.iter().any(|row| row.recompute_us != 0.0) {
        table.number("recomputed", |row| {
            Cell::quantity(row.recompute_matmul_flops, "")
        });
    }
    table.number("MFU", |row| share_of_peak(row, row.mfu, row.is_upper_bound));
    // An engine recomputes nothing, so its HFU would only repeat its MFU.
    if !is_engine {
        table.number("HFU", |row| share_of_peak(row, row.hfu, false));
    }
    table.number("MBU", |row| share_of_peak(row, row.mbu, false));
    table.text("", remarks);
    table.build()
}

/// A row without a step stands for the whole run.
fn step_number(step: Option<u64>) -> Cell {
    match step {
        Some(number) => Cell::count(number),
        None => Cell::text("all"),
    }
}

fn share(row: &StepRow, time_us: f64) -> Cell {
    Cell::percent(ratio(time_us, row.timeline.span_us))
}

fn share_of_peak(row: &StepRow, fraction: Option<f64>, is_upper_bound: bool) -> Cell {
    Cell::number(fraction, |fraction| {
        utilisation(fraction, row.is_lower_bound, is_upper_bound)
    })
}

fn remarks(row: &StepRow) -> String {
    let mut remarks = Vec::new();
    if row.inferred {
        remarks.push("inferred".to_owned());
    }
    if row.is_outlier {
        remarks.push("outlier".to_owned());
    }
    if let Some(guessed) = row.speculative_tokens {
        remarks.push(format!("{guessed} tokens guessed"));
    }
    if row.has_lost_records {
        remarks.push("lost records".to_owned());
    }
    if row.unrecorded_us > 0.0 {
        remarks.push(format!("{} unrecorded", duration(row.unrecorded_us)));
    }
    remarks.join(", ")
}

fn notes_on_steps(rows: &[StepRow], device: Option<&Device>) -> Vec<String> {
    let peak = match device {
        Some(device) => format!("{} peak of the {}", device.basis, device.name),
        None => "peak".to_owned(),
    };
    let mut notes = vec![
        "A step holds the work that it launched. Its span runs from the previous step's last work \
         to its own."
            .to_owned(),
        format!(
            "MFU is matmul FLOPs less recomputation, over the span, against each dtype's {peak}. \
             HFU includes recomputation. MBU is the bytes, over the span and the bandwidth."
        ),
    ];
    if rows
        .iter()
        .any(|row| row.is_lower_bound && row.mfu.is_some())
    {
        notes.push(
            "≥ marks a step with lost records, over 5% of its operator time unmodeled, or costs \
             that are the least possible."
                .to_owned(),
        );
    }
    if rows
        .iter()
        .any(|row| row.is_upper_bound && row.mfu.is_some())
    {
        notes.push(
            "≤ marks a step in which over 5% of the FLOPs may be recomputation, or are the most \
             possible. ≈ marks one that may be wrong either way."
                .to_owned(),
        );
    }
    notes
}

pub(crate) fn phases_document(rows: &[PhaseRow]) -> Document {
    let mut table = TableBuilder::new(rows);
    if table.rows_differ_in(|row| row.rank) {
        table.number("rank", |row| Cell::count(row.rank));
    }
    table.number("step", |row| step_number(row.step));
    table.text("phase", |row| {
        Cell::text(shortened(&row.phase, 48)).indented(usize::from(row.is_range))
    });
    table.number("host", |row| Cell::time(row.host_us));
    table.number("computing", |row| Cell::time(row.time_us));
    table.number("idle", |row| Cell::time(row.idle_us));
    table.number("communication", |row| {
        if row.collectives > 0.0 {
            Cell::time(row.communication_us)
        } else {
            Cell::time(None)
        }
    });
    table.number("host ahead", |row| Cell::time(row.lead_us));

    let note = "Host time leaves out waits for the device. \
                Indented rows are ranges, which overlap the phases.";
    Document::default()
        .table(table.build().compact())
        .lines([note])
}
