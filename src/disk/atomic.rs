//! Files that appear whole or not at all, and never in place of an input.

use super::destination::{Destination, folder_of, refuse_input, refuse_read_only};
use crate::error::{Error, Result};
use crate::parallel::lock;
use std::fs::{File, Metadata};
use std::io::{
    Write, {self},
};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::NamedTempFile;

/// The temporary files of this process, for a signal handler to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

const TEMPORARY_PREFIX: &str = ".rooftrace-";
const RANDOM_LETTERS: usize = 6;

/// Removes every unfinished file and exits, holding the lock so that none is begun meanwhile.
pub(crate) fn abandon_and_exit(status: i32) -> ! {
    let unfinished = lock(&UNFINISHED);
    unfinished
        .iter()
        .for_each(|path| drop(std::fs::remove_file(path)));
    std::process::exit(status)
}

/// Removes the temporary files with this tag, which a killed process left.
pub(crate) fn remove_leftovers(folder: &Path, tag: &str) {
    let is_leftover = |name: &str| {
        let random = name
            .strip_prefix(TEMPORARY_PREFIX)
            .and_then(|rest| rest.strip_prefix(tag))
            .unwrap_or("");
        random.len() == RANDOM_LETTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if is_leftover(&entry.file_name().to_string_lossy()) {
            // One that stays is hidden, and in nobody's way.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

enum Target {
    Temporary {
        file: NamedTempFile,
        destination: PathBuf,
        _registration: Registration,
    },
    Stream(Box<dyn Write + Send>),
}

struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&UNFINISHED).retain(|path| *path != self.0);
    }
}

/// Dropping it without `commit` leaves no trace.
pub(crate) struct OutputFile {
    path: PathBuf,
    target: Target,
}

impl OutputFile {
    /// `-` is standard output.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        Self::tagged(path, inputs, "")
    }

    /// `tag` marks the temporary file, so that its owner can clear it away after being killed.
    pub fn tagged(path: &Path, inputs: &[PathBuf], tag: &str) -> Result<Self> {
        let fail = |error: io::Error| Error::unwritable(path.display(), &error);
        refuse_input(path, inputs)?;
        let target = match Destination::of(path).map_err(fail)? {
            Destination::StandardOutput => {
                return Ok(Self {
                    path: "standard output".into(),
                    target: Target::Stream(Box::new(io::stdout())),
                });
            }
            Destination::StandardError => Target::Stream(Box::new(io::stderr())),
            Destination::Stream => Target::Stream(Box::new(
                File::options().append(true).open(path).map_err(fail)?,
            )),
            Destination::File(destination) => {
                refuse_read_only(path)?;
                temporary_beside(destination, tag).map_err(fail)?
            }
        };
        Ok(Self {
            path: path.to_owned(),
            target,
        })
    }

    pub(super) fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub(super) fn temporary_path(&self) -> Option<&Path> {
        match &self.target {
            Target::Temporary { file, .. } => Some(file.path()),
            Target::Stream(_) => None,
        }
    }

    pub fn error(&self, error: &io::Error) -> Error {
        Error::unwritable(self.path.display(), error)
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| self.error(&error))
    }

    pub fn holding(mut self, bytes: impl AsRef<[u8]>) -> Result<Self> {
        self.put(bytes.as_ref()).map(|()| self)
    }

    pub fn commit(mut self) -> Result<()> {
        self.flush().map_err(|error| self.error(&error))?;
        match self.target {
            Target::Temporary {
                file,
                destination,
                _registration,
            } => file
                .persist(destination)
                .map(drop)
                .map_err(|failed| Error::unwritable(self.path.display(), &failed.error)),
            Target::Stream(_) => Ok(()),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Temporary { file, .. } => file.as_file_mut(),
            Target::Stream(stream) => stream,
        }
    }
}

fn temporary_beside(destination: PathBuf, tag: &str) -> io::Result<Target> {
    let folder = folder_of(&destination);
    std::fs::create_dir_all(folder)?;
    let replaced = destination.metadata().ok();
    let mut unfinished = lock(&UNFINISHED);
    let prefix = format!("{TEMPORARY_PREFIX}{tag}");
    let create = |path: &Path| match &replaced {
        Some(replaced) => create_like(path, replaced),
        // Opened like any file, so that it gets the user's usual permissions.
        None => File::create_new(path),
    };
    let file = tempfile::Builder::new()
        .prefix(&prefix)
        .rand_bytes(RANDOM_LETTERS)
        .make_in(folder, create)?;
    unfinished.push(file.path().to_owned());
    let registration = Registration(file.path().to_owned());
    Ok(Target::Temporary {
        file,
        destination,
        _registration: registration,
    })
}

/// With the owner, group and mode of the file that it replaces, and at no moment more open than that.
#[cfg(unix)]
fn create_like(path: &Path, replaced: &Metadata) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    // Only root may give a file away, and some file systems have neither owners nor modes.
    let _ = fchown(&file, None, Some(replaced.gid()));
    let _ = fchown(&file, Some(replaced.uid()), None);
    let _ = file.set_permissions(replaced.permissions());
    Ok(file)
}

#[cfg(not(unix))]
fn create_like(path: &Path, _replaced: &Metadata) -> io::Result<File> {
    File::create_new(path)
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
