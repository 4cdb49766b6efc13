//! How a checkpoint stores its weights, read from its `quantization_config`.
//!
//! For example, AWQ with 4 bits and groups of 128 stores half a byte for each weight, and a scale
//! of two bytes for each group: one byte of scales for 64 weights.

use crate::trace::Dtype;
use serde_json::Value;

/// A format of quantised weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weights {
    pub bits: u64,
    /// How many weights share one byte of scales; `None` where the scales are next to nothing.
    pub per_scale_byte: Option<u64>,
    /// The type in which the matmul runs, if the activations are quantised too.
    pub arithmetic: Option<Dtype>,
}

/// The format of each part of a model, or `None` for a part that is not quantised. Routers and the
/// head never are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Storage {
    pub attention: Option<Weights>,
    pub feed_forward: Option<Weights>,
    pub shared_experts: Option<Weights>,
    pub has_fp8_cache: bool,
}

const FP8: Weights = Weights {
    bits: 8,
    per_scale_byte: None,
    arithmetic: Some(Dtype::Fp8),
};
const MXFP4: Weights = Weights {
    bits: 4,
    per_scale_byte: Some(32),
    arithmetic: None,
};
const NVFP4: Weights = Weights {
    bits: 4,
    per_scale_byte: Some(16),
    arithmetic: Some(Dtype::Fp4x2),
};

impl Storage {
    /// From a `quantization_config`.
    pub(super) fn of(config: &Value) -> Result<Self, String> {
        if config.is_null() {
            return Ok(Self::default());
        }
        let method = config["quant_method"].as_str().unwrap_or_default();
        let weights = weights(method, config).ok_or_else(|| {
            format!("the quantisation '{method}' is not covered; record with shapes instead")
        })?;
        let attention = if is_excluded(config, ATTENTION_MODULES) {
            None
        } else {
            Some(weights)
        };
        let shared_experts = if is_excluded(config, SHARED_EXPERT_MODULES) {
            None
        } else {
            Some(weights)
        };
        Ok(Self {
            attention,
            feed_forward: Some(weights),
            shared_experts,
            has_fp8_cache: config["kv_cache_scheme"]["num_bits"] == 8
                || config["kv_cache_quant_algo"] == "FP8",
        })
    }
}

/// How the names of these modules end, in a list of modules that are not quantised.
const ATTENTION_MODULES: &[&str] = &["self_attn", "self_attn.o_proj"];
const SHARED_EXPERT_MODULES: &[&str] = &[
    "shared_experts",
    "shared_expert",
    "shared_experts.down_proj",
];

/// Whether the configuration leaves a module unquantised whose name has one of these endings.
fn is_excluded(config: &Value, endings: &[&str]) -> bool {
    // Each method has its own name for the list.
    let lists = [
        "modules_to_not_convert",
        "ignore",
        "ignored_layers",
        "exclude_modules",
        "exclude",
    ];
    lists
        .iter()
        .filter_map(|&list| config[list].as_array())
        .flatten()
        .filter_map(Value::as_str)
        // An entry may be a glob or a regular expression.
        .map(|module| module.trim_end_matches(['*', '.', '$']))
        .any(|module| endings.iter().any(|ending| module.ends_with(ending)))
}

/// The format of the quantised weights, or `None` for a method that is not covered.
fn weights(method: &str, config: &Value) -> Option<Weights> {
    match (method, config["quant_algo"].as_str()) {
        ("fp8" | "fbgemm_fp8", _) | (_, Some("FP8")) => Some(FP8),
        (_, Some("NVFP4")) => Some(NVFP4),
        ("mxfp4", _) => Some(MXFP4),
        ("awq" | "gptq" | "auto-round", _) => {
            integer_weights(&config["bits"], &config["group_size"])
        }
        ("compressed-tensors", _) => compressed_tensors_weights(config),
        _ => None,
    }
}

/// Integers of up to 8 bits, in groups that each have a scale of two bytes.
fn integer_weights(bits: &Value, group_size: &Value) -> Option<Weights> {
    Some(Weights {
        bits: bits.as_u64().filter(|bits| (1..=8).contains(bits))?,
        per_scale_byte: group_size
            .as_u64()
            .map(|size| size / 2)
            .filter(|&size| size > 0),
        arithmetic: None,
    })
}

/// The first group of a compressed-tensors configuration stands for all of them.
fn compressed_tensors_weights(config: &Value) -> Option<Weights> {
    let group = config["config_groups"].as_object()?.values().next()?;
    let stored = &group["weights"];
    let is_float = stored["type"] == "float";
    let mut weights = match stored["num_bits"].as_u64()? {
        8 if is_float => FP8,
        4 if is_float => Weights {
            per_scale_byte: stored["group_size"].as_u64().filter(|&size| size > 0),
            ..NVFP4
        },
        8 => Weights {
            arithmetic: Some(Dtype::I8),
            ..FP8
        },
        _ => integer_weights(&stored["num_bits"], &stored["group_size"])?,
    };
    // With unquantised activations, the matmul runs in the model's own dtype.
    if !group["input_activations"].is_object() {
        weights.arithmetic = None;
    }
    Some(weights)
}
