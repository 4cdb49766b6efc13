//! Matches calls across ranks: like with like, and only if they were under way together.

use super::align::{End, clock_offset};
use super::rank::{Rank, RankCall};
use crate::diagnostic::{Code, Diagnostic};
use crate::link::Pace;
use crate::names::CollectiveKind;
use crate::trace::{Dtype, FastIndexMap, Span};
use crate::units::ranges;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::sync::Arc;

/// How far apart the two ends of one collective usually lie. Threads on the host wake late.
const GPU_TOLERANCE_NS: i64 = 100_000;
const HOST_TOLERANCE_NS: i64 = 2_000_000;
/// How far from overlapping two sides of one call can be. A root or a sender may finish before the others begin.
const GPU_SLACK_NS: i64 = 20_000;
const ONE_WAY_SLACK_NS: i64 = 5_000_000;
/// Clocks this far apart are more likely two runs than one.
const SUSPECT_OFFSET_NS: i64 = 1_000_000_000;

fn tolerance(call: &RankCall) -> i64 {
    if call.what.on_gpu {
        GPU_TOLERANCE_NS
    } else {
        HOST_TOLERANCE_NS
    }
}

/// One collective, as the ranks that recorded it saw it.
pub(crate) struct JointCall {
    /// That of its first member, on the first rank's clock.
    pub span: Span,
    /// Indices of a rank and of its call.
    pub members: Vec<(u32, u32)>,
}

impl JointCall {
    pub fn calls<'a>(
        &'a self,
        ranks: &'a [Rank],
    ) -> impl Iterator<Item = (usize, &'a RankCall)> + Clone {
        self.members
            .iter()
            .map(|&(rank, call)| (rank as usize, &ranks[rank as usize].calls[call as usize]))
    }

    /// For each rank, how long it waited. The shortest rank's call is all transfer.
    pub fn waits<'a>(&'a self, ranks: &'a [Rank]) -> impl Iterator<Item = (usize, Span)> {
        let shortest = self
            .calls(ranks)
            .map(|(_, call)| call.span.length())
            .min()
            .unwrap_or(0);
        self.calls(ranks).map(move |(rank, call)| {
            (
                rank,
                Span {
                    end: call.span.end - shortest,
                    ..call.span
                },
            )
        })
    }

    /// On no rank is it one of a group's slow first calls.
    pub fn is_steady(&self, ranks: &[Rank]) -> bool {
        self.calls(ranks).all(|(_, call)| call.pace == Pace::Steady)
    }
}

pub(super) struct Joint {
    /// In order of time.
    pub calls: Vec<JointCall>,
    /// For each rank; `None` when nothing ties its clock to the others'.
    pub offsets: Vec<Option<i64>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: CollectiveKind,
    group_name: Option<Arc<str>>,
    group_size: Option<u64>,
    /// Two groups can share a name, but not a name and their first rank.
    first_rank: Option<u64>,
    dtype: Option<Dtype>,
    bytes: Option<u64>,
    /// The sender and the receiver.
    route: Option<(Option<u64>, Option<u64>)>,
    on_gpu: bool,
    is_one_sided: bool,
}

fn key(rank: &Rank, call: &RankCall) -> Key {
    let what = &call.what;
    let route = match what.kind {
        CollectiveKind::Send => Some((rank.number, what.peer)),
        CollectiveKind::Recv => Some((what.peer, rank.number)),
        _ => None,
    };
    Key {
        kind: if route.is_some() {
            CollectiveKind::Send
        } else {
            what.kind
        },
        group_name: what.group_name.clone(),
        group_size: what.group_size.filter(|_| route.is_none()),
        first_rank: what.group_ranks.as_ref().and_then(|ranks| ranks.get(0)),
        dtype: what.dtype,
        // The sizes of an uneven all-to-all differ from rank to rank.
        bytes: what
            .bytes()
            .filter(|_| what.kind != CollectiveKind::AllToAll),
        route,
        on_gpu: what.on_gpu,
        is_one_sided: what.is_one_sided,
    }
}

struct Joiner<'a> {
    ranks: &'a [Rank],
    /// In order of their ends.
    by_key: FastIndexMap<Key, Vec<JointCall>>,
}

impl Joiner<'_> {
    fn end_of(&self, joint: &JointCall) -> End {
        let first = joint.calls(self.ranks).next().map(|(_, call)| call);
        End {
            time: joint.span.end,
            step: first.and_then(|call| call.step),
            sequence: first.and_then(|call| call.sequence),
        }
    }

    /// By the wanted ones of its calls.
    fn offset_of(&self, rank: &Rank, is_wanted: impl Fn(&RankCall) -> bool) -> Option<i64> {
        /// Steps repeat, so more calls than this add little.
        const MAX_CALLS: usize = 256;
        let two_sided = rank
            .calls
            .iter()
            .filter(|call| !call.what.is_one_sided && is_wanted(call));
        let calls: Vec<(&RankCall, &[JointCall])> = two_sided
            .filter_map(|call| Some((call, &self.by_key.get(&key(rank, call))?[..])))
            .collect();
        let sample = calls
            .iter()
            .step_by(calls.len() / MAX_CALLS + 1)
            .map(|&(call, like)| {
                let sequence = call
                    .sequence
                    .filter(|_| !call.what.kind.is_point_to_point());
                (
                    End {
                        time: call.span.end,
                        step: call.step,
                        sequence,
                    },
                    like.iter().map(|joint| self.end_of(joint)),
                )
            });
        clock_offset(sample.collect(), rank.calls.iter().map(tolerance).min()?)
    }

    /// For each of a rank's calls, its place among the calls with its key, if it is one of them.
    fn matches(&self, rank: &Rank, offset: i64) -> Vec<Option<usize>> {
        // How far apart their ends are, the call, and the key and place of the joint one.
        let mut pairs: Vec<(i64, usize, (usize, usize))> = Vec::new();
        let mut one_sided: FastIndexMap<Key, Vec<usize>> = FastIndexMap::default();
        for (index, call) in rank
            .calls
            .iter()
            .enumerate()
            .filter(|(_, call)| call.what.is_one_sided)
        {
            one_sided.entry(key(rank, call)).or_default().push(index);
        }
        // Their times prove nothing, but every rank runs them in the same order.
        for (key, calls) in &one_sided {
            if let Some((key_index, ..)) = self
                .by_key
                .get_full(key)
                .filter(|(.., like)| like.len() == calls.len())
            {
                pairs.extend(
                    calls
                        .iter()
                        .enumerate()
                        .map(|(place, &index)| (-1, index, (key_index, place))),
                );
            }
        }
        for (index, call) in rank.calls.iter().enumerate() {
            let Some((key_index, _, like)) = self.by_key.get_full(&key(rank, call)) else {
                continue;
            };
            let span = call.span.shifted(-offset);
            let nearest = like.partition_point(|joint| joint.span.end < span.end);
            for (place, joint) in like
                .iter()
                .enumerate()
                .take(nearest + 2)
                .skip(nearest.saturating_sub(2))
            {
                let other = joint.span;
                let kind = call.what.kind;
                let apart = (other.end - span.end).abs();
                let slack = match (kind.is_synchronising(), call.what.on_gpu) {
                    (true, true) => GPU_SLACK_NS,
                    (true, false) => HOST_TOLERANCE_NS,
                    (false, _) => ONE_WAY_SLACK_NS,
                };
                let ends_together = !call.what.on_gpu
                    || !kind.is_synchronising()
                    || apart <= (span.length().max(other.length()) / 2).max(HOST_TOLERANCE_NS);
                let same_sequence = kind.is_point_to_point()
                    || call
                        .sequence
                        .zip(self.end_of(joint).sequence)
                        .is_none_or(|(a, b)| a == b);
                if span.overlap(other) >= -slack && ends_together && same_sequence {
                    pairs.push((apart, index, (key_index, place)));
                }
            }
        }
        pairs.sort_unstable();
        let mut matches = vec![None; rank.calls.len()];
        let mut taken = FxHashSet::default();
        for (_, index, joint) in pairs {
            if matches[index].is_none() && taken.insert(joint) {
                matches[index] = Some(joint.1);
            }
        }
        matches
    }

    /// Whether most of the calls that should have a match do. Steps repeat, so other steps and other
    /// runs line up at some offset too; the larger it is, the more it has to prove.
    fn lines_up(&self, rank: &Rank, offset: i64, matches: &[Option<usize>]) -> bool {
        let like = |call| {
            self.by_key
                .get(&key(rank, call))
                .map_or(&[][..], Vec::as_slice)
        };
        let expected = rank.calls.iter().filter(|call| {
            let recorded = like(call)
                .first()
                .zip(like(call).last())
                .map(|(first, last)| first.span.hull(last.span));
            recorded.is_some_and(|recorded| recorded.overlap(call.span.shifted(-offset)) > 0)
        });
        let pairs: Vec<(&RankCall, End)> = rank
            .calls
            .iter()
            .zip(matches)
            .filter_map(|(call, &place)| Some((call, self.end_of(&like(call)[place?]))))
            .collect();
        let in_other_steps = pairs
            .iter()
            .filter(|(call, other)| call.step.zip(other.step).is_some_and(|(a, b)| a != b))
            .count();
        let steps = rank.calls.chunk_by(|a, b| a.step == b.step).count() as i64;
        let skips_steps =
            in_other_steps * 2 > pairs.len() && offset.abs() > rank.window.length() / steps / 2;
        let is_close = |(call, other): &&(&RankCall, End)| {
            (call.span.end - offset - other.time).abs() <= tolerance(call)
        };
        let is_proven = offset.abs() < SUSPECT_OFFSET_NS
            || pairs.iter().filter(is_close).count() * 4 >= pairs.len() * 3;
        !pairs.is_empty() && pairs.len() * 2 >= expected.count() && is_proven && !skips_steps
    }

    /// The offset at which it lines up, and its matches there.
    fn aligned(&self, rank: &Rank) -> Option<(i64, Vec<Option<usize>>)> {
        let attempt = |offset: i64| {
            Some((offset, self.matches(rank, offset)))
                .filter(|(offset, matches)| self.lines_up(rank, *offset, matches))
        };
        // Only synchronising calls are sure to end together. The others' steady lag would pass for an offset.
        let synchronises = |call: &RankCall| call.what.kind.is_synchronising();
        let can_synchronise = rank
            .calls
            .iter()
            .any(|call| synchronises(call) && self.by_key.contains_key(&key(rank, call)));
        let by_any_calls = || self.offset_of(rank, |_| true).and_then(attempt);
        match can_synchronise {
            true => self
                .offset_of(rank, synchronises)
                .and_then(attempt)
                .or_else(|| attempt(0))
                .or_else(by_any_calls),
            false => by_any_calls().or_else(|| attempt(0)),
        }
    }

    fn add(&mut self, index: usize, offset: i64, matches: &[Option<usize>]) {
        let rank = &self.ranks[index];
        let mut grown = FxHashSet::default();
        for (position, call) in rank.calls.iter().enumerate() {
            let like = self.by_key.entry(key(rank, call));
            let member = (index as u32, position as u32);
            match matches.get(position).copied().flatten() {
                Some(place) => like.or_default()[place].members.push(member),
                None => {
                    grown.insert(like.index());
                    like.or_default().push(JointCall {
                        span: call.span.shifted(-offset),
                        members: vec![member],
                    });
                }
            }
        }
        grown
            .into_iter()
            .for_each(|key| self.by_key[key].sort_by_key(|joint| joint.span.end));
    }
}

pub(super) fn join(ranks: &[Rank], diagnostics: &mut Vec<Diagnostic>) -> Joint {
    let mut joiner = Joiner {
        ranks,
        by_key: FastIndexMap::default(),
    };
    let mut offsets = vec![None; ranks.len()];
    let mut strangers = Vec::new();
    let mut with_calls = (0..ranks.len()).filter(|&index| !ranks[index].calls.is_empty());
    if let Some(first) = with_calls.next() {
        joiner.add(first, 0, &[]);
        offsets[first] = Some(0);
    }
    let keys_of = |index: usize| {
        ranks[index]
            .calls
            .iter()
            .map(|call| key(&ranks[index], call))
            .collect()
    };
    let mut waiting: VecDeque<(usize, FxHashSet<Key>)> =
        with_calls.map(|index| (index, keys_of(index))).collect();
    while !waiting.is_empty() {
        // Ranks that share no group with those joined so far wait for one that links them.
        let linked = waiting
            .iter()
            .position(|(_, keys)| keys.iter().any(|key| joiner.by_key.contains_key(key)));
        let Some((index, _)) = waiting.remove(linked.unwrap_or(0)) else {
            break;
        };
        let rank = &ranks[index];
        match joiner.aligned(rank) {
            Some((offset, matches)) => {
                joiner.add(index, offset, &matches);
                offsets[index] = Some(offset);
            }
            None => {
                joiner.add(index, 0, &[]);
                strangers.extend(rank.number);
            }
        }
    }
    if !strangers.is_empty() {
        strangers.sort_unstable();
        let message = format!(
            "the collectives of rank {} do not line up with the others', so they are not matched; is it the same \
             job and steps?",
            ranges(&strangers)
        );
        diagnostics.push(Diagnostic::warning(
            Code::UnmatchedRank,
            strangers.len(),
            message,
        ));
    }
    let is_suspect = |(rank, offset): &(&Rank, &Option<i64>)| {
        rank.has_wall_time && offset.is_some_and(|offset| offset.abs() >= SUSPECT_OFFSET_NS)
    };
    let suspects: Vec<u64> = ranks
        .iter()
        .zip(&offsets)
        .filter(is_suspect)
        .filter_map(|(rank, _)| rank.number)
        .collect();
    if !suspects.is_empty() {
        let message = format!(
            "rank {} lines up only if its clock is over a second off; check that it is from the same run",
            ranges(&suspects)
        );
        diagnostics.push(Diagnostic::warning(
            Code::ClockOffset,
            suspects.len(),
            message,
        ));
    }
    let mut calls: Vec<JointCall> = Vec::new();
    let mut partial = 0;
    for like in joiner.by_key.into_values() {
        let most = like
            .iter()
            .map(|joint| joint.members.len())
            .max()
            .unwrap_or(0);
        partial += like
            .iter()
            .filter(|joint| joint.members.len() < most)
            .count();
        calls.extend(like);
    }
    if partial > 0 {
        let message = format!(
            "{partial} calls are missing on some ranks, which began or stopped recording at another step or lost a \
             kernel; see ranks_seen"
        );
        diagnostics.push(Diagnostic::note(Code::PartlyMatched, partial, message));
    }
    calls.sort_by_key(|joint| (joint.span, joint.members[0]));
    Joint { calls, offsets }
}
