//! The operator table by phase: data, forward, backward and optimizer, and the user's own ranges.
//!
//! Phases and ranges are together called parts, and [`StepParts`] numbers them with the phases
//! first. Each piece of work is in exactly one phase, and also in every range that was open at its
//! launch.

use super::group::Group;
use super::row::{OpRow, row};
use crate::analysis::steps::phases::{StepParts, mean_phases};
use crate::run::{Phase, View};
use crate::trace::FastIndexMap;

/// The phases of the busiest device in their order, and then the user's ranges.
pub(super) fn rows_by_phase(view: &View) -> Vec<OpRow> {
    let parts = StepParts::new(view);
    let mut groups = group_work_by_part(view, &parts);
    // The ranges overlap the phases, so only the phases count towards the total.
    let total_time = (0..Phase::ALL.len())
        .filter_map(|phase| groups.get(&phase))
        .map(|group| group.tally.time)
        .sum();
    // A mean over a count of one is the sum over all steps.
    let phase_sums = mean_phases(&parts.rows(), 1);

    let mut rows = Vec::new();
    for part in 0..parts.len() {
        let name = parts.name(part);
        let group = groups.swap_remove(&part);
        let sums = phase_sums.iter().find(|sums| sums.phase == name);
        if group.is_none() && sums.is_none() {
            continue;
        }
        // A part can take the host's time without launching any work.
        let group = group.unwrap_or_default();
        let mut row = row(view, name, view.main_processor(), group, total_time);
        if let Some(sums) = sums {
            row.host_us = Some(sums.host_us);
            row.idle_us = Some(sums.idle_us);
            row.communication_us = Some(sums.communication_us);
        }
        rows.push(row);
    }
    rows
}

/// Groups the work of the busiest device's calls, by the number of each part that holds it.
fn group_work_by_part(view: &View, parts: &StepParts) -> FastIndexMap<usize, Group> {
    let main_processor = view.main_processor();
    view.work_ids()
        .fold(|groups: &mut FastIndexMap<usize, Group>, id| {
            let work = view.work(id);
            let Some(call_id) = work.call else {
                return;
            };
            if work.processor != main_processor {
                return;
            }
            for part in parts.holding_work(id) {
                let group = groups.entry(part).or_default();
                if view.on_gpu() {
                    group.add_event(view, id);
                } else {
                    group.add_cpu_time(view, call_id, work.span.length());
                }
            }
        })
}
