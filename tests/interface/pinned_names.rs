//! The names that scripts rely on. `testdata/interface.txt` lists them: a line may be added there,
//! but removed only with an upgrade step in `CHANGELOG.md`. Set `UPDATE_INTERFACE=1` to add new
//! ones.

use crate::common::*;
use serde_json::Value;
use std::collections::BTreeSet;

const PINNED: &str = "testdata/interface.txt";
const COLLECTIVE: &str = "testdata/cases/allgather_subgroup.json";
const JOB: &str = "testdata/jobs/ddp-host";
const SERVING: &str = "testdata/serving/decode.json.gz";
const MODEL: &str = "testdata/serving/config.json";

/// Together, these produce every field of every command's JSON and CSV.
const QUESTIONS: [&[&str]; 17] = [
    &["summary", JOB],
    &["summary", SERVING, "--model", MODEL],
    &["comms", JOB],
    &["memory", "testdata/jobs/memory.json.gz"],
    &["diff", JOB, "testdata/jobs/ddp-more-work"],
    &["summary", "testdata/cases/cuda_graph_replay.json"],
    &["ops", CLEAN],
    &["explain", CLEAN, "mm"],
    &["steps", CLEAN],
    &["steps", CLEAN, "--by", "phase"],
    &["path", CLEAN],
    &["whatif", CLEAN, "--scale", "host=0.5"],
    &["comms", COLLECTIVE],
    &["memory", SAMPLE, "--checkpoint"],
    &["diff", CLEAN, COLLECTIVE, "--fail-if", "busy<-1%"],
    &["kernels", CLEAN],
    &["devices"],
];

type Names = BTreeSet<String>;

/// Adds the path of every field in `value`, such as `json ops.rows[].name`.
fn add_fields(value: &Value, prefix: &str, names: &mut Names) {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                let path = format!("{prefix}.{key}");
                add_fields(member, &path, names);
                names.insert(path);
            }
        }
        Value::Array(items) => {
            for item in items {
                add_fields(item, &format!("{prefix}[]"), names);
            }
        }
        _ => {}
    }
}

fn csv_header(question: &[&str]) -> String {
    let csv = stdout(&[question, &["--format", "csv"]].concat());
    csv.lines().next().unwrap().to_owned()
}

fn add_columns(header: &str, command: &str, names: &mut Names) {
    for column in header.split(',') {
        names.insert(format!("csv {command} {column}"));
    }
}

/// The commands that `--help` lists.
fn commands() -> Vec<String> {
    let help = stdout(&["--help"]);
    let entry = regex_lite::Regex::new(r"(?m)^  ([a-z]+)  +[A-Z]").unwrap();
    entry
        .captures_iter(&help)
        .map(|found| found.get(1).unwrap().as_str())
        .map(str::to_owned)
        .collect()
}

fn add_flags(names: &mut Names) {
    let flag_or_alias =
        regex_lite::Regex::new(r"(?m)(?:^ +(?:-\w, )?|\[alias(?:es)?:\s+)(--[a-z-]+)").unwrap();
    for command in commands() {
        for found in flag_or_alias.captures_iter(&stdout(&[&command, "--help"])) {
            names.insert(format!("flag {command} {}", &found[1]));
        }
    }
}

fn add_batch_columns(names: &mut Names) {
    let scratch = Scratch::new();
    run(&["batch", CLEAN, "-o", &scratch.path("out")], 0);
    let csv = std::fs::read_to_string(scratch.path("out/traces.csv")).unwrap();
    add_columns(csv.lines().next().unwrap(), "batch", names);
}

fn add_annotation_fields(names: &mut Names) {
    let inputs: [&[&str]; 4] = [
        &[COLLECTIVE],
        &[SERVING, "--model", MODEL],
        &[SERVING],
        &[JOB],
    ];
    for input in inputs {
        let text = stdout(&[&["annotate", "-o", "-"], input].concat());
        let annotated: Value = serde_json::from_str(&text).unwrap();
        for event in annotated["traceEvents"].as_array().unwrap() {
            add_fields(&event["args"]["rooftrace"], "args rooftrace", names);
        }
    }
}

fn current_names() -> Names {
    let mut names = Names::new();
    add_flags(&mut names);
    for question in QUESTIONS {
        let command = question[0];
        add_fields(&ask(question), &format!("json {command}"), &mut names);
        add_columns(&csv_header(question), command, &mut names);
    }
    add_batch_columns(&mut names);
    add_annotation_fields(&mut names);
    names
}

#[test]
fn names_are_only_ever_added() {
    let current = current_names();
    let pinned = std::fs::read_to_string(PINNED).unwrap_or_default();
    let pinned: Names = pinned.lines().map(str::to_owned).collect();
    let gone: Vec<&String> = pinned.difference(&current).collect();
    assert!(gone.is_empty(), "these are gone: {gone:?}");

    if std::env::var_os("UPDATE_INTERFACE").is_some() {
        let lines: String = current.iter().map(|name| format!("{name}\n")).collect();
        std::fs::write(PINNED, lines).unwrap();
        return;
    }
    let added: Vec<&String> = current.difference(&pinned).collect();
    assert!(added.is_empty(), "these are not pinned yet: {added:?}");
}

#[test]
fn csv_columns_are_the_json_fields() {
    // The JSON of these has no `rows`, or has rows with nested fields.
    let not_flat = ["summary", "explain", "whatif", "devices"];
    for question in QUESTIONS {
        if not_flat.contains(&question[0]) {
            continue;
        }
        let document = ask(question);
        let Some(first_row) = document["rows"][0].as_object() else {
            continue;
        };
        // A grid and a block are lists of numbers, which fit no cell.
        let fields: Vec<&str> = first_row
            .keys()
            .map(String::as_str)
            .filter(|key| !["grid", "block"].contains(key))
            .collect();
        assert_eq!(document["schema_version"], 1);
        assert_eq!(csv_header(question), fields.join(","));
    }
}

#[test]
fn files_of_format_1_still_open() {
    let stored = "testdata/stored/annotated-1.json";
    assert_eq!(
        stdout(&["annotate", stored, "-o", "-"]),
        stdout(&["annotate", CLEAN, "-o", "-"])
    );
    assert_eq!(
        ask(&["diff", "testdata/stored/summary-1.json", stored])["base"]["busy_us"],
        70.0
    );
}

#[test]
fn a_stored_conversion_and_a_summary_with_warm_steps_still_open() {
    // One product of two 512×512 matrices, and an addition.
    let converted = ask(&["summary", "testdata/stored/annotated-1-nsight.json"]);
    assert_eq!(converted["totals"]["matmul_flops"], 2 * 512 * 512 * 512);

    // A step of 1100 µs, and then three of 300 µs.
    let saved = "testdata/stored/summary-1-warm.json";
    let diff = ask(&["diff", saved, saved, "--fail-if", "span>+1%"]);
    assert_eq!(diff["base"]["span_us"], 300.0);
}

#[test]
fn the_python_package_has_the_skill_that_the_command_prints() {
    let in_package = std::fs::read_to_string("python/rooftrace/skills/rooftrace/SKILL.md").unwrap();
    assert_eq!(stdout(&["skill"]), in_package);
}

#[test]
fn wrong_usage_exits_2() {
    for args in [
        &[][..],
        &["ops"],
        &[CLEAN, "--format", "xml"],
        &[CLEAN, "--device", "h1000"],
        &["batch", CLEAN, "-o", "x", "--shard", "3/3"],
    ] {
        assert!(!stderr(args, 2).is_empty());
    }
}
