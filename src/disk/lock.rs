//! Advisory locks, which end with their process however that ends.

use std::fs::{File, TryLockError};
use std::path::Path;

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// Held until dropped. Some cluster file systems have no locks; work goes on there without.
pub(crate) struct Lock {
    _file: Option<File>,
}

impl Lock {
    /// `None` while another process is in the way.
    pub fn attempt(path: &Path, access: Access) -> Option<Self> {
        let file = open(path);
        let outcome = file.as_ref().map(|file| match access {
            Access::Shared => file.try_lock_shared(),
            Access::Exclusive => file.try_lock(),
        });
        match outcome {
            Some(Err(TryLockError::WouldBlock)) => None,
            _ => Some(Self { _file: file }),
        }
    }

    pub fn wait(path: &Path, access: Access) -> Self {
        let file = open(path);
        let _unsupported = file.as_ref().map(|file| match access {
            Access::Shared => file.lock_shared(),
            Access::Exclusive => file.lock(),
        });
        Self { _file: file }
    }
}

/// NFS grants exclusive locks only to writers; a folder, or another user's file, can only be read.
fn open(path: &Path) -> Option<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .or_else(|_| File::open(path))
        .ok()
}
