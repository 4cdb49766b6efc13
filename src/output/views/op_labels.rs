//! How tables and charts name a row of operators, and how they mark what is uncertain about it.

use crate::analysis::{AboveRoof, OpRow};
use crate::control::Control;
use crate::names::without_noise;
use crate::output::document::Cell;
use crate::units::{duration, figure, joined, percent, ratio, shortened};
use std::collections::{BTreeMap, BTreeSet};

/// The row's label or, without one, its name with the noise of templates and namespaces removed.
pub(crate) fn row_title(row: &OpRow) -> String {
    if row.label.is_some() {
        row.title().into_owned()
    } else {
        without_noise(&row.name)
    }
}

/// A title for each row, shortened to `width` characters. Rows by shape that would then read alike
/// get a remark that tells them apart, as in `linear 8×512 (bf16)` and `linear 8×512 (fp32)`.
pub(crate) fn distinct_titles(rows: &[OpRow], width: usize) -> Vec<String> {
    let mut titles: Vec<String> = rows
        .iter()
        .map(|row| shortened(&row_title(row), width))
        .collect();

    let mut alike: BTreeMap<(String, Option<i32>), Vec<usize>> = BTreeMap::new();
    for (index, row) in rows.iter().enumerate() {
        if row.label.is_some() && row.layer_kind.is_none() {
            let key = (titles[index].clone(), row.gpu);
            alike.entry(key).or_default().push(index);
        }
    }

    for indices in alike.values().filter(|indices| indices.len() > 1) {
        let alike_rows: Vec<&OpRow> = indices.iter().map(|&index| &rows[index]).collect();
        for (&index, remark) in indices.iter().zip(distinguishing_remarks(&alike_rows)) {
            titles[index] += &format!(" ({remark})");
        }
    }
    titles
}

/// Each row beside its title from [`distinct_titles`].
pub(crate) fn with_distinct_titles(rows: &[OpRow], width: usize) -> Vec<(&OpRow, String)> {
    rows.iter().zip(distinct_titles(rows, width)).collect()
}

/// The rows' dtypes, operators, inputs or times: the first of these in which all rows differ.
fn distinguishing_remarks(rows: &[&OpRow]) -> Vec<String> {
    let candidates: [fn(&OpRow) -> String; 4] = [
        |row| row.dtype.unwrap_or_default().to_owned(),
        |row| shortened(&without_noise(&row.name), 32),
        |row| shortened(row.shapes.as_deref().unwrap_or_default(), 40),
        |row| format!("{} each", duration(row.time_us / row.calls as f64)),
    ];
    for remark_of in candidates {
        let remarks: Vec<String> = rows.iter().map(|row| remark_of(row)).collect();
        let distinct: BTreeSet<&String> = remarks.iter().filter(|text| !text.is_empty()).collect();
        if distinct.len() == rows.len() {
            return remarks;
        }
    }
    (1..=rows.len())
        .map(|number| format!("variant {number}"))
        .collect()
}

/// The value or, if only a lower bound is known, that bound after a `≥`.
pub(super) fn value_or_lower_bound(
    value: Option<f64>,
    lower_bound: Option<f64>,
    spell: impl Fn(f64) -> String,
) -> Cell {
    if value.is_some() {
        Cell::number(value, spell)
    } else {
        Cell::number(lower_bound, |bound| format!("≥{}", spell(bound)))
    }
}

/// The row's memory bandwidth in GB/s.
pub(super) fn bandwidth(row: &OpRow) -> Cell {
    value_or_lower_bound(row.gb_s, row.least_gb_s, figure)
}

/// One character for each thing that is uncertain about the row. [`legend`] explains them.
pub(crate) fn marks(row: &OpRow) -> String {
    let mut marks = String::new();
    if row.inferred {
        marks.push('~');
    }
    match row.above_roof {
        Some(cause) if cause == AboveRoof::Cache => marks.push('c'),
        Some(_) => marks.push('!'),
        None => {}
    }
    if row.bytes.is_some() && row.unmodeled_us > 0.0 {
        marks.push('?');
    }
    marks
}

/// Explains the [`marks`] that these rows have, if they have any.
pub(crate) fn legend(rows: &[OpRow]) -> Option<String> {
    let used: String = rows.iter().map(marks).collect();
    let meanings = [
        ('~', "inferred"),
        ('c', "above the roof, through the cache"),
        ('!', &format!("above the roof; see {}", Control::Explain)),
        ('?', "partly unmodeled"),
    ];
    let mut entries = Vec::new();
    for (mark, meaning) in meanings {
        if used.contains(mark) {
            entries.push(format!("{mark} {meaning}"));
        }
    }
    if entries.is_empty() {
        return None;
    }
    Some(entries.join(" · "))
}

/// Joins those of a row's notes that say something.
pub(super) fn notes_cell(notes: impl IntoIterator<Item = Option<String>>) -> Cell {
    let notes = notes.into_iter().flatten().filter(|note| !note.is_empty());
    Cell::text(joined(notes, " "))
}

/// Such as `12% unmodeled`, if some of the row's time has no cost.
pub(super) fn unmodeled_share_in_words(row: &OpRow) -> Option<String> {
    match ratio(row.unmodeled_us, row.time_us) {
        Some(share) if share > 0.0 => Some(format!("{} unmodeled", percent(share))),
        _ => None,
    }
}

/// Such as `82% of roof`, or `~82% of roof, 12% unmodeled` where that figure is less certain.
#[cfg(feature = "charts")]
pub(crate) fn roof_in_words(row: &OpRow) -> Option<String> {
    let mark = if row.inferred { "~" } else { "" };
    let mut words = format!("{mark}{} of roof", percent(row.roof_fraction?));
    if let Some(unmodeled) = unmodeled_share_in_words(row) {
        words += &format!(", {unmodeled}");
    }
    Some(words)
}
