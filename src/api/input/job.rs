//! Reads the ranks of a job in bounded memory.
//!
//! Every rank is read once and reduced to small results, which include its part of the dependency
//! graph. The first ranks also stay in memory whole, as long as they fit a budget of events. A
//! later rank is read again when a question needs its events.
//!
//! With four ranks of 1.5 million events each:
//!
//! ```text
//! rank            0       1       2          3
//! events so far   1.5 M   3.0 M   4.5 M      6.0 M
//! in memory       whole   whole   results    results
//! ```

use super::file::File;
use super::left_out::{later_recording, lost_ranks};
use super::member::{GraphUse, Member, RanksOfFile};
use super::unnumbered::number_ranks;
use crate::analysis::job::{RankResults, Ranks};
use crate::api::Options;
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use crate::run::View;
use crate::run::dependencies::SharedOperators;
use crate::run::job::Rank;
use rayon::prelude::*;
use std::path::PathBuf;
use std::sync::Arc;

/// A job keeps whole traces while their events add up to no more than this.
const MAX_KEPT_EVENTS: usize = 4_000_000;

/// However small a trace is, its names and tables take as much room as this many events.
const MIN_EVENTS_PER_FILE: usize = 50_000;

/// A job whose ranks have been read and matched with each other.
pub(in crate::api) struct OpenJob {
    pub members: Vec<Member>,
    pub ranks: Arc<Ranks>,
    /// The caller's options, with the shapes of any capture that lay among the files.
    pub options: Options,
}

impl OpenJob {
    pub fn read(mut members: Vec<Member>, options: &Options) -> Result<Self> {
        let found = Found::in_members(&mut members, options)?;

        if number_ranks(&mut members) {
            drop(found);
            return Self::read(members, options);
        }
        if let Some(options) = with_shapes_of_captures(&members, options) {
            // The ranks were costed without those shapes, so they are freed and read again.
            drop(found);
            members.retain(|member| member.graph_use != GraphUse::OnlyCaptures);
            for member in &mut members {
                member.kept = None;
            }
            return Self::read(members, &options);
        }

        if found.ranks.is_empty()
            && let Some(error) = found.errors.first()
        {
            return Err(error.clone());
        }
        let mut ranks = Ranks::new(found.ranks);
        for error in lost_ranks(found.errors, &ranks.job) {
            if options.read.strict {
                return Err(error);
            }
            let warning = Diagnostic::warning(Code::UnreadableRank, 1, format!("left out {error}"));
            ranks.job.diagnostics.push(warning);
        }
        if let Some(warning) = later_recording_beside(&members) {
            ranks.job.diagnostics.push(warning);
        }
        Ok(Self {
            members,
            ranks: Arc::new(ranks),
            options: options.clone(),
        })
    }

    /// The rank that is shown in full: the selected one, or else the straggler, or else the lowest.
    pub fn shown_rank(&self) -> Result<(Arc<File>, View)> {
        let wanted = self.options.selection.rank.or(self.ranks.comms.straggler);
        let is_wanted = |rank: &Rank| wanted.is_none() || rank.number == wanted;
        let Some(index) = self.ranks.job.ranks.iter().position(is_wanted) else {
            return Err(no_such_rank(&self.members));
        };
        load_rank(&self.members, &self.ranks, index, &self.options)
    }
}

/// What the files of a job have yielded so far.
#[derive(Default)]
struct Found {
    ranks: Vec<(Rank, RankResults)>,
    /// Why files of a folder, or ranks of a merged file, were left out.
    errors: Vec<Error>,
    events: usize,
}

impl Found {
    /// Reads one file on each thread at a time, so that no more traces than threads are in memory
    /// beside the kept ones.
    fn in_members(members: &mut [Member], options: &Options) -> Result<Self> {
        let mut found = Self::default();
        let shared_operators = SharedOperators::default();
        for wave in members.chunks_mut(options.pool.size()) {
            let outcomes: Vec<Result<RanksOfFile>> = wave
                .par_iter_mut()
                .map(|member| member.read_ranks(options, &shared_operators))
                .collect();
            for (member, outcome) in wave.iter_mut().zip(outcomes) {
                match outcome {
                    Ok(contents) => found.add(member, contents),
                    Err(error) if member.in_folder => found.errors.push(error),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, member: &mut Member, mut contents: RanksOfFile) {
        self.errors.append(&mut contents.errors);
        self.events += size_in_events(&contents.file);
        let is_first = self.ranks.is_empty();
        if is_first || member.kept.is_some() || self.events <= MAX_KEPT_EVENTS {
            member.kept = Some(contents.file);
        } else {
            // A view would keep the whole trace alive.
            for (_, results) in &mut contents.ranks {
                results.view = None;
            }
        }
        self.ranks.append(&mut contents.ranks);
    }
}

/// How much memory a file takes, counted in events.
fn size_in_events(file: &File) -> usize {
    let mut count = 0;
    for run in &file.runs {
        let events = &run.trace.events;
        count += events.ops.len() + events.launches.len() + events.gpu.len() + events.frames.len();
    }
    count.max(MIN_EVENTS_PER_FILE)
}

/// Beside traces that only replay CUDA graphs, a trace that only captures them is no rank, but the
/// source of their shapes. If the members are such a mix, returns options that have those shapes.
fn with_shapes_of_captures(members: &[Member], options: &Options) -> Option<Options> {
    let has_replays = members
        .iter()
        .any(|member| member.graph_use == GraphUse::OnlyReplays);
    let captures: Vec<PathBuf> = members
        .iter()
        .filter(|member| member.graph_use == GraphUse::OnlyCaptures)
        .filter_map(|member| member.source.path().map(PathBuf::from))
        .collect();
    if !has_replays || captures.is_empty() {
        return None;
    }

    // Shapes that the user gave come first. A capture that has no shapes is no error: the replays
    // then get the usual warning.
    let mut options = options.clone();
    if options.settings.captures.is_empty()
        && let Ok(with_shapes) = options.clone().shapes_from_files(&captures, &captures[0])
    {
        options = with_shapes;
    }
    options.files.extend(captures);
    Some(options)
}

fn later_recording_beside(members: &[Member]) -> Option<Diagnostic> {
    let member = members.iter().find(|member| member.in_folder)?;
    later_recording(member.source.path()?.parent()?)
}

/// The file and view of the rank at `index` in the job's list. A rank that was not kept is read
/// again, which fails if its file has changed.
pub(in crate::api) fn load_rank(
    members: &[Member],
    ranks: &Ranks,
    index: usize,
    options: &Options,
) -> Result<(Arc<File>, View)> {
    let rank = &ranks.job.ranks[index];
    let member = members
        .iter()
        .find(|member| member.source.name() == rank.origin.name)
        .ok_or_else(|| no_such_rank(members))?;
    let file = member.file(options)?;
    file.layout
        .confirm(rank.origin.checksum, &rank.origin.name)?;
    if let Some(view) = &ranks.results[index].view {
        return Ok((file, view.clone()));
    }
    let view = file
        .views(&options.selection)?
        .into_iter()
        .flatten()
        .find(|view| view.trace.metadata.rank == rank.number)
        .ok_or_else(|| no_such_rank(members))?;
    Ok((file, view))
}

pub(in crate::api) fn no_such_rank(members: &[Member]) -> Error {
    let first_file = members.first().map_or("", |member| member.source.name());
    let problem = format!("no trace of its job has that rank; see {}", Control::Comms);
    Error::input(first_file, problem)
}
