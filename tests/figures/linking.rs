//! Which work belongs to which operator, rank and GPU, and that each piece counts once.

use crate::common::small_traces::*;
use crate::common::*;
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
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn every_microsecond_lands_in_one_bucket() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn each_gpu_has_its_own_timeline() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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

#[test]
fn an_operator_that_launched_nothing_goes_with_the_gpu_in_use() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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

#[test]
fn ranks_merged_into_one_file_keep_their_own_work() {
    assert_matmul_flops(&[("merged_ranks_same_ids.json.gz", 1 << 39)]);
    let steps = situation_rows("steps", "merged_ranks_same_ids.json.gz");
    let of_second: Vec<Value> = steps.into_iter().filter(|row| row["gpu"] == 1).collect();
    assert_eq!(column_sum(&of_second, "matmul_flops"), (1u64 << 38) as f64);
    for row in situation_rows("steps", "merged_nodes_same_gpu_number.json.gz") {
        assert!(
            row["matmul_flops"].as_u64().unwrap() <= 3 << 38 && row["mfu"].as_f64() <= Some(1.0)
        );
    }
}

#[test]
fn a_launch_belongs_to_its_operator_whatever_the_clocks_say() {
    assert_matmul_flops(&[
        ("launch_outlives_operator.json", 1 << 38),
        ("launch_starts_in_sibling.json", 1 << 31),
    ]);
    assert_eq!(
        situation_summary("launch_outlives_operator.json")["coverage"]["unmodeled_us"],
        0.0
    );
}

#[test]
fn ranks_that_share_a_row_keep_their_kernels_when_sorted_by_time() {
    let mut trace = Synthetic::new();
    let mut events = Vec::new();
    for (pid, at, time) in [(51, 1.0, 10.0), (50, 20.0, 200.0)] {
        let mut rank = Synthetic::new();
        rank.mm(at, [at + 10.0, time]);
        for mut event in rank.root["traceEvents"].as_array().unwrap().clone() {
            event["pid"] = json!(if event["cat"] == "kernel" { 0 } else { pid });
            events.push(event);
        }
    }
    trace.root["traceEvents"] = json!(events);
    assert_eq!(only_row(&trace, &["--rank", "0"])["time_us"], 200.0);
    assert_eq!(only_row(&trace, &["--rank", "1"])["time_us"], 10.0);
}

#[test]
fn an_unknown_operator_is_divided_among_its_kernels_families() {
    let mut trace = Synthetic::new();
    trace
        .op("my::block", [1.0, 9.0], json!({}))
        .launch(2.0, GEMM, [20.0, 30.0])
        .launch(4.0, NORM, [50.0, 10.0]);
    let rows = answer_for("ops", &trace, &["--by", "family"])["rows"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        (column(&rows, "name"), column(&rows, "time_us")),
        (json!(["matmul", "norm"]), json!([30.0, 10.0]))
    );
}
