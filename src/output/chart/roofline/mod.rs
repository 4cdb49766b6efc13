//! The roofline chart: how fast each operator ran, against how fast the device could run it.
//!
//! ```text
//! TFLOP/s                                  GB/s
//!   |         +------------ peak             | ---------- memory
//!   |       /      O    o                    |   O
//!   |     /  o                               |       o
//!   |   / memory                             |
//!   +---------------------- FLOP per byte    +----------- no FLOPs
//! ```
//!
//! Each row of the operator table is a mark whose area shows its time. Work without FLOPs has no
//! place on a roofline, so a second panel shows its bandwidth. Colour shows the operator's family
//! or, where several runs are overlaid, the run.

mod axes;
mod labels;
mod marks;
mod panel;
mod roofs;
mod wording;

use super::breakdowns::top_operators;
use super::canvas::Canvas;
use super::comparison::operators_of_runs;
use super::theme::{Colour, Marker};
use super::{Chart, Series, Style};
use axes::Axes;
use marks::{Mark, marks_of_runs, overlay_marker};
use panel::Panel;
use roofs::roofs_of_runs;
use std::collections::BTreeSet;

/// Charts one run, or overlays several. Falls back to bars of time when no row has a rate.
pub(crate) fn roofline(runs: &[Series], style: &Style) -> Chart {
    let marks = marks_of_runs(runs);
    let Some(longest) = marks.first() else {
        return bars_of_time(runs, style);
    };
    let roofs = roofs_of_runs(runs, &marks);
    let axes = Axes::fitting(&marks, &roofs);
    let (shown, off_axes): (Vec<&Mark>, Vec<&Mark>) =
        marks.iter().partition(|mark| axes.hold(mark));

    let mut canvas = Canvas::new(style, &wording::title(runs), &wording::subtitle(runs));
    canvas.legend(&legend(runs, &marks));
    canvas.caption(&wording::caption(runs, &marks, &off_axes));

    let named = marks_to_name(&shown, style.labels);
    for (kind, plane) in axes.planes(canvas.free, &shown, style.is_narrow) {
        let panel = Panel {
            kind,
            plane,
            marks: shown
                .iter()
                .copied()
                .filter(|mark| mark.panel == kind)
                .collect(),
            longest_us: longest.time_us,
            run_count: runs.len(),
        };
        panel.draw(&mut canvas, &roofs, &named);
    }
    canvas.finish()
}

/// The chart that stands in for a roofline without marks.
fn bars_of_time(runs: &[Series], style: &Style) -> Chart {
    if runs.len() > 1 {
        return operators_of_runs(runs, style);
    }
    let run = &runs[0];
    let has_costs = run.summary.totals.bytes.is_some();
    let rows = if has_costs {
        run.rows
    } else {
        &run.summary.top_ops
    };
    top_operators(&Series { rows, ..*run }, style)
}

/// The legend names the runs of an overlay, or else the families that have a mark.
fn legend(runs: &[Series], marks: &[Mark]) -> Vec<(String, Marker)> {
    let mut entries = Vec::new();
    if runs.len() > 1 {
        for (run, series) in runs.iter().enumerate() {
            entries.push((series.name.to_owned(), overlay_marker(run, runs.len())));
        }
    } else {
        let families: BTreeSet<_> = marks.iter().map(|mark| mark.row.group.family()).collect();
        for family in families {
            entries.push((
                family.in_words().to_owned(),
                Colour::of_family(family).into(),
            ));
        }
    }
    entries
}

/// The longest mark of each of the first `count` operators, so that no name is written twice.
fn marks_to_name<'a>(shown: &[&'a Mark<'a>], count: usize) -> Vec<&'a Mark<'a>> {
    let mut titles = BTreeSet::new();
    let mut named = Vec::new();
    for &mark in shown {
        if named.len() == count {
            break;
        }
        if titles.insert(mark.row.title()) {
            named.push(mark);
        }
    }
    named
}
