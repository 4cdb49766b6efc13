//! Many traces to one set of tables: discover, schedule, resume and merge.
//!
//! Each trace's rows go to a file of their own, named for everything that they depend on. So a
//! rerun skips a trace by finding that file, and shards never write the same one.

mod archive;
mod discover;
mod folder;
mod given;
mod jobs;
mod locks;
mod merge;
mod part;
mod schedule;
mod shard;
mod tables;

pub(crate) use merge::merge;
pub(crate) use shard::Shard;

use crate::api::Options;
use crate::error::{Error, Result};
use discover::Found;
use folder::{Folder, Manifest};
use given::Given;
use locks::Locks;
use std::path::PathBuf;

pub(crate) struct Batch {
    /// Files, folders, archives and patterns.
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    pub shard: Shard,
    pub options: Options,
    /// The file that listed inputs, if any.
    pub list: Option<PathBuf>,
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
    pub warnings: Vec<String>,
}

impl Outcome {
    fn of(manifests: &[Manifest]) -> Self {
        let parts = || manifests.iter().flat_map(|manifest| &manifest.parts);
        let mut failures: Vec<String> = parts().filter_map(|part| part.failure.clone()).collect();
        failures.sort();
        Self {
            files: parts().count(),
            failures,
            ..Self::default()
        }
    }
}

impl Batch {
    /// Works through this shard. Without others to wait for, it also writes the tables.
    pub fn run(&self, progress: &(dyn Fn(Advance) + Sync)) -> Result<Outcome> {
        let found = discover::files(&self.inputs)?;
        let given = Given::new(&self.inputs, &found.files);
        let folder = Folder::at(
            &self.output,
            found
                .files
                .iter()
                .chain(&self.list)
                .chain(&self.options.files),
        )?;
        let has_other_results = has_other_results(&given, &folder);
        refuse_missing(&found, has_other_results)?;
        folder.claim(self.shard)?;
        let locks = Locks::for_batch(&self.output, self.shard)?;
        let earlier = folder.manifest(self.shard);
        folder.begin(self.shard);
        let done = schedule::run(self, &folder, &found.files, progress)?;
        let have_all_failed = done.parts.iter().all(|part| part.failure.is_some());
        let first_failure = done.parts.first().and_then(|part| part.failure.as_ref());
        if let Some(first) =
            first_failure.filter(|_| have_all_failed && has_other_results && locks.is_alone)
        {
            earlier
                .iter()
                .try_for_each(|manifest| folder.write_manifest(manifest))?;
            let problem = format!("its results were kept, since no input could be read: {first}");
            return Err(Error::input(self.output.display(), problem));
        }
        let manifests = [Manifest {
            shard: self.shard,
            settings: self.settings(),
            given: Some(given),
            parts: done.parts,
        }];
        folder.write_manifest(&manifests[0])?;
        let mut warnings = [found.warnings, done.warnings].concat();
        if locks.is_alone {
            warnings.extend(tables::write_tables(&folder, &manifests)?);
            // An unfinished run's parts may be what a mistyped input stood for.
            if found.missing.is_empty() {
                folder.keep_only(&manifests);
            }
        }
        Ok(Outcome {
            reused: done.reused,
            warnings,
            ..Outcome::of(&manifests)
        })
    }

    fn settings(&self) -> String {
        let extras = format!("{} {}", self.with_reports, self.with_annotated);
        folder::digest(&[
            env!("CARGO_PKG_VERSION"),
            &self.options.fingerprint(),
            &extras,
        ])
    }
}

fn has_other_results(given: &Given, folder: &Folder) -> bool {
    let manifests = folder.manifests();
    let is_of_this_run = |manifest: &Manifest| {
        manifest
            .given
            .as_ref()
            .is_some_and(|other| other.files == given.files)
    };
    if manifests.is_empty() {
        folder.has_tables()
    } else {
        !manifests.iter().all(is_of_this_run)
    }
}

/// A missing input is a row like any failure only where no other run's results would give way to it.
fn refuse_missing(found: &Found, has_other_results: bool) -> Result<()> {
    let Some(first) = found.missing.first() else {
        return Ok(());
    };
    if !has_other_results && found.missing.len() < found.files.len() {
        return Ok(());
    }
    let more = match found.missing.len() - 1 {
        0 => String::new(),
        count => format!(", and {count} more of the inputs are missing"),
    };
    let problem =
        format!("there is no such file or folder{more}; nothing was changed, so check the path");
    Err(Error::input(first.display(), problem))
}
