//! Which rows become marks, where they sit, and which of them the axes must fit.

use super::Series;
use crate::analysis::OpRow;
use crate::output::chart::canvas::Point;
use indexmap::IndexSet;

/// The axes fit the operators that take this much of the time, so that trifles do not stretch them.
const FITTED_SHARE: f64 = 0.985;

/// Calls so small that their time is all latency would stretch the axes by many decades. They are
/// those that move data this many times slower than the typical microsecond of the trace does.
const CRAWLING: f64 = 30.0;

/// The two panels of the chart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    /// TFLOP/s against FLOP per byte.
    Roofline,
    /// GB/s alone, for work without FLOPs.
    Bandwidth,
}

pub(super) struct Mark<'a> {
    pub series: usize,
    pub index: usize,
    pub row: &'a OpRow,
    /// Of a step, so that runs of different lengths compare.
    pub time: f64,
    pub side: Side,
    /// FLOP per byte and TFLOP/s; or without FLOPs, a place across the panel and GB/s.
    pub value: Point,
    pub sets_axes: bool,
}

fn typical_gb_s(rows: &[(usize, &OpRow)], total_us: f64) -> f64 {
    let mut rates: Vec<(f64, f64)> = rows
        .iter()
        .map(|(_, row)| (row.gb_s.unwrap_or(0.0), row.time_us))
        .collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut slower = 0.0;
    let middle = rates.iter().find(|(_, time)| {
        slower += time;
        slower >= total_us / 2.0
    });
    middle.map_or(0.0, |&(rate, _)| rate)
}

/// Steps of the golden ratio spread any number of marks evenly across the panel.
fn place_across(column: usize) -> f64 {
    0.15 + 0.7 * ((0.5 + 0.618 * column as f64) % 1.0)
}

/// Longest first.
pub(super) fn marks<'a>(all: &[Series<'a>]) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    let mut columns = IndexSet::new();
    for (series, one) in all.iter().enumerate() {
        let rows: Vec<_> = one
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.gb_s > Some(0.0))
            .collect();
        let total: f64 = rows.iter().map(|(_, row)| row.time_us).sum();
        let slowest = typical_gb_s(&rows, total) / CRAWLING;
        let steps = one.steps();
        let mut before = 0.0;
        for (index, row) in rows {
            let (side, value) = match (row.flop_per_byte, row.tflop_s) {
                (Some(intensity), Some(rate)) if rate > 0.0 => (Side::Roofline, (intensity, rate)),
                _ => {
                    let (column, _) = columns.insert_full((row.title(), &row.shapes));
                    (
                        Side::Bandwidth,
                        (place_across(column), row.gb_s.unwrap_or(0.0)),
                    )
                }
            };
            let keeps_pace = row.gb_s >= Some(slowest)
                || row.time_us > total / 10.0
                || row.roof_fraction > Some(0.05);
            let sets_axes = before < FITTED_SHARE * total && keeps_pace;
            marks.push(Mark {
                series,
                index,
                row,
                time: row.time_us / steps,
                side,
                value,
                sets_axes,
            });
            before += row.time_us;
        }
    }
    marks.sort_by(|a, b| b.time.total_cmp(&a.time));
    marks
}

/// The values that the axes of one side must fit.
pub(super) fn fitted(marks: &[Mark], side: Side) -> Vec<Point> {
    let on_side = || marks.iter().filter(|mark| mark.side == side);
    let any_sets_axes = on_side().any(|mark| mark.sets_axes);
    on_side()
        .filter(|mark| mark.sets_axes || !any_sets_axes)
        .map(|mark| mark.value)
        .collect()
}
