//! The operator table by phase.

use super::{Group, OpRow, row};
use crate::analysis::steps::phases::{Parts, mean_phases};
use crate::run::{Phase, View};
use crate::trace::FastIndexMap;

/// Of the busiest device: the phases in their order, and then the user's ranges.
pub(super) fn rows_by_phase(view: &View) -> Vec<OpRow> {
    let parts = Parts::new(view);
    let main = view.main_processor();
    let mut groups = view
        .work_ids()
        .fold(|groups: &mut FastIndexMap<usize, Group>, id| {
            let work = view.work(id);
            let Some((call_id, call)) = work
                .call
                .filter(|_| work.processor == main)
                .map(|id| (id, view.call(id)))
            else {
                return;
            };
            for place in parts.holding_work(id) {
                match view.on_gpu() {
                    true => groups.entry(place).or_default().add_event(view, id),
                    false => groups.entry(place).or_default().add_stretch(
                        view,
                        call_id,
                        &call,
                        work.span.length(),
                    ),
                }
            }
        });
    let total = groups
        .iter()
        .filter(|&(&place, _)| place < Phase::ALL.len())
        .map(|(_, group)| group.tally.time)
        .sum();
    let sums = mean_phases(&parts.rows(), 1);
    let own_row = |place| {
        let name = parts.name(place);
        let group = groups.swap_remove(&place);
        let phase = sums.iter().find(|sum| sum.phase == name);
        (phase.is_some() || group.is_some()).then(|| OpRow {
            host_us: phase.map(|it| it.host_us),
            idle_us: phase.map(|it| it.idle_us),
            communication_us: phase.map(|it| it.communication_us),
            ..row(view, name, main, group.unwrap_or_default(), total)
        })
    };
    (0..parts.len()).filter_map(own_row).collect()
}
