"""Measure the peaks that a CPU or GPU achieves, and write them as a rooftrace device file."""

import argparse
import json
import math
import platform
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

try:
    import torch
except ModuleNotFoundError as error:
    if __name__ != "__main__":
        raise
    raise SystemExit(f"error: measuring needs PyTorch ({error}); pip install torch") from None


# Each figure is the best of at least this many runs, which together take at least a second.
LEAST_RUNS = 3
# A matmul grows only while one of the next size should take less than this. A consumer GPU reaches 0.05 to 0.2 TFLOP/s
# in fp64, so at the largest size a single one would take it 5 to 20 s. A CPU without fp16 instructions is slower still.
LONGEST_MATMUL_SECONDS = 0.25
GPU_SIZES = (512, 1024, 2048, 4096, 8192)
CPU_SIZES = (128, 256, 512, 1536)
# On a GPU, a run repeats short work to hide the launch, up to this many times and for about this long.
MOST_REPEATS = 10
RUN_SECONDS = 0.05
# Without Tensor Cores for TF32, the setting changes nothing but noise, which is below this.
TF32_LEAST_GAIN = 1.3


def report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def seconds_of(work: Callable[[], object], repeats: int, device: torch.device) -> float:
    """The mean of so many calls in a row."""
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / repeats


def best_seconds(work: Callable[[], object], device: torch.device) -> float:
    """The fastest of a second's worth of runs, each long enough to hide the launch."""
    repeats = 1
    if device.type == "cuda":
        seconds_of(work, 1, device)  # The first call loads the kernel.
        repeats = min(MOST_REPEATS, math.ceil(RUN_SECONDS / seconds_of(work, 1, device)))
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) * repeats < 1:
        times.append(seconds_of(work, repeats, device))
    return min(times)


def matmul_tflop_s(dtype: torch.dtype, size: int, device: torch.device) -> float:
    a, b, out = (torch.randn(size, size, device=device).to(dtype) for _ in range(3))
    return 2 * size**3 / best_seconds(lambda: torch.mm(a, b, out=out), device) / 1e12


def best_over_sizes(tflop_s_at: Callable[[int], float], sizes: Sequence[int]) -> float:
    """Tries ever larger matmuls, for as long as the rate so far says that the next will be quick."""
    best = tflop_s_at(sizes[0])
    for size in sizes[1:]:
        if 2 * size**3 / (best * 1e12) > LONGEST_MATMUL_SECONDS:
            break
        best = max(best, tflop_s_at(size))
    return best


def peak_tflop_s(unit: str, dtype: torch.dtype, device: torch.device) -> float:
    report(f"Measuring {unit} matmuls")
    sizes = GPU_SIZES if device.type == "cuda" else CPU_SIZES
    return best_over_sizes(lambda size: matmul_tflop_s(dtype, size, device), sizes)


def memory_gb_s(device: torch.device) -> float:
    """The best of a copy and an update in place, on buffers far larger than any cache."""
    source, target = (torch.ones(1 << 27, device=device) for _ in range(2))
    seconds = min(best_seconds(lambda: target.copy_(source), device), best_seconds(lambda: target.mul_(1.0), device))
    return 2 * source.nbytes / seconds / 1e9


def describe(device: torch.device) -> tuple[str, float | None]:
    """The device's name, and its last-level cache in MiB."""
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        # On AMD the L2 is not the last level, and PyTorch 2.4 does not give its size.
        if torch.version.hip or not hasattr(properties, "L2_cache_size"):
            return properties.name, None
        return properties.name, properties.L2_cache_size / 2**20
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    cache = max((int(size.read_text().strip().rstrip("K")) / 1024 for size in sizes), default=None)
    threads = torch.get_num_threads()
    return f"{name}, {threads} {'thread' if threads == 1 else 'threads'}", cache


def measure(device: torch.device) -> dict[str, float]:
    units = {"fp64_vector": torch.float64, "fp32_vector": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
    rates = {}
    for unit, dtype in units.items():
        try:
            rates[unit] = peak_tflop_s(unit, dtype, device)
        except RuntimeError as error:
            # Older GPUs have no bf16. Without fp32 there would be nothing to write.
            if dtype == torch.float32:
                raise
            report(f"Leaving out {unit}: {error}")
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        tf32 = peak_tflop_s("tf32", torch.float32, device)
        if tf32 > TF32_LEAST_GAIN * rates["fp32_vector"]:
            rates["tf32"] = tf32
    return rates


def least_us(device: torch.device) -> float:
    """An operator on one element. On a GPU a graph replays it, which leaves the launches out."""
    x, repeats = torch.ones(1, device=device), 1000

    def work() -> None:
        for _ in range(repeats):
            x.neg_()

    if device.type != "cuda":
        # A trace times the operator without Python's call, so the profiler has to measure it.
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            work()
        return min(event.cpu_time_total for event in profile.events() if event.name == "aten::neg_")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(graph):
        work()
    return best_seconds(graph.replay, device) / repeats * 1e6


def attention_efficiency(rates: dict[str, float], device: torch.device) -> float:
    """The share of the matmuls' measured peak that long causal attention reaches."""
    on_gpu = device.type == "cuda"
    unit, dtype = ("fp16", torch.float16) if on_gpu else ("fp32_vector", torch.float32)
    heads, tokens = (32, 4096) if on_gpu else (8, 1024)
    q, k, v = (torch.randn(1, heads, tokens, 128, device=device, dtype=dtype) for _ in range(3))
    seconds = best_seconds(lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True), device)
    return min(1.0, 2 * heads * 128 * tokens * (tokens + 1) / seconds / 1e12 / rates[unit])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rooftrace.measure_peaks", description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUTPUT.toml", help="the device file to write")
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", default=default, help=f"cpu, cuda or cuda:N (default: {default})")
    args = parser.parse_args()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if args.device not in devices:
        parser.error(f"PyTorch sees no device '{args.device}'; choose from {', '.join(devices)}")
    if args.output.is_dir() or not args.output.parent.is_dir():
        parser.error(f"{args.output} cannot be written; name a file in a folder that exists")
    device = torch.device(args.device)
    name, cache = describe(device)
    lines = ["version = 1", f"name = {json.dumps(name)}", 'basis = "measured"']
    report("Measuring memory bandwidth")
    lines.append(f"memory_gb_s = {memory_gb_s(device):.1f}")
    lines += [f"cache_mib = {cache:g}"] if cache else []
    rates = measure(device)
    lines += ["", "[tflop_s]", *(f"{unit} = {rate:.4g}" for unit, rate in rates.items())]
    report("Measuring the smallest operator, and attention")
    lines += ["", "[attainable]", f"least_us = {least_us(device):.3g}"]
    lines.append(f"attention_compute_efficiency = {attention_efficiency(rates, device):.3g}")
    args.output.write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"Wrote {args.output}: {name}")


if __name__ == "__main__":
    main()
