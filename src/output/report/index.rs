//! The page that sums up an archive.

use super::page;
use super::sections::Figure;
use crate::error::Result;
use crate::output::chart::{Style, Trend, trend};
use crate::output::document::{Cell, Table};
use crate::units::{counted, joined, ratio, shortened};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MAX_ROWS: usize = 1000;
const MAX_POINTS: usize = 4000;

/// One operator, summed over an archive.
#[derive(Default)]
pub(crate) struct ArchiveOperator {
    pub traces: u64,
    pub calls: u64,
    pub time_us: f64,
    /// Above its floor.
    pub recoverable_us: f64,
}

/// `traces` are rows of the `traces` table.
pub(crate) fn index_page(traces: &[Value], operators: &BTreeMap<String, ArchiveOperator>) -> Result<String> {
    let text = |row: &Value, key: &str| {
        Cell::text(shortened(row[key].as_str().unwrap_or(""), if key == "reason" { 400 } else { 80 }))
    };
    let (mut read, unread): (Vec<&Value>, Vec<&Value>) = traces.iter().partition(|row| row["span_us"].is_number());
    let devices = read.iter().map(|row| row["device"].as_str().unwrap_or("unknown")).collect();
    let chart = |name, what, key: &str| {
        let point = |row: &'_ Value| {
            let time = humantime::parse_rfc3339(row["recorded_at"].as_str()?)
                .ok()?
                .duration_since(std::time::UNIX_EPOCH)
                .ok()?;
            Some((time.as_secs_f64(), row[key].as_f64().filter(|&value| value > 0.0)?))
        };
        let sample = read.iter().step_by(read.len() / MAX_POINTS + 1);
        let points: Vec<_> = sample
            .filter_map(|row| {
                point(row).map(|(time, value)| (row["device"].as_str().unwrap_or("unknown"), time, value))
            })
            .collect();
        Figure::new(name, &trend(what, &points, &devices, &Style { size: (1280, 500), ..Style::default() }))
    };
    let figures = [chart("mfu", Trend::Mfu, "mfu"), chart("step-time", Trend::StepTime, "step_us")];

    let recoverable = |row: &Value| row["recoverable_us"].as_f64().unwrap_or(0.0);
    read.sort_by(|a, b| recoverable(b).total_cmp(&recoverable(a)));
    let trace_row = |row: &&Value| {
        let share = Cell::percent(ratio(recoverable(row), row["span_us"].as_f64().unwrap_or(0.0)));
        let (step, mfu) = (Cell::time(row["step_us"].as_f64()), Cell::percent(row["mfu"].as_f64()));
        [
            text(row, "path"),
            text(row, "device"),
            text(row, "status"),
            step,
            mfu,
            text(row, "bound"),
            Cell::time(recoverable(row)),
            share,
            text(row, "top_finding"),
        ]
    };
    let links: Vec<Value> =
        read.iter().take(MAX_ROWS).map(|row| json!([["report", row["report"]], ["trace", row["annotated"]]])).collect();
    let mut ranked: Vec<(&String, &ArchiveOperator)> = operators.iter().collect();
    ranked.sort_by(|a, b| b.1.recoverable_us.total_cmp(&a.1.recoverable_us));
    let operator_row = |(name, sums): (&String, &ArchiveOperator)| {
        [
            Cell::text(shortened(name, 80)),
            Cell::count(sums.traces),
            Cell::count(sums.calls),
            Cell::time(sums.time_us),
            Cell::time(sums.recoverable_us),
        ]
    };
    let mut statuses: BTreeMap<&str, usize> = BTreeMap::new();
    traces.iter().for_each(|row| *statuses.entry(row["status"].as_str().unwrap_or("")).or_default() += 1);
    let cut = if read.len().max(unread.len()) > MAX_ROWS {
        format!(". Tables here stop at {MAX_ROWS} rows; traces.csv has all.")
    } else {
        String::new()
    };
    let page = json!({
        "name": "Trace archive",
        "facts": [format!("{}: {}{cut}", counted(traces.len(), "file"), joined(statuses.iter().map(|(status, count)| format!("{count} {status}")), ", "))],
        "traces": Table::new("path|device|status|>step|>MFU|bound|>recoverable|>of span|first fix", read.iter().take(MAX_ROWS).map(trace_row)),
        "links": links,
        "operators": Table::new("operator|>traces|>calls|>time|>above its floor", ranked.into_iter().take(100).map(operator_row)),
        "unread": Table::new("path|status|why", unread.iter().take(MAX_ROWS).map(|row| [text(row, "path"), text(row, "status"), text(row, "reason")])),
        "figures": figures,
    });
    page::render("index.html", &page)
}
