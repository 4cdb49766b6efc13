//! FLOPs and bytes in whole traces, where versions, wrappers or missing arguments get in the way.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

#[test]
fn the_documented_formula_file_costs_experts_without_weights() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn reentrant_checkpointing_is_recomputation_too() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn sparse_and_fake_matmuls_are_not_counted_as_dense_work() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn each_version_has_its_own_schema() {
    assert_matmul_flops(&[
        ("fa4_full.json", 4 * 4 * 16 * 8192 * 8192 * 128),
        ("fa3_old_causal.json", 4 * 4 * 16 * 128 * 8192 * 8193 / 2),
        ("fa3_qv.json", 2 * 32 * 128 * 4096 * (64 + 512 + 512)),
        ("efficient_torch22.json", 4 * 8 * 16 * 2048 * 2048 * 64),
        ("foreach_mm.json", 8 * 2 * 2048 * 2048 * 2048),
        ("vllm_fused_experts.json", 2 * 4096 * 2 * 3 * 14336 * 4096),
    ]);
    // A rank with an eighth of the experts.
    assert_near(
        &situation_summary("moe_ep.json")["totals"]["matmul_flops"],
        360_777_252_864.0,
    );
    assert_near(
        &situation_summary("scaled_mm_torch24.json")["totals"]["bytes"],
        274_726_920.0,
    );
}

#[test]
fn what_is_not_recorded_is_never_exact() {
    for situation in [
        "unknown_attention_schema.json",
        "fa2_old_window.json",
        "fa3_kvcache.json",
    ] {
        let row = &situation_rows("ops", situation)[0];
        assert!(
            row["inferred"] == true || row["flops"].is_null(),
            "{situation}"
        );
    }
}

#[test]
fn work_that_did_not_run_is_not_counted() {
    assert_matmul_flops(&[
        ("dtensor_first_call.json.gz", 2_621_440),
        ("dtensor_second_call.json.gz", 2_621_440),
        ("selective_checkpoint.json.gz", 2_752_512),
        ("lora_checkpoint.json.gz", 1_081_344),
    ]);
    for (situation, flops) in [
        ("selective_checkpoint.json.gz", 0.0),
        ("gradient_penalty_tied.json.gz", 0.0),
        ("lora_checkpoint.json.gz", 475_136.0),
    ] {
        assert_eq!(
            column_sum(
                &situation_rows("steps", situation),
                "recompute_matmul_flops"
            ),
            flops,
            "{situation}"
        );
    }
}

#[test]
fn a_compiled_graph_on_a_cpu_is_work() {
    // Of 549 ms outside operators, 455 are inside compiled graphs.
    assert!(
        situation_summary("compiled_on_cpu.json.gz")["timeline"]["idle_us"]
            .as_f64()
            .unwrap()
            < 150e3
    );
}

#[test]
fn a_sharded_rank_has_its_own_parameters_and_arithmetic() {
    let parameter_bytes = read_json("testdata/sharded/expected.json");
    // Two products forward and three backward. FSDP gathers whole weights.
    let whole = 5 * 2 * 8 * 256 * 1024;
    for (way, flops, hidden) in [("fsdp", whole, 1024), ("tensor", whole / 2, 512)] {
        let trace = format!("testdata/sharded/{way}/rank1.json.gz");
        let memory = ask(&["memory", &trace]);
        assert_eq!(memory["parameter_bytes"], parameter_bytes[way], "{way}");
        // The hidden layer, before and after its activation.
        assert_eq!(memory["activation_peak_bytes"], 2 * 8 * hidden * 4, "{way}");
        assert_eq!(ask(&[&trace])["totals"]["matmul_flops"], flops, "{way}");
        assert_eq!(
            ask(&[&format!("testdata/sharded/{way}")])["totals"]["matmul_flops"],
            2 * flops,
            "{way}"
        );
    }
}

#[test]
fn a_mode_that_fakes_its_result_did_no_work() {
    let square = tensors("float", &[&[100, 100], &[100, 100]]);
    let mut trace = Synthetic::new();
    for at in [0.0, 1000.0] {
        trace.op("aten::mm", [at, 900.0], square.clone()).op(
            "PythonDispatchMode",
            [at + 1.0, 800.0],
            square.clone(),
        );
        trace.op("aten::mm", [at + 2.0, 500.0], square.clone());
    }
    trace
        .op("aten::empty_strided", [1600.0, 5.0], json!({}))
        .op("aten::detach", [1610.0, 1.0], json!({}));
    assert_eq!(
        ask_about(&trace, &["summary"])["totals"]["matmul_flops"],
        2 * 100 * 100 * 100
    );
}

#[test]
fn what_no_cpu_could_do_has_no_cost() {
    // 2 TFLOP in a millisecond, and in a second.
    for (time, flops) in [(1e3, Value::Null), (1e6, json!(2_000_000_000_000_u64))] {
        let mut trace = Synthetic::new();
        trace.op(
            "aten::mm",
            [0.0, time],
            tensors("float", &[&[10_000, 10_000], &[10_000, 10_000]]),
        );
        assert_eq!(only_row(&trace, &[])["flops"], flops);
    }
}

#[test]
fn flex_attention_is_counted_without_its_mask() {
    let row = counted_template(
        "triton_tem_fused_flex_attention_0",
        tensors(BF16, &[&[1_u64, 5, 1000, 100][..]; 4]),
    );
    assert_eq!(
        json!([row["family"], row["inferred"], row["flops"]]),
        json!(["attention", true, 4 * 5 * 1000 * 1000 * 100])
    );
}

#[test]
fn a_bound_on_traffic_is_no_coverage() {
    let mut trace = Synthetic::new();
    trace.run(
        "my_triton_kernel",
        1.0,
        tensors("float", &[&[1000, 1000], &[1000]]),
        "my_triton_kernel",
        [10.0, 100.0],
    );
    // It was given a whole cache, which it cannot have read in that time.
    trace.run(
        "my::lookup",
        6.0,
        tensors("float", &[&[1 << 32]]),
        "lookup",
        [110.0, 50.0],
    );
    let summary = answer_for("summary", &trace, &[]);
    let rows = summary["top_ops"].as_array().unwrap();
    assert_eq!(
        (column(rows, "least_bytes"), column(rows, "bytes")),
        (json!([4_004_000, null]), json!([null, null]))
    );
    assert_eq!(
        (&rows[0]["inferred"], &summary["coverage"]["modeled_us"]),
        (&json!(true), &json!(0.0))
    );
}

#[test]
fn a_profilers_wrapper_counts_only_without_the_real_operator() {
    let query = json!([2, 4, 8]);
    let cache = json!([100, 1, 2, 8]);
    let wrapper = json!({
        "Input Dims": [query, [999], query, cache, cache, [3], [30], [2]],
        "Input type": [BF16, "unsigned char", BF16, BF16, BF16, "int", "int", "int"],
    });
    let real = json!({
        "Input Dims": [query, [999], query, cache, cache, [], [3], [30], [2], []],
        "Input type": [BF16, "unsigned char", BF16, BF16, BF16, "Scalar", "int", "int", "int", "Scalar"],
        "Concrete Inputs": ["", "", "", "", "", "0.1", "", "", "", "1"],
    });
    let name = "sglang_profiler::attention_paged_attention_ragged_98";
    let mut trace = Synthetic::new();
    trace.run(name, 0.0, wrapper.clone(), "decode", [10.0, 5.0]);
    trace
        .op(name, [20.0, 20.0], wrapper)
        .launch(21.0, "prepare", [45.0, 1.0]);
    trace.run(
        "aiter::paged_attention_ragged",
        25.0,
        real,
        "decode",
        [50.0, 5.0],
    );
    let scratch = Scratch::new();
    let summary = ask(&[&trace.save(&scratch, "decode.json")]);
    // Two calls, each of 4 heads of size 8 on 30 keys.
    assert_eq!(summary["totals"]["matmul_flops"], 2 * (2 * 4 * 30 * 16));
}
