"""What the tests of the API share."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "testdata"
SAMPLE, CPU = DATA / "sample.json.gz", DATA / "sample-cpu.toml"
# Three matmuls on an H100, of 40, 20 and 10 µs.
CLEAN = DATA / "cases/clean.json"
CUT = DATA / "cases/cut_mid_event.json"
LOADER = DATA / "replay/loader-and-item.json.gz"
JOB = DATA / "replay/data-parallel"
COMMAND = [sys.executable, "-m", "rooftrace"]


def command(*words: object) -> str:
    """What the command prints to standard output."""
    return subprocess.run([*COMMAND, *map(str, words)], check=True, capture_output=True, text=True).stdout


def messages(*words: object) -> list[str]:
    """The lines that the command prints to standard error, whether it succeeds or not."""
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True).stderr.splitlines()


def document(*words: object) -> Any:
    """The command's JSON."""
    return json.loads(command(*words, "--format", "json"))


def python(code: str, *words: object) -> str:
    """Runs code in a new interpreter, and returns what it prints. The timeout only ends a hang."""
    done = subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
