//! The page that sums up an archive. It keeps only what it will show, however many rows it is given.

use super::page;
use super::section::Figure;
use crate::analysis::summary::archive::TraceRow;
use crate::error::Result;
use crate::output::chart::{Style, Trend, TrendPoint, trend};
use crate::output::document::{Cell, Table};
use crate::output::views::utilisation;
use crate::units::{counted, joined, ratio, shortened};
use serde::Serialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const MAX_ROWS: usize = 1000;
const MAX_OPERATORS: usize = 100;
const MAX_POINTS: usize = 1000;

/// One operator, summed over an archive.
#[derive(Default)]
struct OperatorSums {
    traces: u64,
    latest_trace: usize,
    calls: u64,
    time_us: f64,
    /// Above its floor.
    recoverable_us: f64,
}

struct RankedTrace {
    /// In a step.
    recoverable_us: Option<f64>,
    cells: [Cell; 9],
    links: Links,
}

#[derive(Serialize)]
struct Links {
    report: Option<String>,
    trace: Option<String>,
}

struct Point {
    path: String,
    report: String,
    device: String,
    seconds_since_1970: f64,
    mfu: Cell,
    step: Cell,
}

#[derive(Default)]
pub(crate) struct Index {
    files: usize,
    analysed: usize,
    /// The charts show one trace in this many.
    stride: usize,
    statuses: BTreeMap<&'static str, usize>,
    devices: BTreeSet<String>,
    /// The most recoverable time first.
    ranked: Vec<RankedTrace>,
    unread: Vec<[Cell; 3]>,
    points: Vec<Point>,
    operators: BTreeMap<String, OperatorSums>,
}

#[derive(Serialize)]
struct Page {
    name: &'static str,
    facts: [String; 1],
    traces: Table,
    links: Vec<Links>,
    operators: Table,
    unread: Table,
    figures: Vec<Figure>,
}

fn text(field: &Option<String>, width: usize) -> Cell {
    Cell::text(shortened(field.as_deref().unwrap_or(""), width))
}

impl Index {
    /// For an archive of which this many traces were analysed.
    pub fn new(analysed: usize) -> Self {
        Self {
            stride: analysed / MAX_POINTS + 1,
            ..Self::default()
        }
    }

    /// Takes a row of the `traces` table.
    pub fn add_trace(&mut self, row: &TraceRow) {
        self.files += 1;
        *self.statuses.entry(row.status.name()).or_default() += 1;
        let path = Cell::text(shortened(&row.key.path, 80));
        let status = Cell::text(row.status.name());
        let Some(span_us) = row.span_us else {
            let has_room = self.unread.len() < MAX_ROWS;
            return self
                .unread
                .extend(has_room.then(|| [path, status, text(&row.reason, 400)]));
        };
        let device = row
            .key
            .device
            .clone()
            .unwrap_or_else(|| "unknown".to_owned());
        // Release 0.1.1 did not store the mark, and set it by the same share.
        let is_lower_bound = row
            .is_lower_bound
            .unwrap_or(row.modeled_fraction < Some(0.95));
        let mfu = Cell::number(row.mfu, |mfu| utilisation(mfu, is_lower_bound));
        let step = Cell::time(row.step_us);
        if self.analysed.is_multiple_of(self.stride)
            && let Some(time) = row
                .key
                .recorded_at
                .as_ref()
                .and_then(|time| time.since_1970())
        {
            self.points.push(Point {
                path: path.text.clone(),
                report: row.report.clone().unwrap_or_default(),
                device: device.clone(),
                seconds_since_1970: time.as_secs_f64(),
                mfu: mfu.clone(),
                step: step.clone(),
            });
        }
        self.analysed += 1;
        self.devices.insert(device);

        let share = row.recoverable_us.and_then(|time| ratio(time, span_us));
        let recoverable_us = share.map(|share| share * row.step_us.unwrap_or(span_us));
        let cells = [
            path,
            text(&row.key.device, 80),
            status,
            step,
            mfu,
            Cell::text(
                row.limit
                    .as_deref()
                    .or(row.bound.as_deref())
                    .unwrap_or("-")
                    .replace('_', " "),
            ),
            Cell::time(recoverable_us),
            Cell::percent(share),
            text(&row.top_finding, 80),
        ];
        let links = Links {
            report: row.report.clone(),
            trace: row.annotated.clone(),
        };
        let place = self
            .ranked
            .partition_point(|other| other.recoverable_us >= recoverable_us);
        self.ranked.insert(
            place,
            RankedTrace {
                recoverable_us,
                cells,
                links,
            },
        );
        self.ranked.truncate(MAX_ROWS);
    }

    /// Takes a row of the `ops` table that belongs to the latest trace.
    pub fn add_operator(&mut self, row: &Value) {
        let (Some(name), Some(time), Some(floor)) = (
            row["name"].as_str(),
            row["time_us"].as_f64(),
            row["floor_us"].as_f64(),
        ) else {
            return;
        };
        let sums = self.operators.entry(name.to_owned()).or_default();
        sums.traces +=
            u64::from(std::mem::replace(&mut sums.latest_trace, self.files) != self.files);
        sums.calls += row["calls"].as_u64().unwrap_or(0);
        sums.time_us += time;
        sums.recoverable_us += (time - floor).max(0.0);
    }

    /// `None` if no trace has both a date and the value.
    fn figure(&self, name: &'static str, what: Trend, cell: fn(&Point) -> &Cell) -> Option<Figure> {
        let placed = self.points.iter().filter_map(|point| {
            Some(TrendPoint {
                path: &point.path,
                device: &point.device,
                seconds_since_1970: point.seconds_since_1970,
                value: cell(point).value.filter(|&value| value > 0.0)?,
                detail: format!("step {} · MFU {}", point.step.text, point.mfu.text),
                link: &point.report,
            })
        });
        let (points, devices): (Vec<_>, _) = (
            placed.collect(),
            self.devices.iter().map(String::as_str).collect(),
        );
        let low = |style: &Style| Style {
            size: (style.size.0, 560),
            ..style.clone()
        };
        (!points.is_empty())
            .then(|| Figure::new(name, |style| trend(what, &points, &devices, &low(style))))
    }

    fn operator_table(&self) -> Table {
        let mut ranked: Vec<(&String, &OperatorSums)> = self.operators.iter().collect();
        ranked.sort_by(|a, b| b.1.recoverable_us.total_cmp(&a.1.recoverable_us));
        let rows = ranked.into_iter().take(MAX_OPERATORS).map(|(name, sums)| {
            [
                Cell::text(shortened(name, 80)),
                Cell::count(sums.traces),
                Cell::count(sums.calls),
                Cell::time(sums.time_us),
                Cell::time(sums.recoverable_us),
            ]
        });
        Table::new("operator|>traces|>calls|>time|>above its floor", rows)
    }

    fn headline(&self) -> String {
        let statuses = joined(
            self.statuses
                .iter()
                .map(|(status, count)| format!("{count} {status}")),
            ", ",
        );
        let is_cut = self.analysed.max(self.files - self.analysed) > MAX_ROWS;
        let cut =
            is_cut.then(|| format!(". Tables here stop at {MAX_ROWS} rows; traces.csv has all."));
        format!(
            "{}: {statuses}{}",
            counted(self.files, "file"),
            cut.unwrap_or_default()
        )
    }

    pub fn into_page(self) -> Result<String> {
        let figures = [
            self.figure("mfu", Trend::Mfu, |point| &point.mfu),
            self.figure("step-time", Trend::StepTime, |point| &point.step),
        ];
        let figures = figures.into_iter().flatten().collect();
        let facts = [self.headline()];
        let operators = self.operator_table();
        let (rows, links): (Vec<_>, _) = self
            .ranked
            .into_iter()
            .map(|trace| (trace.cells, trace.links))
            .unzip();
        let traces = Table::new(
            "path|device|status|>step|>MFU|bound by|>recoverable|>of step|first fix",
            rows,
        );
        let traces = traces
            .compact()
            .without(self.statuses.len() == 1, &["status"]);
        let unread = Table::new("path|status|why", self.unread);
        page::render(
            "index.html",
            &Page {
                name: "Trace archive",
                facts,
                traces,
                links,
                operators,
                unread,
                figures,
            },
        )
    }
}
