//! An open trace or job: how it is opened, and the results that several questions share.
//!
//! The questions themselves are methods of [`Analysis`] too, and live in `questions/`.

use super::input::{self, File, Member, OpenJob};
use super::{Options, cached};
use crate::analysis::job::Ranks;
#[cfg(feature = "charts")]
use crate::analysis::timeline::lanes::{Lanes, lanes};
use crate::analysis::{self, OpRow, StepRow};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::parallel::mapped;
use crate::read::Source;
use crate::run::dependencies::Graph;
use crate::run::{Selection, View};
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// One trace, or the ranks of one job, read, linked and costed.
pub struct Analysis {
    pub(crate) options: Options,
    /// The trace's file. Of a job, this is the file of the shown rank: the one rank whose
    /// operators are described in full.
    pub(crate) file: Arc<File>,
    /// The selected work of the trace, or of a job's shown rank.
    pub(crate) view: View,
    /// What is known of all ranks of a job, and `None` for a single trace.
    pub(crate) ranks: Option<Arc<Ranks>>,
    /// The files of a job, which are needed to read a rank again. A single trace has none.
    members: Vec<Member>,
    /// The first file or folder, exactly as the caller named it.
    pub(super) first_input: String,
    pub(super) cache: Cache,
}

/// Results that several questions need. Each is computed on first use.
#[derive(Default)]
pub(super) struct Cache {
    graph: OnceLock<Graph>,
    ops_by_shape: OnceLock<Vec<OpRow>>,
    shown_rank_steps: OnceLock<Vec<StepRow>>,
    pub input_diagnostics: OnceLock<Vec<Diagnostic>>,
    pub summary_diagnostics: OnceLock<Vec<Diagnostic>>,
}

// Opening and selecting.
impl Analysis {
    /// Reads a trace, which may be plain, gzip or zstd; or a folder of one job's ranks.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::open_all(&[path.as_ref().to_owned()], options)
    }

    /// Reads a trace from a stream, through a temporary file. `name` stands for the trace in
    /// messages and results.
    pub fn from_reader(name: &str, mut reader: impl Read, options: &Options) -> Result<Self> {
        Self::read(Source::spooled(name, &mut reader)?, options)
    }

    /// Reads one trace, or the traces and folders that make up one job. A pipe is copied to a
    /// temporary file, so that it can be read again.
    pub(crate) fn open_all(inputs: &[PathBuf], options: &Options) -> Result<Self> {
        let analysis = match inputs {
            [trace] if !trace.is_dir() => {
                Self::read(Source::from_path(trace).rereadable()?, options)
            }
            _ => options
                .pool
                .install(|| Self::of_members(Member::list(inputs)?, options)),
        };
        Ok(analysis?.named_after(inputs))
    }

    /// Like [`open_all`](Self::open_all), but a single pipe is not copied. The result answers
    /// questions, but may be unable to write an annotated trace or a report.
    pub(crate) fn open_for_questions(inputs: &[PathBuf], options: &Options) -> Result<Self> {
        match inputs {
            [trace] if !trace.is_dir() => {
                Ok(Self::read(Source::from_path(trace), options)?.named_after(inputs))
            }
            _ => Self::open_all(inputs, options),
        }
    }

    /// Reads one trace, or the ranks of one job, from sources that are ready.
    pub(crate) fn read_all(mut sources: Vec<Source>, options: &Options) -> Result<Self> {
        if sources.len() == 1 {
            return Self::read(sources.remove(0), options);
        }
        let members = sources.into_iter().map(Member::of).collect();
        options.pool.install(|| Self::of_members(members, options))
    }

    /// Reads one file, which may hold several merged ranks.
    pub(crate) fn read(source: Source, options: &Options) -> Result<Self> {
        options.pool.install(|| {
            let file = File::read(source, options)?;
            Self::of_file(Arc::new(file), options)
        })
    }

    /// The same input with other steps, another GPU or another rank chosen; `None` stands for all.
    /// Nothing is read again, except the later ranks of a very large job.
    pub fn select(
        &self,
        steps: Option<RangeInclusive<u64>>,
        gpu: Option<i32>,
        rank: Option<u64>,
    ) -> Result<Self> {
        self.with_selection(Selection {
            steps,
            gpu,
            rank,
            ..self.options.selection.clone()
        })
    }

    /// The same input and selection, but with other steps.
    pub(crate) fn with_steps(&self, steps: RangeInclusive<u64>) -> Result<Self> {
        self.select(
            Some(steps),
            self.options.selection.gpu,
            self.options.selection.rank,
        )
    }

    /// The same input with another selection.
    pub(super) fn with_selection(&self, selection: Selection) -> Result<Self> {
        let rank = selection.rank;
        let trace_rank = self.view.trace.metadata.rank.unwrap_or(0);
        if self.ranks.is_none() && rank.is_some_and(|wanted| wanted != trace_rank) {
            let problem = "it has no such rank; open the folder of all ranks";
            return Err(Error::input(&self.view.origin.name, problem));
        }

        let mut options = self.options.clone();
        options.selection = selection;
        // The results of a job's ranks stay valid if only another rank is to be shown.
        let old_selection_on_new_rank = Selection {
            rank,
            ..self.options.selection.clone()
        };
        let selects_same_work = options.selection == old_selection_on_new_rank;

        let mut selected = self.ask(|_| match &self.ranks {
            Some(ranks) if selects_same_work => Self::of_job(OpenJob {
                members: self.members.clone(),
                ranks: Arc::clone(ranks),
                options: options.clone(),
            }),
            Some(_) => Self::of_members(self.members.clone(), &options),
            None => Self::of_file(Arc::clone(&self.file), &options),
        })?;
        selected.first_input = self.first_input.clone();
        Ok(selected)
    }

    fn of_file(file: Arc<File>, options: &Options) -> Result<Self> {
        let [run] = &file.runs[..] else {
            // A file of merged ranks is a job by itself.
            return Self::of_members(vec![Member::already_read(file)], options);
        };
        let view = View::new(Arc::clone(run), options.selection.clone())?;
        Ok(Self::new(options.clone(), file, view))
    }

    fn of_members(members: Vec<Member>, options: &Options) -> Result<Self> {
        Self::of_job(OpenJob::read(members, options)?)
    }

    fn of_job(job: OpenJob) -> Result<Self> {
        let (file, view) = job.shown_rank()?;
        let mut analysis = Self::new(job.options, file, view);
        analysis.members = job.members;
        analysis.ranks = Some(job.ranks);
        Ok(analysis)
    }

    fn new(options: Options, file: Arc<File>, view: View) -> Self {
        Self {
            first_input: file.source.name().to_owned(),
            options,
            file,
            view,
            ranks: None,
            members: Vec::new(),
            cache: Cache::default(),
        }
    }

    fn named_after(mut self, inputs: &[PathBuf]) -> Self {
        if let Some(first) = inputs.first() {
            self.first_input = first.display().to_string();
        }
        self
    }
}

// What the questions share.
impl Analysis {
    /// Runs `question` on the threads that the options chose. All parallel work must start here,
    /// or rayon would start a global pool whose threads never end.
    pub(crate) fn ask<T: Send>(&self, question: impl FnOnce(&View) -> T + Send) -> T {
        self.options.pool.install(|| question(&self.view))
    }

    /// The dependency graph, which spans all ranks of a job.
    pub(crate) fn graph(&self) -> &Graph {
        cached(&self.cache.graph, || {
            self.ask(|view| match &self.ranks {
                Some(ranks) => ranks.graph(),
                None => Graph::of_one(view),
            })
        })
    }

    /// The operator table by shape, with small rows merged.
    pub(crate) fn by_shape(&self) -> &[OpRow] {
        let compute = || self.ask(analysis::condensed_by_shape);
        cached(&self.cache.ops_by_shape, compute).as_slice()
    }

    /// The steps of a single trace, or of a job's shown rank.
    pub(super) fn shown_rank_steps(&self) -> &[StepRow] {
        cached(&self.cache.shown_rank_steps, || self.ask(analysis::steps)).as_slice()
    }

    /// The lanes of the timeline chart: the host, each stream and each rank in the step with this
    /// number, or else in a typical step.
    #[cfg(feature = "charts")]
    pub(crate) fn lanes(&self, step: Option<u64>) -> Option<Lanes<'_>> {
        let view = &self.view;
        let graph = self.graph();
        let placed_ranks = match &self.ranks {
            Some(ranks) => ranks.views_with_clock_shifts(view),
            None => vec![(view, 0)],
        };
        let rank_count = self.ranks.as_ref().map_or(1, |ranks| ranks.results.len());
        self.ask(|_| {
            let steps = analysis::steps_on_busiest_device(view, self.shown_rank_steps().to_vec());
            lanes(view, steps, step, &placed_ranks, rank_count, graph)
        })
    }

    /// The job, unless this is a single trace or the selection names one rank.
    pub(super) fn whole_job(&self) -> Option<&Ranks> {
        if self.options.selection.rank.is_some() {
            return None;
        }
        self.ranks.as_deref()
    }

    /// The file and view of the rank at `index` in the job's list, which need not be the rank's
    /// number. A rank that was not kept in memory is read again.
    pub(crate) fn rank_at(&self, index: usize) -> Result<(Arc<File>, View)> {
        let Some(ranks) = &self.ranks else {
            return Err(self.no_such_rank());
        };
        if index == ranks.index_of(&self.view) {
            return Ok((Arc::clone(&self.file), self.view.clone()));
        }
        input::load_rank(&self.members, ranks, index, &self.options)
    }

    /// What `of_rank` makes of each of these indices in the job's list, in order. It may have to read
    /// a rank again, so it runs only as the iterator goes on, with one rank on each thread.
    pub(super) fn map_ranks<'a, T: Send, F: Fn(usize) -> T + Sync + 'a>(
        &'a self,
        indices: &[usize],
        of_rank: F,
    ) -> impl Iterator<Item = T> + use<'a, T, F> {
        let waves: Vec<Vec<usize>> = indices
            .chunks(self.options.pool.size())
            .map(Vec::from)
            .collect();
        waves
            .into_iter()
            .flat_map(move |wave| self.ask(|_| mapped(&wave, &|&index| of_rank(index))))
    }

    /// The view of the rank with this number, or of a single trace.
    pub(super) fn view_of_rank(&self, number: Option<u64>) -> Result<View> {
        let Some(ranks) = &self.ranks else {
            return Ok(self.view.clone());
        };
        let index = ranks
            .job
            .ranks
            .iter()
            .position(|rank| rank.number == number);
        let (_, view) = self.rank_at(index.ok_or_else(|| self.no_such_rank())?)?;
        Ok(view)
    }

    /// The error for a rank that the job lacks.
    pub(crate) fn no_such_rank(&self) -> Error {
        input::no_such_rank(&self.members)
    }
}

// Names and files.
impl Analysis {
    /// A short name for the trace or job.
    pub(super) fn name_of_input(&self) -> String {
        input::title(&self.file, self.ranks.is_some())
    }

    /// A short name for titles, with any selected part.
    #[cfg(feature = "charts")]
    pub(crate) fn name(&self) -> String {
        let name = self.name_of_input();
        match self.options.selection.part_in_words() {
            Some(part) => format!("{name} ({part})"),
            None => name,
        }
    }

    /// The path of the folder, if a folder was opened, and otherwise of the shown file.
    pub(crate) fn folder_or_file(&self) -> String {
        let file = self.file.source.name();
        let is_folder = self.members.iter().any(|member| member.in_folder);
        match Path::new(file).parent() {
            Some(folder) if is_folder => folder.display().to_string(),
            _ => file.to_owned(),
        }
    }

    /// The traces and the files of the options. No output may replace any of them.
    pub(crate) fn files_read(&self) -> Vec<PathBuf> {
        let member_sources = self.members.iter().map(|member| &member.source);
        member_sources
            .chain([&self.file.source])
            .filter_map(|source| source.path().map(PathBuf::from))
            .chain(self.options.files.clone())
            .collect()
    }
}
