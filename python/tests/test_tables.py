"""Every table, against the command's JSON and CSV, in each library that takes it."""

import csv
import io
import json
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
import rooftrace
from common import CLEAN, CPU, DATA, JOB, LOADER, SAMPLE, command, document

pytestmark = pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")

Rows = list[dict[str, Any]]
SHARDED = DATA / "jobs/fsdp-data"
CASES: dict[str, tuple[Callable[[], rooftrace.Table], list[object]]] = {
    "summary": (lambda: rooftrace.open(SAMPLE, CPU).summary(), ["summary", SAMPLE, "--device", CPU]),
    "ops": (lambda: rooftrace.open(SAMPLE, CPU).ops(), ["ops", SAMPLE, "--device", CPU]),
    "ops by name": (lambda: rooftrace.open(CLEAN).ops(by="name"), ["ops", CLEAN, "--by", "name"]),
    "ops by phase": (lambda: rooftrace.open(LOADER).ops(by="phase"), ["ops", LOADER, "--by", "phase"]),
    "explain": (lambda: rooftrace.open(CLEAN).explain("aten::mm"), ["explain", CLEAN, "aten::mm"]),
    "kernels": (lambda: rooftrace.open(JOB).kernels(), ["kernels", JOB]),
    "steps": (lambda: rooftrace.open(JOB).steps(), ["steps", JOB]),
    "phases": (lambda: rooftrace.open(JOB).steps(by="phase"), ["steps", JOB, "--by", "phase"]),
    "comms": (lambda: rooftrace.open(SHARDED).comms(), ["comms", SHARDED]),
    "path": (lambda: rooftrace.open(JOB).path(), ["path", JOB]),
    "memory": (lambda: rooftrace.open(SAMPLE, CPU).memory(), ["memory", SAMPLE, "--device", CPU]),
    "whatif": (lambda: rooftrace.open(JOB).whatif(comm=0.5), ["whatif", JOB, "--scale", "comm=0.5"]),
    "diff": (lambda: rooftrace.diff(CLEAN, CLEAN), ["diff", CLEAN, CLEAN]),
}


@dataclass
class Case:
    table: rooftrace.Table
    json: dict[str, Any]
    columns: list[str]
    rows: Rows


@pytest.fixture(scope="module", params=CASES)
def case(request: pytest.FixtureRequest) -> Case:
    """The expected rows are the JSON's, in the columns of the CSV, which also says how lists become text."""
    ask, words = CASES[request.param]
    whole = document(*words)
    cells = list(csv.DictReader(io.StringIO(command(*words, "--format", "csv"))))
    listed = {"summary": whole.get("findings"), "whatif": [whole]}.get(request.param) or whole["rows"]
    rows = [
        {name: text if isinstance(row.get(name), list | dict) else row.get(name) for name, text in line.items()}
        for row, line in zip(listed, cells, strict=True)
    ]
    return Case(ask(), whole, list(cells[0]), rows)


def from_pandas(frame: pandas.DataFrame) -> Rows:
    return [
        {name: None if pandas.isna(cell) else cell for name, cell in row.items()} for row in frame.to_dict("records")
    ]


def from_duckdb(answer: rooftrace.Table) -> Rows:
    found = duckdb.sql("from answer")
    return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]


READERS: dict[str, Callable[[Any], Rows]] = {
    "iteration": list,
    "pandas": lambda table: from_pandas(table.to_pandas()),
    "pandas from Arrow": lambda table: from_pandas(pandas.DataFrame.from_arrow(table)),
    "polars": lambda table: polars.DataFrame(table).to_dicts(),
    "pyarrow": lambda table: pyarrow.table(table).to_pylist(),
    "duckdb": from_duckdb,
}


@pytest.mark.parametrize("reader", READERS)
def test_rows_are_the_commands(case: Case, reader: str) -> None:
    rows = READERS[reader](case.table)
    assert list(rows[0]) == case.columns and len(case.table) == len(case.rows)
    assert rows == case.rows


def test_to_dict_is_the_commands_json(case: Case) -> None:
    assert case.table.to_dict() == case.json


def test_a_table_survives_pickling(case: Case) -> None:
    copy = pickle.loads(pickle.dumps(case.table))
    assert type(copy) is type(case.table) and repr(copy) == repr(case.table)
    assert copy.to_dict() == case.json and list(copy) == case.rows


def test_a_table_shows_itself_in_a_notebook(case: Case) -> None:
    html = case.table._repr_html_()
    assert html.startswith("<div") and "<script" not in html
    assert repr(case.table).split()[0] in html


def without_notes(table: rooftrace.Table) -> str:
    """A table prints its notes last, where the command sends them to standard error."""
    return repr(table).split("\n\nnote: ")[0]


@pytest.mark.parametrize("name", CASES)
def test_a_table_prints_as_the_command_does(name: str) -> None:
    ask, words = CASES[name]
    # The two point to their full tables in different words, and only Python cuts a table after 40 rows.
    printed = re.split(r"\n\nThe first 40 of \d+ rows", without_notes(ask()))
    expected = command(*words).rstrip()
    if len(printed) == 1:
        assert printed[0] == expected.replace("see --top", "see the table itself")
    else:
        first_lines = [line.split() for line in printed[0].splitlines()]
        assert first_lines == [line.split() for line in expected.splitlines()[: len(first_lines)]]


def test_memory_prints_three_levels_and_its_table_has_all() -> None:
    memory = rooftrace.open(SAMPLE, CPU).memory()
    three_levels = document("memory", SAMPLE, "--depth", 3)["rows"]
    assert len(memory) > len(three_levels)
    assert without_notes(memory) == command("memory", SAMPLE, "--depth", 3).rstrip()


def test_the_first_kernels_of_a_job_run_on_into_its_next_rank(tmp_path: Path) -> None:
    trace = json.loads(CLEAN.read_text())
    for rank in range(2):
        trace["distributedInfo"] = {"rank": rank, "world_size": 2}
        (tmp_path / f"rank{rank}.json").write_text(json.dumps(trace))
    printed = without_notes(rooftrace.open(tmp_path).kernels())
    assert printed == command("kernels", tmp_path).rstrip()
    assert len(printed.splitlines()) == 1 + 2 * 3


def test_unknown_counts_are_null_and_still_integers() -> None:
    answer = rooftrace.open(DATA / "cases/cuda_graph_replay.json").kernels()
    unknown = sum(row["flops"] is None for row in answer)
    assert 0 < unknown < len(answer)
    frame, column = answer.to_pandas(), pyarrow.table(answer)["flops"]
    assert (frame.flops.dtype, frame.flops.isna().sum()) == ("Int64", unknown)
    assert (column.type, column.null_count) == (pyarrow.int64(), unknown)
    assert duckdb.sql("select count(*) from answer where flops is null").fetchall() == [(unknown,)]


def test_an_empty_table_keeps_its_columns() -> None:
    empty, full = rooftrace.open(CLEAN).comms(), rooftrace.open(JOB).comms()
    assert len(empty) == 0 and list(empty) == []
    assert polars.DataFrame(empty).schema == polars.DataFrame(full).schema
    assert empty.to_pandas().dtypes.equals(full.to_pandas().dtypes)


def test_kernels_are_joined_with_their_launches_operators_and_costs() -> None:
    kernels = rooftrace.open(CLEAN).kernels().to_pandas()
    assert list(kernels.operator) == ["aten::addmm", "aten::mm", "aten::bmm"]
    assert list(kernels.start_us - 5e9) == [140, 240, 530] and list(kernels.launched_at_us - 5e9) == [130, 230, 520]
    assert list(kernels.time_us) == [40, 20, 10] and list(kernels.stream) == [7, 7, 7]
    assert list(kernels.matmul_flops) == [2 * 1000 * 4000 * 2000, 2 * 2000 * 1000 * 500, 2 * 10 * 500 * 100 * 400]
    assert kernels.bytes[1] == 2 * (2000 * 1000 + 1000 * 500 + 2000 * 500)
    assert kernels.step.isna().all()


def test_the_commands_parquet_has_the_same_kernels(tmp_path: Path) -> None:
    command("kernels", JOB, "-o", tmp_path / "kernels.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "kernels.parquet").to_pylist() == list(rooftrace.open(JOB).kernels())


def test_names_are_escaped_in_html(tmp_path: Path) -> None:
    (tmp_path / "trace.json").write_text(CLEAN.read_text().replace("aten::mm", "<b>bold"))
    html = rooftrace.open(tmp_path / "trace.json").ops(by="name")._repr_html_()
    assert "&lt;b&gt;bold" in html and "<b>bold" not in html
