//! Turns many traces into one set of tables, for the commands `batch` and `merge`.
//!
//! A run has four stages:
//!
//! 1. [`discover`] turns the inputs into a list of files.
//! 2. [`schedule`] hands each trace to a worker, and [`analyse`] writes the trace's rows to a file
//!    of their own, called a *part*.
//! 3. The run writes a [`manifest`] that lists its parts, and so shows that it has finished.
//! 4. [`job_parts`] reads the ranks of each job together, and [`tables`] joins all parts into the
//!    Parquet and CSV tables and the index page.
//!
//! A part is named for everything that its rows depend on. So a rerun skips a trace by finding its
//! part, and two [shards](Shard) of one run never write the same file. A shard stops after stage 3,
//! and [`merge()`] does stage 4 once all shards have finished. [`layout`] shows the output folder.

mod analyse;
mod archive;
mod digest;
mod discover;
mod folder;
mod given;
mod job_parts;
mod jobs;
mod layout;
mod locks;
mod manifest;
mod merge;
mod part;
mod schedule;
mod shard;
mod stamp;
mod tables;
mod workers;

pub(crate) use merge::merge;
pub(crate) use shard::Shard;

use crate::api::Options;
use crate::error::{Error, Result};
use analyse::Settings;
use discover::Found;
use folder::Folder;
use given::Given;
use locks::Locks;
use manifest::{Manifest, PartEntry};
use std::path::PathBuf;

/// What one run of `batch` is asked to do.
pub(crate) struct Batch {
    /// Files, folders, archives and patterns.
    pub inputs: Vec<PathBuf>,
    /// The folder for the results.
    pub output: PathBuf,
    pub shard: Shard,
    pub options: Options,
    /// The file that listed inputs, if there was one. Like any input, it is never overwritten.
    pub list: Option<PathBuf>,
    /// Whether each trace also gets a report.
    pub with_reports: bool,
    /// Whether each trace also gets an annotated copy.
    pub with_annotated: bool,
    /// The bytes of memory that the traces being analysed may need together, by estimate.
    pub memory_budget: u64,
}

/// What a run tells its progress bar.
pub(crate) enum Advance {
    /// This many more traces were found. The members of an archive are found one at a time.
    Found(u64),
    /// One trace is finished.
    Finished,
}

/// What a finished `batch` or `merge` reports to the user.
pub(crate) struct Outcome {
    /// The number of traces, including those that failed.
    pub files: usize,
    /// The number of traces whose parts an earlier run had made.
    pub reused: usize,
    /// The path and the reason of each failure, sorted.
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

impl Outcome {
    fn new(manifests: &[Manifest], reused: usize, warnings: Vec<String>) -> Self {
        let parts = manifest::all_parts(manifests);
        let mut failures: Vec<String> = parts.filter_map(|part| part.failure.clone()).collect();
        failures.sort();
        Self {
            files: manifest::all_parts(manifests).count(),
            reused,
            failures,
            warnings,
        }
    }
}

impl Batch {
    /// Analyses this shard's traces. If the shard is the whole batch, it also writes the tables.
    pub fn run(&self, progress: &(dyn Fn(Advance) + Sync)) -> Result<Outcome> {
        // Nothing on disk changes until the inputs have been checked.
        let found = discover::files(&self.inputs)?;
        let given = Given::new(&self.inputs, &found.files);
        let files_to_protect = found
            .files
            .iter()
            .chain(&self.list)
            .chain(&self.options.files);
        let folder = Folder::at(&self.output, files_to_protect)?;
        let has_other_results = has_results_of_other_inputs(&folder, &given);
        refuse_missing_inputs(&found, has_other_results)?;

        folder.claim(self.shard)?;
        let locks = Locks::for_batch(&self.output, self.shard)?;
        let earlier_manifest = folder.manifest(self.shard);
        folder.begin_shard(self.shard);
        let done = schedule::run(self, &folder, &found.files, progress)?;

        // A run that could read nothing must not replace good results with a table of failures.
        if has_other_results
            && locks.is_alone
            && let Some(failure) = first_failure_if_all_failed(&done.parts)
        {
            if let Some(manifest) = &earlier_manifest {
                folder.write_manifest(manifest)?;
            }
            let problem = format!("its results were kept, since no input could be read: {failure}");
            return Err(Error::input(self.output.display(), problem));
        }

        let manifest = Manifest {
            shard: self.shard,
            settings: self.settings().digest,
            given: Some(given),
            parts: done.parts,
        };
        folder.write_manifest(&manifest)?;

        let manifests = [manifest];
        let mut warnings = [found.warnings, done.warnings].concat();
        if locks.is_alone {
            let written = tables::write_tables(&folder, &manifests, Some(&self.settings()))?;
            warnings.extend(written.warnings);
            // A missing input may be mistyped, and an unfinished run may have made parts for the
            // path that was meant. Those parts are kept for the next try.
            if found.missing.is_empty() {
                folder.keep_only(&manifests, &written.job_parts);
            }
        }
        Ok(Outcome::new(&manifests, done.reused, warnings))
    }

    fn settings(&self) -> Settings<'_> {
        Settings::new(
            &self.options,
            self.with_reports,
            self.with_annotated,
            self.shard,
        )
    }
}

/// Whether the folder holds results that may have come from other files than this run's.
fn has_results_of_other_inputs(folder: &Folder, given: &Given) -> bool {
    let manifests = folder.manifests();
    if manifests.is_empty() {
        return folder.has_tables();
    }
    manifests.iter().any(|manifest| match &manifest.given {
        Some(earlier) => earlier.files != given.files,
        None => true,
    })
}

/// Fails if an input does not exist, since the path is probably mistyped.
///
/// There is one exception. If some inputs do exist, and no other run's results would be replaced, a
/// missing input becomes a row like any other failure.
fn refuse_missing_inputs(found: &Found, has_other_results: bool) -> Result<()> {
    let Some(first_missing) = found.missing.first() else {
        return Ok(());
    };
    let some_inputs_exist = found.missing.len() < found.files.len();
    if some_inputs_exist && !has_other_results {
        return Ok(());
    }
    let more = match found.missing.len() - 1 {
        0 => String::new(),
        count => format!(", and {count} more of the inputs are missing"),
    };
    let problem =
        format!("there is no such file or folder{more}; nothing was changed, so check the path");
    Err(Error::input(first_missing.display(), problem))
}

fn first_failure_if_all_failed(parts: &[PartEntry]) -> Option<&str> {
    if parts.iter().any(|part| part.failure.is_none()) {
        return None;
    }
    parts.first()?.failure.as_deref()
}
