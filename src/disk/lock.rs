//! Advisory file locks, which keep two rooftrace processes from writing the same results.
//!
//! The system releases a lock when its process ends, however that happens, so a killed run leaves
//! no stale lock. Some cluster file systems have no locks at all. Work must still be possible
//! there, so any failure to lock, other than a rival holding the lock, counts as success.

use std::fs::File;
use std::fs::TryLockError;
use std::path::Path;

/// Whether other processes may hold a lock at the same time.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// A lock on a file or a folder. It is held until this value is dropped.
pub(crate) struct Lock {
    /// Closing the file releases the lock. It is `None` if the file could not be opened.
    _file: Option<File>,
}

impl Lock {
    /// Takes the lock without waiting. Returns `None` while another process is in the way.
    pub fn attempt(path: &Path, access: Access) -> Option<Self> {
        let Some(file) = open_for_locking(path) else {
            return Some(Self { _file: None });
        };
        let outcome = match access {
            Access::Shared => file.try_lock_shared(),
            Access::Exclusive => file.try_lock(),
        };
        match outcome {
            Err(TryLockError::WouldBlock) => None,
            Ok(()) | Err(TryLockError::Error(_)) => Some(Self { _file: Some(file) }),
        }
    }

    /// Takes the lock, and waits for as long as another process is in the way.
    pub fn wait(path: &Path, access: Access) -> Self {
        let Some(file) = open_for_locking(path) else {
            return Self { _file: None };
        };
        // An error is taken to mean that the file system has no locks, and work goes on without.
        let _ = match access {
            Access::Shared => file.lock_shared(),
            Access::Exclusive => file.lock(),
        };
        Self { _file: Some(file) }
    }
}

/// Opens the file to be locked, and creates it if need be. Returns `None` if it cannot be opened.
fn open_for_locking(path: &Path) -> Option<File> {
    // NFS grants exclusive locks only to writers, so writing is tried first. A folder, or another
    // user's file, can only be opened for reading.
    let for_writing = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path);
    for_writing.or_else(|_| File::open(path)).ok()
}
