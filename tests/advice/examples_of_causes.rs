//! The synthetic traces of the rules that recognise one particular cause. `examples.rs` lists them.

use crate::common::small_traces::*;
use crate::common::*;
use crate::examples::{Series, with_gap};
use serde_json::{Value, json};

/// A gap of 2,010 µs, of which one event covers the first 2,000.
fn gap_in(category: &str, name: &str) -> Synthetic {
    let mut trace = with_gap(2000.0);
    trace.event(category, name, [20.0, 2000.0], json!({}));
    trace
}

fn last_event(trace: &mut Synthetic) -> &mut Value {
    trace.root["traceEvents"]
        .as_array_mut()
        .unwrap()
        .last_mut()
        .unwrap()
}

pub fn other_thread() -> Synthetic {
    let mut trace = gap_in("python_function", "saver.py(7): pack");
    last_event(&mut trace)["tid"] = json!(51);
    trace.event(
        "python_function",
        "train.py(1): step",
        [0.0, 2030.0],
        json!({}),
    );
    trace
}

pub fn cpu_work() -> Synthetic {
    gap_in("cpu_op", "aten::cumsum")
}

pub fn cpu_optimizer() -> Synthetic {
    let mut trace = gap_in("cpu_op", "aten::addcdiv_");
    trace.range("Optimizer.step#AdamW.step", [20.0, 2000.0]);
    trace
}

pub fn graph_launch() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 10.0]);
    trace.call("cudaGraphLaunch", 20.0, &[(GEMM, [2020.0, 10.0])]);
    last_event(&mut trace)["dur"] = json!(2000.0);
    // A later launch is as slow, so the first is no cold start.
    trace.call("cudaGraphLaunch", 2030.0, &[(GEMM, [4030.0, 10.0])]);
    last_event(&mut trace)["dur"] = json!(2000.0);
    trace
}

pub fn data_parallel() -> Synthetic {
    gap_in("user_annotation", "DataParallel.forward")
}

pub fn unused_parameters() -> Synthetic {
    gap_in(
        "cpu_op",
        "torch.distributed.ddp.reducer::search_unused_parameters",
    )
}

pub fn worker_restart() -> Synthetic {
    let mut trace = with_gap(2000.0);
    for (function, start) in [("_shutdown_workers", 20.0), ("_get_iterator", 1010.0)] {
        let frame = format!("torch/utils/data/dataloader.py(432): {function}");
        trace.event("python_function", &frame, [start, 980.0], json!({}));
    }
    trace.range(
        "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
        [2000.0, 10.0],
    );
    trace
}

pub fn pinned_allocation() -> Synthetic {
    let mut trace = with_gap(400.0);
    trace.event("cuda_runtime", "cudaHostAlloc", [20.0, 400.0], json!({}));
    trace
}

pub fn tensor_from_list() -> Synthetic {
    gap_in(
        "python_function",
        "<built-in method tensor of type object at 0x7f00>",
    )
}

/// Each of 20 launch calls lasts until its kernel of 50 µs has ended. The GPU idles for 30 µs between.
pub fn launch_blocking() -> Synthetic {
    let mut trace = Synthetic::new();
    for turn in 0..20 {
        let at = 80.0 * f64::from(turn);
        trace.launch(at, GEMM, [at + 5.0, 50.0]);
        last_event(&mut trace)["dur"] = json!(58.0);
    }
    trace
}

/// Ten calls of a compiled region take 100 µs each, and launch one kernel of 5 µs.
pub fn compile_wrappers() -> Synthetic {
    let mut trace = Synthetic::new();
    for turn in 0..10 {
        let at = 100.0 * f64::from(turn);
        trace.op("Torch-Compiled Region: 0/0", [at, 99.0], json!({}));
        trace.launch(at + 80.0, "triton_poi_fused_add_0", [at + 85.0, 5.0]);
    }
    trace
}

/// The engine checks one gradient, with a kernel of 100 µs.
pub fn anomaly_detection() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.op(
        "autograd::engine::evaluate_function: MmBackward0",
        [0.0, 20.0],
        json!({}),
    );
    trace.mm(1.0, [10.0, 100.0]);
    trace.run(
        "aten::isnan",
        6.0,
        tensors(BF16, &[&[1000, 1000]]),
        "kernel",
        [110.0, 100.0],
    );
    trace
}

/// In each of two steps, a convolution times four kernels of 100 µs, and waits for each.
pub fn cudnn_tuning() -> Synthetic {
    let mut trace = Synthetic::new();
    for step in 0..2 {
        let start = 440.0 * f64::from(step);
        trace.range(&format!("ProfilerStep#{step}"), [start, 440.0]);
        trace.op("aten::cudnn_convolution", [start, 440.0], json!({}));
        for turn in 0..4 {
            let at = start + 110.0 * f64::from(turn);
            trace.launch(at + 1.0, "sm80_xmma_fprop_implicit_gemm", [at + 8.0, 100.0]);
            trace.event(
                "cuda_runtime",
                "cudaEventSynchronize",
                [at + 3.0, 106.0],
                json!({}),
            );
        }
    }
    trace
}

/// One operator around whatever `inside` launches, which may be up to four kernels.
fn inside(operator: &str, args: Value, inside: impl Fn(&mut Series)) -> Synthetic {
    let mut series = Series::new();
    series.trace.op(operator, [0.5, 21.0], args);
    inside(&mut series);
    series.trace
}

pub fn convolution_fallback() -> Synthetic {
    inside("aten::slow_conv_dilated3d", json!({}), |series| {
        series.trace.launch(1.0, "vol2col_kernel", [5.0, 100.0]);
    })
}

pub fn zero_grad() -> Synthetic {
    let mut series = Series::new();
    series
        .trace
        .range("Optimizer.zero_grad#SGD.zero_grad", [0.5, 11.0]);
    series.bf16("aten::fill_", &[&[1_000_000]], 100.0);
    series.bf16("aten::fill_", &[&[1_000_000]], 100.0);
    series.trace
}

pub fn deterministic_fill() -> Synthetic {
    inside("aten::empty", json!({}), |series| {
        series.bf16("aten::fill_", &[&[1_000_000]], 100.0)
    })
}

/// Two matmuls of 100 µs and a softmax of 300 µs, with a head size of 20.
pub fn attention_fallback() -> Synthetic {
    let heads: &[u64] = &[1, 8, 1024, 20];
    inside(
        "aten::_scaled_dot_product_attention_math",
        tensors(BF16, &[heads; 3]),
        |series| {
            series.bf16("aten::bmm", &[&[8, 1024, 20], &[8, 20, 1024]], 100.0);
            series.bf16("aten::_softmax", &[&[8, 1024, 1024]], 300.0);
            series.bf16("aten::bmm", &[&[8, 1024, 1024], &[8, 1024, 20]], 100.0);
        },
    )
}

pub fn index_backward() -> Synthetic {
    let mut series = Series::new();
    series.run(
        "aten::_index_put_impl_",
        json!({}),
        "indexing_backward_kernel<float, 4>",
        900.0,
    );
    series.trace
}

pub fn dense_embedding() -> Synthetic {
    let args = json!({
        "Input Dims": [[512, 64], [512], [], [], []],
        "Input type": ["float", "long int", "Scalar", "Scalar", "Scalar"],
        "Concrete Inputs": ["", "", "10000000", "-1", "False"],
    });
    let mut series = Series::new();
    series.run("aten::embedding_dense_backward", args, "kernel", 900.0);
    series.trace
}

/// A matmul of 100 µs runs again inside the backward pass.
pub fn recomputation() -> Synthetic {
    let with_sequence = |number: u64| {
        let mut args = tensors(BF16, &[&[1000, 1000], &[1000, 1000]]);
        args["Sequence number"] = json!(number);
        args["Fwd thread id"] = json!(0);
        args
    };
    let node = json!({"Sequence number": 1, "Fwd thread id": 1});
    let mut trace = Synthetic::new();
    trace.run("aten::mm", 1.0, with_sequence(1), "gemm", [10.0, 100.0]);
    let engine = "autograd::engine::evaluate_function: MmBackward0";
    trace.op(engine, [10.0, 20.0], node.clone());
    trace.op("MmBackward0", [11.0, 18.0], node);
    trace.run("aten::mm", 12.0, with_sequence(2), "gemm", [110.0, 100.0]);
    // The node ends with its own work.
    trace.mm(20.0, [210.0, 100.0]);
    trace
}

/// Four passes over 100 to 103 tokens, each a lookup of 10 µs and a matmul of 90 µs.
pub fn no_kv_cache() -> Synthetic {
    let mut series = Series::new();
    for length in 100..104 {
        let args =
            json!({"Input Dims": [[50_000, 64], [1, length]], "Input type": ["float", "long int"]});
        series.run("aten::embedding", args, "kernel", 10.0);
        series.matmul(90.0);
    }
    series.trace
}

/// A collective on a stream of its own.
fn all_reduce(trace: &mut Synthetic, at: f64, span: [f64; 2]) {
    let args = json!({
        "Collective name": "allreduce", "In msg nelems": 1000, "Out msg nelems": 1000,
        "dtype": "BFloat16", "Group size": 2, "Process Group Name": "0",
    });
    trace.run(
        "record_param_comms",
        at,
        args,
        "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
        span,
    );
    let events = trace.root["traceEvents"].as_array_mut().unwrap();
    let kernel = events
        .iter_mut()
        .rfind(|event| event["cat"] == "kernel")
        .unwrap();
    kernel["tid"] = json!(20);
}

/// A matmul takes 100 µs twice alone, and 180 µs twice beside an all-reduce.
pub fn contention() -> Synthetic {
    let mut series = Series::new();
    for time in [100.0, 100.0, 180.0, 180.0] {
        series.matmul(time);
    }
    all_reduce(&mut series.trace, 30.0, [205.0, 360.0]);
    series.trace
}

/// Two ranks in one file. In each of four steps, one computes for 3 ms and the other for 1 ms, by
/// turns. An all-reduce of 100 µs ends the step.
pub fn uneven_work() -> Synthetic {
    let mut job = Synthetic::new();
    for rank in 0..2 {
        let mut trace = Synthetic::new();
        trace.device = rank;
        for step in 0..4 {
            let host = 20.0 * step as f64;
            let start = 100.0 + 3100.0 * step as f64;
            let rows = if (step + rank) % 2 == 0 { 3000 } else { 1000 };
            trace.range(&format!("ProfilerStep#{step}"), [host, 20.0]);
            let inputs = tensors(BF16, &[&[rows, 1000], &[1000, 1000]]);
            trace.run("aten::mm", host + 1.0, inputs, "gemm", [start, rows as f64]);
            let waiting = [start + rows as f64, 3100.0 - rows as f64];
            all_reduce(&mut trace, host + 10.0, waiting);
            let events = trace.root["traceEvents"].as_array_mut().unwrap();
            events
                .iter_mut()
                .filter(|event| event["tid"] == 20)
                .for_each(|event| event["tid"] = json!(7));
        }
        for mut event in trace.root["traceEvents"].as_array().unwrap().clone() {
            event["pid"] = json!(format!("rank {rank}: {}", event["pid"]));
            job.root["traceEvents"].as_array_mut().unwrap().push(event);
        }
    }
    job
}

/// A matmul of 2 GFLOP takes 2.5 µs, which is 81% of an H100's roof.
pub fn largest_work() -> Synthetic {
    let mut series = Series::new();
    series.matmul(2.5);
    series.trace
}
