//! How many query-key pairs an attention call computes.
//!
//! Fused kernels skip the pairs that a causal mask or a sliding window hides, so only the visible
//! pairs are counted. With 3 queries (rows) and 5 keys (columns):
//!
//! ```text
//! causal, top left    causal, bottom right    bottom right, left = 1
//! x . . . .           x x x . .               . x x . .
//! x x . . .           x x x x .               . . x x .
//! x x x . .           x x x x x               . . . x x
//! 6 pairs             12 pairs                6 pairs
//! ```

use super::Count;

/// Longer sequences count as an overflow. The limit keeps the arithmetic within 128 bits.
const MAX_LENGTH: u64 = 1 << 40;

/// Which keys a query sees, counted from the one on its diagonal.
#[derive(Clone, Copy)]
pub(super) struct Visibility {
    /// How many keys before the diagonal are visible. `None` means all of them.
    pub left: Option<u64>,
    /// How many keys after the diagonal are visible: 0 for a causal mask, `None` for all.
    pub right: Option<u64>,
    /// Whether the diagonal ends at the last key, rather than starting at the first.
    pub bottom_right: bool,
}

impl Visibility {
    /// The visible pairs of one sequence and one head.
    pub fn pairs(self, queries: u64, keys: u64) -> Count {
        if queries.max(keys) > MAX_LENGTH {
            return u64::MAX.into();
        }
        let queries = i128::from(queries);
        let keys = i128::from(keys);
        let diagonal = if self.bottom_right { keys - queries } else { 0 };
        let up_to_right_edge = match self.right {
            Some(right) => pairs_up_to(diagonal + i128::from(right), queries, keys),
            None => queries * keys,
        };
        let before_left_edge = match self.left {
            Some(left) => pairs_up_to(diagonal - i128::from(left) - 1, queries, keys),
            None => 0,
        };
        u64::try_from(up_to_right_edge - before_left_edge)
            .unwrap_or(u64::MAX)
            .into()
    }
}

/// The number of pairs with `key <= query + offset`.
fn pairs_up_to(offset: i128, queries: i128, keys: i128) -> i128 {
    capped_triangle(queries + offset, keys) - capped_triangle(offset, keys)
}

/// The sum of `min(x, cap)` for `x` from 1 to `n`.
fn capped_triangle(n: i128, cap: i128) -> i128 {
    let rising = n.clamp(0, cap);
    rising * (rising + 1) / 2 + (n.max(0) - rising) * cap
}

/// The visible pairs of sequences that are packed into one dim, and whether that count is exact.
///
/// The trace gives only the total and the longest length, of the queries and of the keys. The
/// least work that fits is one sequence of the longest length and the rest equal. The count is
/// exact if the shapes allow no other split.
pub(super) fn packed_pairs(
    sees: Visibility,
    sequences: u64,
    [queries, keys]: [u64; 2],
    [longest_q, longest_k]: [Option<u64>; 2],
) -> (Count, bool) {
    let first_q = longest_length(longest_q, queries, sequences);
    let first_k = longest_length(longest_k, keys, sequences);
    let others = sequences - 1;
    if others == 0 {
        return (sees.pairs(queries, keys), true);
    }
    let rest_q = queries - first_q;
    let rest_k = keys - first_k;
    let each_q = rest_q / others;
    let each_k = rest_k / others;
    // Where the rest does not divide evenly, some sequences are one token longer.
    let longer = rest_q % others;
    let extra_key = u64::from(rest_k % others >= longer);
    let pairs = sees.pairs(first_q, first_k)
        + sees.pairs(each_q + 1, each_k.saturating_add(extra_key)) * longer
        + sees.pairs(each_q, each_k) * (others - longer);
    let are_all_longest = longest_q.and_then(|length| length.checked_mul(sequences))
        == Some(queries)
        && longest_k.and_then(|length| length.checked_mul(sequences)) == Some(keys);
    (pairs, are_all_longest)
}

/// The length of the longest sequence, which lies between the mean and the total.
fn longest_length(recorded: Option<u64>, total: u64, sequences: u64) -> u64 {
    recorded
        .unwrap_or(0)
        .clamp(total.div_ceil(sequences), total)
}

#[cfg(test)]
mod tests {
    use super::Visibility;

    #[test]
    fn pairs_match_a_count_of_the_mask() {
        let sides = [None, Some(0), Some(2), Some(50)];
        for (queries, keys) in [(1, 9), (7, 7), (4, 9), (9, 4), (0, 3)] {
            for (left, right, bottom_right) in sides.into_iter().flat_map(|left| {
                sides
                    .into_iter()
                    .flat_map(move |right| [(left, right, false), (left, right, true)])
            }) {
                let shift = if bottom_right { keys - queries } else { 0 };
                let sees = |query: i64, key: i64| {
                    left.is_none_or(|left| key >= query + shift - left as i64)
                        && right.is_none_or(|right| key <= query + shift + right as i64)
                };
                let counted = (0..queries)
                    .map(|query| (0..keys).filter(|&key| sees(query, key)).count() as u64)
                    .sum::<u64>();
                assert_eq!(
                    Visibility {
                        left,
                        right,
                        bottom_right
                    }
                    .pairs(queries as u64, keys as u64),
                    counted.into()
                );
            }
        }
    }
}
