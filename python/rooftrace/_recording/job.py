"""Which job this process belongs to, and which rank of it this process is.

The ranks of a job need one id that no other job has. They cannot agree on it through a collective, since not every
rank need be recording. So each offers a random id to the process group's store, which keeps the first.
"""

import hashlib
import os
import sys
import uuid
from dataclasses import dataclass
from typing import Any

# Without a process group, these tell one launch from another.
LAUNCH_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)


@dataclass(frozen=True)
class Job:
    id: str
    rank: int
    size: int
    """1 without a process group, since only with one do traces say whose they are."""


def current_job() -> Job:
    return job_of_process_group() or job_of_launcher()


def current_rank() -> int:
    distributed = _process_group()
    if distributed is not None:
        return int(distributed.get_rank())
    return _rank_of_launcher() or 0


def job_of_process_group() -> Job | None:
    distributed = _process_group()
    if distributed is None:
        return None
    # The store of torchrun outlives a restart of the workers.
    key = f"rooftrace/job/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
    try:
        store = distributed.distributed_c10d._get_default_store()
        agreed = store.compare_set(key, "", uuid.uuid4().hex).decode()
    except RuntimeError:  # The store's server has ended, or this kind of store cannot compare and set.
        agreed = job_of_launcher().id
    return Job(agreed, distributed.get_rank(), distributed.get_world_size())


def job_of_launcher() -> Job:
    rank = _rank_of_launcher()
    if rank is None:
        return Job(uuid.uuid4().hex, rank=0, size=1)
    launch = [os.environ.get(name) for name in LAUNCH_VARIABLES]
    is_on_one_machine = os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE")
    if is_on_one_machine and "SLURM_PROCID" not in os.environ:
        launch.append(str(os.getppid()))
    digest = hashlib.blake2b(repr(launch).encode(), digest_size=16)
    return Job(digest.hexdigest(), rank, size=1)


def _process_group() -> Any:
    """`torch.distributed`, if it has a process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed
    return None


def _rank_of_launcher() -> int | None:
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or ""
    return int(rank) if rank.isdecimal() else None
