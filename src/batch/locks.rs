//! Decides who may work in a batch's folder at once: one whole batch, or distinct shards and a
//! merge.
//!
//! | Lock | Whole batch | Shard | Merge |
//! |---|---|---|---|
//! | `folder` | alone, or it fails | shared, or it fails | shared, or it fails |
//! | the shard's own | | alone, or it fails | |
//! | `merge` | | | alone, after waiting |
//! | `parts` | | shared, after waiting | alone, if it is free |
//!
//! A running shard has written parts that no manifest lists yet. So a merge may remove unlisted
//! parts only while it holds `parts` alone.

use super::Shard;
use crate::disk::{Access, Lock};
use crate::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

/// The hidden subfolder that holds the lock files.
const LOCKS_FOLDER: &str = ".rooftrace.locks";
const FOLDER_LOCK: &str = "folder";
const PARTS_LOCK: &str = "parts";
const MERGE_LOCK: &str = "merge";

/// The locks of one process. They are held until this value is dropped.
pub(super) struct Locks {
    _held: Vec<Lock>,
    /// Whether no other shard is at work, so that files that no manifest lists can be removed.
    pub is_alone: bool,
}

impl Locks {
    /// The locks for a whole batch, or for one shard of a batch.
    pub fn for_batch(folder: &Path, shard: Shard) -> Result<Self> {
        let lock_files = create_locks_folder(folder)?;
        if shard == Shard::WHOLE {
            let folder_lock = lock_folder(folder, &lock_files, Access::Exclusive)?;
            return Ok(Self {
                _held: vec![folder_lock],
                is_alone: true,
            });
        }

        let folder_lock = lock_folder(folder, &lock_files, Access::Shared)?;
        let shard_file = lock_files.join(format!("{}shard", shard.tag()));
        let Some(shard_lock) = Lock::attempt(&shard_file, Access::Exclusive) else {
            let problem = format!(
                "shard {shard} is already running there; wait for it, or give another shard"
            );
            return Err(Error::new(ErrorKind::Output, folder.display(), problem));
        };
        let parts_lock = Lock::wait(&lock_files.join(PARTS_LOCK), Access::Shared);
        Ok(Self {
            _held: vec![folder_lock, shard_lock, parts_lock],
            is_alone: false,
        })
    }

    pub fn for_merge(folder: &Path) -> Result<Self> {
        let lock_files = create_locks_folder(folder)?;
        let folder_lock = lock_folder(folder, &lock_files, Access::Shared)?;
        let merge_lock = Lock::wait(&lock_files.join(MERGE_LOCK), Access::Exclusive);
        let parts_lock = Lock::attempt(&lock_files.join(PARTS_LOCK), Access::Exclusive);

        let is_alone = parts_lock.is_some();
        let mut held = vec![folder_lock, merge_lock];
        if let Some(parts_lock) = parts_lock {
            held.push(parts_lock);
        }
        Ok(Self {
            _held: held,
            is_alone,
        })
    }
}

/// Makes sure that the subfolder for lock files exists, and returns its path.
fn create_locks_folder(folder: &Path) -> Result<PathBuf> {
    let lock_files = folder.join(LOCKS_FOLDER);
    std::fs::create_dir_all(&lock_files)
        .map_err(|error| Error::unwritable(folder.display(), &error))?;
    Ok(lock_files)
}

/// Takes the lock on the whole folder, or fails at once if another batch is in the way.
fn lock_folder(folder: &Path, lock_files: &Path, access: Access) -> Result<Lock> {
    Lock::attempt(&lock_files.join(FOLDER_LOCK), access).ok_or_else(|| {
        let problem = "another batch is running there; wait for it, or choose another folder";
        Error::new(ErrorKind::Output, folder.display(), problem)
    })
}
