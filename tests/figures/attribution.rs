//! Which module, phase, formula or bucket a kernel's time and cost are credited to.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

fn row_named<'a>(rows: &'a [Value], name: &str) -> &'a Value {
    let found = rows
        .iter()
        .find(|row| row["name"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {rows:?}"))
}

fn kernels_of(trace: &mut Synthetic) -> impl Iterator<Item = &mut Value> {
    let events = trace.root["traceEvents"].as_array_mut().unwrap();
    events.iter_mut().filter(|event| event["cat"] == "kernel")
}

fn rows_of(answer: &Value) -> &[Value] {
    answer["rows"].as_array().unwrap()
}

#[test]
fn a_filter_by_module_keeps_only_that_modules_calls() {
    let mut trace = Synthetic::new();
    for (layer, kernel_us) in [10.0, 20.0, 40.0].into_iter().enumerate() {
        let at = 100.0 * layer as f64;
        let name = format!("nn.Module: Block_{}", [0, 1, 10][layer]);
        trace.event("python_function", &name, [at, 50.0], json!({}));
        trace.mm(at + 1.0, [at + 10.0, kernel_us]);
    }
    for by in ["shape", "name", "family"] {
        let answer = answer_for("ops", &trace, &["--filter", "Block_1", "--by", by]);
        assert_eq!(column(rows_of(&answer), "time_us"), json!([20.0]), "{by}");
        assert_near(&answer["rows"][0]["time_fraction"], 20.0 / 70.0);
    }
}

#[test]
fn the_optimizers_time_is_not_forward_time() {
    let mut trace = Synthetic::new();
    trace.event(
        "python_function",
        "nn.Module: Net_0",
        [0.0, 50.0],
        json!({}),
    );
    trace.mm(1.0, [10.0, 20.0]);
    trace.range("Optimizer.step#SGD.step", [100.0, 50.0]);
    trace.run(
        "aten::_foreach_add_",
        101.0,
        json!({}),
        "multi_tensor_apply_kernel",
        [110.0, 7.0],
    );
    let answer = answer_for("ops", &trace, &["--by", "module"]);
    assert_eq!(column_sum(rows_of(&answer), "forward_us"), 20.0);
    assert_eq!(column_sum(rows_of(&answer), "optimizer_us"), 7.0);
}

#[test]
fn a_graphs_annotations_give_modules_and_phases() {
    let marks = [
        ("layers.0.mlp", "forward"),
        ("layers.1.mlp", "forward"),
        ("layers.1.mlp", "backward"),
    ];
    for as_cuspy_writes_them in [false, true] {
        let mut trace = Synthetic::new();
        let kernels = [
            (GEMM, [10.0, 10.0]),
            (GEMM, [20.0, 20.0]),
            (GEMM, [40.0, 40.0]),
        ];
        trace.call("cudaGraphLaunch", 1.0, &kernels);
        for (kernel, (name, phase)) in kernels_of(&mut trace).zip(marks) {
            if as_cuspy_writes_them {
                let mark = json!([{"name": name, "autograd_phase": phase}]);
                kernel["args"]["annotation"] = json!(mark.to_string());
            } else {
                kernel["args"]["name"] = json!(name);
                kernel["args"]["autograd_phase"] = json!(phase);
            }
        }
        let answer = answer_for("ops", &trace, &["--by", "module"]);
        let second_mlp = row_named(rows_of(&answer), "layers.1.mlp");
        assert_near(&second_mlp["forward_us"], 20.0);
        assert_near(&second_mlp["backward_us"], 40.0);
    }
}

#[test]
fn a_replayed_kernel_takes_shapes_only_from_a_launch_with_its_grid() {
    for (replayed_blocks, expected_flops) in [(64, 4e9), (8, 2e9)] {
        let mut trace = Synthetic::new();
        let inputs = tensors(BF16, &[&[1000, 1000], &[1000, 1000]]);
        trace.run("aten::mm", 1.0, inputs, GEMM, [10.0, 10.0]);
        trace.call("cudaGraphLaunch", 100.0, &[(GEMM, [110.0, 10.0])]);
        for (kernel, blocks) in kernels_of(&mut trace).zip([64, replayed_blocks]) {
            kernel["args"]["grid"] = json!([blocks, 1, 1]);
            kernel["args"]["block"] = json!([128, 1, 1]);
        }
        let summary = answer_for("summary", &trace, &[]);
        assert_near(&summary["totals"]["matmul_flops"], expected_flops);
    }
}

#[test]
fn a_formula_can_score_a_kernel_outside_any_operator() {
    let mut trace = Synthetic::new();
    trace.launch(1.0, "void my::scale<float>(float*)", [10.0, 10.0]);
    set_grids(&mut trace, 1000);
    let scratch = Scratch::new();
    let formula = "[[operator]]\nname = 'scale'\nfamily = 'elementwise'\n\
                   flops = 'grid[0] * block[0]'\nbytes = '8 * grid[0] * block[0]'";
    let formulas = scratch.write("formulas.toml", formula);
    let row = only_row(&trace, &["--formulas", &formulas]);
    assert_eq!(
        (&row["flops"], &row["bytes"]),
        (&json!(128_000), &json!(1_024_000))
    );
}

#[test]
fn the_peaks_of_another_gpu_give_a_warning_and_no_fixes_for_kernels() {
    let mut trace = Synthetic::new();
    trace.root["deviceProperties"][0] = json!({"id": 0, "name": "NVIDIA\u{a0}GeForce RTX 3090"});
    // 2 GFLOP in 32 µs are 88% of this GPU's peak.
    for call in 0..20 {
        trace.mm(5.0 * f64::from(call), [10.0 + 32.0 * f64::from(call), 32.0]);
    }
    let own = answer_for("summary", &trace, &[]);
    let own_id = own["device"]["id"].as_str().unwrap();
    assert!(
        !codes(&answer_for("summary", &trace, &["--device", own_id])).contains(&"device_mismatch")
    );
    let other = answer_for("summary", &trace, &["--device", "h100-sxm"]);
    assert!(codes(&other).contains(&"device_mismatch"));
    assert!(!finding_kinds(&other).contains(&"below_roof"));
}

#[test]
fn paged_attention_takes_its_lengths_from_the_iterations_range() {
    let mut trace = Synthetic::new();
    trace.range(
        "step[DECODE bs=2 g_sq=2 g_sk=30 g_sqsq=2 g_sqsk=30]",
        [0.0, 100.0],
    );
    let cache = &[500, 1, 2, 16][..];
    let inputs = tensors(
        BF16,
        &[&[2, 4, 16], &[99], &[2, 4, 16], cache, cache, &[3], &[4096]],
    );
    let name = "sglang_profiler::attention_paged_attention_ragged_98";
    trace.run(
        name,
        1.0,
        inputs,
        "paged_attention_ll4mi_QKV_mfma16_kernel",
        [10.0, 10.0],
    );
    // Four heads see 30 keys, with a multiply-add for each element of a key and of a value.
    assert_eq!(
        only_row(&trace, &[])["matmul_flops"],
        2 * 4 * 30 * (16 + 16)
    );
}

#[test]
fn kernels_of_other_communication_libraries_are_communication() {
    for situation in ["userbuffers_kernels.json", "mori_kernels.json"] {
        assert_near(
            &situation_summary(situation)["coverage"]["communication_us"],
            1200.0,
        );
    }
}

#[test]
fn a_trace_of_an_ascend_npu_is_no_run_on_a_cpu() {
    let summary = situation_summary("other_accelerator.json");
    assert!(codes(&summary).contains(&"unknown_accelerator"));
    assert!(
        !summary["verdict"]["message"]
            .as_str()
            .unwrap()
            .starts_with("CPU-bound")
    );
}

/// One step with a forward matmul of 2 GFLOP, and a compiled backward graph. That has `gradients`
/// matmuls of the same FLOPs but other shapes, and one with the forward matmul's own shapes.
fn step_with_recomputation(gradients: usize) -> Value {
    let forward_inputs = tensors(BF16, &[&[500, 1000], &[1000, 2000]]);
    let mut trace = Synthetic::new();
    trace.range("ProfilerStep#1", [0.0, 1000.0]);
    trace.run("aten::mm", 1.0, forward_inputs.clone(), GEMM, [10.0, 20.0]);
    let node = "CompiledFunctionBackward";
    trace.op(
        &format!("autograd::engine::evaluate_function: {node}"),
        [100.0, 500.0],
        json!({}),
    );
    trace.op(node, [101.0, 490.0], json!({}));
    trace.run("aten::mm", 110.0, forward_inputs, GEMM, [120.0, 20.0]);
    let of_input: &[&[u64]] = &[&[500, 2000], &[2000, 1000]];
    let of_weight: &[&[u64]] = &[&[1000, 500], &[500, 2000]];
    let gradient_shapes = [of_input, of_weight, of_weight];
    for (shapes, at) in gradient_shapes[..gradients]
        .iter()
        .zip([200.0, 300.0, 400.0])
    {
        trace.run(
            "aten::mm",
            at,
            tensors(BF16, shapes),
            GEMM,
            [at + 10.0, 20.0],
        );
    }
    answer_for("steps", &trace, &[])["rows"][0].clone()
}

#[test]
fn recomputation_in_a_compiled_backward_graph_does_not_count_towards_mfu() {
    let step = step_with_recomputation(2);
    assert_near(&step["mfu"], step["hfu"].as_f64().unwrap() * 3.0 / 4.0);
    assert_eq!(step["is_upper_bound"], false);

    // With one gradient, the lookalike may be the other gradient.
    let step = step_with_recomputation(1);
    assert_eq!(
        (&step["mfu"], &step["is_upper_bound"]),
        (&step["hfu"], &json!(true))
    );

    // A second gradient of a weight shows a second forward matmul, in a kernel without a cost.
    assert_eq!(step_with_recomputation(3)["recompute_matmul_flops"], 0);
}
