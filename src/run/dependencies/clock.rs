//! The clock on which a rank's nodes are timed.

use crate::run::{ProcessorId, View};
use crate::trace::Intervals;

/// Counts nanoseconds since the start of a rank's run, and stands still during the time that spans
/// leave out, such as unrecorded time. A critical path on this clock adds up to the span.
#[derive(Clone, Copy)]
pub(super) struct RankClock<'a> {
    /// The start of the run, in the trace's time.
    pub start: i64,
    pub left_out: &'a Intervals,
}

impl<'a> RankClock<'a> {
    /// The clock of a processor in the view of the `whole` run.
    pub fn of(whole: &'a View, processor: ProcessorId) -> Self {
        let processor = whole.processor(processor);
        Self {
            start: processor.window.unwrap_or_default().start,
            left_out: &processor.unrecorded_time.left_out,
        }
    }

    /// What the clock shows at a time of the trace. It shows 0 at any time before the run.
    pub fn at(&self, trace_time: i64) -> i64 {
        let time = trace_time.max(self.start);
        let left_out = self.left_out.length_until(time) - self.left_out.length_until(self.start);
        time - self.start - left_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Span;

    #[test]
    fn the_clock_stands_still_during_time_that_is_left_out() {
        let left_out = Intervals::union(vec![Span {
            start: 120,
            end: 150,
        }]);
        let clock = RankClock {
            start: 100,
            left_out: &left_out,
        };
        assert_eq!(clock.at(90), 0);
        assert_eq!(clock.at(120), 20);
        assert_eq!(clock.at(140), 20);
        assert_eq!(clock.at(160), 60 - 30);
    }
}
