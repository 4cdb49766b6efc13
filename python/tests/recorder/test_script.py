"""`python -m rooftrace.record` runs a script as Python would, and finds its steps."""

import os
from pathlib import Path

import pytest
import rooftrace
import torch
from recorded import CALLED, IDS, STEPS, Net, Trace, python, record_script


@pytest.mark.parametrize("target", [["code/show.py"], ["-m", "code_.show"]])
@pytest.mark.parametrize("end", ["pass", "sys.exit(7)", "sys.exit('no')", "1 / 0", "raise KeyboardInterrupt", "("])
def test_a_script_runs_as_under_python(target: list[str], end: str) -> None:
    shown = "sys.argv, sys.path, __file__, sorted(globals()), sys.modules['__main__'].__file__, 'torch' in sys.modules"
    for folder in ("code", "code_"):
        Path(folder).mkdir()
        Path(folder, "show.py").write_text(f"import sys\nprint({shown})\n{end}\n")
    words = [*target, "--", "--steps", "9", "-o", "-m", "a b"]
    plain, ours = python(*words), python("-m", "rooftrace.record", "--steps", "2", *words)
    said = [line for line in ours.stderr.splitlines() if not line.startswith("rooftrace: nothing was recorded")]
    assert (ours.returncode, ours.stdout, said) == (plain.returncode, plain.stdout, plain.stderr.splitlines())


def test_a_script_with_two_optimizers_and_workers() -> None:
    done = record_script("""
        if __name__ == "__main__":
            model, unused = Net(), nn.Linear(99, 99)
            model(ids)
            first, second = torch.optim.SGD(model.embed.parameters()), torch.optim.Adam(model.layers.parameters())
            never_stepped = torch.optim.SGD(model.parameters())
            schedule = torch.optim.lr_scheduler.StepLR(first, 1)
            for method, batches in (("spawn", 4), ("fork", 3)):
                data = torch.utils.data.DataLoader([ids] * batches, None, num_workers=1, multiprocessing_context=method)
                for batch in data:
                    for _ in range(2):
                        model(batch).sum().backward()
                    first.step(), second.step(), schedule.step()
            print("done")
    """)
    assert done.stdout == "done\n" and done.stderr.count("Coverage") == 1 and "Warning" not in done.stderr
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and trace.metadata["tokens_per_step"] == 24 and len(os.listdir("traces")) == 1
    optimizers = ["Optimizer.step#SGD.step", "Optimizer.step#Adam.step"]
    for step in STEPS:
        assert [name for name in trace.inside(step) if "DataLoader" not in name] == CALLED * 2 + optimizers


def test_an_optimizer_that_steps_more_often_than_another_leaves_no_step_empty() -> None:
    body = """
        model = Net()
        often, rarely = torch.optim.SGD(model.embed.parameters()), torch.optim.SGD(model.layers.parameters())
        for optimizer in [often, often, often, rarely] * 4:
            model(ids).sum().backward()
            optimizer.step()
    """
    options = ["--steps-from", "optimizer", "--tokens-per-step", "7", "--warmup", "1", "--steps", "6"]
    done = record_script(body, *options, "--memory", "--with-stack", "--no-capture", "--no-summary")
    trace = Trace("traces/rank0.json.gz")
    assert all("Optimizer.step#SGD.step" in trace.inside(step) for step in trace.steps) and len(trace.steps) == 6
    assert trace.metadata["tokens_per_step"] == 7 and "Coverage" not in done.stderr


def test_a_script_without_an_optimizer() -> None:
    body = """
        model, loss = Net(), nn.Softmax(-1)
        for _ in range(9):
            loss(model(ids))
        print(len(nn.modules.module._global_forward_hooks))
    """
    assert record_script(body, "-o", "out", "--warmup", "1", "--steps", "2").stdout == "0\n"
    trace = Trace("out/rank0.json.gz")
    assert trace.steps == ["ProfilerStep#1", "ProfilerStep#2"] and trace.metadata["tokens_per_step"] == 12
    assert trace.inside("ProfilerStep#1") == trace.inside("ProfilerStep#2") == CALLED


def assert_each_step_is_one_iteration(done, optimizer_steps):
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and "Warning" not in done.stderr
    assert trace.counts_in_steps("Net") == [1, 1, 1] and trace.of_steps("tokens") == [12, 12, 12]
    assert trace.counts_in_steps("Optimizer.step#SGD.step") == optimizer_steps
    assert [trace.inside(step)[0] for step in STEPS] == ["Net", "Net", "Net"]


@pytest.mark.parametrize("argument", ["--local_rank=1", "--local-rank=1"])
def test_a_launchers_argument_goes_to_the_script(argument):
    Path("show.py").write_text("import sys\nprint(*sys.argv[1:])\n")
    done = python("-m", "rooftrace.record", argument, "--steps", "2", "show.py", "--lr", "1")
    assert (done.returncode, done.stdout) == (0, f"{argument} --lr 1\n")


def test_an_optimizer_that_steps_once_for_each_parameter_group():
    done = record_script("""
        model = Net()
        groups = [{"params": list(part.parameters())} for part in (model.embed, *model.layers)]
        optimizer = torch.optim.SGD(groups)
        all_groups = optimizer.param_groups
        for _ in range(7):
            model(ids).sum().backward()
            for group in all_groups:
                optimizer.param_groups = [group]
                optimizer.step()
            optimizer.param_groups = all_groups
    """)
    assert_each_step_is_one_iteration(done, [3, 3, 3])


def test_a_step_that_the_grad_scaler_skips():
    done = record_script("""
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        scaler = torch.amp.GradScaler("cpu")
        for index in range(7):
            scaler.scale(model(ids).sum() * (float("inf") if index in (0, 4) else 1)).backward()
            scaler.step(optimizer)
            scaler.update()
            model.zero_grad()
    """)
    assert_each_step_is_one_iteration(done, [1, 0, 1])


IN_BACKWARD = """
        model = Net()
        optimizers = {parameter: torch.optim.SGD([parameter]) for parameter in model.layers.parameters()}
        for parameter in optimizers:
            parameter.register_post_accumulate_grad_hook(lambda parameter: optimizers[parameter].step())
"""


def test_optimizers_inside_the_backward_pass():
    body = """
        for _ in range(7):
            model(ids).sum().backward()
    """
    assert_each_step_is_one_iteration(record_script(IN_BACKWARD + body), [4, 4, 4])


def test_optimizers_inside_the_backward_pass_and_after_it():
    body = """
        last = torch.optim.SGD(model.embed.parameters())
        for _ in range(7):
            model(ids).sum().backward()
            last.step()
    """
    assert_each_step_is_one_iteration(record_script(IN_BACKWARD + body), [5, 5, 5])


def test_step_may_be_called_inside_the_backward_pass():
    model = Net()
    with rooftrace.record("traces", model, summary=False) as recorder:
        for parameter in model.parameters():
            parameter.register_post_accumulate_grad_hook(lambda _: recorder.step())
        for _ in range(7):
            model(IDS).sum().backward()
    assert Trace(recorder.path).counts_in_steps("Net") == [1, 1, 1] and not torch._C._autograd._profiler_enabled()


def test_an_optimizer_that_calls_the_model_itself():
    done = record_script("""
        model = Net()
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(7):
            optimizer.step(lambda: model(ids).sum().backward())
    """)
    assert "Warning" not in done.stderr and Trace("traces/rank0.json.gz").counts_in_steps("Net") == [1, 1, 1]


def test_a_compiled_function_around_the_optimizer_adds_no_model():
    record_script("""
        model = Net()
        optimizer = torch.optim.Adam(model.parameters())

        @torch.compile(backend="aot_eager")
        def step():
            optimizer.step()

        for _ in range(7):
            model(ids).sum().backward()
            step()
    """)
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and set(trace.metadata["modules"]) == {*CALLED, "layers"}


def test_an_optimizer_that_sits_iterations_out_merges_none():
    body = """
        model = Net()
        critic, generator = torch.optim.SGD(model.embed.parameters()), torch.optim.Adam(model.layers.parameters())
        for index in range(14):
            model(ids).sum().backward()
            critic.step()
            if index % 2 == 0:
                model(ids).sum().backward()
                generator.step()
    """
    record_script(body, "--steps", "6")
    assert Trace("traces/rank0.json.gz").counts_in_steps("Optimizer.step#SGD.step") == [1] * 6


def test_a_script_that_stops_using_autograd_still_has_steps():
    record_script("""
        model = Net()
        optimizer = torch.optim.SGD(model.parameters())
        model(ids).sum().backward()
        for _ in range(20):
            model(ids)
            optimizer.step()
    """)
    assert Trace("traces/rank0.json.gz").counts_in_steps("Net") == [1, 1, 1]
