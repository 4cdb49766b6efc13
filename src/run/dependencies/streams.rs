//! A run's streams as work is launched into them, and their waits for each other: recorded, or else inferred.

use super::Ended;
use crate::run::ProcessorId;
use crate::trace::{FastIndexMap, Label};
use std::collections::{BTreeSet, VecDeque};

/// Work that starts this soon after another stream's ends, and late for any other reason, waited for it.
const JUST_AFTER_NS: i64 = 20_000;
/// Clocks of the host and the GPU, and of two streams, disagree by less.
pub(super) const TOLERANCE_NS: i64 = 5_000;
/// Older collectives that nothing waited for are forgotten.
const MOST_OPEN: usize = 256;
/// Of one stream. No queue is this deep, so older work has ended long before anything waits for it.
const MOST_REMEMBERED: usize = 1 << 16;
/// Work that ended so long before a launch has no bearing on when later work starts.
const LONG_AGO_NS: i64 = 1_000_000;

pub(super) type StreamKey = (ProcessorId, Option<Label>);

#[derive(Default)]
struct Stream {
    /// Each with when it was launched.
    work: VecDeque<(i64, Ended)>,
    /// What its next work has been told to wait for.
    awaited: Vec<Ended>,
}

impl Stream {
    fn last(&self) -> Option<Ended> {
        self.work.back().map(|&(_, ended)| ended)
    }

    /// How much of its work has ended by `time`.
    fn ended_by(&self, time: i64) -> usize {
        match self.last() {
            Some(last) if last.time <= time => self.work.len(),
            _ => self.work.partition_point(|(_, ended)| ended.time <= time),
        }
    }
}

#[derive(Default)]
pub(super) struct Streams {
    all: FastIndexMap<StreamKey, Stream>,
    /// The places of those whose last work did not end long ago, and of those that the host has yet to wait for.
    /// Graphs run on hundreds of streams, too many to visit for each kernel.
    recent: BTreeSet<usize>,
    unsynced: BTreeSet<usize>,
    forgot_at: i64,
    /// That of the latest launch that was no collective.
    current: Option<StreamKey>,
    /// Collectives that nothing has waited for yet, oldest first.
    open: VecDeque<Ended>,
    /// Calls that made some stream wait, and that no launch has explained yet.
    pub unexplained_waits: usize,
    pub inferred: usize,
}

impl Streams {
    pub fn last(&self, key: StreamKey) -> Option<Ended> {
        self.all.get(&key)?.last()
    }

    pub fn last_of_each(&self) -> impl Iterator<Item = Ended> {
        self.all.values().filter_map(Stream::last)
    }

    /// What a wait for the whole device, which returns at `time`, awaits and no earlier one did.
    pub fn take_unsynced(&mut self, time: i64) -> Vec<Ended> {
        self.unsynced
            .extend(self.current.and_then(|key| self.all.get_index_of(&key)));
        let has_ended =
            |&place: &usize| self.all[place].last().is_some_and(|last| last.time <= time);
        self.unsynced
            .extract_if(.., has_ended)
            .filter_map(|place| self.all[place].last())
            .collect()
    }

    /// The host has got to `time`.
    pub fn forget_idle(&mut self, time: i64) {
        if time - self.forgot_at > LONG_AGO_NS {
            self.recent.retain(|&place| {
                self.all[place]
                    .last()
                    .is_some_and(|last| last.time > time - LONG_AGO_NS)
            });
            self.forgot_at = time;
        }
    }

    fn recent(&self) -> impl Iterator<Item = &Stream> {
        self.recent.iter().map(|&place| &self.all[place])
    }

    pub fn last_of_current(&self) -> Option<Ended> {
        self.last(self.current?)
    }

    /// What an event that was recorded at `time` stands for.
    pub fn launched_before(&self, key: StreamKey, time: i64) -> Option<Ended> {
        let work = &self.all.get(&key)?.work;
        Some(
            work[work
                .partition_point(|&(launched, _)| launched <= time)
                .checked_sub(1)?]
            .1,
        )
    }

    /// On any stream, the last work to end by `time`, unless that was long ago.
    pub fn ended_by(&self, time: i64) -> Option<Ended> {
        let last = |stream: &Stream| Some(stream.work[stream.ended_by(time).checked_sub(1)?].1);
        self.recent()
            .filter_map(last)
            .max_by_key(|ended| ended.time)
    }

    /// How much work is still to end at `time`.
    pub fn queued_at(&self, time: i64) -> usize {
        let queued = |stream: &Stream| stream.work.len() - stream.ended_by(time);
        self.recent().map(queued).sum()
    }

    pub fn make_wait(&mut self, key: StreamKey, source: Ended) {
        self.all.entry(key).or_default().awaited.push(source);
    }

    /// Adds the work that precedes the next on a stream, and what that was told to wait for.
    pub fn add_sources(&mut self, key: StreamKey, sources: &mut Vec<Ended>) {
        let stream = self.all.entry(key).or_default();
        sources.extend(stream.last());
        sources.append(&mut stream.awaited);
    }

    /// PyTorch has a collective wait for the current stream, and later the current stream for the collective. Any other
    /// wait before a change of stream is taken to be for the stream that was left. Times must bear each guess out.
    pub fn guess_waits(
        &mut self,
        key: StreamKey,
        start: i64,
        communicates: bool,
        sources: &mut Vec<Ended>,
    ) {
        let had_ended = |ended: &Ended| ended.time <= start + TOLERANCE_NS;
        let known = sources.len();
        if self.current != Some(key) && (communicates || self.unexplained_waits > 0) {
            sources.extend(self.last_of_current().filter(had_ended));
            self.unexplained_waits = self
                .unexplained_waits
                .saturating_sub(usize::from(communicates));
        }
        for _ in 0..if communicates {
            0
        } else {
            std::mem::take(&mut self.unexplained_waits)
        } {
            let just_ended = self
                .open
                .iter()
                .position(|ended| had_ended(ended) && start - ended.time < JUST_AFTER_NS);
            let Some(place) = just_ended.or_else(|| self.open.iter().position(had_ended)) else {
                break;
            };
            sources.extend(self.open.remove(place));
        }
        self.inferred += sources.len() - known;
    }

    /// For work that was `ready` by all that is known, and yet started only just after other work ended.
    pub fn wait_by_timing(&mut self, ready: i64, start: i64) -> Option<Ended> {
        let is_cause = |ended: &Ended| ended.time > ready && start - ended.time < JUST_AFTER_NS;
        let found = (start - ready > JUST_AFTER_NS / 2)
            .then(|| self.ended_by(start).filter(is_cause))
            .flatten();
        found.inspect(|_| self.inferred += 1)
    }

    pub fn push(&mut self, key: StreamKey, launched: i64, ended: Ended, communicates: bool) {
        let stream = self.all.entry(key);
        self.recent.insert(stream.index());
        self.unsynced.insert(stream.index());
        let work = &mut stream.or_default().work;
        if work.len() == MOST_REMEMBERED {
            work.pop_front();
        }
        work.push_back((launched, ended));
        if !communicates {
            self.current = Some(key);
        } else if self.current != Some(key) {
            self.open
                .drain(..(self.open.len() + 1).saturating_sub(MOST_OPEN));
            self.open.push_back(ended);
        }
    }
}
