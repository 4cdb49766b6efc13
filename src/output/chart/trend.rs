//! The chart of one figure of many traces against the dates on which they were recorded.
//!
//! The index page of a batch shows it. Each trace is a mark that links to the trace's own page.

use super::axis::{Axis, Plane, plain, round_tick};
use super::canvas::Canvas;
use super::theme::{GREY, Marker};
use super::{Chart, Style};
use crate::units::{counted, duration};
use indexmap::{IndexMap, IndexSet};
use std::time::{Duration, UNIX_EPOCH};

const SECONDS_PER_DAY: f64 = 86_400.0;
/// Later dates are clamped to this one, because formatting fails beyond the year 9999.
const MAX_SECONDS_SINCE_1970: f64 = 1e11;
/// Over a longer period, the labels of the dates leave out the time of day.
const MAX_DAYS_WITH_TIME: f64 = 6.0;
/// The axis extends beyond the first and the last date by this share of the period between them.
const DATE_MARGIN_SHARE: f64 = 0.08;
/// The margin is at least this many days, about half an hour, so that a single date has an axis.
const MIN_DATE_MARGIN_DAYS: f64 = 0.02;
/// With more traces than this, the marks are drawn smaller so that they overlap less.
const MAX_LARGE_MARKS: usize = 200;

/// The figure that is followed over time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trend {
    Mfu,
    StepTime,
}

/// One trace in the chart.
pub(crate) struct TrendPoint<'a> {
    pub path: &'a str,
    pub device: &'a str,
    /// When the trace was recorded.
    pub seconds_since_1970: f64,
    /// The MFU as a fraction, or the step time in microseconds.
    pub value: f64,
    /// The value in words, with any marks that qualify it, for when the pointer is on the trace.
    pub detail: String,
    /// The address of the trace's page.
    pub link: &'a str,
}

impl TrendPoint<'_> {
    fn days_since_1970(&self) -> f64 {
        self.seconds_since_1970 / SECONDS_PER_DAY
    }
}

/// Charts `points` by date. A device's place in `devices` decides its marker, so charts that are
/// given the same `devices` mark each device alike.
pub(crate) fn trend(
    figure: Trend,
    points: &[TrendPoint],
    devices: &IndexSet<&str>,
    style: &Style,
) -> Chart {
    let name = match figure {
        Trend::Mfu => "MFU",
        Trend::StepTime => "Step time",
    };
    let subtitle = format!("{} with a date and a value", counted(points.len(), "trace"));
    let mut canvas = Canvas::new(style, &format!("{name} by date of recording"), &subtitle);
    if points.is_empty() {
        return canvas.finish_with_message("No trace has both a date and this value.");
    }
    canvas.legend(&legend(points, devices));

    let mut plane = Plane::inside(canvas.free, date_axis(points), value_axis(figure, points));
    // Dates are wide labels, and the last one needs room beyond the axis.
    plane.area.right -= 40.0;
    plane.draw_y(&mut canvas, name);
    plane.draw_x(&mut canvas, &plane.x.ticks(), "recorded, UTC");

    let radius = if points.len() > MAX_LARGE_MARKS {
        4.0
    } else {
        7.0
    };
    for point in points {
        let centre = plane.at((point.days_since_1970(), point.value));
        let (_, marker) = legend_entry(point.device, devices);
        // The page's script shows `shapes` under the name, as it does for a roofline's marks.
        let data = [
            ("name", point.path),
            ("shapes", point.device),
            ("detail", &point.detail),
            ("link", point.link),
        ];
        canvas.group("mark", &data, |canvas| {
            canvas.marker(centre, radius, marker)
        });
    }
    canvas.finish()
}

/// One entry for each device that has a point.
fn legend(points: &[TrendPoint], devices: &IndexSet<&str>) -> Vec<(String, Marker)> {
    // Several devices can share the entry `others`, which the map lists only once.
    let mut entries = IndexMap::new();
    for &device in devices {
        if points.iter().any(|point| point.device == device) {
            let (name, marker) = legend_entry(device, devices);
            entries.insert(name, marker);
        }
    }
    entries.into_iter().collect()
}

/// A device's name and marker. Once the markers run out, further devices are all `others`.
fn legend_entry(device: &str, devices: &IndexSet<&str>) -> (String, Marker) {
    match devices.get_index_of(device) {
        Some(index) if index < Marker::DISTINCT => (device.to_owned(), Marker::of_series(index)),
        _ => ("others".to_owned(), GREY.into()),
    }
}

fn value_axis(figure: Trend, points: &[TrendPoint]) -> Axis {
    let values = points.iter().map(|point| point.value);
    match figure {
        Trend::Mfu => {
            let highest = values.fold(0.0, f64::max);
            Axis::linear(0.0, highest * 1.1, |mfu| plain(mfu * 100.0) + "%")
        }
        Trend::StepTime => Axis::log(values, |time_us| round_tick(&duration(time_us))),
    }
}

/// An axis of days since 1970.
fn date_axis(points: &[TrendPoint]) -> Axis {
    let days = points.iter().map(TrendPoint::days_since_1970);
    let first = days.clone().fold(f64::MAX, f64::min);
    let last = days.fold(0.0, f64::max);
    let period = last - first;
    let margin = (period * DATE_MARGIN_SHARE).max(MIN_DATE_MARGIN_DAYS);
    let label = if period > MAX_DAYS_WITH_TIME {
        date
    } else {
        date_and_time
    };
    Axis::linear(first - margin, last + margin, label)
}

fn date(days_since_1970: f64) -> String {
    date_and_time(days_since_1970)[.."YYYY-MM-DD".len()].to_owned()
}

fn date_and_time(days_since_1970: f64) -> String {
    let seconds = (days_since_1970 * SECONDS_PER_DAY).clamp(0.0, MAX_SECONDS_SINCE_1970);
    let time = UNIX_EPOCH + Duration::from_secs(seconds as u64);
    let timestamp = humantime::format_rfc3339_seconds(time).to_string();
    timestamp[.."YYYY-MM-DDThh:mm".len()].replace('T', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_count_from_1970() {
        assert_eq!(date(31.5), "1970-02-01");
        assert_eq!(date_and_time(31.5), "1970-02-01 12:00");
    }
}
