"""The package as a whole: its names, stubs, imports, commands and notebook."""

import inspect
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbclient
import nbformat
import pytest
import rooftrace
from common import CLEAN, ROOT, command, document, python

WITHOUT_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "pyarrow", "torch", "transformers"]))
"""


def signature(function: Any) -> str:
    parameters = inspect.signature(function.__call__ if inspect.ismodule(function) else function).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))


def public_names() -> Iterator[str]:
    for name in rooftrace.__all__:
        value = getattr(rooftrace, name)
        yield name + (signature(value) if callable(value) and not inspect.isclass(value) else "")
        for member, found in sorted(vars(value).items()) if inspect.isclass(value) else []:
            if not member.startswith("_"):
                yield f"{name}.{member}" + (signature(found) if callable(found) else "")


def test_the_public_names_are_the_pinned_ones() -> None:
    """Scripts rely on these. Add to the file; change a line only to add a parameter with a default."""
    assert list(public_names()) == (Path(__file__).parent / "interface.txt").read_text().splitlines()


def test_a_prediction_keeps_its_attributes() -> None:
    names = {name for name in vars(rooftrace.open(CLEAN).whatif(host=0.5)) if not name.startswith("_")}
    assert names == {"span_us", "predicted_span_us", "step_us", "predicted_step_us", "predicted_limit"}


def test_the_stubs_agree_with_the_extension(tmp_path: Path) -> None:
    words = [sys.executable, "-m", "mypy.stubtest", "rooftrace._native", "--mypy-config-file", "mypy.ini"]
    # Checking PyTorch's own annotations would take a minute.
    skipped = "[mypy-torch.*,pandas.*,numpy.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True"
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT / 'python'}\nignore_missing_imports = True\n{skipped}\n"
    )
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_needs_no_other_package() -> None:
    code = "import rooftrace; run = rooftrace.open(sys.argv[1]); print(len(run.kernels().to_dict()['rows']))"
    assert python(WITHOUT_LIBRARIES + code, CLEAN) == "3\n"


def test_importing_loads_no_other_package() -> None:
    assert python("import sys, rooftrace; print({'numpy', 'pandas', 'torch'} & set(sys.modules))") == "set()\n"


@pytest.mark.parametrize(("words", "status"), [([CLEAN], 0), (["missing.json"], 1), (["ops", "--colour"], 2)])
def test_the_installed_command_keeps_its_exit_codes(words: list[str], status: int) -> None:
    installed = Path(sysconfig.get_path("scripts"), "rooftrace")
    done = subprocess.run([installed, *words], capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert ("H100" in done.stdout) == (status == 0)


def test_the_version_is_the_commands() -> None:
    assert command("--version") == f"rooftrace {rooftrace.__version__}\n"


def measure_peaks(*words: object) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-m", "rooftrace.measure_peaks", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True)


def test_measured_peaks_make_a_device_file(tmp_path: Path) -> None:
    assert measure_peaks(tmp_path / "mine.toml", "--device", "cpu").returncode == 0
    [device] = document("devices", "--device", tmp_path / "mine.toml")["rows"]
    assert device["basis"] == "measured" and device["tflop_s"]["fp32_vector"] > 0


def test_measuring_refuses_before_it_begins(tmp_path: Path) -> None:
    for words, reason in (
        ([tmp_path / "missing/mine.toml"], "cannot be written"),
        ([tmp_path / "mine.toml", "--device", "cuda:99"], "sees no device"),
    ):
        done = measure_peaks(*words)
        assert done.returncode == 2 and reason in done.stderr
    code = WITHOUT_LIBRARIES + "import runpy; runpy.run_module('rooftrace.measure_peaks', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: measuring needs PyTorch")


def test_the_tour_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells), "store it without outputs"
    # A device file that is there already spares measuring one again.
    (tmp_path / "device.toml").write_text((ROOT / "testdata/sample-cpu.toml").read_text())
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {cell.id: kinds for cell in cells for output in cell.outputs if (kinds := output.get("data"))}
    assert "MFU" in shown["summary"]["text/html"] and "<table" in shown["frame"]["text/html"]
    assert "<svg" in shown["chart"]["image/svg+xml"] and "→" in shown["whatif"]["text/html"]
    assert (tmp_path / "out/report.html").is_file()
