//! Picks the traces that are ranks of one job.
//!
//! A folder can hold more than one job: an earlier run, a second recording of some rank, or an
//! annotated copy. The trace that has the most other ranks for company is the *anchor*. The job is
//! the traces that may share a job with the anchor, with one trace for each rank. Every trace that
//! is left out is named in a warning.
//!
//! For example, a folder has ranks 0 to 3 from noon, and ranks 0 and 1 from an hour earlier. A
//! trace from noon has four ranks for company and an earlier one has two, so the earlier two are
//! left out.

use super::rank::Rank;
use crate::diagnostic::{Code, Diagnostic};
use crate::trace::Span;
use crate::units::{joined, ranges};

/// Recordings further apart than this are not of one job. Clocks differ by far less.
const MAX_RECORDING_DISTANCE_NS: i64 = 60_000_000_000;
/// A warning names at most this many of the traces that were left out, and counts the rest.
const MAX_NAMED_TRACES: usize = 4;
/// Missing ranks are counted and not named, if they lie in more gaps than this.
const MAX_NAMED_GAPS: usize = 4;

/// What a trace says about the job that it is from.
#[derive(Clone, Copy)]
pub(crate) struct JobTraits {
    /// A digest of the id that our recorder gave the job.
    pub id: Option<u64>,
    pub world_size: Option<u64>,
    /// When the trace was recorded, in nanoseconds since 1970.
    pub wall_time: Option<Span>,
}

impl JobTraits {
    fn of(rank: &Rank) -> Self {
        Self {
            id: rank.job_id,
            world_size: rank.world_size,
            wall_time: rank.has_wall_time.then_some(rank.window),
        }
    }

    /// Whether two traces may be from one job. What either leaves unknown is no evidence against
    /// it.
    pub fn may_share_job(self, other: Self) -> bool {
        if let (Some(a), Some(b)) = (self.id, other.id)
            && a != b
        {
            return false;
        }
        if let (Some(a), Some(b)) = (self.world_size, other.world_size)
            && a != b
        {
            return false;
        }
        match (self.wall_time, other.wall_time) {
            // The overlap of spans that do not meet is minus their distance.
            (Some(a), Some(b)) => a.overlap(b) >= -MAX_RECORDING_DISTANCE_NS,
            _ => true,
        }
    }
}

/// The largest set of distinct ranks that were recorded together, in order of their numbers. The
/// other traces are named in `diagnostics`.
pub(super) fn ranks_of_one_job(
    mut ranks: Vec<Rank>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Rank> {
    if ranks.len() < 2 {
        return ranks;
    }
    ranks.sort_by(|a, b| order_of(a).cmp(&order_of(b)));

    // If no trace has a number, the first one is kept.
    let numbered_count = ranks.partition_point(|rank| rank.number.is_some());
    let unnumbered = ranks.split_off(numbered_count.max(1));
    let reason = "it does not say which rank it is, and a file's name is no evidence";
    warn_of_left_out(&unnumbered, Code::NoRank, reason, diagnostics);

    // Searching backwards makes the first trace win a tie.
    let Some(anchor) = ranks
        .iter()
        .rev()
        .max_by_key(|rank| Company::of(rank, &ranks))
    else {
        return ranks;
    };
    let anchor_traits = JobTraits::of(anchor);
    let anchor_start = anchor.window.start;

    let of_other_jobs: Vec<Rank> = ranks
        .extract_if(.., |rank| !anchor_traits.may_share_job(JobTraits::of(rank)))
        .collect();
    let reason = "from another job, by world size, time of recording or the recorder's id";
    warn_of_left_out(&of_other_jobs, Code::OtherJob, reason, diagnostics);

    let duplicates = take_duplicates(&mut ranks, anchor_start);
    let reason = "another file has the same rank";
    warn_of_left_out(&duplicates, Code::DuplicateRank, reason, diagnostics);

    if let Some(world_size) = anchor_traits.world_size {
        note_missing_ranks(&ranks, world_size, diagnostics);
    }
    ranks
}

/// Traces sort by their number and then by their name, and those without a number go last.
fn order_of(rank: &Rank) -> impl Ord {
    (rank.number.is_none(), rank.number, &rank.origin.name)
}

/// How well a trace would do as the anchor. The first field decides, and the second breaks ties.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Company {
    /// How many distinct ranks may share a job with the trace, counting its own.
    distinct_ranks: usize,
    /// How many traces overlap it in time.
    overlapping_traces: usize,
}

impl Company {
    /// `candidates` must be sorted by their numbers.
    fn of(rank: &Rank, candidates: &[Rank]) -> Self {
        let traits = JobTraits::of(rank);
        let mut numbers: Vec<Option<u64>> = candidates
            .iter()
            .filter(|other| traits.may_share_job(JobTraits::of(other)))
            .map(|other| other.number)
            .collect();
        numbers.dedup();
        let overlapping = candidates
            .iter()
            .filter(|other| other.window.overlap(rank.window) > 0);
        Self {
            distinct_ranks: numbers.len(),
            overlapping_traces: overlapping.count(),
        }
    }
}

/// Keeps one trace for each rank, and returns the others.
///
/// An original is preferred to an annotated copy, which may hold only some of the steps. After
/// that, the trace that starts nearest to the anchor is preferred.
fn take_duplicates(ranks: &mut Vec<Rank>, anchor_start: i64) -> Vec<Rank> {
    ranks.sort_by_key(|rank| {
        let distance = rank.window.start.abs_diff(anchor_start);
        (rank.number, rank.origin.is_annotated, distance)
    });
    let mut duplicates = Vec::new();
    for rank in std::mem::take(ranks) {
        if ranks.last().is_some_and(|kept| kept.number == rank.number) {
            duplicates.push(rank);
        } else {
            ranks.push(rank);
        }
    }
    duplicates
}

fn warn_of_left_out(
    left_out: &[Rank],
    code: Code,
    reason: &str,
    diagnostics: &mut Vec<Diagnostic>,
) {
    if left_out.is_empty() {
        return;
    }
    // One file can hold several ranks.
    let mut files: Vec<&str> = left_out
        .iter()
        .map(|rank| rank.origin.name.as_str())
        .collect();
    files.dedup();
    let mut names = joined(files.iter().take(MAX_NAMED_TRACES), ", ");
    if files.len() > MAX_NAMED_TRACES {
        names += &format!(" and {} more", files.len() - MAX_NAMED_TRACES);
    }
    let message = format!("left out {names}: {reason}");
    diagnostics.push(Diagnostic::warning(code, left_out.len(), message));
}

/// Names the ranks that a job of several `ranks` lacks, as in `rank 3` or `ranks 4-7`. The ranks
/// must be in order of their numbers.
pub(super) fn missing_ranks(ranks: &[Rank]) -> Option<String> {
    if ranks.len() < 2 {
        return None;
    }
    let world_size = ranks.iter().find_map(|rank| rank.world_size)?;
    let missing_count = world_size.saturating_sub(ranks.len() as u64);
    if missing_count == 0 {
        return None;
    }
    // The world's size comes from the trace and may be huge, so only the gaps are listed.
    let mut gaps = Vec::new();
    let mut next = 0;
    for number in ranks
        .iter()
        .filter_map(|rank| rank.number)
        .chain([world_size])
    {
        if number == next + 1 {
            gaps.push(next.to_string());
        } else if number > next {
            gaps.push(format!("{next}-{}", number - 1));
        }
        next = number.min(world_size - 1) + 1;
    }
    Some(if gaps.len() > MAX_NAMED_GAPS {
        format!("{missing_count} ranks")
    } else if missing_count == 1 {
        format!("rank {}", joined(gaps, ", "))
    } else {
        format!("ranks {}", joined(gaps, ", "))
    })
}

fn note_missing_ranks(ranks: &[Rank], world_size: u64, diagnostics: &mut Vec<Diagnostic>) {
    let present: Vec<u64> = ranks.iter().filter_map(|rank| rank.number).collect();
    if present.len() as u64 >= world_size {
        return;
    }
    let message = format!(
        "only ranks {} of {world_size} are here; a missing rank may be the slow one, and a wait \
         for it counts as transfer",
        ranges(&present)
    );
    let missing_count = world_size as usize - present.len();
    diagnostics.push(Diagnostic::note(Code::MissingRanks, missing_count, message));
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

    /// A rank of four that was recorded for one second.
    fn recorded_at(number: u64, second: i64) -> Rank {
        Rank {
            number: Some(number),
            world_size: Some(4),
            has_wall_time: true,
            window: Span {
                start: second * SECOND,
                end: (second + 1) * SECOND,
            },
            ..Rank::default()
        }
    }

    #[test]
    fn the_recording_with_the_most_ranks_is_the_job() {
        let earlier = (0..2).map(|number| recorded_at(number, 0));
        let later = (0..4).map(|number| recorded_at(number, 3600));
        let mut diagnostics = Vec::new();
        let ranks = ranks_of_one_job(earlier.chain(later).collect(), &mut diagnostics);

        assert_eq!(ranks.len(), 4);
        assert!(ranks.iter().all(|rank| rank.window.start == 3600 * SECOND));
        assert_eq!(diagnostics.len(), 1);
        assert_eq!(diagnostics[0].count, 2);
    }

    #[test]
    fn missing_ranks_are_named_by_their_gaps() {
        let missing = |numbers: &[u64]| {
            let ranks: Vec<Rank> = numbers.iter().map(|&rank| recorded_at(rank, 0)).collect();
            missing_ranks(&ranks)
        };
        assert_eq!(missing(&[0, 2, 3]).unwrap(), "rank 1");
        assert_eq!(missing(&[0, 1]).unwrap(), "ranks 2-3");
        assert_eq!(missing(&[1, 2]).unwrap(), "ranks 0, 3");
        assert_eq!(missing(&[0, 1, 2, 3]), None);
    }

    #[test]
    fn an_original_is_preferred_to_its_annotated_copy() {
        let mut copy = recorded_at(0, 0);
        copy.origin.is_annotated = true;
        let ranks = ranks_of_one_job(vec![copy, recorded_at(0, 0)], &mut Vec::new());

        assert_eq!(ranks.len(), 1);
        assert!(!ranks[0].origin.is_annotated);
    }
}
