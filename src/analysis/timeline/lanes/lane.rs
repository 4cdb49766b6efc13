//! One row of the timeline chart, and how it is simplified for drawing.
//!
//! A step can have far more events than a chart has pixels. So a lane is drawn at some
//! **resolution**, in nanoseconds, which cuts time into slots of that length. Short blocks that
//! start in one slot merge into one block. The merged block is only as long as its parts together,
//! so a lane that is full of gaps still looks that way:
//!
//! ```text
//! slots    |          |          |
//! blocks    #  #  ##   ##################
//! merged    ####       ##################
//! ```

use super::block::{Block, BlockKind};
use crate::analysis::FindingKind;
use crate::trace::Span;

/// All spans are in nanoseconds from the start of the step.
#[derive(Default)]
pub(crate) struct Lane<'a> {
    pub name: String,
    /// The blocks, in the order of their starts.
    pub blocks: Vec<Block<'a>>,
    /// The spans in which the critical path runs through this lane.
    pub critical: Vec<Span>,
    /// The device's idle gaps, each with the kind of finding that counts it. Only the shown rank's
    /// busiest lane has them.
    pub idle: Vec<(FindingKind, Span)>,
}

impl<'a> Lane<'a> {
    /// The blocks, with those shorter than `resolution` merged slot by slot. Gaps are few, and each
    /// has its own explanation, so they stay apart.
    pub fn merged(&self, resolution: i64) -> Vec<Block<'a>> {
        self.blocks
            .chunk_by(|a, b| a.kind != BlockKind::Gap && can_merge(a.span, b.span, resolution))
            .filter_map(merge_blocks)
            .collect()
    }

    /// The idle gaps of the wanted kinds. Gaps that start in one slot merge into one gap, which is
    /// as long as they are together.
    pub fn gaps(&self, is_wanted: impl Fn(FindingKind) -> bool, resolution: i64) -> Vec<Span> {
        let gaps: Vec<Span> = self
            .idle
            .iter()
            .filter(|&&(kind, _)| is_wanted(kind))
            .map(|&(_, span)| span)
            .collect();
        let mut merged = Vec::new();
        for slot_gaps in gaps.chunk_by(|a, b| a.start / resolution == b.start / resolution) {
            let start = slot_gaps[0].start;
            let length: i64 = slot_gaps.iter().map(|gap| gap.length()).sum();
            let end = start + length;
            merged.push(Span { start, end });
        }
        merged
    }

    /// The critical path in this lane, joined over breaks that are shorter than `resolution`.
    pub fn path(&self, resolution: i64) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for &span in &self.critical {
            match spans.last_mut() {
                Some(last) if span.start - last.end < resolution => *last = last.hull(span),
                _ => spans.push(span),
            }
        }
        spans
    }
}

/// Whether two blocks are both short, and start in one slot.
fn can_merge(a: Span, b: Span, resolution: i64) -> bool {
    let are_short = a.length() < resolution && b.length() < resolution;
    are_short && a.start / resolution == b.start / resolution
}

/// Makes one block of several, with the name, kind and call of the longest.
fn merge_blocks<'a>(blocks: &[Block<'a>]) -> Option<Block<'a>> {
    let longest = blocks.iter().max_by_key(|block| block.span.length())?;
    let start = blocks[0].span.start;
    let summed_length: i64 = blocks.iter().map(|block| block.span.length()).sum();
    // Blocks can overlap, so their summed length could reach beyond the last of them.
    let latest_end = blocks.iter().map(|block| block.span.end).max()?;
    let end = latest_end.min(start + summed_length);
    Some(Block {
        span: Span { start, end },
        events: blocks.len() as u32,
        ..*longest
    })
}

#[cfg(test)]
mod tests {
    use super::super::block::BlockKind;
    use super::*;

    fn span(start: i64, end: i64) -> Span {
        Span { start, end }
    }

    #[test]
    fn short_blocks_merge_without_filling_their_gaps() {
        let lane = Lane {
            blocks: vec![
                Block::new(span(0, 1), BlockKind::Transfer, "short"),
                Block::new(span(6, 9), BlockKind::Transfer, "longer"),
                Block::new(span(9, 40), BlockKind::Transfer, "long"),
            ],
            ..Lane::default()
        };
        let merged = lane.merged(10);
        assert_eq!(merged.len(), 2);
        assert_eq!(merged[0].span, span(0, 1 + 3));
        assert_eq!(merged[0].name, "longer");
        assert_eq!(merged[0].events, 2);
        assert_eq!(merged[1].span, span(9, 40));
    }

    #[test]
    fn the_critical_path_is_joined_only_over_short_breaks() {
        let lane = Lane {
            critical: vec![span(0, 5), span(14, 20), span(30, 35)],
            ..Lane::default()
        };
        assert_eq!(lane.path(10), [span(0, 20), span(30, 35)]);
    }
}
