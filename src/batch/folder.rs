//! The layout of a batch's output folder, and its version.

use super::Shard;
use crate::error::{Error, Result};
use crate::output::atomic::{OutputFile, TEMPORARY_PREFIX};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

pub(super) const MARKER: &str = "rooftrace-batch.json";
const FORMAT_VERSION: u32 = 1;
const PARTS: &str = "parts";
const SHARDS: &str = "shards";
/// Reports and annotated traces, a folder for each input.
pub(super) const EXTRAS: &str = "traces";

#[derive(Serialize, Deserialize)]
struct Marker {
    format_version: u32,
}

/// Written last, so that it shows a shard to be complete.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub shard: Shard,
    pub settings: String,
    pub parts: Vec<PartName>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartName {
    pub path: String,
    pub file: String,
    pub failure: Option<String>,
}

pub(super) fn digest(parts: &[&str]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(parts.join("\0").as_bytes()))
}

pub(super) struct Folder(pub PathBuf);

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| Error::unreadable(path.display(), error))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        Error::input(path.display(), format!("it is damaged ({error}); delete it and run the batch again"))
    })
}

/// What marks a shard's temporary files as its own.
fn tag(shard: Shard) -> String {
    format!("{}-of-{}-", shard.index, shard.count)
}

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        if !path.join(MARKER).exists() {
            Self(path.to_owned()).write(MARKER, &Marker { format_version: FORMAT_VERSION }, "")?;
        }
        Self::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        if !path.join(MARKER).exists() {
            return Err(Error::input(
                path.display(),
                "it is not the output of a batch; give the folder that `rooftrace batch -o` wrote",
            ));
        }
        match read::<Marker>(&path.join(MARKER))?.format_version {
            ..=FORMAT_VERSION => Ok(Self(path.to_owned())),
            newer => Err(Error::input(
                path.display(),
                format!("it has format version {newer}; upgrade rooftrace, or choose another folder"),
            )),
        }
    }

    fn write(&self, name: &str, value: &impl Serialize, tag: &str) -> Result<()> {
        OutputFile::tagged(&self.0.join(name), &[], tag)?
            .holding(serde_json::to_vec(value).unwrap_or_default())?
            .commit()
    }

    fn entries(&self, inside: &str) -> impl Iterator<Item = DirEntry> + use<> {
        self.0.join(inside).read_dir().into_iter().flatten().flatten()
    }

    pub fn remove_where(&self, inside: &str, is_stale: impl Fn(&str) -> bool) {
        let stale = self.entries(inside).filter(|entry| is_stale(&entry.file_name().to_string_lossy()));
        stale.for_each(|entry| drop(std::fs::remove_file(entry.path())));
    }

    /// Withdraws this shard's manifest, and clears away what a killed run of it left.
    pub fn begin(&self, shard: Shard) {
        let leftover = format!("{TEMPORARY_PREFIX}{}", tag(shard));
        self.remove_where(PARTS, |name| name.starts_with(&leftover));
        self.remove_where(SHARDS, |name| name.starts_with(&leftover) || name == Self::manifest_name(shard));
    }

    fn manifest_name(shard: Shard) -> String {
        format!("{}-of-{}.json", shard.index, shard.count)
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.write(&format!("{SHARDS}/{}", Self::manifest_name(manifest.shard)), manifest, &tag(manifest.shard))
    }

    /// Newest first.
    pub fn manifests(&self) -> Result<Vec<Manifest>> {
        let mut entries: Vec<DirEntry> =
            self.entries(SHARDS).filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).collect();
        entries.sort_by_cached_key(|entry| entry.metadata().and_then(|file| file.modified()).ok());
        entries.iter().rev().map(|entry| read(&entry.path())).collect()
    }

    pub fn write_part(&self, file: &str, part: &impl Serialize, shard: Shard) -> Result<()> {
        self.write(&format!("{PARTS}/{file}"), part, &tag(shard))
    }

    pub fn read_part<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        read(&self.0.join(PARTS).join(file))
    }

    /// Removes the parts and manifests of earlier runs.
    pub fn keep_only(&self, manifests: &[Manifest]) {
        let parts: HashSet<&str> =
            manifests.iter().flat_map(|manifest| &manifest.parts).map(|part| part.file.as_str()).collect();
        let shards: HashSet<String> = manifests.iter().map(|manifest| Self::manifest_name(manifest.shard)).collect();
        self.remove_where(SHARDS, |name| !shards.contains(name));
        self.remove_where(PARTS, |name| !parts.contains(name));
    }
}
