"""Steps, as the calls of a script's outermost modules, where it has no optimizer."""

import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from . import compiler, ranges
from .hooks import ModuleHooks


class CallSteps:
    """The module that is called most marks the steps, so a pipeline's one-off encoder does not."""

    def __init__(self, on_first: Callable[[], None], on_step: Callable[[], None], guard: Callable[..., None]) -> None:
        self._on_first = on_first
        self._on_step = on_step
        self._guard = guard
        self._calls: dict[int, int] = {}
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._steps = 0
        self._stack: list[Any] = []
        self._global_handles: list[Any] = []
        self._own_hooks = ModuleHooks(self._before, self._after)
        self._thread = threading.main_thread().ident

    def watch(self) -> None:
        from torch.nn.modules import module

        compiler.hide(CallSteps._before)
        compiler.hide(CallSteps._after)
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global hooks")
        self._global_handles = [
            module.register_module_forward_pre_hook(self._before),
            module.register_module_forward_hook(self._after, always_call=True),
        ]

    def avoid_compiler(self) -> None:
        """Global hooks would be compiled into the graph, so from here on only the running outermost call is watched."""
        if not self._global_handles:
            return
        running = self._stack[:1]
        self.stop()
        for module in running:
            # The running call looks for its hooks again when it returns, and so finds ours.
            self._stack = [module]
            self._own_hooks.add(module)

    def stop(self) -> None:
        self._stack = []
        self._own_hooks.remove()
        while self._global_handles:
            self._global_handles.pop().remove()

    def models(self) -> list[Any]:
        return list(self._modules.values())

    def _before(self, module: Any, args: object, kwargs: object = None) -> None:
        if threading.get_ident() == self._thread:
            self._stack.append(module)
            if len(self._stack) == 1:
                compiler.call_unseen(self._guard, self._begin_call, module)

    def _after(self, module: Any, args: object, output: object) -> None:
        if threading.get_ident() == self._thread and self._stack and self._stack[-1] is module:
            self._stack.pop()
            if not self._stack:
                compiler.call_unseen(self._guard, self._end_call, module)

    def _begin_call(self, module: Any) -> None:
        # Losses and transforms are modules too, but have no parameters.
        if id(module) not in self._modules and next(module.parameters(), None) is not None:
            self._modules[id(module)] = module
            self._calls[id(module)] = 0
            self._on_first()

    def _end_call(self, module: Any) -> None:
        if id(module) in self._modules:
            self._calls[id(module)] += 1
            if self._calls[id(module)] > self._steps:
                self._steps += 1
                ranges.leave(module)  # This hook runs before the one that ends the range, which is inside the step.
                self._on_step()
