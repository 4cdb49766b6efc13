//! The chart of the collectives' bus bandwidth against their message size.
//!
//! Each disc stands for the calls of one kind, process group and size, and its area shows their
//! time. A large disc far below the link's line is where the network costs most.

use super::axis::{Axis, Plane, plain, round_tick};
use super::canvas::Canvas;
use super::pen::Pen;
use super::theme::{Colour, INK};
use super::{Chart, Style};
use crate::analysis::job::comms::Comms;
use crate::units::{counted, figure, quantity};
use indexmap::IndexSet;

/// The radius of the disc with the longest time.
const MAX_RADIUS: f64 = 22.0;
/// A disc has at least this radius, so that it shows however short its time is.
const MIN_RADIUS: f64 = 4.5;

/// The calls of one kind, process group and size, if their size and bandwidth are known.
struct Disc {
    kind: &'static str,
    bytes: f64,
    bus_gb_s: f64,
    time_us: f64,
}

pub(crate) fn bandwidth(comms: &Comms, style: &Style) -> Chart {
    let subtitle = format!(
        "{} over {}",
        counted(comms.rows.len(), "collective"),
        counted(comms.ranks.len(), "rank")
    );
    let mut canvas = Canvas::new(style, "Bus bandwidth by message size", &subtitle);
    let discs = discs(comms);
    let Some(longest) = discs.first() else {
        return canvas.finish_with_message("No collective has a known size and group.");
    };

    let kinds: IndexSet<&str> = discs.iter().map(|disc| disc.kind).collect();
    let mut legend = Vec::new();
    for (index, &kind) in kinds.iter().enumerate() {
        legend.push((kind.to_owned(), Colour::of_series(index)));
    }
    canvas.legend(&legend);
    let basis = if comms.ranks.len() > 1 {
        "By the shortest rank's duration"
    } else {
        "With one rank, times include waiting, so these are lower bounds"
    };
    canvas.caption(&format!(
        "{basis}. Bus bandwidth is as nccl-tests defines it. Area shows time."
    ));

    let size_axis = Axis::log(discs.iter().map(|disc| disc.bytes), |bytes| {
        round_tick(&quantity(bytes, "B"))
    });
    let plane = Plane::inside(canvas.free, size_axis, rate_axis(&discs, comms.link_gb_s));
    plane.draw_y(&mut canvas, "bus GB/s");
    plane.draw_x(&mut canvas, &size_axis.ticks(), "message size");
    if let Some(link_gb_s) = comms.link_gb_s {
        draw_link(&mut canvas, &plane, link_gb_s);
    }
    for disc in &discs {
        let radius = (MAX_RADIUS * (disc.time_us / longest.time_us).sqrt()).max(MIN_RADIUS);
        let colour = Colour::of_series(kinds.get_index_of(disc.kind).unwrap_or(0));
        canvas.disc(plane.at((disc.bytes, disc.bus_gb_s)), radius, colour);
    }
    canvas.finish()
}

/// The discs, longest first, so that small discs are drawn over large ones.
fn discs(comms: &Comms) -> Vec<Disc> {
    let mut discs = Vec::new();
    for group in &comms.groups {
        if let (Some(bytes), Some(bus_gb_s)) = (group.bytes, group.bus_gb_s) {
            discs.push(Disc {
                kind: group.kind,
                bytes: bytes as f64,
                bus_gb_s,
                time_us: group.time_us,
            });
        }
    }
    discs
}

/// The axis of GB/s. It has room below zero for the slowest discs, and above the link for its name.
fn rate_axis(discs: &[Disc], link_gb_s: Option<f64>) -> Axis {
    let fastest = discs.iter().map(|disc| disc.bus_gb_s).fold(0.0, f64::max);
    let highest = fastest.max(link_gb_s.unwrap_or(0.0));
    Axis::linear(highest * -0.05, highest * 1.12, plain)
}

/// Draws the link's bandwidth as a named line across the chart.
fn draw_link(canvas: &mut Canvas, plane: &Plane, link_gb_s: f64) {
    let start = plane.at((plane.x.low, link_gb_s));
    let end = plane.at((plane.x.high, link_gb_s));
    canvas.line(&[start, end], INK, 2.5);
    let name = format!("link {} GB/s", figure(link_gb_s));
    canvas.text(
        &name,
        (start.0 + 6.0, start.1 - 13.0),
        Pen::BODY.sized(14.0).bold(),
    );
}
