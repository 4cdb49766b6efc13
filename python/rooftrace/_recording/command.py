"""The command line of `python -m rooftrace.record`."""

import argparse
import itertools
import os
import re

from .._native import Error
from . import arguments, script
from .recording import Plan
from .watcher import Watcher

# `deepspeed` and `torch.distributed.launch` put this before all other arguments. It is meant for the script.
LOCAL_RANK = re.compile(r"--local[-_]rank=\d+")


def main(words: list[str]) -> None:
    from_launcher = list(itertools.takewhile(LOCAL_RANK.fullmatch, words))
    options = _parse(words[len(from_launcher) :])
    plan = Plan(
        folder=arguments.folder(options.output),
        models=list,
        warmup=options.warmup,
        steps=options.steps,
        tokens_per_step=options.tokens_per_step,
        memory=options.memory,
        with_stack=options.with_stack,
        capture=False if options.no_capture else None,
        summary=not options.no_summary,
        device=options.device,
    )
    watcher = Watcher(plan, options.steps_from)
    watcher.watch()
    try:
        script.run(options.command[0], [*from_launcher, *options.command[1:]], is_module=options.is_module)
    except BaseException as error:
        watcher.finish(script_failed=not isinstance(error, SystemExit) or bool(error.code))
        script.hide_our_frames()
        raise
    watcher.finish(script_failed=False)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m rooftrace.record",
        usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGS...]",
        description="Run a PyTorch script unchanged, record a few of its steps, and summarise them.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", "--output", default="traces", metavar="DIR", help="where traces go (default: traces)")
    add("--warmup", type=int, default=3, metavar="N", help="steps to skip (default: 3)")
    add("--steps", type=int, default=3, metavar="N", help="steps to record (default: 3)")
    add("--steps-from", choices=["auto", "optimizer", "calls"], default="auto", help="what ends a step")
    add("--tokens-per-step", type=int, metavar="N", help="on each rank (default: counted from the model's input)")
    add("--memory", action="store_true", help="record allocations too")
    add("--with-stack", action="store_true", help="record Python stacks too, which slows the host")
    add("--no-capture", action="store_true", help="do not profile the capture of CUDA graphs in the warm-up")
    add("--no-summary", action="store_true", help="do not print the first screen")
    add("--device", metavar="ID|FILE", help="the peaks for the first screen; a CPU needs a device file")
    add("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(words)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("give a script, or -m and a module")
    if not options.is_module and not os.path.exists(options.command[0]):
        parser.error(f"{options.command[0]} does not exist")
    for name, least in (("warmup", 0), ("steps", 1), ("tokens_per_step", 1)):
        if (value := getattr(options, name)) is not None and value < least:
            parser.error(f"--{name.replace('_', '-')} is a whole number from {least} on")
    try:
        options.device = arguments.device(options.device)
    except Error as error:
        parser.error(f"--device: {error}")
    return options
