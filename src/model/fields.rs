//! The fields of a Hugging Face configuration that we read.
//!
//! A configuration may also hold local paths and access tokens, and traces get passed around. So
//! only these fields are stored in a trace, or copied from one. Code that reads another field must
//! list it here.

use serde_json::{Map, Value};

const MODEL_FIELDS: &[&str] = &[
    "attention_chunk_size",
    "decoder_sparse_step",
    "dtype",
    "experts_per_token",
    "first_k_dense_replace",
    "full_attention_interval",
    "head_dim",
    "hidden_size",
    "index_head_dim",
    "index_n_heads",
    "index_topk",
    "indexer_types",
    "interleave_moe_layer_step",
    "intermediate_size",
    "intermediate_size_mlp",
    "kv_lora_rank",
    "layer_types",
    "linear_key_head_dim",
    "linear_num_key_heads",
    "linear_num_value_heads",
    "linear_value_head_dim",
    "max_window_layers",
    "mlp_layer_types",
    "mlp_only_layers",
    "model_type",
    "moe_intermediate_size",
    "moe_layer_freq",
    "moe_layers",
    "n_routed_experts",
    "n_shared_experts",
    "no_rope_layers",
    "num_attention_heads",
    "num_experts",
    "num_experts_per_tok",
    "num_hidden_layers",
    "num_key_value_heads",
    "num_local_experts",
    "q_lora_rank",
    "qk_nope_head_dim",
    "qk_rope_head_dim",
    "quantization_config",
    "shared_expert_intermediate_size",
    "sliding_window",
    "sliding_window_pattern",
    "text_config",
    "torch_dtype",
    "use_sliding_window",
    "v_head_dim",
    "vocab_size",
];

/// The fields of `quantization_config`, and of the objects inside it.
const QUANTISATION_FIELDS: &[&str] = &[
    "bits",
    "config_groups",
    "dtype",
    "dynamic",
    "exclude",
    "exclude_modules",
    "extra_config",
    "global_quant_config",
    "group_size",
    "ignore",
    "ignored_layers",
    "input_activations",
    "input_tensors",
    "kv_cache_quant_algo",
    "kv_cache_scheme",
    "layer_quant_config",
    "modules_to_not_convert",
    "num_bits",
    "quant_algo",
    "quant_method",
    "quantization",
    "quantized_layers",
    "targets",
    "type",
    "weight",
    "weights",
];

/// The configuration without the fields that we do not read.
pub fn used_fields(config: &Value) -> Value {
    if config.is_object() {
        keep_listed(config, MODEL_FIELDS)
    } else {
        Value::Null
    }
}

/// A copy of `value` with only the listed fields, at every depth.
fn keep_listed(value: &Value, listed: &[&str]) -> Value {
    let fields = match value {
        Value::Object(fields) => fields,
        Value::Array(items) => return items.iter().map(|item| keep_listed(item, listed)).collect(),
        _ => return value.clone(),
    };
    let mut kept = Map::new();
    for (name, field) in fields {
        if !listed.contains(&name.as_str()) {
            continue;
        }
        let field = match name.as_str() {
            "quantization_config" => keep_listed(field, QUANTISATION_FIELDS),
            "config_groups" | "dynamic" | "extra_config" | "layer_quant_config"
            | "quantized_layers" => keep_in_each_group(field),
            _ => keep_listed(field, listed),
        };
        kept.insert(name.clone(), field);
    }
    Value::Object(kept)
}

/// For an object whose keys are not fields, but the names of groups or modules, such as `group_0`.
fn keep_in_each_group(groups: &Value) -> Value {
    let Value::Object(groups) = groups else {
        return Value::Null;
    };
    groups
        .iter()
        .map(|(name, group)| (name.clone(), keep_listed(group, QUANTISATION_FIELDS)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn other_fields_are_dropped_at_every_depth() {
        let config = json!({
            "_name_or_path": "/home/someone/model",
            "text_config": {"hidden_size": 8, "hub_token": "secret"},
            "vision_config": {"hidden_size": 4},
            "quantization_config": {
                "bits": 4,
                "dataset": "/data/private",
                "config_groups": {"group_0": {"weights": {"num_bits": 4, "observer": "minmax"}}},
            },
        });
        let expected = json!({
            "text_config": {"hidden_size": 8},
            "quantization_config": {"bits": 4, "config_groups": {"group_0": {"weights": {"num_bits": 4}}}},
        });
        assert_eq!(used_fields(&config), expected);
    }

    /// A field is read as `["name"]`, or from a list such as `&["name", "other"]`.
    #[test]
    fn every_field_that_is_read_is_listed() {
        let readers = [
            include_str!("config.rs"),
            include_str!("decoder.rs"),
            include_str!("quantisation/methods.rs"),
        ];
        let lists = regex_lite::Regex::new(r#"\[("\w+"(, )?)+\]"#).unwrap();
        let mut checked = 0;
        for list in readers.iter().flat_map(|source| lists.find_iter(source)) {
            for name in list.as_str().split('"').skip(1).step_by(2) {
                // The name is read only from a file of the user's, since it is often a path.
                if name == "_name_or_path" {
                    continue;
                }
                assert!(
                    MODEL_FIELDS.contains(&name) || QUANTISATION_FIELDS.contains(&name),
                    "{name} is not listed"
                );
                checked += 1;
            }
        }
        assert!(checked > MODEL_FIELDS.len());
    }
}
