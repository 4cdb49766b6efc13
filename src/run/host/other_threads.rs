//! Finds when a side thread held Python's global interpreter lock, the GIL.
//!
//! Only one thread runs Python at a time. So if the driving threads start nothing for a long time,
//! while a side thread is in Python code that does not block, they were waiting for that thread:
//!
//! ```text
//! main thread   [op][op]                     [op][op]                     [op]
//! side thread   [ create_local_plan ][ create_local_plan ][ create_local_plan ]
//!                       |<- other thread -->|        |<- other thread -->|
//! ```

use super::threads::HostThreads;
use crate::link::Spans;
use crate::names::Tag;
use crate::trace::{Id, Ids, Intervals, NameId, Span, Trace};

/// A shorter pause of the driving threads is their own Python.
const MIN_PAUSE_NS: i64 = 500_000;
/// A longer frame is a thread's outer loop, which says nothing about whether the thread runs.
const MAX_RUNNING_FRAME_NS: i64 = 100_000_000;

/// The pauses of the driving threads during which a side thread ran Python.
pub(super) fn pauses_for_other_threads(trace: &Trace, threads: &HostThreads) -> Intervals {
    let frames = &trace.events.frames;
    // Without their own frames, the driving threads cannot be seen to pause.
    if !frames.any(|frame| threads.drives(frame.thread)) {
        return Intervals::default();
    }
    let mut pauses = Vec::new();
    for running in side_threads_running(trace, threads) {
        let mut starts = starts_in(frames.ids(), running, |id| {
            let frame = frames.get(id);
            (frame.span.start, threads.drives(frame.thread))
        });
        starts.extend(starts_in(trace.events.operators, running, |id| {
            let op = trace.op(id);
            (op.span.start, threads.drives(op.thread))
        }));
        starts.extend([running.start, running.end]);
        starts.sort_unstable();
        for pair in starts.windows(2) {
            if pair[1] - pair[0] >= MIN_PAUSE_NS {
                pauses.push(Span {
                    start: pair[0],
                    end: pair[1],
                });
            }
        }
    }
    Intervals::union(pauses)
}

/// The innermost function of a side thread that covers most of `span`, and does not block.
pub(super) fn running_function(trace: &Trace, threads: &HostThreads, span: Span) -> Option<NameId> {
    let frames = &trace.events.frames;
    let spans = Spans::new(frames, frames.ids());
    let covering = spans
        .rows_meeting(span)
        .map(|id| frames.get(id))
        .filter(|frame| {
            !threads.drives(frame.thread) && 2 * frame.span.overlap(span) >= span.length()
        });
    let mut blocked_threads = Vec::new();
    let mut running = Vec::new();
    for frame in covering {
        if Tag::BlockingFrame.fits(trace.name(frame.name)) {
            blocked_threads.push(frame.thread);
        } else {
            running.push(frame);
        }
    }
    running.retain(|frame| !blocked_threads.contains(&frame.thread));
    Some(running.iter().min_by_key(|frame| frame.span.length())?.name)
}

/// The long periods in which a side thread is in Python code, and in no call that may block.
fn side_threads_running(trace: &Trace, threads: &HostThreads) -> Vec<Span> {
    let frames = &trace.events.frames;
    let side_frames = frames
        .ids()
        .select(|id| (!threads.drives(frames.get(id).thread)).then(|| frames.get(id)));
    if side_frames.is_empty() {
        return Vec::new();
    }
    let may_block = Tag::BlockingFrame.among(trace);
    // For each thread, the spans of its frames that run, and of those that block.
    let mut by_thread = vec![(Vec::new(), Vec::new()); trace.symbols.threads.len()];
    for frame in side_frames {
        let (running, blocked) = &mut by_thread[frame.thread.index()];
        if !may_block[frame.name] && frame.span.length() <= MAX_RUNNING_FRAME_NS {
            running.push(frame.span);
        } else if may_block[frame.name] && frame.span.length() >= MIN_PAUSE_NS {
            blocked.push(frame.span);
        }
    }
    let mut spans = Vec::new();
    for (running, blocked) in by_thread {
        let in_python = Intervals::union(running);
        let blocked = Intervals::union(blocked);
        let running = super::outside_all(in_python.iter().collect(), [&blocked]);
        // A thread that mostly blocks spends the rest of its time waiting to get the GIL back.
        let running_time: i64 = running.iter().map(|span| span.length()).sum();
        if 2 * running_time > in_python.length() {
            spans.extend(running);
        }
    }
    spans.retain(|span| span.length() >= MIN_PAUSE_NS);
    Intervals::union(spans).iter().collect()
}

/// The starts of the wanted rows in a window. `start_of` also says whether a row is wanted.
fn starts_in<I: Id>(ids: Ids<I>, window: Span, start_of: impl Fn(I) -> (i64, bool)) -> Vec<i64> {
    let (_, since) = ids.partition(|id| start_of(id).0 < window.start);
    since
        .iter()
        .map(start_of)
        .take_while(|&(start, _)| start < window.end)
        .filter_map(|(start, is_wanted)| is_wanted.then_some(start))
        .collect()
}
