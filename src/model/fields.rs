//! The fields of a Hugging Face configuration that we read.
//!
//! A configuration may also hold local paths and access tokens, and traces get passed around. So
//! only these fields are stored in a trace, or copied from one. Code that reads another field must
//! list it here.

use serde_json::{Map, Value};

const MODEL_FIELDS: &[&str] = &[
    "decoder_sparse_step",
    "dtype",
    "experts_per_token",
    "first_k_dense_replace",
    "head_dim",
    "hidden_size",
    "intermediate_size",
    "kv_lora_rank",
    "layer_types",
    "max_window_layers",
    "mlp_only_layers",
    "model_type",
    "moe_intermediate_size",
    "moe_layer_freq",
    "n_routed_experts",
    "n_shared_experts",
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
    "exclude",
    "exclude_modules",
    "group_size",
    "ignore",
    "ignored_layers",
    "input_activations",
    "kv_cache_quant_algo",
    "kv_cache_scheme",
    "modules_to_not_convert",
    "num_bits",
    "quant_algo",
    "quant_method",
    "type",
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
            "config_groups" => keep_in_each_group(field),
            _ => keep_listed(field, listed),
        };
        kept.insert(name.clone(), field);
    }
    Value::Object(kept)
}

/// The groups of compressed-tensors have names of the user's choosing, such as `group_0`.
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
        let readers = [include_str!("config.rs"), include_str!("quantisation.rs")];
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
