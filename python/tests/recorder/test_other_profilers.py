"""Two profilers at once can crash the process, so the recorder stands aside."""

import cProfile
import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import rooftrace
import torch
from recorded import IDS, STEPS, Net, Trace, is_clean, record_script, run_script, train


def test_another_profiler_is_left_running_even_if_warnings_are_errors(capsys: pytest.CaptureFixture[str]) -> None:
    with torch.profiler.profile() as theirs, warnings.catch_warnings():
        warnings.simplefilter("error")
        assert train(Net()).path is None
    assert "another profiler" in capsys.readouterr().err
    assert sum(event.name == "aten::embedding" for event in theirs.events()) == 7


def test_a_script_with_its_own_profiler_keeps_it() -> None:
    done = record_script("""
        model = Net()
        for _ in range(4):
            model(ids)
        with torch.profiler.profile() as profiler:
            for _ in range(5):
                model(ids)
        print(sum(event.name == "aten::embedding" for event in profiler.events()))
    """)
    assert done.stdout == "5\n" and done.stderr.count("has its own profiler") == 1


def embeddings_in(events):
    return sum(event.name == "aten::embedding" for event in events)


@pytest.mark.parametrize("begins_at", [1, 2, 3, 4])
def test_a_script_with_the_autograd_profiler(begins_at):
    done = record_script(f"""
        model = Net()
        optimizer = torch.optim.SGD(model.parameters())

        def train(steps):
            for _ in range(steps):
                model(ids).sum().backward()
                optimizer.step()

        train({begins_at})
        with torch.autograd.profiler.profile() as profiler:
            train(5)
        train(5)
        print(sum(event.name == "aten::embedding" for event in profiler.function_events))
    """)
    assert done.stdout == "5\n" and done.stderr.count("another profiler") == 1
    if begins_at == 4:
        assert Trace("traces/rank0.json.gz").steps == STEPS[:1]
    else:
        assert os.listdir("traces") == []


PROFILERS = {
    "kineto": torch.profiler.profile,
    "autograd": torch.autograd.profiler.profile,
    "legacy": torch.autograd.profiler_legacy.profile,
    "nvtx": torch.autograd.profiler.emit_nvtx,
    "itt": torch.autograd.profiler.emit_itt,
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", PROFILERS)
def test_a_profiler_that_starts_in_a_recorded_step(kind, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)  # emit_nvtx calls it.
    model = Net()
    with rooftrace.record("traces", model, warmup=0, summary=False) as recorder:
        model(IDS)
        recorder.step()
        with PROFILERS[kind]():
            assert not recorder.active and torch._C._autograd._profiler_enabled()
            recorder.step()
    assert Trace(recorder.path).steps == ["ProfilerStep#0"] and is_clean(model)
    assert "another profiler starts" in capsys.readouterr().err


def test_a_profiler_that_is_switched_off_is_no_obstacle():
    model = Net()

    def call(ids):
        with torch.autograd.profiler.emit_nvtx(enabled=False), torch.autograd.profiler.profile(enabled=False):
            return model(ids)

    assert Trace(train(model, call=call).path).steps == STEPS


@pytest.mark.parametrize("wait", [0, 4])
def test_a_scheduled_profiler_that_has_not_started_yet(wait):
    model = Net()
    schedule = torch.profiler.schedule(wait=wait, warmup=1, active=2, repeat=1)
    with torch.profiler.profile(schedule=schedule) as theirs, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rooftrace.record("traces", model, warmup=1, steps=9, summary=False) as recorder:
            for _ in range(8):
                model(IDS)
                recorder.step()
                theirs.step()
    assert embeddings_in(theirs.events()) == 2


def test_a_profiler_on_another_thread():
    model = Net()

    def profile_one_call():
        with torch.profiler.profile() as theirs:
            model(IDS)
        return embeddings_in(theirs.events())

    with rooftrace.record("traces", model, warmup=0, summary=False) as recorder, ThreadPoolExecutor() as pool:
        model(IDS)
        recorder.step()
        counted = pool.submit(profile_one_call)
        while not counted.done():
            time.sleep(0.01)
    assert counted.result() == 1 and Trace(recorder.path).steps == ["ProfilerStep#0"]


def test_under_nsight_systems(monkeypatch):
    monkeypatch.setenv("NSYS_PROFILING_SESSION_ID", "1011")
    with pytest.warns(RuntimeWarning, match="Nsight Systems"):
        assert train(Net()).path is None


def test_cprofile_keeps_its_place(capsys):
    with cProfile.Profile() as theirs:
        path = train(Net(), with_stack=True).path
    calls = [entry.callcount for entry in theirs.getstats() if entry.code is Net.forward.__code__]
    assert calls == [7] and Trace(path).steps == STEPS and "without stacks" in capsys.readouterr().err


def test_a_profiler_that_starts_inside_the_backward_pass():
    model = Net()

    def profile_something(gradient):
        with torch.profiler.profile():
            torch.ones(1)

    with rooftrace.record("traces", model, warmup=0, summary=False) as recorder:
        model(IDS)
        recorder.step()
        loss = model(IDS).sum()
        loss.register_hook(profile_something)
        loss.backward()
    assert is_clean(model) and Trace(recorder.path).steps == ["ProfilerStep#0"]

    with torch.profiler.profile() as later:
        torch.ones(1)
    assert [event.name for event in later.events()].count("aten::ones") == 1


def test_a_range_that_outlives_our_session_writes_into_no_memory_of_the_programs():
    done = run_script("""
        import rooftrace
        with rooftrace.record("traces", warmup=0, summary=False) as recorder:
            recorder.step()
            with torch.profiler.record_function("iteration"):
                theirs = torch.profiler.profile()
                theirs.start()
                # Blocks of many sizes, so that one of them takes the place of our session's events.
                blocks = [bytearray(size) for size in range(1000, 200_000, 500) for _ in range(4)]
            theirs.stop()
        print(any(block.strip(b"\\0") for block in blocks))
    """)
    assert done.stdout == "False\n"
