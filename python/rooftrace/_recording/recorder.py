"""`rooftrace.record`: the boundary that no error of the recorder's crosses."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _arguments
from . import arguments, compiler, profiling
from .folder import rank_and_size
from .messages import reason, say, warn
from .recording import Plan, Recording
from .screen import announce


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
) -> "Recorder":
    """Skips `warmup` steps, records `steps` into `folder/rank{N}.json.gz`, and prints the first screen.

    Use it in a `with` around the loop, and call `.step()` at the end of each step. `model`, a module or a list of
    them, adds module names, parameter sizes, its configuration and tokens per step. `memory` records allocations, and
    `with_stack` source lines. `capture` profiles the warm-up too, to give replayed graphs their shapes; by default it
    does so on a GPU.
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
        capture=capture,
        summary=summary,
    )
    return Recorder(plan)


class Recorder:
    """Made by `record`. A failure becomes one warning and ends the recording, never the training."""

    def __init__(self, plan: Plan) -> None:
        self.path: Path | None = None
        """This rank's trace, once it is written. Its folder holds the job."""
        self._plan = plan
        self._recording: Recording | None = None
        self._owner = (os.getpid(), threading.get_ident())

    @property
    def active(self) -> bool:
        """Whether it is still warming up or recording."""
        return self._recording is not None

    def __enter__(self) -> "Recorder":
        if self._recording is None:
            self.path, self._owner = None, (os.getpid(), threading.get_ident())
            self._guarded(self._begin)
        return self

    def step(self) -> None:
        """Ends a step and begins the next. Once the recording is over it does nothing."""
        if self._recording is not None:
            self._guarded(self._step)

    def __exit__(self, *exception: object) -> None:
        if self._recording is not None:
            self._guarded(self._end_early)

    def cancel(self) -> None:
        """Stops, and writes nothing."""
        recording, self._recording = self._recording, None
        if recording is not None:
            with suppress(Exception):
                recording.release()

    def _guarded(self, action: Callable[[], None]) -> None:
        process, thread = self._owner
        if process != os.getpid():  # A forked child inherits the recorder.
            return
        try:
            if thread != threading.get_ident():
                raise RuntimeError("the profiler belongs to one thread; call step() where the recording began")
            action()
        except Exception as error:
            self.cancel()
            warn(f"recording stopped, and the program goes on ({reason(error)})")
        except BaseException:
            self.cancel()
            raise

    def _begin(self) -> None:
        compiler.hide(Recorder.step)
        self._recording = Recording(self._plan)
        self._recording.begin_step()

    def _step(self) -> None:
        assert self._recording is not None
        if profiling.is_capturing():
            return
        self._recording.end_step()
        if self._recording.steps_recorded < self._plan.steps:
            self._recording.begin_step()
        else:
            self._save(self._recording)

    def _end_early(self) -> None:
        assert self._recording is not None
        plan, done, recorded = self._plan, self._recording.steps_done, self._recording.steps_recorded
        if recorded < 0 or (recorded == 0 and plan.warmup > 0):
            self.cancel()
            advice = "run more steps or lower the warm-up" if done else "was step() called?"
            text = f"nothing was recorded: the loop ended after {done} steps, and the warm-up takes {plan.warmup}"
            if rank_and_size()[0] == 0:
                say(f"{text}; {advice}")
            return
        if rank_and_size()[0] == 0:
            say(f"the loop ended after {recorded} of the {plan.steps} steps to record; keeping what there is")
        self._save(self._recording)

    def _save(self, recording: Recording) -> None:
        self.path = recording.save()
        self.cancel()
        announce(self.path, self._plan.folder, summary=self._plan.summary)
