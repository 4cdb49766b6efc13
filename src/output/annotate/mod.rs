//! The annotated trace: the input once more, with our results on its events, for a trace viewer.
//!
//! This folder decides what to add and what to keep. `read/kineto/` knows the file's JSON, and
//! makes the changes while it streams the input a second time.
//!
//! | File | Decides |
//! |---|---|
//! | `convert` | Whether the input must first be written as a Chrome trace |
//! | `annotations` | Which call or collective an event stands for |
//! | `fields` | What an event's `args.rooftrace` holds |
//! | `counters` | The tracks of TFLOP/s and GB/s |
//! | `gap_marks` | The track of the GPU's idle gaps |
//! | `groups` | The list of process groups |
//! | `window` | Which events belong to the selection |
//! | `merge` | Where each rank of a job goes on the common timeline |
//!
//! `writer` puts these together, and `compress` compresses the result on all threads.

mod annotations;
mod compress;
mod convert;
mod counters;
mod fields;
mod gap_marks;
mod groups;
mod merge;
mod window;
mod writer;

pub(crate) use compress::Compression;

use crate::api::Analysis;
use crate::disk::OutputFile;
use crate::error::Result;
use compress::{Joiner, Sink};
use std::path::Path;
use writer::Writer;

/// How much of the input to write. The default is the whole of the one file that is shown.
#[derive(Clone, Default)]
pub(crate) struct Extent {
    /// The ranks of a job to put on one timeline, as ranges from a first to a last number.
    pub ranks: Vec<(u64, u64)>,
    /// Leaves out Python frames, so that a large trace fits a viewer.
    pub without_python: bool,
}

impl Extent {
    /// All ranks, unless the options choose one.
    pub fn of(analysis: &Analysis) -> Self {
        let mut extent = Self::default();
        if analysis.options.selection.rank.is_none() {
            extent.ranks.push((0, u64::MAX));
        }
        extent
    }

    fn has_rank(&self, number: u64) -> bool {
        self.ranks
            .iter()
            .any(|&(first, last)| (first..=last).contains(&number))
    }
}

impl Analysis {
    /// Writes the trace again, as strict JSON with costs on its operators and GPU events. A job's
    /// ranks go on one timeline.
    ///
    /// A name that ends in `.gz` or `.zst` is compressed. The call fails if the input has changed
    /// since it was opened.
    pub fn annotate(&self, path: impl AsRef<Path>) -> Result<()> {
        self.annotate_extent(path.as_ref(), &Extent::of(self))
    }

    pub(crate) fn annotate_extent(&self, path: &Path, extent: &Extent) -> Result<()> {
        let mut file = OutputFile::create(path, &self.files_read())?;
        write(self, extent, Compression::of(path), &mut file)?;
        file.commit()
    }
}

/// Writes the annotated trace to a file, which the caller then commits.
pub(crate) fn write(
    analysis: &Analysis,
    extent: &Extent,
    compression: Compression,
    file: &mut OutputFile,
) -> Result<()> {
    stream(analysis, extent, compression, &mut |bytes| file.put(bytes))
}

/// The annotated trace of the file that is shown, in memory.
#[cfg(any(test, feature = "unstable-internals"))]
pub(crate) fn to_bytes(analysis: &Analysis, compression: Compression) -> Result<Vec<u8>> {
    let mut written = Vec::new();
    stream(analysis, &Extent::default(), compression, &mut |bytes| {
        written.extend_from_slice(bytes);
        Ok(())
    })?;
    Ok(written)
}

fn stream(
    analysis: &Analysis,
    extent: &Extent,
    compression: Compression,
    sink: &mut Sink,
) -> Result<()> {
    if let Some(converted) = analysis.ask(|_| convert::as_chrome_traces(analysis, extent))? {
        let mut extent = extent.clone();
        if extent.ranks.is_empty() {
            extent.ranks = Extent::of(&converted).ranks;
        }
        return stream(&converted, &extent, compression, sink);
    }
    analysis.ask(|shown| {
        let mut joiner = Joiner::start(compression, sink)?;
        let writer = Writer::new(analysis, extent, compression);
        if analysis.file.runs.len() != 1 {
            // The file already holds several ranks, and each of them gets its annotations.
            writer.write_file(&analysis.file.views(&shown.selection)?, &mut joiner)?;
        } else if let Some(ranks) = &analysis.ranks
            && ranks.job.ranks.len() > 1
            && !extent.ranks.is_empty()
        {
            writer.write_job(&ranks.job, &mut joiner)?;
        } else {
            writer.write_file(&[Some(shown.clone())], &mut joiner)?;
        }
        joiner.finish()
    })
}
