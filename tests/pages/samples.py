"""The inputs of the page tests, and a writer of synthetic traces."""

import json

import pytest

in_firefox_too = pytest.mark.parametrize("visit", ["chromium", "firefox"], indirect=True)
by_touch = pytest.mark.parametrize("visit", ["touch"], indirect=True)

SAMPLE = ["testdata/sample.json.gz", "--device", "testdata/sample-cpu.toml"]
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}
JOB = "testdata/jobs/ddp-host"
SERVING = ["testdata/serving/decode.json.gz", "--model", "testdata/serving/config.json"]
PAIR = ["testdata/checkpoint/before.json.gz", "testdata/checkpoint/after.json.gz"]
PAGES = [
    ["report", *SAMPLE],
    ["report", "testdata/oracle/bert_no_shapes.json.gz"],
    ["report", *SERVING],
    ["report", JOB],
    ["diff", *PAIR],
    ["batch", "testdata/checkpoint", "--report"],
]


def synthetic(path, calls, device=H100, **top):
    """Each call is a module or None, an operator, its inputs, and its kernel's microseconds."""
    events, now = [], 1000

    def add(cat, name, start, length, pid=1, **args):
        events.append(
            {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": 1, "ts": start, "dur": length, "args": args}
        )

    for number, (modules, operator, dims, kernel_us) in enumerate(calls, 1):
        add("cpu_op", operator, now, 4, **{"Input Dims": dims, "Input type": ["c10::BFloat16"] * len(dims)})
        add("cuda_runtime", "cudaLaunchKernel", now + 1, 1, correlation=number)
        add("kernel", "work", now + 3, kernel_us, pid=0, correlation=number, device=0, stream=7)
        for depth, module in enumerate(reversed(modules or []), 1):
            add("python_function", f"nn.Module: {module}", now - depth / 10, 4 + depth / 5)
        now += max(kernel_us, 6)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"deviceProperties": [device], **top, "traceEvents": events}))
    return path


def product(rows, kernel_us=10, modules=None):
    return modules, "aten::mm", [[rows, 1000], [1000, 1000]], kernel_us


class Events:
    """A synthetic trace that is written event by event. Times are microseconds."""

    def __init__(self):
        self.events = []

    def add(self, category, name, start, length, pid=1, tid=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length}
        self.events.append(event | {"args": args})

    def run(self, operator, dims, launched, start, length, kernel="work"):
        number = len(self.events) + 1
        self.add("cpu_op", operator, launched, 4, **{"Input Dims": dims, "Input type": ["c10::BFloat16"] * len(dims)})
        self.add("cuda_runtime", "cudaLaunchKernel", launched + 1, 1, correlation=number)
        self.add("kernel", kernel, start, length, pid=0, correlation=number, device=0, stream=7)

    def save(self, path):
        path.write_text(json.dumps({"deviceProperties": [H100], "traceEvents": self.events}))
        return path
