//! Filters, sorts and cuts the operator table, as the options of `rooftrace ops` ask.

use super::by_shape::{RowIndex, rows_by_shape};
use super::row::OpRow;
use super::search::calls_named;
use super::{GroupBy, ops};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::names::NamePattern;
use crate::run::View;
use crate::units::ratio;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// The column by which the table is sorted.
    pub(crate) enum SortKey {
        Time = "time",
        Calls = "calls",
        Flops = "flops",
        Bytes = "bytes",
        /// Share of roof.
        Roof = "roof",
        /// Time above the floor.
        Gap = "gap",
        Name = "name",
    }
}

impl SortKey {
    /// Rows with a higher score come first, and rows with equal scores go by name. A row whose
    /// figure is unknown gets the lowest score.
    fn score(self, row: &OpRow) -> f64 {
        let score = match self {
            Self::Time => Some(row.time_us),
            Self::Calls => Some(row.calls as f64),
            Self::Flops => row.flops.map(|flops| flops as f64),
            Self::Bytes => row.bytes.map(|bytes| bytes as f64),
            // The row that is furthest below its roof comes first.
            Self::Roof => row.roof_fraction.map(|fraction| -fraction),
            Self::Gap => row
                .floor_us
                .map(|floor_us| row.time_us - row.unmodeled_us - floor_us),
            // All rows tie, which leaves the order to their names.
            Self::Name => None,
        };
        score.unwrap_or(f64::MIN)
    }
}

/// Which rows of which operator table the user wants.
#[derive(Clone, Default)]
pub(crate) struct Query {
    pub by: GroupBy,
    /// Keeps the rows that mention this pattern, or whose family it names. If no row does, the table
    /// is made of only the calls that the pattern names, such as those of a module.
    pub filter: Option<String>,
    /// `None` keeps the table's own order.
    pub sort: Option<SortKey>,
    /// The most rows to return, after filtering and sorting.
    pub top: Option<usize>,
    /// How many levels of the module tree to keep. Other tables ignore it.
    pub depth: Option<usize>,
}

/// The answer to a [`Query`].
pub(crate) struct Matches {
    pub rows: Vec<OpRow>,
    /// Each row's number in the whole table, counted from 1. `explain` takes these numbers.
    pub numbers: Vec<usize>,
    /// How many rows the table has without `filter` and `top`.
    pub unfiltered_rows: usize,
    /// How many rows the table has without `top`.
    pub matching_rows: usize,
}

/// A row, and its number in the whole table, counted from 1.
struct NumberedRow {
    number: usize,
    row: OpRow,
}

impl Query {
    pub fn ask(&self, view: &View) -> Matches {
        // A filter or a sort needs every row. Otherwise the rows after the top are only counted,
        // which saves memory where the table by shape is long.
        let rows_needed = match self.top {
            Some(top) if self.filter.is_none() && self.sort.is_none() => top,
            _ => usize::MAX,
        };
        let mut rows = Vec::new();
        let mut all_rows = 0;
        for row in self.whole_table(view) {
            all_rows += 1;
            if rows.len() < rows_needed {
                let number = all_rows;
                rows.push(NumberedRow { number, row });
            }
        }

        let mut matching_rows = all_rows;
        if let Some(text) = &self.filter {
            self.keep_matching(view, &NamePattern::new(text), &mut rows);
            matching_rows = rows.len();
        }
        if let Some(key) = self.sort {
            rows.sort_by(|a, b| {
                let by_score = key.score(&b.row).total_cmp(&key.score(&a.row));
                by_score.then_with(|| a.row.name.cmp(&b.row.name))
            });
        }
        if let Some(top) = self.top {
            rows.truncate(top);
        }
        Matches {
            numbers: rows.iter().map(|numbered| numbered.number).collect(),
            rows: rows.into_iter().map(|numbered| numbered.row).collect(),
            unfiltered_rows: all_rows,
            matching_rows,
        }
    }

    /// The rows before `filter`, `sort` and `top` are applied.
    fn whole_table<'a>(&self, view: &'a View) -> Box<dyn Iterator<Item = OpRow> + 'a> {
        if self.by == GroupBy::Shape {
            return rows_by_shape(view, |_, _| true);
        }
        let mut rows = ops(view, self.by);
        if self.by == GroupBy::Module
            && let Some(levels) = self.depth
        {
            rows.retain(|row| row.depth() < levels);
        }
        Box::new(rows.into_iter())
    }

    fn keep_matching(&self, view: &View, pattern: &NamePattern, rows: &mut Vec<NumberedRow>) {
        if rows.iter().any(|numbered| matches(&numbered.row, pattern)) {
            rows.retain(|numbered| matches(&numbered.row, pattern));
            return;
        }
        let whole_table: Vec<OpRow> = rows.drain(..).map(|numbered| numbered.row).collect();
        if let Some(narrowed) = calls_named(view, pattern) {
            *rows = self.rows_of_calls(view, &narrowed, &whole_table);
        }
    }

    /// The table of only the calls of `narrowed`. Shares and numbers still refer to the
    /// `whole_table`, which is that of `view`.
    fn rows_of_calls(
        &self,
        view: &View,
        narrowed: &View,
        whole_table: &[OpRow],
    ) -> Vec<NumberedRow> {
        let whole_time_us = whole_table
            .iter()
            .find_map(|row| ratio(row.time_us, row.time_fraction?));
        let index = RowIndex::new(view, whole_table);

        let mut rows = Vec::new();
        for mut row in self.whole_table(narrowed) {
            if self.by != GroupBy::Layer {
                row.time_fraction = whole_time_us.and_then(|whole| ratio(row.time_us, whole));
            }
            let mut position = rows.len();
            if self.by == GroupBy::Shape
                && let Some(call) = row.group.longest(narrowed)
            {
                position = index.row_of(view, &call).unwrap_or(position);
            }
            if row.calls > 0 {
                let number = position + 1;
                rows.push(NumberedRow { number, row });
            }
        }
        rows
    }

    /// A note on where else to look, if the filter leaves no rows.
    pub fn nothing_found(&self, view: &View, matches: &Matches) -> Option<Diagnostic> {
        let text = self
            .filter
            .as_ref()
            .filter(|_| matches.matching_rows == 0)?;
        let pattern = NamePattern::new(text);
        let message = if view.named(&pattern).is_some() {
            format!(
                "'{text}' runs no counted operator; collectives are listed by {}, and the CPU's time by {}",
                Control::Comms,
                Control::Host
            )
        } else {
            format!(
                "nothing is named '{text}'; the nearest names are {}",
                pattern.nearest(view.all_names())
            )
        };
        Some(Diagnostic::note(Code::NothingFound, 1, message))
    }

    /// A note for the user if the trace lacks what the rows are grouped by: layers, modules or
    /// source lines; or a warning if it leaves their backward time in doubt.
    pub fn missing_places(&self, view: &View, matches: &Matches) -> Option<Diagnostic> {
        const NO_LAYERS: &str = "no layers were found: nothing with matmuls repeats inside a step";
        const RIVAL_THREADS: &str = "several threads ran forward passes side by side, as under \
            DataParallel, so backward time may be credited to the wrong place; record one process \
            for each GPU";
        let no_stacks = format!(
            "the trace does not say where its operators were called; record with {}",
            view.trace.metadata.setting_for_modules()
        );
        match self.by {
            GroupBy::Layer if matches.unfiltered_rows == 0 => {
                Some(Diagnostic::note(Code::NoLayers, 1, NO_LAYERS))
            }
            GroupBy::Module | GroupBy::Class if !view.has_modules() => {
                Some(Diagnostic::note(Code::NoStacks, 1, no_stacks))
            }
            GroupBy::Source if !view.has_sources() => {
                Some(Diagnostic::note(Code::NoStacks, 1, no_stacks))
            }
            GroupBy::Module | GroupBy::Class | GroupBy::Source
                if view.links.autograd.has_rival_threads =>
            {
                Some(Diagnostic::warning(
                    Code::BackwardAmbiguous,
                    1,
                    RIVAL_THREADS,
                ))
            }
            _ => None,
        }
    }
}

/// Whether the row itself matches a filter.
fn matches(row: &OpRow, pattern: &NamePattern) -> bool {
    row.mentions(pattern) || pattern.is(row.family) || pattern.is(row.group.family().in_words())
}
