"""Fails when the command gains an option that Python lacks, and checks that the two then answer alike."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rooftrace

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = str(ROOT / "testdata/sample.json.gz")
DEVICE = str(ROOT / "testdata/sample-cpu.toml")
CLEAN = str(ROOT / "testdata/cases/clean.json")
JOB = str(ROOT / "testdata/jobs/ddp-host")

# These print files that the package holds, or that only a shell needs.
ONLY_COMMANDS = {"completions", "skill"}
# These options have another form in Python.
ELSEWHERE = {
    ("annotate", "output"): "path",
    ("report", "output"): "folder",
    ("whatif", "scale"): "scales",
}


def command(*words):
    done = subprocess.run([sys.executable, "-m", "rooftrace", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def options_in(help_text):
    names = re.findall(r"(?m)^ +(?:-\w, )?--([a-z-]+)", help_text)
    return {name.replace("-", "_") for name in names} - {"help", "version"}


def parameters(function):
    return set(inspect.signature(function).parameters)


COMMANDS = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", command("-h"))


def test_the_commands_were_found():
    assert {"summary", "stacks", "merge"} <= set(COMMANDS)


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - ONLY_COMMANDS))
def test_each_command_has_a_function_with_its_options(name):
    functions = [getattr(owner, name) for owner in (rooftrace.Run, rooftrace) if hasattr(owner, name)]
    assert functions
    wanted = {ELSEWHERE.get((name, option), option) for option in options_in(command(name, "-h"))}
    if name == "plot":
        wanted.remove("output")  # A chart has `save`.
    if name not in ("annotate", "report", "batch", "merge", "whatif"):
        wanted.add("top")
    assert wanted <= parameters(functions[0]) | parameters(functions[-1])


def test_each_shared_option_is_an_argument_of_open_or_select():
    shared = options_in(command("summary", "--help")) - {"format", "name", "top"}
    assert "module" in shared and shared <= parameters(rooftrace.open) | parameters(rooftrace.Run.select)


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (
            lambda run: run.ops("name", filter="*mm", sort="calls", top=2),
            "ops --by name --filter *mm --sort calls --top 2",
        ),
        (lambda run: run.ops("module", depth=1), "ops --by module --depth 1"),
        (lambda run: run.select(module="Linear", phase="backward").ops(), "ops --module Linear --phase backward"),
        (lambda run: run.select(range="Optimizer.step*").summary(top=1), "summary --range Optimizer.step* --top 1"),
        (lambda run: run.select(time=(0, 15_000)).kernels(top=3), "kernels --time 0-15ms --top 3"),
        (lambda run: run.select(step=3, time="1-9ms").host(top=2), "host --step 3 --time 1-9ms --top 2"),
        (lambda run: run.memory(checkpoint="50MB", depth=1), "memory --checkpoint 50MB --depth 1"),
        (lambda run: run.memory(checkpoint=True), "memory --checkpoint"),
        (lambda run: run.explain("1", flops=2e9, bytes="4MB"), "explain 1 --flops 2e9 --bytes 4MB"),
    ],
)
def test_an_option_gives_the_commands_answer(ask, words):
    name, *options = words.split()
    printed = json.loads(command(name, SAMPLE, "--device", DEVICE, "--format", "json", *options))
    assert ask(rooftrace.open(SAMPLE, DEVICE)).to_dict() == printed


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_text_and_files_are_the_commands(tmp_path):
    run = rooftrace.open(SAMPLE, DEVICE)
    assert run.stacks(weight="flops", modules=True) == command("stacks", SAMPLE, "--weight", "flops", "--modules")
    assert len(rooftrace.devices("h100-sxm")) == 1

    run.plot("operators", by="name", top=3, title="Three", size=(800, 600), theme="dark").save(tmp_path / "a.svg")
    options = "--chart operators --by name --top 3 --title Three --size 800x600 --theme dark"
    command("plot", SAMPLE, "--device", DEVICE, *options.split(), "-o", tmp_path / "b.svg")
    rooftrace.plot([CLEAN, SAMPLE]).save(tmp_path / "c.svg")
    command("plot", CLEAN, SAMPLE, "-o", tmp_path / "d.svg")
    rooftrace.open(JOB).annotate(tmp_path / "e.json", ranks=[1], no_python=True)
    command("annotate", JOB, "--ranks", "1", "--no-python", "-o", tmp_path / "f.json")
    run.kernels(output=tmp_path / "g.csv")
    command("kernels", SAMPLE, "--device", DEVICE, "-o", tmp_path / "h.csv")
    for ours, theirs in ("a.svg", "b.svg"), ("c.svg", "d.svg"), ("e.json", "f.json"), ("g.csv", "h.csv"):
        # Each names an option in its own way.
        written = (tmp_path / ours).read_bytes().replace(b"the `formulas` option", b"--formulas")
        assert written == (tmp_path / theirs).read_bytes()


def test_a_saved_summary_is_a_baseline(tmp_path):
    run = rooftrace.open(CLEAN)
    (tmp_path / "baseline.json").write_text(json.dumps(run.summary().to_dict()))
    result = rooftrace.diff(tmp_path / "baseline.json", run, "busy>+1%", output=tmp_path / "diff.html")
    assert result.to_dict()["rules"][0]["change_fraction"] == 0 and (tmp_path / "diff.html").is_file()


def test_a_batch_warns_of_a_bad_file_and_raises_for_a_bad_option(tmp_path):
    (tmp_path / "bad.json").write_text('{"traceEvents": [{"ph": ')
    with pytest.warns(rooftrace.TraceWarning, match="bad.json"):
        folder = rooftrace.batch([CLEAN, tmp_path / "bad.json"], tmp_path / "out", strict=True, jobs=1)
    assert (folder / "traces.parquet").is_file()
    with pytest.raises(rooftrace.Error, match="nonesuch"):
        rooftrace.batch(CLEAN, tmp_path / "other", device="nonesuch")


def test_the_package_holds_the_skill_that_the_command_prints():
    skill = Path(rooftrace.__file__).parent / "skills/rooftrace/SKILL.md"
    assert skill.read_text(encoding="utf-8") == command("skill")
