"""Synthetic traces that grow along one axis. Each function writes one of the given size, and returns its path."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}


class Trace:
    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.now = 5e9

    def add(self, cat: str, name: str, start: float, length: float, args: dict[str, Any]) -> None:
        pid, tid = (0, args["stream"]) if cat == "kernel" else (100, 100)
        place = {"pid": pid, "tid": tid, "ts": start, "dur": length}
        self.events.append({"ph": "X", "cat": cat, "name": name, **place, "args": args})

    def launch(self, operator: str, args: dict[str, Any], kernel: str, stream: int = 7) -> None:
        serial = len(self.events) + 1
        self.add("cpu_op", operator, self.now, 8, {"External id": serial, **args})
        self.add("cuda_runtime", "cudaLaunchKernel", self.now + 2, 2, {"correlation": serial})
        self.add("kernel", kernel, self.now + 40, 8, {"correlation": serial, "device": 0, "stream": stream})
        self.now += 12

    def run(self, operator: str, dims: list[list[int]], kernel: str, stream: int = 7) -> None:
        self.launch(operator, {"Input type": ["c10::BFloat16"] * len(dims), "Input Dims": dims}, kernel, stream)

    def matmul(self, m: int = 512, n: int = 1024, stream: int = 7) -> None:
        self.run("aten::mm", [[m, 1024], [1024, n]], "sm90_gemm_bf16", stream)

    def all_reduce(self, first_rank: int, size: int) -> None:
        group = {"Process Group Name": f"{first_rank}+{size}", "Group size": size}
        members = {"Global rank start": first_rank, "Global rank stride": 1}
        message = {"Collective name": "allreduce", "dtype": "Float", "In msg nelems": 4096, "Out msg nelems": 4096}
        self.launch("record_param_comms", group | members | message, "ncclDevKernel_AllReduce", stream=20)

    @contextmanager
    def inside(self, cat: str, name: str) -> Iterator[None]:
        self.now += 1
        start = self.now - 0.5
        yield
        self.add(cat, name, start, self.now - start, {})
        self.now += 1

    def steps(self, count: int) -> Iterator[int]:
        for number in range(count):
            with self.inside("user_annotation", f"ProfilerStep#{number}"):
                yield number

    def save(self, path: Path, **metadata: object) -> Path:
        path.write_text(json.dumps({"deviceProperties": [H100], **metadata, "traceEvents": self.events}))
        return path


def steps(path: Path, count: int) -> Path:
    trace = Trace()
    for _ in trace.steps(count):
        trace.matmul()
        trace.run("aten::relu", [[512, 1024]], "relu_kernel")
        trace.all_reduce(0, 8)
    return trace.save(path)


def shapes(path: Path, count: int) -> Path:
    trace = Trace()
    for step in trace.steps(count // 5):
        for layer in range(5):
            trace.matmul(m=100 + step, n=1024 << layer)
    return trace.save(path)


def streams(path: Path, count: int) -> Path:
    trace = Trace()
    for _ in trace.steps(10):
        for stream in range(count):
            trace.matmul(stream=100 + stream)
            if stream % 4 == 0:
                trace.add("cuda_runtime", "cudaDeviceSynchronize", trace.now, 40, {})
                trace.now += 45
    return trace.save(path)


def layers(path: Path, count: int) -> Path:
    trace = Trace()
    for _ in trace.steps(3):
        for layer in range(count):
            with trace.inside("python_function", f"nn.Module: Block_{layer}"):
                trace.run("aten::rms_norm", [[512, 1024]], "rms_norm_kernel")
                trace.matmul(n=3072)
                trace.run("aten::_scaled_dot_product_flash_attention", [[1, 8, 512, 128]] * 3, "flash_fwd_kernel")
                trace.matmul()
                trace.run("aten::silu", [[512, 1024]], "silu_kernel")
                trace.matmul()
    return trace.save(path)


def findings(path: Path, count: int) -> Path:
    """Each module has a misaligned matmul and a chain to fuse, with kernels of their own."""
    trace = Trace()
    for _ in trace.steps(2):
        for module in range(count):
            with trace.inside("python_function", f"nn.Module: Part{module}_0"):
                trace.matmul(m=513 + 8 * module, n=1001)
                for name in ("mul", "add"):
                    trace.run(f"aten::{name}", [[64 + module, 64]] * 2, f"{name}_kernel_{module}")
    return trace.save(path)


def frames(path: Path, count: int) -> Path:
    """Every Python function has a name of its own, and the GPU waits while it runs."""
    trace = Trace()
    for _ in trace.steps(2):
        for outer in range(count // 10):
            with trace.inside("python_function", f"model.py({outer}): block_{outer}"):
                for inner in range(9):
                    with trace.inside("python_function", f"helpers.py({inner}): helper_{outer}_{inner}"):
                        trace.now += 5
                trace.matmul()
    return trace.save(path)


def gaps(path: Path, count: int) -> Path:
    """The GPU is idle before every kernel, either after a sync or while the CPU runs Python."""
    trace = Trace()
    pauses = random.Random(0)
    for _ in trace.steps(4):
        for gap in range(count // 4):
            trace.matmul()
            if gap % 2 == 0:
                with trace.inside("cpu_op", "aten::item"):
                    trace.add("cuda_runtime", "cudaStreamSynchronize", trace.now, 40, {})
                    trace.now += 41
            trace.now += pauses.randint(20, 400)
    return trace.save(path)


def changes(path: Path, count: int) -> Path:
    """Every operator has a name of its own, so that `diff` has a row for each."""
    trace = Trace()
    for _ in trace.steps(2):
        trace.matmul()
        for operator in range(count):
            trace.run(f"custom::operator_{operator}", [[64, 64]], f"custom_kernel_{operator}")
    return trace.save(path)


def groups(path: Path, count: int) -> Path:
    trace = Trace()
    for group in list(range(count)) * 4:
        trace.matmul()
        trace.all_reduce(2 * group, 2)
    return trace.save(path)


def ranks(folder: Path, count: int) -> Path:
    folder.mkdir()
    for rank in range(count):
        trace = Trace()
        pauses = random.Random(0)
        for _ in trace.steps(18):
            trace.matmul()
            for first_rank, size in ((0, count), (rank - rank % 2, 2)):
                trace.now += pauses.randint(100, 900)
                trace.all_reduce(first_rank, size)
        trace.save(folder / f"{rank}.json", distributedInfo={"rank": rank, "world_size": count})
    return folder


# Sizes that make tens of megabytes.
AXES: dict[Callable[[Path, int], Path], int] = {
    steps: 20_000,
    shapes: 100_000,
    streams: 5_000,
    layers: 3_000,
    findings: 10_000,
    frames: 100_000,
    gaps: 50_000,
    changes: 30_000,
    groups: 5_000,
    ranks: 1_000,
}
