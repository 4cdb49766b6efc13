//! From what the user named to a sorted list of files.

use super::archive::is_archive_name;
use super::folder::MARKER;
use crate::error::{Error, Result};
use crate::read::may_be_trace;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

/// A path that cannot be read is kept, and becomes a row that says why.
pub(super) fn files(inputs: &[PathBuf], output: &Path) -> Result<Vec<PathBuf>> {
    let output = output.canonicalize().ok();
    let mut files = Vec::new();
    for input in inputs {
        let pattern = input.to_str().filter(|text| !input.exists() && text.contains(['*', '?', '[']));
        let matched: Vec<PathBuf> =
            pattern.and_then(|pattern| glob::glob(pattern).ok()).into_iter().flatten().flatten().collect();
        let is_result = |path: &Path| path.ancestors().any(|folder| folder.join(MARKER).exists());
        match matched.is_empty() {
            true => walk(input, output.as_deref(), &mut files),
            false => matched
                .iter()
                .filter(|path| !is_result(path))
                .for_each(|path| walk(path, output.as_deref(), &mut files)),
        }
    }
    // Of several ways to reach one file, the most direct is kept.
    files.sort_by_cached_key(|file| (file.components().count(), file.is_symlink(), file.clone()));
    let mut seen = FxHashSet::default();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    files.sort();
    match inputs.first() {
        _ if !files.is_empty() => Ok(files),
        Some(first) => {
            Err(Error::input(first.display(), "no .json, .gz, .zst, .tar or .zip file is there; check the path"))
        }
        None => Err(Error::usage("the list of paths is empty")),
    }
}

fn walk(root: &Path, output: Option<&Path>, files: &mut Vec<PathBuf>) {
    if !root.is_dir() {
        return files.push(root.to_owned());
    }
    let is_result = |folder: &Path| folder.join(MARKER).exists() || folder.canonicalize().ok().as_deref() == output;
    let walker = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    for entry in walker.filter_entry(|entry| !entry.file_type().is_dir() || !is_result(entry.path())) {
        let is_wanted = |path: &Path| may_be_trace(&path.to_string_lossy()) || is_archive_name(&path.to_string_lossy());
        match entry {
            Ok(entry) => {
                files.extend((entry.file_type().is_file() && is_wanted(entry.path())).then(|| entry.into_path()))
            }
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                files.extend(error.path().filter(|path| path.is_dir() || is_wanted(path)).map(Path::to_owned))
            }
        }
    }
}
