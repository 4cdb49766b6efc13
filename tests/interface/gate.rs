//! A rule of `diff` never holds on broken input.

#![cfg(unix)]

use crate::common::*;
use serde_json::{Value, json};
use std::fs;

/// It holds for any two runs here, so only a refusal can make `diff` fail.
const LOOSE_RULE: &str = "busy>+1000%";

/// Each step takes 1,000 µs, and ends with a matmul of 2 GFLOP that takes `busy_us`.
pub fn trace_of(steps: u64, busy_us: f64) -> Synthetic {
    let mut trace = Synthetic::new();
    for step in 1..=steps {
        let start = 1000.0 * step as f64;
        trace.range(&format!("ProfilerStep#{step}"), [start, 1000.0]);
        let kernel_start = start + 1000.0 - busy_us;
        trace.mm(kernel_start - 5.0, [kernel_start, busy_us]);
    }
    trace
}

pub fn as_rank(mut trace: Synthetic, rank: u64, world_size: u64) -> Synthetic {
    trace.root["distributedInfo"] = json!({"rank": rank, "world_size": world_size});
    trace
}

/// Rank N is busy for 100 × (N + 1) µs in each of two steps.
fn job(scratch: &Scratch, name: &str, ranks: &[u64], world_size: u64) -> String {
    for &rank in ranks {
        let trace = as_rank(trace_of(2, 100.0 * (rank + 1) as f64), rank, world_size);
        trace.save(scratch, &format!("{name}/rank{rank}.json"));
    }
    scratch.path(name)
}

pub fn saved(scratch: &Scratch, input: &str, options: &[&str]) -> String {
    scratch.write(
        "saved.json",
        stdout(&[&["summary", input, "--format", "json"], options].concat()),
    )
}

/// The rule is refused whichever side the broken run is on, and also through its saved summary.
#[track_caller]
pub fn assert_refused(
    scratch: &Scratch,
    sound: &str,
    broken: &str,
    options: &[&str],
    reason: &str,
) {
    let summary = saved(scratch, broken, options);
    for broken in [broken, &summary] {
        for sides in [[sound, broken], [broken, sound]] {
            let message = stderr(
                &[&["diff", "--fail-if", LOOSE_RULE], &sides[..], options].concat(),
                1,
            );
            assert!(message.contains(reason), "{message}");
        }
    }
    // Without a rule, the runs are still compared.
    run(&[&["diff", sound, broken], options].concat(), 0);
}

#[test]
fn a_rule_is_refused_for_each_kind_of_unreadable_rank() {
    let scratch = Scratch::new();
    let sound = job(&scratch, "sound", &[0, 1], 2);
    let broken = job(&scratch, "broken", &[0], 2);
    for contents in [
        "",
        "garbage",
        r#"{"traceEvents": [{"ph"#,
        r#"{"traceEvents": []}"#,
        "{}",
    ] {
        let file = scratch.write("broken/rank1.json", contents);
        assert_refused(&scratch, &sound, &broken, &[], &file);
        // Both sides lack the same rank here, so only the file itself shows the fault.
        assert_refused(&scratch, &broken, &broken, &[], &file);
        assert!(stderr(&["summary", &broken, "--strict"], 1).contains(&file));
    }
    let link = scratch.path("broken/rank1.json");
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink("nowhere.json", &link).unwrap();
    assert_refused(&scratch, &broken, &broken, &[], &link);
}

#[test]
fn other_json_beside_the_ranks_is_no_fault() {
    let scratch = Scratch::new();
    let partial = job(&scratch, "job", &[0, 1], 4);
    for name in ["config.json", "summary.json", "rank0_execution.json"] {
        scratch.write(&format!("job/{name}"), "{}");
    }
    let diff = ask(&[
        "diff",
        &partial,
        &partial,
        "--strict",
        "--fail-if",
        LOOSE_RULE,
    ]);
    assert_eq!(diff["new"]["busy_us"], (100.0 + 200.0) / 2.0);
}

#[test]
fn a_rule_is_refused_if_any_rank_is_cut_off_or_lost_records() {
    let scratch = Scratch::new();
    let sound = job(&scratch, "sound", &[0, 1], 2);
    let broken = job(&scratch, "broken", &[0, 1], 2);
    let text = fs::read_to_string(scratch.path("broken/rank1.json")).unwrap();
    let cut = scratch.write("broken/rank1.json", &text[..text.len() - 1]);
    assert_refused(
        &scratch,
        &sound,
        &broken,
        &[],
        &format!("{cut}: the file is cut off"),
    );
    assert_refused(&scratch, &cut, &cut, &[], "cut off");
    assert!(codes(&ask(&["comms", &broken, "--rank", "0"])).contains(&"truncated"));

    let mut trace = as_rank(trace_of(2, 200.0), 1, 2);
    trace.call("cudaLaunchKernel", 2500.0, &[]);
    trace.save(&scratch, "broken/rank1.json");
    assert_refused(&scratch, &sound, &broken, &[], "in step 2 are too low");
    let whole_step = ask(&[
        "diff",
        &sound,
        &broken,
        "--step",
        "1",
        "--fail-if",
        "busy>+1%",
    ]);
    assert_eq!(whole_step["new"]["busy_us"], 150.0);
}

#[test]
fn a_repaired_trace_passes() {
    run(
        &[
            "diff",
            CLEAN,
            "testdata/cases/trailing_comma.json",
            "--fail-if",
            LOOSE_RULE,
        ],
        0,
    );
}

#[test]
fn a_rule_needs_the_same_ranks_on_both_sides() {
    let scratch = Scratch::new();
    let whole = job(&scratch, "whole", &[0, 1, 2], 3);
    let first_two = job(&scratch, "first-two", &[0, 1], 3);
    let last_two = job(&scratch, "last-two", &[1, 2], 3);
    let only_first = job(&scratch, "only-first", &[0], 3);
    assert_refused(&scratch, &whole, &first_two, &[], "only ranks 0, 1 of 3");
    assert_refused(&scratch, &whole, &only_first, &[], "only rank 0 of 3");
    assert_refused(
        &scratch,
        &last_two,
        &first_two,
        &[],
        "the same ranks on both sides",
    );

    // The slow rank's file is there, but claims the number of another rank.
    as_rank(trace_of(2, 300.0), 1, 3).save(&scratch, "first-two/rank2.json");
    assert_refused(&scratch, &whole, &first_two, &[], "only ranks 0, 1 of 3");

    let smaller = job(&scratch, "smaller", &[0, 1], 2);
    let [rank0, rank2] = ["whole/rank0.json", "whole/rank2.json"].map(|name| scratch.path(name));
    for (base, new, change) in [
        (&last_two, &last_two, 0.0),
        (&whole, &smaller, -0.25),
        (&rank0, &rank2, 2.0),
    ] {
        assert_eq!(
            ask(&["diff", base, new, "--fail-if", LOOSE_RULE])["rules"][0]["change_fraction"],
            change
        );
    }
}

#[test]
fn a_rule_is_refused_on_a_folder_with_two_recordings() {
    let scratch = Scratch::new();
    let sound = job(&scratch, "sound", &[0, 1], 2);
    let mixed = job(&scratch, "mixed", &[0, 1], 2);
    let stranger = as_rank(trace_of(2, 900.0), 0, 8).save(&scratch, "mixed/today.json");
    assert_refused(&scratch, &sound, &mixed, &[], &stranger);

    let stale = trace_of(2, 100.0).save(&scratch, "plain/monday.json");
    let fresh = trace_of(2, 900.0).save(&scratch, "plain/tuesday.json");
    assert_refused(&scratch, &stale, &scratch.path("plain"), &[], &fresh);
}

#[test]
fn a_rule_is_refused_if_a_rank_lacks_the_selected_steps() {
    let scratch = Scratch::new();
    let sound = job(&scratch, "sound", &[0, 1], 2);
    let short = job(&scratch, "short", &[0], 2);
    let file = as_rank(trace_of(1, 200.0), 1, 2).save(&scratch, "short/rank1.json");
    assert_refused(&scratch, &sound, &short, &["--step", "2"], &file);

    let merged = scratch.path("merged.json");
    run(&["annotate", &short, "-o", &merged], 0);
    assert_refused(
        &scratch,
        &merged,
        &merged,
        &["--step", "2"],
        "its rank 1 has no work",
    );
}

#[test]
fn a_rule_is_refused_if_the_gpu_work_is_missing() {
    let scratch = Scratch::new();
    let mut on_cpu = Synthetic::new();
    on_cpu.root["deviceProperties"] = json!([]);
    on_cpu.range("ProfilerStep#1", [1000.0, 1000.0]);
    on_cpu.op(
        "aten::mm",
        [1010.0, 4.0],
        tensors(BF16, &[&[1000, 1000], &[1000, 1000]]),
    );
    let on_gpu = trace_of(2, 100.0).save(&scratch, "gpu.json");
    assert_refused(
        &scratch,
        &on_gpu,
        &on_cpu.save(&scratch, "cpu.json"),
        &[],
        "no GPU kernels",
    );

    let sound = job(&scratch, "sound", &[0, 1], 2);
    let broken = job(&scratch, "broken", &[0], 2);
    let file = as_rank(on_cpu, 1, 2).save(&scratch, "broken/rank1.json");
    assert_refused(&scratch, &sound, &broken, &[], &file);
}

#[test]
fn a_part_that_the_trace_cannot_show_is_unknown_and_not_zero() {
    let scratch = Scratch::new();
    let mut base = trace_of(1, 100.0);
    base.range("encode", [1005.0, 20.0]);
    let base = base.save(&scratch, "base.json");

    let mut kernels_only = Synthetic::new();
    kernels_only.launch(1011.0, "gemm", [1100.0, 900.0]);
    let kernels_only = kernels_only.save(&scratch, "kernels.json");
    assert!(
        stderr(
            &["diff", &base, &kernels_only, "--fail-if", "op:aten::mm>+5%"],
            1
        )
        .contains("no operators")
    );

    // The matmul that is still launched on its own hides that another now runs inside a graph.
    let mut graphed = trace_of(1, 100.0);
    graphed.call(
        "cudaGraphLaunch",
        1100.0,
        &[("sm90_xmma_gemm_bf16bf16", [1105.0, 500.0])],
    );
    let graphed = graphed.save(&scratch, "graphed.json");
    assert!(
        stderr(
            &["diff", &base, &graphed, "--fail-if", "op:aten::mm>+5%"],
            1
        )
        .contains("graph replay")
    );
    assert!(
        stderr(&["diff", &base, &graphed, "--fail-if", "op:matmul>+5%"], 3).contains("+500.0%")
    );

    let mut fused = Synthetic::new();
    fused.run(
        "aten::relu",
        1010.0,
        tensors(BF16, &[&[1000]]),
        "relu",
        [1100.0, 50.0],
    );
    let fused = fused.save(&scratch, "fused.json");
    assert_eq!(
        ask(&["diff", &base, &fused, "--fail-if", "op:aten::mm>+5%"])["rules"][0]["value"],
        0.0
    );
    assert!(
        stderr(&["diff", &base, &fused, "--fail-if", "phase:encode>+5%"], 1)
            .contains("only the other run")
    );
}

#[test]
fn a_summary_with_missing_or_senseless_fields_passes_no_rule() {
    let scratch = Scratch::new();
    let job = job(&scratch, "job", &[0, 1], 2);
    let sound = ask(&["summary", &job]);
    let edits = [
        ("/ranks", json!([])),
        ("/ranks", Value::Null),
        ("/ranks/1", json!({})),
        ("/ranks/1/per_step", Value::Null),
        ("/ranks/1/per_step/busy_us", Value::Null),
        ("/ranks/1/per_step/busy_us", json!(-1e9)),
        ("/ranks/1/per_step/busy_us", json!("NaN")),
        ("/ranks/1/per_step/steps", json!(0)),
        ("/diagnostics", Value::Null),
        ("/definitions", json!(99)),
    ];
    for (pointer, value) in edits {
        let mut summary = sound.clone();
        *summary.pointer_mut(pointer).unwrap() = value;
        let edited = scratch.write("edited.json", summary.to_string());
        assert!(
            stderr(&["diff", &edited, &job, "--fail-if", LOOSE_RULE], 1).contains(&edited),
            "{pointer}"
        );
    }
}

#[test]
fn a_baseline_of_the_first_release_serves_only_for_unchanged_figures() {
    let old = "testdata/stored/summary-1.json";
    let diff = ask(&["diff", old, CLEAN, "--fail-if", "busy>+1%"]);
    assert!(codes(&diff).contains(&"old_definitions"));
    assert_eq!(diff["new"]["span_us"], ask(&[CLEAN])["per_step"]["span_us"]);
    for rule in ["span>+1%", "idle>+1%", "mfu<-1%"] {
        assert!(
            stderr(&["diff", old, CLEAN, "--fail-if", rule], 1).contains("save the baseline again")
        );
    }
    run(&["diff", old, old, "--fail-if", "span>+1%"], 0);
}

#[test]
fn a_damaged_or_empty_baseline_is_named_as_such() {
    let scratch = Scratch::new();
    let whole = stdout(&["summary", CLEAN, "--format", "json"]);
    for (text, complaint) in [
        (
            whole[..whole.len() / 2].to_owned(),
            "the summary is damaged",
        ),
        (whole.replacen("null", "NaN", 1), "the summary is damaged"),
        (String::new(), "save the summary"),
    ] {
        let baseline = scratch.write("baseline.json", text);
        assert!(
            stderr(&["diff", &baseline, CLEAN, "--fail-if", "busy>+1%"], 1).contains(complaint)
        );
    }
}

#[test]
fn kernels_that_lost_their_times_fail_the_gate() {
    let scratch = Scratch::new();
    let with_second_kernel = |name: &str, span: [f64; 2]| {
        Synthetic::new()
            .mm(5e6, [5e6 + 10.0, 100.0])
            .mm(5e6 + 20.0, span)
            .save(&scratch, name)
    };
    let base = with_second_kernel("base.json", [5e6 + 110.0, 100.0]);
    for span in [
        [0.0, 0.0],
        [0.0, 100.0],
        [5e6 + 110.0, 0.0],
        [5e6 + 110.0, -5.0],
    ] {
        let new = with_second_kernel("new.json", span);
        assert!(
            stderr(&["diff", &base, &new, "--fail-if", "busy>+5%"], 1).contains("1 of 2 kernels")
        );
    }
}

#[test]
fn a_folder_that_also_holds_a_later_recording_fails_the_gate() {
    let scratch = Scratch::new();
    scratch.copy_folder("testdata/replay/pipeline", "traces");
    scratch.copy_folder("testdata/replay/pipeline", "traces/run2");
    let base = "testdata/replay/pipeline";
    assert!(
        stderr(
            &[
                "diff",
                base,
                &scratch.path("traces"),
                "--fail-if",
                "span>+5%"
            ],
            1
        )
        .contains("run2")
    );
    run(
        &[
            "diff",
            base,
            &scratch.path("traces/run2"),
            "--fail-if",
            "span>+5%",
        ],
        0,
    );
}
