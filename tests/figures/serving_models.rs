//! Costs from the configurations of today's models: their families, formats and ways of splitting.

use crate::common::small_traces::*;
use crate::common::*;
use crate::serving::{
    ACTIVATION, ALL_REDUCE, ATTENTION, CONFIG, DECODE, DENSE, EXPERTS, Kernel, NORM, PRODUCT,
    ROUTING, WIDE, config, costs, product, served,
};
use serde_json::{Value, json};

const SMALL: Kernel = ("nvjet_tst_8x32_64x16_4x1_v_bz_TNT", 4.0);
const MARLIN: Kernel = ("void marlin::Marlin<__nv_bfloat16, 256, 1, 8, 8>()", 30.0);
const NCCL_ALL_REDUCE: Kernel = ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL()", 15.0);
const NCCL_ALL_GATHER: Kernel = ("ncclDevKernel_AllGather_RING_LL()", 15.0);
const NCCL_REDUCE_SCATTER: Kernel = ("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL()", 15.0);

/// One decode of 32 tokens through these layers, on one of `ranks` ranks.
fn decode(layers: &[&[Kernel]], ranks: Option<u64>) -> Synthetic {
    let mut trace = served(layers, &[(DECODE, 1.0)]);
    if let Some(ranks) = ranks {
        trace.root["distributedInfo"] = json!({"rank": 0, "world_size": ranks});
    }
    trace
}

fn dense_layer_with(sum: Kernel) -> [Kernel; 10] {
    [
        NORM, PRODUCT, ATTENTION, PRODUCT, sum, NORM, WIDE, ACTIVATION, PRODUCT, sum,
    ]
}

fn small_experts() -> Value {
    json!({"model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2,
        "moe_intermediate_size": 1024})
}

#[test]
fn a_sum_after_the_output_projection_shows_tensor_parallelism() {
    let scratch = Scratch::new();
    let generic = (
        "ncclDevKernel_Generic_1(ncclDevKernelArgsStorage<4096ul>)",
        15.0,
    );
    // The last kernel has its two ranks in its name.
    for (sum, ranks) in [
        (NCCL_ALL_REDUCE, 4),
        (NCCL_REDUCE_SCATTER, 4),
        (generic, 4),
        (ALL_REDUCE, 2),
    ] {
        let trace = decode(&[&dense_layer_with(sum)[..]; 4], Some(4)).save(&scratch, "t.json");
        let cost = costs(&trace, &[CONFIG]);
        assert_eq!(
            cost("gate and up"),
            product(32, 16384 / ranks, 4096),
            "{sum:?}"
        );
    }

    let unknown_ranks = decode(&[&dense_layer_with(NCCL_ALL_REDUCE)[..]; 4], None);
    let summary = answer_for("summary", &unknown_ranks, &["--model", CONFIG]);
    assert_eq!(summary["coverage"]["modeled_us"], 0.0);
    assert!(
        summary["diagnostics"]
            .to_string()
            .contains("--tensor-parallel")
    );
}

#[test]
fn ranks_that_share_only_the_experts_each_run_whole_attention() {
    let scratch = Scratch::new();
    let layer = &[
        NORM,
        PRODUCT,
        ATTENTION,
        PRODUCT,
        NORM,
        SMALL,
        NCCL_ALL_GATHER,
        EXPERTS,
        NCCL_REDUCE_SCATTER,
    ][..];
    let mut trace = decode(&[layer; 4], Some(2));
    let first_rank = trace.save(&scratch, "job/0.json");
    let cost = costs(&first_rank, &[&config(&scratch, small_experts())]);
    assert_eq!(cost("qkv"), product(32, 6144, 4096));
    // Half of the experts work on the tokens of both ranks.
    assert_eq!(cost("experts").0, 2 * 64 * 2 * (3 * 1024 * 4096) / 2);

    trace.root["distributedInfo"]["rank"] = json!(1);
    trace.save(&scratch, "job/1.json");
    let diagnostics = ask(&[&scratch.path("job")])["diagnostics"].to_string();
    assert!(
        diagnostics.contains("the sum over its 2 ranks"),
        "{diagnostics}"
    );
}

#[test]
fn each_projection_of_each_layer_has_its_own_format() {
    let scratch = Scratch::new();
    let layer = &[
        NORM, MARLIN, ATTENTION, MARLIN, NORM, MARLIN, ACTIVATION, MARLIN,
    ][..];
    let trace = decode(&[layer; 4], None).save(&scratch, "t.json");
    let group =
        |target, bits| json!({"targets": [target], "weights": {"num_bits": bits, "type": "int"}});
    let model = config(
        &scratch,
        json!({"quantization_config": {"quant_method": "compressed-tensors",
            "ignore": ["model.layers.0.mlp.down_proj"],
            "config_groups": {"a": group("re:.*self_attn.*", 8), "b": group("re:.*mlp.*", 4)}}}),
    );
    let rows = rows(&["ops", &trace, "--model", &model]);
    let weight_bytes = |part: &str, n: u64, k: u64| {
        let of_part = rows.iter().filter(|row| row["part"] == part);
        let bytes: u64 = of_part.map(|row| row["bytes"].as_u64().unwrap()).sum();
        bytes - 4 * 2 * 32 * (n + k)
    };
    assert_eq!(weight_bytes("qkv", 6144, 4096), 4 * 6144 * 4096);
    assert_eq!(
        weight_bytes("gate and up", 16384, 4096),
        4 * 16384 * 4096 / 2
    );
    assert_eq!(
        weight_bytes("down", 4096, 8192),
        2 * 4096 * 8192 + 3 * 4096 * 8192 / 2
    );
}

#[test]
fn modelopts_own_file_is_read_beside_the_configuration() {
    let scratch = Scratch::new();
    let quantiser = (
        "void tensorrt_llm::kernels::fp8_blockscale_gemm::scale_1x128_kernel<float>()",
        2.0,
    );
    let layer = &[
        NORM, quantiser, MARLIN, ATTENTION, MARLIN, NORM, quantiser, MARLIN, MARLIN,
    ][..];
    let trace = decode(&[layer; 4], None).save(&scratch, "t.json");
    let model = config(&scratch, json!({}));
    let settings = json!({"quantization": {"quant_algo": "W4A16_NVFP4"}});
    scratch.write("model/hf_quant_config.json", settings.to_string());
    let weights = 4096 * 8192;
    let (_, bytes) = costs(&trace, &[&model])("down");
    assert_eq!(bytes, weights / 2 + weights / 16 + 2 * 32 * (4096 + 8192));
}

#[test]
fn configurations_are_read_as_they_are_published() {
    let scratch = Scratch::new();
    let trace = decode(&[DENSE; 4], None).save(&scratch, "t.json");
    // Gemma 3 leaves out its 8 heads and 4 key heads of 256 elements.
    let gemma = json!({"model_type": "gemma3", "text_config": {"model_type": "gemma3_text",
        "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 4,
        "vocab_size": 32000}});
    let gemma = scratch.write("gemma.json", gemma.to_string());
    assert_eq!(costs(&trace, &[&gemma])("qkv"), product(32, 4096, 2560));

    let flat = config(
        &scratch,
        json!({"model_type": "qwen2_5_vl", "vision_config": {"depth": 2}}),
    );
    assert_eq!(costs(&trace, &[&flat])("qkv"), product(32, 6144, 4096));

    let cut = scratch.write(
        "cut.json",
        r#"{"model_type": "llama", "hidden_size": 4096}"#,
    );
    assert!(stderr(&[&trace, "--model", &cut], 1).contains("lacks num_attention_heads"));
}

#[test]
fn a_hybrids_linear_layers_count_and_get_their_projections_costed() {
    let scratch = Scratch::new();
    let feed_forward = [
        NORM, SMALL, PRODUCT, ACTIVATION, PRODUCT, SMALL, ROUTING, EXPERTS,
    ];
    let convolution = ("_causal_conv1d_update_kernel", 3.0);
    let delta_rule = ("fused_recurrent_gated_delta_rule_fwd_kernel", 20.0);
    let linear = [
        &[NORM, WIDE, SMALL, convolution, delta_rule, NORM, PRODUCT][..],
        &feed_forward,
    ]
    .concat();
    let full = [&[NORM, WIDE, ATTENTION, PRODUCT][..], &feed_forward].concat();
    let layers = [&linear[..], &linear, &linear, &full].repeat(2);
    let trace = decode(&layers, None).save(&scratch, "t.json");
    let model = config(
        &scratch,
        json!({"model_type": "qwen3_next", "num_hidden_layers": 8, "head_dim": 128, "num_experts": 16}),
    );
    let cost = costs(&trace, &[&model]);
    // By default, there are 16 key heads and 32 value heads of 128 elements.
    assert_eq!(
        cost("linear attention inputs"),
        product(32, 2 * 2048 + 2 * 4096 + 2 * 32, 4096)
    );
    assert_eq!(cost("linear attention output"), product(32, 4096, 4096));
    assert_eq!(cost("qkv"), product(32, 2 * 4096 + 2 * 1024, 4096));
    assert_eq!(cost("shared down"), product(32, 4096, 512));
    assert_eq!(ask(&[&trace, "--model", &model])["layers"], 8);
    let unmodeled = rows(&["ops", &trace, "--model", &model, "--filter", "delta_rule"]);
    assert_eq!(column(&unmodeled, "flops"), json!([null]));
}

#[test]
fn a_hybrid_fits_with_blackwells_kernels_and_a_fused_shared_expert() {
    let scratch = Scratch::new();
    let feed_forward = [NORM, SMALL, SMALL, ROUTING, EXPERTS];
    let changes = json!({"model_type": "qwen3_next", "head_dim": 128, "num_experts": 16});
    let model = config(&scratch, changes);
    for name in [
        "kernel_cutlass_gdn_wide_vec_kernel_t1_0",
        "kernel_GatedDeltaNetChunkedKernel_0",
    ] {
        let linear = [
            &[NORM, WIDE, SMALL, (name, 20.0), PRODUCT][..],
            &feed_forward,
        ]
        .concat();
        let full = [&[NORM, WIDE, ATTENTION, PRODUCT][..], &feed_forward].concat();
        let layers = [&linear[..], &linear, &linear, &full];
        let trace = decode(&layers, None).save(&scratch, "t.json");
        // Each token goes through ten routed experts and the shared one.
        let (flops, _) = costs(&trace, &[&model])("experts");
        assert_eq!(flops, 2 * 32 * (10 + 1) * 3 * 512 * 4096, "{name}");
    }
}

#[test]
fn sparse_attention_sees_only_the_keys_that_its_indexer_picks() {
    let scratch = Scratch::new();
    let logits = (
        "void deep_gemm::sm90_fp8_paged_mqa_logits<1u, 64u, 128u>()",
        9.0,
    );
    let layer = &[
        NORM, PRODUCT, NORM, NORM, PRODUCT, PRODUCT, SMALL, logits, PRODUCT, ATTENTION, PRODUCT,
        PRODUCT, NORM, WIDE, ACTIVATION, PRODUCT,
    ][..];
    let trace = decode(&[layer; 4], None).save(&scratch, "t.json");
    let changes =
        json!({"model_type": "deepseek_v32", "first_k_dense_replace": 4, "index_topk": 200});
    let cost = costs(&trace, &[&config(&scratch, changes)]);
    assert_eq!(
        cost("indexer").0,
        2 * 32 * (64 * 128 * 1536 + (128 + 64) * 4096)
    );
    assert_eq!(cost("attention").0, 2 * 32 * 200 * 32 * (576 + 512));
}

#[test]
fn llama_4_alternates_its_experts_and_attends_in_chunks() {
    let scratch = Scratch::new();
    let sparse = &[
        NORM, PRODUCT, ATTENTION, PRODUCT, NORM, SMALL, WIDE, ACTIVATION, PRODUCT, EXPERTS,
    ][..];
    let trace = decode(&[DENSE, sparse, DENSE, sparse], None).save(&scratch, "t.json");
    let model = config(
        &scratch,
        json!({"model_type": "llama4_text", "interleave_moe_layer_step": 2, "num_local_experts": 4,
            "intermediate_size": 2048, "intermediate_size_mlp": 8192, "attention_chunk_size": 300}),
    );
    let cost = costs(&trace, &[&model]);
    assert_eq!(cost("down"), product(32, 4096, 8192));
    assert_eq!(cost("shared down"), product(32, 4096, 2048));
    // The 1,000th token of each request is the 100th of its chunk. The fourth layer sees them all.
    let attention = rows(&["ops", &trace, "--model", &model, "--filter", "heads"]);
    assert_eq!(
        column_sum(&attention, "flops"),
        f64::from(4 * 4096 * 32 * (3 * 100 + 1000))
    );
}

#[test]
fn guessed_tokens_do_not_count_as_produced() {
    let range = "execute_context_0(0)_generation_8(32)";
    let trace = served(&[DENSE; 4], &[(range, 1.0); 3]);
    let summary = answer_for("summary", &trace, &[]);
    assert!(codes(&summary).contains(&"speculative_decoding"));
    let second_step = &answer_for("steps", &trace, &[])["rows"][1];
    assert_eq!(second_step["speculative_tokens"], 32 - 8);
    assert_near(&second_step["tokens_per_s"], 8.0 / 1295e-6);
}

fn half_width() -> Value {
    json!({"hidden_size": 2048, "intermediate_size": 4096, "num_attention_heads": 16,
        "num_key_value_heads": 4})
}

#[test]
fn a_model_of_half_the_width_is_refused_by_the_grids() {
    let scratch = Scratch::new();
    let tiled = (
        "ampere_bf16_s16816gemm_bf16_64x64_ldg8_f2f_stages_64x6_tn",
        30.0,
    );
    let layer = &[
        NORM, tiled, ATTENTION, PRODUCT, NORM, WIDE, ACTIVATION, PRODUCT,
    ][..];
    let mut trace = decode(&[layer; 4], None);
    set_grids(&mut trace, 6144 / 64);
    let right = answer_for("summary", &trace, &["--model", CONFIG]);
    assert!(!codes(&right).contains(&"model_mismatch"));
    let narrow = answer_for(
        "summary",
        &trace,
        &["--model", &config(&scratch, half_width())],
    );
    assert!(codes(&narrow).contains(&"model_mismatch"));
    assert_eq!(narrow["coverage"]["modeled_us"], 0.0);
}

#[test]
fn without_grids_a_model_of_half_the_width_gives_only_lower_bounds() {
    let scratch = Scratch::new();
    let trace = decode(&[DENSE; 4], None);
    for (model, is_doubted) in [
        (CONFIG.to_owned(), false),
        (config(&scratch, half_width()), true),
    ] {
        let steps = answer_for("steps", &trace, &["--model", &model]);
        assert_eq!(codes(&steps).contains(&"model_doubted"), is_doubted);
        assert_eq!(steps["rows"][0]["is_lower_bound"], is_doubted);
    }
}
