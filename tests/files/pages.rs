//! What charts and pages are drawn from. `tests/pages` tries the pages themselves.

use crate::common::*;
use serde_json::{Value, json};

fn timeline_of(scratch: &Scratch, input: &str) -> Value {
    run(&["report", input, "-o", &scratch.path("out")], 0);
    let page = std::fs::read_to_string(scratch.path("out/report.html")).unwrap();
    let data = page
        .split("data-lanes=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let steps: Value =
        serde_json::from_str(&data.replace("&quot;", "\"").replace("&#x2f;", "/")).unwrap();
    steps[0].clone()
}

fn starts_and_lengths(blocks: &Value) -> Vec<[i64; 2]> {
    blocks
        .as_array()
        .unwrap()
        .iter()
        .map(|block| [0, 1].map(|field| block[field].as_i64().unwrap() / 1000))
        .collect()
}

#[test]
fn the_timeline_shows_the_median_step_and_where_the_path_runs() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    // The host launches a product 100 µs into each step, and waits for it.
    let mut start = 1000.0;
    for (step, kernel_us) in [500.0, 300.0, 200.0, 100.0, 400.0].into_iter().enumerate() {
        let length = 105.0 + kernel_us;
        trace
            .range(&format!("ProfilerStep#{step}"), [start, length])
            .mm(start + 100.0, [start + 105.0, kernel_us]);
        trace.event(
            "cuda_runtime",
            "cudaDeviceSynchronize",
            [start + 105.0, kernel_us],
            json!({}),
        );
        start += length;
    }
    let timeline = timeline_of(&scratch, &trace.save(&scratch, "t.json"));
    let [host, stream, idle] = &timeline["lanes"].as_array().unwrap()[..] else {
        panic!("{timeline}")
    };
    assert_eq!(starts_and_lengths(&idle["blocks"]), [[0, 105]]);
    assert_eq!(timeline["origin"], 605_000);
    assert_eq!(timeline["length"], 405_000);
    assert_eq!(starts_and_lengths(&host["blocks"]), [[100, 4], [105, 300]]);
    assert_eq!(starts_and_lengths(&stream["blocks"]), [[105, 300]]);
    assert_eq!(starts_and_lengths(&stream["critical"]), [[105, 300]]);
    let [[from, length]] = starts_and_lengths(&host["critical"])[..] else {
        panic!("{host}")
    };
    assert!(from == 0 && (101..=105).contains(&length));
    // The one fix for idle time counts the gap before the product, and no more.
    let gaps = stream["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(starts_and_lengths);
    assert_eq!(gaps.collect::<Vec<_>>(), [[0, 105]]);
}

#[test]
fn a_jobs_timeline_has_each_rank_on_one_clock() {
    let timeline = timeline_of(&Scratch::new(), "testdata/replay/data-parallel");
    let lanes = timeline["lanes"].as_array().unwrap();
    let is_collective = |block: &&Value| {
        timeline["kinds"][block[2].as_u64().unwrap() as usize][0] == "communication"
    };
    let last_end = |lane: &Value| {
        let block = lane["blocks"]
            .as_array()
            .unwrap()
            .iter()
            .rfind(is_collective)?;
        Some(block[0].as_i64()? + block[1].as_i64()?)
    };
    let ends: Vec<i64> = lanes.iter().filter_map(last_end).collect();
    assert!(
        ends.len() > 1 && ends.iter().all(|end| (end - ends[0]).abs() < 20_000),
        "{ends:?}"
    );
}

#[test]
fn many_shapes_make_small_charts_and_pages() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    for index in 0..20_000 {
        let at = f64::from(index) * 10.0;
        trace.run(
            "aten::mm",
            at,
            tensors(BF16, &[&[index as u64 + 1, 1024], &[1024, 1024]]),
            "gemm",
            [at + 5.0, 8.0],
        );
    }
    run(
        &[
            "report",
            &trace.save(&scratch, "t.json"),
            "-o",
            &scratch.path("out"),
        ],
        0,
    );
    let size = |name: &str| std::fs::metadata(scratch.path(name)).unwrap().len();
    assert!(size("out/roofline.svg") < 400_000 && size("out/timeline.svg") < 400_000);
    assert!(size("out/report.html") < 3_000_000);
}

#[test]
fn the_filter_finds_a_modules_rows_and_typed_sizes() {
    let names = |filter: &str| {
        column(
            &rows(&["ops", SAMPLE, "--by", "name", "--filter", filter]),
            "name",
        )
    };
    assert!(
        names("RMSNorm")
            .as_array()
            .unwrap()
            .contains(&json!("aten::rsqrt"))
    );
    assert!(
        names("Block_1")
            .as_array()
            .unwrap()
            .contains(&json!("aten::gelu"))
    );
    assert!(
        !names("RMSNorm")
            .as_array()
            .unwrap()
            .contains(&json!("aten::mm"))
    );
    assert_eq!(
        column(
            &rows(&["ops", SAMPLE, "--filter", "4x4x256x64 causal"]),
            "family"
        ),
        json!(["attention", "attention"])
    );
}

#[test]
fn counters_land_in_the_process_of_their_kernels() {
    for pid in [json!("GPU 0"), json!("3"), json!(3)] {
        let scratch = Scratch::new();
        let mut trace = Synthetic::new();
        trace.mm(0.0, [10.0, 5.0]);
        let events = trace.root["traceEvents"].as_array_mut().unwrap();
        events
            .iter_mut()
            .filter(|event| event["cat"] == "kernel")
            .for_each(|event| event["pid"] = pid.clone());
        run(
            &[
                "annotate",
                &trace.save(&scratch, "t.json"),
                "-o",
                &scratch.path("a.json"),
            ],
            0,
        );
        let annotated = read_json(scratch.path("a.json"));
        let counters: Vec<_> = annotated["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["ph"] == "C")
            .collect();
        assert!(!counters.is_empty() && counters.iter().all(|event| event["pid"] == pid));
    }
}

#[test]
fn a_step_that_is_part_of_the_run_is_not_given_its_length() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#5", [0.0, 100.0])
        .mm(0.0, [10.0, 90.0])
        .mm(200.0, [210.0, 790.0]);
    assert!(
        stdout(&[&trace.save(&scratch, "t.json")])
            .contains("1.00 ms on the GPU, of which step 5 takes 100 µs")
    );
}

#[test]
fn a_diffs_page_is_html_and_never_an_input() {
    let scratch = Scratch::new();
    assert!(stderr(&["diff", CLEAN, CLEAN, "-o", &scratch.path("d.json")], 2).contains(".html"));
    let input = scratch.write("t.html", std::fs::read(CLEAN).unwrap());
    assert!(
        !command(&["diff", CLEAN, &input, "-o", &input])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(std::fs::read(input).unwrap(), std::fs::read(CLEAN).unwrap());
}

#[test]
fn the_reducers_copies_end_the_backward_pass() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.mm(0.0, [10.0, 5.0]);
    trace
        .op(
            "autograd::engine::evaluate_function: MmBackward0",
            [19.0, 10.0],
            json!({}),
        )
        .mm(20.0, [30.0, 7.0]);
    trace.op(
        "torch.distributed.ddp.reducer::copy_bucket_to_grad",
        [39.0, 10.0],
        json!({}),
    );
    trace.run(
        "aten::copy_",
        40.0,
        tensors(BF16, &[&[8], &[8]]),
        "copy",
        [50.0, 2.0],
    );
    let phases = rows(&["ops", &trace.save(&scratch, "t.json"), "--by", "phase"]);
    assert_eq!(column(&phases, "time_us"), json!([5.0, 9.0]));
}

#[test]
fn a_condensed_table_loses_no_time_and_no_row() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    // Each product is far above the roof: 2 GFLOP or more in 1 µs.
    for index in 0..9000 {
        let at = f64::from(index) * 10.0;
        trace.run(
            "aten::mm",
            at,
            tensors(BF16, &[&[index as u64 + 1000, 1000], &[1000, 1000]]),
            "gemm",
            [at + 5.0, 1.0],
        );
    }
    let input = trace.save(&scratch, "t.json");
    let summary = ask(&["summary", &input]);
    assert_eq!(
        summary["totals"]["flops"],
        (1000..10_000_u64).sum::<u64>() * 2_000_000
    );
    let above = summary["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["code"] == "above_roof");
    assert_eq!(above.unwrap()["count"], 9000);
    assert_eq!(rows(&["ops", &input]).len(), 9000);
}
