//! A device's ceilings on a roofline: one slope for memory, and a flat roof from each ridge.

use super::labels::Labels;
use crate::device::{Device, Unit};
use crate::output::chart::axis::Plane;
use crate::output::chart::canvas::{Canvas, Pen, Point};
use crate::output::chart::theme::Colour;
use crate::units::{joined, quantity};

pub(super) struct Roofs<'a> {
    pub device: &'a Device,
    /// Highest first. Units with one peak share a roof.
    pub peaks: Vec<(String, f64)>,
    pub colour: Colour,
    /// Set when several devices share the chart.
    pub is_named: bool,
}

impl<'a> Roofs<'a> {
    pub fn new(
        device: &'a Device,
        units: impl IntoIterator<Item = Unit>,
        colour: Colour,
        is_named: bool,
    ) -> Self {
        let mut peaks: Vec<(String, f64)> = units
            .into_iter()
            .filter_map(|unit| Some((unit.label(), device.peak_tflop_s(unit)?)))
            .collect();
        peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
        peaks.dedup_by(|later, earlier| {
            let same = later.1 == earlier.1;
            if same {
                earlier.0 = format!("{}, {}", earlier.0, later.0);
            }
            same
        });
        Self {
            device,
            peaks,
            colour,
            is_named,
        }
    }

    fn slope(&self) -> f64 {
        self.device.memory_gb_s / 1e3
    }

    /// Where each roof meets the slope, in FLOP per byte and TFLOP/s.
    pub fn ridges(&self) -> impl Iterator<Item = Point> {
        self.peaks
            .iter()
            .map(|&(_, peak)| (peak / self.slope(), peak))
    }

    fn slope_ends(&self, plane: &Plane) -> [Point; 2] {
        let first = plane.x.low.max(plane.y.low / self.slope());
        let last = self.ridges().next().map_or(
            plane.x.high.min(plane.y.high / self.slope()),
            |(ridge, _)| ridge,
        );
        [first, last].map(|x| plane.at((x, x * self.slope())))
    }

    pub fn draw(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let flats = self
            .ridges()
            .map(|ridge| [plane.at(ridge), plane.at((plane.x.high, ridge.1))]);
        for (index, ends) in [self.slope_ends(plane)]
            .into_iter()
            .chain(flats)
            .enumerate()
        {
            canvas.line(&ends, self.colour, if index < 2 { 2.5 } else { 1.5 });
            labels.avoid_line(ends[0], ends[1]);
        }
    }

    pub fn name(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let pen = Pen {
            colour: self.colour,
            size: 14.0,
            bold: true,
            ..Pen::BODY
        };
        if self.is_named {
            // Roofs of several devices lie too close to name one by one, but the corner above them is empty.
            let peaks = self
                .peaks
                .iter()
                .map(|(unit, peak)| format!("{unit} {}", quantity(peak * 1e12, "FLOP/s")));
            let text = format!(
                "{}: {}",
                self.device.name,
                joined(
                    peaks.chain([quantity(self.device.memory_gb_s * 1e9, "B/s")]),
                    ", "
                )
            );
            return labels.write_at(
                canvas,
                &text,
                pen,
                (0..8).map(|line| {
                    (
                        plane.area.left + 8.0,
                        plane.area.top + 12.0 + 21.0 * f64::from(line),
                    )
                }),
            );
        }
        for ((unit, peak), ridge) in self.peaks.iter().zip(self.ridges()) {
            let text = format!("{unit} {}", quantity(peak * 1e12, "FLOP/s"));
            let (right, y) = plane.at((plane.x.high, ridge.1));
            let starts = (0..12).flat_map(|shift| {
                [-13.0, 13.0, 22.0].map(|rise| {
                    (
                        right - pen.width(&text) - 2.0 - 30.0 * f64::from(shift),
                        y + rise,
                    )
                })
            });
            let middle_is_on_roof = |&(x, _): &Point| {
                x + pen.width(&text) / 2.0 >= plane.at(ridge).0.min(right - pen.width(&text))
            };
            labels.write_at(canvas, &text, pen, starts.filter(middle_is_on_roof));
        }
        let text = format!("memory {}", quantity(self.device.memory_gb_s * 1e9, "B/s"));
        let [from, to] = self.slope_ends(plane);
        let beside = |part: f64| {
            (
                from.0 + (to.0 - from.0) * part - pen.width(&text) - 10.0,
                from.1 + (to.1 - from.1) * part - 10.0,
            )
        };
        labels.write_at(
            canvas,
            &text,
            pen,
            [0.6, 0.7, 0.5, 0.8, 0.9, 0.4, 0.97].map(beside),
        );
    }

    /// The same ceiling on a panel that shows only bandwidth.
    pub fn draw_bandwidth(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let [from, to] =
            [plane.x.low, plane.x.high].map(|x| plane.at((x, self.device.memory_gb_s)));
        canvas.line(&[from, to], self.colour, 2.5);
        labels.avoid_line(from, to);
        let text = quantity(self.device.memory_gb_s * 1e9, "B/s");
        let pen = Pen {
            colour: self.colour,
            size: 14.0,
            bold: true,
            ..Pen::BODY
        };
        labels.write_at(
            canvas,
            &text,
            pen,
            [
                (to.0 - pen.width(&text) - 2.0, to.1 - 13.0),
                (from.0 + 4.0, to.1 - 13.0),
                (from.0 + 4.0, to.1 + 13.0),
            ],
        );
    }
}
