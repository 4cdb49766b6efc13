//! Traces long enough that each stage cuts them into pieces for its threads.

use crate::common::*;
use serde_json::{Value, json};

const LAYERS: u64 = 3001;
const PERIOD_US: f64 = 2000.0;

fn find<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == value)
        .unwrap_or_else(|| panic!("no {value} in {rows}"))
}

fn numbered(mut args: Value, layer: u64) -> Value {
    args["Sequence number"] = json!(layer);
    args
}

/// Each layer is a product of 100 µs and a chain of two 400 µs kernels. All backward products
/// follow.
fn training_step() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.event(
        "python_function",
        "nn.Module: Net_0",
        [1.0, LAYERS as f64 * PERIOD_US],
        json!({}),
    );
    for layer in 0..LAYERS {
        let at = 10.0 + layer as f64 * PERIOD_US;
        let matrices = tensors(BF16, &[&[1000, 1000], &[1000, 1000]]);
        let vector = tensors("float", &[&[100_000_000]]);
        trace.event(
            "python_function",
            &format!("nn.Module: Linear_{}", layer % 2),
            [at, 8.0],
            json!({}),
        );
        trace.run(
            "aten::mm",
            at + 1.0,
            numbered(matrices, layer),
            "gemm",
            [at + 20.0, 100.0],
        );
        trace.event(
            "python_function",
            "nn.Module: Gate_0",
            [at + 9.0, 11.0],
            json!({}),
        );
        trace.run(
            "aten::exp",
            at + 10.0,
            vector.clone(),
            "exp",
            [at + 120.0, 400.0],
        );
        trace.run("aten::neg", at + 15.0, vector, "neg", [at + 520.0, 400.0]);

        let at = 10.0 + (2 * LAYERS - 1 - layer) as f64 * PERIOD_US;
        trace
            .op(
                "MmBackward0",
                [at, 8.0],
                numbered(json!({"Fwd thread id": 1}), layer),
            )
            .mm(at + 1.0, [at + 20.0, 100.0]);
    }
    trace
}

#[test]
fn chains_gaps_and_backward_links_cross_the_pieces() {
    let scratch = Scratch::new();
    let path = training_step().save(&scratch, "t.json");
    let layers = LAYERS as f64;
    let summary = ask(&[&path]);
    assert_eq!(
        summary["totals"]["matmul_flops"],
        2 * LAYERS * 2_000_000_000
    );
    assert_eq!(summary["timeline"]["busy_us"], layers * 1000.0);

    let fusion = find(&summary["findings"], "kind", "fusion");
    assert_eq!(
        (&fusion["where"], &fusion["calls"]),
        (&json!("Gate, unfused: 2 kernels"), &json!(LAYERS))
    );
    let gaps = find(&summary["findings"], "kind", "host_work");
    assert_eq!(gaps["calls"], 2 * LAYERS - 1);
    assert_eq!(gaps["saves_us"], layers * 1100.0 + (layers - 1.0) * 1900.0);

    let modules = &ask(&["ops", &path, "--by", "module"])["rows"];
    for (name, count) in [("Net_0/Linear_0", 1501.0), ("Net_0/Linear_1", 1500.0)] {
        assert_eq!(
            find(modules, "name", name)["backward_us"],
            count * 100.0,
            "{name}"
        );
    }
}

#[test]
fn the_number_of_threads_changes_no_digit() {
    let scratch = Scratch::new();
    let path = training_step().save(&scratch, "t.json");
    for command in [
        &["summary", &path, "--format", "json"][..],
        &["annotate", &path, "-o", "-"],
    ] {
        let [one, five] = ["1", "5"].map(|jobs| stdout(&[command, &["--jobs", jobs]].concat()));
        assert!(one == five, "{command:?}");
    }
}

#[test]
fn a_fused_optimizer_counts_once_however_far_apart_its_calls_are() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let lists = json!({"Input Dims": [[], []], "Input type": ["TensorList", "TensorList"]});
    trace.op(
        "torch::autograd::AccumulateGrad",
        [1.0, 2.0],
        tensors("float", &[&[1000]]),
    );
    trace.op("aten::_fused_adamw_", [5.0, 3.0], lists.clone());
    for index in 0..10_000 {
        trace.op(
            "aten::neg",
            [10.0 + 2.0 * f64::from(index), 1.0],
            tensors("float", &[&[4]]),
        );
    }
    trace.op("aten::_fused_adamw_", [30_000.0, 4.0], lists);
    let rows = &ask(&["ops", &trace.save(&scratch, "t.json")])["rows"];
    let adam = find(rows, "name", "aten::_fused_adamw_");
    let neg = find(rows, "name", "aten::neg");
    assert_eq!(
        [&adam["calls"], &adam["time_us"], &adam["flops"]],
        [&json!(1), &json!(7.0), &json!(12_000)]
    );
    assert_eq!(
        [&neg["calls"], &neg["time_us"]],
        [&json!(10_000), &json!(10_000.0)]
    );
}
