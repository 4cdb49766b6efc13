"""What questions return. Each shows itself in a notebook, and can be pickled."""

import json
from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

from . import _arguments, _native

if TYPE_CHECKING:
    import pandas


class TraceWarning(UserWarning):
    """Results are incomplete or doubtful."""


class Table:
    """An answer. It prints as the command does; its rows, those of the command's CSV, go to any data frame."""

    def __init__(self, answer: _native.Answer) -> None:
        self._answer = answer

    def __len__(self) -> int:
        return len(self._answer)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row, as a dict by the names of the columns."""
        columns = {name: values for name, (_dtype, values) in self._answer.columns().items()}
        rows = zip(*columns.values(), strict=True)
        return (dict(zip(columns.keys(), row, strict=True)) for row in rows)

    def __repr__(self) -> str:
        return self._answer.text()

    def _repr_html_(self) -> str:
        return self._answer.html()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._answer.arrow_stream()

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        document: dict[str, Any] = json.loads(self._answer.json())
        if document.get("rows") == []:
            # The JSON of `kernels` has no rows, because they are too many to keep beside the columns.
            document["rows"] = list(self)
        return document

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame with nullable dtypes, so that an unknown count is neither 0 nor a float."""
        import pandas

        columns = self._answer.columns().items()
        return pandas.DataFrame({name: pandas.array(values, dtype=dtype) for name, (dtype, values) in columns})


class Prediction(Table):
    """How long a run would take after a change."""

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer)
        fields = self.to_dict()
        self.span_us: float = fields["span_us"]
        self.predicted_span_us: float = fields["predicted_span_us"]
        self.step_us: float = fields["step_us"]
        self.predicted_step_us: float = fields["predicted_step_us"]
        self.predicted_limit: str | None = fields["predicted_limit"]


class Chart:
    """A finished chart."""

    def __init__(self, chart: _native.Chart) -> None:
        self._chart = chart

    def __repr__(self) -> str:
        return "<rooftrace.Chart: a notebook shows it, and .save(path) writes it>"

    def _repr_svg_(self) -> str:
        return self._chart.svg()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the chart as SVG, PNG or PDF, by the name's ending."""
        self._chart.save(_arguments.path("path", path))
