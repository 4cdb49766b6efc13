"""Uses every part of an installed package once. `.ci/install` runs it beside copies of the sample and of a job."""

import subprocess
import sys
from pathlib import Path

import duckdb
import polars
import rooftrace
import torch

TRAIN = """
import sys, torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(int(sys.argv[1])):
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
"""
DEVICE = "sample-cpu.toml"


def questions(out: Path) -> None:
    run, job = rooftrace.open("sample.json.gz", device=DEVICE, model=None), rooftrace.open("data-parallel")
    assert len(job.summary().to_dict()["ranks"]) == 4 and "MFU" in str(run.summary())
    for table in (run.ops(by="name"), run.kernels(), run.steps(), job.comms(), job.path(), run.memory()):
        [(counted,)] = duckdb.sql('select count(*) from "table"').fetchall()
        assert counted == len(table) == len(table.to_pandas()) == len(polars.DataFrame(table)) > 0
    prediction = run.whatif(matmul=0.5)
    assert prediction.predicted_span_us < prediction.span_us
    assert len(run.select(steps=3).steps()) == 1
    run.plot("roofline").save(out / "roofline.png")
    assert (out / "roofline.png").read_bytes().startswith(b"\x89PNG")
    assert run.report(out / "report").is_file()
    run.annotate(out / "annotated.json.gz")
    with open(out / "annotated.json.gz", "rb") as file:
        assert len(rooftrace.diff(run, rooftrace.open(file, DEVICE))) > 0
    try:
        rooftrace.open("missing.json")
    except rooftrace.Error:
        return
    raise AssertionError("a missing file was opened")


def recordings(out: Path) -> None:
    model = torch.nn.Linear(8, 8)
    with torch.profiler.profile(record_shapes=True) as profiler:
        model(torch.ones(4, 8))
    assert rooftrace.open(profiler, DEVICE).ops().to_pandas().matmul_flops.sum() == 2 * 4 * 8 * 8

    with rooftrace.record(out / "recorded", model=model) as recorder:
        for _ in range(8):
            model(torch.ones(4, 8)).sum().backward()
            recorder.step()
    (out / "train.py").write_text(TRAIN)
    subprocess.run([sys.executable, "-m", "rooftrace.record", "-o", out / "script", out / "train.py", "8"], check=True)
    for folder in ("recorded", "script"):
        # The forward matmul, and that of the weight's gradient.
        steps = rooftrace.open(out / folder, DEVICE).steps()
        assert [step["matmul_flops"] for step in steps] == [2 * 2 * 4 * 8 * 8] * 3
    subprocess.run([sys.executable, "-m", "rooftrace.measure_peaks", "--help"], check=True)


if __name__ == "__main__":
    package, out = Path(rooftrace.__file__).parent, Path(sys.argv[1])
    assert package.is_relative_to(sys.prefix), f"{package} is not the installed package"
    assert (package / "py.typed").is_file() and (package / "_native.pyi").is_file()
    out.mkdir()
    questions(out)
    recordings(out)
