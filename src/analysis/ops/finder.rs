//! Finds the rows of the table by shape that belong to a call, a module or a finding.
//!
//! The report uses these links to select rows when the user clicks a fix or a kernel. Its search
//! uses them to find rows by the name of a module or a fix.

use super::by_shape::RowIndex;
use super::row::OpRow;
use crate::analysis::Finding;
use crate::link::PathId;
use crate::run::{CallId, View};
use crate::trace::FastIndexMap;
use std::collections::BTreeSet;

/// Answers with indices into the rows that it was made from.
pub(crate) struct RowFinder<'a> {
    view: &'a View,
    index: RowIndex,
}

impl<'a> RowFinder<'a> {
    /// `rows` are some or all of the view's rows by shape.
    pub fn new(view: &'a View, rows: &[OpRow]) -> Self {
        Self {
            view,
            index: RowIndex::new(view, rows),
        }
    }

    /// The row that holds the call, or `None` if that row is not among the finder's rows.
    pub fn row_of(&self, call: CallId) -> Option<usize> {
        self.index.row_of(self.view, &self.view.call(call))
    }

    /// The rows that hold the calls that a finding is about.
    pub fn rows_of(&self, finding: &Finding) -> BTreeSet<usize> {
        let calls = &finding.remedy.calls;
        calls.iter().filter_map(|&call| self.row_of(call)).collect()
    }

    /// Pairs each row with the names that a user might search for, besides the row's own: the
    /// modules around its calls, the classes of those modules, and the places of its findings.
    pub fn other_names<'b>(&'b self, findings: &'b [Finding]) -> BTreeSet<(usize, &'b str)> {
        let view = self.view;
        let paths = &view.links.stacks.paths;
        let mut names = BTreeSet::new();
        for (row, innermost_module) in self.modules_of_rows() {
            for module in paths.lineage(Some(innermost_module)) {
                names.insert((row, view.class_of(module)));
                names.insert((row, paths.last_name(&view.trace, module)));
            }
        }
        for finding in findings {
            for row in self.rows_of(finding) {
                names.insert((row, finding.place.as_str()));
            }
        }
        names
    }

    /// Each distinct pair of a row and the innermost module of one of its calls.
    fn modules_of_rows(&self) -> impl Iterator<Item = (usize, PathId)> {
        let view = self.view;
        let call_counts = view.fold_calls(|counts: &mut FastIndexMap<_, u64>, id, call| {
            if let Some(module) = view.module_of(call)
                && let Some(row) = self.row_of(id)
            {
                *counts.entry((row, module)).or_default() += 1;
            }
        });
        call_counts.into_keys()
    }
}
