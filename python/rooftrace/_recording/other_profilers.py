"""Notices other profilers. Two at once can crash the process, so ours always gives way."""

import gc
import os
from collections.abc import Callable
from typing import Any

from .patches import Patches

# These tools set a variable in the process that they start. They need CUPTI for themselves.
TOOLS_BY_VARIABLE = {
    "NSYS_PROFILING_SESSION_ID": "Nsight Systems",
    "NV_NSIGHT_INJECTION_PORT_BASE": "Nsight Compute",
}
USE_THE_HANDLER = "to record with your own torch.profiler.profile, give it rooftrace.trace_handler"


class AnotherProfilerError(Exception):
    """Another profiler was there first."""


def refuse_if_running() -> None:
    import torch

    for variable, tool in TOOLS_BY_VARIABLE.items():
        if os.environ.get(variable):
            raise AnotherProfilerError(f"another profiler is running ({tool})")
    if torch._C._autograd._profiler_enabled() or _is_one_prepared():
        raise AnotherProfilerError(f"another profiler is running; {USE_THE_HANDLER}")


def _is_one_prepared() -> bool:
    """PyTorch does not report a profiler that is in its schedule's warm-up, or that runs on another thread."""
    import torch

    for thing in gc.get_objects():
        if issubclass(type(thing), torch.autograd.profiler.profile):
            fields = vars(thing)
            if fields.get("entered") and fields.get("kineto_results") is None:
                return True
    return False


def watch(patches: Patches, on_start: Callable[[], None]) -> None:
    """Calls `on_start` just before any of PyTorch's profilers starts, our own included."""
    from torch import autograd, profiler

    def starts(starting: Any, *args: object, **kwargs: object) -> None:
        # Scripts often keep `with emit_nvtx(enabled=False)` around their loop.
        if getattr(starting, "enabled", True):
            on_start()

    patches.watch(profiler.profiler._KinetoProfile, "prepare_trace", before=starts)
    patches.watch(autograd.profiler.profile, "_prepare_trace", before=starts)
    patches.watch(autograd.profiler.emit_nvtx, "__enter__", before=starts)
    patches.watch(autograd.profiler.emit_itt, "__enter__", before=starts)
    # This one is deprecated, and will go some day.
    if hasattr(autograd, "profiler_legacy"):
        patches.watch(autograd.profiler_legacy.profile, "__enter__", before=starts)
