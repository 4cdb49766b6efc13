//! Which kernels are communication, and what each of a collective's many names means.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CollectiveKind {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    Send,
    Recv,
    Barrier,
    #[default]
    Unknown,
}

impl CollectiveKind {
    /// From an operator, annotation or `Collective name`, however it is spelt.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let letters = letters(name.rsplit(':').next().unwrap_or(name));
        let spellings = [
            ("allreduce", Self::AllReduce),
            ("crossdevicereduce", Self::AllReduce),
            ("reducescatter", Self::ReduceScatter),
            ("allgather", Self::AllGather),
            ("alltoall", Self::AllToAll),
            ("all2all", Self::AllToAll),
            ("broadcast", Self::Broadcast),
            ("barrier", Self::Barrier),
            ("sendrecv", Self::Unknown),
            ("reduce", Self::Reduce),
            ("gather", Self::Gather),
            ("scatter", Self::Scatter),
            ("send", Self::Send),
            ("recv", Self::Recv),
        ];
        spellings.iter().find(|(part, _)| letters.contains(part)).map(|&(_, kind)| kind)
    }

    /// NCCL's kernel names mislead, so only kernels that bypass it are asked.
    pub(super) fn from_bypass_kernel(name: &str) -> Option<Self> {
        let letters = letters(name);
        match () {
            () if letters.contains("ccl") => None,
            () if letters.contains("deepep") && (letters.contains("dispatch") || letters.contains("combine")) => {
                Some(Self::AllToAll)
            }
            () => Self::from_name(&letters),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all_reduce",
            Self::AllGather => "all_gather",
            Self::ReduceScatter => "reduce_scatter",
            Self::AllToAll => "all_to_all",
            Self::Broadcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Send => "send",
            Self::Recv => "recv",
            Self::Barrier => "barrier",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv)
    }

    /// No rank can finish before the last one has begun.
    pub fn is_synchronising(self) -> bool {
        matches!(self, Self::AllReduce | Self::AllGather | Self::ReduceScatter | Self::AllToAll | Self::Barrier)
    }

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    pub fn bus_factor(self, group_size: Option<u64>) -> Option<f64> {
        let others = || group_size.filter(|&size| size > 1).map(|size| (size - 1) as f64 / size as f64);
        match self {
            Self::AllReduce => others().map(|share| 2.0 * share),
            Self::AllGather | Self::ReduceScatter | Self::AllToAll | Self::Gather | Self::Scatter => others(),
            Self::Broadcast | Self::Reduce | Self::Send | Self::Recv => (group_size != Some(1)).then_some(1.0),
            Self::Barrier | Self::Unknown => None,
        }
    }
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

pub(super) fn is_communication_kernel(name: &str) -> bool {
    const LIBRARIES: [&str; 6] = ["nccl", "rccl", "msccl", "nvshmem", "deep_ep", "quickreduce"];
    const OPERATIONS: [&str; 8] = [
        "allreduce",
        "all_reduce",
        "cross_device_reduce",
        "all_gather",
        "allgather",
        "reduce_scatter",
        "alltoall",
        "all_to_all",
    ];
    let name = name.to_ascii_lowercase();
    // Inductor names a compute kernel after every operator near it, collectives included.
    let is_generated = name.starts_with("triton_");
    // Template arguments name helpers, such as a warp's own all-reduce.
    let own_name = name.split('<').next().unwrap_or("");
    let is_attention = name.contains("flash") || name.contains("fmha");
    !is_generated
        && (LIBRARIES.iter().any(|part| name.contains(part))
            || (!is_attention && OPERATIONS.iter().any(|part| own_name.contains(part))))
}

/// Operators that run a collective without NCCL, and do nothing else.
pub(super) fn is_bypass_op(name: &str) -> bool {
    let in_namespace =
        ["symm_mem::", "_C_custom_ar::", "sgl_kernel::", "aiter::"].iter().any(|prefix| name.starts_with(prefix));
    let moves_data = matches!(CollectiveKind::from_name(name), Some(kind) if kind.is_synchronising());
    in_namespace && moves_data && !name.contains("matmul")
}

pub(crate) fn is_communication_op(name: &str) -> bool {
    name == "record_param_comms"
        || name.starts_with("c10d::")
        || name.starts_with("_c10d_functional::")
        || is_bypass_op(name)
}
