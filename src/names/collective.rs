//! What each of a collective's many names means, whichever library spells it.

use super::Library;
use super::Pattern::{self, *};
use super::Tag::*;
use super::pattern::head_of;
use super::words::Words;
use crate::vocabulary::vocabulary;

pub(super) const NAMES: Library = &[
    // Transformer Engine's user buffers, FlashInfer's collectives over PCIe, and MoRI's exchange.
    (
        OfCommunicationLibrary,
        HeadHasLetters(&["userbuffers_", "pcie_ipc::", "epdispatch", "epcombine"]),
    ),
    // Inductor names a compute kernel after every operator near it, collectives included.
    (
        CommunicationKernel,
        All(&[Tagged(OfCommunicationLibrary), Not(&Tagged(Generated))]),
    ),
    (
        CommunicationKernel,
        All(&[
            HeadHasWords(OPERATIONS),
            Not(&Tagged(Generated)),
            Not(&Tagged(AttentionKernel)),
            Not(&WITHIN_A_BLOCK),
        ]),
    ),
    (
        BypassOp,
        All(&[
            Tagged(BypassNamespace),
            Test(is_synchronising),
            Not(&Has(&["matmul"])),
        ]),
    ),
    (CommunicationOp, Tagged(BypassOp)),
    (
        ExpertExchangeKernel,
        All(&[
            Tagged(CommunicationKernel),
            HeadHasWords(&["dispatch", "combine"]),
        ]),
    ),
];

/// The words that mark a kernel as a collective, even if it belongs to no known library.
const OPERATIONS: &[&str] = &[
    "allreduce",
    "all reduce",
    "cross device reduce",
    "allgather",
    "all gather",
    "reducescatter",
    "reduce scatter",
    "alltoall",
    "alltoallv",
    "all to all",
    "all 2 all",
    "a 2 a",
];

/// The threads of a block or a warp also reduce among themselves, which is no communication.
const WITHIN_A_BLOCK: Pattern = HeadHasWords(&["block", "warp"]);

fn is_synchronising(name: &str) -> bool {
    CollectiveKind::from_name(name).is_some_and(CollectiveKind::is_synchronising)
}

vocabulary! {
    #[derive(Default)]
    pub(crate) enum CollectiveKind {
        AllReduce = "all_reduce",
        AllGather = "all_gather",
        ReduceScatter = "reduce_scatter",
        AllToAll = "all_to_all",
        Broadcast = "broadcast",
        Reduce = "reduce",
        Gather = "gather",
        Scatter = "scatter",
        Send = "send",
        Recv = "recv",
        /// A batch of sends and receives, in one kernel.
        SendRecv = "send_recv",
        Barrier = "barrier",
        #[default]
        Unknown = "unknown",
    }
}

impl CollectiveKind {
    /// Reads the kind from an operator, annotation or `Collective name`, however it is spelt.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::from_words(name.rsplit(':').next().unwrap_or(name))
    }

    fn from_words(name: &str) -> Option<Self> {
        const SPELLINGS: [(&[&str], CollectiveKind); 12] = [
            (
                &["allreduce", "all reduce", "cross device reduce"],
                CollectiveKind::AllReduce,
            ),
            (
                &["reducescatter", "reduce scatter", "reduce scatterv"],
                CollectiveKind::ReduceScatter,
            ),
            (
                &["allgather", "allgatherv", "all gather", "all gatherv"],
                CollectiveKind::AllGather,
            ),
            (
                &[
                    "alltoall",
                    "alltoallv",
                    "all to all",
                    "all to allv",
                    "all 2 all",
                    "a 2 a",
                ],
                CollectiveKind::AllToAll,
            ),
            (&["broadcast"], CollectiveKind::Broadcast),
            (&["barrier"], CollectiveKind::Barrier),
            // NCCL runs sends, receives and all-to-alls in a kernel of this name.
            (&["sendrecv", "send recv"], CollectiveKind::Unknown),
            (&["reduce"], CollectiveKind::Reduce),
            (&["gather"], CollectiveKind::Gather),
            (&["scatter"], CollectiveKind::Scatter),
            (&["send", "isend"], CollectiveKind::Send),
            (&["recv", "irecv"], CollectiveKind::Recv),
        ];
        let words = Words::of(name);
        SPELLINGS
            .iter()
            .find(|(spellings, _)| spellings.iter().any(|part| words.has(part)))
            .map(|&(_, kind)| kind)
    }

    /// NCCL's kernel names mislead, so only kernels that bypass it are asked.
    pub fn from_bypass_kernel(name: &str) -> Option<Self> {
        if NcclKernel.fits(name) {
            None
        } else if ExpertExchangeKernel.fits(name) {
            Some(Self::AllToAll)
        } else {
            Self::suggested_by_kernel(name)
        }
    }

    /// The kind that a kernel's name suggests. NCCL can run a collective in the kernel of another,
    /// so its names are only a hint.
    pub fn suggested_by_kernel(name: &str) -> Option<Self> {
        let head = head_of(name);
        if head.contains("userbuffers_") {
            return Self::of_user_buffers_kernel(head);
        }
        Self::from_words(head)
    }

    /// Transformer Engine abbreviates the kind, as in `userbuffers_fp16_sum_inplace_gpu_mc_rs_oop`.
    fn of_user_buffers_kernel(head: &str) -> Option<Self> {
        let words = Words::of(head);
        if words.has("rs") {
            Some(Self::ReduceScatter)
        } else if words.has("ag") {
            Some(Self::AllGather)
        } else if words.has("sum") {
            Some(Self::AllReduce)
        } else {
            None
        }
    }

    /// Whether it adds up the ranks' results, or is of no known kind and so may do that.
    pub fn may_be_sum(self) -> bool {
        matches!(self, Self::AllReduce | Self::ReduceScatter | Self::Unknown)
    }

    pub fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv)
    }

    /// Whether it is a send, a receive or a batch of them.
    pub fn is_pairwise(self) -> bool {
        self.is_point_to_point() || self == Self::SendRecv
    }

    /// Whether no rank can finish before the last one has begun.
    pub fn is_synchronising(self) -> bool {
        matches!(
            self,
            Self::AllReduce
                | Self::AllGather
                | Self::ReduceScatter
                | Self::AllToAll
                | Self::Barrier
        )
    }

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    pub fn bus_factor(self, group_size: Option<u64>) -> Option<f64> {
        // The share of the data that belongs to the other ranks.
        let others_share = match group_size {
            Some(size @ 2..) => Some((size - 1) as f64 / size as f64),
            _ => None,
        };
        match self {
            Self::AllReduce => others_share.map(|share| 2.0 * share),
            Self::AllGather
            | Self::ReduceScatter
            | Self::AllToAll
            | Self::Gather
            | Self::Scatter => others_share,
            Self::Barrier | Self::Unknown => None,
            // A group of one sends nothing.
            _ if group_size == Some(1) => None,
            Self::Broadcast | Self::Reduce | Self::Send | Self::Recv | Self::SendRecv => Some(1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CollectiveKind, *};

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "void one_shot_all_reduce_kernel<c10::BFloat16, 16, 8>(void**)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "void userbuffers_fp16_sum_inplace_gpu_mc_rs_oop<8>(int)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "kuserbuffers_pushsend(int*, int*)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "void flashinfer::comm::pcie_ipc::flat_push_kernel<8>(KernelParams)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "EpCombineIntraNodeKernel_bf16",
                &[CommunicationKernel, ExpertExchangeKernel],
                &[],
            ),
            (
                "void small_reduce_kernel<float>(float*)",
                &[],
                &[CommunicationKernel],
            ),
            (
                "void block_all_reduce_sum_f32_kernel<256>(float*)",
                &[],
                &[CommunicationKernel],
            ),
            (
                "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_twoshot_sync<8>(P)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(P)",
                &[CommunicationKernel, ExpertExchangeKernel],
                &[],
            ),
            (
                "void softmax_warp_forward<float, Allreduce<4>>(float*)",
                &[],
                &[CommunicationKernel],
            ),
        ]);
    }

    #[test]
    fn every_spelling_gives_its_kind() {
        let names = [
            "c10d::_reduce_scatter_base_",
            "nccl:all_to_all",
            "allreduce",
            "c10d::recv_",
            "wait",
        ];
        let kinds = [
            Some(CollectiveKind::ReduceScatter),
            Some(CollectiveKind::AllToAll),
            Some(CollectiveKind::AllReduce),
            Some(CollectiveKind::Recv),
            None,
        ];
        assert_eq!(names.map(CollectiveKind::from_name), kinds);
        assert_eq!(
            CollectiveKind::from_bypass_kernel("ncclKernel_AllReduce_RING_LL_Sum_float"),
            None
        );
    }
}
