//! What `diff` matches and explains, and several runs side by side. All traces are synthetic.

use crate::common::*;
use serde_json::{Value, json};

/// Steps in which the host idles for `pause`, and then a matmul and a GELU run.
fn steps(pauses_us: &[f64], matmul_us: f64, is_graph: bool) -> Synthetic {
    let mut trace = Synthetic::new();
    let mut start = 1000.0;
    for (step, pause) in pauses_us.iter().enumerate() {
        let length = pause + matmul_us + 50.0;
        trace.range(&format!("ProfilerStep#{step}"), [start, length]);
        let matmul = [start + pause, matmul_us];
        let gelu = [start + pause + matmul_us, 50.0];
        let launch = start + pause - 10.0;
        if is_graph {
            trace.call(
                "cudaGraphLaunch",
                launch,
                &[("gemm", matmul), ("gelu_kernel", gelu)],
            );
        } else {
            trace.mm(launch, matmul);
            trace.run(
                "aten::gelu",
                launch + 5.0,
                tensors(BF16, &[&[8, 64]]),
                "gelu_kernel",
                gelu,
            );
        }
        start += length;
    }
    trace
}

fn diff_of(base: &Synthetic, new: &Synthetic, flags: &[&str]) -> Value {
    let scratch = Scratch::new();
    let (base, new) = (
        base.save(&scratch, "base.json"),
        new.save(&scratch, "new.json"),
    );
    ask(&[&["diff", &base, &new], flags].concat())
}

fn list<'a>(document: &'a Value, key: &str) -> &'a [Value] {
    document[key].as_array().unwrap()
}

#[test]
fn a_graphs_kernels_take_their_names_from_the_eager_run() {
    let diff = diff_of(
        &steps(&[100.0; 3], 200.0, false),
        &steps(&[20.0; 3], 220.0, true),
        &[],
    );
    let rows = list(&diff, "rows");
    assert_eq!(
        column(rows, "label"),
        json!(["matmul 1000×1000×1000", "gelu 8×64"])
    );
    assert_eq!(column(rows, "change_us"), json!([20.0, 0.0]));
    assert_eq!(column(rows, "inferred"), json!([true, true]));
    assert_eq!(
        diff["structure"],
        json!([{"what": "launches", "phase": "forward", "base": 2.0, "new": 1.0}])
    );

    // The step goes from 350 to 290 µs.
    let parts = list(&diff, "parts");
    assert_eq!(column(&parts[..2], "name"), json!(["idle", "matmul"]));
    assert_eq!(column(&parts[..2], "change_us"), json!([-80.0, 20.0]));
}

#[test]
fn varying_lengths_share_one_row() {
    let run = |lengths: std::ops::Range<u64>, time_us: f64| {
        let mut trace = Synthetic::new();
        for (step, length) in lengths.enumerate() {
            let start = 1000.0 * step as f64;
            trace.range(&format!("ProfilerStep#{step}"), [start, 1000.0]);
            trace.run(
                "aten::gelu",
                start,
                tensors(BF16, &[&[length, 64]]),
                "gelu",
                [start + 10.0, time_us],
            );
        }
        trace
    };
    let diff = diff_of(&run(10..20, 100.0), &run(17..27, 50.0), &[]);
    assert_eq!(column(list(&diff, "rows"), "label"), json!(["gelu"]));
    assert_near(&diff["rows"][0]["time_ratio"], 0.5);
}

#[test]
fn a_slow_first_step_is_left_out_unless_it_comes_back() {
    let base = steps(&[750.0; 5], 200.0, false);
    let new = steps(&[1500.0, 550.0, 550.0, 550.0, 550.0], 200.0, false);
    let diff = diff_of(&base, &new, &[]);
    assert_eq!(diff["changes"]["span_us"], "faster");
    assert_near(&diff["new"]["span_us"], 800.0);
    assert_eq!(diff["new"]["first_warm_step"], 1);

    let recurring = steps(&[1500.0, 550.0, 550.0, 1500.0, 550.0], 200.0, false);
    assert_near(&diff_of(&base, &recurring, &[])["new"]["span_us"], 1180.0);
}

#[test]
fn a_cold_start_is_in_neither_a_trace_nor_its_saved_summary() {
    let scratch = Scratch::new();
    let mut cold = steps(&[50_000.0, 750.0, 750.0], 200.0, false);
    cold.event(
        "cuda_driver",
        "cuModuleLoadData",
        [1010.0, 49_000.0],
        json!({}),
    );
    let path = cold.save(&scratch, "cold.json");
    let saved = scratch.write("saved.json", ask(&["summary", &path]).to_string());
    let new = steps(&[250.0; 3], 200.0, false).save(&scratch, "new.json");
    for base in [&path, &saved] {
        assert_near(&ask(&["diff", base, &new])["base"]["span_us"], 1000.0);
        assert!(stdout(&["diff", base, &new]).contains("2.00× faster"));
    }
}

#[test]
fn rows_can_be_families_or_phases() {
    let (base, new) = (
        steps(&[100.0; 2], 200.0, false),
        steps(&[60.0; 2], 300.0, false),
    );
    let by_family = diff_of(&base, &new, &["--by", "family"]);
    assert_eq!(
        column(list(&by_family, "rows"), "label"),
        json!(["matmul", "elementwise"])
    );
    assert_near(&by_family["rows"][0]["time_ratio"], 1.5);
    let forward = &diff_of(&base, &new, &["--by", "phase"])["rows"][0];
    assert_near(&forward["change_us"], 100.0);
    assert_near(&forward["idle_change_us"], -40.0);
    assert!(stderr(&["diff", CLEAN, CLEAN, "--by", "module"], 1).contains("with_stack"));
}

#[test]
fn a_modules_row_is_that_of_the_operator_table() {
    let steps = rows(&["steps", SAMPLE]).len() as f64;
    let root = &rows(&["ops", SAMPLE, "--by", "module"])[0];
    let compared = rows(&["diff", SAMPLE, SAMPLE, "--by", "module"]);
    let row = compared
        .iter()
        .find(|row| row["label"] == root["name"])
        .unwrap();
    assert_near(&row["base_us"], root["time_us"].as_f64().unwrap() / steps);
}

#[test]
fn other_hardware_is_named() {
    let base = steps(&[100.0; 2], 200.0, false);
    let mut new = steps(&[100.0; 2], 200.0, false);
    assert!(!codes(&diff_of(&base, &new, &[])).contains(&"different_devices"));
    new.root["deviceProperties"][0]["name"] = json!("A card that we do not know");
    assert!(codes(&diff_of(&base, &new, &[])).contains(&"different_devices"));
}

#[test]
fn a_comment_is_complete_and_short() {
    let job = "testdata/jobs/ddp-host";
    for rule_count in [1, 6, 30] {
        let rules: Vec<String> = (1..=rule_count)
            .map(|limit| format!("--fail-if=span>+{limit}%"))
            .collect();
        let mut words = vec!["diff", job, job, "--format", "md"];
        words.extend(rules.iter().map(String::as_str));
        let comment = stdout(&words);
        assert!(comment.lines().count() < 40, "{comment}");
        for wanted in [
            "Base: ddp-host",
            "pass",
            &format!("+{rule_count}%"),
            "Warning:",
        ] {
            assert!(comment.contains(wanted), "{wanted} is not in {comment}");
        }
    }
}

#[test]
fn several_runs_get_a_row_each_and_every_chart() {
    let scratch = Scratch::new();
    let paths = [750.0, 250.0, 1750.0]
        .map(|pause| steps(&[pause; 2], 200.0, false).save(&scratch, &format!("{pause}.json")));
    let inputs = paths.each_ref().map(String::as_str);
    let names = ["--name=first", "--name=second", "--name=third"];
    let table = rows(&[&["summary"][..], &inputs, &names].concat());
    assert_eq!(column(&table, "name"), json!(["first", "second", "third"]));
    assert_eq!(column(&table, "time_ratio"), json!([1.0, 0.5, 2.0]));
    assert!(stderr(&[&["summary", "--name=one"][..], &inputs].concat(), 2).contains("3 runs"));

    for chart in [
        "roofline",
        "steps",
        "operators",
        "families",
        "timeline",
        "memory",
        "bandwidth",
        "waiting",
    ] {
        let svg = stdout(&[&["plot", "--chart", chart, "-o", "-"][..], &inputs, &names].concat());
        assert!(
            ["first", "second", "third"]
                .iter()
                .all(|name| svg.contains(name)),
            "{chart}"
        );
    }
}

#[test]
fn phases_that_a_graph_hides_are_not_compared() {
    let mut eager = steps(&[100.0; 3], 200.0, false);
    for step in 0..3 {
        let gelu_launch = 1095.0 + 350.0 * f64::from(step);
        eager.op(
            "autograd::engine::evaluate_function: GeluBackward0",
            [gelu_launch - 0.5, 5.0],
            json!({}),
        );
    }
    let graph = steps(&[20.0; 3], 200.0, true);
    let structure = diff_of(&eager, &graph, &[])["structure"].clone();
    assert_eq!(
        structure,
        json!([{"what": "launches", "phase": "all", "base": 2.0, "new": 1.0}])
    );

    let scratch = Scratch::new();
    let (base, new) = (
        eager.save(&scratch, "base.json"),
        graph.save(&scratch, "new.json"),
    );
    for flags in [["--by", "phase"], ["--fail-if", "phase:forward>+5%"]] {
        let message = stderr(&[&["diff", &base, &new], &flags[..]].concat(), 1);
        assert!(
            message.contains("phases and modules are unknown"),
            "{message}"
        );
    }
}
