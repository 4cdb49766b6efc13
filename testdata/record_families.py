"""Record operators whose traffic is easy to work out from their real inputs and outputs.

usage: python record_families.py FOLDER

Writes families.json.gz, and families.expected.json with each operator's bytes: the sizes of the
tensors that PyTorch itself took and returned.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from record_sample import save
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile

Case = tuple[Callable[..., Any], list[torch.Tensor]]


def cases() -> dict[str, Case]:
    image, rows, half = torch.randn(2, 6, 9, 11), torch.randn(5, 16), torch.randn(5, 16).bfloat16()
    small = torch.ones(32, 16, dtype=torch.int8)
    return {
        "_int_mm": (torch._int_mm, [small, small.t().contiguous()]),
        "mul": (torch.mul, [half, torch.randn(16)]),
        "gt": (torch.gt, [rows, torch.randn(5, 1)]),
        "where": (torch.where, [rows > 0, half, half.clone()]),
        "silu": (functional.silu, [half]),
        "sum": (lambda x: x.sum((0, -1)), [image.int()]),
        "max": (lambda x: x.max(1), [rows]),
        "var_mean": (lambda x: torch.var_mean(x, 1), [image]),
        "cumsum": (lambda x: x.cumsum(0), [rows > 0]),
        "topk": (lambda x: x.topk(3), [rows]),
        "softmax": (lambda x: x.softmax(-1), [half]),
        "rms_norm": (lambda x, weight: functional.rms_norm(x, [16], weight), [rows, torch.ones(16)]),
        "mse_loss": (functional.mse_loss, [rows, rows + 1]),
        "avg_pool2d": (lambda x: functional.avg_pool2d(x, 2, ceil_mode=True), [image]),
        "max_pool2d_with_indices": (lambda x: functional.max_pool2d(x, 3, 2, 1, return_indices=True), [image]),
        "_adaptive_avg_pool2d": (lambda x: functional.adaptive_avg_pool2d(x, (3, 4)), [image]),
        "upsample_bilinear2d": (lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"), [image]),
        "reflection_pad2d": (lambda x: functional.pad(x, (1, 2, 3, 0), "reflect"), [image]),
        "embedding": (functional.embedding, [torch.arange(5), rows]),
        "index": (lambda x, indices: x[indices], [rows, torch.arange(5)]),
        "gather": (lambda x, indices: x.gather(1, indices), [rows, rows.argsort(1)]),
        "cat": (lambda a, b: torch.cat([a, b]), [rows, rows + 1]),
        "convolution": (
            lambda x, weight: functional.conv_transpose2d(x, weight, stride=2, padding=1, output_padding=1, groups=2),
            [image, torch.randn(6, 4, 3, 3)],
        ),
        "_foreach_mul": (lambda a, b: torch._foreach_mul([a], [b]), [rows, rows + 1]),
    }


def main() -> None:
    folder, expected, all_cases = Path(sys.argv[1]), {}, cases()
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
        for name, (function, inputs) in all_cases.items():
            with torch.profiler.record_function(name):
                result = function(*inputs)
            outputs = [result] if isinstance(result, torch.Tensor) else list(result)
            expected[name] = sum(tensor.nbytes for tensor in inputs + outputs)
    save(profiler, folder / "families.json.gz")
    (folder / "families.expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
