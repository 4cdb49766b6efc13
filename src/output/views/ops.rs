//! The operator table, whose columns depend on how its rows are grouped; and folded stacks.

use super::Per;
use super::op_labels::{
    bandwidth, distinct_titles, legend, marks, notes_cell, unmodeled_share_in_words,
    value_or_lower_bound,
};
use crate::analysis::{GroupBy, LaunchGeometry, Matches, OpRow};
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::output::text::printable;
use crate::units::joined;
use crate::units::{quantity, shortened};
use indexmap::IndexMap;
use std::collections::BTreeMap;

/// The characters that a terminal gives to a row's name.
const NAME_WIDTH: usize = 56;

/// One row of the table.
struct Line<'a> {
    row: &'a OpRow,
    /// The row's number in the unfiltered table, by which `explain` finds it.
    number: usize,
    name: Cell,
}

/// Whether the rows are places in the user's code.
fn is_by_place(by: GroupBy) -> bool {
    matches!(by, GroupBy::Module | GroupBy::Class | GroupBy::Source)
}

/// Whether the rows are single kernels.
fn is_by_kernel(by: GroupBy) -> bool {
    matches!(by, GroupBy::Kernel | GroupBy::Layer)
}

/// `numbers` holds each row's number in the unfiltered table. Names are shortened to `width`
/// characters.
pub(crate) fn table(
    rows: &[OpRow],
    numbers: &[usize],
    by: GroupBy,
    width: usize,
    per: Per,
) -> Table {
    let lines = lines(rows, numbers, by, width);
    let mut table = TableBuilder::new(&lines);

    if by == GroupBy::Shape {
        table.number("#", |line| Cell::count(line.number as u64));
    }
    table.text("name", |line| line.name.clone());
    if by == GroupBy::Shape {
        table.text("dtype", |line| line.row.dtype.unwrap_or(""));
    }
    if table.rows_differ_in(|line| line.row.gpu) {
        table.number("GPU", |line| Cell::id(line.row.gpu));
    }
    if by != GroupBy::Layer {
        table.number("calls", |line| per.calls(line.row.calls));
    }

    table.number("time", |line| per.time(line.row.time_us));
    table.number("share", |line| Cell::percent(line.row.time_fraction));
    if by == GroupBy::Phase {
        table.number("host", |line| per.time(line.row.host_us));
        table.number("idle", |line| per.time(line.row.idle_us));
        table.number("communication", |line| per.time(line.row.communication_us));
    }
    if is_by_place(by) && rows.iter().any(|row| row.backward_us != 0.0) {
        table.number("forward", |line| per.time(line.row.forward_us));
        table.number("backward", |line| per.time(line.row.backward_us));
        if rows.iter().any(|row| row.optimizer_us != 0.0) {
            table.number("optimizer", |line| per.time(line.row.optimizer_us));
        }
    }

    add_cost_columns(&mut table, by, per);
    if is_by_kernel(by) {
        table.text("kind", |line| {
            line.row.role.unwrap_or(line.row.family).replace('_', " ")
        });
    }
    if by == GroupBy::Kernel {
        add_launch_columns(&mut table);
    }
    table.text("notes", |line| notes(line.row, by));
    table.build().compact()
}

fn lines<'a>(rows: &'a [OpRow], numbers: &[usize], by: GroupBy, width: usize) -> Vec<Line<'a>> {
    // A filter or a sort tears the tree of modules apart, and rows then need their full paths.
    let is_whole_tree = by == GroupBy::Module && numbers.iter().copied().eq(1..=numbers.len());
    let titles = distinct_titles(rows, width);
    let mut lines = Vec::new();
    for ((row, &number), title) in rows.iter().zip(numbers).zip(titles) {
        let name = match row.modules.last() {
            Some(module) if is_whole_tree => {
                Cell::text(shortened(module, width)).indented(row.depth())
            }
            _ => Cell::text(title),
        };
        lines.push(Line { row, number, name });
    }
    lines
}

/// A place in the code mixes operators, so its totals say more than its rates would. Kernels and
/// phases need their room for other columns, and keep only the rates.
fn add_cost_columns(table: &mut TableBuilder<Line>, by: GroupBy, per: Per) {
    if is_by_place(by) {
        table.number("FLOPs", |line| per.quantity(line.row.flops, ""));
        table.number("MACs", |line| per.quantity(line.row.macs, ""));
        table.number("bytes", |line| bytes(line.row, per));
    } else if is_by_kernel(by) || by == GroupBy::Phase {
        table.number("TFLOP/s", |line| Cell::rate(line.row.tflop_s));
        table.number("GB/s", |line| bandwidth(line.row));
    } else {
        table.number("FLOPs", |line| per.quantity(line.row.flops, ""));
        table.number("bytes", |line| bytes(line.row, per));
        table.number("TFLOP/s", |line| Cell::rate(line.row.tflop_s));
        table.number("GB/s", |line| bandwidth(line.row));
        table.text("bound", |line| line.row.bound.unwrap_or("-"));
    }
    table.number("of roof", |line| Cell::percent(line.row.roof_fraction));
}

fn bytes(row: &OpRow, per: Per) -> Cell {
    value_or_lower_bound(
        row.bytes.map(|bytes| bytes as f64),
        row.least_bytes.map(|bytes| bytes as f64),
        |bytes| quantity(per.share_of(bytes), "B"),
    )
}

fn add_launch_columns(table: &mut TableBuilder<Line>) {
    table.number("grid", |line| launch_sizes(line.row.geometry.grid));
    table.number("block", |line| launch_sizes(line.row.geometry.block));
    table.number("regs", |line| {
        Cell::count(line.row.geometry.registers_per_thread)
    });
    table.number("waves", |line| Cell::rate(line.row.geometry.waves));
}

fn launch_sizes(sizes: Option<[u32; 3]>) -> Cell {
    Cell::text(sizes.map(LaunchGeometry::sizes).unwrap_or_default())
}

/// The row's marks, followed by whatever else explains its figures.
fn notes(row: &OpRow, by: GroupBy) -> Cell {
    let has_cost = row.bytes.is_some();
    let explanation = if is_by_kernel(by) {
        row.geometry.shortfall()
    } else if !has_cost && by != GroupBy::Phase {
        row.reason.as_deref().map(|reason| shortened(reason, 100))
    } else if has_cost && is_by_place(by) {
        unmodeled_share_in_words(row)
    } else {
        None
    };
    notes_cell([Some(marks(row)), explanation])
}

pub(crate) fn document(matches: &Matches, by: GroupBy) -> Document {
    let rows = &matches.rows;
    let mut footnotes = Vec::from_iter(legend(rows));
    if rows.len() < matches.unfiltered_rows {
        footnotes.push(format!(
            "{} of {} rows.",
            rows.len(),
            matches.unfiltered_rows
        ));
    }
    let tables = if by == GroupBy::Layer {
        layer_tables(rows, &matches.numbers)
    } else {
        Document::default().table(table(rows, &matches.numbers, by, NAME_WIDTH, Per::RUN))
    };
    tables.lines(footnotes)
}

/// The kernels of the median layers, unfiltered.
#[cfg(feature = "charts")]
pub(crate) fn layers_document(rows: &[OpRow]) -> Document {
    layer_tables(rows, &Vec::from_iter(1..=rows.len()))
}

/// The rows of one kind of layer, with their numbers in the unfiltered table.
#[derive(Default)]
struct LayerRows {
    rows: Vec<OpRow>,
    numbers: Vec<usize>,
}

/// One table for each kind of layer.
fn layer_tables(rows: &[OpRow], numbers: &[usize]) -> Document {
    let mut layers: IndexMap<Option<String>, LayerRows> = IndexMap::new();
    for (row, &number) in rows.iter().zip(numbers) {
        let layer = layers.entry(layer_heading(row)).or_default();
        layer.rows.push(row.clone());
        layer.numbers.push(number);
    }
    let mut document = Document::default();
    for (heading, layer) in layers {
        let table = table(
            &layer.rows,
            &layer.numbers,
            GroupBy::Layer,
            NAME_WIDTH,
            Per::RUN,
        );
        document = document.lines(heading).table(table);
    }
    document
}

fn layer_heading(row: &OpRow) -> Option<String> {
    let layer_count = row.layer_count?;
    let kind = row.layer_kind.as_ref()?;
    Some(match layer_count {
        1 => format!("Kind {kind}: the only layer with these kernels"),
        _ => format!("Kind {kind}: the median of {layer_count} layers with the same kernels"),
    })
}

/// The input of flame-graph tools. Each line has frames joined by `;`, a blank and a weight.
pub(crate) fn folded(stacks: &BTreeMap<Vec<&str>, u128>) -> String {
    let mut text = String::new();
    for (frames, weight) in stacks {
        let frames = frames
            .iter()
            .map(|frame| printable(frame).replace(';', ","));
        text += &format!("{} {weight}\n", joined(frames, ";"));
    }
    text
}
