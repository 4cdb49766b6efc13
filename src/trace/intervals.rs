//! Unions of time spans, such as all the time in which a GPU was busy.
//!
//! The union of 0..10, 5..12 and 20..30 covers 0..12 and 20..30, so its length is 22. Within the
//! window 11..21 it covers 2, and leaves the gap 12..20.

use super::{Id, Ids, Packed, Span};
use rayon::prelude::*;

/// In a large union, a running total is kept for each *run* of this many spans.
const LONG_RUN: usize = 16;
/// A union with no more spans than this has a total for each one, which is quicker and takes little room.
const MAX_SPANS_WITH_OWN_TOTALS: usize = if cfg!(test) { 4 } else { 4096 };

/// Disjoint spans in order, with running totals so that any window is measured by bisection.
#[derive(Default)]
pub(crate) struct Intervals {
    spans: Packed<u32, Span>,
    /// Entry `i` is the total length of the first `i` runs.
    length_before: Vec<i64>,
    /// Where each whole run ends. It is quicker to bisect than packed rows.
    ends_of_runs: Vec<i64>,
}

impl Intervals {
    /// The union of spans that come in any order.
    pub fn union(mut spans: Vec<Span>) -> Self {
        spans.par_sort_unstable();
        Self::of_ordered(Ids::below(spans.len()), |id: u32| Some(spans[id.index()]))
    }

    /// The union of the spans of `ids`, which must come in order of their starts.
    pub fn of_ordered<I: Id>(ids: Ids<I>, span: impl Fn(I) -> Option<Span> + Sync) -> Self {
        let pieces = ids.pieces_with_reach(|id| Some(span(id)?.end));
        let spans = Packed::from_pieces(&pieces, |(piece, reach)| {
            union_after(reach, piece.iter().filter_map(&span))
        });
        let run_length = run_length(&spans);
        let last_of_runs = spans.ids().iter().skip(run_length - 1).step_by(run_length);
        Self {
            length_before: running_totals(&spans),
            ends_of_runs: last_of_runs.map(|id| spans.get(id).end).collect(),
            spans,
        }
    }

    /// The span from the first start to the last end.
    pub fn hull(&self) -> Option<Span> {
        let first = self.spans.iter().next()?;
        let last = self.spans.iter().next_back()?;
        Some(first.hull(last))
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.spans.iter()
    }

    /// All the time that the union covers.
    pub fn length(&self) -> i64 {
        length_of(&self.spans, self.spans.ids())
    }

    /// Whether the union covers the nanosecond that begins at `time`.
    pub fn has(&self, time: i64) -> bool {
        self.parts_in(Span {
            start: time,
            end: time.saturating_add(1),
        })
        .next()
        .is_some()
    }

    /// The spans that end after `time`.
    #[inline]
    fn ending_after(&self, time: i64) -> Ids<u32> {
        let ended_runs = self.ends_of_runs.partition_point(|&end| end <= time);
        if run_length(&self.spans) == 1 {
            return Ids::new(ended_runs..self.spans.len());
        }
        let first = ended_runs * LONG_RUN;
        let run = Ids::new(first..self.spans.len().min(first + LONG_RUN));
        let (_, later) = run.partition(|id| self.spans.get(id).end <= time);
        Ids::new(later.start..self.spans.len())
    }

    /// The parts of `window` that the union covers, in order.
    pub fn parts_in(&self, window: Span) -> impl Iterator<Item = Span> {
        let later = self.ending_after(window.start);
        let meeting = later
            .iter()
            .map(|id| self.spans.get(id))
            .take_while(move |span| span.start < window.end);
        meeting.map(move |span| span.clipped(window))
    }

    /// The parts of `window` that the union leaves free, in order.
    pub fn gaps_in(&self, window: Span) -> impl Iterator<Item = Span> {
        let mut free_since = window.start;
        // An empty part at the window's end closes the last gap.
        let parts = self.parts_in(window).chain([Span::at(window.end)]);
        let gaps = parts.map(move |part| {
            let gap = Span {
                start: free_since,
                end: part.start,
            };
            free_since = part.end;
            gap
        });
        gaps.filter(|gap| gap.length() > 0)
    }

    /// The time that both unions cover.
    pub fn intersection(&self, other: &Self) -> Self {
        let parts = self.iter().flat_map(|span| other.parts_in(span));
        Self::union(parts.collect())
    }

    /// How much time the union covers before `time`.
    #[inline]
    pub fn length_until(&self, time: i64) -> i64 {
        let next = self.ending_after(time).start;
        let ended = match run_length(&self.spans) {
            _ if next == 0 => 0,
            1 => self.length_before[next],
            _ => {
                self.length_before[next / LONG_RUN]
                    + length_of(&self.spans, Ids::new(next - next % LONG_RUN..next))
            }
        };
        if next == self.spans.len() {
            return ended;
        }
        ended
            + time
                .saturating_sub(self.spans.get(next as u32).start)
                .max(0)
    }

    /// How much of `window` the union covers.
    #[inline]
    pub fn within(&self, window: Span) -> i64 {
        // Most windows are short, and meet so few spans that no totals are needed.
        const FEW_SPANS: usize = 4;
        let mut covered = 0;
        for (index, id) in self.ending_after(window.start).iter().enumerate() {
            let span = self.spans.get(id);
            if span.start >= window.end {
                break;
            }
            if index == FEW_SPANS {
                return self.length_until(window.end) - self.length_until(window.start);
            }
            covered += span.overlap(window).max(0);
        }
        covered
    }
}

/// Joins spans, given in order of their starts, and leaves out all time before `reach`.
fn union_after(mut reach: i64, spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut parts: Vec<Span> = Vec::new();
    for span in spans {
        if span.end <= reach {
            continue;
        }
        match parts.last_mut() {
            Some(last) if span.start <= last.end => last.end = span.end,
            _ => parts.push(Span {
                start: span.start.max(reach),
                ..span
            }),
        }
        reach = span.end;
    }
    parts
}

#[inline]
fn run_length(spans: &Packed<u32, Span>) -> usize {
    if spans.len() <= MAX_SPANS_WITH_OWN_TOTALS {
        1
    } else {
        LONG_RUN
    }
}

/// The values of [`Intervals::length_before`].
fn running_totals(spans: &Packed<u32, Span>) -> Vec<i64> {
    let mut totals = vec![0];
    let mut total = 0;
    for run in spans.ids().split(run_length(spans)) {
        total += length_of(spans, run);
        totals.push(total);
    }
    totals
}

fn length_of(spans: &Packed<u32, Span>, ids: Ids<u32>) -> i64 {
    ids.iter().map(|id| spans.get(id).length()).sum()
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
