"""Bounds what is profiled.

The profiler keeps every event in memory until it stops, and we can stop it between steps only if the step ends. An
evaluation after the last optimizer step never does. PyTorch does not tell how many events it holds, so we go by the
memory of the process. Memory alone would also blame a step for its activations, and time alone would blame a stall,
which records little. A step is therefore cut short only when it is both far too long and has grown.

For example, steps take 50 ms. One that has lasted 0.5 s is cut once the process has grown by 32 MB in it.

The limits are low because PyTorch needs about nine times the memory of its events to stop and export them.
"""

import os
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 1_000_000

# No step is cut sooner. On a GPU, the CPU can run ahead for several very short steps and then wait in one.
SHORTEST_CUT_SECONDS = 0.5
# What a step is taken to last before any has ended.
ASSUMED_STEP_SECONDS = 5.0
# A step is compared with the longest of this many before it.
COMPARED_STEPS = 5
# All recorded steps together, measured between steps. That is about a million events.
MAX_RECORDING_BYTES = 500 * MEGABYTE
# The warm-up has no usual step yet. Its profile only has to reach from one graph's capture to the next.
MAX_CAPTURE_BYTES = 64 * MEGABYTE


@dataclass(frozen=True)
class StepLimit:
    times_the_usual: int
    grown_bytes: int


# The second is for slow steps, ten of which would be far too much to hold.
STEP_LIMITS = (StepLimit(10, 32 * MEGABYTE), StepLimit(2, MAX_RECORDING_BYTES))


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


def is_overrun(seconds: float, usual_seconds: float, grown_bytes: int | None) -> bool:
    if seconds < SHORTEST_CUT_SECONDS:
        return False
    if grown_bytes is None:
        return seconds >= STEP_LIMITS[0].times_the_usual * usual_seconds
    for limit in STEP_LIMITS:
        if seconds >= limit.times_the_usual * usual_seconds and grown_bytes > limit.grown_bytes:
            return True
    return False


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
        least_times = min(limit.times_the_usual for limit in STEP_LIMITS)
        return self._began + max(SHORTEST_CUT_SECONDS, least_times * self._usual_seconds())

    def overrun(self) -> str | None:
        """What is wrong with the current step, in words, or None if it may go on."""
        if time.monotonic() < self.earliest_overrun():
            return None
        seconds = time.monotonic() - self._began
        grown = self._growth.bytes()
        if not is_overrun(seconds, self._usual_seconds(), grown):
            return None
        if grown is None:
            return f"a step had not ended after {seconds:.1f} s"
        return f"a step had not ended after {seconds:.1f} s, and memory had grown by {grown // MEGABYTE} MB in it"

    def _usual_seconds(self) -> float:
        # The first step also loads and compiles, so it counts only while there is no other.
        if self._later_seconds:
            return max(self._later_seconds)
        if self._first_seconds is not None:
            return self._first_seconds
        return ASSUMED_STEP_SECONDS
