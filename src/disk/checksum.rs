//! Checksums that tell whether a file's contents have changed.
//!
//! They guard against accidents, such as an edited report, and not against malice. They are stored
//! in records on disk, so the hash must stay the same from release to release.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use xxhash_rust::xxh3::Xxh3;

/// Reads `bytes` to their end, and returns their checksum as 32 hexadecimal digits.
pub(crate) fn checksum(mut bytes: impl Read) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut bytes, &mut hasher)?;
    Ok(format!("{:032x}", hasher.digest128()))
}

pub(super) fn checksum_of_file(path: &Path) -> io::Result<String> {
    checksum(File::open(path)?)
}
