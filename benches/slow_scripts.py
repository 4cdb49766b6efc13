"""Holds rooftrace's first change against the truth: `python benches/slow_scripts.py`. Needs torch.

Each of five training scripts is slow for another reason, on a CPU. It is recorded, and then recorded again with the
change that rooftrace put first. The steps are timed without the profiler.
"""

import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import rooftrace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

TIMED_STEPS = 30
WARMUP = 6

Step = Callable[[], None]


def mlp(width: int, layers: int) -> nn.Module:
    return nn.Sequential(*(part for _ in range(layers) for part in (nn.Linear(width, width), nn.ReLU())))


def training(model: nn.Module, next_batch: Callable[[], Any], optimizer: Any = None) -> Step:
    chosen = optimizer or torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        model(next_batch()).sum().backward()
        chosen.step()
        chosen.zero_grad()

    return step


class Spectra(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        signal = numpy.random.default_rng(index).standard_normal(4096)
        return torch.from_numpy(numpy.abs(numpy.fft.rfft(signal))[:512]).float()


def slow_loader(is_changed: bool) -> Step:
    loader = DataLoader(Spectra(), batch_size=256, num_workers=2 if is_changed else 0)
    batches: Iterator[torch.Tensor] = iter(loader)
    return training(mlp(512, 12), lambda: next(batches))


def collects_garbage(is_changed: bool) -> Step:
    batch = torch.randn(256, 512)
    train = training(mlp(512, 8), lambda: batch)

    def step() -> None:
        train()
        if not is_changed:
            gc.collect()

    return step


def unfused_optimizer(is_changed: bool) -> Step:
    model = mlp(1024, 8)
    batch = torch.randn(4, 1024)
    return training(model, lambda: batch, torch.optim.AdamW(model.parameters(), lr=1e-5, fused=is_changed))


def anomaly_detection(is_changed: bool) -> Step:
    torch.autograd.set_detect_anomaly(not is_changed)
    batch = torch.randn(64, 128)
    return training(mlp(128, 24), lambda: batch)


class Attention(nn.Module):
    def __init__(self, is_fused: bool) -> None:
        super().__init__()
        self.project = nn.Linear(128, 3 * 128)
        self.is_fused = is_fused

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        query, key, value = self.project(tokens).unflatten(-1, (3, 8, 16)).permute(2, 0, 3, 1, 4)
        if self.is_fused:
            return nn.functional.scaled_dot_product_attention(query, key, value)
        scores: torch.Tensor = query @ key.transpose(-1, -2) / 4.0
        return scores.softmax(-1) @ value


def unfused_attention(is_changed: bool) -> Step:
    batch = torch.randn(2, 1024, 128)
    return training(Attention(is_changed), lambda: batch)


SCRIPTS = [slow_loader, collects_garbage, unfused_optimizer, anomaly_detection, unfused_attention]


def step_ms(step: Step) -> float:
    times = []
    for _ in range(WARMUP + TIMED_STEPS):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return statistics.median(times[WARMUP:]) * 1e3


def summary_of(step: Step) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        with rooftrace.record(folder, warmup=WARMUP, with_stack=True, summary=False) as recorder:
            for _ in range(WARMUP + 3):
                step()
                recorder.step()
        done = subprocess.run(["rooftrace", folder, "--format", "json"], capture_output=True, check=True)
        if "--screens" in sys.argv:
            subprocess.run(["rooftrace", folder], check=True)
    return json.loads(done.stdout)


def main() -> None:
    torch.set_num_threads(1)
    lines = ["| Script | First change | Before, ms | Predicted, ms | After, ms |", "|---|---|--:|--:|--:|"]
    for script in SCRIPTS:
        step = script(False)
        before_ms = step_ms(step)
        first = summary_of(step)["plan"][0]
        after_ms = step_ms(script(True))
        predicted_ms = first["predicted_step_us"] / 1e3
        lines.append(
            f"| {script.__name__} | {first['change']} | {before_ms:.1f} | {predicted_ms:.1f} | {after_ms:.1f} |"
        )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
