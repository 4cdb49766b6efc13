//! From calls, modules and fixes to their rows in the table by shape.

use super::OpRow;
use super::by_shape::{ShapeKey, shape_key};
use crate::analysis::Finding;
use crate::run::{CallId, ProcessorId, View};
use crate::trace::FastIndexMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub(crate) struct RowFinder<'a> {
    view: &'a View,
    places: FxHashMap<(ProcessorId, ShapeKey), usize>,
}

impl<'a> RowFinder<'a> {
    pub fn new(view: &'a View, rows: &[OpRow]) -> Self {
        let key = |row: &OpRow| {
            row.group
                .longest(view)
                .map(|call| (call.processor, shape_key(view, &call)))
        };
        Self {
            view,
            places: rows
                .iter()
                .enumerate()
                .filter_map(|(place, row)| Some((key(row)?, place)))
                .collect(),
        }
    }

    pub fn row_of(&self, id: CallId) -> Option<usize> {
        let call = self.view.call(id);
        self.places
            .get(&(call.processor, shape_key(self.view, &call)))
            .copied()
    }

    pub fn rows_of(&self, finding: &Finding) -> BTreeSet<usize> {
        finding
            .remedy
            .calls
            .iter()
            .filter_map(|&id| self.row_of(id))
            .collect()
    }

    /// Each row with what it is known by besides its own name: the modules around it, their classes, and its fixes.
    pub fn other_names<'b>(&'b self, findings: &'b [Finding]) -> BTreeSet<(usize, &'b str)> {
        let modules = self
            .view
            .fold_calls(|found: &mut FastIndexMap<_, u64>, id, call| {
                if let Some(pair) = self
                    .view
                    .module_of(call)
                    .and_then(|module| Some((self.row_of(id)?, module)))
                {
                    found.insert(pair, 0);
                }
            });
        let view = self.view;
        let paths = &self.view.links.stacks.paths;
        let around = modules
            .into_keys()
            .flat_map(|(row, module)| paths.lineage(Some(module)).map(move |outer| (row, outer)));
        let names = around.flat_map(|(row, module)| {
            [view.class_of(module), paths.last_name(&view.trace, module)].map(|name| (row, name))
        });
        let fixes = findings.iter().flat_map(|it| {
            self.rows_of(it)
                .into_iter()
                .map(|row| (row, it.place.as_str()))
        });
        names.chain(fixes).collect()
    }
}
