//! The sections of a report, each of which is left out if it has nothing to say.

use super::section::{Figure, Section, depth_within};
use crate::analysis::job::comms::Comms;
use crate::analysis::memory::memory;
use crate::analysis::{GroupBy, OpRow, StepRow, module_tree};
use crate::api::Analysis;
use crate::control::Control;
use crate::output::chart::{
    LEAST_BARS, LINKED_ROWS, Series, Style, {self},
};
use crate::output::document::{Document, Table};
use crate::output::views;

/// These keep a page small enough to mail.
const MOST_TREE_ROWS: usize = 800;
const MOST_STEPS: usize = 400;
const MOST_RANKS: usize = 32;

fn numbered_table(rows: &[OpRow], by: GroupBy, width: usize) -> Table {
    // Without any cost, the page's warning gives the one reason that every row would.
    let has_costs = rows.iter().any(|row| row.bytes.is_some());
    let rows = Vec::from_iter(rows.iter().map(|row| OpRow {
        reason: row.reason.clone().filter(|_| has_costs),
        ..row.clone()
    }));
    views::ops::table(&rows, &Vec::from_iter(1..=rows.len()), by, width).compact()
}

/// Keeps whole levels, and says what is left out.
fn prune<Row>(rows: &mut Vec<Row>, depth_of: fn(&Row) -> usize) -> Option<String> {
    let all = rows.len();
    let depth = depth_within(rows.iter().map(depth_of), MOST_TREE_ROWS);
    rows.retain(|row| depth_of(row) < depth);
    rows.truncate(MOST_TREE_ROWS);
    (rows.len() < all).then(|| format!("The outermost {} of {all} rows.", rows.len()))
}

pub(super) fn work(analysis: &Analysis, series: &Series) -> Section {
    let summary = series.summary;
    let layers = analysis.ops(GroupBy::Layer);
    let kinds = summary.verdict.work.len();
    let families = (kinds > 1).then(|| {
        Figure::new("families", |style| {
            chart::families(series, &style.for_rows(kinds))
        })
    });
    let layer = views::serving::layer_table(summary, &layers)
        .lines(views::ops::legend(&layers).filter(|_| summary.totals.bytes.is_some()));
    let by_kernel = views::ops::layers_document(&layers).lines(views::ops::legend(&layers));
    Section::new("work", "Time by kind")
        .showing(families, layer)
        .folding("One layer, kernel by kernel", None, by_kernel)
}

pub(super) fn job(series: &Series, comms: &Comms) -> Section {
    let section = Section::new(
        "communication",
        if comms.ranks.len() > 1 {
            "Ranks and network"
        } else {
            "Communication"
        },
    );
    if comms.rows.is_empty() && comms.ranks.len() < 2 {
        return section;
    }
    let waiting = comms.ranks.iter().any(|rank| rank.waiting_us.is_some());
    let waiting = waiting.then(|| {
        Figure::new("waiting", |style| {
            chart::waiting(comms, &style.for_rows(comms.ranks.len()))
        })
    });
    let has_rates = comms
        .groups
        .iter()
        .any(|group| group.bytes.is_some() && group.bus_gb_s.is_some());
    let bandwidth =
        has_rates.then(|| Figure::new("bandwidth", |style| chart::bandwidth(comms, style)));
    section
        .showing(
            None,
            Document::default().table(views::job::ranks_table(series.summary, MOST_RANKS)),
        )
        .showing(waiting, Document::default())
        .folding(
            "Collectives and their bandwidth",
            bandwidth,
            views::comms::document(comms),
        )
}

pub(super) fn roofline(series: &Series) -> Figure {
    Figure::new("roofline", |style| {
        let style = match series.has_rates() {
            true => style.for_roofline(),
            false => style.for_rows(series.rows.len().clamp(1, LEAST_BARS)),
        };
        chart::roofline(std::slice::from_ref(series), &style)
    })
}

pub(super) fn operators(series: &Series) -> Section {
    let all = OpRow::count(series.rows);
    let rows = &series.rows[..series.rows.len().min(LINKED_ROWS)];
    let more = (rows.len() < all)
        .then(|| format!("The longest {} of {all} rows; ops.csv has all.", rows.len()));
    let table = numbered_table(rows, GroupBy::Shape, 60);
    let document = Document::default()
        .table(table)
        .lines(views::ops::legend(rows).into_iter().chain(more));
    let draw = |style: &Style| chart::top_operators(series, &style.for_rows(all.min(LEAST_BARS)));
    let floors = series.has_rates().then(|| Figure::new("operators", draw));
    Section::new("operators", "Operators")
        .showing(None, document)
        .folding(
            "The longest against their floors",
            floors,
            Document::default(),
        )
}

pub(super) fn modules(analysis: &Analysis) -> Section {
    let mut tree = analysis.ask(|view| {
        if view.has_modules() {
            module_tree(view, true)
        } else {
            Vec::new()
        }
    });
    let more = prune(&mut tree, OpRow::depth);
    let notes = views::ops::legend(&tree).into_iter().chain(more);
    let document = Document::default()
        .table(numbered_table(&tree, GroupBy::Module, 70))
        .lines(notes);
    Section::new("modules", "Modules").showing(None, document)
}

/// For a job, those of the rank that is shown in full.
pub(super) fn steps_figure(series: &Series, steps: &[StepRow]) -> Figure {
    let own: Vec<StepRow> = steps
        .iter()
        .filter(|row| row.rank == series.summary.rank)
        .cloned()
        .collect();
    Figure::new("steps", |style| {
        chart::step_times(series, &own, &style.for_rows(own.len()))
    })
}

pub(super) fn steps(
    analysis: &Analysis,
    series: &Series,
    steps: &[StepRow],
    figure: Option<Figure>,
) -> Section {
    let more = (steps.len() > MOST_STEPS).then(|| {
        format!(
            "The first {MOST_STEPS} of {} rows; {} has all.",
            steps.len(),
            Control::StepTable
        )
    });
    let section = Section::new("steps", "Steps");
    if steps.is_empty() {
        return section;
    }
    let table = views::steps::document(
        &steps[..steps.len().min(MOST_STEPS)],
        series.summary.device.as_ref(),
    );
    let phases =
        Some(analysis.phases()).filter(|rows| rows.iter().any(|row| row.phase != rows[0].phase));
    let phases = phases
        .map(|rows| views::job::phases_document(&rows).cut_to(MOST_STEPS))
        .unwrap_or_default();
    section
        .showing(
            figure,
            Document::default().table(views::summary::gpus_table(series.summary, 1)),
        )
        .folding("Each step", None, table.lines(more).compact())
        .folding("Each phase", None, phases)
}

pub(super) fn memory_use(analysis: &Analysis, name: &str) -> Section {
    let section = Section::new("memory", "Memory");
    let Ok(mut memory) = analysis.ask(|view| memory(view, None)) else {
        return section;
    };
    if memory.rows.is_empty() && memory.over_time.is_empty() {
        return section;
    }
    let more = prune(&mut memory.rows, |row| row.depth());
    let has_chart = memory.over_time.len() > 1;
    let figure = has_chart.then(|| {
        Figure::new("memory", |style| {
            chart::memory_over_time(name, &memory, style)
        })
    });
    section
        .showing(figure, views::memory::headline(&memory))
        .folding(
            "By phase and module",
            None,
            views::memory::tables(&memory).lines(more),
        )
}
