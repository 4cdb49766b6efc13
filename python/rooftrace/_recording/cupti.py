"""Detaches CUPTI, NVIDIA's profiling library, once the recording is over.

Kineto leaves CUPTI attached unless `TEARDOWN_CUPTI=1`, and users report that this slows later steps by 10 to 20%
(pytorch issues 144455 and 146604). Detaching has its own risks: PyTorch turns it off for CUDA graphs, and Kineto's
maintainers call it reliable only from CUDA 12.6 on. So we detach only without graphs, and only from that version on.
None of this has been measured on a GPU.
"""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

VARIABLE = "TEARDOWN_CUPTI"
FIRST_RELIABLE_CUDA = (12, 6)
# Kineto detaches on a thread of its own, which reads the variable again when it has finished.
THREAD_SECONDS = 0.1


def is_attached() -> bool:
    import torch

    return torch.version.cuda is not None and bool(torch.cuda.is_initialized())


def reason_to_stay(*, has_seen_graphs: bool) -> str | None:
    """Why CUPTI should not be detached, or None if it should."""
    import torch

    if VARIABLE in os.environ:
        return None if os.environ[VARIABLE] == "1" else f"{VARIABLE} is {os.environ[VARIABLE]}"
    version = tuple(int(part) for part in str(torch.version.cuda).split(".")[:2])
    if version < FIRST_RELIABLE_CUDA:
        return "detaching it is unreliable before CUDA 12.6"
    if has_seen_graphs or any(issubclass(type(thing), torch.cuda.CUDAGraph) for thing in gc.get_objects()):
        return "detaching it can crash a program that uses CUDA graphs"
    return None


@contextmanager
def detaching() -> Iterator[None]:
    """A profiler that stops inside this block detaches CUPTI."""
    import torch

    was_set = VARIABLE in os.environ
    os.environ[VARIABLE] = "1"
    try:
        yield
        # Kineto's thread waits for the next CUDA call, and the program may be about to end without making one.
        time.sleep(THREAD_SECONDS)
        torch.cuda.synchronize()
        time.sleep(THREAD_SECONDS)
    finally:
        if not was_set:
            del os.environ[VARIABLE]
