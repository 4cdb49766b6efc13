//! Sorts ids by time. Keys are larger than the packed records themselves, so a long table is
//! sorted in rounds, each of which holds the keys of one stretch of time.

use super::{Id, Ids, Packed, Packer};
use crate::parallel::concatenated;
use rayon::prelude::*;

const ROUND_LENGTH: usize = if cfg!(test) { 8 } else { 1 << 20 };

/// One bit for each round. At worst, every round reads the whole table.
type Rounds = u16;

/// A group, and a time within it.
type Key = (u32, i64);

/// Sorts by its fields, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timed<I> {
    group: u32,
    time: i64,
    pub id: I,
}

/// The ids that have a key. `settle` reorders those with equal keys, which come in the order of their ids.
pub(crate) fn in_order<Place: Id, I: Id>(
    ids: Ids<I>,
    key: impl Fn(I) -> Option<Key> + Sync,
    settle: impl Fn(&mut [Timed<I>]) + Sync,
) -> Packed<Place, I> {
    let pieces = ids.pieces();
    let count = ids.len().div_ceil(ROUND_LENGTH).min(Rounds::BITS as usize);
    let mut sample: Vec<Key> = pieces
        .par_iter()
        .filter_map(|piece| piece.iter().find_map(&key))
        .collect();
    sample.sort_unstable();
    let limits: Vec<Key> = (1..count)
        .filter_map(|round| sample.get(round * sample.len() / count).copied())
        .collect();
    let round_of = |key: Key| limits.partition_point(|&limit| limit <= key);
    let rounds_of = |piece: &Ids<I>| match count {
        1 => 1,
        _ => piece
            .iter()
            .filter_map(&key)
            .fold(0, |rounds: Rounds, key| rounds | 1 << round_of(key)),
    };
    let rounds: Vec<Rounds> = pieces.par_iter().map(rounds_of).collect();

    let mut order = Packer::default();
    for round in 0..count {
        let own = pieces
            .iter()
            .zip(&rounds)
            .filter(|&(_, rounds)| rounds & 1 << round != 0)
            .map(|(&piece, _)| piece);
        let entry = |id: I| {
            key(id)
                .filter(|&key| round_of(key) == round)
                .map(|(group, time)| Timed { group, time, id })
        };
        let mut entries = concatenated(&own.collect::<Vec<_>>(), |piece| {
            piece.iter().filter_map(entry).collect()
        });
        entries.par_sort_unstable();
        let ties = entries.par_chunk_by_mut(|a, b| (a.group, a.time) == (b.group, b.time));
        ties.filter(|tied| tied.len() > 1).for_each(&settle);
        order.extend_all(&[entries
            .par_iter()
            .with_min_len(4096)
            .map(|entry| entry.id)
            .collect()]);
    }
    order.finish()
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
