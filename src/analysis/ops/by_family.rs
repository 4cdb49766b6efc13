//! The operator table by family: matmul, attention, norm and so on.
//!
//! Most calls belong to one family as a whole. An operator that no formula knows is the exception,
//! because only its kernels' names say what it does, and they may differ. If a custom operator runs
//! a 3 ms matmul kernel and a 1 ms norm kernel, the matmul row gains 3 ms and the norm row 1 ms.

use super::group::{Groups, group_calls};
use super::row::{OpRow, row};
use crate::names::Family;
use crate::parallel::Merge;
use crate::run::{Call, View};
use crate::trace::WorkId;

pub(super) fn rows_by_family(view: &View) -> Vec<OpRow> {
    let mut groups = group_calls(view, |_, call| {
        if is_split_by_kernel(view, call) {
            None
        } else {
            Some(view.family(call))
        }
    });
    let gpu_events = view.trace.events.gpu.ids();
    groups.merge(gpu_events.fold(|groups, event| add_kernel_of_split_call(view, groups, event)));

    let mut rows = Vec::new();
    for ((processor, family), group) in groups {
        let name = family.name().to_owned();
        rows.push(row(view, name, processor, group, view.call_time()));
    }
    rows
}

/// Whether each kernel of the call goes to a family of its own.
fn is_split_by_kernel(view: &View, call: &Call) -> bool {
    call.events > 1 && view.is_opaque(call)
}

/// Adds a GPU event to its own family's group, unless its call was counted as a whole.
fn add_kernel_of_split_call(view: &View, groups: &mut Groups<Family>, event: WorkId) {
    let Some(call_id) = view.work(event).call else {
        return;
    };
    let call = view.call(call_id);
    if !is_split_by_kernel(view, &call) {
        return;
    }
    let kernel = view.trace.events.gpu.get(event);
    let family = view.family_in(&call, Some(kernel.name));
    let group = groups.entry((call.processor, family)).or_default();
    group.add_kernel_time(view, call_id, &call, kernel.name, kernel.span.length());
}
