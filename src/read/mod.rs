//! Turns the bytes of a file into a [`Trace`].
//!
//! This folder opens a [`Source`], recognises its format, and has that format's reader fill the
//! trace's builder. There are two readers: [`kineto`] for the Chrome JSON of PyTorch's profiler, and
//! `nsight` for the exports of Nsight Systems. Only a reader knows how its format spells things,
//! and where in a file an event lies.
//!
//! | File | Job |
//! |---|---|
//! | `source`, `spool`, `unpack` | Where the bytes come from, and their compression and encoding |
//! | `input`, `format` | Reading ahead, and telling the format from the first bytes |
//! | `symbols`, `nvtx`, `untyped` | What any reader can use to make events |
//! | `limits`, `problem` | What is refused, and with which words |

mod format;
mod input;
pub(crate) mod kineto;
mod limits;
#[cfg(feature = "nsight")]
mod nsight;
mod nvtx;
mod problem;
mod source;
mod spool;
mod symbols;
mod unpack;
mod untyped;

pub(crate) use source::{Progress, Source};
pub(crate) use unpack::decompress;

use crate::error::Error;
use crate::trace::{Dtype, Trace};
use format::Format;
use input::Input;
use problem::Problem;

/// A chunk of this size fits one core's L2 cache. With smaller ones, the threads lose more time in
/// taking turns at the stream.
const DEFAULT_CHUNK_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(crate) struct ReadOptions {
    /// About how much text one thread parses at a time. The trace does not depend on it.
    pub chunk_bytes: usize,
    /// Refuses a file that would need repair, or that is cut off.
    pub strict: bool,
    /// The dtype of tensors for which the trace records none.
    pub dtype: Option<Dtype>,
    /// The rank of a file's first process, if the file gives none and is one of several.
    pub first_rank: Option<u64>,
    pub progress: Option<Progress>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            chunk_bytes: DEFAULT_CHUNK_BYTES,
            strict: false,
            dtype: None,
            first_rank: None,
            progress: None,
        }
    }
}

/// What a reader remembers about a file, besides its traces.
pub(crate) struct Layout {
    /// A checksum of everything that was read.
    pub checksum: u64,
    /// Where the events of a Chrome trace lie in its text. Other formats have no such text.
    pub text: Option<kineto::ByteLayout>,
}

impl Layout {
    /// Fails unless the file is as it was in an earlier reading, which gave `checksum`.
    pub fn confirm(&self, checksum: u64, file: &str) -> Result<(), Error> {
        if self.checksum != checksum {
            return Err(Problem::Changed.into_error(file));
        }
        Ok(())
    }

    /// Whether `annotate` wrote the file.
    pub fn is_annotated(&self) -> bool {
        self.text
            .as_ref()
            .is_some_and(kineto::ByteLayout::is_annotated)
    }
}

/// Reads a file, on all threads of the current pool. It gives at least one trace, and several if the
/// format keeps processes apart.
pub(crate) fn read(source: &Source, options: &ReadOptions) -> Result<(Vec<Trace>, Layout), Error> {
    read_any_format(source, options).map_err(|problem| problem.into_error(source.name()))
}

fn read_any_format(
    source: &Source,
    options: &ReadOptions,
) -> Result<(Vec<Trace>, Layout), Problem> {
    let mut input = Input::new(source.open(options.progress.clone())?, options.chunk_bytes);
    let (traces, checksum, text) = match format::recognise(&mut input)? {
        Format::Kineto => {
            let (trace, text) = kineto::read(input, options)?;
            (vec![trace], text.checksum(), Some(text))
        }
        #[cfg(feature = "nsight")]
        Format::NsightExport => {
            let (traces, checksum) = nsight::read(source, input.into_stream(), options)?;
            (traces, checksum, None)
        }
        #[cfg(feature = "nsight")]
        Format::NsightReport => {
            let (traces, checksum) = nsight::read_report(source, input.into_stream(), options)?;
            (traces, checksum, None)
        }
        #[cfg(not(feature = "nsight"))]
        Format::NsightExport | Format::NsightReport => return Err(Problem::NoNsightFeature),
    };
    Ok((traces, Layout { checksum, text }))
}
