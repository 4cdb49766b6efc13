//! The roofline. Area shows time, and colour the family or, in an overlay, the trace.

mod labels;
mod marks;
mod panel;
mod roofs;

use super::axis::{Axis, Plane, plain};
use super::canvas::{Area, Canvas};
use super::comparison::operators_of_runs;
use super::theme::{Colour, INK, Marker, Shape};
use super::{Chart, Style, top_operators};
use crate::analysis::{AboveRoof, OpRow, Summary};
use crate::device::Unit;
use crate::output::views::headlines::time_headline;
use crate::units::{counted, duration, joined, percent};
use marks::{Mark, Side, fitted, marks};
use panel::Panel;
use roofs::Roofs;
use std::collections::{BTreeMap, BTreeSet};

/// One trace.
pub(crate) struct Series<'a> {
    pub name: &'a str,
    pub summary: &'a Summary,
    /// Longest first.
    pub rows: &'a [OpRow],
}

/// So many of a trace's rows get a mark of their own, and a page lists them. The others merge where they overlap.
pub(crate) const LINKED_ROWS: usize = 600;

impl Series<'_> {
    /// Without any, there is no roofline.
    pub fn has_rates(&self) -> bool {
        self.rows.iter().any(|row| row.gb_s > Some(0.0))
    }

    pub(super) fn steps(&self) -> f64 {
        self.summary
            .per_step
            .as_ref()
            .map_or(1, |average| average.steps) as f64
    }
}

fn roofs<'a>(all: &[Series<'a>], marks: &[Mark]) -> Vec<Roofs<'a>> {
    let mut in_use: BTreeMap<&str, (usize, BTreeSet<Unit>)> = BTreeMap::new();
    for (series, one) in all.iter().enumerate() {
        let Some(device) = &one.summary.device else {
            continue;
        };
        let own = marks
            .iter()
            .filter(|mark| mark.series == series && mark.side == Side::Roofline && mark.sets_axes);
        // In an overlay, the vector roofs would only add clutter.
        let shown = own
            .filter(|mark| all.len() == 1 || mark.row.macs > Some(0))
            .filter_map(|mark| mark.row.unit);
        in_use
            .entry(&device.id)
            .or_insert((series, BTreeSet::new()))
            .1
            .extend(shown.chain(one.summary.main_unit));
    }
    let several = in_use.len() > 1;
    let of_device = |(series, units): (usize, BTreeSet<Unit>)| {
        let colour = if several {
            Colour::of_series(series)
        } else {
            INK
        };
        Some(Roofs::new(
            all[series].summary.device.as_ref()?,
            units,
            colour,
            several,
        ))
    };
    in_use.into_values().filter_map(of_device).collect()
}

fn caption(all: &[Series], outside: &[&Mark], marks: &[Mark]) -> String {
    let about = |one: &Series| {
        let roof = one
            .summary
            .device
            .as_ref()
            .map_or("Device unknown, so no roof".to_owned(), |device| {
                format!("{}, {} peaks", device.name, device.basis)
            });
        let modeled = percent(one.summary.coverage.modeled_fraction.unwrap_or(0.0));
        let assumed = one
            .summary
            .coverage
            .assumed_share()
            .map(|share| format!(", {} on an assumption", percent(share)));
        format!(
            "{roof}; {modeled} of operator time modeled{}.",
            assumed.unwrap_or_default()
        )
    };
    let share = outside.iter().map(|mark| mark.time).sum::<f64>()
        / marks.iter().map(|mark| mark.time).sum::<f64>();
    let notes = [
        Some("Area shows time.".to_owned()),
        (all.len() > 1).then(|| "Arrows join matching operators.".to_owned()),
        marks
            .iter()
            .any(|mark| mark.index >= LINKED_ROWS)
            .then(|| format!("Rows after the longest {LINKED_ROWS} are merged, in grey.")),
        (!outside.is_empty()).then(|| {
            format!(
                "Off the axes: {} of small calls, {} of the time.",
                counted(OpRow::count(outside.iter().map(|mark| mark.row)), "row"),
                percent(share)
            )
        }),
        marks
            .iter()
            .any(|mark| mark.sets_axes && mark.row.above_roof == Some(AboveRoof::Cache.name()))
            .then(|| "Data that fits the cache can beat the memory roof.".to_owned()),
    ];
    joined(
        all.iter()
            .take(4)
            .map(about)
            .chain(notes.into_iter().flatten()),
        " ",
    )
}

fn subtitle(all: &[Series]) -> String {
    if let [only] = all {
        return time_headline(only.summary);
    }
    let step_us = |one: &Series| {
        one.summary
            .per_step
            .as_ref()
            .map_or(0.0, |step| step.timeline.span_us)
    };
    joined(
        all.iter()
            .map(|one| format!("{} a step", duration(step_us(one)))),
        " → ",
    )
}

/// Earlier runs are rings, so that the last never hides them.
fn overlaid(series: usize, count: usize) -> Marker {
    Marker(
        Colour::of_series(series),
        if series + 1 < count {
            Shape::Ring
        } else {
            Shape::Disc
        },
    )
}

fn legend(all: &[Series], marks: &[Mark]) -> Vec<(String, Marker)> {
    if all.len() > 1 {
        return all
            .iter()
            .enumerate()
            .map(|(index, one)| (one.name.to_owned(), overlaid(index, all.len())))
            .collect();
    }
    let families: BTreeSet<_> = marks.iter().map(|mark| mark.row.group.family()).collect();
    families
        .into_iter()
        .map(|family| (family.name().to_owned(), Colour::of_family(family).into()))
        .collect()
}

struct Axes {
    intensity: Axis,
    tflop_s: Axis,
    gb_s: Axis,
}

impl Axes {
    /// They leave room around each ridge, and above each roof for its name.
    fn fitting(marks: &[Mark], roofs: &[Roofs]) -> Self {
        let ridges = || roofs.iter().flat_map(Roofs::ridges);
        let around_ridges = ridges().flat_map(|(ridge, _)| [ridge / 4.0, ridge * 10.0]);
        let above_peaks = ridges().flat_map(|(_, peak)| [peak, peak * 1.4]);
        let above_memory = roofs
            .iter()
            .flat_map(|roofs| [1.0, 1.6].map(|room| room * roofs.device.memory_gb_s));
        let with_flops = fitted(marks, Side::Roofline);
        let without = fitted(marks, Side::Bandwidth);
        Self {
            intensity: Axis::log(
                with_flops.iter().map(|&(x, _)| x).chain(around_ridges),
                plain,
            ),
            tflop_s: Axis::log(with_flops.iter().map(|&(_, y)| y).chain(above_peaks), plain),
            gb_s: Axis::log(without.iter().map(|&(_, y)| y).chain(above_memory), plain),
        }
    }

    fn hold(&self, mark: &Mark) -> bool {
        let (x, y) = mark.value;
        match mark.side {
            Side::Roofline => self.intensity.holds(x) && self.tflop_s.holds(y),
            Side::Bandwidth => self.gb_s.holds(y),
        }
    }

    /// Shares the free area among the sides that have marks.
    fn planes(&self, free: Area, shown: &[&Mark], is_narrow: bool) -> Vec<(Side, Plane)> {
        const GUTTER: f64 = 24.0;
        let roofline = |area| {
            (
                Side::Roofline,
                Plane::inside(area, self.intensity, self.tflop_s),
            )
        };
        let bandwidth = |area| {
            (
                Side::Bandwidth,
                Plane::inside(area, Axis::linear(0.0, 1.0, plain), self.gb_s),
            )
        };
        let has = |side: Side| shown.iter().any(|mark| mark.side == side);
        match (has(Side::Roofline), has(Side::Bandwidth)) {
            (true, true) if is_narrow => {
                let split = free.bottom - 0.38 * (free.bottom - free.top);
                vec![
                    roofline(Area {
                        bottom: split - GUTTER,
                        ..free
                    }),
                    bandwidth(Area { top: split, ..free }),
                ]
            }
            (true, true) => {
                let split = free.right - 0.25 * (free.right - free.left).max(1100.0);
                vec![
                    roofline(Area {
                        right: split - GUTTER,
                        ..free
                    }),
                    bandwidth(Area {
                        left: split,
                        ..free
                    }),
                ]
            }
            (true, false) => vec![roofline(free)],
            (false, true) => vec![bandwidth(free)],
            (false, false) => Vec::new(),
        }
    }
}

/// Falls back to bars of time when no row has a rate.
pub(crate) fn roofline(all: &[Series], style: &Style) -> Chart {
    let marks = marks(all);
    if marks.is_empty() {
        if all.len() > 1 {
            return operators_of_runs(all, style);
        }
        let rows = if all[0].summary.totals.bytes.is_some() {
            all[0].rows
        } else {
            &all[0].summary.top_ops
        };
        return top_operators(&Series { rows, ..all[0] }, style);
    }
    let roofs = roofs(all, &marks);
    let axes = Axes::fitting(&marks, &roofs);
    let (shown, outside): (Vec<&Mark>, Vec<&Mark>) = marks.iter().partition(|mark| axes.hold(mark));

    let names = joined(all.iter().map(|one| one.name), " → ");
    let mut canvas = Canvas::new(style, &format!("Roofline of {names}"), &subtitle(all));
    canvas.legend(&legend(all, &marks));
    canvas.caption(&caption(all, &outside, &marks));

    let mut seen = BTreeSet::new();
    let named: Vec<&Mark> = shown
        .iter()
        .copied()
        .filter(|mark| seen.insert(mark.row.title()))
        .take(style.labels)
        .collect();
    for (side, plane) in axes.planes(canvas.free, &shown, style.is_narrow) {
        let on_side = shown
            .iter()
            .copied()
            .filter(|mark| mark.side == side)
            .collect();
        let panel = Panel {
            side,
            plane,
            marks: on_side,
            longest: marks[0].time,
            runs: all.len(),
        };
        panel.draw(&mut canvas, &roofs, &named);
    }
    canvas.finish()
}
