"""Compare rooftrace's bytes and FLOPs with hardware counters, for docs/formulas.md.

usage: python compare_counters.py ROOFTRACE COUNTERS

COUNTERS is a CSV file of Nsight Compute's counters for fp32 calls, with the columns
  operator,elements,m,n,k,bias,dram_bytes,l1_bytes,executed_flops
where the operator is relu (with elements) or linear (with m, n, k and bias). The figures in the
docs use leleucas/Actual-Parameter-Collection-for-Machine-Learning-Operators (Apache-2.0).

The script writes a trace with one call for each row, and has rooftrace annotate it.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

Row = dict[str, str]

# The L2 cache of the measured GPU, an A100, holds 40 MB.
SIZE_CLASSES = [("under 40 MB", 0.0, 40e6), ("40 to 640 MB", 40e6, 640e6), ("over 640 MB", 640e6, 1e18)]
LARGE_MATMUL_FLOPS = 1e9
# The trace is that of a CPU, so its calls must take a time in which a CPU could do their work.
CALL_US = 10_000_000


@dataclass
class Call:
    """One measured call, and what rooftrace counts for it."""

    row: Row
    our_bytes: int
    our_flops: int


def operator_and_shapes(row: Row) -> tuple[str, list[list[int]]]:
    if row["operator"] == "relu":
        return "aten::relu", [[int(row["elements"])]]
    m, n, k = int(row["m"]), int(row["n"]), int(row["k"])
    if row["bias"] == "1":
        return "aten::addmm", [[n], [m, k], [k, n]]
    return "aten::mm", [[m, k], [k, n]]


def trace_of(rows: list[Row]) -> str:
    events = []
    for index, row in enumerate(rows):
        name, shapes = operator_and_shapes(row)
        inputs = {"Input Dims": shapes, "Input type": ["float"] * len(shapes)}
        place = {"pid": 1, "tid": 1, "ts": CALL_US * index, "dur": CALL_US}
        events.append({"ph": "X", "cat": "cpu_op", "name": name, "args": inputs, **place})
    return json.dumps({"traceEvents": events})


def count_with_rooftrace(binary: str, rows: list[Row]) -> list[Call]:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "calls.json")
        annotated = Path(folder, "annotated.json")
        trace.write_text(trace_of(rows))
        command = [binary, "annotate", str(trace), "-o", str(annotated)]
        subprocess.run(command, check=True, capture_output=True)
        events = json.loads(annotated.read_text())["traceEvents"]
    costs = [event["args"]["rooftrace"] for event in events if event.get("cat") == "cpu_op"]
    return [Call(row, cost["bytes"], cost["flops"]) for row, cost in zip(rows, costs, strict=True)]


def spread(ratios: list[float]) -> str:
    """The median, and the range that holds nine in ten."""
    twentieths = statistics.quantiles(ratios, n=20, method="inclusive")
    return f"{statistics.median(ratios):.2f} ({twentieths[0]:.2f} to {twentieths[-1]:.2f})"


def print_traffic(calls: list[Call]) -> None:
    print("| Operator | Our bytes | Calls | DRAM traffic over our bytes |\n|---|---|---|---|")
    for operator in ["relu", "linear"]:
        for label, least, most in SIZE_CLASSES:
            ratios = [
                int(call.row["dram_bytes"]) / call.our_bytes
                for call in calls
                if call.row["operator"] == operator and least <= call.our_bytes < most
            ]
            if len(ratios) > 1:
                print(f"| {operator} | {label} | {len(ratios):,} | {spread(ratios)} |")


def print_exact_counts(calls: list[Call]) -> None:
    relus = [call for call in calls if call.row["operator"] == "relu"]
    close = sum(abs(int(call.row["l1_bytes"]) / call.our_bytes - 1) <= 0.01 for call in relus)
    print(f"ReLU: L1 traffic is within 1% of our bytes in {close:,} of {len(relus):,} calls.")

    linears = [call for call in calls if call.row["operator"] == "linear"]
    fewer = sum(int(call.row["executed_flops"]) < call.our_flops for call in linears)
    print(f"Linear: the GPU executed fewer FLOPs than ours in {fewer} of {len(linears):,} calls.")
    large = [call for call in linears if call.our_flops > LARGE_MATMUL_FLOPS]
    excess = statistics.median(int(call.row["executed_flops"]) / call.our_flops - 1 for call in large)
    print(f"Above 1 GFLOP, it executed {excess:.1%} more at the median.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare rooftrace with hardware counters.")
    parser.add_argument("rooftrace", help="the rooftrace binary")
    parser.add_argument("counters", type=Path, help="the CSV file of counters")
    arguments = parser.parse_args()
    with arguments.counters.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    calls = count_with_rooftrace(arguments.rooftrace, rows)
    print_traffic(calls)
    print()
    print_exact_counts(calls)


if __name__ == "__main__":
    main()
