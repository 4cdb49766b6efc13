//! Places names on a roofline so that they touch no other name or line, and cover few marks.
//!
//! Names are placed one at a time, and none is moved again. A mark's name is tried in 24 directions
//! at growing distances. Each free place has a cost in pixels, and the cheapest place wins:
//!
//! ```text
//! place                                                        cost
//! 5 px to the right, but over another mark of radius 3         5 + 40 × 3 = 125
//! 16 px straight above                                         16 + 6     =  22
//! 16 px to the left, where the name reads level with the mark  16         =  16    chosen
//! ```
//!
//! A thin line, the leader, then joins the name to its mark.

use crate::output::chart::canvas::Canvas;
use crate::output::chart::geometry::{Area, Point, between, distance};
use crate::output::chart::pen::Pen;
use crate::output::chart::theme::MUTED;
use std::f64::consts::TAU;

const NAME_PEN: Pen = Pen::BODY.sized(14.0);
/// Half the height of a line of text.
const HALF_HEIGHT: f64 = 9.0;
/// A name is shortened to this width, since a wider one would seldom find a place.
const MAX_NAME_WIDTH: f64 = 330.0;
/// The gap that a name keeps from lines and marks.
const CLEARANCE: f64 = 2.0;
/// A line is stored as points at most this far apart, so that no name can slip between them.
const LINE_POINT_SPACING: f64 = 4.0;

/// The gaps between a mark's edge and its name that are tried, nearest first.
const GAPS: [f64; 9] = [5.0, 16.0, 32.0, 50.0, 72.0, 100.0, 135.0, 180.0, 230.0];
/// How many directions around a mark are tried at each gap.
const DIRECTIONS: u32 = 24;
/// The cost of covering a mark, for each pixel of that mark's radius.
const COVERING_COST: f64 = 40.0;
/// The cost of each point of the leader that runs through another name.
const CROSSING_COST: f64 = 200.0;
/// The cost of a place straight above or below the mark. A place level with the mark has none.
const VERTICAL_COST: f64 = 6.0;

/// The room that a mark takes.
#[derive(Clone, Copy)]
struct Disc {
    centre: Point,
    radius: f64,
}

/// What is already on a panel, and so what the next name must avoid.
pub(super) struct Labels {
    /// The area that names must stay in.
    bounds: Area,
    /// The areas of the names that are already written.
    names: Vec<Area>,
    marks: Vec<Disc>,
    /// Points along every line, a few pixels apart.
    line_points: Vec<Point>,
}

impl Labels {
    pub fn within(bounds: Area) -> Self {
        Self {
            bounds,
            names: Vec::new(),
            marks: Vec::new(),
            line_points: Vec::new(),
        }
    }

    /// Makes later names prefer places that do not cover this disc.
    pub fn avoid_disc(&mut self, centre: Point, radius: f64) {
        self.marks.push(Disc { centre, radius });
    }

    /// Keeps later names off this line.
    pub fn avoid_line(&mut self, from: Point, to: Point) {
        self.line_points.extend(points_along(from, to));
    }

    /// Writes `text` from whichever of `starts` is free and covers least of the marks. The earlier
    /// start wins a tie. If none is free, the text is left out.
    pub fn write_at(
        &mut self,
        canvas: &mut Canvas,
        text: &str,
        pen: Pen,
        starts: impl IntoIterator<Item = Point>,
    ) {
        let width = pen.width(text);
        let best = starts
            .into_iter()
            .map(|(x, y)| text_area(x, x + width, y))
            .filter(|&area| self.is_free(area))
            .min_by(|&a, &b| {
                self.overlap_with_marks(a)
                    .total_cmp(&self.overlap_with_marks(b))
            });
        if let Some(area) = best {
            self.write(canvas, text, pen, area);
        }
    }

    /// Writes a mark's name near it, with a leader. A name that fits nowhere is left out.
    pub fn name_mark(&mut self, canvas: &mut Canvas, name: &str, centre: Point, radius: f64) {
        let mark = Disc { centre, radius };
        let room = (self.bounds.width() - 6.0).min(MAX_NAME_WIDTH);
        let text = fit_name(name, room);
        if let Some(area) = self.cheapest_place(mark, NAME_PEN.width(&text)) {
            self.draw_leader(canvas, mark, area);
            self.write(canvas, &text, NAME_PEN, area);
        }
    }

    fn write(&mut self, canvas: &mut Canvas, text: &str, pen: Pen, area: Area) {
        canvas.text(text, (area.left, area.top + HALF_HEIGHT), pen);
        self.names.push(area);
    }

    /// The free place around `mark` where a name of this width costs least.
    fn cheapest_place(&self, mark: Disc, width: f64) -> Option<Area> {
        let mut best = None;
        let mut lowest_cost = f64::INFINITY;
        for gap in GAPS {
            for direction in 0..DIRECTIONS {
                // A place costs about its gap or more, so the places further out cannot win.
                if lowest_cost <= gap {
                    return best;
                }
                let angle = f64::from(direction) * TAU / f64::from(DIRECTIONS);
                let (down, right) = angle.sin_cos();
                let area = self.place_towards((right, down), mark.radius + gap, mark.centre, width);
                let touches_mark = area.distance(mark.centre) < mark.radius + CLEARANCE;
                if touches_mark || !self.is_free(area) {
                    continue;
                }
                let cost = self.cost(area, mark) + VERTICAL_COST * down.abs();
                if cost < lowest_cost {
                    lowest_cost = cost;
                    best = Some(area);
                }
            }
        }
        best
    }

    /// The area of a name whose near edge is `reach` from `centre`, in the direction of a unit
    /// vector. The name is pushed sideways if it would leave the bounds.
    fn place_towards(&self, (right, down): Point, reach: f64, centre: Point, width: f64) -> Area {
        let half_width = width / 2.0;
        // A name straight above or below is centred. Towards a side, it soon lies wholly there.
        let side = (right * 3.0).clamp(-1.0, 1.0);
        let x = (centre.0 + right * reach + side * half_width)
            .min(self.bounds.right - half_width - 1.0)
            .max(self.bounds.left + half_width + 3.0);
        let y = centre.1 + down * (reach + HALF_HEIGHT);
        text_area(x - half_width, x + half_width, y)
    }

    /// The length of the leader from `mark` to `area`, plus the cost of what a name there hides.
    fn cost(&self, area: Area, mark: Disc) -> f64 {
        let leader_length = area.distance(mark.centre) - mark.radius;
        let covering_cost: f64 = self
            .marks
            .iter()
            .filter(|other| area.distance(other.centre) < other.radius + CLEARANCE)
            .map(|other| COVERING_COST * other.radius)
            .sum();
        let crossings = points_along(mark.centre, area.nearest(mark.centre))
            .filter(|&point| self.names.iter().any(|name| name.distance(point) < 1.0))
            .count();
        leader_length + covering_cost + CROSSING_COST * crossings as f64
    }

    /// How many pixels deep `area` reaches into the marks, summed over them.
    fn overlap_with_marks(&self, area: Area) -> f64 {
        self.marks
            .iter()
            .map(|mark| (mark.radius - area.distance(mark.centre)).max(0.0))
            .sum()
    }

    /// Whether `area` is within the bounds, and clear of all names and lines.
    fn is_free(&self, area: Area) -> bool {
        let is_inside = area.left >= self.bounds.left + 2.0
            && area.right <= self.bounds.right
            && area.top >= self.bounds.top - 4.0
            && area.bottom <= self.bounds.bottom;
        is_inside
            && !self.names.iter().any(|&name| names_touch(name, area))
            && self
                .line_points
                .iter()
                .all(|&point| area.distance(point) > CLEARANCE)
    }

    fn draw_leader(&mut self, canvas: &mut Canvas, mark: Disc, name: Area) {
        let end = name.nearest(mark.centre);
        let length = name.distance(mark.centre);
        // The leader starts inside the mark, so that it is plain which of several marks is meant.
        let drawn = [mark.radius * 0.5, length - 2.0];
        canvas.line(
            &drawn.map(|reach| towards(mark.centre, end, reach)),
            MUTED,
            1.0,
        );
        let [from, to] = [mark.radius, length - 4.0].map(|reach| towards(mark.centre, end, reach));
        self.avoid_line(from, to);
    }
}

/// Shortens a name to `room`. Half a shape says nothing, so a name loses its shapes first.
fn fit_name(name: &str, room: f64) -> String {
    let mut words: Vec<&str> = name.split(' ').collect();
    if NAME_PEN.width(name) > room {
        words.retain(|word| !word.contains('×'));
    }
    NAME_PEN.fitted(&words.join(" "), room)
}

/// The area of a line of text that is centred vertically on `y`.
fn text_area(left: f64, right: f64, y: f64) -> Area {
    Area {
        left,
        right,
        top: y - HALF_HEIGHT,
        bottom: y + HALF_HEIGHT,
    }
}

/// Whether two names are too close. Side by side they need a wide gap, or they would read as one.
fn names_touch(a: Area, b: Area) -> bool {
    a.left < b.right + 8.0
        && b.left < a.right + 8.0
        && a.top < b.bottom + 1.0
        && b.top < a.bottom + 1.0
}

/// Evenly spaced points on a line, including both ends.
fn points_along(from: Point, to: Point) -> impl Iterator<Item = Point> {
    let pieces = (distance(to, from) / LINE_POINT_SPACING).ceil().max(1.0);
    (0..=pieces as u32).map(move |piece| between(from, to, f64::from(piece) / pieces))
}

/// The point that lies `reach` pixels from `from`, on the line to `to`.
fn towards(from: Point, to: Point, reach: f64) -> Point {
    let length = distance(to, from);
    (
        from.0 + (to.0 - from.0) * reach / length,
        from.1 + (to.1 - from.1) * reach / length,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOUNDS: Area = Area {
        left: 0.0,
        top: 0.0,
        right: 400.0,
        bottom: 400.0,
    };
    const MARK: Disc = Disc {
        centre: (200.0, 200.0),
        radius: 10.0,
    };

    #[test]
    fn a_name_goes_right_of_a_lone_mark_at_the_smallest_gap() {
        let place = Labels::within(BOUNDS).cheapest_place(MARK, 50.0).unwrap();
        assert_eq!(place.left, 200.0 + 10.0 + 5.0);
        assert_eq!(place.top, 200.0 - HALF_HEIGHT);
    }

    #[test]
    fn a_name_keeps_off_a_line() {
        let mut labels = Labels::within(BOUNDS);
        labels.avoid_line((220.0, 0.0), (220.0, 400.0));
        assert!(labels.cheapest_place(MARK, 50.0).unwrap().right < 220.0);
    }

    #[test]
    fn a_long_name_loses_its_shape_first() {
        let room = NAME_PEN.width("matmul 64");
        assert_eq!(fit_name("matmul 64×128×256", room), "matmul");
    }
}
