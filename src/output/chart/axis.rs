//! Linear and logarithmic axes, which turn values into positions, and their ticks and grid lines.

use super::canvas::Canvas;
use super::geometry::{Area, Point};
use super::pen::Pen;
use super::theme::{GRID, MUTED};
use crate::units::duration;
use plotters::coord::combinators::{IntoLogRange, LogCoord};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::style::text_anchor::HPos;

/// plotters maps values to whole numbers, so it is given this many positions along an axis.
const RESOLUTION: i32 = 1 << 20;
/// A logarithmic axis extends beyond its values, at each end, by this share of their decades.
const LOG_MARGIN_SHARE: f64 = 0.07;
/// A logarithmic axis extends beyond its values by at least this factor, to hold their marks.
const MIN_LOG_MARGIN: f64 = 1.3;
const MAX_LINEAR_TICKS: usize = 7;
/// A logarithmic axis of fewer decades has ticks at 2 and 5 as well as at the powers of ten.
const MAX_SUBDIVIDED_DECADES: f64 = 2.5;
/// A logarithmic axis of this many decades or more skips some powers of ten.
const CROWDED_DECADES: usize = 11;

/// A range of values, and how they are spread and labelled along one side of a chart.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub low: f64,
    pub high: f64,
    is_log: bool,
    /// Writes the label of a tick.
    label: fn(f64) -> String,
}

impl Axis {
    /// A logarithmic axis that holds the positive `values`, with room around them for their marks.
    /// It spans at least a decade.
    pub fn log(values: impl IntoIterator<Item = f64>, label: fn(f64) -> String) -> Self {
        let positive: Vec<f64> = values
            .into_iter()
            .filter(|value| value.is_normal() && *value > 0.0)
            .collect();
        let low = positive.iter().copied().reduce(f64::min).unwrap_or(1.0);
        let high = positive.iter().copied().reduce(f64::max).unwrap_or(1.0);

        // Each margin is a factor by which both ends move outwards.
        let proportional_margin = (high / low).powf(LOG_MARGIN_SHARE);
        let margin_for_a_decade = (10.0 * low / high).sqrt();
        let margin = proportional_margin
            .max(margin_for_a_decade)
            .max(MIN_LOG_MARGIN);
        Self {
            low: low / margin,
            high: high * margin,
            is_log: true,
            label,
        }
    }

    /// A linear axis. An empty range is widened to 1, so that every value has a position.
    pub fn linear(low: f64, high: f64, label: fn(f64) -> String) -> Self {
        Self {
            low,
            high: if high > low { high } else { low + 1.0 },
            is_log: false,
            label,
        }
    }

    pub fn holds(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Where `value` lies, from 0 at the low end to 1 at the high end. A value beyond an end lies
    /// at that end.
    fn fraction(self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        let range = self.low..self.high;
        let position = if self.is_log {
            LogCoord::from(range.log_scale()).map(&value, (0, RESOLUTION))
        } else {
            RangedCoordf64::from(range).map(&value, (0, RESOLUTION))
        };
        f64::from(position) / f64::from(RESOLUTION)
    }

    /// The round values at which grid lines are drawn, in rising order.
    pub fn ticks(self) -> Vec<f64> {
        if !self.is_log {
            return RangedCoordf64::from(self.low..self.high).key_points(MAX_LINEAR_TICKS);
        }
        let decades = (self.high / self.low).log10();
        let multiples: &[f64] = if decades < MAX_SUBDIVIDED_DECADES {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let first_power = self.low.log10().floor() as i32;
        let last_power = self.high.log10().ceil() as i32;
        let stride = decades as usize / CROWDED_DECADES + 1;

        let mut ticks = Vec::new();
        for power in (first_power..=last_power).step_by(stride) {
            for multiple in multiples {
                let tick = multiple * 10_f64.powi(power);
                if self.holds(tick) {
                    ticks.push(tick);
                }
            }
        }
        ticks
    }
}

/// Two axes over an area of the canvas.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub area: Area,
    pub x: Axis,
    pub y: Axis,
}

impl Plane {
    /// A plane that leaves room inside `outer` for the labels and titles of its axes.
    pub fn inside(outer: Area, x: Axis, y: Axis) -> Self {
        let area = Area {
            left: outer.left + 78.0,
            bottom: outer.bottom - 52.0,
            ..outer
        };
        Self { area, x, y }
    }

    /// A plane for bars or lanes, whose time runs from 0 to `end_us`. Its vertical axis is unused.
    pub fn of_time(area: Area, end_us: f64) -> Self {
        Self {
            area,
            x: Axis::linear(0.0, end_us, duration),
            y: Axis::linear(0.0, 1.0, plain),
        }
    }

    /// The position on the canvas of a pair of values.
    pub fn at(&self, (x, y): Point) -> Point {
        (self.x_at(x), self.y_at(y))
    }

    pub fn x_at(&self, value: f64) -> f64 {
        self.area.left + self.x.fraction(value) * self.area.width()
    }

    pub fn y_at(&self, value: f64) -> f64 {
        self.area.bottom - self.y.fraction(value) * self.area.height()
    }

    /// Draws the horizontal axis, with a grid line at each tick and the labels that have room.
    pub fn draw_x(&self, canvas: &mut Canvas, ticks: &[f64], title: &str) {
        let Area {
            left,
            top,
            right,
            bottom,
        } = self.area;
        let widest_label = Pen::QUIET.widest(ticks.iter().copied().map(self.x.label));
        let mut last_label_x = f64::MIN;
        for &tick in ticks {
            let x = self.x_at(tick);
            canvas.line(&[(x, top), (x, bottom)], GRID, 1.0);

            let label = (self.x.label)(tick);
            let half_width = Pen::QUIET.width(&label) / 2.0;
            let clears_last_label = x - last_label_x > widest_label + 8.0;
            let ends_on_canvas = x + half_width < canvas.free.right + 12.0;
            if clears_last_label && ends_on_canvas {
                let is_at_left_edge = x - half_width < 2.0;
                let align = if is_at_left_edge {
                    HPos::Left
                } else {
                    HPos::Center
                };
                canvas.text(&label, (x, bottom + 15.0), Pen::QUIET.aligned(align));
                last_label_x = x;
            }
        }
        canvas.line(&[(left, bottom), (right, bottom)], MUTED, 1.0);
        let (middle, _) = self.area.centre();
        canvas.text(
            title,
            (middle, bottom + 40.0),
            Pen::BODY.aligned(HPos::Center),
        );
    }

    /// Draws the vertical axis, with a grid line and a label at each tick.
    pub fn draw_y(&self, canvas: &mut Canvas, title: &str) {
        let Area { left, right, .. } = self.area;
        for tick in self.y.ticks() {
            let y = self.y_at(tick);
            let label = (self.y.label)(tick);
            canvas.line(&[(left, y), (right, y)], GRID, 1.0);
            canvas.text(&label, (left - 8.0, y), Pen::QUIET.aligned(HPos::Right));
        }
        let (_, middle) = self.area.centre();
        let pen = Pen {
            is_vertical: true,
            ..Pen::BODY.aligned(HPos::Center)
        };
        canvas.text(title, (left - 70.0, middle), pen);
    }
}

/// A short label for a number without a unit, such as `0.01`, `100`, `10k` or `10M`.
pub(super) fn plain(value: f64) -> String {
    if value >= 1e4 {
        return format!("{}k", plain(value / 1e3)).replace("kk", "M");
    }
    if value > 0.0 && value < 1e-4 {
        return format!("{value:.0e}");
    }
    let decimal = format!("{value:.4}");
    decimal
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

/// Drops the decimals of a round amount, so that `2.00 MB` becomes `2 MB`.
pub(super) fn round_tick(amount: &str) -> String {
    amount.replace(".00 ", " ").replace(".0 ", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_short() {
        let labels = [0.01, 100.0, 1e4, 1e7, 1e-5].map(plain);
        assert_eq!(labels, ["0.01", "100", "10k", "10M", "1e-5"]);
    }

    #[test]
    fn a_single_value_gets_a_decade_with_ticks_at_two_and_five() {
        // The axis runs from 10 / √10 = 3.2 to 10 × √10 = 32.
        assert_eq!(Axis::log([10.0], plain).ticks(), [5.0, 10.0, 20.0]);
    }

    #[test]
    fn a_wide_logarithmic_axis_has_ticks_at_powers_of_ten() {
        assert_eq!(
            Axis::log([1.0, 1000.0], plain).ticks(),
            [1.0, 10.0, 100.0, 1000.0]
        );
    }
}
