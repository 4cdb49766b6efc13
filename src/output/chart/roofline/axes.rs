//! Chooses the ranges of a roofline's axes, and shares the canvas between its two panels.

use super::marks::{Mark, PanelKind, values_to_fit};
use super::roofs::Roofs;
use crate::output::chart::axis::{Axis, Plane, plain};
use crate::output::chart::geometry::Area;

/// The axis reaches this factor to the left of each ridge, so that some of the slope shows.
const ROOM_BEFORE_RIDGE: f64 = 4.0;
/// The axis reaches this factor to the right of each ridge, so that some of the flat roof shows.
const ROOM_AFTER_RIDGE: f64 = 10.0;
/// The axis reaches this factor above each peak, to leave room for the roof's name.
const ROOM_ABOVE_PEAK: f64 = 1.4;
/// The axis reaches this factor above the memory's bandwidth, to leave room for its name.
const ROOM_ABOVE_MEMORY: f64 = 1.6;

/// The gap between the panels, in pixels.
const GUTTER: f64 = 24.0;
/// The bandwidth panel's share of the width, where the panels stand side by side.
const BANDWIDTH_WIDTH_SHARE: f64 = 0.25;
/// The bandwidth panel is at least this wide, so that its axis leaves room for its marks.
const MIN_BANDWIDTH_WIDTH: f64 = 275.0;
/// The bandwidth panel's share of the height on a phone, where it stands below the roofline.
const BANDWIDTH_HEIGHT_SHARE: f64 = 0.38;

/// The logarithmic axes of both panels.
pub(super) struct Axes {
    /// The roofline's horizontal axis, in FLOP per byte.
    intensity: Axis,
    /// The roofline's vertical axis.
    tflop_s: Axis,
    /// The bandwidth panel's vertical axis.
    gb_s: Axis,
}

impl Axes {
    /// Axes that hold the marks that matter, and every roof.
    pub fn fitting(marks: &[Mark], roofs: &[Roofs]) -> Self {
        let (mut intensities, mut flop_rates): (Vec<f64>, Vec<f64>) =
            values_to_fit(marks, PanelKind::Roofline)
                .into_iter()
                .unzip();
        let mut byte_rates: Vec<f64> = values_to_fit(marks, PanelKind::Bandwidth)
            .into_iter()
            .map(|(_, gb_s)| gb_s)
            .collect();
        for device_roofs in roofs {
            for (ridge, peak) in device_roofs.ridges() {
                intensities.extend([ridge / ROOM_BEFORE_RIDGE, ridge * ROOM_AFTER_RIDGE]);
                flop_rates.extend([peak, peak * ROOM_ABOVE_PEAK]);
            }
            let memory_gb_s = device_roofs.device.memory_gb_s;
            byte_rates.extend([memory_gb_s, memory_gb_s * ROOM_ABOVE_MEMORY]);
        }
        Self {
            intensity: Axis::log(intensities, plain),
            tflop_s: Axis::log(flop_rates, plain),
            gb_s: Axis::log(byte_rates, plain),
        }
    }

    /// Whether a mark lies within the axes of its panel.
    pub fn hold(&self, mark: &Mark) -> bool {
        let (x, y) = mark.value;
        match mark.panel {
            PanelKind::Roofline => self.intensity.holds(x) && self.tflop_s.holds(y),
            PanelKind::Bandwidth => self.gb_s.holds(y),
        }
    }

    /// Shares the free area among the panels that have marks.
    pub fn planes(&self, free: Area, shown: &[&Mark], is_narrow: bool) -> Vec<(PanelKind, Plane)> {
        let mut kinds = vec![PanelKind::Roofline, PanelKind::Bandwidth];
        kinds.retain(|&kind| shown.iter().any(|mark| mark.panel == kind));
        let areas = if kinds.len() == 2 {
            split(free, is_narrow)
        } else {
            [free; 2]
        };
        kinds
            .into_iter()
            .zip(areas)
            .map(|(kind, area)| (kind, self.plane(kind, area)))
            .collect()
    }

    fn plane(&self, kind: PanelKind, area: Area) -> Plane {
        match kind {
            PanelKind::Roofline => Plane::inside(area, self.intensity, self.tflop_s),
            PanelKind::Bandwidth => Plane::inside(area, Axis::linear(0.0, 1.0, plain), self.gb_s),
        }
    }
}

/// Divides the free area into the roofline's part and the bandwidth panel's part.
fn split(free: Area, is_narrow: bool) -> [Area; 2] {
    let mut roofline = free;
    let mut bandwidth = free;
    if is_narrow {
        bandwidth.top = free.bottom - BANDWIDTH_HEIGHT_SHARE * free.height();
        roofline.bottom = bandwidth.top - GUTTER;
    } else {
        let width = (BANDWIDTH_WIDTH_SHARE * free.width()).max(MIN_BANDWIDTH_WIDTH);
        bandwidth.left = free.right - width;
        roofline.right = bandwidth.left - GUTTER;
    }
    [roofline, bandwidth]
}
