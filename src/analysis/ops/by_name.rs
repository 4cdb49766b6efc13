//! The operator tables in which one name decides a call's row: the name of its operator, of its
//! module's class, or of its place in the user's code.

use super::by_module::NO_MODULE;
use super::group::group_calls;
use super::row::{OpRow, row};
use crate::run::{Call, View};
use std::hash::Hash;

/// The name of the row for calls that have no Python frame outside PyTorch.
const NO_SOURCE: &str = "(no source)";

pub(super) fn rows_by_operator(view: &View) -> Vec<OpRow> {
    rows_by(
        view,
        |call| view.price(call.price).name,
        |operator| view.trace.name(operator),
    )
}

/// A call counts only towards the class of its innermost module.
pub(super) fn rows_by_class(view: &View) -> Vec<OpRow> {
    rows_by(view, |call| class_name(view, call), |class| class)
}

fn class_name<'a>(view: &'a View, call: &Call) -> &'a str {
    match view.module_of(call) {
        Some(module) => view.class_of(module),
        None => NO_MODULE,
    }
}

/// A call counts towards the innermost Python frame outside PyTorch.
pub(super) fn rows_by_source(view: &View) -> Vec<OpRow> {
    rows_by(
        view,
        |call| view.links.stacks.source(call.op?),
        |source| source.map_or(NO_SOURCE, |frame| view.trace.name(frame)),
    )
}

/// One row for each processor and key, in the order of their first calls. The key is something that
/// is cheap to hash for every call; `name_of` spells it out once for each row.
fn rows_by<'a, Key: Hash + Eq + Send>(
    view: &View,
    key_of: impl Fn(&Call) -> Key + Sync,
    name_of: impl Fn(Key) -> &'a str,
) -> Vec<OpRow> {
    let total_time = view.call_time();
    let mut rows = Vec::new();
    for ((processor, key), group) in group_calls(view, |_, call| Some(key_of(call))) {
        let name = name_of(key).to_owned();
        rows.push(row(view, name, processor, group, total_time));
    }
    rows
}
