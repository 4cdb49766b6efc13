//! The table of kernels, and answers as values in the library.

use crate::common::*;
use rooftrace::{Analysis, GroupBy, Options, Question, Values};
use serde_json::{Value, json};

fn matmul_and_stray_kernel(scratch: &Scratch) -> String {
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#2", [0.0, 100.0])
        .mm(10.0, [20.0, 5.0])
        .launch(30.0, "mine", [40.0, 7.0]);
    trace.save(scratch, "t.json")
}

#[test]
fn a_kernel_comes_with_its_launch_step_operator_and_cost() {
    let scratch = Scratch::new();
    let input = matmul_and_stray_kernel(&scratch);
    let kernels = rows(&["kernels", &input]);
    assert_eq!(column(&kernels, "launched_at_us"), json!([11.0, 30.0]));
    assert_eq!(column(&kernels, "step"), json!([2, 2]));
    assert_eq!(column(&kernels, "operator"), json!(["aten::mm", null]));
    assert_eq!(column(&kernels, "flops"), json!([2_000_000_000_u64, null]));

    for name in ["k.csv", "k.parquet"] {
        run(&["kernels", &input, "-o", &scratch.path(name)], 0);
    }
    assert_eq!(
        std::fs::read_to_string(scratch.path("k.csv"))
            .unwrap()
            .lines()
            .count(),
        3
    );
    assert!(
        std::fs::read(scratch.path("k.parquet"))
            .unwrap()
            .starts_with(b"PAR1")
    );
}

#[test]
fn an_answer_has_typed_columns_and_needs_no_file() {
    let scratch = Scratch::new();
    let input = matmul_and_stray_kernel(&scratch);
    let run = Analysis::open(&input, &Options::default()).unwrap();
    std::fs::remove_file(input).unwrap();
    let answer = run
        .select(Some(2..=2), None, None)
        .unwrap()
        .answer(&Question::Kernels)
        .unwrap();
    let bytes = answer
        .columns()
        .iter()
        .find(|column| column.name == "bytes")
        .unwrap();
    assert!(matches!(&bytes.values, Values::Int(all) if all == &[Some(6_000_000), None]));
}

#[test]
fn an_answer_has_the_json_of_the_command() {
    const JOB: &str = "testdata/jobs/ddp-host";
    let scales = vec!["host=0.5".to_owned()];
    let cases: [(&str, Question, &[&str]); 9] = [
        (JOB, Question::Summary, &["summary"]),
        (JOB, Question::Ops(GroupBy::Name), &["ops", "--by", "name"]),
        (
            CLEAN,
            Question::Explain("mm".to_owned()),
            &["explain", "mm"],
        ),
        (JOB, Question::Steps, &["steps"]),
        (JOB, Question::Phases, &["steps", "--by", "phase"]),
        (JOB, Question::Comms, &["comms"]),
        (JOB, Question::Path, &["path"]),
        (
            JOB,
            Question::WhatIf(scales),
            &["whatif", "--scale", "host=0.5"],
        ),
        (
            "testdata/jobs/memory.json.gz",
            Question::Memory,
            &["memory"],
        ),
    ];
    for (input, question, words) in cases {
        let analysis = Analysis::open(input, &Options::default()).unwrap();
        let answer = analysis.answer(&question).unwrap();
        // The reason why a row has no cost names an option too.
        let json = answer.json().replace("the `formulas` option", "--formulas");
        // So does some advice.
        let json = json.replace("`comms` shows", "`rooftrace comms` shows");
        let json = json.replace(
            "with the `device` option to judge",
            "with --device to judge",
        );
        let from_library: Value = serde_json::from_str(&json).unwrap();
        let from_command = ask(&[&[words[0], input], &words[1..]].concat());
        assert_eq!(
            without_messages(from_library),
            without_messages(from_command),
            "{question:?}"
        );
    }
}

/// The messages of diagnostics name flags in the command, and options in the library.
fn without_messages(mut document: Value) -> Value {
    for diagnostic in document["diagnostics"].as_array_mut().unwrap() {
        diagnostic["message"] = Value::Null;
    }
    document
}
