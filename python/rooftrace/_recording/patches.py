"""Watches calls of PyTorch's functions for a while, and then puts the functions back."""

import functools
from collections.abc import Callable
from typing import Any

from . import compiler

Listener = Callable[..., None]


class Patches:
    def __init__(self) -> None:
        self._is_active = True
        self._replaced: list[tuple[Any, str, Any, Any]] = []

    def watch(
        self,
        owner: Any,
        name: str,
        *,
        before: Listener | None = None,
        after: Listener | None = None,
        failed: Listener | None = None,
    ) -> None:
        """Tells the listeners of each call of `owner.name`. They get the call's arguments, and must not raise."""
        from torch.compiler import is_dynamo_compiling

        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or not self._is_active:
                return original(*args, **kwargs)
            if before is not None:
                compiler.call_unseen(before, *args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException:
                if failed is not None:
                    compiler.call_unseen(failed, *args, **kwargs)
                raise
            if after is not None:
                compiler.call_unseen(after, *args, **kwargs)
            return result

        compiler.hide(watched)
        setattr(owner, name, watched)
        self._replaced.append((owner, name, original, watched))

    def silence(self) -> None:
        """The replacements stay, but only pass calls on."""
        self._is_active = False

    def undo(self) -> None:
        self.silence()
        while self._replaced:
            owner, name, original, watched = self._replaced.pop()
            # If someone else has replaced ours in turn, theirs has to stay.
            if getattr(owner, name) is watched:
                setattr(owner, name, original)
