"""For people who keep their own profiler."""

import os
from collections.abc import Callable
from typing import Any

from . import arguments, export
from .job import current_job
from .messages import reason, warn
from .metadata import describe
from .naming import name_modules
from .screen import announce


def trace_handler(
    folder: str | os.PathLike[str],
    model: Any = None,
    tokens_per_step: float | None = None,
    *,
    summary: bool = True,
    device: str | os.PathLike[str] | None = None,
) -> Callable[[Any], None]:
    """An `on_trace_ready` that writes `rank{N}.json.gz`, with the model's sizes and configuration, and summarises it.

    It runs after the steps, so it can neither name modules' calls nor count tokens.
    """
    asked = arguments.folder(folder)
    models = arguments.models(model)
    tokens = arguments.tokens(tokens_per_step)
    screen_device = arguments.device(device)

    def on_trace_ready(profiler: Any) -> None:
        try:
            job = current_job()
            metadata = describe(name_modules(models), job, tokens_per_step=tokens, steps=[], capture=None)
            trace = export.Export(profiler)
            try:
                path = export.save(trace, asked, job, metadata)
            finally:
                trace.discard()
            announce(path, asked, job, summary=summary, device=screen_device)
        except Exception as error:
            warn(f"the trace was not saved ({reason(error)})")

    return on_trace_ready
