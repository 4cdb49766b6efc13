//! Memory over time, stacked by what it holds.

use super::axis::{Axis, Plane, round_tick};
use super::canvas::Canvas;
use super::theme::{BLUE, GREEN, IDLE, INK, ORANGE, PINK, VERMILION};
use super::{Chart, Style};
use crate::analysis::memory::{Memory, MemorySample};
use crate::units::{bytes, duration, quantity};

pub(crate) fn memory_over_time(name: &str, memory: &Memory, style: &Style) -> Chart {
    let peak = format!(
        "Peak: {}{}",
        bytes(memory.peak_bytes),
        memory
            .peak_phase
            .map(|it| format!(", in {it}"))
            .unwrap_or_default()
    );
    let mut canvas = Canvas::new(style, &format!("Memory over time in {name}"), &peak);
    let samples = &memory.over_time;
    let Some(last) = samples.last() else {
        return canvas.saying("No allocations were recorded; record with profile_memory=True.");
    };
    let colours = [BLUE, VERMILION, GREEN, ORANGE, PINK, IDLE];
    let in_use: Vec<usize> = (0..colours.len())
        .filter(|&kind| samples.iter().any(|sample| sample.by_kind()[kind] > 0))
        .collect();
    let mut legend: Vec<_> = in_use
        .iter()
        .map(|&kind| (MemorySample::KINDS[kind].to_owned(), colours[kind]))
        .collect();
    legend.extend(last.reserved_bytes.map(|_| ("reserved".to_owned(), INK)));
    canvas.legend(&legend);
    let remarks = memory
        .diagnostics
        .iter()
        .map(|found| format!(" Note: {}.", found.message))
        .collect::<String>();
    canvas.caption(&format!(
        "A tensor's kind is inferred from the phase that made it, and how long it lived.{remarks}"
    ));
    let highest = samples
        .iter()
        .map(|sample| {
            sample
                .allocated_bytes
                .max(sample.reserved_bytes.unwrap_or(0))
        })
        .max()
        .unwrap_or(0);
    let spell = |count| round_tick(&quantity(count, "B"));
    let plane = Plane::inside(
        canvas.free,
        Axis::linear(0.0, last.at_us, duration),
        Axis::linear(0.0, highest as f64 * 1.05, spell),
    );
    plane.draw_y(&mut canvas, "");
    plane.draw_x(&mut canvas, &plane.x.ticks(), "time");
    let outline = |height: &dyn Fn(&MemorySample) -> u64| {
        let level = |pair: &[MemorySample]| {
            [pair[0].at_us, pair[1].at_us].map(|time| plane.at((time, height(&pair[0]) as f64)))
        };
        samples.windows(2).flat_map(level).collect::<Vec<_>>()
    };
    for &kind in in_use.iter().rev() {
        let mut corners = outline(&|sample| sample.by_kind()[..=kind].iter().sum());
        corners.extend([last.at_us, samples[0].at_us].map(|time| plane.at((time, 0.0))));
        canvas.polygon(&corners, colours[kind]);
    }
    if last.reserved_bytes.is_some() {
        canvas.line(
            &outline(&|sample| sample.reserved_bytes.unwrap_or(0)),
            INK,
            2.0,
        );
    }
    canvas.finish()
}
