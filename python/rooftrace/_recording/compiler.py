"""Keeps the recorder out of torch.compile's sight, without importing the compiler for a program that has none.

Between two graphs, Dynamo compiles every Python function that is called, and so it would compile ours. Each function
that the user's program can call is therefore marked with `hide`, and does its work through `call_unseen`.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def hide(function: Callable[..., Any]) -> None:
    """Dynamo runs this function as plain Python. It still sees the functions that this one calls."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    for code in (function.__code__, call_unseen.__code__):
        if hasattr(frames, "set_code_exec_strategy"):
            actions = frames._FrameAction
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT))
        else:
            frames.skip_code(code)


def call_unseen(action: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Calls `action` with Dynamo switched off."""
    set_eval_frame = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
    callback = set_eval_frame(None)
    try:
        return action(*args, **kwargs)
    finally:
        set_eval_frame(callback)


def has_compiled() -> bool:
    utils = sys.modules.get("torch._dynamo.utils")
    return utils is not None and utils.counters["stats"]["unique_graphs"] > 0


def compiles_forward(module: Any) -> bool:
    """`torch.compile(module)`, or a compiled `forward`. The module's own hooks run outside the graph."""
    forward = getattr(module, "forward", None)
    return hasattr(forward, "_torchdynamo_orig_callable") and not getattr(forward, "_torchdynamo_disable", False)


def compiles_call(module: Any) -> bool:
    """`module.compile()`. The module's own hooks would be compiled too."""
    return getattr(module, "_compiled_call_impl", None) is not None
