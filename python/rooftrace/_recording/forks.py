"""Tells a recording when its process forks, as it does for each of a DataLoader's workers."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from . import glibc


@dataclass(frozen=True)
class ForkListener:
    before: Callable[[], None]
    in_child: Callable[[], None]


listeners: list[ForkListener] = []
_has_profiled = False


def note_that_the_profiler_is_used() -> None:
    """From now on, and also after the recording, every child needs help to end."""
    global _has_profiled
    _has_profiled = True


def _before() -> None:
    for listener in list(listeners):
        listener.before()


def _in_child() -> None:
    while listeners:
        listeners.pop().in_child()
    if _has_profiled:
        glibc.skip_destructors_at_exit()


# Python cannot take a handler back, so these two stay. Windows does not fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
