"""The course of one recording: warm-up, recorded steps, files. Errors pass up to the Recorder."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import cupti, export, limits
from .alarm import Alarm
from .capture import Capture
from .export import Export
from .folder import file_name
from .job import Job, job_of_launcher, job_of_process_group
from .messages import say, say_once_for_job
from .metadata import describe
from .naming import Named, name_modules
from .profiling import Profiling
from .ranges import ModuleRanges
from .tokens import TokenCounter
from .unprofiled import UnprofiledSteps, has_gpu


@dataclass(frozen=True)
class Plan:
    folder: Path
    models: Callable[[], Sequence[Any]]
    """Asked when the warm-up ends, since a script may build its model late."""
    warmup: int
    steps: int
    tokens_per_step: float | None
    memory: bool
    with_stack: bool
    capture: bool | None
    summary: bool
    device: str | None


class Recording:
    """`check_limits` is called now and then while the profiler runs, from wherever the program is."""

    def __init__(self, plan: Plan, check_limits: Callable[[], None]) -> None:
        self.steps_done = 0
        self._plan = plan
        self._check_limits = check_limits
        self._job_of_group: Job | None = None
        self._has_seen_graphs = False
        self._captured_in_this_step = False
        self._is_inside_step = False
        self._capture = Capture()
        self._profiling: Profiling | None = None
        self._trace: Export | None = None
        self._named: list[Named] = []
        self._ranges = ModuleRanges(self._model_called)
        self._tokens = TokenCounter()
        self._clock = limits.StepClock()
        self._unprofiled = UnprofiledSteps()
        self._growth = limits.Growth()
        self._alarm = Alarm(check_limits)
        # A folder that cannot be made should fail now, before any step is profiled.
        plan.folder.mkdir(parents=True, exist_ok=True)

    @property
    def steps_recorded(self) -> int:
        """Negative during the warm-up."""
        return self.steps_done - self._plan.warmup

    @property
    def running_profiler(self) -> Profiling | None:
        for profiling in (self._capture.profiling, self._profiling):
            if profiling is not None and profiling.is_running:
                return profiling
        return None

    def job(self) -> Job:
        return self._job_of_group or job_of_launcher()

    def begin_step(self) -> None:
        # The process group may be gone by the time that we save, so we ask as soon as there is one.
        if self._job_of_group is None:
            self._job_of_group = job_of_process_group()
        self._captured_in_this_step = False
        self._is_inside_step = True
        if self.steps_recorded >= 0:
            self._begin_recorded_step()
            return
        if self._capture.profiling is not None:
            self._capture.profiling.begin_step(self._marker())
        elif self._plan.capture and self.steps_done == 0:
            self._start_capture()
        elif self.steps_recorded == -1:
            self._profiling = self._prepare_profiler()
        self._clock.begin_step()
        if self.steps_done > 0 and self._steps_left_to_time() > 0 and self._capture.profiling is None:
            self._unprofiled.begin_step()

    def end_step(self) -> None:
        if self._ranges.error is not None:
            raise self._ranges.error
        self._unprofiled.end_step(is_last=self._steps_left_to_time() == 1)
        profiling = self.running_profiler
        if profiling is not None:
            profiling.end_step()
        self._clock.end_step()
        if self.steps_recorded >= 0:
            self._tokens.end_step(self.steps_done)
        self.steps_done += 1
        self._is_inside_step = False
        # The last step of the warm-up is left for the recording's own profiler to start up in.
        is_last_chance = self.steps_recorded >= -1
        if is_last_chance or not (self._plan.capture or self._captured_in_this_step):
            self._finish_capture()

    def graph_is_captured(self, *, can_start_profiler: bool) -> None:
        """The program is about to capture a CUDA graph."""
        self._has_seen_graphs = True
        self._captured_in_this_step = True
        self._unprofiled.discard()
        self._capture.renew_limit()
        is_wanted = self._plan.capture is not False and self.steps_recorded < 0 and self._capture.export is None
        if is_wanted and can_start_profiler and self._capture.profiling is None:
            self._start_capture()

    def end_capture_if_past_limit(self) -> None:
        if self._capture.is_past_limit():
            self._finish_capture()
            megabytes = limits.MAX_CAPTURE_BYTES // limits.MEGABYTE
            say(f"stopped profiling the warm-up for graph captures, at the limit of {megabytes} MB")

    def overrun(self) -> str | None:
        """Why the current step cannot be recorded to its end, or None if it can."""
        return self._clock.overrun() if self.steps_recorded >= 0 else None

    def is_full(self) -> bool:
        return self.steps_recorded > 0 and self.steps_done > 1 and self._growth.exceeds(limits.MAX_RECORDING_BYTES)

    def save(self, *, may_detach_cupti: bool) -> Path:
        self._stop_watching()
        self._trace = self._export(may_detach_cupti)
        job = self.job()
        capture = self._capture.export
        metadata = describe(
            self._named,
            job,
            tokens_per_step=self._plan.tokens_per_step,
            steps=self._tokens.steps() if self._plan.tokens_per_step is None else [],
            capture=None if capture is None else file_name(job.rank),
            unprofiled_step_us=self._unprofiled.step_us(),
            whole_steps=range(self._plan.warmup, self.steps_done) if self._is_inside_step else None,
        )
        renames = {entry.label: entry.name for entry in self._named if entry.label != entry.name}
        # A step that was begun but not ended would pass for a whole one.
        renames[self._marker()] = "after the last whole step"
        return export.save(self._trace, self._plan.folder, job, metadata, capture=capture, renames=renames)

    def release(self) -> None:
        try:
            self._stop_watching()
        finally:
            self._capture.release()
            if self._profiling is not None:
                self._profiling.release()
            if self._trace is not None:
                self._trace.discard()

    def leave_in_child(self) -> None:
        """The files and the alarm's thread are the parent's, so a forked child touches neither."""
        profiling = self.running_profiler
        if profiling is not None:
            profiling.leave_in_child()
        self._ranges.remove_hooks()

    def _steps_left_to_time(self) -> int:
        """How many steps of the warm-up can still be timed, the current one included."""
        return -self.steps_recorded - (1 if has_gpu() else 0)

    def _begin_recorded_step(self) -> None:
        if self._profiling is None:
            self._profiling = self._prepare_profiler()
        if self.steps_recorded == 0:
            self._named = name_modules(self._plan.models())
            self._ranges.attach(self._named)
            self._profiling.start()
        # The first step of all also allocates gradients and the optimizer's state, which are not the profiler's.
        if self.steps_recorded == 0 or self.steps_done == 1:
            self._growth = limits.Growth()
        self._clock.begin_step()
        self._alarm.set(self._clock.earliest_overrun())
        self._profiling.begin_step(self._marker())

    def _prepare_profiler(self) -> Profiling:
        with_stack = self._plan.with_stack
        # Python has room for one such profiler, and PyTorch would take the place without asking.
        if with_stack and sys.getprofile() is not None:
            say_once_for_job("recording without stacks, since another Python profiler, such as cProfile, is running")
            with_stack = False
        return Profiling(memory=self._plan.memory, with_stack=with_stack)

    def _start_capture(self) -> None:
        # In the last step of the warm-up a profiler is prepared already, and there can be only one.
        profiling = self._profiling or Profiling()
        self._profiling = None
        self._capture.start(profiling, self._marker())
        self._alarm.set(time.monotonic())

    def _finish_capture(self) -> None:
        if self._capture.profiling is not None:
            self._alarm.turn_off()
            self._capture.finish(has_seen_graphs=self._has_seen_graphs)

    def _model_called(self, model: Named, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tokens.add_call(model, args, kwargs)
        # The alarm reaches only the main thread, so this is what bounds a recording on any other.
        self._check_limits()

    def _stop_watching(self) -> None:
        self._alarm.turn_off()
        self._ranges.detach()

    def _export(self, may_detach_cupti: bool) -> Export:
        assert self._profiling is not None
        if not (may_detach_cupti and cupti.is_attached()):
            return self._profiling.export()
        reason = cupti.reason_to_stay(has_seen_graphs=self._has_seen_graphs)
        if reason is None:
            with cupti.detaching():
                self._profiling.stop()
        else:
            say_once_for_job(f"CUPTI stays attached, which may slow the rest of the run, because {reason}")
        return self._profiling.export()

    def _marker(self) -> str:
        return f"ProfilerStep#{self.steps_done}"
