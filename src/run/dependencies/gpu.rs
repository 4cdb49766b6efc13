//! The nodes of a rank with GPU work, in the order in which the host asked for it.

use super::host::Host;
use super::streams::{StreamKey, Streams, TOLERANCE_NS};
use super::{Activity, CollectiveId, Ended, Graph, Meeting, Nodes};
use crate::names::Tag;
use crate::run::{Bucket, View};
use crate::trace::{
    Id, IdVec, Ids, Label, Launch, Lookup, NameId, Span, ThreadId, Wait, WaitKind, WorkId,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// From the return of a launch call to the start of its kernel, on an idle GPU.
const LAUNCH_LATENCY_NS: i64 = 4_000;
/// Between a kernel and one that was queued behind it.
const KERNEL_GAP_NS: i64 = 1_500;
/// A launch call that takes this long, with this much work queued, waits for room in the queue.
const SLOW_LAUNCH_NS: i64 = 50_000;
const FULL_QUEUE: usize = 256;
/// This many queries in a row, with no launch between them, are a wait.
const LEAST_POLLS: usize = 8;
/// The host returns this soon after what it waits for has ended.
const WAKE_UP_NS: i64 = 200_000;

#[derive(Clone, Copy, PartialEq)]
enum CallKind {
    Other,
    WaitsForDevice,
    /// For a stream or an event.
    WaitsForPart,
    Polls,
    MakesStreamWait,
    RecordsEvent,
    LaunchesKernel,
    BlockingCopy,
}

struct Builder<'a> {
    nodes: &'a mut Nodes,
    view: &'a View,
    host: Host<'a>,
    streams: Streams,
    kinds: IdVec<NameId, CallKind>,
    is_pageable: IdVec<NameId, bool>,
    /// By the correlation of their call.
    recorded_waits: Lookup<Label, u32>,
    /// When each event was recorded, by the correlation of that call.
    recorded_at: FxHashMap<Label, i64>,
    /// By their first kernels.
    collectives: Lookup<WorkId, CollectiveId>,
    meetings: Vec<Option<Meeting>>,
    sources: Vec<Ended>,
    /// When the main threads launched work, in order.
    main_launches: Vec<i64>,
    /// The host's last node before it last waited.
    before_wait: Ended,
}

/// Gives the last work of each stream, and the nodes of each collective.
pub(super) fn add<'a>(
    graph: &'a mut Graph,
    view: &'a View,
    host: Host<'a>,
) -> (Vec<Ended>, Vec<Option<Meeting>>) {
    let trace = &view.trace;
    let ledger = &view.ledger;
    let launches = &trace.events.launches;
    let waits = &trace.events.waits;
    let with_first_kernel =
        |id: CollectiveId| Some((ledger.collectives[id.index()].first_kernel()?, id));
    let mut builder = Builder {
        nodes: &mut graph.nodes,
        view,
        before_wait: host.last,
        host,
        streams: Streams::default(),
        kinds: trace.by_name(call_kind),
        is_pageable: Tag::PageableCopy.among(trace),
        recorded_waits: Lookup::new(
            waits
                .ids()
                .select(|id| waits.get(id).correlation.zip(Some(id))),
        ),
        recorded_at: FxHashMap::default(),
        collectives: Lookup::new(Ids::below(ledger.collectives.len()).select(with_first_kernel)),
        meetings: vec![None; ledger.collectives.len()],
        sources: Vec::new(),
        main_launches: Vec::new(),
    };
    let mut work = ledger.work.ids().select(|id| {
        let work = ledger.work.get(id);
        work.is_on_timeline().then(|| {
            (
                work.launched,
                view.links.gpu.get(id).launch,
                work.span.start,
                id,
            )
        })
    });
    work.par_sort_unstable();
    // The times go before the graph grows beside them.
    let work: Box<[_]> = work
        .into_iter()
        .map(|(_, launch, _, id)| (launch, id))
        .collect();
    let groups = || work.chunk_by(|a, b| a.0.is_some() && a.0 == b.0);
    let calls_with_work = || {
        groups()
            .filter_map(|group| group[0].0)
            .map(|id| launches.get(id))
    };
    let mut counts: IdVec<ThreadId, usize> = IdVec::filled(0, trace.symbols.threads.len());
    calls_with_work().for_each(|call| counts[call.thread] += 1);
    // A thread that prefetches launches little, and does so while the others wait.
    let most = counts.iter().copied().max().unwrap_or(0);
    let is_main = |call: &Launch| counts[call.thread] * 4 > most;
    builder.main_launches = calls_with_work()
        .filter(is_main)
        .map(|call| call.span.start)
        .collect();
    let mut calls = builder.ordering_calls(is_main).into_iter().peekable();
    for group in groups() {
        let launch = group[0].0;
        let launched = ledger.work.get(group[0].1).launched;
        while let Some(call) = calls.next_if(|call| call.span.start <= launched) {
            builder.add_call(call);
        }
        builder.streams.forget_idle(builder.host.clock(launched));
        builder.add_launch(
            launch.map(|id| launches.get(id)),
            group.iter().map(|&(_, id)| id),
        );
    }
    graph.inferred_waits += builder.streams.inferred;
    (builder.streams.last_of_each().collect(), builder.meetings)
}

fn call_kind(name: &str) -> CallKind {
    const KINDS: [(Tag, CallKind); 8] = [
        (Tag::QueryCall, CallKind::Polls),
        (Tag::BlockingCopy, CallKind::BlockingCopy),
        (Tag::DeviceSync, CallKind::WaitsForDevice),
        (Tag::SyncCall, CallKind::WaitsForPart),
        (Tag::DriverRelease, CallKind::WaitsForPart),
        (Tag::StreamWaitCall, CallKind::MakesStreamWait),
        (Tag::EventRecord, CallKind::RecordsEvent),
        (Tag::KernelLaunch, CallKind::LaunchesKernel),
    ];
    KINDS
        .iter()
        .find(|(tag, _)| tag.fits(name))
        .map_or(CallKind::Other, |&(_, kind)| kind)
}

impl Builder<'_> {
    /// Those that launch nothing, and yet bear on what follows what.
    fn ordering_calls(&self, is_main: impl Fn(&Launch) -> bool + Sync) -> Vec<Launch> {
        let launches = &self.view.trace.events.launches;
        let calls = launches.ids().select(|id| {
            Some(launches.get(id)).filter(|call| match self.kinds[call.name] {
                CallKind::Other | CallKind::LaunchesKernel | CallKind::BlockingCopy => false,
                CallKind::Polls => is_main(call),
                _ => true,
            })
        });
        let polls = |call: &Launch| self.kinds[call.name] == CallKind::Polls;
        let runs = calls
            .chunk_by(|a, b| polls(a) && polls(b) && self.next_launch(a.span.start) >= b.span.end);
        let as_one = |run: &[Launch]| Launch {
            span: run[0].span.hull(run[run.len() - 1].span),
            ..run[0]
        };
        runs.filter(|run| !polls(&run[0]) || run.len() >= LEAST_POLLS)
            .map(as_one)
            .collect()
    }

    fn next_launch(&self, time: i64) -> i64 {
        self.main_launches
            .get(self.main_launches.partition_point(|&start| start < time))
            .copied()
            .unwrap_or(i64::MAX)
    }

    fn recorded_wait(&self, call: Launch) -> Option<Wait> {
        Some(
            self.view
                .trace
                .events
                .waits
                .get(self.recorded_waits.first(call.correlation?)?),
        )
    }

    fn stream_of(&self, wait: Wait, stream: Option<Label>) -> StreamKey {
        let own = self
            .view
            .ledger
            .processors
            .entries()
            .find(|(_, processor)| processor.gpu == Some(wait.device));
        (
            own.map_or_else(|| self.view.main_processor(), |(id, _)| id),
            stream,
        )
    }

    fn awaited_event(&self, wait: Wait) -> Option<Ended> {
        let recorded = *self.recorded_at.get(&wait.event_correlation?)?;
        self.streams
            .launched_before(self.stream_of(wait, wait.event_stream), recorded)
    }

    fn add_call(&mut self, call: Launch) {
        match (self.kinds[call.name], self.recorded_wait(call)) {
            (CallKind::RecordsEvent, _) if self.view.trace.events.waits.is_empty() => {}
            (CallKind::RecordsEvent, _) => self
                .recorded_at
                .extend(call.correlation.zip(Some(call.span.start))),
            (CallKind::MakesStreamWait, Some(wait)) if wait.event_correlation.is_some() => {
                if let Some(source) = self.awaited_event(wait) {
                    self.streams
                        .make_wait(self.stream_of(wait, wait.stream), source);
                }
            }
            (CallKind::MakesStreamWait, _) => self.streams.unexplained_waits += 1,
            // Another thread went on launching, or this is the driver's call inside the runtime's.
            _ if call.span.end > self.next_launch(call.span.start)
                || call.span.end <= self.host.now => {}
            (kind, wait) => {
                let awaited = self.awaited_by_host(call.span, kind, wait);
                if !awaited.is_empty() {
                    self.host.work_until(self.nodes, call.span.start, None);
                    self.before_wait = self.host.last;
                    self.host.wait(self.nodes, call.span, &awaited);
                }
            }
        }
    }

    fn awaited_by_host(&mut self, call: Span, kind: CallKind, wait: Option<Wait>) -> Vec<Ended> {
        let end = self.host.clock(call.end);
        let mut awaited: Vec<Ended> = match wait.map(|wait| (wait.kind, wait)) {
            Some((WaitKind::HostForStream, wait)) => {
                Vec::from_iter(self.streams.last(self.stream_of(wait, wait.stream)))
            }
            Some((WaitKind::HostForEvent, wait)) => Vec::from_iter(self.awaited_event(wait)),
            _ if kind == CallKind::Polls => Vec::new(),
            _ if kind == CallKind::WaitsForDevice => self.streams.take_unsynced(end + TOLERANCE_NS),
            _ => Vec::from_iter(self.streams.last_of_current()),
        };
        awaited.retain(|ended| ended.time <= end + TOLERANCE_NS);
        awaited.extend(
            self.ended_during(call)
                .filter(|_| wait.is_none() || awaited.is_empty()),
        );
        awaited
    }

    /// The work whose end let a blocked call return.
    fn ended_during(&self, call: Span) -> Option<Ended> {
        let start = self.host.clock(call.start);
        let end = self.host.clock(call.end);
        self.streams
            .ended_by(end)
            .filter(|ended| ended.time > start && end - ended.time < WAKE_UP_NS)
    }

    /// One call's work, which for a graph is many events; or one event whose call was not recorded.
    fn add_launch(&mut self, call: Option<Launch>, mut work: impl Iterator<Item = WorkId>) {
        let Some(first) = work.next() else { return };
        let Some(call) = call else {
            self.add_work(first, None);
            return;
        };
        if call.span.end < self.host.now
            && self.before_wait.time <= self.host.clock(call.span.start)
            && self.next_launch(call.span.start) > call.span.start
        {
            // A side thread launched it while the host waited.
            return [first]
                .into_iter()
                .chain(work)
                .for_each(|id| _ = self.add_work(id, Some(self.before_wait)));
        }
        let kind = self.kinds[call.name];
        let event = self.view.trace.events.gpu.get(first);
        let is_blocking = (kind == CallKind::BlockingCopy || self.is_pageable[event.name])
            && event.span.start <= call.span.end;
        let is_held_back = kind == CallKind::LaunchesKernel
            && call.span.length() > SLOW_LAUNCH_NS
            && self.streams.queued_at(self.host.clock(call.span.start)) >= FULL_QUEUE;
        if let Some(room) = is_held_back.then(|| self.ended_during(call.span)).flatten() {
            self.host.wait(self.nodes, call.span, &[room]);
        }
        // A graph's kernels start while its launch is still running, and a copy may wait for its stream in the call.
        let waits_for_stream = is_blocking
            && self
                .ended_during(Span {
                    end: event.span.start,
                    ..call.span
                })
                .is_some();
        let issued = if waits_for_stream {
            call.span.start
        } else {
            event.span.start.clamp(call.span.start, call.span.end)
        };
        self.host.work_until(self.nodes, issued, Some(first));
        let ended = self.add_work(first, Some(self.host.last));
        work.for_each(|later| _ = self.add_work(later, Some(self.host.last)));
        if is_blocking {
            self.host.wait(self.nodes, call.span, &[ended]);
        }
    }

    fn add_work(&mut self, id: WorkId, launch: Option<Ended>) -> Ended {
        let work = self.view.ledger.work.get(id);
        let event = self.view.trace.events.gpu.get(id);
        let key = (work.processor, event.stream);
        let communicates = work.bucket == Bucket::Communication;
        let start = self.host.clock(work.span.start);
        let own = self.host.clock(work.span.end) - start;
        self.sources.clear();
        self.streams.add_sources(key, &mut self.sources);
        if self.recorded_at.is_empty() || self.streams.unexplained_waits > 0 {
            self.streams
                .guess_waits(key, start, communicates, &mut self.sources);
        }
        let launch = launch.or(self.sources.is_empty().then_some(self.host.last));
        let ready = self
            .sources
            .iter()
            .chain(&launch)
            .map(|source| source.time)
            .max()
            .unwrap_or(0);
        self.sources
            .extend(self.streams.wait_by_timing(ready, start));

        let on_gpu = self.sources.iter().map(|&source| (source, KERNEL_GAP_NS));
        let sources = on_gpu.chain(launch.map(|launch| (launch, LAUNCH_LATENCY_NS)));
        let ended = match work.bucket {
            Bucket::Communication => {
                let collective = self.collectives.first(id);
                let (meeting, ended) =
                    self.nodes
                        .add_meeting(Some(id), collective, start, own, sources);
                collective.inspect(|collective| self.meetings[collective.index()] = Some(meeting));
                ended
            }
            Bucket::Transfer => self
                .nodes
                .add(Activity::Transfer, Some(id), start, own, sources),
            _ => self
                .nodes
                .add(Activity::Compute, Some(id), start, own, sources),
        };
        self.streams.push(key, work.launched, ended, communicates);
        ended
    }
}
