//! Turns the inputs that the user named into a sorted list of files.
//!
//! | An input that is | stands for |
//! |---|---|
//! | a folder | the traces and archives in it, at any depth |
//! | a file, or `-` | itself, whatever its name |
//! | a pattern, such as `runs/*/rank0*` | the files and folders that it matches |
//!
//! Folders and patterns pass over what batches and reports wrote, so that a rerun does not take its
//! own results for traces.

use super::archive::is_archive_name;
use super::layout::batch_that_wrote;
use crate::disk::{may_be_trace, without_reports};
use crate::error::{Error, Result};
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

const NO_TRACE: &str =
    "no .json, .gz, .zst, .tar or .zip file is there, other than rooftrace's own results";

/// The files that a batch's inputs stand for.
#[derive(Default)]
pub(super) struct Found {
    /// The files, sorted, and each only once. A path that cannot be read is kept, and becomes a row
    /// that says why.
    pub files: Vec<PathBuf>,
    /// The inputs that do not exist. They are among the `files` too.
    pub missing: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Finds the files under all inputs. Fails if there is none at all.
pub(super) fn files(inputs: &[PathBuf]) -> Result<Found> {
    let Some(first_input) = inputs.first() else {
        return Err(Error::usage("the list of paths is empty"));
    };
    let mut found = Found::default();
    for input in inputs {
        let files = if input.is_dir() {
            files_in_folder(input)
        } else if input == Path::new("-") || input.exists() {
            vec![input.clone()]
        } else if let Some(files) = files_matching(input) {
            files
        } else {
            found.missing.push(input.clone());
            vec![input.clone()]
        };
        if files.is_empty() {
            let warning = format!("{}: {NO_TRACE}", input.display());
            found.warnings.push(warning);
        }
        found.files.extend(files);
    }
    if found.files.is_empty() {
        let problem = format!("{NO_TRACE}; check the path");
        return Err(Error::input(first_input.display(), problem));
    }
    keep_one_path_per_file(&mut found.files);
    found.files.sort();
    Ok(found)
}

/// Of several paths that lead to one file, keeps the most direct: the one with the fewest
/// components, and then the one that is no link.
fn keep_one_path_per_file(files: &mut Vec<PathBuf>) {
    files.sort_by_cached_key(|file| (file.components().count(), file.is_symlink(), file.clone()));
    let mut seen = FxHashSet::default();
    files.retain(|file| {
        // A path that does not resolve stands for itself, and its error is reported later.
        let real_path = file.canonicalize().unwrap_or_else(|_| file.clone());
        seen.insert(real_path)
    });
}

/// The files that a pattern stands for, or `None` unless it is a pattern that matches something.
fn files_matching(pattern: &Path) -> Option<Vec<PathBuf>> {
    let pattern = pattern.to_str()?;
    if !pattern.contains(['*', '?', '[']) {
        return None;
    }
    // A malformed pattern is reported as a path that does not exist. As in a shell, a folder that
    // cannot be listed gives no matches.
    let matches: Vec<PathBuf> = glob::glob(pattern).ok()?.flatten().collect();
    if matches.is_empty() {
        return None;
    }

    let mut files = Vec::new();
    for path in matches {
        if path.is_dir() {
            files.extend(files_in_folder(&path));
        } else {
            files.push(path);
        }
    }
    files.retain(|file| batch_that_wrote(file).is_none());
    Some(without_reports(files))
}

/// The traces and archives under `root`, following links.
fn files_in_folder(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true) {
        match entry {
            Ok(entry) => {
                if entry.file_type().is_file() && is_wanted(entry.path(), root) {
                    files.push(entry.into_path());
                }
            }
            // A link back to a folder above leads only to files that the walk finds anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            // An unreadable folder or a broken link may hide traces, so it gets a row that says so.
            Err(error) => {
                if let Some(path) = error.path()
                    && (path.is_dir() || is_wanted(path, root))
                {
                    files.push(path.to_owned());
                }
            }
        }
    }
    without_reports(files)
}

/// Whether a file that was found under `root` should be read.
fn is_wanted(file: &Path, root: &Path) -> bool {
    // A batch's results are passed over only if the whole batch lies under `root`. Whoever names a
    // folder inside the results means the files in it.
    if batch_that_wrote(file).is_some_and(|batch| batch.starts_with(root)) {
        return false;
    }
    let name = file.to_string_lossy();
    may_be_trace(&name) || is_archive_name(&name)
}
