"""What traces lack: the value of their key `rooftrace_recording`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _native
from .arguments import whole_if_possible
from .job import Job
from .naming import Named, class_name

KEY = "rooftrace_recording"
VERSION = 1


def describe(
    named: Sequence[Named],
    job: Job,
    *,
    tokens_per_step: float | None,
    steps: list[dict[str, Any]],
    capture: str | None,
    whole_steps: range | None = None,
    unprofiled_step_us: float | None = None,
) -> dict[str, Any]:
    """`tokens_per_step` is what the user gave, and `steps` is what was counted.

    `whole_steps` is given if the trace goes on into a step that never ended.
    """
    if tokens_per_step is None and steps:
        tokens_per_step = whole_if_possible(sum(step["tokens"] for step in steps) / len(steps))
    return {
        "version": VERSION,
        "job": job.id,  # Other ranks look for it in the first bytes of the file.
        "modules": _modules(named),
        "config": _config(named),
        "tokens_per_step": tokens_per_step,
        "steps": steps,
        "whole_steps": [whole_steps[0], whole_steps[-1]] if whole_steps else None,
        "capture": capture,
        "unprofiled_step_us": unprofiled_step_us,
    }


def _modules(named: Sequence[Named]) -> dict[str, dict[str, Any]]:
    import torch

    rows: dict[int, dict[str, Any]] = {
        id(entry.module): {"class": class_name(entry.module), "parameter_bytes": 0, "full_parameter_bytes": 0}
        for entry in named
    }
    counted: set[int] = set()

    def add(module: Any, parameter: Any, local: int, full: int) -> None:
        if id(module) in rows and id(parameter) not in counted:
            rows[id(module)]["parameter_bytes"] += local * parameter.element_size()
            rows[id(module)]["full_parameter_bytes"] += full * parameter.element_size()

    for entry in named:
        for flat in _flat_parameters(entry):
            for info, shard, full in zip(flat._param_infos, flat._shard_param_infos, flat._numels, strict=True):
                add(info.module, flat, shard.numel_in_shard or 0, full)
            counted.update(map(id, [flat, *(flat._params or [])]))
        for parameter in entry.module.parameters(recurse=False):
            if not torch.nn.parameter.is_lazy(parameter):
                add(entry.module, parameter, *_local_and_full_elements(parameter))
                counted.add(id(parameter))
    return {entry.name: rows[id(entry.module)] for entry in named}


def _local_and_full_elements(parameter: Any) -> tuple[int, int]:
    # DeepSpeed's ZeRO 3 empties the parameter between its uses, and keeps this rank's shard beside it.
    if getattr(parameter, "ds_tensor", None) is not None:
        return parameter.ds_tensor.ds_numel, parameter.ds_numel
    shard = getattr(parameter, "_local_tensor", parameter)
    return (0 if shard.is_meta else shard.numel()), parameter.numel()


def _flat_parameters(entry: Named) -> Iterator[Any]:
    """The first FSDP joins the parameters of many modules into one, and shards that."""
    for wrapper in entry.layers[:-1]:
        flat = getattr(vars(wrapper).get("_handle"), "flat_param", None)
        if flat is not None:
            yield flat


def _config(named: Sequence[Named]) -> Any:
    """The sizes of the outermost Hugging Face model, which may sit inside a class of the user's.

    A configuration can also hold local paths and access tokens, so only the fields that rooftrace reads are kept.
    """
    for entry in named:
        config = getattr(entry.module, "config", None)
        if config is not None and hasattr(config, "to_dict") and hasattr(config, "model_type"):
            # JSON has no infinity, which Mamba's configuration holds.
            text = json.dumps(config.to_dict(), default=str, skipkeys=True)
            whole = json.loads(text, parse_constant=lambda _: None)
            return json.loads(_native.model_fields(json.dumps(whole)))
    return None
