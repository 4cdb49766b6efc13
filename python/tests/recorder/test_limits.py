"""What is profiled has a bound, whatever the program does between two steps."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import rooftrace
import torch
from recorded import IDS, STEPS, Net, Trace, is_clean, python, record_script
from rooftrace._recording import limits

MEGABYTE = 1_000_000


@pytest.mark.parametrize(
    ("seconds", "recent_seconds", "grown_megabytes", "is_cut"),
    [
        (0.4, [0.001], 5000, False),  # No step is cut in its first half second.
        (0.5, [0.05], 33, True),
        (600, [0.05], 31, False),  # A stall records little.
        (19, [10], 5000, False),  # The activations of a usual step.
        (20, [10], 499, False),
        (20, [10], 501, True),
        (100, [10], 33, True),
        (1, [0.05, 60], 499, False),  # One stall leaves the larger limit in place.
        (1, [0.05, 60], 501, True),
        (99, [10], None, False),  # Without a measure of memory, time decides.
        (100, [10], None, True),
    ],
)
def test_a_step_is_cut_when_it_is_far_too_long_and_has_grown(seconds, recent_seconds, grown_megabytes, is_cut):
    grown_bytes = None if grown_megabytes is None else grown_megabytes * MEGABYTE
    assert limits.is_overrun(seconds, recent_seconds, grown_bytes) == is_cut


@pytest.fixture
def memory(monkeypatch):
    """The process's memory, as the recorder sees it. A step is far too long at once."""
    seen = SimpleNamespace(bytes=0)
    monkeypatch.setattr(limits, "resident_bytes", lambda: seen.bytes)
    monkeypatch.setattr(limits, "SHORTEST_CUT_SECONDS", 0)
    monkeypatch.setattr(limits.StepClock, "_recent_seconds", lambda self: [0])
    return seen


def until_the_profiler_stops(work):
    """The count only ends a hang."""
    for _ in range(6000):
        if not torch._C._autograd._profiler_enabled():
            return
        work()
        time.sleep(0.01)
    raise AssertionError("the profiler is still running")


def test_work_outside_any_module_is_bounded(memory, capsys):
    with rooftrace.record("traces", warmup=1, summary=False) as recorder:
        recorder.step()
        recorder.step()
        memory.bytes += 100 * MEGABYTE
        until_the_profiler_stops(lambda: torch.ones(1))
        assert not recorder.active
    assert Trace(recorder.path).steps == ["ProfilerStep#1"]
    assert "reached its limit" in capsys.readouterr().err


def test_a_recording_on_another_thread_is_bounded(memory):
    model = Net()

    def run():
        with rooftrace.record("traces", model, warmup=0, summary=False) as recorder:
            model(IDS)
            recorder.step()
            memory.bytes += 100 * MEGABYTE
            until_the_profiler_stops(lambda: model(IDS))
        return recorder.path

    with ThreadPoolExecutor() as pool:
        assert Trace(pool.submit(run).result()).steps == ["ProfilerStep#0"] and is_clean(model)


def test_an_evaluation_in_the_first_recorded_step_leaves_nothing(memory):
    with pytest.warns(RuntimeWarning, match="nothing was recorded"), rooftrace.record("traces", warmup=0) as recorder:
        memory.bytes += 100 * MEGABYTE
        until_the_profiler_stops(lambda: None)
        assert not recorder.active and recorder.path is None


def test_what_the_first_step_of_all_allocates_is_not_the_profilers(monkeypatch):
    seen = SimpleNamespace(bytes=0)
    monkeypatch.setattr(limits, "resident_bytes", lambda: seen.bytes)
    with rooftrace.record("traces", warmup=0, summary=False) as recorder:
        seen.bytes += 5000 * MEGABYTE
        for _ in range(3):
            recorder.step()
    assert len(Trace(recorder.path).steps) == 3


def test_many_steps_are_bounded(memory, capsys):
    with rooftrace.record("traces", warmup=1, steps=100, summary=False) as recorder:
        for _ in range(100):
            memory.bytes += 30 * MEGABYTE
            recorder.step()
    # The 17th step takes the growth to 510 MB.
    assert len(Trace(recorder.path).steps) == 17 and "17 of 100 steps" in capsys.readouterr().err


def test_a_profiled_warm_up_is_bounded(memory, capsys):
    model = Net()
    with rooftrace.record("traces", model, capture=True, summary=False) as recorder:
        memory.bytes += 200 * MEGABYTE
        until_the_profiler_stops(lambda: model(IDS))
        for _ in range(6):
            model(IDS)
            recorder.step()
    assert Trace(recorder.path).steps == STEPS and "limit of 64 MB" in capsys.readouterr().err


def test_an_evaluation_after_the_last_optimizer_step():
    done = record_script("""
        model = Net()
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(5):
            model(ids).sum().backward()
            optimizer.step()
        for _ in range(200_000):
            model(ids)
            if not torch._C._autograd._profiler_enabled():
                print("stopped")
                break
    """)
    assert done.stdout == "stopped\n" and "reached its limit" in done.stderr
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS[:2] and trace.of_steps("tokens") == [12, 12]
    summary = json.loads(python("-m", "rooftrace", "traces", "--format", "json").stdout)
    # The evaluation counts for nothing: 2 steps of 12 tokens through 208 weights, forward and two gradients.
    assert summary["totals"]["matmul_flops"] == 2 * 3 * 2 * 12 * 208
