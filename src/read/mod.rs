//! Turns the bytes of a file into a [`Trace`].
//!
//! This folder opens a [`Source`], recognises its format, and has that format's reader fill the
//! trace's builder. There is one reader so far: [`kineto`], for the Chrome JSON of PyTorch's
//! profiler. Only a reader knows how its format spells things, and where in a file an event lies.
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
mod nvtx;
mod problem;
mod source;
mod spool;
mod symbols;
mod unpack;
mod untyped;

pub(crate) use source::{Progress, Source};
#[cfg(feature = "cli")]
pub(crate) use unpack::decompress;

use crate::error::Error;
use crate::trace::{Dtype, Trace};
use format::Format;
use input::Input;
use problem::Problem;

/// A chunk of this size, its copy and its parsed form fit one core's L2 cache.
const DEFAULT_CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(crate) struct ReadOptions {
    /// About how much text one thread parses at a time. The trace does not depend on it.
    pub chunk_bytes: usize,
    /// Refuses a file that would need repair, or that is cut off.
    pub strict: bool,
    /// The dtype of tensors for which the trace records none.
    pub dtype: Option<Dtype>,
    pub progress: Option<Progress>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            chunk_bytes: DEFAULT_CHUNK_BYTES,
            strict: false,
            dtype: None,
            progress: None,
        }
    }
}

/// What a reader remembers about a file, besides its trace. Each format has a variant, and only a
/// format that can be annotated needs to remember where its events lie.
pub(crate) enum Layout {
    Kineto(kineto::ByteLayout),
}

impl Layout {
    /// A checksum of everything that was read.
    pub fn checksum(&self) -> u64 {
        match self {
            Self::Kineto(layout) => layout.checksum(),
        }
    }

    /// Fails unless the file is as it was in an earlier reading, which gave `checksum`.
    pub fn confirm(&self, checksum: u64, file: &str) -> Result<(), Error> {
        if self.checksum() != checksum {
            return Err(Problem::Changed.into_error(file));
        }
        Ok(())
    }

    /// Whether `annotate` wrote the file.
    pub fn is_annotated(&self) -> bool {
        match self {
            Self::Kineto(layout) => layout.is_annotated(),
        }
    }
}

/// Reads a trace, on all threads of the current pool.
pub(crate) fn read(source: &Source, options: &ReadOptions) -> Result<(Trace, Layout), Error> {
    read_any_format(source, options).map_err(|problem| problem.into_error(source.name()))
}

fn read_any_format(source: &Source, options: &ReadOptions) -> Result<(Trace, Layout), Problem> {
    let mut input = Input::new(source.open(options.progress.clone())?, options.chunk_bytes);
    match format::recognise(&mut input)? {
        Format::Kineto => {
            let (trace, layout) = kineto::read(input, options)?;
            Ok((trace, Layout::Kineto(layout)))
        }
    }
}
