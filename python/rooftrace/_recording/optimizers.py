"""Steps, as a script's optimizers take them.

A step ends when every optimizer in use has stepped. Four things complicate that:

- One optimizer may drive others. GradScaler and DeepSpeed's engine do too, and they skip the optimizer when gradients
  overflow. So only the outermost call counts, whether or not it reaches an optimizer.
- An optimizer may step several times for one backward pass, once for each parameter group. So we count its calls
  between two backward passes, and expect as many the next time.
- Optimizers may step inside the backward pass, one for each parameter. Together they count as one, when the pass ends.
- An optimizer may sit steps out, or never step. Once another has stepped twice without it, it is no longer
  waited for. A GAN whose generator trains in every fifth iteration so has one step for each of the critic's.
"""

import weakref
from collections.abc import Callable
from typing import Any

from . import backward
from .patches import Patches

# An optimizer that has stepped this often without a backward pass, and twice for each of its parameter groups, gets
# its gradients in some other way.
MANY_CALLS = 8


class _InBackward:
    """Stands for all the optimizers that step inside the backward pass."""


class OptimizerSteps:
    def __init__(self, on_made: Callable[[], None], on_step: Callable[[], None], guard: Callable[..., None]) -> None:
        self.made: weakref.WeakSet[Any] = weakref.WeakSet()
        self._on_made = on_made
        self._on_step = on_step
        self._guard = guard
        self._awaited: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stepped: weakref.WeakSet[Any] = weakref.WeakSet()
        self._sitting_out: weakref.WeakSet[Any] = weakref.WeakSet()
        self._most_calls = MANY_CALLS
        self._calls_since_backward: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._usual_calls: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._has_seen_backward = False
        self._in_backward = _InBackward()
        self._has_stepped_in_backward = False
        self._depth = 0
        self._patches = Patches()
        self._step_patches = Patches()
        self._watched_steps: set[Callable[..., Any]] = set()

    def watch(self) -> None:
        import torch

        self._patches.watch(torch.optim.Optimizer, "__init__", after=self._after_init)
        self._patches.watch(
            torch.amp.GradScaler, "step", before=self._enter, after=self._after_scaler, failed=self._leave
        )
        backward.watch(self._patches, before=self._before_backward, after=self._after_backward)
        # A replayed graph may hold the backward pass.
        self._patches.watch(torch.cuda.CUDAGraph, "replay", before=self._before_backward)

    def watch_deepspeed(self, engine_class: Any) -> None:
        # The engine's public step() is also called for each accumulated batch.
        if hasattr(engine_class, "_take_model_step"):
            self._watch_step(engine_class, "_take_model_step")

    def stop(self) -> None:
        self._patches.undo()
        # Compiled code may be guarded on these functions, and putting the old ones back would compile it again.
        self._step_patches.silence()

    def _watch_step(self, kind: Any, name: str) -> None:
        if getattr(kind, name) not in self._watched_steps:
            self._step_patches.watch(kind, name, before=self._enter, after=self._after_step, failed=self._leave)
            self._watched_steps.add(getattr(kind, name))

    def _after_init(self, optimizer: Any, /, *args: object, **kwargs: object) -> None:
        self._guard(self._add, optimizer)

    def _add(self, optimizer: Any) -> None:
        self.made.add(optimizer)
        self._awaited.add(optimizer)
        self._most_calls = max(self._most_calls, 2 * len(optimizer.param_groups))
        # PyTorch's step hooks run inside its `Optimizer.step` range, where a step cannot end.
        self._watch_step(type(optimizer), "step")
        self._on_made()

    def _enter(self, /, *args: object, **kwargs: object) -> None:
        self._depth += 1

    def _leave(self, /, *args: object, **kwargs: object) -> None:
        self._depth -= 1

    def _after_step(self, optimizer: Any, /, *args: object, **kwargs: object) -> None:
        self._leave()
        self._guard(self._has_stepped, optimizer)

    def _after_scaler(self, scaler: Any, /, *args: object, **kwargs: object) -> None:
        self._after_step(args[0] if args else kwargs.get("optimizer"))

    def _before_backward(self, /, *args: object, **kwargs: object) -> None:
        if not backward.is_running():
            self._has_seen_backward = True
            self._usual_calls.update(self._calls_since_backward)
            self._calls_since_backward.clear()

    def _after_backward(self, /, *args: object, **kwargs: object) -> None:
        if self._has_stepped_in_backward and not backward.is_running():
            self._has_stepped_in_backward = False
            self._guard(self._has_stepped, self._in_backward)

    def _has_stepped(self, optimizer: Any) -> None:
        if backward.is_running():
            self._awaited.discard(optimizer)
            self._has_stepped_in_backward = True
        elif self._depth > 0:
            self._awaited.discard(optimizer)
        elif self._is_last_call(optimizer):
            self._has_finished(optimizer)

    def _is_last_call(self, optimizer: Any) -> bool:
        """Whether this call is the last that the optimizer usually makes for one backward pass."""
        if not self._has_seen_backward:  # The script gets its gradients in some other way.
            return True
        calls = self._calls_since_backward.get(optimizer, 0) + 1
        if calls > self._most_calls:
            self._has_seen_backward = False
            self._calls_since_backward.clear()
            return True
        self._calls_since_backward[optimizer] = calls
        return calls == self._usual_calls.get(optimizer, 1)

    def _has_finished(self, optimizer: Any) -> None:
        if optimizer in self._stepped:
            self._sitting_out |= self._awaited
            self._sitting_out -= self._stepped
            self._awaited = self._stepped.copy()
            self._stepped.clear()
        if optimizer not in self._sitting_out:
            self._awaited.add(optimizer)
        self._stepped.add(optimizer)
        if self._awaited <= self._stepped:
            self._stepped.clear()
            self._on_step()
