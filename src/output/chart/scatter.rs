//! Charts of points: bandwidth against message size, and a figure over the dates of recording.

use super::axis::{Axis, Plane, plain, round_tick};
use super::canvas::{Canvas, Pen};
use super::theme::{Colour, GREY, INK, Marker};
use super::{Chart, Style};
use crate::analysis::job::comms::Comms;
use crate::units::{counted, duration, figure, quantity};
use indexmap::{IndexMap, IndexSet};
use std::time::{Duration, UNIX_EPOCH};

pub(crate) fn bandwidth(comms: &Comms, style: &Style) -> Chart {
    let subtitle = format!(
        "{} over {}",
        counted(comms.rows.len(), "collective"),
        counted(comms.ranks.len(), "rank")
    );
    let mut canvas = Canvas::new(style, "Bus bandwidth by message size", &subtitle);
    let points: Vec<_> = comms
        .groups
        .iter()
        .filter_map(|group| Some((group, (group.bytes? as f64, group.bus_gb_s?))))
        .collect();
    let Some(longest) = points.first().map(|(group, _)| group.time_us) else {
        return canvas.saying("No collective has a known size and group.");
    };
    let kinds: IndexSet<&str> = points.iter().map(|(group, _)| group.kind).collect();
    canvas.legend(
        &kinds
            .iter()
            .enumerate()
            .map(|(index, kind)| ((*kind).to_owned(), Colour::of_series(index)))
            .collect::<Vec<_>>(),
    );
    let basis = if comms.ranks.len() > 1 {
        "By the shortest rank's duration"
    } else {
        "With one rank, times include waiting, so these are lower bounds"
    };
    canvas.caption(&format!(
        "{basis}. Bus bandwidth is as nccl-tests defines it. Area shows time."
    ));
    let highest = points
        .iter()
        .map(|&(_, (_, rate))| rate)
        .chain(comms.link_gb_s)
        .fold(0.0, f64::max);
    let sizes = Axis::log(points.iter().map(|&(_, (bytes, _))| bytes), |bytes| {
        round_tick(&quantity(bytes, "B"))
    });
    let plane = Plane::inside(
        canvas.free,
        sizes,
        Axis::linear(highest * -0.05, highest * 1.12, plain),
    );
    plane.draw_y(&mut canvas, "bus GB/s");
    plane.draw_x(&mut canvas, &sizes.ticks(), "message size");
    if let Some(link) = comms.link_gb_s {
        let ends = [sizes.low, sizes.high].map(|size| plane.at((size, link)));
        canvas.line(&ends, INK, 2.5);
        canvas.text(
            &format!("link {} GB/s", figure(link)),
            (ends[0].0 + 6.0, ends[0].1 - 13.0),
            Pen {
                bold: true,
                size: 14.0,
                ..Pen::BODY
            },
        );
    }
    for (group, value) in points {
        canvas.disc(
            plane.at(value),
            (22.0 * (group.time_us / longest).sqrt()).max(4.5),
            Colour::of_series(kinds.get_index_of(group.kind).unwrap_or(0)),
        );
    }
    canvas.finish()
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trend {
    Mfu,
    StepTime,
}

const DAY: f64 = 86_400.0;

fn timestamp(days: f64) -> String {
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs((days * DAY).clamp(0.0, 1e11) as u64),
    )
    .to_string()
}

/// One trace.
pub(crate) struct TrendPoint<'a> {
    pub path: &'a str,
    pub device: &'a str,
    pub seconds_since_1970: f64,
    pub value: f64,
    /// The value in words, with its marks.
    pub detail: String,
    /// The address of its page.
    pub link: &'a str,
}

/// Its `devices` come in the same order in every chart, and so keep their markers.
pub(crate) fn trend(
    what: Trend,
    points: &[TrendPoint],
    devices: &IndexSet<&str>,
    style: &Style,
) -> Chart {
    let name = if what == Trend::Mfu {
        "MFU"
    } else {
        "Step time"
    };
    let mut canvas = Canvas::new(
        style,
        &format!("{name} by date of recording"),
        &format!("{} with a date and a value", counted(points.len(), "trace")),
    );
    if points.is_empty() {
        return canvas.saying("No trace has both a date and this value.");
    }

    let marker = |device: &str| match devices
        .get_index_of(device)
        .filter(|&index| index < Marker::DISTINCT)
    {
        Some(index) => (device.to_owned(), Marker::of_series(index)),
        None => ("others".to_owned(), GREY.into()),
    };
    let in_use = devices
        .iter()
        .filter(|&&device| points.iter().any(|point| point.device == device));
    canvas.legend(&Vec::from_iter(IndexMap::<_, _>::from_iter(
        in_use.map(|device| marker(device)),
    )));
    let days = || points.iter().map(|point| point.seconds_since_1970 / DAY);
    let first = days().fold(f64::MAX, f64::min);
    let last = days().fold(0.0, f64::max);
    let room = ((last - first) * 0.08).max(0.02);
    let spell: fn(f64) -> String = if last - first > 6.0 {
        |days| timestamp(days)[..10].to_owned()
    } else {
        |days| timestamp(days)[..16].replace('T', " ")
    };
    let values = points.iter().map(|point| point.value);
    let y = match what {
        Trend::Mfu => Axis::linear(0.0, values.fold(0.0, f64::max) * 1.1, |share| {
            plain(share * 100.0) + "%"
        }),
        Trend::StepTime => Axis::log(values, |time| round_tick(&duration(time))),
    };
    let mut plane = Plane::inside(
        canvas.free,
        Axis::linear(first - room, last + room, spell),
        y,
    );
    plane.area.right -= 40.0;
    plane.draw_y(&mut canvas, name);
    plane.draw_x(&mut canvas, &plane.x.ticks(), "recorded, UTC");
    let radius = if points.len() > 200 { 4.0 } else { 7.0 };
    for (point, day) in points.iter().zip(days()) {
        let data = [
            ("name", point.path),
            ("shapes", point.device),
            ("detail", &point.detail),
            ("link", point.link),
        ];
        canvas.group("mark", &data, |canvas| {
            canvas.marker(plane.at((day, point.value)), radius, marker(point.device).1)
        });
    }
    canvas.finish()
}
