"""The part of a run that questions describe."""

import json
import numbers
from dataclasses import asdict, dataclass, replace
from typing import Any

from . import _arguments
from ._native import Error


@dataclass(frozen=True)
class Selection:
    """None stands for all. `steps` holds the first and the last, and `time` is in microseconds or as text."""

    steps: tuple[int, int] | None = None
    gpu: int | None = None
    rank: int | None = None
    module: str | None = None
    range: str | None = None
    phase: str | None = None
    stream: int | None = None
    time: tuple[float, float] | str | None = None

    def changed(self, **given: object) -> "Selection":
        """This selection with other values. What is given as None stays as it is."""
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if value is None:
                continue
            if name == "steps":
                changes[name] = _arguments.steps(value)
            elif name == "time":
                changes[name] = _window(value)
            elif name in ("module", "range", "phase"):
                changes[name] = _arguments.word(name, value)
            else:
                changes[name] = _arguments.whole(name, value)
        return replace(self, **changes)

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def _window(value: object) -> tuple[float, float] | str:
    match value:
        case str():
            return value
        case (numbers.Real() as start, numbers.Real() as end) if abs(float(start)) + abs(float(end)) < float("inf"):
            return float(start), float(end)
    raise Error(f"time is a pair of microseconds, such as (0, 1500), or text such as '0-1.5ms'; not {value!r}")
