//! The chart of a typical step, with one lane for the CPU, each stream and each rank.
//!
//! A line under a lane shows where the critical path runs. A step can have far more kernels than
//! the chart has pixels, so short blocks are merged until few enough remain.

use super::axis::{Axis, Plane, plain};
use super::canvas::Canvas;
use super::geometry::Area;
use super::pen::Pen;
use super::theme::{Colour, GRID, IDLE, INK, Marker, PAPER, RED, SAND, Shape, TEAL};
use super::{Chart, Style};
use crate::analysis::timeline::lanes::{Block, BlockKind, Lane, Lanes};
use crate::output::views::host::cause_in_words;
use crate::run::Phase;
use crate::trace::Span;
use crate::units::{counted, duration, micros};
use plotters::style::text_anchor::HPos;
use std::collections::BTreeSet;

/// All lanes together have at most about this many blocks, so that the file stays small.
const MAX_BLOCKS: usize = 4000;
/// The search for a resolution gives up after this many tries, and merges whole lanes.
const MAX_RESOLUTION_TRIES: usize = 24;
/// The names of the lanes are shortened to this width.
const MAX_NAME_WIDTH: f64 = 240.0;
/// A lane is at most this high, so that a few lanes do not swell to fill the chart.
const MAX_LANE_HEIGHT: f64 = 56.0;
/// A block is drawn at least this wide, which is one unit of the canvas's grid.
const MIN_BLOCK_WIDTH: f64 = 0.25;
/// A block must be wider than this for its title to be written on it.
const MIN_TITLED_WIDTH: f64 = 30.0;
/// A lane must be higher than this for titles to be written on its blocks.
const MIN_TITLED_HEIGHT: f64 = 18.0;

/// The name in the legend, and the colour, of a kind of block.
fn name_and_colour(kind: BlockKind) -> (&'static str, Colour) {
    match kind {
        BlockKind::Work(family) => (family.in_words(), Colour::of_family(family)),
        BlockKind::Communication => ("communication", RED),
        BlockKind::Transfer => ("host copies", TEAL),
        // A family of kernels is called `optimizer` too.
        BlockKind::Phase(Phase::Optimizer) => {
            ("optimizer phase", Colour::of_phase(Phase::Optimizer))
        }
        BlockKind::Phase(phase) => (phase.name(), Colour::of_phase(phase)),
        BlockKind::Waiting => ("host waits", IDLE),
        BlockKind::LeftOut => ("busy, but left out", GRID),
        BlockKind::Gap => ("idle gap", SAND),
        BlockKind::OtherStep => ("another step", GRID),
    }
}

/// Whether a kind of block has a colour on which text can be read.
fn is_pale(kind: BlockKind) -> bool {
    matches!(
        kind,
        BlockKind::Phase(_)
            | BlockKind::Waiting
            | BlockKind::LeftOut
            | BlockKind::Gap
            | BlockKind::OtherStep
    )
}

/// Describes a kind of block to a page's script, which reads the tuple as a JSON array: the name,
/// the colours on a light and on a dark page, and whether those colours are pale.
pub(crate) fn colours_of(kind: BlockKind) -> (&'static str, [String; 2], bool) {
    let (name, colour) = name_and_colour(kind);
    (name, colour.css(), is_pale(kind))
}

impl Lanes<'_> {
    /// Says which step is shown, as in `Step 7, typical of 5 steps: 12.0 ms`.
    pub(crate) fn headline(&self) -> String {
        let step = &self.step;
        let mut headline = match step.step {
            Some(number) => format!("Step {number}"),
            None => "The whole trace".to_owned(),
        };
        if step.inferred {
            headline += " (inferred)";
        }

        if self.like_steps != 1 {
            let kind = step.engine_kind().unwrap_or("step");
            headline += &format!(", typical of {} {kind}s", self.like_steps);
        } else if let Some(kind) = step.engine_kind() {
            headline += &format!(", a {kind}");
        }
        headline += &format!(": {}", duration(step.timeline.span_us));

        // The time axis includes unrecorded time, which the step's span leaves out.
        let unrecorded_us = micros(self.length - self.lead) - step.timeline.span_us;
        if unrecorded_us >= 1.0 {
            headline += &format!(", and {} left out", duration(unrecorded_us));
        }
        if self.ranks_left_out > 0 {
            headline += &format!(" · {} not shown", counted(self.ranks_left_out, "rank"));
        }
        headline
    }

    /// The length, in nanoseconds, below which blocks must be merged so that at most `max_blocks`
    /// remain. The search starts at `finest`.
    pub(crate) fn resolution(&self, max_blocks: usize, finest: i64) -> i64 {
        let mut resolution = finest.max(1);
        for _ in 0..MAX_RESOLUTION_TRIES {
            if self.block_count(resolution) <= max_blocks {
                return resolution;
            }
            // Doubling from 1 ns would take many tries, so the search skips ahead to a quarter of
            // the length at which `max_blocks` blocks fill one lane.
            resolution = (resolution * 2).max(self.length / max_blocks as i64 / 4);
        }
        self.length
    }

    /// How many blocks and pieces of the critical path the lanes have at a resolution.
    fn block_count(&self, resolution: i64) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.merged(resolution).len() + lane.path(resolution).len())
            .sum()
    }
}

/// Charts a typical step of the run called `name`. `lanes` is `None` if no work was timed.
pub(crate) fn timeline(name: &str, lanes: Option<&Lanes>, style: &Style) -> Chart {
    let subtitle = lanes.map(Lanes::headline).unwrap_or_default();
    let mut canvas = Canvas::new(style, &format!("A typical step of {name}"), &subtitle);
    let Some(lanes) = lanes else {
        return canvas.finish_with_message("The trace holds no timed work.");
    };
    canvas.legend(&legend(lanes));
    canvas.caption("Times count from the start of the run. A phase is drawn where the device runs it; the host may be further on.");

    let free = canvas.free;
    let lane_count = lanes.lanes.len() as f64;
    let name_room = Pen::BODY
        .widest(lanes.lanes.iter().map(|lane| &lane.name))
        .min(MAX_NAME_WIDTH);
    // The labels of the time axis go below the last lane.
    let lane_height = ((free.bottom - 28.0 - free.top) / lane_count).min(MAX_LANE_HEIGHT);
    let area = Area {
        left: free.left + name_room + 12.0,
        bottom: free.top + lane_height * lane_count,
        ..free
    };
    let plane = Plane {
        x: Axis::linear(
            micros(lanes.origin),
            micros(lanes.origin + lanes.length),
            tick_label,
        ),
        ..Plane::of_time(area, 0.0)
    };
    plane.draw_x(&mut canvas, &plane.x.ticks(), "");

    let time_per_pixel = lanes.length / area.width() as i64;
    let resolution = lanes.resolution(MAX_BLOCKS, time_per_pixel);
    let name_pen = Pen::BODY
        .sized(lane_height.min(Pen::BODY.size))
        .aligned(HPos::Right);
    for (index, lane) in lanes.lanes.iter().enumerate() {
        let top = area.top + lane_height * index as f64;
        let name = name_pen.fitted(&lane.name, name_room);
        canvas.text(
            &name,
            (area.left - 10.0, top + lane_height / 2.0 - 2.0),
            name_pen,
        );
        let strip = Area {
            top: top + 0.06 * lane_height,
            bottom: top + 0.94 * lane_height,
            ..area
        };
        draw_lane(
            &mut canvas,
            lane,
            &Plane {
                area: strip,
                ..plane
            },
            resolution,
        );
    }
    canvas.finish()
}

/// Late in a run, neighbouring ticks differ only in their later digits.
fn tick_label(time_us: f64) -> String {
    match time_us {
        ..1e3 => format!("{} µs", plain(time_us)),
        ..1e7 => format!("{} ms", plain(time_us / 1e3)),
        _ => format!("{} s", time_us.round() / 1e6),
    }
}

/// An entry for each kind of block that occurs, and one for the critical path.
fn legend(lanes: &Lanes) -> Vec<(String, Marker)> {
    let blocks = lanes.lanes.iter().flat_map(|lane| &lane.blocks);
    let kinds: BTreeSet<BlockKind> = blocks.map(|block| block.kind).collect();
    let mut entries = Vec::new();
    for kind in kinds {
        let (name, colour) = name_and_colour(kind);
        entries.push((name.to_owned(), Marker(colour, Shape::Square)));
    }
    entries.push(("critical path".to_owned(), Marker(INK, Shape::Dash)));
    entries
}

/// Fills `strip` with a lane's blocks, and with the critical path along the bottom.
fn draw_lane(canvas: &mut Canvas, lane: &Lane, strip: &Plane, resolution: i64) {
    let bottom = strip.area.bottom;
    let blocks = lane.merged(resolution);
    for (index, block) in blocks.iter().enumerate() {
        let area = Area {
            bottom: bottom - 5.0,
            ..area_of(block.span, strip)
        };
        let (_, colour) = name_and_colour(block.kind);
        canvas.rectangle(area, colour);
        if strip.area.height() > MIN_TITLED_HEIGHT {
            // The next block may cover the end of this one.
            let next_left = blocks
                .get(index + 1)
                .map_or(area.right, |next| area_of(next.span, strip).left);
            write_title(
                canvas,
                block,
                Area {
                    right: area.right.min(next_left),
                    ..area
                },
            );
        }
    }
    for span in lane.path(resolution) {
        let underline = Area {
            top: bottom - 4.0,
            bottom: bottom - 1.0,
            ..area_of(span, strip)
        };
        canvas.rectangle(underline, INK);
    }
}

/// The part of a lane's strip that a span of time covers.
fn area_of(span: Span, strip: &Plane) -> Area {
    let left = strip.x_at(strip.x.low + micros(span.start));
    let right = strip
        .x_at(strip.x.low + micros(span.end))
        .max(left + MIN_BLOCK_WIDTH);
    Area {
        left,
        right,
        ..strip.area
    }
}

/// Writes a block's title on it, if the block stands for one event and has room.
fn write_title(canvas: &mut Canvas, block: &Block, area: Area) {
    let width = area.width();
    if block.events != 1 || width <= MIN_TITLED_WIDTH {
        return;
    }
    let colour = if is_pale(block.kind) { INK } else { PAPER };
    let pen = Pen {
        colour,
        ..Pen::BODY.sized(13.0).aligned(HPos::Center)
    };
    let title = block.title();
    let title = if block.kind == BlockKind::Gap {
        cause_in_words(block.name)
    } else {
        title
    };
    if pen.width(&title) < width - 4.0 {
        canvas.text(&title, area.centre(), pen);
    }
}
