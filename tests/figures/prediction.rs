//! The critical path and predictions, against simulated jobs and against real runs recorded before
//! and after a fix.

use crate::common::*;
use serde_json::{Value, json};

// docs/prediction.md gives the worst errors on these jobs as 0.02% and 0.08%, rounded.
const MAX_PATH_ERROR: f64 = 0.00025;
const MAX_WHATIF_ERROR: f64 = 0.00085;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn predicted(input: &str, scales: &str) -> Value {
    let flags = scales.split(' ').flat_map(|scale| ["--scale", scale]);
    ask(&["whatif", input]
        .into_iter()
        .chain(flags)
        .collect::<Vec<_>>())
}

#[test]
fn paths_and_predictions_agree_with_the_simulator() {
    for (name, want) in read_json("testdata/replay/expected.json")
        .as_object()
        .unwrap()
    {
        let input = format!("testdata/replay/{name}");
        let span = number(&want["span_us"]);
        let causes = &ask(&["path", &input])["causes"];
        assert_near(
            &json!(
                causes
                    .as_object()
                    .unwrap()
                    .values()
                    .map(number)
                    .sum::<f64>()
            ),
            span,
        );
        for (cause, time) in want["path"].as_object().unwrap() {
            assert!(
                (number(&causes[cause]) - number(time)).abs() < MAX_PATH_ERROR * span,
                "{name}: {cause}"
            );
        }
        for (scales, span) in want["whatif"].as_object().unwrap() {
            let error =
                number(&predicted(&input, scales)["predicted_span_us"]) / number(span) - 1.0;
            assert!(error.abs() < MAX_WHATIF_ERROR, "{name} {scales}: {error}");
        }
    }
}

#[test]
fn predictions_agree_with_real_runs_after_their_fix() {
    for (slow, fixed, scale, tolerance) in [
        (
            "loader/slow.json.gz",
            "loader/fixed.json.gz",
            "data=0",
            0.05,
        ),
        ("late-rank/slow", "late-rank/fixed", "data@1=0", 0.1),
    ] {
        let measured = number(&ask(&["path", &format!("testdata/fixes/{fixed}")])["span_us"]);
        let error =
            number(&predicted(&format!("testdata/fixes/{slow}"), scale)["predicted_span_us"])
                / measured
                - 1.0;
        assert!(error.abs() < tolerance, "{slow}: {error}");
    }
}

#[test]
fn the_path_of_a_job_leads_to_the_late_rank() {
    let path = ask(&["path", "testdata/fixes/late-rank/slow"]);
    let first = path["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["by"] == "rank")
        .unwrap();
    assert_eq!(
        (&path["limit"], &first["name"]),
        (&json!("data_loading"), &json!("1"))
    );
    // Rank 0 has no slow loader to remove.
    let other = predicted("testdata/fixes/late-rank/slow", "data@0=0");
    assert!(number(&other["predicted_span_us"]) > 0.99 * number(&other["span_us"]));
    // Two all-reduces wait at once in each step, which is one delay.
    let comms = ask(&["comms", "testdata/fixes/late-rank/slow"]);
    assert!(
        number(&comms["ranks"][1]["held_up_us"]) < 1.05 * number(&comms["ranks"][0]["waiting_us"])
    );
}

#[test]
fn inferred_waits_predict_what_recorded_ones_do() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        let mut trace = read_json(format!("testdata/replay/sharded/rank{rank}.json.gz"));
        trace["traceEvents"]
            .as_array_mut()
            .unwrap()
            .retain(|event| event["cat"] != "cuda_sync");
        scratch.write(&format!("job/rank{rank}.json"), trace.to_string());
    }
    for scale in ["comm=0.25", "comm=2.5", "matmul=0.3"] {
        let recorded = predicted("testdata/replay/sharded", scale);
        let inferred = predicted(&scratch.path("job"), scale);
        assert!(
            codes(&inferred).contains(&"waits_inferred")
                && !codes(&recorded).contains(&"waits_inferred")
        );
        let error =
            number(&inferred["predicted_span_us"]) / number(&recorded["predicted_span_us"]) - 1.0;
        assert!(error.abs() < MAX_WHATIF_ERROR, "{scale}: {error}");
    }
}

#[test]
fn a_fix_that_the_host_hides_is_ranked_last() {
    let summary = ask(&["testdata/replay/launch-bound.json.gz"]);
    let findings = summary["findings"].as_array().unwrap();
    assert_eq!(
        (&summary["verdict"]["limit"], &findings[0]["kind"]),
        (&json!("host"), &json!("launch_overhead"))
    );
    let kernels = findings
        .iter()
        .find(|finding| finding["kind"] == "below_roof")
        .unwrap();
    assert!(number(&kernels["saves_us"]) > 1000.0 && number(&kernels["likely_saves_us"]) < 100.0);
    assert_eq!(summary["plan"][0]["change"], "Use CUDA graphs");
}

#[test]
fn a_launch_that_waits_for_room_in_the_queue_is_not_host_time() {
    const DEPTH: u32 = 300;
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    for index in 0..2 * DEPTH {
        // Kernels take 100 µs. From the 300th on, a launch returns as the kernel 300 before it
        // ends.
        let returns = |index: u32| {
            if index < DEPTH {
                1.0 + 0.1 * f64::from(index)
            } else {
                110.0 + 100.0 * f64::from(index - DEPTH)
            }
        };
        let start = returns(index.max(1) - 1);
        let link = json!({"correlation": index + 1, "device": 0});
        trace.event(
            "cuda_runtime",
            "cudaLaunchKernel",
            [start, returns(index) - start],
            link.clone(),
        );
        trace.event(
            "kernel",
            "gemm",
            [10.0 + 100.0 * f64::from(index), 100.0],
            link,
        );
    }
    let span =
        number(&predicted(&trace.save(&scratch, "t.json"), "matmul=0.1")["predicted_span_us"]);
    assert!((span / 6000.0 - 1.0).abs() < 0.05, "{span}");
}

#[test]
fn the_annotated_trace_marks_the_path() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    // The first kernel ends long before the host launches the other two.
    trace
        .mm(1.0, [10.0, 5.0])
        .mm(100.0, [106.0, 50.0])
        .mm(110.0, [157.0, 50.0]);
    run(
        &[
            "annotate",
            &trace.save(&scratch, "t.json"),
            "-o",
            &scratch.path("out.json"),
        ],
        0,
    );
    let annotated = read_json(scratch.path("out.json"));
    let kernels = annotated["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["cat"] == "kernel");
    let marks: Vec<bool> = kernels
        .map(|event| event["args"]["rooftrace"]["on_path"] == true)
        .collect();
    assert_eq!(marks, [false, true, true]);
}

#[test]
fn an_unknown_name_lists_the_choices() {
    let message = stderr(&["whatif", CLEAN, "--scale", "matmull=0.5"], 2);
    assert!(
        message.contains("comm, transfer, data, host")
            && message.contains("attention")
            && message.contains("aten::")
    );
    assert!(stderr(&["whatif", CLEAN, "--scale", "host=-1"], 2).contains("from 0"));
    assert!(
        stderr(
            &["whatif", "testdata/replay/pipeline", "--scale", "host@7=1"],
            2
        )
        .contains("0, 1")
    );
    let [by_family, by_pattern] = ["matmul=2", "aten::m*=2"]
        .map(|scale| predicted("testdata/replay/hidden-loader.json.gz", scale));
    assert_eq!(
        by_family["predicted_span_us"],
        by_pattern["predicted_span_us"]
    );
}

/// Three steps: the host launches a 10 ms product, waits for it in the way that `wait` writes, and
/// works for 1 ms.
fn waiting_host(scratch: &Scratch, wait: impl Fn(&mut Synthetic, f64)) -> String {
    let mut trace = Synthetic::new();
    for start in [0.0, 11_000.0, 22_000.0] {
        for kernel in 0..5 {
            trace.mm(
                start + 5.0 * f64::from(kernel),
                [start + 10.0 + 2000.0 * f64::from(kernel), 2000.0],
            );
        }
        wait(&mut trace, start);
    }
    trace.save(scratch, "t.json")
}

#[test]
fn polling_and_a_sync_beside_a_prefetching_thread_are_waits() {
    let scratch = Scratch::new();
    let polling = waiting_host(&scratch, |trace, start| {
        (1..=100).for_each(|poll| {
            _ = trace.call(
                "cudaEventQuery",
                start + 15.0 + 100.0 * f64::from(poll),
                &[],
            )
        });
    });
    assert_near(
        &predicted(&polling, "matmul=0.5")["predicted_span_us"],
        17_000.0,
    );
    let prefetching = waiting_host(&scratch, |trace, start| {
        trace.event(
            "cuda_runtime",
            "cudaStreamSynchronize",
            [start + 50.0, 9965.0],
            json!({}),
        );
        trace.call(
            "cudaMemcpyAsync",
            start + 500.0,
            &[("Memcpy HtoD (Pinned -> Device)", [start + 505.0, 5.0])],
        );
        let events = trace.root["traceEvents"].as_array_mut().unwrap();
        let [.., copy, call] = &mut events[..] else {
            panic!()
        };
        (copy["tid"], copy["args"]["stream"], call["tid"]) = (json!(9), json!(9), json!(51));
    });
    assert_near(
        &predicted(&prefetching, "matmul=0.5")["predicted_span_us"],
        17_000.0,
    );
}

#[test]
fn one_step_still_needs_its_host_time() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    // The host takes 1 ms a step, and the GPU 10 ms.
    for step in 0..3 {
        let at = 1000.0 * f64::from(step);
        trace
            .range(&format!("ProfilerStep#{step}"), [at, 1000.0])
            .mm(at + 1.0, [10.0 + 10.0 * at, 10_000.0]);
    }
    let prediction = ask(&[
        "whatif",
        &trace.save(&scratch, "t.json"),
        "--step",
        "1",
        "--scale",
        "matmul=0.01",
    ]);
    assert_near(&prediction["predicted_span_us"], 1000.0);
}

#[test]
fn a_chosen_step_takes_what_it_takes_in_the_whole_run() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    // Each step computes twice for 400 µs, 100 µs apart. Its 50 µs copy runs in the pause of the
    // step before.
    for step in 0..3 {
        let host = 100.0 * f64::from(step);
        let at = 1000.0 + 900.0 * f64::from(step);
        trace.range(&format!("ProfilerStep#{step}"), [host, 100.0]);
        trace.call(
            "cudaMemcpyAsync",
            host + 1.0,
            &[("Memcpy HtoD (Pinned -> Device)", [at - 480.0, 50.0])],
        );
        trace
            .mm(host + 10.0, [at, 400.0])
            .mm(host + 20.0, [at + 500.0, 400.0]);
    }
    let path = trace.save(&scratch, "t.json");
    for (steps, span, idle) in [
        ("1", 900.0, 50.0),
        ("2", 900.0, 100.0),
        ("1-2", 1800.0, 150.0),
    ] {
        let summary = ask(&[&path, "--step", steps]);
        assert_eq!(
            [
                &summary["timeline"]["span_us"],
                &summary["timeline"]["idle_us"]
            ],
            [span, idle],
            "{steps}"
        );
        let gaps = summary["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] == "kernel_gaps" || it["kind"] == "stream_wait");
        assert_eq!(
            gaps.map(|finding| finding["now_us"].as_f64().unwrap())
                .sum::<f64>(),
            idle,
            "{steps}"
        );
    }
    assert_eq!(
        rows(&["steps", &path, "--step", "1"])[0]["idle_us"],
        rows(&["steps", &path])[1]["idle_us"]
    );
}

#[test]
fn choosing_every_step_changes_no_likely_saving() {
    let savings =
        |args: &[&str]| column(ask(args)["findings"].as_array().unwrap(), "likely_saves_us");
    for trace in [
        SAMPLE,
        "testdata/serving/decode.json.gz",
        "testdata/jobs/ddp-host",
    ] {
        assert_eq!(
            savings(&[trace, "--step", "0-1000"]),
            savings(&[trace]),
            "{trace}"
        );
    }
}

#[test]
fn a_wait_for_the_device_awaits_a_stream_that_has_long_been_idle() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.launch(100.0, "early", [110.0, 1000.0]);
    trace.root["traceEvents"][0]["args"]["stream"] = json!(8);
    trace.launch(9000.0, "late", [9010.0, 10.0]);
    trace.event(
        "cuda_runtime",
        "cudaDeviceSynchronize",
        [9005.0, 20.0],
        json!({"correlation": 1}),
    );
    trace.launch(9030.0, "last", [9040.0, 500.0]);
    // The early kernel now ends 10 ms after its start, and 500 µs of work follow the wait.
    let span_us =
        number(&predicted(&trace.save(&scratch, "t.json"), "early=10")["predicted_span_us"]);
    assert!((10_500.0..10_560.0).contains(&span_us), "{span_us}");
}
