//! The kinds of chart that a user can ask for, and the analysis that each is drawn from.

use super::comparison::{families_of_runs, operators_of_runs, steps_of_runs};
use super::panels::stacked;
use super::{
    Chart, Series, Style, bandwidth, families, memory_over_time, roofline, step_times, timeline,
    top_operators, waiting,
};
use crate::analysis::memory::memory;
use crate::analysis::{GroupBy, OpRow, Query, StepRow, Summary};
use crate::api::Analysis;
use crate::api::run_names::{check_names, run_names};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::output::views::Per;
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

/// A chart of one or more runs that is being put together. It keeps no trace, so each can be dropped
/// before the next is read.
pub(crate) struct Plot {
    kind: ChartKind,
    style: Style,
    /// Selects the operators.
    query: Query,
    /// The user's name for each run, or none.
    given_names: Vec<String>,
    run_count: usize,
    /// The runs of a chart that draws them on the same axes.
    runs: Vec<Plotted>,
    /// The runs of any other chart, each with its own picture.
    panels: Vec<Chart>,
}

/// What a chart needs of a run that it draws together with others.
struct Plotted {
    name: String,
    path: String,
    summary: Summary,
    rows: Vec<OpRow>,
    steps: Vec<StepRow>,
}

impl Plot {
    pub fn new(
        kind: ChartKind,
        style: Style,
        query: Query,
        given_names: Vec<String>,
        run_count: usize,
    ) -> Result<Self> {
        check_names(&given_names, run_count)?;
        Ok(Self {
            kind,
            style,
            query,
            given_names,
            run_count,
            runs: Vec::new(),
            panels: Vec::new(),
        })
    }

    /// Fails if the query's filter matches no row of the run.
    pub fn add(&mut self, analysis: &Analysis) -> Result<()> {
        if !self.kind.shares_axes() {
            let panel = analysis.ask(|_| self.panel(analysis))?;
            self.panels.push(panel);
            return Ok(());
        }
        analysis.view.require_work()?;
        let rows = operator_rows(analysis, &self.query);
        if rows.is_empty()
            && let Some(filter) = &self.query.filter
        {
            let problem = format!("no row matches '{filter}'; see {}", Control::Ops);
            return Err(Error::input(&analysis.view.origin.name, problem));
        }
        self.runs.push(Plotted {
            name: analysis.name(),
            path: analysis.folder_or_file(),
            summary: analysis.summary(),
            rows,
            steps: analysis.steps(),
        });
        Ok(())
    }

    fn panel(&self, analysis: &Analysis) -> Result<Chart> {
        let mut name = self
            .given_names
            .get(self.panels.len())
            .cloned()
            .unwrap_or(analysis.name());
        if self.given_names.is_empty()
            && self.panels.iter().any(|panel| panel.title.contains(&name))
        {
            name = analysis.folder_or_file();
        }
        let mut style = self.style.clone();
        if self.run_count > 1 {
            style.run_name = Some(name.clone());
        }
        Ok(match self.kind {
            ChartKind::Bandwidth => bandwidth(&analysis.comms(), &style),
            ChartKind::Waiting => waiting(&analysis.comms(), Per::RUN, &style),
            ChartKind::Memory => memory_over_time(&name, &memory(&analysis.view, None)?, &style),
            _ => timeline(&name, analysis.lanes(None).as_ref(), &style),
        })
    }

    /// Draws the chart, once all runs have been added.
    pub fn finish(mut self) -> Result<Chart> {
        match self.panels.len() {
            0 => {}
            1 => return Ok(self.panels.remove(0)),
            _ => return Ok(stacked(&self.panels, &self.style)),
        }
        let own_names = Vec::from_iter(self.runs.iter().map(|run| (&*run.name, &*run.path)));
        let names = run_names(&self.given_names, &own_names)?;
        let mut series = Vec::new();
        for (run, name) in self.runs.iter().zip(&names) {
            series.push(Series {
                name,
                summary: &run.summary,
                rows: &run.rows,
            });
        }

        let style = &self.style;
        Ok(match (self.kind, &series[..]) {
            (ChartKind::Steps, [only]) => step_times(only, &self.runs[0].steps, style),
            (ChartKind::Steps, _) => {
                let steps = self.runs.iter().map(|run| run.steps.as_slice());
                steps_of_runs(&Vec::from_iter(series.iter().zip(steps)), style)
            }
            (ChartKind::Operators, [only]) => top_operators(only, style),
            (ChartKind::Operators, _) => operators_of_runs(&series, style),
            (ChartKind::Families, [only]) => families(only, style),
            (ChartKind::Families, _) => families_of_runs(&series, style),
            _ => roofline(&series, style),
        })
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
    /// Whether several runs are drawn on the same axes. Otherwise each gets a panel.
    fn shares_axes(self) -> bool {
        matches!(
            self,
            Self::Roofline | Self::Steps | Self::Operators | Self::Families
        )
    }

    /// Whether several files are taken for the ranks of one job, if they were recorded as such.
    pub(crate) fn joins_ranks(self) -> bool {
        !matches!(self, Self::Roofline | Self::Steps | Self::Operators)
    }
}

impl Analysis {
    /// Draws a chart at the size of a slide.
    pub fn plot(&self, kind: ChartKind) -> Result<Chart> {
        let mut plot = Plot::new(kind, Style::default(), Query::default(), Vec::new(), 1)?;
        plot.add(self)?;
        plot.finish()
    }
}
