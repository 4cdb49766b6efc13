//! The user's disk: which files are traces, which are ours, and writing without harm to the rest.

mod atomic;
mod checksum;
mod destination;
mod listing;
mod lock;
mod own_files;

pub(crate) use atomic::{OutputFile, abandon_and_exit, remove_leftovers};
pub(crate) use checksum::checksum;
pub(crate) use listing::{may_be_trace, trace_files, without_reports};
pub(crate) use lock::{Access, Lock};
pub(crate) use own_files::{OwnFiles, Product};

use std::path::{Path, PathBuf};

/// The path of an existing file, in a form that still leads to it after the working folder has changed.
pub(crate) fn anchored(path: &Path) -> PathBuf {
    match std::path::absolute(path) {
        // A process may be allowed into its working folder but not into those above it. And `-` is no file's name.
        Ok(absolute) if absolute.exists() && path != Path::new("-") => absolute,
        _ => path.to_owned(),
    }
}

/// Of a file's name, in small letters; empty without one.
pub(crate) fn ending(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}
