//! How a device's time divides into compute, communication, copies and idle time.
//!
//! Streams run side by side, so summing their work would count some time twice. Instead each moment
//! counts once, as the first of compute, communication and copy that is running:
//!
//! ```text
//! compute         ######      ####
//! communication       #####
//! host copy              ###
//! counts as       CCCCCCmmmt..CCCC    C compute, m exposed communication,
//!                                     t exposed transfer, . idle
//! ```
//!
//! [`lanes`] lays out one step event by event, for the timeline chart.

#[cfg(feature = "charts")]
pub(crate) mod lanes;

use crate::run::Processor;
use crate::table::table_row;
use crate::trace::Span;
use crate::units::micros;
use serde::Serialize;

table_row! {
    /// How one device spent a span of time. Work that overlaps counts once, so `compute_us`,
    /// `exposed_comm_us`, `exposed_transfer_us` and `idle_us` add up to `span_us`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
    #[non_exhaustive]
    pub struct Timeline {
        /// The length of the span, in microseconds. A whole run's span begins at the first step's
        /// marker, or without one at the first work, and ends with the last work. It leaves out
        /// unrecorded time, and the time of work that was launched before the recording.
        pub span_us: f64,
        /// The time in which any work is running, in microseconds.
        pub busy_us: f64,
        /// The time in which compute is running, in microseconds. Copies within the device count
        /// as compute.
        pub compute_us: f64,
        /// The time in which communication is running and no compute is, in microseconds.
        pub exposed_comm_us: f64,
        /// The time in which only a copy to or from the host or another device is running, in
        /// microseconds.
        pub exposed_transfer_us: f64,
        /// The time in which nothing is running, in microseconds.
        pub idle_us: f64,
    }
}

impl Processor {
    /// How the processor spent `window`.
    pub(super) fn timeline_of(&self, window: Span) -> Timeline {
        let span = self.span_of(window);
        // Each of these three includes the one before it.
        let compute = self.compute.within(window);
        let compute_or_communication = self.compute_or_communication.within(window);
        let busy = self.busy.within(window);
        Timeline {
            span_us: micros(span),
            busy_us: micros(busy),
            compute_us: micros(compute),
            exposed_comm_us: micros(compute_or_communication - compute),
            exposed_transfer_us: micros(busy - compute_or_communication),
            idle_us: micros(span - busy),
        }
    }

    /// How the processor spent all of the chosen steps. Returns `None` if it has no work in them.
    pub(crate) fn timeline(&self) -> Option<Timeline> {
        self.window.map(|window| self.timeline_of(window))
    }
}
