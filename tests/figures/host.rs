//! The account of the host's time, and the limits that rest on it.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

const STEP: &str = "train.py(10): step";
const NORMALIZE: &str = "model.py(63): normalize";

fn frame(trace: &mut Synthetic, name: &str, span: [f64; 2]) {
    trace.event("python_function", name, span, json!({}));
}

/// An API call that launches nothing.
fn api_call(trace: &mut Synthetic, name: &str, span: [f64; 2]) {
    trace.event("cuda_runtime", name, span, json!({}));
}

fn marker(trace: &mut Synthetic, step: u32, span: [f64; 2]) {
    trace.range(&format!("ProfilerStep#{step}"), span);
}

fn rows_of(command: &str, trace: &Synthetic, flags: &[&str]) -> Vec<Value> {
    let answer = answer_for(command, trace, flags);
    answer["rows"].as_array().unwrap().clone()
}

/// The row of `rooftrace host --by BY` with this name, or null.
fn host_row(trace: &Synthetic, by: &str, name: &str) -> Value {
    let rows = rows_of("host", trace, &["--by", by]);
    let found = rows.into_iter().find(|row| row["name"] == name);
    found.unwrap_or_default()
}

fn screen(trace: &Synthetic) -> String {
    stdout(&[&trace.save(&Scratch::new(), "t.json")])
}

/// Three steps of 1000 µs. In each, `normalize` runs for 800 µs between two kernels of 50 µs.
///
/// ```text
/// µs      0    10        100                    900 910     1000
/// host    [ mm ]         [      normalize       ][ mm ]
/// GPU          [ 50 µs ]                            [ 50 µs ]
/// ```
fn slow_function() -> Synthetic {
    let mut trace = Synthetic::new();
    for step in 0..3 {
        let start = 1000.0 * f64::from(step + 1);
        marker(&mut trace, step, [start, 1000.0]);
        frame(&mut trace, STEP, [start, 1000.0]);
        trace.mm(start, [start + 10.0, 50.0]);
        frame(&mut trace, NORMALIZE, [start + 100.0, 800.0]);
        frame(
            &mut trace,
            "torch/functional.py(1): norm",
            [start + 200.0, 300.0],
        );
        trace.mm(start + 900.0, [start + 910.0, 50.0]);
    }
    trace
}

#[test]
fn pytorchs_frames_count_towards_the_users_function() {
    let row = host_row(&slow_function(), "place", NORMALIZE);
    assert_eq!(row["calls"], 3);
    assert_eq!(row["cause"], "python");
    assert_near(&row["host_us"], 3.0 * 800.0);
    assert_near(&row["idle_us"], 3.0 * 800.0);
}

#[test]
fn every_grouping_adds_up_to_the_hosts_time() {
    for by in ["place", "cause", "operator", "module"] {
        let rows = rows_of("host", &slow_function(), &["--by", by]);
        assert_eq!(column_sum(&rows, "host_us"), 3000.0, "{by}");
    }
}

#[test]
fn an_operator_is_dispatch_until_it_launches() {
    // Each of the six operators takes 4 µs, of which its launch call takes 1.
    let trace = slow_function();
    assert_near(&host_row(&trace, "cause", "launch")["host_us"], 6.0);
    assert_near(&host_row(&trace, "cause", "dispatch")["host_us"], 18.0);
}

#[test]
fn the_gaps_add_up_to_the_idle_time() {
    let gaps = rows_of("gaps", &slow_function(), &["--top", "100"]);
    assert_eq!(column_sum(&gaps, "time_us"), 3000.0 - 6.0 * 50.0);
    assert_near(&gaps[0]["time_us"], 850.0);
    assert_eq!(gaps[0]["place"], NORMALIZE);
    assert_eq!(gaps[0]["next_kernel"], "gemm");
}

#[test]
fn stacks_can_be_weighed_by_idle_time() {
    let scratch = Scratch::new();
    let path = slow_function().save(&scratch, "t.json");
    let mut nanoseconds = 0;
    for line in stdout(&["stacks", &path, "--weight", "idle"]).lines() {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        if stack.contains("normalize") {
            nanoseconds += weight.parse::<u64>().unwrap();
        }
    }
    assert_eq!(nanoseconds, 3 * 800_000);
}

#[test]
fn a_host_bound_screen_names_the_function() {
    let screen = screen(&slow_function());
    assert!(
        screen.contains("the GPU waits for the CPU (Python"),
        "{screen}"
    );
    assert!(screen.contains("is in normalize (model.py:63)"), "{screen}");
}

#[test]
fn the_annotated_trace_marks_the_gaps() {
    let scratch = Scratch::new();
    let annotated = scratch.path("annotated.json");
    let path = slow_function().save(&scratch, "t.json");
    run(&["annotate", &path, "-o", &annotated], 0);
    let trace = read_json(&annotated);
    let events = trace["traceEvents"].as_array().unwrap();
    let long_marks = events
        .iter()
        .filter(|event| event["cat"] == "rooftrace" && event["dur"].as_f64() == Some(850.0));
    assert_eq!(long_marks.count(), 3);
    // The marks are no work of the program.
    assert_eq!(
        ask(&["summary", &annotated])["timeline"],
        ask(&["summary", &path])["timeline"]
    );
}

#[test]
fn the_hosts_work_does_not_depend_on_how_long_it_waits() {
    for kernel_us in [500.0, 200_000.0] {
        let mut trace = Synthetic::new();
        marker(&mut trace, 1, [0.0, kernel_us + 264.0]);
        trace.mm(0.0, [10.0, kernel_us]);
        api_call(&mut trace, "cudaDeviceSynchronize", [4.0, kernel_us + 6.0]);
        frame(&mut trace, NORMALIZE, [kernel_us + 10.0, 250.0]);
        trace.mm(kernel_us + 260.0, [kernel_us + 270.0, 10.0]);
        assert_near(&host_row(&trace, "place", NORMALIZE)["host_us"], 250.0);
        let waiting = host_row(&trace, "cause", "waiting");
        assert_near(&waiting["waiting_us"], kernel_us + 6.0);
        assert_near(&waiting["host_us"], 0.0);
    }
}

/// Four steps of 10 ms. Each runs a kernel of 1 ms, and then `rest` adds what follows it.
fn steps_with(rest: impl Fn(&mut Synthetic, u32, f64)) -> Synthetic {
    let mut trace = Synthetic::new();
    for step in 0..4 {
        let start = 10_000.0 * f64::from(step + 1);
        marker(&mut trace, step, [start, 10_000.0]);
        trace.mm(start, [start + 10.0, 1000.0]);
        rest(&mut trace, step, start);
    }
    trace
}

#[test]
fn freeing_in_every_step_is_the_first_fix_and_no_cold_start() {
    let trace = steps_with(|trace, _, start| {
        api_call(trace, "cudaFree", [start + 10.0, 9000.0]);
        trace.mm(start + 9010.0, [start + 9020.0, 980.0]);
    });
    // The first millisecond of each call waits for the kernel.
    assert_near(
        &host_row(&trace, "cause", "allocation")["host_us"],
        4.0 * 8000.0,
    );
    let summary = answer_for("summary", &trace, &[]);
    assert_eq!(finding_kinds(&summary)[0], "allocation");
    let saving = summary["findings"][0]["likely_saves_us"].as_f64().unwrap();
    assert!((saving / (4.0 * 8000.0) - 1.0).abs() < 0.01, "{saving}");
    assert!(!codes(&summary).contains(&"cold_start"));
}

#[test]
fn an_optimizer_on_the_cpu_is_part_of_its_step() {
    let weights = || tensors("float", &[&[10_000_000], &[10_000_000]]);
    let mut trace = Synthetic::new();
    marker(&mut trace, 1, [0.0, 500_000.0]);
    trace.mm(0.0, [10.0, 1000.0]);
    trace.op("aten::add_", [1100.0, 5900.0], weights());
    // The last marker stays open while the profiler stops, so the step ends with the operator.
    let summary = answer_for("summary", &trace, &[]);
    assert_near(&summary["timeline"]["span_us"], 7000.0);
    assert_eq!(summary["verdict"]["limit"], "host");
    assert_near(&host_row(&trace, "cause", "cpu_compute")["host_us"], 5900.0);
}

/// Steps with a second matmul, whose operator takes 8 ms in the steps that `is_slow` picks.
fn with_slow_matmul(is_slow: fn(u32) -> bool) -> Synthetic {
    steps_with(|trace, step, start| {
        let host_us = if is_slow(step) { 8000.0 } else { 20.0 };
        let inputs = tensors(BF16, &[&[8, 64, 64], &[8, 64, 64]]);
        let end = start + 1100.0 + host_us;
        trace.op("aten::bmm", [start + 1100.0, host_us], inputs);
        trace.launch(end - 2.0, "gemm", [end + 5.0, 100.0]);
    })
}

#[test]
fn a_slow_first_call_is_a_cold_start() {
    let trace = with_slow_matmul(|step| step == 0);
    assert_near(&host_row(&trace, "cause", "cold_start")["host_us"], 8000.0);
    let screen = screen(&trace);
    assert!(
        screen.contains("Left out: the steps before step 1"),
        "{screen}"
    );
}

#[test]
fn a_stall_that_later_steps_repeat_is_no_cold_start() {
    let trace = with_slow_matmul(|_| true);
    assert_eq!(host_row(&trace, "cause", "cold_start"), Value::Null);
}

#[test]
fn a_pause_while_a_side_thread_runs_python_is_that_threads() {
    let mut trace = slow_function();
    frame(&mut trace, "checkpoint.py(5): plan", [1200.0, 700.0]);
    let events = trace.root["traceEvents"].as_array_mut().unwrap();
    events.last_mut().unwrap()["tid"] = json!(51);
    assert_near(&host_row(&trace, "cause", "other_thread")["host_us"], 700.0);
}

#[test]
fn an_idle_gpu_is_not_the_limit_when_no_launch_was_recorded() {
    let mut trace = Synthetic::new();
    for turn in 0..10 {
        let span = [1000.0 + 500.0 * f64::from(turn), 20.0];
        trace.event("kernel", "gemm", span, json!({"device": 0}));
    }
    let summary = answer_for("summary", &trace, &[]);
    assert_eq!(summary["verdict"]["limit"], "host");
    assert!(codes(&summary).contains(&"no_launch_calls"));
}

#[test]
fn queued_work_that_waits_again_and_again_is_a_stall() {
    let mut trace = Synthetic::new();
    for turn in 0..5 {
        let turn = f64::from(turn);
        trace.mm(5.0 * turn, [10.0 + 2500.0 * turn, 100.0]);
    }
    let summary = answer_for("summary", &trace, &[]);
    assert_eq!(summary["verdict"]["limit"], "gpu_stall");
    assert_near(&summary["timeline"]["idle_us"], 4.0 * 2400.0);
    assert_eq!(rows_of("gaps", &trace, &[])[0]["cause"], "gpu_stall");
}

#[test]
fn a_stall_is_the_limit_although_the_host_works_meanwhile() {
    // The host launches every 500 µs. The GPU runs what is queued only every 5 ms, and catches up.
    let mut trace = Synthetic::new();
    for launch in 0..50 {
        let at = 500.0 * f64::from(launch);
        let start = if launch % 10 == 0 {
            at + 10.0
        } else {
            5000.0 * f64::from(launch / 10) + 4600.0 + 10.0 * f64::from(launch % 10)
        };
        trace.mm(at, [start, 5.0]);
    }
    for command in ["summary", "path"] {
        let answer = answer_for(command, &trace, &[]);
        let limit = answer.get("verdict").unwrap_or(&answer)["limit"].clone();
        assert_eq!(limit, "gpu_stall", "{command}");
    }
}

#[test]
fn a_clock_that_is_off_does_not_hide_a_slow_host() {
    for offset_us in [-200.0, 200.0] {
        // A kernel of 10 µs is launched every 50 µs, and starts 6 µs after its launch call.
        let mut trace = Synthetic::new();
        for turn in 0..100 {
            let at = 1000.0 + 50.0 * f64::from(turn);
            trace.mm(at, [at + 7.0 + offset_us, 10.0]);
        }
        let summary = answer_for("summary", &trace, &[]);
        assert_eq!(summary["verdict"]["limit"], "host", "{offset_us}");
        assert!(codes(&summary).contains(&"gpu_clock_offset"));
    }
}

#[test]
fn a_full_queue_is_not_taken_for_a_clock_that_is_off() {
    let mut trace = Synthetic::new();
    for turn in 0..100 {
        let turn = f64::from(turn);
        trace.mm(1000.0 + 50.0 * turn, [1207.0 + 50.0 * turn, 49.0]);
    }
    assert!(!codes(&answer_for("summary", &trace, &[])).contains(&"gpu_clock_offset"));
}

/// Two steps of 2 ms, each with 100 kernels of 5 µs, which take `unprofiled_us` without the profiler.
fn with_measured_step(unprofiled_us: f64) -> Synthetic {
    let mut trace = Synthetic::new();
    trace.root["rooftrace_recording"] = json!({"version": 1, "unprofiled_step_us": unprofiled_us});
    for step in 0..2 {
        let start = 2000.0 * f64::from(step + 1);
        marker(&mut trace, step, [start, 2000.0]);
        for turn in 0..100 {
            let at = start + 20.0 * f64::from(turn);
            trace.mm(at, [at + 7.0, 5.0]);
        }
    }
    trace
}

#[test]
fn a_measured_step_says_whether_the_host_is_really_the_limit() {
    let still_waits = screen(&with_measured_step(1000.0));
    let expected = "a step takes 1.00 ms, as timed in the warm-up, and the GPU still waits";
    assert!(still_waits.contains(expected), "{still_waits}");
    let artefact = screen(&with_measured_step(520.0));
    assert!(artefact.contains("then the GPU is the limit"), "{artefact}");
}

#[test]
fn no_prediction_saves_the_profilers_measured_time() {
    let trace = with_measured_step(1000.0);
    let prediction = answer_for("whatif", &trace, &["--scale", "host=0"]);
    let step_us = prediction["step_us"].as_f64().unwrap();
    assert!((step_us / 1000.0 - 1.0).abs() < 0.02, "{step_us}");
    // The kernels take 500 µs of the real 1000, so no fix can save more than the rest.
    let summary = answer_for("summary", &trace, &[]);
    let saving_us = summary["findings"][0]["likely_saves_us"].as_f64().unwrap();
    assert!(saving_us > 0.0 && saving_us <= 2.0 * 500.0, "{saving_us}");
}

#[test]
fn without_a_measured_step_the_profilers_share_is_an_estimate() {
    let mut trace = with_measured_step(0.0);
    trace.root["rooftrace_recording"].take();
    // 200 operators, 200 launches and 2 markers, at 0.5 to 3 µs each, in about 4 ms.
    let screen = screen(&trace);
    assert!(
        screen.contains("402 events takes an estimated 5% to 30%"),
        "{screen}"
    );
}

#[test]
fn a_cold_step_is_not_taken_for_the_profilers_time() {
    let mut trace = with_measured_step(1000.0);
    // A first step with a stall of 50 ms goes before the two of 2 ms.
    trace.range("ProfilerStep#9", [-50_000.0, 52_000.0]);
    trace.mm(-50_000.0, [-49_990.0, 5.0]);
    let flags = ["--scale", "host=0", "--step", "1"];
    let step_us = answer_for("whatif", &trace, &flags)["step_us"].as_f64();
    assert!(
        (step_us.unwrap() / 1000.0 - 1.0).abs() < 0.05,
        "{step_us:?}"
    );
}

#[test]
fn a_call_of_collect_is_garbage_collection() {
    let mut trace = slow_function();
    frame(&mut trace, "<built-in function collect>", [1110.0, 600.0]);
    let row = host_row(&trace, "cause", "garbage_collection");
    assert_near(&row["host_us"], 600.0);
}

#[test]
fn a_side_thread_in_a_built_in_function_holds_no_one_up() {
    let mut trace = slow_function();
    for name in ["checkpoint.py(5): pack", "<built-in function compress>"] {
        frame(&mut trace, name, [1200.0, 700.0]);
        let events = trace.root["traceEvents"].as_array_mut().unwrap();
        events.last_mut().unwrap()["tid"] = json!(51);
    }
    assert_eq!(host_row(&trace, "cause", "other_thread"), Value::Null);
}

#[test]
fn what_was_quick_before_is_no_cold_start() {
    let trace = with_slow_matmul(|step| step == 1);
    assert_eq!(host_row(&trace, "cause", "cold_start"), Value::Null);
}

#[test]
fn a_step_that_distorts_the_mean_is_named() {
    let mut trace = Synthetic::new();
    let mut start = 1000.0;
    for (step, length) in (0..).zip([100.0, 100.0, 100.0, 900.0, 100.0, 100.0]) {
        marker(&mut trace, step, [start, length]);
        trace.mm(start, [start + 10.0, 90.0]);
        start += length;
    }
    let screen = screen(&trace);
    let expected = "Step 3 stands out: it takes 900 µs, and the median step 100 µs.";
    assert!(screen.contains(expected), "{screen}");
}

#[test]
fn a_range_after_the_last_kernel_is_part_of_the_last_step() {
    let mut trace = Synthetic::new();
    marker(&mut trace, 1, [0.0, 500_000.0]);
    trace.mm(0.0, [10.0, 1000.0]);
    trace.range("postprocess", [1100.0, 5900.0]);
    let summary = answer_for("summary", &trace, &[]);
    assert_near(&summary["timeline"]["span_us"], 7000.0);
}
