//! How many query-key pairs an attention call computes.

use super::Count;

/// Which keys a query sees, counted from the one on its diagonal.
#[derive(Clone, Copy)]
pub(super) struct Visibility {
    pub left: Option<u64>,
    pub right: Option<u64>,
    pub bottom_right: bool,
}

impl Visibility {
    pub fn pairs(self, queries: u64, keys: u64) -> Count {
        if queries.max(keys) > 1 << 40 {
            return u64::MAX.into();
        }
        let queries = i128::from(queries);
        let keys = i128::from(keys);
        // The sum of min(x, keys) over x = 1..=n.
        let ramp = |n: i128| {
            let rising = n.clamp(0, keys);
            rising * (rising + 1) / 2 + (n.max(0) - rising) * keys
        };
        // The pairs with key <= query + diagonal.
        let up_to = |diagonal: i128| ramp(queries + diagonal) - ramp(diagonal);
        let shift = if self.bottom_right { keys - queries } else { 0 };
        let seen = self
            .right
            .map_or(queries * keys, |right| up_to(shift + i128::from(right)));
        let passed = self
            .left
            .map_or(0, |left| up_to(shift - i128::from(left) - 1));
        u64::try_from(seen - passed).unwrap_or(u64::MAX).into()
    }
}

/// The least work that fits packed sequences: one of the greatest length and the rest equal.
/// Also says whether the shapes allow no other split.
pub(super) fn packed_pairs(
    sees: Visibility,
    sequences: u64,
    [queries, keys]: [u64; 2],
    longest: [Option<u64>; 2],
) -> (Count, bool) {
    let first = |total: u64, longest: Option<u64>| {
        longest.unwrap_or(0).clamp(total.div_ceil(sequences), total)
    };
    let first_q = first(queries, longest[0]);
    let first_k = first(keys, longest[1]);
    let others = sequences - 1;
    if others == 0 {
        return (sees.pairs(queries, keys), true);
    }
    let rest_q = queries - first_q;
    let rest_k = keys - first_k;
    let longer = rest_q % others;
    let extra_key = u64::from(rest_k % others >= rest_q % others);
    let pairs = sees.pairs(first_q, first_k)
        + sees.pairs(
            rest_q / others + 1,
            (rest_k / others).saturating_add(extra_key),
        ) * longer
        + sees.pairs(rest_q / others, rest_k / others) * (others - longer);
    (
        pairs,
        longest[0].and_then(|length| length.checked_mul(sequences)) == Some(queries)
            && longest[1].and_then(|length| length.checked_mul(sequences)) == Some(keys),
    )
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
