"""`batch` and `merge`, which turn an archive of traces into tables.

A batch can run for hours, and must stop cleanly on a signal. So it runs as the command, in a process of its own.
"""

import subprocess
import sys
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from . import _arguments
from ._native import Error
from ._run import warn

AnyPath = str | PathLike[str]


def batch(
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    list: AnyPath | None = None,
    shard: str | None = None,
    report: bool = False,
    annotate: bool = False,
    memory: str | int | None = None,
    **options: object,
) -> Path:
    """Writes the tables and the index of files, folders, patterns and archives. Gives the `output` folder.

    `options` are the command's shared options, such as device="h100-sxm", step=5 or jobs=8. A trace that cannot be read
    gives a warning, and has its error in the table of traces.
    """
    given = [inputs] if isinstance(inputs, str | PathLike) else inputs
    paths = [_arguments.path("an input", path) for path in given]
    folder = _arguments.path("output", output)
    own = {"output": folder, "list": list, "shard": shard, "report": report, "annotate": annotate, "memory": memory}
    _run_command(["batch", *_flags(own | options), "--", *paths])
    return Path(folder)


def merge(folder: AnyPath, *, allow_missing: bool = False, **options: object) -> Path:
    """Joins the shards that were written to `folder`, and gives that folder. `options` are those of the shards."""
    path = _arguments.path("folder", folder)
    _run_command(["merge", *_flags({"allow_missing": allow_missing} | options), "--", path])
    return Path(path)


def _flags(options: dict[str, object]) -> Sequence[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, PathLike):
            flags.append(f"{flag}={fspath(value)}")
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags


def _run_command(words: Sequence[str]) -> None:
    command = [sys.executable, "-m", "rooftrace", *words]
    done = subprocess.run(command, stderr=subprocess.PIPE, encoding="utf-8", errors="replace")
    lines = done.stderr.splitlines()
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    has_failed_traces = any(line.startswith("failed: ") for line in lines)
    if errors or (done.returncode != 0 and not has_failed_traces):
        raise Error(errors[0] if errors else f"the command ended with status {done.returncode}: {done.stderr}")
    problems = [line.removeprefix("warning: ") for line in lines if line.startswith(("warning: ", "failed: "))]
    warn(problems, our_frames=2)
