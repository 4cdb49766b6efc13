//! The rules that every prediction keeps: its bounds, what a step is, and CUDA's own ordering.

use crate::common::small_traces::*;
use crate::common::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

/// One launch: the host's time before it, its kernel's time, and whether the host then waits.
type Launch = (u32, u32, bool);

/// A trace that keeps CUDA's rules. The host runs ahead of the GPU until it waits.
fn trace_of(steps: &[Vec<Launch>]) -> Synthetic {
    let mut trace = Synthetic::new();
    let mut host = 1000.0;
    let mut gpu_free: f64 = 0.0;
    for (number, launches) in steps.iter().enumerate() {
        let step_start = host;
        for &(pause, kernel_us, waits) in launches {
            host += f64::from(pause);
            let kernel_start = gpu_free.max(host + 6.0);
            trace.mm(host, [kernel_start, f64::from(kernel_us)]);
            gpu_free = kernel_start + f64::from(kernel_us);
            host += 5.0;
            if waits {
                let wait = [host, gpu_free + 1.0 - host];
                trace.event("cuda_runtime", "cudaDeviceSynchronize", wait, json!({}));
                host = gpu_free + 2.0;
            }
        }
        trace.range(
            &format!("ProfilerStep#{number}"),
            [step_start, host - step_start],
        );
    }
    trace
}

#[track_caller]
fn assert_keeps_between_factor_and_all(prediction: &Value, factor: f64) {
    for time in ["span_us", "step_us"] {
        let before = prediction[time].as_f64().unwrap();
        let after = prediction[format!("predicted_{time}")].as_f64().unwrap();
        let rounding_us = 0.05;
        let possible = factor * before - rounding_us..=before + rounding_us;
        assert!(possible.contains(&after), "{factor}: {prediction}");
    }
}

fn launch() -> impl Strategy<Value = Launch> {
    (1..400_u32, 1..400_u32, prop::bool::weighted(0.2))
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_selection_keeps_between_the_factor_and_all_of_its_time(
        steps in prop::collection::vec(prop::collection::vec(launch(), 1..6), 3..5),
        step in prop::option::of(0..3_u32),
        target in prop::sample::select(vec!["host", "matmul", "*"]),
        factor in 0.05..1.0_f64,
    ) {
        let scale = format!("{target}={factor}");
        let step = step.map(|step| step.to_string());
        let mut flags = vec!["--scale", &scale];
        if let Some(step) = &step {
            flags.extend(["--step", step]);
        }
        let prediction = answer_for("whatif", &trace_of(&steps), &flags);
        assert_keeps_between_factor_and_all(&prediction, factor);
    }
}

#[test]
fn each_step_of_a_job_keeps_between_the_factor_and_all_of_its_time() {
    for job in ["testdata/replay/data-parallel", "testdata/replay/pipeline"] {
        for step in rows(&["steps", job, "--rank", "0"]) {
            let step = step["step"].to_string();
            for scale in ["host=0.5", "matmul=0.5", "host@1=0.5"] {
                let prediction = ask(&["whatif", job, "--step", &step, "--scale", scale]);
                assert_keeps_between_factor_and_all(&prediction, 0.5);
            }
        }
    }
}

#[test]
fn a_step_does_not_include_the_time_outside_the_steps() {
    let mut trace = Synthetic::new();
    trace.op("aten::zeros", [0.0, 9000.0], json!({}));
    for step in 0..2 {
        let start = 10_000.0 + 500.0 * f64::from(step);
        trace.range(&format!("ProfilerStep#{step}"), [start, 500.0]);
        trace.op("aten::relu", [start, 500.0], json!({}));
    }
    let prediction = answer_for("whatif", &trace, &["--scale", "host=1"]);
    assert_near(&prediction["step_us"], 500.0);
}

#[test]
fn predictions_keep_cudas_rules() {
    for (situation, scale, expected_us) in [
        // A graph's launch waits for every branch of the launch before.
        ("graph_with_two_branches.json", "matmul=0.25", 4010.0),
        // Cuspy gives -1 for the awaited stream, and the wait still holds.
        ("cuspy_stream_waits.json", "matmul=0.2", 3006.0),
        // `cudaFreeAsync` never blocks the host.
        ("free_async.json", "matmul=2", 2000.0),
        // A graph's launch that waits for room in the queue waits for the GPU.
        ("graph_launch_held_back.json.gz", "matmul=0.5", 6000.0),
    ] {
        let prediction = ask(&["whatif", &situation_path(situation), "--scale", scale]);
        let predicted_us = prediction["predicted_span_us"].as_f64().unwrap();
        assert!(
            (predicted_us / expected_us - 1.0).abs() < 0.03,
            "{situation}: {predicted_us}"
        );
    }
}

/// Each of four layers is a norm of 100 µs, and then a matmul of 400 µs beside attention of 300 µs.
#[test]
fn branches_rejoin_inside_a_graph() {
    let mut kernels = Vec::new();
    for layer in 0..4 {
        let start = 10.0 + 500.0 * f64::from(layer);
        kernels.push((NORM, [start, 100.0]));
        kernels.push((GEMM, [start + 100.0, 400.0]));
        kernels.push((ATTENTION, [start + 101.0, 300.0]));
    }
    let mut trace = Synthetic::new();
    trace.call("cudaGraphLaunch", 1.0, &kernels);
    for event in trace.root["traceEvents"].as_array_mut().unwrap() {
        event["args"]["stream"] = json!(if event["name"] == ATTENTION { 21 } else { 7 });
    }
    for (scale, layer_us) in [("matmul=0.25", 400.0), ("attention=2", 700.0)] {
        let prediction = answer_for("whatif", &trace, &["--scale", scale]);
        let predicted_us = prediction["predicted_span_us"].as_f64().unwrap();
        assert!(
            (predicted_us - 4.0 * layer_us).abs() < 15.0,
            "{scale}: {predicted_us}"
        );
    }
}

#[test]
fn the_rows_of_a_path_on_a_cpu_add_up_and_name_custom_autograd_nodes() {
    let path = ask(&["path", "testdata/jobs/pipeline"]);
    let mut by_operator = path["rows"].as_array().unwrap().clone();
    by_operator.retain(|row| row["by"] == "operator");
    let share = column_sum(&by_operator, "time_us") / path["span_us"].as_f64().unwrap();
    assert!((share - 1.0).abs() < 1e-3, "{share}");
    let node = by_operator
        .iter()
        .find(|row| row["name"] == "PauseBackward");
    assert_eq!(node.unwrap()["cause"], "compute");
}
