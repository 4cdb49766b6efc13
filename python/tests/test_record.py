"""The recorder, on real PyTorch on the CPU."""

import copy
import gzip
import json
import os
import pickle
import socket
import subprocess
import sys
import textwrap
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pytest
import rooftrace
import torch
from rooftrace._recording import export, profiling, ranges
from rooftrace._recording.ranges import count_tokens
from torch import nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(2))
        self.head = nn.Linear(8, 10, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)

ids = torch.zeros(2, 6, dtype=torch.long)
"""
_defined: dict[str, Any] = {"__name__": __name__}
exec(MODEL, _defined)
Net, IDS = _defined["Net"], _defined["ids"]
CALLED = ["Net", "embed", "layers.0", "layers.0.0", "layers.0.1", "layers.1", "layers.1.0", "layers.1.1", "head"]
STEPS = ["ProfilerStep#3", "ProfilerStep#4", "ProfilerStep#5"]


class Trace:
    def __init__(self, path: Path | str | None) -> None:
        assert path is not None
        whole = json.loads(gzip.decompress(Path(path).read_bytes()))
        self.metadata = whole.get("rooftrace_recording")
        self.events = sorted((event for event in whole["traceEvents"] if "dur" in event), key=lambda event: event["ts"])
        self.ranges = [event for event in self.events if event.get("cat") == "user_annotation"]
        self.counts = Counter(event["name"] for event in self.events)
        self.steps = [event["name"] for event in self.ranges if event["name"].startswith("ProfilerStep")]

    def inside(self, name: str) -> list[str]:
        """The ranges that lie wholly in the first range of this name."""
        outer = next(event for event in self.ranges if event["name"] == name)
        start, end = outer["ts"], outer["ts"] + outer["dur"]
        return [event["name"] for event in self.ranges if start < event["ts"] <= end - event["dur"]]

    def sizes(self, name: str) -> tuple[int, int]:
        module = self.metadata["modules"][name]
        return module["parameter_bytes"], module["full_parameter_bytes"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def train(model: Any, loops: int = 7, call: Any = None, **options: Any) -> rooftrace.Recorder:
    with rooftrace.record("traces", model, **{"summary": False, **options}) as recorder:
        for _ in range(loops):
            (model if call is None else call)(IDS).sum().backward()
            recorder.step()
    return recorder


def is_clean(model: nn.Module) -> bool:
    has_hooks = any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    return not has_hooks and not torch._C._autograd._profiler_enabled()


def python(*words: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=120, env=environment)


def record_script(body: str, *options: str) -> subprocess.CompletedProcess[str]:
    Path("train.py").write_text(MODEL + textwrap.dedent(body))
    done = python("-m", "rooftrace.record", *options, "train.py")
    assert done.returncode == 0, done.stderr
    return done


def test_a_small_model(capsys: pytest.CaptureFixture[str]) -> None:
    model = Net()
    recorder = train(model, summary=True)
    assert recorder.path == Path.cwd() / "traces/rank0.json.gz" and os.listdir("traces") == ["rank0.json.gz"]
    trace = Trace(recorder.path)
    assert trace.steps == STEPS and trace.inside(STEPS[0]) == CALLED
    assert trace.inside("layers.1") == ["layers.1.0", "layers.1.1"]
    assert not any(event.get("cat") == "python_function" for event in trace.events)
    modules = trace.metadata.pop("modules")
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


def test_a_hugging_face_model() -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=32, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2
    )
    config.note, config.limit = 'a "naïve"\\\n模型', float("inf")
    model = LlamaForCausalLM(config)
    mask = torch.ones(2, 6, dtype=torch.long)
    trace = Trace(train(model, call=lambda ids: model(attention_mask=mask, input_ids=ids, labels=ids).loss).path)
    assert trace.counts["LlamaForCausalLM"] == trace.counts["model.layers.1.mlp"] == 3
    assert trace.sizes("model.layers.1.mlp.up_proj") == (16 * 24 * 4,) * 2
    stored = trace.metadata["config"]
    assert (stored["model_type"], stored["note"], stored["limit"]) == ("llama", config.note, None)
    assert trace.metadata["tokens_per_step"] == 12


def test_many_modules_with_awkward_names() -> None:
    model = nn.Sequential(nn.Embedding(10, 2), *(nn.Identity() for _ in range(5000)))
    model.add_module("模型é", nn.ReLU())
    model.add_module('a"b\\c', nn.ReLU())
    trace = Trace(train(model, 1, warmup=0, steps=1, tokens_per_step=7).path)
    assert len(trace.metadata["modules"]) == 5004 and trace.metadata["tokens_per_step"] == 7
    assert {trace.counts[name] for name in trace.metadata["modules"]} == {1}
    assert list(trace.metadata["modules"])[-2:] == ["模型é", 'a"b\\c']


def test_nothing_is_overwritten(capsys: pytest.CaptureFixture[str]) -> None:
    first = train(Net()).path
    assert first is not None
    before = first.read_bytes()
    assert [train(Net()).path for _ in range(2)] == [Path.cwd() / f"traces/run{n}/rank0.json.gz" for n in (2, 3)]
    assert first.read_bytes() == before and "already holds traces" in capsys.readouterr().err
    with rooftrace.record("late", warmup=0, steps=1, summary=False) as recorder:
        Path("late/rank0.json.gz").write_text("theirs")
        recorder.step()
    assert Path("late/rank0.json.gz").read_text() == "theirs" and recorder.path == Path.cwd() / "late/rank0-2.json.gz"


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
    [(ranges, "count_tokens"), (export, "publish"), (profiling.Profiling, "begin_step"), (Path, "mkdir")],
)
def test_our_error_is_one_warning(owner: object, name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    model = Net()
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="ZeroDivisionError") as caught:
        patch.setattr(owner, name, lambda *args, **kwargs: 1 / 0)
        assert train(model).path is None
    assert len(caught) == 1 and is_clean(model) and not list(Path().glob("traces/*"))
    assert Trace(train(model).path).steps == STEPS


def test_another_profiler_is_left_running_even_if_warnings_are_errors(capsys: pytest.CaptureFixture[str]) -> None:
    with torch.profiler.profile() as theirs, warnings.catch_warnings():
        warnings.simplefilter("error")
        assert train(Net()).path is None
    assert "another profiler" in capsys.readouterr().err
    assert sum(event.name == "aten::embedding" for event in theirs.events()) == 7


@pytest.mark.parametrize("options", [{"steps": 0}, {"warmup": -1}, {"model": "gpt2"}, {"tokens_per_step": 0}])
def test_bad_arguments_raise(options: dict[str, Any]) -> None:
    with pytest.raises(rooftrace.Error, match=next(iter(options))):
        rooftrace.record("traces", **options)


@pytest.mark.parametrize("kind", ["plain", "reentrant", "selective"])
def test_checkpointing(kind: str) -> None:
    model = Net()
    options: dict[str, Any] = {"use_reentrant": kind == "reentrant"}
    if kind == "selective":
        options["context_fn"] = partial(create_selective_checkpoint_contexts, [torch.ops.aten.addmm.default])

    def call(ids: torch.Tensor) -> Any:
        return checkpoint(model.layers[0], model.embed(ids), **options)

    trace = Trace(train(model, call=call).path)
    assert trace.inside(STEPS[0]) == ["embed", *["layers.0", "layers.0.0", "layers.0.1"] * 2]


def test_a_model_can_be_copied_while_it_is_recorded() -> None:
    model = nn.Sequential(nn.Embedding(10, 2))
    trace = Trace(train(model, call=lambda ids: pickle.loads(pickle.dumps(copy.deepcopy(model)))(ids)).path)
    assert trace.counts["aten::embedding"] == 3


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


@pytest.mark.parametrize("graph_step", [None, 1, 4])
def test_the_warm_up_is_kept_only_for_graphs(graph_step: int | None, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(profiling, "on_gpu", lambda: True)
    model, steps = Net(), iter(range(7))

    def call(ids: torch.Tensor) -> Any:
        with torch.profiler.record_function("cudaGraphLaunch" if next(steps) == graph_step else "eager"):
            return model(ids)

    trace = Trace(train(model, call=call).path)
    assert trace.steps == STEPS
    if graph_step is None:
        assert trace.metadata["capture"] is None and os.listdir("traces") == ["rank0.json.gz"]
    else:
        capture = Trace(Path("traces/captures", trace.metadata["capture"]))
        assert capture.steps == ["ProfilerStep#0", "ProfilerStep#1"]
        assert next(e for e in capture.events if e["name"] == "aten::addmm")["args"]["Input Dims"][1] == [12, 8]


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


def test_a_teacher_and_its_student_share_their_tokens(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    models = [Net(), Net()]
    with rooftrace.record("~/traces", models) as recorder:
        for _ in range(7):
            for model in models:
                model(torch.zeros(2, 6, dtype=torch.int64))
            recorder.step()
    assert recorder.path == Path("home/traces/rank0.json.gz").absolute()
    assert Trace(recorder.path).metadata["tokens_per_step"] == 12


def test_labels_are_no_tokens() -> None:
    assert count_tokens((torch.rand(4, 3, 8, 8),), {"labels": torch.zeros(4, dtype=torch.int64)}) == 0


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


@pytest.mark.parametrize(
    ("wrap", "held"),
    [
        ("nn.parallel.DistributedDataParallel(Net())", [288, 288]),
        ("fsdp.fully_shard(Net(), mesh=dist.device_mesh.init_device_mesh('cpu', (2,)))", [144, 144]),
        # One flat parameter of 80 + 72 + 72 elements is cut at 112.
        ("fsdp.FullyShardedDataParallel(Net(), device_id=torch.device('cpu'))", [128, 160]),
    ],
    ids=["ddp", "fsdp2", "fsdp1"],
)
def test_two_ranks_under_torchrun(wrap: str, held: list[int]) -> None:
    body = f"""
        import torch.distributed as dist
        from torch.distributed import fsdp

        dist.init_process_group("gloo")
        model = {wrap}
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(7):
            model(ids).sum().backward()
            optimizer.step()
        dist.barrier()
        dist.destroy_process_group()
    """
    Path("train.py").write_text(MODEL + textwrap.dedent(body))
    Path("traces").mkdir()
    Path("traces/rank0.json.gz").write_text("an older job, of one rank")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = python(*launch, "-m", "rooftrace.record", "train.py")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Coverage") == 1 and "2 ranks" in done.stderr
    traces = [Trace(f"traces/run2/rank{rank}.json.gz") for rank in range(2)]
    assert [trace.sizes("layers.0.0") for trace in traces] == [(size, 288) for size in held]
    for trace in traces:
        assert trace.steps == STEPS and [trace.counts[name] for name in CALLED] == [3] * len(CALLED)
