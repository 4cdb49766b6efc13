//! The stored list of what one shard did. The names of the fields are part of the folder's format.

use super::Shard;
use super::given::Given;
use serde::{Deserialize, Serialize};

/// The parts of one shard, and what they were made from. A shard writes its manifest after all its
/// parts, so a manifest shows that the shard is complete.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub shard: Shard,
    /// A digest of the options and of rooftrace's version.
    pub settings: String,
    /// The shard's inputs. Manifests that release 0.1.1 wrote do not have them.
    pub given: Option<Given>,
    /// One entry for each trace, sorted by path.
    pub parts: Vec<PartEntry>,
}

/// A manifest's entry for one trace.
#[derive(Serialize, Deserialize)]
pub(super) struct PartEntry {
    /// The trace's path, which is `archive!/member` for a member of an archive.
    pub path: String,
    /// The name of the file in `parts/` that holds the trace's rows.
    pub file: String,
    /// If the trace could not be analysed, its path and the reason, as a line for the user.
    pub failure: Option<String>,
}

/// The entries of several manifests, one manifest after the other.
pub(super) fn all_parts(manifests: &[Manifest]) -> impl Iterator<Item = &PartEntry> {
    manifests.iter().flat_map(|manifest| &manifest.parts)
}
