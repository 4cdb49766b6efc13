"""How well the profiler's share of a step is known: `python benches/profiler_share.py`. Needs torch and transformers.

For several small models on a CPU, it compares three figures with the median of many steps that nothing profiles: the
profiled step, the step that the recorder timed in its warm-up, and the profiler's cost for each event. The trace is
read with Python's own `json`, so the figures do not depend on rooftrace's analysis.
"""

import gzip
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rooftrace
import torch
import transformers

ROUNDS = 5
PLAIN_STEPS = 20
WARMUP = 3
STEPS = 3
EVENT_CATEGORIES = {"cpu_op", "user_annotation", "python_function"}

Step = Callable[[], None]


@dataclass
class Round:
    """One recording. Times are of one step, in microseconds."""

    plain_us: float
    profiled_us: float
    recorders_us: float
    events: float


def training_step(model: Any, loss: Callable[[], Any]) -> Step:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def mlp() -> Step:
    model = torch.nn.Sequential(*(layer for _ in range(16) for layer in (torch.nn.Linear(32, 32), torch.nn.ReLU())))
    batch = torch.randn(8, 32)
    return training_step(model, lambda: model(batch).sum())


def convolutions() -> Step:
    model = torch.nn.Sequential()
    for _ in range(8):
        model.extend([torch.nn.Conv2d(8, 8, 3, padding=1), torch.nn.BatchNorm2d(8), torch.nn.ReLU()])
    batch = torch.randn(2, 8, 16, 16)
    return training_step(model, lambda: model(batch).sum())


def transformer_sizes() -> dict[str, Any]:
    return dict(vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=4, num_attention_heads=4)


def llama_training() -> Step:
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**transformer_sizes()))
    ids = torch.randint(256, (1, 16))
    return training_step(model, lambda: model(input_ids=ids, labels=ids).loss)


def bert_inference() -> Step:
    model = transformers.BertModel(transformers.BertConfig(**transformer_sizes())).eval()
    ids = torch.randint(256, (1, 16))

    def step() -> None:
        with torch.no_grad():
            model(input_ids=ids)

    return step


def plain_step_us(step: Step) -> float:
    times = []
    for _ in range(PLAIN_STEPS):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def record_once(step: Step, *, with_stack: bool) -> Round:
    plain_us = plain_step_us(step)
    with tempfile.TemporaryDirectory() as folder:
        with rooftrace.record(folder, warmup=WARMUP, steps=STEPS, with_stack=with_stack, summary=False) as recorder:
            for _ in range(WARMUP + STEPS):
                step()
                recorder.step()
        trace = json.loads(gzip.decompress(Path(folder, "rank0.json.gz").read_bytes()))
    events = [event for event in trace["traceEvents"] if event.get("cat") in EVENT_CATEGORIES]
    # The estimate does not count built-in functions.
    events = [event for event in events if not event["name"].startswith("<built-in")]
    markers = [event["dur"] for event in events if event["name"].startswith("ProfilerStep#")]
    recorders_us = trace["rooftrace_recording"]["unprofiled_step_us"]
    return Round(plain_us, statistics.median(markers), recorders_us, len(events) / STEPS)


def main() -> None:
    torch.set_num_threads(1)
    lines = ["| Model | Stacks | Step | Profiled | µs for each event | Recorder's error: median, largest |"]
    lines.append("|---|---|---|---|---|---|")
    for build in (mlp, convolutions, llama_training, bert_inference):
        step = build()
        for with_stack in (False, True):
            rounds = [record_once(step, with_stack=with_stack) for _ in range(ROUNDS)]
            plain_ms = statistics.median(one.plain_us for one in rounds) / 1e3
            slowdown = statistics.median(one.profiled_us / one.plain_us for one in rounds)
            per_event = statistics.median((one.profiled_us - one.plain_us) / one.events for one in rounds)
            errors = [abs(one.recorders_us / one.plain_us - 1) for one in rounds]
            lines.append(
                f"| {build.__name__} | {'yes' if with_stack else 'no'} | {plain_ms:.1f} ms | {slowdown:.1f}x "
                f"| {per_event:.2f} | {statistics.median(errors):.0%}, {max(errors):.0%} |"
            )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
