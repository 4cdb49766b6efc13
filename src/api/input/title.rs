//! What an input is called in the titles of charts and reports.

use super::file::File;
use super::name::short_name;
use std::path::Path;

/// A trace is named after its file, and a job after its folder. A rank that was opened alone gets
/// both, as in `run3/rank0`, because every job has a `rank0`.
pub(in crate::api) fn title(file: &File, is_job: bool) -> String {
    let name = short_name(file.source.name());
    let is_merged = file.runs.len() != 1;
    if is_merged {
        return name.to_owned();
    }
    match folder_name(file) {
        Some(folder) if is_job => folder.to_owned(),
        Some(folder) if name.to_lowercase().starts_with("rank") => format!("{folder}/{name}"),
        _ => name.to_owned(),
    }
}

fn folder_name(file: &File) -> Option<&str> {
    let path = file.source.path().unwrap_or(Path::new(file.source.name()));
    path.parent()?.file_name()?.to_str()
}
