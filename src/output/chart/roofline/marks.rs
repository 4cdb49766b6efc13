//! Decides which rows become marks on a roofline, where they sit, and which the axes must fit.
//!
//! Tiny calls, whose time is all latency, would stretch the logarithmic axes by many decades. So
//! the axes need only fit the longest rows, up to 98.5% of the time, and not even those that crawl.
//! Other rows are drawn if they happen to lie within the axes.
//!
//! ```text
//! row       time    GB/s    sets the axes
//! matmul     80%     900    yes; it holds the median microsecond, so 900 / 30 = 30 GB/s is slow
//! softmax    15%     600    yes
//! fill        4%       2    no: it crawls, far below its roof, and takes under 10% of the time
//! add         1%     700    no: the longer rows already take 99% of the time
//! ```

use crate::analysis::OpRow;
use crate::output::chart::geometry::Point;
use crate::output::chart::theme::{Colour, Marker, Shape};
use crate::output::chart::{LINKED_ROWS, Series};
use crate::output::views::Per;
use indexmap::IndexSet;

/// The axes fit the longest rows that together take this share of the time.
const FITTED_SHARE: f64 = 0.985;
/// A row crawls if it moves data over this many times slower than the run's median microsecond.
const MAX_SLOWDOWN: f64 = 30.0;
/// A row that takes more than one part in this many of the time sets the axes even if it crawls.
const MAJOR_ROW_ONE_IN: f64 = 10.0;
/// A row above this fraction of its roof does real work, however little data it moves.
const MIN_ROOF_FRACTION: f64 = 0.05;

/// The two panels of the chart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PanelKind {
    /// TFLOP/s against FLOP per byte.
    Roofline,
    /// GB/s alone, for work without FLOPs.
    Bandwidth,
}

/// One row of one run's operator table, as a point on the chart.
pub(super) struct Mark<'a> {
    /// The run's position among the overlaid runs.
    pub run: usize,
    /// The row's position in its run's table.
    pub row_index: usize,
    pub row: &'a OpRow,
    /// The row's time per step, so that runs of different lengths compare.
    pub time_us: f64,
    /// What the mark's tooltip describes.
    pub per: Per,
    pub panel: PanelKind,
    /// On the roofline, FLOP per byte and TFLOP/s. On the bandwidth panel, a fraction of the
    /// panel's width and GB/s.
    pub value: Point,
    /// Whether the axes must reach this mark.
    pub sets_axes: bool,
}

impl Mark<'_> {
    /// Whether the mark is drawn by itself, where a page can link it to its row.
    pub fn is_linked(&self) -> bool {
        self.row_index < LINKED_ROWS
    }
}

/// A mark for each row that has a rate, with the longest first.
pub(super) fn marks_of_runs<'a>(runs: &[Series<'a>]) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    // On the bandwidth panel an operator keeps its column in every run, so a change is vertical.
    let mut columns = IndexSet::new();
    for (run, series) in runs.iter().enumerate() {
        let rated_rows: Vec<(usize, &OpRow)> = series
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.gb_s > Some(0.0))
            .collect();
        let total_us: f64 = rated_rows.iter().map(|(_, row)| row.time_us).sum();
        let rates = rated_rows
            .iter()
            .map(|(_, row)| (row.gb_s.unwrap_or(0.0), row.time_us));
        let slowest_gb_s = median_by_time(rates.collect(), total_us) / MAX_SLOWDOWN;

        let mut longer_rows_us = 0.0;
        for (row_index, row) in rated_rows {
            let (panel, value) = match (row.flop_per_byte, row.tflop_s) {
                (Some(intensity), Some(rate)) if rate > 0.0 => {
                    (PanelKind::Roofline, (intensity, rate))
                }
                _ => {
                    let (column, _) = columns.insert_full((row.title(), &row.shapes));
                    (
                        PanelKind::Bandwidth,
                        (column_position(column), row.gb_s.unwrap_or(0.0)),
                    )
                }
            };
            let is_among_longest = longer_rows_us < FITTED_SHARE * total_us;
            let does_real_work = row.gb_s >= Some(slowest_gb_s)
                || row.time_us > total_us / MAJOR_ROW_ONE_IN
                || row.roof_fraction > Some(MIN_ROOF_FRACTION);
            marks.push(Mark {
                run,
                row_index,
                row,
                per: Per::of(series.summary),
                time_us: row.time_us / series.step_count(),
                panel,
                value,
                sets_axes: is_among_longest && does_real_work,
            });
            longer_rows_us += row.time_us;
        }
    }
    marks.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
    marks
}

/// The rate at or below which half of `total_us` is spent, given pairs of a rate and its time.
fn median_by_time(mut rates: Vec<(f64, f64)>, total_us: f64) -> f64 {
    rates.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut slower_us = 0.0;
    for (rate, time_us) in rates {
        slower_us += time_us;
        if slower_us >= total_us / 2.0 {
            return rate;
        }
    }
    0.0
}

/// Where a column lies on the bandwidth panel, from 0.15 to 0.85 of its width. Steps of the golden
/// ratio spread any number of columns evenly, starting in the middle.
fn column_position(column: usize) -> f64 {
    0.15 + 0.7 * ((0.5 + 0.618 * column as f64) % 1.0)
}

/// The values that a panel's axes must fit. If no mark of the panel sets the axes, all of them do.
pub(super) fn values_to_fit(marks: &[Mark], panel: PanelKind) -> Vec<Point> {
    let mut fitted: Vec<&Mark> = marks.iter().filter(|mark| mark.panel == panel).collect();
    if fitted.iter().any(|mark| mark.sets_axes) {
        fitted.retain(|mark| mark.sets_axes);
    }
    fitted.iter().map(|mark| mark.value).collect()
}

/// The marker of a run in an overlay. Earlier runs are rings, so that the last never hides them.
pub(super) fn overlay_marker(run: usize, run_count: usize) -> Marker {
    let shape = if run + 1 < run_count {
        Shape::Ring
    } else {
        Shape::Disc
    };
    Marker(Colour::of_series(run), shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_rate_is_weighted_by_time() {
        let rates = vec![(900.0, 80.0), (600.0, 15.0), (2.0, 4.0), (700.0, 1.0)];
        assert_eq!(median_by_time(rates, 100.0), 900.0);
    }
}
