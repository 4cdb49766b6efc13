//! Recorded traces against PyTorch's own counter, its real tensor sizes, and arithmetic.

use crate::common::*;
use rooftrace::{Analysis, Convention, GroupBy, Options};
use serde_json::{Map, Value, json};

fn expected(folder: &str) -> impl Iterator<Item = (String, Value)> {
    let listing: Map<String, Value> =
        serde_json::from_value(read_json(format!("{folder}/expected.json"))).unwrap();
    listing
        .into_iter()
        .map(move |(name, want)| (format!("{folder}/{name}"), want))
}

fn open(path: &str, convention: Convention) -> Analysis {
    Analysis::open(path, &Options::default().convention(convention)).unwrap()
}

#[test]
fn matmul_flops_match_pytorchs_counter() {
    for (path, want) in expected("testdata/oracle") {
        let got = json!(
            open(&path, Convention::Standard)
                .summary()
                .totals
                .matmul_flops
        );
        assert!(
            got == want["matmul_flops"] || Some(&got) == want.get("or"),
            "{path}: {got}"
        );
    }
}

#[test]
fn the_pytorch_convention_matches_with_flops() {
    for (path, want) in
        expected("testdata/oracle").filter(|(_, want)| want["with_flops"].is_object())
    {
        let rows = open(&path, Convention::Pytorch)
            .ops(GroupBy::Name)
            .into_iter()
            .filter(|row| row.flops > Some(0));
        assert_eq!(
            Value::Object(rows.map(|row| (row.name, json!(row.flops))).collect()),
            want["with_flops"],
            "{path}"
        );
    }
}

#[test]
fn conventions_differ_as_documented() {
    for (path, want) in expected("testdata/oracle/conventions") {
        for (name, convention) in [
            ("standard", Convention::Standard),
            ("pytorch", Convention::Pytorch),
            ("colossalai", Convention::Colossalai),
        ] {
            let summary = open(&path, convention).summary();
            // The other tool writes 0 for a trace with nothing that it counts, where we say that we
            // counted nothing.
            let counts_nothing = want[name] == 0 && summary.coverage.modeled_us == 0.0;
            if counts_nothing {
                let reasons: Vec<_> = summary
                    .unmodeled_ops
                    .iter()
                    .map(|row| row.reason.as_deref())
                    .collect();
                assert!(
                    !reasons.is_empty()
                        && reasons
                            .iter()
                            .all(|&why| why == Some("not counted by this convention"))
                );
            } else {
                assert_eq!(summary.totals.flops, want[name].as_u64(), "{path} {name}");
            }
        }
    }
}

#[test]
fn bytes_match_the_tensors_that_pytorch_took_and_returned() {
    let rows = open("testdata/families.json.gz", Convention::Standard).ops(GroupBy::Module);
    for (case, want) in read_json("testdata/families.expected.json")
        .as_object()
        .unwrap()
    {
        assert_eq!(
            rows.iter().find(|row| row.name == *case).unwrap().bytes,
            want.as_u64(),
            "{case}"
        );
    }
}

/// Batch 4, length 256, width 256, 4 layers of 4 heads, and 512 words.
const SAMPLE_BLOCK_FLOPS: u64 = 3 * 2 * 1024 * 12 * 256 * 256 + 7 * 2 * 4 * (256 * 257 / 2) * 256;
const SAMPLE_HEAD_FLOPS: u64 = 3 * 2 * 1024 * 256 * 512;

#[test]
fn the_sample_matches_its_model() {
    let summary = ask(&[SAMPLE, "--device", "testdata/sample-cpu.toml"]);
    assert_eq!(
        summary["totals"]["matmul_flops"],
        4 * SAMPLE_BLOCK_FLOPS + SAMPLE_HEAD_FLOPS
    );
    assert!(summary["coverage"]["modeled_fraction"].as_f64() > Some(0.99));
}

#[test]
fn backward_work_is_credited_to_the_module_that_ran_the_forward() {
    let tree = rows(&["ops", SAMPLE, "--by", "module"]);
    let block = tree
        .iter()
        .find(|row| row["name"] == "Transformer_0/Block_2")
        .unwrap();
    assert_eq!(block["matmul_flops"], SAMPLE_BLOCK_FLOPS);
    let folded = stdout(&["stacks", SAMPLE, "--modules", "--weight", "flops"]);
    let of_block = folded
        .lines()
        .filter(|line| line.contains("Block_2;") && line.contains("mm "));
    assert_eq!(
        of_block
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>(),
        3 * 2 * 1024 * 12 * 256 * 256
    );
    let sources = column(&rows(&["ops", SAMPLE, "--by", "source"]), "name");
    assert!(
        sources[0]
            .as_str()
            .unwrap()
            .starts_with("record_sample.py("),
        "{sources}"
    );
}

#[test]
fn parameters_match_the_model() {
    let block = 12 * 256 * 256 + 9 * 256 + 2 * 256;
    assert_eq!(
        ask(&["memory", SAMPLE])["parameter_bytes"],
        4 * (4 * block + 2 * 512 * 256 + 512 + 2 * 256)
    );
}

/// The most that a trace's allocations rise above their level at its start.
fn measured_rise(trace: &str) -> f64 {
    let trace = read_json(trace);
    let mut events: Vec<&Value> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["name"] == "[memory]")
        .collect();
    events.sort_by(|a, b| a["ts"].as_f64().partial_cmp(&b["ts"].as_f64()).unwrap());
    let levels = events.iter().scan(0.0, |level, event| {
        *level += event["args"]["Bytes"].as_f64().unwrap();
        Some(*level)
    });
    levels.fold(0.0, f64::max)
}

/// The second trace was recorded with the plan made from the first.
#[test]
fn a_checkpointing_plan_predicts_the_peak_that_it_gives() {
    let before = "testdata/checkpoint/before.json.gz";
    let after = "testdata/checkpoint/after.json.gz";
    let memory = ask(&["memory", before, "--checkpoint"]);
    let number = |value: &Value| value.as_f64().unwrap();
    let plan = &memory["checkpoint"];
    let predicted_rise = measured_rise(before) + number(&plan["predicted_peak_bytes"])
        - number(&memory["peak_bytes"]);
    assert!(
        (predicted_rise / measured_rise(after) - 1.0).abs() < 0.15,
        "{predicted_rise} against {}",
        measured_rise(after)
    );
    let activations = number(&ask(&["memory", after])["activation_peak_bytes"]);
    assert!((number(&plan["predicted_activation_peak_bytes"]) / activations - 1.0).abs() < 0.15);
    assert!(measured_rise(after) < 0.5 * measured_rise(before));

    let plain = &rows(&["steps", before])[0];
    let recomputed = &rows(&["steps", after])[0];
    assert!(number(&recomputed["recompute_matmul_flops"]) > 0.0);
    assert_eq!(
        number(&recomputed["matmul_flops"]) - number(&recomputed["recompute_matmul_flops"]),
        number(&plain["matmul_flops"])
    );
    let roomy = ask(&["memory", before, "--checkpoint", "1TB"]);
    assert_eq!(
        (
            &roomy["checkpoint"]["segments"],
            &roomy["checkpoint"]["fits_budget"]
        ),
        (&json!([]), &json!(true))
    );
}

#[test]
fn bytes_match_the_tensors_of_pytorchs_samples() {
    let rows = Analysis::open("testdata/opinfo.json.gz", &Options::default())
        .unwrap()
        .ops(GroupBy::Module);
    let expected = read_json("testdata/opinfo.expected.json");
    let cases = expected.as_object().unwrap();
    let counted = |case: &str| {
        rows.iter()
            .find(|row| row.name == case)
            .and_then(|row| row.bytes)
    };
    let wrong: Vec<_> = cases
        .iter()
        .filter(|(case, want)| counted(case) != want.as_u64())
        .collect();
    assert!(cases.len() > 300 && wrong.is_empty(), "{wrong:?}");
}
