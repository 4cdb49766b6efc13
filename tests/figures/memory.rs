//! The bytes of parameters and activations.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

fn module(trace: &mut Synthetic, name: &str, span: [f64; 2]) {
    trace.event(
        "python_function",
        &format!("nn.Module: {name}"),
        span,
        json!({}),
    );
}

fn allocate(trace: &mut Synthetic, at: u64, bytes: u64) {
    let args = json!({"Device Type": 0, "Device Id": -1, "Addr": at, "Bytes": bytes});
    let event = json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 50, "tid": 50, "ts": at, "args": args});
    trace.root["traceEvents"]
        .as_array_mut()
        .unwrap()
        .push(event);
}

#[test]
fn parameters_are_counted_or_unknown() {
    let cell = tensors(
        "float",
        &[&[8, 64], &[8, 64], &[192, 64], &[192, 64], &[192], &[192]],
    );
    let product = tensors("float", &[&[8, 64], &[64, 64]]);
    for (name, args, bytes) in [
        ("aten::gru_cell", cell, json!(4 * 2 * 192 * 65)),
        ("aten::mm", product, Value::Null),
    ] {
        let mut trace = Synthetic::new();
        module(&mut trace, "Layer_0", [0.0, 100.0]);
        allocate(trace.op(name, [10.0, 50.0], args), 20, 2048);
        assert_eq!(
            ask_about(&trace, &["memory"])["parameter_bytes"],
            bytes,
            "{name}"
        );
    }
}

#[test]
fn operators_between_modules_hold_activations() {
    let mut trace = Synthetic::new();
    module(&mut trace, "Layer_0", [0.0, 90.0]);
    module(&mut trace, "Layer_1", [200.0, 90.0]);
    for at in [10, 110, 210] {
        allocate(
            trace.op("aten::relu", [at as f64, 50.0], tensors("float", &[&[250]])),
            at + 10,
            1000,
        );
    }
    assert_eq!(
        ask_about(&trace, &["memory"])["activation_peak_bytes"],
        3000
    );
}

#[test]
fn memory_that_is_freed_does_not_stand_through_a_pause() {
    let mut trace = Synthetic::new();
    // Each burst holds 1,000 bytes for 2 µs, far less than a sample's stretch.
    for at in [0.0, 50_000.0, 100_000.0] {
        trace.mm(at + 1.0, [at + 10.0, 5.0]);
        for (time, bytes) in [(2.0, 1000), (4.0, -1000)] {
            let args = json!({"Bytes": bytes, "Addr": 64, "Device Type": 1, "Device Id": 0, "Total Allocated": i32::max(bytes, 0)});
            let event = json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 50, "tid": 50, "ts": at + time, "args": args});
            trace.root["traceEvents"]
                .as_array_mut()
                .unwrap()
                .push(event);
        }
    }
    let memory = ask_about(&trace, &["memory"]);
    let samples = memory["over_time"].as_array().unwrap();
    assert_eq!(
        column(samples, "allocated_bytes"),
        json!([1000, 0, 1000, 0, 1000, 0])
    );
    assert_eq!(column(&samples[..3], "at_us"), json!([0.0, 2.0, 50_000.0]));
}

/// An embedding and a head, each with a weight of 1,000 by 64 floats. A backward pass accumulates so
/// many `gradients` of that shape, and is left out if there are none.
fn memory_of_embedding_and_head(gradients: u32) -> Value {
    let weight = &[1000, 64][..];
    let mut trace = Synthetic::new();
    module(&mut trace, "Embedding_0", [0.0, 100.0]);
    let lookup = json!({"Input Dims": [weight, [8]], "Input type": ["float", "long int"]});
    allocate(trace.op("aten::embedding", [10.0, 50.0], lookup), 20, 2048);
    module(&mut trace, "Linear_0", [200.0, 100.0]);
    trace.op(
        "aten::linear",
        [210.0, 50.0],
        tensors("float", &[&[8, 64], weight]),
    );
    if gradients > 0 {
        let node = "autograd::engine::evaluate_function: EmbeddingBackward0";
        trace.op(node, [400.0, 50.0], json!({}));
        trace.op(
            "aten::embedding_backward",
            [410.0, 30.0],
            tensors("float", &[&[8, 64]]),
        );
    }
    for gradient in 0..gradients {
        let at = 460.0 + 30.0 * f64::from(gradient);
        let name = "torch::autograd::AccumulateGrad";
        trace.op(
            &format!("autograd::engine::evaluate_function: {name}"),
            [at, 20.0],
            json!({}),
        );
        trace.op(name, [at + 1.0, 10.0], tensors("float", &[weight]));
    }
    ask_about(&trace, &["memory"])
}

#[test]
fn a_tied_weight_counts_once_or_makes_the_total_an_upper_bound() {
    for (gradients, weights, is_upper_bound) in [(1, 1, false), (2, 2, false), (0, 2, true)] {
        let memory = memory_of_embedding_and_head(gradients);
        assert_eq!(
            memory["parameter_bytes"],
            weights * 4 * 1000 * 64,
            "{gradients}"
        );
        assert_eq!(
            memory["parameter_bytes_is_upper_bound"], is_upper_bound,
            "{gradients}"
        );
    }
}

#[test]
fn a_part_shows_the_weights_that_only_the_gradients_reveal() {
    let weight = &[1000, 64][..];
    let mut trace = Synthetic::new();
    module(&mut trace, "Layer_0", [0.0, 100.0]);
    trace.op("aten::einsum", [10.0, 50.0], json!({}));
    trace.launch(30.0, "sm90_gemm_bf16", [40.0, 10.0]);
    let args = json!({"Device Type": 1, "Device Id": 0, "Addr": 64, "Bytes": 2048, "Total Allocated": 1_000_000});
    let allocation = json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 50, "tid": 50, "ts": 20, "args": args});
    trace.root["traceEvents"]
        .as_array_mut()
        .unwrap()
        .push(allocation);
    let name = "torch::autograd::AccumulateGrad";
    trace.op(
        &format!("autograd::engine::evaluate_function: {name}"),
        [400.0, 20.0],
        json!({}),
    );
    trace.op(name, [401.0, 10.0], tensors("float", &[weight]));

    for flags in [&["memory"][..], &["memory", "--module", "Layer"]] {
        let memory = ask_about(&trace, flags);
        assert_eq!(
            memory["over_time"][0]["parameter_bytes"],
            4 * 1000 * 64,
            "{flags:?}"
        );
    }
}
