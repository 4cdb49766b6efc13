"""Times the steps of the warm-up that nothing profiles, so that a summary can tell the profiler's share.

The first step is cold. In the last one the profiler is prepared, which slows launches on a GPU. So of three steps of
warm-up, a GPU's second is timed, and a CPU's second and third.
"""

import statistics
import time
from typing import Any

from .profiling import is_capturing


def has_gpu() -> bool:
    import torch

    cuda: Any = torch.cuda
    return bool(cuda.is_initialized())


def wait_for_gpu() -> None:
    """The CPU runs ahead of the GPU, so only a wait on both sides gives the steps their own time."""
    import torch

    if has_gpu() and not is_capturing():
        torch.cuda.synchronize()


class UnprofiledSteps:
    """Times one unbroken series of steps."""

    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._began: float | None = None

    def begin_step(self) -> None:
        if not self._seconds:
            wait_for_gpu()
        self._began = time.perf_counter()

    def end_step(self, *, is_last: bool) -> None:
        if self._began is None:
            return
        if is_last:
            wait_for_gpu()
        self._seconds.append(time.perf_counter() - self._began)
        self._began = None

    def discard(self) -> None:
        """The steps so far are not like those to come, as before a CUDA graph is captured."""
        self._seconds.clear()
        self._began = None

    def step_us(self) -> float | None:
        if not self._seconds:
            return None
        # On a GPU, one step may wait for the work of another, so only their sum means anything.
        typical = statistics.mean(self._seconds) if has_gpu() else statistics.median_low(self._seconds)
        return round(typical * 1e6, 1)
