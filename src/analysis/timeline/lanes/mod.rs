//! A typical step as lanes of blocks: the host, each stream and each rank, with phases and the critical path.

mod blocks;
mod critical;

use crate::advice::idle_stretches;
use crate::analysis::{FindingKind, StepRow};
use crate::names::{Family, operation};
use crate::run::dependencies::Graph;
use crate::run::{CallId, Phase, View};
use crate::trace::{FastIndexMap, Span};
use crate::units::median;
use blocks::{Track, phase_blocks, tracks};
use critical::critical_stretches;

const MOST_RANKS: usize = 8;
/// Of all ranks together.
const MOST_STREAMS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Work(Family),
    Communication,
    Transfer,
    /// The phase itself, or an operator on the host during it.
    Phase(Phase),
    /// The host waits for the device.
    Waiting,
    /// The device was busy with what the trace does not time, and spans leave that out.
    LeftOut,
}

#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    /// From the start of the step.
    pub span: Span,
    pub kind: Kind,
    pub name: &'a str,
    /// Only on the rank that is shown in full.
    pub call: Option<CallId>,
    /// More than one where small blocks were merged.
    pub events: u32,
}

#[derive(Default)]
pub(crate) struct Lane<'a> {
    pub name: String,
    /// In order of their starts.
    pub blocks: Vec<Block<'a>>,
    /// Where the critical path runs through it.
    pub critical: Vec<Span>,
    /// On the busiest lane of the rank that is shown in full: the gaps, each with the kind of fix that counts it.
    pub idle: Vec<(FindingKind, Span)>,
}

pub(crate) struct Lanes<'a> {
    pub step: StepRow,
    /// The steps of its kind.
    pub like_steps: usize,
    pub length: i64,
    pub lanes: Vec<Lane<'a>>,
    /// Those of the job that have no lanes.
    pub ranks_left_out: usize,
}

/// A rank, and what moves its clock to that of the rank that is shown in full.
pub(crate) type PlacedRank<'a> = (&'a View, i64);

/// `steps` are those of the busiest device of `shown`, which is also among `ranks`. `None` without timed work.
pub(crate) fn lanes<'a>(
    shown: &'a View,
    steps: Vec<StepRow>,
    ranks: &[PlacedRank<'a>],
    all_ranks: usize,
    graph: &Graph,
) -> Option<Lanes<'a>> {
    let (step, like_steps) = typical(steps)?;
    let main = shown.processor(shown.main_processor());
    let &(_, span) = main.steps.iter().find(|(id, _)| *id == step.id)?;
    let window = main.holes.left_out.gaps_in(span).reduce(Span::hull)?;
    let is_shown = |view: &View| view.trace.metadata.rank == shown.trace.metadata.rank;
    let mut chosen = ranks.to_vec();
    chosen.sort_by_key(|(view, _)| !is_shown(view));
    chosen.truncate(MOST_RANKS);
    chosen.sort_by_key(|(view, _)| view.trace.metadata.rank);

    let path = critical_stretches(graph, ranks, window);
    let mut lanes = vec![Lane {
        name: "phase".to_owned(),
        blocks: phase_blocks(shown, window),
        ..Lane::default()
    }];
    let mut idle = Some(idle_stretches(shown, window));
    for &(view, shift) in &chosen {
        let (view, rank) = (
            if is_shown(view) { shown } else { view },
            view.trace.metadata.rank,
        );
        let prefix = rank
            .filter(|_| chosen.len() > 1)
            .map_or(String::new(), |rank| format!("rank {rank}, "));
        let tracks = tracks(view, window.shifted(-shift), MOST_STREAMS / chosen.len());
        for (name, own, mut blocks) in tracks {
            blocks
                .iter_mut()
                .filter(|_| !is_shown(view))
                .for_each(|block| block.call = None);
            let on_it = path
                .iter()
                .filter(|stretch| stretch.rank == rank && own.contains(&stretch.track));
            let critical = on_it.map(|stretch| stretch.span).collect();
            let idle = idle
                .take_if(|_| is_shown(view) && own != [Track::Host])
                .into_iter()
                .flatten();
            let idle = idle
                .filter_map(|(kind, span)| Some((kind, inside(span, window)?)))
                .collect();
            lanes.push(Lane {
                name: format!("{prefix}{name}"),
                blocks,
                critical,
                idle,
            });
        }
    }
    lanes.retain(|lane| !lane.blocks.is_empty() || !lane.critical.is_empty());
    (window.length() > 0 && !lanes.is_empty()).then(|| Lanes {
        step,
        like_steps,
        length: window.length(),
        lanes,
        ranks_left_out: all_ranks - chosen.len(),
    })
}

/// The nearest to the median, of an engine's commonest kind of iteration. The last step is avoided, since in it the
/// host only waits for the end.
fn typical(steps: Vec<StepRow>) -> Option<(StepRow, usize)> {
    let last = steps.last()?.id;
    let mut kinds: FastIndexMap<Option<String>, Vec<StepRow>> = FastIndexMap::default();
    steps.into_iter().for_each(|row| {
        kinds
            .entry(row.requests.map(|_| row.kind.clone()))
            .or_default()
            .push(row)
    });
    let busy_us = |rows: &[StepRow]| rows.iter().map(|row| row.timeline.busy_us).sum::<f64>();
    let like = kinds.into_values().max_by(|a, b| {
        a.len()
            .cmp(&b.len())
            .then(busy_us(a).total_cmp(&busy_us(b)))
    })?;
    let count = like.len();
    let middle = median(like.iter().map(|row| row.timeline.span_us).collect())?;
    // Of two steps, though, the first is the likelier to be cold.
    let is_avoided = |row: &StepRow| {
        row.is_outlier
            || if count > 2 {
                row.id == last
            } else {
                row.id != last
            }
    };
    let oddness = |row: &StepRow| {
        (
            is_avoided(row),
            (row.timeline.span_us - middle).abs().round() as i64,
        )
    };
    Some((like.into_iter().min_by_key(oddness)?, count))
}

fn inside(span: Span, window: Span) -> Option<Span> {
    Some(span.clipped(window).shifted(-window.start)).filter(|span| span.length() > 0)
}

impl<'a> Lane<'a> {
    /// Blocks shorter than `least` that start in one stretch of that length become one, as long as they are together,
    /// so that a lane full of gaps still looks it. It takes after the longest.
    pub fn merged(&self, least: i64) -> Vec<Block<'a>> {
        let slot = |block: &Block| (block.span.length() < least).then(|| block.span.start / least);
        let merge = |blocks: &[Block<'a>]| {
            let start = blocks[0].span.start;
            let time = blocks.iter().map(|block| block.span.length()).sum::<i64>();
            let end = (start + time).min(blocks.iter().map(|block| block.span.end).max()?);
            let longest = blocks.iter().max_by_key(|block| block.span.length())?;
            Some(Block {
                span: Span { start, end },
                events: blocks.len() as u32,
                ..*longest
            })
        };
        self.blocks
            .chunk_by(|a, b| slot(a).is_some() && slot(a) == slot(b))
            .filter_map(merge)
            .collect()
    }

    /// The gaps of one kind. Those that start in one stretch of `least` become one, as long as they are together.
    pub fn gaps(&self, is_wanted: impl Fn(FindingKind) -> bool, least: i64) -> Vec<Span> {
        let gaps: Vec<Span> = self
            .idle
            .iter()
            .filter(|&&(kind, _)| is_wanted(kind))
            .map(|&(_, span)| span)
            .collect();
        let together = |gaps: &[Span]| Span {
            end: gaps[0].start + gaps.iter().map(|gap| gap.length()).sum::<i64>(),
            ..gaps[0]
        };
        gaps.chunk_by(|a, b| a.start / least == b.start / least)
            .map(together)
            .collect()
    }

    /// The critical path, joined over gaps shorter than `least`.
    pub fn path(&self, least: i64) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for &span in &self.critical {
            match spans.last_mut() {
                Some(last) if span.start - last.end < least => *last = last.hull(span),
                _ => spans.push(span),
            }
        }
        spans
    }
}

impl Block<'_> {
    pub fn title(&self) -> String {
        operation(self.name)
    }
}
