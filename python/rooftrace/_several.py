"""What takes several runs, or none: `summary`, `diff`, `plot` and `devices`."""

import json
from collections.abc import Sequence
from os import PathLike

from . import _arguments, _native
from ._opening import Source, open
from ._results import Chart, Table
from ._run import Run, chart_of, warn


def summary(runs: Sequence[Run | Source], *, name: Sequence[str] = (), top: int | None = None) -> Table:
    """Several runs side by side, with a row for each. `name` has a name for each run."""
    answer = _native.side_by_side(_all_opened(runs), _arguments.words("name", name), _arguments.top(top))
    warn(answer.warnings())
    return Table(answer)


def diff(
    base: Run | Source,
    new: Run | Source,
    fail_if: str | Sequence[str] = (),
    *,
    by: str = "operator",
    name: Sequence[str] = (),
    top: int | None = None,
    output: str | PathLike[str] | None = None,
) -> Table:
    """What got faster and slower. A side may also be the path of a saved summary.

    `by` is "operator", "family", "module" or "phase", and `name` has a name for each side.
    `to_dict()["rules"]` says which of `fail_if`, such as "busy>+5%", trip. `output` names an HTML page to write.
    """
    keywords = {
        "fail_if": _arguments.words("a rule of fail_if", fail_if),
        "by": _arguments.word("by", by),
        "name": _arguments.words("name", name),
    }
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


def _all_opened(runs: Sequence[Run | Source]) -> list[_native.Run]:
    if not isinstance(runs, list | tuple):
        raise _native.Error("give a list of runs; for one run, call its own plot() or summary()")
    return [_opened(run)._native_run for run in runs]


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
    name: Sequence[str] = (),
) -> Chart:
    """One chart of several runs. `name` has a name for each, and the other arguments are those of `Run.plot`."""
    return chart_of(_all_opened(runs), chart, by, filter, top, title, size, theme, labels, name)


def devices(device: str | PathLike[str] | None = None, *, top: int | None = None) -> Table:
    """The peaks of the built-in devices, or of the one with this id or file."""
    return Table(_native.devices(_arguments.optional_path("device", device), _arguments.top(top)))
