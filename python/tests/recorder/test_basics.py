"""What a recording holds, on real PyTorch on the CPU."""

import gzip
import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import rooftrace
import torch
from recorded import CALLED, IDS, STEPS, Net, Trace, is_clean, python, record_script, train
from rooftrace._recording import export, profiling, tokens, unprofiled
from torch import nn
from torch.utils.checkpoint import checkpoint


def test_a_small_model(capsys: pytest.CaptureFixture[str]) -> None:
    model = Net()
    recorder = train(model, summary=True)
    assert recorder.path == Path.cwd() / "traces/rank0.json.gz" and os.listdir("traces") == ["rank0.json.gz"]
    trace = Trace(recorder.path)
    assert trace.steps == STEPS and trace.inside(STEPS[0]) == CALLED
    assert trace.inside("layers.1") == ["layers.1.0", "layers.1.1"]
    assert not any(event.get("cat") == "python_function" for event in trace.events)
    modules = trace.metadata.pop("modules")
    assert trace.of_steps("step") == [3, 4, 5] and trace.of_steps("tokens") == [12, 12, 12]
    assert trace.of_steps("kind") == trace.of_steps("padding_tokens") == [None, None, None]
    assert trace.metadata.pop("whole_steps") is None
    del trace.metadata["steps"], trace.metadata["job"], trace.metadata["unprofiled_step_us"]
    assert trace.metadata == {"version": 1, "config": None, "tokens_per_step": 12, "capture": None}
    assert modules["layers.0.0"] == {"class": "Linear", "parameter_bytes": 288, "full_parameter_bytes": 288}
    assert [modules[name]["parameter_bytes"] for name in ("Net", "embed", "head")] == [0, 320, 0]  # The head is tied.
    assert is_clean(model)
    printed = capsys.readouterr()
    assert printed.out == "" and "Coverage" in printed.err
    # 12 tokens through two 8×8 layers and an 8×10 head: forward, and two gradients each.
    with pytest.warns(rooftrace.TraceWarning, match="CPU"):
        steps = rooftrace.open(recorder.path).steps().to_dict()["rows"]
    assert [step["matmul_flops"] for step in steps] == [3 * 2 * 12 * (64 + 64 + 80)] * 3


@pytest.mark.parametrize(("warmup", "expected_us"), [(4, 3e6), (1, None)])
def test_the_warm_up_is_timed_without_its_first_step(warmup, expected_us, monkeypatch) -> None:
    # On this clock, the first step takes 100 s, the next ones 2, 3 and 4 s, and so on.
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(unprofiled, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    model = Net()
    with rooftrace.record("traces", warmup=warmup, summary=False) as recorder:
        for seconds in [100, 2, 3, 4, 5, 6, 7]:
            model(IDS)
            clock.now += seconds
            recorder.step()
    assert Trace(recorder.path).metadata["unprofiled_step_us"] == expected_us


def test_a_hugging_face_model() -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=32, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2
    )
    config.hub_token = "hf_secret"
    config._name_or_path = "/home/someone/secret-project/secret-checkpoint"
    config.limit = float("inf")
    model = LlamaForCausalLM(config)
    mask = torch.ones(2, 6, dtype=torch.long)
    trace = Trace(train(model, call=lambda ids: model(attention_mask=mask, input_ids=ids, labels=ids).loss).path)
    assert trace.counts["LlamaForCausalLM"] == trace.counts["model.layers.1.mlp"] == 3
    assert trace.sizes("model.layers.1.mlp.up_proj") == (16 * 24 * 4,) * 2
    stored = trace.metadata["config"]
    assert (stored["model_type"], stored["hidden_size"], stored["num_hidden_layers"]) == ("llama", 16, 2)
    assert "limit" not in stored and b"secret" not in gzip.decompress(Path("traces/rank0.json.gz").read_bytes())
    assert trace.metadata["tokens_per_step"] == 12


def test_many_modules_with_awkward_names() -> None:
    model = nn.Sequential(nn.Embedding(10, 2), *(nn.Identity() for _ in range(5000)))
    model.add_module("模型é", nn.ReLU())
    model.add_module('a"b\\c', nn.ReLU())
    trace = Trace(train(model, 1, warmup=0, steps=1, tokens_per_step=7).path)
    assert len(trace.metadata["modules"]) == 5004 and trace.metadata["tokens_per_step"] == 7
    assert {trace.counts[name] for name in trace.metadata["modules"]} == {1}
    assert list(trace.metadata["modules"])[-2:] == ["模型é", 'a"b\\c']


def test_a_loop_that_ends_early(capsys: pytest.CaptureFixture[str]) -> None:
    model = Net()
    for loops in (0, 2, 3):
        assert train(model, loops).path is None and is_clean(model)
        assert f"nothing was recorded: the loop ended after {loops} steps" in capsys.readouterr().err
    trace = Trace(train(model, 5).path)
    assert trace.steps == STEPS[:2] and trace.metadata["tokens_per_step"] == 12
    assert "after 2 of the 3 steps" in capsys.readouterr().err


def test_the_users_error_passes_through() -> None:
    model = Net()
    with pytest.raises(IndexError), rooftrace.record("traces", model, warmup=0, summary=False) as recorder:
        model(IDS)
        recorder.step()
        model(IDS + 99)
    assert Trace(recorder.path).steps == ["ProfilerStep#0"] and is_clean(model)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(tokens, "input_shape"), (export, "publish"), (profiling.Profiling, "begin_step"), (Path, "mkdir")],
)
def test_our_error_is_one_warning(owner: object, name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    model = Net()
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="ZeroDivisionError") as caught:
        patch.setattr(owner, name, lambda *args, **kwargs: 1 / 0)
        assert train(model).path is None
    assert len(caught) == 1 and is_clean(model) and not list(Path().glob("traces/*"))
    assert Trace(train(model).path).steps == STEPS


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"warmup": -1}, {"model": "gpt2"}, {"tokens_per_step": 0}, {"device": "no-such-device"}]
)
def test_bad_arguments_raise(options: dict[str, Any]) -> None:
    with pytest.raises(rooftrace.Error, match=next(iter(options))):
        rooftrace.record("traces", **options)


@pytest.mark.parametrize("kind", ["plain", "reentrant", "selective"])
def test_checkpointing(kind: str) -> None:
    model = Net()
    options: dict[str, Any] = {"use_reentrant": kind == "reentrant"}
    if kind == "selective":
        if torch.__version__ < "2.5":
            pytest.skip("selective checkpointing came with PyTorch 2.5")
        contexts = torch.utils.checkpoint.create_selective_checkpoint_contexts
        options["context_fn"] = partial(contexts, [torch.ops.aten.addmm.default])

    def call(ids: torch.Tensor) -> Any:
        return checkpoint(model.layers[0], model.embed(ids), **options)

    trace = Trace(train(model, call=call).path)
    assert trace.inside(STEPS[0]) == ["embed", *["layers.0", "layers.0.0", "layers.0.1"] * 2]


def test_the_handler_saves_every_cycle() -> None:
    model = Net()
    handler = rooftrace.trace_handler("traces", model, tokens_per_step=12)
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=2)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=handler, record_shapes=True) as profiler:
        for _ in range(4):
            model(IDS)
            profiler.step()
    first, second = Trace("traces/rank0.json.gz"), Trace("traces/run2/rank0.json.gz")
    assert (first.steps, second.steps) == (["ProfilerStep#1"], ["ProfilerStep#3"])
    assert second.sizes("embed") == (320, 320) and second.metadata["tokens_per_step"] == 12


def test_importing_needs_no_torch_and_leaves_record_callable() -> None:
    code = "import sys, rooftrace.record; print(type(rooftrace.record('x')).__name__, 'torch' in sys.modules)"
    assert python("-c", code).stdout == "Recorder False\n"


def test_the_first_screen_takes_a_device(capsys):
    Path("cpu.toml").write_text('name = "Made-up CPU"\nmemory_gb_s = 10\n[tflop_s]\nfp32_vector = 1\n')
    train(Net(), summary=True)
    assert "--device" in capsys.readouterr().err
    train(Net(), summary=True, device="cpu.toml")
    assert "Made-up CPU" in capsys.readouterr().err
    body = """
        model = Net()
        for _ in range(7):
            model(ids)
    """
    assert "Made-up CPU" in record_script(body, "--device", "cpu.toml").stderr
