//! What the names of kernels and calls mean, in every spelling.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

#[test]
fn communication_is_told_by_words_and_not_by_letters() {
    for (situation, time) in [
        ("rccl_correlation_zero.json", 2700.0),
        ("flashinfer_allreduce.json", 600.0),
        ("deepep_other_namespace.json", 600.0),
        ("small_reduce_kernel.json", 0.0),
    ] {
        assert_eq!(
            situation_summary(situation)["coverage"]["communication_us"],
            time,
            "{situation}"
        );
    }
}

#[test]
fn copies_and_syncs_are_known_in_every_spelling() {
    assert_eq!(
        situation_summary("cuspy_memcpy.json")["coverage"]["transfer_us"],
        16_000.0
    );
    assert_eq!(
        situation_summary("mostly_host_copies.json")["verdict"]["bound"],
        "transfer"
    );
    assert!(
        finding_kinds(&situation_summary("sync_call_with_suffix.json"))
            .contains(&"synchronisation")
    );
    assert_eq!(
        situation_summary("stream_sync_on_gpu_row.json")["timeline"]["exposed_comm_us"],
        600.0
    );
    assert_eq!(
        situation_summary("profiler_overhead.json")["totals"]["gpu_time_us"],
        400.0
    );
}

#[test]
fn collectives_have_their_size_wherever_it_is_recorded() {
    for (situation, sizes) in [
        ("pipeline_batched_send_recv", vec![16_000_000; 6]),
        ("coalesced_all_gather.json", vec![32_000_000]),
        ("xpu_record_closed_early.json", vec![8_000_000]),
        ("kernel_before_launch.json", vec![1 << 20; 6]),
        ("sglang_gather_scatter.json", vec![1 << 26; 2]),
        ("aiter_dummy.json", vec![1 << 25]),
    ] {
        assert_eq!(
            column(&situation_rows("comms", situation), "bytes"),
            json!(sizes),
            "{situation}"
        );
    }
}

#[test]
fn waiting_is_counted_once_and_for_sends_too() {
    for situation in ["pipeline_send_recv", "pipeline_batched_send_recv"] {
        let waiting = ask(&["comms", &situation_path(situation)])["ranks"][1]["waiting_us"]
            .as_f64()
            .unwrap();
        assert!((waiting / 4150.0 - 1.0).abs() < 0.01, "{situation}");
    }
    // Rank 0 has some collective open for 1.73 s.
    assert!(
        ask(&["comms", &situation_path("late_loader")])["ranks"][0]["waiting_us"]
            .as_f64()
            .unwrap()
            < 1.74e6
    );
    assert_eq!(
        ask(&["comms", &situation_path("late_profiler_start")])["straggler"],
        Value::Null
    );
}

#[test]
fn a_jax_trace_is_told_what_it_is() {
    let trace = json!({"displayTimeUnit": "ns", "traceEvents": [
        {"ph": "M", "pid": 701, "name": "process_name", "args": {"name": "/host:CPU"}},
        {"ph": "X", "pid": 701, "tid": 1, "ts": 5.0, "dur": 9.0, "name": "PjitFunction(f)"},
    ]});
    let scratch = Scratch::new();
    assert!(stderr(&[&scratch.write("t.json", trace.to_string())], 1).contains("JAX"));
}

#[test]
fn a_mangled_name_communicates_too() {
    let mut trace = Synthetic::new();
    trace.launch(
        1.0,
        "_ZN4dpsk2ep12internode_ll8dispatchILb1ELi7168EEEvPv",
        [10.0, 100.0],
    );
    assert_eq!(
        ask_about(&trace, &["summary"])["coverage"]["communication_us"],
        100.0
    );
}

#[test]
fn kernel_names_alone_say_where_the_time_goes() {
    let summary = answer_for(
        "summary",
        &kernel_series(&[("", GEMM), ("", GEMM), ("", GEMM), ("", ATTENTION)]),
        &[],
    );
    assert_eq!(summary["verdict"]["limit"], "gpu");
    assert_eq!(
        summary["verdict"]["message"],
        "GPU-bound: matmul 75%, attention 25%."
    );
}
