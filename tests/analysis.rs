//! Linking, counting, roofs, steps and findings, on synthetic traces.

mod common;
use common::*;
use serde_json::{Value, json};

fn gpu_annotations(scratch: &Scratch, trace: &str) -> Vec<Value> {
    run(&["annotate", trace, "-o", &scratch.path("out.json.gz")], 0);
    let written = read_json(scratch.path("out.json.gz"));
    let on_gpu = written["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["tid"] == 7);
    on_gpu
        .map(|event| event["args"]["rooftrace"].clone())
        .collect()
}

#[test]
fn nested_operators_count_once_with_the_inputs_that_ran() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace.op(
        "aten::matmul",
        [1.0, 20.0],
        tensors("float", &[&[1000, 1000], &[1000, 1000]]),
    );
    trace
        .op(
            "aten::mm",
            [2.0, 18.0],
            tensors("float", &[&[1000, 1000], &[1000, 1000]]),
        )
        .mm(5.0, [30.0, 4.0]);
    let image = tensors("float", &[&[2, 50], &[50], &[50]]);
    trace
        .op("aten::batch_norm", [30.0, 10.0], image.clone())
        .run("aten::cudnn_batch_norm", 32.0, image, "bn", [40.0, 1.0]);
    let found = rows(&["ops", &trace.save(&scratch, "t.json")]);
    assert_eq!(
        (column(&found, "flops"), column(&found, "dtype")),
        (json!([2_000_000_000_u64, 500]), json!(["bf16", "fp32"]))
    );
    assert_near(&found[0]["roof_fraction"], 2e9 / 989.4e12 / 4e-6);
}

#[test]
fn a_cost_is_divided_among_the_kernels_that_do_the_arithmetic() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace.op(
        "aten::mm",
        [1.0, 20.0],
        tensors(BF16, &[&[1000, 1000], &[1000, 1000]]),
    );
    for (index, (kernel, time)) in [
        ("Memset (Device)", 1.0),
        ("nchwToNhwcKernel", 5.0),
        ("gemm", 20.0),
        ("gemm", 10.0),
    ]
    .into_iter()
    .enumerate()
    {
        trace.launch(
            2.0 + 2.0 * index as f64,
            kernel,
            [30.0 * (index + 1) as f64, time],
        );
    }
    assert_eq!(
        column(
            &gpu_annotations(&scratch, &trace.save(&scratch, "t.json")),
            "flops"
        ),
        json!([0, 0, 1_333_333_334, 666_666_666])
    );
}

#[test]
fn only_the_kernels_name_reveals_tf32() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    let args = tensors("float", &[&[4000, 4000], &[4000, 4000]]);
    trace
        .run(
            "aten::mm",
            1.0,
            args.clone(),
            "ampere_sgemm_128x64",
            [10.0, 4000.0],
        )
        .run(
            "aten::mm",
            6.0,
            args,
            "sm90_xmma_gemm_f32f32_tf32f32",
            [4010.0, 500.0],
        );
    let path = trace.save(&scratch, "t.json");
    let found = rows(&["ops", &path]);
    assert_near(&found[0]["floor_us"], 128e9 / 66.9e6);
    assert_near(&found[1]["floor_us"], 128e9 / 494.7e6);
    let finding = &ask(&[&path])["findings"][0];
    assert_eq!(finding["kind"], "precision");
    assert_near(&finding["saves_us"], 4000.0 - 128e9 / 494.7e6);
}

#[test]
fn a_result_above_the_roof_is_flagged_and_never_clamped() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace
        .run(
            "aten::relu",
            1.0,
            tensors("float", &[&[1_000_000_000]]),
            "k",
            [10.0, 1000.0],
        )
        .run(
            "aten::relu",
            6.0,
            tensors("float", &[&[1_000_000]]),
            "k",
            [2000.0, 1.0],
        );
    let path = trace.save(&scratch, "t.json");
    let found = rows(&["ops", &path]);
    assert_near(&found[0]["roof_fraction"], 8000.0 / 3350.0);
    assert_eq!(
        (column(&found, "above_roof"), column(&found, "fits_cache")),
        (json!(["unexplained", "cache"]), json!([false, true]))
    );
    assert!(stdout(&["explain", &path, "1"]).contains("no reason is known"));
}

#[test]
fn paged_attention_layers_stay_apart_and_the_impossible_one_is_flagged() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    let args = tensors(
        BF16,
        &[&[32, 64, 64], &[32, 8, 64], &[32, 8, 64], &[32, 64, 64]],
    );
    trace.range(
        "execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)",
        [0.5, 20.0],
    );
    trace
        .run(
            "vllm::unified_attention_with_output",
            1.0,
            args.clone(),
            "attention_3d",
            [10.0, 47.0],
        )
        .run(
            "vllm::unified_attention_with_output",
            6.0,
            args,
            "attention_2d",
            [60.0, 13.0],
        );
    assert_eq!(
        column(
            &rows(&["ops", &trace.save(&scratch, "t.json")]),
            "above_roof"
        ),
        json!([null, "assumption"])
    );
}

#[test]
fn every_microsecond_lands_in_one_bucket() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace
        .event("kernel", "early", [1.0, 32.0], json!({"correlation": 3}))
        .mm(40.0, [50.0, 16.0]);
    trace
        .run("my::op", 45.0, tensors(BF16, &[&[4]]), "mine", [70.0, 8.0])
        .launch(50.0, "ncclDevKernel_Generic", [76.0, 4.0])
        .launch(52.0, "Memcpy HtoD", [90.0, 2.0]);
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    let buckets = [
        "before_recording_us",
        "modeled_us",
        "unmodeled_us",
        "communication_us",
        "transfer_us",
    ]
    .map(|key| summary["coverage"][key].clone());
    assert_eq!(buckets, [32.0, 16.0, 8.0, 4.0, 2.0]);
    let timeline = json!({"span_us": 42.0, "busy_us": 28.0, "compute_us": 24.0, "exposed_comm_us": 2.0, "exposed_transfer_us": 2.0, "idle_us": 14.0});
    assert_eq!(summary["timeline"], timeline);
    assert_eq!(
        (
            &summary["unmodeled_ops"][0]["name"],
            &summary["unmodeled_ops"][0]["flops"]
        ),
        (&json!("my::op"), &Value::Null)
    );
}

#[test]
fn an_unknown_device_gets_rates_without_a_roof() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace.mm(1.0, [10.0, 4.0]).root["deviceProperties"][0]["name"] = json!("NVIDIA Z9000");
    let path = trace.save(&scratch, "t.json");
    let summary = ask(&[&path]);
    assert_eq!(
        (
            &summary["device"],
            &summary["verdict"]["bound"],
            codes(&summary)
        ),
        (&Value::Null, &json!("unknown"), vec!["unknown_device"])
    );
    assert_eq!(
        (
            &summary["top_ops"][0]["tflop_s"],
            &summary["top_ops"][0]["roof_fraction"]
        ),
        (&json!(500.0), &Value::Null)
    );
    let file = scratch.write(
        "z.toml",
        "\u{feff}Memory_GB_s = 9000\r\n[TFLOP_S]\r\nBF16 = 1000\r\n",
    );
    assert_near(
        &rows(&["ops", &path, "--device", &file])[0]["roof_fraction"],
        0.5,
    );
    assert!(
        stderr(
            &[
                &path,
                "--device",
                &scratch.write("bad.toml", "memory_gb_s = 1\n[tflop_s]\nbf16 = -3")
            ],
            1
        )
        .contains("bad.toml: line 3")
    );
    assert!(
        stderr(
            &[&path, "--device", &scratch.write("new.toml", "version = 2")],
            1
        )
        .contains("upgrade")
    );
}

#[test]
fn each_gpu_has_its_own_timeline() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace.mm(1.0, [10.0, 4.0]).device = 1;
    let path = trace.mm(6.0, [12.0, 8.0]).save(&scratch, "t.json");
    let summary = ask(&[&path]);
    assert_eq!(
        (
            &summary["gpus"][0]["timeline"]["busy_us"],
            &summary["timeline"]["busy_us"],
            &summary["totals"]["gpu_time_us"]
        ),
        (&json!(4.0), &json!(8.0), &json!(12.0))
    );
    assert_eq!(
        column(&rows(&["ops", &path, "--gpu", "0"]), "time_us"),
        json!([4.0])
    );
}

/// The GPU runs behind the host, and waits 600 µs for the last step.
fn four_steps() -> Synthetic {
    let mut trace = Synthetic::new();
    for (step, start) in [1000.0, 1100.0, 1200.0, 1900.0].into_iter().enumerate() {
        let host = 960.0 + 10.0 * step as f64;
        trace
            .range(&format!("ProfilerStep#{}", step + 5), [host, 10.0])
            .mm(host + 1.0, [start, 100.0]);
    }
    trace
}

#[test]
fn a_kernel_belongs_to_the_step_that_launched_it() {
    let scratch = Scratch::new();
    let path = four_steps().save(&scratch, "t.json");
    let steps = rows(&["steps", &path]);
    assert_eq!(
        (column(&steps, "span_us"), column(&steps, "is_outlier")),
        (
            json!([140.0, 100.0, 100.0, 700.0]),
            json!([false, false, false, true])
        )
    );
    assert_near(&steps[3]["mfu"], 2e9 / 989.4e12 / 700e-6);
    let narrowed = ask(&[&path, "--step", "8"]);
    assert_eq!(
        (
            &narrowed["totals"]["kernels"],
            &narrowed["timeline"]["idle_us"]
        ),
        (&json!(1), &json!(600.0))
    );
    assert!(stderr(&[&path, "--step", "2"], 1).contains("5, 6, 7, 8"));
    run(
        &[
            "annotate",
            &path,
            "--step",
            "6-7",
            "-o",
            &scratch.path("part.json"),
        ],
        0,
    );
    assert_eq!(
        column(
            &rows(&["steps", &scratch.path("part.json"), "--strict"]),
            "step"
        ),
        json!([6, 7])
    );
}

#[test]
fn a_fused_module_reads_its_input_and_writes_its_output_once() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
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
    assert_eq!(
        (
            &summary["verdict"]["bound"],
            column(summary["findings"].as_array().unwrap(), "where")
        ),
        (&json!("memory"), json!(["Anything, 3 kernels each"]))
    );
    assert_near(&summary["findings"][0]["saves_us"], 1200.0 - 8e8 / 3.35e6);
}

#[test]
fn idle_time_is_split_by_its_cause_and_counted_once() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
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
        (
            column(findings, "saves_us"),
            &summary["timeline"]["idle_us"]
        ),
        (json!([800.0, 300.0, 197.0, 13.0]), &json!(1310.0))
    );
}

#[test]
fn misaligned_products_are_named() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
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

/// A product and an activation, captured as NVIDIA records it: launch calls without kernels.
fn capture(trace: &mut Synthetic, rows: u64) -> &mut Synthetic {
    trace.call("cudaStreamBeginCapture", 1.0, &[]);
    trace
        .op(
            "aten::mm",
            [3.0, 4.0],
            tensors(BF16, &[&[rows, 10], &[10, 10]]),
        )
        .call("cudaLaunchKernel", 4.0, &[]);
    trace
        .op("aten::relu", [8.0, 4.0], tensors(BF16, &[&[rows, 10]]))
        .call("cudaLaunchKernel", 9.0, &[])
        .call("cudaStreamEndCapture", 14.0, &[])
}

fn replay<'a>(trace: &'a mut Synthetic, [first, second]: [&str; 2]) -> &'a mut Synthetic {
    trace.call(
        "cudaGraphLaunch",
        100.0,
        &[(first, [110.0, 5.0]), (second, [115.0, 2.0])],
    )
}

#[test]
fn a_folder_of_a_capture_and_its_replay_describes_the_replay() {
    let scratch = Scratch::new();
    capture(&mut Synthetic::new(), 8).save(&scratch, "both/capture.json");
    let replayed = replay(&mut Synthetic::new(), ["gemm", "elementwise_kernel"])
        .save(&scratch, "both/replay.json");
    let summary = ask(&[&scratch.path("both")]);
    assert_eq!(
        json!([
            summary["path"],
            summary["timeline"]["span_us"],
            summary["totals"]["flops"]
        ]),
        json!([replayed, 7.0, 2 * 8 * 10 * 10 + 80])
    );
    assert!(!codes(&summary).contains(&"no_rank"));
}

#[test]
fn a_replay_takes_the_shapes_of_its_capture_unless_they_do_not_match() {
    let scratch = Scratch::new();
    let kernels = ["gemm", "elementwise_kernel"];
    let (captured, replayed) = (
        capture(&mut Synthetic::new(), 8).save(&scratch, "captures/8.json"),
        replay(&mut Synthetic::new(), kernels).save(&scratch, "replay.json"),
    );
    let found = rows(&["ops", &replayed, "--capture", &captured]);
    assert_eq!(
        (column(&found, "flops"), column(&found, "inferred")),
        (json!([1600, 80]), json!([true, true]))
    );
    assert!(codes(&ask(&[&replayed])).contains(&"no_capture"));

    let together =
        replay(capture(&mut Synthetic::new(), 8), kernels).save(&scratch, "together.json");
    assert_eq!(ask(&[&together])["totals"]["flops"], 1680);
    let mut warmed = Synthetic::new();
    warmed.mm(1.0, [10.0, 5.0]).run(
        "aten::relu",
        8.0,
        tensors(BF16, &[&[80]]),
        kernels[1],
        [15.0, 2.0],
    );
    assert_eq!(
        ask(&[&replay(&mut warmed, kernels).save(&scratch, "warmed.json")])["totals"]["matmul_flops"],
        4_000_000_000_u64
    );

    let swapped = ask(&[
        &replay(&mut Synthetic::new(), [kernels[1], kernels[0]]).save(&scratch, "swapped.json"),
        "--capture",
        &captured,
    ]);
    assert!(codes(&swapped).contains(&"capture_mismatch") && swapped["totals"]["flops"].is_null());
    capture(&mut Synthetic::new(), 16).save(&scratch, "captures/16.json");
    assert!(
        codes(&ask(&[&replayed, "--capture", &scratch.path("captures")]))
            .contains(&"capture_ambiguous")
    );
}

#[test]
fn the_documented_formula_file_costs_experts_without_weights() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    let path = trace
        .run(
            "vllm::moe_forward",
            1.0,
            tensors(BF16, &[&[888, 3072], &[888, 128]]),
            "bmm",
            [10.0, 170.0],
        )
        .save(&scratch, "t.json");
    assert!(
        rows(&["ops", &path])[0]["reason"]
            .as_str()
            .unwrap()
            .contains("--model")
    );
    let row = &rows(&["ops", &path, "--formulas", "examples/moe.toml"])[0];
    assert_eq!(
        (&row["matmul_flops"], &row["inferred"]),
        (&json!(2_u64 * 888 * 4 * 3 * 3072 * 384), &json!(true))
    );
}

#[test]
fn diff_compares_per_step_by_what_is_computed() {
    let scratch = Scratch::new();
    let base = four_steps().save(&scratch, "base.json");
    let mut other = Synthetic::new();
    other
        .run(
            "aten::addmm",
            1.0,
            tensors(BF16, &[&[1000], &[1000, 1000], &[1000, 1000]]),
            "Cijk_Ailk",
            [10.0, 131.0],
        )
        .run("aten::relu", 6.0, tensors(BF16, &[&[9]]), "k", [141.0, 2.0]);
    let new = other.save(&scratch, "new.json");
    assert_eq!(
        column(&rows(&["diff", &base, &new]), "change"),
        json!(["slower", "appeared"])
    );
    assert!(
        stdout(&["diff", &base, &new]).contains("1.31× slower")
            && stdout(&["diff", &new, &base]).contains("1.31× faster")
    );
    assert!(
        stdout(&["diff", &base, &new])
            .lines()
            .any(|line| line.starts_with("span") && line.ends_with("noise"))
    );

    let saved = scratch.write("summary.json", ask(&[&base]).to_string());
    for (rule, status) in [
        ("busy>+32%", 3),
        ("busy>+34%", 0),
        ("span<-40%", 3),
        ("mfu<-2%", 0),
        ("exposed_comm>+1%", 0),
        ("speed>5", 2),
    ] {
        run(&["diff", &saved, &new, "--fail-if", rule], status);
    }
    assert!(
        stderr(
            &[
                "diff",
                "testdata/oracle/bert_no_shapes.json.gz",
                &new,
                "--fail-if",
                "mfu<-2%"
            ],
            1
        )
        .contains("bert_no_shapes")
    );
}

#[test]
fn reentrant_checkpointing_is_recomputation_too() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    let mut with_gradients = tensors(BF16, &[&[1000, 1000], &[1000, 1000]]);
    with_gradients["Sequence number"] = json!(2);
    trace
        .op(
            "CheckpointFunction",
            [1.0, 8.0],
            json!({"Sequence number": 1}),
        )
        .mm(2.0, [10.0, 5.0]);
    trace.op(
        "CheckpointFunctionBackward",
        [20.0, 30.0],
        json!({"Sequence number": 1, "Fwd thread id": 1}),
    );
    trace.run("aten::mm", 21.0, with_gradients, "gemm", [30.0, 5.0]);
    trace
        .op(
            "MmBackward0",
            [30.0, 15.0],
            json!({"Sequence number": 2, "Fwd thread id": 2}),
        )
        .mm(31.0, [40.0, 5.0])
        .mm(36.0, [45.0, 5.0]);
    let step = &rows(&["steps", &trace.save(&scratch, "t.json")])[0];
    assert_near(&step["mfu"], 0.75 * step["hfu"].as_f64().unwrap());
}

#[test]
fn sparse_and_fake_products_are_not_counted_as_dense_work() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    let mut args = tensors("float", &[&[100, 100], &[100, 50]]);
    trace
        .op("compile_inner (dynamo_timed)", [1.0, 10.0], json!({}))
        .op("aten::mm", [2.0, 4.0], args.clone());
    args["Input Strides"] = json!([[], [50, 1]]);
    trace
        .op("aten::mm", [20.0, 9.0], args)
        .op("aten::neg", [30.0, 1.0], tensors("float", &[&[4]]));
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    assert_eq!(
        (
            &summary["totals"]["flops"],
            &summary["totals"]["matmul_flops"]
        ),
        (&json!(4), &Value::Null)
    );
    assert!(
        summary["unmodeled_ops"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("sparse")
            && codes(&summary).contains(&"compiling")
    );
}

#[test]
fn a_kernel_of_no_duration_says_nothing_about_its_unit() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    for (at, time) in [(1000.0, 400.0), (2000.0, 0.0)] {
        trace.run(
            "aten::mm",
            at,
            tensors("float", &[&[2000, 2000], &[2000, 2000]]),
            "sgemm",
            [at + 10.0, time],
        );
    }
    assert_eq!(
        rows(&["explain", &trace.save(&scratch, "t.json"), "mm"])[0]["per_call"]["unit"],
        "fp32_vector"
    );
}

#[test]
fn iterations_that_touch_are_still_steps() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    for at in [1000.0, 2000.0, 3000.0] {
        trace
            .range("execute_context_0(0)_generation_5(5)", [at, 1000.0])
            .mm(at + 5.0, [at + 30.0, 400.0]);
    }
    assert_eq!(
        column(&rows(&["steps", &trace.save(&scratch, "t.json")]), "step"),
        json!([1, 2, 3])
    );
}

#[test]
fn a_second_gpu_adds_nothing_to_the_findings_of_the_first() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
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
    let found = summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["kind"] == "unfused_attention");
    assert_eq!(found.unwrap()["now_us"], 300.0);
    assert!(stdout(&[&path]).contains("Step 1:"));
}

#[test]
fn a_rule_on_a_family_counts_the_kernels_of_unknown_operators() {
    let scratch = Scratch::new();
    let [base, new] = [100.0, 400.0].map(|time| {
        let mut trace = Synthetic::new();
        trace.run(
            "my::op",
            100.0,
            tensors(BF16, &[&[512, 512]]),
            "sm90_xmma_gemm_bf16bf16_bf16f32",
            [110.0, time],
        );
        trace
            .mm(120.0, [600.0, 50.0])
            .save(&scratch, &format!("{time}.json"))
    });
    assert!(stderr(&["diff", &base, &new, "--fail-if", "op:matmul>+50%"], 3).contains("+200.0%"));
}

#[test]
fn a_saved_summary_keeps_its_lower_bound() {
    let (scratch, trace) = (Scratch::new(), "testdata/cases/cuda_graph_replay.json");
    let saved = scratch.write("summary.json", stdout(&[trace, "--format", "json"]));
    let printed = stdout(&["diff", &saved, trace]);
    assert_eq!(
        printed
            .lines()
            .find(|line| line.trim().starts_with("MFU"))
            .unwrap()
            .matches('≥')
            .count(),
        2
    );
}

#[test]
fn an_operator_that_launched_nothing_goes_with_the_gpu_in_use() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
    trace.mm(100.0, [110.0, 50.0]).device = 1;
    trace.mm(200.0, [210.0, 50.0]).op(
        "aten::mm",
        [300.0, 4.0],
        tensors(BF16, &[&[10, 10], &[10, 10]]),
    );
    let path = trace.save(&scratch, "t.json");
    let flops = ["0", "1"].map(|gpu| {
        ask(&[&path, "--convention", "pytorch", "--gpu", gpu])["totals"]["flops"].clone()
    });
    assert_eq!(flops, [2_000_000_000, 2_000_002_000]);
}
