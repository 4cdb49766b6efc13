//! NCCL, the libraries made from it, and the ranges that PyTorch puts around each back end's calls.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (
        OfCommunicationLibrary,
        HeadHasLetters(&["nccl", "rccl", "msccl", "oneccl", "nvshmem"]),
    ),
    (NcclKernel, HasLetters(&["nccl", "rccl", "msccl"])),
    (NcclRange, Starts(&["nccl:", "xccl:"])),
    (
        CommunicatorCreation,
        Starts(&["ncclCommInit", "ncclCommSplit"]),
    ),
    (CommunicatorLifetime, Tagged(CommunicatorCreation)),
    (
        CommunicatorLifetime,
        Starts(&["ncclCommDestroy", "ncclCommAbort"]),
    ),
    (GlooRange, Starts(&["gloo:"])),
    (KnownRange, Starts(&["nccl:", "gloo:", "hccl:", "xccl:"])),
    (FrameworkRange, Starts(&["nccl:", "gloo:", "xccl:"])),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevComm*, unsigned long)",
                &[CommunicationKernel, NcclKernel],
                &[],
            ),
            (
                "rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "nccl:all_reduce",
                &[NcclRange, KnownRange, FrameworkRange],
                &[GlooRange],
            ),
            ("gloo:broadcast", &[GlooRange, KnownRange], &[NcclRange]),
        ]);
    }
}
