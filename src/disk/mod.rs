//! Everything about the user's disk: which files are traces, which are ours, and how to write ours
//! without harm to the rest.
//!
//! | To | Use |
//! |---|---|
//! | list the traces in a folder | [`trace_files`] |
//! | write a file that the user named | [`OutputFile`], which appears whole or not at all |
//! | write several files into a folder | [`OwnFiles`], which replaces only what rooftrace wrote |
//! | keep two processes apart | [`Lock`] |

mod atomic;
mod checksum;
mod destination;
mod listing;
mod lock;
#[cfg_attr(
    not(feature = "charts"),
    expect(dead_code, reason = "only reports and batches write such sets")
)]
mod own_files;
mod record;
#[cfg(feature = "nsight")]
mod scratch;
mod temporary;

pub(crate) use atomic::OutputFile;
pub(crate) use checksum::checksum;
pub(crate) use listing::trace_files;
pub(crate) use listing::{may_be_trace, without_reports};
pub(crate) use lock::{Access, Lock};
#[cfg(feature = "charts")]
pub(crate) use own_files::{OutputKind, OwnFiles};
#[cfg(feature = "nsight")]
pub(crate) use scratch::ScratchFolder;
pub(crate) use temporary::{abandon_and_exit, remove_leftovers};

use std::path::{Path, PathBuf};

/// The path of an existing file, in a form that still leads to the file after the working folder
/// has changed. Any other path comes back as it is.
pub(crate) fn anchored(path: &Path) -> PathBuf {
    // A process may be allowed into its working folder but not into the folders above. Only the
    // relative path works then, so the absolute one is tried before it is used.
    if !is_standard_stream(path)
        && let Ok(absolute) = std::path::absolute(path)
        && absolute.exists()
    {
        return absolute;
    }
    path.to_owned()
}

/// The extension of a file's name, in small letters and without its dot. It is empty if the name
/// has none.
pub(crate) fn ending(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}

/// Whether a path is `-`, which stands for standard input or output, and is no file's name.
fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The folder that holds `path`. For a bare file name this is `.`.
fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}
