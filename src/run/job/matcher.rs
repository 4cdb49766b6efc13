//! Lines one rank up with the ranks joined so far, and matches its calls to theirs.
//!
//! Two calls match if they are alike (see [`CallKey`]) and were under way together. Counting calls
//! would not do, because ranks can begin to record at different steps, or lose a kernel. There are
//! three steps: estimate the offset of the rank's clock, match calls at that offset, and check that
//! the matches are convincing. If they are not, another offset is tried.
//!
//! ```text
//! ms              0         10        20        30        40
//! joined so far    [ A ]   [ B ]          [ C ]
//! new rank                   [ b ]          [ c ]      [ d ]
//! ```
//!
//! The ends of b and c are both 2 ms after those of B and C, so the new rank's clock is 2 ms ahead.
//! At that offset b matches B, and c matches C. The call d becomes a new joint call. It does not
//! count against the rank, because the others had stopped recording by then.

use super::align::{CallEnd, clock_offset, known_to_differ};
use super::call_key::CallKey;
use super::joint_call::JointCall;
use super::rank::{Rank, RankCall};
use crate::trace::{FastIndexMap, Span};
use rustc_hash::FxHashSet;

/// The two ends of one collective on GPUs usually lie within this time of each other.
const GPU_END_TOLERANCE_NS: i64 = 100_000;
/// The tolerance for a collective on the host is larger, because threads wake late.
const HOST_END_TOLERANCE_NS: i64 = 2_000_000;
/// The two sides of a synchronising collective on GPUs overlap, or miss by at most this.
const MAX_GPU_SEPARATION_NS: i64 = 20_000;
/// A root or a sender may finish before the other ranks begin, by at most this.
const MAX_ONE_WAY_SEPARATION_NS: i64 = 5_000_000;
/// Clocks this far apart are more likely from two runs than from one.
pub(super) const MIN_SUSPECT_OFFSET_NS: i64 = 1_000_000_000;
/// A suspect offset is believed only if this share of the matched calls end together. Calls that
/// were paired by chance seldom do, and a few true pairs may end apart.
const MIN_SHARE_ENDING_TOGETHER: f64 = 0.75;
/// An offset is estimated from at most this many calls. Steps repeat, so more would add little.
const MAX_SAMPLED_CALLS: usize = 256;
/// A call is compared with this many alike calls that end before it, and as many that end after it.
const NEIGHBOURS_TO_TRY: usize = 2;
/// The distance of a match by order. It is below any distance in time, so such matches go first.
const MATCHED_BY_ORDER: i64 = -1;

/// The calls of the ranks that have been joined so far.
pub(super) struct Matcher<'a> {
    ranks: &'a [Rank],
    /// The joint calls with each key, in order of their ends.
    by_key: FastIndexMap<CallKey, Vec<JointCall>>,
}

/// How a rank's calls match the joint calls, if its clock has a certain offset.
struct Alignment {
    /// How far the rank's clock is ahead of the job's.
    offset: i64,
    /// For each of the rank's calls, the position of its match among the joint calls with its key.
    matches: Vec<Option<usize>>,
}

/// A call, and a joint call that it may match. Candidates are tried in the order of these fields.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// How far apart the two ends are.
    distance: i64,
    /// The index of the call among those of its rank.
    call: usize,
    /// The index of their key in [`Matcher::by_key`].
    key: usize,
    /// The position of the joint call among those with that key.
    position: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(ranks: &'a [Rank]) -> Self {
        Self {
            ranks,
            by_key: FastIndexMap::default(),
        }
    }

    /// Whether a rank that has been joined has a call with this key.
    pub fn has_key(&self, key: &CallKey) -> bool {
        self.by_key.contains_key(key)
    }

    /// Joins the rank at `index`, and returns the offset of its clock. If the rank does not line up
    /// at any offset, its calls are added unmatched, and the result is `None`.
    pub fn line_up_and_add(&mut self, index: usize) -> Option<i64> {
        let Some(alignment) = self.find_alignment(&self.ranks[index]) else {
            self.add_unmatched(index);
            return None;
        };
        self.add(index, &alignment);
        Some(alignment.offset)
    }

    /// Adds each call of the rank at `index` as a new joint call, at the rank's own times.
    pub fn add_unmatched(&mut self, index: usize) {
        let matches = vec![None; self.ranks[index].calls.len()];
        self.add(index, &Alignment { offset: 0, matches });
    }

    /// The joint calls, in one list for each key.
    pub fn into_alike_calls(self) -> impl Iterator<Item = Vec<JointCall>> {
        self.by_key.into_values()
    }

    fn add(&mut self, rank_index: usize, alignment: &Alignment) {
        let rank = &self.ranks[rank_index];
        let mut grown_keys = FxHashSet::default();
        for (call_index, call) in rank.calls.iter().enumerate() {
            let member = (rank_index as u32, call_index as u32);
            let entry = self.by_key.entry(CallKey::new(rank, call));
            if let Some(position) = alignment.matches[call_index] {
                entry.or_default()[position].members.push(member);
            } else {
                grown_keys.insert(entry.index());
                entry.or_default().push(JointCall {
                    span: call.span.shifted(-alignment.offset),
                    members: vec![member],
                });
            }
        }
        // Sorting any earlier would move the joint calls that the matches point to.
        for key in grown_keys {
            self.by_key[key].sort_by_key(|joint| joint.span.end);
        }
    }

    /// The joint calls that are like a rank's call, in order of their ends.
    fn alike(&self, rank: &Rank, call: &RankCall) -> &[JointCall] {
        self.by_key
            .get(&CallKey::new(rank, call))
            .map_or(&[], Vec::as_slice)
    }

    /// The end of a joint call, with the step and the sequence number of its first member.
    fn end_of(&self, joint: &JointCall) -> CallEnd {
        let first = joint.calls(self.ranks).next().map(|(_, call)| call);
        CallEnd {
            time: joint.span.end,
            step: first.and_then(|call| call.step),
            sequence: first.and_then(|call| call.sequence),
        }
    }
}

// Estimating the offset.
impl Matcher<'_> {
    /// The first convincing alignment, trying the most trustworthy offset first.
    fn find_alignment(&self, rank: &Rank) -> Option<Alignment> {
        let can_synchronise = rank
            .calls
            .iter()
            .any(|call| synchronises(call) && self.has_key(&CallKey::new(rank, call)));
        if can_synchronise {
            // Only synchronising calls are sure to end together. The steady lag of other calls
            // would pass for an offset, so even no offset at all is a better guess than theirs.
            self.align_by(rank, synchronises)
                .or_else(|| self.align_at(rank, 0))
                .or_else(|| self.align_by(rank, |_| true))
        } else {
            self.align_by(rank, |_| true)
                .or_else(|| self.align_at(rank, 0))
        }
    }

    /// The alignment at the offset that the wanted calls suggest, if it is convincing.
    fn align_by(&self, rank: &Rank, is_wanted: impl Fn(&RankCall) -> bool) -> Option<Alignment> {
        let offset = self.estimate_offset(rank, is_wanted)?;
        self.align_at(rank, offset)
    }

    /// The alignment at `offset`, if it is convincing.
    fn align_at(&self, rank: &Rank, offset: i64) -> Option<Alignment> {
        let matches = self.match_calls(rank, offset);
        let alignment = Alignment { offset, matches };
        self.is_convincing(rank, &alignment).then_some(alignment)
    }

    /// The offset on which a sample of the rank's wanted calls agrees best.
    fn estimate_offset(&self, rank: &Rank, is_wanted: impl Fn(&RankCall) -> bool) -> Option<i64> {
        let usable_calls: Vec<(&RankCall, &[JointCall])> = rank
            .calls
            .iter()
            .filter(|call| !call.description.is_one_sided && is_wanted(call))
            .map(|call| (call, self.alike(rank, call)))
            .filter(|(_, alike)| !alike.is_empty())
            .collect();

        let stride = usable_calls.len() / MAX_SAMPLED_CALLS + 1;
        let mut sample = Vec::new();
        for &(call, alike) in usable_calls.iter().step_by(stride) {
            let end = CallEnd {
                time: call.span.end,
                step: call.step,
                sequence: shared_sequence(call),
            };
            sample.push((end, alike.iter().map(|joint| self.end_of(joint))));
        }
        let tolerance = rank.calls.iter().map(end_tolerance).min()?;
        clock_offset(sample, tolerance)
    }
}

// Matching calls at a given offset.
impl Matcher<'_> {
    /// Matches the pairs whose ends are closest first. Each call and each joint call is used once.
    fn match_calls(&self, rank: &Rank, offset: i64) -> Vec<Option<usize>> {
        let mut candidates = self.candidates_by_time(rank, offset);
        candidates.extend(self.candidates_by_order(rank));
        candidates.sort_unstable();

        let mut matches = vec![None; rank.calls.len()];
        let mut taken = FxHashSet::default();
        for candidate in candidates {
            if matches[candidate.call].is_none()
                && taken.insert((candidate.key, candidate.position))
            {
                matches[candidate.call] = Some(candidate.position);
            }
        }
        matches
    }

    /// Pairs each call with the nearest alike calls whose times allow a match.
    fn candidates_by_time(&self, rank: &Rank, offset: i64) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (index, call) in rank.calls.iter().enumerate() {
            let Some((key, _, alike)) = self.by_key.get_full(&CallKey::new(rank, call)) else {
                continue;
            };
            // A root can end long before the others begin, if its message fits their buffers.
            if !synchronises(call)
                && let Some(sequence) = shared_sequence(call)
                && let Ok(position) =
                    alike.binary_search_by_key(&Some(sequence), |joint| self.end_of(joint).sequence)
            {
                candidates.push(Candidate {
                    distance: MATCHED_BY_ORDER,
                    call: index,
                    key,
                    position,
                });
            }
            let span = call.span.shifted(-offset);
            let first_later = alike.partition_point(|joint| joint.span.end < span.end);
            let first = first_later.saturating_sub(NEIGHBOURS_TO_TRY);
            let end = alike.len().min(first_later + NEIGHBOURS_TO_TRY);
            for (position, joint) in (first..).zip(&alike[first..end]) {
                let sequences_differ =
                    known_to_differ(shared_sequence(call), self.end_of(joint).sequence);
                if !sequences_differ && ran_together(call, span, joint.span) {
                    let distance = (joint.span.end - span.end).abs();
                    candidates.push(Candidate {
                        distance,
                        call: index,
                        key,
                        position,
                    });
                }
            }
        }
        candidates
    }

    /// Pairs one-sided calls by their order, where both sides have equally many. Their times prove
    /// nothing, but every rank runs them in the same order.
    fn candidates_by_order(&self, rank: &Rank) -> Vec<Candidate> {
        let mut one_sided_calls: FastIndexMap<CallKey, Vec<usize>> = FastIndexMap::default();
        for (index, call) in rank.calls.iter().enumerate() {
            if call.description.is_one_sided {
                one_sided_calls
                    .entry(CallKey::new(rank, call))
                    .or_default()
                    .push(index);
            }
        }
        let mut candidates = Vec::new();
        for (call_key, calls) in one_sided_calls {
            if let Some((key, _, alike)) = self.by_key.get_full(&call_key)
                && alike.len() == calls.len()
            {
                for (position, call) in calls.into_iter().enumerate() {
                    candidates.push(Candidate {
                        distance: MATCHED_BY_ORDER,
                        call,
                        key,
                        position,
                    });
                }
            }
        }
        candidates
    }
}

// Checking an alignment.
impl Matcher<'_> {
    /// Whether the matches show that the rank ran together with the others. Steps repeat, so other
    /// steps and other runs line up at some offset too. The larger an offset, the more it must
    /// prove.
    fn is_convincing(&self, rank: &Rank, alignment: &Alignment) -> bool {
        let offset = alignment.offset;
        let mut matched = 0;
        let mut in_other_steps = 0;
        let mut ending_together = 0;
        for (call, position) in rank.calls.iter().zip(&alignment.matches) {
            let Some(position) = *position else {
                continue;
            };
            let other = self.end_of(&self.alike(rank, call)[position]);
            matched += 1;
            if known_to_differ(call.step, other.step) {
                in_other_steps += 1;
            }
            if (call.span.end - offset - other.time).abs() <= end_tolerance(call) {
                ending_together += 1;
            }
        }

        // At least half of the calls that should have a match must have one.
        if matched == 0 || matched * 2 < self.count_expected_matches(rank, offset) {
            return false;
        }
        let enough_end_together =
            ending_together as f64 >= MIN_SHARE_ENDING_TOGETHER * matched as f64;
        if offset.abs() >= MIN_SUSPECT_OFFSET_NS && !enough_end_together {
            return false;
        }
        // An offset of over half a step that mostly pairs different steps has only shifted the rank
        // onto other steps.
        let step_count = rank.calls.chunk_by(|a, b| a.step == b.step).count() as i64;
        let half_step = rank.window.length() / step_count / 2;
        let skips_steps = in_other_steps * 2 > matched && offset.abs() > half_step;
        !skips_steps
    }

    /// How many of the rank's calls ran between the first and the last of the alike joint calls.
    fn count_expected_matches(&self, rank: &Rank, offset: i64) -> usize {
        let mut count = 0;
        for call in &rank.calls {
            let alike = self.alike(rank, call);
            if let Some(first) = alike.first()
                && let Some(last) = alike.last()
                && first
                    .span
                    .hull(last.span)
                    .overlap(call.span.shifted(-offset))
                    > 0
            {
                count += 1;
            }
        }
        count
    }
}

/// Whether no rank can finish the call before the last rank has begun it.
fn synchronises(call: &RankCall) -> bool {
    call.description.kind.is_synchronising()
}

/// The call's sequence number, if the other ranks give their sides the same one. That does not hold
/// for sends and receives.
fn shared_sequence(call: &RankCall) -> Option<u64> {
    if call.description.kind.is_point_to_point() {
        return None;
    }
    call.sequence
}

/// How far from the call's end the other sides of its collective usually end.
fn end_tolerance(call: &RankCall) -> i64 {
    if call.description.on_gpu {
        GPU_END_TOLERANCE_NS
    } else {
        HOST_END_TOLERANCE_NS
    }
}

/// Whether `call`, which ran during `span` on the job's clock, can be one collective with a call
/// that ran during `other`.
fn ran_together(call: &RankCall, span: Span, other: Span) -> bool {
    // The overlap of spans that do not meet is minus their distance.
    let overlap = span.overlap(other);
    if !synchronises(call) {
        return overlap >= -MAX_ONE_WAY_SEPARATION_NS;
    }
    if !call.description.on_gpu {
        return overlap >= -HOST_END_TOLERANCE_NS;
    }
    // On GPUs, the two sides must also end together, as judged by the longer one's duration.
    let half_duration = span.length().max(other.length()) / 2;
    let ends_together = (other.end - span.end).abs() <= half_duration.max(HOST_END_TOLERANCE_NS);
    overlap >= -MAX_GPU_SEPARATION_NS && ends_together
}
