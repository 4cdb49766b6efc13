//! What each of a rank's process groups is for: by its description, or else by its collectives and their phases.

use crate::link::Collective;
use crate::names::{CollectiveKind, Purpose, Role, Tag};
use crate::run::{Phase, View};
use crate::trace::{FastIndexMap, Span};
use std::sync::Arc;

/// Smaller messages carry losses, norms and flags.
const LEAST_BYTES: u64 = 1024;

/// For each group by its name: its purpose, and whether that is inferred.
pub(crate) type Purposes = FastIndexMap<Option<Arc<str>>, (Purpose, bool)>;

impl View {
    pub fn purposes(&self) -> Purposes {
        let sharding = self.trace.time_in(&Tag::ShardingRange.among(&self.trace));
        let mut groups: FastIndexMap<&Option<Arc<str>>, Vec<&Collective>> = FastIndexMap::default();
        self.ledger
            .collectives
            .iter()
            .for_each(|call| groups.entry(&call.what.group_name).or_default().push(call));
        let purpose = |(name, mut calls): (&Option<Arc<str>>, Vec<&Collective>)| {
            let listed = self.trace.metadata.group(name.as_deref());
            let described = listed.and_then(|group| Purpose::described_as(&group.description));
            calls.retain(|call| call.what.bytes().is_none_or(|bytes| bytes >= LEAST_BYTES));
            let is_sharded = calls.iter().any(|call| sharding.has(call.launched));
            let inferred = if is_sharded {
                Some(Purpose::Sharded)
            } else {
                self.shown_by(&calls)
            };
            // A data-parallel group also serves sharded parameters.
            let purpose = match (described, inferred) {
                (None, _) | (Some(Purpose::Data), Some(Purpose::Sharded)) => (inferred?, true),
                (Some(described), _) => (described, false),
            };
            Some((name.clone(), purpose))
        };
        groups.into_iter().filter_map(purpose).collect()
    }

    fn shown_by(&self, calls: &[&Collective]) -> Option<Purpose> {
        let count = |kinds: &[CollectiveKind], stages: &[Phase]| {
            calls
                .iter()
                .filter(|call| {
                    kinds.contains(&call.what.kind)
                        && stages.contains(&self.phases.at(call.launched))
                })
                .count()
        };
        let steps = self.ledger.processors[self.main_processor()]
            .steps
            .len()
            .max(1);
        let sums = [CollectiveKind::AllReduce, CollectiveKind::ReduceScatter];
        let later = [Phase::Backward, Phase::Optimizer];
        let passes = self.phases.backward.iter().count();
        // Gradients that are summed between the backward pass and the optimizer's step are in neither.
        let is_in_pass = |call: &&&Collective| passes == 0 || self.computes_forward_after(call);
        let forward_sums = calls.iter().filter(|call| {
            sums.contains(&call.what.kind) && self.phases.at(call.launched) == Phase::Forward
        });
        [
            (
                count(
                    &[
                        CollectiveKind::Send,
                        CollectiveKind::Recv,
                        CollectiveKind::SendRecv,
                    ],
                    &Phase::ALL,
                ) * 2
                    > calls.len(),
                Purpose::Pipeline,
            ),
            (
                count(&[CollectiveKind::AllToAll], &Phase::ALL) * 2 > calls.len()
                    && self.has_experts(),
                Purpose::Expert,
            ),
            (
                forward_sums.clone().filter(is_in_pass).count() >= steps.max(passes),
                Purpose::Tensor,
            ),
            (
                passes > 0
                    && count(&[CollectiveKind::ReduceScatter], &Phase::ALL) > 0
                    && count(&[CollectiveKind::AllGather], &Phase::ALL) > 0,
                Purpose::Sharded,
            ),
            (
                passes > 0 && count(&sums, &later) + forward_sums.count() >= steps,
                Purpose::Data,
            ),
        ]
        .into_iter()
        .find_map(|(holds, purpose)| holds.then_some(purpose))
    }

    /// Whether a backward pass, and no optimizer's step, comes next.
    fn computes_forward_after(&self, call: &Collective) -> bool {
        let rest = Span {
            start: call.launched,
            end: i64::MAX / 2,
        };
        let [backward, optimizer] =
            [&self.phases.backward, &self.phases.optimizer].map(|it| it.parts_in(rest).next());
        backward.is_some_and(|backward| {
            optimizer.is_none_or(|optimizer| backward.start < optimizer.start)
        })
    }

    /// An all-to-all also moves embeddings, and sequences between heads.
    fn has_experts(&self) -> bool {
        let role = |call| self.ledger.kernel_facts(&call).and_then(|facts| facts.role);
        self.ledger
            .calls
            .any(|call| matches!(role(call), Some(Role::Experts | Role::Routing)))
    }
}
