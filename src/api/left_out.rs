//! The files of a folder that did not become ranks, and which of them should have.
//!
//! A folder may hold other JSON beside its traces, such as a `config.json`, and that is passed over in silence. But
//! beside `rank0.json`, a `rank1.json` that holds only `{}` is a rank whose export failed.

use super::short_name;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, ErrorKind};
use crate::run::job::Job;
use std::collections::HashSet;
use std::path::Path;

/// Of the errors that reading a job's files gave, those that may have cost the job a rank.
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

/// The recorder never overwrites a trace, and puts a second recording into `run2`. Someone who records again and then
/// names the same folder would get the first recording's figures without noticing.
pub(super) fn later_recording(folder: &Path) -> Option<Diagnostic> {
    let later = folder.join("run2");
    let mut entries = later.read_dir().ok()?.flatten();
    if !entries.any(|entry| name_pattern(&entry.file_name().to_string_lossy()) == "rank") {
        return None;
    }
    let message = "left out the later recording in the folder run2; name that folder, or move it away to use this one";
    Some(Diagnostic::warning(Code::OtherJob, 1, message))
}

fn is_named_like_a_rank(error: &Error, patterns: &HashSet<String>) -> bool {
    let Some(path) = error.path() else {
        return false;
    };
    let pattern = name_pattern(&path.to_string_lossy());
    pattern == "rank" || patterns.contains(&pattern)
}

/// The letters of a file's name, which the ranks of one job share.
fn name_pattern(path: &str) -> String {
    short_name(path)
        .to_lowercase()
        .chars()
        .filter(|letter| letter.is_alphabetic())
        .collect()
}
