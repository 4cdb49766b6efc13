//! Selections of a part of a run, and the names that every command takes.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

fn frame(trace: &mut Synthetic, name: &str, span: [f64; 2]) {
    trace.event("python_function", name, span, json!({}));
}

/// Two steps of 1000 µs. In each, the host spends 400 µs in the MLP before it launches anything.
///
/// ```text
/// µs      0          200                            700      900        1000
/// host    [ Attention ][ MLP: prepare (400)    mm   ]         [ Optimizer ]
/// GPU      [ 100 µs ]                           [ 200 µs ]     [ 50 µs ]
///          10                                   610            910
/// ```
fn two_modules() -> Synthetic {
    let mut trace = Synthetic::new();
    for step in 0..2 {
        let start = 1000.0 * f64::from(step + 1);
        trace.range(&format!("ProfilerStep#{step}"), [start, 1000.0]);
        frame(&mut trace, "nn.Module: Layer_1", [start, 700.0]);
        frame(&mut trace, "nn.Module: Attention_0", [start, 200.0]);
        trace.mm(start + 1.0, [start + 10.0, 100.0]);
        frame(&mut trace, "nn.Module: MLP_12", [start + 200.0, 500.0]);
        frame(
            &mut trace,
            "src/model.py(7): forward",
            [start + 200.0, 500.0],
        );
        frame(
            &mut trace,
            "src/model.py(63): prepare",
            [start + 200.0, 400.0],
        );
        trace.mm(start + 600.0, [start + 610.0, 200.0]);
        trace.range("Optimizer.step#SGD.step", [start + 900.0, 100.0]);
        let weights = tensors(BF16, &[&[1000], &[1000]]);
        trace.run(
            "aten::add_",
            start + 901.0,
            weights,
            "void my::sgd<1>(float*)",
            [start + 910.0, 50.0],
        );
    }
    trace
}

fn kernel_times(flags: &[&str]) -> Value {
    let answer = answer_for("kernels", &two_modules(), flags);
    column(answer["rows"].as_array().unwrap(), "time_us")
}

fn error_of(words: &[&str], status: i32) -> String {
    let scratch = Scratch::new();
    let path = two_modules().save(&scratch, "t.json");
    stderr(&[&[words[0], &path], &words[1..]].concat(), status)
}

#[test]
fn each_selection_keeps_its_own_work() {
    let cases: [(&[&str], &[f64]); 9] = [
        (&["--module", "mlp"], &[200.0, 200.0]),
        (&["--module", "layer_1"], &[100.0, 200.0, 100.0, 200.0]),
        (&["--module", "Layer_1/Attention"], &[100.0, 100.0]),
        (&["--module", "*tion_0", "--step", "1"], &[100.0]),
        (&["--range", "optimizer.step*"], &[50.0, 50.0]),
        (&["--range", "model.py:7"], &[200.0, 200.0]),
        (&["--phase", "optimizer"], &[50.0, 50.0]),
        (&["--time", "0.61-1.01ms"], &[200.0, 50.0]),
        (&["--time", "0-1ms", "--phase", "forward"], &[100.0, 200.0]),
    ];
    for (flags, times) in cases {
        assert_eq!(kernel_times(flags), json!(times), "{flags:?}");
    }
}

#[test]
fn a_part_has_its_work_and_the_idle_time_that_it_causes() {
    let summary = answer_for("summary", &two_modules(), &["--module", "MLP"]);
    // In each step the GPU waits from 200 to 610 µs, and then works for 200.
    assert_near(&summary["timeline"]["idle_us"], 2.0 * 410.0);
    assert_near(&summary["timeline"]["span_us"], 2.0 * 610.0);
    assert_near(&summary["per_step"]["mfu"], 2e9 / 989.4e6 / 610.0);
    assert_eq!(summary["selection"], "module 'MLP'");
    assert_eq!(summary["verdict"]["limit"], "host");

    let gaps = answer_for("gaps", &two_modules(), &["--module", "MLP"]);
    assert_eq!(
        column(gaps["rows"].as_array().unwrap(), "time_us"),
        json!([410.0, 410.0])
    );
    let host = answer_for("host", &two_modules(), &["--module", "MLP"]);
    assert_eq!(
        column_sum(host["rows"].as_array().unwrap(), "host_us"),
        2.0 * 500.0
    );
}

#[test]
fn a_part_without_work_has_only_the_hosts_table() {
    let host = answer_for("host", &two_modules(), &["--range", "prepare"]);
    assert_near(&host["rows"][0]["idle_us"], 2.0 * 400.0);
    assert!(error_of(&["ops", "--range", "prepare"], 1).contains("`rooftrace host`"));
}

#[test]
fn a_call_that_is_cut_keeps_only_its_share_of_the_cost() {
    let mut trace = Synthetic::new();
    trace.op(
        "aten::mm",
        [0.0, 8.0],
        tensors(BF16, &[&[1000, 1000], &[1000, 1000]]),
    );
    trace.launch(1.0, "gemm", [10.0, 30.0]);
    trace.launch(3.0, "gemm", [40.0, 10.0]);
    // The run starts with its first kernel.
    let row = only_row(&trace, &["--time", "0-30us"]);
    assert_eq!(
        (&row["flops"], &row["inferred"]),
        (&json!(1_500_000_000), &json!(true))
    );
}

#[test]
fn an_empty_selection_lists_the_nearest_names() {
    assert!(error_of(&["ops", "--module", "Atention"], 1).contains("nearest are 'Attention'"));
    // A module's name is matched whole.
    assert!(error_of(&["ops", "--module", "MLP_1"], 1).contains("'MLP_12'"));
    assert!(error_of(&["ops", "--range", "step"], 1).contains("'Optimizer.step#SGD.step'"));
    assert!(error_of(&["ops", "--time", "5-6ms"], 1).contains("between 10 µs and 1.96 ms"));
    assert!(
        error_of(&["ops", "--module", "MLP", "--phase", "optimizer"], 1).contains("nothing runs")
    );
    assert!(error_of(&["ops", "--time", "6-5ms"], 2).contains("ends after it starts"));
}

#[test]
fn a_name_means_the_same_in_every_command() {
    let scratch = Scratch::new();
    let path = two_modules().save(&scratch, "t.json");
    let names = [
        ("ATEN::*mm", 600.0),
        ("matmul 1000x1000x1000", 600.0),
        ("MLP", 400.0),
        ("sgd", 100.0),
        ("MLP.forward (model.py:7)", 400.0),
        ("Optimizer.step*", 100.0),
    ];
    for (name, time_us) in names {
        assert_eq!(
            column_sum(&rows(&["ops", &path, "--filter", name]), "time_us"),
            time_us,
            "{name}"
        );
        assert_eq!(
            column_sum(&rows(&["explain", &path, name]), "time_us"),
            time_us,
            "{name}"
        );
        let diff = ask(&["diff", &path, &path, "--fail-if", &format!("op:{name}>+1%")]);
        assert_near(&diff["rules"][0]["value"], time_us / 2.0);
        let prediction = ask(&["whatif", &path, "--scale", &format!("{name}=1")]);
        assert!(codes(&prediction).contains(&"scaled"), "{name}");
    }
}

#[test]
fn whatif_says_that_optimizer_is_the_family_and_not_the_phase() {
    let note = stderr(&["whatif", SAMPLE, "--scale", "optimizer=0.5"], 0);
    assert!(note.contains("and not the phase"), "{note}");
}

#[test]
fn whatif_scales_a_place_or_a_selection() {
    let gain_us = |flags: &[&str]| {
        let prediction = answer_for("whatif", &two_modules(), flags);
        json!(
            prediction["span_us"].as_f64().unwrap()
                - prediction["predicted_span_us"].as_f64().unwrap()
        )
    };
    // The host is the limit throughout, so a step gains whatever the host saves.
    assert_near(&gain_us(&["--scale", "prepare=0.5"]), 2.0 * 200.0);
    assert_near(&gain_us(&["--scale", "host:model.py:63=0.75"]), 2.0 * 100.0);
    assert_near(
        &gain_us(&["--module", "MLP", "--scale", "selection=0.5"]),
        2.0 * 250.0,
    );
    assert_near(
        &gain_us(&["--module", "Attention", "--scale", "host=0.5"]),
        2.0 * 100.0,
    );
    assert!(error_of(&["whatif", "--scale", "prepar=0"], 2).contains("'prepare (model.py:63)'"));
}

#[test]
fn an_annotated_part_holds_only_that_part_and_says_so() {
    let scratch = Scratch::new();
    let path = two_modules().save(&scratch, "t.json");
    let part = scratch.path("part.json");
    run(
        &[
            "annotate", &path, "--module", "MLP", "--step", "1", "-o", &part,
        ],
        0,
    );
    let written = read_json(&part);
    let events = written["traceEvents"].as_array().unwrap();
    let count = |name: &str| events.iter().filter(|event| event["name"] == name).count();
    assert_eq!(
        [
            "gemm",
            "aten::mm",
            "nn.Module: Layer_1",
            "nn.Module: Attention_0"
        ]
        .map(count),
        [1, 1, 1, 0]
    );
    assert!(codes(&ask(&["summary", &part])).contains(&"part_of_trace"));
}

#[test]
fn a_baseline_of_whole_steps_is_not_compared_with_a_part() {
    let scratch = Scratch::new();
    let path = two_modules().save(&scratch, "t.json");
    let baseline = scratch.write("baseline.json", ask(&["summary", &path]).to_string());
    assert!(stderr(&["diff", &baseline, &path, "--module", "MLP"], 1).contains("same selection"));
}

#[test]
fn json_says_what_top_has_cut() {
    let kernels = answer_for("kernels", &two_modules(), &["--top", "2"]);
    assert_eq!(kernels["cut_from"], json!({"rows": 6}));
    assert_eq!(
        column(kernels["rows"].as_array().unwrap(), "time_us"),
        json!([200.0, 200.0])
    );
    assert_eq!(kernels["rows"][0]["source"], "src/model.py:7");
    for command in ["ops", "steps", "gaps", "host", "path"] {
        let all_rows = answer_for(command, &two_modules(), &[])["rows"]
            .as_array()
            .unwrap()
            .len();
        let cut = answer_for(command, &two_modules(), &["--top", "1"]);
        assert_eq!(cut["rows"].as_array().unwrap().len(), 1, "{command}");
        assert_eq!(cut["cut_from"]["rows"], all_rows, "{command}");
    }
    assert!(
        answer_for("steps", &two_modules(), &["--top", "2"])
            .get("cut_from")
            .is_none()
    );
}

#[test]
fn an_author_gets_the_spread_the_occupancy_and_a_roof() {
    let mut trace = Synthetic::new();
    trace.root["deviceProperties"][0]
        .as_object_mut()
        .unwrap()
        .extend(
            json!({"computeMajor": 9, "computeMinor": 0, "maxThreadsPerMultiprocessor": 2048,
               "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 233_472})
            .as_object()
            .unwrap()
            .clone(),
        );
    for (index, time_us) in [10.0, 40.0, 10.0].into_iter().enumerate() {
        let start = 100.0 * index as f64;
        trace.launch(start, "my_kernel", [start + 5.0, time_us]);
    }
    for event in trace.root["traceEvents"].as_array_mut().unwrap() {
        event["args"]["grid"] = json!([1024, 1, 1]);
        event["args"]["block"] = json!([256, 1, 1]);
        event["args"]["registers per thread"] = json!(32);
        event["args"]["shared memory"] = json!(100_000);
    }
    let flags = [
        "my_kernel",
        "--flops",
        "2*1e9",
        "--bytes",
        "33.5MB",
        "--dtype",
        "bf16",
    ];
    let answer = answer_for("explain", &trace, &flags);
    let row = &answer["rows"][0];
    assert_eq!(
        row["spread"],
        json!({"min_us": 10.0, "median_us": 10.0, "max_us": 40.0})
    );
    // Two blocks of 256 threads fit the shared memory of an SM with 2048 threads.
    assert_near(&row["kernels"][0]["occupancy_fraction"], 0.25);
    assert_eq!(row["kernels"][0]["occupancy_limit"], "shared memory");
    // The bytes take 10 µs at 3350 GB/s, the FLOPs 2 µs, and a mean launch 20 µs.
    assert_near(&row["roof_fraction"], 0.5);
    assert_near(&row["tflop_s"], 100.0);
    assert_eq!(
        (&row["bound"], &row["inferred"]),
        (&json!("memory"), &json!(true))
    );
}

#[test]
fn a_printed_title_works_with_its_remark_and_with_its_class() {
    let explained = answer_for("explain", &two_modules(), &["matmul 1000×1000×1000 (bf16)"]);
    assert_eq!(explained["rows"][0]["calls"], 4);
    assert_eq!(
        kernel_times(&["--range", "MLP.forward (model.py:7)"]),
        json!([200.0, 200.0])
    );
}

#[test]
fn a_function_keeps_its_own_class_while_it_calls_a_module() {
    let mut trace = Synthetic::new();
    frame(&mut trace, "nn.Module: Layer_0", [0.0, 100.0]);
    frame(&mut trace, "model.py(7): forward", [1.0, 98.0]);
    frame(&mut trace, "nn.Module: Norm_0", [10.0, 50.0]);
    trace.mm(20.0, [30.0, 10.0]);
    let scratch = Scratch::new();
    let screen = stdout(&["host", &trace.save(&scratch, "t.json"), "--module", "Norm"]);
    assert!(screen.contains("Layer.forward (model.py:7)"), "{screen}");
}

#[test]
fn a_filter_that_finds_nothing_suggests_names() {
    let answer = answer_for("ops", &two_modules(), &["--filter", "Attnetion"]);
    assert!(answer["diagnostics"].to_string().contains("'Attention'"));
}
