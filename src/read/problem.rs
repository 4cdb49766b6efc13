//! Every reason for which a file is refused, with its message.
//!
//! A message follows the name of the file, says what is wrong, and then says what to do.

use super::limits::{
    MAX_DEPTH, MAX_EVENT_BYTES, MAX_LISTED, MAX_TENSOR_RANK, MAX_TRACE_BYTES, MAX_WORLD_SIZE,
};
use crate::control::Control;
use crate::error::{Error, ErrorKind};
use crate::limits::has_more_values;
use crate::units::{bytes, grouped};

const RECORD_ONE: &str = "record one with torch.profiler and export_chrome_trace()";

/// Why a file is refused. A `u64` in a variant is a position, in bytes of decompressed UTF-8.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("its data cannot be read past byte {0} ({1}); copy or export it again")]
    Corrupt(u64, std::io::Error),
    #[error(
        "the export is empty; the profiler may have stopped before a step was recorded, so record \
         it again"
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
        "it is a trace of XLA's profiler, as from JAX or TensorFlow, not of PyTorch's; open it \
         in XProf or Perfetto"
    )]
    Xla,
    #[error("it was written by AMD's rocprof, which is not read; {RECORD_ONE}")]
    Rocprof,
    #[cfg(not(feature = "nsight"))]
    #[error("it is from Nsight Systems, and this build of rooftrace lacks the feature `nsight`")]
    NoNsightFeature,
    #[cfg(feature = "nsight")]
    #[error(
        "it is an SQLite database, but no export of Nsight Systems; make one with `nsys export --type sqlite`"
    )]
    OtherDatabase,
    #[cfg(feature = "nsight")]
    #[error("the export is damaged or incomplete ({0}); copy or export it again")]
    DamagedExport(String),
    #[cfg(feature = "nsight")]
    #[error(
        "the export has no kernels, CUDA calls or NVTX ranges; record a program that uses the GPU, with `nsys profile --trace=cuda,nvtx`"
    )]
    NothingTraced,
    #[cfg(feature = "nsight")]
    #[error("it has events of over {} processes; record fewer of them", grouped(*.0 as f64))]
    TooManyProcesses(usize),
    #[cfg(feature = "nsight")]
    #[error("its events are too many or too long to add up; record a shorter time")]
    ExportTooLarge,
    #[cfg(feature = "nsight")]
    #[error(
        "a range in NVTX_EVENTS has a tensor of over {MAX_TENSOR_RANK} dimensions; is the export damaged?"
    )]
    TooManyDimsInExport,
    #[cfg(feature = "nsight")]
    #[error(
        "it is a report of Nsight Systems, and `nsys` is not on the PATH; run `{0}`, and give the .sqlite file"
    )]
    NoNsys(String),
    #[cfg(feature = "nsight")]
    #[error(
        "`nsys` could not export it, perhaps because a later version recorded it; run `{0}` to see why"
    )]
    NsysFailed(String),
    #[cfg(feature = "nsight")]
    #[error("cannot unpack it into a temporary file: {0}; is it whole, and has TMPDIR room?")]
    NoCopy(std::io::Error),
    #[error("it is JSON but not a profiler trace, as it has no traceEvents; {RECORD_ONE}")]
    OtherJson,
    #[error("it is not a profiler trace in Chrome JSON; {RECORD_ONE}")]
    Unrecognised,
    #[error(
        "the event or metadata at byte {0} is over {mb} MB; is this a profiler trace?",
        mb = MAX_EVENT_BYTES / 1_000_000
    )]
    TooLarge(u64),
    #[error(
        "the event or metadata near byte {offset} has over {} values; is this a profiler trace?",
        grouped(*.limit as f64)
    )]
    TooManyValues { offset: u64, limit: usize },
    #[error("it is over {} of JSON; record fewer steps", bytes(MAX_TRACE_BYTES))]
    TooLong,
    #[error(
        "its metadata lists over {} {what}; is this a profiler trace?",
        grouped(MAX_LISTED as f64)
    )]
    TooManyListed { what: &'static str },
    #[error(
        "its world_size is over {}; correct its distributedInfo",
        grouped(MAX_WORLD_SIZE as f64)
    )]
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
    #[error(
        "invalid JSON at byte {0}; leave out {strict} to have it repaired",
        strict = Control::Strict
    )]
    Invalid(u64),
    #[error(
        "it is cut off at byte {0}; leave out {strict} to keep its whole events",
        strict = Control::Strict
    )]
    CutOff(u64),
    #[error("it changed while it was being read; try again once it is complete")]
    Changed,
}

impl Problem {
    /// Refuses JSON text with over `limit` values, before a parser spends memory on them. `offset`
    /// is where the text starts in its file.
    pub fn check_values(text: &[u8], limit: usize, offset: u64) -> Result<(), Self> {
        if has_more_values(text, limit) {
            return Err(Self::TooManyValues { offset, limit });
        }
        Ok(())
    }

    /// The error that the user sees. JSON that is no trace gets a kind of its own, so that it can
    /// be passed over in a job's folder.
    pub fn into_error(self, file: &str) -> Error {
        match self {
            Self::Unreadable(error) if error.kind() == std::io::ErrorKind::IsADirectory => {
                Error::input(
                    file,
                    "it is a folder; name one trace in it, or give it to `report`, `comms` or \
                     `batch`",
                )
            }
            Self::Unreadable(error) => Error::unreadable(file, &error),
            Self::ExecutionTrace | Self::Xla | Self::OtherJson | Self::Rocprof => {
                Error::new(ErrorKind::NotATrace, file, self)
            }
            #[cfg(feature = "nsight")]
            Self::OtherDatabase => Error::new(ErrorKind::NotATrace, file, self),
            _ => Error::input(file, self),
        }
    }
}
