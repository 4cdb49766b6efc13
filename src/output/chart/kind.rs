//! The kinds of chart that a user can ask for, and the analysis that each is drawn from.

use super::comparison::{operators_of_runs, steps_of_runs};
use super::{
    Chart, Series, Style, bandwidth, families, memory_over_time, roofline, step_times, timeline,
    top_operators, waiting,
};
use crate::analysis::memory::memory;
use crate::analysis::{GroupBy, OpRow, Query, StepRow, Summary};
use crate::api::Analysis;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a chart shows.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum ChartKind {
        /// Rate against arithmetic intensity.
        #[default]
        Roofline = "roofline",
        /// Where the time goes in each step.
        Steps = "steps",
        /// The longest operators, each against the time that it would take at the roof.
        Operators = "operators",
        /// Bus bandwidth against message size.
        Bandwidth = "bandwidth",
        /// Waiting time by rank.
        Waiting = "waiting",
        /// Memory over time, by what it holds.
        Memory = "memory",
        /// Time by kind of work.
        Families = "families",
        /// A typical step: the host, each stream and each rank, with phases and the critical path.
        Timeline = "timeline",
    }
}

/// What the charts that compare runs need of one run. It does not hold the trace, so each trace can
/// be dropped before the next is read.
pub(crate) struct Plotted {
    name: String,
    pub summary: Summary,
    rows: Vec<OpRow>,
    steps: Vec<StepRow>,
}

impl Plotted {
    /// Takes the rows that `query` selects. Fails if the query's filter matches no row.
    pub fn of(analysis: &Analysis, query: &Query) -> Result<Self> {
        analysis.view.require_work()?;
        let rows = operator_rows(analysis, query);
        if rows.is_empty()
            && let Some(filter) = &query.filter
        {
            let problem = format!("no row matches '{filter}'; see {}", Control::Ops);
            return Err(Error::input(&analysis.view.origin.name, problem));
        }
        Ok(Self {
            name: analysis.name(),
            summary: analysis.summary(),
            rows,
            steps: analysis.steps(),
        })
    }

    /// This run as a series among `runs`. If another run has its name, its path names it instead.
    fn series(&self, runs: &[Self]) -> Series<'_> {
        let is_ambiguous = runs.iter().filter(|run| run.name == self.name).count() > 1;
        Series {
            name: if is_ambiguous {
                &self.summary.path
            } else {
                &self.name
            },
            summary: &self.summary,
            rows: &self.rows,
        }
    }
}

fn operator_rows(analysis: &Analysis, query: &Query) -> Vec<OpRow> {
    let mut query = query.clone();
    // A module's row includes the modules inside it, so a chart of modules would show time twice.
    if query.by == GroupBy::Module {
        query.by = GroupBy::Class;
    }
    // The analysis keeps the whole table by shape, which need not be computed again.
    let is_whole_table =
        query.by == GroupBy::Shape && query.filter.is_none() && query.top.is_none();
    analysis.ask(|view| {
        if is_whole_table {
            analysis.by_shape().to_vec()
        } else {
            query.ask(view).rows
        }
    })
}

impl ChartKind {
    /// Whether several inputs are runs to compare. For other kinds, they are the ranks of one job.
    pub(crate) fn compares_runs(self) -> bool {
        matches!(self, Self::Roofline | Self::Steps | Self::Operators)
    }

    /// Draws a chart that needs only the runs' tables. `runs` must not be empty.
    pub(crate) fn of_runs(self, runs: &[Plotted], style: &Style) -> Chart {
        let series: Vec<Series> = runs.iter().map(|run| run.series(runs)).collect();
        match self {
            Self::Steps if runs.len() > 1 => {
                let steps = runs.iter().map(|run| run.steps.as_slice());
                let series_with_steps: Vec<_> = series.iter().zip(steps).collect();
                steps_of_runs(&series_with_steps, style)
            }
            Self::Steps => step_times(&series[0], &runs[0].steps, style),
            Self::Operators if runs.len() > 1 => operators_of_runs(&series, style),
            Self::Operators => top_operators(&series[0], style),
            Self::Families => families(&series[0], style),
            _ => roofline(&series, style),
        }
    }

    /// Draws a chart of any kind for one trace or job.
    pub(crate) fn of_one(self, analysis: &Analysis, style: &Style) -> Result<Chart> {
        analysis.ask(|view| {
            Ok(match self {
                Self::Bandwidth => bandwidth(&analysis.comms(), style),
                Self::Waiting => waiting(&analysis.comms(), style),
                Self::Memory => memory_over_time(&analysis.name(), &memory(view, None)?, style),
                Self::Timeline => timeline(&analysis.name(), analysis.lanes().as_ref(), style),
                Self::Roofline | Self::Steps | Self::Operators | Self::Families => {
                    self.of_runs(&[Plotted::of(analysis, &Query::default())?], style)
                }
            })
        })
    }
}

impl Analysis {
    /// Draws a chart at the size of a slide.
    pub fn plot(&self, kind: ChartKind) -> Result<Chart> {
        kind.of_one(self, &Style::default())
    }
}
