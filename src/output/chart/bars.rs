//! Lays out and draws any chart of horizontal, stacked bars of time.
//!
//! ```text
//! wide                                    narrow
//! step 1  ######====..  12.0 ms           step 1       12.0 ms
//! step 2  ######===.  10.0 ms             ##########======....
//! ```

use super::Chart;
use super::axis::Plane;
use super::canvas::Canvas;
use super::geometry::Area;
use super::pen::Pen;
use super::theme::Colour;
use plotters::style::text_anchor::HPos;

/// The names get at most this share of the width, so that a long name does not squeeze the bars.
const MAX_NAME_SHARE: f64 = 0.36;
/// A row is at most this high, so that a few bars do not swell to fill the chart.
const MAX_ROW_HEIGHT: f64 = 72.0;
/// A bar reaches this share of its row's height up and down from the row's middle.
const HALF_BAR_SHARE: f64 = 0.35;
/// The height of a line of text. Where rows are lower, only every few rows are named.
const NAME_HEIGHT: f64 = 18.0;
/// On a phone, a row must be higher than this to hold a name above its bar.
const MIN_HEIGHT_FOR_NAME_ABOVE: f64 = 30.0;

/// One bar, which is stacked from `PARTS` times.
pub(super) struct Bar<const PARTS: usize> {
    pub name: String,
    /// Where the bar begins. Only the bars of a waterfall begin later than 0.
    pub start_us: f64,
    /// The time of each part, from left to right.
    pub parts_us: [f64; PARTS],
    /// The text after the bar, such as its total time.
    pub note: String,
    /// A colour for the whole bar, in place of the colours of its parts.
    pub colour: Option<Colour>,
}

/// The name and colour of one part of every bar. A part without a name stays out of the legend.
pub(super) type Part<'a> = (&'a str, Colour);

/// Draws the bars from top to bottom, with their legend and caption, and finishes the chart.
pub(super) fn draw_bars<const PARTS: usize>(
    mut canvas: Canvas,
    parts: [Part; PARTS],
    bars: &[Bar<PARTS>],
    caption: &str,
) -> Chart {
    if bars.is_empty() {
        return canvas.finish_with_message("The trace holds no timed work.");
    }
    let mut legend = Vec::new();
    for (index, (name, colour)) in parts.into_iter().enumerate() {
        let is_used = bars.iter().any(|bar| bar.parts_us[index] > 0.0);
        if is_used && !name.is_empty() {
            legend.push((name.to_owned(), colour));
        }
    }
    canvas.legend(&legend);
    canvas.caption(caption);

    let layout = Layout::new(&canvas, bars);
    layout
        .plane
        .draw_x(&mut canvas, &layout.plane.x.ticks(), "");
    for (row, bar) in bars.iter().enumerate() {
        let bar_end = layout.draw_parts(&mut canvas, row, bar, &parts);
        match layout.names {
            Names::Beside { every, room } if row % every == 0 => {
                let y = layout.row_middle(row);
                let name = Pen::BODY.fitted(&bar.name, room);
                let name_end = layout.plane.area.left - 10.0;
                canvas.text(&name, (name_end, y), Pen::BODY.aligned(HPos::Right));
                canvas.text(&bar.note, (bar_end + 8.0, y), Pen::QUIET);
            }
            Names::Above => layout.write_above(&mut canvas, row, bar),
            Names::Beside { .. } | Names::Hidden => {}
        }
    }
    canvas.finish()
}

/// Where the names and notes of the bars go.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// On a wide chart, one row in `every` has its name on the left and its note on the right.
    Beside { every: usize, room: f64 },
    /// On a phone, both stand above the bar.
    Above,
    /// On a phone with many bars, there is no room for them.
    Hidden,
}

/// Where the rows of a bar chart lie.
struct Layout {
    plane: Plane,
    row_height: f64,
    names: Names,
}

impl Layout {
    /// Fits the bars, their names and their notes into the canvas's free area.
    fn new<const PARTS: usize>(canvas: &Canvas, bars: &[Bar<PARTS>]) -> Self {
        let free = canvas.free;
        let row_count = bars.len() as f64;
        // The labels of the time axis go below the last row.
        let row_height = ((free.bottom - 28.0 - free.top) / row_count).min(MAX_ROW_HEIGHT);
        let mut area = Area {
            bottom: free.top + row_height * row_count,
            ..free
        };

        let names = if !canvas.is_narrow {
            let widest_name = Pen::BODY.widest(bars.iter().map(|bar| &bar.name));
            let widest_note = Pen::BODY.widest(bars.iter().map(|bar| &bar.note));
            let room = widest_name.min(MAX_NAME_SHARE * free.width());
            area.left = free.left + room + 12.0;
            area.right = free.right - widest_note.max(20.0) - 10.0;
            let every = (NAME_HEIGHT / row_height).ceil() as usize;
            Names::Beside { every, room }
        } else if row_height > MIN_HEIGHT_FOR_NAME_ABOVE {
            Names::Above
        } else {
            Names::Hidden
        };

        let longest_us = bars
            .iter()
            .map(|bar| bar.start_us + bar.parts_us.iter().sum::<f64>())
            .fold(0.0, f64::max);
        Self {
            plane: Plane::of_time(area, longest_us),
            row_height,
            names,
        }
    }

    fn row_middle(&self, row: usize) -> f64 {
        self.plane.area.top + self.row_height * (row as f64 + 0.5)
    }

    fn bar_top(&self, row: usize) -> f64 {
        if self.names == Names::Above {
            self.row_middle(row) - 0.5 * self.row_height + 20.0
        } else {
            self.row_middle(row) - HALF_BAR_SHARE * self.row_height
        }
    }

    /// Draws a bar's parts end to end, and returns the `x` at which the bar ends.
    fn draw_parts<const PARTS: usize>(
        &self,
        canvas: &mut Canvas,
        row: usize,
        bar: &Bar<PARTS>,
        parts: &[Part],
    ) -> f64 {
        let top = self.bar_top(row);
        let bottom = self.row_middle(row) + HALF_BAR_SHARE * self.row_height;
        let mut total_us = bar.start_us;
        let mut left = self.plane.x_at(total_us);
        for (&time_us, &(_, part_colour)) in bar.parts_us.iter().zip(parts) {
            if time_us > 0.0 {
                total_us += time_us;
                let right = self.plane.x_at(total_us);
                let colour = bar.colour.unwrap_or(part_colour);
                canvas.rectangle(
                    Area {
                        left,
                        top,
                        right,
                        bottom,
                    },
                    colour,
                );
                left = right;
            }
        }
        left
    }

    /// Writes the name and the note above a bar. The note gets up to half of the line.
    fn write_above<const PARTS: usize>(&self, canvas: &mut Canvas, row: usize, bar: &Bar<PARTS>) {
        let area = self.plane.area;
        let y = self.bar_top(row) - 10.0;
        let note = Pen::QUIET.fitted(&bar.note, 0.5 * area.width());
        let name = Pen::BODY.fitted(&bar.name, area.width() - Pen::QUIET.width(&note) - 10.0);
        canvas.text(&name, (area.left, y), Pen::BODY);
        canvas.text(&note, (area.right, y), Pen::QUIET.aligned(HPos::Right));
    }
}
