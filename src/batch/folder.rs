//! The layout of a batch's output folder, and its version.

use super::Shard;
use super::given::Given;
use super::part::Part;
use crate::disk::{OutputFile, OwnFiles, Product, remove_leftovers};
use crate::error::{Error, ErrorKind, Result};
use crate::units;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

const MARKER: &str = "rooftrace-batch.json";
const FORMAT_VERSION: u32 = 1;
/// For a part or a manifest. A part has about 600 bytes for each shape of each operator, and a manifest 200 for each trace.
const MAX_FILE_BYTES: u64 = 2_000_000_000;
const PARTS: &str = "parts";
const SHARDS: &str = "shards";
/// Reports and annotated traces, a folder for each input.
const EXTRAS: &str = "traces";
const DIGEST_DIGITS: usize = 32;
const EXTRAS_DIGITS: usize = 12;
const TABLES_TAG: &str = "tables-";
const TABLES: [&str; 6] = [
    "index.html",
    "traces.csv",
    "traces.parquet",
    "steps.parquet",
    "ops.parquet",
    "collectives.parquet",
];

#[derive(Serialize, Deserialize)]
struct Marker {
    format_version: u32,
}

/// Written last, so that it shows a shard to be complete.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub shard: Shard,
    pub settings: String,
    /// Release 0.1.1 did not record it.
    pub given: Option<Given>,
    pub parts: Vec<PartName>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartName {
    pub path: String,
    pub file: String,
    pub failure: Option<String>,
}

pub(super) fn digest(parts: &[&str]) -> String {
    format!(
        "{:0DIGEST_DIGITS$x}",
        xxhash_rust::xxh3::xxh3_128(parts.join("\0").as_bytes())
    )
}

/// Where a trace's report and annotated copy go, relative to the folder.
pub(super) fn extras_of(path: &str) -> String {
    // The digest keeps equal base names apart, and nothing in a name can leave the folder.
    let name = crate::api::short_name(path);
    let stem: String = name
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
        .take(60)
        .collect();
    format!("{EXTRAS}/{stem}-{}", &digest(&[path])[..EXTRAS_DIGITS])
}

fn is_digest(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_part_name(name: &str) -> bool {
    name.strip_suffix(".json")
        .is_some_and(|stem| is_digest(stem, DIGEST_DIGITS))
}

fn is_manifest_name(name: &str) -> bool {
    name.strip_suffix(".json")
        .is_some_and(|stem| stem.replacen("-of-", "/", 1).parse::<Shard>().is_ok())
}

fn is_extras_name(name: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, ending)| is_digest(ending, EXTRAS_DIGITS))
}

/// The folder of the batch that wrote this file, if one did. Other files in such a folder are the user's.
pub(super) fn writer_of(file: &Path) -> Option<&Path> {
    let names: Vec<&str> = file
        .iter()
        .rev()
        .take(3)
        .map_while(|name| name.to_str())
        .collect();
    let depth = match names[..] {
        [MARKER, ..] => 1,
        [name, PARTS, ..] if is_part_name(name) => 2,
        [name, SHARDS, ..] if is_manifest_name(name) => 2,
        [
            "annotated.json.gz" | "summary.json" | "comms.json",
            own,
            EXTRAS,
        ] if is_extras_name(own) => 3,
        _ => return None,
    };
    file.ancestors()
        .nth(depth)
        .filter(|folder| folder.join(MARKER).exists())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let unreadable = |error| Error::unreadable(path.display(), &error);
    let metadata = path.metadata().map_err(unreadable)?;
    // Opening a pipe would wait for its other end.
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

pub(super) struct Folder {
    pub path: PathBuf,
    /// The inputs that lie inside it, resolved. Whatever they hold, they stay as they are.
    inputs: Vec<PathBuf>,
}

impl Folder {
    /// Changes nothing. The folder need not exist.
    pub fn at<'a>(path: &Path, inputs: impl Iterator<Item = &'a PathBuf>) -> Result<Self> {
        if path.join(MARKER).exists() {
            let version = read::<Marker>(&path.join(MARKER))?.format_version;
            if version > FORMAT_VERSION {
                let problem = format!(
                    "it has format version {version}; upgrade rooftrace, or choose another folder"
                );
                return Err(Error::input(path.display(), problem));
            }
        }
        let inputs = match path.canonicalize() {
            Ok(root) => inputs
                .filter_map(|file| file.canonicalize().ok())
                .filter(|file| file.starts_with(&root))
                .collect(),
            Err(_) => Vec::new(),
        };
        Ok(Self {
            path: path.to_owned(),
            inputs,
        })
    }

    pub fn is_marked(&self) -> bool {
        self.path.join(MARKER).exists()
    }

    pub fn has_tables(&self) -> bool {
        let tables = self.tables();
        tables.must_set_aside() || !tables.paths().is_empty()
    }

    /// Marks the folder as a batch's, unless this shard or its tables would replace a file of the user's.
    pub fn claim(&self, shard: Shard) -> Result<()> {
        self.claim_tables()?;
        let manifest = self.manifest_path(shard);
        if read::<Manifest>(&manifest).is_err() && manifest.exists() {
            let problem = "it is damaged, or rooftrace did not write it; move it away, or choose another folder";
            return Err(Error::new(ErrorKind::Output, manifest.display(), problem));
        }
        if !self.is_marked() {
            self.write(
                &self.path.join(MARKER),
                &Marker {
                    format_version: FORMAT_VERSION,
                },
                "",
            )?;
        }
        Ok(())
    }

    pub fn claim_tables(&self) -> Result<()> {
        self.tables().claim(&TABLES)
    }

    pub fn tables(&self) -> OwnFiles<'_> {
        let tables = OwnFiles::new(&self.path, Product::Tables, &self.inputs).tagged(TABLES_TAG);
        // A batch's tables have no record if release 0.1.1 wrote them, or if they were copied without hidden files.
        let had_tables = self.is_marked() && self.path.join("traces.parquet").exists();
        if had_tables {
            tables.setting_aside_unrecorded()
        } else {
            tables
        }
    }

    /// Clears away what a killed run left of the tables.
    pub fn begin_tables(&self) {
        remove_leftovers(&self.path, TABLES_TAG);
    }

    /// Withdraws this shard's manifest, and clears away what a killed run of it left.
    pub fn begin(&self, shard: Shard) {
        remove_leftovers(&self.path.join(PARTS), &shard.tag());
        remove_leftovers(&self.path.join(SHARDS), &shard.tag());
        self.remove_own::<Manifest>(&self.manifest_path(shard));
    }

    /// Removes the parts and manifests of earlier runs.
    pub fn keep_only(&self, manifests: &[Manifest]) {
        let shards: HashSet<String> = manifests
            .iter()
            .map(|manifest| manifest_name(manifest.shard))
            .collect();
        for name in self
            .names_in(SHARDS)
            .filter(|name| is_manifest_name(name) && !shards.contains(name))
        {
            self.remove_own::<Manifest>(&self.path.join(SHARDS).join(name));
        }
        let parts: HashSet<&str> = manifests
            .iter()
            .flat_map(|manifest| &manifest.parts)
            .map(|part| part.file.as_str())
            .collect();
        for name in self
            .names_in(PARTS)
            .filter(|name| is_part_name(name) && !parts.contains(name.as_str()))
        {
            self.remove_own::<Part>(&self.path.join(PARTS).join(name));
        }
    }

    /// A file is ours if it has one of our names and holds what we would write there.
    fn remove_own<Content: DeserializeOwned>(&self, path: &Path) {
        let is_input = || {
            path.canonicalize()
                .is_ok_and(|file| self.inputs.contains(&file))
        };
        if path.is_file() && read::<Content>(path).is_ok() && !is_input() {
            // One that stays is in no manifest, and so in no table.
            let _ = std::fs::remove_file(path);
        }
    }

    fn write(&self, path: &Path, value: &impl Serialize, tag: &str) -> Result<()> {
        let mut file = OutputFile::tagged(path, &[], tag)?;
        let mut text = BufWriter::new(&mut file);
        let written = serde_json::to_writer(&mut text, value)
            .map_err(std::io::Error::from)
            .and_then(|()| text.flush());
        drop(text);
        written.map_err(|error| file.error(&error))?;
        file.commit()
    }

    fn names_in(&self, inside: &str) -> impl Iterator<Item = String> + use<> {
        let entries = self
            .path
            .join(inside)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    fn manifest_path(&self, shard: Shard) -> PathBuf {
        self.path.join(SHARDS).join(manifest_name(shard))
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.write(
            &self.manifest_path(manifest.shard),
            manifest,
            &manifest.shard.tag(),
        )
    }

    pub fn manifest(&self, shard: Shard) -> Option<Manifest> {
        read::<Manifest>(&self.manifest_path(shard))
            .ok()
            .filter(|manifest| manifest.shard == shard)
    }

    /// Newest first. The shard of one that cannot be read counts as missing.
    pub fn manifests(&self) -> Vec<Manifest> {
        let names = self.names_in(SHARDS).filter(|name| is_manifest_name(name));
        let mut paths: Vec<PathBuf> = names
            .map(|name| self.path.join(SHARDS).join(name))
            .collect();
        paths.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        let filed_rightly = |path: &PathBuf| {
            read::<Manifest>(path)
                .ok()
                .filter(|manifest| *path == self.manifest_path(manifest.shard))
        };
        paths.iter().rev().filter_map(filed_rightly).collect()
    }

    pub fn write_part(&self, file: &str, part: &Part<impl Serialize>, shard: Shard) -> Result<()> {
        self.write(&self.path.join(PARTS).join(file), part, &shard.tag())
    }

    pub fn read_part<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        read(&self.path.join(PARTS).join(file))
    }
}

fn manifest_name(shard: Shard) -> String {
    format!("{}-of-{}.json", shard.index, shard.count)
}
