//! Bar charts that break one run's time down: by step, by operator, by kind of work and by rank.

use super::bars::{Bar, Part, draw_bars};
use super::canvas::Canvas;
use super::theme::{BLUE, Colour, GREEN, IDLE, ORANGE, VERMILION};
use super::{Chart, Series, Style};
use crate::analysis::job::comms::Comms;
use crate::analysis::{OpRow, StepRow, Summary, Timeline};
use crate::output::views::Per;
use crate::output::views::headlines::{device_headline, time_headline};
use crate::output::views::op_labels::{distinct_titles, roof_in_words};
use crate::units::{duration, grouped, percent};

/// The chart of operators has this many bars, unless the style asks for more or rows run out.
pub(crate) const MIN_BARS: usize = 12;
/// The chart of steps has at most this many bars, since more bars than pixels show nothing more.
const MAX_STEP_BARS: usize = 400;
/// An operator's title is cut to this many characters before it is fitted to its room.
const MAX_TITLE_LENGTH: usize = 120;

/// The parts of a step's bar, in the order of [`step_parts`].
pub(super) const STEP_PARTS: [Part; 4] = [
    ("compute", BLUE),
    ("exposed communication", VERMILION),
    ("exposed copies", GREEN),
    ("idle", IDLE),
];

/// Divides a step's span into the times of [`STEP_PARTS`], in microseconds.
pub(super) fn step_parts(time: Timeline) -> [f64; 4] {
    [
        time.compute_us,
        time.exposed_comm_us,
        time.exposed_transfer_us,
        time.idle_us,
    ]
}

/// Charts where the time goes in each step.
pub(crate) fn step_times(series: &Series, steps: &[StepRow], style: &Style) -> Chart {
    // Where one bar stands for several steps, it shows the longest, so that outliers stay visible.
    let steps_per_bar = steps.len().div_ceil(MAX_STEP_BARS).max(1);
    let mut bars = Vec::new();
    for neighbours in steps.chunks(steps_per_bar) {
        let longest = neighbours
            .iter()
            .max_by(|a, b| a.timeline.span_us.total_cmp(&b.timeline.span_us));
        if let Some(step) = longest {
            bars.push(Bar {
                start_us: 0.0,
                name: step_name(step, series.summary),
                parts_us: step_parts(step.timeline),
                note: step_note(step),
                colour: None,
            });
        }
    }

    let device = device_headline(series.summary);
    let mut caption = format!("{device}. A step holds the work that it launched.");
    if steps_per_bar > 1 {
        caption += &format!(" Each bar is the longest of {steps_per_bar}.");
    }
    let title = format!("Where the time goes in {}", series.name);
    let canvas = Canvas::new(style, &title, &time_headline(series.summary));
    draw_bars(canvas, STEP_PARTS, &bars, &caption)
}

/// A name such as `rank 1, step 7, decode`. A rank or GPU is named only if the run has several.
fn step_name(step: &StepRow, summary: &Summary) -> String {
    let mut words = Vec::new();
    if let Some(rank) = step.rank
        && summary.ranks.len() > 1
    {
        words.push(format!("rank {rank}"));
    }
    if let Some(gpu) = step.gpu
        && summary.gpus.len() > 1
    {
        words.push(format!("GPU {gpu}"));
    }
    match step.step {
        Some(number) => words.push(format!("step {number}")),
        None => words.push("whole trace".to_owned()),
    }
    if let Some(kind) = step.engine_kind() {
        words.push(kind.to_owned());
    }
    words.join(", ")
}

fn step_note(step: &StepRow) -> String {
    let mut note = duration(step.timeline.span_us);
    if let Some(rate) = step.tokens_per_s {
        note += &format!(", {} tokens/s", grouped(rate));
    }
    if step.is_outlier {
        note += ", outlier";
    }
    if step.has_lost_records {
        note += ", lost records";
    }
    note
}

/// Charts the longest operators against their floor: the time that they would take at the roof.
pub(crate) fn top_operators(series: &Series, style: &Style) -> Chart {
    let count = style.labels.max(MIN_BARS).min(series.rows.len());
    let rows = &series.rows[..count];
    let per = Per::of(series.summary);
    let titles = distinct_titles(rows, MAX_TITLE_LENGTH);
    let bars: Vec<_> = rows
        .iter()
        .zip(titles)
        .map(|(row, title)| operator_bar(row, title, per))
        .collect();

    let has_floor = bars.iter().any(|bar| bar.parts_us[0] > 0.0);
    let note = if series.summary.totals.bytes.is_none() {
        "No operator has a cost, so there is no roofline; that takes shapes or formulas."
    } else if !has_floor {
        "Without a known device, or timed device work, there is no floor."
    } else if rows.iter().any(|row| row.inferred) {
        "The floor is the time at the roof; ~ is inferred."
    } else {
        "The floor is the time at the roof."
    };
    // Without any floor, the last part is the whole of every bar.
    let last_part = if has_floor {
        ("no roof", IDLE)
    } else {
        ("time", BLUE)
    };
    let parts = [("floor", BLUE), ("above the floor", ORANGE), last_part];

    let title = format!("The longest work in {}", series.name);
    let caption = format!("{}. {} {note}", device_headline(series.summary), per.note());
    let canvas = Canvas::new(style, &title, &time_headline(series.summary));
    draw_bars(canvas, parts, &bars, &caption)
}

/// A bar of three parts: the time at the roof, the time above that, and the time without a roof.
fn operator_bar(row: &OpRow, name: String, per: Per) -> Bar<3> {
    let parts_us = match row.floor_us {
        Some(floor_us) => {
            let modeled_us = row.time_us - row.unmodeled_us;
            // An operator can beat the roof, but its bar must still be as long as its time.
            let floor_us = floor_us.min(modeled_us);
            [floor_us, modeled_us - floor_us, row.unmodeled_us]
        }
        None => [0.0, 0.0, row.time_us],
    };
    let parts_us = parts_us.map(|time_us| per.share_of(time_us));
    let mut note = per.duration(row.time_us);
    if let Some(roof) = roof_in_words(row) {
        note += &format!(" · {roof}");
    }
    Bar {
        start_us: 0.0,
        name,
        parts_us,
        note,
        colour: None,
    }
}

/// Charts the computing time of each kind of work, in the colour of its family.
pub(crate) fn families(series: &Series, style: &Style) -> Chart {
    let summary = series.summary;
    let per = Per::of(summary);
    let mut bars = Vec::new();
    for share in &summary.verdict.work {
        bars.push(Bar {
            start_us: 0.0,
            name: share.words.to_owned(),
            parts_us: [per.share_of(share.time_us)],
            note: format!(
                "{} · {}",
                per.duration(share.time_us),
                percent(share.time_fraction)
            ),
            colour: Some(Colour::of_family(share.family)),
        });
    }
    let title = format!("Time by kind of work in {}", series.name);
    let caption = format!(
        "{}. {} Shares are of the computing time; colour shows the family.",
        device_headline(summary),
        per.note()
    );
    let canvas = Canvas::new(style, &title, &time_headline(summary));
    draw_bars(canvas, [("", BLUE)], &bars, &caption)
}

/// Charts how much of each rank's time in collectives is spent waiting for other ranks.
pub(crate) fn waiting(comms: &Comms, per: Per, style: &Style) -> Chart {
    let mut bars = Vec::new();
    for row in &comms.ranks {
        let (Some(rank), Some(waiting_us)) = (row.rank, row.waiting_us) else {
            continue;
        };
        let mut note = format!("waits {}", per.duration(waiting_us));
        if comms.straggler == Some(rank) {
            note += ", the straggler";
        }
        bars.push(Bar {
            start_us: 0.0,
            name: format!("rank {rank}"),
            parts_us: [row.time_us - waiting_us, waiting_us].map(|time_us| per.share_of(time_us)),
            note,
            colour: None,
        });
    }

    let verdict = match comms.straggler {
        Some(rank) => format!("Rank {rank} waits least, because the others wait for it"),
        None => "No rank stands out as a straggler".to_owned(),
    };
    let canvas = Canvas::new(style, "Waiting time by rank", &verdict);
    if bars.is_empty() {
        return canvas
            .finish_with_message("Waiting shows only in calls that are matched across ranks.");
    }
    let caption = format!(
        "{} Transfer is the shortest rank's duration in each matched call; the rest of a rank's time is waiting.",
        per.note()
    );
    draw_bars(
        canvas,
        [("transfer", BLUE), ("waiting", ORANGE)],
        &bars,
        &caption,
    )
}
