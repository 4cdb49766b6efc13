//! Every argument and setting works as typed, or says why not.

use crate::common::*;

#[test]
fn an_argument_without_effect_is_named() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    let chart = scratch.path("chart.svg");
    let saved = scratch.write(
        "saved.json",
        stdout(&["summary", CLEAN, "--format", "json"]),
    );
    assert!(!stderr(&["batch", CLEAN, "-o", &output], 0).contains("warning"));
    for (args, warning) in [
        (
            &["report", CLEAN, "-o", &output, "--rank", "5"][..],
            "--rank has no effect",
        ),
        (
            &["stacks", CLEAN, "--format", "json"],
            "--format has no effect",
        ),
        (&["ops", CLEAN, "--depth", "2"], "--depth has no effect"),
        (&["--top", "3", "merge", &output], "--top has no effect"),
        (&[SAMPLE, "ops", CLEAN], "sample.json.gz is ignored"),
        (
            &[
                "plot", CLEAN, "-o", &chart, "--chart", "steps", "--top", "1",
            ],
            "--top has no effect",
        ),
        (&[CLEAN, "--dtype", "bf16"], "--dtype has no effect"),
        (
            &["diff", &saved, &saved, "--step", "1"],
            "--step has no effect",
        ),
    ] {
        assert!(stderr(args, 0).contains(warning), "{args:?}");
    }
    assert!(
        !stderr(
            &[
                "ops", SAMPLE, "--by", "module", "--depth", "2", "--format", "csv"
            ],
            0
        )
        .contains("no effect")
    );
}

#[test]
fn a_common_flag_after_the_command_overrides_one_before_it() {
    let devices = rows(&[
        "--device",
        "b200",
        "devices",
        "--device",
        "testdata/sample-cpu.toml",
    ]);
    assert_eq!(
        devices,
        rows(&["devices", "--device", "testdata/sample-cpu.toml"])
    );
}

#[test]
fn checkpoint_takes_its_budget_or_leaves_the_trace() {
    assert_eq!(
        ask(&["memory", "--checkpoint", SAMPLE]),
        ask(&["memory", SAMPLE, "--checkpoint"])
    );
    assert_eq!(
        ask(&["memory", "--checkpoint", "50MB", SAMPLE]),
        ask(&["memory", SAMPLE, "--checkpoint=50MB"])
    );
    assert!(stderr(&["memory", "--checkpoint", "50MB"], 2).contains("no trace"));
    assert!(stderr(&["memory", SAMPLE, "--checkpoint", "lots"], 2).contains("such as 500MB"));
}

#[test]
fn a_folder_is_a_job() {
    let job = ask(&["summary", "testdata/oracle/gloo-4-ranks"]);
    assert_eq!(
        column(job["ranks"].as_array().unwrap(), "rank"),
        serde_json::json!([0, 1, 2, 3])
    );
}

#[test]
fn device_files_fold_keys_and_name_their_mistakes() {
    let scratch = Scratch::new();
    let good = scratch.write("good.toml", "Memory_GB_s = 10\ntflop_s = { BF16 = 100 }");
    assert_eq!(
        rows(&["devices", "--device", &good])[0]["tflop_s"]["bf16"],
        100.0
    );
    for (bytes, complaint) in [
        (
            &b"base = 'b200'\nmemory_gb_s = 3.35e12"[..],
            "line 2: the unit looks wrong: this key is in GB/s, so 3.35e12 would be 3350",
        ),
        (
            b"base = 'b200'\nmemory_gb_s = 0",
            "line 2: a rate or size must be a number above 0",
        ),
        (
            b"base = 'b200'\nname = 'caf\xe9'",
            "line 2: this is not valid UTF-8",
        ),
    ] {
        assert!(
            stderr(
                &["devices", "--device", &scratch.write("bad.toml", bytes)],
                1
            )
            .contains(complaint),
            "{complaint}"
        );
    }
}
