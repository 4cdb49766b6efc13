//! Numbers the ranks of a job whose files do not say which ranks they are.
//!
//! An export of Nsight Systems names its ranks only in NCCL's payloads. Without those, several
//! exports are one job if they all communicate, and were all being recorded at some moment. Their
//! processes are then numbered in the order of the files' names.

use super::file::File;
use super::member::Member;
use crate::run::job::Rank;
use crate::trace::Span;

/// The processes of one file, which communicate but have no known ranks.
#[derive(Clone, Copy)]
pub(super) struct Unnumbered {
    processes: u64,
    wall_time: Span,
}

impl Unnumbered {
    /// `first` is the first of the file's ranks.
    pub fn of(file: &File, first: &Rank) -> Option<Self> {
        let lacks_ranks = file
            .runs
            .iter()
            .all(|run| run.trace.metadata.is_rank_assumed);
        (lacks_ranks && first.has_wall_time && !first.calls.is_empty()).then_some(Self {
            processes: file.runs.len() as u64,
            wall_time: first.window,
        })
    }
}

/// Gives each such member its first rank. Returns whether it did, so that they must be read again.
pub(super) fn number_ranks(members: &mut [Member]) -> bool {
    let mut files: Vec<(Unnumbered, &mut Member)> = Vec::new();
    for member in members {
        if let Some(unnumbered) = member.unnumbered
            && member.first_rank.is_none()
        {
            files.push((unnumbered, member));
        }
    }
    let last_start = files.iter().map(|(file, _)| file.wall_time.start).max();
    let first_end = files.iter().map(|(file, _)| file.wall_time.end).min();
    if files.len() < 2 || last_start >= first_end {
        return false;
    }
    // Shorter names come first, so that `rank10` follows `rank9`.
    files.sort_by_cached_key(|(_, member)| {
        (member.source.name().len(), member.source.name().to_owned())
    });
    let mut next_rank = 0;
    for (file, member) in files {
        member.first_rank = Some(next_rank);
        member.kept = None;
        next_rank += file.processes;
    }
    true
}
