//! What `diff` compares, and the values that its rules get.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::json;

#[test]
fn diff_compares_per_step_by_what_is_computed() {
    let scratch = Scratch::new();
    let base = four_steps().save(&scratch, "base.json");
    let mut other = Synthetic::new();
    other
        .run(
            "aten::addmm",
            1.0,
            tensors(BF16, &[&[1000], &[1000, 1000], &[1000, 1000]]),
            "Cijk_Ailk",
            [10.0, 131.0],
        )
        .run("aten::relu", 6.0, tensors(BF16, &[&[9]]), "k", [141.0, 2.0]);
    let new = other.save(&scratch, "new.json");
    assert_eq!(
        column(&rows(&["diff", &base, &new]), "change"),
        json!(["slower", "appeared"])
    );
    assert!(
        stdout(&["diff", &base, &new]).contains("1.31× slower")
            && stdout(&["diff", &new, &base]).contains("1.31× faster")
    );
    assert!(
        stdout(&["diff", &base, &new])
            .lines()
            .any(|line| line.starts_with("span") && line.ends_with("noise"))
    );

    let saved = scratch.write("summary.json", ask(&[&base]).to_string());
    for (rule, status) in [
        ("busy>+32%", 3),
        ("busy>+34%", 0),
        ("span<-40%", 3),
        ("mfu<-2%", 0),
        ("exposed_comm>+1%", 0),
        ("speed>5", 2),
    ] {
        run(&["diff", &saved, &new, "--fail-if", rule], status);
    }
    assert!(
        stderr(
            &[
                "diff",
                "testdata/oracle/bert_no_shapes.json.gz",
                &new,
                "--fail-if",
                "mfu<-2%"
            ],
            1
        )
        .contains("bert_no_shapes")
    );
}

#[test]
fn a_rule_on_a_family_counts_the_kernels_of_unknown_operators() {
    let scratch = Scratch::new();
    let [base, new] = [100.0, 400.0].map(|time| {
        let mut trace = Synthetic::new();
        trace.run(
            "my::op",
            100.0,
            tensors(BF16, &[&[512, 512]]),
            "sm90_xmma_gemm_bf16bf16_bf16f32",
            [110.0, time],
        );
        trace
            .mm(120.0, [600.0, 50.0])
            .save(&scratch, &format!("{time}.json"))
    });
    assert!(stderr(&["diff", &base, &new, "--fail-if", "op:matmul>+50%"], 3).contains("+200.0%"));
}

#[test]
fn a_saved_summary_keeps_its_lower_bound() {
    let scratch = Scratch::new();
    let trace = "testdata/cases/cuda_graph_replay.json";
    let saved = scratch.write("summary.json", stdout(&[trace, "--format", "json"]));
    let printed = stdout(&["diff", &saved, trace]);
    assert_eq!(
        printed
            .lines()
            .find(|line| line.trim().starts_with("MFU"))
            .unwrap()
            .matches('≥')
            .count(),
        2
    );
}
