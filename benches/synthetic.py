"""Synthetic Kineto traces of a data-parallel transformer, of any size.

usage: python synthetic.py OUTPUT.json.gz MEGABYTES [--no-stacks] [--one-line]
"""

import argparse
import gzip
import itertools
import random
import re
from pathlib import Path

HEAD = """{{
  "schemaVersion": 1,
  "deviceProperties": [{{"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132, "warpSize": 32}}],
  "distributedInfo": {{"backend": "nccl", "rank": {rank}, "world_size": {world}}},
  "baseTimeNanoseconds": 1735632360000000000,
  "traceEvents": ["""
SPAN = """
  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {:.3f}, "dur": {:.3f},
    "args": {{
      {}
    }}
  }}"""
FLOW = """
  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {:.3f},
    "cat": "ac2g", "name": "ac2g"
  }}"""
LAUNCH_ARGS = (
    '"queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 168, "shared memory": 0,\n'
    '      "blocks per SM": 0.969697, "warps per SM": 11.6, "grid": [128, 1, 1], "block": [384, 1, 1]'
)
COLLECTIVE = '"Collective name": "allreduce", "In msg nelems": 4000000, "Out msg nelems": 4000000, "dtype": "Float"'
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor<c10::BFloat16>, char*>(int, char*)"
KERNELS = {"mm": "sm90_xmma_gemm_bf16bf16_bf16f32", "all_reduce": "ncclDevKernel_AllReduce"}
LAYERS = 24
# The id of the host's process, and of its only thread.
HOST_ID = 4100


def inputs(shapes: list[list[int]]) -> str:
    types = ", ".join(['"c10::BFloat16"'] * len(shapes))
    blanks = ", ".join(['""'] * len(shapes))
    strides = [[columns, 1] for _, columns in shapes]
    return f'"Concrete Inputs": [{blanks}], "Input type": [{types}], "Input Strides": {strides}, "Input Dims": {shapes}'


class Events:
    """Writes the events of one rank. For each kernel there are 3 operators and, with stacks, 8 Python frames."""

    def __init__(self, stacks: bool, rank: int, world: int) -> None:
        self.stacks = stacks
        self.rank = rank
        self.world = world
        self.jitter = random.Random(0)
        self.now = 5e9
        # Each call takes a few consecutive ids from here on.
        self.serial = 0

    def step(self, number: int) -> list[str]:
        start = self.now
        tokens = 4096 + 64 * (number % 16)
        events = []
        for layer in range(LAYERS):
            for name in ("mm", "silu", "mul", "mm", "add", "all_reduce"):
                self.serial += 10
                events += self.operators(name, tokens)
                if self.stacks:
                    events += self.frames(name, layer)
                events += self.launch(name)
                self.now += 40
        marker_args = f'"External id": {self.serial + 9}'
        events.append(on_host("user_annotation", f"ProfilerStep#{number}", start, self.now - start, marker_args))
        return events

    def operators(self, name: str, tokens: int) -> list[str]:
        """Two views, and then the operator that launches the kernel."""
        activations = [tokens, 1024]
        if name == "all_reduce":
            launcher = ("record_param_comms", f'{COLLECTIVE}, "Group size": {self.world}', 12.0)
        elif name == "mm":
            launcher = ("aten::mm", inputs([activations, [1024, 1024]]), 12.0)
        elif name == "silu":
            launcher = ("aten::silu", inputs([activations]), 12.0)
        else:
            launcher = (f"aten::{name}", inputs([activations, activations]), 12.0)
        view = ("aten::view", inputs([activations]), 1.0)

        events = []
        for index, (operator, own_args, length) in enumerate([view, view, launcher]):
            args = f'"External id": {self.serial + index},"Record function id": 0, {own_args}, "Ev Idx": {self.serial}'
            start = self.now + 10 + 2 * index + self.jitter.random() / 2
            events.append(on_host("cpu_op", operator, start, length, args))
        return events

    def frames(self, name: str, layer: int) -> list[str]:
        built_in = f"<built-in method {name} of Tensor object at {self.serial * 48:#x}>"
        stack = [
            f"nn.Module: Block_{layer}",
            "torch/nn/modules/module.py(1743): _call_impl",
            f"model.py({40 + len(name)}): forward",
            "torch/nn/functional.py(212): call",
            *[built_in] * 4,
        ]
        events = []
        for depth, frame in enumerate(stack):
            frame_id = self.serial + depth
            args = f'"Python parent id": {frame_id - 1}, "Python id": {frame_id}, "Ev Idx": {self.serial}'
            start = self.now + depth + self.jitter.random() / 2
            events.append(on_host("python_function", frame, start, 38 - 2 * depth, args))
        return events

    def launch(self, name: str) -> list[str]:
        """The kernel, its launch call, and the flow between them. Rank 1 is late for each all-reduce."""
        delay = 5 if self.rank == 1 and name == "all_reduce" else 0
        kernel_start = self.now + 30 + delay
        kernel_length = 25 + 10 * self.jitter.random() - delay
        ids = f'"External id": {self.serial + 2}, "correlation": {self.serial}'
        kernel = KERNELS.get(name, ELEMENTWISE)
        return [
            SPAN.format("kernel", kernel, 0, 7, kernel_start, kernel_length, f"{ids},\n      {LAUNCH_ARGS}"),
            FLOW.format("f", self.serial, 0, 7, kernel_start),
            on_host("cuda_runtime", "cudaLaunchKernel", self.now + 16, 5, ids),
            FLOW.format("s", self.serial, HOST_ID, HOST_ID, self.now + 16),
        ]


def on_host(category: str, name: str, start: float, length: float, args: str) -> str:
    return SPAN.format(category, name, HOST_ID, HOST_ID, start, length, args)


def write(path: Path, size: float, stacks: bool = True, one_line: bool = False, rank: int = 0, world: int = 8) -> int:
    """Writes whole steps until there are `size` bytes of JSON, and returns how many there are."""
    with gzip.open(path, "wb", compresslevel=4) as file:
        written = file.write(HEAD.format(rank=rank, world=world).encode())
        events = Events(stacks, rank, world)
        for number in itertools.count():
            text = ",".join(events.step(number))
            if number > 0:
                text = "," + text
            if one_line:
                text = re.sub(r"\n *", "", text)
            written += file.write(text.encode())
            if written >= size:
                break
        return written + file.write(b"\n  ]\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("megabytes", type=float)
    parser.add_argument("--no-stacks", action="store_true")
    parser.add_argument("--one-line", action="store_true")
    args = parser.parse_args()
    print(write(args.output, args.megabytes * 1e6, not args.no_stacks, args.one_line))
