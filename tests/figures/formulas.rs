//! Formulas in whole traces: against PyTorch's own samples of its operators, and inside wrappers.

use crate::common::*;
use rooftrace::{Analysis, GroupBy, Options};
use serde_json::json;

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

#[test]
fn a_profilers_wrapper_counts_only_without_the_real_operator() {
    let query = json!([2, 4, 8]);
    let cache = json!([100, 1, 2, 8]);
    let wrapper = json!({
        "Input Dims": [query, [999], query, cache, cache, [3], [30], [2]],
        "Input type": [BF16, "unsigned char", BF16, BF16, BF16, "int", "int", "int"],
    });
    let real = json!({
        "Input Dims": [query, [999], query, cache, cache, [], [3], [30], [2], []],
        "Input type": [BF16, "unsigned char", BF16, BF16, BF16, "Scalar", "int", "int", "int", "Scalar"],
        "Concrete Inputs": ["", "", "", "", "", "0.1", "", "", "", "1"],
    });
    let name = "sglang_profiler::attention_paged_attention_ragged_98";
    let mut trace = Synthetic::new();
    trace.run(name, 0.0, wrapper.clone(), "decode", [10.0, 5.0]);
    trace
        .op(name, [20.0, 20.0], wrapper)
        .launch(21.0, "prepare", [45.0, 1.0]);
    trace.run(
        "aiter::paged_attention_ragged",
        25.0,
        real,
        "decode",
        [50.0, 5.0],
    );
    let scratch = Scratch::new();
    let summary = ask(&[&trace.save(&scratch, "decode.json")]);
    // Two calls, each of 4 heads of size 8 on 30 keys.
    assert_eq!(summary["totals"]["matmul_flops"], 2 * (2 * 4 * 30 * 16));
}
