//! From what the user named to a sorted list of files.

use super::archive::is_archive_name;
use super::folder::writer_of;
use crate::disk::{may_be_trace, without_reports};
use crate::error::{Error, Result};
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

const NO_TRACE: &str =
    "no .json, .gz, .zst, .tar or .zip file is there, other than rooftrace's own results";

#[derive(Default)]
pub(super) struct Found {
    /// A path that cannot be read is kept, and becomes a row that says why.
    pub files: Vec<PathBuf>,
    /// The inputs that do not exist. They are among the files.
    pub missing: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub(super) fn files(inputs: &[PathBuf]) -> Result<Found> {
    let first = inputs
        .first()
        .ok_or_else(|| Error::usage("the list of paths is empty"))?;
    let mut found = Found::default();
    for input in inputs {
        let files = if input.is_dir() {
            walk(input)
        } else if input == Path::new("-") || input.exists() {
            vec![input.clone()]
        } else {
            matching(input).unwrap_or_else(|| {
                found.missing.push(input.clone());
                vec![input.clone()]
            })
        };
        if files.is_empty() {
            found
                .warnings
                .push(format!("{}: {NO_TRACE}", input.display()));
        }
        found.files.extend(files);
    }
    if found.files.is_empty() {
        return Err(Error::input(
            first.display(),
            format!("{NO_TRACE}; check the path"),
        ));
    }
    // Of several ways to reach one file, the most direct is kept.
    found
        .files
        .sort_by_cached_key(|file| (file.components().count(), file.is_symlink(), file.clone()));
    let mut seen = FxHashSet::default();
    found
        .files
        .retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    found.files.sort();
    Ok(found)
}

/// `None` unless it is a pattern that matches something.
fn matching(pattern: &Path) -> Option<Vec<PathBuf>> {
    let pattern = pattern
        .to_str()
        .filter(|text| text.contains(['*', '?', '[']))?;
    let matched: Vec<PathBuf> = glob::glob(pattern).ok()?.flatten().collect();
    if matched.is_empty() {
        return None;
    }
    let files = matched.into_iter().flat_map(|path| {
        if path.is_dir() {
            walk(&path)
        } else {
            vec![path]
        }
    });
    Some(without_reports(
        files.filter(|file| writer_of(file).is_none()).collect(),
    ))
}

fn walk(root: &Path) -> Vec<PathBuf> {
    let is_wanted = |path: &Path| {
        let name = path.to_string_lossy();
        // Whoever names a folder inside a batch's results means what is in it.
        let is_result = writer_of(path).is_some_and(|batch| batch.starts_with(root));
        (may_be_trace(&name) || is_archive_name(&name)) && !is_result
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_wanted(entry.path()) => {
                files.push(entry.into_path())
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => files.extend(
                error
                    .path()
                    .filter(|path| path.is_dir() || is_wanted(path))
                    .map(Path::to_owned),
            ),
        }
    }
    without_reports(files)
}
