//! Filtering, sorting and cutting the operator table.

use super::{GroupBy, OpRow, RowFinder, ops, rows_by_shape};
use crate::advice::findings;
use crate::analysis::steps;
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum SortKey {
    Time,
    Calls,
    Flops,
    Bytes,
    /// Share of roof.
    Roof,
    /// Time above the floor.
    Gap,
    Name,
}

impl SortKey {
    /// The largest comes first, and the unknown last.
    fn of(self, row: &OpRow) -> f64 {
        let value = match self {
            Self::Time => Some(row.time_us),
            Self::Calls => Some(row.calls as f64),
            Self::Flops => row.flops.map(|flops| flops as f64),
            Self::Bytes => row.bytes.map(|bytes| bytes as f64),
            Self::Roof => row.roof_fraction.map(|fraction| -fraction),
            Self::Gap => row
                .floor_us
                .map(|floor| row.time_us - row.unmodeled_us - floor),
            Self::Name => None,
        };
        value.unwrap_or(f64::MIN)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    pub by: GroupBy,
    /// Part of a name, label or shape, or a family, in any letter case; failing that, of a module or a fix.
    pub filter: Option<String>,
    pub sort: Option<SortKey>,
    pub top: Option<usize>,
    /// The levels of the module tree.
    pub depth: Option<usize>,
}

pub(crate) struct Matches {
    pub rows: Vec<OpRow>,
    /// Their places in the whole table, from 1.
    pub numbers: Vec<usize>,
    pub all_rows: usize,
}

impl Query {
    pub fn ask(&self, view: &View) -> Matches {
        let is_shallow = |row: &OpRow| {
            self.by != GroupBy::Module || self.depth.is_none_or(|levels| row.depth() < levels)
        };
        let mut all = match self.by {
            GroupBy::Shape => rows_by_shape(view, |_, _| true),
            by => Box::new(ops(view, by).into_iter().filter(is_shallow)),
        };
        let needed = self
            .top
            .filter(|_| self.filter.is_none() && self.sort.is_none())
            .unwrap_or(usize::MAX);
        let mut rows: Vec<(usize, OpRow)> = (1..).zip(all.by_ref().take(needed)).collect();
        let all_rows = rows.len() + all.count();
        if let Some(text) = &self.filter {
            let is_wanted =
                |row: &OpRow| row.mentions(text) || row.family.eq_ignore_ascii_case(text);
            match rows.iter().any(|(_, row)| is_wanted(row)) {
                true => rows.retain(|(_, row)| is_wanted(row)),
                false => self.keep_known_as(view, text, &mut rows),
            }
        }
        if let Some(key) = self.sort {
            rows.sort_by(|(_, a), (_, b)| {
                key.of(b)
                    .total_cmp(&key.of(a))
                    .then_with(|| a.name.cmp(&b.name))
            });
        }
        rows.truncate(self.top.unwrap_or(usize::MAX));
        let (numbers, rows) = rows.into_iter().unzip();
        Matches {
            rows,
            numbers,
            all_rows,
        }
    }

    /// Keeps the rows of the modules and fixes that mention `text`.
    fn keep_known_as(&self, view: &View, text: &str, rows: &mut Vec<(usize, OpRow)>) {
        let by_shape = ops(view, GroupBy::Shape);
        let findings = findings(view, &steps(view), None);
        let text = text.to_lowercase();
        let finder = RowFinder::new(view, &by_shape);
        let named = finder
            .other_names(&findings)
            .into_iter()
            .filter(|(_, name)| name.to_lowercase().contains(&text));
        let places: BTreeSet<usize> = named.map(|(place, _)| place).collect();
        let operators: BTreeSet<&str> = places
            .iter()
            .map(|&place| by_shape[place].name.as_str())
            .collect();
        rows.retain(|(number, row)| match self.by {
            GroupBy::Shape => places.contains(&(number - 1)),
            _ => operators.contains(row.name.as_str()),
        });
    }

    /// Says so when the trace lacks what the rows are grouped by.
    pub fn missing_places(&self, view: &View, matches: &Matches) -> Option<Diagnostic> {
        if self.by == GroupBy::Layer {
            let message = "no layers were found: nothing with products repeats inside a step";
            return matches
                .all_rows
                .eq(&0)
                .then(|| Diagnostic::note(Code::NoLayers, 1, message));
        }
        let is_placeless = match self.by {
            GroupBy::Module | GroupBy::Class => !view.has_modules(),
            GroupBy::Source => !view.has_sources(),
            _ => false,
        };
        let message =
            "the trace does not say where its operators were called; record with with_stack=True";
        is_placeless.then(|| Diagnostic::note(Code::NoStacks, 1, message))
    }
}
