//! Streams one file, or the files of a job, through the rewriter and the compressor.

use super::Extent;
use super::annotations::FileAnnotations;
use super::compress::{Compressed, Compression, Compressor, Joiner};
use super::counters::counter_samples;
use super::gap_marks::gap_marks;
use super::groups::groups;
use super::merge::{Placement, flows_between_ranks};
use super::window::SelectedEvents;
use crate::api::{Analysis, File};
use crate::error::{Error, Result};
use crate::parallel;
use crate::parallel::ordered_map;
use crate::read::kineto::rewrite::{
    CounterSample, Edits, EventFilter, RawChunk, Relocation, Rewriter, collective_flows,
    process_names,
};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::run::job::Job;
use std::iter;
use std::sync::OnceLock;

/// The version of what is added. Older files need no migration, as annotating replaces it all.
const FORMAT_VERSION: u32 = 1;

/// How many counter samples one thread writes and compresses at a time.
const SAMPLES_PER_PIECE: usize = 2048;

type FileRewriter<'a> = Rewriter<'a, FileAnnotations<'a>>;

/// A part of the output that one thread turns into text and compresses.
enum Piece<'a> {
    Text(Vec<u8>),
    Events(RawChunk<'a>),
    Counters(&'a [CounterSample]),
}

/// The finished text that goes on either side of one file's events and counters.
struct Surroundings {
    before: Vec<u8>,
    after: Vec<u8>,
}

pub(super) struct Writer<'a> {
    analysis: &'a Analysis,
    extent: &'a Extent,
    compression: Compression,
    /// What the annotated trace says about itself: its version, and what its costs assume.
    format: serde_json::Value,
}

impl<'a> Writer<'a> {
    pub fn new(analysis: &'a Analysis, extent: &'a Extent, compression: Compression) -> Self {
        let view = &analysis.view;
        let mut format = serde_json::json!({
            "version": FORMAT_VERSION,
            "device": view.device().map(|device| &device.id),
            "convention": view.costs.convention,
        });
        let groups = groups(analysis);
        if !groups.is_empty() {
            format["groups"] = groups.into();
        }
        if let Some(part) = view.selection.part_in_words() {
            format["selection"] = part.into();
        }
        Self {
            analysis,
            extent,
            compression,
            format,
        }
    }

    /// Writes the file that is shown, with its ids and times as they are. `views` has an entry for
    /// each run in the file, which is `None` if the run lacks what is selected.
    pub fn write_file(&self, views: &[Option<View>], joiner: &mut Joiner) -> Result<()> {
        let rewriter = self.rewriter(&self.analysis.file, views, self.analysis.graph(), None);
        let surroundings = Surroundings {
            before: rewriter.opening(&self.format),
            after: rewriter.closing(&self.format),
        };
        self.write_events(&rewriter, views, surroundings, joiner)
    }

    /// Writes the chosen ranks into one trace, a rank at a time. The clock, and the metadata around
    /// the events, are those of the first chosen rank.
    pub fn write_job(&self, job: &Job, joiner: &mut Joiner) -> Result<()> {
        let chosen = self.chosen_ranks(job);
        let (Some(&first), Some(&last)) = (chosen.first(), chosen.last()) else {
            return Err(self.analysis.no_such_rank());
        };
        let graph = self.analysis.graph();
        let mut slices_by_rank = vec![Vec::new(); job.ranks.len()];
        let mut closing = Vec::new();
        for index in chosen {
            let (file, view) = self.analysis.rank_at(index)?;
            let views = [Some(view.clone())];
            let placement = Placement::new(&view, job, index, first);
            slices_by_rank[index] = placement.collective_slices();
            let rewriter = self.rewriter(&file, &views, graph, Some(placement.relocation()));

            let mut before = Vec::new();
            if index == first {
                before = rewriter.opening(&self.format);
                closing = rewriter.closing(&self.format);
            }
            before.extend(process_names(&placement.named_processes()));

            let mut after = Vec::new();
            if index == last {
                // Only now is it known where every rank's collectives are drawn.
                after = collective_flows(flows_between_ranks(job, &slices_by_rank));
                after.append(&mut closing);
            }
            self.write_events(&rewriter, &views, Surroundings { before, after }, joiner)?;
        }
        Ok(())
    }

    /// The indices in `job.ranks` of the ranks to write.
    fn chosen_ranks(&self, job: &Job) -> Vec<usize> {
        let mut chosen = Vec::new();
        for (index, rank) in job.ranks.iter().enumerate() {
            if let Some(number) = rank.number
                && self.extent.has_rank(number)
            {
                chosen.push(index);
            }
        }
        chosen
    }

    fn rewriter<'f>(
        &self,
        file: &'f File,
        views: &'f [Option<View>],
        graph: &Graph,
        relocation: Option<Relocation>,
    ) -> FileRewriter<'f> {
        let layout = file
            .layout
            .text
            .as_ref()
            .expect("other formats have been converted");
        let annotations = FileAnnotations::new(file, views, graph);
        let window = SelectedEvents::new(file, views);
        let edits = Edits {
            annotations,
            filter: window.map(|window| Box::new(window) as Box<dyn EventFilter>),
            without_python_frames: self.extent.without_python,
            relocation,
        };
        Rewriter::new(&file.source, layout, edits)
    }

    /// Writes one file's events and counters, on all threads.
    fn write_events(
        &self,
        rewriter: &FileRewriter,
        views: &[Option<View>],
        surroundings: Surroundings,
        joiner: &mut Joiner,
    ) -> Result<()> {
        // The counters come last, so one thread works them out while the others begin on the
        // events. A thread that reaches them early waits for that one.
        let shared_samples = OnceLock::new();
        let samples = || shared_samples.get_or_init(|| counter_samples(views));

        let events = rewriter
            .chunks(self.analysis.options.read.progress.clone())?
            .map(|chunk| chunk.map(Piece::Events));
        let counters = iter::once_with(samples)
            .flat_map(|samples| samples.chunks(SAMPLES_PER_PIECE))
            .map(|samples| Ok(Piece::Counters(samples)));
        let mut pieces = iter::once(Ok(Piece::Text(surroundings.before)))
            .chain(events)
            .chain(counters)
            .chain([Ok(Piece::Text(rewriter.gap_marks(&gap_marks(views))))])
            .chain([Ok(Piece::Text(surroundings.after))]);

        let (written, _) = parallel::join(
            || {
                ordered_map(
                    || pieces.next(),
                    || Compressor::new(self.compression),
                    |compressor, piece| compress_piece(piece?, rewriter, compressor),
                    |compressed| joiner.append(&compressed?),
                )
            },
            samples,
        );
        written
    }
}

fn compress_piece(
    piece: Piece,
    rewriter: &FileRewriter,
    compressor: &mut Compressor,
) -> Result<Compressed> {
    let text = match piece {
        Piece::Text(text) => text,
        Piece::Events(chunk) => rewriter.rewrite(chunk)?,
        Piece::Counters(samples) => rewriter.counters(samples),
    };
    compressor
        .compress(text)
        .map_err(|error| Error::unwritable("the annotated trace", &error))
}
