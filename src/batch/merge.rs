//! The `merge` command: checks that every shard of one run has finished, and joins their parts.
//!
//! A folder can hold the manifests of several runs, since a new run replaces them one shard at a
//! time. The shard that finished last says which run is meant. Another shard belongs to that run if
//! it has the same number of shards, the same settings, and inputs that are not plainly different.
//!
//! For example, suppose that shard 0/2 ran with `--report`, and shard 1/2 later ran without it.
//! Shard 0 then counts as missing, and the message gives the options as the reason.

use super::analyse::Settings;
use super::folder::Folder;
use super::given::Likeness;
use super::locks::Locks;
use super::manifest::Manifest;
use super::tables::write_tables;
use super::{Outcome, Shard};
use crate::api::Options;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::units::ranges;
use std::collections::BTreeSet;
use std::path::Path;

/// Writes the tables of the batch in the folder `path`. If shards are missing, it fails and writes
/// no table, unless `allow_missing` is set. If `options` are those of the shards, the ranks of each job
/// are also read together.
pub(crate) fn merge(path: &Path, allow_missing: bool, options: &Options) -> Result<Outcome> {
    let folder = Folder::at(path, std::iter::empty())?;
    if !folder.is_marked() {
        let problem = format!(
            "it is not the output of a batch; give the folder that {} wrote",
            Control::Batch
        );
        return Err(Error::input(path.display(), problem));
    }
    let locks = Locks::for_merge(path)?;
    folder.claim_tables()?;
    let Some(run) = LatestRun::among(folder.manifests()) else {
        let problem = format!("no shard has finished; run {} first", Control::Batch);
        return Err(Error::input(path.display(), problem));
    };

    let mut warnings = Vec::new();
    if let Some(doubt) = &run.doubt {
        warnings.push(doubt.clone());
    }
    let missing = run.missing_shards();
    if !missing.is_empty() {
        let complaint = run.complaint_about(&missing);
        if !allow_missing {
            let problem = format!("{complaint}, or pass {}", Control::AllowMissing);
            return Err(Error::input(path.display(), problem));
        }
        warnings.push(complaint);
    }

    // The manifest keeps only a digest of the settings, so each choice of extras is tried.
    let settings = [(false, false), (true, false), (false, true), (true, true)]
        .into_iter()
        .map(|(with_reports, with_annotated)| {
            Settings::new(options, with_reports, with_annotated, Shard::WHOLE)
        })
        .find(|settings| settings.digest == run.manifests[0].settings);
    let written = write_tables(&folder, &run.manifests, settings.as_ref())?;
    warnings.extend(written.warnings);
    // A shard that is missing or still running may have parts that no manifest lists yet.
    if missing.is_empty() && locks.is_alone {
        folder.keep_only(&run.manifests, &written.job_parts);
    }
    Ok(Outcome::new(&run.manifests, 0, warnings))
}

/// The finished shards of the run that the newest manifest belongs to.
struct LatestRun {
    /// The number of shards that the run was divided into.
    shard_count: u64,
    manifests: Vec<Manifest>,
    /// If shards were left out for belonging to another run, the reason for the lowest of them.
    mismatch: Option<String>,
    /// A warning, if a shard was accepted although its inputs are not quite the newest shard's.
    doubt: Option<String>,
}

impl LatestRun {
    /// Picks the run from manifests that are sorted newest first. Without any, there is no run.
    fn among(manifests: Vec<Manifest>) -> Option<Self> {
        let mut manifests = manifests.into_iter();
        let newest = manifests.next()?;
        let shard_count = newest.shard.count;
        let (mut accepted, rejected): (Vec<Manifest>, Vec<Manifest>) = manifests
            .filter(|other| other.shard.count == shard_count)
            .partition(|other| mismatch(&newest, other).is_none());

        let lowest_rejected = rejected.iter().min_by_key(|other| other.shard.index);
        let mismatch = lowest_rejected.and_then(|other| mismatch(&newest, other));
        let doubt = accepted.iter().find_map(|other| doubt(&newest, other));
        accepted.push(newest);
        Some(Self {
            shard_count,
            manifests: accepted,
            mismatch,
            doubt,
        })
    }

    /// The indices of the shards that have no manifest in this run, in order.
    fn missing_shards(&self) -> Vec<u64> {
        let present: BTreeSet<u64> = self
            .manifests
            .iter()
            .map(|manifest| manifest.shard.index)
            .collect();
        (0..self.shard_count)
            .filter(|index| !present.contains(index))
            .collect()
    }

    /// The message that names the missing shards, of which there must be at least one.
    fn complaint_about(&self, missing: &[u64]) -> String {
        let count = self.shard_count;
        let first = missing[0];
        let cause = match &self.mismatch {
            Some(mismatch) => format!(", since {mismatch}"),
            None => String::new(),
        };
        format!(
            "missing shards of {count}: {}{cause}; run each, as with {} {first}/{count} and the others' arguments",
            ranges(missing),
            Control::Shard,
        )
    }
}

/// The reason why two shards are not of one run, or `None` if they are.
fn mismatch(newest: &Manifest, other: &Manifest) -> Option<String> {
    if let Some(newest_given) = &newest.given
        && let Some(other_given) = &other.given
        && newest_given.likeness(other_given) == Likeness::Different
    {
        return Some(format!(
            "shard {} was given {} but shard {} {}",
            other.shard, other_given.shown, newest.shard, newest_given.shown
        ));
    }
    if newest.settings != other.settings {
        return Some(format!(
            "shard {} ran with other options than shard {}, or another version of rooftrace",
            other.shard, newest.shard
        ));
    }
    None
}

/// A warning about two shards that count as one run, although their inputs differ a little.
fn doubt(newest: &Manifest, other: &Manifest) -> Option<String> {
    let newest_given = newest.given.as_ref()?;
    let other_given = other.given.as_ref()?;
    let shards = format!("shards {} and {}", other.shard, newest.shard);
    match newest_given.likeness(other_given) {
        Likeness::Changed => Some(format!(
            "the inputs changed between {shards}, so some rows may be missing or old; run every shard again"
        )),
        Likeness::Copied => Some(format!(
            "{shards} were given {} and {}; their files have the same paths and sizes, and are taken to be the same",
            other_given.shown, newest_given.shown
        )),
        Likeness::Same | Likeness::Different => None,
    }
}
