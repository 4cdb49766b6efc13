"""`rooftrace.record`: the boundary that no error of the recorder's crosses."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _arguments
from . import alarm, arguments, backward, compiler, forks, limits, other_profilers, profiling
from .messages import reason, say, say_once_for_job, warn
from .other_profilers import AnotherProfilerError
from .patches import Patches
from .recording import Plan, Recording
from .screen import announce

# Another thread waits this long for the main thread to stop our profiler, before it starts its own.
STAND_ASIDE_SECONDS = 10.0


def record(
    folder: str | os.PathLike[str],
    model: Any = None,
    *,
    warmup: int = 3,
    steps: int = 3,
    tokens_per_step: float | None = None,
    memory: bool = False,
    with_stack: bool = False,
    capture: bool | None = None,
    summary: bool = True,
    device: str | os.PathLike[str] | None = None,
) -> "Recorder":
    """Skips `warmup` steps, records `steps` into `folder/rank{N}.json.gz`, and prints the first screen.

    Use it in a `with` around the loop, and call `.step()` at the end of each step. `model`, a module or a list of
    them, adds module names, parameter sizes, its configuration and each step's tokens. `memory` records allocations,
    and `with_stack` source lines. If the warm-up captures a CUDA graph, that is profiled too, to give the replays
    their shapes; `capture=True` profiles the warm-up from its start, and `capture=False` never does. `device` is a
    built-in id or a device file, for the first screen.
    """
    models = arguments.models(model)
    plan = Plan(
        folder=arguments.folder(folder),
        models=lambda: models,
        warmup=_arguments.whole("warmup", warmup, 0),
        steps=_arguments.whole("steps", steps, 1),
        tokens_per_step=arguments.tokens(tokens_per_step),
        memory=memory,
        with_stack=with_stack,
        capture=None if capture is None else bool(capture),
        summary=summary,
        device=arguments.device(device),
    )
    return Recorder(plan)


class Recorder:
    """Made by `record`. A failure becomes one warning and ends the recording, never the training."""

    def __init__(self, plan: Plan) -> None:
        self.path: Path | None = None
        """This rank's trace, once it is written. Its folder holds the job."""
        self._plan = plan
        self._recording: Recording | None = None
        self._patches = Patches()
        self._fork_listener = forks.ForkListener(before=self._before_fork, in_child=self._leave_in_child)
        self._inherited: Recording | None = None
        self._thread = threading.current_thread()
        self._is_busy = False
        self._step_is_due = False
        self._must_stop = False
        self._has_ended_in_backward = False

    @property
    def active(self) -> bool:
        """Whether it is still warming up or recording."""
        return self._recording is not None

    def __enter__(self) -> "Recorder":
        if self._recording is None:
            self.path = None
            self._thread = threading.current_thread()
            self._step_is_due = False
            self._must_stop = False
            self._guarded(self._begin)
        return self

    def step(self) -> None:
        """Ends a step and begins the next. Once the recording is over it does nothing."""
        if self._recording is not None:
            compiler.call_unseen(self._step_when_possible)

    def __exit__(self, *exception: object) -> None:
        if self._recording is not None:
            self._guarded(self._end_with_the_loop)

    def cancel(self) -> None:
        """Stops, and writes nothing."""
        if self._recording is None:
            return
        if not self._is_own_thread() and self._recording.running_profiler is not None:
            # Only its own thread can stop the profiler. That thread finds this out when it next checks the limits.
            self._must_stop = True
            return
        recording, self._recording = self._recording, None
        self._has_ended_in_backward = backward.is_running()
        self._patches.undo()
        with suppress(ValueError):
            forks.listeners.remove(self._fork_listener)
        with suppress(Exception):
            recording.release()

    def _is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def _guarded(self, action: Callable[[], None]) -> None:
        if self._must_stop:
            self.cancel()
            return
        if not self._is_own_thread():
            self.cancel()
            warn("recording stopped: the profiler belongs to one thread, so call step() where the recording began")
            return
        self._is_busy = True
        try:
            action()
        except AnotherProfilerError as error:
            self.cancel()
            warn(f"not recording, since {error}")
        except Exception as error:
            self.cancel()
            warn(f"recording stopped, and the program goes on ({reason(error)})")
        except BaseException:
            self.cancel()
            raise
        finally:
            self._is_busy = False

    def _can_switch_profiler(self) -> bool:
        """Whether the profiler can be started or stopped at the place from which the program has called us."""
        if self._recording is None or self._is_busy or not self._is_own_thread():
            return False
        return not backward.is_running() and not profiling.is_capturing()

    # The usual course.

    def _begin(self) -> None:
        import torch

        other_profilers.refuse_if_running()
        compiler.hide(Recorder.step)
        self._recording = Recording(self._plan, self._check_limits)
        self._patches = Patches()
        other_profilers.watch(self._patches, self._before_another_profiler)
        backward.watch(self._patches, after=self._after_backward)
        self._patches.watch(torch.cuda.CUDAGraph, "capture_begin", before=self._before_graph_capture)
        forks.listeners.append(self._fork_listener)
        self._recording.begin_step()

    def _step_when_possible(self) -> None:
        # An optimizer that runs inside the backward pass steps once for each parameter. The step ends with the pass.
        if backward.is_running():
            self._step_is_due = True
        else:
            self._guarded(self._step)

    def _after_backward(self, *args: object, **kwargs: object) -> None:
        if self._step_is_due and self._can_switch_profiler():
            self._guarded(self._step)
        if self._has_ended_in_backward and not backward.is_running():
            self._has_ended_in_backward = False
            with suppress(Exception):
                profiling.stop_again_after_backward()

    def _step(self) -> None:
        assert self._recording is not None
        self._step_is_due = False
        if profiling.is_capturing():
            return
        self._recording.end_step()
        if self._recording.steps_recorded >= self._plan.steps:
            self._save()
        elif self._recording.is_full():
            megabytes = limits.MAX_RECORDING_BYTES // limits.MEGABYTE
            self._end_early(f"the recording reached its limit, as memory had grown by {megabytes} MB")
        else:
            self._recording.begin_step()

    def _end_with_the_loop(self) -> None:
        assert self._recording is not None
        done = self._recording.steps_done
        recorded = self._recording.steps_recorded
        # Without a warm-up, a block that never calls step() is recorded as it is.
        if recorded > 0 or self._plan.warmup == 0:
            say_once_for_job(
                f"the loop ended after {recorded} of the {self._plan.steps} steps to record; keeping what there is"
            )
            self._save()
            return
        warmup = self._plan.warmup
        self.cancel()
        advice = "run more steps or lower the warm-up" if done else "was step() called?"
        say_once_for_job(
            f"nothing was recorded: the loop ended after {done} steps, and the warm-up takes {warmup}; {advice}"
        )

    def _save(self, *, may_detach_cupti: bool = True) -> None:
        assert self._recording is not None
        job = self._recording.job()
        self.path = self._recording.save(may_detach_cupti=may_detach_cupti)
        self.cancel()
        announce(self.path, self._plan.folder, job, summary=self._plan.summary, device=self._plan.device)

    def _end_early(self, why: str, *, may_detach_cupti: bool = True) -> None:
        """Keeps the whole steps, if there are any."""
        assert self._recording is not None
        recorded = self._recording.steps_recorded
        if recorded > 0:
            say(f"{why}; keeping the {recorded} of {self._plan.steps} steps that were recorded")
            self._save(may_detach_cupti=may_detach_cupti)
        else:
            self.cancel()
            warn(f"nothing was recorded: {why}")

    # What the program may do in between.

    def _check_limits(self) -> None:
        if self._can_switch_profiler():
            self._guarded(self._keep_within_limits)

    def _keep_within_limits(self) -> None:
        assert self._recording is not None
        self._recording.end_capture_if_past_limit()
        overrun = self._recording.overrun()
        if overrun is not None:
            self._end_early(f"profiling reached its limit, as {overrun}")

    def _before_graph_capture(self, *args: object, **kwargs: object) -> None:
        recording = self._recording
        if recording is None:
            return
        if self._can_switch_profiler():
            self._guarded(lambda: recording.graph_is_captured(can_start_profiler=True))
        else:
            recording.graph_is_captured(can_start_profiler=False)

    def _before_another_profiler(self) -> None:
        if profiling.Profiling.is_being_made or self._recording is None:
            return
        if self._is_own_thread():
            self._stand_aside()
        elif self._recording.running_profiler is None:
            self.cancel()
            warn("nothing was recorded: another profiler starts")
        else:
            if self._thread is threading.main_thread():
                alarm.call_on_main_thread(self._stand_aside)
            self._wait_for_own_thread()

    def _stand_aside(self) -> None:
        if self._recording is not None and not self._is_busy:
            why = f"another profiler starts ({other_profilers.USE_THE_HANDLER})"
            # That profiler needs CUPTI at once, and detaching it takes a while.
            self._guarded(lambda: self._end_early(why, may_detach_cupti=False))

    def _wait_for_own_thread(self) -> None:
        deadline = time.monotonic() + STAND_ASIDE_SECONDS
        while self._recording is not None and time.monotonic() < deadline:
            time.sleep(0.01)

    def _before_fork(self) -> None:
        running = None if self._recording is None else self._recording.running_profiler
        if running is not None and not running.can_be_left_in_child() and self._can_switch_profiler():
            why = "the process forks, and on a GPU its child would go on recording allocations for good"
            self._guarded(lambda: self._end_early(f"{why} (start the loader's workers before the recorded steps)"))

    def _leave_in_child(self) -> None:
        # The child keeps the recording alive, since closing its open ranges would call into the profiler.
        self._inherited, self._recording = self._recording, None
        self._patches.undo()
        if self._inherited is not None:
            with suppress(Exception):
                self._inherited.leave_in_child()
