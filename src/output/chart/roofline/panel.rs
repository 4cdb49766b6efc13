//! One side of the roofline: its axes, roofs, marks, arrows and names.

use super::labels::Labels;
use super::marks::{Mark, Side};
use super::roofs::Roofs;
use super::{LINKED_ROWS, overlaid};
use crate::analysis::OpRow;
use crate::names::without_folder;
use crate::output::chart::axis::Plane;
use crate::output::chart::canvas::{Canvas, Point};
use crate::output::chart::theme::{Colour, IDLE, INK};
use crate::output::views::op_labels::{roof_in_words, row_title};
use crate::units::{counted, duration, figure, joined, shortened};
use std::collections::BTreeMap;

const MAX_RADIUS: f64 = 24.0;
const MIN_RADIUS: f64 = 3.0;
const RING_GAP: f64 = 2.0;
/// Names keep clear of this many of the longest marks.
const AVOIDED_MARKS: usize = 300;

pub(super) struct Panel<'a> {
    pub side: Side,
    pub plane: Plane,
    /// Longest first.
    pub marks: Vec<&'a Mark<'a>>,
    /// The time of the longest mark on either side.
    pub longest: f64,
    /// How many are overlaid.
    pub runs: usize,
}

impl Panel<'_> {
    pub fn draw(&self, canvas: &mut Canvas, roofs: &[Roofs], named: &[&Mark]) {
        let mut labels = Labels::within(self.plane.area);
        for mark in self.marks.iter().take(AVOIDED_MARKS) {
            labels.avoid_disc(self.plane.at(mark.value), self.radius(mark));
        }
        self.draw_frame(canvas, roofs, &mut labels);
        let (mut own, small): (Vec<&Mark>, Vec<&Mark>) =
            self.marks.iter().partition(|mark| mark.index < LINKED_ROWS);
        self.draw_merged(canvas, &small);
        own.sort_by_key(|mark| std::cmp::Reverse(mark.series));
        own.into_iter()
            .for_each(|mark| self.draw_mark(canvas, mark));
        self.draw_arrows(canvas, &mut labels);
        self.draw_names(canvas, named, &mut labels);
    }

    fn radius(&self, mark: &Mark) -> f64 {
        self.radius_for(mark.time) + RING_GAP * (self.runs - 1 - mark.series) as f64
    }

    fn radius_for(&self, time: f64) -> f64 {
        let largest = MAX_RADIUS.min((self.plane.area.bottom - self.plane.area.top) / 14.0);
        (largest * (time / self.longest).min(1.0).sqrt()).max(MIN_RADIUS)
    }

    fn draw_merged(&self, canvas: &mut Canvas, marks: &[&Mark]) {
        const CELL: f64 = 9.0;
        let mut cells: BTreeMap<(i32, i32), (Point, f64)> = BTreeMap::new();
        for mark in marks {
            let (x, y) = self.plane.at(mark.value);
            cells
                .entry(((x / CELL) as i32, (y / CELL) as i32))
                .or_insert(((x, y), 0.0))
                .1 += mark.time;
        }
        cells
            .into_values()
            .for_each(|(centre, time)| canvas.disc(centre, self.radius_for(time), IDLE));
    }

    fn draw_frame(&self, canvas: &mut Canvas, roofs: &[Roofs], labels: &mut Labels) {
        let plane = &self.plane;
        match self.side {
            Side::Roofline => {
                plane.draw_y(canvas, "TFLOP/s");
                plane.draw_x(
                    canvas,
                    &plane.x.ticks(),
                    "arithmetic intensity, FLOP per byte",
                );
                roofs
                    .iter()
                    .for_each(|roofs| roofs.draw(canvas, plane, labels));
                roofs
                    .iter()
                    .for_each(|roofs| roofs.name(canvas, plane, labels));
            }
            Side::Bandwidth => {
                let all_known = self.marks.iter().all(|mark| mark.row.flops.is_some());
                plane.draw_y(canvas, "GB/s");
                plane.draw_x(
                    canvas,
                    &[],
                    if all_known {
                        "no FLOPs"
                    } else {
                        "FLOPs zero or unknown"
                    },
                );
                roofs
                    .iter()
                    .for_each(|roofs| roofs.draw_bandwidth(canvas, plane, labels));
            }
        }
    }

    fn draw_mark(&self, canvas: &mut Canvas, mark: &Mark) {
        let row = mark.row;
        let family = mark.row.group.family();
        let marker = if self.runs > 1 {
            overlaid(mark.series, self.runs)
        } else {
            Colour::of_family(family).into()
        };
        let index = mark.index.to_string();
        let name = shortened(&row.name, 90);
        let shapes = shortened(row.shapes.as_deref().unwrap_or(""), 120);
        let detail = detail(row);
        let data = [
            ("row", &index[..]),
            ("family", family.name()),
            ("name", &name),
            ("shapes", &shapes),
            ("detail", &detail),
        ];
        canvas.group("mark", &data, |canvas| {
            canvas.marker(self.plane.at(mark.value), self.radius(mark), marker)
        });
    }

    /// From each operator's longest row in one trace to its longest in the next.
    fn draw_arrows(&self, canvas: &mut Canvas, labels: &mut Labels) {
        let mut longest: BTreeMap<_, &Mark> = BTreeMap::new();
        for mark in &self.marks {
            let shapes = if self.side == Side::Bandwidth {
                mark.row.shapes.as_ref()
            } else {
                None
            };
            longest
                .entry(((mark.row.title(), shapes), mark.series))
                .or_insert(mark);
        }
        for ((operator, series), from) in longest
            .iter()
            .filter(|(_, mark)| mark.sets_axes && mark.index < LINKED_ROWS)
        {
            let Some(to) = longest.get(&(operator.clone(), series + 1)) else {
                continue;
            };
            let from = self.plane.at(from.value);
            let to = self.plane.at(to.value);
            if distance(from, to) > 6.0 {
                canvas.arrow(from, to, INK);
                labels.avoid_line(from, to);
            }
        }
    }

    fn draw_names(&self, canvas: &mut Canvas, named: &[&Mark], labels: &mut Labels) {
        let mut places: Vec<Point> = Vec::new();
        for mark in named.iter().filter(|mark| mark.side == self.side) {
            // A third name for what looks like one mark would only add clutter.
            let centre = self.plane.at(mark.value);
            if places
                .iter()
                .filter(|&&place| distance(place, centre) < 14.0)
                .count()
                >= 2
            {
                continue;
            }
            places.push(centre);
            let title = mark
                .row
                .label
                .clone()
                .unwrap_or_else(|| without_folder(&row_title(mark.row)).to_owned());
            canvas.group(
                "name",
                &[
                    ("family", mark.row.family),
                    ("row", &mark.index.to_string()),
                ],
                |canvas| labels.name(canvas, &title, centre, self.radius(mark)),
            );
        }
    }
}

fn distance(a: Point, b: Point) -> f64 {
    (a.0 - b.0).hypot(a.1 - b.1)
}

/// What a page shows when the pointer is on a mark.
fn detail(row: &OpRow) -> String {
    let rates = [
        row.tflop_s.map(|rate| format!("{} TFLOP/s", figure(rate))),
        row.gb_s.map(|rate| format!("{} GB/s", figure(rate))),
        roof_in_words(row),
    ];
    let rates = joined(rates.into_iter().flatten(), " · ");
    format!(
        "{} in {} · {rates}",
        counted(row.calls as usize, "call"),
        duration(row.time_us)
    )
}
