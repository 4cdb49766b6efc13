//! Serving traces, made up here, and costs from a model's configuration, worked out by arithmetic.

use crate::common::*;
use serde_json::{Value, json};

pub const CONFIG: &str = "testdata/serving/config.json";
pub const DECODE: &str =
    "execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk32000sqsq32sqsk32000)";
const PREFILL: &str =
    "execute_2000_context_1(sq2000sk2000sqsq4000000sqsk4000000)_generation_0(sq0sk0sqsq0sqsk0)";

pub type Kernel = (&'static str, f64);
pub const NORM: Kernel = (
    "void vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>()",
    3.0,
);
const ROTARY: Kernel = (
    "void vllm::rotary_embedding_kernel<c10::BFloat16, true>()",
    2.0,
);
const CACHE: Kernel = (
    "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16, __nv_bfloat16>()",
    2.0,
);
pub const ATTENTION: Kernel = ("kernel_unified_attention_2d", 60.0);
pub const ACTIVATION: Kernel = ("void vllm::act_and_mul_kernel<c10::BFloat16>()", 3.0);
pub const PRODUCT: Kernel = ("nvjet_tst_128x32_64x10_4x1_v_bz_TNT", 30.0);
pub const WIDE: Kernel = ("nvjet_tst_256x32_64x6_4x1_v_bz_TNT", 60.0);
const HEAD: Kernel = ("nvjet_tst_384x32_64x4_4x1_v_bz_TNT", 100.0);
pub const ROUTING: Kernel = ("void vllm::moe::topkGatingSoftmax<8, 32>()", 3.0);
pub const EXPERTS: Kernel = ("fused_moe_kernel", 200.0);
pub const ALL_REDUCE: Kernel = (
    "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>()",
    9.0,
);
pub const DENSE: &[Kernel] = &[
    NORM, PRODUCT, ROTARY, CACHE, ATTENTION, PRODUCT, NORM, WIDE, ACTIVATION, PRODUCT,
];

/// Each iteration is its range and how many times as long its kernels take. Decodes replay a graph.
pub fn served(layers: &[&[Kernel]], iterations: &[(&str, f64)]) -> Synthetic {
    let mut trace = Synthetic::new();
    let mut now = 0.0;
    for &(range, slowness) in iterations {
        let start = now;
        let mut kernels = Vec::new();
        now += 300.0;
        for (name, time) in layers.concat().into_iter().chain([NORM, HEAD]) {
            kernels.push((name, [now, time * slowness]));
            now += time * slowness;
        }
        if slowness == 1.0 {
            trace.call("cudaGraphLaunch", start + 290.0, &kernels);
        } else {
            kernels.iter().zip(0..).for_each(|(&(name, span), at)| {
                _ = trace.launch(start + 295.0 + f64::from(at), name, span)
            });
        }
        trace.event(
            "cuda_runtime",
            "cudaStreamSynchronize",
            [start + 400.0, now - start - 400.0],
            json!({}),
        );
        trace.range(range, [start, now - start - 1.0]);
    }
    trace
}

pub fn config(scratch: &Scratch, changes: Value) -> String {
    let mut config = read_json(CONFIG);
    changes
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| config[key] = value.clone());
    scratch.write("model/config.json", config.to_string())
}

/// The FLOPs and bytes of one call of a part.
pub fn costs(trace: &str, flags: &[&str]) -> impl Fn(&str) -> (u64, u64) + use<> {
    let rows = rows(&[&["ops", trace, "--model"], flags].concat());
    move |part| {
        let row = rows
            .iter()
            .find(|row| row["part"] == part)
            .unwrap_or_else(|| panic!("no {part}"));
        let each = |key: &str| row[key].as_u64().unwrap() / row["calls"].as_u64().unwrap();
        (each("flops"), each("bytes"))
    }
}

pub fn product(m: u64, n: u64, k: u64) -> (u64, u64) {
    (2 * m * n * k, 2 * (m * k + n * k + m * n))
}

#[test]
fn iterations_are_steps_of_their_kinds() {
    let trace = served(
        &[DENSE; 4],
        &[(PREFILL, 8.0), (DECODE, 1.0), (DECODE, 1.0), (DECODE, 1.0)],
    );
    let sample = "testdata/serving/decode.json.gz";
    if std::env::var_os("UPDATE_SCREENS").is_some() {
        std::fs::write(sample, gzip(trace.root.to_string().as_bytes())).unwrap();
    }
    assert_eq!(read_json(sample), trace.root);
    let steps = rows(&["steps", sample]);
    assert_eq!(
        column(&steps, "kind"),
        json!(["prefill", "decode", "decode", "decode"])
    );
    assert_eq!(
        (column(&steps, "tokens"), &steps[1]["requests"]),
        (json!([2000, 32, 32, 32]), &json!(32))
    );
    // Four layers of 223 µs, the head and its norm, and 300 µs for the host.
    let summary = ask(&[sample]);
    let decode = &summary["step_kinds"][0];
    assert_eq!(
        (
            &summary["layers"],
            &decode["median_us"],
            &decode["bubble_us"]
        ),
        (&json!(4), &json!(1295.0), &json!(300.0))
    );
    assert_near(&decode["tokens_per_s"], 32.0 / 1295e-6);
    assert_eq!(rows(&["ops", sample, "--by", "layer"]).len(), DENSE.len());
}

#[test]
fn a_dense_decoder_gets_its_costs() {
    let scratch = Scratch::new();
    let trace = served(&[DENSE; 4], &[(DECODE, 1.0)]).save(&scratch, "t.json");
    let cost = costs(&trace, &["testdata/serving"]);
    for (part, n, k) in [
        ("qkv", 6144, 4096),
        ("attention output", 4096, 4096),
        ("gate and up", 16384, 4096),
        ("down", 4096, 8192),
        ("head", 32000, 4096),
    ] {
        assert_eq!(cost(part), product(32, n, k), "{part}");
    }
    assert_eq!(
        cost("attention"),
        (4 * 32000 * 4096, 2 * (2 * 32 * 4096 + 32000 * 2048))
    );
    assert_eq!(
        costs(&trace, &[CONFIG, "--kv-cache-dtype", "fp8"])("attention").1,
        4 * 32 * 4096 + 32000 * 2048
    );
    assert_eq!(
        (cost("rotary").1, cost("cache write").1),
        (4 * 32 * 5120, 4 * 32 * 2048)
    );
    let summary = ask(&[&trace, "--model", CONFIG]);
    let step = &rows(&["steps", &trace, "--model", CONFIG])[0];
    assert_near(
        &step["mbu"],
        summary["totals"]["bytes"].as_f64().unwrap() / 995e-6 / 3350e9,
    );
    assert_eq!(
        summary["coverage"]["inferred_us"],
        summary["coverage"]["modeled_us"]
    );
}

#[test]
fn split_projections_padding_and_missing_lengths() {
    let scratch = Scratch::new();
    let helper = ("void cublasLt::splitKreduce_kernel<32, 16>()", 2.0);
    let split = &[
        NORM, PRODUCT, PRODUCT, helper, PRODUCT, ATTENTION, PRODUCT, NORM, WIDE, ACTIVATION, WIDE,
        PRODUCT,
    ][..];
    let trace = served(
        &[split; 4],
        &[("execute_context_0(0)_generation_27(27)", 1.0)],
    )
    .save(&scratch, "t.json");
    let cost = costs(&trace, &[CONFIG, "--context", "100"]);
    // The graph was captured for 32.
    assert_eq!(
        [cost("query"), cost("key"), cost("up")],
        [4096, 1024, 8192].map(|n| product(32, n, 4096))
    );
    assert_eq!(cost("attention").0, 4 * 27 * 100 * 4096);
    let message = stderr(&[&trace, "--model", CONFIG], 0);
    assert!(
        message.contains("--context") && message.contains("detailed_trace_annotation"),
        "{message}"
    );
}

#[test]
fn windows_experts_and_quantised_weights_over_ranks() {
    let scratch = Scratch::new();
    let layer = &[
        NORM, PRODUCT, ATTENTION, PRODUCT, ALL_REDUCE, NORM, WIDE, ROUTING, EXPERTS, EXPERTS,
        ALL_REDUCE,
    ][..];
    let mut trace = served(&[layer; 4], &[(DECODE, 1.0)]);
    trace.root["distributedInfo"] = json!({"rank": 0, "world_size": 2});
    let trace = trace.save(&scratch, "t.json");
    let model = config(
        &scratch,
        json!({"model_type": "gpt_oss", "head_dim": 128, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 100,
            "quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}}),
    );
    let cost = costs(&trace, &[&model]);
    assert_eq!(
        [cost("qkv"), cost("router")],
        [product(32, 3072, 4096), product(32, 4, 4096)]
    );
    // All four experts are in use, each half on this rank, at 4 bits and a byte of scale for 32.
    assert_eq!(
        cost("experts down"),
        (
            2 * 32 * 2 * 4096 * 4096,
            4 * 4096 * 4096 * 17 / 32 + 2 * 32 * 4096
        )
    );
    let layers = rows(&[
        "ops", &trace, "--model", &model, "--by", "layer", "--filter", "heads",
    ]);
    assert_eq!(
        column(&layers, "flops"),
        json!([4 * 32 * 100 * 2048, 4 * 32000 * 2048])
    );
    assert_eq!(column(&layers, "layer_count"), json!([2, 2]));
}

#[test]
fn latent_attention_and_shared_experts() {
    let scratch = Scratch::new();
    let fp8 = (
        "cutlass3x_sm90_tensorop_s64x128x32gemm_e4m3_e4m3_f32_bf16",
        30.0,
    );
    let attention = [
        NORM, fp8, NORM, NORM, fp8, PRODUCT, ATTENTION, PRODUCT, fp8, NORM,
    ];
    let dense = [&attention[..], &[fp8, ACTIVATION, fp8]].concat();
    let sparse = [
        &attention[..],
        &[WIDE, fp8, ACTIVATION, fp8, ROUTING, EXPERTS],
    ]
    .concat();
    let trace =
        served(&[&dense, &sparse, &sparse, &sparse], &[(DECODE, 1.0)]).save(&scratch, "t.json");
    let model = config(
        &scratch,
        json!({"model_type": "deepseek_v3", "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
            "qk_rope_head_dim": 64, "v_head_dim": 128, "n_routed_experts": 16, "n_shared_experts": 2, "num_experts_per_tok": 4,
            "moe_intermediate_size": 1024, "first_k_dense_replace": 1, "quantization_config": {"quant_method": "fp8"}}),
    );
    let cost = costs(&trace, &[&model]);
    assert_eq!(
        cost("qkv down"),
        (
            2 * 32 * 2112 * 4096,
            32 * 4096 + 2112 * 4096 + 2 * 32 * 2112
        )
    );
    for (part, weights) in [
        ("query up", 32 * 192 * 1536),
        ("key absorb", 32 * 128 * 512),
        ("value absorb", 32 * 512 * 128),
        ("router", 16 * 4096),
        ("shared gate and up", 4096 * 4096),
        ("experts", 4 * 3 * 1024 * 4096),
    ] {
        assert_eq!(cost(part).0, 2 * 32 * weights, "{part}");
    }
    assert_eq!(cost("attention").0, 2 * 32000 * 32 * (576 + 512));
}

#[test]
fn another_models_configuration_gives_no_costs() {
    let scratch = Scratch::new();
    let trace = served(&[DENSE; 4], &[(DECODE, 1.0)]).save(&scratch, "t.json");
    for (changes, why) in [
        (json!({"num_hidden_layers": 5}), "5 layers"),
        (
            json!({"num_local_experts": 8, "num_experts_per_tok": 2}),
            "experts",
        ),
        (
            json!({"intermediate_size": 65536}),
            "as fast as the device can",
        ),
    ] {
        let summary = ask(&[&trace, "--model", &config(&scratch, changes)]);
        assert!(
            codes(&summary).contains(&"model_mismatch")
                && summary["diagnostics"].to_string().contains(why),
            "{why}"
        );
        assert_eq!(summary["coverage"]["modeled_us"], 0.0);
    }
    for (changes, why) in [
        (json!({"model_type": "mamba"}), "'mamba' is not covered"),
        (json!({"model_type": null}), "no model_type"),
        (json!({"hidden_size": "big"}), "hidden_size is not"),
    ] {
        assert!(
            stderr(&[&trace, "--model", &config(&scratch, changes)], 1).contains(why),
            "{why}"
        );
    }
    assert!(stderr(&[&trace, "--model", "README.md"], 1).contains("line 1"));
}

#[test]
fn recorded_shapes_win_and_are_checked() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let mut now = 0.0;
    for _ in 0..4 {
        for (kernel, [k, n]) in [
            (PRODUCT, [4096, 6144]),
            (ATTENTION, [0, 0]),
            (PRODUCT, [4096, 4096]),
            (WIDE, [4096, 16384]),
            (PRODUCT, [8192, 4096]),
        ] {
            now += 100.0;
            match k {
                0 => trace.launch(now, kernel.0, [now + 5.0, kernel.1]),
                _ => trace.run(
                    "aten::mm",
                    now,
                    tensors(BF16, &[&[32, k], &[k, n]]),
                    kernel.0,
                    [now + 5.0, kernel.1],
                ),
            };
        }
    }
    let trace = trace.range(DECODE, [0.0, 9000.0]).save(&scratch, "t.json");
    let coverage = &ask(&[&trace, "--model", CONFIG])["coverage"];
    assert_eq!(
        (&coverage["modeled_fraction"], &coverage["inferred_us"]),
        (&json!(1.0), &json!(240.0))
    );
    let message = stderr(
        &[
            &trace,
            "--model",
            &config(&scratch, json!({"intermediate_size": 4096})),
        ],
        0,
    );
    assert!(
        message.contains("8192×4096 weights") && message.contains("matmul 32×16384×4096"),
        "{message}"
    );
}

#[test]
fn advice_is_in_the_engines_terms() {
    let scratch = Scratch::new();
    let copy = ("Memcpy DtoD (Device -> Device)", 9.0);
    let recast = ("triton_poi_fused__to_copy_1", 20.0);
    let layer = &[
        NORM, PRODUCT, recast, ROTARY, CACHE, ATTENTION, PRODUCT, copy, ALL_REDUCE, copy, NORM,
        WIDE, PRODUCT,
    ][..];
    let mut trace = served(&[layer; 4], &[(DECODE, 1.01)]);
    trace.launch(1800.0, "kernel", [1805.0, 5.0]);
    trace.launch(
        2000.0,
        "void at_cuda_detail::cub::DeviceRadixSortOnesweepKernel<float>()",
        [2005.0, 200.0],
    );
    let findings = ask(&[&trace.save(&scratch, "t.json")])["findings"].clone();
    for (kind, calls, advice) in [
        ("sampling", 1, "VLLM_USE_FLASHINFER_SAMPLER"),
        ("staging_copies", 8, "fuse_allreduce_rms"),
        ("fixed_work", 4, "rotary table"),
        ("small_kernels", 8, "pass_config"),
        ("small_batch", 1, "--max-num-seqs"),
        ("synchronisation", 1, "--async-scheduling"),
    ] {
        let finding = findings
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["kind"] == kind)
            .expect(kind);
        assert!(
            finding["calls"] == calls && finding["advice"].as_str().unwrap().contains(advice),
            "{finding}"
        );
    }
}

#[test]
fn diff_compares_decodes_with_decodes() {
    let scratch = Scratch::new();
    let base = served(&[DENSE; 4], &[(PREFILL, 8.0), (DECODE, 1.0), (DECODE, 1.0)])
        .save(&scratch, "base.json");
    let new = served(&[DENSE; 4], &[(DECODE, 1.0); 5]).save(&scratch, "new.json");
    let diff = ask(&["diff", &base, &new]);
    assert!(codes(&diff).contains(&"kinds_compared"));
    assert_eq!(
        (&diff["base"]["busy_us"], &diff["new"]["busy_us"]),
        (&json!(995.0), &json!(995.0))
    );
    assert!(
        diff["rows"]
            .as_array()
            .unwrap()
            .iter()
            .all(|row| row["change"] == "noise")
    );
}
