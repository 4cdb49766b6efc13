//! Sorts ids by time, without holding a key for every record at once.
//!
//! Keys are larger than the packed records themselves. So a long table is sorted in rounds, each
//! of which takes the keys between two limits. With limits at the times 100 and 200, the first
//! round sorts the events before 100, the second those before 200, and the third the rest. Events
//! come roughly in order, so a round can skip most pieces of the table.

use super::{Id, Ids, Packed, Packer};
use crate::parallel::{concatenated, mapped};
use rayon::prelude::*;

/// About how many keys a round holds, until the rounds run out. Unit tests use short rounds.
const ROUND_LENGTH: usize = if cfg!(test) { 8 } else { 1 << 20 };

/// A set of rounds, with one bit for each. At worst every round reads the whole table, so there are
/// few.
type Rounds = u16;

/// A group, and a time within it.
type Key = (u32, i64);

/// An id with its key. It sorts by group, then by time, then by id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timed<I> {
    group: u32,
    time: i64,
    pub id: I,
}

/// The ids that have a key, sorted by it. `settle` reorders each run of equal keys, which it gets
/// in the order of their ids. `Position` is the id type of the sorted table.
pub(crate) fn in_order<Position: Id, I: Id>(
    ids: Ids<I>,
    key: impl Fn(I) -> Option<Key> + Sync,
    settle: impl Fn(&mut [Timed<I>]) + Sync,
) -> Packed<Position, I> {
    let pieces = ids.pieces();
    let round_count = ids.len().div_ceil(ROUND_LENGTH).min(Rounds::BITS as usize);
    let limits = RoundLimits::sampled(&pieces, &key, round_count);
    let rounds_by_piece: Vec<Rounds> = if round_count == 1 {
        vec![1; pieces.len()]
    } else {
        mapped(&pieces, &|piece| {
            limits.rounds_of(piece.iter().filter_map(&key))
        })
    };

    let mut order = Packer::default();
    for round in 0..round_count {
        let pieces_in_round: Vec<Ids<I>> = pieces
            .iter()
            .zip(&rounds_by_piece)
            .filter(|&(_, rounds)| rounds & (1 << round) != 0)
            .map(|(&piece, _)| piece)
            .collect();
        let mut entries = concatenated(&pieces_in_round, |piece| {
            let mut entries = Vec::new();
            for id in piece.iter() {
                if let Some((group, time)) = key(id)
                    && limits.round_of((group, time)) == round
                {
                    entries.push(Timed { group, time, id });
                }
            }
            entries
        });
        entries.par_sort_unstable();
        settle_ties(&mut entries, &settle);
        let sorted_ids = entries.iter().map(|entry| entry.id);
        order.extend_all(&[sorted_ids.collect()]);
    }
    order.finish()
}

fn settle_ties<I: Id>(entries: &mut [Timed<I>], settle: &(dyn Fn(&mut [Timed<I>]) + Sync)) {
    let ties = entries.par_chunk_by_mut(|a, b| (a.group, a.time) == (b.group, b.time));
    ties.filter(|tied| tied.len() > 1).for_each(settle);
}

/// The keys at which the second and each later round begin.
struct RoundLimits(Vec<Key>);

impl RoundLimits {
    /// Limits that make the rounds about equally long, judged by the first key of each piece.
    fn sampled<I: Id>(
        pieces: &[Ids<I>],
        key: &(impl Fn(I) -> Option<Key> + Sync),
        round_count: usize,
    ) -> Self {
        let mut sample: Vec<Key> = pieces
            .iter()
            .filter_map(|piece| piece.iter().find_map(key))
            .collect();
        sample.sort_unstable();
        let limits = (1..round_count)
            .filter_map(|round| sample.get(round * sample.len() / round_count).copied());
        Self(limits.collect())
    }

    #[inline]
    fn round_of(&self, key: Key) -> usize {
        self.0.partition_point(|&limit| limit <= key)
    }

    /// The rounds in which any of `keys` falls.
    fn rounds_of(&self, keys: impl Iterator<Item = Key>) -> Rounds {
        keys.fold(0, |rounds, key| rounds | (1 << self.round_of(key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::cmp::Reverse;

    proptest! {
            #![proptest_config(crate::seeded(100))]

            #[test]
            fn rounds_agree_with_one_sort(keys in prop::collection::vec(prop::option::of((0_u32..2, -9_i64..9)), 0..200)) {
                let ids = Ids::below(keys.len());
    let key = |id: u32| keys[id.index()];
                let mut want: Vec<u32> = ids.iter().filter(|&id| key(id).is_some()).collect();
                want.sort_by_key(|&id| (key(id), Reverse(id)));
                prop_assert_eq!(in_order::<u32, _>(ids, key, <[_]>::reverse).iter().collect::<Vec<_>>(), want);
            }
        }
}
