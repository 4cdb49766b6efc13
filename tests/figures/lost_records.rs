//! Work that ran and that the trace does not hold.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::json;

#[test]
fn lost_records_are_noticed_and_mark_their_steps() {
    for situation in [
        "graph_replays_lost.json",
        "kernels_lost_at_start.json",
        "gpu_buffer_full.json",
    ] {
        assert!(
            codes(&situation_summary(situation)).contains(&"lost_records"),
            "{situation}"
        );
    }
    assert!(
        situation_rows("steps", "kernels_lost_at_start.json")
            .iter()
            .any(|row| row["has_lost_records"] == true)
    );
    assert!(
        !codes(&situation_summary("backward_thread_accumulation.json")).contains(&"lost_records")
    );
}

#[test]
fn a_hole_while_the_host_waits_is_not_idle_time() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 100.0]).event(
        "cuda_runtime",
        "cudaDeviceSynchronize",
        [20.0, 50_090.0],
        json!({}),
    );
    trace.mm(50_110.0, [50_120.0, 100.0]);
    let summary = ask(&[&trace.save(&scratch, "t.json")]);
    assert_eq!(
        (&summary["unrecorded_us"], &summary["timeline"]["idle_us"]),
        (&json!(50_000.0), &json!(10.0))
    );
}

#[test]
fn every_document_says_that_its_input_was_cut_off() {
    let cut = "testdata/cases/cut_mid_event.json";
    for args in [
        &["summary", cut][..],
        &["ops", cut],
        &["steps", cut],
        &["comms", cut],
        &["diff", CLEAN, cut],
    ] {
        assert!(codes(&ask(args)).contains(&"truncated"), "{args:?}");
    }
}

#[test]
fn a_stopped_recording_is_noticed_when_sizes_change() {
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 100.0]).mm(20.0, [110.0, 100.0]);
    for rows in [300, 400, 500] {
        trace.op(
            "aten::mm",
            [rows as f64, 4.0],
            tensors(BF16, &[&[rows, 1000], &[1000, 1000]]),
        );
    }
    assert!(codes(&ask_about(&trace, &["summary"])).contains(&"lost_records"));
}
