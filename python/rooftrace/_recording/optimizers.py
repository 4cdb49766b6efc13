"""Steps, as a script's optimizers take them."""

import functools
import gc
import weakref
from collections.abc import Callable
from typing import Any

from . import compiler


class OptimizerSteps:
    """A step ends when every optimizer in use has stepped."""

    def __init__(self, on_made: Callable[[], None], on_step: Callable[[], None], guard: Callable[..., None]) -> None:
        self._on_made, self._on_step, self._guard = on_made, on_step, guard
        self._made: weakref.WeakSet[Any] = weakref.WeakSet()
        self._awaited: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stepped: weakref.WeakSet[Any] = weakref.WeakSet()
        self._wrappers: set[Callable[..., Any]] = set()
        self._depth = 0

    def made(self, optimizer: Any) -> None:
        self._made.add(optimizer)
        self._awaited.add(optimizer)
        # PyTorch's step hooks run inside its `Optimizer.step` range, where a step cannot end.
        kind = type(optimizer)
        if kind.step not in self._wrappers:
            kind.step = self._wrap(kind.step)
            self._wrappers.add(kind.step)
        self._on_made()

    def models(self) -> list[Any]:
        """The outermost modules that hold what is trained; or the largest, if the optimizers train copies."""
        import torch

        modules = [thing for thing in gc.get_objects() if issubclass(type(thing), torch.nn.Module)]
        modules = [module for module in modules if "_modules" in vars(module)]
        children = {id(child) for module in modules for child in module.children()}
        roots = sorted((module for module in modules if id(module) not in children), key=_size, reverse=True)
        groups = [group for optimizer in self._made for group in optimizer.param_groups]
        trained = {id(parameter) for group in groups for parameter in group["params"]}
        return [root for root in roots if not trained.isdisjoint(map(id, root.parameters()))] or roots[:1]

    def _wrap(self, step: Callable[..., Any]) -> Callable[..., Any]:
        from torch.compiler import is_dynamo_compiling

        @functools.wraps(step)
        def counted_step(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return step(optimizer, *args, **kwargs)
            self._depth += 1
            try:
                result = step(optimizer, *args, **kwargs)
            finally:
                self._depth -= 1
            self._guard(self._has_stepped, optimizer)
            return result

        compiler.hide(counted_step, callees=False)
        return counted_step

    def _has_stepped(self, optimizer: Any) -> None:
        if self._depth > 0:  # One optimizer drives another, or calls its base class.
            self._awaited.discard(optimizer)
            return
        if optimizer in self._stepped:  # The others sit steps out, and are no longer waited for.
            self._awaited = self._stepped.copy()
            self._stepped.clear()
        self._awaited.add(optimizer)
        self._stepped.add(optimizer)
        if self._awaited <= self._stepped:
            self._stepped.clear()
            self._on_step()


def _size(module: Any) -> int:
    import torch

    return sum(parameter.numel() for parameter in module.parameters() if not torch.nn.parameter.is_lazy(parameter))
