"""Bounds what is profiled.

The profiler keeps every event in memory until it stops, and we can stop it between steps only if the step ends. An
evaluation after the last optimizer step never does. PyTorch does not tell how many events it holds, so we go by the
memory of the process. Memory alone would also blame a step for its activations, and time alone would blame a stall,
which records little. A step is therefore cut short only when it is both far too long and has grown.

For example, steps take 50 ms. One that has lasted 0.5 s is cut once the process has grown by 32 MB in it.

The limits are low because PyTorch needs about nine times the memory of its events to stop and export them.
"""

import os
import statistics
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

MEGABYTE = 1_000_000

# No step is cut sooner. On a GPU, the CPU can run ahead for several very short steps and then wait in one.
SHORTEST_CUT_SECONDS = 0.5
# What a step is taken to last before any has ended.
ASSUMED_STEP_SECONDS = 5.0
# A step is compared with this many before it.
COMPARED_STEPS = 5
# All recorded steps together, measured between steps. That is about a million events.
MAX_RECORDING_BYTES = 500 * MEGABYTE
# The warm-up has no usual step yet. Its profile only has to reach from one graph's capture to the next.
MAX_CAPTURE_BYTES = 64 * MEGABYTE


# A step is cut if it has lasted this many times the longest recent step, and has grown by this much.
TIMES_THE_LONGEST = 10
MAX_STEP_BYTES = 32 * MEGABYTE
# Steps may be slow, or one of them may have stalled. So a step is also cut if it has lasted this many times the
# typical recent step, and has grown by as much as a whole recording may.
TIMES_THE_TYPICAL = 2


def resident_bytes() -> int | None:
    """The process's own memory, without mapped files and a loader's shared batches; or None if this is not Linux."""
    try:
        _, resident, shared, *_ = Path("/proc/self/statm").read_text().split()
    except OSError:
        return None
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")


class Growth:
    """How much memory the process has gained since this was made."""

    def __init__(self) -> None:
        self._start = resident_bytes()

    def bytes(self) -> int | None:
        now = resident_bytes()
        if now is None or self._start is None:
            return None
        return now - self._start

    def exceeds(self, limit: int) -> bool:
        grown = self.bytes()
        return grown is not None and grown > limit


def is_overrun(seconds: float, recent_seconds: Sequence[float], grown_bytes: int | None) -> bool:
    if seconds < _shortest_overrun(recent_seconds):
        return False
    if seconds >= TIMES_THE_LONGEST * max(recent_seconds):
        return grown_bytes is None or grown_bytes > MAX_STEP_BYTES
    return grown_bytes is not None and grown_bytes > MAX_RECORDING_BYTES


def _shortest_overrun(recent_seconds: Sequence[float]) -> float:
    return max(SHORTEST_CUT_SECONDS, TIMES_THE_TYPICAL * statistics.median_low(recent_seconds))


class StepClock:
    """Times the steps, to tell when the current one has overrun."""

    def __init__(self) -> None:
        self._first_seconds: float | None = None
        self._later_seconds: deque[float] = deque(maxlen=COMPARED_STEPS)
        self._began = time.monotonic()
        self._growth = Growth()

    def begin_step(self) -> None:
        self._growth = Growth()
        self._began = time.monotonic()

    def end_step(self) -> None:
        seconds = time.monotonic() - self._began
        if self._first_seconds is None:
            self._first_seconds = seconds
        else:
            self._later_seconds.append(seconds)

    def earliest_overrun(self) -> float:
        """On the clock of `time.monotonic`."""
        return self._began + _shortest_overrun(self._recent_seconds())

    def overrun(self) -> str | None:
        """What is wrong with the current step, in words, or None if it may go on."""
        if time.monotonic() < self.earliest_overrun():
            return None
        seconds = time.monotonic() - self._began
        grown = self._growth.bytes()
        if not is_overrun(seconds, self._recent_seconds(), grown):
            return None
        if grown is None:
            return f"a step had not ended after {seconds:.1f} s"
        return f"a step had not ended after {seconds:.1f} s, and memory had grown by {grown // MEGABYTE} MB in it"

    def _recent_seconds(self) -> list[float]:
        # The first step also loads and compiles, so it counts only while there is no other.
        if self._later_seconds:
            return list(self._later_seconds)
        if self._first_seconds is not None:
            return [self._first_seconds]
        return [ASSUMED_STEP_SECONDS]
