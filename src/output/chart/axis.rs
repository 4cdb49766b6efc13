//! Scales, their ticks, and the grid.

use super::canvas::{Area, Canvas, Pen, Point};
use super::theme::{GRID, MUTED};
use plotters::coord::combinators::{IntoLogRange, LogCoord};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::style::text_anchor::HPos;

/// plotters maps to whole numbers, so it is given this many to divide.
const RESOLUTION: i32 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub low: f64,
    pub high: f64,
    is_log: bool,
    spell: fn(f64) -> String,
}

/// `0.01`, `1`, `100`, `10k`
pub(super) fn plain(value: f64) -> String {
    match value {
        _ if value >= 1e4 => format!("{}k", plain(value / 1e3)).replace("kk", "M"),
        _ if value > 0.0 && value < 1e-4 => format!("{value:.0e}"),
        _ => format!("{value:.4}")
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
    }
}

impl Axis {
    /// Spans at least a decade, and leaves room around the values for their marks.
    pub fn log(values: impl IntoIterator<Item = f64>, spell: fn(f64) -> String) -> Self {
        let positive = values
            .into_iter()
            .filter(|value| value.is_normal() && *value > 0.0);
        let (low, high) = positive
            .fold(None, |range: Option<(f64, f64)>, value| {
                Some(range.map_or((value, value), |(low, high)| {
                    (low.min(value), high.max(value))
                }))
            })
            .unwrap_or((1.0, 1.0));
        let room = (high / low)
            .powf(0.07)
            .max((10.0 * low / high).sqrt())
            .max(1.3);
        Self {
            low: low / room,
            high: high * room,
            is_log: true,
            spell,
        }
    }

    pub fn linear(low: f64, high: f64, spell: fn(f64) -> String) -> Self {
        Self {
            low,
            high: if high > low { high } else { low + 1.0 },
            is_log: false,
            spell,
        }
    }

    pub fn holds(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// From 0 at the low end to 1 at the high one.
    pub fn fraction(self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        let position = match self.is_log {
            true => LogCoord::from((self.low..self.high).log_scale()).map(&value, (0, RESOLUTION)),
            false => RangedCoordf64::from(self.low..self.high).map(&value, (0, RESOLUTION)),
        };
        f64::from(position) / f64::from(RESOLUTION)
    }

    pub fn ticks(self) -> Vec<f64> {
        if !self.is_log {
            return RangedCoordf64::from(self.low..self.high).key_points(7);
        }
        let decades = (self.high / self.low).log10();
        let multiples: &[f64] = if decades < 2.5 {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let powers = (self.low.log10().floor() as i32..=self.high.log10().ceil() as i32)
            .step_by(decades as usize / 11 + 1);
        powers
            .flat_map(|power| {
                multiples
                    .iter()
                    .map(move |multiple| multiple * 10_f64.powi(power))
            })
            .filter(|&tick| self.holds(tick))
            .collect()
    }

    pub fn spell(self, value: f64) -> String {
        (self.spell)(value)
    }
}

/// Two axes over an area.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub area: Area,
    pub x: Axis,
    pub y: Axis,
}

impl Plane {
    /// Leaves room inside `outer` for ticks and titles.
    pub fn inside(outer: Area, x: Axis, y: Axis) -> Self {
        Self {
            area: Area {
                left: outer.left + 78.0,
                bottom: outer.bottom - 52.0,
                ..outer
            },
            x,
            y,
        }
    }

    pub fn at(&self, (x, y): Point) -> Point {
        let Area {
            left,
            top,
            right,
            bottom,
        } = self.area;
        (
            left + self.x.fraction(x) * (right - left),
            bottom - self.y.fraction(y) * (bottom - top),
        )
    }

    pub fn draw_x(&self, canvas: &mut Canvas, ticks: &[f64], title: &str) {
        let Area {
            left,
            top,
            right,
            bottom,
        } = self.area;
        let widest = ticks
            .iter()
            .map(|&tick| Pen::QUIET.width(&self.x.spell(tick)))
            .fold(0.0, f64::max);
        let mut last_named = f64::MIN;
        for &tick in ticks {
            let ((x, _), name) = (self.at((tick, self.y.low)), self.x.spell(tick));
            canvas.line(&[(x, top), (x, bottom)], GRID, 1.0);
            if x - last_named > widest + 8.0
                && x + Pen::QUIET.width(&name) / 2.0 < canvas.free.right + 12.0
            {
                let is_at_edge = x - Pen::QUIET.width(&name) / 2.0 < 2.0;
                canvas.text(
                    &name,
                    (x, bottom + 15.0),
                    Pen::QUIET.aligned(if is_at_edge { HPos::Left } else { HPos::Center }),
                );
                last_named = x;
            }
        }
        canvas.line(&[(left, bottom), (right, bottom)], MUTED, 1.0);
        canvas.text(
            title,
            ((left + right) / 2.0, bottom + 40.0),
            Pen::BODY.aligned(HPos::Center),
        );
    }

    pub fn draw_y(&self, canvas: &mut Canvas, title: &str) {
        let Area {
            left,
            top,
            right,
            bottom,
        } = self.area;
        for tick in self.y.ticks() {
            let (_, y) = self.at((self.x.low, tick));
            canvas.line(&[(left, y), (right, y)], GRID, 1.0);
            canvas.text(
                &self.y.spell(tick),
                (left - 8.0, y),
                Pen::QUIET.aligned(HPos::Right),
            );
        }
        canvas.text(
            title,
            (left - 70.0, (top + bottom) / 2.0),
            Pen {
                upright: true,
                ..Pen::BODY.aligned(HPos::Center)
            },
        );
    }
}

/// `2.00 MB` becomes `2 MB`.
pub(super) fn round_tick(amount: &str) -> String {
    amount.replace(".00 ", " ").replace(".0 ", " ")
}
