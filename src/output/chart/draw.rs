//! Which chart, and of what.

use super::comparison::{operators_of_runs, steps_of_runs};
use super::{
    Chart, Picture, Series, Style, bandwidth, families, memory_over_time, roofline, step_times,
    timeline, top_operators, waiting,
};
use crate::analysis::memory::memory;
use crate::analysis::{GroupBy, OpRow, Query, StepRow, Summary};
use crate::api::Analysis;
use crate::control::Control;
use crate::disk::OutputFile;
use crate::error::{Error, Result};
use crate::named::named;
use std::path::Path;

/// What a chart shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChartKind {
    /// Rate against arithmetic intensity.
    #[default]
    Roofline,
    /// Where the time goes in each step.
    Steps,
    /// The longest operators, as time against floor.
    Operators,
    /// Bus bandwidth against message size.
    Bandwidth,
    /// Waiting time by rank.
    Waiting,
    /// Memory over time, by what it holds.
    Memory,
    /// Time by kind of work.
    Families,
    /// A typical step: the host, each stream and each rank, with phases and the critical path.
    Timeline,
}
named!(ChartKind:
    "roofline" => Roofline, "steps" => Steps, "operators" => Operators, "bandwidth" => Bandwidth, "waiting" => Waiting,
    "memory" => Memory, "families" => Families, "timeline" => Timeline,
);

/// What the charts that compare runs need of each.
pub(crate) struct Plotted {
    name: String,
    pub summary: Summary,
    rows: Vec<OpRow>,
    steps: Vec<StepRow>,
}

impl Plotted {
    pub fn of(analysis: &Analysis, query: &Query) -> Result<Self> {
        // A module's row includes those inside it, so a chart of all would show time twice.
        let by = if query.by == GroupBy::Module {
            GroupBy::Class
        } else {
            query.by
        };
        let is_whole = by == GroupBy::Shape && query.filter.is_none() && query.top.is_none();
        let rows = analysis.ask(|view| {
            if is_whole {
                analysis.by_shape().to_vec()
            } else {
                Query {
                    by,
                    ..query.clone()
                }
                .ask(view)
                .rows
            }
        });
        if let Some(filter) = query.filter.as_ref().filter(|_| rows.is_empty()) {
            return Err(Error::input(
                &analysis.view.origin.name,
                format!("no row matches '{filter}'; see {}", Control::Ops),
            ));
        }
        Ok(Self {
            name: analysis.name(),
            summary: analysis.summary(),
            rows,
            steps: analysis.steps(),
        })
    }
}

impl ChartKind {
    /// As opposed to those whose inputs are the ranks of one job.
    pub(crate) fn compares_runs(self) -> bool {
        matches!(self, Self::Roofline | Self::Steps | Self::Operators)
    }

    /// There is at least one run.
    pub(crate) fn of_runs(self, runs: &[Plotted], style: &Style) -> Chart {
        let is_ambiguous = |name: &str| runs.iter().filter(|other| other.name == name).count() > 1;
        let series = runs.iter().map(
            |Plotted {
                 name,
                 summary,
                 rows,
                 ..
             }| Series {
                name: if is_ambiguous(name) {
                    &summary.path
                } else {
                    name
                },
                summary,
                rows,
            },
        );
        let series: Vec<Series> = series.collect();
        match self {
            Self::Steps if runs.len() > 1 => steps_of_runs(
                &Vec::from_iter(series.iter().zip(runs.iter().map(|run| &run.steps[..]))),
                style,
            ),
            Self::Operators if runs.len() > 1 => operators_of_runs(&series, style),
            Self::Families => families(&series[0], style),
            Self::Steps => step_times(&series[0], &runs[0].steps, style),
            Self::Operators => top_operators(&series[0], style),
            _ => roofline(&series, style),
        }
    }

    pub(crate) fn of_one(self, analysis: &Analysis, style: &Style) -> Result<Chart> {
        analysis.ask(|view| {
            Ok(match self {
                Self::Bandwidth => bandwidth(&analysis.comms(), style),
                Self::Waiting => waiting(&analysis.comms(), style),
                Self::Memory => memory_over_time(&analysis.name(), &memory(view, None)?, style),
                Self::Timeline => timeline(&analysis.name(), analysis.lanes().as_ref(), style),
                _ => self.of_runs(&[Plotted::of(analysis, &Query::default())?], style),
            })
        })
    }
}

impl Analysis {
    /// Draws it at the size of a slide.
    pub fn plot(&self, kind: ChartKind) -> Result<Chart> {
        kind.of_one(self, &Style::default())
    }
}

impl Chart {
    /// With its font embedded.
    pub fn svg(&self) -> &str {
        &self.svg
    }

    /// As SVG, PNG or PDF, by the name's ending.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes(Picture::of(path.as_ref())?)?;
        OutputFile::create(path.as_ref(), &[])?
            .holding(bytes)?
            .commit()
    }
}
