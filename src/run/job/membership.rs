//! Which traces are ranks of one job.

use super::Rank;
use crate::diagnostic::{Code, Diagnostic};
use crate::trace::Span;
use crate::units::{joined, ranges};

/// Recordings further apart than this are not of one job. Clocks differ by far less.
const SAME_JOB_NS: i64 = 60_000_000_000;

/// What a trace says about the job that it is from.
#[derive(Clone, Copy)]
pub(crate) struct JobTraits {
    /// A digest of the id that our recorder gave the job.
    pub id: Option<u64>,
    pub world_size: Option<u64>,
    pub wall_time: Option<Span>,
}

impl JobTraits {
    /// What either leaves open is no evidence against it.
    pub fn may_share_job(self, other: Self) -> bool {
        if let (Some(own), Some(others)) = (self.id, other.id)
            && own != others
        {
            return false;
        }
        let same_world = self
            .world_size
            .zip(other.world_size)
            .is_none_or(|(a, b)| a == b);
        same_world
            && self
                .wall_time
                .zip(other.wall_time)
                .is_none_or(|(a, b)| a.overlap(b) >= -SAME_JOB_NS)
    }
}

/// The largest set of distinct ranks that were recorded together, by rank. The rest are named.
pub(super) fn one_job(mut ranks: Vec<Rank>, diagnostics: &mut Vec<Diagnostic>) -> Vec<Rank> {
    if ranks.len() < 2 {
        return ranks;
    }
    let mut leave_out = |code, left: Vec<Rank>, why: &str| {
        if !left.is_empty() {
            let more = if left.len() > 4 {
                format!(" and {} more", left.len() - 4)
            } else {
                String::new()
            };
            diagnostics.push(Diagnostic::warning(
                code,
                left.len(),
                format!(
                    "left out {}{more}: {why}",
                    joined(left.iter().take(4).map(|rank| &rank.origin.name), ", ")
                ),
            ));
        }
    };
    ranks.sort_by(|a, b| {
        (a.number.is_none(), a.number, &a.origin.name).cmp(&(
            b.number.is_none(),
            b.number,
            &b.origin.name,
        ))
    });
    let unnumbered = ranks.split_off(ranks.partition_point(|rank| rank.number.is_some()).max(1));
    leave_out(
        Code::NoRank,
        unnumbered,
        "no rank in distributedInfo, and a file's name is no evidence",
    );
    let company = |rank: &Rank| {
        let mut numbers: Vec<_> = ranks
            .iter()
            .filter(|other| rank.traits().may_share_job(other.traits()))
            .map(|other| other.number)
            .collect();
        numbers.dedup();
        (
            numbers.len(),
            ranks
                .iter()
                .filter(|other| other.window.overlap(rank.window) > 0)
                .count(),
        )
    };
    let Some(anchor) = ranks.iter().rev().max_by_key(|rank| company(rank)).cloned() else {
        return ranks;
    };
    let (mut ranks, others): (Vec<Rank>, Vec<Rank>) = ranks
        .into_iter()
        .partition(|rank| anchor.traits().may_share_job(rank.traits()));
    leave_out(
        Code::OtherJob,
        others,
        "from another job, by world size, time of recording or the recorder's id",
    );
    // An annotated copy may hold only some of its original's steps.
    ranks.sort_by_key(|rank| {
        (
            rank.number,
            rank.origin.is_annotated,
            rank.window.start.abs_diff(anchor.window.start),
        )
    });
    let mut previous = None;
    let duplicates = ranks
        .extract_if(.., |rank| {
            previous.replace(rank.number) == Some(rank.number)
        })
        .collect();
    leave_out(
        Code::DuplicateRank,
        duplicates,
        "another file has the same rank",
    );

    let present: Vec<u64> = ranks.iter().filter_map(|rank| rank.number).collect();
    if let Some(world) = anchor
        .world_size
        .filter(|&world| world > present.len() as u64)
    {
        let message = format!(
            "only ranks {} of {world} are here; a missing one may be later still, and then transfer times are \
             overstated",
            ranges(&present)
        );
        diagnostics.push(Diagnostic::note(
            Code::MissingRanks,
            world as usize - present.len(),
            message,
        ));
    }
    ranks
}
