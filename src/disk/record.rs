//! The hidden file that lists what rooftrace wrote into a folder, with each file's checksum.
//!
//! ```text
//! {"format_version":1,"made_from":"","files":{"index.html":["3f0c..."],"traces.csv":["9a41..."]}}
//! ```
//!
//! This is a stored format: every later release must be able to read it.

use crate::error::{Error, ErrorKind, Result};
use crate::limits::read_at_most;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

/// The version that is written. A record of a later version is refused.
const FORMAT_VERSION: u32 = 1;

/// The largest record that is read. A real one lists about twenty files, in under 2 kB.
const MAX_RECORD_BYTES: u64 = 100_000;

/// For each file's name, the checksums that prove the file to be ours. A file has two checksums
/// only while it is being replaced.
pub(super) type AcceptedChecksums = BTreeMap<String, Vec<String>>;

/// The content of a record. The names of its fields are part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format_version: u32,
    /// What the writer made the files from, in the writer's own terms.
    pub made_from: String,
    pub files: AcceptedChecksums,
}

impl Record {
    pub fn new(files: AcceptedChecksums, made_from: &str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            made_from: made_from.to_owned(),
            files,
        }
    }

    /// Reads the record at `path`. Returns `None` if there is none, and fails if there is one that
    /// cannot be understood.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let bytes =
            read_small_file(path).map_err(|error| Error::unreadable(path.display(), &error))?;
        let Some(bytes) = bytes else {
            let kilobytes = MAX_RECORD_BYTES / 1000;
            let problem = format!("a record is a plain file of at most {kilobytes} kB; delete it");
            return Err(unusable(path, &problem));
        };
        let record: Self = serde_json::from_slice(&bytes)
            .map_err(|error| unusable(path, &format!("it is damaged ({error}); delete it")))?;
        if record.format_version > FORMAT_VERSION {
            let version = record.format_version;
            let problem = format!("it has format version {version}; upgrade rooftrace");
            return Err(unusable(path, &problem));
        }
        Ok(Some(record))
    }

    pub fn to_json(&self) -> Vec<u8> {
        // A record holds only texts and a number, so turning it into JSON cannot fail.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// The bytes of a file, or `None` if it is too large for a record or is no plain file.
fn read_small_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // Opening a pipe would wait for its other end.
    if !path.is_file() {
        return Ok(None);
    }
    read_at_most(File::open(path)?, MAX_RECORD_BYTES)
}

/// The error for a record that cannot be used, so that nothing in its folder can be proven ours.
fn unusable(path: &Path, problem: &str) -> Error {
    let problem = format!("{problem}, or choose another folder");
    Error::new(ErrorKind::Output, path.display(), problem)
}
