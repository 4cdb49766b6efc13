//! Places names beside their marks so that they touch no other name, mark or line.

use crate::output::chart::canvas::{Area, Canvas, Pen, Point};
use crate::output::chart::theme::MUTED;

const HALF_HEIGHT: f64 = 9.0;

pub(super) struct Labels {
    bounds: Area,
    taken: Vec<Area>,
    discs: Vec<(Point, f64)>,
    /// Points along every line, a few pixels apart.
    lines: Vec<Point>,
}

impl Area {
    fn nearest(self, (x, y): Point) -> Point {
        (
            x.clamp(self.left, self.right),
            y.clamp(self.top, self.bottom),
        )
    }

    fn distance(self, point: Point) -> f64 {
        let (x, y) = self.nearest(point);
        (x - point.0).hypot(y - point.1)
    }

    fn touches(self, other: Self) -> bool {
        self.left < other.right + 8.0
            && other.left < self.right + 8.0
            && self.top < other.bottom + 1.0
            && other.top < self.bottom + 1.0
    }
}

fn along(from: Point, to: Point) -> impl Iterator<Item = Point> {
    let steps = ((to.0 - from.0).hypot(to.1 - from.1) / 4.0).ceil().max(1.0);
    (0..=steps as u32)
        .map(move |step| f64::from(step) / steps)
        .map(move |part| {
            (
                from.0 + (to.0 - from.0) * part,
                from.1 + (to.1 - from.1) * part,
            )
        })
}

impl Labels {
    pub fn within(bounds: Area) -> Self {
        Self {
            bounds,
            taken: Vec::new(),
            discs: Vec::new(),
            lines: Vec::new(),
        }
    }

    pub fn avoid_disc(&mut self, centre: Point, radius: f64) {
        self.discs.push((centre, radius));
    }

    pub fn avoid_line(&mut self, from: Point, to: Point) {
        self.lines.extend(along(from, to));
    }

    fn is_free(&self, area: Area) -> bool {
        let inside = area.left >= self.bounds.left + 2.0
            && area.right <= self.bounds.right
            && area.top >= self.bounds.top - 4.0
            && area.bottom <= self.bounds.bottom;
        inside
            && !self.taken.iter().any(|other| other.touches(area))
            && self.lines.iter().all(|&point| area.distance(point) > 2.0)
    }

    /// Writes `text` from the first of `starts` where it covers least.
    pub fn write_at(
        &mut self,
        canvas: &mut Canvas,
        text: &str,
        pen: Pen,
        starts: impl IntoIterator<Item = Point>,
    ) {
        let around = |(x, y): Point| Area {
            left: x,
            right: x + pen.width(text),
            top: y - HALF_HEIGHT,
            bottom: y + HALF_HEIGHT,
        };
        let free: Vec<Area> = starts
            .into_iter()
            .map(around)
            .filter(|&area| self.is_free(area))
            .collect();
        let covered = |area: &Area| {
            self.discs
                .iter()
                .map(|&(centre, radius)| (radius - area.distance(centre)).max(0.0))
                .sum::<f64>()
        };
        if let Some(&area) = free.iter().min_by(|a, b| covered(a).total_cmp(&covered(b))) {
            canvas.text(text, (area.left, area.top + HALF_HEIGHT), pen);
            self.taken.push(area);
        }
    }

    /// A name that fits nowhere is left out.
    pub fn name(&mut self, canvas: &mut Canvas, text: &str, centre: Point, radius: f64) {
        let pen = Pen {
            size: 14.0,
            ..Pen::BODY
        };
        let room = (self.bounds.right - self.bounds.left - 6.0).min(330.0);
        // Half a shape says nothing, so a name that is too long loses its shape first.
        let words = text
            .split(' ')
            .filter(|word| pen.width(text) <= room || !word.contains('×'));
        let text = pen.fitted(&words.collect::<Vec<_>>().join(" "), room);
        let half_width = pen.width(&text) / 2.0;
        let mut best: Option<(f64, Area)> = None;
        for (reach, turn) in [5.0, 16.0, 32.0, 50.0, 72.0, 100.0, 135.0, 180.0, 230.0]
            .into_iter()
            .flat_map(|reach| (0..24).map(move |turn| (reach, turn)))
        {
            let (down, right) = (f64::from(turn) * std::f64::consts::TAU / 24.0).sin_cos();
            let x =
                centre.0 + right * (radius + reach) + (right * 3.0).clamp(-1.0, 1.0) * half_width;
            let x = x
                .min(self.bounds.right - half_width - 1.0)
                .max(self.bounds.left + half_width + 3.0);
            let y = centre.1 + down * (radius + reach + HALF_HEIGHT);
            let area = Area {
                left: x - half_width,
                right: x + half_width,
                top: y - HALF_HEIGHT,
                bottom: y + HALF_HEIGHT,
            };
            if best.is_some_and(|(cost, _)| cost <= reach)
                || area.distance(centre) < radius + 2.0
                || !self.is_free(area)
            {
                continue;
            }
            let covered: f64 = self
                .discs
                .iter()
                .filter(|&&(other, size)| area.distance(other) < size + 2.0)
                .map(|&(_, size)| 40.0 * size)
                .sum();
            let crossed = along(centre, area.nearest(centre))
                .filter(|&point| self.taken.iter().any(|other| other.distance(point) < 1.0))
                .count();
            let cost = area.distance(centre) - radius
                + covered
                + 200.0 * crossed as f64
                + 6.0 * down.abs();
            best = best
                .filter(|&(lowest, _)| lowest <= cost)
                .or(Some((cost, area)));
        }
        let Some((_, area)) = best else { return };
        let end = area.nearest(centre);
        let length = area.distance(centre);
        let point = |distance: f64| {
            (
                centre.0 + (end.0 - centre.0) * distance / length,
                centre.1 + (end.1 - centre.1) * distance / length,
            )
        };
        // The leader starts inside the mark, so that it is plain which of several is meant.
        canvas.line(&[point(radius * 0.5), point(length - 2.0)], MUTED, 1.0);
        self.avoid_line(point(radius), point(length - 4.0));
        canvas.text(&text, (area.left, area.top + HALF_HEIGHT), pen);
        self.taken.push(area);
    }
}
