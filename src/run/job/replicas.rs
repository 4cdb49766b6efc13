//! How many batches a job works on at once, which turns a rank's tokens per second into the job's.
//!
//! Data-parallel ranks each have a batch of their own, so their tokens add up. The ranks of a
//! tensor-parallel group or of a pipeline all work on one batch, and together they are one replica.
//! For example, 16 ranks in tensor-parallel groups of 4 are 4 replicas. If each rank sees 1,000
//! tokens a second, the job does 4,000.

use crate::names::{Purpose, Tag};
use crate::run::View;

/// One of the rank's process groups.
struct Group {
    purpose: Purpose,
    size: Option<u64>,
}

impl View {
    /// The number of replicas in the rank's job. It is `None` if ranks share batches, but the trace
    /// does not tell how many share each.
    pub fn replicas(&self) -> Option<u64> {
        if self.iterations.engine.is_some() {
            return self.replicas_of_engine();
        }
        replicas_of(&self.known_groups(), self.trace.metadata.world_size?)
    }

    /// A serving engine's process groups are not recorded. Its ranks are taken to run one batch
    /// together, unless its layers show that each rank attends to requests of its own.
    fn replicas_of_engine(&self) -> Option<u64> {
        let (Some(world_size @ 2..), Some(processor)) =
            (self.trace.metadata.world_size, self.busiest())
        else {
            return Some(1);
        };
        let passes = self.pass_finder().passes(processor, |_| true);
        let with_own_requests = passes
            .iter()
            .filter(|pass| pass.has_data_parallel_attention());
        if 2 * with_own_requests.count() > passes.len() {
            Some(world_size)
        } else {
            Some(1)
        }
    }

    /// The groups whose purpose is known, from the metadata and from the collectives. A group can
    /// appear many times.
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
        let uses_ddp = Tag::ReplicatedForward.occurs_in(&self.trace);
        for call in self.collectives() {
            let Some(&(purpose, _)) = purposes.get(&call.description.group_name) else {
                continue;
            };
            let size = if call.description.group_size_assumed {
                None
            } else {
                call.description.group_size
            };
            // Under DDP, an all-reduce over all ranks in the forward pass looks like tensor
            // parallelism, but only adds up a loss or a statistic.
            let may_span_job = size.is_none() || size == self.trace.metadata.world_size;
            let is_statistic = uses_ddp && purpose == Purpose::Tensor && may_span_job;
            if !is_statistic {
                groups.push(Group { purpose, size });
            }
        }
        groups
    }
}

/// The number of replicas among `world_size` ranks, or `None` if the groups' sizes do not tell it.
fn replicas_of(groups: &[Group], world_size: u64) -> Option<u64> {
    if !has_purpose(groups, Purpose::Pipeline) {
        if !has_purpose(groups, Purpose::Tensor) {
            return Some(world_size);
        }
        if let Some(size) = largest_size(groups, Purpose::Tensor) {
            return world_size.is_multiple_of(size).then_some(world_size / size);
        }
    }
    // The size of a replica is not known: a pipeline's stage, for one, sends only to its
    // neighbours. The data-parallel groups count the replicas instead.
    let replicated = degree_of(groups, Purpose::Data)?;
    let sharded = degree_of(groups, Purpose::Sharded)?;
    let replicas = replicated.checked_mul(sharded)?;
    // Here ranks do share batches, so there must be fewer replicas than ranks.
    let is_plausible = replicas < world_size && world_size.is_multiple_of(replicas);
    is_plausible.then_some(replicas)
}

fn has_purpose(groups: &[Group], purpose: Purpose) -> bool {
    groups.iter().any(|group| group.purpose == purpose)
}

/// The degree of one kind of parallelism: 1 if no group has the purpose, and `None` if some group
/// has it but no size is known.
fn degree_of(groups: &[Group], purpose: Purpose) -> Option<u64> {
    if has_purpose(groups, purpose) {
        largest_size(groups, purpose)
    } else {
        Some(1)
    }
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
