"""Opens a profiler range around each module's forward, and counts the tokens that the root is given."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from . import compiler
from .naming import Named


class Range:
    """A `record_function` that skips the dispatcher: it is cheaper, and selective checkpointing never sees it."""

    def __init__(self, name: str) -> None:
        import torch

        self._handle = torch._C._autograd._record_function_with_args_enter(name)

    def close(self) -> None:
        import torch

        torch._C._autograd._record_function_with_args_exit(self._handle)


class ModuleRanges:
    def __init__(self) -> None:
        self._tokens_by_root: Counter[int] = Counter()
        self.error: Exception | None = None
        """Hooks run inside the user's forward, so they keep an error for the recorder to find."""
        self._named: dict[int, Named] = {}
        self._open: dict[int, list[tuple[int, Range]]] = {}  # By thread: checkpoints recompute on autograd's.
        self._undo: list[Callable[[], None]] = []

    def attach(self, named: Sequence[Named]) -> None:
        import torch

        global _active, _is_compiling
        _active, _is_compiling = self, torch.compiler.is_dynamo_compiling
        compiler.hide(_before)
        compiler.hide(_after)
        compiler.hide(_around, callees=False)
        # A compiled function may call any module, and is guarded on the hooks of those that had some already.
        sees_all_graphs = not compiler.has_compiled() or any(_is_compiled(entry.watched) for entry in named)
        for entry in named:
            module = entry.watched
            if module is None:
                continue
            self._named[id(module)] = entry
            if compiler.compiles_call(module):
                self._undo.append(partial(setattr, module, "_compiled_call_impl", module._compiled_call_impl))
                module._compiled_call_impl = partial(_around, module, module._compiled_call_impl)
            elif sees_all_graphs or not (module._forward_pre_hooks or module._forward_hooks):
                self._undo.append(module.register_forward_pre_hook(_before, prepend=True, with_kwargs=True).remove)
                self._undo.append(module.register_forward_hook(_after, always_call=True).remove)

    @property
    def tokens(self) -> int:
        """A teacher and its student are given the same ones."""
        return max(self._tokens_by_root.values(), default=0)

    def detach(self) -> None:
        global _active
        if _active is self:
            _active = None
        while self._undo:
            self._undo.pop()()
        for stack in self._open.values():
            while stack:
                stack.pop()[1].close()
        self._named.clear()

    def enter(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            entry = self._named.get(id(module))
            if entry is not None:
                self._open.setdefault(threading.get_ident(), []).append((id(module), Range(entry.label)))
                if entry.is_root:
                    self._tokens_by_root[id(module)] += count_tokens(args, kwargs)
        except Exception as error:
            self.error = error

    def leave(self, module: Any) -> None:
        try:
            stack = self._open.get(threading.get_ident())
            if stack and stack[-1][0] == id(module):
                stack.pop()[1].close()
        except Exception as error:
            self.error = error


def count_tokens(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    import torch

    given = [kwargs, *args, *kwargs.values()]
    by_name = [value.get("input_ids") for value in given if isinstance(value, dict)]
    # One number for each sample is a label or a time step.
    sequences = [value for value in given if isinstance(value, torch.Tensor) and value.dim() > 1]
    for value in by_name + sequences:
        # Bytes are pixels or masks. An embedding takes only these two types.
        if isinstance(value, torch.Tensor) and value.dtype in (torch.int32, torch.int64):
            return int(value.numel())
    return 0


def _is_compiled(module: Any) -> bool:
    return compiler.compiles_call(module) or compiler.compiles_forward(module)


# The hooks are plain functions that hold nothing, so a model can be copied or pickled while it has them.
_active: ModuleRanges | None = None
_is_compiling: Callable[[], bool] = bool


def _before(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not _is_compiling() and _active is not None:
        _active.enter(module, args, kwargs)


def _after(module: Any, args: object, output: object) -> None:
    if not _is_compiling() and _active is not None:
        _active.leave(module)


def leave(module: Any) -> None:
    _after(module, None, None)


def _around(module: Any, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _before(module, args, kwargs)
    try:
        return call(*args, **kwargs)
    finally:
        _after(module, args, None)
