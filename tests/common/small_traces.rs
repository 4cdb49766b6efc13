//! Ways to ask about the traces in `testdata/situations`, and about ones that a test builds.

use super::*;

pub fn situation_rows(command: &str, situation: &str) -> Vec<Value> {
    rows(&[command, &situation_path(situation)])
}

pub fn situation_path(situation: &str) -> String {
    format!("testdata/situations/{situation}")
}

pub fn column_sum(rows: &[Value], key: &str) -> f64 {
    rows.iter().filter_map(|row| row[key].as_f64()).sum()
}

#[track_caller]
pub fn assert_matmul_flops(cases: &[(&str, u64)]) {
    for (situation, flops) in cases {
        assert_eq!(
            situation_summary(situation)["totals"]["matmul_flops"],
            *flops,
            "{situation}"
        );
    }
}

pub fn situation_summary(situation: &str) -> Value {
    ask(&["summary", &situation_path(situation)])
}

pub fn only_row(trace: &Synthetic, options: &[&str]) -> Value {
    rows(&[&["ops", &trace.save(&Scratch::new(), "t.json")], options].concat()).remove(0)
}

pub const GEMM: &str = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_64x3_tn";

pub const NORM: &str = "void at::native::vectorized_layer_norm_kernel<float, float>(int)";

pub fn answer_for(command: &str, trace: &Synthetic, flags: &[&str]) -> Value {
    let scratch = Scratch::new();
    ask(&[&[command, &trace.save(&scratch, "t.json")], flags].concat())
}

pub fn finding_kinds(summary: &Value) -> Vec<&str> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

pub fn counted_template(name: &str, mut args: Value) -> Value {
    args["kernel_backend"] = json!("triton");
    (args["kernel_flop"], args["kernel_num_gb"]) = (json!(2_000_000_000), json!(0.000_001));
    only_row(
        Synthetic::new().run(name, 1.0, args, name, [10.0, 10.0]),
        &[],
    )
}

pub fn set_grids(trace: &mut Synthetic, blocks: u64) {
    for event in trace.root["traceEvents"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|event| event["cat"] == "kernel")
    {
        (event["args"]["grid"], event["args"]["block"]) =
            (json!([blocks, 1, 1]), json!([128, 1, 1]));
    }
}

pub fn ask_about(trace: &Synthetic, args: &[&str]) -> Value {
    ask(&[args, &[&trace.save(&Scratch::new(), "t.json")]].concat())
}

/// The GPU runs behind the host, and waits 600 µs for the last step.
pub fn four_steps() -> Synthetic {
    let mut trace = Synthetic::new();
    for (step, start) in [1000.0, 1100.0, 1200.0, 1900.0].into_iter().enumerate() {
        let host = 960.0 + 10.0 * step as f64;
        trace
            .range(&format!("ProfilerStep#{}", step + 5), [host, 10.0])
            .mm(host + 1.0, [start, 100.0]);
    }
    trace
}

pub const ATTENTION: &str = "void flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, cutlass::bfloat16_t> >(Params)";

/// Kernels of 100 µs, back to back, each launched well ahead by the operator beside it, if any.
pub fn kernel_series(kernels: &[(&str, &str)]) -> Synthetic {
    let mut trace = Synthetic::new();
    for (index, (op, kernel)) in kernels.iter().enumerate() {
        let host = 10.0 * (index + 1) as f64;
        let span = [100.0 * (index + 1) as f64, 100.0];
        match *op {
            "" => trace.launch(host, kernel, span),
            op => trace.run(op, host, json!({}), kernel, span),
        };
    }
    trace
}
