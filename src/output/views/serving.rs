//! An engine's iterations by kind, and one layer of its model.

use super::ops::marks;
use super::utilisation;
use crate::analysis::{FindingKind, OpRow, StepKind, Summary};
use crate::names::Family;
use crate::output::document::{Cell, Document, Table};
use crate::units::{counted, duration, grouped, joined, ratio, shortened};
use indexmap::{IndexMap, IndexSet};

/// Of a layer's time: smaller parts are summed, unless they multiply.
const VISIBLE_SHARE: f64 = 0.03;

fn kind_line(kind: &StepKind, is_alone: bool) -> String {
    let name = match kind.is_engines() {
        true => kind.kind.clone(),
        false if is_alone => "step".to_owned(),
        false => format!("step of kind {}", kind.kind),
    };
    let (initial, rest) = name.split_at(1);
    let count = if kind.steps > 1 {
        format!(" ×{}", kind.steps)
    } else {
        String::new()
    };
    let tokens = kind.tokens.map(|tokens| {
        format!(
            ", {} {}",
            grouped(tokens),
            if tokens == 1.0 { "token" } else { "tokens" }
        )
    });
    let lead = format!(
        "{}{rest}{count}{}: {}",
        initial.to_uppercase(),
        tokens.unwrap_or_default(),
        duration(kind.median_us)
    );
    let used = |name: &str, share: Option<f64>| {
        share.map(|share| format!("{name} {}", utilisation(share, kind.is_lower_bound)))
    };
    let parts = [
        Some(lead),
        (kind.steps > 1).then(|| format!("p99 {}", duration(kind.p99_us))),
        kind.tokens_per_s
            .map(|rate| format!("{} tokens/s", grouped(rate))),
        kind.most_tokens_per_s
            .map(|rate| format!("at most {}", grouped(rate))),
        if kind.mfu > kind.mbu {
            used("MFU", kind.mfu)
        } else {
            used("bandwidth used", kind.mbu)
        },
        kind.bubble_us
            .map(|time| format!("bubble {}", duration(time))),
    ];
    joined(parts.into_iter().flatten(), " · ")
}

pub(crate) fn kind_lines(summary: &Summary) -> Vec<String> {
    summary
        .step_kinds
        .iter()
        .filter(|kind| kind.is_engines() || kind.tokens.is_some())
        .map(|kind| kind_line(kind, summary.step_kinds.len() == 1))
        .collect()
}

/// The finding that shortens no step, and so would never be among the first.
pub(crate) fn batch_line(summary: &Summary) -> Option<String> {
    let finding = summary
        .findings
        .iter()
        .find(|finding| finding.kind == FindingKind::SmallBatch)?;
    Some(format!(
        "Also, {}; {}. {}",
        finding.place, finding.note, finding.advice
    ))
}

#[derive(Default)]
struct PartSums {
    time_us: f64,
    floor_us: Option<f64>,
    layers: u64,
    lacks_floor: bool,
    marks: IndexSet<char>,
    is_product: bool,
}

/// The median layers by part. A part that kinds of layer share shows their mean.
pub(crate) fn layer_table(summary: &Summary, rows: &[OpRow]) -> Document {
    let mut parts: IndexMap<String, PartSums> = IndexMap::new();
    let mut all_layers = 0;
    let mut all_time = 0.0;
    for layer in rows.chunk_by(|a, b| a.layer_kind == b.layer_kind) {
        let count = layer[0].layer_count.unwrap_or(1);
        let mut seen = Vec::new();
        let part_label = |part| {
            layer
                .iter()
                .find(|row| row.part == Some(part))
                .and_then(|row| row.label.as_deref())
        };
        for row in layer {
            let window = row
                .part
                .and_then(part_label)
                .and_then(|label| label.find(" in a window").map(|at| &label[at..]));
            let name = row.part.map_or_else(
                || row.title().into_owned(),
                |part| format!("{part}{}", window.unwrap_or("")),
            );
            let sums = parts.entry(name.clone()).or_default();
            sums.time_us += row.time_us * count as f64;
            sums.floor_us = row
                .floor_us
                .map(|floor| sums.floor_us.unwrap_or(0.0) + floor * count as f64)
                .or(sums.floor_us);
            sums.layers += if seen.contains(&name) { 0 } else { count };
            sums.lacks_floor |= row.floor_us.is_none();
            sums.marks.extend(marks(row).chars());
            sums.is_product =
                row.part.is_some() && Family::from_name(row.family).is_some_and(Family::is_product);
            seen.push(name);
            all_time += row.time_us * count as f64;
        }
        all_layers += count;
    }
    let (large, small): (Vec<_>, Vec<_>) = parts
        .iter()
        .partition(|(_, sums)| sums.is_product || sums.time_us >= VISIBLE_SHARE * all_time);
    let rest = (!small.is_empty()).then(|| PartSums {
        time_us: small.iter().map(|(_, sums)| sums.time_us).sum(),
        layers: all_layers,
        ..PartSums::default()
    });
    let rest_name = format!("{} more", small.len());
    let row = |(name, sums): (&String, &PartSums)| {
        let is_partial = sums.lacks_floor && sums.floor_us.is_some() && !sums.marks.contains(&'?');
        [
            Cell::text(shortened(name, 44)),
            Cell::text(if sums.layers < all_layers {
                counted(sums.layers as usize, "layer")
            } else {
                String::new()
            }),
            Cell::time(sums.time_us / sums.layers as f64),
            Cell::percent(ratio(sums.time_us, all_time)),
            Cell::percent(sums.floor_us.and_then(|floor| ratio(floor, sums.time_us))),
            Cell::text(String::from_iter(
                sums.marks.iter().copied().chain(is_partial.then_some('?')),
            )),
        ]
    };
    let rows = large
        .into_iter()
        .chain(rest.as_ref().map(|rest| (&rest_name, rest)))
        .map(row);
    let kind = summary
        .step_kinds
        .first()
        .filter(|kind| kind.is_engines() && summary.step_kinds.len() > 1);
    let kind = kind
        .map(|kind| format!("{} ", kind.kind))
        .unwrap_or_default();
    let title = format!(
        "one {kind}layer, {}",
        duration(all_time / all_layers as f64)
    );
    Document::default().table(
        Table::new("part|only in|>time|>share|>of roof|notes", rows)
            .compact()
            .titled(title),
    )
}
