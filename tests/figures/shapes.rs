//! Shapes that come from the capture of a CUDA graph, or from another trace.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::json;

/// A product and an activation, captured as NVIDIA records it: launch calls without kernels.
fn capture(trace: &mut Synthetic, rows: u64) -> &mut Synthetic {
    trace.call("cudaStreamBeginCapture", 1.0, &[]);
    trace
        .op(
            "aten::mm",
            [3.0, 4.0],
            tensors(BF16, &[&[rows, 10], &[10, 10]]),
        )
        .call("cudaLaunchKernel", 4.0, &[]);
    trace
        .op("aten::relu", [8.0, 4.0], tensors(BF16, &[&[rows, 10]]))
        .call("cudaLaunchKernel", 9.0, &[])
        .call("cudaStreamEndCapture", 14.0, &[])
}

fn replay<'a>(trace: &'a mut Synthetic, [first, second]: [&str; 2]) -> &'a mut Synthetic {
    trace.call(
        "cudaGraphLaunch",
        100.0,
        &[(first, [110.0, 5.0]), (second, [115.0, 2.0])],
    )
}

#[test]
fn a_folder_of_a_capture_and_its_replay_describes_the_replay() {
    let scratch = Scratch::new();
    capture(&mut Synthetic::new(), 8).save(&scratch, "both/capture.json");
    let replayed = replay(&mut Synthetic::new(), ["gemm", "elementwise_kernel"])
        .save(&scratch, "both/replay.json");
    let summary = ask(&[&scratch.path("both")]);
    assert_eq!(
        json!([
            summary["path"],
            summary["timeline"]["span_us"],
            summary["totals"]["flops"]
        ]),
        json!([replayed, 7.0, 2 * 8 * 10 * 10 + 80])
    );
    assert!(!codes(&summary).contains(&"no_rank"));
}

#[test]
fn a_replay_takes_the_shapes_of_its_capture_unless_they_do_not_match() {
    let scratch = Scratch::new();
    let kernels = ["gemm", "elementwise_kernel"];
    let captured = capture(&mut Synthetic::new(), 8).save(&scratch, "captures/8.json");
    let replayed = replay(&mut Synthetic::new(), kernels).save(&scratch, "replay.json");
    let found = rows(&["ops", &replayed, "--shapes-from", &captured]);
    assert_eq!(
        (column(&found, "flops"), column(&found, "inferred")),
        (json!([1600, 80]), json!([true, true]))
    );
    assert!(codes(&ask(&[&replayed])).contains(&"no_capture"));

    let together =
        replay(capture(&mut Synthetic::new(), 8), kernels).save(&scratch, "together.json");
    assert_eq!(ask(&[&together])["totals"]["flops"], 1680);
    let mut warmed = Synthetic::new();
    warmed.mm(1.0, [10.0, 5.0]).run(
        "aten::relu",
        8.0,
        tensors(BF16, &[&[80]]),
        kernels[1],
        [15.0, 2.0],
    );
    assert_eq!(
        ask(&[&replay(&mut warmed, kernels).save(&scratch, "warmed.json")])["totals"]["matmul_flops"],
        4_000_000_000_u64
    );

    let swapped = ask(&[
        &replay(&mut Synthetic::new(), [kernels[1], kernels[0]]).save(&scratch, "swapped.json"),
        "--shapes-from",
        &captured,
    ]);
    assert!(codes(&swapped).contains(&"capture_mismatch") && swapped["totals"]["flops"].is_null());
    capture(&mut Synthetic::new(), 16).save(&scratch, "captures/16.json");
    assert!(
        codes(&ask(&[
            &replayed,
            "--shapes-from",
            &scratch.path("captures")
        ]))
        .contains(&"capture_ambiguous")
    );
}

#[test]
fn idle_launches_are_a_capture_only_if_a_replay_fits() {
    for (idle, is_lost) in [(2, false), (5, true)] {
        let mut trace = Synthetic::new();
        trace.mm(1.0, [10.0, 100.0]);
        for launch in 0..idle {
            trace.call("cudaLaunchKernel", 20.0 + 5.0 * f64::from(launch), &[]);
        }
        trace.call(
            "cudaGraphLaunch",
            200.0,
            &[("first", [210.0, 10.0]), ("second", [220.0, 10.0])],
        );
        assert_eq!(
            codes(&ask_about(&trace, &["summary"])).contains(&"lost_records"),
            is_lost
        );
    }
}

#[test]
fn shapes_are_lent_by_what_runs_around_a_kernel() {
    let scratch = Scratch::new();
    let pass = |trace: &mut Synthetic, at: f64, has_shapes: bool| {
        let shapes = |rows: u64| {
            if has_shapes {
                tensors(BF16, &[&[rows, 100], &[100, 100]])
            } else {
                json!({})
            }
        };
        for (index, rows) in [100, 300, 100, 700, 100, 900].into_iter().enumerate() {
            let at = at + 20.0 * index as f64;
            trace.run("aten::mm", at, shapes(rows), GEMM, [at + 5.0, 5.0]);
            trace.launch(at + 10.0, &format!("other{index}"), [at + 15.0, 5.0]);
        }
    };
    let mut short = Synthetic::new();
    let mut long = Synthetic::new();
    pass(&mut short, 1.0, true);
    for index in 0..3 {
        pass(&mut long, 1.0 + 200.0 * f64::from(index), false);
    }
    set_grids(&mut short, 132);
    set_grids(&mut long, 132);
    let with_shapes = short.save(&scratch, "short.json");
    let summary = answer_for("summary", &long, &["--shapes-from", &with_shapes]);
    assert_eq!(summary["totals"]["matmul_flops"], 3 * 2 * 2200 * 100 * 100);
    assert_eq!(
        summary["coverage"]["inferred_us"],
        summary["coverage"]["modeled_us"]
    );

    set_grids(&mut long, 264);
    let other_size = answer_for("summary", &long, &["--shapes-from", &with_shapes]);
    assert!(
        other_size["totals"]["matmul_flops"].is_null()
            && codes(&other_size).contains(&"capture_mismatch")
    );
}
