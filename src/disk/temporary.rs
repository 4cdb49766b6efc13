//! The hidden files in which outputs are written, and their removal if a run ends early.
//!
//! A temporary file lies beside its destination, since a rename is atomic only within one file
//! system. Its name is `.rooftrace-`, an optional tag, and six random letters or digits.
//!
//! | If the run | its temporary files are removed |
//! |---|---|
//! | fails | as each [`TemporaryFile`] is dropped |
//! | is interrupted | by the signal handler, through [`abandon_and_exit`] |
//! | is killed | by a later run that uses the same tag, through [`remove_leftovers`] |

use super::folder_of;
use crate::parallel::lock;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::NamedTempFile;

const NAME_PREFIX: &str = ".rooftrace-";
const RANDOM_CHARACTERS: usize = 6;

/// The temporary files and folders of this process, for a signal handler to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes every unfinished file of this process, and exits.
pub(crate) fn abandon_and_exit(status: i32) -> ! {
    // The lock is held until the exit, so that no other thread begins a file meanwhile.
    let unfinished = lock(&UNFINISHED);
    for path in unfinished.iter() {
        // The process must end whatever happens, and a file that stays is hidden.
        let _ = if path.is_dir() {
            std::fs::remove_dir_all(path)
        } else {
            std::fs::remove_file(path)
        };
    }
    std::process::exit(status)
}

/// Removes the temporary files with this tag that a killed process left in `folder`.
///
/// All errors are ignored. The folder need not exist yet, and a file that stays is hidden and in
/// nobody's way.
pub(crate) fn remove_leftovers(folder: &Path, tag: &str) {
    let Ok(entries) = folder.read_dir() else {
        return;
    };
    for entry in entries.flatten() {
        if is_temporary_name(&entry.file_name().to_string_lossy(), tag) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Whether `name` has exactly the form of a temporary file with this tag.
fn is_temporary_name(name: &str, tag: &str) -> bool {
    let Some(after_prefix) = name.strip_prefix(NAME_PREFIX) else {
        return false;
    };
    let Some(random) = after_prefix.strip_prefix(tag) else {
        return false;
    };
    random.len() == RANDOM_CHARACTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// A hidden file that will be renamed to its destination. Dropping it removes the file.
pub(super) struct TemporaryFile {
    file: NamedTempFile,
    destination: PathBuf,
    /// This field comes after `file`, so that the file is gone before it is taken off the list.
    _registration: Registration,
}

/// Keeps a path listed in [`UNFINISHED`] for as long as this value lives.
pub(super) struct Registration(PathBuf);

#[cfg(feature = "nsight")]
impl Registration {
    pub fn of(path: &Path) -> Self {
        lock(&UNFINISHED).push(path.to_owned());
        Self(path.to_owned())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&UNFINISHED).retain(|path| *path != self.0);
    }
}

impl TemporaryFile {
    /// Creates an empty file in the folder of `destination`, and that folder too if need be.
    pub fn beside(destination: PathBuf, tag: &str) -> io::Result<Self> {
        let folder = folder_of(&destination);
        std::fs::create_dir_all(folder)?;
        // A destination that cannot be examined usually does not exist, so nothing is replaced.
        let replaced = destination.metadata().ok();

        // The list is locked first, so that a signal handler cannot miss the new file.
        let mut unfinished = lock(&UNFINISHED);
        let file = tempfile::Builder::new()
            .prefix(&format!("{NAME_PREFIX}{tag}"))
            .rand_bytes(RANDOM_CHARACTERS)
            .make_in(folder, |path| match &replaced {
                Some(replaced) => create_like(path, replaced),
                // A new file is opened like any other, so it gets the user's usual permissions.
                None => File::create_new(path),
            })?;
        unfinished.push(file.path().to_owned());
        let registration = Registration(file.path().to_owned());
        Ok(Self {
            file,
            destination,
            _registration: registration,
        })
    }

    /// The hidden path at which the file lies until it is renamed.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn file_mut(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    /// Puts the file in place of its destination, in one atomic step.
    pub fn rename_to_destination(self) -> io::Result<()> {
        self.file.persist(self.destination)?;
        Ok(())
    }
}

/// Creates a file with the owner, the group and the mode of the file that it will replace. It
/// starts out private, so that at no moment can more people read it than can read the old file.
#[cfg(unix)]
fn create_like(path: &Path, replaced: &Metadata) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
    const OWNER_ONLY: u32 = 0o600;
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(OWNER_ONLY)
        .open(path)?;
    // Each of these may fail, and the file is still good. Only root may give a file away, and some
    // file systems have neither owners nor modes. The group is set on its own, since a user who may
    // not change the owner often may change the group.
    let _ = fchown(&file, None, Some(replaced.gid()));
    let _ = fchown(&file, Some(replaced.uid()), None);
    let _ = file.set_permissions(replaced.permissions());
    Ok(file)
}

#[cfg(not(unix))]
fn create_like(path: &Path, _replaced: &Metadata) -> io::Result<File> {
    File::create_new(path)
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn a_leftover_has_the_tag_and_exactly_six_more_characters() {
        assert!(is_temporary_name(".rooftrace-0-of-2-aB3xYz", "0-of-2-"));
        assert!(!is_temporary_name(".rooftrace-1-of-2-aB3xYz", "0-of-2-"));
        assert!(!is_temporary_name(".rooftrace-0-of-2-my-notes", "0-of-2-"));
    }
}
