//! Pass 2: streams the input again, and splices `args.rooftrace` into operators and GPU events.

mod compress;
mod counters;
mod fields;
mod merge;
mod splice;
mod window;

pub(crate) use compress::Compression;

use crate::api::{Analysis, File};
use crate::disk::OutputFile;
use crate::error::{Error, Result};
use crate::parallel::ordered_map;
use crate::read::{RawChunk, Rereader};
use crate::run::View;
use crate::run::dependencies::Graph;
use compress::{Compressor, Joiner, Sink};
use fields::Fields;
use merge::Placement;
use splice::Splicer;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use window::Window;

/// The version of what is added. A reader needs no migration: annotating replaces it all.
const FORMAT_VERSION: u32 = 1;

/// What to write. The default is the one file that is shown, whole.
#[derive(Clone, Default)]
pub(crate) struct Extent {
    /// The ranks of a job to put on one timeline, each as its first and last number.
    pub ranks: Vec<(u64, u64)>,
    pub without_python: bool,
}

impl Extent {
    /// All ranks, unless the options choose one.
    pub fn of(analysis: &Analysis) -> Self {
        Self {
            ranks: Vec::from_iter(
                analysis
                    .options
                    .selection
                    .rank
                    .is_none()
                    .then_some((0, u64::MAX)),
            ),
            without_python: false,
        }
    }
}

enum Piece<'a> {
    Text(Vec<u8>),
    Chunk(RawChunk<'a>),
    Counters(&'a [counters::Sample]),
}

impl Analysis {
    /// Writes the trace again, as strict JSON with costs on its operators and GPU events; a job's ranks go on one timeline.
    /// A name that ends in `.gz` or `.zst` is compressed. It fails if the input has changed since it was opened.
    pub fn annotate(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut file = OutputFile::create(path.as_ref(), &self.files_read())?;
        write(
            self,
            &Extent::of(self),
            Compression::of(path.as_ref()),
            &mut file,
        )?;
        file.commit()
    }
}

pub(crate) fn write(
    analysis: &Analysis,
    extent: &Extent,
    compression: Compression,
    file: &mut OutputFile,
) -> Result<()> {
    stream(analysis, extent, compression, &mut |bytes| file.put(bytes))
}

#[cfg(any(test, feature = "unstable-internals"))]
pub(crate) fn to_bytes(analysis: &Analysis, compression: Compression) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    let mut keep = |bytes: &[u8]| {
        all.extend_from_slice(bytes);
        Ok(())
    };
    stream(analysis, &Extent::default(), compression, &mut keep).map(|()| all)
}

fn stream(
    analysis: &Analysis,
    extent: &Extent,
    compression: Compression,
    sink: &mut Sink,
) -> Result<()> {
    analysis.ask(|shown| {
        let writer = Writer {
            analysis,
            extent,
            compression,
        };
        let mut joiner = Joiner::start(compression, sink)?;
        match &analysis.ranks {
            Some(ranks)
                if ranks.job.ranks.len() > 1
                    && analysis.file.runs.len() == 1
                    && !extent.ranks.is_empty() =>
            {
                writer.job(&mut joiner)?
            }
            _ if analysis.file.runs.len() == 1 => {
                writer.one_file(&[Some(shown.clone())], &mut joiner)?
            }
            _ => writer.one_file(&analysis.file.views(&shown.selection)?, &mut joiner)?,
        }
        joiner.finish()
    })
}

struct Writer<'a> {
    analysis: &'a Analysis,
    extent: &'a Extent,
    compression: Compression,
}

impl Writer<'_> {
    fn version_event(&self) -> String {
        let view = &self.analysis.view;
        let device = view.device().map(|device| &device.id);
        let args = serde_json::json!({"version": FORMAT_VERSION, "device": device, "convention": view.costs.convention});
        format!(
            "\n  {{\"ph\": \"M\", \"cat\": \"rooftrace\", \"name\": \"rooftrace_format\", \"pid\": 0, \"tid\": 0, \"args\": {args}}}"
        )
    }

    /// `views` has one for each run in the file.
    fn splicer<'a>(&self, file: &'a File, views: &'a [Option<View>], graph: &Graph) -> Splicer<'a> {
        let fields = |view: &'a View| {
            let own = graph
                .ranks
                .iter()
                .position(|rank| rank.view.trace.metadata.rank == view.trace.metadata.rank);
            let replay = graph.as_recorded();
            Fields::new(
                view,
                replay
                    .path()
                    .filter(|segment| Some(segment.rank) == own)
                    .map(|segment| segment.node),
            )
        };
        Splicer {
            file,
            fields: views.iter().map(|view| view.as_ref().map(fields)).collect(),
            window: Window::new(file, views),
            without_python: self.extent.without_python,
            placement: None,
        }
    }

    fn one_file(&self, views: &[Option<View>], joiner: &mut Joiner) -> Result<()> {
        let file = &self.analysis.file;
        let splicer = self.splicer(file, views, self.analysis.graph());
        // With events left out, ours goes first, so that each one kept can follow a comma.
        let (first, last) = match splicer.keeps_all() {
            true => (String::new(), format!(",{}", self.version_event())),
            false => (self.version_event(), String::new()),
        };
        let around = [
            [&file.layout.head, first.as_bytes()].concat(),
            [last.as_bytes(), &file.layout.tail].concat(),
        ];
        self.events(&splicer, views, around, joiner)
    }

    /// The first rank's file lends its clock, and all that stands around the events.
    fn job(&self, joiner: &mut Joiner) -> Result<()> {
        let Some(job) = self.analysis.ranks.as_ref().map(|ranks| &ranks.job) else {
            return Ok(());
        };
        let is_chosen = |number: u64| {
            self.extent
                .ranks
                .iter()
                .any(|&(first, last)| (first..=last).contains(&number))
        };
        let chosen: Vec<usize> = (0..job.ranks.len())
            .filter(|&index| job.ranks[index].number.is_some_and(is_chosen))
            .collect();
        let (&first, &last) = chosen
            .first()
            .zip(chosen.last())
            .ok_or_else(|| self.analysis.no_such_rank())?;
        let graph = self.analysis.graph();
        let mut slices = vec![Vec::new(); job.ranks.len()];
        let mut tail = Vec::new();
        for index in chosen {
            let (file, view): (Arc<File>, View) = self.analysis.rank_at(index)?;
            let views = [Some(view.clone())];
            let placement = Placement::new(&view, job, index, first);
            let mut around = [placement.names(), Vec::new()];
            slices[index] = placement.slices();
            if index == first {
                around[0] = [
                    &file.layout.head,
                    self.version_event().as_bytes(),
                    &around[0],
                ]
                .concat();
                tail.clone_from(&file.layout.tail);
            }
            if index == last {
                around[1] = [merge::flows(job, &slices), std::mem::take(&mut tail)].concat();
            }
            self.events(
                &Splicer {
                    placement: Some(placement),
                    ..self.splicer(&file, &views, graph)
                },
                &views,
                around,
                joiner,
            )?;
        }
        Ok(())
    }

    /// One file's events and counters, between two texts.
    fn events(
        &self,
        splicer: &Splicer,
        views: &[Option<View>],
        [before, after]: [Vec<u8>; 2],
        joiner: &mut Joiner,
    ) -> Result<()> {
        // The counters come last, so one thread works them out while the others begin on the events.
        let samples = OnceLock::new();
        let samples = || {
            &samples
                .get_or_init(|| Vec::from_iter(views.iter().flatten().flat_map(counters::samples)))
                [..]
        };
        let chunks = Rereader::open(
            &splicer.file.source,
            &splicer.file.layout,
            self.analysis.options.read.progress.clone(),
        )?;
        let mut pieces = std::iter::once(Ok(Piece::Text(before)))
            .chain(chunks.map(|chunk| chunk.map(Piece::Chunk)))
            .chain(
                std::iter::once_with(samples)
                    .flat_map(|all| all.chunks(2048))
                    .map(|samples| Ok(Piece::Counters(samples))),
            )
            .chain([Ok(Piece::Text(after))]);
        let compressed = |compressor: &mut Compressor, piece: Result<Piece>| {
            let text = match piece? {
                Piece::Text(text) => text,
                Piece::Counters(samples) => splicer.placed(counters::events(samples)),
                Piece::Chunk(chunk) => splicer.placed(splicer.annotated(chunk)?),
            };
            compressor
                .compress(text)
                .map_err(|error| Error::unwritable("the annotated trace", &error))
        };
        let write = || {
            ordered_map(
                || pieces.next(),
                || Compressor::new(self.compression),
                compressed,
                |done| joiner.append(&done?),
            )
        };
        rayon::join(write, samples).0
    }
}
