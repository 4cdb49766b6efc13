//! Who may work in a folder at once: one whole batch, or distinct shards and a merge.

use super::Shard;
use crate::disk::{Access, Lock};
use crate::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

const LOCKS: &str = ".rooftrace.locks";
/// A whole batch holds it alone; shards and merges share it.
const FOLDER: &str = "folder";
/// Shards share it while they write parts, and whoever removes old parts holds it alone.
const PARTS: &str = "parts";
const MERGE: &str = "merge";

/// Held until dropped.
pub(super) struct Locks {
    _held: Vec<Lock>,
    /// No shard is at work, so what no manifest lists can go.
    pub is_alone: bool,
}

impl Locks {
    pub fn for_batch(folder: &Path, shard: Shard) -> Result<Self> {
        let locks = locks_in(folder)?;
        if shard == Shard::WHOLE {
            let whole = Lock::attempt(&locks.join(FOLDER), Access::Exclusive)
                .ok_or_else(|| busy(folder))?;
            return Ok(Self {
                _held: vec![whole],
                is_alone: true,
            });
        }
        let shared =
            Lock::attempt(&locks.join(FOLDER), Access::Shared).ok_or_else(|| busy(folder))?;
        let own = Lock::attempt(
            &locks.join(format!("{}shard", shard.tag())),
            Access::Exclusive,
        )
        .ok_or_else(|| {
            let problem = format!(
                "shard {shard} is already running there; wait for it, or give another shard"
            );
            Error::new(ErrorKind::Output, folder.display(), problem)
        })?;
        Ok(Self {
            _held: vec![shared, own, Lock::wait(&locks.join(PARTS), Access::Shared)],
            is_alone: false,
        })
    }

    pub fn for_merge(folder: &Path) -> Result<Self> {
        let locks = locks_in(folder)?;
        let shared =
            Lock::attempt(&locks.join(FOLDER), Access::Shared).ok_or_else(|| busy(folder))?;
        let turn = Lock::wait(&locks.join(MERGE), Access::Exclusive);
        let parts = Lock::attempt(&locks.join(PARTS), Access::Exclusive);
        Ok(Self {
            is_alone: parts.is_some(),
            _held: [shared, turn].into_iter().chain(parts).collect(),
        })
    }
}

fn locks_in(folder: &Path) -> Result<PathBuf> {
    let locks = folder.join(LOCKS);
    std::fs::create_dir_all(&locks).map_err(|error| Error::unwritable(folder.display(), &error))?;
    Ok(locks)
}

fn busy(folder: &Path) -> Error {
    let problem = "another batch is running there; wait for it, or choose another folder";
    Error::new(ErrorKind::Output, folder.display(), problem)
}
