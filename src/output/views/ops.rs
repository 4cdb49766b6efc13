//! The operator table, and folded stacks.

use crate::analysis::{AboveRoof, GroupBy, LaunchGeometry, Matches, OpRow};
use crate::control::Control;
use crate::names::without_noise;
use crate::output::document::{Cell, Document, Table};
use crate::output::text::printable;
use crate::units::{counted, duration, figure, joined, percent, quantity, ratio, shortened};
use indexmap::IndexMap;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) fn row_title(row: &OpRow) -> String {
    if row.label.is_some() {
        row.title().into_owned()
    } else {
        without_noise(&row.name)
    }
}

/// Rows by shape that would read alike also get their dtype, operator, inputs or time, whichever differs first.
pub(crate) fn distinct_titles(rows: &[OpRow], width: usize) -> Vec<String> {
    let mut titles: Vec<String> = rows
        .iter()
        .map(|row| shortened(&row_title(row), width))
        .collect();
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (place, row) in rows
        .iter()
        .enumerate()
        .filter(|(_, row)| row.label.is_some() && row.layer_kind.is_none())
    {
        alike
            .entry((titles[place].clone(), row.gpu))
            .or_default()
            .push(place);
    }
    let traits: [fn(&OpRow) -> String; 4] = [
        |row| row.dtype.unwrap_or_default().to_owned(),
        |row| shortened(&without_noise(&row.name), 32),
        |row| shortened(row.shapes.as_deref().unwrap_or_default(), 40),
        |row| format!("{} each", duration(row.time_us / row.calls as f64)),
    ];
    for places in alike.into_values().filter(|places| places.len() > 1) {
        let of_all = |of: fn(&OpRow) -> String| {
            places
                .iter()
                .map(|&place| of(&rows[place]))
                .collect::<Vec<_>>()
        };
        let differ = |words: &Vec<String>| {
            words
                .iter()
                .filter(|word| !word.is_empty())
                .collect::<BTreeSet<_>>()
                .len()
                == words.len()
        };
        let numbers = || {
            (1..=places.len())
                .map(|number| format!("variant {number}"))
                .collect()
        };
        let words = traits
            .into_iter()
            .map(of_all)
            .find(differ)
            .unwrap_or_else(numbers);
        places
            .iter()
            .zip(words)
            .for_each(|(&place, word)| titles[place] += &format!(" ({word})"));
    }
    titles
}

/// The value or, failing that, its lower bound.
fn at_least(value: Option<f64>, bound: Option<f64>, spell: impl Fn(f64) -> String) -> Cell {
    Cell::number(value.or(bound), |number| {
        format!(
            "{}{}",
            if value.is_some() { "" } else { "≥" },
            spell(number)
        )
    })
}

pub(crate) fn bandwidth(row: &OpRow) -> Cell {
    at_least(row.gb_s, row.least_gb_s, figure)
}

pub(crate) fn marks(row: &OpRow) -> String {
    let above = row
        .above_roof
        .map(|cause| if cause == AboveRoof::Cache { "c" } else { "!" });
    let partial = (row.bytes.is_some() && row.unmodeled_us > 0.0).then_some("?");
    [row.inferred.then_some("~"), above, partial]
        .into_iter()
        .flatten()
        .collect()
}

/// `82% of roof`, and how far that holds.
pub(crate) fn roof_in_words(row: &OpRow) -> Option<String> {
    let unmodeled = ratio(row.unmodeled_us, row.time_us).filter(|&share| share > 0.0);
    let unmodeled = unmodeled.map_or(String::new(), |share| {
        format!(", {} unmodeled", percent(share))
    });
    Some(format!(
        "{}{} of roof{unmodeled}",
        if row.inferred { "~" } else { "" },
        percent(row.roof_fraction?)
    ))
}

pub(crate) fn legend(rows: &[OpRow]) -> Option<String> {
    let used: String = rows.iter().map(marks).collect();
    let meanings = [
        "~ inferred",
        "c above the roof, through the cache",
        &format!("! above the roof; see {}", Control::Explain),
        "? partly unmodeled",
    ];
    Some(joined(
        meanings
            .iter()
            .filter(|meaning| used.contains(&meaning[..1])),
        " · ",
    ))
    .filter(|legend| !legend.is_empty())
}

/// `numbers` are the rows' places in the whole table, by which `explain` finds them.
pub(crate) fn table(rows: &[OpRow], numbers: &[usize], by: GroupBy, width: usize) -> Table {
    let is_place = matches!(by, GroupBy::Module | GroupBy::Class | GroupBy::Source);
    let is_kernels = matches!(by, GroupBy::Kernel | GroupBy::Layer);
    let is_whole_tree = by == GroupBy::Module
        && numbers
            .iter()
            .enumerate()
            .all(|(index, &number)| number == index + 1);
    let row = |((row, &number), title): ((&OpRow, &usize), String)| {
        let name = match row.modules.last() {
            Some(module) if is_whole_tree => {
                Cell::text(shortened(module, width)).indented(row.depth())
            }
            _ => Cell::text(title),
        };
        let reason = row
            .reason
            .as_deref()
            .filter(|_| row.bytes.is_none() && !is_kernels && by != GroupBy::Phase);
        let unmodeled = ratio(row.unmodeled_us, row.time_us)
            .filter(|&share| share > 0.0 && row.bytes.is_some());
        let reason = reason.map(|reason| shortened(reason, 100));
        let reason = reason.or(unmodeled
            .filter(|_| is_place)
            .map(|share| format!("{} unmodeled", percent(share))));
        let shortfall = row.geometry.shortfall().filter(|_| is_kernels);
        let notes = [Some(marks(row)), reason, shortfall];
        let sizes = |sizes: Option<[u32; 3]>| {
            Cell::text(sizes.map(LaunchGeometry::sizes).unwrap_or_default())
        };
        let [bytes, least_bytes] =
            [row.bytes, row.least_bytes].map(|bytes| bytes.map(|bytes| bytes as f64));
        [
            Cell::count(number as u64),
            name,
            Cell::text(row.dtype.unwrap_or("")),
            Cell::text(row.gpu.map(|gpu| gpu.to_string()).unwrap_or_default()),
            Cell::count(row.calls),
            Cell::time(row.time_us),
            Cell::percent(row.time_fraction),
            Cell::time(row.host_us),
            Cell::time(row.idle_us),
            Cell::time(row.communication_us),
            Cell::time(row.forward_us),
            Cell::time(row.backward_us),
            Cell::quantity(row.flops, ""),
            Cell::quantity(row.macs, ""),
            at_least(bytes, least_bytes, |bytes| quantity(bytes, "B")),
            Cell::rate(row.tflop_s),
            bandwidth(row),
            Cell::text(row.bound.unwrap_or("-")),
            Cell::percent(row.roof_fraction),
            Cell::text(row.role.unwrap_or(row.family).replace('_', " ")),
            sizes(row.geometry.grid),
            sizes(row.geometry.block),
            Cell::count(row.geometry.registers_per_thread),
            Cell::rate(row.geometry.waves),
            Cell::text(joined(
                notes.into_iter().flatten().filter(|note| !note.is_empty()),
                " ",
            )),
        ]
    };
    let titles = ">#|name|dtype|>GPU|>calls|>time|>share|>host|>idle|>communication|>forward|>backward|>FLOPs|>MACs|>bytes|>TFLOP/s|>GB/s|bound|>of roof|kind|>grid|>block|>regs|>waves|notes";
    Table::new(
        titles,
        rows.iter()
            .zip(numbers)
            .zip(distinct_titles(rows, width))
            .map(row),
    )
    .without(!is_kernels, &["kind"])
    .without(by != GroupBy::Kernel, &["grid", "block", "regs", "waves"])
    .without(by == GroupBy::Layer, &["calls"])
    .without(
        true,
        if by == GroupBy::Phase {
            &["FLOPs", "bytes", "bound"]
        } else {
            &["host", "idle", "communication"]
        },
    )
    .without(is_kernels, &["FLOPs", "bytes", "bound"])
    .without(by != GroupBy::Shape, &["#", "dtype"])
    .without(rows.iter().all(|row| row.gpu == rows[0].gpu), &["GPU"])
    .without(
        !is_place || rows.iter().all(|row| row.backward_us == 0.0),
        &["forward", "backward"],
    )
    .without(
        true,
        if is_place {
            &["TFLOP/s", "GB/s", "bound"]
        } else {
            &["MACs"]
        },
    )
}

pub(crate) fn document(
    Matches {
        rows,
        numbers,
        all_rows,
    }: &Matches,
    by: GroupBy,
) -> Document {
    let more = (rows.len() < *all_rows).then(|| format!("{} of {all_rows} rows.", rows.len()));
    tables(rows, numbers, by).lines(legend(rows).into_iter().chain(more))
}

pub(crate) fn layers_document(rows: &[OpRow]) -> Document {
    tables(rows, &Vec::from_iter(1..=rows.len()), GroupBy::Layer)
}

/// One for each kind of layer.
fn tables(rows: &[OpRow], numbers: &[usize], by: GroupBy) -> Document {
    if by != GroupBy::Layer && !rows.is_empty() {
        return Document::default().table(table(rows, numbers, by, 56).compact());
    }
    let mut kinds: IndexMap<_, (Vec<OpRow>, Vec<usize>)> = IndexMap::new();
    for (row, &number) in rows.iter().zip(numbers) {
        kinds
            .entry(row.layer_kind.as_ref().zip(row.layer_count))
            .or_default()
            .extend([(row.clone(), number)]);
    }
    kinds
        .into_iter()
        .fold(Document::default(), |document, (kind, (rows, numbers))| {
            let heading = kind.map(|(kind, count)| {
                format!(
                    "The median of {} of kind {kind}",
                    counted(count as usize, "layer")
                )
            });
            document
                .lines(heading)
                .table(table(&rows, &numbers, by, 56).compact())
        })
}

/// The input of flame-graph tools: frames joined by `;`, a blank and a weight.
pub(crate) fn folded(stacks: &BTreeMap<Vec<&str>, u128>) -> String {
    let line = |(frames, weight): (&Vec<&str>, &u128)| {
        format!(
            "{} {weight}\n",
            joined(
                frames
                    .iter()
                    .map(|frame| printable(frame).replace(';', ",")),
                ";"
            )
        )
    };
    stacks.iter().map(line).collect()
}
