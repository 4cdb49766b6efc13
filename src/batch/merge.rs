//! Checks that every shard of one run has finished, and joins their parts.

use super::Outcome;
use super::folder::{Folder, Manifest};
use super::given::Likeness;
use super::locks::Locks;
use super::tables::write_tables;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::units::ranges;
use std::collections::BTreeSet;
use std::path::Path;

/// The shard that finished last says which run is meant.
pub(crate) fn merge(path: &Path, allow_missing: bool) -> Result<Outcome> {
    let fail = |problem: &str| Error::input(path.display(), problem);
    let folder = Folder::at(path, std::iter::empty())?;
    if !folder.is_marked() {
        return Err(fail(&format!(
            "it is not the output of a batch; give the folder that {} wrote",
            Control::Batch
        )));
    }
    let locks = Locks::for_merge(path)?;
    folder.claim_tables()?;
    let mut all = folder.manifests().into_iter();
    let newest = all.next().ok_or_else(|| {
        fail(&format!(
            "no shard has finished; run {} first",
            Control::Batch
        ))
    })?;
    let count = newest.shard.count;
    let (mut manifests, mut others): (Vec<Manifest>, Vec<Manifest>) = all
        .filter(|manifest| manifest.shard.count == count)
        .partition(|other| mismatch(&newest, other).is_none());
    others.sort_by_key(|other| other.shard.index);
    let cause = others.first().and_then(|other| mismatch(&newest, other));
    let mut warnings = Vec::from_iter(manifests.iter().find_map(|other| doubt(&newest, other)));
    manifests.push(newest);

    let present: BTreeSet<u64> = manifests
        .iter()
        .map(|manifest| manifest.shard.index)
        .collect();
    let missing: Vec<u64> = (0..count)
        .filter(|index| !present.contains(index))
        .collect();
    if let Some(first) = missing.first() {
        let complaint = format!(
            "missing shards of {count}: {}{}; run each, as with {} {first}/{count} and the others' arguments",
            ranges(&missing),
            cause.map_or(String::new(), |cause| format!(", since {cause}")),
            Control::Shard,
        );
        if !allow_missing {
            return Err(fail(&format!(
                "{complaint}, or pass {}",
                Control::AllowMissing
            )));
        }
        warnings.push(complaint);
    }
    warnings.extend(write_tables(&folder, &manifests)?);
    if missing.is_empty() && locks.is_alone {
        folder.keep_only(&manifests);
    }
    Ok(Outcome {
        warnings,
        ..Outcome::of(&manifests)
    })
}

/// Why two shards are not of one run.
fn mismatch(newest: &Manifest, other: &Manifest) -> Option<String> {
    let ours = newest.shard;
    let theirs = other.shard;
    if let Some((given, other_given)) = newest.given.as_ref().zip(other.given.as_ref())
        && given.likeness(other_given) == Likeness::Different
    {
        return Some(format!(
            "shard {theirs} was given {} but shard {ours} {}",
            other_given.shown, given.shown
        ));
    }
    (newest.settings != other.settings)
        .then(|| format!("shard {theirs} ran with other options than shard {ours}, or another version of rooftrace"))
}

fn doubt(newest: &Manifest, other: &Manifest) -> Option<String> {
    let shards = format!("shards {} and {}", other.shard, newest.shard);
    let (given, other_given) = newest.given.as_ref().zip(other.given.as_ref())?;
    match given.likeness(other_given) {
        Likeness::Changed => Some(format!(
            "the inputs changed between {shards}, so some rows may be missing or old; run every shard again"
        )),
        Likeness::Copied => Some(format!(
            "{shards} were given {} and {}; their files have the same paths and sizes, and are taken to be the same",
            other_given.shown, given.shown
        )),
        Likeness::Same | Likeness::Different => None,
    }
}
