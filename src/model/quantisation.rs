//! How a checkpoint stores its weights.

use crate::trace::Dtype;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weights {
    pub bits: u64,
    /// How many share one byte of scales; `None` where the scales are next to nothing.
    pub per_scale_byte: Option<u64>,
    /// What they are multiplied in, if the activations are quantised too.
    pub arithmetic: Option<Dtype>,
}

/// `None` for weights that are not quantised, as routers and the head never are.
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
        let lists = [
            "modules_to_not_convert",
            "ignore",
            "ignored_layers",
            "exclude_modules",
            "exclude",
        ];
        let left_out = lists
            .iter()
            .filter_map(|&list| config[list].as_array())
            .flatten()
            .filter_map(Value::as_str);
        let unless = |endings: &[&str]| {
            let names_it = |module: &str| {
                endings
                    .iter()
                    .any(|end| module.trim_end_matches(['*', '.', '$']).ends_with(end))
            };
            Some(weights).filter(|_| !left_out.clone().any(names_it))
        };
        Ok(Self {
            attention: unless(&["self_attn", "self_attn.o_proj"]),
            feed_forward: Some(weights),
            shared_experts: unless(&[
                "shared_experts",
                "shared_expert",
                "shared_experts.down_proj",
            ]),
            has_fp8_cache: config["kv_cache_scheme"]["num_bits"] == 8
                || config["kv_cache_quant_algo"] == "FP8",
        })
    }
}

fn weights(method: &str, config: &Value) -> Option<Weights> {
    // Each group has a scale of two bytes.
    let integers = |bits: &Value, group: &Value| {
        let per_scale_byte = group.as_u64().map(|size| size / 2).filter(|&size| size > 0);
        Some(Weights {
            bits: bits.as_u64().filter(|bits| (1..=8).contains(bits))?,
            per_scale_byte,
            arithmetic: None,
        })
    };
    match (method, config["quant_algo"].as_str()) {
        ("fp8" | "fbgemm_fp8", _) | (_, Some("FP8")) => Some(FP8),
        (_, Some("NVFP4")) => Some(NVFP4),
        ("mxfp4", _) => Some(MXFP4),
        ("awq" | "gptq" | "auto-round", _) => integers(&config["bits"], &config["group_size"]),
        ("compressed-tensors", _) => {
            let group = config["config_groups"].as_object()?.values().next()?;
            let stored = &group["weights"];
            let is_float = group["weights"]["type"] == "float";
            let weights = match stored["num_bits"].as_u64()? {
                8 if is_float => FP8,
                4 if is_float => Weights {
                    per_scale_byte: stored["group_size"].as_u64().filter(|&size| size > 0),
                    ..NVFP4
                },
                8 => Weights {
                    arithmetic: Some(Dtype::I8),
                    ..FP8
                },
                _ => integers(&stored["num_bits"], &stored["group_size"])?,
            };
            Some(Weights {
                arithmetic: weights
                    .arithmetic
                    .filter(|_| group["input_activations"].is_object()),
                ..weights
            })
        }
        _ => None,
    }
}
