//! PyTorch's process groups, functional collectives and symmetric memory.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (CollectiveRecord, Is(&["record_param_comms"])),
    (ProcessGroupCall, Starts(&["c10d::"])),
    (PointToPointCall, Is(&["c10d::send", "c10d::recv_"])),
    (UnevenAllToAll, Is(&["c10d::alltoall_base_"])),
    (CommunicationOp, Tagged(CollectiveRecord)),
    (CommunicationOp, Starts(&["c10d::", "_c10d_functional::"])),
    (
        ShardingRange,
        Starts(&["FSDP::", "FullyShardedDataParallel._"]),
    ),
    (
        GradientReducer,
        Starts(&["torch.distributed.ddp.reducer::copy_bucket_to_grad"]),
    ),
    (BufferPacking, Ends(&["flatten_dense_tensors"])),
    (BufferCopy, Is(&["aten::copy_", "record_param_comms"])),
    (UnusedSearch, Ends(&["reducer::search_unused_parameters"])),
    (DataParallelForward, Is(&["DataParallel.forward"])),
    (ReplicatedForward, Is(&["DistributedDataParallel.forward"])),
    (FrameworkRange, Tagged(ShardingRange)),
    (BypassNamespace, Starts(&["symm_mem::"])),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "record_param_comms",
                &[CollectiveRecord, CommunicationOp],
                &[ProcessGroupCall],
            ),
            (
                "c10d::recv_",
                &[ProcessGroupCall, PointToPointCall, CommunicationOp],
                &[],
            ),
            (
                "_c10d_functional::wait_tensor",
                &[CommunicationOp],
                &[ProcessGroupCall],
            ),
            (
                "torch.distributed.ddp.reducer::copy_bucket_to_grad",
                &[GradientReducer],
                &[ReplicatedForward],
            ),
            (
                "DistributedDataParallel.forward",
                &[ReplicatedForward],
                &[ShardingRange],
            ),
            (
                "symm_mem::two_shot_all_reduce_",
                &[BypassOp, CommunicationOp],
                &[],
            ),
            ("symm_mem::fused_all_gather_matmul", &[], &[BypassOp]),
        ]);
    }
}
