//! Drawing with plotters, and the frame that all charts share: title, legend and caption.

use super::font::Weight;
use super::svg::{Drawn, SvgBackend};
use super::theme::{Colour, INK, MUTED, Marker, PAPER, Shape, Theme};
use super::{Chart, Style, font};
use crate::output::text::printable;
use crate::units::shortened;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// plotters draws at whole coordinates, so it gets a finer grid than the chart's own.
const FINE: f64 = 4.0;
/// A chart is laid out this high, unless it is very wide or tall, and scaled to the size asked for.
const HEIGHT: f64 = 720.0;

pub(super) type Point = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Pen {
    pub size: f64,
    pub colour: Colour,
    pub align: HPos,
    pub bold: bool,
    pub upright: bool,
}

impl Pen {
    pub const BODY: Self = Self {
        size: 15.0,
        colour: INK,
        align: HPos::Left,
        bold: false,
        upright: false,
    };
    pub const QUIET: Self = Self {
        size: 14.0,
        colour: MUTED,
        ..Self::BODY
    };

    pub fn aligned(self, align: HPos) -> Self {
        Self { align, ..self }
    }

    pub fn width(self, text: &str) -> f64 {
        let weight = if self.bold {
            Weight::Bold
        } else {
            Weight::Regular
        };
        font::ems(text, weight) * self.size
    }

    fn wrapped(self, text: &str, room: f64) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines
                .last_mut()
                .filter(|line| self.width(&format!("{line} {word}")) <= room)
            {
                Some(line) => *line += &format!(" {word}"),
                None => lines.push(self.fitted(word, room)),
            }
        }
        lines
    }

    pub fn fitted(self, text: &str, room: f64) -> String {
        let mut lengths = (2..=text.chars().count().clamp(2, 240))
            .rev()
            .map(|length| shortened(text, length));
        lengths
            .find(|shown| self.width(shown) <= room)
            .unwrap_or_default()
    }
}

pub(super) struct Canvas {
    backend: SvgBackend,
    theme: Theme,
    pixels: (u32, u32),
    title: String,
    /// What the frame has left for the chart itself.
    pub free: Area,
    pub is_narrow: bool,
}

fn fine((x, y): Point) -> (i32, i32) {
    ((x * FINE).round() as i32, (y * FINE).round() as i32)
}

/// Our back end writes to memory and measures no text, so it has no way to fail.
fn infallible(drawn: Drawn) {
    debug_assert!(drawn.is_ok());
}

impl Canvas {
    pub fn new(style: &Style, title: &str, subtitle: &str) -> Self {
        let aspect = f64::from(style.size.0) / f64::from(style.size.1);
        let is_narrow = style.is_narrow;
        let (width, margin) = if is_narrow {
            (style.size.0.into(), 12.0)
        } else {
            ((HEIGHT * aspect).clamp(860.0, 1280.0), 32.0)
        };
        let extent = (width, width / aspect);
        let title = style.title.clone().unwrap_or_else(|| title.to_owned());
        let free = Area {
            left: margin,
            top: 94.0,
            right: width - margin,
            bottom: extent.1 - 14.0,
        };
        let (right, bottom) = fine(extent);
        let backend = SvgBackend::new((right.unsigned_abs(), bottom.unsigned_abs()));
        let mut canvas = Self {
            backend,
            theme: style.theme,
            pixels: style.size,
            title: title.clone(),
            free,
            is_narrow,
        };
        canvas.rectangle(
            Area {
                left: 0.0,
                top: 0.0,
                right: extent.0,
                bottom: extent.1,
            },
            PAPER,
        );
        let heading = Pen {
            size: if is_narrow { 18.0 } else { 25.0 },
            bold: true,
            ..Pen::BODY
        };
        let room = width - 2.0 * margin;
        canvas.text(
            &heading.fitted(&title, room),
            (margin, if is_narrow { 24.0 } else { 38.0 }),
            heading,
        );
        if is_narrow {
            for (line, y) in Pen::QUIET.wrapped(subtitle, room).iter().zip([50.0, 70.0]) {
                canvas.text(line, (margin, y), Pen::QUIET);
            }
        } else {
            let quiet = Pen {
                size: 16.0,
                ..Pen::QUIET
            };
            canvas.text(&quiet.fitted(subtitle, room), (margin, 70.0), quiet);
        }
        canvas
    }

    /// `data` become `data-*` attributes, by which a page finds the shapes.
    pub fn group(&mut self, class: &str, data: &[(&str, &str)], paint: impl FnOnce(&mut Self)) {
        self.backend.open_group(class, data);
        paint(self);
        self.backend.close_group();
    }

    pub fn text(&mut self, text: &str, at: Point, pen: Pen) {
        let weight = if pen.bold {
            FontStyle::Bold
        } else {
            FontStyle::Normal
        };
        let turn = if pen.upright {
            FontTransform::Rotate270
        } else {
            FontTransform::None
        };
        let face =
            FontDesc::new(FontFamily::Name(font::FAMILY), pen.size * FINE, weight).transform(turn);
        let style = face
            .color(&pen.colour.on(self.theme))
            .pos(Pos::new(pen.align, VPos::Center));
        infallible(self.backend.draw_text(&printable(text), &style, fine(at)));
    }

    pub fn line(&mut self, points: &[Point], colour: Colour, width: f64) {
        let style = colour.on(self.theme).stroke_width((width * FINE) as u32);
        infallible(
            self.backend
                .draw_path(points.iter().copied().map(fine), &style),
        );
    }

    pub fn rectangle(&mut self, area: Area, colour: Colour) {
        let top_left = fine((area.left, area.top));
        let bottom_right = fine((area.right, area.bottom));
        infallible(self.backend.draw_rect(
            top_left,
            bottom_right,
            &colour.on(self.theme).filled(),
            true,
        ));
    }

    pub fn polygon(&mut self, corners: &[Point], colour: Colour) {
        infallible(self.backend.fill_polygon(
            corners.iter().copied().map(fine),
            &colour.on(self.theme).filled(),
        ));
    }

    pub fn disc(&mut self, centre: Point, radius: f64, colour: Colour) {
        /// A rim would hide too much of a smaller disc.
        const LEAST_RIMMED: f64 = 5.0;
        let fine_radius = (radius * FINE) as u32;
        let fill = colour.on(self.theme).mix(0.78).filled();
        infallible(
            self.backend
                .draw_circle(fine(centre), fine_radius, &fill, true),
        );
        if radius >= LEAST_RIMMED {
            let rim = PAPER.on(self.theme).stroke_width(FINE as u32);
            infallible(
                self.backend
                    .draw_circle(fine(centre), fine_radius, &rim, false),
            );
        }
    }

    pub fn marker(&mut self, centre: Point, radius: f64, Marker(colour, shape): Marker) {
        let corners = |count: u8, turn: f64| {
            let angle =
                |corner: u8| (f64::from(corner) / f64::from(count) + turn) * std::f64::consts::TAU;
            Vec::from_iter((0..count).map(angle).map(|at| {
                (
                    centre.0 + 1.2 * radius * at.sin(),
                    centre.1 - 1.2 * radius * at.cos(),
                )
            }))
        };
        match shape {
            Shape::Disc => self.disc(centre, radius, colour),
            Shape::Square => self.polygon(&corners(4, 0.125), colour),
            Shape::Triangle => self.polygon(&corners(3, 0.0), colour),
            Shape::Diamond => self.polygon(&corners(4, 0.0), colour),
            Shape::Dash => self.line(
                &[(centre.0 - radius, centre.1), (centre.0 + radius, centre.1)],
                colour,
                3.0,
            ),
            Shape::Ring => {
                let rim = colour.on(self.theme).stroke_width(2 * FINE as u32);
                infallible(self.backend.draw_circle(
                    fine(centre),
                    (radius * FINE) as u32,
                    &rim,
                    false,
                ));
            }
        }
    }

    pub fn arrow(&mut self, from: Point, to: Point, colour: Colour) {
        let angle = (to.1 - from.1).atan2(to.0 - from.0);
        let barb = |turn: f64| {
            (
                to.0 - 8.0 * (angle + turn).cos(),
                to.1 - 8.0 * (angle + turn).sin(),
            )
        };
        self.line(&[from, to], colour, 1.5);
        self.line(&[barb(0.45), to, barb(-0.45)], colour, 1.5);
    }

    /// Takes rows from the top of the free area.
    pub fn legend(&mut self, entries: &[(String, impl Into<Marker> + Copy)]) {
        let mut x = self.free.left;
        let mut y = self.free.top + 8.0;
        for (name, marker) in entries {
            let shown = Pen::BODY.fitted(&name.replace("data_movement", "data movement"), 370.0);
            let width = 22.0 + Pen::BODY.width(&shown);
            if x + width > self.free.right {
                (x, y) = (self.free.left, y + 24.0);
            }
            self.group("key", &[("family", name)], |canvas| {
                canvas.marker((x + 7.0, y), 7.0, (*marker).into());
                canvas.text(&shown, (x + 21.0, y), Pen::BODY);
            });
            x += width + if self.is_narrow { 12.0 } else { 22.0 };
        }
        self.free.top = if entries.is_empty() {
            self.free.top
        } else {
            y + 26.0
        };
    }

    /// Takes lines from the bottom of the free area.
    pub fn caption(&mut self, text: &str) {
        let pen = Pen {
            size: 13.0,
            ..Pen::QUIET
        };
        let room = self.free.right - self.free.left;
        for line in pen
            .wrapped(text, room)
            .iter()
            .take(if self.is_narrow { 7 } else { 4 })
            .rev()
        {
            self.text(line, (self.free.left, self.free.bottom - 9.0), pen);
            self.free.bottom -= 18.0;
        }
        self.free.bottom -= 8.0;
    }

    /// For a chart with nothing to draw.
    pub fn saying(mut self, message: &str) -> Chart {
        let centre = (
            (self.free.left + self.free.right) / 2.0,
            (self.free.top + self.free.bottom) / 2.0,
        );
        let pen = Pen {
            size: 18.0,
            ..Pen::QUIET
        }
        .aligned(HPos::Center);
        for (line, down) in pen
            .wrapped(message, self.free.right - self.free.left)
            .iter()
            .zip([0.0, 24.0, 48.0])
        {
            self.text(line, (centre.0, centre.1 + down), pen);
        }
        self.finish()
    }

    pub fn finish(self) -> Chart {
        Chart {
            svg: self.backend.document(&self.title, self.pixels),
            title: self.title,
        }
    }
}
