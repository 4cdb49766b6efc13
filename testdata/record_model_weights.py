"""Counts the weights of each model family with transformers, for the tests of `--model`.

Each family in src/model/families.toml is built with its default sizes on the meta device, so no
memory is used. Run it from the repository's root, with torch and transformers installed:

    python testdata/record_model_weights.py > testdata/serving/model_weights.json
"""

import collections
import json
import pathlib

import tomllib
import torch
import transformers

# The classes leave these sizes open, so a configuration must state them.
STATED = {"deepseek_v2": {"num_experts_per_tok": 6}, "ministral": {"head_dim": 128}}


def is_matmul_weight(name: str, parameter: torch.Tensor) -> bool:
    return parameter.dim() >= 2 and "conv1d" not in name and not name.endswith("bias")


def describe(model_type: str) -> dict[str, object]:
    stated = STATED.get(model_type, {})
    config = transformers.AutoConfig.for_model(model_type, **stated)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    layer_weights = 0
    for name, parameter in model.layers.named_parameters():
        if is_matmul_weight(name, parameter):
            layer_weights += parameter.numel()
    description: dict[str, object] = {
        "stated": stated,
        "layer_weights": layer_weights,
        "head_weights": model.embed_tokens.weight.numel(),
    }
    if getattr(config, "layer_types", None):
        description["layer_types"] = collections.Counter(config.layer_types)
    return description


def main() -> None:
    families = tomllib.loads(pathlib.Path("src/model/families.toml").read_text())
    recorded = {
        "transformers": transformers.__version__,
        "families": {model_type: describe(model_type) for model_type in families},
    }
    print(json.dumps(recorded, indent=1))


if __name__ == "__main__":
    main()
