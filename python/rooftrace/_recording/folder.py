"""Where a recording goes.

A folder holds the traces of one job. It belongs to the job whose trace arrived first, and each trace names its job in
its first bytes. Every rank tries `folder`, `folder/run2`, `folder/run3` and so on, and takes the first that is empty
or its own job's. So the ranks of a job end up together without talking to each other, however many jobs run at once.
"""

import gzip
import itertools
import os
import re
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from .job import Job

TRACE = re.compile(r"[^.].*\.json(\.gz|\.zst)?")
RANK_FILE = re.compile(r"rank\d+\.json\.gz")
CAPTURES = "captures"
# Whoever makes this folder may put the first trace beside it. Making a folder is atomic, also on NFS.
LOCK = ".rooftrace-first-trace"
# The lock is held for a rename or two. One that stays for longer was left by a process that was killed.
LOCK_SECONDS = 5.0
# The job's id comes right after the version, well within this many bytes.
OPENING_BYTES = 200


@dataclass(frozen=True)
class Finished:
    """Whole files that have only temporary names so far."""

    trace: Path
    capture: Path | None


def file_name(rank: int) -> str:
    return f"rank{rank}.json.gz"


def publish(files: Finished, asked: Path, job: Job) -> Path:
    """Gives the files their names, in `asked` or a folder inside it. Returns the trace's path."""
    folder = asked
    for number in itertools.count(2):
        if _try_folder(files, folder, job):
            break
        folder = asked / f"run{number}"
    return folder / file_name(job.rank)


def _try_folder(files: Finished, folder: Path, job: Job) -> bool:
    if os.path.lexists(folder) and not folder.is_dir():
        return False
    folder.mkdir(exist_ok=True)
    lock = folder / LOCK
    deadline = time.monotonic() + LOCK_SECONDS
    while not _traces_in(folder):
        try:
            lock.mkdir()
        except FileExistsError:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
            continue
        try:
            if not _traces_in(folder):
                return not _traces_in(folder / CAPTURES) and _move_into(files, folder, job)
        finally:
            lock.rmdir()
    return _belongs_to(folder, job) and _move_into(files, folder, job)


def _traces_in(folder: Path) -> list[str]:
    if not folder.is_dir():
        return []
    return sorted(name for name in os.listdir(folder) if TRACE.fullmatch(name))


def _belongs_to(folder: Path, job: Job) -> bool:
    # Other files may have come since our first rank did, and must not send the later ranks elsewhere.
    ranks = [name for name in _traces_in(folder) if RANK_FILE.fullmatch(name)]
    if not ranks or file_name(job.rank) in ranks:
        return False
    try:
        with gzip.open(folder / ranks[0]) as file:
            return f'"job": "{job.id}"'.encode() in file.read(OPENING_BYTES)
    except (OSError, EOFError, zlib.error):  # It is not a trace of ours.
        return False


def _move_into(files: Finished, folder: Path, job: Job) -> bool:
    """False if a name is taken. The capture goes first, so that a trace never lacks the capture that it names."""
    name = file_name(job.rank)
    capture = folder / CAPTURES / name
    if files.capture is not None:
        capture.parent.mkdir(exist_ok=True)
        if not _give_name(files.capture, capture):
            return False
    if _give_name(files.trace, folder / name):
        return True
    if files.capture is not None:
        capture.rename(files.capture)
    return False


def _give_name(finished: Path, path: Path) -> bool:
    """Unlike a plain rename, this never replaces a file."""
    try:
        os.link(finished, path)
    except FileExistsError:
        return False
    except OSError:  # This file system has no hard links.
        if os.path.lexists(path):
            return False
        finished.rename(path)
        return True
    finished.unlink()
    return True
