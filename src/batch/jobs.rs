//! Decides which traces of a batch are the ranks of one job, for the tables' `job` column.
//!
//! Ranks are one job if they share a folder and a world size, and were recorded within a minute of
//! each other. A job is named by the path of its *leader*, which is its lowest rank.
//!
//! ```text
//! path              rank   recorded   job
//! a/rank0/t.json    0      10:00      a/rank0/t.json
//! a/rank1/t.json    1      10:00      a/rank0/t.json     folders such as rank1 do not count
//! a/rank1/u.json    1      10:30      a/rank1/u.json     recorded later
//! b/t.json          1      10:00      b/t.json           in another folder
//! ```

use crate::analysis::summary::archive::TraceRow;
use crate::run::job::JobTraits;
use crate::trace::Span;
use std::collections::BTreeMap;

/// A folder with such a name and a number, like `rank3` or `node_1`, holds only a part of a job.
const PER_RANK_FOLDERS: [&str; 5] = ["rank", "node", "worker", "host", "gpu"];

const PATH_SEPARATORS: [char; 2] = ['/', '\\'];

/// Collects the rows of the `traces` table, in order, and then groups them into jobs.
#[derive(Default)]
pub(super) struct Jobs {
    /// The rows that are ranks of some job, by the job's folder and world size.
    ranks: BTreeMap<(String, u64), Vec<RankRow>>,
    /// For each row, the index of its leader's row.
    leaders: Vec<Option<usize>>,
}

/// A row of the `traces` table that is one rank of a job.
struct RankRow {
    traits: JobTraits,
    rank: u64,
    /// The row's index in the table.
    index: usize,
}

/// The rows of one job.
struct JobRows {
    /// The traits of the job's earliest trace, with which later traces are compared.
    traits: JobTraits,
    index_by_rank: BTreeMap<u64, usize>,
}

impl Jobs {
    pub fn add(&mut self, row: &TraceRow) {
        let index = self.leaders.len();
        // A trace that could not be analysed has no span, and belongs to no job.
        let Some(span_us) = row.span_us else {
            self.leaders.push(None);
            return;
        };
        // Until other ranks join it, a trace is a job of its own.
        self.leaders.push(Some(index));

        if let Some(rank) = row.key.rank
            && let Some(world_size) = row.world_size
            && world_size > 1
        {
            let traits = JobTraits {
                id: None,
                world_size: Some(world_size),
                wall_time: wall_time(row, span_us),
            };
            let folder = job_folder(&row.key.path).to_owned();
            let ranks = self.ranks.entry((folder, world_size)).or_default();
            ranks.push(RankRow {
                traits,
                rank,
                index,
            });
        }
    }

    /// For each row, the index of its leader's row, or `None` if its trace was not analysed.
    pub fn leaders(mut self) -> Vec<Option<usize>> {
        for job in self.ranks.into_values().flat_map(split_into_jobs) {
            let leader = job.index_by_rank.values().next().copied();
            for &index in job.index_by_rank.values() {
                self.leaders[index] = leader;
            }
        }
        self.leaders
    }
}

/// When a trace was recorded, in nanoseconds since 1970, if it says so.
fn wall_time(row: &TraceRow, span_us: f64) -> Option<Span> {
    let since_1970 = row.key.recorded_at.as_ref()?.since_1970()?;
    // A date that is too late for 64 bits counts as unknown.
    let start = i64::try_from(since_1970.as_nanos()).ok()?;
    let length = (span_us * 1e3) as i64;
    Some(Span {
        start,
        end: start.saturating_add(length),
    })
}

/// The folder of a trace's job, which lies above any folder for just one rank or one node. Paths
/// are treated as text, since a member of an archive has no real path.
pub(super) fn job_folder(trace_path: &str) -> &str {
    let (mut folder, _file_name) = split_last_name(trace_path);
    loop {
        let (parent, name) = split_last_name(folder);
        if !is_per_rank_folder(name) {
            return folder;
        }
        folder = parent;
    }
}

/// Splits `a/b/c` into `a/b` and `c`. A path without a separator has an empty parent.
fn split_last_name(path: &str) -> (&str, &str) {
    path.rsplit_once(PATH_SEPARATORS).unwrap_or(("", path))
}

fn is_per_rank_folder(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '-');
    let has_number = stem.len() < name.len();
    has_number && PER_RANK_FOLDERS.contains(&stem)
}

/// Splits the ranks of one folder and one world size into jobs, by when they were recorded.
fn split_into_jobs(mut rows: Vec<RankRow>) -> Vec<JobRows> {
    rows.sort_by_key(|row| {
        let start = row.traits.wall_time.map(|span| span.start);
        (start, row.rank, row.index)
    });
    let mut jobs: Vec<JobRows> = Vec::new();
    for row in rows {
        // The jobs are in order of time, so only the latest few are close enough to this row.
        let last_too_early = jobs
            .iter()
            .rposition(|job| !job.traits.may_share_job(row.traits));
        let first_close = last_too_early.map_or(0, |position| position + 1);
        // If a job already has this rank, the row belongs to a later recording.
        let job_without_rank = jobs[first_close..]
            .iter_mut()
            .find(|job| !job.index_by_rank.contains_key(&row.rank));
        if let Some(job) = job_without_rank {
            job.index_by_rank.insert(row.rank, row.index);
        } else {
            jobs.push(JobRows {
                traits: row.traits,
                index_by_rank: BTreeMap::from([(row.rank, row.index)]),
            });
        }
    }
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn rank_row(path: &str, rank: u64, minute: &str) -> Value {
        json!({
            "path": path,
            "rank": rank,
            "world_size": 2,
            "span_us": 1,
            "status": "ok",
            "recorded_at": format!("2025-01-01T00:{minute}:00Z"),
        })
    }

    #[test]
    fn ranks_group_by_folder_and_time() {
        let rows = [
            rank_row("a/rank0/t", 0, "00"),
            rank_row("a/rank1/t", 1, "00"),
            rank_row("a/rank1/u", 1, "30"),
            rank_row("b/t", 1, "00"),
            json!({"path": "a/bad", "status": "failed"}),
        ];
        let mut jobs = Jobs::default();
        for row in rows {
            jobs.add(&serde_json::from_value(row).unwrap());
        }
        assert_eq!(jobs.leaders(), [Some(0), Some(0), Some(2), Some(3), None]);
    }

    #[test]
    fn a_job_lies_above_the_folders_of_its_ranks_and_nodes() {
        assert_eq!(job_folder("runs/a/Node_1/rank3/t.json"), "runs/a");
        assert_eq!(job_folder("runs/rank/t.json"), "runs/rank");
        assert_eq!(job_folder("rank0/t.json"), "");
    }
}
