"""Drives a Recorder from outside a script, by watching what the script does with torch."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .calls import CallSteps
from .imports import after_import
from .messages import reason, say_once_for_job, warn
from .optimizers import OptimizerSteps
from .other_profilers import USE_THE_HANDLER
from .patches import Patches
from .profiling import Profiling
from .recorder import Recorder
from .recording import Plan
from .trained import trained_models

DEEPSPEED_ENGINE = "deepspeed.runtime.engine"


class Watcher:
    def __init__(self, plan: Plan, steps_from: str) -> None:
        self._plan = plan
        self._steps_from = steps_from
        self._process = os.getpid()
        self._patches = Patches()
        self._optimizers = OptimizerSteps(self._optimizer_made, self._step, self._guard)
        self._calls = CallSteps(self._module_called, self._step, self._guard)
        self._recorder: Recorder | None = None
        self._has_optimizer = False
        self._has_stepped = False
        self._is_over = False

    def watch(self) -> None:
        after_import("torch", lambda: self._guard(self._watch_torch))
        after_import("torch._dynamo", lambda: self._guard(self._watch_compiler))
        if self._steps_from != "calls":
            after_import(DEEPSPEED_ENGINE, lambda: self._guard(self._watch_deepspeed))

    def finish(self, *, script_failed: bool) -> None:
        self._guard(self._finish, script_failed)

    def _guard(self, action: Callable[..., None], *args: Any) -> None:
        """Everything that the script's own calls set off passes through here."""
        if self._is_over or self._process != os.getpid():
            return
        try:
            action(*args)
        except Exception as error:
            self._give_up(f"recording stopped, and the program goes on ({reason(error)})")

    def _give_up(self, text: str) -> None:
        if self._recorder is None or self._recorder.active:
            warn(text)
        if self._recorder is not None:
            self._recorder.cancel()
        self._stop_watching()

    def _stop_watching(self) -> None:
        self._is_over = True
        self._calls.stop()
        self._optimizers.stop()
        self._patches.undo()

    def _watch_torch(self) -> None:
        import torch

        self._patches.watch(torch.profiler.profile, "__init__", after=self._after_profiler_made)
        if self._steps_from != "calls":
            self._optimizers.watch()
        if self._steps_from != "optimizer":
            self._calls.watch()

    def _watch_compiler(self) -> None:
        callbacks = sys.modules["torch._dynamo"].callback_handler
        callbacks.register_start_callback(lambda *_: self._guard(self._calls.avoid_compiler))

    def _watch_deepspeed(self) -> None:
        self._optimizers.watch_deepspeed(sys.modules[DEEPSPEED_ENGINE].DeepSpeedEngine)

    def _after_profiler_made(self, /, *args: object, **kwargs: object) -> None:
        # The script's profiler may not start for a long time, but it should get the process's first session.
        if not Profiling.is_being_made:
            self._guard(self._give_up, f"not recording, since the script has its own profiler; {USE_THE_HANDLER}")

    def _module_called(self) -> None:
        if self._recorder is None:
            self._begin(self._calls.models)

    def _optimizer_made(self) -> None:
        if not self._has_optimizer:
            self._has_optimizer = True
            self._calls.stop()
            if self._recorder is not None:  # The calls so far were a check of the model, and training is to come.
                self._recorder.cancel()
            self._begin(lambda: trained_models(self._optimizers.made))

    def _begin(self, models: Callable[[], list[Any]]) -> None:
        self._has_stepped = False
        self._recorder = Recorder(replace(self._plan, models=models))
        self._recorder.__enter__()
        if not self._recorder.active:  # It has said why.
            self._stop_watching()

    def _step(self) -> None:
        self._has_stepped = True
        if self._recorder is None:
            return
        self._recorder.step()
        if self._recorder.active:
            return
        if self._has_optimizer or self._recorder.path is None:
            self._stop_watching()
        else:
            self._calls.stop()  # An optimizer may still come, and then training is recorded too.

    def _finish(self, script_failed: bool) -> None:
        recorder = self._recorder
        if recorder is not None and (self._has_stepped or not recorder.active):
            recorder.__exit__()
        else:
            if recorder is not None:
                recorder.cancel()
            if not script_failed:
                say_once_for_job(f"nothing was recorded: {self._why_no_steps()}")
        self._stop_watching()

    def _why_no_steps(self) -> str:
        if self._has_optimizer:
            return "the optimizer never stepped; try --steps-from calls"
        return "saw no optimizer or module at work in this process; use rooftrace.record in it"
