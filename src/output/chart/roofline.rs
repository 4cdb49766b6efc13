//! The roofline. Area shows time, and colour the family or, in an overlay, the trace.

use super::axis::{Axis, Plane, plain};
use super::canvas::{Area, Canvas, Point};
use super::labels::Labels;
use super::roofs::Roofs;
use super::theme::{Colour, INK};
use super::{Chart, Style, top_operators};
use crate::analysis::{OpRow, Summary};
use crate::device::Unit;
use crate::output::views::ops::row_title;
use crate::output::views::summary::{rate_with_unit, time_headline};
use crate::units::{counted, duration, joined, percent, shortened};
use indexmap::IndexSet;
use std::collections::{BTreeMap, BTreeSet};

const MAX_RADIUS: f64 = 24.0;
const MIN_RADIUS: f64 = 3.0;
/// The axes fit the operators that take this much of the time, so that trifles do not stretch them.
const FITTED_SHARE: f64 = 0.985;

/// One trace.
pub(crate) struct Series<'a> {
    pub name: &'a str,
    pub summary: &'a Summary,
    /// Longest first.
    pub rows: &'a [OpRow],
}

struct Mark<'a> {
    series: usize,
    index: usize,
    row: &'a OpRow,
    /// Of a step, so that runs of different lengths compare.
    time: f64,
    /// FLOP per byte and TFLOP/s; or without FLOPs, a place across the panel and GB/s.
    value: Point,
    has_flops: bool,
    sets_axes: bool,
}

/// Calls so small that their time is all latency would stretch the axes by many decades. They are
/// those that move data this many times slower than the typical microsecond of the trace does.
const CRAWLING: f64 = 30.0;

fn typical_gb_s(rows: &[(usize, &OpRow)], total_us: f64) -> f64 {
    let mut rates: Vec<(f64, f64)> = rows.iter().map(|(_, row)| (row.gb_s.unwrap_or(0.0), row.time_us)).collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut slower = 0.0;
    let middle = rates.iter().find(|(_, time)| {
        slower += time;
        slower >= total_us / 2.0
    });
    middle.map_or(0.0, |&(rate, _)| rate)
}

fn marks<'a>(all: &[Series<'a>]) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    let mut columns = IndexSet::new();
    for (series, one) in all.iter().enumerate() {
        let rows: Vec<_> = one.rows.iter().enumerate().filter(|(_, row)| row.gb_s > Some(0.0)).collect();
        let (total, mut before) = (rows.iter().map(|(_, row)| row.time_us).sum::<f64>(), 0.0);
        let slowest = typical_gb_s(&rows, total) / CRAWLING;
        let steps = one.summary.per_step.as_ref().map_or(1, |average| average.steps) as f64;
        for (index, row) in rows {
            let on_roofline = row.flop_per_byte.zip(row.tflop_s).filter(|&(_, rate)| rate > 0.0);
            // Steps of the golden ratio spread any number of marks evenly across the panel.
            let value = on_roofline.unwrap_or_else(|| {
                let column = columns.insert_full((row.title(), &row.shapes)).0 as f64;
                (0.15 + 0.7 * ((0.5 + 0.618 * column) % 1.0), row.gb_s.unwrap_or(0.0))
            });
            let keeps_pace = row.gb_s >= Some(slowest) || row.time_us > total / 10.0 || row.roof_fraction > Some(0.05);
            let sets_axes = before < FITTED_SHARE * total && keeps_pace;
            marks.push(Mark {
                series,
                index,
                row,
                time: row.time_us / steps,
                value,
                has_flops: on_roofline.is_some(),
                sets_axes,
            });
            before += row.time_us;
        }
    }
    marks.sort_by(|a, b| b.time.total_cmp(&a.time));
    marks
}

fn roofs<'a>(all: &[Series<'a>], marks: &[Mark]) -> Vec<Roofs<'a>> {
    let mut in_use: BTreeMap<&str, (usize, BTreeSet<Unit>)> = BTreeMap::new();
    for (series, one) in all.iter().enumerate() {
        let Some(device) = &one.summary.device else { continue };
        let own = marks.iter().filter(|mark| mark.series == series && mark.has_flops && mark.sets_axes);
        // In an overlay, the vector roofs would only add clutter.
        let shown = own.filter(|mark| all.len() == 1 || mark.row.macs > Some(0)).filter_map(|mark| mark.row.unit);
        in_use.entry(&device.id).or_insert((series, BTreeSet::new())).1.extend(shown.chain(one.summary.main_unit));
    }
    let several = in_use.len() > 1;
    let of_device = |(series, units): (usize, BTreeSet<Unit>)| {
        Some(Roofs::new(
            all[series].summary.device.as_ref()?,
            units,
            if several { Colour::of_series(series) } else { INK },
            several,
        ))
    };
    in_use.into_values().filter_map(of_device).collect()
}

fn caption(all: &[Series], outside: &[&Mark], marks: &[Mark]) -> String {
    let about = |one: &Series| {
        let roof = one.summary.device.as_ref().map_or("Device unknown, so no roof".to_owned(), |device| {
            format!("{}, {} peaks", device.name, device.basis)
        });
        format!("{roof}; {} of operator time modeled.", percent(one.summary.coverage.modeled_fraction.unwrap_or(0.0)))
    };
    let share = outside.iter().map(|mark| mark.time).sum::<f64>() / marks.iter().map(|mark| mark.time).sum::<f64>();
    let notes = [
        Some("Area shows time.".to_owned()),
        (all.len() > 1).then(|| "Arrows join matching operators.".to_owned()),
        (!outside.is_empty()).then(|| {
            format!("Off the axes: {} of small calls, {} of the time.", counted(outside.len(), "row"), percent(share))
        }),
        marks
            .iter()
            .any(|mark| mark.sets_axes && mark.row.above_roof == Some("cache"))
            .then(|| "Data that fits the cache can beat the memory roof.".to_owned()),
    ];
    joined(all.iter().take(4).map(about).chain(notes.into_iter().flatten()), " ")
}

/// Falls back to bars of time when no row has a rate.
pub(crate) fn roofline(all: &[Series], style: &Style) -> Chart {
    let marks = marks(all);
    let names = joined(all.iter().map(|one| one.name), " → ");
    if marks.is_empty() {
        let rows = if all[0].summary.totals.bytes.is_some() { all[0].rows } else { &all[0].summary.top_ops };
        return top_operators(&Series { rows, ..all[0] }, style);
    }
    let subtitle = if let [only] = all {
        time_headline(only.summary)
    } else {
        joined(
            all.iter().map(|one| {
                format!("{} a step", duration(one.summary.per_step.as_ref().map_or(0.0, |step| step.timeline.span_us)))
            }),
            " → ",
        )
    };
    let mut canvas = Canvas::new(style, &format!("Roofline of {names}"), &subtitle);
    let families: BTreeSet<_> = marks.iter().map(|mark| mark.row.group.family()).collect();
    canvas.legend(&match all {
        [_] => {
            families.into_iter().map(|family| (family.name().to_owned(), Colour::of_family(family))).collect::<Vec<_>>()
        }
        _ => all.iter().enumerate().map(|(index, one)| (one.name.to_owned(), Colour::of_series(index))).collect(),
    });

    let roofs = roofs(all, &marks);
    let fitted = |has_flops: bool| {
        let any_sets_axes = marks.iter().any(|mark| mark.has_flops == has_flops && mark.sets_axes);
        marks
            .iter()
            .filter(move |mark| mark.has_flops == has_flops && (mark.sets_axes || !any_sets_axes))
            .map(|mark| mark.value)
    };
    let ridges = || roofs.iter().flat_map(Roofs::ridges);
    let x = Axis::log(
        fitted(true).map(|(x, _)| x).chain(ridges().flat_map(|(ridge, _)| [ridge / 4.0, ridge * 10.0])),
        plain,
    );
    let y = Axis::log(fitted(true).map(|(_, y)| y).chain(ridges().flat_map(|(_, peak)| [peak, peak * 1.4])), plain);
    let bandwidth = Axis::log(
        fitted(false)
            .map(|(_, y)| y)
            .chain(roofs.iter().flat_map(|roofs| [1.0, 1.6].map(|room| room * roofs.device.memory_gb_s))),
        plain,
    );
    let (shown, outside): (Vec<&Mark>, Vec<&Mark>) = marks.iter().partition(|mark| {
        if mark.has_flops { x.holds(mark.value.0) && y.holds(mark.value.1) } else { bandwidth.holds(mark.value.1) }
    });
    canvas.caption(&caption(all, &outside, &marks));

    let free = canvas.free;
    let has = |has_flops: bool| shown.iter().any(|mark| mark.has_flops == has_flops);
    let split = if has(true) {
        free.right - if has(false) { 0.25 * (free.right - free.left).max(1100.0) } else { 0.0 }
    } else {
        free.left
    };
    for has_flops in [true, false].into_iter().filter(|&has_flops| has(has_flops)) {
        let plane = match has_flops {
            true => Plane::inside(Area { right: split - if has(false) { 24.0 } else { 0.0 }, ..free }, x, y),
            false => Plane::inside(Area { left: split, ..free }, Axis::linear(0.0, 1.0, plain), bandwidth),
        };
        let panel = Panel {
            plane,
            marks: shown.iter().copied().filter(|mark| mark.has_flops == has_flops).collect(),
            longest: marks[0].time,
            is_overlay: all.len() > 1,
        };
        let mut seen = BTreeSet::new();
        let named: Vec<&Mark> = shown
            .iter()
            .copied()
            .filter(|mark| seen.insert(mark.row.title()))
            .take(style.labels)
            .filter(|mark| mark.has_flops == has_flops)
            .collect();
        panel.draw(&mut canvas, &roofs, &named, has_flops);
    }
    canvas.finish()
}

struct Panel<'a> {
    plane: Plane,
    /// Longest first.
    marks: Vec<&'a Mark<'a>>,
    longest: f64,
    is_overlay: bool,
}

impl Panel<'_> {
    fn radius(&self, mark: &Mark) -> f64 {
        (MAX_RADIUS * (mark.time / self.longest).sqrt()).max(MIN_RADIUS)
    }

    fn draw(&self, canvas: &mut Canvas, roofs: &[Roofs], named: &[&Mark], has_flops: bool) {
        let plane = &self.plane;
        let mut labels = Labels::within(plane.area);
        self.marks.iter().take(300).for_each(|mark| labels.avoid_disc(plane.at(mark.value), self.radius(mark)));
        if has_flops {
            plane.draw_y(canvas, "TFLOP/s");
            plane.draw_x(canvas, &plane.x.ticks(), "arithmetic intensity, FLOP per byte");
            roofs.iter().for_each(|roofs| roofs.draw(canvas, plane, &mut labels));
            roofs.iter().for_each(|roofs| roofs.name(canvas, plane, &mut labels));
        } else {
            plane.draw_y(canvas, "GB/s");
            plane.draw_x(
                canvas,
                &[],
                if self.marks.iter().all(|mark| mark.row.flops.is_some()) {
                    "no FLOPs"
                } else {
                    "FLOPs zero or unknown"
                },
            );
            roofs.iter().for_each(|roofs| roofs.draw_bandwidth(canvas, plane, &mut labels));
        }
        for mark in &self.marks {
            let (row, family) = (mark.row, mark.row.group.family());
            let colour = if self.is_overlay { Colour::of_series(mark.series) } else { Colour::of_family(family) };
            let rates = [
                rate_with_unit(row.tflop_s, "TFLOP/s"),
                rate_with_unit(row.gb_s, "GB/s"),
                row.roof_fraction.map(|share| format!("{} of roof", percent(share))),
            ];
            let detail = format!(
                "{} in {} · {}",
                counted(row.calls as usize, "call"),
                duration(row.time_us),
                joined(rates.into_iter().flatten(), " · ")
            );
            let (index, name, shapes) =
                (mark.index.to_string(), shortened(&row.name, 90), shortened(row.shapes.as_deref().unwrap_or(""), 120));
            let data = [
                ("row", &index[..]),
                ("family", family.name()),
                ("name", &name),
                ("shapes", &shapes),
                ("detail", &detail),
            ];
            canvas.group("mark", &data, |canvas| canvas.disc(plane.at(mark.value), self.radius(mark), colour));
        }
        self.draw_arrows(canvas, &mut labels);
        let mut places: Vec<Point> = Vec::new();
        for mark in named {
            // A third name for what looks like one mark would only add clutter.
            let (x, y) = plane.at(mark.value);
            if places.iter().filter(|place| (place.0 - x).hypot(place.1 - y) < 14.0).count() >= 2 {
                continue;
            }
            places.push((x, y));
            let title = if mark.row.label.is_some() {
                row_title(mark.row)
            } else {
                row_title(mark.row).rsplit('/').next().unwrap_or("").to_owned()
            };
            canvas.group("name", &[("family", mark.row.family)], |canvas| {
                labels.name(canvas, &title, plane.at(mark.value), self.radius(mark))
            });
        }
    }

    /// From each operator's longest row in one trace to its longest in the next.
    fn draw_arrows(&self, canvas: &mut Canvas, labels: &mut Labels) {
        let mut longest: BTreeMap<_, &Mark> = BTreeMap::new();
        for mark in &self.marks {
            longest
                .entry(((mark.row.title(), mark.row.shapes.as_ref().filter(|_| !mark.has_flops)), mark.series))
                .or_insert(mark);
        }
        for (&(title, series), from) in longest.iter().filter(|(_, mark)| mark.sets_axes) {
            let Some(to) = longest.get(&(title, series + 1)) else { continue };
            let (from, to) = (self.plane.at(from.value), self.plane.at(to.value));
            if (to.0 - from.0).hypot(to.1 - from.1) > 6.0 {
                canvas.arrow(from, to, INK);
                labels.avoid_line(from, to);
            }
        }
    }
}
