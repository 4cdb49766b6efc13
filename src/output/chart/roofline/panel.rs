//! Draws one panel of a roofline: its axes, roofs, marks, arrows and names, in that order.

use super::labels::Labels;
use super::marks::{Mark, PanelKind, overlay_marker};
use super::roofs::Roofs;
use crate::analysis::OpRow;
use crate::names::without_folder;
use crate::output::chart::axis::Plane;
use crate::output::chart::canvas::Canvas;
use crate::output::chart::geometry::{Point, distance};
use crate::output::chart::theme::{Colour, IDLE, INK};
use crate::output::views::Per;
use crate::output::views::op_labels::{roof_in_words, row_title};
use crate::units::{figure, shortened};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The radius of the longest mark, in pixels.
const MAX_RADIUS: f64 = 24.0;
/// On a low panel the longest mark shrinks, so that the panel is this many of its radii high.
const MIN_RADII_PER_PANEL: f64 = 14.0;
/// A mark has at least this radius, so that it shows however short its time is.
const MIN_RADIUS: f64 = 3.0;
/// Each earlier run's ring is this much larger, so that it shows around an unchanged mark.
const RING_GAP: f64 = 2.0;
/// Names keep clear of only this many of the longest marks, which bounds the search for places.
const MAX_AVOIDED_MARKS: usize = 300;
/// Marks that are not linked to a row merge within squares of this side.
const MERGE_CELL_SIZE: f64 = 9.0;
/// A mark must move further than this between runs to get an arrow, whose head needs the room.
const MIN_ARROW_LENGTH: f64 = 6.0;
/// Marks that are closer than this look like one mark.
const CLUSTER_RADIUS: f64 = 14.0;
/// More names than this for what looks like one mark would only add clutter.
const MAX_NAMES_PER_CLUSTER: usize = 2;

/// The roofline itself, or the panel of bandwidths beside it.
pub(super) struct Panel<'a> {
    pub kind: PanelKind,
    pub plane: Plane,
    /// The panel's marks, longest first.
    pub marks: Vec<&'a Mark<'a>>,
    /// The time of the longest mark on either panel, so that areas compare across the panels.
    pub longest_us: f64,
    /// How many runs are overlaid.
    pub run_count: usize,
}

impl Panel<'_> {
    /// Draws the panel, and names those of the `named` marks that lie on it.
    pub fn draw(&self, canvas: &mut Canvas, roofs: &[Roofs], named: &[&Mark]) {
        let mut labels = Labels::within(self.plane.area);
        for mark in self.marks.iter().take(MAX_AVOIDED_MARKS) {
            labels.avoid_disc(self.centre(mark), self.radius(mark));
        }
        self.draw_axes_and_roofs(canvas, roofs, &mut labels);

        let (mut linked, small): (Vec<&Mark>, Vec<&Mark>) =
            self.marks.iter().partition(|mark| mark.is_linked());
        self.draw_merged(canvas, &small);
        // The last run's discs go first, so that the earlier runs' rings lie on top.
        linked.sort_by_key(|mark| Reverse(mark.run));
        for mark in linked {
            self.draw_mark(canvas, mark);
        }
        self.draw_arrows(canvas, &mut labels);
        self.draw_names(canvas, named, &mut labels);
    }

    fn centre(&self, mark: &Mark) -> Point {
        self.plane.at(mark.value)
    }

    fn radius(&self, mark: &Mark) -> f64 {
        let later_runs = self.run_count - 1 - mark.run;
        self.radius_for(mark.time_us) + RING_GAP * later_runs as f64
    }

    /// The radius of a disc whose area is in proportion to `time_us`.
    fn radius_for(&self, time_us: f64) -> f64 {
        let largest = MAX_RADIUS.min(self.plane.area.height() / MIN_RADII_PER_PANEL);
        let area_share = (time_us / self.longest_us).min(1.0);
        (largest * area_share.sqrt()).max(MIN_RADIUS)
    }

    fn draw_axes_and_roofs(&self, canvas: &mut Canvas, roofs: &[Roofs], labels: &mut Labels) {
        let plane = &self.plane;
        match self.kind {
            PanelKind::Roofline => {
                plane.draw_y(canvas, "TFLOP/s");
                plane.draw_x(
                    canvas,
                    &plane.x.ticks(),
                    "arithmetic intensity, FLOP per byte",
                );
                // Every device's lines come before any name, so that the names avoid them all.
                for device_roofs in roofs {
                    device_roofs.draw(canvas, plane, labels);
                }
                for device_roofs in roofs {
                    device_roofs.write_names(canvas, plane, labels);
                }
            }
            PanelKind::Bandwidth => {
                let knows_flops = self.marks.iter().all(|mark| mark.row.flops.is_some());
                let title = if knows_flops {
                    "no FLOPs"
                } else {
                    "FLOPs zero or unknown"
                };
                plane.draw_y(canvas, "GB/s");
                plane.draw_x(canvas, &[], title);
                for device_roofs in roofs {
                    device_roofs.draw_bandwidth(canvas, plane, labels);
                }
            }
        }
    }

    /// Draws one grey disc for the marks in each cell of a grid, at the cell's longest mark.
    fn draw_merged(&self, canvas: &mut Canvas, marks: &[&Mark]) {
        let mut cells: BTreeMap<(i32, i32), (Point, f64)> = BTreeMap::new();
        for mark in marks {
            let (x, y) = self.centre(mark);
            let cell = ((x / MERGE_CELL_SIZE) as i32, (y / MERGE_CELL_SIZE) as i32);
            let (_, time_us) = cells.entry(cell).or_insert(((x, y), 0.0));
            *time_us += mark.time_us;
        }
        for (centre, time_us) in cells.into_values() {
            canvas.disc(centre, self.radius_for(time_us), IDLE);
        }
    }

    /// Draws a mark, with the data that a page shows when the pointer is on it.
    fn draw_mark(&self, canvas: &mut Canvas, mark: &Mark) {
        let row = mark.row;
        let family = row.group.family();
        let marker = if self.run_count > 1 {
            overlay_marker(mark.run, self.run_count)
        } else {
            Colour::of_family(family).into()
        };
        let row_index = mark.row_index.to_string();
        let name = shortened(&row.name, 90);
        let shapes = shortened(row.shapes.as_deref().unwrap_or(""), 120);
        let detail = time_and_rates(row, mark.per);
        let data = [
            ("row", row_index.as_str()),
            ("family", family.in_words()),
            ("name", &name),
            ("shapes", &shapes),
            ("detail", &detail),
        ];
        canvas.group("mark", &data, |canvas| {
            canvas.marker(self.centre(mark), self.radius(mark), marker);
        });
    }

    /// Draws an arrow from each operator's longest mark in one run to its longest in the next.
    fn draw_arrows(&self, canvas: &mut Canvas, labels: &mut Labels) {
        let mut longest_marks = BTreeMap::new();
        for &mark in &self.marks {
            // Each shape has its own column on the bandwidth panel, and arrows stay in a column.
            let shapes = match self.kind {
                PanelKind::Roofline => None,
                PanelKind::Bandwidth => mark.row.shapes.as_ref(),
            };
            let operator = (mark.row.title(), shapes);
            longest_marks.entry((operator, mark.run)).or_insert(mark);
        }
        for ((operator, run), mark) in &longest_marks {
            if !mark.sets_axes || !mark.is_linked() {
                continue;
            }
            let Some(next_mark) = longest_marks.get(&(operator.clone(), run + 1)) else {
                continue;
            };
            let from = self.centre(mark);
            let to = self.centre(next_mark);
            if distance(from, to) > MIN_ARROW_LENGTH {
                canvas.arrow(from, to, INK);
                labels.avoid_line(from, to);
            }
        }
    }

    fn draw_names(&self, canvas: &mut Canvas, named: &[&Mark], labels: &mut Labels) {
        let mut named_centres: Vec<Point> = Vec::new();
        for mark in named.iter().filter(|mark| mark.panel == self.kind) {
            let centre = self.centre(mark);
            let neighbours = named_centres
                .iter()
                .filter(|&&other| distance(other, centre) < CLUSTER_RADIUS);
            if neighbours.count() >= MAX_NAMES_PER_CLUSTER {
                continue;
            }
            named_centres.push(centre);

            let name = match &mark.row.label {
                Some(label) => label.clone(),
                None => without_folder(&row_title(mark.row)).to_owned(),
            };
            let row_index = mark.row_index.to_string();
            let data = [
                ("family", mark.row.group.family().in_words()),
                ("row", &row_index),
            ];
            canvas.group("name", &data, |canvas| {
                labels.name_mark(canvas, &name, centre, self.radius(mark));
            });
        }
    }
}

/// A row's calls, time and rates in one line.
fn time_and_rates(row: &OpRow, per: Per) -> String {
    let mut rates = Vec::new();
    if let Some(rate) = row.tflop_s {
        rates.push(format!("{} TFLOP/s", figure(rate)));
    }
    if let Some(rate) = row.gb_s {
        rates.push(format!("{} GB/s", figure(rate)));
    }
    if let Some(roof) = roof_in_words(row) {
        rates.push(roof);
    }
    let calls = per.counted(row.calls, "call");
    format!(
        "{calls} in {} {} · {}",
        per.duration(row.time_us),
        per.in_words(),
        rates.join(" · ")
    )
}
