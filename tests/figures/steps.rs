//! Where steps begin and end, with and without the profiler's markers.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::json;

fn step_count(trace: &Synthetic) -> usize {
    answer_for("steps", trace, &[])["rows"]
        .as_array()
        .unwrap()
        .len()
}

const LAYER: [(&str, &str); 4] = [
    ("", NORM),
    ("", GEMM),
    ("", ATTENTION),
    ("", "my_activation"),
];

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
fn iterations_that_touch_are_still_steps() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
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
fn the_first_step_starts_at_its_marker() {
    let summary = situation_summary("loader_in_only_step.json.gz");
    assert_eq!(summary["findings"][0]["kind"], "data_loading");
    assert!((summary["findings"][0]["saves_us"].as_f64().unwrap() / 1e6 - 1.0).abs() < 0.05);
}

#[test]
fn a_first_step_that_only_waits_is_part_of_the_run() {
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#1", [0.0, 1000.0])
        .range("ProfilerStep#2", [1000.0, 200.0])
        .mm(1001.0, [1010.0, 100.0]);
    trace
        .range("ProfilerStep#3", [1200.0, 200.0])
        .mm(1201.0, [1210.0, 100.0]);
    let span =
        |trace: &Synthetic, args: &[&str]| ask_about(trace, args)["timeline"]["span_us"].clone();
    assert_eq!(span(&trace, &["summary"]), 1310.0);
    // Step 2 lasts on the host until 1200 µs, and the last kernel ends at 1310 µs.
    assert_eq!(span(&trace, &["summary", "--step", "3"]), 110.0);
    // A step whose kernels were lost did not wait.
    assert_eq!(
        span(trace.call("cudaLaunchKernel", 5.0, &[]), &["summary"]),
        310.0
    );
}

#[test]
fn steps_are_found_and_layers_are_none() {
    let pass = [&[("", "embed")], &LAYER.repeat(4)[..], &[("", "head")]].concat();
    let bare_layers = LAYER.repeat(6);
    assert_eq!(
        [&pass, &bare_layers, &pass.repeat(3)].map(|kernels| step_count(&kernel_series(kernels))),
        [1, 1, 3]
    );
    let second = &answer_for("steps", &kernel_series(&pass.repeat(3)), &["--step", "2"])["rows"][0];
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
fn the_screen_is_per_step_when_its_headline_is() {
    let scratch = Scratch::new();
    let mut trace = kernel_series(&[("aten::mm", GEMM); 4]);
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
