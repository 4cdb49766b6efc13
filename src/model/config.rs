//! Reads a model from its Hugging Face `config.json`.

use super::decoder::Decoder;
use super::{Model, Problem, Storage};
use crate::error::{Error, Result};
use crate::limits::has_more_values;
use crate::settings_file::SettingsFile;
use crate::trace::Dtype;
use crate::units::grouped;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The largest configurations list each expert of each layer that is not quantised: 100,000 names
/// in 5 MB.
const MAX_CONFIG_BYTES: u64 = 16_000_000;
const MAX_CONFIG_VALUES: usize = 1_000_000;

/// Older checkpoints of ModelOpt describe their quantisation only in this file, beside `config.json`.
const MODELOPT_FILE: &str = "hf_quant_config.json";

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
        let mut root = read_json(&path)?;
        let modelopt_file = path.with_file_name(MODELOPT_FILE);
        if path.ends_with("config.json")
            && root.is_object()
            && root["quantization_config"].is_null()
            && modelopt_file.is_file()
        {
            root["quantization_config"] = read_json(&modelopt_file)?;
        }
        Self::described_by(&root, &path.display().to_string(), name_of(&root, &path))
            .map_err(|problem| Error::input(path.display(), problem))
    }

    /// From the configuration inside a trace, which does not keep the model's name.
    pub fn recorded(root: &Value, trace: &str) -> Problem<Self> {
        Self::described_by(root, trace, None)
    }

    /// The model that the JSON at `root` describes. Without a name, it is called by its
    /// architecture.
    fn described_by(root: &Value, path: &str, name: Option<String>) -> Problem<Self> {
        let decoder = Decoder::within(root)?;
        let hidden = decoder.size(&["hidden_size"])?;
        let heads = decoder.size(&["num_attention_heads"])?;
        let experts = decoder.experts()?;
        let layers = decoder.layers(experts.is_some())?;
        let inner = if layers.iter().all(|layer| layer.has_experts) {
            0
        } else {
            decoder.dense_inner_size()?
        };
        let linear_attention = if layers.iter().any(|layer| layer.is_linear) {
            Some(decoder.linear_attention()?)
        } else {
            None
        };
        let quantisation = match &root["quantization_config"] {
            Value::Null => &decoder.fields["quantization_config"],
            stated => stated,
        };
        Ok(Self {
            name: name.unwrap_or_else(|| decoder.model_type.to_owned()),
            path: path.to_owned(),
            hidden,
            vocabulary: decoder.size(&["vocab_size"])?,
            heads,
            attention: decoder.attention(hidden, heads)?,
            linear_attention,
            inner,
            is_gated: !decoder.family.is_ungated,
            experts,
            dtype: activation_dtype([decoder.fields, root]),
            storage: Storage::of(quantisation, decoder.family, layers.len())?,
            layers,
        })
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let refusal = |problem: String| {
        let message = format!("{problem}; give the model's Hugging Face config.json");
        Error::input(path.display(), message)
    };
    let file = SettingsFile::open(path, MAX_CONFIG_BYTES)?;
    if has_more_values(file.text().as_bytes(), MAX_CONFIG_VALUES) {
        let limit = grouped(MAX_CONFIG_VALUES as f64);
        return Err(refusal(format!("it has over {limit} values")));
    }
    serde_json::from_str(file.text()).map_err(|error| refusal(error.to_string()))
}

/// The dtype that the first of the objects to name one gives. Engines run a checkpoint of fp32 in
/// half precision.
fn activation_dtype(objects: [&Value; 2]) -> Dtype {
    let stated = objects
        .into_iter()
        .flat_map(|fields| [&fields["dtype"], &fields["torch_dtype"]])
        .find_map(Value::as_str);
    match stated.and_then(Dtype::from_name) {
        Some(Dtype::Fp16) => Dtype::Fp16,
        _ => Dtype::Bf16,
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
