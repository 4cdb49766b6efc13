"""Forward hooks that stay out of every copy of their module.

A module keeps its hooks in dictionaries of its own, so `torch.save(model)` and `copy.deepcopy(model)` take them along.
Both ask each dictionary how to rebuild it, through `__reduce_ex__`. While our hooks are in a dictionary, we answer
that question for it, and leave them out. TorchScript compiles a module's hooks, so ours come off while it works.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from .patches import Patches

Hook = Callable[..., None]

HOOK_DICTIONARIES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_always_called",
)

# The ids of all our hooks. Two sets of hooks can share a module, and so a dictionary.
_our_ids: set[int] = set()


class ModuleHooks:
    """`before(module, args, kwargs)` and `after(module, args, output)` run around the calls of each added module."""

    def __init__(self, before: Hook, after: Hook) -> None:
        self._before = before
        self._after = after
        self._modules: list[Any] = []
        self._handles: list[Any] = []
        self._patches: Patches | None = None
        self._scripting_depth = 0

    def add(self, module: Any) -> None:
        if self._patches is None:
            self._patches = Patches()
            self._watch_torchscript(self._patches)
        self._modules.append(module)
        self._register(module)

    def remove(self) -> None:
        if self._patches is not None:
            self._patches.undo()
            self._patches = None
        self._unregister_all()
        self._remove_copies()
        self._modules.clear()

    def _remove_copies(self) -> None:
        """Quantisation swaps modules for new ones, and registers the old ones' hooks on them."""
        seen: set[Any] = set()
        for watched in self._modules:
            for _, module in watched.named_modules(memo=seen):
                for hooks in (module._forward_pre_hooks, module._forward_hooks):
                    for key, hook in list(hooks.items()):
                        if hook is self._before or hook is self._after:
                            del hooks[key]

    def _watch_torchscript(self, patches: Patches) -> None:
        # PyTorch is removing TorchScript, piece by piece.
        scripting = sys.modules.get("torch.jit._recursive")
        if hasattr(scripting, "create_script_module"):
            end = self._end_scripting
            patches.watch(scripting, "create_script_module", before=self._begin_scripting, after=end, failed=end)

    def _register(self, module: Any) -> None:
        handles = [
            module.register_forward_pre_hook(self._before, prepend=True, with_kwargs=True),
            module.register_forward_hook(self._after, always_call=True),
        ]
        self._handles += handles
        _our_ids.update(handle.id for handle in handles)
        for name in HOOK_DICTIONARIES:
            hooks = getattr(module, name)
            hooks.__reduce_ex__ = partial(_rebuild_without_our_hooks, hooks)

    def _unregister_all(self) -> None:
        while self._handles:
            handle = self._handles.pop()
            handle.remove()
            _our_ids.discard(handle.id)
        for module in self._modules:
            for name in HOOK_DICTIONARIES:
                hooks = getattr(module, name)
                if _our_ids.isdisjoint(hooks):
                    vars(hooks).pop("__reduce_ex__", None)

    def _begin_scripting(self, *args: object, **kwargs: object) -> None:
        self._scripting_depth += 1
        self._unregister_all()

    def _end_scripting(self, *args: object, **kwargs: object) -> None:
        self._scripting_depth -= 1
        if self._scripting_depth == 0:
            for module in self._modules:
                self._register(module)


def _rebuild_without_our_hooks(hooks: dict[int, Any], protocol: int) -> tuple[Any, ...]:
    """What `OrderedDict.__reduce_ex__` would give if our hooks were not there."""
    kept = OrderedDict((key, hook) for key, hook in hooks.items() if key not in _our_ids)
    return tuple(kept.__reduce_ex__(protocol))
