"""Synthetic Kineto traces of a data-parallel transformer, of any size.

usage: python synthetic.py OUTPUT.json.gz MEGABYTES [--no-stacks] [--one-line]
"""

import argparse
import gzip
import random
import re
from collections.abc import Iterator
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
LAYERS = 24


def inputs(shapes: list[list[int]]) -> str:
    types = ", ".join(['"c10::BFloat16"'] * len(shapes))
    blanks = ", ".join(['""'] * len(shapes))
    strides = [[columns, 1] for _, columns in shapes]
    return f'"Concrete Inputs": [{blanks}], "Input type": [{types}], "Input Strides": {strides}, "Input Dims": {shapes}'


def events(stacks: bool, rank: int, world: int) -> Iterator[list[str]]:
    """The events of one step after another. Per kernel there are 3 operators and 8 Python frames."""
    jitter, time, serial = random.Random(0), 5e9, 0
    for step in range(1 << 30):
        out, step_start, tokens = [], time, 4096 + 64 * (step % 16)
        for layer in range(LAYERS):
            for name in ("mm", "silu", "mul", "mm", "add", "all_reduce"):
                serial += 10
                shapes = [[tokens, 1024], [1024, 1024]] if name == "mm" else [[tokens, 1024]] * (1 + (name != "silu"))
                kernel = {"mm": "sm90_xmma_gemm_bf16bf16_bf16f32", "all_reduce": "ncclDevKernel_AllReduce"}.get(name)
                own = f'{COLLECTIVE}, "Group size": {world}' if name == "all_reduce" else inputs(shapes)
                op = "record_param_comms" if name == "all_reduce" else f"aten::{name}"
                for index, (op_name, args) in enumerate([("aten::view", inputs(shapes[:1]))] * 2 + [(op, own)]):
                    args = f'"External id": {serial + index},"Record function id": 0, {args}, "Ev Idx": {serial}'
                    span = (time + 10 + 2 * index + jitter.random() / 2, 1.0 if index < 2 else 12.0)
                    out.append(SPAN.format("cpu_op", op_name, 4100, 4100, *span, args))
                frames = [f"nn.Module: Block_{layer}", "torch/nn/modules/module.py(1743): _call_impl"]
                frames += [f"model.py({40 + len(name)}): forward", "torch/nn/functional.py(212): call"]
                frames += [f"<built-in method {name} of Tensor object at {serial * 48:#x}>"] * 4
                for depth, frame in enumerate(frames if stacks else []):
                    args = (
                        f'"Python parent id": {serial + depth - 1}, "Python id": {serial + depth}, "Ev Idx": {serial}'
                    )
                    span = (time + depth + jitter.random() / 2, 38 - 2 * depth)
                    out.append(SPAN.format("python_function", frame, 4100, 4100, *span, args))
                ids = f'"External id": {serial + 2}, "correlation": {serial}'
                late = 5 * (rank == 1 and name == "all_reduce")
                span = (time + 30 + late, 25 + 10 * jitter.random() - late)
                out.append(SPAN.format("kernel", kernel or ELEMENTWISE, 0, 7, *span, f"{ids},\n      {LAUNCH_ARGS}"))
                out.append(FLOW.format("f", serial, 0, 7, span[0]))
                out.append(SPAN.format("cuda_runtime", "cudaLaunchKernel", 4100, 4100, time + 16, 5, ids))
                out.append(FLOW.format("s", serial, 4100, 4100, time + 16))
                time += 40
        marker = ("user_annotation", f"ProfilerStep#{step}", 4100, 4100, step_start, time - step_start)
        yield [*out, SPAN.format(*marker, f'"External id": {serial + 9}')]


def write(path: Path, size: float, stacks: bool = True, one_line: bool = False, rank: int = 0, world: int = 8) -> int:
    """Writes whole steps until there are `size` bytes of JSON, and returns how many there are."""
    with gzip.open(path, "wb", compresslevel=4) as file:
        written = file.write(HEAD.format(rank=rank, world=world).encode())
        for index, step in enumerate(events(stacks, rank, world)):
            text = ("," if index else "") + ",".join(step)
            written += file.write((re.sub(r"\n *", "", text) if one_line else text).encode())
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
