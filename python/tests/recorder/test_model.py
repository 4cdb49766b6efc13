"""The recorder leaves the model, its copies and its compiled code as they were."""

import copy
import io
import os
import threading
from typing import Any

import pytest
import rooftrace
import torch
from recorded import (
    IDS,
    STEPS,
    Net,
    Trace,
    is_clean,
    record_script,
    train,
)
from torch import nn


def test_an_encoder_keeps_its_fused_path() -> None:
    model = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)).eval()
    with torch.no_grad(), rooftrace.record("traces", model, warmup=0, steps=1, summary=False) as recorder:
        model(torch.ones(1, 2, 8))
        recorder.step()
    assert Trace(recorder.path).counts["aten::_transformer_encoder_layer_fwd"] == 1


@pytest.mark.parametrize("how", ["wrapped", "unseen wrapper", "in place", "function", "hooked", "graph break"])
def test_compiled_models_are_not_compiled_again(how: str) -> None:
    from torch._dynamo.utils import counters

    torch.compiler.reset()
    given = call = model = Net()
    named = ["Net"]
    if how == "wrapped":
        given = call = torch.compile(model, backend="eager", fullgraph=True)
    elif how == "unseen wrapper":
        call = torch.compile(model, backend="eager", fullgraph=True)
    elif how == "in place":
        for layer in model.layers:
            layer.compile(backend="eager", fullgraph=True)
        named = ["Net", "embed", "layers.0", "layers.1", "head"]
    else:
        if how == "hooked":
            model.head.register_forward_hook(lambda *_: None)
        if how == "graph break":
            disable: Any = torch.compiler.disable
            model.head.forward = disable(model.head.forward)
        call = torch.compile(lambda ids: model(ids), backend="eager")
        named = ["Net", "head"] if how == "graph break" else []
    call(IDS)
    before = copy.deepcopy([counters["frames"], counters["graph_break"], counters["stats"]["unique_graphs"]])
    trace = Trace(train(given, call=call).path)
    assert [counters["frames"], counters["graph_break"], counters["stats"]["unique_graphs"]] == before
    assert set(named) <= set(trace.inside(STEPS[0])) and trace.sizes("layers.1.0") == (288, 288)


@pytest.mark.parametrize("trains", [False, True])
def test_a_compiled_script(trains: bool) -> None:
    done = record_script(f"""
        model = torch.compile(Net(), backend="eager", fullgraph=True)
        step = torch.compile(torch.optim.SGD(model.parameters()).step, backend="eager") if {trains} else int
        for index in range(8):
            model(ids).sum().backward()
            step()
            torch._dynamo.config.error_on_recompile = True
        print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
    """)
    assert done.stdout == f"{1 + trains}\n" and "Warning" not in done.stderr
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and all("Net" in trace.inside(step) for step in STEPS)
    assert list(trace.metadata["modules"])[:2] == ["Net", "embed"]  # The compiler's graphs are no models.


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    assert b"rooftrace" not in file.getvalue()
    file.seek(0)
    return torch.load(file, weights_only=False)


def awkward_model():
    """An LSTM has its own __getstate__, and a weight norm its own hook."""
    model = nn.ModuleDict({"embed": nn.Embedding(10, 2), "lstm": nn.LSTM(2, 2), "head": nn.Linear(2, 2)})
    model["head"].register_forward_hook(print)
    return model


@pytest.mark.parametrize("make_copy", [saved_and_loaded, copy.deepcopy, torch.optim.swa_utils.AveragedModel])
def test_a_copy_made_in_a_recorded_step_has_none_of_our_hooks(make_copy):
    model = awkward_model()
    copies = []

    def call(ids):
        copies.append(make_copy(model))
        return model["embed"](ids)

    trace = Trace(train(model, call=call).path)
    assert trace.counts_in_steps("embed") == [1, 1, 1]
    for made in copies:
        hooks = []
        for module in made.modules():
            hooks += [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
            assert not module._forward_pre_hooks_with_kwargs and not module._forward_hooks_always_called
        assert hooks == [print]


def test_a_module_with_its_own_deepcopy_is_copied_without_our_hooks():
    model = nn.Sequential(nn.Embedding(10, 2), nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)))
    copies = []

    def call(ids):
        copies.append(copy.deepcopy(model))
        return model(ids)

    train(model, call=call)
    assert all(is_clean(made) for made in copies)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_a_model_can_be_scripted_in_a_recorded_step():
    model = nn.Sequential(nn.Embedding(10, 2), nn.Linear(2, 2))

    def call(ids):
        assert torch.equal(torch.jit.script(model)(ids), model(ids))
        return model(ids)

    assert Trace(train(model, call=call).path).counts_in_steps("Sequential") == [2, 2, 2]
    assert is_clean(model)


def test_a_compiled_script_without_an_optimizer_can_save_its_model():
    done = record_script("""
        import io
        model = Net()
        model.layers[0].compile(backend="eager")
        for _ in range(7):
            model(ids)
            file = io.BytesIO()
            torch.save(model, file)
            assert b"rooftrace" not in file.getvalue()
    """)
    assert "Warning" not in done.stderr and Trace("traces/rank0.json.gz").counts_in_steps("Net") == [1, 1, 1]


def test_a_whole_compiled_step_is_not_compiled_again():
    from torch._dynamo.utils import counters

    torch.compiler.reset()
    model = Net()

    @torch.compile(backend="eager")
    def whole_step():
        model(IDS).sum().backward()

    whole_step()
    before = copy.deepcopy([counters["frames"], counters["stats"]["unique_graphs"]])
    with rooftrace.record("traces", model, summary=False) as recorder:
        for _ in range(7):
            whole_step()
            recorder.step()
    assert [counters["frames"], counters["stats"]["unique_graphs"]] == before
    assert Trace(recorder.path).steps == STEPS


def test_pytorch_and_the_process_are_left_as_they_were():
    def state():
        profiler = torch.autograd.profiler
        functions = [
            torch.autograd._engine_run_backward,
            torch.cuda.CUDAGraph.capture_begin,
            profiler.profile._prepare_trace,
            profiler.emit_nvtx.__enter__,
        ]
        return functions, threading.enumerate(), dict(os.environ), torch.get_rng_state().tolist()

    model = Net()
    train(model)  # PyTorch itself sets variables as it imports its compiler.
    before = state()
    train(model, summary=True)
    assert state() == before


def test_hooks_that_were_passed_on_to_a_swapped_module_are_removed():
    model = Net()

    def call(ids):
        # Quantisation swaps modules in this way.
        swapped = nn.Linear(8, 10)
        for hook in model.head._forward_pre_hooks.values():
            swapped.register_forward_pre_hook(hook)
        for hook in model.head._forward_hooks.values():
            swapped.register_forward_hook(hook)
        model.head = swapped
        return model(ids)

    assert train(model, call=call).path is not None and is_clean(model)
