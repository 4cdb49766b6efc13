//! Turns a run that has no Chrome trace of its own, such as an Nsight export, into one that has.

use super::Extent;
use crate::api::Analysis;
use crate::error::{Error, Result};
use crate::read::{Source, kineto};
use crate::run::View;
use std::io::{self, BufWriter};

/// The quickest level, since the text is only kept until it has been annotated.
const COMPRESSION_LEVEL: i32 = 1;

/// The ranks that `extent` asks for, read from their conversions. It is `None` if all of them are
/// Chrome traces already.
pub(super) fn as_chrome_traces(analysis: &Analysis, extent: &Extent) -> Result<Option<Analysis>> {
    let is_whole_job = !extent.ranks.is_empty() || analysis.file.runs.len() > 1;
    let mut sources = Vec::new();
    match &analysis.ranks {
        Some(ranks) if is_whole_job => {
            if ranks
                .job
                .ranks
                .iter()
                .all(|rank| rank.origin.is_chrome_trace)
            {
                return Ok(None);
            }
            // Every rank is kept, since the others' annotations say how long they waited for it.
            for index in 0..ranks.job.ranks.len() {
                let (file, view) = analysis.rank_at(index)?;
                sources.push(if view.origin.is_chrome_trace {
                    file.source.clone()
                } else {
                    converted(&view)?
                });
            }
        }
        _ if analysis.view.origin.is_chrome_trace => return Ok(None),
        _ => sources.push(converted(&analysis.view)?),
    }
    Analysis::read_all(sources, &analysis.options).map(Some)
}

fn converted(view: &View) -> Result<Source> {
    // A job finds its ranks' files by their names, and several ranks can come from one export.
    let name = match view.trace.metadata.rank {
        Some(rank) => format!("{} (rank {rank})", view.origin.name),
        None => view.origin.name.clone(),
    };
    let compress = || -> io::Result<Vec<u8>> {
        let mut out = BufWriter::new(zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?);
        kineto::write(&view.trace, &mut out)?;
        out.into_inner()?.finish()
    };
    let bytes = compress().map_err(|error| Error::unreadable(&name, &error))?;
    Ok(Source::from_bytes(&name, bytes))
}
