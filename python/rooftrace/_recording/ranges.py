"""Opens a profiler range around each module's forward, and reports the outermost calls."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from . import backward, compiler
from .hooks import ModuleHooks
from .naming import Named

OnCall = Callable[[Named, tuple[Any, ...], dict[str, Any]], None]


class Range:
    """A `record_function` that skips the dispatcher: it is cheaper, and selective checkpointing never sees it."""

    def __init__(self, name: str) -> None:
        import torch

        self._handle = torch._C._autograd._record_function_with_args_enter(name)

    def close(self) -> None:
        import torch

        torch._C._autograd._record_function_with_args_exit(self._handle)


class ModuleRanges:
    def __init__(self, on_model_call: OnCall) -> None:
        self.error: Exception | None = None
        """Hooks run inside the user's forward, so they keep an error for the recorder to find."""
        self._on_model_call = on_model_call
        self._named: dict[int, Named] = {}
        self._open: dict[int, list[tuple[int, Range]]] = {}  # By thread: checkpoints recompute on autograd's.
        self._hooks = ModuleHooks(_before, _after)
        self._compiled: list[tuple[Any, partial[Any]]] = []

    def attach(self, named: Sequence[Named]) -> None:
        import torch

        global _active, _is_compiling
        _active = self
        _is_compiling = torch.compiler.is_dynamo_compiling
        for function in (_before, _after, _around):
            compiler.hide(function)
        # A compiled function may call any module, and is guarded on the hooks of those that had some already.
        sees_all_graphs = not compiler.has_compiled() or any(_is_compiled(entry.watched) for entry in named)
        for entry in named:
            module = entry.watched
            if module is None:
                continue
            self._named[id(module)] = entry
            if compiler.compiles_call(module):
                # PyTorch leaves this attribute out of pickles and copies.
                wrapper = partial(_around, module, module._compiled_call_impl)
                module._compiled_call_impl = wrapper
                self._compiled.append((module, wrapper))
            elif sees_all_graphs or not (module._forward_pre_hooks or module._forward_hooks):
                self._hooks.add(module)

    def detach(self) -> None:
        self.remove_hooks()
        for stack in list(self._open.values()):
            while stack:
                _, opened = stack.pop()
                opened.close()

    def remove_hooks(self) -> None:
        global _active
        if _active is self:
            _active = None
        self._hooks.remove()
        while self._compiled:
            module, wrapper = self._compiled.pop()
            if module._compiled_call_impl is wrapper:  # The program may have compiled the module again.
                module._compiled_call_impl = wrapper.args[1]
        self._named.clear()

    def enter(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            entry = self._named.get(id(module))
            if entry is None:
                return
            stack = self._open.setdefault(threading.get_ident(), [])
            # Lightning's training_step often calls the model's parts, and never the root.
            is_model = entry.is_root or (not stack and entry.has_parameters)
            stack.append((id(module), Range(entry.label)))
            # A checkpoint calls the module again inside the backward pass, with the same tokens.
            if is_model and not backward.is_running():
                self._on_model_call(entry, args, kwargs)
        except Exception as error:
            self.error = error

    def leave(self, module: Any) -> None:
        try:
            stack = self._open.get(threading.get_ident())
            if stack and stack[-1][0] == id(module):
                _, opened = stack.pop()
                opened.close()
        except Exception as error:
            self.error = error


def _is_compiled(module: Any) -> bool:
    return compiler.compiles_call(module) or compiler.compiles_forward(module)


# The hooks are plain functions, so that Dynamo finds nothing in them to guard on if it compiles while they are there.
_active: ModuleRanges | None = None
_is_compiling: Callable[[], bool] = bool


def _before(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
    """PyTorch leaves out `kwargs` if the hook is removed while the module's hooks are being called."""
    if not _is_compiling() and (active := _active) is not None:
        compiler.call_unseen(active.enter, module, args, kwargs or {})


def _after(module: Any, args: object, output: object) -> None:
    if not _is_compiling() and (active := _active) is not None:
        compiler.call_unseen(active.leave, module)


def leave(module: Any) -> None:
    _after(module, None, None)


def _around(module: Any, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _before(module, args, kwargs)
    try:
        return call(*args, **kwargs)
    finally:
        _after(module, args, None)
