//! The things that a run can wait for. The critical path decides among them, in `Causes::limit`.

use crate::vocabulary::vocabulary;

vocabulary! {
    /// What the critical path holds most of.
    pub(crate) enum Limit {
        /// Kernels, and the gaps between kernels that are already queued.
        Gpu = "gpu",
        /// The CPU's work. In a trace without a GPU, this includes the computing.
        Host = "host",
        /// Waiting for the data loader.
        DataLoading = "data_loading",
        /// Collectives, with their waiting for other ranks.
        Communication = "communication",
        /// Copies between host and device, or between devices.
        Transfer = "transfer",
        /// A cold start: loading, compiling, and a process group's first collectives.
        WarmUp = "warm_up",
        /// Long gaps in which work is queued and the GPU runs none, as when it is shared.
        GpuStall = "gpu_stall",
    }
}
