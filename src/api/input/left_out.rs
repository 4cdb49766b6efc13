//! The files of a folder that did not become ranks, and which of them should have.
//!
//! A folder may hold other JSON beside its traces, and that is passed over in silence. But a file
//! that is named like the ranks is a rank whose export failed, unless the job is complete without
//! it. For a job of two ranks:
//!
//! ```text
//! rank0.json    a trace          a rank
//! config.json   other JSON       passed over
//! rank1.json    holds only {}    a lost rank: the letters of its name are those of rank0.json
//! ```

use super::name::short_name;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, ErrorKind};
use crate::run::job::Job;
use std::collections::HashSet;
use std::path::Path;

/// The name pattern of the files that our recorder writes.
const RECORDER_PATTERN: &str = "rank";

/// Keeps those errors of reading a job's files that may have cost the job a rank.
pub(super) fn lost_ranks(mut errors: Vec<Error>, job: &Job) -> Vec<Error> {
    let world_size = job.ranks.iter().find_map(|rank| rank.world_size);
    let has_all_ranks = world_size.is_some_and(|world_size| job.ranks.len() as u64 >= world_size);
    let patterns: HashSet<String> = job
        .ranks
        .iter()
        .map(|rank| name_pattern(&rank.origin.name))
        .collect();
    errors.retain(|error| match error.kind() {
        ErrorKind::NotATrace => !has_all_ranks && is_named_like_a_rank(error, &patterns),
        _ => true,
    });
    errors
}

/// Warns if `folder` holds a later recording than the one that is being read.
///
/// The recorder never overwrites a trace, and puts a second recording into `run2`. Someone who
/// records again and then names the same folder would get the first recording's figures without
/// noticing.
pub(super) fn later_recording(folder: &Path) -> Option<Diagnostic> {
    // Usually there is no such folder. One that cannot be listed shows no recording either.
    let mut entries = folder.join("run2").read_dir().ok()?.flatten();
    let has_rank =
        entries.any(|entry| name_pattern(&entry.file_name().to_string_lossy()) == RECORDER_PATTERN);
    if !has_rank {
        return None;
    }
    let message = "left out the later recording in the folder run2; name that folder, or move it \
                   away to use this one";
    Some(Diagnostic::warning(Code::OtherJob, 1, message))
}

fn is_named_like_a_rank(error: &Error, patterns: &HashSet<String>) -> bool {
    let Some(path) = error.path() else {
        return false;
    };
    let pattern = name_pattern(&path.to_string_lossy());
    pattern == RECORDER_PATTERN || patterns.contains(&pattern)
}

/// The letters of a file's name, which the ranks of one job share.
fn name_pattern(path: &str) -> String {
    short_name(path)
        .to_lowercase()
        .chars()
        .filter(|letter| letter.is_alphabetic())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::name_pattern;

    #[test]
    fn ranks_share_a_pattern_whatever_their_numbers() {
        assert_eq!(name_pattern("job/Rank-12.json.gz"), "rank");
        assert_eq!(name_pattern("job/node3_77.pt.trace.json"), "node");
        assert_eq!(name_pattern("job/rank0_execution.json"), "rankexecution");
    }
}
