"""What the recorder's tests share: a small model, ways to run it, and a reader for its traces."""

import gzip
import json
import os
import socket
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import rooftrace
import torch
from torch import nn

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

    def counts_in_steps(self, name: str) -> list[int]:
        return [self.inside(step).count(name) for step in self.steps]

    def of_steps(self, field: str) -> list[Any]:
        return [step[field] for step in self.metadata["steps"]]

    def sizes(self, name: str) -> tuple[int, int]:
        module = self.metadata["modules"][name]
        return module["parameter_bytes"], module["full_parameter_bytes"]


def train(model: Any, loops: int = 7, call: Any = None, **options: Any) -> rooftrace.Recorder:
    with rooftrace.record("traces", model, **{"summary": False, **options}) as recorder:
        for _ in range(loops):
            (model if call is None else call)(IDS).sum().backward()
            recorder.step()
    return recorder


def is_clean(model: nn.Module) -> bool:
    for module in model.modules():
        for hooks in (module._forward_hooks, module._forward_pre_hooks):
            if hooks or vars(hooks):
                return False
    return not torch._C._autograd._profiler_enabled()


def start(*words: str, **variables: str) -> subprocess.Popen[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", **variables}
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *words], stdout=pipe, stderr=pipe, text=True, env=environment)


def finish(process: subprocess.Popen[str]) -> subprocess.CompletedProcess[str]:
    """The limit only ends a hang."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def python(*words: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return finish(start(*words, **variables))


def write_script(body: str) -> None:
    Path("train.py").write_text(MODEL + textwrap.dedent(body))


def run_script(body: str, *words: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """`words` go between `python` and the script."""
    write_script(body)
    done = python(*words, "train.py", **variables)
    assert done.returncode == 0, done.stderr
    return done


def record_script(body: str, *options: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return run_script(body, "-m", "rooftrace.record", *options, **variables)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def two_ranks(launcher: str = "torch.distributed.run") -> list[str]:
    return ["-m", launcher, "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
