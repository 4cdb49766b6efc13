"""Runs what the docs show. Needs `rooftrace` on PATH, its Python package, PyTorch and the data frames."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).resolve().parent.parent
# The guide reads traces that it records itself, so its output differs from run to run. It has its own test.
GUIDE = ROOT / "docs/guide.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {GUIDE})]
TRAINING = """
import torch
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = [torch.randn(8, 64) for _ in range(8)]
"""


def blocks(language, *pages):
    pages = [ROOT / page for page in pages] or PAGES
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]


def rooftrace(*words):
    return subprocess.run(["rooftrace", *map(str, words)], check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    for folder in ("testdata", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


def test_every_rooftrace_command_runs():
    # A block that records with nsys needs a GPU to make the file that it reads.
    runnable = [block for block in blocks("sh") if "nsys profile" not in block]
    lines = [line for block in runnable for line in block.splitlines()]
    commands = [line.replace("cargo run --", "rooftrace") for line in lines]
    commands = [command for command in commands if command.startswith("rooftrace")]
    assert len(commands) > 20
    for command in commands:
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr)


def test_the_queries_agree_with_the_commands():
    inputs = ["testdata/cases/clean.json", "testdata/cases/allgather_subgroup.json"]
    rooftrace("batch", *inputs, "-o", "tables")
    changes, operators, utilisation, collectives = (duckdb.sql(query).fetchall() for query in blocks("sql"))
    planned = duckdb.sql("select sum(plan_saves_us) / 1e3 from 'tables/jobs.parquet'").fetchall()[0][0]
    assert sum(saves_ms or 0 for _, saves_ms, _ in changes) == pytest.approx(planned or 0)
    # Twice 16 GFLOP in 40 µs, at a peak of 989.4 TFLOP/s.
    assert operators[0][:2] == ("aten::addmm", pytest.approx(2 * (40 - 16e9 / 989.4e6) / 1e3))
    assert [(str(day), device) for day, device, *_ in utilisation] == [("2024-12-31", "h100-sxm")]
    assert collectives[0][1:3] == ("all_gather", 16_000_000) and collectives[0][-1] == pytest.approx(140)
    with open("tables/traces.csv", newline="") as file:
        assert duckdb.sql("from 'tables/traces.parquet'").columns == next(csv.reader(file))


def test_the_recording_snippet_gives_a_trace_with_flops():
    subprocess.run([sys.executable, "-c", blocks("python", "docs/recording.md")[0]], check=True)
    steps = json.loads(rooftrace("steps", *Path("traces").iterdir(), "--format", "json"))["rows"]
    # A 64×512 batch through one 512×512 layer: the forward product, and that of the weight's gradient.
    assert [step["matmul_flops"] for step in steps] == [2 * 2 * 64 * 512 * 512] * 3


def test_the_settings_files_load():
    for index, text in enumerate(blocks("toml")):
        Path(f"{index}.toml").write_text(text)
        option = "--formulas" if "[[operator]]" in text else "--device"
        assert "Coverage" in rooftrace("testdata/cases/clean.json", option, f"{index}.toml")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_blocks_run_in_order(page):
    """A block may take a `model`, an `optimizer` and a `loader` for granted."""
    found = blocks("python", page)
    assert found
    Path("page.py").write_text("\n".join([TRAINING, *found]))
    subprocess.run([sys.executable, "page.py"], check=True)


def test_the_modules_that_the_docs_run_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    modules = {name for page in pages for name in re.findall(r"-m (rooftrace\.\w+)", page.read_text())}
    assert "rooftrace.measure_peaks" in modules
    for module in modules:
        subprocess.run([sys.executable, "-m", module, "--help"], check=True, capture_output=True)


def test_the_python_page_shows_what_its_first_block_prints():
    code = blocks("python", "docs/python.md")[0]
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert printed == blocks("text", "docs/python.md")[0]


def edit_as_shown(script, diff):
    lines = diff.splitlines(keepends=True)
    removed = "".join(line[1:] for line in lines if line.startswith("-"))
    added = "".join(line[1:] for line in lines if line.startswith("+"))
    assert removed in script.read_text()
    script.write_text(script.read_text().replace(removed, added))


def test_the_guide_can_be_followed(monkeypatch):
    """Runs its commands and makes its edit, in order. Only what does not depend on timing is compared."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    printed = ""
    for language, block in re.findall(r"```(sh|diff)\n(.*?)```", GUIDE.read_text(), re.S):
        if language == "diff":
            edit_as_shown(Path("train.py"), block)
            continue
        done = subprocess.run(["sh", "-ec", block], capture_output=True, text=True)
        assert done.returncode == 0, (block, done.stderr)
        printed += done.stdout

    for words in ("unfused attention (matmul, softmax, matmul) (train.py:10)", "Use fused attention", "A step "):
        assert words in GUIDE.read_text()
        assert words in printed
    loss_before, loss_after = re.findall(r"^loss (.*)", printed, re.M)
    assert float(loss_after) == pytest.approx(float(loss_before), abs=2e-4)
    assert "unfused attention" not in rooftrace("after")


COMMAND_AND_OUTPUT = re.compile(r"(```sh\n(?:rooftrace|cargo run --) ([^\n]*)\n```\n\n```text\n)(.*?)```", re.S)


def test_the_first_command_of_the_readme_shows_a_plan_and_costs():
    readme = (ROOT / "README.md").read_text()
    first = COMMAND_AND_OUTPUT.match(readme, readme.index("```"))
    assert first
    for words in ("what is slow", "TFLOP/s", "of roof"):
        assert words in first[3]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_output_under_a_command_is_how_the_real_one_begins(page):
    """With UPDATE_DOCS=1, the pages are corrected. An empty block then gets the whole output."""

    def with_real_output(found):
        opening, arguments, shown = found.groups()
        real = subprocess.run(f"rooftrace {arguments}", shell=True, capture_output=True, text=True).stdout
        lines = real.splitlines(keepends=True)[: shown.count("\n") or None]
        return f"{opening}{''.join(lines)}```"

    corrected = COMMAND_AND_OUTPUT.sub(with_real_output, page.read_text())
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(corrected)
    assert page.read_text() == corrected
