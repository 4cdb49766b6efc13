//! The ways in for Python's calls that are no questions about one run.
//!
//! Each takes its keyword arguments as a JSON object, whose fields are named after the command's
//! options, and does what the command does with them.

use super::cut::Cut;
use super::diagnostics::messages;
use super::questions::arguments::{choice, from_json};
use super::questions::devices::DevicesReply;
use super::questions::diff::{DiffQuestion, DiffReply};
use super::questions::diff_input::DiffInput;
use super::questions::kernel_files::TableFile;
use super::questions::runs::RunList;
use super::questions::stacks::StacksQuestion;
use super::{Analysis, Answer, Options};
use crate::analysis::{GroupBy, Query};
use crate::diagnostic::Severity;
use crate::disk::OutputFile;
use crate::error::{Error, Result};
use crate::output::annotate::Extent;
use crate::output::chart::{Chart, ChartKind, Plot, Style, Theme};
use crate::output::report;
use crate::run::Selection;
use serde::Deserialize;
use std::path::Path;
use std::sync::Arc;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectKeywords {
    /// The first step and the last.
    steps: Option<(u64, u64)>,
    gpu: Option<i32>,
    rank: Option<u64>,
    module: Option<String>,
    range: Option<String>,
    phase: Option<String>,
    stream: Option<u64>,
    time: Option<TimeKeyword>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum TimeKeyword {
    Microseconds(f64, f64),
    /// As the command takes it.
    Text(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlotKeywords {
    #[serde(deserialize_with = "choice")]
    chart: ChartKind,
    #[serde(deserialize_with = "choice")]
    by: GroupBy,
    filter: Option<String>,
    top: Option<usize>,
    title: Option<String>,
    size: String,
    #[serde(deserialize_with = "choice")]
    theme: Theme,
    labels: usize,
    name: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AnnotateKeywords {
    ranks: Option<Vec<u64>>,
    no_python: bool,
}

/// One side of a comparison, as Python gives it.
#[doc(hidden)]
pub enum Compared {
    /// A run that is open.
    Run(Arc<Analysis>),
    /// A trace, a job's folder or a saved summary.
    Path(std::path::PathBuf),
}

#[doc(hidden)]
impl Analysis {
    /// The same input with a whole new selection.
    pub fn select_by_keywords(&self, keywords: &str) -> Result<Self> {
        let keywords: SelectKeywords = from_json(keywords)?;
        let time = keywords.time.map(|time| match time {
            TimeKeyword::Microseconds(start, end) => Selection::window(start, end),
            TimeKeyword::Text(text) => Selection::parse_window(&text),
        });
        self.with_selection(Selection {
            steps: keywords.steps.map(|(first, last)| first..=last),
            gpu: keywords.gpu,
            rank: keywords.rank,
            module: keywords.module,
            range: keywords.range,
            phase: keywords.phase.map(|name| name.parse()).transpose()?,
            stream: keywords.stream,
            time: time.transpose().map_err(Error::usage)?,
        })
    }

    /// Folded stacks, and their warnings.
    pub fn stacks_by_keywords(&self, keywords: &str) -> Result<(String, Vec<String>)> {
        let question: StacksQuestion = from_json(keywords)?;
        let reply = self.ask(|_| question.ask(self))?;
        Ok((
            reply.folded,
            messages(&reply.diagnostics, Severity::Warning),
        ))
    }

    /// Streams the table of kernels to a CSV or Parquet file.
    pub fn write_kernels(&self, path: &Path, top: Option<usize>) -> Result<()> {
        let kind = TableFile::of(path)?;
        let file = OutputFile::create(path, &self.files_read())?;
        self.ask(|_| self.kernel_table(top)?.write(kind, file, path))
    }

    /// Writes the annotated trace.
    pub fn annotate_by_keywords(&self, path: &Path, keywords: &str) -> Result<()> {
        let keywords: AnnotateKeywords = from_json(keywords)?;
        let mut extent = Extent::of(self);
        extent.without_python = keywords.no_python;
        if let Some(ranks) = keywords.ranks {
            extent.ranks = ranks.into_iter().map(|rank| (rank, rank)).collect();
        }
        self.annotate_extent(path, &extent)
    }

    /// A chart of one or more runs, and its warnings.
    pub fn plot_by_keywords(runs: &[Arc<Self>], keywords: &str) -> Result<(Chart, Vec<String>)> {
        let keywords: PlotKeywords = from_json(keywords)?;
        let style = Style {
            title: keywords.title,
            size: Style::parse_size(&keywords.size).map_err(Error::usage)?,
            theme: keywords.theme,
            labels: keywords.labels,
            ..Style::default()
        };
        let query = Query {
            by: keywords.by,
            filter: keywords.filter,
            top: keywords.top,
            ..Query::default()
        };
        let kind = keywords.chart;
        if runs.is_empty() {
            return Err(Error::usage("give at least one run to plot"));
        }
        let mut plot = Plot::new(kind, style, query, keywords.name, runs.len())?;
        for run in runs {
            plot.add(run)?;
        }
        let chart = plot.finish()?;
        let diagnostics: Vec<_> = runs
            .iter()
            .flat_map(|run| run.chart_diagnostics(kind))
            .collect();
        Ok((chart, messages(&diagnostics, Severity::Warning)))
    }

    /// A table with a row for each run. `names` has a name for each, or none.
    pub fn side_by_side(
        runs: &[Arc<Self>],
        names: &[String],
        top: Option<usize>,
    ) -> Result<Answer> {
        let mut list = RunList::default();
        for run in runs {
            list.add(run)?;
        }
        let reply = list.reply(names)?;
        Ok(Answer::of(Cut { reply, top }, 1))
    }

    /// Compares two runs, and may write the comparison as a `page`. `options` open a path.
    pub fn diff_by_keywords(
        sides: [Compared; 2],
        options: &Options,
        keywords: &str,
        top: Option<usize>,
        page: Option<&Path>,
    ) -> Result<Answer> {
        let question: DiffQuestion = from_json(keywords)?;
        let mut files_read = Vec::new();
        let [base, new] = sides.map(|side| match side {
            Compared::Run(analysis) => Ok(DiffInput::Trace(analysis)),
            Compared::Path(path) => {
                files_read.push(path.clone());
                DiffInput::open(&path, &question.options_to_open_with(options))
            }
        });
        let sides = [base?, new?];
        let traces: Vec<&Self> = sides.iter().filter_map(DiffInput::analysis).collect();
        files_read.extend(traces.iter().flat_map(|trace| trace.files_read()));

        let pool = &traces.first().map_or(options, |trace| &trace.options).pool;
        pool.install(|| {
            let rules = &question.fail_if;
            let diff = question.compare(sides[0].side(rules)?, sides[1].side(rules)?)?;
            if let Some(path) = page {
                let file = report::create_diff_page(path, &files_read)?;
                file.holding(report::diff_page(&diff, &traces)?)?.commit()?;
            }
            Ok(Answer::of(DiffReply::new(diff, top), pool.size()))
        })
    }
}

#[doc(hidden)]
impl Options {
    /// The chosen device, or else all built-in ones.
    pub fn devices(&self, top: Option<usize>) -> Answer {
        let reply = DevicesReply::of(self);
        Answer::of(Cut { reply, top }, 1)
    }
}
