//! What each rule finds in its example, as reviewed files in `testdata/findings`. Run
//! `UPDATE_FINDINGS=1 cargo test findings` to write them again, and read the difference.
//!
//! A snapshot shows that a finding has changed, not that it is right. The tests in `findings.rs`
//! check figures by arithmetic. To try other commands on an example, take its trace from
//! `target/tmp/findings`.

use crate::common::*;
use crate::examples::EXAMPLES;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;

const RULES: &str = "src/advice/rules";
const SNAPSHOTS: &str = "testdata/findings";
const TRACES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/findings");

#[test]
fn findings_are_as_reviewed() {
    fs::create_dir_all(TRACES).unwrap();
    for &(kind, example) in EXAMPLES {
        let path = format!("{SNAPSHOTS}/{kind}.txt");
        let snapshot = snapshot(kind, example);
        if std::env::var_os("UPDATE_FINDINGS").is_some() {
            fs::write(&path, &snapshot).unwrap();
        }
        let reviewed = fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{path}: {error}; set UPDATE_FINDINGS=1 to write it"));
        assert_eq!(snapshot, reviewed, "{path}");
    }
}

#[test]
fn every_rule_has_an_example_of_its_findings() {
    let mut rules = file_stems(RULES);
    rules.remove("mod");
    let examples: BTreeSet<String> = EXAMPLES.iter().map(|&(kind, _)| kind.to_owned()).collect();
    let unmatched: Vec<&String> = rules.symmetric_difference(&examples).collect();
    assert!(
        unmatched.is_empty(),
        "{unmatched:?} must be both in {RULES} and in tests/advice/examples.rs"
    );

    let snapshots = file_stems(SNAPSHOTS);
    let left_over: Vec<&String> = snapshots.difference(&rules).collect();
    assert!(left_over.is_empty(), "no rule is named {left_over:?}");
}

fn file_stems(folder: &str) -> BTreeSet<String> {
    let mut stems = BTreeSet::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        stems.insert(path.file_stem().unwrap().to_str().unwrap().to_owned());
    }
    stems
}

/// The fields of the example's finding, and the advice that each engine gets if it is different.
fn snapshot(kind: &str, example: fn() -> Synthetic) -> String {
    let finding = finding_in(&example(), kind, kind);
    let mut text = format!("# From the synthetic trace `{kind}` in tests/advice/examples.rs\n");
    for (field, value) in finding.as_object().unwrap() {
        text += &format!("{field}: {}\n", readable(value));
    }
    for engine in ["vllm", "sglang"] {
        // Any name from an engine's namespace makes the trace that engine's.
        let mut trace = example();
        trace.range(&format!("{engine}::marker"), [0.0, 0.1]);
        let advice = &finding_in(&trace, &format!("{kind}-{engine}"), kind)["advice"];
        if *advice != finding["advice"] {
            text += &format!("advice for {engine}: {}\n", readable(advice));
        }
    }
    text
}

fn finding_in(trace: &Synthetic, file_stem: &str, kind: &str) -> Value {
    let path = format!("{TRACES}/{file_stem}.json");
    fs::write(&path, trace.root.to_string()).unwrap();
    let summary = ask(&["summary", &path]);
    let findings = summary["findings"].as_array().unwrap();
    match findings.iter().find(|finding| finding["kind"] == kind) {
        Some(finding) => finding.clone(),
        None => panic!("{path} has no finding of the kind {kind}: {findings:#?}"),
    }
}

/// Text without its quotes, and times to the nanosecond.
fn readable(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => format!("{:.3}", number.as_f64().unwrap()),
        other => other.to_string(),
    }
}
