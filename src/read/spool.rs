//! Keeps a stream that can be read only once, such as a pipe, so that it can be read twice.
//!
//! The stream may never end. So the copy stops twice to look at what has come, and gives up if the
//! reader would refuse that anyway. A stream that keeps looking like a trace is refused before it
//! fills the disk.

use super::format::{self, Format, IDENTIFYING_BYTES};
use super::input::Input;
use super::problem::Problem;
use super::source::Source;
use super::{DEFAULT_CHUNK_BYTES, kineto};
use crate::error::Error;
use crate::limits::MAX_SUMMARY_BYTES;
use crate::units;
use std::fs::File;
use std::io::{self, Read, Seek};

/// A shorter stream stays in memory, and so holds no file descriptor.
const MAX_BYTES_IN_MEMORY: u64 = 4_000_000;
/// The longest stream that is kept. Compressed, the largest traces are a tenth of this size.
const MAX_SPOOLED_BYTES: u64 = 16_000_000_000;

impl Source {
    /// This input, in a form that allows a second pass.
    pub fn rereadable(self) -> Result<Self, Error> {
        if !self.is_once_only() {
            return Ok(self);
        }
        let mut stream = self
            .stored()
            .map_err(|error| Error::unreadable(self.name(), &error))?;
        Self::spooled(self.name(), &mut stream)
    }

    /// Copies the stream to memory or, if it is long, to a temporary file.
    pub fn spooled(name: &str, stream: &mut dyn Read) -> Result<Self, Error> {
        let mut start = Vec::new();
        stream
            .take(MAX_BYTES_IN_MEMORY)
            .read_to_end(&mut start)
            .map_err(|error| copy_failed(name, error))?;
        let in_memory = Self::from_bytes(name, &start[..]);
        if (start.len() as u64) < MAX_BYTES_IN_MEMORY {
            return Ok(in_memory);
        }
        check_format(&in_memory).map_err(|problem| problem.into_error(name))?;
        spool_to_file(name, start.as_slice().chain(stream))
    }
}

fn spool_to_file(name: &str, stream: impl Read) -> Result<Source, Error> {
    let failed = |error| copy_failed(name, error);
    let mut file = tempfile::tempfile().map_err(failed)?;
    let limit = limit_for(&file);
    // Reading one byte more than the limit shows whether the stream is longer.
    let mut stream = stream.take(limit + 1);

    // JSON without events is still wanted while it could be a saved summary.
    let mut first_part = stream.by_ref().take(MAX_SUMMARY_BYTES + 1);
    let copied = io::copy(&mut first_part, &mut file).map_err(failed)?;
    let source = Source::from_file(name, file.try_clone().map_err(failed)?);
    if copied > MAX_SUMMARY_BYTES {
        check_has_events(&source).map_err(|problem| problem.into_error(name))?;
        // Both handles share one position, which the check has moved.
        file.seek(io::SeekFrom::End(0)).map_err(failed)?;
        io::copy(&mut stream, &mut file).map_err(failed)?;
    }
    if stream.limit() == 0 {
        let problem = format!(
            "it is over {}, and a stream may take at most {} and half of the free space in TMPDIR; \
             compress it, or give it as a file",
            units::bytes(limit),
            units::bytes(MAX_SPOOLED_BYTES)
        );
        return Err(Error::input(name, problem));
    }
    Ok(source)
}

/// Copies a stream to a new file, unless it would pass the limit for streams or fill the disk.
#[cfg(feature = "nsight")]
pub(super) fn copy_within_limit(stream: impl Read, path: &std::path::Path) -> Result<(), Problem> {
    let mut file = File::create_new(path).map_err(Problem::NoCopy)?;
    let limit = limit_for(&file);
    let copied = io::copy(&mut stream.take(limit + 1), &mut file).map_err(Problem::NoCopy)?;
    if copied > limit {
        return Err(Problem::NoCopy(io::Error::other(format!(
            "it is over {}",
            units::bytes(limit)
        ))));
    }
    Ok(())
}

fn limit_for(file: &File) -> u64 {
    MAX_SPOOLED_BYTES.min(free_bytes(file).unwrap_or(u64::MAX) / 2)
}

fn copy_failed(name: &str, error: io::Error) -> Error {
    let problem =
        format!("cannot copy it to a temporary file: {error}; is it whole, and has TMPDIR room?");
    Error::input(name, problem)
}

/// Refuses the start of a stream if it is in no format that has a reader.
fn check_format(start: &Source) -> Result<(), Problem> {
    let mut text = Vec::new();
    let read = start
        .open(None)
        .and_then(|stream| stream.take(IDENTIFYING_BYTES as u64).read_to_end(&mut text));
    // A fault in the compressed data is for the reader to report, with its position.
    if read.is_err() {
        return Ok(());
    }
    format::check_start(&text)
}

/// Refuses the start of a stream if it holds only blanks, metadata, or an event without end.
fn check_has_events(start: &Source) -> Result<(), Problem> {
    let mut input = Input::new(start.open(None)?, DEFAULT_CHUNK_BYTES);
    match format::recognise(&mut input) {
        Ok(Format::Kineto) => kineto::check_has_events(input),
        Ok(Format::NsightExport | Format::NsightReport) => Ok(()),
        // Only a part has been copied, so compressed data is expected to end early.
        Err(_) if input.was_cut_off() => Ok(()),
        Err(problem) => Err(problem),
    }
}

/// The free space on the file system that holds `file`. `None` where the system does not say.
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
