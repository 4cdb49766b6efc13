"""What the recorder does for CUDA graphs and CUPTI, tried on a CPU with stand-ins for both."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import rooftrace
import torch
from recorded import STEPS, Net, Trace, python, train
from rooftrace import measure_peaks
from rooftrace._recording import cupti


class StandInGraph:
    def capture_begin(self):
        with torch.profiler.record_function("cudaStreamBeginCapture"):
            pass


@pytest.fixture
def sessions(monkeypatch):
    """For each profiler session: what TEARDOWN_CUPTI was as it stopped."""
    seen = []
    stop_trace = torch.profiler.profile.stop_trace

    def watched(profiler):
        seen.append(os.environ.get("TEARDOWN_CUPTI"))
        stop_trace(profiler)

    monkeypatch.setattr(torch.profiler.profile, "stop_trace", watched)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", StandInGraph)
    monkeypatch.delenv("TEARDOWN_CUPTI", raising=False)
    return seen


def train_capturing_in(captured_steps, **options):
    model = Net()
    steps = iter(range(99))

    def call(ids):
        if next(steps) in captured_steps:
            torch.cuda.CUDAGraph().capture_begin()
        return model(ids)

    return Trace(train(model, 12, call=call, **options).path)


@pytest.mark.parametrize("captured_steps", [[], [4]])
def test_the_recording_is_the_first_session_unless_the_warm_up_captures(captured_steps, sessions):
    trace = train_capturing_in(captured_steps)
    assert len(sessions) == 1 and trace.steps == STEPS
    assert trace.metadata["capture"] is None and os.listdir("traces") == ["rank0.json.gz"]


@pytest.mark.parametrize(
    ("captured_steps", "options", "profiled_steps"),
    [([1], {}, [1]), ([2], {}, [2]), ([1], {"capture": True}, [0, 1]), ([1, 2], {"warmup": 8}, [1, 2, 3])],
)
def test_a_capture_in_the_warm_up_is_kept(captured_steps, options, profiled_steps, sessions):
    trace = train_capturing_in(captured_steps, **options)
    assert len(sessions) == 2 and len(trace.steps) == 3 and trace.counts["aten::embedding"] == 3
    capture = Trace(Path("traces/captures", trace.metadata["capture"]))
    assert capture.steps == [f"ProfilerStep#{step}" for step in profiled_steps]
    assert capture.counts["cudaStreamBeginCapture"] == len(captured_steps)
    assert next(e for e in capture.events if e["name"] == "aten::addmm")["args"]["Input Dims"][1] == [12, 8]


def test_captures_can_be_turned_off(sessions):
    assert train_capturing_in([1], capture=False).metadata["capture"] is None and len(sessions) == 1


@pytest.mark.parametrize("has_graph", [False, True])
def test_a_profiled_warm_up_is_exported_only_if_it_has_graphs(has_graph, monkeypatch):
    exports = []
    export_trace = torch.profiler.profile.export_chrome_trace
    monkeypatch.setattr(
        torch.profiler.profile, "export_chrome_trace", lambda *args: exports.append(export_trace(*args))
    )
    model = Net()

    def call(ids):
        with torch.profiler.record_function("hipGraphLaunch" if has_graph else "eager"):
            return model(ids)

    trace = Trace(train(model, call=call, capture=True).path)
    assert len(exports) == 1 + has_graph and (trace.metadata["capture"] is not None) == has_graph


@pytest.mark.parametrize(
    ("cuda", "captured_steps", "variable", "at_stops", "why_it_stays"),
    [
        ("12.6", [], None, ["1"], None),
        ("13.0", [], None, ["1"], None),
        ("12.4", [], None, [None], "before CUDA 12.6"),
        ("13.0", [1], None, [None, None], "CUDA graphs"),
        ("13.0", [], "0", ["0"], "TEARDOWN_CUPTI is 0"),
    ],
)
def test_cupti_is_detached_where_that_is_safe(
    cuda, captured_steps, variable, at_stops, why_it_stays, sessions, monkeypatch, capsys
):
    monkeypatch.setattr(cupti, "is_attached", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    if variable is not None:
        monkeypatch.setenv("TEARDOWN_CUPTI", variable)
    train_capturing_in(captured_steps)
    assert sessions == at_stops and os.environ.get("TEARDOWN_CUPTI") == variable
    said = capsys.readouterr().err
    assert "CUPTI" not in said if why_it_stays is None else why_it_stays in said


def test_a_slow_unit_is_measured_at_a_size_that_it_can_finish():
    def largest_size(tflop_s):
        tried = []
        measure_peaks.best_over_sizes(lambda size: tried.append(size) or tflop_s, measure_peaks.GPU_SIZES)
        return max(tried)

    # At 0.05 TFLOP/s, a matmul of 1024 takes 0.04 s and one of 2048 takes 0.34 s. At 50, one of 8192 takes 0.02 s.
    assert [largest_size(0.05), largest_size(50)] == [1024, 8192]


def test_a_gpu_is_described_without_the_size_of_its_cache(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(name="Old GPU"))
    assert measure_peaks.describe(torch.device("cuda")) == ("Old GPU", None)


def test_peaks_are_measured_aloud():
    done = python("-m", "rooftrace.measure_peaks", "cpu.toml", "--device", "cpu")
    assert done.returncode == 0 and "Measuring fp64_vector" in done.stderr, done.stderr
    train(Net(), summary=True, device="cpu.toml")
    assert rooftrace.open("traces", device="cpu.toml").summary().to_dict()["device"]["basis"] == "measured"
