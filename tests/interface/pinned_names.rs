//! The names that scripts rely on. `testdata/interface.txt` lists them: a line may be added there,
//! but never removed. Set `UPDATE_INTERFACE=1` to add new ones.

use crate::common::*;
use serde_json::Value;
use std::collections::BTreeSet;

const PINNED: &str = "testdata/interface.txt";
const COLLECTIVE: &str = "testdata/cases/allgather_subgroup.json";

fn fields(value: &Value, prefix: &str, names: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, value)| {
            names.insert(format!("{prefix}.{key}"));
            fields(value, &format!("{prefix}.{key}"), names);
        }),
        Value::Array(items) => items
            .iter()
            .for_each(|item| fields(item, &format!("{prefix}[]"), names)),
        _ => {}
    }
}

const JOB: &str = "testdata/jobs/ddp-host";
const SERVING: &str = "testdata/serving/decode.json.gz";
const MODEL: &str = "testdata/serving/config.json";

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

fn current_names() -> BTreeSet<String> {
    let scratch = Scratch::new();
    let mut names = BTreeSet::new();
    let help = stdout(&["--help"]);
    let commands = help
        .split("Commands:")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap()
        .lines();
    let flag =
        regex_lite::Regex::new(r"(?m)(?:^ +(?:-\w, )?|\[alias(?:es)?:\s+)(--[a-z-]+)").unwrap();
    for command in commands
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&command| command != "help")
    {
        names.extend(
            flag.captures_iter(&stdout(&[command, "--help"]))
                .map(|found| format!("flag {command} {}", &found[1])),
        );
    }
    for question in QUESTIONS {
        fields(&ask(question), &format!("json {}", question[0]), &mut names);
        let csv = stdout(&[question, &["--format", "csv"]].concat());
        names.extend(
            csv.lines()
                .next()
                .unwrap()
                .split(',')
                .map(|column| format!("csv {} {column}", question[0])),
        );
    }
    run(&["batch", CLEAN, "-o", &scratch.path("out")], 0);
    let csv = std::fs::read_to_string(scratch.path("out/traces.csv")).unwrap();
    names.extend(
        csv.lines()
            .next()
            .unwrap()
            .split(',')
            .map(|column| format!("csv batch {column}")),
    );
    for input in [
        &[COLLECTIVE][..],
        &[SERVING, "--model", MODEL],
        &[SERVING],
        &[JOB],
    ] {
        let annotated: Value =
            serde_json::from_str(&stdout(&[&["annotate", "-o", "-"], input].concat())).unwrap();
        for event in annotated["traceEvents"].as_array().unwrap() {
            fields(&event["args"]["rooftrace"], "args rooftrace", &mut names);
        }
    }
    names
}

#[test]
fn names_are_only_ever_added() {
    let current = current_names();
    let pinned = std::fs::read_to_string(PINNED).unwrap_or_default();
    let pinned: BTreeSet<String> = pinned.lines().map(str::to_owned).collect();
    assert_eq!(
        pinned.difference(&current).collect::<Vec<_>>(),
        Vec::<&String>::new(),
        "these are gone"
    );
    if std::env::var_os("UPDATE_INTERFACE").is_some() {
        return std::fs::write(
            PINNED,
            current
                .iter()
                .map(|name| format!("{name}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    assert_eq!(
        current.difference(&pinned).collect::<Vec<_>>(),
        Vec::<&String>::new(),
        "these are not pinned yet"
    );
}

#[test]
fn csv_columns_are_the_json_fields() {
    for question in QUESTIONS
        .iter()
        .filter(|question| !["summary", "explain", "whatif", "devices"].contains(&question[0]))
    {
        let document = ask(question);
        let Some(first) = document["rows"][0].as_object() else {
            continue;
        };
        let keys = first.keys().map(String::as_str);
        let keys: Vec<&str> = keys
            .filter(|key| !["grid", "block"].contains(key))
            .collect();
        assert_eq!(document["schema_version"], 1);
        assert_eq!(
            stdout(&[question, &["--format", "csv"][..]].concat())
                .lines()
                .next()
                .unwrap(),
            keys.join(",")
        );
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
