//! Many traces to one set of tables: discover, schedule, resume and merge.
//!
//! Each trace's rows go to a file of their own, named for everything that they depend on. So a
//! rerun skips a trace by finding that file, and shards never write the same one.

mod archive;
mod discover;
mod folder;
mod jobs;
mod merge;
mod part;
mod schedule;
mod shard;
mod tables;

pub(crate) use merge::merge;
pub(crate) use shard::Shard;

use crate::analysis::Options;
use crate::error::Result;
use folder::{Folder, Manifest};
use std::path::PathBuf;

pub(crate) struct Batch {
    /// Files, folders, archives and patterns.
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    pub shard: Shard,
    pub options: Options,
    /// Changes whenever an option changes that results depend on.
    pub fingerprint: String,
    pub with_reports: bool,
    pub with_annotated: bool,
    pub memory_budget: u64,
}

/// What a run tells its progress bar.
pub(crate) enum Advance {
    Found(u64),
    Finished,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub files: usize,
    pub reused: usize,
    /// The reason for each failure.
    pub failures: Vec<String>,
}

impl Batch {
    /// Works through this shard. Without others to wait for, it also writes the tables.
    pub fn run(&self, progress: &(dyn Fn(Advance) + Sync)) -> Result<Outcome> {
        let files = discover::files(&self.inputs, &self.output)?;
        let folder = Folder::create(&self.output)?;
        folder.begin(self.shard);
        let (parts, reused) = schedule::run(self, &folder, &files, progress)?;
        let manifest = Manifest { shard: self.shard, settings: self.settings(), parts };
        folder.write_manifest(&manifest)?;
        let failures = manifest.parts.iter().filter_map(|part| part.failure.clone()).collect();
        let outcome = Outcome { files: manifest.parts.len(), reused, failures };
        if self.shard.count == 1 {
            tables::write_tables(&folder, vec![manifest], true)?;
        }
        Ok(outcome)
    }

    fn settings(&self) -> String {
        folder::digest(&[
            env!("CARGO_PKG_VERSION"),
            &self.fingerprint,
            &format!("{} {}", self.with_reports, self.with_annotated),
        ])
    }
}
