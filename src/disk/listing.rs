//! The traces in a folder.

use super::destination::folder_of;
use super::own_files::{OwnFiles, Product};
use crate::error::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Whether a name found in a folder or an archive is worth opening. Hidden files are not.
pub(crate) fn may_be_trace(name: &str) -> bool {
    let name = name
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(name)
        .to_ascii_lowercase();
    !name.starts_with('.')
        && [".json", ".gz", ".zst", ".trace"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// A file stands for itself; a folder for the traces directly in it, by name.
pub(crate) fn trace_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(|error| Error::unreadable(path.display(), &error))?;
    let mut files: Vec<PathBuf> = entries
        .iter()
        .map(std::fs::DirEntry::path)
        // A link that leads nowhere is listed, so that reading it says which rank is missing.
        .filter(|file| (file.is_file() || !file.exists()) && may_be_trace(&file.to_string_lossy()))
        .collect();
    files.sort();
    if files.is_empty() {
        return Err(Error::input(
            path.display(),
            "it holds no .json, .gz or .zst file; name the traces themselves",
        ));
    }
    Ok(without_reports(files))
}

/// Leaves out a report that was written beside traces, since it repeats one of them.
/// A folder with nothing else stands for its annotated trace.
pub(crate) fn without_reports(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut by_folder: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for file in files {
        by_folder
            .entry(folder_of(&file).to_owned())
            .or_default()
            .push(file);
    }
    for (folder, files) in &mut by_folder {
        let report = OwnFiles::new(folder, Product::Report, &[]).paths();
        let is_ours = |file: &PathBuf| report.iter().any(|own| own.file_name() == file.file_name());
        if !files.iter().all(is_ours) {
            files.retain(|file| !is_ours(file));
        }
    }
    by_folder.into_values().flatten().collect()
}
