//! How a stretch of a device's time divides.

pub(crate) mod lanes;

use crate::run::Processor;
use crate::table::table_row;
use crate::trace::Span;
use crate::units::micros;
use serde::Serialize;

table_row! {
    /// Unions of intervals, so that overlapping work counts once. The last four add up to the span.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
    #[non_exhaustive]
    pub struct Timeline {
        /// From the first step's marker, or else the first work's start, to the last work's end; without
        /// unrecorded time, and that of work from before the recording.
        pub span_us: f64,
        /// Anything is running.
        pub busy_us: f64,
        /// Compute is running; copies within the device count as compute.
        pub compute_us: f64,
        /// Communication is running, and no compute.
        pub exposed_comm_us: f64,
        /// Only a copy to or from the host, or a peer, is running.
        pub exposed_transfer_us: f64,
        /// Nothing is running.
        pub idle_us: f64,
    }
}

impl Processor {
    /// The length of `window`, as spans count it.
    pub(super) fn span_of(&self, window: Span) -> i64 {
        window.length() - self.holes.left_out.within(window)
    }

    pub(super) fn timeline_of(&self, window: Span) -> Timeline {
        self.divided(window, self.span_of(window))
    }

    pub(super) fn divided(&self, window: Span, span: i64) -> Timeline {
        let [compute, with_communication, busy] =
            [&self.compute, &self.compute_or_communication, &self.busy]
                .map(|union| union.within(window));
        Timeline {
            span_us: micros(span),
            busy_us: micros(busy),
            compute_us: micros(compute),
            exposed_comm_us: micros(with_communication - compute),
            exposed_transfer_us: micros(busy - with_communication),
            idle_us: micros(span - busy),
        }
    }

    pub(crate) fn timeline(&self) -> Option<Timeline> {
        self.window.map(|window| self.timeline_of(window))
    }
}
