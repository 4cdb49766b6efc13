//! Keeps a stream that can be read only once, such as a pipe, so that it can be read twice.
//!
//! The stream may never end. So the copy stops twice to look at what has come, and gives up if the reader would refuse
//! that anyway. A stream that keeps looking like a trace is refused before it fills the disk.

use crate::error::{Error, Result};
use crate::limits::MAX_SUMMARY_BYTES;
use crate::read::kineto::chunks::Chunks;
use crate::read::problem::Problem;
use crate::read::{MAX_EVENT_BYTES, ReadOptions, Source};
use crate::units;
use std::fs::File;
use std::io::{
    Read, Seek, {self},
};

/// A shorter stream stays in memory, and so holds no file descriptor.
const MAX_BYTES_IN_MEMORY: u64 = 4_000_000;
/// Compressed, the largest traces are a tenth of this.
const MAX_SPOOLED_BYTES: u64 = 16_000_000_000;
/// [`Problem::identify`] looks at no more.
const IDENTIFYING_BYTES: u64 = 4096;

impl Source {
    /// Copies the stream to memory or, if it is long, to a temporary file.
    pub fn spooled(name: &str, stream: &mut dyn Read) -> Result<Self> {
        let failed = |error: io::Error| {
            Error::input(
                name,
                format!(
                    "cannot copy it to a temporary file: {error}; is it whole, and has TMPDIR room?"
                ),
            )
        };
        let mut start = Vec::new();
        stream
            .take(MAX_BYTES_IN_MEMORY)
            .read_to_end(&mut start)
            .map_err(failed)?;
        let in_memory = Self::from_bytes(name, &start[..]);
        if (start.len() as u64) < MAX_BYTES_IN_MEMORY {
            return Ok(in_memory);
        }
        check_is_json(&in_memory).map_err(|problem| problem.into_error(name))?;

        let mut file = tempfile::tempfile().map_err(failed)?;
        let limit = MAX_SPOOLED_BYTES.min(free_bytes(&file).unwrap_or(u64::MAX) / 2);
        let mut stream = start.as_slice().chain(stream).take(limit + 1);
        // JSON without events is still wanted while it could be a saved summary.
        let copied = io::copy(&mut stream.by_ref().take(MAX_SUMMARY_BYTES + 1), &mut file)
            .map_err(failed)?;
        let source = Self::from_file(name, file.try_clone().map_err(failed)?);
        if copied > MAX_SUMMARY_BYTES {
            check_has_events(&source).map_err(|problem| problem.into_error(name))?;
            // Both handles share one position, which the check has moved.
            file.seek(io::SeekFrom::End(0)).map_err(failed)?;
            io::copy(&mut stream, &mut file).map_err(failed)?;
        }
        if stream.limit() == 0 {
            let problem = format!(
                "it is over {}, and a stream may take at most {} and half of the free space in TMPDIR; compress it, or \
                 give it as a file",
                units::bytes(limit),
                units::bytes(MAX_SPOOLED_BYTES)
            );
            return Err(Error::input(name, problem));
        }
        Ok(source)
    }
}

fn check_is_json(start: &Source) -> std::result::Result<(), Problem> {
    let mut text = Vec::new();
    // A fault in the compressed data is for the reader to report, with its position.
    if start
        .open(None)
        .and_then(|stream| stream.take(IDENTIFYING_BYTES).read_to_end(&mut text))
        .is_err()
    {
        return Ok(());
    }
    match text.trim_ascii_start().first() {
        None | Some(b'{' | b'[') => Ok(()),
        Some(_) => Err(Problem::identify(&text, false)),
    }
}

/// Cuts the start of the text into chunks, which is enough to find blanks, metadata or an event without end.
fn check_has_events(start: &Source) -> std::result::Result<(), Problem> {
    let mut chunks = Chunks::new(start.open(None)?, ReadOptions::default().chunk_bytes);
    match chunks.head() {
        Err(_) if chunks.was_cut_off() => return Ok(()),
        Err(problem) => return Err(problem),
        Ok(_) => {}
    }
    for chunk in chunks {
        if chunk?.offset > MAX_EVENT_BYTES as u64 {
            break;
        }
    }
    Ok(())
}

/// On the file system that holds `file`. `None` where the system does not say.
#[cfg(unix)]
fn free_bytes(file: &File) -> Option<u64> {
    let disk = rustix::fs::fstatvfs(file).ok()?;
    if disk.f_blocks == 0 {
        return None;
    }
    disk.f_bavail.checked_mul(disk.f_frsize)
}

#[cfg(not(unix))]
fn free_bytes(_file: &File) -> Option<u64> {
    None
}
