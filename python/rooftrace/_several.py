"""What takes several runs, or none: `diff`, `plot` and `devices`."""

import json
from collections.abc import Sequence
from os import PathLike

from . import _arguments, _native
from ._opening import Source, open
from ._results import Chart, Table
from ._run import Run, chart_of, warn


def diff(
    base: Run | Source,
    new: Run | Source,
    fail_if: str | Sequence[str] = (),
    *,
    top: int | None = None,
    output: str | PathLike[str] | None = None,
) -> Table:
    """What got faster and slower. A side may also be the path of a saved summary.

    `to_dict()["rules"]` says which of `fail_if`, such as "busy>+5%", trip. `output` names an HTML page to write.
    """
    given = fail_if if isinstance(fail_if, list | tuple) else [fail_if]
    keywords = {"fail_if": [_arguments.word("a rule of fail_if", rule) for rule in given]}
    page = _arguments.optional_path("output", output)
    answer = _native.diff(_side(base), _side(new), json.dumps(keywords), _arguments.top(top), page)
    warn(answer.warnings())
    return Table(answer)


def _side(source: Run | Source) -> _native.Run | str:
    if isinstance(source, str | PathLike):
        return _arguments.local_path("source", source)
    return _opened(source)._native_run


def _opened(source: Run | Source) -> Run:
    return source if isinstance(source, Run) else open(source)


def plot(
    runs: Sequence[Run | Source],
    chart: str = "roofline",
    *,
    by: str = "shape",
    filter: str | None = None,
    top: int | None = None,
    title: str | None = None,
    size: str | tuple[int, int] = "slide",
    theme: str = "light",
    labels: int = 8,
) -> Chart:
    """One chart of several runs. The other arguments are those of `Run.plot`."""
    if not isinstance(runs, list | tuple):
        raise _native.Error("give a list of runs; for one run, call its own plot()")
    opened = [_opened(run)._native_run for run in runs]
    return chart_of(opened, chart, by, filter, top, title, size, theme, labels)


def devices(device: str | PathLike[str] | None = None, *, top: int | None = None) -> Table:
    """The peaks of the built-in devices, or of the one with this id or file."""
    return Table(_native.devices(_arguments.optional_path("device", device), _arguments.top(top)))
