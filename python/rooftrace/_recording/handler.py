"""For people who keep their own profiler."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from . import arguments
from .export import Export
from .folder import choose, file_name, rank_and_size
from .messages import reason, warn
from .metadata import describe
from .naming import name_modules
from .screen import announce


def trace_handler(
    folder: str | os.PathLike[str], model: Any = None, tokens_per_step: float | None = None, *, summary: bool = True
) -> Callable[[Any], None]:
    """An `on_trace_ready` that writes `rank{N}.json.gz`, with the model's sizes and configuration, and summarises it.

    It runs after the steps, so it can neither name modules' calls nor count tokens.
    """
    asked, models, tokens = arguments.folder(folder), arguments.models(model), arguments.tokens(tokens_per_step)

    def on_trace_ready(profiler: Any) -> None:
        try:
            rank, _ = rank_and_size()
            path = choose(asked, rank) / file_name(rank)
            with ExitStack() as cleanup:
                export = Export(profiler)
                cleanup.callback(export.discard)
                path = export.save(path, describe(name_modules(models), tokens, None))
            announce(path, asked, summary=summary)
        except Exception as error:
            warn(f"the trace was not saved ({reason(error)})")

    return on_trace_ready
