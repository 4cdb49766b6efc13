//! Situations that users have met, each in a small trace whose right values follow by arithmetic.

mod common;

use common::*;
use serde_json::{Value, json};

fn path(situation: &str) -> String {
    format!("testdata/situations/{situation}")
}

fn summary(situation: &str) -> Value {
    ask(&["summary", &path(situation)])
}

fn table(command: &str, situation: &str) -> Vec<Value> {
    rows(&[command, &path(situation)])
}

fn sum(rows: &[Value], key: &str) -> f64 {
    rows.iter().filter_map(|row| row[key].as_f64()).sum()
}

fn finding_kinds(summary: &Value) -> Vec<&str> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_products(cases: &[(&str, u64)]) {
    for (situation, flops) in cases {
        assert_eq!(
            summary(situation)["totals"]["matmul_flops"],
            *flops,
            "{situation}"
        );
    }
}

#[test]
fn ranks_merged_into_one_file_keep_their_own_work() {
    assert_products(&[("merged_ranks_same_ids.json.gz", 1 << 39)]);
    let steps = table("steps", "merged_ranks_same_ids.json.gz");
    let of_second: Vec<Value> = steps.into_iter().filter(|row| row["gpu"] == 1).collect();
    assert_eq!(sum(&of_second, "matmul_flops"), (1u64 << 38) as f64);
    for row in table("steps", "merged_nodes_same_gpu_number.json.gz") {
        assert!(
            row["matmul_flops"].as_u64().unwrap() <= 3 << 38 && row["mfu"].as_f64() <= Some(1.0)
        );
    }
}

#[test]
fn lost_records_are_noticed_and_mark_their_steps() {
    for situation in [
        "graph_replays_lost.json",
        "kernels_lost_at_start.json",
        "gpu_buffer_full.json",
    ] {
        assert!(
            codes(&summary(situation)).contains(&"lost_records"),
            "{situation}"
        );
    }
    assert!(
        table("steps", "kernels_lost_at_start.json")
            .iter()
            .any(|row| row["has_lost_records"] == true)
    );
    assert!(!codes(&summary("backward_thread_accumulation.json")).contains(&"lost_records"));
}

#[test]
fn a_hole_while_the_host_waits_is_not_idle_time() {
    let (scratch, mut trace) = (Scratch::new(), Synthetic::new());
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
fn the_first_step_starts_at_its_marker() {
    let summary = summary("loader_in_only_step.json.gz");
    assert_eq!(summary["findings"][0]["kind"], "data_loading");
    assert!((summary["findings"][0]["saves_us"].as_f64().unwrap() / 1e6 - 1.0).abs() < 0.05);
}

#[test]
fn a_launch_belongs_to_its_operator_whatever_the_clocks_say() {
    assert_products(&[
        ("launch_outlives_operator.json", 1 << 38),
        ("launch_starts_in_sibling.json", 1 << 31),
    ]);
    assert_eq!(
        summary("launch_outlives_operator.json")["coverage"]["unmodeled_us"],
        0.0
    );
}

#[test]
fn communication_is_told_by_words_and_not_by_letters() {
    for (situation, time) in [
        ("rccl_correlation_zero.json", 2700.0),
        ("flashinfer_allreduce.json", 600.0),
        ("deepep_other_namespace.json", 600.0),
        ("small_reduce_kernel.json", 0.0),
    ] {
        assert_eq!(
            summary(situation)["coverage"]["communication_us"],
            time,
            "{situation}"
        );
    }
}

#[test]
fn copies_and_syncs_are_known_in_every_spelling() {
    assert_eq!(
        summary("cuspy_memcpy.json")["coverage"]["transfer_us"],
        16_000.0
    );
    assert_eq!(
        summary("mostly_host_copies.json")["verdict"]["bound"],
        "transfer"
    );
    assert!(finding_kinds(&summary("sync_call_with_suffix.json")).contains(&"synchronisation"));
    assert_eq!(
        summary("stream_sync_on_gpu_row.json")["timeline"]["exposed_comm_us"],
        600.0
    );
    assert_eq!(
        summary("profiler_overhead.json")["totals"]["gpu_time_us"],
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
            column(&table("comms", situation), "bytes"),
            json!(sizes),
            "{situation}"
        );
    }
}

#[test]
fn waiting_is_counted_once_and_for_sends_too() {
    for situation in ["pipeline_send_recv", "pipeline_batched_send_recv"] {
        let waiting = ask(&["comms", &path(situation)])["ranks"][1]["waiting_us"]
            .as_f64()
            .unwrap();
        assert!((waiting / 4150.0 - 1.0).abs() < 0.01, "{situation}");
    }
    // Rank 0 has some collective open for 1.73 s.
    assert!(
        ask(&["comms", &path("late_loader")])["ranks"][0]["waiting_us"]
            .as_f64()
            .unwrap()
            < 1.74e6
    );
    assert_eq!(
        ask(&["comms", &path("late_profiler_start")])["straggler"],
        Value::Null
    );
}

#[test]
fn each_version_has_its_own_schema() {
    assert_products(&[
        ("fa4_full.json", 4 * 4 * 16 * 8192 * 8192 * 128),
        ("fa3_old_causal.json", 4 * 4 * 16 * 128 * 8192 * 8193 / 2),
        ("fa3_qv.json", 2 * 32 * 128 * 4096 * (64 + 512 + 512)),
        ("efficient_torch22.json", 4 * 8 * 16 * 2048 * 2048 * 64),
        ("foreach_mm.json", 8 * 2 * 2048 * 2048 * 2048),
        ("vllm_fused_experts.json", 2 * 4096 * 2 * 3 * 14336 * 4096),
    ]);
    // A rank with an eighth of the experts.
    assert_near(
        &summary("moe_ep.json")["totals"]["matmul_flops"],
        360_777_252_864.0,
    );
    assert_near(
        &summary("scaled_mm_torch24.json")["totals"]["bytes"],
        274_726_920.0,
    );
}

#[test]
fn what_is_not_recorded_is_never_exact() {
    for situation in [
        "unknown_attention_schema.json",
        "fa2_old_window.json",
        "fa3_kvcache.json",
    ] {
        let row = &table("ops", situation)[0];
        assert!(
            row["inferred"] == true || row["flops"].is_null(),
            "{situation}"
        );
    }
}

#[test]
fn products_are_held_to_the_unit_that_ran() {
    for (situation, share) in [("moe_fp8.json", 0.365), ("nvjet_sm100_sss.json", 0.7)] {
        let got = table("ops", situation)[0]["roof_fraction"]
            .as_f64()
            .unwrap();
        assert!((got / share - 1.0).abs() < 0.03, "{situation}");
    }
    let template = summary("template_tf32.json");
    assert!(
        template["per_step"]["mfu"].as_f64().unwrap() <= 1.0
            && !finding_kinds(&template).contains(&"precision")
    );
}

#[test]
fn work_that_did_not_run_is_not_counted() {
    assert_products(&[
        ("dtensor_first_call.json.gz", 2_621_440),
        ("dtensor_second_call.json.gz", 2_621_440),
        ("selective_checkpoint.json.gz", 2_752_512),
        ("lora_checkpoint.json.gz", 1_081_344),
    ]);
    for (situation, flops) in [
        ("selective_checkpoint.json.gz", 0.0),
        ("gradient_penalty_tied.json.gz", 0.0),
        ("lora_checkpoint.json.gz", 475_136.0),
    ] {
        assert_eq!(
            sum(&table("steps", situation), "recompute_matmul_flops"),
            flops,
            "{situation}"
        );
    }
}

#[test]
fn a_compiled_graph_on_a_cpu_is_work() {
    // Of 549 ms outside operators, 455 are inside compiled graphs.
    assert!(
        summary("compiled_on_cpu.json.gz")["timeline"]["idle_us"]
            .as_f64()
            .unwrap()
            < 150e3
    );
}

#[test]
fn a_sharded_rank_has_its_own_parameters_and_arithmetic() {
    let parameter_bytes = read_json("testdata/sharded/expected.json");
    // Two products forward and three backward. FSDP gathers whole weights.
    let whole = 5 * 2 * 8 * 256 * 1024;
    for (way, flops, hidden) in [("fsdp", whole, 1024), ("tensor", whole / 2, 512)] {
        let trace = format!("testdata/sharded/{way}/rank1.json.gz");
        let memory = ask(&["memory", &trace]);
        assert_eq!(memory["parameter_bytes"], parameter_bytes[way], "{way}");
        // The hidden layer, before and after its activation.
        assert_eq!(memory["activation_peak_bytes"], 2 * 8 * hidden * 4, "{way}");
        assert_eq!(ask(&[&trace])["totals"]["matmul_flops"], flops, "{way}");
        assert_eq!(
            ask(&[&format!("testdata/sharded/{way}")])["totals"]["matmul_flops"],
            2 * flops,
            "{way}"
        );
    }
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
fn a_jax_trace_is_told_what_it_is() {
    let trace = json!({"displayTimeUnit": "ns", "traceEvents": [
        {"ph": "M", "pid": 701, "name": "process_name", "args": {"name": "/host:CPU"}},
        {"ph": "X", "pid": 701, "tid": 1, "ts": 5.0, "dur": 9.0, "name": "PjitFunction(f)"},
    ]});
    let scratch = Scratch::new();
    assert!(stderr(&[&scratch.write("t.json", trace.to_string())], 1).contains("JAX"));
}

fn only_row(trace: &Synthetic, options: &[&str]) -> Value {
    rows(&[&["ops", &trace.save(&Scratch::new(), "t.json")], options].concat()).remove(0)
}

fn asked(trace: &Synthetic, args: &[&str]) -> Value {
    ask(&[args, &[&trace.save(&Scratch::new(), "t.json")]].concat())
}

#[test]
fn a_mode_that_fakes_its_result_did_no_work() {
    let square = tensors("float", &[&[100, 100], &[100, 100]]);
    let mut trace = Synthetic::new();
    for at in [0.0, 1000.0] {
        trace.op("aten::mm", [at, 900.0], square.clone()).op(
            "PythonDispatchMode",
            [at + 1.0, 800.0],
            square.clone(),
        );
        trace.op("aten::mm", [at + 2.0, 500.0], square.clone());
    }
    trace
        .op("aten::empty_strided", [1600.0, 5.0], json!({}))
        .op("aten::detach", [1610.0, 1.0], json!({}));
    assert_eq!(
        asked(&trace, &["summary"])["totals"]["matmul_flops"],
        2 * 100 * 100 * 100
    );
}

#[test]
fn what_no_cpu_could_do_has_no_cost() {
    // 2 TFLOP in a millisecond, and in a second.
    for (time, flops) in [(1e3, Value::Null), (1e6, json!(2_000_000_000_000_u64))] {
        let mut trace = Synthetic::new();
        trace.op(
            "aten::mm",
            [0.0, time],
            tensors("float", &[&[10_000, 10_000], &[10_000, 10_000]]),
        );
        assert_eq!(only_row(&trace, &[])["flops"], flops);
    }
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
            codes(&asked(&trace, &["summary"])).contains(&"lost_records"),
            is_lost
        );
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
    assert!(codes(&asked(&trace, &["summary"])).contains(&"lost_records"));
}

fn counted_template(name: &str, mut args: Value) -> Value {
    args["kernel_backend"] = json!("triton");
    (args["kernel_flop"], args["kernel_num_gb"]) = (json!(2_000_000_000), json!(0.000_001));
    only_row(
        Synthetic::new().run(name, 1.0, args, name, [10.0, 10.0]),
        &[],
    )
}

#[test]
fn a_template_is_held_to_the_precision_of_its_operands() {
    let mut args = tensors(
        "c10::Float8_e4m3fn",
        &[&[1000, 1000], &[1000, 1000], &[1000, 1000]],
    );
    args["Input type"][2] = json!(BF16);
    assert_near(
        &counted_template("triton_tem_fused__scaled_mm_0", args)["roof_fraction"],
        200.0 / 1978.9,
    );
}

#[test]
fn flex_attention_is_counted_without_its_mask() {
    let row = counted_template(
        "triton_tem_fused_flex_attention_0",
        tensors(BF16, &[&[1_u64, 5, 1000, 100][..]; 4]),
    );
    assert_eq!(
        json!([row["family"], row["inferred"], row["flops"]]),
        json!(["attention", true, 4 * 5 * 1000 * 1000 * 100])
    );
}

#[test]
fn a_first_step_that_only_waits_is_part_of_the_run() {
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#1", [0.0, 1000.0])
        .range("ProfilerStep#2", [1000.0, 200.0])
        .mm(1001.0, [1010.0, 100.0]);
    trace
        .range("ProfilerStep#3", [1200.0, 200.0])
        .mm(1201.0, [1210.0, 100.0]);
    let span = |trace: &Synthetic, args: &[&str]| asked(trace, args)["timeline"]["span_us"].clone();
    assert_eq!(span(&trace, &["summary"]), 1310.0);
    assert_eq!(span(&trace, &["summary", "--step", "3"]), 200.0);
    // A step whose kernels were lost did not wait.
    assert_eq!(
        span(trace.call("cudaLaunchKernel", 5.0, &[]), &["summary"]),
        310.0
    );
}

#[test]
fn ranks_that_share_a_row_keep_their_kernels_when_sorted_by_time() {
    let (mut trace, mut events) = (Synthetic::new(), Vec::new());
    for (pid, at, time) in [(51, 1.0, 10.0), (50, 20.0, 200.0)] {
        let mut rank = Synthetic::new();
        rank.mm(at, [at + 10.0, time]);
        for mut event in rank.root["traceEvents"].as_array().unwrap().clone() {
            event["pid"] = json!(if event["cat"] == "kernel" { 0 } else { pid });
            events.push(event);
        }
    }
    trace.root["traceEvents"] = json!(events);
    assert_eq!(only_row(&trace, &["--rank", "0"])["time_us"], 200.0);
    assert_eq!(only_row(&trace, &["--rank", "1"])["time_us"], 10.0);
}

fn module(trace: &mut Synthetic, name: &str, span: [f64; 2]) {
    trace.event(
        "python_function",
        &format!("nn.Module: {name}"),
        span,
        json!({}),
    );
}

fn allocate(trace: &mut Synthetic, at: u64, bytes: u64) {
    let args = json!({"Device Type": 0, "Device Id": -1, "Addr": at, "Bytes": bytes});
    let event = json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 50, "tid": 50, "ts": at, "args": args});
    trace.root["traceEvents"]
        .as_array_mut()
        .unwrap()
        .push(event);
}

#[test]
fn parameters_are_counted_or_unknown() {
    let cell = tensors(
        "float",
        &[&[8, 64], &[8, 64], &[192, 64], &[192, 64], &[192], &[192]],
    );
    let product = tensors("float", &[&[8, 64], &[64, 64]]);
    for (name, args, bytes) in [
        ("aten::gru_cell", cell, json!(4 * 2 * 192 * 65)),
        ("aten::mm", product, Value::Null),
    ] {
        let mut trace = Synthetic::new();
        module(&mut trace, "Layer_0", [0.0, 100.0]);
        allocate(trace.op(name, [10.0, 50.0], args), 20, 2048);
        assert_eq!(
            asked(&trace, &["memory"])["parameter_bytes"],
            bytes,
            "{name}"
        );
    }
}

#[test]
fn operators_between_modules_hold_activations() {
    let mut trace = Synthetic::new();
    module(&mut trace, "Layer_0", [0.0, 90.0]);
    module(&mut trace, "Layer_1", [200.0, 90.0]);
    for at in [10, 110, 210] {
        allocate(
            trace.op("aten::relu", [at as f64, 50.0], tensors("float", &[&[250]])),
            at + 10,
            1000,
        );
    }
    assert_eq!(asked(&trace, &["memory"])["activation_peak_bytes"], 3000);
}

#[test]
fn mxfp4_experts_run_on_the_narrow_units_unless_swiglu_keeps_them_wide() {
    let fp4 = "c10::Float4_e2m1fn_x2";
    let dtype = |activation: &str| {
        let args = json!({
            "Input Dims": [[64, 128], [2, 64, 64], [2, 128, 16], [64, 2], [64, 2], [], [], []],
            "Input type": [BF16, fp4, fp4, "float", "int", "", "Scalar", "Scalar"],
            "Concrete Inputs": ["", "", "", "", "", "", activation, "3"],
        });
        let row = only_row(
            Synthetic::new().run("aiter::fused_moe_", 1.0, args, "moe", [10.0, 10.0]),
            &[],
        );
        assert_eq!(row["flops"], 2 * 64 * 2 * (64 * 128 + 128 * 32));
        row["dtype"].clone()
    };
    assert_eq!([dtype("0"), dtype("2")], ["fp4", "bf16"]);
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
        asked(&trace, &["summary"])["coverage"]["communication_us"],
        100.0
    );
}

#[test]
fn memory_that_is_freed_does_not_stand_through_a_pause() {
    let mut trace = Synthetic::new();
    // Each burst holds 1,000 bytes for 2 µs, far less than a sample's stretch.
    for at in [0.0, 50_000.0, 100_000.0] {
        trace.mm(at + 1.0, [at + 10.0, 5.0]);
        for (time, bytes) in [(2.0, 1000), (4.0, -1000)] {
            let args = json!({"Bytes": bytes, "Addr": 64, "Device Type": 1, "Device Id": 0, "Total Allocated": i32::max(bytes, 0)});
            let event = json!({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 50, "tid": 50, "ts": at + time, "args": args});
            trace.root["traceEvents"]
                .as_array_mut()
                .unwrap()
                .push(event);
        }
    }
    let memory = asked(&trace, &["memory"]);
    let samples = memory["over_time"].as_array().unwrap();
    assert_eq!(
        column(samples, "allocated_bytes"),
        json!([1000, 0, 1000, 0, 1000, 0])
    );
    assert_eq!(column(&samples[..3], "at_us"), json!([0.0, 2.0, 50_000.0]));
}

#[test]
fn only_a_vocabulary_has_logits() {
    let logits = |operators: &[(&str, f64)], args: Value| {
        let (mut trace, mut at) = (Synthetic::new(), 100.0);
        for (&(name, time), index) in operators.iter().zip(0..) {
            trace.run(
                name,
                5.0 * f64::from(index),
                args.clone(),
                "kernel",
                [at, time],
            );
            at += time;
        }
        let summary = asked(&trace, &["summary"]);
        let found = summary["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["kind"] == "logits");
        found.map(|finding| json!([finding["calls"], finding["now_us"]]))
    };
    let (product, layer) = (("aten::mm", 500.0), ("aten::gelu", 400.0));
    let loss = [
        ("aten::tanh", 300.0),
        ("aten::_log_softmax", 300.0),
        ("aten::neg", 300.0),
    ];
    let model = [
        &[product, layer, product, layer, product][..],
        &loss,
        &[product],
    ]
    .concat();
    // The layers are as wide as the vocabulary.
    assert_eq!(
        logits(&model, tensors(BF16, &[&[8192, 8192], &[8192, 8192]])),
        Some(json!([3, 900.0]))
    );
    assert_eq!(logits(&model, json!({})), Some(json!([3, 900.0])));
    let tiny: Vec<_> = model
        .iter()
        .map(|&(name, time)| (name, time / 60.0))
        .collect();
    assert_eq!(logits(&tiny, json!({})), None);
}
