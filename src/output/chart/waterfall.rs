//! The waterfall of a comparison: from one run's step, part by part, to the other's.
//!
//! ```text
//! before      ####################   150 ms
//! idle time                 ======   -30 ms
//! matmul                    ==        +5 ms
//! after       ################       125 ms
//! ```

use super::bars::{Bar, draw_bars};
use super::canvas::Canvas;
use super::theme::{GREEN, GREY, VERMILION};
use super::{Chart, Style};
use crate::analysis::diff::Diff;
use crate::output::views::diff::{main_parts, signed_duration, verdict};
use crate::units::duration;

/// This many parts have a bar of their own, and the others share one.
const MAX_PARTS: usize = 7;

/// Returns `None` if a run's step is unknown.
pub(crate) fn waterfall(diff: &Diff, style: &Style) -> Option<Chart> {
    let whole_step = |name: &str, span_us: f64| Bar {
        name: name.to_owned(),
        start_us: 0.0,
        parts_us: [span_us, 0.0, 0.0],
        note: duration(span_us),
        colour: None,
    };
    let mut level_us = diff.base.span_us?;
    let mut bars = vec![whole_step(&diff.base.name, level_us)];
    for (words, change_us) in main_parts(diff, MAX_PARTS) {
        bars.push(Bar {
            name: words.to_owned(),
            start_us: level_us.min(level_us + change_us),
            parts_us: [0.0, (-change_us).max(0.0), change_us.max(0.0)],
            note: signed_duration(change_us),
            colour: None,
        });
        level_us += change_us;
    }
    bars.push(whole_step(&diff.new.name, diff.new.span_us?));

    let style = style.for_rows(bars.len());
    let canvas = Canvas::new(&style, "Where the difference comes from", &verdict(diff)?);
    let parts = [
        ("a whole step", GREY),
        ("less time", GREEN),
        ("more time", VERMILION),
    ];
    Some(draw_bars(
        canvas,
        parts,
        &bars,
        "Times are per step, and the parts add up to the difference.",
    ))
}
