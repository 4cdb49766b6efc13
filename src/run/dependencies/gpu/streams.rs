//! A rank's streams as work is launched into them, and their waits for each other.
//!
//! Most traces show that `cudaStreamWaitEvent` was called, but not which stream waits for which.
//! Such waits are inferred in two ways.
//!
//! - **From the order of calls.** PyTorch makes a collective wait for the current stream, and later
//!   makes the current stream wait for the collective.
//! - **From timing.** Work that starts late for no known reason, just after other work ended,
//!   waited for that work.
//!
//! ```text
//! calls            launch A, wait, launch R, launch B, wait, launch C
//! current stream   [ A ][ B ]                [ C ]
//! NCCL's stream         [   all-reduce R    ]
//! ```
//!
//! Here the first wait makes R follow A, and the second makes C follow R. B follows only A.
//!
//! PyTorch's Cuspy back end records which stream waits, and when the awaited event was recorded,
//! but not on which stream. That is taken to be the other stream that had got work most recently.
//!
//! Times are on the rank's clock, except the times of launches, which are the trace's.

use crate::run::ProcessorId;
use crate::run::dependencies::nodes::NodeEnd;
use crate::trace::{FastIndexMap, Label};
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

/// The clocks of the host and the GPU, and those of two streams, disagree by less than this.
pub(super) const CLOCK_TOLERANCE_NS: i64 = 5_000;
/// Work that waits for another stream starts within this time of the end of the awaited work.
const MAX_HANDOVER_NS: i64 = 20_000;
/// Work must start more than this after all of its known sources, for a further source to be
/// sought.
const MIN_UNEXPLAINED_DELAY_NS: i64 = MAX_HANDOVER_NS / 2;
/// Only this many collectives that nothing has waited for are remembered. Older ones are forgotten.
const MAX_UNAWAITED_COLLECTIVES: usize = 256;
/// Only this much of one stream's work is remembered. No queue is this deep, so older work has
/// ended long before anything waits for it.
const MAX_WORK_PER_STREAM: usize = 1 << 16;
/// Work that ended this long before a launch has no bearing on when later work starts.
const MIN_IDLE_STREAM_NS: i64 = 1_000_000;
/// An event whose stream is unknown is sought on this many of the streams that were used last.
const MAX_LAST_USED_STREAMS: usize = 8;

/// Identifies a stream among those of all of a rank's GPUs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StreamKey {
    pub processor: ProcessorId,
    pub stream: Option<Label>,
}

/// A GPU event that was launched into a stream.
#[derive(Clone, Copy)]
pub(super) struct QueuedWork {
    launched: i64,
    pub end: NodeEnd,
    is_collective: bool,
}

#[derive(Default)]
struct Stream {
    /// The stream's work, oldest first.
    work: VecDeque<QueuedWork>,
    /// What the stream's next work has been told to wait for.
    awaited: Vec<NodeEnd>,
    /// For each event of an unknown stream that the next work waits for, the work that the event
    /// may stand for, with the likeliest first.
    perhaps_awaited: Vec<Vec<QueuedWork>>,
    /// The end of all branches of a CUDA graph, if that graph is the stream's last work.
    graph_end: Option<NodeEnd>,
}

impl Stream {
    fn last(&self) -> Option<NodeEnd> {
        self.work.back().map(|work| work.end)
    }

    /// What a wait for the stream waits for.
    fn end(&self) -> Option<NodeEnd> {
        self.graph_end.or(self.last())
    }

    /// The last work that was launched by `trace_time`.
    fn last_launched_by(&self, trace_time: i64) -> Option<QueuedWork> {
        let count = self
            .work
            .partition_point(|work| work.launched <= trace_time);
        let mut work = self.work[count.checked_sub(1)?];
        if count == self.work.len()
            && let Some(graph_end) = self.graph_end
        {
            work.end = graph_end;
        }
        Some(work)
    }

    /// How many pieces of the stream's work have ended by `time`.
    fn count_ended_by(&self, time: i64) -> usize {
        match self.last() {
            Some(last) if last.time <= time => self.work.len(),
            _ => self.work.partition_point(|work| work.end.time <= time),
        }
    }

    fn last_ended_by(&self, time: i64) -> Option<NodeEnd> {
        let index = self.count_ended_by(time).checked_sub(1)?;
        Some(self.work[index].end)
    }
}

/// All streams of a rank, with the work that has been launched so far.
///
/// CUDA graphs run on hundreds of streams, which are too many to visit for each kernel. So `recent`
/// and `unsynced` hold the indices of the few streams that can matter.
#[derive(Default)]
pub(super) struct Streams {
    streams: FastIndexMap<StreamKey, Stream>,
    /// The streams whose last work did not end long ago.
    recent: BTreeSet<usize>,
    /// When idle streams were last removed from `recent`.
    pruned_at: i64,
    /// The streams that have got work since a device synchronisation last waited for them.
    unsynced: BTreeSet<usize>,
    /// The few streams that got work last, the latest first.
    last_used: VecDeque<usize>,
    /// The stream of the latest work that was no collective. It stands for PyTorch's current
    /// stream.
    current: Option<StreamKey>,
    /// The collectives on other streams that nothing has waited for yet, oldest first.
    unawaited_collectives: VecDeque<NodeEnd>,
    /// How many calls made some stream wait, and have not been explained by a launch yet.
    pub unexplained_waits: usize,
    /// How many waits have been inferred so far.
    pub inferred_waits: usize,
}

// Keeping track of the work.
impl Streams {
    /// Adds a GPU event to the end of its stream.
    pub fn push(&mut self, key: StreamKey, launched: i64, end: NodeEnd, is_collective: bool) {
        let entry = self.streams.entry(key);
        self.recent.insert(entry.index());
        self.unsynced.insert(entry.index());
        if self.last_used.front() != Some(&entry.index()) {
            self.last_used.retain(|&index| index != entry.index());
            self.last_used.truncate(MAX_LAST_USED_STREAMS - 1);
            self.last_used.push_front(entry.index());
        }
        let work = &mut entry.or_default().work;
        if work.len() == MAX_WORK_PER_STREAM {
            work.pop_front();
        }
        work.push_back(QueuedWork {
            launched,
            end,
            is_collective,
        });

        if !is_collective {
            self.current = Some(key);
        } else if self.current != Some(key) {
            if self.unawaited_collectives.len() == MAX_UNAWAITED_COLLECTIVES {
                self.unawaited_collectives.pop_front();
            }
            self.unawaited_collectives.push_back(end);
        }
    }

    /// Stops searching the streams that have long been idle, now that the host has got to `time`.
    pub fn forget_idle_streams(&mut self, time: i64) {
        if time - self.pruned_at <= MIN_IDLE_STREAM_NS {
            return;
        }
        self.recent.retain(|&index| {
            let last = self.streams[index].last();
            last.is_some_and(|last| last.time > time - MIN_IDLE_STREAM_NS)
        });
        self.pruned_at = time;
    }

    /// The last work that was launched into the stream.
    pub fn last_of(&self, key: StreamKey) -> Option<NodeEnd> {
        self.streams.get(&key)?.end()
    }

    pub fn last_of_current(&self) -> Option<NodeEnd> {
        self.last_of(self.current?)
    }

    pub fn last_of_each(&self) -> impl Iterator<Item = NodeEnd> {
        self.streams.values().filter_map(Stream::last)
    }

    /// The last work that was launched into the stream by `trace_time`.
    pub fn last_launched_by(&self, key: StreamKey, trace_time: i64) -> Option<NodeEnd> {
        Some(self.streams.get(&key)?.last_launched_by(trace_time)?.end)
    }

    /// The work that an event may stand for, if it was recorded at `trace_time` on an unknown
    /// stream other than `waiting`. The work that was launched last comes first.
    pub fn work_before_event(
        &self,
        trace_time: i64,
        waiting: Option<StreamKey>,
    ) -> Vec<QueuedWork> {
        let waiting = waiting.and_then(|key| self.streams.get_index_of(&key));
        let mut candidates: Vec<QueuedWork> = self
            .last_used
            .iter()
            .filter(|&&index| Some(index) != waiting)
            .filter_map(|&index| self.streams[index].last_launched_by(trace_time))
            .collect();
        candidates.sort_by_key(|work| Reverse(work.launched));
        candidates
    }

    /// The last work to end by `time`, on any stream that has not long been idle.
    pub fn last_ended_by(&self, time: i64) -> Option<NodeEnd> {
        self.recent_streams()
            .filter_map(|stream| stream.last_ended_by(time))
            .max_by_key(|end| end.time)
    }

    fn recent_streams(&self) -> impl Iterator<Item = &Stream> {
        self.recent.iter().map(|&index| &self.streams[index])
    }
}

// Waits, both recorded and inferred.
impl Streams {
    /// Makes the stream's next work wait for `awaited`.
    pub fn make_wait(&mut self, key: StreamKey, awaited: NodeEnd) {
        self.streams.entry(key).or_default().awaited.push(awaited);
    }

    /// Makes the stream's next work wait for the first of the `candidates` that fits its times.
    pub fn make_wait_for_one_of(&mut self, key: StreamKey, candidates: Vec<QueuedWork>) {
        let stream = self.streams.entry(key).or_default();
        stream.perhaps_awaited.push(candidates);
    }

    /// Makes the stream's next work, which begins at `start`, follow the current stream. Returns
    /// the current stream, unless its work was still running at `start`.
    pub fn follow_current_stream(&mut self, key: StreamKey, start: i64) -> Option<StreamKey> {
        let current = self.current?;
        let previous = self.last_of(current)?;
        if !had_ended(previous, start) {
            return None;
        }
        if current != key {
            self.make_wait(key, previous);
        }
        Some(current)
    }

    /// Notes that whatever waits for the stream now waits for all branches of a CUDA graph.
    pub fn end_with_graph(&mut self, key: StreamKey, graph_end: NodeEnd) {
        self.streams.entry(key).or_default().graph_end = Some(graph_end);
    }

    /// The work that a device synchronisation waits for, if it returns at `time`. This is the last
    /// work of the current stream, and of each stream that no earlier one has waited for.
    pub fn take_unsynced(&mut self, time: i64) -> Vec<NodeEnd> {
        if let Some(current) = self.current.and_then(|key| self.streams.get_index_of(&key)) {
            self.unsynced.insert(current);
        }
        let last_work = |index: usize| self.streams[index].last();
        self.unsynced
            .extract_if(.., |&index| {
                last_work(index).is_some_and(|last| last.time <= time)
            })
            .filter_map(last_work)
            .collect()
    }

    /// Adds to `sources` what the stream's next work, which begins at `start`, has to follow: the
    /// stream's previous work, and the work that the stream was told to wait for.
    pub fn take_known_sources(
        &mut self,
        key: StreamKey,
        start: i64,
        is_collective: bool,
        sources: &mut Vec<NodeEnd>,
    ) {
        let stream = self.streams.entry(key).or_default();
        match stream.graph_end.take() {
            Some(graph_end) if had_ended(graph_end, start) => sources.push(graph_end),
            _ => sources.extend(stream.last()),
        }
        sources.append(&mut stream.awaited);

        for mut candidates in stream.perhaps_awaited.drain(..) {
            // A collective waits for the work that made its input, which is no other collective.
            if is_collective {
                candidates.sort_by_key(|work| work.is_collective);
            }
            if let Some(work) = candidates.iter().find(|work| had_ended(work.end, start)) {
                sources.push(work.end);
                self.inferred_waits += 1;
            }
        }
    }

    /// Adds to `sources` what the stream's next work, which begins at `start`, probably waited for
    /// by the order of calls. A guess is kept only if the awaited work had ended by then.
    pub fn infer_waits_from_calls(
        &mut self,
        key: StreamKey,
        start: i64,
        is_collective: bool,
        sources: &mut Vec<NodeEnd>,
    ) {
        let known_count = sources.len();

        // A collective waits for the current stream. Any other wait before a change of stream is
        // also taken to be for the stream that was left.
        let changes_stream = self.current != Some(key);
        if changes_stream && (is_collective || self.unexplained_waits > 0) {
            if let Some(previous) = self.last_of_current()
                && had_ended(previous, start)
            {
                sources.push(previous);
            }
            if is_collective {
                self.unexplained_waits = self.unexplained_waits.saturating_sub(1);
            }
        }

        // Each wait before other work may be a wait for one collective.
        if !is_collective {
            let wait_count = std::mem::take(&mut self.unexplained_waits);
            for _ in 0..wait_count {
                let Some(collective) = self.take_collective_awaited_at(start) else {
                    break;
                };
                sources.push(collective);
            }
        }
        self.inferred_waits += sources.len() - known_count;
    }

    /// Takes the collective that work which begins at `start` most likely waited for: one that had
    /// only just ended, or else the oldest that had ended.
    fn take_collective_awaited_at(&mut self, start: i64) -> Option<NodeEnd> {
        let collectives = &mut self.unawaited_collectives;
        let just_ended = collectives
            .iter()
            .position(|&end| had_ended(end, start) && start - end.time < MAX_HANDOVER_NS);
        let index =
            just_ended.or_else(|| collectives.iter().position(|&end| had_ended(end, start)))?;
        collectives.remove(index)
    }

    /// The work that explains a late `start`. All known sources had ended at `ready`, and yet the
    /// start came only just after the end of the returned work.
    pub fn infer_wait_from_timing(&mut self, ready: i64, start: i64) -> Option<NodeEnd> {
        if start - ready <= MIN_UNEXPLAINED_DELAY_NS {
            return None;
        }
        let candidate = self.last_ended_by(start)?;
        let explains_delay = candidate.time > ready && start - candidate.time < MAX_HANDOVER_NS;
        if !explains_delay {
            return None;
        }
        self.inferred_waits += 1;
        Some(candidate)
    }
}

/// Whether the work had ended at `time`, as far as the clocks of two streams can tell.
fn had_ended(work: NodeEnd, time: i64) -> bool {
    work.time <= time + CLOCK_TOLERANCE_NS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::dependencies::nodes::NodeId;
    use crate::trace::Id;

    const US: i64 = 1_000;

    fn stream(number: i64) -> StreamKey {
        StreamKey {
            processor: ProcessorId::from_index(0),
            stream: Some(Label::number(number)),
        }
    }

    fn ending_at(time: i64) -> NodeEnd {
        NodeEnd {
            node: NodeId::from_index(0),
            time,
        }
    }

    /// The ends of the work that a new piece of work is inferred to wait for.
    fn inferred(
        streams: &mut Streams,
        key: StreamKey,
        start: i64,
        is_collective: bool,
    ) -> Vec<i64> {
        let mut sources = Vec::new();
        streams.infer_waits_from_calls(key, start, is_collective, &mut sources);
        sources.iter().map(|source| source.time).collect()
    }

    #[test]
    fn a_collective_follows_the_current_stream_which_later_waits_for_it() {
        let mut streams = Streams::default();
        streams.push(stream(1), 0, ending_at(100 * US), false);

        streams.unexplained_waits += 1;
        assert_eq!(
            inferred(&mut streams, stream(2), 102 * US, true),
            [100 * US]
        );
        streams.push(stream(2), 1, ending_at(500 * US), true);
        assert!(inferred(&mut streams, stream(1), 102 * US, false).is_empty());

        streams.unexplained_waits += 1;
        assert_eq!(
            inferred(&mut streams, stream(1), 503 * US, false),
            [500 * US]
        );
    }

    #[test]
    fn a_late_start_is_blamed_only_on_work_that_had_just_ended() {
        let mut streams = Streams::default();
        streams.push(stream(1), 0, ending_at(100 * US), false);
        assert!(streams.infer_wait_from_timing(0, 103 * US).is_some());
        assert!(streams.infer_wait_from_timing(0, 150 * US).is_none());
        assert!(streams.infer_wait_from_timing(99 * US, 103 * US).is_none());
    }
}
