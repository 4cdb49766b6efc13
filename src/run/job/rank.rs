//! One rank, reduced to what a job needs of it.

use super::JobTraits;
use crate::device::Device;
use crate::link::{Description, Pace};
use crate::run::{Origin, Purposes, View};
use crate::trace::{ProcessGroup, Span};
use rayon::prelude::*;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone)]
pub(crate) struct RankCall {
    pub what: Arc<Description>,
    /// In wall time, where the trace gives it.
    pub span: Span,
    /// The part of it during which compute ran.
    pub hidden: i64,
    pub step: Option<u64>,
    pub sequence: Option<u64>,
    pub pace: Pace,
}

#[derive(Clone, Default)]
pub(crate) struct Rank {
    pub origin: Origin,
    /// Its place among the traces that were offered as ranks.
    pub candidate: usize,
    pub number: Option<u64>,
    pub world_size: Option<u64>,
    /// As in [`JobTraits`].
    pub job_id: Option<u64>,
    pub groups: Vec<ProcessGroup>,
    pub device: Option<Device>,
    /// Of its recorded work, on the same clock as its calls.
    pub window: Span,
    pub has_wall_time: bool,
    /// The time in which only communication ran.
    pub exposed: i64,
    pub calls: Vec<RankCall>,
    pub purposes: Purposes,
    pub steps: usize,
    /// One step is chosen, of several that were recorded.
    pub is_one_step_of_many: bool,
    /// What turns the trace's times into those of its calls.
    pub to_wall: i64,
}

impl Rank {
    pub fn of(view: &View) -> Self {
        let ledger = &view.ledger;
        let metadata = &view.trace.metadata;
        let main = &ledger.processors[view.main_processor()];
        let window = ledger
            .collectives
            .iter()
            .map(|call| call.span)
            .chain(main.window)
            .reduce(Span::hull)
            .unwrap_or_default();
        let to_wall = metadata
            .wall_time(window.start)
            .map(|wall| wall - window.start);
        let calls = ledger
            .collectives
            .par_iter()
            .with_min_len(1024)
            .map(|call| {
                let processor = call.first_kernel().map_or(main, |event| {
                    &ledger.processors[ledger.work.get(event).processor]
                });
                RankCall {
                    what: Arc::clone(&call.what),
                    span: call.span.shifted(to_wall.unwrap_or(0)),
                    hidden: processor.compute.within(call.span),
                    // Inferred steps are counted from wherever a rank began to record.
                    step: view
                        .links
                        .steps
                        .number_at(call.launched)
                        .filter(|_| view.links.steps.evidence().is_none()),
                    sequence: call.sequence,
                    pace: call.pace,
                }
            });
        Self {
            origin: view.origin.clone(),
            candidate: 0,
            number: metadata.rank,
            world_size: metadata.world_size,
            job_id: metadata
                .recording
                .job
                .as_ref()
                .map(|id| xxh3_64(id.as_bytes())),
            groups: metadata
                .groups
                .iter()
                .filter(|group| group.size < metadata.world_size)
                .cloned()
                .collect(),
            device: ledger.device().cloned(),
            window: window.shifted(to_wall.unwrap_or(0)),
            has_wall_time: to_wall.is_some(),
            exposed: main.window.map_or(0, |all| {
                main.compute_or_communication.within(all) - main.compute.within(all)
            }),
            calls: calls.collect(),
            purposes: view.purposes(),
            steps: main.steps.len().max(1),
            is_one_step_of_many: view.selection.steps.is_some()
                && main.steps.len() == 1
                && view.links.steps.all.len() > 1,
            to_wall: to_wall.unwrap_or(0),
        }
    }

    pub(super) fn traits(&self) -> JobTraits {
        JobTraits {
            id: self.job_id,
            world_size: self.world_size,
            wall_time: self.has_wall_time.then_some(self.window),
        }
    }
}
