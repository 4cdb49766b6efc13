//! Every input has a limit, past which it is refused by name. Real inputs just below a limit still
//! open.

#![cfg(unix)]

use crate::common::*;
use serde_json::{Value, json};
use std::io::Write;
use std::process::Stdio;

const EVENT: &str = r#"{"ph":"X","cat":"cpu_op","name":"aten::mm","ts":1,"dur":1,"pid":1,"tid":1}"#;
const SERVING: &str = "testdata/serving/decode.json.gz";

/// A gzip of `start`, then `unit` so many million times, then `end`.
fn repeated(start: &str, unit: &str, millions: usize, end: &str) -> Vec<u8> {
    [
        gzip(start.as_bytes()),
        gzip(unit.repeat(1_000_000).as_bytes()).repeat(millions),
        gzip(end.as_bytes()),
    ]
    .concat()
}

#[track_caller]
fn assert_refused(args: &[&str], file: &str, limit: &str) {
    let message = stderr(args, 1);
    assert!(
        message.contains(file) && message.contains(limit),
        "{message}"
    );
}

#[test]
fn metadata_and_events_have_a_limit_on_their_values() {
    let scratch = Scratch::new();
    let head = r#"{"rooftrace_recording":{"version":1,"config":["#;
    let tail = format!(r#"{{"traceEvents":[{EVENT}],"mine":["#);
    let event = r#"{"traceEvents":[{"ph":"X","args":{"Input Dims":["#;
    let cases = [
        (
            repeated(
                head,
                "[0],",
                1,
                &format!(r#"0]}},"traceEvents":[{EVENT}]}}"#),
            ),
            "1,000,000 values",
        ),
        (repeated(&tail, "0,", 1, "0]}"), "1,000,000 values"),
        // These values have no commas until they are mended.
        (repeated(&tail, "\"\"\n", 2, "]}"), "1,000,000 values"),
        (
            repeated(event, "0,", 4, &format!("0]}}}},{EVENT}]}}")),
            "4,000,000 values",
        ),
    ];
    for (bytes, limit) in cases {
        let file = scratch.write("trace.json.gz", bytes);
        assert_refused(&[&file], &file, limit);
    }
}

#[test]
fn a_recording_of_100_000_modules_opens() {
    let scratch = Scratch::new();
    let mut modules = serde_json::Map::new();
    for index in 0..100_000 {
        let module = json!({"class": "Linear", "parameter_bytes": 8, "full_parameter_bytes": 8});
        modules.insert(format!("model.layers.{index}"), module);
    }
    let mut trace = Synthetic::new();
    trace.mm(10.0, [20.0, 100.0]).root["rooftrace_recording"] =
        json!({"version": 1, "modules": modules});
    let summary = ask(&[&trace.save(&scratch, "trace.json")]);
    assert_eq!(summary["totals"]["matmul_flops"], 2_000_000_000_u64);
    assert!(!codes(&summary).contains(&"unread_recording"));
}

#[test]
fn what_a_trace_says_about_its_job_is_bounded() {
    let scratch = Scratch::new();
    let too_many = vec![json!({}); 4097];
    let cases = [
        (
            "distributedInfo",
            json!({"rank": 0, "world_size": u64::MAX}),
            "16,777,216",
        ),
        (
            "distributedInfo",
            json!({"pg_config": too_many}),
            "4,096 process groups",
        ),
        ("deviceProperties", json!(too_many), "4,096 GPUs"),
    ];
    for (key, value, limit) in cases {
        let mut trace = Synthetic::new();
        trace.mm(10.0, [20.0, 100.0]).root[key] = value;
        let file = trace.save(&scratch, "trace.json");
        assert_refused(&[&file], &file, limit);
    }

    let processes: Vec<String> = (0..1025)
        .map(|pid| EVENT.replace("\"pid\":1", &format!("\"pid\":{pid}")))
        .collect();
    let merged = scratch.write("merged.json", format!("[{}]", processes.join(",")));
    assert_refused(&[&merged], &merged, "1,024 processes");

    let mut trace = Synthetic::new();
    for device in 0..1025 {
        trace.device = device;
        trace.launch(10.0, "gemm", [20.0, 100.0]);
    }
    let file = trace.save(&scratch, "gpus.json");
    assert_refused(&[&file], &file, "1,024 GPUs");
}

#[test]
fn a_large_groups_ranks_are_not_repeated_on_each_event() {
    let scratch = Scratch::new();
    for (size, listed) in [(16, Some(16)), (17, None), (4096, None)] {
        let mut trace = Synthetic::new();
        let args = json!({"Collective name": "allreduce", "In msg nelems": 8, "Out msg nelems": 8, "dtype": "Float",
            "Group size": size, "Global rank start": 0, "Global rank stride": 1});
        trace.run(
            "record_param_comms",
            10.0,
            args,
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            [20.0, 100.0],
        );
        let annotated = stdout(&["annotate", &trace.save(&scratch, "trace.json"), "-o", "-"]);
        let annotated: Value = serde_json::from_str(&annotated).unwrap();
        let kernel = annotated["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["cat"] == "kernel");
        let fields = &kernel.unwrap()["args"]["rooftrace"];
        assert_eq!(fields["group_size"], size);
        assert_eq!(fields["group_ranks"].as_array().map(Vec::len), listed);
        let mut events = annotated["traceEvents"].as_array().unwrap().iter();
        let format = events
            .find(|event| event["name"] == "rooftrace_format")
            .unwrap();
        assert_eq!(
            format["args"]["groups"],
            json!([{"group": null, "ranks": Vec::from_iter(0..size)}])
        );
    }
}

#[test]
fn a_saved_summary_has_limits_that_4096_ranks_stay_below() {
    let scratch = Scratch::new();
    let start = r#"{"schema_version":1,"timeline":{},"ranks":["#;
    for (bytes, limit) in [
        (repeated(start, "0,", 8, "0]}"), "8,000,000 values"),
        (repeated(start, " ", 257, "]}"), "256 MB"),
    ] {
        let file = scratch.write("summary.json.gz", bytes);
        assert_refused(&["diff", &file, CLEAN], &file, limit);
    }

    let mut summary = ask(&["testdata/jobs/ddp-host"]);
    let mut rank = summary["ranks"][0].clone();
    // A rank has at most four phases and sixteen ranges.
    rank["phases"] = json!(vec![&rank["phases"][0]; 20]);
    let mut ranks = Vec::new();
    for number in 0..4096 {
        rank["rank"] = json!(number);
        rank["per_step"]["busy_us"] = json!(number);
        ranks.push(rank.clone());
    }
    summary["ranks"] = json!(ranks);
    let file = scratch.write("large.json", format!("{summary:#}"));
    assert_eq!(
        ask(&["diff", &file, CLEAN])["base"]["busy_us"],
        4095.0 / 2.0
    );
}

#[test]
fn an_endless_file_is_refused_as_any_input() {
    let scratch = Scratch::new();
    let zeros = "/dev/zero";
    let output = scratch.path("out");
    let cases: [(&[&str], &str); 9] = [
        (&[zeros], "not a profiler trace"),
        (&["diff", zeros, CLEAN], "not a profiler trace"),
        (&["annotate", zeros, "-o", &output], "not a profiler trace"),
        (&["comms", zeros, CLEAN], "not a profiler trace"),
        (&[CLEAN, "--shapes-from", zeros], "not a profiler trace"),
        (&[CLEAN, "--device", zeros], "over 1 MB"),
        (&[CLEAN, "--formulas", zeros], "over 1 MB"),
        (&[CLEAN, "--model", zeros], "over 16 MB"),
        (&["batch", "--list", zeros, "-o", &output], "256 MB"),
    ];
    for (args, limit) in cases {
        assert_refused(args, zeros, limit);
    }
    assert_refused(
        &["batch", zeros, "-o", &output],
        zeros,
        "not a profiler trace",
    );
}

#[test]
fn an_endless_pipe_that_begins_like_a_trace_is_not_copied_for_long() {
    let mut child = command(&["diff", "-", CLEAN])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(br#"{"traceEvents": [{"name": ""#).unwrap();
    let megabyte = vec![b'a'; 1_000_000];
    let mut megabytes = 0;
    while megabytes < 1000 && pipe.write_all(&megabyte).is_ok() {
        megabytes += 1;
    }
    drop(pipe);
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("over 64 MB"));
    assert!(megabytes <= 257, "{megabytes} MB were taken");
}

#[test]
fn a_pipe_too_long_for_memory_is_read_whole() {
    let scratch = Scratch::new();
    let padded = format!(
        "[{}{EVENT}]",
        format!("{EVENT},{}", " ".repeat(1_000_000)).repeat(5)
    );
    let output = scratch.path("out.json");
    run_with_stdin(&["annotate", "-", "-o", &output], padded.as_bytes());
    assert_eq!(
        std::fs::read_to_string(output)
            .unwrap()
            .matches("cpu_op")
            .count(),
        6
    );
}

#[test]
fn lists_in_a_configuration_are_bounded() {
    let scratch = Scratch::new();
    let mut config = read_json("testdata/serving/config.json");
    config["mlp_only_layers"] = json!(vec![9999; 1_000_000]);
    let file = scratch.write("config.json", config.to_string());
    assert_refused(&[SERVING, "--model", &file], &file, "1,000,000 values");

    // Searching the list once for each layer would take two billion comparisons.
    config["mlp_only_layers"] = json!(vec![9999; 500_000]);
    config["num_hidden_layers"] = json!(4096);
    config["num_experts"] = json!(8);
    config["num_experts_per_tok"] = json!(2);
    run(
        &[
            SERVING,
            "--model",
            &scratch.write("config.json", config.to_string()),
        ],
        0,
    );
}

#[test]
fn factors_scales_rules_and_formulas_are_bounded() {
    let scales = |scale: &'static str, count: usize| {
        [vec!["whatif", CLEAN], ["--scale", scale].repeat(count)].concat()
    };
    for scale in ["*=1000000", "matmul=1000000", "host=1000000"] {
        assert!(stderr(&scales(scale, 2), 2).contains("over a million"));
    }
    assert!(stderr(&scales("host=1", 1001), 2).contains("1000 scales"));
    let rules = [
        vec!["diff", CLEAN, CLEAN],
        ["--fail-if", "busy>+5%"].repeat(1001),
    ]
    .concat();
    assert!(stderr(&rules, 2).contains("1000 rules"));

    let both = [
        "whatif",
        CLEAN,
        "--scale",
        "*=1000000",
        "--scale",
        "matmul=1000000",
    ];
    assert!(stderr(&both, 2).contains("over a million"));

    // A million times two matmuls of 10,000 s outlast 2⁶³ ns.
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.mm(10.0, [20.0, 1e10]).mm(20.0, [20.0 + 1e10, 1e10]);
    let trace = trace.save(&scratch, "trace.json");
    let prediction = ask(&["whatif", &trace, "--scale", "matmul=1000000"]);
    assert_near(&prediction["predicted_span_us"], 2e10 * 1e6);

    let formulas = scratch.write(
        "formulas.toml",
        "[[operator]]\nname = 'a'\nbytes = 1\n".repeat(4001),
    );
    assert_refused(
        &[CLEAN, "--formulas", &formulas],
        &formulas,
        "4000 formulas",
    );
}

#[test]
fn our_own_files_are_bounded_too() {
    let scratch = Scratch::new();
    let record = scratch.write("report/.rooftrace.report.json", " ".repeat(100_001));
    assert_refused(
        &["report", CLEAN, "-o", &scratch.path("report")],
        &record,
        "100 kB",
    );

    let batch = scratch.path("batch");
    run(&["batch", CLEAN, "-o", &batch], 0);
    let part = scratch.path(&format!("batch/parts/{}", scratch.list("batch/parts")[0]));
    std::fs::File::options()
        .write(true)
        .open(&part)
        .unwrap()
        .set_len(2_000_000_001)
        .unwrap();
    assert_refused(&["merge", &batch], &part, "2.00 GB");

    let list = scratch.write("list.gz", repeated("", "a\n", 1, "a\n"));
    assert_refused(
        &["batch", "--list", &list, "-o", &batch],
        &list,
        "1,000,000 paths",
    );
}

#[test]
fn a_tar_cannot_fill_memory_with_a_name() {
    let scratch = Scratch::new();
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(4_000_000_000);
    header.set_cksum();
    let archive = scratch.write(
        "traces.tar.gz",
        [gzip(header.as_bytes()), repeated("", "a", 4000, "")].concat(),
    );
    assert_refused(
        &["batch", &archive, "-o", &scratch.path("out")],
        &archive,
        "16 MB of headers",
    );
}
