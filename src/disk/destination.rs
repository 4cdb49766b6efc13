//! Finds out what an output's path leads to, and whether it may be written.
//!
//! Outputs are put in place by a rename, which replaces whatever has the name. That is wrong for a
//! link, a pipe or a device, and it takes no notice of inputs or of a file's permissions. So all of
//! these are looked for here, before anything is written.
//!
//! | The path | leads to |
//! |---|---|
//! | `-`, `/dev/stdout` | standard output |
//! | `/dev/null`, `/dev/fd/3`, a named pipe | a stream, which is appended to |
//! | `latest.json`, a link to `runs/7.json` | the file `runs/7.json`; the link stays |

use super::{folder_of, is_standard_stream};
use crate::error::{Error, ErrorKind, Result};
use same_file::Handle;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The longest chain of symbolic links that is followed. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// What an output's path leads to.
pub(super) enum Destination {
    StandardOutput,
    StandardError,
    /// A pipe, a device or a file that the caller holds open. None of these can be replaced.
    Stream,
    /// An ordinary file, at the path where any links end. The file need not exist.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self::StandardOutput);
        }
        // Links are followed one at a time. `/dev/stdout` leads through `/dev/fd/1` to whatever the
        // shell has opened, and resolving the whole chain at once would miss the descriptor.
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if is_descriptor(&path) {
                return Ok(Self::of_descriptor(&path));
            }
            // An error means that the path is no link. Any real fault shows when it is written.
            let Ok(target) = path.read_link() else {
                if path.exists() && !path.is_file() {
                    return Ok(Self::Stream);
                }
                return Ok(Self::File(path));
            };
            path = folder_of(&path).join(target);
        }
        Err(io::Error::other("its links form a loop"))
    }

    fn of_descriptor(path: &Path) -> Self {
        match path.file_name().and_then(|number| number.to_str()) {
            Some("1") => Self::StandardOutput,
            Some("2") => Self::StandardError,
            _ => Self::Stream,
        }
    }
}

/// Whether a path names one of this process's open files, as `/dev/fd/3` does. It does not if its
/// folder does not exist, or if the system has no `/dev/fd`.
fn is_descriptor(path: &Path) -> bool {
    let Ok(folder) = folder_of(path).canonicalize() else {
        return false;
    };
    let descriptors = Path::new("/dev/fd").canonicalize();
    descriptors.is_ok_and(|descriptors| descriptors == folder)
}

/// The identity of the regular file behind a path. For `-`, `standard_stream` opens the stream that
/// is meant, which the shell may have redirected to a file.
///
/// The result is `None` for anything else, and for a file that cannot be opened. An input that
/// cannot be opened fails with an error of its own when it is read.
fn regular_file(path: &Path, standard_stream: fn() -> io::Result<Handle>) -> Option<Handle> {
    if is_standard_stream(path) {
        let stream = standard_stream().ok()?;
        let is_file = stream.as_file().metadata().ok()?.is_file();
        return is_file.then_some(stream);
    }
    // Opening a pipe would wait for its other end.
    if !path.is_file() {
        return None;
    }
    Handle::from_path(path).ok()
}

/// Whether an output is the same file as one of the inputs, under any name or link.
pub(super) fn is_input(output: &Path, inputs: &[PathBuf]) -> bool {
    let Some(output) = regular_file(output, Handle::stdout) else {
        return false;
    };
    inputs
        .iter()
        .filter_map(|input| regular_file(input, Handle::stdin))
        .any(|input| input == output)
}

/// Fails if writing to `path` would change one of the inputs.
pub(super) fn refuse_input(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_input(path, inputs) {
        let problem = "it is also an input, and inputs are never changed; choose another output";
        return Err(Error::new(ErrorKind::Output, path.display(), problem));
    }
    Ok(())
}

/// Fails if `path` is a file that this user may not write. Renaming over a file ignores the file's
/// permissions, so they are checked here.
pub(super) fn refuse_read_only(path: &Path) -> Result<()> {
    // A file that does not exist has no permissions to respect.
    let Ok(metadata) = path.metadata() else {
        return Ok(());
    };
    if metadata.permissions().readonly() || is_writing_denied(path) {
        let problem = "it is read-only; make it writable, or choose another output";
        return Err(Error::new(ErrorKind::Output, path.display(), problem));
    }
    Ok(())
}

/// Asks the system whether this user may write a file. Opening the file does not change it.
fn is_writing_denied(path: &Path) -> bool {
    let opened = File::options().write(true).open(path);
    opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
