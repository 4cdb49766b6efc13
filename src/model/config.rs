//! Reads a model's sizes from its Hugging Face `config.json`.
//!
//! Architectures spell one size in several ways, so a size is looked up under a list of keys. A
//! missing size is an error that names the key to add, unless its default is known here.

use super::{Attention, Experts, Latent, Layer, Model, Storage};
use crate::error::{Error, Result};
use crate::limits::has_more_values;
use crate::settings_file::SettingsFile;
use crate::trace::Dtype;
use crate::units::grouped;
use serde_json::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The covered architectures. Each has one attention and one feed-forward part to a layer, and no
/// other matmuls.
const MODEL_TYPES: &str = "llama mistral ministral ministral3 mixtral qwen2 qwen2_moe qwen2_vl_text qwen2_5_vl_text \
    qwen3 qwen3_moe qwen3_vl_text qwen3_vl_moe_text gpt_oss deepseek_v2 deepseek_v3 kimi_k2 glm4 glm4_moe gemma gemma2 \
    gemma3_text phi3 granite olmo2 olmo3 olmoe smollm3 starcoder2 seed_oss";
/// The largest configurations list each expert of each layer that is not quantised: 100,000 names
/// in 5 MB.
const MAX_CONFIG_BYTES: u64 = 16_000_000;
const MAX_CONFIG_VALUES: usize = 1_000_000;
/// A configuration with more layers, or with a size above [`MAX_SIZE`], is refused.
const MAX_LAYERS: u64 = 4096;
const MAX_SIZE: u64 = 1 << 24;

/// A result whose error says what is wrong, and does not yet name the file.
type Problem<T> = std::result::Result<T, String>;

impl Model {
    /// A folder stands for its `config.json`.
    pub fn file_at(path: &Path) -> PathBuf {
        if path.is_dir() {
            path.join("config.json")
        } else {
            path.to_owned()
        }
    }

    /// Reads a configuration file, or the one in a model's folder.
    pub fn open(path: &Path) -> Result<Self> {
        let path = Self::file_at(path);
        let problem = |text: String| Error::input(path.display(), text);
        let file = SettingsFile::open(&path, MAX_CONFIG_BYTES)?;
        if has_more_values(file.text().as_bytes(), MAX_CONFIG_VALUES) {
            let limit = grouped(MAX_CONFIG_VALUES as f64);
            return Err(problem(format!(
                "it has over {limit} values; give the model's Hugging Face config.json"
            )));
        }
        let root: Value = serde_json::from_str(file.text()).map_err(|error| {
            problem(format!(
                "{error}; give the model's Hugging Face config.json"
            ))
        })?;
        Self::described_by(&root, &path.display().to_string(), name_of(&root, &path))
            .map_err(problem)
    }

    /// From the configuration inside a trace, which does not keep the model's name.
    pub fn recorded(root: &Value, trace: &str) -> Problem<Self> {
        Self::described_by(root, trace, None)
    }

    /// The model that the JSON at `root` describes. Without a name, it is called by its
    /// architecture.
    fn described_by(root: &Value, path: &str, name: Option<String>) -> Problem<Self> {
        // A model that also takes pictures keeps its decoder apart.
        let decoder = &root["text_config"];
        let config = Config(if decoder.is_object() { decoder } else { root });
        let kind = config.model_type()?;
        let hidden = config.size(&["hidden_size"])?;
        let heads = config.size(&["num_attention_heads"])?;
        let dtype = [config.0, root]
            .into_iter()
            .flat_map(|fields| [&fields["dtype"], &fields["torch_dtype"]])
            .find_map(Value::as_str);
        let experts = config.experts(kind)?;
        let count = config.size(&["num_hidden_layers"])?;
        if count > MAX_LAYERS {
            return Err(format!(
                "num_hidden_layers is over {MAX_LAYERS}, the most that is read"
            ));
        }
        let dense_layers = config.dense_layers();
        let mut layers = Vec::new();
        for index in 0..count {
            layers.push(Layer {
                window: config.window(kind, index)?,
                has_experts: experts.is_some()
                    && !dense_layers.contains(&index)
                    && config.is_sparse(index)?,
            });
        }
        Ok(Self {
            name: name.unwrap_or_else(|| kind.to_owned()),
            path: path.to_owned(),
            layers,
            hidden,
            vocabulary: config.size(&["vocab_size"])?,
            heads,
            attention: config.attention(kind, hidden, heads)?,
            inner: config.size(&["intermediate_size", "moe_intermediate_size"])?,
            is_gated: kind != "starcoder2",
            experts,
            // Engines run a checkpoint of fp32 in half precision.
            dtype: dtype
                .and_then(Dtype::from_name)
                .filter(|&dtype| dtype == Dtype::Fp16)
                .unwrap_or(Dtype::Bf16),
            storage: Storage::of(
                root.get("quantization_config")
                    .unwrap_or(&config.0["quantization_config"]),
            )?,
        })
    }
}

/// The last part of the name or path that the configuration gives for itself.
fn stated_name(root: &Value) -> Option<&str> {
    root["_name_or_path"]
        .as_str()?
        .rsplit('/')
        .find(|part| !part.is_empty())
}

/// Names a model by the first that exists of: a file name other than `config`, the repository in
/// the hub's cache that holds the file, the name that it states, and its folder.
fn name_of(root: &Value, path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let mut folders = path
        .ancestors()
        .skip(1)
        .filter_map(|folder| folder.file_name()?.to_str());
    let cached = folders
        .clone()
        .find_map(|folder| folder.strip_prefix("models--")?.rsplit("--").next());
    let file_name = path.file_stem()?.to_str().filter(|&stem| stem != "config");
    file_name
        .or(cached)
        .or(stated_name(root))
        .or_else(|| folders.next())
        .map(str::to_owned)
}

/// The JSON object that holds the decoder's fields.
struct Config<'a>(&'a Value);

impl Config<'_> {
    fn model_type(&self) -> Problem<&str> {
        let kind = self.0["model_type"]
            .as_str()
            .ok_or("it has no model_type; give the model's Hugging Face config.json")?;
        if !MODEL_TYPES.split_whitespace().any(|known| known == kind) {
            return Err(format!(
                "the architecture '{kind}' is not covered; record with shapes instead. Those covered are: {MODEL_TYPES}"
            ));
        }
        Ok(kind)
    }
    /// The size under the first of `keys` that is set. A 0 is as good as none.
    fn optional(&self, keys: &[&str]) -> Problem<Option<u64>> {
        let Some(key) = keys.iter().find(|&&key| !self.0[key].is_null()) else {
            return Ok(None);
        };
        let size = self.0[key].as_u64().filter(|&size| size <= MAX_SIZE);
        let size =
            size.ok_or_else(|| format!("{key} is not a whole number from 0 to {MAX_SIZE}"))?;
        Ok(Some(size).filter(|&size| size > 0))
    }

    /// The size under the first of `keys` that is set, which must exist.
    fn size(&self, keys: &[&str]) -> Problem<u64> {
        self.optional(keys)?
            .ok_or_else(|| format!("it lacks {}; add that, with the model's value", keys[0]))
    }

    fn attention(&self, kind: &str, hidden: u64, heads: u64) -> Problem<Attention> {
        if let Some(key_rank) = self.optional(&["kv_lora_rank"])? {
            return Ok(Attention::Latent(Latent {
                query_rank: self.optional(&["q_lora_rank"])?,
                key_rank,
                plain: self.size(&["qk_nope_head_dim"])?,
                rotary: self.size(&["qk_rope_head_dim"])?,
                value: self.size(&["v_head_dim"])?,
            }));
        }
        // These architectures default to head sizes of their own, so theirs must be stated.
        let has_own_size =
            kind.starts_with("gemma") || matches!(kind, "qwen3" | "gpt_oss" | "glm4" | "seed_oss");
        let size = if has_own_size {
            Some(self.size(&["head_dim"])?)
        } else {
            self.optional(&["head_dim"])?
        };
        let key_heads = match kind {
            "llama" | "granite" | "phi3" | "olmo2" | "olmoe" => {
                self.optional(&["num_key_value_heads"])?.unwrap_or(heads)
            }
            _ => self.size(&["num_key_value_heads"])?,
        };
        let size = match size {
            Some(size) => size,
            None if hidden.is_multiple_of(heads) => hidden / heads,
            None => return Err("its heads do not divide hidden_size; add head_dim".to_owned()),
        };
        Ok(Attention::Grouped { key_heads, size })
    }

    fn experts(&self, kind: &str) -> Problem<Option<Experts>> {
        let Some(count) =
            self.optional(&["num_local_experts", "num_experts", "n_routed_experts"])?
        else {
            return Ok(None);
        };
        let inner = self.size(&["moe_intermediate_size", "intermediate_size"])?;
        let shared = self
            .optional(&["n_shared_experts"])?
            .map(|count| count * inner);
        let per_token = self.size(&["num_experts_per_tok", "experts_per_token"])?;
        if per_token > count {
            return Err(format!(
                "num_experts_per_tok is {per_token}, but there are only {count} experts"
            ));
        }
        let shared_inner = shared
            .or(self.optional(&["shared_expert_intermediate_size"])?)
            .unwrap_or(0);
        Ok(Some(Experts {
            count,
            per_token,
            inner,
            shared_inner,
            has_shared_gate: kind == "qwen2_moe",
        }))
    }

    /// The layers that are listed as having no experts.
    fn dense_layers(&self) -> HashSet<u64> {
        self.0["mlp_only_layers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_u64)
            .collect()
    }

    /// Whether the model's pattern of layers gives this layer experts.
    fn is_sparse(&self, layer: u64) -> Problem<bool> {
        let first_sparse_layer = self.optional(&["first_k_dense_replace"])?.unwrap_or(0);
        if layer < first_sparse_layer {
            return Ok(false);
        }
        let frequency = self.optional(&["moe_layer_freq"])?.unwrap_or(1);
        if !layer.is_multiple_of(frequency) {
            return Ok(false);
        }
        // This key counts the layers from 1.
        let step = self.optional(&["decoder_sparse_step"])?.unwrap_or(1);
        Ok((layer + 1).is_multiple_of(step))
    }

    /// The sliding window of a layer, or `None` for full attention. Without a list of
    /// `layer_types`, each architecture has its own pattern.
    fn window(&self, kind: &str, layer: u64) -> Problem<Option<u64>> {
        let slides = match (self.0["layer_types"][layer as usize].as_str(), kind) {
            (Some("sliding_attention"), _) => true,
            (Some("full_attention"), _) => false,
            (Some(other), _) => {
                return Err(format!(
                    "layers of {other} are not covered; record with shapes instead"
                ));
            }
            (None, "gemma2" | "gpt_oss") => layer.is_multiple_of(2),
            (None, "gemma3_text") => !(layer + 1)
                .is_multiple_of(self.optional(&["sliding_window_pattern"])?.unwrap_or(6)),
            (None, _) if kind.starts_with("qwen") => {
                self.0["use_sliding_window"] == true
                    && layer >= self.optional(&["max_window_layers"])?.unwrap_or(0)
            }
            (None, _) => self.0["use_sliding_window"] != false,
        };
        if slides
            && self.0.get("sliding_window").is_none()
            && matches!(kind, "mistral" | "gemma2" | "gemma3_text" | "gpt_oss")
        {
            return Err(
                "it lacks sliding_window; add that, with the model's value or null".to_owned(),
            );
        }
        let window = self.optional(&["sliding_window"])?;
        Ok(if slides { window } else { None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_model_is_not_named_after_its_trace() {
        let root: Value =
            serde_json::from_str(include_str!("../../testdata/serving/config.json")).unwrap();
        assert_eq!(
            Model::recorded(&root, "traces/rank0.json.gz").unwrap().name,
            root["model_type"]
        );
    }
}
