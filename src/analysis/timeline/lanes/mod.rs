//! Lays out one typical step for the timeline chart.
//!
//! A **lane** is one row of the chart, and a **block** is one bar in a lane. The first lane shows
//! the phases. Each rank then has a lane for its host, and one for each of its streams:
//!
//! ```text
//! phase       [ forward      ][ backward          ][ optimizer ]
//! host        [linear][gelu] [..] [..]  [ waits for the GPU    ]
//! stream 7     [ matmul ][gelu][ matmul ][ matmul ][ adam      ]
//! stream 20                               [ all-reduce ]
//! ```
//!
//! Of a job, one rank is the **shown** rank, whose operators the rest of the report lists. The step
//! is one of its steps, and the other ranks are moved onto its clock.

mod block;
mod critical;
mod host;
mod lane;
mod phases;
mod tracks;
mod typical;

pub(crate) use block::{Block, BlockKind};
pub(crate) use lane::Lane;

use crate::advice::idle_spans;
use crate::analysis::{FindingKind, StepRow};
use crate::link::StepId;
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::trace::Span;
use block::relative_to;
use critical::{CriticalSpan, critical_spans};
use tracks::{TrackLane, track_lanes};

/// The chart has room for the lanes of this many ranks.
const MAX_RANKS: usize = 8;
/// The chart has room for this many lanes of streams, which the ranks share equally.
const MAX_STREAM_LANES: usize = 16;

/// One step, ready to be drawn.
pub(crate) struct Lanes<'a> {
    pub step: StepRow,
    /// How many steps of its kind the step was chosen from.
    pub like_steps: usize,
    /// The length of the time axis, in nanoseconds. All spans in the lanes count from its start.
    pub length: i64,
    pub lanes: Vec<Lane<'a>>,
    /// How many of the job's ranks have no lanes.
    pub ranks_left_out: usize,
}

/// A rank's view, and the nanoseconds to add to its times to put them on the shown rank's clock.
pub(crate) type PlacedRank<'a> = (&'a View, i64);

/// Lays out the most typical of `steps`, which are those of the shown rank's busiest device.
///
/// `ranks` are the ranks that are in memory, with `shown` among them, and `all_ranks` is the number
/// of ranks in the job. Returns `None` if there is no timed work to draw.
pub(crate) fn lanes<'a>(
    shown: &'a View,
    steps: Vec<StepRow>,
    ranks: &[PlacedRank<'a>],
    all_ranks: usize,
    graph: &Graph,
) -> Option<Lanes<'a>> {
    let typical = typical::typical_step(steps)?;
    let window = window_of_step(shown, typical.step.id)?;
    let drawn_ranks = ranks_to_draw(shown, ranks);
    let layout = Layout {
        shown,
        window,
        rank_count: drawn_ranks.len(),
        critical_path: critical_spans(graph, ranks, window),
    };

    let mut lanes = vec![Lane {
        name: "phase".to_owned(),
        blocks: phases::phase_blocks(shown, window),
        ..Lane::default()
    }];
    for &(view, shift) in &drawn_ranks {
        lanes.extend(layout.lanes_of_rank(view, shift));
    }
    lanes.retain(|lane| !lane.blocks.is_empty() || !lane.critical.is_empty());
    if window.length() <= 0 || lanes.is_empty() {
        return None;
    }
    Some(Lanes {
        step: typical.step,
        like_steps: typical.like_steps,
        length: window.length(),
        lanes,
        ranks_left_out: all_ranks - drawn_ranks.len(),
    })
}

/// The step's span on the busiest device, without any time at either end that spans leave out.
fn window_of_step(view: &View, step: StepId) -> Option<Span> {
    let processor = view.processor(view.main_processor());
    let &(_, span) = processor.steps.iter().find(|&&(id, _)| id == step)?;
    processor
        .unrecorded_time
        .left_out
        .gaps_in(span)
        .reduce(Span::hull)
}

fn is_same_rank(view: &View, other: &View) -> bool {
    view.trace.metadata.rank == other.trace.metadata.rank
}

/// The shown rank and as many of the first others as there is room for, in order of rank.
fn ranks_to_draw<'a>(shown: &View, ranks: &[PlacedRank<'a>]) -> Vec<PlacedRank<'a>> {
    let mut drawn = ranks.to_vec();
    drawn.sort_by_key(|(view, _)| !is_same_rank(view, shown));
    drawn.truncate(MAX_RANKS);
    drawn.sort_by_key(|(view, _)| view.trace.metadata.rank);
    drawn
}

/// What the lanes of all ranks have in common.
struct Layout<'a> {
    shown: &'a View,
    /// The time that is drawn, on the shown rank's clock.
    window: Span,
    /// How many ranks are drawn.
    rank_count: usize,
    critical_path: Vec<CriticalSpan>,
}

impl<'a> Layout<'a> {
    /// `shift` is what moves the rank's times onto the shown rank's clock.
    fn lanes_of_rank(&self, view: &'a View, shift: i64) -> Vec<Lane<'a>> {
        let is_shown = is_same_rank(view, self.shown);
        // Blocks link to calls by id, and the report's ids are those of the shown view.
        let view = if is_shown { self.shown } else { view };
        let own_window = self.window.shifted(-shift);
        let track_lanes = track_lanes(view, own_window, MAX_STREAM_LANES / self.rank_count);
        let busiest_device_lane = track_lanes.iter().position(|lane| !lane.is_only_host());

        let mut lanes: Vec<Lane> = track_lanes
            .into_iter()
            .map(|track_lane| self.lane(view.trace.metadata.rank, track_lane))
            .collect();
        if !is_shown {
            for block in lanes.iter_mut().flat_map(|lane| &mut lane.blocks) {
                block.call = None;
            }
        } else if let Some(index) = busiest_device_lane {
            lanes[index].idle = self.idle_gaps();
        }
        lanes
    }

    /// Gives a rank's lane its full name and its part of the critical path.
    fn lane(&self, rank: Option<u64>, track_lane: TrackLane<'a>) -> Lane<'a> {
        let name = match rank {
            Some(rank) if self.rank_count > 1 => format!("rank {rank}, {}", track_lane.name),
            _ => track_lane.name,
        };
        let critical = self
            .critical_path
            .iter()
            .filter(|part| part.rank == rank && track_lane.tracks.contains(&part.track))
            .map(|part| part.span)
            .collect();
        Lane {
            name,
            blocks: track_lane.blocks,
            critical,
            idle: Vec::new(),
        }
    }

    /// The gaps in the shown rank's work, each with the kind of finding that counts it.
    fn idle_gaps(&self) -> Vec<(FindingKind, Span)> {
        let mut gaps = Vec::new();
        for (kind, span) in idle_spans(self.shown, self.window) {
            if let Some(span) = relative_to(self.window, span) {
                gaps.push((kind, span));
            }
        }
        gaps
    }
}
