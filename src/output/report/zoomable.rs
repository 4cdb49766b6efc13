//! The timeline as data, from which `assets/timeline.js` draws any part of the step.
//!
//! A step can have millions of events. To keep the page small, short neighbours are merged, each
//! name is stored once, and a block is a list of numbers. Times are in nanoseconds from the start
//! of the step.

use crate::analysis::timeline::lanes::{Block, BlockKind, Lane, Lanes};
use crate::analysis::{Finding, RowFinder};
use crate::output::chart::colours_of;
use crate::output::text::printable;
use crate::run::CallId;
use crate::trace::Span;
use crate::units::shortened;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// This many blocks take about half a megabyte.
const MAX_BLOCKS: usize = 16_000;
/// The gaps of each fix are merged to at most this many.
const MAX_GAPS: i64 = 4000;

#[derive(Serialize)]
pub(super) struct Zoomable {
    length: i64,
    names: Vec<String>,
    /// For each kind of block: its name, its light and dark colours, and whether those are pale.
    kinds: Vec<(&'static str, [String; 2], bool)>,
    lanes: Vec<ZoomableLane>,
}

#[derive(Serialize)]
struct ZoomableLane {
    name: String,
    /// See [`Encoder::block`].
    blocks: Vec<[i64; 7]>,
    /// The start and length of each piece of the critical path.
    critical: Vec<[i64; 2]>,
    /// For each fix, the start and length of each idle gap that it counts.
    gaps: Vec<Vec<[i64; 2]>>,
}

impl Zoomable {
    pub fn new(lanes: &Lanes, findings: &[Finding], finder: &RowFinder) -> Self {
        let mut fix_of_call = FxHashMap::default();
        for (fix, finding) in findings.iter().enumerate() {
            for &call in &finding.remedy.calls {
                fix_of_call.insert(call, fix);
            }
        }
        let mut encoder = Encoder {
            findings,
            finder,
            fix_of_call,
            block_resolution: lanes.resolution(MAX_BLOCKS, 1),
            gap_resolution: lanes.length / MAX_GAPS + 1,
            names: IndexSet::new(),
            kinds: IndexSet::new(),
        };
        let encoded_lanes = lanes.lanes.iter().map(|lane| encoder.lane(lane)).collect();
        Self {
            length: lanes.length,
            lanes: encoded_lanes,
            names: encoder.names.into_iter().collect(),
            kinds: encoder.kinds.into_iter().map(colours_of).collect(),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers, strings and lists are always valid JSON")
    }
}

/// Turns lanes into numbers, and collects the names and kinds that those numbers stand for.
struct Encoder<'a> {
    findings: &'a [Finding],
    finder: &'a RowFinder<'a>,
    /// For a call, the index of the finding that is about it.
    fix_of_call: FxHashMap<CallId, usize>,
    /// Blocks shorter than this are merged with their neighbours.
    block_resolution: i64,
    /// Gaps that start within one such period are merged.
    gap_resolution: i64,
    names: IndexSet<String>,
    kinds: IndexSet<BlockKind>,
}

impl Encoder<'_> {
    fn lane(&mut self, lane: &Lane) -> ZoomableLane {
        let merged_blocks = lane.merged(self.block_resolution);
        let mut gaps = Vec::new();
        for finding in self.findings {
            let counted = lane.gaps(|kind| finding.highlights_gaps_of(kind), self.gap_resolution);
            gaps.push(starts_and_lengths(&counted));
        }
        ZoomableLane {
            name: lane.name.clone(),
            blocks: merged_blocks
                .iter()
                .map(|block| self.block(block))
                .collect(),
            critical: starts_and_lengths(&lane.path(self.block_resolution.max(2))),
            gaps,
        }
    }

    /// The script unpacks these numbers in this order.
    fn block(&mut self, block: &Block) -> [i64; 7] {
        let (kind_index, _) = self.kinds.insert_full(block.kind);
        let name = shortened(&printable(&block.title()), 80);
        let (name_index, _) = self.names.insert_full(name);
        let table_row = match block.call.and_then(|call| self.finder.row_of(call)) {
            Some(row) => row as i64,
            None => -1,
        };
        [
            block.span.start,
            block.span.length(),
            kind_index as i64,
            name_index as i64,
            i64::from(block.events),
            self.fix_bits(block),
            table_row,
        ]
    }

    /// Bit `n` is set if the finding with index `n` is about the block.
    fn fix_bits(&self, block: &Block) -> i64 {
        let mut bits = 0;
        for (fix, finding) in self.findings.iter().enumerate() {
            if covers_kind(finding, block.kind) {
                bits |= 1 << fix;
            }
        }
        if let Some(call) = block.call
            && let Some(fix) = self.fix_of_call.get(&call)
        {
            bits |= 1 << fix;
        }
        bits
    }
}

fn starts_and_lengths(spans: &[Span]) -> Vec<[i64; 2]> {
    spans
        .iter()
        .map(|span| [span.start, span.length()])
        .collect()
}

/// For a fix that names no calls.
fn covers_kind(finding: &Finding, kind: BlockKind) -> bool {
    (kind == BlockKind::Communication && finding.highlights_collectives())
        || (kind == BlockKind::Transfer && finding.highlights_transfers())
}
