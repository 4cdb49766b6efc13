"""Other processes, other threads, and Ctrl-C."""

import gzip
import io
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller
from pathlib import Path

import pytest
import rooftrace
from common import CLEAN, COMMAND, CPU, JOB, LOADER, document, python

PATIENCE = 120  # Seconds; it only ends a hang.


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_process_pool_maps_over_runs(start: str) -> None:
    sources = [CLEAN, LOADER, JOB]
    runs = [rooftrace.open(source) for source in sources]
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
        tables = pool.map(methodcaller("steps"), runs, timeout=PATIENCE)
        assert [table.to_dict() for table in tables] == [document("steps", source) for source in sources]
        assert pool.submit(runs[0].plot).result(PATIENCE)._repr_svg_() == runs[0].plot()._repr_svg_()
        prediction = pool.submit(runs[1].whatif, data=0).result(PATIENCE)
        assert prediction.predicted_span_us == runs[1].whatif(data=0).predicted_span_us
        with pytest.raises(rooftrace.Error, match="no such file"):
            pool.submit(rooftrace.open, "missing.json").result(PATIENCE)


def test_a_forked_child_can_use_its_parents_run() -> None:
    code = """
import os, sys, rooftrace
run = rooftrace.open(sys.argv[1])
run.summary()
if os.fork() == 0:
    print(len(run.kernels()), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(code, CLEAN) == "3\n"


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_a_pickled_run_keeps_its_options_in_another_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copy(LOADER, tmp_path)
    shutil.copy(CPU, tmp_path)
    monkeypatch.chdir(tmp_path)
    whole = rooftrace.open(LOADER.name, device=CPU.name)
    run = whole.select(steps=list(whole.steps())[-1]["step"])
    pickled = pickle.dumps(run)
    monkeypatch.chdir(tmp_path.parent)
    assert list(pickle.loads(pickled).steps()) == list(run.steps())


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_a_run_works_after_a_change_of_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    # Only 80 ranks stay in memory, so the last is read again for each question.
    trace = json.loads(CLEAN.read_text())
    (tmp_path / "job").mkdir()
    for rank in range(81):
        trace["distributedInfo"] = {"rank": rank, "world_size": 81}
        (tmp_path / f"job/rank{rank:02}.json").write_text(json.dumps(trace))
    shutil.copy(CPU, tmp_path / "device.toml")
    monkeypatch.chdir(tmp_path)
    run = rooftrace.open("job", device="device.toml")
    monkeypatch.chdir(tmp_path / "job")

    assert run.select(rank=80).summary().to_dict()["path"] == "job/rank80.json"
    assert len(run.kernels()) == 81 * 3
    assert not rooftrace.diff(run, run, fail_if="op:aten::mm>+1%").to_dict()["rules"][0]["tripped"]
    run.annotate("../annotated.json")
    assert "<title>job" in run.report("../report").read_text()
    for own_input in ("rank80.json", "../device.toml"):
        with pytest.raises(rooftrace.Error, match="also an input"):
            run.annotate(own_input)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts in /proc")
def test_open_runs_hold_no_threads_or_files() -> None:
    code = """
import os, sys, time, rooftrace

def held():
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

before = held()
runs = [rooftrace.open(sys.argv[1], jobs=2) for _ in range(100)]
for _ in range(100):
    with open(sys.argv[1], "rb") as file:
        runs.append(rooftrace.open(file))
kernels = sum(len(run.kernels()) for run in runs)
# Threads end just after their call has returned. The deadline only ends a hang.
deadline = time.monotonic() + 60
while held() != before and time.monotonic() < deadline:
    time.sleep(0.01)
print(kernels, held() == before)
"""
    assert python(code, CLEAN) == "600 True\n"


def test_a_run_without_a_path_is_not_pickled() -> None:
    with pytest.raises(rooftrace.Error, match="its results always can"):
        pickle.dumps(rooftrace.open(io.BytesIO(CLEAN.read_bytes())))


def test_threads_share_a_run() -> None:
    run = rooftrace.open(JOB)
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: run.path().to_dict(), range(8), timeout=PATIENCE))
    assert paths == [document("path", JOB)] * 8


def test_ctrl_c_stops_a_stream_before_its_end() -> None:
    code = """
import os, signal, sys, time, rooftrace
signal.signal(signal.SIGINT, signal.default_int_handler)

class Stream:
    left = 5000

    def read(self, size):
        if self.left == 5000:
            os.kill(os.getpid(), signal.SIGINT)
        self.left -= 1
        time.sleep(0.01)
        return b" " if self.left > 0 else b""

stream = Stream()
try:
    rooftrace.open(stream)
except KeyboardInterrupt:
    print(stream.left > 0, len(rooftrace.open(sys.argv[1]).kernels()))
"""
    assert python(code, CLEAN) == "True 3\n"


def test_reading_releases_the_gil_and_stops_on_ctrl_c(tmp_path: Path) -> None:
    # 20 GB of events that are skipped: far more than could be read before the limit on a hang.
    skipped = gzip.compress(b'{"ph":"M"},\n' * 1_000_000)
    endless = tmp_path / "endless.json.gz"
    endless.write_bytes(gzip.compress(b'{"traceEvents":[\n') + skipped * 1700)
    code = """
import os, signal, sys, threading, time, rooftrace
signal.signal(signal.SIGINT, signal.default_int_handler)
# From here on, a thread runs only if the other lets go of the GIL.
sys.setswitchinterval(1000)

def interrupt():
    time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt).start()
try:
    rooftrace.open(sys.argv[1], jobs=1)
except KeyboardInterrupt:
    print("stopped")
"""
    assert python(code, endless) == "stopped\n"
    endless.unlink()


def test_a_run_outlives_ctrl_c(tmp_path: Path) -> None:
    code = """
import os, signal, sys, threading, rooftrace
signal.signal(signal.SIGINT, signal.default_int_handler)
run = rooftrace.open(sys.argv[1])
before = list(run.kernels())
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        run.kernels()
except KeyboardInterrupt:
    run.annotate(sys.argv[2])
    print(list(run.kernels()) == before)
"""
    assert python(code, JOB, tmp_path / "annotated.json") == "True\n"


def test_ctrl_c_ends_the_command_quietly() -> None:
    with subprocess.Popen(
        [*COMMAND, "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert child.stdin and child.stderr
        # More than a pipe holds, so the command has begun to read.
        child.stdin.write(b'{"traceEvents":[' + b" " * 2**21)
        child.stdin.flush()
        os.kill(child.pid, signal.SIGINT)
        assert child.wait(PATIENCE) == 130 and b"Traceback" not in child.stderr.read()
