//! Advice for a program that does not use PyTorch, in the terms of CUDA itself.
//!
//! The rules look at kernels and API calls, which every program has, but their advice names PyTorch's
//! options. So it is replaced here, and a rule whose change exists only in PyTorch is left out.

use super::change::Change;
use super::rules::FindingKind;

/// The `change` that a rule of this `kind` recommends, for another program.
pub(super) fn translate(kind: FindingKind, change: Change) -> Option<Change> {
    use FindingKind::*;

    let (title, advice) = match kind {
        // These name no option of PyTorch's.
        ColdStart | LargestWork | GpuStall => return Some(change),
        HostWork => (
            "Shorten that CPU work",
            "Speed that work up, or let the GPU work meanwhile. NVTX ranges around your own code name its parts.",
        ),
        Allocation | PinnedAllocation => (
            "Allocate once",
            "Allocate the buffers before the loop, or use cudaMallocAsync, which keeps a pool.",
        ),
        Synchronisation => (
            "Wait later",
            "The CPU waits for the GPU, and then the GPU for the CPU. Launch the next work before you wait, and \
             copy with cudaMemcpyAsync from pinned memory.",
        ),
        LaunchOverhead | KernelGaps => (
            "Use CUDA graphs",
            "Capture the repeated launches with cudaStreamBeginCapture, and replay them with cudaGraphLaunch.",
        ),
        LaunchBlocking => (
            "Let launches return",
            "Each launch waits for its kernel. Unset CUDA_LAUNCH_BLOCKING.",
        ),
        SmallKernels | Fusion => (
            "Merge the kernels",
            "Do this work in fewer, larger kernels, so that the data is read and written less often.",
        ),
        StreamWait => (
            "Find what the stream waits for",
            "Queued work waits only for another stream's event or another process. Check both.",
        ),
        Transfer => (
            "Overlap the copies",
            "Copy from pinned memory with cudaMemcpyAsync on another stream, or keep the data on the GPU.",
        ),
        ExposedCommunication => (
            "Overlap the collectives",
            "Launch the collectives on another stream, beside work that does not need their results.",
        ),
        UnevenWork => (
            "Even out the ranks' work",
            "Give each rank the same amount of work between two collectives.",
        ),
        _ => return None,
    };
    // What PyTorch's own options gain says nothing about a change by hand.
    Some(Change {
        effects: change.effects,
        ..Change::uncertain(title, advice)
    })
}
