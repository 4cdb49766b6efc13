//! Unions of time spans.

use super::{Id, Ids, Packed, Span};
use rayon::prelude::*;

/// A running total is kept for every so many spans.
const TOTAL_EVERY: usize = 16;

/// Disjoint spans in order, with running totals so that any window is measured by bisection.
#[derive(Default)]
pub(crate) struct Intervals {
    spans: Packed<u32, Span>,
    length_before: Vec<i64>,
}

impl Intervals {
    pub fn union(mut spans: Vec<Span>) -> Self {
        spans.par_sort_unstable();
        Self::of_ordered(Ids::below(spans.len()), |place: u32| {
            Some(spans[place.index()])
        })
    }

    /// The spans come in order of their starts.
    pub fn of_ordered<I: Id>(ids: Ids<I>, span: impl Fn(I) -> Option<Span> + Sync) -> Self {
        let spans = Packed::from_pieces(
            &ids.pieces_with_reach(|id| Some(span(id)?.end)),
            |(piece, mut reach)| {
                let mut parts: Vec<Span> = Vec::new();
                for span in piece.iter().filter_map(&span) {
                    match parts.last_mut() {
                        _ if span.end <= reach => continue,
                        Some(last) if span.start <= last.end => last.end = span.end,
                        _ => parts.push(Span {
                            start: span.start.max(reach),
                            ..span
                        }),
                    }
                    reach = span.end;
                }
                parts
            },
        );
        let total =
            |run: usize| length_of(&spans, Ids::new(run * TOTAL_EVERY..(run + 1) * TOTAL_EVERY));
        let mut length_before: Vec<i64> = (0..spans.len() / TOTAL_EVERY)
            .into_par_iter()
            .with_min_len(256)
            .map(total)
            .collect();
        let all = length_before.iter_mut().fold(0, |before, length| {
            before + std::mem::replace(length, before)
        });
        length_before.push(all);
        Self {
            spans,
            length_before,
        }
    }

    pub fn hull(&self) -> Option<Span> {
        Some(
            self.spans
                .iter()
                .next()?
                .hull(self.spans.iter().next_back()?),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.spans.iter()
    }

    pub fn length(&self) -> i64 {
        length_of(&self.spans, self.spans.ids())
    }

    pub fn has(&self, time: i64) -> bool {
        self.parts_in(Span {
            start: time,
            end: time.saturating_add(1),
        })
        .next()
        .is_some()
    }

    /// The parts of `window` that it covers, in order.
    pub fn parts_in(&self, window: Span) -> impl Iterator<Item = Span> {
        let (_, later) = self
            .spans
            .ids()
            .partition(|place| self.spans.get(place).end <= window.start);
        let meeting = later
            .iter()
            .map(|place| self.spans.get(place))
            .take_while(move |span| span.start < window.end);
        meeting.map(move |span| span.clipped(window))
    }

    /// The parts of `window` that it leaves free, in order.
    pub fn gaps_in(&self, window: Span) -> impl Iterator<Item = Span> {
        let mut from = window.start;
        let before = move |part: Span| Span {
            start: std::mem::replace(&mut from, part.end),
            end: part.start,
        };
        self.parts_in(window)
            .chain([Span::at(window.end)])
            .map(before)
            .filter(|gap| gap.length() > 0)
    }

    fn length_until(&self, time: i64) -> i64 {
        let (begun, _) = self
            .spans
            .ids()
            .partition(|place| self.spans.get(place).start < time);
        let Some(last) = begun.iter().next_back() else {
            return 0;
        };
        let run = last.index() / TOTAL_EVERY;
        let span = self.spans.get(last);
        let whole = self.length_before[run]
            + length_of(&self.spans, Ids::new(run * TOTAL_EVERY..last.index()));
        whole + (span.end.min(time) - span.start)
    }

    #[inline]
    pub fn within(&self, window: Span) -> i64 {
        if self.spans.is_empty() {
            0
        } else {
            self.length_until(window.end) - self.length_until(window.start)
        }
    }
}

fn length_of(spans: &Packed<u32, Span>, places: Ids<u32>) -> i64 {
    places.iter().map(|place| spans.get(place).length()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once() {
        let span = |start, end| Span { start, end };
        let union = Intervals::union(vec![span(20, 30), span(0, 10), span(5, 12), span(6, 7)]);
        assert_eq!(
            [span(-5, 99), span(11, 21), span(13, 19)].map(|window| union.within(window)),
            [22, 2, 0]
        );
    }

    #[test]
    fn a_long_span_covers_those_of_later_pieces() {
        let short = (0..100).map(|index| Span {
            start: 10 * index,
            end: 10 * index + 3,
        });
        let union = Intervals::union(short.chain([Span { start: 0, end: 201 }]).collect());
        assert_eq!(
            union.within(Span {
                start: 0,
                end: 1000
            }),
            203 + 79 * 3
        );
        assert_eq!(
            union.within(Span {
                start: 501,
                end: 902
            }),
            2 + 39 * 3 + 2
        );
    }
}
