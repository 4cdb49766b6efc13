//! The operator table by GPU kernel.
//!
//! Each kernel gets its share of the cost of the call that launched it. Collectives and copies
//! between host and device are not calls, so most tables leave them out; this one lists them.

use super::group::{Group, Groups};
use super::row::{OpRow, row};
use crate::run::{Bucket, ProcessorId, View};
use crate::trace::{NameId, WorkId};

/// What the GPU events of one row have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct KernelKey {
    name: NameId,
    /// The bucket of events that belong to no call, such as collectives. `None` for all others.
    bucket: Option<Bucket>,
}

/// The trace must have GPU events.
pub(super) fn rows_by_kernel(view: &View) -> Vec<OpRow> {
    let groups = view
        .work_ids()
        .fold(|groups, event| add_event(view, groups, event));
    let total_time = groups.values().map(|group| group.tally.time).sum();
    groups
        .into_iter()
        .map(|((processor, key), group)| kernel_row(view, processor, key, group, total_time))
        .collect()
}

fn add_event(view: &View, groups: &mut Groups<KernelKey>, event: WorkId) {
    let work = view.work(event);
    if !work.bucket.is_timed() {
        return;
    }
    let key = KernelKey {
        name: view.trace.events.gpu.get(event).name,
        bucket: match work.call {
            Some(_) => None,
            None => Some(work.bucket),
        },
    };
    let group = groups.entry((work.processor, key)).or_default();
    group.add_event(view, event);
}

fn kernel_row(
    view: &View,
    processor: ProcessorId,
    key: KernelKey,
    group: Group,
    total_time: i64,
) -> OpRow {
    let name = view.trace.name(key.name).to_owned();
    let geometry = group.longest_event_geometry();
    let mut row = row(view, name, processor, group, total_time);
    row.label = Some(view.kernel_title(key.name).to_owned());
    match key.bucket {
        None => row.describe_kernel(view, processor, view.facts_of_kernel(key.name), geometry),
        Some(bucket) => {
            row.describe_kernel(view, processor, None, geometry);
            row.mark_as_outside_calls(bucket);
        }
    }
    row
}
