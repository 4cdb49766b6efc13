//! The surface that a chart is drawn on, with text, lines and shapes in the colours of a theme.
//!
//! `frame.rs` adds what all charts share: the title, the legend and the caption.

use super::font::{self, Weight};
use super::geometry::{Area, Point};
use super::pen::Pen;
use super::svg::{Drawn, SvgBackend};
use super::theme::{Colour, Marker, PAPER, Shape, Theme};
use super::{Chart, Style};
use crate::output::text::printable;
use plotters::prelude::*;
use plotters::style::text_anchor::{Pos, VPos};
use std::f64::consts::TAU;

/// plotters draws only at whole coordinates, so its grid has this many units in each pixel.
const UNITS_PER_PIXEL: f64 = 4.0;
/// Discs are translucent, so that a disc shows through another that covers it.
const DISC_OPACITY: f64 = 0.78;
/// A disc gets a rim from this radius on. A rim would hide too much of a smaller disc.
const MIN_RIMMED_RADIUS: f64 = 5.0;
/// A polygon's corners lie this many radii from its centre, so that it looks as large as a disc.
const CORNER_REACH: f64 = 1.2;

/// A chart that is being drawn.
pub(super) struct Canvas {
    backend: SvgBackend,
    theme: Theme,
    /// The width and height to which the finished chart is scaled.
    output_size: (u32, u32),
    title: String,
    /// The area that the title, legend and caption have left for the chart itself.
    pub free: Area,
    /// Whether the chart is laid out for a phone.
    pub is_narrow: bool,
}

impl Canvas {
    /// A canvas that covers `page` and holds only the background. All of it is free.
    pub fn blank(style: &Style, title: &str, page: Area) -> Self {
        let (right, bottom) = to_grid((page.right, page.bottom));
        let mut canvas = Self {
            backend: SvgBackend::new((right.unsigned_abs(), bottom.unsigned_abs())),
            theme: style.theme,
            output_size: style.size,
            title: title.to_owned(),
            free: page,
            is_narrow: style.is_narrow,
        };
        canvas.rectangle(page, PAPER);
        canvas
    }

    /// Puts what `paint` draws into one SVG group. Each name and value in `data` becomes a `data-*`
    /// attribute, by which the script of a page finds the shapes.
    pub fn group(&mut self, class: &str, data: &[(&str, &str)], paint: impl FnOnce(&mut Self)) {
        self.backend.open_group(class, data);
        paint(self);
        self.backend.close_group();
    }

    /// Writes one line of text, centred vertically on `at`.
    pub fn text(&mut self, text: &str, at: Point, pen: Pen) {
        let weight = match pen.weight {
            Weight::Regular => FontStyle::Normal,
            Weight::Bold => FontStyle::Bold,
        };
        let rotation = if pen.is_vertical {
            FontTransform::Rotate270
        } else {
            FontTransform::None
        };
        let size = pen.size * UNITS_PER_PIXEL;
        let face = FontDesc::new(FontFamily::Name(font::FAMILY), size, weight).transform(rotation);
        let style = face
            .color(&pen.colour.on(self.theme))
            .pos(Pos::new(pen.align, VPos::Center));
        infallible(
            self.backend
                .draw_text(&printable(text), &style, to_grid(at)),
        );
    }

    pub fn line(&mut self, points: &[Point], colour: Colour, width: f64) {
        let style = colour.on(self.theme).stroke_width(grid_length(width));
        let path = points.iter().copied().map(to_grid);
        infallible(self.backend.draw_path(path, &style));
    }

    pub fn rectangle(&mut self, area: Area, colour: Colour) {
        let top_left = to_grid((area.left, area.top));
        let bottom_right = to_grid((area.right, area.bottom));
        let fill = colour.on(self.theme).filled();
        infallible(self.backend.draw_rect(top_left, bottom_right, &fill, true));
    }

    pub fn polygon(&mut self, corners: &[Point], colour: Colour) {
        let fill = colour.on(self.theme).filled();
        let corners = corners.iter().copied().map(to_grid);
        infallible(self.backend.fill_polygon(corners, &fill));
    }

    /// Draws a translucent disc. A rim in the background's colour sets it off from its neighbours.
    pub fn disc(&mut self, centre: Point, radius: f64, colour: Colour) {
        let fill = colour.on(self.theme).mix(DISC_OPACITY).filled();
        infallible(
            self.backend
                .draw_circle(to_grid(centre), grid_length(radius), &fill, true),
        );
        if radius >= MIN_RIMMED_RADIUS {
            self.ring(centre, radius, PAPER, 1.0);
        }
    }

    fn ring(&mut self, centre: Point, radius: f64, colour: Colour, line_width: f64) {
        let style = colour.on(self.theme).stroke_width(grid_length(line_width));
        infallible(
            self.backend
                .draw_circle(to_grid(centre), grid_length(radius), &style, false),
        );
    }

    /// Draws the symbol for a data point, or for an entry of the legend.
    pub fn marker(&mut self, centre: Point, radius: f64, Marker(colour, shape): Marker) {
        match shape {
            Shape::Disc => self.disc(centre, radius, colour),
            Shape::Ring => self.ring(centre, radius, colour, 2.0),
            Shape::Square => self.polygon(&regular_polygon(centre, radius, 4, 0.125), colour),
            Shape::Triangle => self.polygon(&regular_polygon(centre, radius, 3, 0.0), colour),
            Shape::Diamond => self.polygon(&regular_polygon(centre, radius, 4, 0.0), colour),
            Shape::Dash => {
                let (x, y) = centre;
                self.line(&[(x - radius, y), (x + radius, y)], colour, 3.0);
            }
        }
    }

    pub fn arrow(&mut self, from: Point, to: Point, colour: Colour) {
        const BARB_LENGTH: f64 = 8.0;
        const BARB_RADIANS: f64 = 0.45;
        let direction = (to.1 - from.1).atan2(to.0 - from.0);
        let [first_barb, second_barb] =
            [direction + BARB_RADIANS, direction - BARB_RADIANS].map(|angle| {
                (
                    to.0 - BARB_LENGTH * angle.cos(),
                    to.1 - BARB_LENGTH * angle.sin(),
                )
            });
        self.line(&[from, to], colour, 1.5);
        self.line(&[first_barb, to, second_barb], colour, 1.5);
    }

    pub fn finish(self) -> Chart {
        Chart {
            svg: self.backend.document(&self.title, self.output_size),
            title: self.title,
        }
    }
}

/// The corners of a regular polygon. The first is at the top, or `turns` of a circle clockwise.
fn regular_polygon(centre: Point, radius: f64, corner_count: u8, turns: f64) -> Vec<Point> {
    let reach = CORNER_REACH * radius;
    let mut corners = Vec::new();
    for corner in 0..corner_count {
        let angle = (f64::from(corner) / f64::from(corner_count) + turns) * TAU;
        corners.push((
            centre.0 + reach * angle.sin(),
            centre.1 - reach * angle.cos(),
        ));
    }
    corners
}

fn to_grid((x, y): Point) -> (i32, i32) {
    (
        (x * UNITS_PER_PIXEL).round() as i32,
        (y * UNITS_PER_PIXEL).round() as i32,
    )
}

fn grid_length(pixels: f64) -> u32 {
    (pixels * UNITS_PER_PIXEL) as u32
}

/// Drops the result of drawing. Our back end writes to memory and measures no text, so it has no
/// way to fail.
fn infallible(drawn: Drawn) {
    debug_assert!(drawn.is_ok());
}
