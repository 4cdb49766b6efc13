"""Checks a call before any training has run: these mistakes are the caller's, so they raise."""

import math
import os
import sys
from numbers import Real
from pathlib import Path
from typing import Any

from .. import _arguments, _native
from .._native import Error


def folder(value: object) -> Path:
    return Path(_arguments.path("folder", value)).absolute()


def device(value: object) -> str | None:
    """A built-in id, or the path of a device file. The program may change its folder before the path is used."""
    if value is None:
        return None
    id_or_path = _arguments.path("device", value)
    _native.devices(id_or_path, None)  # This raises for an unknown id or a bad file.
    return os.path.abspath(id_or_path) if os.path.exists(id_or_path) else id_or_path


def tokens(value: float | None) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise Error(f"tokens_per_step is a positive number, not {value!r}")
    return whole_if_possible(float(value))


def whole_if_possible(value: float) -> float:
    return int(value) if value.is_integer() else value


def models(model: Any) -> list[Any]:
    given = [] if model is None else list(model) if isinstance(model, list | tuple) else [model]
    torch = sys.modules.get("torch")
    for module in given:
        if torch is None or not isinstance(module, torch.nn.Module):
            raise Error(f"model is a torch.nn.Module or a list of them, not a {type(module).__name__}")
    return given
