//! The model families that are covered. They are data, in `families.toml`.

use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;

static FAMILIES: LazyLock<BTreeMap<String, Family>> = LazyLock::new(|| {
    toml::from_str(include_str!("families.toml")).expect("a test reads the table of families")
});

/// What a family's code in transformers does, and its configurations therefore do not say.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Family {
    /// Other values of `model_type` for the same decoder, such as that of a model that also takes
    /// pictures.
    other_names: Vec<String>,
    /// The type of the layers between those with full attention, as `layer_types` would name it.
    pub other_layers: Option<String>,
    /// Whether the feed-forward block lacks a gate projection.
    pub is_ungated: bool,
    /// Whether the query projection also computes a gate for the result of attention.
    pub has_output_gate: bool,
    /// Whether a gate scales the output of the shared experts.
    pub has_shared_gate: bool,
    /// The name of the feed-forward block in checkpoints, where it is not `mlp`.
    pub feed_forward_module: Option<String>,
    /// The values of the keys that a configuration leaves out.
    pub defaults: Value,
}

impl Family {
    /// The family of a `model_type`. The error lists the covered families.
    pub fn of(model_type: &str) -> Result<&'static Self, String> {
        for (name, family) in FAMILIES.iter() {
            if name == model_type || family.other_names.iter().any(|other| other == model_type) {
                return Ok(family);
            }
        }
        let mut covered = Vec::new();
        for (name, family) in FAMILIES.iter() {
            covered.push(name.as_str());
            covered.extend(family.other_names.iter().map(String::as_str));
        }
        covered.sort_unstable();
        Err(format!(
            "the architecture '{model_type}' is not covered; record with shapes instead. Those \
             covered are: {}",
            covered.join(" ")
        ))
    }
}
