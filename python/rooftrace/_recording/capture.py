"""Profiles the part of the warm-up in which CUDA graphs are captured, since replayed kernels have no shapes.

This makes the recording itself the process's second profiler session, and users have seen a second session lose or
shift kernels. So by default nothing is profiled here until the program begins to capture a graph.
"""

from . import limits
from .export import Export
from .profiling import Profiling


class Capture:
    def __init__(self) -> None:
        self.export: Export | None = None
        """The finished profile, if it holds graphs."""
        self.profiling: Profiling | None = None
        self._growth = limits.Growth()

    def start(self, profiling: Profiling, marker: str) -> None:
        self.profiling = profiling
        profiling.begin_step(marker)
        self.renew_limit()

    def renew_limit(self) -> None:
        self._growth = limits.Growth()

    def is_past_limit(self) -> bool:
        return self.profiling is not None and self._growth.exceeds(limits.MAX_CAPTURE_BYTES)

    def finish(self, *, has_seen_graphs: bool) -> None:
        """Writes nothing unless a graph was captured or replayed."""
        if self.profiling is None:
            return
        if has_seen_graphs or self.profiling.has_graph_calls():
            self.export = self.profiling.export()
        self.profiling.release()
        self.profiling = None

    def release(self) -> None:
        if self.profiling is not None:
            self.profiling.release()
            self.profiling = None
        if self.export is not None:
            self.export.discard()
            self.export = None
