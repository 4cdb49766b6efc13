//! Which traces are ranks of one job: one folder, one world size, recorded together.

use crate::analysis::summary::archive::TraceRow;
use crate::run::job::JobTraits;
use crate::trace::Span;
use std::collections::BTreeMap;

/// The rows of one job.
struct JobRows {
    first: JobTraits,
    by_rank: BTreeMap<u64, usize>,
}

/// The folder of a job, above any that holds only one rank's or one node's files.
fn job_folder(path: &str) -> &str {
    let parent = |path: &'_ str| path.rfind(['/', '\\']).unwrap_or(0);
    let mut folder = &path[..parent(path)];
    loop {
        let name = folder[parent(folder)..]
            .trim_start_matches(['/', '\\'])
            .to_ascii_lowercase();
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '-');
        if stem.len() == name.len() || !["rank", "node", "worker", "host", "gpu"].contains(&stem) {
            return folder;
        }
        folder = &folder[..parent(folder)];
    }
}

struct RankRow {
    traits: JobTraits,
    rank: u64,
    row: usize,
}

/// Takes the rows of the `traces` table in order.
#[derive(Default)]
pub(super) struct Jobs {
    /// By folder and world size.
    candidates: BTreeMap<(String, u64), Vec<RankRow>>,
    leaders: Vec<Option<usize>>,
}

impl Jobs {
    pub fn add(&mut self, row: &TraceRow) {
        let index = self.leaders.len();
        self.leaders.push(row.span_us.map(|_| index));
        if let (Some(span_us), Some(rank), Some(world @ 2..)) =
            (row.span_us, row.key.rank, row.world_size)
        {
            let began = row
                .key
                .recorded_at
                .as_ref()
                .and_then(|time| i64::try_from(time.since_1970()?.as_nanos()).ok());
            let length = (span_us * 1e3) as i64;
            let wall_time = began.map(|start| Span {
                start,
                end: start.saturating_add(length),
            });
            let listed = RankRow {
                traits: JobTraits {
                    id: None,
                    world_size: Some(world),
                    wall_time,
                },
                rank,
                row: index,
            };
            self.candidates
                .entry((job_folder(&row.key.path).to_owned(), world))
                .or_default()
                .push(listed);
        }
    }

    /// For each row that was analysed, the row of its job's lowest rank, whose path names the job.
    pub fn leaders(mut self) -> Vec<Option<usize>> {
        for job in self.candidates.into_values().flat_map(split_into_jobs) {
            job.by_rank
                .values()
                .for_each(|&index| self.leaders[index] = job.by_rank.values().next().copied());
        }
        self.leaders
    }
}

fn split_into_jobs(mut rows: Vec<RankRow>) -> Vec<JobRows> {
    rows.sort_by_key(|listed| {
        (
            listed.traits.wall_time.map(|span| span.start),
            listed.rank,
            listed.row,
        )
    });
    let mut jobs: Vec<JobRows> = Vec::new();
    for RankRow { traits, rank, row } in rows {
        let open = jobs
            .iter()
            .rposition(|job| !job.first.may_share_job(traits))
            .map_or(0, |closed| closed + 1);
        // A rank that is there already belongs to a later recording.
        match jobs[open..]
            .iter_mut()
            .find(|job| !job.by_rank.contains_key(&rank))
        {
            Some(job) => drop(job.by_rank.insert(rank, row)),
            None => jobs.push(JobRows {
                first: traits,
                by_rank: BTreeMap::from([(rank, row)]),
            }),
        }
    }
    jobs
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn ranks_group_by_folder_and_time() {
        let row = |path, rank, minute| json!({"path": path, "rank": rank, "world_size": 2, "span_us": 1, "status": "ok", "recorded_at": format!("2025-01-01T00:{minute}:00Z")});
        let rows = [
            row("a/rank0/t", 0, "00"),
            row("a/rank1/t", 1, "00"),
            row("a/rank1/u", 1, "30"),
            row("b/t", 1, "00"),
        ];
        let mut jobs = Jobs::default();
        rows.iter()
            .chain([&json!({"path": "a/bad", "status": "failed"})])
            .for_each(|row| jobs.add(&serde_json::from_value(row.clone()).unwrap()));
        assert_eq!(jobs.leaders(), [Some(0), Some(0), Some(2), Some(3), None]);
    }
}
