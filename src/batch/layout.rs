//! The names of the files in a batch's output folder.
//!
//! ```text
//! rooftrace-batch.json       marks the folder as a batch's, and gives the format's version
//! parts/DIGEST.json          the rows of one trace, or of one job of several ranks
//! shards/0-of-4.json         the manifest of one shard
//! traces/NAME-DIGEST/        the extras of one trace: its report and its annotated copy
//! traces.parquet, ...        the tables, and index.html
//! ```
//!
//! Users may keep files of their own in the folder. So a file counts as the batch's only if its
//! name has exactly one of these forms.

use super::Shard;
use super::digest::{DIGEST_DIGITS, digest, is_digest};
use std::path::Path;

pub(super) const MARKER_FILE: &str = "rooftrace-batch.json";
pub(super) const PARTS_FOLDER: &str = "parts";
pub(super) const SHARDS_FOLDER: &str = "shards";
const EXTRAS_FOLDER: &str = "traces";

/// The files that are made from all parts together.
pub(super) const TABLE_FILES: [&str; 9] = [
    "index.html",
    "jobs.csv",
    "jobs.parquet",
    "findings.parquet",
    "traces.csv",
    "traces.parquet",
    "steps.parquet",
    "ops.parquet",
    "collectives.parquet",
];

/// The files among a trace's extras that could be mistaken for traces.
const TRACE_LIKE_EXTRAS: [&str; 3] = ["annotated.json.gz", "summary.json", "comms.json"];

/// The name of a folder of extras has up to this many characters of the trace's name.
const MAX_EXTRAS_STEM_LENGTH: usize = 60;
/// The name of a folder of extras ends in this many digits of a digest.
const EXTRAS_DIGEST_DIGITS: usize = 12;

/// The name of a trace's part. It changes whenever the trace's rows could: with the trace's path,
/// with its [stamp](super::stamp), or with the batch's settings.
pub(super) fn part_name(trace_path: &str, stamp: &str, settings: &str) -> String {
    format!("{}.json", digest(&[trace_path, stamp, settings]))
}

pub(super) fn is_part_name(name: &str) -> bool {
    name.strip_suffix(".json")
        .is_some_and(|stem| is_digest(stem, DIGEST_DIGITS))
}

pub(super) fn manifest_name(shard: Shard) -> String {
    format!("{}-of-{}.json", shard.index, shard.count)
}

pub(super) fn is_manifest_name(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".json") else {
        return false;
    };
    stem.replacen("-of-", "/", 1).parse::<Shard>().is_ok()
}

/// The folder for a trace's report and annotated copy, relative to the batch's folder.
pub(super) fn extras_folder(trace_path: &str) -> String {
    // Only plain characters are kept, so that no name can lead out of the folder.
    let stem: String = crate::api::short_name(trace_path)
        .chars()
        .filter(|&c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        .take(MAX_EXTRAS_STEM_LENGTH)
        .collect();
    // The digest keeps apart traces of the same name in different folders.
    let suffix = &digest(&[trace_path])[..EXTRAS_DIGEST_DIGITS];
    format!("{EXTRAS_FOLDER}/{stem}-{suffix}")
}

fn is_extras_name(name: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, suffix)| is_digest(suffix, EXTRAS_DIGEST_DIGITS))
}

/// The folder of the batch that wrote `file`, or `None` if no batch did. Discovery uses this to
/// avoid reading results as traces, so it knows only the files that could pass for one.
pub(super) fn batch_that_wrote(file: &Path) -> Option<&Path> {
    // The file's name, then its folder's, and then the name of the folder above.
    let names: Vec<&str> = file
        .iter()
        .rev()
        .take(3)
        .map_while(|name| name.to_str())
        .collect();
    let depth = match names[..] {
        [MARKER_FILE, ..] => 1,
        [name, PARTS_FOLDER, ..] if is_part_name(name) => 2,
        [name, SHARDS_FOLDER, ..] if is_manifest_name(name) => 2,
        [name, parent, EXTRAS_FOLDER]
            if TRACE_LIKE_EXTRAS.contains(&name) && is_extras_name(parent) =>
        {
            3
        }
        _ => return None,
    };
    let folder = file.ancestors().nth(depth)?;
    let is_marked = folder.join(MARKER_FILE).exists();
    is_marked.then_some(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_a_batchs_own_form_are_recognised() {
        assert!(is_part_name(&part_name("a/trace.json", "", "")));
        assert!(!is_part_name("notes.json"));
        assert!(is_manifest_name("3-of-8.json"));
        assert!(!is_manifest_name("8-of-8.json"));
    }

    #[test]
    fn the_extras_of_any_trace_stay_inside_the_folder() {
        let extras = extras_folder("runs.tar!/../../x y.json");
        let name = extras.strip_prefix("traces/").unwrap();
        assert!(is_extras_name(name));
        assert!(!name.contains(['/', '.', ' ']));
    }
}
