//! The user's disk: which files are traces, which are ours, and writing without harm to the rest.

mod atomic;
mod checksum;
mod destination;
mod listing;
mod lock;
mod own_files;
mod unrecorded;

pub(crate) use atomic::{OutputFile, abandon_and_exit, remove_leftovers};
pub(crate) use checksum::checksum;
pub(crate) use listing::{may_be_trace, trace_files, without_reports};
pub(crate) use lock::{Access, Lock};
pub(crate) use own_files::{OwnFiles, Product};

/// Of a file's name, in small letters; empty without one.
pub(crate) fn ending(path: &std::path::Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
