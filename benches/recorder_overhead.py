"""What the recorder adds to a training step: `python benches/recorder_overhead.py`. Needs torch and transformers."""

import contextlib
import io
import resource
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import rooftrace
import torch
from transformers import LlamaConfig, LlamaForCausalLM

ROUNDS = 7
WARMUP = 3
STEPS = 3
LATER_STEPS = 6
# The first step after a recording is timed apart, since it is slower than those that follow.
PHASES = ["before"] * WARMUP + ["during"] * STEPS + ["next"] + ["later"] * LATER_STEPS


def llama(width: int, tokens: int) -> tuple[Any, Callable[[], None]]:
    config = LlamaConfig(
        vocab_size=256, hidden_size=width, intermediate_size=2 * width, num_hidden_layers=4, num_attention_heads=4
    )
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters())
    ids = torch.randint(256, (1, tokens))

    def step() -> None:
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return model, step


def cpu_seconds() -> float:
    """Includes the process that prints the first screen."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run(step: Callable[[], None], options: dict[str, Any] | None, samples: dict[str, list[float]]) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        recorder = None
        if options is not None:
            recorder = stack.enter_context(rooftrace.record(folder, warmup=WARMUP, steps=STEPS, **options))
        pauses = 0.0
        for phase in PHASES:
            start = cpu_seconds()
            step()
            middle = cpu_seconds()
            if recorder is not None:
                recorder.step()
            samples[phase].append((middle - start) * 1e3)
            pauses += cpu_seconds() - middle
        samples["pauses"].append(pauses * 1e3)
        samples["size"].append(recorder.path.stat().st_size / 1e3 if recorder and recorder.path else 0)


def main() -> None:
    torch.set_num_threads(1)  # With one thread, CPU time is the time on a quiet machine, whatever else runs.
    print("| Model | Recorder | Before, ms | During, ms | Next, ms | Later, ms | Pauses in all, ms | File, kB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for width, tokens in ((32, 16), (256, 256)):
        model, step = llama(width, tokens)
        settings: dict[str, dict[str, Any] | None] = {
            "None": None,
            "Without the model": {},
            "With the model": {"model": model},
            "`with_stack=True`, without the model": {"with_stack": True},
        }
        samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in settings}
        run(step, {}, defaultdict(list))  # Pays for imports and the first allocations.
        for _ in range(ROUNDS):  # Interleaved, so that a busy machine slows every setting alike.
            for name, options in settings.items():
                run(step, options, samples[name])
        for name, taken in samples.items():
            times = [f"{statistics.median(taken[phase]):.1f}" for phase in ("before", "during", "next", "later")]
            costs = [f"{statistics.median(taken[cost]):.0f}" for cost in ("pauses", "size")]
            print(f"| Width {width}, {tokens} tokens | {' | '.join([name, *times, *costs])} |")


if __name__ == "__main__":
    main()
