//! What is read from the export of one process.

use crate::common::small_traces::finding_kinds;
use crate::common::*;
use crate::export::{BF16_GEMM, Export};
use serde_json::json;

#[test]
fn an_operator_has_the_sizes_of_its_range_and_the_dtype_of_its_kernel() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export
        .range("my block, op_id = 900", [0, 50])
        .mm(10, [20, 5])
        .upload(30, 4096, [40, 2]);

    let summary = ask(&["summary", &export.path]);
    assert_eq!(summary["device"]["id"], "h100-sxm");
    assert_eq!(summary["totals"]["matmul_flops"], 2_000_000_000);
    assert!(!codes(&summary).contains(&"dtype_assumed"));
    let operators = rows(&[
        "ops",
        &export.path,
        "--range",
        "my block",
        "--filter",
        "aten::mm",
    ]);
    assert_eq!(column(&operators, "bytes"), json!([6_000_000]));
    assert!(stdout(&["kernels", &export.path]).contains("Memcpy HtoD (Pageable -> Device)"));
}

#[test]
fn a_replay_that_is_one_row_is_busy_time_and_a_step() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    for step in 0..3 {
        export.replay(10 + step, [100 + 1000 * step, 1000]);
    }
    let summary = ask(&["summary", &export.path]);
    assert_near(&summary["timeline"]["busy_us"], 3000.0);
    assert_eq!(summary["totals"]["kernels"], 0);
    assert!(codes(&summary).contains(&"opaque_graphs"));
    assert!(!codes(&summary).contains(&"no_capture"));
    assert_eq!(rows(&["steps", &export.path]).len(), 3);
}

#[test]
fn the_recorded_kernels_of_a_replay_get_the_shapes_of_their_capture() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export.call("cudaStreamBeginCapture_v10000", [0, 1]);
    export.range(
        "aten::mm, op_id = 1, sizes = [[1000, 1000], [1000, 1000]]",
        [10, 4],
    );
    export
        .call("cudaLaunchKernel_v7000", [11, 1])
        .call("cudaStreamEndCapture_v10000", [20, 1]);
    for at in [100, 200] {
        export.call("cudaGraphLaunch_v10000", [at, 1]).kernel(
            BF16_GEMM,
            [at + 10, 50],
            Some(4 << 32),
        );
    }
    let summary = ask(&["summary", &export.path, "--dtype", "bf16"]);
    assert_eq!(summary["totals"]["matmul_flops"], 4_000_000_000_u64);
}

/// 100 ms of set-up with one upload, and then four steps of 1 ms.
fn whole_process(scratch: &Scratch) -> Export {
    let mut export = Export::new(scratch, "run.sqlite");
    export.call("cuInit", [0, 10]).upload(100, 4096, [110, 10]);
    for step in 0..4 {
        let start = 100_000 + 1000 * step;
        export
            .range(&format!("iteration {step}"), [start, 1000])
            .mm(start + 1, [start + 10, 990]);
    }
    export
}

#[test]
fn the_first_screen_of_a_whole_process_describes_its_steps_and_the_totals_cover_all() {
    let scratch = Scratch::new();
    let export = whole_process(&scratch);
    let screen = stdout(&["summary", &export.path]);
    assert!(screen.contains("Each of 4 inferred steps"), "{screen}");
    assert!(
        screen.contains("Left out: the set-up before the steps"),
        "{screen}"
    );
    // From the start of the upload to the end of the last kernel.
    assert_near(
        &ask(&["summary", &export.path])["timeline"]["span_us"],
        104_000.0 - 110.0,
    );
}

#[test]
fn a_whole_process_without_steps_gets_a_warning() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export.call("cuInit", [0, 10]).mm(100, [110, 10]);
    assert!(codes(&ask(&["summary", &export.path])).contains(&"whole_process"));
}

#[test]
fn layers_that_fsdp_names_are_not_steps() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    for layer in 0..4 {
        let start = 1000 * layer;
        export.range(
            &format!("FSDP::pre_forward (blocks.{layer}), op_id = {layer}"),
            [start + 5, 2],
        );
        for (index, kernel) in (0..).zip("Eabcabcabc".chars()) {
            export.launch(
                start + 10 * index,
                &format!("kernel_{kernel}"),
                [start + 10 * index + 5, 4],
            );
        }
    }
    assert_eq!(rows(&["steps", &export.path]).len(), 1);
}

#[test]
fn a_program_without_pytorch_gets_no_advice_about_it() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    for at in [0, 10_000, 20_000] {
        export
            .upload(at, 1 << 20, [at + 10, 500])
            .launch(at + 5, "saxpy", [at + 510, 100]);
        export.call("cudaStreamSynchronize_v3020", [at + 7, 605]);
    }
    let summary = ask(&["summary", &export.path]);
    assert!(finding_kinds(&summary).contains(&"transfer"));
    let text = stdout(&["summary", &export.path]) + &summary["findings"].to_string();
    for word in [
        "torch",
        "Python",
        "pin_memory",
        "non_blocking",
        "with_stack",
    ] {
        assert!(!text.contains(word), "{word} in {text}");
    }
}

#[test]
fn an_export_is_compared_with_a_pytorch_trace() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "after.sqlite");
    export.mm(0, [10, 50]);
    let before = Synthetic::new()
        .mm(0.0, [10.0, 100.0])
        .save(&scratch, "before.json");
    let text = stdout(&["diff", &before, &export.path]);
    assert!(
        text.contains("2.00× faster") && !text.contains("appeared"),
        "{text}"
    );
}

#[test]
fn without_operators_the_main_threads_ranges_hold_the_work_of_autograds_thread() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export
        .range("forward pass", [0, 1000])
        .launch(10, BF16_GEMM, [20, 10]);
    export
        .range("backward pass", [1000, 1000])
        .launch(1001, BF16_GEMM, [1005, 5]);
    export.thread = 2;
    for at in [1100, 1200, 1300] {
        export.launch(at, BF16_GEMM, [at + 10, 20]);
    }
    for selection in [["--range", "backward pass"], ["--phase", "backward"]] {
        let kernels = rows(&[&["kernels", &export.path], &selection[..]].concat());
        assert_eq!(column(&kernels, "time_us"), json!([5.0, 20.0, 20.0, 20.0]));
    }
    assert_eq!(rows(&["host", &export.path])[0]["name"], "forward pass");
    assert!(
        stdout(&["stacks", &export.path]).contains(&format!("backward pass;{BF16_GEMM} 65000\n"))
    );
}

#[test]
fn without_operators_the_ranges_are_the_stacks() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export.range("iteration 7", [0, 150]);
    export.range("model", [1, 100]).range("attention", [10, 20]);
    export.launch(15, "softmax_kernel", [20, 7]);
    export.launch(50, "add_kernel", [60, 3]);
    export.launch(200, "add_kernel", [210, 4]);
    assert_eq!(
        stdout(&["stacks", &export.path]),
        "add_kernel 4000\nmodel;add_kernel 3000\nmodel;attention;softmax_kernel 7000\n"
    );
}

#[test]
fn the_nodes_of_a_graph_get_their_costs_from_a_model() {
    const NORM: &str = "void vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>()";
    const MATMUL: &str = "nvjet_tst_128x32_64x10_4x1_v_bz_TNT";
    const ATTENTION: &str = "kernel_unified_attention_2d";
    const ACTIVATION: &str = "void vllm::act_and_mul_kernel<c10::BFloat16>()";
    const DECODE_OF_32: &str =
        "execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk32000sqsq32sqsk32000)";
    let layer = [
        NORM, MATMUL, ATTENTION, MATMUL, NORM, MATMUL, ACTIVATION, MATMUL,
    ];
    let kernels = [&layer.repeat(4)[..], &[NORM, MATMUL]].concat();

    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "run.sqlite");
    export
        .range(DECODE_OF_32, [0, 4000])
        .call("cudaGraphLaunch_v10000", [10, 5]);
    for (kernel, node) in kernels.into_iter().zip(1..) {
        export.kernel(kernel, [100 * node, 99], Some((1 << 32) + node));
    }

    let rows = rows(&[
        "ops",
        &export.path,
        "--model",
        "testdata/serving/config.json",
    ]);
    let qkv = rows.iter().find(|row| row["part"] == "qkv").unwrap();
    // In each of 4 layers, 32 tokens of width 4,096 become 32 query heads, and 8 each of keys and
    // values. A head has 128 values.
    assert_eq!(qkv["flops"], 4 * 2 * 32 * 4096 * (32 + 8 + 8) * 128_u64);
}
