//! The members of a process group.
//!
//! Every collective names its group's members. Most lists are evenly spaced, such as 1, 3, 5, and
//! those are kept as three numbers however many ranks they have.

use serde::{Serialize, Serializer};
use std::sync::Arc;

/// Global ranks, in the order of their ranks within the group. A list is never empty, and equal
/// lists have one form, so they can be compared and hashed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RankList(Form);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Even { first: u64, stride: u64, size: u64 },
    Uneven(Arc<[u64]>),
}

impl RankList {
    /// `size` ranks from `first`, `stride` apart. `None` if `size` is 0 or the last rank overflows.
    pub fn even(first: u64, stride: u64, size: u64) -> Option<Self> {
        size.checked_sub(1)?
            .checked_mul(stride)?
            .checked_add(first)?;
        Some(Self(Form::Even {
            first,
            stride: if size == 1 { 0 } else { stride },
            size,
        }))
    }

    /// The list of these ranks, or `None` if there are none.
    pub fn of(ranks: Vec<u64>) -> Option<Self> {
        let first = *ranks.first()?;
        let stride = ranks
            .get(1)
            .map_or(0, |second| second.saturating_sub(first));
        if let Some(even) = Self::even(first, stride, ranks.len() as u64)
            && even.iter().eq(ranks.iter().copied())
        {
            return Some(even);
        }
        Some(Self(Form::Uneven(ranks.into())))
    }

    pub fn size(&self) -> u64 {
        match &self.0 {
            Form::Even { size, .. } => *size,
            Form::Uneven(ranks) => ranks.len() as u64,
        }
    }

    /// The global rank of the member with this rank in the group.
    pub fn get(&self, member: u64) -> Option<u64> {
        match &self.0 {
            &Form::Even {
                first,
                stride,
                size,
            } => (member < size).then(|| first + member * stride),
            Form::Uneven(ranks) => ranks.get(member as usize).copied(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        (0..).map_while(|member| self.get(member))
    }
}

impl Serialize for RankList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_ranks_however_it_was_given() {
        for ranks in [
            vec![5],
            vec![1, 3, 5],
            vec![0, 1, 4],
            vec![3, 2],
            vec![0, u64::MAX, 7],
        ] {
            assert!(RankList::of(ranks.clone()).unwrap().iter().eq(ranks));
        }
        assert_eq!(RankList::of(vec![1, 3, 5]), RankList::even(1, 2, 3));
        assert_eq!(RankList::of(vec![5]), RankList::even(5, 8, 1));
        assert_eq!(
            [RankList::of(Vec::new()), RankList::even(1, u64::MAX, 2)],
            [None, None]
        );
    }
}
