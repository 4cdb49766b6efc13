//! Tells contents apart, against accident rather than malice.

use std::io::{
    Read, {self},
};
use xxhash_rust::xxh3::Xxh3;

pub(crate) fn checksum(mut bytes: impl Read) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut bytes, &mut hasher)?;
    Ok(format!("{:032x}", hasher.digest128()))
}
