//! How a checkpoint stores its weights, read from its `quantization_config`.
//!
//! A checkpoint may mix formats, and leave single modules unquantised. So each method's
//! configuration is turned into rules that give a format to the modules of certain names, and each
//! projection of each layer is looked up in those rules:
//!
//! ```text
//! rule                          model.layers.0.self_attn.q_proj   model.layers.1.mlp.up_proj
//! ignore model.layers.0.*       not quantised
//! re:.*mlp.* has 4 bits                                           4 bits
//! everything else has FP8
//! ```
//!
//! [`methods`] reads the configurations, and [`rules`] matches the names.

mod methods;
mod rules;

use super::Problem;
use super::families::Family;
use crate::trace::Dtype;
use serde_json::Value;

/// What comes before `layers` in a module's name. It differs between checkpoints of models that
/// also take pictures.
const DECODER_PREFIXES: [&str; 3] = ["model", "model.language_model", "language_model.model"];

/// A format of quantised weights.
///
/// For example, AWQ with 4 bits and groups of 128 stores half a byte for each weight, and a scale
/// of two bytes for each group: one byte of scales for 64 weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Weights {
    pub bits: u64,
    /// How many weights share one byte of scales; `None` where the scales are next to nothing.
    pub per_scale_byte: Option<u64>,
    /// The type in which the matmul runs, if the activations are quantised too.
    pub arithmetic: Option<Dtype>,
}

/// A matrix of a layer that can be quantised. Routers and the head are taken not to be.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Projection {
    Query,
    Key,
    Value,
    Output,
    QueryDown,
    QueryUp,
    KvDown,
    KvUp,
    Indexer,
    LinearInputs,
    LinearOutput,
    Gate,
    Up,
    Down,
    ExpertsUp,
    ExpertsDown,
    SharedUp,
    SharedDown,
}

/// The names that checkpoints have for each projection within its layer. `mlp` stands for the
/// family's own name of the feed-forward block too. The first expert stands for all of them.
const MODULES: [(Projection, &[&str]); 18] = [
    (
        Projection::Query,
        &["self_attn.q_proj", "self_attn.qkv_proj"],
    ),
    (Projection::Key, &["self_attn.k_proj", "self_attn.qkv_proj"]),
    (
        Projection::Value,
        &["self_attn.v_proj", "self_attn.qkv_proj"],
    ),
    (Projection::Output, &["self_attn.o_proj"]),
    (Projection::QueryDown, &["self_attn.q_a_proj"]),
    (Projection::QueryUp, &["self_attn.q_b_proj"]),
    (Projection::KvDown, &["self_attn.kv_a_proj_with_mqa"]),
    (Projection::KvUp, &["self_attn.kv_b_proj"]),
    (Projection::Indexer, &["self_attn.indexer.wq_b"]),
    (
        Projection::LinearInputs,
        &["linear_attn.in_proj_qkvz", "linear_attn.in_proj_qkv"],
    ),
    (Projection::LinearOutput, &["linear_attn.out_proj"]),
    (Projection::Gate, &["mlp.gate_proj", "mlp.gate_up_proj"]),
    (
        Projection::Up,
        &["mlp.up_proj", "mlp.gate_up_proj", "mlp.c_fc"],
    ),
    (Projection::Down, &["mlp.down_proj", "mlp.c_proj"]),
    (
        Projection::ExpertsUp,
        &[
            "mlp.experts.0.up_proj",
            "mlp.experts.0.w3",
            "mlp.experts.gate_up_proj",
        ],
    ),
    (
        Projection::ExpertsDown,
        &[
            "mlp.experts.0.down_proj",
            "mlp.experts.0.w2",
            "mlp.experts.down_proj",
        ],
    ),
    (
        Projection::SharedUp,
        &["mlp.shared_experts.up_proj", "mlp.shared_expert.up_proj"],
    ),
    (
        Projection::SharedDown,
        &[
            "mlp.shared_experts.down_proj",
            "mlp.shared_expert.down_proj",
        ],
    ),
];

/// The format of each projection of one layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LayerFormats([Option<Weights>; MODULES.len()]);

impl LayerFormats {
    /// The format of a projection, or `None` if it is not quantised.
    pub fn of(&self, projection: Projection) -> Option<Weights> {
        self.0[projection as usize]
    }
}

/// How a model's weights and its KV cache are stored.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    pub layers: Vec<LayerFormats>,
    pub has_fp8_cache: bool,
}

impl Storage {
    /// From a `quantization_config`, which is `null` for a model that is not quantised.
    pub(super) fn of(config: &Value, family: &Family, layer_count: usize) -> Problem<Self> {
        let mut storage = Self {
            layers: vec![LayerFormats::default(); layer_count],
            has_fp8_cache: false,
        };
        if config.is_null() {
            return Ok(storage);
        }
        // ModelOpt may wrap its settings in another object.
        let settings = if config["quantization"].is_object() {
            &config["quantization"]
        } else {
            config
        };
        let method = config["quant_method"].as_str().unwrap_or_default();
        let rules = methods::rules_of(method, settings, layer_count)?;
        for (layer, formats) in storage.layers.iter_mut().enumerate() {
            for (projection, modules) in MODULES {
                let names = full_names(family, layer, modules);
                formats.0[projection as usize] = rules.format_of(&names);
            }
        }
        storage.has_fp8_cache = methods::has_fp8_cache(settings);
        Ok(storage)
    }
}

/// Every name that a checkpoint may have for one projection of one layer.
fn full_names(family: &Family, layer: usize, modules: &[&str]) -> Vec<String> {
    let mut names = Vec::new();
    for prefix in DECODER_PREFIXES {
        for module in modules {
            names.push(format!("{prefix}.layers.{layer}.{module}"));
            if let Some(block) = &family.feed_forward_module
                && let Some(within_block) = module.strip_prefix("mlp.")
            {
                names.push(format!("{prefix}.layers.{layer}.{block}.{within_block}"));
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::Projection::*;
    use super::*;
    use serde_json::json;

    /// The bits of a weight in one projection of one of 12 layers.
    fn bits(config: serde_json::Value) -> impl Fn(usize, Projection) -> u64 {
        let storage = Storage::of(&config, Family::of("mixtral").unwrap(), 12).unwrap();
        move |layer, projection| storage.layers[layer].of(projection).map_or(16, |w| w.bits)
    }

    #[test]
    fn an_exclusion_names_only_its_own_modules() {
        let bits = bits(
            json!({"quant_method": "awq", "bits": 4, "modules_to_not_convert": [
                "model.layers.1.", "mlp.gate", "*.layers.2.self_attn*", "re:.*\\.3\\..*down_proj$",
                "vision_tower.encoder.layers.4.self_attn.q_proj", "layers.5.block_sparse_moe",
            ]}),
        );
        assert_eq!([bits(1, Query), bits(1, Down), bits(11, Down)], [16, 16, 4]);
        assert_eq!([bits(0, Gate), bits(4, Query)], [4, 4]);
        assert_eq!([bits(2, Output), bits(2, Up)], [16, 4]);
        assert_eq!([bits(3, Down), bits(3, Up)], [16, 4]);
        assert_eq!([bits(5, ExpertsUp), bits(5, Query)], [16, 4]);
    }

    #[test]
    fn a_target_by_name_wins_over_one_by_class() {
        let group = |target, bits| json!({"targets": [target], "weights": {"num_bits": bits}});
        let bits_by_class = bits(json!({"quant_method": "compressed-tensors",
            "config_groups": {"a": group("Linear", 8), "b": group("re:.*experts.*", 4)}}));
        assert_eq!(
            [bits_by_class(0, Query), bits_by_class(0, ExpertsDown)],
            [8, 4]
        );
        let only_experts = bits(json!({"quant_method": "compressed-tensors",
            "config_groups": {"b": group("re:.*experts.*", 4)}}));
        assert_eq!(only_experts(0, Query), 16);
    }

    #[test]
    fn each_method_has_its_own_way_to_mix_formats() {
        let fp8 = json!({"weight": {"dtype": "fp8_e4m3"}});
        for config in [
            json!({"quant_method": "gptq", "bits": 4,
                "dynamic": {"+:.*self_attn.*": {"bits": 8}, "-:.*down_proj": {}}}),
            json!({"quant_method": "auto-round", "bits": 4, "extra_config": {
                "model.layers.0.self_attn.q_proj": {"bits": 8}, ".*down_proj": {"bits": 16}}}),
            json!({"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": {
                "model.layers.0.self_attn.q_proj": {"quant_algo": "FP8"},
                "model.layers.0.mlp.up_proj": {"quant_algo": "nvfp4"}}}}),
            json!({"quant_method": "quark", "exclude": ["*down_proj"],
                "global_quant_config": {"weight": {"dtype": "fp4", "group_size": 32}},
                "layer_quant_config": {"*self_attn*": fp8}}),
        ] {
            let bits = bits(config.clone());
            assert_eq!(
                [bits(0, Query), bits(0, Up), bits(0, Down)],
                [8, 4, 16],
                "{config}"
            );
        }
    }

    #[test]
    fn what_cannot_be_read_is_refused() {
        let many_globs: Vec<String> = (0..20_000).map(|number| format!("*{number}")).collect();
        for (config, reason) in [
            (json!({"quant_method": "bitnet"}), "'bitnet' is not covered"),
            (json!({"quant_algo": "W3A3"}), "'W3A3' is not covered"),
            (
                json!({"quant_method": "fp8", "ignore": ["re:(?!mlp)"]}),
                "(?!mlp)",
            ),
            (
                json!({"quant_method": "fp8", "ignore": many_globs}),
                "too many",
            ),
        ] {
            let error = Storage::of(&config, &Family::default(), 12).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
