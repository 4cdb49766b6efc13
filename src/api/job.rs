//! Reads the ranks of a job.

use super::file::File;
use super::left_out::{later_recording, lost_ranks};
use super::{Analysis, Options};
use crate::analysis::job::{Digest, Ranks};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::disk::trace_files;
use crate::error::{Error, Result};
use crate::names::Tag;
use crate::read::Source;
use crate::run::View;
use crate::run::job::Rank;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A job keeps whole traces while they add up to no more events than this, and only the results of the rest.
const KEPT_EVENTS: usize = 4_000_000;
/// However small a trace is, its names and tables take as much room as this many events.
const LEAST_EVENTS: usize = 50_000;

/// A file, and the ranks that it holds.
struct Reduced {
    file: Arc<File>,
    ranks: Vec<(Rank, Digest)>,
    /// For each rank of a merged file that lacks the selected steps or GPU, an error that says so.
    lacking: Vec<Error>,
}

/// A trace that may be a rank of a job.
#[derive(Clone)]
pub(super) struct Member {
    source: Source,
    /// The user named only its folder, so it may well be something else.
    in_folder: bool,
    kept: Option<Arc<File>>,
    /// Known once it has been read.
    graphs: Graphs,
}

/// What a trace does with CUDA or HIP graphs.
#[derive(Clone, Copy, Default)]
struct Graphs {
    captures: bool,
    replays: bool,
}

impl Graphs {
    fn of(file: &File) -> Self {
        let [captures, replays] = [Tag::CaptureBegin, Tag::GraphLaunch].map(|tag| {
            file.runs.iter().any(|run| {
                let fits = tag.among(&run.trace);
                fits.contains(&true) && run.trace.events.launches.any(|call| fits[call.name])
            })
        });
        Self { captures, replays }
    }
}

impl Member {
    /// A folder stands for its traces.
    pub fn all(inputs: &[PathBuf]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for input in inputs {
            for file in trace_files(input)? {
                all.push(Self {
                    source: Source::from_path(&file).rereadable()?,
                    in_folder: input.is_dir(),
                    kept: None,
                    graphs: Graphs::default(),
                });
            }
        }
        Ok(all)
    }

    pub fn of(file: Arc<File>) -> Self {
        Self {
            source: file.source.clone(),
            in_folder: false,
            kept: Some(file),
            graphs: Graphs::default(),
        }
    }

    fn file(&self, options: &Options) -> Result<Arc<File>> {
        self.kept.clone().map_or_else(
            || File::read(self.source.clone(), options).map(Arc::new),
            Ok,
        )
    }

    fn ranks(&mut self, options: &Options) -> Result<Reduced> {
        let file = self.file(options)?;
        self.graphs = Graphs::of(&file);
        let mut ranks = Vec::new();
        let mut lacking = Vec::new();
        for (run, view) in file.runs.iter().zip(file.views(&options.selection)?) {
            let Some(view) = view else {
                let number = run.trace.metadata.rank.unwrap_or_default();
                let problem = format!(
                    "its rank {number} has no work in what is selected; see {}",
                    Control::StepTable
                );
                lacking.push(Error::input(&run.origin.name, problem));
                continue;
            };
            let rank = Rank::of(&view);
            let mut digest = Digest::of(&view);
            digest.view = Some(view);
            ranks.push((rank, digest));
        }
        Ok(Reduced {
            file,
            ranks,
            lacking,
        })
    }
}

fn events_in(file: &File) -> usize {
    let events = file.runs.iter().map(|run| &run.trace.events);
    events
        .map(|all| all.ops.len() + all.launches.len() + all.gpu.len() + all.frames.len())
        .sum::<usize>()
        .max(LEAST_EVENTS)
}

/// Beside those that are kept, no more traces are in memory at once than there are threads.
pub(super) fn open(mut members: Vec<Member>, options: &Options) -> Result<Analysis> {
    let mut candidates = Vec::new();
    let mut errors = Vec::new();
    let mut kept_events = 0;
    for wave in members.chunks_mut(options.pool.size()) {
        let read: Vec<_> = wave
            .par_iter_mut()
            .map(|member| member.ranks(options))
            .collect();
        for (member, outcome) in wave.iter_mut().zip(read) {
            match outcome {
                Ok(Reduced {
                    file,
                    mut ranks,
                    lacking,
                }) => {
                    errors.extend(lacking);
                    kept_events += events_in(&file);
                    if member.kept.is_some() || kept_events <= KEPT_EVENTS || candidates.is_empty()
                    {
                        member.kept = Some(file);
                    } else {
                        ranks.iter_mut().for_each(|(_, digest)| digest.view = None);
                    }
                    candidates.append(&mut ranks);
                }
                Err(error) if member.in_folder => errors.push(error),
                Err(error) => return Err(error),
            }
        }
    }
    if let Some((replays, options)) = without_captures(&members, options) {
        drop((members, candidates));
        return open(replays, &options);
    }
    if candidates.is_empty()
        && let Some(error) = errors.first()
    {
        return Err(error.clone());
    }
    let mut ranks = Ranks::new(candidates);
    for error in lost_ranks(errors, &ranks.job) {
        if options.read.strict {
            return Err(error);
        }
        ranks.job.diagnostics.push(Diagnostic::warning(
            Code::UnreadableRank,
            1,
            format!("left out {error}"),
        ));
    }
    let folder = members
        .iter()
        .find(|member| member.in_folder)
        .and_then(|member| member.source.path()?.parent());
    ranks
        .job
        .diagnostics
        .extend(folder.and_then(later_recording));
    with_rank_shown(members, ranks.into(), options)
}

/// Beside replays, a trace that only captures graphs is no rank, but the source of their shapes. Gives the other
/// members, to be read again with those shapes.
fn without_captures(members: &[Member], options: &Options) -> Option<(Vec<Member>, Options)> {
    members
        .iter()
        .any(|member| member.graphs.replays && !member.graphs.captures)
        .then_some(())?;
    let (captures, others): (Vec<&Member>, Vec<&Member>) = members
        .iter()
        .partition(|member| member.graphs.captures && !member.graphs.replays);
    let files: Vec<PathBuf> = captures
        .iter()
        .filter_map(|member| member.source.path().map(PathBuf::from))
        .collect();
    let first = files.first()?;
    let given = Some(options).filter(|options| !options.settings.captures.is_empty());
    let mut options = given
        .cloned()
        .or_else(|| options.clone().with_captures(files.clone(), first).ok())
        .unwrap_or_else(|| options.clone());
    options.files.extend(files);
    Some((
        others
            .into_iter()
            .map(|member| Member {
                kept: None,
                ..member.clone()
            })
            .collect(),
        options,
    ))
}

/// The selected rank is shown in full; or else the straggler, or the lowest.
pub(super) fn with_rank_shown(
    members: Vec<Member>,
    ranks: Arc<Ranks>,
    options: &Options,
) -> Result<Analysis> {
    let wanted = options.selection.rank.or(ranks.comms.straggler);
    let index = ranks
        .job
        .ranks
        .iter()
        .position(|rank| wanted.is_none() || rank.number == wanted);
    let index = index.ok_or_else(|| no_such_rank(&members))?;
    let (file, view) = rank_at(&members, &ranks, index, options)?;
    Ok(Analysis {
        members,
        ranks: Some(ranks),
        ..Analysis::new(options, file, view)
    })
}

fn no_such_rank(members: &[Member]) -> Error {
    let first = members.first().map_or("", |member| member.source.name());
    Error::input(
        first,
        format!("no trace of its job has that rank; see {}", Control::Comms),
    )
}

/// It is read again if it was not kept.
fn rank_at(
    members: &[Member],
    ranks: &Ranks,
    index: usize,
    options: &Options,
) -> Result<(Arc<File>, View)> {
    let rank = &ranks.job.ranks[index];
    let member = members
        .iter()
        .find(|member| member.source.name() == rank.origin.name);
    let file = member.ok_or_else(|| no_such_rank(members))?.file(options)?;
    file.layout
        .confirm(rank.origin.checksum, &rank.origin.name)?;
    let view = match &ranks.digests[index].view {
        Some(view) => Some(view.clone()),
        None => file
            .views(&options.selection)?
            .into_iter()
            .flatten()
            .find(|view| view.trace.metadata.rank == rank.number),
    };
    Ok((file, view.ok_or_else(|| no_such_rank(members))?))
}

impl Analysis {
    /// By its place among the job's ranks.
    pub(crate) fn rank_at(&self, index: usize) -> Result<(Arc<File>, View)> {
        let ranks = self.ranks.as_ref().ok_or_else(|| self.no_such_rank())?;
        if index == ranks.place_of(&self.view) {
            return Ok((Arc::clone(&self.file), self.view.clone()));
        }
        rank_at(&self.members, ranks, index, &self.options)
    }

    pub(crate) fn no_such_rank(&self) -> Error {
        no_such_rank(&self.members)
    }

    /// The file or folder that it was opened from, as the user named it.
    pub(super) fn input_name(&self) -> String {
        let file = self.file.source.name();
        let is_folder = self.members.iter().any(|member| member.in_folder);
        match Path::new(file).parent() {
            Some(folder) if is_folder => folder.display().to_string(),
            _ => file.to_owned(),
        }
    }

    /// No output may replace them.
    pub(crate) fn files_read(&self) -> Vec<PathBuf> {
        let sources = self
            .members
            .iter()
            .map(|member| &member.source)
            .chain([&self.file.source]);
        sources
            .filter_map(|source| source.path().map(PathBuf::from))
            .chain(self.options.files.clone())
            .collect()
    }
}
