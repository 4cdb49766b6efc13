//! Unions of time spans.

use crate::trace::Span;

/// Disjoint spans in order, with running totals so that any window is measured by bisection.
#[derive(Default)]
pub(crate) struct Intervals {
    spans: Vec<Span>,
    length_before: Vec<i64>,
}

impl Intervals {
    pub fn union(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
        spans.shrink_to_fit();
        let totals = spans.iter().scan(0, |total, span| Some(std::mem::replace(total, *total + span.length())));
        Self { length_before: totals.collect(), spans }
    }

    pub fn hull(&self) -> Option<Span> {
        Some(self.spans.first()?.hull(*self.spans.last()?))
    }

    fn length_until(&self, time: i64) -> i64 {
        let begun = self.spans.partition_point(|span| span.start < time).checked_sub(1);
        begun.map_or(0, |last| self.length_before[last] + self.spans[last].end.min(time) - self.spans[last].start)
    }

    pub fn within(&self, window: Span) -> i64 {
        self.length_until(window.end) - self.length_until(window.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once() {
        let span = |start, end| Span { start, end };
        let union = Intervals::union([span(20, 30), span(0, 10), span(5, 12), span(6, 7)]);
        assert_eq!([span(-5, 99), span(11, 21), span(13, 19)].map(|window| union.within(window)), [22, 2, 0]);
    }
}
