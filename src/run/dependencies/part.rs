//! Says how much of each node lies in a selected module, range, phase, stream or time window.
//!
//! The graph always holds the whole run, since a part waits for what is around it. A change applies
//! only inside the part, and the critical path is cut down to what lies inside it.

use super::clock::RankClock;
use super::nodes::Node;
use crate::run::View;
use crate::trace::{Intervals, Marks, Span, WorkId};

/// The selected part of one rank.
pub(crate) struct GraphPart {
    work: Marks<WorkId>,
    host_time: HostTime,
    /// The length of the part's span, in nanoseconds.
    pub length: i64,
}

/// Some of the host's time, on the clock of a rank's nodes.
pub(crate) struct HostTime(Intervals);

impl HostTime {
    /// `whole` is the view of the whole run, and `time` is in the trace's time.
    pub fn new(whole: &View, time: &Intervals) -> Self {
        let clock = RankClock::of(whole, whole.main_processor());
        Self::on_clock(clock, time)
    }

    fn on_clock(clock: RankClock, time: &Intervals) -> Self {
        let spans = time.iter().map(|span| Span {
            start: clock.at(span.start),
            end: clock.at(span.end),
        });
        Self(Intervals::union(spans.collect()))
    }

    /// The share of a host node's own time that lies in this time.
    pub fn share_of(&self, node: &Node) -> f64 {
        let length = node.own_time.max(1);
        let span = Span {
            start: node.start,
            end: node.start.saturating_add(length),
        };
        self.0.within(span) as f64 / length as f64
    }
}

impl GraphPart {
    /// It is `None` if the view selects whole steps.
    pub(super) fn of(selected: &View, clock: RankClock) -> Option<Self> {
        let part = selected.part()?;
        let work = Marks::new(selected.work_ids().len());
        for position in selected.timeline_positions().iter() {
            work.set(selected.work_at(position));
        }
        let processor = selected.processor(selected.main_processor());
        Some(Self {
            work,
            host_time: HostTime::on_clock(clock, &part.host_time),
            length: processor.span_of(processor.window?),
        })
    }

    /// The share of the node that lies in the part, from 0 to 1.
    pub fn share_of(&self, node: &Node) -> f64 {
        match node.work {
            Some(work) if !node.activity.is_host_time() => f64::from(self.work.has(work)),
            _ => self.host_time.share_of(node),
        }
    }
}
