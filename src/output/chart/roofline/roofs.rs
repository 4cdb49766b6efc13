//! A device's ceilings on a roofline: one slope for its memory, and a flat roof for each peak.
//!
//! A roof meets the slope at its ridge. With 2,000 GB/s of memory bandwidth, a peak of 300 TFLOP/s
//! has its ridge at 150 FLOP per byte. A device has a peak for each dtype and kind of unit, but
//! only the peaks that the run uses are drawn.

use super::labels::Labels;
use super::marks::{Mark, PanelKind};
use crate::device::{Device, Unit};
use crate::output::chart::Series;
use crate::output::chart::axis::Plane;
use crate::output::chart::canvas::Canvas;
use crate::output::chart::geometry::{Point, between};
use crate::output::chart::pen::Pen;
use crate::output::chart::theme::{Colour, INK};
use crate::units::quantity;
use std::collections::{BTreeMap, BTreeSet};

/// The width of the slope and of the highest roof, which bound all work.
const MAIN_LINE_WIDTH: f64 = 2.5;
const LOWER_LINE_WIDTH: f64 = 1.5;
/// The places for the slope's name, best first, as fractions of the way up the slope.
const SLOPE_NAME_PLACES: [f64; 7] = [0.6, 0.7, 0.5, 0.8, 0.9, 0.4, 0.97];

/// The ceilings of one device.
pub(super) struct Roofs<'a> {
    pub device: &'a Device,
    /// The flat roofs, highest first.
    peaks: Vec<Peak>,
    colour: Colour,
    /// Whether the chart has other devices too, so that this one must be named.
    shares_chart: bool,
}

/// One flat roof. Units with equal peaks share a roof.
struct Peak {
    /// The labels of the units that have this peak, joined by commas.
    units: String,
    tflop_s: f64,
}

impl Peak {
    fn name(&self) -> String {
        format!("{} {}", self.units, quantity(self.tflop_s * 1e12, "FLOP/s"))
    }
}

/// What the runs on one device use of it.
struct DeviceUse<'a> {
    device: &'a Device,
    /// The first run on the device, whose colour the roofs take.
    first_run: usize,
    units: BTreeSet<Unit>,
}

/// The roofs of each known device that the runs ran on, in the order of the devices' ids.
pub(super) fn roofs_of_runs<'a>(runs: &[Series<'a>], marks: &[Mark]) -> Vec<Roofs<'a>> {
    let is_overlay = runs.len() > 1;
    let mut uses: BTreeMap<&str, DeviceUse> = BTreeMap::new();
    for (run, series) in runs.iter().enumerate() {
        let Some(device) = &series.summary.device else {
            continue;
        };
        let device_use = uses.entry(&device.id).or_insert(DeviceUse {
            device,
            first_run: run,
            units: BTreeSet::new(),
        });
        for mark in marks {
            let needs_roof = mark.run == run && mark.panel == PanelKind::Roofline && mark.sets_axes;
            // In an overlay, the roofs of work other than matmuls would only add clutter.
            let is_clutter = is_overlay && mark.row.macs.unwrap_or(0) == 0;
            if needs_roof
                && !is_clutter
                && let Some(unit) = mark.row.unit
            {
                device_use.units.insert(unit);
            }
        }
        if let Some(unit) = series.summary.main_matmul_unit {
            device_use.units.insert(unit);
        }
    }

    let shares_chart = uses.len() > 1;
    let mut roofs = Vec::new();
    for DeviceUse {
        device,
        first_run,
        units,
    } in uses.into_values()
    {
        roofs.push(Roofs {
            device,
            peaks: peaks_of(device, units),
            colour: if shares_chart {
                Colour::of_series(first_run)
            } else {
                INK
            },
            shares_chart,
        });
    }
    roofs
}

/// The distinct peaks of those units whose peak is known, highest first.
fn peaks_of(device: &Device, units: BTreeSet<Unit>) -> Vec<Peak> {
    let mut peaks: Vec<Peak> = Vec::new();
    for unit in units {
        let Some(tflop_s) = device.peak_tflop_s(unit) else {
            continue;
        };
        match peaks.iter_mut().find(|peak| peak.tflop_s == tflop_s) {
            Some(peak) => peak.units += &format!(", {}", unit.label()),
            None => peaks.push(Peak {
                units: unit.label(),
                tflop_s,
            }),
        }
    }
    peaks.sort_by(|a, b| b.tflop_s.total_cmp(&a.tflop_s));
    peaks
}

impl Roofs<'_> {
    /// The memory's bandwidth in TB/s, which turns FLOP per byte into TFLOP/s.
    fn slope(&self) -> f64 {
        self.device.memory_gb_s / 1e3
    }

    /// Where each roof meets the slope, in FLOP per byte and TFLOP/s.
    pub fn ridges(&self) -> impl Iterator<Item = Point> {
        self.peaks
            .iter()
            .map(|peak| (peak.tflop_s / self.slope(), peak.tflop_s))
    }

    /// The slope's ends on the canvas. It runs from where it enters the plane to the highest roof
    /// or, without a roof, to where it leaves the plane.
    fn slope_ends(&self, plane: &Plane) -> [Point; 2] {
        let first = plane.x.low.max(plane.y.low / self.slope());
        let last = match self.ridges().next() {
            Some((ridge, _)) => ridge,
            None => plane.x.high.min(plane.y.high / self.slope()),
        };
        [first, last].map(|intensity| plane.at((intensity, intensity * self.slope())))
    }

    /// Draws the slope and the flat roofs on the roofline panel.
    pub fn draw(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        self.draw_line(canvas, self.slope_ends(plane), MAIN_LINE_WIDTH, labels);
        for (index, (ridge, peak)) in self.ridges().enumerate() {
            let ends = [plane.at((ridge, peak)), plane.at((plane.x.high, peak))];
            let width = if index == 0 {
                MAIN_LINE_WIDTH
            } else {
                LOWER_LINE_WIDTH
            };
            self.draw_line(canvas, ends, width, labels);
        }
    }

    fn draw_line(&self, canvas: &mut Canvas, ends: [Point; 2], width: f64, labels: &mut Labels) {
        canvas.line(&ends, self.colour, width);
        labels.avoid_line(ends[0], ends[1]);
    }

    /// Writes the names and rates of the slope and the flat roofs.
    pub fn write_names(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        if self.shares_chart {
            self.name_in_corner(canvas, plane, labels);
        } else {
            self.name_flat_roofs(canvas, plane, labels);
            self.name_slope(canvas, plane, labels);
        }
    }

    /// Lists all ceilings on the first free line of the top left corner. The roofs of several
    /// devices lie too close to be named one by one, but the corner above the slopes is empty.
    fn name_in_corner(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let mut rates: Vec<String> = self.peaks.iter().map(Peak::name).collect();
        rates.push(self.bandwidth_text());
        let text = format!("{}: {}", self.device.name, rates.join(", "));
        let left = plane.area.left + 8.0;
        for part in self.pen().wrapped(&text, plane.area.width() - 16.0) {
            let starts = (0..8).map(|line| (left, plane.area.top + 12.0 + 21.0 * f64::from(line)));
            labels.write_at(canvas, &part, self.pen(), starts);
        }
    }

    /// Names each roof above or below its right end, or further left if that end is taken.
    fn name_flat_roofs(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let pen = self.pen();
        for (peak, (ridge, _)) in self.peaks.iter().zip(self.ridges()) {
            let mut text = peak.name();
            if pen.width(&text) > plane.area.width() {
                text = quantity(peak.tflop_s * 1e12, "FLOP/s");
            }
            let width = pen.width(&text);
            let (right, y) = plane.at((plane.x.high, peak.tflop_s));
            // The name's middle stays over the roof, unless the roof is shorter than the name.
            let leftmost_middle = plane.x_at(ridge).min(right - width);

            let mut starts = Vec::new();
            for shift in 0..12 {
                let x = right - width - 2.0 - 30.0 * f64::from(shift);
                if x + width / 2.0 >= leftmost_middle {
                    starts.extend([(x, y - 13.0), (x, y + 13.0), (x, y + 22.0)]);
                }
            }
            labels.write_at(canvas, &text, pen, starts);
        }
    }

    /// Names the slope on its upper left side.
    fn name_slope(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let text = format!("memory {}", self.bandwidth_text());
        let width = self.pen().width(&text);
        let [from, to] = self.slope_ends(plane);
        let starts = SLOPE_NAME_PLACES.map(|fraction| {
            let (x, y) = between(from, to, fraction);
            (x - width - 10.0, y - 10.0)
        });
        labels.write_at(canvas, &text, self.pen(), starts);
    }

    /// Draws and names the memory's ceiling on the bandwidth panel, where it is a level line.
    pub fn draw_bandwidth(&self, canvas: &mut Canvas, plane: &Plane, labels: &mut Labels) {
        let left = plane.x_at(plane.x.low);
        let right = plane.x_at(plane.x.high);
        let y = plane.y_at(self.device.memory_gb_s);
        self.draw_line(canvas, [(left, y), (right, y)], MAIN_LINE_WIDTH, labels);

        let text = self.bandwidth_text();
        let above_right = (right - self.pen().width(&text) - 2.0, y - 13.0);
        let above_left = (left + 4.0, y - 13.0);
        let below_left = (left + 4.0, y + 13.0);
        labels.write_at(
            canvas,
            &text,
            self.pen(),
            [above_right, above_left, below_left],
        );
    }

    fn bandwidth_text(&self) -> String {
        quantity(self.device.memory_gb_s * 1e9, "B/s")
    }

    fn pen(&self) -> Pen {
        Pen {
            colour: self.colour,
            ..Pen::BODY.sized(14.0).bold()
        }
    }
}
