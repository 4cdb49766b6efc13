//! Joins the ranks of a job one after another, and reports what did not fit.
//!
//! The first rank with collectives sets the job's clock. Each further rank is lined up with all the
//! ranks joined so far, so two ranks need not share a process group. In a pipeline 0 → 2 → 1, rank
//! 1 has no call like any of rank 0's. It is put off until rank 2 is joined, which links the two.

use super::call_key::CallKey;
use super::joint_call::JointCall;
use super::matcher::{MIN_SUSPECT_OFFSET_NS, Matcher};
use super::rank::Rank;
use crate::diagnostic::{Code, Diagnostic};
use crate::units::ranges;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// The result of joining a job's ranks.
pub(super) struct Joined {
    /// The collectives of all ranks, in order of time.
    pub calls: Vec<JointCall>,
    /// The offset of each rank's clock, or `None` if nothing ties that clock to the others.
    pub offsets: Vec<Option<i64>>,
}

/// A rank that has yet to be joined.
struct PendingRank {
    index: usize,
    keys: FxHashSet<CallKey>,
}

/// Matches the collectives of all `ranks`, and adds any warnings to `diagnostics`.
pub(super) fn join(ranks: &[Rank], diagnostics: &mut Vec<Diagnostic>) -> Joined {
    let mut matcher = Matcher::new(ranks);
    let mut offsets = vec![None; ranks.len()];
    let mut unmatched_ranks = Vec::new();

    let mut pending = ranks_with_calls(ranks);
    if let Some(first) = pending.pop_front() {
        matcher.add_unmatched(first.index);
        offsets[first.index] = Some(0);
    }
    while let Some(index) = take_next(&mut pending, &matcher) {
        offsets[index] = matcher.line_up_and_add(index);
        if offsets[index].is_none()
            && let Some(number) = ranks[index].number
        {
            unmatched_ranks.push(number);
        }
    }

    let mut calls = Vec::new();
    let mut incomplete_count = 0;
    for alike in matcher.into_alike_calls() {
        incomplete_count += count_incomplete(&alike);
        calls.extend(alike);
    }
    calls.sort_by_key(|joint| (joint.span, joint.members[0]));

    warn_of_unmatched_ranks(unmatched_ranks, diagnostics);
    warn_of_suspect_offsets(ranks, &offsets, diagnostics);
    note_incomplete_calls(incomplete_count, diagnostics);
    Joined { calls, offsets }
}

fn ranks_with_calls(ranks: &[Rank]) -> VecDeque<PendingRank> {
    let mut pending = VecDeque::new();
    for (index, rank) in ranks.iter().enumerate() {
        if !rank.calls.is_empty() {
            let keys = rank
                .calls
                .iter()
                .map(|call| CallKey::new(rank, call))
                .collect();
            pending.push_back(PendingRank { index, keys });
        }
    }
    pending
}

/// Takes the first rank that has a call like one of those joined so far, or else simply the first.
fn take_next(pending: &mut VecDeque<PendingRank>, matcher: &Matcher) -> Option<usize> {
    let linked = pending
        .iter()
        .position(|rank| rank.keys.iter().any(|key| matcher.has_key(key)));
    let rank = pending.remove(linked.unwrap_or(0))?;
    Some(rank.index)
}

/// How many of the calls with one key have fewer members than the most that any of them has.
fn count_incomplete(alike: &[JointCall]) -> usize {
    let member_counts = alike.iter().map(|joint| joint.members.len());
    let full_count = member_counts.clone().max().unwrap_or(0);
    member_counts.filter(|&count| count < full_count).count()
}

fn warn_of_unmatched_ranks(mut numbers: Vec<u64>, diagnostics: &mut Vec<Diagnostic>) {
    if numbers.is_empty() {
        return;
    }
    numbers.sort_unstable();
    let message = format!(
        "the collectives of rank {} do not line up with the others', so they are not matched; is \
         it the same job and steps?",
        ranges(&numbers)
    );
    diagnostics.push(Diagnostic::warning(
        Code::UnmatchedRank,
        numbers.len(),
        message,
    ));
}

fn warn_of_suspect_offsets(
    ranks: &[Rank],
    offsets: &[Option<i64>],
    diagnostics: &mut Vec<Diagnostic>,
) {
    let mut numbers = Vec::new();
    for (rank, offset) in ranks.iter().zip(offsets) {
        // A trace without wall time counts from any moment, so its offset proves nothing.
        if rank.has_wall_time
            && offset.is_some_and(|offset| offset.abs() >= MIN_SUSPECT_OFFSET_NS)
            && let Some(number) = rank.number
        {
            numbers.push(number);
        }
    }
    if numbers.is_empty() {
        return;
    }
    let message = format!(
        "rank {} lines up only if its clock is over a second off; check that it is from the same run",
        ranges(&numbers)
    );
    diagnostics.push(Diagnostic::warning(
        Code::ClockOffset,
        numbers.len(),
        message,
    ));
}

fn note_incomplete_calls(count: usize, diagnostics: &mut Vec<Diagnostic>) {
    if count == 0 {
        return;
    }
    let message = format!(
        "{count} calls are missing on some ranks, which began or stopped recording at another step \
         or lost a kernel; see ranks_seen"
    );
    diagnostics.push(Diagnostic::note(Code::PartlyMatched, count, message));
}
