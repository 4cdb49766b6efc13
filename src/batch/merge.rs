//! Checks that every shard has finished, and joins their parts.

use super::Outcome;
use super::folder::Folder;
use super::tables::write_tables;
use crate::analysis::comms::rank_ranges;
use crate::error::{Error, Result};
use std::collections::BTreeSet;
use std::path::Path;

/// Also gives the shards that are missing, which is an error unless allowed.
pub(crate) fn merge(path: &Path, allow_missing: bool) -> Result<(Outcome, Option<String>)> {
    let folder = Folder::open(path)?;
    let mut manifests = folder.manifests()?;
    let newest = manifests.first().map(|manifest| (manifest.shard.count, manifest.settings.clone()));
    let (count, settings) =
        newest.ok_or_else(|| Error::input(path.display(), "no shard has finished; run `rooftrace batch` first"))?;
    manifests.retain(|manifest| manifest.shard.count == count && manifest.settings == settings);
    let present: BTreeSet<u64> = manifests.iter().map(|manifest| manifest.shard.index).collect();
    let missing: Vec<u64> = (0..count).filter(|index| !present.contains(index)).collect();
    let complaint = missing.first().map(|first| {
        format!(
            "missing shards of {count}: {}; run each, as with --shard {first}/{count} and the others' options",
            rank_ranges(&missing)
        )
    });
    if let Some(complaint) = complaint.as_ref().filter(|_| !allow_missing) {
        return Err(Error::input(path.display(), format!("{complaint}, or pass --allow-missing")));
    }
    let parts = || manifests.iter().flat_map(|manifest| &manifest.parts);
    let outcome = Outcome {
        files: parts().count(),
        reused: 0,
        failures: parts().filter_map(|part| part.failure.clone()).collect(),
    };
    write_tables(&folder, manifests, missing.is_empty())?;
    Ok((outcome, complaint))
}
