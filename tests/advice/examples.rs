//! One small synthetic trace for each rule, in which that rule finds something. None of them was
//! recorded on a real GPU. Times are in microseconds, and a span is a start and a duration.

use crate::common::small_traces::*;
use crate::common::*;
use crate::examples_of_causes as causes;
use serde_json::{Value, json};

type Example = (&'static str, fn() -> Synthetic);

/// Each kind of finding, with its trace.
pub const EXAMPLES: &[Example] = &[
    ("alignment", alignment),
    ("allocation", allocation),
    ("below_roof", below_roof),
    ("buffer_broadcast", buffer_broadcast),
    ("cold_start", cold_start),
    ("data_loading", data_loading),
    ("exposed_all_gather", exposed_all_gather),
    ("exposed_communication", exposed_communication),
    ("fixed_work", fixed_work),
    ("fusion", fusion),
    ("host_work", host_work),
    ("kernel_gaps", kernel_gaps),
    ("launch_overhead", launch_overhead),
    ("layout", layout),
    ("logits", logits),
    ("precision", precision),
    ("profiler_overhead", profiler_overhead),
    ("recompilation", recompilation),
    ("repeated_reduction", repeated_reduction),
    ("sampling", sampling),
    ("small_batch", small_batch),
    ("small_kernels", small_kernels),
    ("staging_copies", staging_copies),
    ("stream_wait", stream_wait),
    ("gpu_stall", gpu_stall),
    ("garbage_collection", garbage_collection),
    ("synchronisation", synchronisation),
    ("transfer", transfer),
    ("unfused_attention", unfused_attention),
    ("anomaly_detection", causes::anomaly_detection),
    ("attention_fallback", causes::attention_fallback),
    ("compile_wrappers", causes::compile_wrappers),
    ("contention", causes::contention),
    ("convolution_fallback", causes::convolution_fallback),
    ("cpu_optimizer", causes::cpu_optimizer),
    ("cpu_work", causes::cpu_work),
    ("cudnn_tuning", causes::cudnn_tuning),
    ("data_parallel", causes::data_parallel),
    ("dense_embedding", causes::dense_embedding),
    ("deterministic_fill", causes::deterministic_fill),
    ("graph_launch", causes::graph_launch),
    ("index_backward", causes::index_backward),
    ("largest_work", causes::largest_work),
    ("launch_blocking", causes::launch_blocking),
    ("no_kv_cache", causes::no_kv_cache),
    ("other_thread", causes::other_thread),
    ("pinned_allocation", causes::pinned_allocation),
    ("recomputation", causes::recomputation),
    ("tensor_from_list", causes::tensor_from_list),
    ("uneven_work", causes::uneven_work),
    ("unused_parameters", causes::unused_parameters),
    ("worker_restart", causes::worker_restart),
    ("zero_grad", causes::zero_grad),
];

// Idle time.

/// The first launch of a kernel takes 9 ms.
fn cold_start() -> Synthetic {
    let link = json!({"correlation": 7, "device": 0});
    let mut trace = Synthetic::new();
    trace.launch(1.0, NORM, [5.0, 5.0]);
    trace.event(
        "cuda_runtime",
        "cudaLaunchKernel",
        [10.0, 9000.0],
        link.clone(),
    );
    trace.event("kernel", GEMM, [9010.0, 100.0], link);
    trace
}

/// The first step runs a compiled graph, and the second compiles for 8 ms.
fn recompilation() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.range("ProfilerStep#1", [0.0, 100.0]);
    trace.op("CompiledFunction", [1.0, 20.0], json!({}));
    trace.mm(5.0, [15.0, 10.0]);
    trace.range("ProfilerStep#2", [100.0, 9000.0]);
    trace.range("_compile.compile_inner (dynamo_timed)", [110.0, 8000.0]);
    trace.mm(8200.0, [8210.0, 10.0]);
    trace
}

/// Two matmuls, with the GPU idle from 20 µs until the host has spent `host_us` on something and
/// launched the second.
pub fn with_gap(host_us: f64) -> Synthetic {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 10.0]);
    trace.mm(20.0 + host_us, [30.0 + host_us, 10.0]);
    trace
}

fn profiler_overhead() -> Synthetic {
    let mut trace = with_gap(2000.0);
    trace.event(
        "overhead",
        "Activity Buffer Request",
        [20.0, 2000.0],
        json!({}),
    );
    trace
}

fn data_loading() -> Synthetic {
    let mut trace = with_gap(800.0);
    trace.range("enumerate(DataLoader)#_Iter.__next__", [20.0, 800.0]);
    trace
}

/// The host spends 300 µs in `cudaMalloc`, in a gap of 310 µs.
pub fn allocation() -> Synthetic {
    let mut trace = with_gap(300.0);
    trace.event("cuda_runtime", "cudaMalloc", [20.0, 300.0], json!({}));
    trace
}

fn host_work() -> Synthetic {
    let mut trace = with_gap(5000.0);
    trace.range("prepare_batch", [20.0, 5000.0]);
    trace
}

/// The host waits 500 µs for a kernel, and needs 300 µs to launch the next.
fn synchronisation() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 500.0]);
    trace.op("aten::item", [9.0, 503.0], json!({}));
    trace.event(
        "cuda_runtime",
        "cudaStreamSynchronize",
        [10.0, 501.0],
        json!({}),
    );
    trace.mm(800.0, [810.0, 500.0]);
    trace
}

/// The host launches a kernel of 5 µs every 20 µs.
fn launch_overhead() -> Synthetic {
    let mut trace = Synthetic::new();
    for index in 0..5 {
        let launched = 1.0 + 20.0 * f64::from(index);
        trace.mm(launched, [launched + 5.0, 5.0]);
    }
    trace
}

/// Five kernels of 10 µs are queued behind one of 100 µs, and each starts 4 µs after the last ends.
pub fn kernel_gaps() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 100.0]);
    for index in 0..5 {
        let index = f64::from(index);
        trace.mm(10.0 + 5.0 * index, [114.0 + 14.0 * index, 10.0]);
    }
    trace
}

/// A kernel that is already queued starts 200 µs after the one before it ends.
fn stream_wait() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 100.0]);
    trace.mm(10.0, [310.0, 100.0]);
    trace
}

/// Four matmuls are queued at once, and the GPU pauses for 2.4 ms after each.
pub fn gpu_stall() -> Synthetic {
    let mut trace = Synthetic::new();
    for turn in 0..4 {
        trace.mm(
            5.0 * f64::from(turn),
            [10.0 + 2500.0 * f64::from(turn), 100.0],
        );
    }
    trace
}

fn garbage_collection() -> Synthetic {
    let mut trace = with_gap(5000.0);
    trace.event("python_function", "Python GC", [20.0, 5000.0], json!({}));
    trace
}

// Operators and kernels.

/// Builds a trace in which the host runs ahead, and the GPU runs its kernels back to back.
pub struct Series {
    pub trace: Synthetic,
    /// When the host launches next.
    host: f64,
    /// When the GPU is free.
    gpu: f64,
}

impl Series {
    pub fn new() -> Self {
        Self {
            trace: Synthetic::new(),
            host: 1.0,
            gpu: 5.0,
        }
    }

    /// An operator that launches one kernel of `time` microseconds.
    pub fn run(&mut self, operator: &str, args: Value, kernel: &str, time: f64) {
        self.trace
            .run(operator, self.host, args, kernel, [self.gpu, time]);
        self.host += 5.0;
        self.gpu += time;
    }

    /// An operator whose inputs are bf16 tensors of these shapes.
    pub fn bf16(&mut self, operator: &str, shapes: &[&[u64]], time: f64) {
        self.run(operator, tensors(BF16, shapes), "kernel", time);
    }

    pub fn matmul(&mut self, time: f64) {
        self.bf16("aten::mm", &[&[1000, 1000], &[1000, 1000]], time);
    }

    /// A collective of 50 million bf16 elements between two ranks.
    fn collective(&mut self, name: &str, time: f64) {
        let args = json!({
            "Collective name": name, "In msg nelems": 50_000_000, "Out msg nelems": 50_000_000,
            "dtype": "BFloat16", "Group size": 2, "Process Group Name": "0",
        });
        self.run("record_param_comms", args, "ncclDevKernel_Generic", time);
    }

    /// Puts an event of the host around what `inside` launches.
    fn within(&mut self, category: &str, name: &str, inside: impl FnOnce(&mut Self)) {
        let start = self.host;
        self.host += 1.0;
        inside(self);
        self.trace
            .event(category, name, [start, self.host - start], json!({}));
        self.host += 1.0;
    }

    /// A forward and a backward matmul of 1 ms each, and then a reduction of the gradients.
    fn forward_and_backward(&mut self, reduction: &str) {
        self.matmul(1000.0);
        let node = "autograd::engine::evaluate_function: MmBackward0";
        self.within("cpu_op", node, |series| {
            series.matmul(1000.0);
            series.collective(reduction, 600.0);
        });
    }

    fn optimizer_step(&mut self) {
        self.within("user_annotation", "Optimizer.step#SGD.step", |series| {
            series.matmul(100.0);
        });
    }
}

/// A matmul of 2 GFLOP takes 100 µs.
fn below_roof() -> Synthetic {
    let mut series = Series::new();
    series.matmul(100.0);
    series.trace
}

/// A head has a vocabulary that is no multiple of 8.
fn alignment() -> Synthetic {
    let mut series = Series::new();
    series.bf16("aten::mm", &[&[4096, 1024], &[1024, 50257]], 4000.0);
    series.trace
}

/// A matmul of 137 GFLOP runs in fp32.
fn precision() -> Synthetic {
    let inputs = tensors("float", &[&[4096, 4096], &[4096, 4096]]);
    let mut series = Series::new();
    series.run("aten::mm", inputs, "ampere_sgemm_128x64_tn", 3000.0);
    series.trace
}

/// Without shapes, only the name of the first kernel shows that it converts a layout.
fn layout() -> Synthetic {
    let conversion =
        "void cudnn::ops::nchwToNhwcKernel<float, float, float, false, true>(float const*)";
    kernel_series(&[("", conversion), ("", GEMM)])
}

/// Three elementwise operators each read and write 400 MB.
fn fusion() -> Synthetic {
    let mut series = Series::new();
    for operator in ["aten::exp", "aten::neg", "aten::sqrt"] {
        series.bf16(operator, &[&[200_000_000]], 400.0);
    }
    series.trace
}

fn unfused_attention() -> Synthetic {
    let scores: &[u64] = &[8, 1024, 1024];
    let mut series = Series::new();
    series.bf16("aten::bmm", &[&[8, 1024, 64], &[8, 64, 1024]], 100.0);
    series.bf16("aten::_softmax", &[scores], 300.0);
    series.bf16("aten::bmm", &[scores, &[8, 1024, 64]], 100.0);
    series.trace
}

/// Three operators read the logits of 1,000 tokens and 50,000 words.
fn logits() -> Synthetic {
    let mut series = Series::new();
    series.matmul(100.0);
    for operator in ["aten::tanh", "aten::neg", "aten::_log_softmax"] {
        series.bf16(operator, &[&[1000, 50_000]], 200.0);
    }
    series.matmul(100.0);
    series.trace
}

// Communication and copies.

fn transfer() -> Synthetic {
    let mut series = Series::new();
    series.run(
        "aten::copy_",
        json!({}),
        "Memcpy HtoD (Pageable -> Device)",
        600.0,
    );
    series.matmul(1000.0);
    series.trace
}

fn exposed_communication() -> Synthetic {
    let mut series = Series::new();
    series.forward_and_backward("allreduce");
    series.optimizer_step();
    series.trace
}

/// Both micro-batches of an update all-reduce their gradients.
fn repeated_reduction() -> Synthetic {
    let mut series = Series::new();
    series.forward_and_backward("allreduce");
    series.forward_and_backward("allreduce");
    series.optimizer_step();
    series.trace
}

fn buffer_broadcast() -> Synthetic {
    let mut series = Series::new();
    series.within(
        "user_annotation",
        "DistributedDataParallel.forward",
        |series| {
            series.collective("broadcast", 500.0);
        },
    );
    series.forward_and_backward("allreduce");
    series.optimizer_step();
    series.trace
}

fn exposed_all_gather() -> Synthetic {
    let mut series = Series::new();
    series.within("user_annotation", "FSDP::all_gather", |series| {
        series.collective("_allgather_base", 500.0);
    });
    series.forward_and_backward("_reduce_scatter_base");
    series.optimizer_step();
    series.trace
}

// Serving.

/// A kernel's name, and its time.
type Kernel = (&'static str, f64);

const RMS_NORM: Kernel = (
    "void vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>()",
    3.0,
);
const MATMUL: Kernel = ("nvjet_tst_128x32_64x10_4x1_v_bz_TNT", 60.0);
const PAGED_ATTENTION: Kernel = ("kernel_unified_attention_2d", 30.0);
const PLAIN_LAYER: &[Kernel] = &[RMS_NORM, MATMUL, PAGED_ATTENTION, MATMUL];

/// One decode of 32 tokens in vLLM, as one CUDA graph: four layers, the head, and a sampler.
fn decode(layer: &[Kernel], sampler: &[Kernel]) -> Synthetic {
    let head = ("nvjet_tst_384x32_64x4_4x1_v_bz_TNT", 100.0);
    let kernels = [&layer.repeat(4), &[RMS_NORM, head][..], sampler].concat();
    let mut spans = Vec::new();
    let mut now = 10.0;
    for (name, time) in kernels {
        spans.push((name, [now, time]));
        now += time;
    }
    let mut trace = Synthetic::new();
    trace.range("execute_context_0(0)_generation_32(32)", [1.0, now]);
    trace.call("cudaGraphLaunch", 5.0, &spans);
    trace
}

fn small_batch() -> Synthetic {
    decode(PLAIN_LAYER, &[])
}

fn sampling() -> Synthetic {
    let sort = "void at_cuda_detail::cub::DeviceRadixSortOnesweepKernel<float>()";
    decode(PLAIN_LAYER, &[(sort, 200.0)])
}

fn staging_copies() -> Synthetic {
    let copy = ("Memcpy DtoD (Device -> Device)", 9.0);
    let all_reduce = (
        "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>()",
        9.0,
    );
    decode(&[PLAIN_LAYER, &[copy, all_reduce, copy]].concat(), &[])
}

/// Each layer has a cast of 20 µs, beside norms of 3 µs.
fn fixed_work() -> Synthetic {
    let cast = ("triton_poi_fused__to_copy_1", 20.0);
    decode(&[RMS_NORM, MATMUL, cast, PAGED_ATTENTION, MATMUL], &[])
}

fn small_kernels() -> Synthetic {
    let rotary = (
        "void vllm::rotary_embedding_kernel<c10::BFloat16, true>()",
        3.0,
    );
    let cache_write = (
        "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16>()",
        2.0,
    );
    decode(
        &[
            RMS_NORM,
            MATMUL,
            rotary,
            cache_write,
            PAGED_ATTENTION,
            MATMUL,
        ],
        &[],
    )
}
