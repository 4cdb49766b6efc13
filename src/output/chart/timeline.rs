//! A typical step, lane by lane. A line under a lane shows where the critical path runs.

use super::axis::{Axis, Plane};
use super::canvas::{Area, Canvas, Pen};
use super::theme::{Colour, GRID, IDLE, INK, Marker, RED, Shape, TEAL};
use super::{Chart, Style};
use crate::analysis::timeline::lanes::{Kind, Lane, Lanes};
use crate::run::Phase;
use crate::trace::Span;
use crate::units::{counted, duration, micros};
use plotters::style::text_anchor::HPos;
use std::collections::BTreeSet;

/// Over all lanes, so that the file stays small.
const MOST_BLOCKS: usize = 4000;

fn look(kind: Kind) -> (&'static str, Colour) {
    match kind {
        Kind::Work(family) => (family.name(), Colour::of_family(family)),
        Kind::Communication => ("communication", RED),
        Kind::Transfer => ("host copies", TEAL),
        // A family has that name too.
        Kind::Phase(Phase::Optimizer) => ("optimizer phase", Colour::of_stage(Phase::Optimizer)),
        Kind::Phase(stage) => (stage.name(), Colour::of_stage(stage)),
        Kind::Waiting => ("host waits", IDLE),
        Kind::LeftOut => ("busy, but left out", GRID),
    }
}

fn is_pale(kind: Kind) -> bool {
    matches!(kind, Kind::Phase(_) | Kind::Waiting | Kind::LeftOut)
}

/// Its name, its colours on a light and a dark page, and whether they are pale.
pub(crate) fn colours_of(kind: Kind) -> (&'static str, [String; 2], bool) {
    let (name, colour) = look(kind);
    (name, colour.css(), is_pale(kind))
}

impl Lanes<'_> {
    pub(crate) fn headline(&self) -> String {
        let kind = self.step.requests.map_or("step", |_| &self.step.kind);
        let name = self
            .step
            .step
            .map_or("The whole trace".to_owned(), |number| {
                format!("Step {number}")
            });
        let among = match self.like_steps {
            1 if self.step.requests.is_some() => format!(", a {kind}"),
            1 => String::new(),
            count => format!(", typical of {count} {kind}s"),
        };
        let inferred = if self.step.inferred {
            " (inferred)"
        } else {
            ""
        };
        let left_out =
            Some(micros(self.length) - self.step.timeline.span_us).filter(|&time| time >= 1.0);
        let left_out = left_out.map_or(String::new(), |time| {
            format!(", and {} left out", duration(time))
        });
        let ranks = Some(self.ranks_left_out).filter(|&count| count > 0);
        let ranks = ranks.map_or(String::new(), |count| {
            format!(" · {} not shown", counted(count, "rank"))
        });
        format!(
            "{name}{inferred}{among}: {}{left_out}{ranks}",
            duration(self.step.timeline.span_us)
        )
    }

    /// The shortest block that stays by itself, so that no more than about `most` remain; no less than `least`.
    pub(crate) fn resolution(&self, most: usize, least: i64) -> i64 {
        let count = |least: i64| {
            self.lanes
                .iter()
                .map(move |lane| lane.merged(least).len() + lane.path(least).len())
        };
        let coarser = std::iter::successors(Some(least.max(1)), |&now| {
            Some((now * 2).max(self.length / most as i64 / 4))
        });
        coarser
            .take(24)
            .find(|&least| count(least).sum::<usize>() <= most)
            .unwrap_or(self.length)
    }
}

fn draw_lane(
    canvas: &mut Canvas,
    lane: &Lane,
    plane: &Plane,
    (top, bottom): (f64, f64),
    least: i64,
) {
    let ends = |span: Span| [span.start, span.end].map(|time| plane.at((micros(time), 0.0)).0);
    let pen = Pen {
        size: 13.0,
        ..Pen::BODY
    }
    .aligned(HPos::Center);
    for block in lane.merged(least) {
        let [left, right] = ends(block.span);
        canvas.rectangle(
            Area {
                left,
                right: right.max(left + 0.25),
                top,
                bottom: bottom - 5.0,
            },
            look(block.kind).1,
        );
        if is_pale(block.kind) && block.events == 1 && right - left > 30.0 && bottom - top > 18.0 {
            let title = Some(block.title()).filter(|title| pen.width(title) < right - left - 4.0);
            title.inspect(|title| {
                canvas.text(
                    title,
                    ((left + right) / 2.0, (top + bottom - 5.0) / 2.0),
                    pen,
                )
            });
        }
    }
    for [left, right] in lane.path(least).into_iter().map(ends) {
        canvas.rectangle(
            Area {
                left,
                right: right.max(left + 0.25),
                top: bottom - 4.0,
                bottom: bottom - 1.0,
            },
            INK,
        );
    }
}

pub(crate) fn timeline(name: &str, lanes: Option<&Lanes>, style: &Style) -> Chart {
    let subtitle = lanes.map(Lanes::headline).unwrap_or_default();
    let mut canvas = Canvas::new(style, &format!("A typical step of {name}"), &subtitle);
    let Some(lanes) = lanes else {
        return canvas.saying("The trace holds no timed work.");
    };
    let kinds: BTreeSet<Kind> = lanes
        .lanes
        .iter()
        .flat_map(|lane| &lane.blocks)
        .map(|block| block.kind)
        .collect();
    let keys = kinds
        .into_iter()
        .map(look)
        .map(|(name, colour)| (name.to_owned(), Marker(colour, Shape::Square)));
    canvas.legend(&Vec::from_iter(
        keys.chain([("critical path".to_owned(), Marker(INK, Shape::Dash))]),
    ));
    canvas.caption("A phase is drawn where the device runs it; the host may be further on.");

    let free = canvas.free;
    let name_room = lanes
        .lanes
        .iter()
        .map(|lane| Pen::BODY.width(&lane.name))
        .fold(0.0, f64::max)
        .min(240.0);
    let pitch = ((free.bottom - 28.0 - free.top) / lanes.lanes.len() as f64).min(56.0);
    let area = Area {
        left: free.left + name_room + 12.0,
        bottom: free.top + pitch * lanes.lanes.len() as f64,
        ..free
    };
    let plane = Plane {
        area,
        x: Axis::linear(0.0, micros(lanes.length), duration),
        y: Axis::linear(0.0, 1.0, duration),
    };
    plane.draw_x(&mut canvas, &plane.x.ticks(), "");
    let least = lanes.resolution(MOST_BLOCKS, lanes.length / (area.right - area.left) as i64);
    let name_pen = Pen {
        size: pitch.min(Pen::BODY.size),
        ..Pen::BODY
    }
    .aligned(HPos::Right);
    for (index, lane) in lanes.lanes.iter().enumerate() {
        let top = area.top + pitch * index as f64;
        canvas.text(
            &name_pen.fitted(&lane.name, name_room),
            (area.left - 10.0, top + pitch / 2.0 - 2.0),
            name_pen,
        );
        draw_lane(
            &mut canvas,
            lane,
            &plane,
            (top + 0.06 * pitch, top + 0.94 * pitch),
            least,
        );
    }
    canvas.finish()
}
