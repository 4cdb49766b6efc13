//! How many batches a job works on at once, which turns a rank's tokens per second into the job's.
//!
//! Data-parallel ranks each have a batch of their own, so their tokens add up. The ranks of a tensor-parallel group or
//! of a pipeline all work on one batch, and together they are one replica. For example, 16 ranks in tensor-parallel
//! groups of 4 are 4 replicas. If each rank sees 1,000 tokens a second, the job does 4,000.

use crate::names::{Purpose, Tag};
use crate::run::View;

/// One of the rank's process groups.
struct Group {
    purpose: Purpose,
    size: Option<u64>,
}

impl View {
    /// `None` if ranks share batches, but the trace does not tell how many share each.
    pub fn replicas(&self) -> Option<u64> {
        // An engine's collectives are often hidden in graphs. Its ranks are taken to run one model together.
        if self.iterations.engine.is_some() {
            return Some(1);
        }
        replicas_of(&self.known_groups(), self.trace.metadata.world_size?)
    }

    fn known_groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        for listed in &self.trace.metadata.groups {
            if let Some(purpose) = Purpose::described_as(&listed.description) {
                groups.push(Group {
                    purpose,
                    size: listed.size,
                });
            }
        }
        let purposes = self.purposes();
        let uses_ddp = Tag::ReplicatedForward.among(&self.trace).contains(&true);
        for call in &self.ledger.collectives {
            let Some(&(purpose, _)) = purposes.get(&call.what.group_name) else {
                continue;
            };
            let size = if call.what.group_size_assumed {
                None
            } else {
                call.what.group_size
            };
            // Under DDP, an all-reduce over all ranks in the forward pass sums a loss or a statistic.
            let may_span_job = size.is_none() || size == self.trace.metadata.world_size;
            if !(uses_ddp && purpose == Purpose::Tensor && may_span_job) {
                groups.push(Group { purpose, size });
            }
        }
        groups
    }
}

fn replicas_of(groups: &[Group], world_size: u64) -> Option<u64> {
    let has = |purpose: Purpose| groups.iter().any(|group| group.purpose == purpose);
    if !has(Purpose::Pipeline) {
        if !has(Purpose::Tensor) {
            return Some(world_size);
        }
        if let Some(size) = largest_size(groups, Purpose::Tensor) {
            return world_size.is_multiple_of(size).then_some(world_size / size);
        }
    }
    // A stage sends only to its neighbours, so the length of a pipeline is not known. The data-parallel groups tell.
    let replicated = if has(Purpose::Data) {
        largest_size(groups, Purpose::Data)?
    } else {
        1
    };
    let sharded = if has(Purpose::Sharded) {
        largest_size(groups, Purpose::Sharded)?
    } else {
        1
    };
    let replicas = replicated.checked_mul(sharded)?;
    (replicas < world_size && world_size.is_multiple_of(replicas)).then_some(replicas)
}

fn largest_size(groups: &[Group], purpose: Purpose) -> Option<u64> {
    let sizes = groups
        .iter()
        .filter(|group| group.purpose == purpose)
        .filter_map(|group| group.size);
    sizes.filter(|&size| size > 0).max()
}

#[cfg(test)]
mod tests {
    use super::Purpose::*;
    use super::*;

    fn of_sixteen(groups: &[(Purpose, Option<u64>)]) -> Option<u64> {
        let groups: Vec<Group> = groups
            .iter()
            .map(|&(purpose, size)| Group { purpose, size })
            .collect();
        replicas_of(&groups, 16)
    }

    #[test]
    fn ranks_that_share_no_batch_are_all_replicas() {
        assert_eq!(of_sixteen(&[]), Some(16));
        assert_eq!(
            of_sixteen(&[(Sharded, Some(4)), (Data, Some(4)), (Expert, Some(8))]),
            Some(16)
        );
    }

    #[test]
    fn a_tensor_parallel_group_is_one_replica() {
        assert_eq!(of_sixteen(&[(Tensor, Some(4)), (Data, None)]), Some(4));
        assert_eq!(of_sixteen(&[(Tensor, None)]), Some(1));
    }

    #[test]
    fn a_pipeline_is_one_replica() {
        assert_eq!(of_sixteen(&[(Pipeline, Some(2))]), Some(1));
        assert_eq!(
            of_sixteen(&[(Pipeline, Some(2)), (Tensor, Some(2)), (Data, Some(2))]),
            Some(2)
        );
    }

    #[test]
    fn groups_of_unknown_size_leave_it_open() {
        assert_eq!(of_sixteen(&[(Pipeline, None), (Data, None)]), None);
        assert_eq!(of_sixteen(&[(Tensor, Some(3))]), None);
    }
}
