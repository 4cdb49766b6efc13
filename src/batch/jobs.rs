//! Which traces are ranks of one job: one folder, one world size, recorded together.

use serde_json::Value;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

const TOGETHER: Duration = Duration::from_secs(60);

struct Job {
    began: Option<SystemTime>,
    /// By rank.
    rows: BTreeMap<u64, usize>,
}

/// The folder of a job, above any that holds only one rank's or one node's files.
fn job_folder(path: &str) -> &str {
    let parent = |path: &'_ str| path.rfind(['/', '\\']).unwrap_or(0);
    let mut folder = &path[..parent(path)];
    loop {
        let name = folder[parent(folder)..].trim_start_matches(['/', '\\']).to_ascii_lowercase();
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '-');
        if stem.len() == name.len() || !["rank", "node", "worker", "host", "gpu"].contains(&stem) {
            return folder;
        }
        folder = &folder[..parent(folder)];
    }
}

/// Sets `job` in each row of the `traces` table: the path of the job's lowest rank.
pub(super) fn name_jobs(rows: &mut [Value]) {
    type Member = (Option<SystemTime>, u64, usize);
    let mut candidates: BTreeMap<(String, u64), Vec<Member>> = BTreeMap::new();
    for (index, row) in rows.iter_mut().enumerate().filter(|(_, row)| row["span_us"].is_number()) {
        row["job"] = row["path"].clone();
        if let (Some(path), Some(rank), Some(world @ 2..)) =
            (row["path"].as_str(), row["rank"].as_u64(), row["world_size"].as_u64())
        {
            let time = row["recorded_at"].as_str().and_then(|time| humantime::parse_rfc3339(time).ok());
            candidates.entry((job_folder(path).to_owned(), world)).or_default().push((time, rank, index));
        }
    }
    for mut members in candidates.into_values() {
        members.sort();
        let mut jobs: Vec<Job> = Vec::new();
        for (time, rank, index) in members {
            let is_recent = |job: &Job| job.began.zip(time).is_none_or(|(began, time)| time <= began + TOGETHER);
            let open = jobs.iter().rposition(|job| !is_recent(job)).map_or(0, |closed| closed + 1);
            // A rank that is there already belongs to a later recording.
            match jobs[open..].iter_mut().find(|job| !job.rows.contains_key(&rank)) {
                Some(job) => drop(job.rows.insert(rank, index)),
                None => jobs.push(Job { began: time, rows: BTreeMap::from([(rank, index)]) }),
            }
        }
        for job in jobs {
            let name = job.rows.values().next().map(|&index| rows[index]["path"].clone()).unwrap_or_default();
            job.rows.values().for_each(|&index| rows[index]["job"] = name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn ranks_group_by_folder_and_time() {
        let row = |path, rank, minute| json!({"path": path, "rank": rank, "world_size": 2, "span_us": 1, "recorded_at": format!("2025-01-01T00:{minute}:00Z")});
        let mut rows =
            [row("a/rank0/t", 0, "00"), row("a/rank1/t", 1, "00"), row("a/rank1/u", 1, "30"), row("b/t", 1, "00")];
        name_jobs(&mut rows);
        assert_eq!(rows.map(|row| row["job"].clone()), ["a/rank0/t", "a/rank0/t", "a/rank1/u", "b/t"]);
    }
}
