"""A forked child, such as a DataLoader's worker, must not go on profiling."""

import os
import sys

import pytest
import rooftrace
import torch
from recorded import IDS, STEPS, Net, Trace, run_script, train
from rooftrace._recording import limits, profiling


class WhetherProfiled(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch._C._autograd._profiler_enabled() or sys.getprofile() is not None


def forked_loader(dataset):
    return torch.utils.data.DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork")


def pretend_to_trace_a_gpu(monkeypatch):
    monkeypatch.setattr(profiling.Profiling, "_traces_a_device", lambda self: True)


@pytest.mark.parametrize(
    "options", [{"capture": True}, {"warmup": 0}, {"warmup": 0, "memory": True, "with_stack": True}]
)
def test_workers_that_start_with_the_loop_are_not_profiled(options):
    model = Net()
    with rooftrace.record("traces", model, summary=False, **options) as recorder:
        for is_profiled in forked_loader(WhetherProfiled()):
            assert not is_profiled
            model(IDS)
            recorder.step()
    assert Trace(recorder.path).counts_in_steps("Net") == [1, 1, 1]


def test_workers_that_start_in_every_step_are_not_profiled():
    model = Net()

    def call(ids):
        assert not any(forked_loader(WhetherProfiled()))
        return model(ids)

    assert Trace(train(model, call=call).path).counts_in_steps("Net") == [1, 1, 1]


class GrowthInMegabytes(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        x = torch.ones(2)
        growth = limits.Growth()
        for _ in range(200_000):
            x.neg_()
        return growth.bytes() / 1e6


def test_a_worker_of_a_gpu_job_does_not_grow(monkeypatch):
    # Recorded, those 200,000 operators and their frames take over 40 MB.
    pretend_to_trace_a_gpu(monkeypatch)
    monkeypatch.setattr(limits, "SHORTEST_CUT_SECONDS", 600)
    with rooftrace.record("traces", warmup=0, steps=1, with_stack=True, summary=False) as recorder:
        [grown] = forked_loader(GrowthInMegabytes())
        recorder.step()
    assert grown < 10 and recorder.path is not None


def test_recording_allocations_on_a_gpu_ends_before_a_fork(monkeypatch, capsys):
    pretend_to_trace_a_gpu(monkeypatch)
    model = Net()
    with rooftrace.record("traces", model, warmup=0, memory=True, summary=False) as recorder:
        model(IDS)
        recorder.step()
        assert not any(forked_loader(WhetherProfiled()))
    assert Trace(recorder.path).steps == ["ProfilerStep#0"] and "the process forks" in capsys.readouterr().err


def test_a_child_that_runs_the_rest_of_the_script_writes_nothing():
    done = run_script("""
        import os, sys, rooftrace
        model = Net()
        with rooftrace.record("traces", model, summary=False) as recorder:
            for index in range(7):
                model(ids)
                if index == 4 and os.fork() > 0:
                    print(os.wait()[1])
                recorder.step()
    """)
    assert done.stdout == "0\n" and os.listdir("traces") == ["rank0.json.gz"]
    assert Trace("traces/rank0.json.gz").steps == STEPS
