//! The timeline as data, from which the page's script draws any stretch of it.

use crate::analysis::timeline::lanes::{Block, Kind, Lane, Lanes};
use crate::analysis::{Finding, FindingKind, RowFinder};
use crate::output::chart::colours_of;
use crate::output::text::printable;
use crate::run::CallId;
use crate::trace::Span;
use crate::units::shortened;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// About half a megabyte.
const MOST_BLOCKS: usize = 16_000;
/// For each fix.
const MOST_GAPS: i64 = 4000;

/// Times are in nanoseconds from the start of the step, and a fix is a bit.
#[derive(Serialize)]
pub(super) struct Zoomable {
    length: i64,
    names: Vec<String>,
    /// Each has a name, and a light and a dark colour; and whether it is pale.
    kinds: Vec<(&'static str, [String; 2], bool)>,
    lanes: Vec<ZoomableLane>,
}

#[derive(Serialize)]
struct ZoomableLane {
    name: String,
    /// Start, length, kind, name, events, fixes, and the row in the operator table or -1.
    blocks: Vec<[i64; 7]>,
    /// Start and length.
    critical: Vec<[i64; 2]>,
    /// For each fix: the idle stretches that it counts.
    gaps: Vec<Vec<[i64; 2]>>,
}

/// For a fix that names no calls.
fn covers_kind(finding: &Finding, kind: Kind) -> bool {
    use FindingKind::*;
    let kinds: &[FindingKind] = match kind {
        Kind::Communication => &[
            ExposedCommunication,
            RepeatedReduction,
            BufferBroadcast,
            ExposedAllGather,
        ],
        Kind::Transfer => &[Transfer],
        _ => &[],
    };
    kinds.iter().any(|&kind| finding.kind == kind)
}

fn counts_gap(finding: &Finding, kind: FindingKind) -> bool {
    finding.kind == kind
        || (kind == FindingKind::ColdStart && finding.kind == FindingKind::Recompilation)
}

impl Zoomable {
    pub fn new(lanes: &Lanes, findings: &[Finding], finder: &RowFinder) -> Self {
        let mut of_call: FxHashMap<CallId, i64> = FxHashMap::default();
        for (bit, finding) in findings.iter().enumerate() {
            of_call.extend(finding.remedy.calls.iter().map(|&call| (call, 1 << bit)));
        }
        let fixes = |block: &Block| {
            let by_kind = findings
                .iter()
                .enumerate()
                .filter(|(_, finding)| covers_kind(finding, block.kind));
            by_kind.map(|(bit, _)| 1 << bit).sum::<i64>()
                | block.call.and_then(|call| of_call.get(&call)).unwrap_or(&0)
        };
        let least = lanes.resolution(MOST_BLOCKS, 1);
        let mut names = IndexSet::new();
        let mut kinds = IndexSet::new();
        let least_gap = lanes.length / MOST_GAPS + 1;
        let pairs = |spans: Vec<Span>| {
            spans
                .into_iter()
                .map(|span| [span.start, span.length()])
                .collect::<Vec<_>>()
        };
        let mut numbers = |block: Block| {
            let kind = kinds.insert_full(block.kind).0;
            let name = names
                .insert_full(shortened(&printable(&block.title()), 80))
                .0;
            let row = block
                .call
                .and_then(|call| finder.row_of(call))
                .map_or(-1, |row| row as i64);
            [
                block.span.start,
                block.span.length(),
                kind as i64,
                name as i64,
                block.events.into(),
                fixes(&block),
                row,
            ]
        };
        let lane = |lane: &Lane| ZoomableLane {
            name: lane.name.clone(),
            blocks: lane.merged(least).into_iter().map(&mut numbers).collect(),
            critical: pairs(lane.path(least.max(2))),
            gaps: findings
                .iter()
                .map(|it| pairs(lane.gaps(|kind| counts_gap(it, kind), least_gap)))
                .collect(),
        };
        let drawn = lanes.lanes.iter().map(lane).collect();
        Self {
            length: lanes.length,
            lanes: drawn,
            names: names.into_iter().collect(),
            kinds: kinds.into_iter().map(colours_of).collect(),
        }
    }
}
