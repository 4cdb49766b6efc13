//! Why a file is refused, and how to tell what it is instead.

use crate::control::Control;
use crate::error::{Error, ErrorKind};
use crate::limits::has_more_values;
use crate::read::{
    MAX_DEPTH, MAX_EVENT_BYTES, MAX_LISTED, MAX_TENSOR_RANK, MAX_TRACE_BYTES, MAX_WORLD_SIZE,
};
use crate::units::{bytes, grouped};
use memchr::memmem;

const RECORD_ONE: &str = "record one with torch.profiler and export_chrome_trace()";

/// Offsets count decompressed bytes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("its data cannot be read past byte {0} ({1}); copy or export it again")]
    Corrupt(u64, std::io::Error),
    #[error(
        "the export is empty; the profiler may have stopped before a step was recorded, so record it again"
    )]
    Empty,
    #[error("it is cut off before its first whole event; export it again")]
    CutOffEarly,
    #[error(
        "it is an archive; unpack it, or run {} on it as a file named .tar or .zip",
        Control::Batch
    )]
    Archive,
    #[error("{0}")]
    OtherFormat(&'static str),
    #[error(
        "it is a PyTorch execution trace, which has no timings, not a profiler trace; {RECORD_ONE}"
    )]
    ExecutionTrace,
    #[error(
        "it is a trace of XLA's profiler, as from JAX or TensorFlow, not of PyTorch's; open it in XProf or Perfetto"
    )]
    Xla,
    #[error("it is JSON but not a profiler trace, as it has no traceEvents; {RECORD_ONE}")]
    OtherJson,
    #[error("it is not a profiler trace in Chrome JSON; {RECORD_ONE}")]
    Unrecognised,
    #[error("the event or metadata at byte {0} is over {mb} MB; is this a profiler trace?", mb = MAX_EVENT_BYTES / 1_000_000)]
    TooLarge(u64),
    #[error("the event or metadata near byte {offset} has over {} values; is this a profiler trace?", grouped(*.limit as f64))]
    TooManyValues { offset: u64, limit: usize },
    #[error("it is over {} of JSON; record fewer steps", bytes(MAX_TRACE_BYTES))]
    TooLong,
    #[error("its metadata lists over {} {what}; is this a profiler trace?", grouped(MAX_LISTED as f64))]
    TooManyListed { what: &'static str },
    #[error("its world_size is over {}; correct its distributedInfo", grouped(MAX_WORLD_SIZE as f64))]
    WorldTooLarge,
    #[error("values near byte {0} nest over {MAX_DEPTH} deep; is this a profiler trace?")]
    TooDeep(u64),
    #[error(
        "a tensor near byte {0} has over {MAX_TENSOR_RANK} dimensions; is this a profiler trace?"
    )]
    TooManyDims(u64),
    #[error("by byte {0} its events are too many or too long to add up; record fewer steps")]
    TooMuch(u64),
    #[error("a second trace follows the first, after byte {0}; save each to its own file")]
    SecondTrace(u64),
    #[error("invalid JSON at byte {0}; leave out {strict} to have it repaired", strict = Control::Strict)]
    Invalid(u64),
    #[error("it is cut off at byte {0}; leave out {strict} to keep its whole events", strict = Control::Strict)]
    CutOff(u64),
    #[error("it changed while it was being read; try again once it is complete")]
    Changed,
}

impl Problem {
    /// Refuses JSON text before a parser makes values of it. `offset` is where it starts.
    pub fn check_values(text: &[u8], limit: usize, offset: u64) -> Result<(), Self> {
        if has_more_values(text, limit) {
            return Err(Self::TooManyValues { offset, limit });
        }
        Ok(())
    }

    pub fn into_error(self, file: &str) -> Error {
        match self {
            Self::Unreadable(error) if error.kind() == std::io::ErrorKind::IsADirectory => {
                Error::input(
                    file,
                    "it is a folder; name one trace in it, or give it to `report`, `comms` or `batch`",
                )
            }
            Self::Unreadable(error) => Error::unreadable(file, &error),
            Self::ExecutionTrace | Self::Xla | Self::OtherJson => {
                Error::new(ErrorKind::NotATrace, file, self)
            }
            _ => Error::input(file, self),
        }
    }

    /// Says what a file without `traceEvents` is, from its first bytes.
    pub fn identify(bytes: &[u8], whole_file: bool) -> Self {
        let start = &bytes[..bytes.len().min(4096)];
        let has = |text: &str| memmem::find(start, text.as_bytes()).is_some();
        if !matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')) {
            return match start {
                _ if bytes.trim_ascii().is_empty() => Self::Empty,
                _ if start.starts_with(b"PK\x03\x04") || start.get(257..262) == Some(b"ustar") => {
                    Self::Archive
                }
                _ => other_format(start).map_or(Self::Unrecognised, Self::OtherFormat),
            };
        }
        match serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
            _ if has("\"nodes\"") && has("\"schema\"") => Self::ExecutionTrace,
            Ok(_) => Self::OtherJson,
            Err(error) if error.is_eof() && whole_file => Self::CutOffEarly,
            Err(error) if error.is_eof() && has("\"schemaVersion\"") => Self::TooLarge(0),
            Err(error) if error.is_eof() => Self::OtherJson,
            Err(_) => Self::Unrecognised,
        }
    }
}

fn other_format(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        _ if start.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the trace; run `git lfs pull`"
        }
        _ if start.starts_with(b"NVIDIA Tegra Profiler") || start.starts_with(b"NVR") => {
            "it is an Nsight report; convert it to Chrome JSON, or record with torch.profiler"
        }
        _ if start.starts_with(b"SQLite format 3") => {
            "it is an SQLite database, such as an Nsight or rocprof export; convert it to Chrome JSON, or record \
             with torch.profiler"
        }
        [0x80, 2..=5, ..] => {
            "it is a Python pickle, such as a memory snapshot; open that at pytorch.org/memory_viz, or record with \
             torch.profiler and profile_memory=True"
        }
        _ if start.starts_with(b"BZh") || start.starts_with(b"\xfd7zXZ") => {
            "it is compressed with bzip2 or xz; decompress it, or use gzip or zstd"
        }
        [b'\n', rest @ ..] if rest.iter().any(|&byte| !(9..=127).contains(&byte)) => {
            "it is a Perfetto protobuf trace; use the JSON that PyTorch wrote, or convert it with `traceconv json`"
        }
        _ => return None,
    })
}
