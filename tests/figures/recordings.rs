//! What the recorder stores in a trace: tokens, whole steps, the job's id and the model's
//! configuration.

use crate::common::*;
use serde_json::{Value, json};

/// Steps 3, 4 and 5 last 1,000 µs each, and each runs one matmul of 2 GFLOP up to its end.
fn three_steps(recording: Value) -> Synthetic {
    let mut trace = Synthetic::new();
    for (index, number) in (3..6).enumerate() {
        let start = 1000.0 * (index + 1) as f64;
        trace.range(&format!("ProfilerStep#{number}"), [start, 1000.0]);
        trace.mm(start, [start + 100.0, 900.0]);
    }
    trace.root["rooftrace_recording"] = recording;
    trace
}

fn message_of(document: &Value, code: &str) -> String {
    let diagnostics = document["diagnostics"].as_array().unwrap();
    let found = diagnostics.iter().find(|found| found["code"] == code);
    found.map_or(String::new(), |found| {
        found["message"].as_str().unwrap().to_owned()
    })
}

/// Each rank has 100 tokens in each step, and so 100,000 a second.
fn job(scratch: &Scratch, name: &str, ranks: u64, groups: &Value) -> String {
    for rank in 0..ranks {
        let mut trace = three_steps(json!({"version": 1, "job": name, "tokens_per_step": 100}));
        trace.root["distributedInfo"] =
            json!({"rank": rank, "world_size": ranks, "pg_config": groups});
        trace.save(scratch, &format!("{name}/rank{rank}.json"));
    }
    scratch.path(name)
}

#[test]
fn each_step_has_its_own_tokens_and_kind() {
    let steps = json!([
        {"step": 3, "tokens": 40, "padding_tokens": 11, "kind": "prefill", "requests": 2},
        {"step": 4, "tokens": 2, "padding_tokens": 0, "kind": "decode", "requests": 2},
        {"step": 5, "tokens": 2, "padding_tokens": 0, "kind": "decode", "requests": 2},
    ]);
    let scratch = Scratch::new();
    let trace = three_steps(json!({"version": 1, "tokens_per_step": 14.7, "steps": steps}))
        .save(&scratch, "t.json");
    assert_eq!(
        column(&rows(&["steps", &trace]), "tokens"),
        json!([40, 2, 2])
    );
    let summary = ask(&["summary", &trace]);
    assert_eq!(summary["step_kinds"][0]["kind"], "decode");
    assert_near(&summary["step_kinds"][0]["tokens_per_s"], 2000.0);
    // 11 of 44 tokens are padding, and none of them in the decodes.
    assert!(message_of(&summary, "padding_counted").contains("25%"));
    assert!(!codes(&ask(&["summary", &trace, "--step", "4-5"])).contains(&"padding_counted"));
}

#[test]
fn a_step_without_a_count_does_not_get_the_mean() {
    let recording =
        json!({"version": 1, "tokens_per_step": 40, "steps": [{"step": 4, "tokens": 40}]});
    let scratch = Scratch::new();
    let trace = three_steps(recording).save(&scratch, "t.json");
    assert_eq!(
        column(&rows(&["steps", &trace]), "tokens"),
        json!([null, 40, null])
    );
}

#[test]
fn work_after_the_last_whole_step_is_left_out() {
    let mut trace = three_steps(json!({"version": 1, "whole_steps": [3, 5]}));
    trace
        .range("after the last whole step", [4000.0, 90_000.0])
        .mm(5000.0, [5100.0, 80_000.0]);
    let scratch = Scratch::new();
    let summary = ask(&["summary", &trace.save(&scratch, "t.json")]);
    assert_eq!(summary["totals"]["matmul_flops"], 6_000_000_000_u64);
    assert_near(&summary["timeline"]["span_us"], 3000.0);
    assert!(codes(&summary).contains(&"unfinished_step"));
}

#[test]
fn the_tokens_of_data_parallel_ranks_add_up() {
    let scratch = Scratch::new();
    let folder = job(&scratch, "job", 4, &json!([]));
    let summary = ask(&["summary", &folder]);
    assert_near(&summary["per_step"]["tokens_per_s"], 400_000.0);
    assert_near(&summary["step_kinds"][0]["tokens_per_s"], 400_000.0);
    assert_near(&summary["ranks"][0]["per_step"]["tokens_per_s"], 100_000.0);
    assert!(stdout(&[&folder]).contains("400,000 tokens/s"));

    let saved = scratch.write("saved.json", summary.to_string());
    let diff = ask(&["diff", &saved, &folder]);
    assert_near(&diff["base"]["tokens_per_s"], 400_000.0);
    assert_near(&diff["new"]["tokens_per_s"], 400_000.0);

    let alone = ask(&["summary", &format!("{folder}/rank0.json")]);
    assert_near(&alone["per_step"]["tokens_per_s"], 100_000.0);
    assert!(message_of(&alone, "job_tokens").contains("one rank of 4"));
}

#[test]
fn tensor_parallel_ranks_share_their_tokens() {
    let scratch = Scratch::new();
    let groups = json!([{"pg_name": "1", "pg_desc": "mesh_tp", "pg_size": 2}]);
    let summary = ask(&["summary", &job(&scratch, "job", 4, &groups)]);
    assert_eq!(summary["replicas"], 2);
    assert_near(&summary["per_step"]["tokens_per_s"], 200_000.0);
}

#[test]
fn a_summary_that_does_not_state_its_replicas_fails_a_rule_on_tokens() {
    let scratch = Scratch::new();
    let folder = job(&scratch, "job", 2, &json!([]));
    let mut summary = ask(&["summary", &folder]);
    summary.as_object_mut().unwrap().remove("replicas");
    let saved = scratch.write("saved.json", summary.to_string());
    assert!(
        stderr(
            &["diff", &saved, &folder, "--fail-if", "tokens_per_s<-5%"],
            1
        )
        .contains("save the baseline again")
    );
    run(&["diff", &saved, &folder, "--fail-if", "busy>+5%"], 0);
}

#[test]
fn ranks_of_two_jobs_are_told_apart_by_their_ids() {
    let scratch = Scratch::new();
    let first = job(&scratch, "first", 2, &json!([]));
    let second = job(&scratch, "second", 2, &json!([]));
    std::fs::copy(
        format!("{second}/rank1.json"),
        format!("{first}/rank1.json"),
    )
    .unwrap();
    let summary = ask(&["summary", &first]);
    assert!(codes(&summary).contains(&"other_job"));
    assert_eq!(summary["ranks"].as_array().unwrap().len(), 1);
}

#[test]
fn fields_of_a_stored_configuration_that_are_not_read_reach_no_output() {
    let mut config = read_json("testdata/serving/config.json");
    config["_name_or_path"] = json!("/home/someone/secret-model");
    config["hub_token"] = json!("hf_secret");
    let recording = json!({"version": 1, "config": config, "tokens_per_step": 32});
    let mut after_events = read_json("testdata/serving/decode.json.gz");
    after_events["rooftrace_recording"] = recording.clone();
    let mut before_events = json!({"rooftrace_recording": recording});
    before_events
        .as_object_mut()
        .unwrap()
        .extend(after_events.as_object().unwrap().clone());

    for trace in [before_events, after_events] {
        let scratch = Scratch::new();
        let path = scratch.write("trace.json", serde_json::to_string_pretty(&trace).unwrap());
        run(&["report", &path, "-o", &scratch.path("out")], 0);
        for name in scratch.list("out") {
            let bytes = std::fs::read(scratch.path(&format!("out/{name}"))).unwrap();
            assert!(
                !String::from_utf8_lossy(&bytes).contains("secret"),
                "{name}"
            );
        }
        let annotated = scratch.path("out/annotated.json.gz");
        assert!(!read_json(&annotated).to_string().contains("secret"));
        assert_eq!(
            read_json(&annotated)["rooftrace_recording"]["tokens_per_step"],
            32
        );
        // What is left still costs the kernels as the whole file does.
        let from_file = ask(&[
            "summary",
            "testdata/serving/decode.json.gz",
            "--model",
            "testdata/serving/config.json",
        ]);
        assert!(from_file["totals"]["flops"].is_u64());
        assert_eq!(
            ask(&["summary", &annotated])["totals"]["flops"],
            from_file["totals"]["flops"]
        );
    }
}

#[test]
fn a_stored_recording_names_its_modules() {
    const STORED: &str = "testdata/stored/recording-1.json.gz";
    let modules = rows(&["ops", STORED, "--by", "module"]);
    let up = modules
        .iter()
        .find(|row| row["name"].as_str().unwrap().ends_with("up"))
        .unwrap();
    // Two steps of an 8×16 input through a Linear(16, 32), without gradients.
    assert_eq!(up["matmul_flops"], 2 * 2 * 8 * 16 * 32);
    assert!(
        column(&rows(&["ops", STORED, "--by", "class"]), "name")
            .as_array()
            .unwrap()
            .contains(&json!("Linear"))
    );
}
