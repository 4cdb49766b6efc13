"""Tells when autograd is at work.

The profiler must not start or stop inside a backward pass. On a GPU the pass runs on autograd's own thread, and on a
CPU the engine puts the profiler's earlier state back when the pass ends.
"""

from .patches import Listener, Patches


def is_running() -> bool:
    """Whether the caller is inside a backward pass, as a gradient hook or a checkpoint's recomputation is."""
    import torch

    return bool(torch._C._current_graph_task_id() != -1)


def watch(patches: Patches, *, before: Listener | None = None, after: Listener | None = None) -> None:
    """The listeners hear of every pass, also of one that runs inside another."""
    import torch

    patches.watch(torch.autograd, "_engine_run_backward", before=before, after=after)
