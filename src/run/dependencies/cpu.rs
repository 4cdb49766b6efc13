//! The nodes of a rank on a CPU: one chain of operators, and collectives beside it.

use super::host::Host;
use super::{Activity, CollectiveId, Ended, Meeting, Nodes};
use crate::names::{CollectiveKind, Tag};
use crate::run::{Bucket, View, Work};
use crate::trace::{Id, Span};
use std::collections::BTreeMap;

/// A pause of the chain that is this long, and in which a collective ends, is a wait for it.
const LEAST_WAIT_NS: i64 = 100_000;

struct Builder<'a> {
    nodes: &'a mut Nodes,
    view: &'a View,
    host: Host<'a>,
    /// For the collectives that have begun.
    meetings: Vec<Option<Meeting>>,
    /// Those that nothing has waited for, by their ends.
    running: BTreeMap<(i64, usize), Ended>,
}

/// Gives the last nodes, and those of each collective.
pub(super) fn add<'a>(
    nodes: &'a mut Nodes,
    view: &'a View,
    host: Host<'a>,
) -> (Vec<Ended>, Vec<Option<Meeting>>) {
    let ledger = &view.ledger;
    let mut builder = Builder {
        nodes,
        view,
        host,
        meetings: Vec::new(),
        running: BTreeMap::new(),
    };
    // Gloo's workers copy inside their collectives. A send's range is on the main thread, and holds what follows it.
    let is_workers = view.trace.by_name(|name| {
        Tag::GlooRange.fits(name) && CollectiveKind::from_name(name) != Some(CollectiveKind::Send)
    });
    let is_in_collective = |work: Work| {
        let range = work
            .call
            .and_then(|call| view.links.tree.annotation(ledger.calls.get(call).op?));
        range.is_some_and(|range| is_workers[view.trace.op(range).name])
    };
    for id in ledger.work_in_time.iter() {
        let work = ledger.work.get(id);
        if work.bucket == Bucket::Communication
            || work.span.end <= builder.host.now
            || is_in_collective(work)
        {
            continue;
        }
        builder.pause_until(work.span.start);
        let Builder { nodes, host, .. } = &mut builder;
        host.work_until(nodes, work.span.start, Some(id));
        let activity = if host.loading.has(work.span.start) {
            Activity::DataLoading
        } else {
            Activity::Compute
        };
        let own = host.clock(work.span.end) - host.last.time;
        (host.last, host.now) = (
            nodes.add(activity, Some(id), host.last.time, own, [(host.last, 0)]),
            work.span.end,
        );
    }
    builder.pause_until(
        ledger.processors[view.main_processor()]
            .window
            .map_or(0, |window| window.end),
    );
    (
        builder
            .running
            .into_values()
            .chain([builder.host.last])
            .collect(),
        builder.meetings,
    )
}

impl Builder<'_> {
    /// No operator computes from the host's last node to `end`.
    fn pause_until(&mut self, end: i64) {
        let pause = Span {
            start: self.host.now,
            end,
        };
        while let Some(call) = self
            .view
            .ledger
            .collectives
            .get(self.meetings.len())
            .filter(|call| call.span.start <= end)
        {
            self.wait_for_those_ended(Span {
                end: call.span.start,
                ..pause
            });
            if self.running.is_empty() {
                self.host.work_until(self.nodes, call.span.start, None);
            }
            let start = self.host.clock(call.span.start);
            let own = self.host.clock(call.span.end) - start;
            let collective = Some(CollectiveId::from_index(self.meetings.len()));
            let (meeting, ended) =
                self.nodes
                    .add_meeting(None, collective, start, own, [(self.host.last, 0)]);
            self.running
                .insert((call.span.end, self.meetings.len()), ended);
            self.meetings.push(Some(meeting));
        }
        self.wait_for_those_ended(pause);
    }

    fn wait_for_those_ended(&mut self, pause: Span) {
        let later = self.running.split_off(&(pause.end, usize::MAX));
        let ended = std::mem::replace(&mut self.running, later);
        let last_end = ended.keys().next_back().map(|&(end, _)| end);
        if let Some(end) = last_end.filter(|&end| end - self.host.now > LEAST_WAIT_NS) {
            self.host.wait(
                self.nodes,
                Span {
                    start: self.host.now,
                    end,
                },
                &Vec::from_iter(ended.into_values()),
            );
        }
    }
}
