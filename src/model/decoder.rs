//! Reads a decoder's sizes and its pattern of layers from the fields of its configuration.
//!
//! Families spell one size in several ways, so a size is looked up under a list of keys. A key that
//! is left out takes its family's default, as it does in transformers. A size without a default is
//! an error that names the key to add.

use super::families::Family;
use super::{Attention, Experts, Indexer, Latent, Layer, LinearAttention, Problem};
use crate::names::Reach;
use serde_json::Value;
use std::collections::HashSet;

/// A configuration with more layers, or with a size above [`MAX_SIZE`], is refused.
const MAX_LAYERS: u64 = 4096;
const MAX_SIZE: u64 = 1 << 24;

/// Transformers leaves defaults out only of a nested configuration. A flat one that lacks any of
/// these keys was cut or written by hand, and its family's default would be another model's size.
const KEYS_OF_EVERY_FLAT_CONFIG: &[&str] = &[
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_hidden_layers",
    "vocab_size",
];

/// The part of a configuration that describes the decoder.
pub(super) struct Decoder<'a> {
    pub fields: &'a Value,
    pub model_type: &'a str,
    pub family: &'static Family,
    is_nested: bool,
}

impl<'a> Decoder<'a> {
    pub fn within(root: &'a Value) -> Problem<Self> {
        // A model that also takes pictures may keep its decoder apart.
        let is_nested = root["text_config"].is_object();
        let fields = if is_nested {
            &root["text_config"]
        } else {
            root
        };
        let model_type = fields["model_type"]
            .as_str()
            .or(root["model_type"].as_str())
            .ok_or("it has no model_type; give the model's Hugging Face config.json")?;
        Ok(Self {
            fields,
            model_type,
            family: Family::of(model_type)?,
            is_nested,
        })
    }

    /// The first of `keys` that is set, with its value. A stated `null` switches the default off.
    fn lookup(&self, keys: &[&'static str]) -> Option<(&'static str, &Value)> {
        let is_stated = keys.iter().any(|&key| self.fields.get(key).is_some());
        let must_be_stated = !self.is_nested && KEYS_OF_EVERY_FLAT_CONFIG.contains(&keys[0]);
        let source = if is_stated || must_be_stated {
            self.fields
        } else {
            &self.family.defaults
        };
        keys.iter()
            .map(|&key| (key, &source[key]))
            .find(|(_, value)| !value.is_null())
    }

    /// The size under the first of `keys` that is set. A 0 is as good as none.
    pub fn optional(&self, keys: &[&'static str]) -> Problem<Option<u64>> {
        let Some((key, value)) = self.lookup(keys) else {
            return Ok(None);
        };
        match value.as_u64() {
            Some(0) => Ok(None),
            Some(size @ ..=MAX_SIZE) => Ok(Some(size)),
            _ => Err(format!("{key} is not a whole number from 0 to {MAX_SIZE}")),
        }
    }

    /// The size under the first of `keys` that is set, which must exist.
    pub fn size(&self, keys: &[&'static str]) -> Problem<u64> {
        self.optional(keys)?
            .ok_or_else(|| format!("it lacks {}; add that, with the model's value", keys[0]))
    }

    /// The width of the feed-forward block in the layers without experts.
    pub fn dense_inner_size(&self) -> Problem<u64> {
        // Llama 4 uses the usual key for its experts.
        match self.optional(&["intermediate_size_mlp"])? {
            Some(size) => Ok(size),
            None => self.size(&["intermediate_size"]),
        }
    }

    pub fn attention(&self, hidden: u64, heads: u64) -> Problem<Attention> {
        if let Some(key_rank) = self.optional(&["kv_lora_rank"])? {
            return Ok(Attention::Latent(Latent {
                query_rank: self.optional(&["q_lora_rank"])?,
                key_rank,
                plain: self.size(&["qk_nope_head_dim"])?,
                rotary: self.size(&["qk_rope_head_dim"])?,
                value: self.size(&["v_head_dim"])?,
                indexer: self.indexer()?,
            }));
        }
        let size = match self.optional(&["head_dim"])? {
            Some(size) => size,
            None if hidden >= heads => hidden / heads,
            None => return Err("it has more heads than its hidden_size; add head_dim".to_owned()),
        };
        Ok(Attention::Grouped {
            key_heads: self.optional(&["num_key_value_heads"])?.unwrap_or(heads),
            size,
            has_output_gate: self.family.has_output_gate,
        })
    }

    fn indexer(&self) -> Problem<Option<Indexer>> {
        if self.optional(&["index_topk"])?.is_none() {
            return Ok(None);
        }
        let mut indexer_types = self.fields["indexer_types"]
            .as_array()
            .into_iter()
            .flatten();
        if indexer_types.any(|kind| kind != "full") {
            return Err(
                "layers that share an indexer are not covered; record with shapes instead"
                    .to_owned(),
            );
        }
        Ok(Some(Indexer {
            heads: self.size(&["index_n_heads"])?,
            size: self.size(&["index_head_dim"])?,
        }))
    }

    pub fn linear_attention(&self) -> Problem<LinearAttention> {
        let key_heads = self.size(&["linear_num_key_heads"])?;
        let value_heads = self.size(&["linear_num_value_heads"])?;
        Ok(LinearAttention {
            key_width: key_heads * self.size(&["linear_key_head_dim"])?,
            value_width: value_heads * self.size(&["linear_value_head_dim"])?,
            value_heads,
        })
    }

    pub fn experts(&self) -> Problem<Option<Experts>> {
        let Some(count) =
            self.optional(&["num_local_experts", "num_experts", "n_routed_experts"])?
        else {
            return Ok(None);
        };
        let per_token = self.size(&["num_experts_per_tok", "experts_per_token"])?;
        if per_token > count {
            return Err(format!(
                "num_experts_per_tok is {per_token}, but there are only {count} experts"
            ));
        }
        let inner = match self.optional(&["moe_intermediate_size"])? {
            Some(size) => size,
            None => self.size(&["intermediate_size"])?,
        };
        let shared_inner = match self.optional(&["n_shared_experts"])? {
            Some(shared_experts) => shared_experts * inner,
            None => self
                .optional(&["shared_expert_intermediate_size"])?
                .unwrap_or(0),
        };
        Ok(Some(Experts {
            count,
            per_token,
            inner,
            shared_inner,
            has_shared_gate: self.family.has_shared_gate,
        }))
    }

    pub fn layers(&self, model_has_experts: bool) -> Problem<Vec<Layer>> {
        let count = self.size(&["num_hidden_layers"])?;
        if count > MAX_LAYERS {
            return Err(format!(
                "num_hidden_layers is over {MAX_LAYERS}, the most that is read"
            ));
        }
        let dense_layers = numbers_in(&self.fields["mlp_only_layers"]).unwrap_or_default();
        let expert_layers = numbers_in(&self.fields["moe_layers"]);
        let mut layers = Vec::new();
        for index in 0..count {
            let is_sparse = match &expert_layers {
                Some(listed) => listed.contains(&index),
                None => !dense_layers.contains(&index) && self.is_sparse(index)?,
            };
            let layer_type = self.layer_type(index)?;
            layers.push(Layer {
                is_linear: layer_type == "linear_attention",
                reach: self.reach(layer_type)?,
                has_experts: model_has_experts && is_sparse,
            });
        }
        Ok(layers)
    }

    /// Whether the model's pattern of layers gives this layer experts.
    fn is_sparse(&self, layer: u64) -> Problem<bool> {
        if let Some(listed_type) = self.fields["mlp_layer_types"][layer as usize].as_str() {
            return Ok(listed_type == "sparse");
        }
        let first_sparse_layer = self.optional(&["first_k_dense_replace"])?.unwrap_or(0);
        if layer < first_sparse_layer {
            return Ok(false);
        }
        let frequency = self.optional(&["moe_layer_freq"])?.unwrap_or(1);
        if !layer.is_multiple_of(frequency) {
            return Ok(false);
        }
        // These keys count the layers from 1.
        let step = self.optional(&["decoder_sparse_step", "interleave_moe_layer_step"])?;
        Ok((layer + 1).is_multiple_of(step.unwrap_or(1)))
    }

    /// A layer's entry in `layer_types`. Without that list, it follows the family's pattern.
    fn layer_type(&self, layer: u64) -> Problem<&str> {
        if let Some(listed_type) = self.fields["layer_types"][layer as usize].as_str() {
            return Ok(listed_type);
        }
        if let Some(other_type) = &self.family.other_layers {
            let is_full = self.is_full_by_pattern(layer)?;
            return Ok(if is_full {
                "full_attention"
            } else {
                other_type
            });
        }
        let switch = self.lookup(&["use_sliding_window"]);
        let is_switched_off = switch.is_some_and(|(_, is_on)| is_on == false);
        let first_with_window = self.optional(&["max_window_layers"])?.unwrap_or(0);
        if is_switched_off || layer < first_with_window {
            return Ok("full_attention");
        }
        Ok("sliding_attention")
    }

    fn is_full_by_pattern(&self, layer: u64) -> Problem<bool> {
        // Llama 4's layers without a rotary embedding have full attention. Its list marks them
        // with a 0.
        if let Some(has_rotary) = self.fields["no_rope_layers"][layer as usize].as_u64() {
            return Ok(has_rotary == 0);
        }
        let interval = self.size(&["full_attention_interval", "sliding_window_pattern"])?;
        Ok((layer + 1).is_multiple_of(interval))
    }

    /// Which keys a query sees in a layer of this type.
    fn reach(&self, layer_type: &str) -> Problem<Reach> {
        let limited_reach = match layer_type {
            "full_attention" | "indexed_attention" | "linear_attention" => None,
            "sliding_attention" => self.optional(&["sliding_window"])?.map(Reach::Window),
            "chunked_attention" => self.optional(&["attention_chunk_size"])?.map(Reach::Chunk),
            other => {
                return Err(format!(
                    "layers of {other} are not covered; record with shapes instead"
                ));
            }
        };
        let picked = self.optional(&["index_topk"])?.map(Reach::Picked);
        Ok(limited_reach.or(picked).unwrap_or(Reach::All))
    }
}

/// The whole numbers in a list, or `None` for anything but a list.
fn numbers_in(list: &Value) -> Option<HashSet<u64>> {
    Some(list.as_array()?.iter().filter_map(Value::as_u64).collect())
}
