//! What an input is called in the titles of charts and reports.

use super::file::File;
use std::path::Path;

/// The endings of a trace's name, from the outermost inwards, as in `model.pt.trace.json.gz`.
const ENDINGS: [&str; 5] = [".gz", ".zst", ".json", ".trace", ".pt"];

/// A file's name without its folder and endings.
pub(crate) fn short_name(path: &str) -> &str {
    let path_without_slash = path.trim_end_matches('/');
    let mut name = path_without_slash
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(path);
    for ending in ENDINGS {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name
}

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

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn a_short_name_has_no_folder_and_no_endings() {
        assert_eq!(short_name("runs/host_1.pt.trace.json.gz"), "host_1");
        assert_eq!(short_name(r"C:\runs\v1.2.json"), "v1.2");
        assert_eq!(short_name("runs/job/"), "job");
    }
}
