//! The particular causes that rules recognise, their places, and the plan.

use crate::common::small_traces::*;
use crate::common::*;
use crate::examples::{EXAMPLES, Series, with_gap};
use crate::examples_of_causes as causes;
use serde_json::{Value, json};

fn finding_of(trace: &Synthetic, kind: &str) -> Value {
    let summary = answer_for("summary", trace, &[]);
    let findings = summary["findings"].as_array().unwrap();
    let found = findings.iter().find(|finding| finding["kind"] == kind);
    found.cloned().unwrap_or_default()
}

#[track_caller]
fn assert_says(finding: &Value, field: &str, words: &str) {
    let text = finding[field].as_str().unwrap_or_default();
    assert!(text.contains(words), "{words} is not in {finding:#}");
}

#[test]
fn each_cause_counts_its_own_time_and_names_its_change() {
    let cases = [
        ("other_thread", 2000.0, "process"),
        ("cpu_work", 2000.0, "device="),
        ("cpu_optimizer", 2000.0, "fused=True"),
        ("graph_launch", 2.0 * 2000.0, "profiler"),
        ("data_parallel", 2000.0, "DistributedDataParallel"),
        ("unused_parameters", 2000.0, "find_unused_parameters=False"),
        (
            "worker_restart",
            2.0 * 980.0 + 10.0,
            "persistent_workers=True",
        ),
        ("pinned_allocation", 400.0, "pinned buffer once"),
        ("tensor_from_list", 2000.0, "from_numpy"),
        ("launch_blocking", 19.0 * 30.0, "CUDA_LAUNCH_BLOCKING"),
        ("compile_wrappers", 9.0 * 95.0 + 9.0, "graph_breaks"),
        ("anomaly_detection", 100.0, "set_detect_anomaly"),
        ("convolution_fallback", 100.0, "cudnn.enabled"),
        ("zero_grad", 200.0, "set_to_none=True"),
        ("deterministic_fill", 100.0, "fill_uninitialized_memory"),
        ("attention_fallback", 100.0 + 300.0 + 100.0, "head size"),
        ("index_backward", 900.0, "index_select"),
        ("dense_embedding", 900.0, "sparse=True"),
        ("recomputation", 100.0, "checkpointing off"),
        ("no_kv_cache", 3.0 * 100.0, "use_cache=True"),
        ("contention", 2.0 * 180.0, "NCCL_MAX_NCHANNELS"),
        ("uneven_work", 4.0 * 1000.0, "same number of tokens"),
    ];
    for (kind, expected_us, words) in cases {
        let (_, example) = EXAMPLES.iter().find(|(name, _)| *name == kind).unwrap();
        let finding = finding_of(&example(), kind);
        assert_says(&finding, "advice", words);
        let now_us = finding["now_us"].as_f64().unwrap();
        assert!(
            (now_us / expected_us - 1.0).abs() < 0.01,
            "{kind}: {now_us}"
        );
    }
}

#[test]
fn tuning_in_every_step_keeps_one_kernel_in_four() {
    let finding = finding_of(&causes::cudnn_tuning(), "cudnn_tuning");
    assert_says(&finding, "advice", "benchmark = False");
    assert_near(&finding["floor_us"], 2.0 * 100.0);
}

#[test]
fn even_work_gives_each_rank_the_mean() {
    let summary = answer_for("summary", &causes::uneven_work(), &[]);
    let gain_us = summary["findings"][0]["likely_saves_us"].as_f64().unwrap();
    assert!((gain_us / 4000.0 - 1.0).abs() < 0.01, "{gain_us}");
}

#[test]
fn a_change_that_cannot_be_predicted_has_a_bound_and_no_place_in_the_plan() {
    let summary = answer_for("summary", &causes::index_backward(), &[]);
    assert_eq!(summary["findings"][0]["likely_saves_us"], Value::Null);
    assert_near(&summary["findings"][0]["saves_us"], 900.0);
    assert_eq!(summary["plan"], json!([]));
}

/// The host waits 5 ms inside `operators`, and then launches 20 kernels of 10 µs, 100 µs apart.
fn sync_inside(operators: &[&str], copy: Option<&str>) -> Synthetic {
    let mut trace = Synthetic::new();
    trace.event(
        "python_function",
        "models/net.py(63): forward",
        [0.0, 7020.0],
        json!({}),
    );
    trace.mm(1.0, [10.0, 5000.0]);
    for (operator, depth) in operators.iter().zip(0..) {
        let depth = f64::from(depth);
        trace.op(operator, [10.0 + depth, 5010.0 - 2.0 * depth], json!({}));
    }
    if let Some(copy) = copy {
        trace.call("cudaMemcpyAsync", 15.0, &[(copy, [5010.0, 1.0])]);
    }
    trace.event(
        "cuda_runtime",
        "cudaStreamSynchronize",
        [20.0, 4993.0],
        json!({}),
    );
    for turn in 1..=20 {
        let at = 5000.0 + 100.0 * f64::from(turn);
        trace.mm(at, [at + 10.0, 10.0]);
    }
    trace
}

#[test]
fn a_sync_is_named_by_its_origin_and_has_the_idle_time_that_follows() {
    let cases: [(&[&str], Option<&str>, &str); 6] = [
        (
            &["aten::is_nonzero", "aten::item"],
            None,
            "Keep values on the GPU",
        ),
        (
            &["aten::index", "aten::nonzero"],
            None,
            "Replace the boolean mask",
        ),
        (
            &["aten::to", "aten::copy_"],
            Some("Memcpy HtoD"),
            "Upload without blocking",
        ),
        (
            &["aten::to", "aten::copy_"],
            Some("Memcpy DtoH"),
            "Download later",
        ),
        (
            &["aten::multinomial", "aten::item"],
            None,
            "Avoid that operator's sync",
        ),
        (&[], None, "Remove synchronize()"),
    ];
    for (operators, copy, change) in cases {
        let finding = finding_of(&sync_inside(operators, copy), "synchronisation");
        assert_eq!(finding["change"], change);
        assert_eq!(finding["source"], "models/net.py:63");
        assert_eq!(finding["operator"].as_str(), operators.first().copied());
        // From 5010 to 7020 µs, the GPU runs 20 kernels of 10 µs.
        let now_us = finding["now_us"].as_f64().unwrap();
        assert!((now_us - 1810.0).abs() <= 1.0, "{change}: {now_us}");
    }
}

#[test]
fn a_fix_is_explained_with_its_place_its_code_and_its_check() {
    let scratch = Scratch::new();
    let path = sync_inside(&["aten::item"], None).save(&scratch, "t.json");
    // The slow matmul of 5 ms is the first fix.
    let screen = stdout(&["explain", &path, "--fix", "2"]);
    for words in ["forward (net.py:63)", "loss.detach()", "rooftrace diff"] {
        assert!(screen.contains(words), "{screen}");
    }
    let error = stderr(&["explain", &path, "--fix", "99"], 2);
    assert!(error.contains("there is no fix 99"), "{error}");
}

#[test]
fn a_framework_gets_its_own_option_only_if_the_trace_shows_it() {
    let mut trace = with_gap(800.0);
    trace.range("enumerate(DataLoader)#_Iter.__next__", [20.0, 800.0]);
    trace.mm(830.0, [840.0, 1000.0]);
    let option = "dataloader_num_workers=2";
    assert!(
        !finding_of(&trace, "data_loading")
            .to_string()
            .contains(option)
    );
    trace.event(
        "python_function",
        "transformers/trainer.py(1): train",
        [0.0, 835.0],
        json!({}),
    );
    assert_says(&finding_of(&trace, "data_loading"), "advice", option);
}

#[test]
fn the_allocators_frees_tell_why_it_runs() {
    let with_free = |around: Option<(&str, &str)>| {
        let mut trace = with_gap(400.0);
        if let Some((category, name)) = around {
            trace.event(category, name, [20.0, 400.0], json!({}));
        }
        trace.event("cuda_runtime", "cudaFree", [21.0, 200.0], json!({}));
        trace.event("cuda_runtime", "cudaMalloc", [222.0, 190.0], json!({}));
        finding_of(&trace, "allocation")["change"].clone()
    };
    let frame = ("python_function", "torch/cuda/memory.py(224): empty_cache");
    assert_eq!(with_free(Some(frame)), "Remove empty_cache()");
    assert_eq!(
        with_free(Some(("cpu_op", "aten::empty"))),
        "Leave the allocator more room"
    );

    let mut without_cache = Synthetic::new();
    for turn in 0..30 {
        let at = 300.0 * f64::from(turn);
        without_cache.event("cuda_runtime", "cudaMalloc", [at, 100.0], json!({}));
        without_cache.mm(at + 100.0, [at + 110.0, 10.0]);
        without_cache.event("cuda_runtime", "cudaFree", [at + 120.0, 100.0], json!({}));
    }
    assert_says(
        &finding_of(&without_cache, "allocation"),
        "advice",
        "NO_CUDA_MEMORY_CACHING",
    );
}

/// One step launches 40 kernels of 5 µs, 50 µs apart. After every `sync_every` of them, it syncs.
fn launches(sync_every: u32) -> Synthetic {
    let mut trace = Synthetic::new();
    for turn in 0..40 {
        let at = 50.0 * f64::from(turn);
        trace.mm(at, [at + 6.0, 5.0]);
        if (turn + 1) % sync_every == 0 {
            trace.op("aten::item", [at + 5.0, 8.0], json!({}));
            trace.event(
                "cuda_runtime",
                "cudaStreamSynchronize",
                [at + 6.0, 6.0],
                json!({}),
            );
        }
    }
    trace
}

#[test]
fn a_graph_removes_only_the_launches_that_it_can_capture() {
    let gain_us = |trace: &Synthetic| {
        finding_of(trace, "launch_overhead")["likely_saves_us"]
            .as_f64()
            .unwrap()
    };
    // A captured launch follows the kernel before it after 1 to 1.5 µs, where it now takes 45.
    let whole = gain_us(&launches(100));
    assert!((39.0 * 43.0..=39.0 * 45.0).contains(&whole), "{whole}");
    let in_pairs = gain_us(&launches(2));
    assert!(
        (20.0 * 43.0..=20.0 * 45.0).contains(&in_pairs),
        "{in_pairs}"
    );
    let finding = finding_of(&launches(2), "launch_overhead");
    assert_says(
        &finding,
        "advice",
        "a step has 19 syncs, such as aten::item",
    );
}

#[test]
fn a_copy_and_the_wait_for_it_are_one_sync_without_operators_too() {
    let mut trace = Synthetic::new();
    for turn in 0..40 {
        let at = 50.0 * f64::from(turn);
        trace.launch(at, "sm90_gemm_bf16", [at + 2.0, 5.0]);
        if turn % 10 == 5 {
            // Only the first copy starts before its call returns, and so blocks by itself.
            let delay = if turn == 5 { 0.5 } else { 1.5 };
            let upload = ("Memcpy HtoD (Pageable -> Device)", [at + 8.0 + delay, 1.0]);
            trace.call("cudaMemcpyAsync", at + 8.0, &[upload]);
            trace.event(
                "cuda_runtime",
                "cudaStreamSynchronize",
                [at + 9.5, 2.0],
                json!({}),
            );
        }
    }
    assert_says(
        &finding_of(&trace, "launch_overhead"),
        "advice",
        "a step has 4 syncs",
    );
}

fn two_chains() -> Synthetic {
    let mut series = Series::new();
    for operators in [["aten::exp", "aten::neg"], ["aten::sqrt", "aten::abs"]] {
        for operator in operators {
            series.bf16(operator, &[&[100_000_000]], 400.0);
        }
        series.matmul(2.5);
    }
    series.trace
}

#[test]
fn one_change_is_one_entry_of_the_plan() {
    let plan = &answer_for("summary", &two_chains(), &[])["plan"];
    assert_eq!(plan[0]["change"], "Compile the model");
    assert_eq!(plan[0]["findings"], json!([1, 2]));
}

#[test]
fn a_gpu_that_is_too_old_is_not_told_to_compile() {
    let mut trace = two_chains();
    trace.root["deviceProperties"][0] =
        json!({"id": 0, "name": "Tesla P100", "computeMajor": 6, "computeMinor": 0});
    assert_eq!(
        finding_of(&trace, "fusion")["change"],
        "Call a fused kernel"
    );
}

#[test]
fn an_optimizer_on_a_cpu_is_told_to_fuse_without_a_device_file() {
    let mut trace = Synthetic::new();
    trace.root = json!({"traceEvents": []});
    trace.range("Optimizer.step#AdamW.step", [0.0, 400.0]);
    for (operator, turn) in ["aten::mul_", "aten::sqrt", "aten::add_"]
        .into_iter()
        .zip(0..)
    {
        trace.op(
            operator,
            [1.0 + 100.0 * f64::from(turn), 100.0],
            tensors("float", &[&[100_000]]),
        );
    }
    assert_says(&finding_of(&trace, "fusion"), "advice", "fused=True");
}

#[test]
fn a_table_that_is_tied_to_the_head_is_not_told_to_be_sparse() {
    let mut trace = causes::dense_embedding();
    let head = tensors("float", &[&[512, 64], &[64, 10_000_000]]);
    trace.run("aten::mm", 10.0, head, "gemm", [905.0, 100.0]);
    assert_eq!(finding_of(&trace, "dense_embedding"), Value::Null);
}

/// A collective of 8 ms runs while the host spends 9 ms on a first launch. A warm run would wait for
/// the collective.
#[test]
fn a_cold_start_does_not_hide_the_next_bottleneck() {
    let link = json!({"correlation": 7, "device": 0});
    let mut trace = Synthetic::new();
    trace.launch(
        1.0,
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
        [5.0, 8000.0],
    );
    trace.event(
        "cuda_runtime",
        "cudaLaunchKernel",
        [10.0, 9000.0],
        link.clone(),
    );
    trace.event("kernel", "gemm", [9010.0, 100.0], link);

    let screen = stdout(&[&trace.save(&Scratch::new(), "t.json")]);
    assert!(screen.contains("saves at most 8.00 ms"), "{screen}");
}

#[test]
fn collectives_that_overlap_count_once() {
    let mut trace = Synthetic::new();
    for (stream, start) in [(20, 10.0), (21, 60.0)] {
        trace.launch(
            1.0 + start / 10.0,
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            [start, 100.0],
        );
        let events = trace.root["traceEvents"].as_array_mut().unwrap();
        let kernel = events
            .iter_mut()
            .rfind(|event| event["cat"] == "kernel")
            .unwrap();
        kernel["tid"] = json!(stream);
        kernel["args"]["stream"] = json!(stream);
    }
    // They run from 10 to 110 µs and from 60 to 160 µs.
    assert_near(
        &answer_for("summary", &trace, &[])["network"]["transfer_us"],
        150.0,
    );
}
