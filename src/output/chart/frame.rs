//! The frame that all charts share. Each part takes its room from the canvas's free area.
//!
//! ```text
//! Title                       Canvas::new
//! Subtitle
//! o compute   o idle          Canvas::legend
//! +----------------------+
//! |    Canvas::free      |
//! +----------------------+
//! Caption                     Canvas::caption
//! ```

use super::canvas::Canvas;
use super::geometry::Area;
use super::pen::Pen;
use super::theme::Marker;
use super::{Chart, Style};
use plotters::style::text_anchor::HPos;

/// A chart is laid out this high and then scaled, so its text keeps its proportions at any size.
const LAYOUT_HEIGHT: f64 = 720.0;
/// A very tall chart is laid out this wide instead, and higher than [`LAYOUT_HEIGHT`].
const MIN_LAYOUT_WIDTH: f64 = 860.0;
/// A very wide chart is laid out this wide instead, and lower than [`LAYOUT_HEIGHT`].
const MAX_LAYOUT_WIDTH: f64 = 1280.0;
/// A name in the legend is shortened to this width, which just fits a phone.
const MAX_LEGEND_NAME_WIDTH: f64 = 370.0;
/// A subtitle is shortened to this many lines.
const MAX_SUBTITLE_LINES: usize = 5;
/// A caption is cut off after this many lines, so that it leaves room for the chart.
const MAX_CAPTION_LINES: usize = 4;
/// The limit that replaces [`MAX_CAPTION_LINES`] on a phone, whose lines are shorter.
const MAX_NARROW_CAPTION_LINES: usize = 10;

impl Canvas {
    /// Starts a chart with its title and subtitle. A title in `style` replaces `title`.
    pub fn new(style: &Style, title: &str, subtitle: &str) -> Self {
        let mut title = style.title.as_deref().unwrap_or(title).to_owned();
        if let Some(name) = &style.run_name
            && !title.ends_with(name)
        {
            title = format!("{name}: {title}");
        }
        let page = layout_page(style);
        let mut canvas = Self::blank(style, &title, page);
        let (margin, title_pen, subtitle_pen) = if style.is_narrow {
            (12.0, Pen::BODY.sized(18.0).bold(), Pen::QUIET)
        } else {
            (32.0, Pen::BODY.sized(25.0).bold(), Pen::QUIET.sized(16.0))
        };

        let room = page.right - 2.0 * margin;
        let mut y = if style.is_narrow { 4.0 } else { 6.0 };
        let title_lines = if style.is_narrow { 2 } else { 1 };
        for line in title_pen.wrapped_in(title_lines, &title, room) {
            y += title_pen.size + if style.is_narrow { 4.0 } else { 7.0 };
            canvas.text(&line, (margin, y), title_pen);
        }
        y += if style.is_narrow { 4.0 } else { 12.0 };
        for line in subtitle_pen.wrapped_in(MAX_SUBTITLE_LINES, subtitle, room) {
            y += 20.0;
            canvas.text(&line, (margin, y), subtitle_pen);
        }
        canvas.free = Area {
            left: margin,
            top: y + 24.0,
            right: page.right - margin,
            bottom: page.bottom - 14.0,
        };
        canvas
    }

    /// Draws each name with its marker, in rows taken from the top of the free area.
    pub fn legend(&mut self, entries: &[(String, impl Into<Marker> + Copy)]) {
        if entries.is_empty() {
            return;
        }
        let gap = if self.is_narrow { 12.0 } else { 22.0 };
        let mut x = self.free.left;
        let mut y = self.free.top + 8.0;
        for (name, marker) in entries {
            let shown = Pen::BODY.fitted(name, MAX_LEGEND_NAME_WIDTH);
            let width = 22.0 + Pen::BODY.width(&shown);
            if x + width > self.free.right {
                x = self.free.left;
                y += 24.0;
            }
            self.group("key", &[("family", name)], |canvas| {
                canvas.marker((x + 7.0, y), 7.0, (*marker).into());
                canvas.text(&shown, (x + 21.0, y), Pen::BODY);
            });
            x += width + gap;
        }
        self.free.top = y + 26.0;
    }

    /// Writes small print, in lines taken from the bottom of the free area.
    pub fn caption(&mut self, text: &str) {
        let pen = Pen::QUIET.sized(13.0);
        let max_lines = if self.is_narrow {
            MAX_NARROW_CAPTION_LINES
        } else {
            MAX_CAPTION_LINES
        };
        let lines = pen.wrapped(text, self.free.width());
        for line in lines.iter().take(max_lines).rev() {
            self.text(line, (self.free.left, self.free.bottom - 9.0), pen);
            self.free.bottom -= 18.0;
        }
        self.free.bottom -= 8.0;
    }

    /// Finishes a chart that has nothing to draw, with a message of up to three lines instead.
    pub fn finish_with_message(mut self, message: &str) -> Chart {
        let (x, y) = self.free.centre();
        let pen = Pen::QUIET.sized(18.0).aligned(HPos::Center);
        let lines = pen.wrapped(message, self.free.width());
        for (line, offset) in lines.iter().zip([0.0, 24.0, 48.0]) {
            self.text(line, (x, y + offset), pen);
        }
        self.finish()
    }
}

/// The whole chart in layout pixels. It has the proportions of the size that was asked for.
fn layout_page(style: &Style) -> Area {
    let aspect = f64::from(style.size.0) / f64::from(style.size.1);
    let width = if style.is_narrow {
        f64::from(style.size.0)
    } else {
        (LAYOUT_HEIGHT * aspect).clamp(MIN_LAYOUT_WIDTH, MAX_LAYOUT_WIDTH)
    };
    Area {
        left: 0.0,
        top: 0.0,
        right: width,
        bottom: width / aspect,
    }
}
