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
//! idle                                                    [gc]
//! ```
//!
//! The host launches a step's work before the device runs it, so the drawing begins with the step's
//! first launch. If the host is more than a whole step ahead, its lane is moved in time instead.
//!
//! Of a job, one rank is the **shown** rank, whose operators the rest of the report lists. The step
//! is one of its steps, and the other ranks are moved onto its clock.

mod block;
mod critical;
mod description;
mod host;
mod lane;
mod phases;
mod tracks;
mod typical;

pub(crate) use block::{Block, BlockKind};
pub(crate) use lane::Lane;

use crate::advice::idle_spans;
use crate::analysis::host::GapRow;
use crate::analysis::host::gaps::longest_gaps_in;
use crate::analysis::{FindingKind, StepRow};
use crate::link::StepId;
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::trace::Span;
use block::relative_to;
use critical::{CriticalSpan, critical_spans};
use tracks::{Drawn, TrackLane, track_lanes};

/// The chart has room for the lanes of this many ranks.
const MAX_RANKS: usize = 8;
/// The chart has room for this many lanes of streams, which the ranks share equally.
const MAX_STREAM_LANES: usize = 16;
/// This many of the step's gaps are explained, the longest first.
const MAX_EXPLAINED_GAPS: usize = 600;
/// A GPU takes about this long to go from one queued kernel to the next.
const MIN_EXPLAINED_GAP_NS: i64 = 3000;

/// One step, ready to be drawn.
pub(crate) struct Lanes<'a> {
    pub step: StepRow,
    /// How many steps of its kind the step was chosen from.
    pub like_steps: usize,
    /// The length of the time axis, in nanoseconds. All spans in the lanes count from its start.
    pub length: i64,
    /// When the axis begins, in nanoseconds from the start of the run.
    pub origin: i64,
    /// The part of the axis before the step begins on the device.
    pub lead: i64,
    /// The explained gaps, in order of time. Their spans count from the start of the axis too.
    gaps: Vec<GapRow>,
    pub lanes: Vec<Lane<'a>>,
    /// How many of the job's ranks have no lanes.
    pub ranks_left_out: usize,
}

impl Lanes<'_> {
    /// The gap that a block stands for.
    pub fn gap_of(&self, block: &Block) -> Option<&GapRow> {
        if block.kind != BlockKind::Gap {
            return None;
        }
        self.gaps.get(
            self.gaps
                .partition_point(|gap| gap.span.start < block.span.start),
        )
    }
}

/// A rank's view, and the nanoseconds to add to its times to put them on the shown rank's clock.
pub(crate) type PlacedRank<'a> = (&'a View, i64);

/// Lays out the step with this `number`, or else the most typical one. `steps` are those of the shown
/// rank's busiest device.
///
/// `ranks` are the ranks that are in memory, with `shown` among them, and `all_ranks` is the number
/// of ranks in the job. Returns `None` if there is no timed work to draw.
pub(crate) fn lanes<'a>(
    shown: &'a View,
    steps: Vec<StepRow>,
    number: Option<u64>,
    ranks: &[PlacedRank<'a>],
    all_ranks: usize,
    graph: &Graph,
) -> Option<Lanes<'a>> {
    let typical = match number {
        Some(number) => typical::numbered_step(steps, number)?,
        None => typical::typical_step(steps)?,
    };
    let on_device = window_of_step(shown, typical.step.id)?;
    let host_lead = host_lead(shown, typical.step.id, on_device);
    let (lead, host_shift) = if host_lead <= on_device.length() {
        (host_lead, 0)
    } else {
        (0, host_lead)
    };
    let window = Span {
        start: on_device.start - lead,
        ..on_device
    };

    let mut gaps = longest_gaps_in(shown, on_device, MAX_EXPLAINED_GAPS);
    gaps.retain(|gap| gap.span.length() >= MIN_EXPLAINED_GAP_NS);
    for gap in &mut gaps {
        gap.span = gap.span.clipped(window).shifted(-window.start);
    }
    let drawn_ranks = ranks_to_draw(shown, ranks);
    let layout = Layout {
        shown,
        drawn: Drawn {
            window,
            step: typical.step.step,
            host_shift,
        },
        gaps: &gaps,
        rank_count: drawn_ranks.len(),
        critical_path: critical_spans(graph, ranks, window),
    };

    let mut phase_blocks = phases::phase_blocks(shown, on_device);
    for block in &mut phase_blocks {
        block.span = block.span.shifted(lead);
    }
    let mut lanes = vec![Lane {
        name: "phase".to_owned(),
        blocks: phase_blocks,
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
        origin: window.start - shown.run_start(),
        lead,
        gaps,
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

/// How long before the step begins on the device its first work was launched.
fn host_lead(view: &View, step: StepId, on_device: Span) -> i64 {
    if view.selection.time.is_some() {
        return 0;
    }
    let work = tracks::work_in(view, on_device)
        .into_iter()
        .map(|(id, _)| view.work(id));
    let first_launch = work
        .filter(|work| work.step == Some(step))
        .map(|work| work.launched)
        .min();
    let start = first_launch
        .unwrap_or(on_device.start)
        .max(view.run_start());
    (on_device.start - start).max(0)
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
struct Layout<'a, 'g> {
    shown: &'a View,
    /// What is drawn, on the shown rank's clock.
    drawn: Drawn,
    gaps: &'g [GapRow],
    /// How many ranks are drawn.
    rank_count: usize,
    critical_path: Vec<CriticalSpan>,
}

impl<'a> Layout<'a, '_> {
    /// `shift` is what moves the rank's times onto the shown rank's clock.
    fn lanes_of_rank(&self, view: &'a View, shift: i64) -> Vec<Lane<'a>> {
        let is_shown = is_same_rank(view, self.shown);
        // Blocks link to calls by id, and the report's ids are those of the shown view.
        let view = if is_shown { self.shown } else { view };
        let drawn = Drawn {
            window: self.drawn.window.shifted(-shift),
            ..self.drawn
        };
        let track_lanes = track_lanes(view, drawn, MAX_STREAM_LANES / self.rank_count);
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
            let blocks = self
                .gaps
                .iter()
                .map(|gap| Block::new(gap.span, BlockKind::Gap, gap.cause));
            let gap_lane = TrackLane {
                name: "idle".to_owned(),
                tracks: Vec::new(),
                blocks: blocks.collect(),
            };
            lanes.push(self.lane(view.trace.metadata.rank, gap_lane));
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
        for (kind, span) in idle_spans(self.shown, self.drawn.window) {
            if let Some(span) = relative_to(self.drawn.window, span) {
                gaps.push((kind, span));
            }
        }
        gaps
    }
}
