//! The parts into which a step is divided: the four phases, and then the user's ranges.
//!
//! A part is known by its index. Work is in exactly one phase, and also in every range during which
//! it was launched, on any thread. A kernel that is launched at the arrow is in parts 1 and 4:
//!
//! ```text
//! phases    [0 data][1 forward          ][2 backward      ][3 optimizer]
//! ranges             [4 encoder][5 loss]
//!                        ^
//! ```

use crate::names::Tag;
use crate::run::{Phase, View};
use crate::trace::{FastIndexMap, Intervals, NameId, Span, Trace, WorkId};
use std::cmp::Reverse;

/// Of the user's ranges, only this many with the most time become parts.
const MAX_RANGES: usize = 16;

/// The tags of the ranges that a framework or an engine marks, rather than the user.
const TAGS_OF_FRAMEWORK_RANGES: [Tag; 5] = [
    Tag::FrameworkRange,
    Tag::EngineIteration,
    Tag::CompiledGraph,
    Tag::Compilation,
    Tag::DataLoading,
];

/// The phases and ranges of a run. The phases have the indices of `Phase::ALL`, and the ranges
/// follow in the order in which they first begin.
pub(crate) struct StepParts<'a> {
    pub(super) view: &'a View,
    ranges: Vec<UserRange>,
}

/// All the ranges that the user marked with one name.
struct UserRange {
    name: NameId,
    /// The times at which the host was inside one of them.
    intervals: Intervals,
}

impl<'a> StepParts<'a> {
    pub fn new(view: &'a View) -> Self {
        Self {
            view,
            ranges: longest_user_ranges(&view.trace),
        }
    }

    /// The number of phases and ranges.
    pub fn len(&self) -> usize {
        Phase::ALL.len() + self.ranges.len()
    }

    /// The name of the part's row. A range that is named like a phase gets a suffix.
    pub fn name(&self, part: usize) -> String {
        let Some(range) = self.range(part) else {
            return Phase::ALL[part].name().to_owned();
        };
        let name = self.view.trace.name(range.name);
        if Phase::ALL.iter().any(|&phase| name == phase) {
            format!("{name} (range)")
        } else {
            name.to_owned()
        }
    }

    pub(super) fn is_range(&self, part: usize) -> bool {
        self.range(part).is_some()
    }

    /// The range at the index `part`, or `None` if that part is a phase.
    fn range(&self, part: usize) -> Option<&UserRange> {
        let index = part.checked_sub(Phase::ALL.len())?;
        Some(&self.ranges[index])
    }

    /// The indices of the parts that hold a piece of work.
    pub fn holding_work(&self, work: WorkId) -> impl Iterator<Item = usize> {
        self.holding_launch(self.view.phase_of_work(work), self.view.work(work).launched)
    }

    /// The indices of the parts that hold what is launched in `phase`, at `time` on the host.
    pub(super) fn holding_launch(&self, phase: Phase, time: i64) -> impl Iterator<Item = usize> {
        let open_ranges = self
            .ranges
            .iter()
            .enumerate()
            .filter(move |(_, range)| range.intervals.has(time))
            .map(|(index, _)| Phase::ALL.len() + index);
        std::iter::once(phase as usize).chain(open_ranges)
    }

    /// Returns how much of some time in a step, such as its idle time, falls to one part.
    ///
    /// `in_whole_step` is all of that time, and `during` measures how much of it lies in the given
    /// intervals. Both are in nanoseconds.
    pub(super) fn time_in_part(
        &self,
        part: usize,
        in_whole_step: i64,
        during: impl Fn(&Intervals) -> i64,
    ) -> i64 {
        if let Some(range) = self.range(part) {
            return during(&range.intervals);
        }
        let phases = &self.view.phases;
        if let Some(intervals) = phases.time_in(Phase::ALL[part]) {
            return during(intervals);
        }
        // The forward phase has no intervals of its own. It is what the other phases leave.
        let in_other_phases: i64 = Phase::ALL
            .into_iter()
            .filter_map(|phase| phases.time_in(phase))
            .map(during)
            .sum();
        in_whole_step - in_other_phases
    }
}

/// Returns the user's ranges with the most time, in the order in which they first begin.
fn longest_user_ranges(trace: &Trace) -> Vec<UserRange> {
    let is_users = trace.by_name(|name| is_user_range(trace, name));
    let annotations = trace.events.annotations;
    let spans_by_name = annotations.fold(|spans: &mut FastIndexMap<NameId, Vec<Span>>, id| {
        let range = trace.op(id);
        if is_users[range.name] {
            spans.entry(range.name).or_default().push(range.span);
        }
    });

    let mut ranges: Vec<(NameId, Vec<Span>)> = spans_by_name.into_iter().collect();
    ranges.sort_by_cached_key(|(_, spans)| Reverse(total_length(spans)));
    ranges.truncate(MAX_RANGES);
    ranges.sort_by_key(|(_, spans)| spans[0].start);
    ranges
        .into_iter()
        .map(|(name, spans)| UserRange {
            name,
            intervals: Intervals::union(spans),
        })
        .collect()
}

/// Whether a range of this name comes from the user's own code. The ranges that rooftrace's
/// recorder puts around modules do not.
fn is_user_range(trace: &Trace, name: &str) -> bool {
    let is_frameworks = TAGS_OF_FRAMEWORK_RANGES.iter().any(|tag| tag.fits(name));
    !is_frameworks && !trace.metadata.recording.modules.contains_key(name)
}

fn total_length(spans: &[Span]) -> i64 {
    spans.iter().map(|span| span.length()).sum()
}
