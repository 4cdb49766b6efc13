"""Says where a recording went, and prints its first screen."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from .folder import file_name
from .job import Job
from .messages import reason, say, show

# The other ranks wait for rank 0 in their next collective, so it must not stay away for long.
WAIT_SECONDS = 10.0
SUMMARY_SECONDS = 30.0

# The first argument is the folder that holds the package.
RUN_THE_COMMAND = "import sys; sys.path.append(sys.argv.pop(1)); from rooftrace.__main__ import main; main()"


def announce(path: Path, asked: Path, job: Job, *, summary: bool, device: str | None) -> None:
    if job.rank != 0:
        return
    if path.parent != asked:
        say(f"{asked} already holds traces, so this recording is in {path.parent}")
    say(f"wrote {path}")
    if not summary:
        return
    try:
        _print_summary(_wait_for_job(path, job.size), device)
    except subprocess.TimeoutExpired:
        say(f"the trace is saved, but its summary takes over {SUMMARY_SECONDS:.0f} s; run `rooftrace` on it yourself")
    except Exception as error:
        say(f"the trace is saved, but has no summary ({reason(error)})")


def _wait_for_job(path: Path, size: int) -> Path:
    deadline = time.monotonic() + WAIT_SECONDS
    missing = list(range(1, size))
    while missing := [rank for rank in missing if not path.with_name(file_name(rank)).exists()]:
        if time.monotonic() > deadline:
            say(f"{len(missing)} of {size} ranks have no file in {path.parent} yet; this is rank 0 alone")
            return path
        time.sleep(0.05)
    return path.parent if size > 1 else path


def _print_summary(path: Path, device: str | None) -> None:
    """The command runs in a process of its own, so that the training keeps none of its memory or threads."""
    words = [str(path)] if device is None else [str(path), "--device", device]
    say(f"this is the first screen of `{shlex.join(['rooftrace', *words])}`, which takes the options that it names")
    # In a frozen application, sys.executable would start the application again.
    if getattr(sys, "frozen", False):
        raise RuntimeError("this program has no Python to run the command with")
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", RUN_THE_COMMAND, os.fspath(Path(__file__).parents[2]), *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=SUMMARY_SECONDS,
    )
    show(done.stdout.rstrip("\n"))
