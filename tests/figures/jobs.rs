//! Training jobs: real ones over Gloo with a fault of known size, and synthetic ones worked out by
//! arithmetic.

use crate::common::*;
use serde_json::{Value, json};

fn finding(summary: &Value, kind: &str) -> Value {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == kind)
        .expect(kind)
        .clone()
}

#[test]
fn a_late_rank_is_explained() {
    let expected = read_json("testdata/jobs/expected.json");
    for (name, cause, purpose) in [
        ("ddp-host", "host", "data"),
        ("fsdp-data", "data", "sharded"),
        ("tensor", "host", "tensor"),
        ("ddp-more-work", "more_work", "data"),
    ] {
        let summary = ask(&[&format!("testdata/jobs/{name}")]);
        let want = &expected[name];
        let late = &summary["straggler"];
        assert_eq!(
            (&late["rank"], &late["cause"]),
            (&want["rank"], &json!(cause)),
            "{name}"
        );
        assert_eq!(
            summary["network"]["process_groups"][0]["purpose"], purpose,
            "{name}"
        );
        if cause != "more_work" {
            assert_eq!(late["phase"], want["phase"], "{name}");
            assert!(
                (late["extra_us"].as_f64().unwrap() - want["extra_us"].as_f64().unwrap()).abs()
                    < 5000.0,
                "{late}"
            );
        }
    }
    // Three steps each wait 30 ms for one rank's data.
    let saving = finding(&ask(&["testdata/jobs/fsdp-data"]), "data_loading")["likely_saves_us"]
        .as_f64()
        .unwrap();
    assert!((70_000.0..92_000.0).contains(&saving), "{saving}");
}

#[test]
fn one_step_shows_its_late_rank() {
    for (name, rank) in [("fsdp-data", 0), ("ddp-host", 1)] {
        let comms = ask(&["comms", &format!("testdata/jobs/{name}"), "--step", "11"]);
        assert_eq!(comms["straggler"], rank, "{name}");
        // One rank of two waits 30 ms.
        assert!(
            (comms["network"]["waiting_us"].as_f64().unwrap() - 15_000.0).abs() < 2500.0,
            "{name}"
        );
    }
}

#[test]
fn a_rule_sees_a_phase_that_only_takes_the_hosts_time() {
    for (rule, status) in [("phase:data>25ms", 3), ("phase:data>35ms", 0)] {
        run(
            &[
                "diff",
                "testdata/jobs/ddp-host",
                "testdata/jobs/fsdp-data",
                "--fail-if",
                rule,
            ],
            status,
        );
    }
}

#[test]
fn a_pipeline_gets_its_bubble() {
    let summary = ask(&["testdata/jobs/pipeline"]);
    assert!((summary["network"]["bubble_fraction"].as_f64().unwrap() - 0.2).abs() < 0.03);
    assert!(summary["straggler"].is_null());
}

#[test]
fn memory_is_divided_by_what_it_holds() {
    let (memory, want) = (
        ask(&["memory", "testdata/jobs/memory.json.gz"]),
        &read_json("testdata/jobs/expected.json")["memory"],
    );
    let samples = memory["over_time"].as_array().unwrap();
    let peak = samples
        .iter()
        .max_by_key(|sample| sample["allocated_bytes"].as_u64())
        .unwrap();
    assert_eq!(
        (&peak["allocated_bytes"], &peak["phase"]),
        (&memory["peak_bytes"], &json!("optimizer"))
    );
    assert_eq!(
        [&peak["gradient_bytes"], &peak["optimizer_state_bytes"]],
        [&want["gradients"], &want["optimizer_state"]]
    );
    // The one batch is made with the model, and lives as long.
    assert_eq!(
        peak["parameter_bytes"].as_u64().unwrap() - want["weights"].as_u64().unwrap(),
        65_536
    );
}

const ENGINE: &str = "autograd::engine::evaluate_function: MmBackward0";
const ALL_REDUCE: &str = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL";

/// Two steps of 1 ms. The forward and backward products take `slowness` times 100 and 200 µs.
fn training(rank: u64, slowness: f64, reduces_at: f64) -> Synthetic {
    let mut trace = Synthetic::new();
    trace.root["distributedInfo"] = json!({"rank": rank, "world_size": 2});
    for step in 0..4 {
        let at = 1000.0 * f64::from(step);
        let end = at + 20.0 + 300.0 * slowness;
        trace
            .range(&format!("ProfilerStep#{step}"), [at, 1000.0])
            .range("both passes", [at + 1.0, 30.0]);
        trace.mm(at + 2.0, [at + 10.0, 100.0 * slowness]);
        trace.op(
            ENGINE,
            [at + 10.0, 10.0],
            json!({"Sequence number": step, "Fwd thread id": 1}),
        );
        trace.mm(at + 12.0, [at + 20.0 + 100.0 * slowness, 200.0 * slowness]);
        trace.range("Optimizer.step#SGD.step", [at + 40.0, 20.0]);
        trace
            .launch(at + reduces_at, ALL_REDUCE, [end, at + 700.0 - end])
            .launch(at + 50.0, "sgd_kernel", [at + 700.0, 50.0]);
    }
    trace
}

#[test]
fn phases_and_ranges_have_their_work() {
    let scratch = Scratch::new();
    let trace = training(0, 1.0, 18.0).save(&scratch, "t.json");
    let table = rows(&["ops", &trace, "--by", "phase"]);
    assert_eq!(
        column(&table[..4], "name"),
        json!(["forward", "backward", "optimizer", "both passes"])
    );
    assert_eq!(
        column(&table[..4], "time_us"),
        json!([400.0, 800.0, 200.0, 1200.0])
    );
    let step = rows(&["steps", &trace, "--by", "phase", "--step", "1"]);
    assert_eq!(column(&step[..3], "host_us"), json!([970.0, 10.0, 20.0]));
    assert_eq!(
        column(&step[..3], "communication_us"),
        json!([0.0, 380.0, 0.0])
    );
}

#[test]
fn equal_shapes_that_run_slower_are_named() {
    let scratch = Scratch::new();
    training(0, 1.0, 18.0).save(&scratch, "job/0.json");
    training(1, 2.0, 18.0).save(&scratch, "job/1.json");
    let summary = ask(&[&scratch.path("job")]);
    let late = &summary["straggler"];
    let network = &summary["network"];
    assert_eq!(
        json!([late["rank"], late["cause"], late["phase"], late["extra_us"]]),
        json!([1, "slower_kernels", "backward", 200.0])
    );
    assert_eq!(
        json!([network["transfer_us"], network["waiting_us"]]),
        json!([80.0, 150.0])
    );
}

#[test]
fn a_job_on_one_timeline_reads_back_the_same() {
    let scratch = Scratch::new();
    let job = "testdata/replay/data-parallel";
    let merged = scratch.path("job.json.gz");
    run(&["annotate", job, "-o", &merged], 0);
    let before = ask(&[job]);
    let after = ask(&[&merged]);
    for field in ["totals", "timeline", "findings", "straggler", "network"] {
        assert_eq!(before[field], after[field], "{field}");
    }
    let offsets = column(
        ask(&["comms", &merged])["ranks"].as_array().unwrap(),
        "clock_offset_us",
    );
    assert!(
        offsets
            .as_array()
            .unwrap()
            .iter()
            .all(|offset| offset.as_f64().unwrap().abs() < 1.0),
        "{offsets}"
    );
    run(
        &[
            "annotate", job, "--ranks", "1,3", "--step", "6", "-o", &merged,
        ],
        0,
    );
    let steps = rows(&["steps", &merged]);
    assert_eq!(
        (column(&steps, "rank"), column(&steps, "step")),
        (json!([1, 3]), json!([6, 6]))
    );
    assert!(stderr(&["annotate", job, "--ranks", "9", "-o", &merged], 1).contains("that rank"));
}

#[test]
fn python_frames_can_be_left_out() {
    let categories = |flags: &[&str]| {
        let trace: Value =
            serde_json::from_str(&stdout(&[&["annotate", SAMPLE, "-o", "-"], flags].concat()))
                .unwrap();
        let count = |cat: &str| {
            trace["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|event| event["cat"] == cat)
                .count()
        };
        [count("python_function"), count("cpu_op")]
    };
    let [frames, operators] = categories(&[]);
    assert!(frames > 0);
    assert_eq!(categories(&["--no-python"]), [0, operators]);
}

#[test]
fn diff_sees_structure_and_takes_limits() {
    let scratch = Scratch::new();
    let base = training(0, 1.0, 45.0).save(&scratch, "base.json");
    let new = training(0, 2.0, 18.0).save(&scratch, "new.json");
    assert_eq!(
        ask(&["diff", &base, &new])["structure"],
        json!([
            {"what": "launches", "phase": "backward", "base": 1.0, "new": 2.0},
            {"what": "launches", "phase": "optimizer", "base": 2.0, "new": 1.0},
            {"what": "unknown", "phase": "backward", "base": 0.0, "new": 1.0},
            {"what": "unknown", "phase": "optimizer", "base": 1.0, "new": 0.0},
        ])
    );
    for (rule, status) in [
        ("phase:backward>+90%", 3),
        ("phase:optimizer>+1%", 0),
        ("op:aten::mm>599us", 3),
        ("op:matmul>0.6ms", 0),
        ("busy>700us", 3),
        ("op:nothing>1ms", 1),
        ("peak_memory>1GB", 1),
        ("span>50", 2),
    ] {
        run(&["diff", &base, &new, "--fail-if", rule], status);
    }
    let memory = "testdata/jobs/memory.json.gz";
    run(
        &["diff", memory, memory, "--fail-if", "peak_memory>11MB"],
        3,
    );
    run(
        &[
            "diff",
            "testdata/serving/decode.json.gz",
            "testdata/serving/decode.json.gz",
            "--fail-if",
            "tokens_per_s<25000",
        ],
        3,
    );
}

#[test]
fn steps_of_two_kinds_are_no_noise() {
    let scratch = Scratch::new();
    let alternating = |name: &str, time: f64| {
        let mut trace = Synthetic::new();
        for step in 0..6 {
            let at = 1000.0 * f64::from(step);
            trace
                .range(&format!("ProfilerStep#{step}"), [at, 1000.0])
                .mm(at + 1.0, [at + 10.0, time]);
            (0..step % 2).for_each(|_| _ = trace.mm(at + 10.0, [at + 300.0, time]));
        }
        trace.save(&scratch, name)
    };
    let base = alternating("base.json", 100.0);
    let new = alternating("new.json", 110.0);
    assert_eq!(
        column(&rows(&["steps", &base]), "kind"),
        json!(["A", "B", "A", "B", "A", "B"])
    );
    let diff = ask(&["diff", &base, &new]);
    assert_eq!(
        [&diff["changes"]["busy_us"], &diff["rows"][0]["change"]],
        ["slower"; 2]
    );
}

#[test]
fn advice_knows_training() {
    let advice = |path: &str, kind: &str| finding(&ask(&[path]), kind)["advice"].to_string();
    assert!(
        advice(
            "testdata/situations/accumulation_without_no_sync/rank0.json.gz",
            "repeated_reduction"
        )
        .contains("no_sync")
    );
    assert!(advice("testdata/jobs/ddp-host", "buffer_broadcast").contains("broadcast_buffers"));
    assert!(advice("testdata/jobs/fsdp-data", "exposed_all_gather").contains("prefetch"));

    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let scores = tensors(BF16, &[&[8, 1000, 1000]]);
    let logits = tensors(BF16, &[&[1000, 50_000]]);
    let batched = tensors(BF16, &[&[8, 1000, 1000], &[8, 1000, 1000]]);
    let operators = [
        ("aten::bmm", &batched),
        ("aten::neg", &scores),
        ("aten::_softmax", &scores),
        ("aten::bmm", &batched),
        ("aten::tanh", &logits),
        ("aten::neg", &logits),
        ("aten::_log_softmax", &logits),
        ("aten::bmm", &batched),
    ];
    for ((name, args), index) in operators.into_iter().zip(0..) {
        trace.run(
            name,
            5.0 * f64::from(index),
            args.clone(),
            "kernel",
            [10.0 + 200.0 * f64::from(index), 200.0],
        );
    }
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    assert_eq!(finding(&summary, "unfused_attention")["saves_us"], 400.0);
    assert_near(
        &finding(&summary, "logits")["saves_us"],
        600.0 - 4.0 * 50e6 / 3350e3,
    );
}

#[test]
fn compiling_in_a_later_step_is_recompilation() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#1", [0.0, 100.0])
        .op("CompiledFunction", [1.0, 20.0], json!({}))
        .mm(5.0, [15.0, 10.0]);
    trace
        .range("ProfilerStep#2", [100.0, 9000.0])
        .range("_compile.compile_inner (dynamo_timed)", [110.0, 8000.0])
        .mm(8200.0, [8210.0, 10.0]);
    assert_eq!(
        finding(&ask(&[&trace.save(&scratch, "t.json")]), "recompilation")["now_us"],
        8000.0
    );
}

/// One product and one allocation on each rank; on the last, both are `times` as large.
fn job_with_heavy_last_rank(scratch: &Scratch, ranks: u64, times: u64) -> String {
    for rank in 0..ranks {
        let mut trace = Synthetic::new();
        let scale = if rank == ranks - 1 { times } else { 1 };
        trace.root["distributedInfo"] = json!({"rank": rank, "world_size": ranks});
        trace
            .range("ProfilerStep#1", [100.0, 2000.0])
            .mm(110.0, [120.0, 100.0 * scale as f64]);
        let bytes = scale * 1_000_000_000;
        let args = json!({"Device Type": 1, "Device Id": 0, "Addr": 1, "Bytes": bytes, "Total Allocated": bytes});
        trace.event("cpu_instant_event", "[memory]", [111.0, 0.0], args);
        trace.save(scratch, &format!("{times}/{rank}.json"));
    }
    scratch.path(&times.to_string())
}

#[test]
fn rules_see_every_rank_of_a_job_too_large_to_keep() {
    let scratch = Scratch::new();
    let [base, new] = [1, 5].map(|times| job_with_heavy_last_rank(&scratch, 90, times));
    let rules = ["op:mm>+50%", "phase:forward>1s", "peak_memory>2GB"]
        .map(|rule| ["--fail-if", rule])
        .concat();
    let printed = run(
        &[&["diff", &base, &new, "--format", "json"], &rules[..]].concat(),
        3,
    )
    .stdout;
    let diff: Value = serde_json::from_slice(&printed).unwrap();
    assert_eq!(
        column(diff["rules"].as_array().unwrap(), "tripped"),
        json!([true, false, true])
    );
    assert_eq!(
        (&diff["rules"][0]["value"], &diff["rules"][2]["value"]),
        (&json!(500.0), &json!(5e9))
    );
    assert_eq!(ask(&[&new])["peak_memory_bytes"], 5_000_000_000_u64);
}

#[test]
fn a_job_has_one_peak_whichever_rank_is_shown() {
    let scratch = Scratch::new();
    let job = job_with_heavy_last_rank(&scratch, 2, 5);
    let saved = scratch.write(
        "summary.json",
        stdout(&[&job, "--rank", "0", "--format", "json"]),
    );
    let diff = ask(&["diff", &job, &saved, "--rank", "0"]);
    assert!(
        ["base", "new"]
            .iter()
            .all(|side| diff[side]["peak_memory_bytes"] == 5_000_000_000_u64)
    );
}

#[test]
fn a_chart_of_jobs_counts_steps_and_not_ranks() {
    let scratch = Scratch::new();
    let [base, new] = [1, 5].map(|times| job_with_heavy_last_rank(&scratch, 4, times));
    run(
        &[
            "plot",
            &base,
            &new,
            "--chart",
            "steps",
            "-o",
            &scratch.path("steps.svg"),
        ],
        0,
    );
    assert!(
        std::fs::read_to_string(scratch.path("steps.svg"))
            .unwrap()
            .contains("5, 1 step<")
    );
}

#[test]
fn waiting_for_a_rank_that_has_not_begun_to_record_is_no_overhead() {
    let scratch = Scratch::new();
    for (rank, start) in [(0, 90_000.0), (1, 100.0)] {
        let mut trace = Synthetic::new();
        trace.root = json!({"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": []});
        let vector = || tensors("float", &[&[1000]]);
        trace.op("aten::relu", [start, 10.0], vector());
        trace.op("aten::relu", [start + 500.0, 10.0], vector());
        trace.op("c10d::allreduce_", [start + 520.0, 5.0], json!({}));
        trace.event(
            "user_annotation",
            "gloo:all_reduce",
            [start + 522.0, 90_100.0 - start],
            vector(),
        );
        trace.op("aten::relu", [90_700.0, 10.0], vector());
        trace.save(&scratch, &format!("job/rank{rank}.json"));
    }
    let summary = ask(&["summary", &scratch.path("job"), "--rank", "0"]);
    let message = summary["verdict"]["message"].as_str().unwrap();
    assert!(message.starts_with("Overhead-bound: "), "{message}");
    assert!(message.contains("had not begun to record"), "{message}");
}
