//! `diff` counts every rank, and gives a run the same figures as its saved summary does.

#![cfg(unix)]

use crate::common::*;
use crate::gate::{as_rank, assert_refused, saved, trace_of};
use rooftrace::{Analysis, Options, Question};
use serde_json::Value;

const FIGURES: [&str; 8] = [
    "steps",
    "span_us",
    "busy_us",
    "exposed_comm_us",
    "idle_us",
    "mfu",
    "tokens_per_s",
    "peak_memory_bytes",
];

#[test]
fn each_rank_counts_once_however_many_steps_it_has() {
    let scratch = Scratch::new();
    as_rank(trace_of(3, 100.0), 0, 2).save(&scratch, "job/rank0.json");
    let mut slow = Synthetic::new();
    slow.range("ProfilerStep#1", [1000.0, 4000.0])
        .mm(4495.0, [4500.0, 500.0]);
    as_rank(slow, 1, 2).save(&scratch, "job/rank1.json");
    let job = scratch.path("job");
    let diff = ask(&["diff", &saved(&scratch, &job, &[]), &job]);
    let matmul_at_peak_us = 2e9 / 989.4e6;
    for side in ["base", "new"] {
        assert_near(&diff[side]["busy_us"], (100.0 + 500.0) / 2.0);
        assert_near(&diff[side]["span_us"], (1000.0 + 4000.0) / 2.0);
        assert_near(
            &diff[side]["mfu"],
            (matmul_at_peak_us / 1000.0 + matmul_at_peak_us / 4000.0) / 2.0,
        );
    }
}

/// The figures of `input` are the same from the trace as from its summary. It may have no summary
/// with these options.
fn assert_same_as_summary(input: &str, options: &Options, flags: &[&str]) {
    let Ok(analysis) = Analysis::open(input, options) else {
        return;
    };
    let scratch = Scratch::new();
    let summary = scratch.write(
        "summary.json",
        analysis.answer(&Question::Summary).unwrap().json(),
    );
    let of_traces: Value =
        serde_json::from_str(analysis.diff(&analysis, &[]).unwrap().json()).unwrap();
    let with_summary = ask(&[&["diff", &summary, input], flags].concat());
    for figure in FIGURES {
        for side in ["base", "new"] {
            assert_eq!(
                with_summary[side][figure], of_traces["base"][figure],
                "{figure} of {input} {flags:?}"
            );
        }
    }
}

#[test]
fn every_trace_and_job_has_the_figures_of_its_summary() {
    let folders = [
        "cases",
        "checkpoint",
        "fixes",
        "jobs",
        "replay",
        "serving",
        "sharded",
        "situations",
    ];
    for folder in folders {
        for entry in walkdir::WalkDir::new(format!("testdata/{folder}")).min_depth(1) {
            let path = entry.unwrap().into_path();
            let is_job = path.is_dir();
            let is_rank = path
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with("rank");
            if is_job || !is_rank {
                assert_same_as_summary(path.to_str().unwrap(), &Options::default(), &[]);
            }
        }
    }
    assert_same_as_summary(
        "testdata/oracle/gloo-4-ranks",
        &Options::default(),
        &["--rank", "3"],
    );
    assert_same_as_summary(
        "testdata/jobs/ddp-host",
        &Options::default().steps(11..=11),
        &["--step", "11"],
    );
}

/// An engine's trace with one prefill of 900 µs, and then decodes of 8 tokens.
fn engine(decodes: u64, decode_us: f64) -> Synthetic {
    let mut trace = Synthetic::new();
    trace
        .range("execute_context_1(512)_generation_0(0)", [1000.0, 990.0])
        .mm(1010.0, [1020.0, 900.0]);
    for decode in 0..decodes {
        let start = 2000.0 + 1000.0 * decode as f64;
        trace
            .range("execute_context_0(0)_generation_8(8)", [start, 990.0])
            .mm(start + 10.0, [start + 20.0, decode_us]);
    }
    trace
}

#[test]
fn an_engines_summary_is_compared_by_like_iterations_too() {
    let scratch = Scratch::new();
    // Over all iterations, the new run is less busy:
    // (900 + 9 × 150) / 10 against (900 + 2 × 100) / 3.
    let base = engine(2, 100.0).save(&scratch, "base.json");
    let new = engine(9, 150.0).save(&scratch, "new.json");
    for base in [saved(&scratch, &base, &[]), base] {
        assert!(stderr(&["diff", &base, &new, "--fail-if", "busy>+5%"], 3).contains("+50.0%"));
    }

    let only_prefill = engine(0, 0.0).save(&scratch, "prefill.json");
    let mut only_decode = Synthetic::new();
    only_decode
        .range("execute_context_0(0)_generation_8(8)", [1000.0, 990.0])
        .mm(1010.0, [1020.0, 100.0]);
    assert_refused(
        &scratch,
        &only_prefill,
        &only_decode.save(&scratch, "decode.json"),
        &[],
        "share no kind",
    );
}

/// A job keeps only its first 80 ranks in memory.
#[test]
fn ranks_that_are_not_kept_in_memory_count_in_rules_and_families() {
    let scratch = Scratch::new();
    for rank in 0..90 {
        let last_matmul_us = if rank == 89 { 550.0 } else { 100.0 };
        as_rank(trace_of(2, 100.0), rank, 90).save(&scratch, &format!("base/rank{rank}.json"));
        as_rank(trace_of(2, last_matmul_us), rank, 90)
            .save(&scratch, &format!("new/rank{rank}.json"));
    }
    let [base, new] = ["base", "new"].map(|name| scratch.path(name));
    let rules = ["op:mm>540us".to_owned(), "op:mm>560us".to_owned()];

    // The command knows the rules before it reads the ranks. Runs that are already open did not.
    let arguments = [
        "diff",
        &base,
        &new,
        "--format",
        "json",
        "--fail-if",
        &rules[0],
        "--fail-if",
        &rules[1],
    ];
    let of_command: Value = serde_json::from_slice(&run(&arguments, 3).stdout).unwrap();
    let [base, new] = [base, new].map(|job| Analysis::open(job, &Options::default()).unwrap());
    let of_library: Value = serde_json::from_str(base.diff(&new, &rules).unwrap().json()).unwrap();

    for diff in [of_command, of_library] {
        assert_eq!(diff["rules"][0]["tripped"], true);
        assert_eq!(diff["rules"][1]["tripped"], false);
        let parts = diff["parts"].as_array().unwrap();
        let matmuls = parts.iter().find(|part| part["name"] == "matmul").unwrap();
        assert_near(&matmuls["change_us"], (550.0 - 100.0) / 90.0);
    }
}
