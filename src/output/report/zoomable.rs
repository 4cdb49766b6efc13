//! The timeline as data, from which `assets/timeline.js` draws any part of a step.
//!
//! A step can have millions of events. To keep the page small, short neighbours are merged, each
//! text is stored once, and a block is a list of numbers. Times are in nanoseconds from the start of
//! the drawing.

use crate::analysis::host::gaps::step_number_at;
use crate::analysis::timeline::lanes::{Block, BlockKind, Lane, Lanes};
use crate::analysis::{Finding, RowFinder};
use crate::api::Analysis;
use crate::output::chart::colours_of;
use crate::output::text::printable;
use crate::output::views::host::cause_in_words;
use crate::run::CallId;
use crate::trace::Span;
use crate::units::shortened;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

/// This many blocks of the typical step take about half a megabyte.
const MAX_BLOCKS: usize = 13_000;
/// A step that is there for one fix gets fewer.
const MAX_BLOCKS_OF_OTHER_STEP: usize = 1500;
/// The gaps of each fix are merged to at most this many.
const MAX_GAPS: i64 = 1500;
/// The texts of a step take at most this many bytes for each block that it may have.
const TEXT_BYTES_PER_BLOCK: usize = 20;
const MAX_TEXT_LENGTH: usize = 110;

/// The typical step comes first. Any others are there for fixes that do not show in it.
#[derive(Serialize)]
pub(super) struct Zoomable(Vec<Step>);

#[derive(Serialize)]
struct Step {
    headline: String,
    /// When the drawing begins, counted from the start of the run.
    origin: i64,
    length: i64,
    /// The first text is empty, and stands for none.
    texts: Vec<String>,
    /// For each kind of block: its name, its light and dark colours, and whether those are pale.
    kinds: Vec<(&'static str, [String; 2], bool)>,
    lanes: Vec<ZoomableLane>,
}

#[derive(Serialize)]
struct ZoomableLane {
    name: String,
    /// See [`Encoder::block`].
    blocks: Vec<[i64; 10]>,
    /// The start and length of each piece of the critical path.
    critical: Vec<[i64; 2]>,
    /// For each fix, the start and length of each idle gap that it counts.
    gaps: Vec<Vec<[i64; 2]>>,
}

impl Zoomable {
    pub fn new(
        analysis: &Analysis,
        typical: &Lanes,
        findings: &[Finding],
        finder: &RowFinder,
    ) -> Self {
        let view = &analysis.view;
        let mut steps = vec![Step::new(typical, MAX_BLOCKS, findings, finder)];
        let mut numbers = vec![typical.step.step];
        for (fix, finding) in findings.iter().enumerate() {
            if steps.iter().any(|step| step.shows(fix)) {
                continue;
            }
            let longest_instance = finding
                .start_us
                .map(|start_us| view.run_start() + (start_us * 1e3) as i64);
            let number = longest_instance.and_then(|time| step_number_at(view, time));
            if number.is_some()
                && !numbers.contains(&number)
                && let Some(lanes) = analysis.lanes(number)
            {
                numbers.push(number);
                steps.push(Step::new(
                    &lanes,
                    MAX_BLOCKS_OF_OTHER_STEP,
                    findings,
                    finder,
                ));
            }
        }
        Self(steps)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers, strings and lists are always valid JSON")
    }
}

/// A block with its title and the three other lines of its tooltip.
type Described<'a> = (Block<'a>, [i64; 4]);

impl Step {
    fn new(lanes: &Lanes, max_blocks: usize, findings: &[Finding], finder: &RowFinder) -> Self {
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
            block_resolution: lanes.resolution(max_blocks, 1),
            gap_resolution: lanes.length / MAX_GAPS + 1,
            texts: IndexSet::from([String::new()]),
            text_bytes_left: max_blocks * TEXT_BYTES_PER_BLOCK,
            kinds: IndexSet::new(),
        };

        let mut blocks_by_lane: Vec<Vec<Described>> = Vec::new();
        for lane in &lanes.lanes {
            let merged = lane.merged(encoder.block_resolution).into_iter();
            blocks_by_lane.push(merged.map(|block| (block, [0; 4])).collect());
        }
        // If there is no room for all texts, the longest blocks get theirs.
        let mut all_blocks: Vec<&mut Described> = blocks_by_lane.iter_mut().flatten().collect();
        all_blocks.sort_by_key(|(block, _)| Reverse(block.span.length()));
        for (block, texts) in all_blocks {
            *texts = texts_of(block, lanes).map(|text| encoder.text(text));
        }

        let lanes_with_blocks = lanes.lanes.iter().zip(&blocks_by_lane);
        Self {
            headline: printable(&lanes.headline()),
            origin: lanes.origin,
            length: lanes.length,
            lanes: lanes_with_blocks
                .map(|(lane, blocks)| encoder.lane(lane, blocks))
                .collect(),
            texts: encoder.texts.into_iter().collect(),
            kinds: encoder.kinds.into_iter().map(colours_of).collect(),
        }
    }

    /// Whether the fix with this index highlights anything.
    fn shows(&self, fix: usize) -> bool {
        self.lanes.iter().any(|lane| {
            let mut fix_bits = lane.blocks.iter().map(|&[_, _, _, _, bits, ..]| bits);
            !lane.gaps[fix].is_empty() || fix_bits.any(|bits| bits & (1 << fix) != 0)
        })
    }
}

fn texts_of(block: &Block, lanes: &Lanes) -> [Option<String>; 4] {
    if let Some(gap) = lanes.gap_of(block) {
        return [
            Some(cause_in_words(gap.cause)),
            gap.place_title
                .as_ref()
                .map(|place| format!("the CPU is in {place}")),
            gap.kernel_title
                .as_ref()
                .map(|kernel| format!("until {kernel}")),
            None,
        ];
    }
    let [kernel, module, launcher] = block.details();
    [Some(block.title()), kernel, module, launcher]
}

/// Turns lanes into numbers, and collects the texts and kinds that those numbers stand for.
struct Encoder<'a> {
    findings: &'a [Finding],
    finder: &'a RowFinder<'a>,
    /// For a call, the index of the finding that is about it.
    fix_of_call: FxHashMap<CallId, usize>,
    /// Blocks shorter than this are merged with their neighbours.
    block_resolution: i64,
    /// Gaps that start within one such period are merged.
    gap_resolution: i64,
    texts: IndexSet<String>,
    text_bytes_left: usize,
    kinds: IndexSet<BlockKind>,
}

impl Encoder<'_> {
    /// The index of a text, which is 0 if there is none, or no room for it.
    fn text(&mut self, text: Option<String>) -> i64 {
        let text = shortened(&printable(&text.unwrap_or_default()), MAX_TEXT_LENGTH);
        if let Some(index) = self.texts.get_index_of(&text) {
            return index as i64;
        }
        let Some(bytes_left) = self.text_bytes_left.checked_sub(text.len()) else {
            return 0;
        };
        self.text_bytes_left = bytes_left;
        let (index, _) = self.texts.insert_full(text);
        index as i64
    }

    fn lane(&mut self, lane: &Lane, blocks: &[Described]) -> ZoomableLane {
        let mut gaps = Vec::new();
        for finding in self.findings {
            let counted = lane.gaps(|kind| finding.highlights_gaps_of(kind), self.gap_resolution);
            gaps.push(starts_and_lengths(&counted));
        }
        ZoomableLane {
            name: lane.name.clone(),
            blocks: blocks.iter().map(|block| self.block(block)).collect(),
            critical: starts_and_lengths(&lane.path(self.block_resolution.max(2))),
            gaps,
        }
    }

    /// The script unpacks these numbers in this order.
    fn block(&mut self, (block, texts): &Described) -> [i64; 10] {
        let (kind_index, _) = self.kinds.insert_full(block.kind);
        let table_row = match block.call.and_then(|call| self.finder.row_of(call)) {
            Some(row) => row as i64,
            None => -1,
        };
        let [title, first_line, second_line, third_line] = *texts;
        [
            block.span.start,
            block.span.length(),
            kind_index as i64,
            i64::from(block.events),
            self.fix_bits(block),
            table_row,
            title,
            first_line,
            second_line,
            third_line,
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
