//! Reads the `quantization_config` of each method into [`Rules`]. The keys and their meanings are
//! those that vLLM reads.

use super::Weights;
use super::rules::Rules;
use crate::model::Problem;
use crate::trace::Dtype;
use serde_json::Value;

const FP8: Weights = Weights {
    bits: 8,
    per_scale_byte: None,
    arithmetic: Some(Dtype::Fp8),
};
const INT8: Weights = Weights {
    arithmetic: Some(Dtype::I8),
    ..FP8
};
const MXFP8: Weights = Weights {
    per_scale_byte: Some(32),
    ..FP8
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

pub(super) fn rules_of(method: &str, config: &Value, layer_count: usize) -> Problem<Rules> {
    let mut rules = Rules::for_layers(layer_count);
    // Each method has its own name for the list of modules that are not quantised.
    let lists = [
        "modules_to_not_convert",
        "ignore",
        "ignored_layers",
        "exclude_modules",
        "exclude",
    ];
    for list in lists {
        for pattern in texts_in(&config[list]) {
            rules.add(pattern, None)?;
        }
    }
    match (method, config["quant_algo"].as_str()) {
        ("fp8" | "fbgemm_fp8", _) => rules.default = Some(FP8),
        (_, Some(algorithm)) => add_modelopt(&mut rules, algorithm, config)?,
        ("mxfp4", _) => rules.default = Some(MXFP4),
        ("mxfp8", _) => rules.default = Some(MXFP8),
        ("awq" | "gptq" | "auto-round", _) => add_integers(&mut rules, method, config)?,
        ("compressed-tensors", _) => add_compressed_tensors(&mut rules, config)?,
        ("quark", _) => add_quark(&mut rules, config)?,
        _ => return Err(not_covered(method)),
    }
    Ok(rules)
}

pub(super) fn has_fp8_cache(config: &Value) -> bool {
    let algorithm = config["kv_cache_quant_algo"].as_str().unwrap_or_default();
    algorithm.eq_ignore_ascii_case("FP8") || config["kv_cache_scheme"]["num_bits"] == 8
}

fn not_covered(name: &str) -> String {
    format!("the quantisation '{name}' is not covered; record with shapes instead")
}

fn texts_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn entries_of(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

impl Weights {
    /// With unquantised activations, the matmul runs in the model's own dtype.
    fn without_activations(self) -> Self {
        Self {
            arithmetic: None,
            ..self
        }
    }

    /// Integers of up to 8 bits, in groups that each have a scale of two bytes.
    fn integers(bits: u64, group_size: &Value) -> Option<Self> {
        if !(1..=8).contains(&bits) {
            return None;
        }
        Some(Self {
            bits,
            per_scale_byte: group_size
                .as_u64()
                .map(|size| size / 2)
                .filter(|&size| size > 0),
            arithmetic: None,
        })
    }

    /// Floats of 4 bits, in groups that each have a scale of one byte.
    fn fp4(group_size: &Value) -> Self {
        Self {
            per_scale_byte: group_size.as_u64().filter(|&size| size > 0),
            ..NVFP4
        }
    }
}

/// NVIDIA's ModelOpt names one algorithm, or one for each module.
fn add_modelopt(rules: &mut Rules, algorithm: &str, config: &Value) -> Problem<()> {
    if !algorithm.eq_ignore_ascii_case("MIXED_PRECISION") {
        rules.default = Some(modelopt_weights(algorithm)?);
        return Ok(());
    }
    if !config["quantized_layers"].is_object() {
        return Err("its quantisation is mixed, but lacks quantized_layers; add that".to_owned());
    }
    for (module, settings) in entries_of(&config["quantized_layers"]) {
        let algorithm = settings["quant_algo"].as_str().unwrap_or_default();
        rules.add(module, Some(modelopt_weights(algorithm)?))?;
    }
    Ok(())
}

fn modelopt_weights(algorithm: &str) -> Problem<Weights> {
    match algorithm.to_ascii_uppercase().as_str() {
        // Despite its name, engines run FP8_PB_WO with FP8 activations.
        "FP8" | "FP8_PER_CHANNEL_PER_TOKEN" | "FP8_PB_WO" => Ok(FP8),
        "W8A16_FP8" | "INT8_PB_WO" => Ok(FP8.without_activations()),
        "MXFP8" => Ok(MXFP8),
        "NVFP4" => Ok(NVFP4),
        "W4A16_NVFP4" => Ok(NVFP4.without_activations()),
        _ => Err(not_covered(algorithm)),
    }
}

/// AWQ, GPTQ and AutoRound store integers. The last two can override the settings for some modules.
fn add_integers(rules: &mut Rules, method: &str, config: &Value) -> Problem<()> {
    let format_with = |overrides: &Value| {
        let bits = overrides["bits"].as_u64().or(config["bits"].as_u64())?;
        let group_size = match &overrides["group_size"] {
            Value::Null => &config["group_size"],
            own_size => own_size,
        };
        Weights::integers(bits, group_size)
    };
    rules.default = Some(format_with(&Value::Null).ok_or_else(|| not_covered(method))?);

    // GPTQ's keys are regular expressions, with a minus before those of modules that it skips.
    for (key, overrides) in entries_of(&config["dynamic"]) {
        if let Some(expression) = key.strip_prefix("-:") {
            rules.add(&format!("re:{expression}"), None)?;
        } else {
            let expression = key.strip_prefix("+:").unwrap_or(key);
            rules.add(&format!("re:{expression}"), format_with(overrides))?;
        }
    }
    // AutoRound's keys are names, or regular expressions that may fit anywhere in a name.
    for (key, overrides) in entries_of(&config["extra_config"]) {
        if key.contains(['*', '+', '\\', '[', '(']) {
            rules.add(&format!("re:.*(?:{key})"), format_with(overrides))?;
        } else {
            rules.add(key, format_with(overrides))?;
        }
    }
    Ok(())
}

/// Each group of compressed-tensors has targets, which are modules' names or their classes. A
/// target by name wins.
fn add_compressed_tensors(rules: &mut Rules, config: &Value) -> Problem<()> {
    if !config["config_groups"].is_object() {
        return Err(not_covered("compressed-tensors"));
    }
    let mut of_expert_class = None;
    for (_, group) in entries_of(&config["config_groups"]) {
        // A group without weights quantises only activations, such as those of attention.
        if group["weights"].is_null() {
            continue;
        }
        let weights =
            compressed_tensors_weights(group).ok_or_else(|| not_covered("compressed-tensors"))?;
        if group["targets"].is_null() {
            rules.default = rules.default.or(Some(weights));
        }
        for target in texts_in(&group["targets"]) {
            if target == "Linear" {
                rules.default = rules.default.or(Some(weights));
            } else if target.ends_with("Experts") || target.ends_with("MoE") {
                of_expert_class = Some(weights);
            } else {
                rules.add(target, Some(weights))?;
            }
        }
    }
    if of_expert_class.is_some() {
        rules.add("experts", of_expert_class)?;
    }
    Ok(())
}

fn compressed_tensors_weights(group: &Value) -> Option<Weights> {
    let stored = &group["weights"];
    let is_float = stored["type"] == "float";
    let weights = match stored["num_bits"].as_u64()? {
        8 if is_float && stored["group_size"] == 32 => MXFP8,
        8 if is_float => FP8,
        4 if is_float => Weights::fp4(&stored["group_size"]),
        8 if stored["group_size"].is_null() => INT8,
        bits => Weights::integers(bits, &stored["group_size"])?,
    };
    if group["input_activations"].is_object() {
        Some(weights)
    } else {
        Some(weights.without_activations())
    }
}

/// AMD's Quark has global settings, and others for the modules that fit a glob.
fn add_quark(rules: &mut Rules, config: &Value) -> Problem<()> {
    if !config["global_quant_config"].is_object() {
        return Err(not_covered("quark"));
    }
    rules.default = quark_format(&config["global_quant_config"])?;
    for (glob, settings) in entries_of(&config["layer_quant_config"]) {
        rules.add(glob, quark_format(settings)?)?;
    }
    Ok(())
}

fn quark_format(settings: &Value) -> Problem<Option<Weights>> {
    // Weights that are quantised in several stages are stored in the last stage's format.
    let stored = match settings["weight"]
        .as_array()
        .and_then(|stages| stages.last())
    {
        Some(last_stage) => last_stage,
        None => &settings["weight"],
    };
    let weights = match stored["dtype"].as_str() {
        None | Some("bfloat16" | "float16") => None,
        Some("fp8_e4m3" | "fp8_e5m2") => Some(FP8),
        Some("int8") => Some(INT8),
        Some("fp6_e2m3" | "fp6_e3m2") => Some(Weights { bits: 6, ..MXFP4 }),
        Some("fp4") => Some(Weights::fp4(&stored["group_size"])),
        Some("int4" | "uint4") => Weights::integers(4, &stored["group_size"]),
        Some(other) => return Err(not_covered(&format!("quark {other}"))),
    };
    let arithmetic = match settings["input_tensors"]["dtype"].as_str() {
        Some("fp8_e4m3" | "fp8_e5m2") => Some(Dtype::Fp8),
        Some("int8") => Some(Dtype::I8),
        Some("fp4") => Some(Dtype::Fp4x2),
        _ => None,
    };
    Ok(weights.map(|weights| Weights {
        arithmetic,
        ..weights
    }))
}
