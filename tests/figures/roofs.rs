//! Which peak an operator is held to, and what is said when it seems to beat that peak.

use crate::common::small_traces::*;
use crate::common::*;
use serde_json::{Value, json};

#[test]
fn only_the_kernels_name_reveals_tf32() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let args = tensors("float", &[&[4000, 4000], &[4000, 4000]]);
    trace
        .run(
            "aten::mm",
            1.0,
            args.clone(),
            "ampere_sgemm_128x64",
            [10.0, 4000.0],
        )
        .run(
            "aten::mm",
            6.0,
            args,
            "sm90_xmma_gemm_f32f32_tf32f32",
            [4010.0, 500.0],
        );
    let path = trace.save(&scratch, "t.json");
    let found = rows(&["ops", &path]);
    assert_near(&found[0]["floor_us"], 128e9 / 66.9e6);
    assert_near(&found[1]["floor_us"], 128e9 / 494.7e6);
    let finding = &ask(&[&path])["findings"][0];
    assert_eq!(finding["kind"], "precision");
    assert_near(&finding["saves_us"], 4000.0 - 128e9 / 494.7e6);
}

#[test]
fn a_result_above_the_roof_is_flagged_and_never_clamped() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .run(
            "aten::relu",
            1.0,
            tensors("float", &[&[1_000_000_000]]),
            "k",
            [10.0, 1000.0],
        )
        .run(
            "aten::relu",
            6.0,
            tensors("float", &[&[1_000_000]]),
            "k",
            [2000.0, 1.0],
        );
    let path = trace.save(&scratch, "t.json");
    let found = rows(&["ops", &path]);
    assert_near(&found[0]["roof_fraction"], 8000.0 / 3350.0);
    assert_eq!(
        (column(&found, "above_roof"), column(&found, "fits_cache")),
        (json!(["unexplained", "cache"]), json!([false, true]))
    );
    assert!(stdout(&["explain", &path, "1"]).contains("no reason is known"));
}

#[test]
fn paged_attention_layers_stay_apart_and_the_impossible_one_is_flagged() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let args = tensors(
        BF16,
        &[&[32, 64, 64], &[32, 8, 64], &[32, 8, 64], &[32, 64, 64]],
    );
    trace.range(
        "execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)",
        [0.5, 20.0],
    );
    trace
        .run(
            "vllm::unified_attention_with_output",
            1.0,
            args.clone(),
            "attention_3d",
            [10.0, 47.0],
        )
        .run(
            "vllm::unified_attention_with_output",
            6.0,
            args,
            "attention_2d",
            [60.0, 13.0],
        );
    assert_eq!(
        column(
            &rows(&["ops", &trace.save(&scratch, "t.json")]),
            "above_roof"
        ),
        json!([null, "assumption"])
    );
}

#[test]
fn an_unknown_device_gets_rates_without_a_roof() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.mm(1.0, [10.0, 4.0]).root["deviceProperties"][0]["name"] = json!("NVIDIA Z9000");
    let path = trace.save(&scratch, "t.json");
    let summary = ask(&[&path]);
    assert_eq!(
        (
            &summary["device"],
            &summary["verdict"]["bound"],
            codes(&summary)
        ),
        (&Value::Null, &json!("unknown"), vec!["unknown_device"])
    );
    assert_eq!(
        (
            &summary["top_ops"][0]["tflop_s"],
            &summary["top_ops"][0]["roof_fraction"]
        ),
        (&json!(500.0), &Value::Null)
    );
    let file = scratch.write(
        "z.toml",
        "\u{feff}Memory_GB_s = 9000\r\n[TFLOP_S]\r\nBF16 = 1000\r\n",
    );
    assert_near(
        &rows(&["ops", &path, "--device", &file])[0]["roof_fraction"],
        0.5,
    );
    assert!(
        stderr(
            &[
                &path,
                "--device",
                &scratch.write("bad.toml", "memory_gb_s = 1\n[tflop_s]\nbf16 = -3")
            ],
            1
        )
        .contains("bad.toml: line 3")
    );
    assert!(
        stderr(
            &[&path, "--device", &scratch.write("new.toml", "version = 2")],
            1
        )
        .contains("upgrade")
    );
}

#[test]
fn a_kernel_of_no_duration_says_nothing_about_its_unit() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    for (at, time) in [(1000.0, 400.0), (2000.0, 0.0)] {
        trace.run(
            "aten::mm",
            at,
            tensors("float", &[&[2000, 2000], &[2000, 2000]]),
            "sgemm",
            [at + 10.0, time],
        );
    }
    assert_eq!(
        rows(&["explain", &trace.save(&scratch, "t.json"), "mm"])[0]["per_call"]["unit"],
        "fp32_vector"
    );
}

#[test]
fn products_are_held_to_the_unit_that_ran() {
    for (situation, share) in [("moe_fp8.json", 0.365), ("nvjet_sm100_sss.json", 0.7)] {
        let got = situation_rows("ops", situation)[0]["roof_fraction"]
            .as_f64()
            .unwrap();
        assert!((got / share - 1.0).abs() < 0.03, "{situation}");
    }
    let template = situation_summary("template_tf32.json");
    assert!(
        template["per_step"]["mfu"].as_f64().unwrap() <= 1.0
            && !finding_kinds(&template).contains(&"precision")
    );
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
fn a_kernel_that_cannot_fill_the_device_says_so() {
    let scratch = Scratch::new();
    let mut trace = kernel_series(&[("", GEMM)]);
    set_grids(&mut trace, 32);
    let path = trace.save(&scratch, "t.json");
    assert!(stdout(&["ops", &path, "--by", "kernel"]).contains("32 blocks on 132 SMs"));
    run(&["annotate", &path, "-o", &scratch.path("out.json")], 0);
    assert!(
        read_json(scratch.path("out.json"))
            .to_string()
            .contains("32 blocks on 132 SMs")
    );
}
