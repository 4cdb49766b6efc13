//! Reads, writes and removes the files of a batch's output folder.
//!
//! The user chooses the folder, and may keep other files in it, even the traces themselves. So a
//! part or a manifest is removed only if it has a name from [`super::layout`], holds what a batch
//! would write there, and is not an input. The tables are guarded by [`OwnFiles`].

use super::Shard;
use super::layout::{
    MARKER_FILE, PARTS_FOLDER, SHARDS_FOLDER, TABLE_FILES, is_manifest_name, is_part_name,
    manifest_name,
};
use super::manifest::{Manifest, all_parts};
use super::part::Part;
use crate::disk::{OutputFile, OutputKind, OwnFiles, remove_leftovers};
use crate::error::{Error, ErrorKind, Result};
use crate::units;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The version of the folder's format. A folder of a later version is refused.
const FORMAT_VERSION: u32 = 1;

/// The largest part or manifest that is read. A part has about 600 bytes for each shape of each
/// operator, and a manifest has 200 for each trace.
const MAX_FILE_BYTES: u64 = 2_000_000_000;

/// Marks the temporary files of the tables, as [`Shard::tag`] marks those of a shard.
const TABLES_TAG: &str = "tables-";

/// The content of [`MARKER_FILE`].
#[derive(Serialize, Deserialize)]
struct Marker {
    format_version: u32,
}

/// A batch's output folder.
pub(super) struct Folder {
    pub path: PathBuf,
    /// The canonical paths of the inputs that lie inside the folder. Whatever these files hold,
    /// they stay as they are.
    inputs: Vec<PathBuf>,
}

impl Folder {
    /// Checks the folder's version, and changes nothing. The folder need not exist.
    pub fn at<'a>(path: &Path, inputs: impl Iterator<Item = &'a PathBuf>) -> Result<Self> {
        refuse_later_format(path)?;
        Ok(Self {
            path: path.to_owned(),
            inputs: files_inside(path, inputs),
        })
    }

    /// Whether a batch has claimed this folder.
    pub fn is_marked(&self) -> bool {
        self.path.join(MARKER_FILE).exists()
    }

    /// Whether the folder holds tables that a batch wrote.
    pub fn has_tables(&self) -> bool {
        let tables = self.tables();
        tables.must_set_aside() || !tables.paths().is_empty()
    }

    /// Marks the folder as a batch's. Fails instead if this shard's manifest or the tables would
    /// replace a file of the user's.
    pub fn claim(&self, shard: Shard) -> Result<()> {
        self.claim_tables()?;
        let manifest = self.manifest_path(shard);
        if read_json::<Manifest>(&manifest).is_err() && manifest.exists() {
            let problem = "it is damaged, or rooftrace did not write it; move it away, or choose another folder";
            return Err(Error::new(ErrorKind::Output, manifest.display(), problem));
        }
        if !self.is_marked() {
            let marker = Marker {
                format_version: FORMAT_VERSION,
            };
            write_json(&self.path.join(MARKER_FILE), &marker, "")?;
        }
        Ok(())
    }

    /// Fails if the tables would replace a file of the user's.
    pub fn claim_tables(&self) -> Result<()> {
        self.tables().claim(&TABLE_FILES)
    }

    /// The tables and the index page, as a set of files that are replaced together.
    pub fn tables(&self) -> OwnFiles<'_> {
        let tables = OwnFiles::new(&self.path, OutputKind::Tables, &self.inputs).tagged(TABLES_TAG);
        // A batch's tables have no record of their checksums if release 0.1.1 wrote them, or if the
        // folder was copied without its hidden files.
        let had_tables = self.is_marked() && self.path.join("traces.parquet").exists();
        if had_tables {
            tables.setting_aside_unrecorded()
        } else {
            tables
        }
    }

    /// Clears away the unfinished tables of a run that was killed.
    pub fn begin_tables(&self) {
        remove_leftovers(&self.path, TABLES_TAG);
    }

    /// Clears away the unfinished files of a killed run of this shard, and withdraws the shard's
    /// manifest, so that the shard counts as incomplete until it writes a new one.
    pub fn begin_shard(&self, shard: Shard) {
        remove_leftovers(&self.path.join(PARTS_FOLDER), &shard.tag());
        remove_leftovers(&self.path.join(SHARDS_FOLDER), &shard.tag());
        self.remove_if_ours::<Manifest>(&self.manifest_path(shard));
    }

    /// Removes the manifests and the parts of earlier runs, and keeps `manifests`, their parts and the
    /// `job_parts`.
    pub fn keep_only(&self, manifests: &[Manifest], job_parts: &[String]) {
        let current_manifests: HashSet<String> = manifests
            .iter()
            .map(|manifest| manifest_name(manifest.shard))
            .collect();
        for name in self.names_in(SHARDS_FOLDER) {
            if is_manifest_name(&name) && !current_manifests.contains(&name) {
                self.remove_if_ours::<Manifest>(&self.path.join(SHARDS_FOLDER).join(name));
            }
        }

        let current_parts: HashSet<&str> = all_parts(manifests)
            .map(|part| part.file.as_str())
            .chain(job_parts.iter().map(String::as_str))
            .collect();
        for name in self.names_in(PARTS_FOLDER) {
            if is_part_name(&name) && !current_parts.contains(name.as_str()) {
                self.remove_if_ours::<Part>(&self.part_path(&name));
            }
        }
    }

    /// Removes a file that has one of our names, if it holds a `Content` and is not an input.
    fn remove_if_ours<Content: DeserializeOwned>(&self, path: &Path) {
        if path.is_file() && read_json::<Content>(path).is_ok() && !self.is_input(path) {
            // A failure is ignored. The tables are made from the current manifests alone, so a file
            // that stays behind is in no table.
            let _ = std::fs::remove_file(path);
        }
    }

    fn is_input(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|file| self.inputs.contains(&file))
    }

    /// The names of the files in a subfolder.
    ///
    /// What cannot be listed is left out, as is a subfolder that does not exist yet. That errs on
    /// the safe side: an unlisted file is not removed, and an unlisted shard counts as missing. A
    /// name that is not Unicode is none of ours.
    fn names_in(&self, subfolder: &str) -> impl Iterator<Item = String> + use<> {
        let listing = self.path.join(subfolder).read_dir();
        let entries = listing.into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    fn manifest_path(&self, shard: Shard) -> PathBuf {
        self.path.join(SHARDS_FOLDER).join(manifest_name(shard))
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        let shard = manifest.shard;
        write_json(&self.manifest_path(shard), manifest, &shard.tag())
    }

    /// A shard's manifest, or `None` if it has none that can be read. [`Self::claim`] is what
    /// reports a damaged one.
    pub fn manifest(&self, shard: Shard) -> Option<Manifest> {
        let manifest: Manifest = read_json(&self.manifest_path(shard)).ok()?;
        (manifest.shard == shard).then_some(manifest)
    }

    /// All manifests, newest first. One that cannot be read, or that lies under another shard's
    /// name, is left out, so that its shard counts as missing.
    pub fn manifests(&self) -> Vec<Manifest> {
        let mut paths: Vec<PathBuf> = self
            .names_in(SHARDS_FOLDER)
            .filter(|name| is_manifest_name(name))
            .map(|name| self.path.join(SHARDS_FOLDER).join(name))
            .collect();
        paths.sort_by_cached_key(|path| modification_time(path));

        let mut manifests = Vec::new();
        for path in paths.iter().rev() {
            if let Ok(manifest) = read_json::<Manifest>(path)
                && *path == self.manifest_path(manifest.shard)
            {
                manifests.push(manifest);
            }
        }
        manifests
    }

    fn part_path(&self, name: &str) -> PathBuf {
        self.path.join(PARTS_FOLDER).join(name)
    }

    pub fn write_part(&self, name: &str, part: &Part<impl Serialize>, shard: Shard) -> Result<()> {
        write_json(&self.part_path(name), part, &shard.tag())
    }

    /// Reads a part, as a whole [`Part`] or as only its [`PartHead`](super::part::PartHead).
    pub fn read_part<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        read_json(&self.part_path(name))
    }
}

/// Fails if a later release of rooftrace, with a later format, has written to the folder.
fn refuse_later_format(folder: &Path) -> Result<()> {
    let marker = folder.join(MARKER_FILE);
    if !marker.exists() {
        return Ok(());
    }
    let version = read_json::<Marker>(&marker)?.format_version;
    if version > FORMAT_VERSION {
        let problem =
            format!("it has format version {version}; upgrade rooftrace, or choose another folder");
        return Err(Error::input(folder.display(), problem));
    }
    Ok(())
}

/// The canonical paths of those `files` that lie inside `folder`. A folder that does not resolve
/// holds no files yet, and a file that does not resolve is not there to be harmed.
fn files_inside<'a>(folder: &Path, files: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let Ok(folder) = folder.canonicalize() else {
        return Vec::new();
    };
    files
        .filter_map(|file| file.canonicalize().ok())
        .filter(|file| file.starts_with(&folder))
        .collect()
}

/// When a file was last written. A time that cannot be read is `None`, which sorts as the oldest.
fn modification_time(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// Reads one of a batch's own files.
fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let unreadable = |error| Error::unreadable(path.display(), &error);
    let metadata = path.metadata().map_err(unreadable)?;
    // Opening a pipe would wait for its other end, so the kind of file is checked first.
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        let problem = format!(
            "a batch's own file is a plain file of at most {}; move it away and run the batch again",
            units::bytes(MAX_FILE_BYTES)
        );
        return Err(Error::input(path.display(), problem));
    }
    let file = std::fs::File::open(path).map_err(unreadable)?;
    serde_json::from_reader(BufReader::new(file)).map_err(|error| {
        let problem = format!(
            "it is damaged, or not rooftrace's ({error}); move it away and run the batch again"
        );
        Error::input(path.display(), problem)
    })
}

/// Writes one of a batch's own files, whole or not at all. `tag` marks its temporary file.
fn write_json(path: &Path, value: &impl Serialize, tag: &str) -> Result<()> {
    let mut file = OutputFile::tagged(path, &[], tag)?;
    write_buffered(&mut file, value).map_err(|error| file.error(&error))?;
    file.commit()
}

fn write_buffered(file: &mut OutputFile, value: &impl Serialize) -> io::Result<()> {
    let mut buffered = BufWriter::new(file);
    serde_json::to_writer(&mut buffered, value)?;
    buffered.flush()
}
