//! The index's charts of MFU and step time against the date of each recording.

use super::traces::{mfu_cell, short_path};
use crate::analysis::summary::archive::TraceRow;
use crate::output::chart::{Style, Trend, TrendPoint, trend};
use crate::output::document::Cell;
use crate::output::report::section::Figure;
use std::collections::BTreeSet;

/// A larger archive is thinned out evenly to about this many points.
const MAX_POINTS: usize = 1000;
/// The height of each chart, in pixels.
const CHART_HEIGHT: u32 = 560;

/// One trace that has a date.
struct Point {
    path: String,
    report: String,
    device: String,
    seconds_since_1970: f64,
    mfu: Cell,
    step: Cell,
}

pub(super) struct Trends {
    /// The charts show one trace in this many.
    stride: usize,
    points: Vec<Point>,
    /// The devices of all traces, charted or not. Their order gives each its colour.
    devices: BTreeSet<String>,
}

impl Trends {
    pub fn new(expected_traces: usize) -> Self {
        Self {
            stride: expected_traces / MAX_POINTS + 1,
            points: Vec::new(),
            devices: BTreeSet::new(),
        }
    }

    /// `index` counts the analysed traces from 0.
    pub fn add(&mut self, index: usize, row: &TraceRow) {
        let device = row.key.device.as_deref().unwrap_or("unknown");
        self.devices.insert(device.to_owned());
        if index.is_multiple_of(self.stride)
            && let Some(recorded_at) = &row.key.recorded_at
            && let Some(since_1970) = recorded_at.since_1970()
        {
            self.points.push(Point {
                path: short_path(row),
                report: row.report.clone().unwrap_or_default(),
                device: device.to_owned(),
                seconds_since_1970: since_1970.as_secs_f64(),
                mfu: mfu_cell(row),
                step: Cell::time(row.step_us),
            });
        }
    }

    pub fn figures(&self) -> Vec<Figure> {
        let figures = [
            self.figure("mfu", Trend::Mfu),
            self.figure("step-time", Trend::StepTime),
        ];
        figures.into_iter().flatten().collect()
    }

    /// `None` if no trace has both a date and the figure in question.
    fn figure(&self, name: &'static str, measure: Trend) -> Option<Figure> {
        let points: Vec<TrendPoint> = self
            .points
            .iter()
            .filter_map(|point| point.in_chart_of(measure))
            .collect();
        if points.is_empty() {
            return None;
        }
        let devices = self.devices.iter().map(String::as_str).collect();
        Some(Figure::new(name, |style| {
            let style = Style {
                size: (style.size.0, CHART_HEIGHT),
                ..style.clone()
            };
            trend(measure, &points, &devices, &style)
        }))
    }
}

impl Point {
    fn in_chart_of(&self, measure: Trend) -> Option<TrendPoint<'_>> {
        let cell = match measure {
            Trend::Mfu => &self.mfu,
            Trend::StepTime => &self.step,
        };
        Some(TrendPoint {
            path: &self.path,
            device: &self.device,
            seconds_since_1970: self.seconds_since_1970,
            value: cell.value.filter(|&value| value > 0.0)?,
            detail: format!("step {} · MFU {}", self.step.text, self.mfu.text),
            link: &self.report,
        })
    }
}
