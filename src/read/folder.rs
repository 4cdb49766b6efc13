//! The traces in a folder.

use crate::error::{Error, Result};
use std::path::{Path, PathBuf};

/// Whether a name found in a folder or an archive is worth opening. Hidden files are not.
pub(crate) fn may_be_trace(name: &str) -> bool {
    let name = name.rsplit(['/', '\\']).next().unwrap_or(name).to_ascii_lowercase();
    !name.starts_with('.') && [".json", ".gz", ".zst", ".trace"].iter().any(|ending| name.ends_with(ending))
}

/// A file stands for itself; a folder for the traces directly in it, by name.
pub(crate) fn trace_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(|error| Error::unreadable(path.display(), error))?;
    let mut files: Vec<PathBuf> = entries
        .iter()
        .map(std::fs::DirEntry::path)
        .filter(|file| file.is_file() && may_be_trace(&file.to_string_lossy()))
        .collect();
    files.sort();
    if files.is_empty() {
        return Err(Error::input(path.display(), "it holds no .json, .gz or .zst file; name the traces themselves"));
    }
    Ok(files)
}
