//! The members of a process group. Every collective names them, so the usual, even lists cost the same at any size.

use serde::{Serialize, Serializer};
use std::sync::Arc;

/// Never empty, and equal lists have one form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RankList(Form);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Even { first: u64, stride: u64, size: u64 },
    Uneven(Arc<[u64]>),
}

impl RankList {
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

    pub fn of(ranks: Vec<u64>) -> Option<Self> {
        let stride = ranks
            .get(1)
            .map_or(0, |second| second.saturating_sub(ranks[0]));
        let even = Self::even(*ranks.first()?, stride, ranks.len() as u64);
        even.filter(|even| even.iter().eq(ranks.iter().copied()))
            .or_else(|| Some(Self(Form::Uneven(ranks.into()))))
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
