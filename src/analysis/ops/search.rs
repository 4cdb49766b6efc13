//! Finds the calls that `ops --filter` and `explain` mean by a text that no row of their table has.
//!
//! A whole name comes first, as in every other command. Then the text may be a part of a kernel's
//! name, of a module's, or of what a fix calls slow.

use super::module_path;
use crate::advice::findings;
use crate::analysis::steps;
use crate::names::NamePattern;
use crate::run::{Region, View};
use crate::trace::Marks;

/// The view of only the calls that the pattern names, or `None` if it names none.
pub(super) fn calls_named(view: &View, pattern: &NamePattern) -> Option<View> {
    let whole_name = view.named(pattern).map(|named| named.region);
    if let Some(calls) = calls_of(view, whole_name) {
        return Some(calls);
    }
    calls_of(view, view.kernels_where(|name| pattern.is_in(name)))
        .or_else(|| calls_of(view, modules_with_text(view, pattern)))
        .or_else(|| calls_of_fixes(view, pattern))
}

/// The view of the calls that have work in the region, or `None` if there are none.
pub(super) fn calls_of(view: &View, region: Option<Region>) -> Option<View> {
    let is_wanted = Marks::new(view.call_count());
    for id in region?.selected_work(view) {
        if let Some(call) = view.work(id).call {
            is_wanted.set(call);
        }
    }
    unless_empty(view.narrowed_to_calls(|id, _| is_wanted.has(id)))
}

fn modules_with_text(view: &View, pattern: &NamePattern) -> Option<Region> {
    Region::of_modules_where(view, |module| {
        pattern.is_in_numbered(&module_path(view, Some(module)).join("/"))
            || pattern.is_in_numbered(view.class_of(module))
    })
}

fn calls_of_fixes(view: &View, pattern: &NamePattern) -> Option<View> {
    let is_wanted = Marks::new(view.call_count());
    for finding in findings(view, &steps(view), None, None) {
        if pattern.is_in_numbered(&finding.place) {
            for &call in &finding.remedy.calls {
                is_wanted.set(call);
            }
        }
    }
    unless_empty(view.narrowed_to_calls(|id, _| is_wanted.has(id)))
}

fn unless_empty(view: View) -> Option<View> {
    (view.call_count() > 0).then_some(view)
}
