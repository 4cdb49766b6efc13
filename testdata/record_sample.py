"""Record training steps of a small transformer on synthetic tokens.

usage: python record_sample.py OUTPUT.json.gz [--layers 4] [--checkpoint PLAN.json]

PLAN.json is the output of `rooftrace memory TRACE --checkpoint --format json`.
"""

import argparse
import gzip
import json
import re
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile, schedule
from torch.utils.checkpoint import checkpoint

WIDTH, HEADS, LENGTH, BATCH, VOCABULARY = 256, 4, 256, 4, 512


class RMSNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = RMSNorm(), RMSNorm()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.attention_norm(x)).view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    def __init__(self, layers: int, segments: list[list[int]]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.segments = segments

    def run_blocks(self, x: Tensor, indices: list[int]) -> Tensor:
        for index in indices:
            x = self.blocks[index](x)
        return x

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for index, block in enumerate(self.blocks):
            segment = next((segment for segment in self.segments if index in segment), None)
            if segment is None:
                x = block(x)
            elif index == segment[0]:
                x = checkpoint(self.run_blocks, x, segment, use_reentrant=False)
        return self.head(self.norm(x))


def planned_segments(plan: Path) -> list[list[int]]:
    segments = json.loads(plan.read_text())["checkpoint"]["segments"]
    blocks = ([int(n) for n in re.findall(r"Block_(\d+)", " ".join(segment["modules"]))] for segment in segments)
    return [indices for indices in blocks if indices]


def save(profiler: profile, output: Path) -> None:
    """Writes the trace as PyTorch made it, less the names of this machine and its folders."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        text = path.read_text()
    text = re.sub(r'"(traceName|host_name)": ?"[^"]*"', r'"\1": "sample"', text)
    text = re.sub(r'"/[^" ]*/(?=[^/"]+\.py)', '"', text)
    output.write_bytes(gzip.compress(text.encode(), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--checkpoint", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    model = Transformer(args.layers, planned_segments(args.checkpoint) if args.checkpoint else [])
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH))
    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=1, warmup=2, active=1, repeat=1),
        on_trace_ready=lambda profiler: save(profiler, args.output),
        record_shapes=True,
        with_stack=True,
        profile_memory=True,
    ) as profiler:
        for _ in range(4):
            nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()


if __name__ == "__main__":
    main()
