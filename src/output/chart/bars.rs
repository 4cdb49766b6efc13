//! Charts of stacked bars: steps, operators against their floor, and ranks.

use super::axis::{Axis, Plane};
use super::canvas::{Area, Canvas, Pen};
use super::theme::{BLUE, Colour, GREEN, IDLE, ORANGE, VERMILION};
use super::{Chart, Series, Style};
use crate::analysis::job::comms::Comms;
use crate::analysis::{OpRow, StepRow, Timeline, WorkShare};
use crate::output::views::headlines::{device_headline, time_headline};
use crate::output::views::op_labels::{distinct_titles, roof_in_words};
use crate::units::{duration, grouped, joined, percent};
use plotters::style::text_anchor::HPos;

pub(crate) const LEAST_BARS: usize = 12;
const MOST_BARS: usize = 400;

pub(super) struct Bar<const PARTS: usize> {
    pub name: String,
    /// In microseconds.
    pub parts: [f64; PARTS],
    pub note: String,
    /// In place of those of its parts.
    pub colour: Option<Colour>,
}

pub(super) const STEP_PARTS: [(&str, Colour); 4] = [
    ("compute", BLUE),
    ("exposed communication", VERMILION),
    ("exposed copies", GREEN),
    ("idle", IDLE),
];

pub(super) fn step_parts(time: Timeline) -> [f64; 4] {
    [
        time.compute_us,
        time.exposed_comm_us,
        time.exposed_transfer_us,
        time.idle_us,
    ]
}

/// Parts without a name stay out of the legend. On a narrow chart, a bar's name and note stand above it.
pub(super) fn draw<const PARTS: usize>(
    mut canvas: Canvas,
    parts: [(&str, Colour); PARTS],
    bars: &[Bar<PARTS>],
    caption: &str,
) -> Chart {
    if bars.is_empty() {
        return canvas.saying("The trace holds no timed work.");
    }
    let in_use = parts.iter().enumerate().filter(|&(index, (name, _))| {
        !name.is_empty() && bars.iter().any(|bar| bar.parts[index] > 0.0)
    });
    canvas.legend(
        &in_use
            .map(|(_, &(name, colour))| (name.to_owned(), colour))
            .collect::<Vec<_>>(),
    );
    canvas.caption(caption);
    let free = canvas.free;
    let widest = |text: fn(&Bar<PARTS>) -> &str| {
        bars.iter()
            .map(|bar| Pen::BODY.width(text(bar)))
            .fold(0.0, f64::max)
    };
    let is_narrow = canvas.is_narrow;
    let width = free.right - free.left;
    let name_room = widest(|bar| &bar.name).min(0.36 * width);
    let pitch = ((free.bottom - 28.0 - free.top) / bars.len() as f64).min(72.0);
    let area = Area {
        left: if is_narrow {
            free.left
        } else {
            free.left + name_room + 12.0
        },
        right: if is_narrow {
            free.right
        } else {
            free.right - widest(|bar| &bar.note).max(20.0) - 10.0
        },
        top: free.top,
        bottom: free.top + pitch * bars.len() as f64,
    };
    let longest = bars
        .iter()
        .map(|bar| bar.parts.iter().sum())
        .fold(0.0, f64::max);
    let plane = Plane {
        area,
        x: Axis::linear(0.0, longest, duration),
        y: Axis::linear(0.0, 1.0, duration),
    };
    plane.draw_x(&mut canvas, &plane.x.ticks(), "");
    let named_every = (18.0 / pitch).ceil() as usize;
    let has_names_above = is_narrow && pitch > 30.0;
    for (index, bar) in bars.iter().enumerate() {
        let middle = area.top + pitch * (index as f64 + 0.5);
        let top = if has_names_above {
            middle - 0.5 * pitch + 20.0
        } else {
            middle - 0.35 * pitch
        };
        let mut total = 0.0;
        let mut right = area.left;
        for (part, (_, colour)) in bar.parts.iter().zip(parts).filter(|(part, _)| **part > 0.0) {
            total += part;
            let left = std::mem::replace(&mut right, plane.at((total, 0.0)).0);
            canvas.rectangle(
                Area {
                    left,
                    right,
                    top,
                    bottom: middle + 0.35 * pitch,
                },
                bar.colour.unwrap_or(colour),
            );
        }
        if has_names_above {
            let note = Pen::QUIET.fitted(&bar.note, 0.5 * width);
            let name = Pen::BODY.fitted(&bar.name, width - Pen::QUIET.width(&note) - 10.0);
            canvas.text(&name, (area.left, top - 10.0), Pen::BODY);
            canvas.text(
                &note,
                (area.right, top - 10.0),
                Pen::QUIET.aligned(HPos::Right),
            );
        } else if !is_narrow && index % named_every == 0 {
            let name = Pen::BODY.fitted(&bar.name, name_room);
            canvas.text(
                &name,
                (area.left - 10.0, middle),
                Pen::BODY.aligned(HPos::Right),
            );
            canvas.text(&bar.note, (right + 8.0, middle), Pen::QUIET);
        }
    }
    canvas.finish()
}

pub(crate) fn step_times(series: &Series, steps: &[StepRow], style: &Style) -> Chart {
    let bar = |row: &StepRow| {
        let gpu = row
            .gpu
            .filter(|_| series.summary.gpus.len() > 1)
            .map_or(String::new(), |gpu| format!("GPU {gpu}, "));
        let rank = row
            .rank
            .filter(|_| series.summary.ranks.len() > 1)
            .map_or(String::new(), |rank| format!("rank {rank}, "));
        let step = row
            .step
            .map_or("whole trace".to_owned(), |step| format!("step {step}"));
        let kind = row
            .requests
            .map_or(String::new(), |_| format!(", {}", row.kind));
        let notes = [
            Some(duration(row.timeline.span_us)),
            row.tokens_per_s
                .map(|rate| format!("{} tokens/s", grouped(rate))),
            row.is_outlier.then(|| "outlier".to_owned()),
            row.has_lost_records.then(|| "lost records".to_owned()),
        ];
        let note = joined(notes.into_iter().flatten(), ", ");
        Bar {
            name: format!("{rank}{gpu}{step}{kind}"),
            parts: step_parts(row.timeline),
            note,
            colour: None,
        }
    };
    // More bars than pixels show nothing more; the longest of each stretch keeps the outliers.
    let stride = steps.len().div_ceil(MOST_BARS).max(1);
    let longest = steps.chunks(stride).filter_map(|some| {
        some.iter()
            .max_by(|a, b| a.timeline.span_us.total_cmp(&b.timeline.span_us))
    });
    let thinned = if stride > 1 {
        format!(" Each bar is the longest of {stride}.")
    } else {
        String::new()
    };
    let canvas = Canvas::new(
        style,
        &format!("Where the time goes in {}", series.name),
        &time_headline(series.summary),
    );
    draw(
        canvas,
        STEP_PARTS,
        &longest.map(bar).collect::<Vec<_>>(),
        &format!(
            "{}. A step holds the work that it launched.{thinned}",
            device_headline(series.summary)
        ),
    )
}

pub(crate) fn top_operators(series: &Series, style: &Style) -> Chart {
    let bar = |(row, name): (&OpRow, String)| {
        let floor = row
            .floor_us
            .map(|floor| floor.min(row.time_us - row.unmodeled_us));
        let parts = floor.map_or([0.0, 0.0, row.time_us], |floor| {
            [
                floor,
                row.time_us - row.unmodeled_us - floor,
                row.unmodeled_us,
            ]
        });
        let note = joined(
            [duration(row.time_us)]
                .into_iter()
                .chain(roof_in_words(row)),
            " · ",
        );
        Bar {
            name,
            parts,
            note,
            colour: None,
        }
    };
    let rows = &series.rows[..series.rows.len().min(style.labels.max(LEAST_BARS))];
    let bars: Vec<_> = rows
        .iter()
        .zip(distinct_titles(rows, 120))
        .map(bar)
        .collect();
    let has_floor = bars.iter().any(|bar| bar.parts[0] > 0.0);
    let note = match series.summary.totals.bytes {
        None => "No operator has a cost, so there is no roofline; record with record_shapes=True.",
        Some(_) if has_floor && rows.iter().any(|row| row.inferred) => {
            "The floor is the time at the roof; ~ is inferred."
        }
        Some(_) if has_floor => "The floor is the time at the roof.",
        Some(_) => "Without a known device, or timed device work, there is no floor.",
    };
    let canvas = Canvas::new(
        style,
        &format!("The longest work in {}", series.name),
        &time_headline(series.summary),
    );
    let parts = [
        ("floor", BLUE),
        ("above the floor", ORANGE),
        if has_floor {
            ("no roof", IDLE)
        } else {
            ("time", BLUE)
        },
    ];
    draw(
        canvas,
        parts,
        &bars,
        &format!("{}. {note}", device_headline(series.summary)),
    )
}

pub(crate) fn families(series: &Series, style: &Style) -> Chart {
    let bar = |share: &WorkShare| Bar {
        name: share.words.to_owned(),
        parts: [share.time_us],
        note: format!(
            "{} · {}",
            duration(share.time_us),
            percent(share.time_fraction)
        ),
        colour: Some(Colour::of_family(share.family)),
    };
    let summary = series.summary;
    let canvas = Canvas::new(
        style,
        &format!("Time by kind of work in {}", series.name),
        &time_headline(summary),
    );
    let caption = format!(
        "{}. Shares are of the computing time; colour shows the family.",
        device_headline(summary)
    );
    draw(
        canvas,
        [("", BLUE)],
        &summary.verdict.work.iter().map(bar).collect::<Vec<_>>(),
        &caption,
    )
}

pub(crate) fn waiting(comms: &Comms, style: &Style) -> Chart {
    let bars = comms.ranks.iter().filter_map(|rank| {
        let waiting = rank.waiting_us?;
        let late = if rank.rank == comms.straggler {
            ", the straggler"
        } else {
            ""
        };
        Some(Bar {
            name: format!("rank {}", rank.rank?),
            parts: [rank.time_us - waiting, waiting],
            note: format!("waits {}{late}", duration(waiting)),
            colour: None,
        })
    });
    let verdict = comms
        .straggler
        .map_or("No rank stands out as late".to_owned(), |rank| {
            format!("Rank {rank} waits least, because the others wait for it")
        });
    let canvas = Canvas::new(style, "Waiting time by rank", &verdict);
    let bars = bars.collect::<Vec<_>>();
    if bars.is_empty() {
        return canvas.saying("Waiting shows only in calls that are matched across ranks.");
    }
    draw(
        canvas,
        [("transfer", BLUE), ("waiting", ORANGE)],
        &bars,
        "Transfer is the shortest rank's duration in each matched call; the rest of a rank's time is waiting.",
    )
}
