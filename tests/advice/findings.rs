//! What is advised and what is not, on traces whose savings follow by arithmetic.

use crate::common::small_traces::*;
use crate::common::*;
use crate::examples;
use serde_json::{Value, json};

const SGEMM: &str = "ampere_sgemm_128x64_tn";

const MUL: &str = "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, float, \
                   at::native::binary_internal::MulFunctor<float> >, at::detail::Array<char*, 3> >(int)";

fn finding<'a>(summary: &'a Value, kind: &str) -> Option<&'a Value> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == kind)
}

#[test]
fn a_fused_module_reads_its_input_and_writes_its_output_once() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.event(
        "python_function",
        "nn.Module: Anything_0",
        [1.0, 30.0],
        json!({}),
    );
    for (index, name) in ["aten::exp", "aten::neg", "aten::sqrt"]
        .into_iter()
        .enumerate()
    {
        trace.run(
            name,
            2.0 + 5.0 * index as f64,
            tensors("float", &[&[100_000_000]]),
            "k",
            [100.0 + 400.0 * index as f64, 400.0],
        );
    }
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    assert_eq!(summary["verdict"]["bound"], "memory");
    assert_eq!(
        column(summary["findings"].as_array().unwrap(), "where"),
        json!(["Anything, unfused: 3 kernels"])
    );
    // The fused kernel reads and writes 400 MB, at 3350 GB/s.
    assert_near(&summary["findings"][0]["saves_us"], 1200.0 - 8e8 / 3.35e6);
}

#[test]
fn idle_time_is_split_by_its_cause_and_counted_once() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .mm(1.0, [10.0, 3.0])
        .range("enumerate(DataLoader)#_Iter.__next__", [13.0, 800.0])
        .mm(813.0, [823.0, 3.0]);
    trace
        .op("aten::item", [820.0, 10.0], json!({}))
        .call("cudaStreamSynchronize", 827.0, &[])
        .mm(1120.0, [1126.0, 3.0])
        .mm(1130.0, [1329.0, 3.0]);
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    let mut findings = summary["findings"].as_array().unwrap().clone();
    findings.sort_by_key(|finding| -finding["saves_us"].as_f64().unwrap() as i64);
    let findings = &findings[..4];
    assert_eq!(
        column(findings, "kind"),
        json!([
            "data_loading",
            "synchronisation",
            "stream_wait",
            "launch_overhead"
        ])
    );
    assert_eq!(
        column(findings, "saves_us"),
        json!([800.0, 300.0, 197.0, 13.0])
    );
    assert_eq!(summary["timeline"]["idle_us"], 1310.0);
}

#[test]
fn misaligned_matmuls_are_named() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.run(
        "aten::mm",
        1.0,
        tensors(BF16, &[&[4096, 1024], &[1024, 50257]]),
        "gemm",
        [10.0, 4000.0],
    );
    assert!(
        ask(&[&trace.save(&scratch, "t.json")])["findings"][0]["advice"]
            .as_str()
            .unwrap()
            .starts_with("Pad 50257 to a multiple of 8")
    );
}

#[test]
fn a_second_gpu_adds_nothing_to_the_findings_of_the_first() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let [scores, queries, keys]: [&[u64]; 3] = [&[8, 1024, 1024], &[8, 1024, 64], &[8, 64, 1024]];
    let attention = [
        ("aten::bmm", vec![queries, keys]),
        ("aten::_softmax", vec![scores]),
        ("aten::bmm", vec![scores, queries]),
    ];
    trace.range("ProfilerStep#1", [100.0, 2000.0]);
    for ((name, dims), at) in attention.iter().zip([110.0, 130.0, 150.0]) {
        for gpu in 0..2 {
            trace.device = gpu;
            trace.run(
                name,
                at + 8.0 * gpu as f64,
                tensors(BF16, dims),
                "k",
                [15.0 * at - 1450.0, 300.0 - gpu as f64],
            );
        }
    }
    let path = trace.save(&scratch, "t.json");
    let summary = ask(&[&path]);
    let found = finding(&summary, "unfused_attention");
    assert_eq!(found.unwrap()["now_us"], 300.0);
    assert!(stdout(&[&path]).contains("Step 1:"));
}

/// The calls and the time of the `logits` finding, for operators that run back to back. Each has
/// its time in microseconds, and all have the same `args`.
fn logits(operators: &[(&str, f64)], args: Value) -> Option<Value> {
    let mut trace = Synthetic::new();
    let mut start = 100.0;
    for (index, &(name, time)) in operators.iter().enumerate() {
        trace.run(
            name,
            5.0 * index as f64,
            args.clone(),
            "kernel",
            [start, time],
        );
        start += time;
    }
    let summary = ask_about(&trace, &["summary"]);
    let found = finding(&summary, "logits")?;
    Some(json!([found["calls"], found["now_us"]]))
}

#[test]
fn only_a_vocabulary_has_logits() {
    let matmul = ("aten::mm", 500.0);
    let layer = ("aten::gelu", 400.0);
    let loss = [
        ("aten::tanh", 300.0),
        ("aten::_log_softmax", 300.0),
        ("aten::neg", 300.0),
    ];
    let model = [
        &[matmul, layer, matmul, layer, matmul][..],
        &loss,
        &[matmul],
    ]
    .concat();
    // The layers are as wide as the vocabulary.
    assert_eq!(
        logits(&model, tensors(BF16, &[&[8192, 8192], &[8192, 8192]])),
        Some(json!([3, 900.0]))
    );
    assert_eq!(logits(&model, json!({})), Some(json!([3, 900.0])));
    let tiny: Vec<_> = model
        .iter()
        .map(|&(name, time)| (name, time / 60.0))
        .collect();
    assert_eq!(logits(&tiny, json!({})), None);
}

#[test]
fn findings_need_no_shapes() {
    let layout =
        "void cudnn::ops::nchwToNhwcKernel<float, float, float, false, true>(float const*)";
    let kernels = [
        ("aten::mul", MUL),
        ("aten::mul", MUL),
        ("aten::mul", MUL),
        ("aten::mm", SGEMM),
        ("", layout),
    ];
    let summary = answer_for("summary", &kernel_series(&kernels), &[]);
    assert_eq!(finding(&summary, "fusion").unwrap()["saves_us"], 200.0);
    assert_eq!(finding(&summary, "layout").unwrap()["saves_us"], 100.0);
    assert_near(
        &finding(&summary, "precision").unwrap()["floor_us"],
        100.0 * 66.9 / 494.7,
    );
}

#[test]
fn the_inside_of_one_operator_is_not_to_be_fused() {
    let mut trace = kernel_series(&[("aten::pow", MUL), ("aten::mean", MUL), ("aten::mul", MUL)]);
    assert!(finding(&answer_for("summary", &trace, &[]), "fusion").is_some());
    trace.op("my::norm", [5.0, 40.0], json!({}));
    assert!(finding(&answer_for("summary", &trace, &[]), "fusion").is_none());
}

#[test]
fn what_is_done_is_not_advised() {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 3.0]).range(
        "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
        [13.0, 800.0],
    );
    trace
        .op("Torch-Compiled Region: 0/0", [815.0, 10.0], json!({}))
        .call("cudaGraphLaunch", 820.0, &[(GEMM, [830.0, 5.0])]);
    trace.mm(1300.0, [1305.0, 3.0]);
    let summary = answer_for("summary", &trace, &[]);
    let advice = |kind| finding(&summary, kind).unwrap()["advice"].as_str().unwrap();
    assert!(
        !advice("data_loading").contains("num_workers")
            && !advice("launch_overhead").contains("torch.compile")
    );
    assert!(
        codes(&summary).contains(&"no_capture") && !codes(&summary).contains(&"capture_mismatch")
    );
}

#[test]
fn a_gap_is_named_after_the_whole_of_its_range() {
    let mut trace = Synthetic::new();
    trace
        .mm(1.0, [10.0, 3.0])
        .range("## backward ##", [15.0, 5000.0])
        .mm(5020.0, [5030.0, 3.0]);
    assert_eq!(
        answer_for("summary", &trace, &[])["findings"][0]["where"],
        "GPU idle while the CPU works in ## backward ##"
    );
}

#[test]
fn a_slow_first_launch_is_a_cold_start_and_later_steps_are_warm() {
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#1", [0.5, 9100.0])
        .launch(1.0, NORM, [5.0, 5.0]);
    let link = json!({"correlation": 7, "device": 0});
    trace
        .event(
            "cuda_runtime",
            "cudaLaunchKernel",
            [10.0, 9000.0],
            link.clone(),
        )
        .event("kernel", GEMM, [9010.0, 100.0], link);
    trace
        .range("ProfilerStep#2", [9101.0, 50.0])
        .launch(9102.0, GEMM, [9110.0, 100.0]);
    let summary = answer_for("summary", &trace, &[]);
    assert_eq!(summary["verdict"]["limit"], "warm_up");
    assert_eq!(summary["findings"][0]["saves_us"], 9000.0);
    let warning = summary["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["code"] == "cold_start")
        .unwrap();
    assert!(
        warning["message"]
            .as_str()
            .unwrap()
            .contains("a warm step takes 100 µs")
    );
    assert!(!codes(&answer_for("summary", &trace, &["--step", "2"])).contains(&"cold_start"));
}

#[test]
fn the_profilers_own_stall_is_no_cold_start() {
    let mut trace = Synthetic::new();
    trace
        .mm(1.0, [10.0, 3.0])
        .event(
            "overhead",
            "Activity Buffer Request",
            [20.0, 2000.0],
            json!({}),
        )
        .mm(2020.0, [2030.0, 3.0]);
    let summary = answer_for("summary", &trace, &[]);
    assert_eq!(
        finding(&summary, "profiler_overhead").unwrap()["saves_us"],
        2000.0
    );
    assert!(!codes(&summary).contains(&"cold_start"));
}

#[test]
fn gaps_between_queued_kernels_can_shrink_to_a_microsecond() {
    let summary = answer_for("summary", &examples::kernel_gaps(), &[]);
    let gaps = finding(&summary, "kernel_gaps").unwrap();
    // Each of five kernels follows a gap of 4 µs, of which 1 µs would stay.
    assert_eq!(gaps["calls"], 5);
    assert_eq!(gaps["saves_us"], 5.0 * 4.0);
    assert_eq!(gaps["likely_saves_us"], 5.0 * (4.0 - 1.0));
    assert!(finding(&summary, "launch_overhead").is_none());
}

#[test]
fn a_queued_kernel_that_starts_over_100_microseconds_late_has_waited() {
    for (gap, kind, other_kind) in [
        (100.0, "kernel_gaps", "stream_wait"),
        (101.0, "stream_wait", "kernel_gaps"),
    ] {
        let mut trace = Synthetic::new();
        trace.mm(1.0, [10.0, 100.0]).mm(10.0, [110.0 + gap, 100.0]);
        let summary = answer_for("summary", &trace, &[]);
        assert_eq!(finding(&summary, kind).unwrap()["saves_us"], gap);
        assert!(finding(&summary, other_kind).is_none());
    }
}

#[test]
fn a_malloc_takes_its_own_time_out_of_a_gap() {
    let summary = answer_for("summary", &examples::allocation(), &[]);
    let allocation = finding(&summary, "allocation").unwrap();
    // The gap lasts 310 µs, and the host is in cudaMalloc for 300 µs of them.
    assert_eq!(allocation["calls"], 1);
    assert_eq!(allocation["saves_us"], 300.0);
    // One allocation does not show whether the pool would go on growing.
    assert!(allocation["likely_saves_us"].is_null());
    let launching = finding(&summary, "launch_overhead").unwrap();
    assert_eq!(launching["saves_us"], 310.0 - 300.0);
}

#[test]
fn a_malloc_counts_only_while_the_gpu_is_idle() {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 210.0]);
    trace.event("cuda_runtime", "cudaMalloc", [20.0, 300.0], json!({}));
    trace.mm(320.0, [330.0, 10.0]);
    let summary = answer_for("summary", &trace, &[]);
    // The first kernel ends at 220 µs, and cudaMalloc at 320 µs.
    assert_eq!(
        finding(&summary, "allocation").unwrap()["saves_us"],
        320.0 - 220.0
    );
}
