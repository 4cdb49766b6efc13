//! One collective, as all the ranks that recorded it saw it.

use super::rank::{Rank, RankCall};
use crate::link::Pace;
use crate::trace::Span;

/// The calls on several ranks that were matched as one collective. A call that found no match is a
/// joint call with one member.
pub(crate) struct JointCall {
    /// The span of the first member, on the first rank's clock.
    pub span: Span,
    /// For each member, the index of its rank in the job, and its index among that rank's calls.
    pub members: Vec<(u32, u32)>,
}

impl JointCall {
    /// Each member's call, with the index of its rank. `ranks` are those of the job.
    pub fn calls<'a>(
        &'a self,
        ranks: &'a [Rank],
    ) -> impl Iterator<Item = (usize, &'a RankCall)> + Clone {
        self.members
            .iter()
            .map(|&(rank, call)| (rank as usize, &ranks[rank as usize].calls[call as usize]))
    }

    /// When each member waited for the others, with the index of its rank.
    ///
    /// The shortest call is all transfer, and every call ends with that transfer. If two ranks take
    /// 10 ms and 3 ms, the first waited for its first 7 ms, and the second did not wait.
    pub fn waits<'a>(&'a self, ranks: &'a [Rank]) -> impl Iterator<Item = (usize, Span)> {
        let durations = self.calls(ranks).map(|(_, call)| call.span.length());
        let transfer_time = durations.min().unwrap_or(0);
        self.calls(ranks).map(move |(rank, call)| {
            let wait = Span {
                start: call.span.start,
                end: call.span.end - transfer_time,
            };
            (rank, wait)
        })
    }

    /// When each member transferred data, which is the rest of its call after [`Self::waits`].
    pub fn transfers<'a>(&'a self, ranks: &'a [Rank]) -> impl Iterator<Item = (usize, Span)> {
        let calls_and_waits = self.calls(ranks).zip(self.waits(ranks));
        calls_and_waits.map(|((rank, call), (_, wait))| {
            let transfer = Span {
                start: wait.end,
                end: call.span.end,
            };
            (rank, transfer)
        })
    }

    /// Whether the call is known to have been found on every rank that took part.
    pub fn is_complete(&self, ranks: &[Rank]) -> bool {
        let mut descriptions = self.calls(ranks).map(|(_, call)| &call.description);
        let member_count = descriptions.find_map(|description| description.member_count());
        member_count.is_some_and(|count| self.members.len() as u64 >= count)
    }

    /// Whether no member is one of its process group's slow first calls.
    pub fn is_steady(&self, ranks: &[Rank]) -> bool {
        self.calls(ranks).all(|(_, call)| call.pace == Pace::Steady)
    }
}
