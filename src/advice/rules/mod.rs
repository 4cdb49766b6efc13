//! The registry of rules. Each kind of finding has one file here, named after it, and one line in
//! the list below.

mod alignment;
mod allocation;
mod anomaly_detection;
mod attention_fallback;
mod below_roof;
mod buffer_broadcast;
mod cold_start;
mod compile_wrappers;
mod contention;
mod convolution_fallback;
mod cpu_optimizer;
mod cpu_work;
mod cudnn_tuning;
mod data_loading;
mod data_parallel;
mod dense_embedding;
mod deterministic_fill;
mod exposed_all_gather;
mod exposed_communication;
mod fixed_work;
mod fusion;
mod garbage_collection;
mod gpu_stall;
mod graph_launch;
mod host_work;
mod index_backward;
mod kernel_gaps;
mod largest_work;
mod launch_blocking;
mod launch_overhead;
mod layout;
mod logits;
mod no_kv_cache;
mod other_thread;
mod pinned_allocation;
mod precision;
mod profiler_overhead;
mod recompilation;
mod recomputation;
mod repeated_reduction;
mod sampling;
mod small_batch;
mod small_kernels;
mod staging_copies;
mod stream_wait;
mod synchronisation;
mod tensor_from_list;
mod transfer;
mod uneven_work;
mod unfused_attention;
mod unused_parameters;
mod worker_restart;
mod zero_grad;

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
    PinnedAllocation = "pinned_allocation" => pinned_allocation::RULE,
    OtherThread = "other_thread" => other_thread::RULE,
    CpuOptimizer = "cpu_optimizer" => cpu_optimizer::RULE,
    CpuWork = "cpu_work" => cpu_work::RULE,
    GraphLaunch = "graph_launch" => graph_launch::RULE,
    DataParallel = "data_parallel" => data_parallel::RULE,
    UnusedParameters = "unused_parameters" => unused_parameters::RULE,
    WorkerRestart = "worker_restart" => worker_restart::RULE,
    TensorFromList = "tensor_from_list" => tensor_from_list::RULE,
    Synchronisation = "synchronisation" => synchronisation::RULE,
    HostWork = "host_work" => host_work::RULE,
    // These two explain the short gaps before launches, which are otherwise the next rule's.
    LaunchBlocking = "launch_blocking" => launch_blocking::RULE,
    CompileWrappers = "compile_wrappers" => compile_wrappers::RULE,
    LaunchOverhead = "launch_overhead" => launch_overhead::RULE,
    KernelGaps = "kernel_gaps" => kernel_gaps::RULE,
    StreamWait = "stream_wait" => stream_wait::RULE,
    GpuStall = "gpu_stall" => gpu_stall::RULE,

    // Rules that claim calls. The first to claim a call has it, so specific rules come first.
    AnomalyDetection = "anomaly_detection" => anomaly_detection::RULE,
    CudnnTuning = "cudnn_tuning" => cudnn_tuning::RULE,
    ConvolutionFallback = "convolution_fallback" => convolution_fallback::RULE,
    ZeroGrad = "zero_grad" => zero_grad::RULE,
    NoKvCache = "no_kv_cache" => no_kv_cache::RULE,
    AttentionFallback = "attention_fallback" => attention_fallback::RULE,
    IndexBackward = "index_backward" => index_backward::RULE,
    DeterministicFill = "deterministic_fill" => deterministic_fill::RULE,
    DenseEmbedding = "dense_embedding" => dense_embedding::RULE,
    Sampling = "sampling" => sampling::RULE,
    StagingCopies = "staging_copies" => staging_copies::RULE,
    FixedWork = "fixed_work" => fixed_work::RULE,
    SmallKernels = "small_kernels" => small_kernels::RULE,
    UnfusedAttention = "unfused_attention" => unfused_attention::RULE,
    Logits = "logits" => logits::RULE,
    Fusion = "fusion" => fusion::RULE,
    Precision = "precision" => precision::RULE,
    Recomputation = "recomputation" => recomputation::RULE,
    Contention = "contention" => contention::RULE,

    // The calls that are left.
    Alignment = "alignment" => alignment::RULE,
    BelowRoof = "below_roof" => below_roof::RULE,
    Layout = "layout" => layout::RULE,

    // Communication and copies with no compute beside them.
    UnevenWork = "uneven_work" => uneven_work::RULE,
    RepeatedReduction = "repeated_reduction" => repeated_reduction::RULE,
    BufferBroadcast = "buffer_broadcast" => buffer_broadcast::RULE,
    ExposedAllGather = "exposed_all_gather" => exposed_all_gather::RULE,
    ExposedCommunication = "exposed_communication" => exposed_communication::RULE,
    Transfer = "transfer" => transfer::RULE,

    // Advice that shortens no step.
    LargestWork = "largest_work" => largest_work::RULE,
    SmallBatch = "small_batch" => small_batch::RULE,
}
