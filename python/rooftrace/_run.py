"""An open trace or job, and the questions that it answers.

The methods only check their arguments and pass them on by name. What a question means is decided in the Rust crate's
`api/questions/`, which the command uses too.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from . import _arguments, _native
from ._native import Error
from ._results import Chart, Prediction, Table, TraceWarning


@dataclass(frozen=True)
class Selection:
    """The part of a run that questions describe. None stands for all, and `steps` holds the first and the last."""

    steps: tuple[int, int] | None = None
    gpu: int | None = None
    rank: int | None = None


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
            selection = self._selection
            self._opened = self._reopen().select(selection.steps, selection.gpu, selection.rank)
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
            self._shown_summary = self._native_run.ask("summary", "{}")
        return self._shown_summary

    def _ask(self, question: str, **options: object) -> _native.Answer:
        """Asks a question, and issues its warnings. `options` are fields of the question's struct in Rust."""
        answer = self._native_run.ask(question, json.dumps(options))
        warn(answer.warnings(), our_frames=2)
        return answer

    def select(
        self, steps: int | range | tuple[int, int] | None = None, gpu: int | None = None, rank: int | None = None
    ) -> "Run":
        """Another view of the same run. A pair of steps includes both; what is not named stays as it is."""
        selection = self._selection
        if steps is not None:
            selection = replace(selection, steps=_arguments.steps(steps))
        if gpu is not None:
            selection = replace(selection, gpu=_arguments.whole("gpu", gpu))
        if rank is not None:
            selection = replace(selection, rank=_arguments.whole("rank", rank))
        selected = self._native_run.select(selection.steps, selection.gpu, selection.rank)
        return Run(selected, self._reopen, selection)

    def summary(self) -> Table:
        """The first screen. Its rows are the findings."""
        return Table(self._ask("summary"))

    def ops(self, by: str = "shape") -> Table:
        """Operators by shape, name, family, kernel, module, class, source, layer or phase."""
        return Table(self._ask("ops", by=_arguments.word("by", by)))

    def explain(self, operator: str | None = None, *, fix: int | None = None) -> Table:
        """The formula and roof of the operators with a name, or the evidence and change of the fix with a number."""
        if (operator is None) == (fix is None):
            raise Error("explain takes either an operator or fix=N")
        if fix is not None:
            return Table(self._ask("fix", fix=fix))
        return Table(self._ask("explain", operator=_arguments.word("operator", operator)))

    def kernels(self) -> Table:
        """Each GPU event, with its launch, stream, step, phase, operator and costs."""
        return Table(self._ask("kernels"))

    def steps(self, by: str | None = None) -> Table:
        """Each step or, with by="phase", each of its phases."""
        if by not in (None, "phase"):
            raise Error(f"steps can be divided only by 'phase', not by {by!r}")
        return Table(self._ask("phases" if by else "steps"))

    def host(self, by: str = "place") -> Table:
        """Where the CPU's time goes, by place, cause, operator or module, and how long the GPU waited for each."""
        return Table(self._ask("host", by=_arguments.word("by", by)))

    def gaps(self) -> Table:
        """Each gap in which the GPU is idle, longest first, with its cause, place and next kernel."""
        return Table(self._ask("gaps"))

    def comms(self) -> Table:
        """Each collective, with the ranks' waiting and the network's verdict."""
        return Table(self._ask("comms"))

    def path(self) -> Table:
        """What the run waited for."""
        return Table(self._ask("path"))

    def memory(self) -> Table:
        """Bytes by module, and the peak."""
        return Table(self._ask("memory"))

    def whatif(self, scales: Mapping[str, float] | None = None, /, **more: float) -> Prediction:
        """If things took so many times as long: whatif(matmul=0.5), or whatif({"aten::mm": 0.5, "host@3": 0.7})."""
        if scales is not None and not isinstance(scales, Mapping):
            raise Error(f'give factors as in whatif(matmul=0.5) or whatif({{"aten::mm": 0.5}}), not {scales!r}')
        factors = {**(scales or {}), **more}
        return Prediction(self._ask("whatif", scales=[f"{what}={factor}" for what, factor in factors.items()]))

    def plot(self, chart: str = "roofline") -> Chart:
        """A roofline, or the chart of steps, operators, families, timeline, memory, bandwidth or waiting."""
        drawn, messages = self._native_run.plot(_arguments.word("chart", chart))
        warn(messages)
        return Chart(drawn)

    def report(self, folder: str | PathLike[str]) -> Path:
        """Writes a page, charts, tables and the annotated trace. Gives the page's path."""
        folder = _arguments.path("folder", folder)
        messages = self._native_run.report(folder)
        warn(messages)
        return Path(folder) / "report.html"

    def annotate(self, path: str | PathLike[str]) -> None:
        """Writes the trace again with costs on its events, and a job's ranks on one timeline."""
        messages = self._native_run.annotate(_arguments.path("path", path))
        warn(messages)
