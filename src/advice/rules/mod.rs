//! The registry of rules. Each kind of finding has one file here, named after it, and one line in
//! the list below.

mod alignment;
mod allocation;
mod below_roof;
mod buffer_broadcast;
mod cold_start;
mod data_loading;
mod exposed_all_gather;
mod exposed_communication;
mod fixed_work;
mod fusion;
mod garbage_collection;
mod gpu_stall;
mod host_work;
mod kernel_gaps;
mod launch_overhead;
mod layout;
mod logits;
mod precision;
mod profiler_overhead;
mod recompilation;
mod repeated_reduction;
mod sampling;
mod small_batch;
mod small_kernels;
mod staging_copies;
mod stream_wait;
mod synchronisation;
mod transfer;
mod unfused_attention;

use super::rule::Rule;
use crate::vocabulary::vocabulary;

/// Defines [`FindingKind`] from lines of the form `Variant = "name in results" => its rule`.
macro_rules! registry {
    ($($variant:ident = $name:literal => $rule:path,)+) => {
        vocabulary! {
            /// The kinds of finding, in the order in which their rules run.
            pub(crate) enum FindingKind {
                $($variant = $name,)+
            }
        }

        impl FindingKind {
            pub(super) fn rule(self) -> &'static Rule {
                match self {
                    $(Self::$variant => &$rule,)+
                }
            }
        }

        $(const _: () = assert!($rule.manual.is_complete(), "a part of the manual is empty");)+
    };
}

registry! {
    // Idle time. The evidence gives each part of a gap one cause.
    ColdStart = "cold_start" => cold_start::RULE,
    Recompilation = "recompilation" => recompilation::RULE,
    ProfilerOverhead = "profiler_overhead" => profiler_overhead::RULE,
    GarbageCollection = "garbage_collection" => garbage_collection::RULE,
    DataLoading = "data_loading" => data_loading::RULE,
    Allocation = "allocation" => allocation::RULE,
    Synchronisation = "synchronisation" => synchronisation::RULE,
    HostWork = "host_work" => host_work::RULE,
    LaunchOverhead = "launch_overhead" => launch_overhead::RULE,
    KernelGaps = "kernel_gaps" => kernel_gaps::RULE,
    StreamWait = "stream_wait" => stream_wait::RULE,
    GpuStall = "gpu_stall" => gpu_stall::RULE,

    // Rules that claim calls. The first to claim a call has it, so specific rules come first.
    Sampling = "sampling" => sampling::RULE,
    StagingCopies = "staging_copies" => staging_copies::RULE,
    FixedWork = "fixed_work" => fixed_work::RULE,
    SmallKernels = "small_kernels" => small_kernels::RULE,
    UnfusedAttention = "unfused_attention" => unfused_attention::RULE,
    Logits = "logits" => logits::RULE,
    Fusion = "fusion" => fusion::RULE,
    Precision = "precision" => precision::RULE,

    // The calls that are left.
    Alignment = "alignment" => alignment::RULE,
    BelowRoof = "below_roof" => below_roof::RULE,
    Layout = "layout" => layout::RULE,

    // Communication and copies with no compute beside them.
    RepeatedReduction = "repeated_reduction" => repeated_reduction::RULE,
    BufferBroadcast = "buffer_broadcast" => buffer_broadcast::RULE,
    ExposedAllGather = "exposed_all_gather" => exposed_all_gather::RULE,
    ExposedCommunication = "exposed_communication" => exposed_communication::RULE,
    Transfer = "transfer" => transfer::RULE,

    // Advice that shortens no step.
    SmallBatch = "small_batch" => small_batch::RULE,
}
