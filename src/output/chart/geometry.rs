//! Points and rectangles on a chart. `x` grows to the right, and `y` grows downwards.

pub(super) type Point = (f64, f64);

/// A rectangle whose sides are parallel to the chart's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Area {
    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
    }

    pub fn centre(self) -> Point {
        (
            (self.left + self.right) / 2.0,
            (self.top + self.bottom) / 2.0,
        )
    }

    /// The point of the area that is nearest to the given point.
    pub fn nearest(self, (x, y): Point) -> Point {
        (
            x.clamp(self.left, self.right),
            y.clamp(self.top, self.bottom),
        )
    }

    /// How far `point` is from the area, which is zero for a point inside it.
    pub fn distance(self, point: Point) -> f64 {
        distance(self.nearest(point), point)
    }
}

pub(super) fn distance(a: Point, b: Point) -> f64 {
    (a.0 - b.0).hypot(a.1 - b.1)
}

/// The point that lies `fraction` of the way along a straight line.
pub(super) fn between(from: Point, to: Point, fraction: f64) -> Point {
    (
        from.0 + (to.0 - from.0) * fraction,
        from.1 + (to.1 - from.1) * fraction,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_distance_to_an_area_is_to_its_nearest_point() {
        let area = Area {
            left: 0.0,
            top: 0.0,
            right: 10.0,
            bottom: 10.0,
        };
        assert_eq!(area.distance((5.0, 5.0)), 0.0);
        assert_eq!(area.distance((13.0, 14.0)), 5.0);
    }
}
