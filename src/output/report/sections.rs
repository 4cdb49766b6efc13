//! The sections of a report. A section that has nothing to say gets no parts, and is left out.

use super::section::{Figure, Section, levels_that_fit};
use crate::analysis::host::{HostGroupBy, gaps, host_table};
use crate::analysis::job::comms::Comms;
use crate::analysis::memory::memory;
use crate::analysis::timeline::lanes::Lanes;
use crate::analysis::{GroupBy, OpRow, StepRow, Summary, module_tree};
use crate::api::Analysis;
use crate::control::Control;
use crate::output::chart::{self, LINKED_ROWS, MIN_BARS, Series, Style};
use crate::output::document::{Document, Table};
use crate::output::views::headlines::steps_shown;
use crate::output::views::op_labels::legend;
use crate::output::views::{self, Per};

// These limits keep a page small enough to mail.
const MAX_TREE_ROWS: usize = 800;
const MAX_LAYER_ROWS: usize = 300;
const MAX_STEPS: usize = 400;
const MAX_RANKS: usize = 32;
const MAX_HOST_ROWS: usize = 15;

/// With a smaller share of idle time in the span, the host needs no section.
const MIN_EXPLAINED_IDLE_SHARE: f64 = 0.02;

/// A still picture of a typical step. The page's script replaces it with one that zooms.
pub(super) fn timeline(name: &str, lanes: &Lanes) -> Section {
    let style = Style::default().for_rows(lanes.lanes.len() + 1);
    let figure = Figure::wide("timeline", chart::timeline(name, Some(lanes), &style));
    Section::new("timeline", "Timeline").showing(Some(figure), Document::default())
}

/// Where the host's time goes, and the longest gaps of the GPU.
pub(super) fn host(analysis: &Analysis, summary: &Summary) -> Section {
    let section = Section::new("host", "CPU time and idle gaps");
    let idle_us = summary.timeline.idle_us;
    if idle_us <= MIN_EXPLAINED_IDLE_SHARE * summary.timeline.span_us {
        return section;
    }
    let per = Per::of(summary);
    analysis.ask(|view| {
        let table_by = |by| {
            views::host::document(&host_table(view, by), by, MAX_HOST_ROWS, view.on_gpu(), per)
        };
        let (longest_gaps, count) = gaps(view, Some(MAX_HOST_ROWS));
        section
            .showing(None, table_by(HostGroupBy::Place))
            .folding("By cause", None, table_by(HostGroupBy::Cause))
            .folding(
                "The longest gaps",
                None,
                views::host::gaps_document(&longest_gaps, count, idle_us, view.on_gpu(), per),
            )
    })
}

/// The ranks of a job by phase, who waits for whom, and the collectives.
pub(super) fn communication(series: &Series, comms: &Comms) -> Section {
    let is_job = comms.ranks.len() > 1;
    let title = if is_job {
        "Ranks and network"
    } else {
        "Communication"
    };
    let section = Section::new("communication", title);
    if comms.rows.is_empty() && !is_job {
        return section;
    }
    let per = Per::of(series.summary);
    let ranks = views::job::ranks_table(series.summary, MAX_RANKS);
    section
        .showing(None, Document::default().table(ranks))
        .showing(waiting_figure(comms, per), Document::default())
        .folding(
            "Collectives and their bandwidth",
            bandwidth_figure(comms),
            views::comms::document(comms, per).lines([per.note()]),
        )
}

fn waiting_figure(comms: &Comms, per: Per) -> Option<Figure> {
    if comms.ranks.iter().all(|rank| rank.waiting_us.is_none()) {
        return None;
    }
    Some(Figure::new("waiting", |style| {
        chart::waiting(comms, per, &style.for_rows(comms.ranks.len()))
    }))
}

fn bandwidth_figure(comms: &Comms) -> Option<Figure> {
    let has_rates = comms
        .groups
        .iter()
        .any(|group| group.bytes.is_some() && group.bus_gb_s.is_some());
    if !has_rates {
        return None;
    }
    Some(Figure::new("bandwidth", |style| {
        chart::bandwidth(comms, style)
    }))
}

/// The time by family of operator, and one layer of the model.
pub(super) fn work(analysis: &Analysis, series: &Series) -> Section {
    let summary = series.summary;
    let layer_rows = analysis.ops(GroupBy::Layer);

    let mut by_part = Document::default().table(views::layer::table(summary, &layer_rows));
    if summary.totals.bytes.is_some() {
        by_part = by_part.lines(legend(&layer_rows));
    }
    let first_rows = &layer_rows[..layer_rows.len().min(MAX_LAYER_ROWS)];
    let mut by_kernel = views::ops::layers_document(first_rows).lines(legend(first_rows));
    if first_rows.len() < layer_rows.len() {
        by_kernel = by_kernel.lines([format!(
            "The first {MAX_LAYER_ROWS} of {} rows.",
            layer_rows.len()
        )]);
    }

    Section::new("work", "Time by kind")
        .showing(families_figure(series), by_part)
        .folding("One layer, kernel by kernel", None, by_kernel)
}

fn families_figure(series: &Series) -> Option<Figure> {
    let families = series.summary.verdict.work.len();
    if families < 2 {
        return None;
    }
    Some(Figure::new("families", |style| {
        chart::families(series, &style.for_rows(families))
    }))
}

pub(super) fn roofline(series: &Series) -> Section {
    let title = if series.has_rates() {
        "Roofline"
    } else {
        "Longest work"
    };
    Section::new("roofline", title).showing(Some(roofline_figure(series)), Document::default())
}

/// Without FLOPs and bytes there is no roofline, and the chart shows the longest work as bars.
pub(super) fn roofline_figure(series: &Series) -> Figure {
    Figure::new("roofline", |style| {
        let style = if series.has_rates() {
            style.for_roofline()
        } else {
            style.for_rows(series.rows.len().clamp(1, MIN_BARS))
        };
        chart::roofline(std::slice::from_ref(series), &style)
    })
}

/// The table by shape, to whose rows the roofline, the timeline and the fixes link.
pub(super) fn operators(series: &Series) -> Section {
    let all_rows = OpRow::count_before_merging(series.rows);
    let rows = &series.rows[..series.rows.len().min(LINKED_ROWS)];
    let per = Per::of(series.summary);
    let mut notes = vec![per.note()];
    notes.extend(legend(rows));
    if rows.len() < all_rows {
        notes.push(format!(
            "The longest {} of {all_rows} rows; ops.csv has all, for the whole run.",
            rows.len()
        ));
    }
    let table = operator_table(rows, GroupBy::Shape, 60, per);
    let section = Section::new("operators", "Operators")
        .showing(None, Document::default().table(table).lines(notes));
    if !series.has_rates() {
        return section;
    }

    let figure = Figure::new("operators", |style| {
        chart::top_operators(series, &style.for_rows(all_rows.min(MIN_BARS)))
    });
    section.folding(
        "The longest against their floors",
        Some(figure),
        Document::default(),
    )
}

pub(super) fn modules(analysis: &Analysis, per: Per) -> Section {
    let section = Section::new("modules", "Modules");
    if !analysis.ask(|view| view.has_modules()) {
        return section;
    }
    let mut tree = analysis.ask(|view| module_tree(view, true));
    let pruning_note = prune_tree(&mut tree, OpRow::depth);
    let notes = [Some(per.note()), legend(&tree), pruning_note];
    let document = Document::default()
        .table(operator_table(&tree, GroupBy::Module, 70, per))
        .lines(notes.into_iter().flatten());
    section.showing(None, document)
}

fn operator_table(rows: &[OpRow], by: GroupBy, name_width: usize, per: Per) -> Table {
    let mut rows = rows.to_vec();
    // If no row has a cost, all rows have the same reason, and the page's warning gives it once.
    if rows.iter().all(|row| row.bytes.is_none()) {
        for row in &mut rows {
            row.reason = None;
        }
    }
    let numbers = Vec::from_iter(1..=rows.len());
    views::ops::table(&rows, &numbers, by, name_width, per)
}

/// Keeps as many whole levels of a tree as fit. If any rows go, it returns a note that says so.
fn prune_tree<Row>(rows: &mut Vec<Row>, depth_of: fn(&Row) -> usize) -> Option<String> {
    let all_rows = rows.len();
    let levels = levels_that_fit(rows.iter().map(depth_of), MAX_TREE_ROWS);
    rows.retain(|row| depth_of(row) < levels);
    rows.truncate(MAX_TREE_ROWS);
    if rows.len() == all_rows {
        return None;
    }
    Some(format!("The outermost {} of {all_rows} rows.", rows.len()))
}

pub(super) fn steps(analysis: &Analysis, series: &Series, steps: &[StepRow]) -> Section {
    let summary = series.summary;
    let gpus = Document::default().table(views::summary::gpus_table(summary, steps_shown(summary)));

    let first_steps = &steps[..steps.len().min(MAX_STEPS)];
    let mut each_step = views::steps::document(first_steps, summary.device.as_ref()).compact();
    if steps.len() > MAX_STEPS {
        each_step = each_step.lines([format!(
            "The first {MAX_STEPS} of {} rows; {} has all.",
            steps.len(),
            Control::StepTable
        )]);
    }

    let section = Section::new("steps", "Steps")
        .showing(Some(steps_figure(series, steps)), gpus)
        .folding("Each step", None, each_step);

    let phases = analysis.phases();
    if phases.iter().all(|row| row.phase == phases[0].phase) {
        return section;
    }
    let each_phase = views::steps::phases_document(&phases).cut_to(MAX_STEPS);
    section.folding("Each phase", None, each_phase)
}

/// For a job, the figure has only the steps of the rank that is shown in full.
pub(super) fn steps_figure(series: &Series, steps: &[StepRow]) -> Figure {
    let mut steps = steps.to_vec();
    steps.retain(|row| row.rank == series.summary.rank);
    Figure::new("steps", |style| {
        chart::step_times(series, &steps, &style.for_rows(steps.len()))
    })
}

pub(super) fn memory_use(analysis: &Analysis, name: &str) -> Section {
    let section = Section::new("memory", "Memory");
    // The only error here is that the trace has neither allocations nor shapes to go by.
    let Ok(mut memory) = analysis.ask(|view| memory(view, None)) else {
        return section;
    };
    if memory.rows.is_empty() && memory.over_time.is_empty() {
        return section;
    }
    let pruning_note = prune_tree(&mut memory.rows, |row| row.depth());
    let mut figure = None;
    if memory.over_time.len() > 1 {
        figure = Some(Figure::new("memory", |style| {
            chart::memory_over_time(name, &memory, style)
        }));
    }
    let tables = views::memory::tables(&memory).lines(pruning_note);
    section
        .showing(figure, views::memory::headline(&memory))
        .folding("By phase and module", None, tables)
}
