//! What an output's path leads to, and whether it may be written.

use crate::error::{Error, ErrorKind, Result};
use same_file::Handle;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) enum Destination {
    StandardOutput,
    StandardError,
    /// A pipe, a device or a file that the caller holds open, none of which can be replaced.
    Stream,
    /// Where any links end. It need not exist.
    File(PathBuf),
}

impl Destination {
    /// `-` is standard output.
    pub fn of(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if is_descriptor(&path) {
                return Ok(match path.file_name().and_then(|number| number.to_str()) {
                    Some("1") => Self::StandardOutput,
                    Some("2") => Self::StandardError,
                    _ => Self::Stream,
                });
            }
            match path.read_link() {
                Ok(target) => path = folder_of(&path).join(target),
                Err(_) if path.exists() && !path.is_file() => return Ok(Self::Stream),
                Err(_) => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("its links form a loop"))
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn is_descriptor(path: &Path) -> bool {
    let folder = folder_of(path).canonicalize().ok();
    folder.is_some() && folder == Path::new("/dev/fd").canonicalize().ok()
}

/// The regular file behind a path, or behind the standard stream that `-` stands for.
fn regular_file(path: &Path, standard_stream: fn() -> io::Result<Handle>) -> Option<Handle> {
    if path == Path::new("-") {
        return standard_stream()
            .ok()
            .filter(|stream| stream.as_file().metadata().is_ok_and(|file| file.is_file()));
    }
    // Opening a pipe would wait for its other end.
    if path.is_file() {
        Handle::from_path(path).ok()
    } else {
        None
    }
}

pub(super) fn is_input(path: &Path, inputs: &[PathBuf]) -> bool {
    regular_file(path, Handle::stdout).is_some_and(|output| {
        inputs
            .iter()
            .any(|input| regular_file(input, Handle::stdin).as_ref() == Some(&output))
    })
}

pub(super) fn refuse_input(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_input(path, inputs) {
        let problem = "it is also an input, and inputs are never changed; choose another output";
        return Err(Error::new(ErrorKind::Output, path.display(), problem));
    }
    Ok(())
}

/// Renaming over a file ignores its permissions, so they are checked here.
pub(super) fn refuse_read_only(path: &Path) -> Result<()> {
    let Ok(file) = path.metadata() else {
        return Ok(());
    };
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    if file.permissions().readonly() || File::options().write(true).open(path).is_err_and(is_denied)
    {
        let problem = "it is read-only; make it writable, or choose another output";
        return Err(Error::new(ErrorKind::Output, path.display(), problem));
    }
    Ok(())
}
