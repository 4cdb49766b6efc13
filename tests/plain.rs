//! Traces without shapes, markers or a warm-up.

mod common;

use common::*;
use serde_json::{Value, json};

const SGEMM: &str = "ampere_sgemm_128x64_tn";
const GEMM: &str = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_64x3_tn";
const ATTENTION: &str = "void flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, cutlass::bfloat16_t> >(Params)";
const NORM: &str = "void at::native::vectorized_layer_norm_kernel<float, float>(int)";
const MUL: &str = "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, float, \
                   at::native::binary_internal::MulFunctor<float> >, at::detail::Array<char*, 3> >(int)";

/// Kernels of 100 µs, back to back, each launched well ahead by the operator beside it, if any.
fn series(kernels: &[(&str, &str)]) -> Synthetic {
    let mut trace = Synthetic::new();
    for (index, (op, kernel)) in kernels.iter().enumerate() {
        let (host, span) = (
            10.0 * (index + 1) as f64,
            [100.0 * (index + 1) as f64, 100.0],
        );
        match *op {
            "" => trace.launch(host, kernel, span),
            op => trace.run(op, host, json!({}), kernel, span),
        };
    }
    trace
}

fn answer(command: &str, trace: &Synthetic, flags: &[&str]) -> Value {
    let scratch = Scratch::new();
    ask(&[&[command, &trace.save(&scratch, "t.json")], flags].concat())
}

fn finding<'a>(summary: &'a Value, kind: &str) -> Option<&'a Value> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == kind)
}

fn step_count(trace: &Synthetic) -> usize {
    answer("steps", trace, &[])["rows"]
        .as_array()
        .unwrap()
        .len()
}

fn set_grids(trace: &mut Synthetic, blocks: u64) {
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

const LAYER: [(&str, &str); 4] = [
    ("", NORM),
    ("", GEMM),
    ("", ATTENTION),
    ("", "my_activation"),
];

#[test]
fn kernel_names_alone_say_where_the_time_goes() {
    let summary = answer(
        "summary",
        &series(&[("", GEMM), ("", GEMM), ("", GEMM), ("", ATTENTION)]),
        &[],
    );
    assert_eq!(summary["verdict"]["limit"], "gpu");
    assert_eq!(
        summary["verdict"]["message"],
        "GPU-bound: matmul 75%, attention 25%."
    );
}

#[test]
fn an_unknown_operator_is_divided_among_its_kernels_families() {
    let mut trace = Synthetic::new();
    trace
        .op("my::block", [1.0, 9.0], json!({}))
        .launch(2.0, GEMM, [20.0, 30.0])
        .launch(4.0, NORM, [50.0, 10.0]);
    let rows = answer("ops", &trace, &["--by", "family"])["rows"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        (column(&rows, "name"), column(&rows, "time_us")),
        (json!(["matmul", "norm"]), json!([30.0, 10.0]))
    );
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
    let summary = answer("summary", &series(&kernels), &[]);
    assert_eq!(finding(&summary, "fusion").unwrap()["saves_us"], 200.0);
    assert_eq!(finding(&summary, "layout").unwrap()["saves_us"], 100.0);
    assert_near(
        &finding(&summary, "precision").unwrap()["floor_us"],
        100.0 * 66.9 / 494.7,
    );
}

#[test]
fn the_inside_of_one_operator_is_not_to_be_fused() {
    let mut trace = series(&[("aten::pow", MUL), ("aten::mean", MUL), ("aten::mul", MUL)]);
    assert!(finding(&answer("summary", &trace, &[]), "fusion").is_some());
    trace.op("my::norm", [5.0, 40.0], json!({}));
    assert!(finding(&answer("summary", &trace, &[]), "fusion").is_none());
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
    let summary = answer("summary", &trace, &[]);
    let advice = |kind| finding(&summary, kind).unwrap()["advice"].as_str().unwrap();
    assert!(
        !advice("data_loading").contains("worker")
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
        answer("summary", &trace, &[])["findings"][0]["where"],
        "idle, host busy, as in ## backward ##"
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
    let summary = answer("summary", &trace, &[]);
    assert_eq!(
        (
            &summary["verdict"]["limit"],
            &summary["findings"][0]["saves_us"]
        ),
        (&json!("warm_up"), &json!(9000.0))
    );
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
    assert!(!codes(&answer("summary", &trace, &["--step", "2"])).contains(&"cold_start"));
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
    let summary = answer("summary", &trace, &[]);
    assert_eq!(
        finding(&summary, "profiler_overhead").unwrap()["saves_us"],
        2000.0
    );
    assert!(!codes(&summary).contains(&"cold_start"));
}

#[test]
fn steps_are_found_and_layers_are_none() {
    let pass = [&[("", "embed")], &LAYER.repeat(4)[..], &[("", "head")]].concat();
    let bare_layers = LAYER.repeat(6);
    assert_eq!(
        [&pass, &bare_layers, &pass.repeat(3)].map(|kernels| step_count(&series(kernels))),
        [1, 1, 3]
    );
    let second = &answer("steps", &series(&pass.repeat(3)), &["--step", "2"])["rows"][0];
    assert_eq!(
        (&second["inferred"], &second["span_us"]),
        (&json!(true), &json!(1800.0))
    );
}

#[test]
fn two_optimizers_end_one_step() {
    let mut trace = Synthetic::new();
    for step in 0..3 {
        let at = 100.0 * f64::from(step);
        trace.run(
            "autograd::engine::evaluate_function: MmBackward0",
            at + 1.0,
            json!({}),
            GEMM,
            [at + 10.0, 5.0],
        );
        for (name, offset) in [
            ("Optimizer.step#Adam.step", 20.0),
            ("Optimizer.step#Muon.step", 40.0),
        ] {
            trace.range(name, [at + offset, 10.0]).launch(
                at + offset + 1.0,
                &format!("update{step}"),
                [at + offset + 5.0, 5.0],
            );
        }
    }
    assert_eq!(step_count(&trace), 3);
}

#[test]
fn a_kernel_that_cannot_fill_the_device_says_so() {
    let (scratch, mut trace) = (Scratch::new(), series(&[("", GEMM)]));
    set_grids(&mut trace, 32);
    let path = trace.save(&scratch, "t.json");
    assert!(stdout(&["ops", &path, "--by", "kernel"]).contains("32 blocks on 132 SMs"));
    run(&["annotate", &path, "-o", &scratch.path("out.json")], 0);
    assert!(
        read_json(scratch.path("out.json"))
            .to_string()
            .contains("32 blocks on 132 SMs")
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
    let summary = answer("summary", &trace, &[]);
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
fn shapes_are_lent_by_what_runs_around_a_kernel() {
    let scratch = Scratch::new();
    let pass = |trace: &mut Synthetic, at: f64, has_shapes: bool| {
        let shapes = |rows: u64| {
            if has_shapes {
                tensors(BF16, &[&[rows, 100], &[100, 100]])
            } else {
                json!({})
            }
        };
        for (index, rows) in [100, 300, 100, 700, 100, 900].into_iter().enumerate() {
            let at = at + 20.0 * index as f64;
            trace.run("aten::mm", at, shapes(rows), GEMM, [at + 5.0, 5.0]);
            trace.launch(at + 10.0, &format!("other{index}"), [at + 15.0, 5.0]);
        }
    };
    let (mut short, mut long) = (Synthetic::new(), Synthetic::new());
    pass(&mut short, 1.0, true);
    (0..3).for_each(|index| pass(&mut long, 1.0 + 200.0 * f64::from(index), false));
    [&mut short, &mut long]
        .into_iter()
        .for_each(|trace| set_grids(trace, 132));
    let lender = short.save(&scratch, "short.json");
    let summary = answer("summary", &long, &["--shapes-from", &lender]);
    assert_eq!(summary["totals"]["matmul_flops"], 3 * 2 * 2200 * 100 * 100);
    assert_eq!(
        summary["coverage"]["inferred_us"],
        summary["coverage"]["modeled_us"]
    );

    set_grids(&mut long, 264);
    let other_size = answer("summary", &long, &["--shapes-from", &lender]);
    assert!(
        other_size["totals"]["matmul_flops"].is_null()
            && codes(&other_size).contains(&"capture_mismatch")
    );
}

#[test]
fn the_screen_is_per_step_when_its_headline_is() {
    let (scratch, mut trace) = (Scratch::new(), series(&[("aten::mm", GEMM); 4]));
    trace
        .range("ProfilerStep#1", [9.0, 20.0])
        .range("ProfilerStep#2", [29.0, 20.0]);
    let screen = stdout(&[&trace.save(&scratch, "t.json")]);
    assert!(screen.contains("Each of 2 steps"));
    assert_eq!(
        screen
            .lines()
            .last()
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["mm", "2", "200", "µs"]
    );
}
