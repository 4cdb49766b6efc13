"""Time rooftrace end to end on synthetic input, and print Markdown tables.

usage: python benches/compare.py [peers] [sizes] [huge] [archive] [ranks] [axes] [nsight] [whatif]

`peers` is the default. It also times orjson and HolisticTraceAnalysis if they are installed. `nsight` needs the
`sqlite3` shell, and `whatif` needs the Python package.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import nsight_export
import synthetic
from axes import AXES

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "target/release/rooftrace"
ROUNDS = 5
COMMANDS = [
    "summary {0}",
    "path {0}",
    "whatif {0} --scale matmul=0.5",
    "steps --by phase {0}",
    "ops --by layer {0}",
    "ops --by module {0}",
    "comms {0}",
    "kernels {0} -o {0}.parquet",
    "diff {0} {0} --fail-if op:mm>+5%",
    "report {0} -o {0}.report",
]
PEERS = {
    "json.load": ("json", "import gzip, json; t = json.load(gzip.open(path))"),
    "orjson": ("orjson", "import gzip, orjson; t = orjson.loads(gzip.open(path).read())"),
    "HolisticTraceAnalysis": (
        "hta",
        "from hta.trace_analysis import TraceAnalysis as T; "
        "T(trace_files={0: path}, trace_dir='/').get_temporal_breakdown(visualize=False)",
    ),
}


def measure(*command: object, runs: int) -> tuple[float, float]:
    """The best wall time in seconds, and the peak memory of that run in MB."""
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        child = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        results.append((time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6))
    return min(results)


def table(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def peers(folder: Path) -> None:
    trace = folder / "trace.json.gz"
    size = synthetic.write(trace, 250e6)
    subprocess.run(["cargo", "build", "--quiet", "--release", "--example", "inflate"], cwd=ROOT, check=True)
    commands: dict[str, list[object]] = {
        "Inflating alone, the limit": [ROOT / "target/release/examples/inflate", trace],
        "`summary`": [BINARY, trace],
        "`summary --jobs 1`": [BINARY, trace, "--jobs", 1],
        "`annotate` to gzip": [BINARY, "annotate", trace, "-o", folder / "out.json.gz"],
        "`report`": [BINARY, "report", trace, "-o", folder / "out"],
    }
    for name, (module, code) in PEERS.items():
        if importlib.util.find_spec(module):
            commands[name] = [sys.executable, "-c", f"import os, sys; path = sys.argv[1]; {code}; os._exit(0)", trace]
    results = {name: measure(*command, runs=1) for name, command in commands.items()}
    commands.pop("HolisticTraceAnalysis", None)
    # Taking turns lets a slow spell of the machine cost every tool alike.
    for name, command in list(commands.items()) * (ROUNDS - 1):
        results[name] = min(results[name], measure(*command, runs=1))
    table(f"{size / 1e6:.0f} MB of JSON", "Seconds", "MB/s", "Peak MB", "Against `json.load`")
    for name, (seconds, memory) in results.items():
        speedup = results["json.load"][0] / seconds
        row(name, f"{seconds:.2f}", f"{size / seconds / 1e6:.0f}", f"{memory:.0f}", f"{speedup:.1f}×")


def growth(folder: Path, cases: list[tuple[float, bool]]) -> None:
    """Each case is a size in bytes, and whether it has stacks."""
    table("Stacks", "MB of JSON", "`summary` seconds", "Peak MB", "`annotate` seconds", "Peak MB")
    trace = folder / "trace.json.gz"
    for wanted, stacks in cases:
        size = synthetic.write(trace, wanted, stacks)
        runs = ROUNDS if wanted < 1e9 else 2
        summary = measure(BINARY, trace, runs=runs)
        annotate = measure(BINARY, "annotate", trace, "-o", folder / "out.json.gz", runs=runs)
        cells = (f"{seconds:.2f} | {memory:.0f}" for seconds, memory in (summary, annotate))
        row("yes" if stacks else "no", f"{size / 1e6:.0f}", *cells)


def sizes(folder: Path) -> None:
    growth(folder, [(size, stacks) for stacks in (True, False) for size in (250e6, 2500e6)])


def huge(folder: Path) -> None:
    growth(folder, [(10e9, False)])


def axes(folder: Path) -> None:
    table("Input", "MB", "`summary` seconds", "Peak MB", "Steepest command", "Times as long", "Largest peak MB")
    for write, count in AXES.items():
        # A child's peak memory starts at ours, so the traces are made in another process.
        with ProcessPoolExecutor(1) as pool:
            small, large = pool.map(write, [folder / f"{write.__name__}-{end}" for end in "ab"], [count // 10, count])
        growths = {}
        on_large = {}
        for command in COMMANDS:
            name = command.split(" {")[0]
            small_runs, large_runs = [], []
            # Taking turns lets a slow spell of the machine cost both sizes alike.
            for _ in range(ROUNDS):
                small_runs.append(measure(BINARY, *command.format(small).split(), runs=1))
                large_runs.append(measure(BINARY, *command.format(large).split(), runs=1))
            small_seconds, _ = min(small_runs)
            large_seconds, large_memory = min(large_runs)
            growths[name] = large_seconds / small_seconds
            on_large[name] = (large_seconds, large_memory)
        steepest = max(growths, key=lambda name: growths[name])
        files = list(large.iterdir()) if large.is_dir() else [large]
        size = sum(file.stat().st_size for file in files)
        seconds, memory = on_large["summary"]
        largest_memory = max(peak for _, peak in on_large.values())
        row(
            f"{count:,} {write.__name__}",
            f"{size / 1e6:.0f}",
            f"{seconds:.2f}",
            f"{memory:.0f}",
            f"`{steepest}`",
            f"{growths[steepest]:.1f}",
            f"{largest_memory:.0f}",
        )


def nsight(folder: Path) -> None:
    export = folder / "export.sqlite"
    nsight_export.write(export, 2_000_000)
    commands: dict[str, list[object]] = {
        "`sqlite3`, dumping the same tables": ["sqlite3", export, f".dump {' '.join(nsight_export.TABLES)}"],
        "`summary`": [BINARY, export],
    }
    table("Two million events", "Seconds", "Peak MB")
    for name, command in commands.items():
        seconds, memory = measure(*command, runs=ROUNDS)
        row(name, f"{seconds:.2f}", f"{memory:.0f}")


def whatif(folder: Path) -> None:
    import rooftrace

    def seconds(work: Callable[[], object]) -> float:
        return timeit.timeit(work, number=1)

    table("Stacks", "`open` seconds", "First `whatif`", "Each later one")
    trace = folder / "trace.json.gz"
    for stacks in (True, False):
        synthetic.write(trace, 250e6, stacks)
        rounds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            predict = partial(rooftrace.open(trace).whatif, matmul=0.5)
            rounds.append((time.perf_counter() - start, seconds(predict), seconds(predict)))
        row("yes" if stacks else "no", *(f"{min(times):.3f}" for times in zip(*rounds, strict=True)))


def archive(folder: Path) -> None:
    table("Traces of 2 MB", "`batch` seconds", "Peak MB")
    synthetic.write(folder / "one.json.gz", 2e6)
    for count in (200, 2000):
        (folder / str(count)).mkdir()
        for index in range(count):
            os.link(folder / "one.json.gz", folder / f"{count}/{index}.json.gz")
        seconds, memory = measure(BINARY, "batch", folder / str(count), "-o", folder / f"out{count}", runs=1)
        row(count, f"{seconds:.1f}", f"{memory:.0f}")


def ranks(folder: Path) -> None:
    table("Ranks of 20 MB", "`comms` seconds", "Peak MB")
    for rank in range(256):
        synthetic.write(folder / f"{rank}.json.gz", 20e6, rank=rank, world=256)
    seconds, memory = measure(BINARY, "comms", folder, runs=1)
    row(256, f"{seconds:.1f}", f"{memory:.0f}")


def main() -> None:
    benchmarks = {
        benchmark.__name__: benchmark for benchmark in (peers, sizes, huge, archive, ranks, axes, nsight, whatif)
    }
    if not set(sys.argv[1:]) <= set(benchmarks):
        sys.exit(__doc__)
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    # A child's peak memory starts at ours, which `whatif` raises, so that runs last.
    for name in sorted(sys.argv[1:] or ["peers"], key=list(benchmarks).index):
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](Path(folder))


if __name__ == "__main__":
    main()
