//! From files and options to runs and jobs, and the public face of the questions.

pub(crate) mod answer;
mod diagnostics;
mod file;
mod job;
mod left_out;
mod name;
mod options;

pub(crate) use diagnostics::Scope;
pub(crate) use file::File;
pub(crate) use name::short_name;
pub use options::Options;

use crate::analysis::diff::{RunFigures, Side, TraceSide};
use crate::analysis::job::Ranks;
use crate::analysis::job::comms::{Comms, Network};
use crate::analysis::memory::{Memory, memory};
use crate::analysis::ops::kernels::{KernelRow, kernels};
use crate::analysis::timeline::lanes::{Lanes, lanes};
use crate::analysis::{
    Groundwork, GroupBy, OpRow, PhaseRow, StepRow, Summary, {self},
};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::read::Source;
use crate::run::dependencies::Graph;
use crate::run::job::Job;
use crate::run::{Selection, View};
use job::Member;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// One trace, or the ranks of one job, read, linked and costed.
pub struct Analysis {
    pub(crate) options: Options,
    /// Of a job, these two are of the rank that is shown in full.
    pub(crate) file: Arc<File>,
    pub(crate) view: View,
    members: Vec<Member>,
    pub(crate) ranks: Option<Arc<Ranks>>,
    graph: OnceLock<Graph>,
    by_shape: OnceLock<Vec<OpRow>>,
    own_steps: OnceLock<Vec<StepRow>>,
    diagnostics: OnceLock<Vec<Diagnostic>>,
}

/// `make` runs outside the lock, since a thread of the pool that waited for it could be the one that it needs.
fn kept<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}

impl Analysis {
    /// Reads a trace, which may be plain, gzip or zstd; or a folder of one job's ranks.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            return Self::open_all(&[path.to_owned()], options);
        }
        Self::read(Source::from_path(path).rereadable()?, options)
    }

    /// Traces and folders, all of one job.
    pub(crate) fn open_all(inputs: &[PathBuf], options: &Options) -> Result<Self> {
        match inputs {
            [only] if !only.is_dir() => Self::open(only, options),
            _ => options
                .pool
                .install(|| job::open(Member::all(inputs)?, options)),
        }
    }

    pub(crate) fn read(source: Source, options: &Options) -> Result<Self> {
        options
            .pool
            .install(|| Self::of_file(Arc::new(File::read(source, options)?), options))
    }

    fn of_file(file: Arc<File>, options: &Options) -> Result<Self> {
        let [run] = &file.runs[..] else {
            return job::open(vec![Member::of(file)], options);
        };
        let view = View::new(Arc::clone(run), options.selection.clone())?;
        Ok(Self::new(options, file, view))
    }

    fn new(options: &Options, file: Arc<File>, view: View) -> Self {
        let (members, ranks, graph, by_shape, own_steps, diagnostics) = Default::default();
        Self {
            options: options.clone(),
            file,
            view,
            members,
            ranks,
            graph,
            by_shape,
            own_steps,
            diagnostics,
        }
    }

    /// Reads a trace from a stream, through a temporary file. `name` stands for it in messages and results.
    pub fn from_reader(name: &str, mut reader: impl Read, options: &Options) -> Result<Self> {
        Self::read(Source::spooled(name, &mut reader)?, options)
    }

    /// The same input with other steps, another GPU or another rank chosen; `None` stands for all. Nothing is read
    /// again, but the later ranks of a very large job.
    pub fn select(
        &self,
        steps: Option<RangeInclusive<u64>>,
        gpu: Option<i32>,
        rank: Option<u64>,
    ) -> Result<Self> {
        if rank.is_some()
            && self.ranks.is_none()
            && rank != Some(self.view.trace.metadata.rank.unwrap_or(0))
        {
            return Err(Error::input(
                &self.view.origin.name,
                "it has no such rank; open the folder of all ranks",
            ));
        }
        let options = Options {
            selection: Selection { steps, gpu, rank },
            ..self.options.clone()
        };
        let has_same_work = Selection {
            rank,
            ..self.options.selection.clone()
        } == options.selection;
        self.ask(|_| match &self.ranks {
            Some(ranks) if has_same_work => {
                job::with_rank_shown(self.members.clone(), Arc::clone(ranks), &options)
            }
            Some(_) => job::open(self.members.clone(), &options),
            None => Self::of_file(Arc::clone(&self.file), &options),
        })
    }

    /// The verdict, the fixes, and how far to trust them.
    pub fn summary(&self) -> Summary {
        self.ask(|view| {
            let own_network = || Network::of(&Job::of_one(view));
            let network = self
                .ranks
                .as_ref()
                .map_or_else(own_network, |ranks| ranks.comms.network.clone());
            let (graph, (by_shape, steps)) =
                rayon::join(|| self.graph(), || (self.by_shape(), self.own_steps()));
            let mut summary = analysis::summary(
                view,
                network,
                Groundwork {
                    graph,
                    by_shape,
                    steps,
                },
            );
            self.ranks
                .iter()
                .for_each(|ranks| ranks.complete(&mut summary, view));
            summary.diagnostics.extend(self.tokens_note());
            summary
        })
    }

    /// Condensed.
    pub(crate) fn by_shape(&self) -> &[OpRow] {
        kept(&self.by_shape, || self.ask(analysis::condensed_by_shape)).as_slice()
    }

    /// Of a job, those of the rank that is shown.
    fn own_steps(&self) -> &[StepRow] {
        kept(&self.own_steps, || self.ask(analysis::steps)).as_slice()
    }

    /// The operator table, longest first; the module tree comes in its own order. Of a job, it is one rank's.
    pub fn ops(&self, by: GroupBy) -> Vec<OpRow> {
        self.ask(|view| analysis::ops(view, by))
    }

    /// One row for each step that has work, and each GPU of each rank.
    pub fn steps(&self) -> Vec<StepRow> {
        self.ranks
            .as_deref()
            .map_or_else(|| self.own_steps().to_vec(), Ranks::steps)
    }

    /// One row for each phase and range of each step, and each rank.
    pub fn phases(&self) -> Vec<PhaseRow> {
        self.ranks
            .as_deref()
            .map_or_else(|| self.ask(analysis::phases), Ranks::phases)
    }

    pub(crate) fn comms(&self) -> Comms {
        let mut comms = match &self.ranks {
            Some(ranks) => ranks.comms.clone(),
            None => self.ask(|view| Comms::of(&Job::of_one(view))),
        };
        comms.diagnostics = self.diagnostics_without_costs(Scope::AllRanks, comms.diagnostics);
        comms
    }

    /// With `checkpoint`, also a plan: within a budget in bytes, if given.
    pub(crate) fn memory(&self, checkpoint: Option<Option<u64>>) -> Result<Memory> {
        let mut memory = self.ask(|view| memory(view, checkpoint))?;
        memory.diagnostics = self.diagnostics_without_costs(Scope::ShownRank, memory.diagnostics);
        Ok(memory)
    }

    /// This run as one side of a comparison.
    pub(crate) fn side(&self) -> Side<'_> {
        let view = &self.view;
        let job = self.ranks.as_deref();
        let steps = match job {
            Some(job) => job.main_steps(),
            None => analysis::main_steps(view, self.own_steps().to_vec()),
        };
        // Rules on operators and phases apply to every rank, unless the options choose one.
        let mut others = Vec::new();
        if let Some(job) = job
            && self.options.selection.rank.is_none()
        {
            let own = job.place_of(view);
            others.extend((0..job.digests.len()).filter(|&index| index != own));
        }
        let other_ranks = Box::new(others.into_iter().map(|index| Ok(self.rank_at(index)?.1)));
        let mut diagnostics = self.diagnostics(Scope::ShownRank);
        diagnostics.extend(self.tokens_note());
        let figures = RunFigures::of_trace(self.input_name(), view, job, &steps, diagnostics);
        Side {
            figures,
            trace: Some(TraceSide {
                view,
                steps,
                other_ranks,
            }),
        }
    }

    /// Those of each rank, some at a time.
    pub(crate) fn kernel_rows(&self) -> impl Iterator<Item = Result<Vec<KernelRow>>> {
        let job = self
            .ranks
            .as_ref()
            .filter(|_| self.options.selection.rank.is_none());
        let view =
            move |index| job.map_or_else(|| Ok(self.view.clone()), |_| Ok(self.rank_at(index)?.1));
        (0..job.map_or(1, |ranks| ranks.digests.len()))
            .map(view)
            .flat_map(|view| {
                let failure = view.as_ref().err().cloned();
                view.into_iter()
                    .flat_map(kernels)
                    .map(Ok)
                    .chain(failure.map(Err))
            })
    }

    pub(crate) fn lanes(&self) -> Option<Lanes<'_>> {
        let view = &self.view;
        let graph = self.graph();
        let ranks = self
            .ranks
            .as_ref()
            .map_or_else(|| vec![(view, 0)], |ranks| ranks.placed(view));
        let all_ranks = self.ranks.as_ref().map_or(1, |ranks| ranks.digests.len());
        self.ask(|_| {
            lanes(
                view,
                analysis::main_steps(view, self.own_steps().to_vec()),
                &ranks,
                all_ranks,
                graph,
            )
        })
    }

    pub(crate) fn graph(&self) -> &Graph {
        kept(&self.graph, || {
            self.ask(|view| {
                self.ranks
                    .as_ref()
                    .map_or_else(|| Graph::of_one(view), |ranks| ranks.graph(view))
            })
        })
    }

    /// On the threads that the options chose.
    pub(crate) fn ask<T: Send>(&self, question: impl FnOnce(&View) -> T + Send) -> T {
        self.options.pool.install(|| question(&self.view))
    }
}
