//! CUDA's runtime and driver calls, and its copies. HIP mirrors most of these names.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (Launch, Has(&["Launch"])),
    (KernelLaunch, All(&[Tagged(Launch), Has(&["Kernel"])])),
    (WorkCall, Has(&["Launch", "Memcpy", "Memset"])),
    (GraphLaunch, Has(&["GraphLaunch"])),
    (CaptureBegin, Has(&["BeginCapture"])),
    (CaptureEnd, Has(&["EndCapture", "GraphInstantiate"])),
    (SyncCall, CallEnds(&["Synchronize"])),
    (
        DeviceSync,
        CallEnds(&["DeviceSynchronize", "CtxSynchronize"]),
    ),
    (MemoryRelease, Has(&["Free", "MemUnmap"])),
    (EventSync, CallEnds(&["EventSynchronize"])),
    (
        PinnedAllocation,
        Has(&[
            "HostAlloc",
            "MallocHost",
            "FreeHost",
            "HostMalloc",
            "HostFree",
        ]),
    ),
    (Upload, HasLetters(&["htod", "htoa"])),
    (QueryCall, CallEnds(&["EventQuery", "StreamQuery"])),
    (StreamWaitCall, CallEnds(&["StreamWaitEvent"])),
    (EventRecord, Has(&["EventRecord"])),
    (SyncCall, Tagged(BlockingCopy)),
    (
        BlockingCopy,
        CallEnds(&[
            "Memcpy",
            "Memcpy2D",
            "MemcpyDtoH",
            "MemcpyHtoD",
            "MemcpyWithStream",
        ]),
    ),
    (DriverAllocation, Has(&["Malloc", "Free", "HostAlloc"])),
    // With expandable segments, the allocator maps memory itself.
    (
        DriverAllocation,
        Has(&[
            "MemAlloc",
            "MemCreate",
            "MemMap",
            "MemUnmap",
            "MemRelease",
            "MemSetAccess",
            "MemAddressReserve",
        ]),
    ),
    // `cudaFreeAsync` is queued on a stream, and does not wait for the GPU as `cudaFree` does.
    (DriverRelease, All(&[Has(&["Free"]), Not(&Has(&["Async"]))])),
    (
        SetUpCall,
        Has(&[
            "Create",
            "Init",
            "DeviceGet",
            "GetDevice",
            "GetSymbol",
            "GetFunction",
            "FuncGet",
            "FuncSet",
        ]),
    ),
    (
        SetUpCall,
        Has(&["Occupancy", "SetDevice", "CtxRetain", "GetDriverEntryPoint"]),
    ),
    (OpaqueGraph, Starts(&["CUDA graph "])),
    (ProcessStart, Is(&["cuInit", "cuModuleGetLoadingMode"])),
    (LoadingOverhead, HasLetters(&["loading", "compil", "jit"])),
    (BackPressure, HasLetters(&["command buffer full"])),
    (CodeLoading, Has(&["ModuleLoad", "LibraryLoad"])),
    (
        Transfer,
        HasLetters(&["htod", "dtoh", "htoh", "ptop", "htoa", "atoh"]),
    ),
    (PageableCopy, Has(&["Pageable"])),
];

/// Nsight Systems names the version of each call, as in `cudaLaunchKernel_v7000`.
#[cfg(feature = "nsight")]
pub(crate) fn without_api_version(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((call, version)) if version.parse::<u32>().is_ok() => call,
        _ => name,
    }
}

/// For back ends that name every copy alike, and give its direction and kinds of memory as
/// arguments.
pub(crate) fn directed_copy(
    name: &str,
    direction: &str,
    memories: [Option<&str>; 2],
) -> Option<String> {
    let is_pageable = memories
        .iter()
        .flatten()
        .any(|kind| kind.eq_ignore_ascii_case("pageable"));
    (name == "Memcpy").then(|| {
        format!(
            "Memcpy {direction}{}",
            if is_pageable { " (Pageable)" } else { "" }
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "cudaLaunchKernelExC",
                &[Launch, KernelLaunch],
                &[GraphLaunch],
            ),
            ("cuLaunchKernel", &[KernelLaunch], &[SyncCall]),
            ("cudaGraphLaunch", &[Launch, GraphLaunch], &[KernelLaunch]),
            ("cudaStreamBeginCapture", &[CaptureBegin], &[CaptureEnd]),
            (
                "cudaGraphInstantiateWithFlags",
                &[CaptureEnd],
                &[CaptureBegin],
            ),
            ("cudaStreamSynchronize", &[SyncCall], &[Launch]),
            ("cudaStreamSynchronize_ptsz", &[SyncCall], &[]),
            ("cuMemcpyDtoH_v2", &[SyncCall, BlockingCopy], &[]),
            ("hipDeviceSynchronize", &[SyncCall, DeviceSync], &[]),
            ("cudaStreamWaitEvent", &[StreamWaitCall], &[SyncCall]),
            ("cudaMemcpyAsync", &[], &[SyncCall]),
            ("cudaHostAlloc", &[DriverAllocation], &[CodeLoading]),
            ("cudaDeviceGetStreamPriorityRange", &[SetUpCall], &[]),
            ("cudaFree", &[DriverAllocation, DriverRelease], &[SetUpCall]),
            ("cudaFreeAsync", &[], &[DriverRelease]),
            ("cuMemFreeAsync_ptsz", &[], &[DriverRelease]),
            ("Lazy Function Loading", &[LoadingOverhead], &[]),
            (
                "Activity Buffer Request",
                &[],
                &[LoadingOverhead, BackPressure],
            ),
            ("cuModuleLoadData", &[CodeLoading], &[DriverAllocation]),
            (
                "Memcpy HtoD (Pageable -> Device)",
                &[Transfer, PageableCopy],
                &[],
            ),
            ("Memcpy DtoD (Device -> Device)", &[], &[Transfer]),
        ]);
    }
}
