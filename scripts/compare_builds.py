"""Checks that two builds of rooftrace give the same results, as they must after a change that only tidies the code.

python scripts/compare_builds.py OLD NEW testdata/sample.json.gz testdata/jobs/pipeline
"""

import argparse
import difflib
import hashlib
import itertools
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# INPUT stands for the trace or job, and OUT for an empty folder.
COMMANDS = [
    "summary INPUT",
    "summary INPUT --format json",
    "ops INPUT --format json",
    "ops INPUT --by module --format json",
    "ops INPUT --by kernel --format json",
    "ops INPUT --by layer --format json",
    "ops INPUT --by phase --format json",
    "ops INPUT --by family",
    "ops INPUT --by source",
    "explain INPUT 1 --format json",
    "explain INPUT 1",
    "steps INPUT --format json",
    "steps INPUT --by phase --format json",
    "steps INPUT",
    "kernels INPUT --format csv",
    "path INPUT --format json",
    "path INPUT",
    "whatif INPUT --scale host=0.5 --scale matmul=0.5 --format json",
    "comms INPUT --format json",
    "comms INPUT",
    "memory INPUT",
    "memory INPUT --format json",
    "stacks INPUT",
    "diff INPUT INPUT",
    "diff INPUT INPUT --format json",
    "annotate INPUT -o OUT/annotated.json",
    "report INPUT -o OUT",
]
SHOWN_LINES = 8


def results(binary: Path, command: str, source: Path) -> str:
    """The exit status, both streams, and a checksum of each file that was written."""
    with tempfile.TemporaryDirectory() as folder:
        words = [str(source) if word == "INPUT" else word.replace("OUT", folder) for word in command.split()]
        done = subprocess.run([binary, *words], capture_output=True, encoding="utf-8", errors="replace")
        lines = [f"exit status {done.returncode}", done.stdout, done.stderr.replace(folder, "OUT")]
        for file in sorted(Path(folder).iterdir()):
            lines.append(f"{file.name} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    return "\n".join(lines)


def cached_results(binary: Path, command: str, source: Path, cache: Path | None) -> str:
    if cache is None:
        return results(binary, command, source)
    key = f"{binary.resolve()} {binary.stat().st_mtime_ns} {command} {source}"
    file = cache / hashlib.sha256(key.encode()).hexdigest()
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        file.write_text(results(binary, command, source), encoding="utf-8")
    return file.read_text(encoding="utf-8")


def difference(options: argparse.Namespace, command: str, source: Path) -> str | None:
    old = cached_results(options.old, command, source, options.cache)
    new = results(options.new, command, source)
    if old == new:
        return None
    pairs = itertools.zip_longest(old.splitlines(), new.splitlines(), fillvalue="")
    changed = list(itertools.islice(((a, b) for a, b in pairs if a != b), SHOWN_LINES))
    lines = difflib.unified_diff([a for a, _ in changed], [b for _, b in changed], "old", "new", lineterm="")
    return "\n".join([command.replace("INPUT", str(source)), *(line[:200] for line in lines)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+", help="traces, or folders of one job each")
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="run only these commands, such as summary")
    parser.add_argument("--add", default="", metavar="FLAGS", help="add these to each command: --add='--gpu 0'")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the old build's results here")
    options = parser.parse_args()
    commands = [command for command in COMMANDS if options.only is None or command.split()[0] in options.only]
    cases = [(f"{command} {options.add}", source) for command in commands for source in options.inputs]
    with ThreadPoolExecutor(2) as pool:
        differences = [found for found in pool.map(lambda case: difference(options, *case), cases) if found]
    print(*differences, f"{len(differences)} of {len(cases)} results differ", sep="\n\n")
    sys.exit(1 if differences else 0)


if __name__ == "__main__":
    main()
