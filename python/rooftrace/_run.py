"""An open trace or job, and the questions that it answers."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from . import _arguments, _native
from ._native import Error
from ._results import Chart, Prediction, Table, TraceWarning


@dataclass(frozen=True)
class Selection:
    steps: tuple[int, int] | None = None
    gpu: int | None = None
    rank: int | None = None


def warn_of(answer: _native.Answer, depth: int) -> _native.Answer:
    """`depth` counts our frames between this one and the user's."""
    for message in answer.warnings():
        warnings.warn(message, TraceWarning, stacklevel=depth + 2)
    return answer


class Run:
    """What `rooftrace.open` gives. No question reads the file again, but `annotate` and `report`, which copy it."""

    def __init__(self, opened: _native.Run, reopen: Callable[[], _native.Run] | None, selection: Selection) -> None:
        self._opened = opened
        self._reopen = reopen
        self._selection = selection
        self._process = os.getpid()
        self._answers: dict[str, _native.Answer] = {}

    def __getstate__(self) -> dict[str, Any]:
        if self._reopen is None:
            raise Error("only a run that was opened by its path can be pickled; its results always can")
        return {**self.__dict__, "_opened": None, "_answers": {}, "_process": None}

    @property
    def _here(self) -> _native.Run:
        # Another process, also a forked one, has none of the threads that the run works on.
        if self._process != os.getpid():
            if self._reopen is None:
                raise Error("this run belongs to another process; open it again in this one")
            chosen = self._selection
            self._opened, self._process = self._reopen().select(chosen.steps, chosen.gpu, chosen.rank), os.getpid()
        return self._opened

    def __repr__(self) -> str:
        return repr(Table(self._kept("summary")))

    def _repr_html_(self) -> str:
        return Table(warn_of(self._kept("summary"), 1))._repr_html_()

    def _kept(self, question: str) -> _native.Answer:
        """For those that are asked without the user's asking, and so again and again."""
        if question not in self._answers:
            self._answers[question] = self._here.ask(question)
        return self._answers[question]

    def _table(self, question: str, *words: str) -> Table:
        return Table(warn_of(self._here.ask(question, *words), 2))

    def _warn_of_input(self) -> None:
        """Charts and files carry no warnings of their own, and the steps' are those of the whole input."""
        warn_of(self._kept("steps"), 2)

    def select(
        self, steps: int | range | tuple[int, int] | None = None, gpu: int | None = None, rank: int | None = None
    ) -> "Run":
        """Another view of the same run. A pair of steps includes both; what is not named stays as it is."""
        chosen = Selection(
            steps=self._selection.steps if steps is None else _arguments.steps(steps),
            gpu=self._selection.gpu if gpu is None else _arguments.whole("gpu", gpu),
            rank=self._selection.rank if rank is None else _arguments.whole("rank", rank),
        )
        return Run(self._here.select(chosen.steps, chosen.gpu, chosen.rank), self._reopen, chosen)

    def summary(self) -> Table:
        """The first screen. Its rows are the findings."""
        return self._table("summary")

    def ops(self, by: str = "shape") -> Table:
        """Operators by shape, name, family, kernel, module, class, source, layer or phase."""
        return self._table("ops", _arguments.word("by", by))

    def explain(self, operator: str) -> Table:
        """The formula, assumptions and roof of the operators with this name, or with it in their label."""
        return self._table("explain", _arguments.word("operator", operator))

    def kernels(self) -> Table:
        """Each GPU event, with its launch, stream, step, phase, operator and costs."""
        return self._table("kernels")

    def steps(self, by: str | None = None) -> Table:
        """Each step or, with by="phase", each of its phases."""
        if by not in (None, "phase"):
            raise Error(f"steps can be divided only by 'phase', not by {by!r}")
        return self._table("phases" if by else "steps")

    def comms(self) -> Table:
        """Each collective, with the ranks' waiting and the network's verdict."""
        return self._table("comms")

    def path(self) -> Table:
        """What the run waited for."""
        return self._table("path")

    def memory(self) -> Table:
        """Bytes by module, and the peak."""
        return self._table("memory")

    def whatif(self, scales: Mapping[str, float] | None = None, /, **more: float) -> Prediction:
        """If things took so many times as long: whatif(matmul=0.5), or whatif({"aten::mm": 0.5, "host@3": 0.7})."""
        if scales is not None and not isinstance(scales, Mapping):
            raise Error(f'give factors as in whatif(matmul=0.5) or whatif({{"aten::mm": 0.5}}), not {scales!r}')
        words = [f"{what}={factor}" for what, factor in {**(scales or {}), **more}.items()]
        return Prediction(warn_of(self._here.ask("whatif", *words), 1))

    def plot(self, chart: str = "roofline") -> Chart:
        """A roofline, or the chart of steps, operators, families, timeline, memory, bandwidth or waiting."""
        drawn = self._here.plot(_arguments.word("chart", chart))
        self._warn_of_input()
        return Chart(drawn)

    def report(self, folder: str | PathLike[str]) -> Path:
        """Writes a page, charts, tables and the annotated trace. Gives the page's path."""
        folder = _arguments.path("folder", folder)
        self._here.report(folder)
        self._warn_of_input()
        return Path(folder) / "report.html"

    def annotate(self, path: str | PathLike[str]) -> None:
        """Writes the trace again with costs on its events, and a job's ranks on one timeline."""
        self._here.annotate(_arguments.path("path", path))
        self._warn_of_input()
