//! One file of a job, and how it is reduced to the small results that the job keeps of each rank.

use super::file::File;
use super::unnumbered::Unnumbered;
use crate::analysis::job::RankResults;
use crate::api::Options;
use crate::control::Control;
use crate::disk::trace_files;
use crate::error::{Error, Result};
use crate::names::Tag;
use crate::read::Source;
use crate::run::Run;
use crate::run::dependencies::SharedOperators;
use crate::run::job::Rank;
use std::path::PathBuf;
use std::sync::Arc;

/// A file that may be a rank of a job.
#[derive(Clone)]
pub(in crate::api) struct Member {
    pub source: Source,
    /// The user named only the file's folder, so the file may well be something other than a rank.
    pub in_folder: bool,
    /// The whole trace, if the job has room to keep it in memory.
    pub(super) kept: Option<Arc<File>>,
    /// This is known once the file has been read.
    pub(super) graph_use: GraphUse,
    /// This is known once the file has been read, too.
    pub(super) unnumbered: Option<Unnumbered>,
    /// The rank that the job has given to the first process of an unnumbered file.
    pub(super) first_rank: Option<u64>,
}

/// What a trace does with CUDA or HIP graphs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum GraphUse {
    OnlyCaptures,
    OnlyReplays,
    #[default]
    NeitherOrBoth,
}

/// A file that has been read, and the ranks that it holds.
pub(super) struct RanksOfFile {
    pub file: Arc<File>,
    pub ranks: Vec<(Rank, RankResults)>,
    /// An error for each rank of a merged file that lacks the selected steps or GPU.
    pub errors: Vec<Error>,
}

impl Member {
    /// A member for each file among `inputs`, and for each trace in a folder among them.
    pub fn list(inputs: &[PathBuf]) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        for input in inputs {
            for file in trace_files(input)? {
                members.push(Self {
                    in_folder: input.is_dir(),
                    ..Self::of(Source::from_path(&file).rereadable()?)
                });
            }
        }
        Ok(members)
    }

    pub fn of(source: Source) -> Self {
        Self {
            source,
            in_folder: false,
            kept: None,
            graph_use: GraphUse::default(),
            unnumbered: None,
            first_rank: None,
        }
    }

    pub fn already_read(file: Arc<File>) -> Self {
        Self {
            kept: Some(Arc::clone(&file)),
            ..Self::of(file.source.clone())
        }
    }

    /// The file, which is read unless it was kept.
    pub(super) fn file(&self, options: &Options) -> Result<Arc<File>> {
        if let Some(file) = &self.kept {
            return Ok(Arc::clone(file));
        }
        let mut options = options.clone();
        options.read.first_rank = self.first_rank;
        Ok(Arc::new(File::read(self.source.clone(), &options)?))
    }

    /// Reads the file, and works out the results of each rank in it.
    pub(super) fn read_ranks(
        &mut self,
        options: &Options,
        shared_operators: &SharedOperators,
    ) -> Result<RanksOfFile> {
        let file = self.file(options)?;
        self.graph_use = GraphUse::of(&file);
        let mut ranks = Vec::new();
        let mut errors = Vec::new();
        for (run, view) in file.runs.iter().zip(file.views(&options.selection)?) {
            let Some(view) = view else {
                errors.push(nothing_selected(run));
                continue;
            };
            let rank = Rank::of(&view);
            let mut results = RankResults::of(&view, shared_operators, &options.timed_names);
            results.view = Some(view);
            ranks.push((rank, results));
        }
        self.unnumbered = ranks
            .first()
            .and_then(|(first, _)| Unnumbered::of(&file, first));
        Ok(RanksOfFile {
            file,
            ranks,
            errors,
        })
    }
}

impl GraphUse {
    fn of(file: &File) -> Self {
        let captures = file.runs.iter().any(|run| has_call(run, Tag::CaptureBegin));
        let replays = file.runs.iter().any(|run| has_call(run, Tag::GraphLaunch));
        if captures == replays {
            Self::NeitherOrBoth
        } else if captures {
            Self::OnlyCaptures
        } else {
            Self::OnlyReplays
        }
    }
}

/// Whether the run makes a call to the GPU's runtime whose name has this tag.
fn has_call(run: &Run, tag: Tag) -> bool {
    let is_tagged = tag.among(&run.trace);
    // Most traces have no such name at all, which spares a sweep over their calls.
    is_tagged.contains(&true) && run.trace.events.launches.any(|call| is_tagged[call.name])
}

fn nothing_selected(run: &Run) -> Error {
    let rank = run.trace.metadata.rank.unwrap_or_default();
    let problem = format!(
        "its rank {rank} has no work in what is selected; see {}",
        Control::StepTable
    );
    Error::input(&run.origin.name, problem)
}
