//! The screens of `host` and `gaps`, and the table of places on a host-bound first screen.

use super::{Per, calls_in_a_step};
use crate::analysis::host::{GapRow, HostGroupBy, HostOutline, HostRow};
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::run::host::HostCause;
use crate::units::{counted, duration, ratio, shortened};

const PLACE_WIDTH: usize = 64;
const KERNEL_WIDTH: usize = 40;

const FRAME_NOTE: &str = "A function's line is the one on which it starts, or on which it was when the recording began. \
                          Its time includes the PyTorch code that it calls, but not your other functions.";

/// The first `shown` of the rows, under a line with the totals of them all.
pub(crate) fn document(
    rows: &[HostRow],
    by: HostGroupBy,
    shown: usize,
    on_gpu: bool,
    per: Per,
) -> Document {
    let total =
        |time_of: fn(&HostRow) -> f64| rows.iter().map(time_of).fold(0.0, |sum, time| sum + time);
    let host_us = total(|row| row.host_us);
    let idle_us = total(|row| row.idle_us);
    if rows.is_empty() {
        return Document::default().lines(["The trace times no work of the CPU."]);
    }
    let scope = if per == Per::RUN {
        "In all"
    } else {
        "In a step"
    };
    let mut headline = format!("{scope}, the CPU works for {}", per.duration(host_us));
    if on_gpu {
        headline += &format!(
            ", and the GPU waits during {} of that work",
            per.duration(idle_us)
        );
    }
    let waiting_us = total(|row| row.waiting_us);
    if waiting_us > 0.0 {
        let awaited = if on_gpu { "the GPU" } else { "other ranks" };
        headline += &format!(
            ". The CPU also waits {} for {awaited}",
            per.duration(waiting_us)
        );
    }

    let first_rows = &rows[..rows.len().min(shown)];
    let mut table = TableBuilder::new(first_rows);
    table.text(by.name(), |row| shortened(&row.title, PLACE_WIDTH));
    if by != HostGroupBy::Cause {
        table.number("calls", |row| per.calls(row.calls));
    }
    table.number("CPU time", |row| per.time(row.host_us));
    if on_gpu {
        table.number("GPU idle", |row| per.time(row.idle_us));
        table.number("of idle", |row| Cell::percent(ratio(row.idle_us, idle_us)));
    } else {
        table.number("share", |row| Cell::percent(ratio(row.host_us, host_us)));
    }
    if first_rows.iter().any(|row| row.waiting_us > 0.0) {
        table.number("CPU waits", |row| {
            per.time((row.waiting_us > 0.0).then_some(row.waiting_us))
        });
    }
    if by != HostGroupBy::Cause {
        table.text("mostly", |row| cause_in_words(row.cause));
    }

    let mut notes = Vec::new();
    if first_rows.len() < rows.len() {
        notes.push(format!(
            "The first {} of {}.",
            first_rows.len(),
            counted(rows.len(), "row")
        ));
    }
    if by == HostGroupBy::Place
        && first_rows
            .iter()
            .any(|row| row.title != row.name && row.name.contains("): "))
    {
        notes.push(FRAME_NOTE.to_owned());
    }
    Document::default()
        .lines([format!("{headline}.")])
        .table(table.build())
        .lines(notes)
}

/// The places for which the GPU waits longest. Counts and times are divided by `steps`.
pub(crate) fn places_table(
    outline: &HostOutline,
    room: usize,
    steps: usize,
    on_gpu: bool,
) -> Table {
    let first_title = match outline.rank {
        Some(rank) => format!("where rank {rank}'s CPU is"),
        None => "where the CPU is".to_owned(),
    };
    let mut table = TableBuilder::new(outline.places.iter().take(room));
    table.text(&first_title, |row| shortened(&row.title, PLACE_WIDTH));
    table.number("calls", |row| match row.calls {
        Some(calls) => calls_in_a_step(calls, steps),
        None => Cell::count(None),
    });
    table.number("CPU time", |row| Cell::time(row.host_us / steps as f64));
    let idle_title = if on_gpu { "GPU idle" } else { "overhead" };
    table.number(idle_title, |row| Cell::time(row.idle_us / steps as f64));
    table.text("mostly", |row| cause_in_words(row.cause));
    table.build().compact()
}

/// The given gaps, under a line about all `count` of them.
pub(crate) fn gaps_document(
    rows: &[GapRow],
    count: usize,
    idle_us: f64,
    on_gpu: bool,
    per: Per,
) -> Document {
    if count == 0 {
        return Document::default().lines(["There are no gaps between the pieces of work."]);
    }
    let mut headline = format!(
        "{} for {}{}, in {}.",
        if on_gpu {
            "The GPU is idle"
        } else {
            "No operator computes"
        },
        per.duration(idle_us),
        if per == Per::RUN { "" } else { " of a step" },
        per.counted(count as u64, "gap")
    );
    if per != Per::RUN {
        headline += " These are the longest of all steps.";
    } else if rows.len() < count {
        let shown_us: f64 = rows.iter().map(|row| row.time_us).sum();
        headline += &match rows.len() {
            1 => format!(" The longest takes {}.", duration(shown_us)),
            shown => format!(" The longest {shown} take {}.", duration(shown_us)),
        };
    }
    let mut table = TableBuilder::new(rows);
    table.number("start", |row| Cell::time(row.start_us));
    table.number("step", |row| Cell::id(row.step));
    table.number("time", |row| Cell::time(row.time_us));
    table.text("cause", |row| cause_in_words(row.cause));
    table.text("place", |row| {
        shortened(row.place_title.as_deref().unwrap_or(""), PLACE_WIDTH)
    });
    table.text("next kernel", |row| {
        shortened(row.kernel_title.as_deref().unwrap_or(""), KERNEL_WIDTH)
    });
    Document::default()
        .lines([headline])
        .table(table.build().compact())
}

pub(crate) fn cause_in_words(cause: &str) -> String {
    match cause.parse::<HostCause>() {
        Ok(cause) => cause.in_words().to_owned(),
        Err(_) => cause.replace('_', " ").replace("gpu", "GPU"),
    }
}
