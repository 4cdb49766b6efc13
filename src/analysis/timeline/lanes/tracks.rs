//! Sorts one rank's activity into lanes: the host first, and then the streams, busiest first.
//!
//! A **track** is somewhere that things run, such as the host or one stream. Most lanes show one
//! track. If a rank has five streams and room for three lanes of them, the two busiest get a lane
//! each, and the others share a lane named `3 more streams`.

use super::block::{Block, BlockKind, Subject, relative_to};
use super::host::{host_blocks, is_of_other_step};
use crate::link::Collective;
use crate::names::Family;
use crate::run::{Bucket, View};
use crate::trace::{FastIndexMap, Label, Span, WorkId};
use crate::units::{duration, micros};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Collectives that run side by side on one track are spread over up to this many lanes.
const MAX_LANES_OF_OVERLAP: usize = 4;

/// What is drawn of one rank, on that rank's own clock.
#[derive(Clone, Copy)]
pub(super) struct Drawn {
    pub window: Span,
    /// The number of the step.
    pub step: Option<u64>,
    /// The host's lane shows a time that is earlier by this many nanoseconds.
    pub host_shift: i64,
}

/// Somewhere that a rank runs things.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Track {
    Host,
    Stream {
        gpu: Option<i32>,
        stream: Option<Label>,
    },
    /// The operators of a trace without GPU events.
    Computing,
    /// The collectives of a trace without GPU events.
    Communicating,
}

impl Track {
    /// The track on which a piece of work ran.
    pub fn of(view: &View, id: WorkId) -> Self {
        let work = view.work(id);
        if view.on_gpu() {
            Self::Stream {
                gpu: view.processor(work.processor).gpu,
                stream: view.trace.events.gpu.get(id).stream,
            }
        } else if work.bucket == Bucket::Communication {
            Self::Communicating
        } else {
            Self::Computing
        }
    }

    fn name(self, view: &View) -> String {
        match self {
            Self::Host => "host".to_owned(),
            Self::Stream { gpu, stream } => stream_name(view, gpu, stream),
            Self::Computing => "operators".to_owned(),
            Self::Communicating => "collectives".to_owned(),
        }
    }
}

/// A name such as `stream 7` or, in a trace of several GPUs, `GPU 1, stream 7`.
fn stream_name(view: &View, gpu: Option<i32>, stream: Option<Label>) -> String {
    let name = match stream.and_then(Label::as_number) {
        Some(number) => format!("stream {number}"),
        None => "stream".to_owned(),
    };
    match gpu {
        Some(gpu) if view.processors().len() > 1 => format!("GPU {gpu}, {name}"),
        _ => name,
    }
}

/// The blocks of the tracks that share one lane.
pub(super) struct TrackLane<'a> {
    /// The lane's name, without its rank.
    pub name: String,
    pub tracks: Vec<Track>,
    pub blocks: Vec<Block<'a>>,
}

impl<'a> TrackLane<'a> {
    fn new(view: &View, track: Track, blocks: Vec<Block<'a>>) -> Self {
        Self {
            name: track.name(view),
            tracks: vec![track],
            blocks,
        }
    }

    /// Whether the lane shows the host and no work.
    pub fn is_only_host(&self) -> bool {
        self.tracks.iter().all(|&track| track == Track::Host)
    }
}

/// A rank's lanes. Each lane's blocks are in the order of their starts.
pub(super) fn track_lanes(view: &View, drawn: Drawn, max_work_lanes: usize) -> Vec<TrackLane<'_>> {
    let window = drawn.window;
    let mut lanes = work_lanes(view, drawn);
    if let Some(busiest) = lanes.first_mut() {
        busiest.blocks.extend(left_out_blocks(view, window));
    }
    if lanes.len() > max_work_lanes {
        let crowded = lanes.split_off(max_work_lanes - 1);
        lanes.push(shared_lane(crowded));
    }

    // Without a GPU, the operators' lane already shows what the host does.
    let operators_lane = lanes
        .iter_mut()
        .find(|lane| lane.tracks.contains(&Track::Computing));
    match operators_lane {
        Some(lane) => lane.tracks.push(Track::Host),
        None => {
            let blocks = host_blocks(view, window.shifted(-drawn.host_shift), drawn.step);
            let mut host_lane = TrackLane::new(view, Track::Host, blocks);
            if drawn.host_shift > 0 {
                host_lane.name = format!("host, {} earlier", duration(micros(drawn.host_shift)));
                // The critical path is drawn at its true time, which this lane does not show.
                host_lane.tracks.clear();
            }
            lanes.insert(0, host_lane);
        }
    }

    for lane in &mut lanes {
        lane.blocks.sort_by_key(|block| block.span.start);
    }
    lanes
        .into_iter()
        .flat_map(spread_overlapping_collectives)
        .collect()
}

/// Moves each collective that would cover an earlier one to a further lane, while there is room.
fn spread_overlapping_collectives(mut lane: TrackLane<'_>) -> Vec<TrackLane<'_>> {
    let blocks = std::mem::take(&mut lane.blocks);
    let mut lanes = vec![lane];
    // When the last collective of each lane ends.
    let mut ends = [0; MAX_LANES_OF_OVERLAP];
    for block in blocks {
        let mut row = 0;
        if matches!(block.subject, Subject::Collective(..)) {
            // The first lane that is free, or else the one that will be free soonest.
            row = (0..ends.len())
                .min_by_key(|&row| ends[row].max(block.span.start))
                .unwrap_or(0);
            ends[row] = ends[row].max(block.span.end);
        }
        if row == lanes.len() {
            let name = format!("{} ({})", lanes[0].name, row + 1);
            lanes.push(TrackLane {
                name,
                tracks: Vec::new(),
                blocks: Vec::new(),
            });
        }
        lanes[row].blocks.push(block);
    }
    lanes
}

/// The work that runs during `window`, each piece with its span counted from the window's start.
pub(super) fn work_in(view: &View, window: Span) -> Vec<(WorkId, Span)> {
    view.timeline_positions().select(|position| {
        let id = view.work_at(position);
        let span = relative_to(window, view.work(id).span)?;
        Some((id, span))
    })
}

/// One lane for each track with work. Lanes with compute come before those that only communicate or
/// copy, and otherwise the lane with more time comes first.
fn work_lanes(view: &View, drawn: Drawn) -> Vec<TrackLane<'_>> {
    // A collective is found by its kernels or, on a CPU, by its span.
    let mut collectives: FxHashMap<Span, &Collective> = FxHashMap::default();
    for collective in view
        .collectives()
        .iter()
        .filter(|call| call.span.overlap(drawn.window) > 0)
    {
        collectives.insert(collective.span, collective);
        collectives.extend(
            collective
                .kernels()
                .map(|kernel| (view.work(kernel).span, collective)),
        );
    }

    let mut blocks_by_track: FastIndexMap<Track, Vec<Block>> = FastIndexMap::default();
    for (id, span) in work_in(view, drawn.window) {
        let work = view.work(id);
        let mut block = work_block(view, id, span);
        if block.kind == BlockKind::Communication
            && let Some(collective) = collectives.get(&work.span)
        {
            block.subject = Subject::Collective(view, id, collective);
        }
        if is_of_other_step(view, work.launched, drawn.step) {
            block.kind = BlockKind::OtherStep;
            block.call = None;
        }
        blocks_by_track
            .entry(Track::of(view, id))
            .or_default()
            .push(block);
    }
    blocks_by_track.sort_by_cached_key(|_, blocks| {
        let has_compute = blocks
            .iter()
            .any(|block| matches!(block.kind, BlockKind::Work(_)));
        let time: i64 = blocks.iter().map(|block| block.span.length()).sum();
        Reverse((has_compute, time))
    });
    blocks_by_track
        .into_iter()
        .map(|(track, blocks)| TrackLane::new(view, track, blocks))
        .collect()
}

fn work_block(view: &View, id: WorkId, span: Span) -> Block<'_> {
    let work = view.work(id);
    let call = work.call.map(|call| view.call(call));
    let kernel = view.on_gpu().then(|| view.trace.events.gpu.get(id).name);
    let kind = match work.bucket {
        Bucket::Communication => BlockKind::Communication,
        Bucket::Transfer => BlockKind::Transfer,
        _ => BlockKind::Work(call.map_or(Family::Other, |call| view.family_in(&call, kernel))),
    };
    // The best name is the operator's, then the kernel's, and last the bucket's.
    let price = call.map(|call| view.price(call.price));
    let name = if let Some(price) = price
        && (!price.is_kernel || kernel.is_none())
    {
        view.trace.name(price.name)
    } else if let Some(kernel) = kernel {
        view.kernel_title(kernel)
    } else {
        work.bucket.name()
    };
    Block {
        call: work.call,
        subject: Subject::Work(view, id),
        ..Block::new(span, kind, name)
    }
}

/// Blocks for the time that the busiest device's spans leave out, so that it does not look idle.
fn left_out_blocks(view: &View, window: Span) -> impl Iterator<Item = Block<'_>> {
    let left_out = &view
        .processor(view.main_processor())
        .unrecorded_time
        .left_out;
    left_out
        .parts_in(window)
        .filter_map(move |span| relative_to(window, span))
        .map(|span| Block::new(span, BlockKind::LeftOut, "left out"))
}

/// Puts the streams for which there is no room into one lane.
fn shared_lane(lanes: Vec<TrackLane<'_>>) -> TrackLane<'_> {
    let mut shared = TrackLane {
        name: format!("{} more streams", lanes.len()),
        tracks: Vec::new(),
        blocks: Vec::new(),
    };
    for lane in lanes {
        shared.tracks.extend(lane.tracks);
        shared.blocks.extend(lane.blocks);
    }
    shared
}
