"""An open trace or job, and the questions that it answers.

The methods only check their arguments and pass them on by name. What a question means is decided in the Rust crate's
`api/questions/`, which the command uses too.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, overload

from . import _arguments, _native
from ._native import Error
from ._results import Chart, Prediction, Table, TraceWarning
from ._selection import Selection


def warn(messages: Iterable[str], our_frames: int = 1) -> None:
    """Issues warnings that point at the user's line. `our_frames` counts the calls between that line and this one."""
    for message in messages:
        warnings.warn(message, TraceWarning, stacklevel=our_frames + 2)


class Run:
    """What `rooftrace.open` gives. No question reads the file again, but `annotate` and `report`, which copy it."""

    def __init__(self, opened: _native.Run, reopen: Callable[[], _native.Run] | None, selection: Selection) -> None:
        self._opened = opened
        # Opens the same input in another process. It is None for a file object or a profiler.
        self._reopen = reopen
        self._selection = selection
        self._process_id = os.getpid()
        self._shown_summary: _native.Answer | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self._reopen is None:
            raise Error("only a run that was opened by its path can be pickled; its results always can")
        return {**self.__dict__, "_opened": None, "_shown_summary": None, "_process_id": None}

    @property
    def _native_run(self) -> _native.Run:
        """The open run. Another process opens it again, since even a forked one has none of its threads."""
        if self._process_id != os.getpid():
            if self._reopen is None:
                raise Error("this run belongs to another process; open it again in this one")
            self._opened = self._reopen().select(self._selection.to_json())
            self._process_id = os.getpid()
        return self._opened

    def __repr__(self) -> str:
        return self._summary_to_show().text()

    def _repr_html_(self) -> str:
        summary = self._summary_to_show()
        warn(summary.warnings())
        return summary.html()

    def _summary_to_show(self) -> _native.Answer:
        """Notebooks and debuggers show a run again and again, so the summary that they show is kept."""
        if self._shown_summary is None:
            self._shown_summary = self._native_run.ask("summary", "{}", None)
        return self._shown_summary

    def _ask(self, question: str, top: object = None, **options: object) -> _native.Answer:
        """Asks a question, and issues its warnings. `options` are fields of the question's struct in Rust."""
        answer = self._native_run.ask(question, json.dumps(options), _arguments.top(top))
        warn(answer.warnings(), our_frames=2)
        return answer

    def select(
        self,
        steps: int | range | tuple[int, int] | None = None,
        gpu: int | None = None,
        rank: int | None = None,
        *,
        step: int | range | tuple[int, int] | None = None,
        module: str | None = None,
        range: str | None = None,
        phase: str | None = None,
        stream: int | None = None,
        time: tuple[float, float] | str | None = None,
    ) -> "Run":
        """A part of the same run, for every question. What is not named stays as it is.

        `step` is the same as `steps`, and a pair of them includes both. `module` and `range` are patterns with `*`.
        `time` is a pair of microseconds from the start of the run.
        """
        if step is not None and steps is not None:
            raise Error("give either step or steps")
        selection = self._selection.changed(steps=steps if step is None else step, gpu=gpu, rank=rank)
        selection = selection.changed(module=module, range=range, phase=phase, stream=stream, time=time)
        return Run(self._native_run.select(selection.to_json()), self._reopen, selection)

    def summary(self, *, top: int | None = None) -> Table:
        """The first screen. Its rows are the findings."""
        return Table(self._ask("summary", top))

    def ops(
        self,
        by: str = "shape",
        *,
        filter: str | None = None,
        sort: str | None = None,
        depth: int | None = None,
        top: int | None = None,
    ) -> Table:
        """Operators by shape, name, family, kernel, module, class, source, layer or phase.

        `filter` is a part of a name or shape, or any name. `sort` is time, calls, flops, bytes, roof, gap or name.
        """
        answer = self._ask(
            "ops",
            top,
            by=_arguments.word("by", by),
            filter=_arguments.optional_word("filter", filter),
            sort=_arguments.optional_word("sort", sort),
            depth=_arguments.optional_whole("depth", depth),
        )
        return Table(answer)

    def explain(
        self,
        operator: str | None = None,
        *,
        fix: int | None = None,
        flops: float | str | None = None,
        bytes: float | str | None = None,
        top: int | None = None,
    ) -> Table:
        """The formula and roof of an operator, kernel or module, or the evidence and change of the fix with a number.

        `flops` and `bytes` give the work of one call of your own kernel.
        """
        if (operator is None) == (fix is None):
            raise Error("explain takes either an operator or fix=N")
        given = {name: str(count) for name, count in (("flops", flops), ("bytes", bytes)) if count is not None}
        if fix is None:
            return Table(self._ask("explain", top, operator=_arguments.word("operator", operator), **given))
        if given:
            raise Error("flops and bytes describe an operator, and not a fix")
        return Table(self._ask("fix", top, fix=_arguments.whole("fix", fix)))

    @overload
    def kernels(self, *, top: int | None = None) -> Table: ...
    @overload
    def kernels(self, *, top: int | None = None, output: str | PathLike[str]) -> None: ...
    def kernels(self, *, top: int | None = None, output: str | PathLike[str] | None = None) -> Table | None:
        """Each GPU event, or the `top` longest, with its launch, stream, step, phase, operator, source and costs.

        With `output`, the rows are streamed to that .csv or .parquet file instead, and take no memory.
        """
        if output is None:
            return Table(self._ask("kernels", top))
        self._native_run.write_kernels(_arguments.path("output", output), _arguments.top(top))
        return None

    def steps(self, by: str | None = None, *, top: int | None = None) -> Table:
        """Each step or, with by="phase", each of its phases."""
        if by not in (None, "phase"):
            raise Error(f"steps can be divided only by 'phase', not by {by!r}")
        return Table(self._ask("phases" if by else "steps", top))

    def host(self, by: str = "place", *, top: int | None = None) -> Table:
        """Where the CPU's time goes, by place, cause, operator or module, and how long the GPU waited for each."""
        return Table(self._ask("host", top, by=_arguments.word("by", by)))

    def gaps(self, *, top: int | None = None) -> Table:
        """Each gap in which the GPU is idle, longest first, with its cause, place and next kernel."""
        return Table(self._ask("gaps", top))

    def comms(self, *, top: int | None = None) -> Table:
        """Each collective, with the ranks' waiting and the network's verdict."""
        return Table(self._ask("comms", top))

    def path(self, *, top: int | None = None) -> Table:
        """What the run waited for."""
        return Table(self._ask("path", top))

    def memory(
        self, *, checkpoint: bool | int | str = False, depth: int | None = None, top: int | None = None
    ) -> Table:
        """Bytes by module, and the peak. `checkpoint` also plans what to recompute.

        True aims at the lowest peak, and a size such as "20GB" at the least time within that budget for activations.
        """
        budget = None
        if checkpoint is True:
            budget = ""
        elif checkpoint is not False:
            budget = str(checkpoint)
        return Table(self._ask("memory", top, checkpoint=budget, depth=_arguments.optional_whole("depth", depth)))

    def stacks(self, weight: str = "time", *, modules: bool = False, top: int | None = None) -> str:
        """Folded stacks for flame-graph tools, weighted by time, flops, host or idle."""
        keywords = {"weight": _arguments.word("weight", weight), "modules": bool(modules), "top": _arguments.top(top)}
        folded, messages = self._native_run.stacks(json.dumps(keywords))
        warn(messages)
        return folded

    def whatif(self, scales: Mapping[str, float] | None = None, /, **more: float) -> Prediction:
        """If things took so many times as long: whatif(matmul=0.5), or whatif({"aten::mm": 0.5, "host@3": 0.7})."""
        if scales is not None and not isinstance(scales, Mapping):
            raise Error(f'give factors as in whatif(matmul=0.5) or whatif({{"aten::mm": 0.5}}), not {scales!r}')
        factors = {**(scales or {}), **more}
        return Prediction(self._ask("whatif", scales=[f"{what}={factor}" for what, factor in factors.items()]))

    def plot(
        self,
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
        """A roofline, or the chart of steps, operators, families, timeline, memory, bandwidth or waiting.

        `by`, `filter` and `top` choose the rows as in `ops`. `size` is "slide", "paper" or a pair of pixels.
        """
        return chart_of([self._native_run], chart, by, filter, top, title, size, theme, labels)

    def report(self, folder: str | PathLike[str], *, title: str | None = None) -> Path:
        """Writes a page, charts, tables and the annotated trace. Gives the page's path."""
        folder = _arguments.path("folder", folder)
        messages = self._native_run.report(folder, _arguments.optional_word("title", title))
        warn(messages)
        return Path(folder) / "report.html"

    def annotate(
        self, path: str | PathLike[str], *, ranks: Iterable[int] | None = None, no_python: bool = False
    ) -> None:
        """Writes what is selected of the trace again, with costs on its events and a job's ranks on one timeline."""
        numbers = None if ranks is None else [_arguments.whole("a rank", rank) for rank in ranks]
        keywords = json.dumps({"ranks": numbers, "no_python": bool(no_python)})
        messages = self._native_run.annotate(_arguments.path("path", path), keywords)
        warn(messages)


def chart_of(
    runs: Sequence[_native.Run],
    chart: str,
    by: str,
    filter: str | None,
    top: int | None,
    title: str | None,
    size: str | tuple[int, int],
    theme: str,
    labels: int,
    name: str | Sequence[str] = (),
) -> Chart:
    """Draws a chart for `Run.plot` or `rooftrace.plot`, and issues its warnings."""
    keywords = {
        "chart": _arguments.word("chart", chart),
        "by": _arguments.word("by", by),
        "filter": _arguments.optional_word("filter", filter),
        "top": _arguments.top(top),
        "title": _arguments.optional_word("title", title),
        "size": "x".join(map(str, size)) if isinstance(size, tuple | list) else _arguments.word("size", size),
        "theme": _arguments.word("theme", theme),
        "labels": _arguments.whole("labels", labels),
        "name": _arguments.words("name", name),
    }
    drawn, messages = _native.plot(runs, json.dumps(keywords))
    warn(messages, our_frames=2)
    return Chart(drawn)
