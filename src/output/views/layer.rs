//! One layer of a model, summed by part: its projections, its attention, its norms and so on.
//!
//! The rows that come in are the kernels of a median layer, once for each kind of layer that the
//! model has. A part that several kinds share shows its mean over all of their layers. If 3 dense
//! layers spend 100 µs in attention and 1 layer with experts spends 140 µs, the table shows
//! (3 × 100 + 140) / 4 = 110 µs, and marks the experts as "only in 1 layer".

use super::op_labels::marks;
use crate::analysis::{OpRow, Summary};
use crate::names::Family;
use crate::output::document::{Cell, Table, TableBuilder};
use crate::units::{counted, duration, ratio, shortened};
use indexmap::{IndexMap, IndexSet};

/// Parts below this share of the layers' time are merged into one row. Matmuls always stay.
const MIN_SHARE_FOR_OWN_ROW: f64 = 0.03;

/// One part, summed over all layers that have it.
#[derive(Default)]
struct Part {
    layers: u64,
    time_us: f64,
    /// The time at the roof of those kernels for which it is known.
    floor_us: Option<f64>,
    has_kernel_without_floor: bool,
    marks: IndexSet<char>,
    is_matmul: bool,
}

impl Part {
    /// Adds a kernel that runs once in each of `layers` layers.
    fn add(&mut self, row: &OpRow, layers: u64) {
        self.time_us += row.time_us * layers as f64;
        match row.floor_us {
            Some(floor_us) => *self.floor_us.get_or_insert(0.0) += floor_us * layers as f64,
            None => self.has_kernel_without_floor = true,
        }
        self.marks.extend(marks(row).chars());
        self.is_matmul =
            row.part.is_some() && Family::from_name(row.family).is_some_and(Family::is_matmul_like);
    }

    fn notes(&self) -> String {
        let mut marks = self.marks.clone();
        if self.has_kernel_without_floor && self.floor_us.is_some() {
            marks.insert('?');
        }
        String::from_iter(marks)
    }
}

/// The parts of all layers by name, in the order in which they run.
#[derive(Default)]
struct AllLayers {
    layers: u64,
    time_us: f64,
    parts: IndexMap<String, Part>,
}

impl AllLayers {
    /// Adds all layers of one kind, given the kernels of their median layer.
    fn add_kind(&mut self, kernels: &[OpRow]) {
        let layers = kernels[0].layer_count.unwrap_or(1);
        self.layers += layers;
        let mut counted_parts = IndexSet::new();
        for row in kernels {
            let name = part_name(row, kernels);
            let part = self.parts.entry(name.clone()).or_default();
            part.add(row, layers);
            if counted_parts.insert(name) {
                part.layers += layers;
            }
            self.time_us += row.time_us * layers as f64;
        }
    }

    fn merge_small_parts(&mut self) {
        let mut merged = Part {
            layers: self.layers,
            ..Part::default()
        };
        let mut merged_count = 0;
        let min_time_us = MIN_SHARE_FOR_OWN_ROW * self.time_us;
        for (name, part) in std::mem::take(&mut self.parts) {
            if part.is_matmul || part.time_us >= min_time_us {
                self.parts.insert(name, part);
            } else {
                merged.time_us += part.time_us;
                merged_count += 1;
            }
        }
        if merged_count > 0 {
            self.parts.insert(format!("{merged_count} more"), merged);
        }
    }
}

/// A kernel that belongs to no known part stands for itself. Attention in a sliding window costs
/// less than full attention, so the window is part of its name.
fn part_name(row: &OpRow, layer: &[OpRow]) -> String {
    let Some(part) = row.part else {
        return row.title().into_owned();
    };
    if let Some(first_kernel) = layer.iter().find(|other| other.part == row.part)
        && let Some(label) = &first_kernel.label
        && let Some(window_start) = label.find(" in a window")
    {
        return format!("{part}{}", &label[window_start..]);
    }
    part.to_string()
}

pub(crate) fn table(summary: &Summary, rows: &[OpRow]) -> Table {
    let mut all = AllLayers::default();
    for kernels in rows.chunk_by(|a, b| a.layer_kind == b.layer_kind) {
        all.add_kind(kernels);
    }
    all.merge_small_parts();

    let parts: Vec<(&String, &Part)> = all.parts.iter().collect();
    let mut table = TableBuilder::new(&parts);
    table.text(&title(summary, &all), |(name, _)| shortened(name, 44));
    table.text("only in", |(_, part)| {
        if part.layers < all.layers {
            counted(part.layers as usize, "layer")
        } else {
            String::new()
        }
    });
    table.number("time", |(_, part)| {
        Cell::time(part.time_us / part.layers as f64)
    });
    table.number("share", |(_, part)| {
        Cell::percent(ratio(part.time_us, all.time_us))
    });
    table.number("of roof", |(_, part)| {
        Cell::percent(part.floor_us.and_then(|floor| ratio(floor, part.time_us)))
    });
    table.text("notes", |(_, part)| part.notes());
    table.build().compact()
}

/// Such as `one decode layer, 190 µs`. The kind of step is named only if the trace has others.
fn title(summary: &Summary, all: &AllLayers) -> String {
    let time = duration(all.time_us / all.layers as f64);
    match &summary.step_kinds[..] {
        [main, _, ..] if main.is_engine_kind() => format!("one {} layer, {time}", main.kind),
        _ => format!("one layer, {time}"),
    }
}
