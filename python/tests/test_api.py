"""Opening, selecting, predicting, writing, and what goes wrong."""

import gc
import gzip
import io
import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fsspec
import numpy
import pytest
import rooftrace
import torch
from common import CLEAN, CPU, CUT, DATA, JOB, LOADER, SAMPLE, command, document, messages

FLAG = re.compile(r"(?<![\w-])--[a-z]")
SERVED, CONFIG = DATA / "serving/decode.json.gz", DATA / "serving/config.json"


def matmul_flops(run: rooftrace.Run) -> int:
    return sum(row["matmul_flops"] or 0 for row in run.ops())


def test_the_summary_prints_as_the_first_screen() -> None:
    run = rooftrace.open(str(LOADER))
    assert str(run.summary()) == repr(run) == command(LOADER).rstrip()
    assert run._repr_html_() == run.summary()._repr_html_()


def test_a_folder_is_a_job() -> None:
    job = rooftrace.open(JOB)
    assert [rank["rank"] for rank in job.summary().to_dict()["ranks"]] == [0, 1, 2, 3]
    assert {row["rank"] for row in job.kernels()} == {0, 1, 2, 3}
    assert list(job.select(rank=2).kernels()) == [row for row in job.kernels() if row["rank"] == 2]


class Trickle:
    """It has nothing but `read`, which gives less than is asked for."""

    def __init__(self) -> None:
        self.rest = io.BytesIO(CLEAN.read_bytes())

    def read(self, size: int) -> bytes:
        return self.rest.read(min(size, 100))


def in_a_store() -> Any:
    fsspec.filesystem("memory").pipe("/trace.json", CLEAN.read_bytes())
    return fsspec.open("memory://trace.json").open()


@pytest.mark.parametrize(
    "make",
    [
        lambda: io.BytesIO(CLEAN.read_bytes()),
        lambda: io.BytesIO(gzip.compress(CLEAN.read_bytes())),
        lambda: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(CLEAN.read_bytes()))),
        Trickle,
        in_a_store,
    ],
    ids=["plain", "gzip", "inflating", "trickle", "fsspec"],
)
def test_a_file_object_reads_as_its_file(make: Callable[[], Any]) -> None:
    assert rooftrace.open(make()).ops().to_dict() == document("ops", CLEAN)


def test_a_file_object_is_left_open_and_is_not_needed_again(tmp_path: Path) -> None:
    with CLEAN.open("rb") as file:
        run = rooftrace.open(file)
        assert not file.closed
    run.annotate(tmp_path / "annotated.json")
    assert matmul_flops(rooftrace.open(tmp_path / "annotated.json")) == 18_400_000_000


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
class TestProfiler:
    def test_it_opens_more_than_once_and_leaves_no_file(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        with torch.profiler.profile(record_shapes=True) as profiler:
            torch.ones(3, 5) @ torch.ones(5, 7)
        assert matmul_flops(rooftrace.open(profiler)) == matmul_flops(rooftrace.open(profiler, CPU)) == 2 * 3 * 5 * 7
        del profiler
        gc.collect()
        assert list(tmp_path.glob("rooftrace-*")) == []

    def test_each_cycle_of_a_schedule_is_its_own_run(self) -> None:
        runs: list[rooftrace.Run] = []
        with torch.profiler.profile(
            record_shapes=True,
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=2),
            on_trace_ready=lambda ready: runs.append(rooftrace.open(ready)),
        ) as profiler:
            for rows in (1, 2, 3, 4):
                torch.ones(rows, 5) @ torch.ones(5, 7)
                profiler.step()
        assert [matmul_flops(run) for run in runs] == [2 * 2 * 5 * 7, 2 * 4 * 5 * 7]

    def test_one_that_has_not_stopped_is_refused_and_unharmed(self) -> None:
        profiler = torch.profiler.profile(record_shapes=True)
        with pytest.raises(rooftrace.Error, match="after it has stopped"):
            rooftrace.open(profiler)
        with profiler:
            with pytest.raises(rooftrace.Error, match="after it has stopped"):
                rooftrace.open(profiler)
            torch.ones(3, 5) @ torch.ones(5, 7)
        assert matmul_flops(rooftrace.open(profiler)) == 2 * 3 * 5 * 7


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_a_model_is_a_file_a_folder_or_an_object() -> None:
    from transformers import AutoConfig

    class Model:
        config = AutoConfig.from_pretrained(CONFIG.parent)

    expected = document("steps", SERVED, "--model", CONFIG)["rows"]
    assert expected != document("steps", SERVED)["rows"]
    for model in (CONFIG, CONFIG.parent, Model.config, Model()):
        assert rooftrace.open(SERVED, model=model).steps().to_dict()["rows"] == expected


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
@pytest.mark.parametrize(
    ("trace", "keywords"),
    [
        (CLEAN, {"device": CPU}),
        (SAMPLE, {"convention": "pytorch"}),
        (SERVED, {"model": CONFIG, "tensor_parallel": 2}),
    ],
)
def test_keywords_are_the_commands_options(trace: Path, keywords: dict[str, Any]) -> None:
    options = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
    rows = rooftrace.open(trace, **keywords).ops().to_dict()["rows"]
    assert rows == document("ops", trace, *options)["rows"] != document("ops", trace)["rows"]


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_shapes_come_from_another_trace(tmp_path: Path) -> None:
    (tmp_path / "bare.json").write_text(CLEAN.read_text().replace("Input Dims", "unknown"))
    assert matmul_flops(rooftrace.open(tmp_path / "bare.json")) == 0
    rows = document("ops", tmp_path / "bare.json", "--shapes-from", CLEAN)["rows"]
    expected = sum(row["matmul_flops"] or 0 for row in rows)
    assert matmul_flops(rooftrace.open(tmp_path / "bare.json", shapes_from=CLEAN)) == expected > 0


def test_questions_and_selections_do_not_read_again(tmp_path: Path) -> None:
    job = rooftrace.open(shutil.copytree(JOB, tmp_path / "job"))
    one = rooftrace.open(shutil.copy(LOADER, tmp_path / "job"))
    shutil.rmtree(tmp_path / "job")
    for run, source in ((job, JOB), (one, LOADER)):
        step = list(run.steps())[-1]["step"]
        view = run.select(steps=step)
        assert view.steps().to_dict() == document("steps", source, "--step", step)
        assert {row["step"] for row in view.kernels()} == {step} < {row["step"] for row in run.kernels()}
        assert len(view.ops()) and len(view.path()) and len(view.whatif(host=0.5)) and view.plot()._repr_svg_()


def test_selections_add_up() -> None:
    job = rooftrace.open(JOB)
    first = min(row["step"] for row in job.steps())
    for steps in (range(first, first + 2), (first, first + 1)):
        chosen = job.select(steps=steps).select(rank=1)
        assert {(row["step"], row["rank"]) for row in chosen.kernels()} == {(first, 1), (first + 1, 1)}
    from_a_frame: Any = numpy.int64(first + 1)
    assert {row["step"] for row in job.select(steps=first).select(steps=from_a_frame).kernels()} == {first + 1}


def test_predictions_are_those_of_the_simulation() -> None:
    expected = json.loads((DATA / "replay/expected.json").read_text())[LOADER.name]
    run = rooftrace.open(LOADER)
    for prediction, scales in (
        (run.whatif(matmul=0.25), "matmul=0.25"),
        (run.whatif({"data": 0}), "data=0"),
        (run.whatif({"matmul": 0.25}, host=0.5), "matmul=0.25 host=0.5"),
    ):
        assert prediction.span_us == pytest.approx(expected["span_us"], rel=0.01)
        assert prediction.predicted_span_us == pytest.approx(expected["whatif"][scales], rel=0.02)


@pytest.mark.parametrize(("ending", "start"), [("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_chart_is_saved_by_its_ending(ending: str, start: bytes, tmp_path: Path) -> None:
    rooftrace.open(CLEAN).plot("roofline").save(tmp_path / f"chart.{ending}")
    assert (tmp_path / f"chart.{ending}").read_bytes().startswith(start)


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_every_chart_shows_itself_in_a_notebook() -> None:
    job, with_memory = rooftrace.open(JOB), rooftrace.open(DATA / "jobs/memory.json.gz")
    with pytest.raises(rooftrace.Error) as raised:
        job.plot("pie")
    charts = str(raised.value).split("none of ")[1].split(", ")
    assert {"roofline", "steps", "operators", "bandwidth", "waiting", "memory"} <= set(charts)
    for chart in charts:
        run = with_memory if chart == "memory" else job
        assert ElementTree.fromstring(run.plot(chart)._repr_svg_()).tag == "{http://www.w3.org/2000/svg}svg"


def test_a_report_has_the_commands_files(tmp_path: Path) -> None:
    assert rooftrace.open(CLEAN).report(tmp_path / "ours") == tmp_path / "ours/report.html"
    command("report", CLEAN, "-o", tmp_path / "theirs")
    ours, theirs = ({file.name for file in (tmp_path / name).iterdir()} for name in ("ours", "theirs"))
    assert ours == theirs and "report.html" in ours


@pytest.mark.parametrize("source", [CLEAN, JOB], ids=["trace", "job"])
def test_an_annotated_trace_is_the_commands(source: Path, tmp_path: Path) -> None:
    rooftrace.open(source).annotate(tmp_path / "ours.json.gz")
    command("annotate", source, "-o", tmp_path / "theirs.json")
    assert gzip.decompress((tmp_path / "ours.json.gz").read_bytes()) == (tmp_path / "theirs.json").read_bytes()


def test_a_diff_tells_which_rules_trip() -> None:
    slower = io.BytesIO(re.sub(rb'("dur": ?)20\.000', rb"\g<1>55.000", CLEAN.read_bytes()))
    changed = rooftrace.diff(rooftrace.open(CLEAN), slower, fail_if=["busy>+40%", "busy>+60%"])
    # From 70 µs to 105.
    assert [(rule["change_fraction"], rule["tripped"]) for rule in changed.to_dict()["rules"]] == [
        (pytest.approx(0.5), True),
        (pytest.approx(0.5), False),
    ]


@pytest.mark.parametrize(
    "ask",
    [
        lambda run, _: run.summary(),
        lambda run, _: run.kernels(),
        lambda run, _: run.whatif(matmul=0.5),
        lambda run, _: run.plot(),
        lambda run, folder: run.report(folder),
        lambda run, folder: run.annotate(folder / "annotated.json"),
        lambda run, _: rooftrace.diff(run, CLEAN),
    ],
    ids=["summary", "kernels", "whatif", "plot", "report", "annotate", "diff"],
)
def test_warnings_point_at_the_caller(ask: Any, tmp_path: Path, capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.warns(rooftrace.TraceWarning) as caught:
        ask(rooftrace.open(CUT), tmp_path)
    assert any("cut off at byte 3331" in str(warning.message) for warning in caught)
    assert {warning.filename for warning in caught} == {__file__}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("write", "words", "output"),
    [
        (lambda run, _: run.plot("roofline"), ["plot"], "chart.svg"),
        (lambda run, _: run.plot("bandwidth"), ["plot", "--chart", "bandwidth"], "chart.svg"),
        (lambda run, path: run.report(path), ["report"], "report"),
        (lambda run, path: run.annotate(path), ["annotate"], "annotated.json"),
    ],
    ids=["roofline", "bandwidth", "report", "annotate"],
)
@pytest.mark.parametrize("source", [SAMPLE, CUT], ids=["unknown device", "cut off"])
def test_charts_and_files_warn_as_the_command_does(
    source: Path, write: Any, words: list[str], output: str, tmp_path: Path
) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rooftrace.TraceWarning)
        write(rooftrace.open(source), tmp_path / output)
    printed = [line for line in messages(*words, source, "-o", tmp_path / output) if line.startswith("warning: ")]
    # After the semicolon comes the advice, which names a flag in one and a keyword in the other.
    assert [f"warning: {warning.message}".split(";")[0] for warning in caught] == [
        line.split(";")[0] for line in printed
    ]


def test_a_scale_for_a_missing_rank_names_the_job_as_the_command_does() -> None:
    with pytest.raises(rooftrace.Error) as raised:
        rooftrace.open(JOB).select(rank=1).whatif({"host@9": 0.5})
    assert [f"error: {raised.value}"] == messages("whatif", JOB, "--scale", "host@9=0.5")


def test_no_message_names_a_flag() -> None:
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rooftrace.TraceWarning)
        for trace in [*DATA.glob("cases/*"), SAMPLE, SERVED, DATA / "oracle/bert_no_shapes.json.gz", JOB]:
            try:
                run = rooftrace.open(trace)
                for question in (run.summary, run.ops, run.steps, run.comms, run.memory):
                    texts += [found["message"] for found in question().to_dict()["diagnostics"]]
            except rooftrace.Error as error:
                texts.append(str(error))
    texts += [str(warning.message) for warning in caught]
    assert any("`device`" in message for message in texts)
    assert [message for message in texts if FLAG.search(message)] == []


class Failing:
    def read(self, size: int) -> bytes:
        raise ConnectionError("the store went away")


BAD: dict[str, Callable[[Any], object]] = {
    "no such file": lambda _: rooftrace.open(DATA / "missing.json"),
    "is empty": lambda _: rooftrace.open(io.BytesIO()),
    "of type NoneType": lambda _: rooftrace.open(None),  # type: ignore[arg-type]
    "give a binary file object": lambda _: rooftrace.open("memory://trace.json"),
    "open it with 'rb'": lambda _: rooftrace.open(io.StringIO("{}")),  # type: ignore[arg-type]
    "the store went away": lambda _: rooftrace.open(Failing()),
    "cut off": lambda _: rooftrace.open(CUT, strict=True),
    "no device is called": lambda _: rooftrace.open(CLEAN, device="abacus"),
    "device is a path": lambda _: rooftrace.open(CLEAN, device=0),  # type: ignore[arg-type]
    "jobs is a whole number": lambda _: rooftrace.open(CLEAN, jobs=0),
    "none of shape, name": lambda run: run.ops(by="colour"),
    "by is a string": lambda run: run.ops(by=None),
    "only by 'phase'": lambda run: run.steps(by="name"),
    "no work was launched": lambda _: rooftrace.open(LOADER).select(steps=999),
    "not '3'": lambda run: run.select(steps="3"),
    r"not \(3, 2\)": lambda run: run.select(steps=(3, 2)),
    "not 1180591620717411303424": lambda run: run.select(steps=2**70),
    "rank is a whole number": lambda run: run.select(rank=-1),
    "no such GPU": lambda run: run.select(gpu=9),
    "the factor is a number": lambda run: run.whatif(matmul=-1),
    "nothing is called": lambda run: run.whatif(colour=0.5),
    "give factors": lambda run: run.whatif("matmul=0.5"),
    "none of roofline": lambda run: run.plot("pie"),
    "ends in .svg": lambda run: run.plot().save("chart.bmp"),
    "folder is a path": lambda run: run.report(None),
    "a rule reads like": lambda run: rooftrace.diff(run, run, fail_if="slower"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_raises_our_error(message: str) -> None:
    with pytest.raises(rooftrace.Error, match=message) as raised:
        BAD[message](rooftrace.open(CLEAN))
    assert not FLAG.search(str(raised.value))


def test_an_input_is_never_overwritten(tmp_path: Path) -> None:
    trace = Path(shutil.copy(CLEAN, tmp_path))
    with pytest.raises(rooftrace.Error, match="also an input"):
        rooftrace.open(trace).annotate(trace)
    assert trace.read_bytes() == CLEAN.read_bytes()


def test_every_call_warns_of_an_unreadable_rank_and_no_rule_passes(tmp_path: Path) -> None:
    job = shutil.copytree(JOB, tmp_path / "job")
    (job / "rank1.json.gz").write_bytes(b"")
    run = rooftrace.open(job)
    calls: list[Callable[[], object]] = [
        run.summary,
        run.ops,
        run.kernels,
        run.steps,
        run.comms,
        run.path,
        run.memory,
        run.plot,
        lambda: run.explain("1"),
        lambda: run.whatif(host=0.5),
        lambda: run.annotate(tmp_path / "annotated.json"),
        lambda: run.report(tmp_path / "report"),
        lambda: rooftrace.diff(run, run),
    ]
    for call in calls:
        with pytest.warns(rooftrace.TraceWarning) as caught:
            call()
        assert any("rank1.json.gz" in str(warning.message) for warning in caught)
    with pytest.raises(rooftrace.Error, match=r"no rule can be checked.*rank1\.json\.gz"):
        rooftrace.diff(JOB, job, fail_if="busy>+50%")
    with pytest.raises(rooftrace.Error, match=r"rank1\.json\.gz"):
        rooftrace.open(job, strict=True)


def test_an_endless_file_object_is_refused() -> None:
    with open("/dev/zero", "rb") as zeros, pytest.raises(rooftrace.Error, match="not a profiler trace"):
        rooftrace.open(zeros)
