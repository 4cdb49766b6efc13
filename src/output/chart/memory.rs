//! The chart of allocated memory over time, stacked by what the memory holds.

use super::axis::{Axis, Plane, round_tick};
use super::canvas::Canvas;
use super::geometry::Point;
use super::theme::{BLUE, Colour, GREEN, IDLE, INK, ORANGE, PINK, VERMILION};
use super::{Chart, Style};
use crate::analysis::memory::{Memory, MemorySample};
use crate::units::{bytes, duration, quantity};

/// The colour of each kind of memory, in the order of [`MemorySample::KINDS`].
const KIND_COLOURS: [Colour; MemorySample::KINDS.len()] =
    [BLUE, VERMILION, GREEN, ORANGE, PINK, IDLE];
/// The axis ends this factor above the highest value, so that the peak stays clear of the top.
const HEADROOM: f64 = 1.05;

/// Charts the memory of the run called `name`. A line shows what the allocator has reserved.
pub(crate) fn memory_over_time(name: &str, memory: &Memory, style: &Style) -> Chart {
    let mut subtitle = format!("Peak: {}", bytes(memory.peak_bytes));
    if let Some(phase) = memory.peak_phase {
        subtitle += &format!(", in {phase}");
    }
    let mut canvas = Canvas::new(style, &format!("Memory over time in {name}"), &subtitle);
    let samples = &memory.over_time;
    let Some(last) = samples.last() else {
        return canvas
            .finish_with_message("No allocations were recorded; record with profile_memory=True.");
    };
    let knows_reserved = last.reserved_bytes.is_some();
    let used_kinds: Vec<usize> = (0..KIND_COLOURS.len())
        .filter(|&kind| samples.iter().any(|sample| sample.by_kind()[kind] > 0))
        .collect();

    let mut legend = Vec::new();
    for &kind in &used_kinds {
        legend.push((MemorySample::KINDS[kind].to_owned(), KIND_COLOURS[kind]));
    }
    if knows_reserved {
        legend.push(("reserved".to_owned(), INK));
    }
    canvas.legend(&legend);
    canvas.caption(&caption(memory));

    let time_axis = Axis::linear(0.0, last.at_us, duration);
    let plane = Plane::inside(canvas.free, time_axis, bytes_axis(samples));
    plane.draw_y(&mut canvas, "");
    plane.draw_x(&mut canvas, &plane.x.ticks(), "time");

    // Each layer is filled down to zero, so the top layer goes first and the others cover it.
    for &kind in used_kinds.iter().rev() {
        let mut corners = staircase(&plane, samples, |sample| {
            sample.by_kind()[..=kind].iter().sum()
        });
        corners.push(plane.at((last.at_us, 0.0)));
        corners.push(plane.at((samples[0].at_us, 0.0)));
        canvas.polygon(&corners, KIND_COLOURS[kind]);
    }
    if knows_reserved {
        let reserved = staircase(&plane, samples, |sample| sample.reserved_bytes.unwrap_or(0));
        canvas.line(&reserved, INK, 2.0);
    }
    canvas.finish()
}

fn caption(memory: &Memory) -> String {
    let mut caption =
        "A tensor's kind is inferred from the phase that made it, and how long it lived."
            .to_owned();
    for diagnostic in &memory.diagnostics {
        caption += &format!(" Note: {}.", diagnostic.message);
    }
    caption
}

/// An axis that holds both the allocated and the reserved bytes.
fn bytes_axis(samples: &[MemorySample]) -> Axis {
    let mut highest = 0;
    for sample in samples {
        let reserved = sample.reserved_bytes.unwrap_or(0);
        highest = sample.allocated_bytes.max(reserved).max(highest);
    }
    Axis::linear(0.0, highest as f64 * HEADROOM, |count| {
        round_tick(&quantity(count, "B"))
    })
}

/// The corners of a line that stays level at each sample's bytes until the next sample.
fn staircase(
    plane: &Plane,
    samples: &[MemorySample],
    bytes_of: impl Fn(&MemorySample) -> u64,
) -> Vec<Point> {
    let mut corners = Vec::new();
    for pair in samples.windows(2) {
        let level = bytes_of(&pair[0]) as f64;
        corners.push(plane.at((pair[0].at_us, level)));
        corners.push(plane.at((pair[1].at_us, level)));
    }
    corners
}
