"""The ranks of a job share a folder, and two jobs never do."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rooftrace
import torch
from recorded import CALLED, STEPS, Net, Trace, finish, free_port, run_script, start, train, two_ranks, write_script
from rooftrace._recording import folder
from rooftrace._recording.job import Job


def test_nothing_is_overwritten(capsys: pytest.CaptureFixture[str]) -> None:
    first = train(Net()).path
    assert first is not None
    before = first.read_bytes()
    assert [train(Net()).path for _ in range(2)] == [Path.cwd() / f"traces/run{n}/rank0.json.gz" for n in (2, 3)]
    assert first.read_bytes() == before and "already holds traces" in capsys.readouterr().err
    with rooftrace.record("late", warmup=0, steps=1, summary=False) as recorder:
        Path("late/rank0.json.gz").write_text("theirs")
        recorder.step()
    assert (
        Path("late/rank0.json.gz").read_text() == "theirs" and recorder.path == Path.cwd() / "late/run2/rank0.json.gz"
    )


@pytest.mark.parametrize(
    ("wrap", "held"),
    [
        ("nn.parallel.DistributedDataParallel(Net())", [288, 288]),
        ("fsdp.fully_shard(Net(), mesh=dist.device_mesh.init_device_mesh('cpu', (2,)))", [144, 144]),
        # One flat parameter of 80 + 72 + 72 elements is cut at 112.
        ("fsdp.FullyShardedDataParallel(Net(), device_id=torch.device('cpu'))", [128, 160]),
    ],
    ids=["ddp", "fsdp2", "fsdp1"],
)
def test_two_ranks_under_torchrun(wrap: str, held: list[int]) -> None:
    if "fully_shard" in wrap and torch.__version__ < "2.6":
        pytest.skip("fully_shard became public in PyTorch 2.6")
    body = f"""
        import torch.distributed as dist
        from torch.distributed import fsdp

        dist.init_process_group("gloo")
        model = {wrap}
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(7):
            model(ids).sum().backward()
            optimizer.step()
        dist.barrier()
        dist.destroy_process_group()
    """
    Path("traces").mkdir()
    Path("traces/rank0.json.gz").write_text("an older job, of one rank")
    done = run_script(body, *two_ranks(), "-m", "rooftrace.record")
    assert done.stderr.count("Coverage") == 1 and "2 ranks" in done.stderr
    traces = [Trace(f"traces/run2/rank{rank}.json.gz") for rank in range(2)]
    assert [trace.sizes("layers.0.0") for trace in traces] == [(size, 288) for size in held]
    for trace in traces:
        assert trace.steps == STEPS and [trace.counts[name] for name in CALLED] == [3] * len(CALLED)


def publish(job, rank, with_capture=False):
    asked = Path("traces")
    asked.mkdir(exist_ok=True)
    trace = asked / f".{job}-{rank}"
    trace.write_bytes(gzip.compress(json.dumps({"job": job}).encode()))
    capture = None
    if with_capture:
        capture = asked / f".{job}-{rank}-capture"
        capture.write_text(job)
    return folder.publish(folder.Finished(trace, capture), asked, Job(job, rank, 8))


def test_ranks_that_arrive_in_turn_find_their_own_job():
    arrivals = [("a", 1), ("b", 0), ("a", 0), ("c", 2), ("b", 1), ("a", 0)]
    folders = [str(publish(job, rank).parent) for job, rank in arrivals]
    assert folders == ["traces", "traces/run2", "traces", "traces/run3", "traces/run2", "traces/run4"]


def test_many_jobs_at_once_are_never_mixed():
    arrivals = [(job, rank) for rank in range(8) for job in "abcdef"]
    with ThreadPoolExecutor(len(arrivals)) as pool:
        paths = list(pool.map(lambda arrival: publish(*arrival, with_capture=True), arrivals))
    assert len({(job, path.parent) for (job, _), path in zip(arrivals, paths, strict=True)}) == 6
    assert len({path.parent for path in paths}) == 6 and not list(Path("traces").rglob(".*"))
    for (job, _), path in zip(arrivals, paths, strict=True):
        assert (path.parent / "captures" / path.name).read_text() == job


def test_a_lock_that_a_killed_job_left_is_passed_by(monkeypatch):
    monkeypatch.setattr(folder, "LOCK_SECONDS", 0.05)
    Path("traces", folder.LOCK).mkdir(parents=True)
    assert [str(publish("a", rank).parent) for rank in range(2)] == ["traces/run2", "traces/run2"]


def test_two_jobs_at_the_same_time():
    # Job a's rank 1 and job b's rank 0 save first, which is the order that could mix them.
    write_script("""
        import os, sys, time, glob, rooftrace
        import torch.distributed as dist

        dist.init_process_group("gloo")
        name, rank = sys.argv[1], dist.get_rank()
        with rooftrace.record("traces", tokens_per_step=ord(name), warmup=1, steps=1, summary=False) as recorder:
            recorder.step()
            dist.barrier()
            while (name, rank) in [("a", 0), ("b", 1)] and len(glob.glob("traces/**/*.gz", recursive=True)) < 2:
                time.sleep(0.05)
            recorder.step()
        dist.barrier()
        dist.destroy_process_group()
    """)
    ranks = []
    for name in "ab":
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
        ranks += [start("train.py", name, RANK=str(rank), **variables) for rank in range(2)]
    for done in map(finish, ranks):
        assert done.returncode == 0, done.stderr
    found = []
    for place in ("traces", "traces/run2"):
        found.append([Trace(f"{place}/rank{rank}.json.gz").metadata["tokens_per_step"] for rank in range(2)])
    assert sorted(found) == [[ord("a")] * 2, [ord("b")] * 2]
    # Ranks of the two that are copied together are still told apart.
    Path("traces/run2/rank1.json.gz").replace("traces/rank1.json.gz")
    with pytest.warns(rooftrace.TraceWarning) as caught:
        rooftrace.open("traces").summary()
    assert any("from another job" in str(warning.message) for warning in caught)


def test_ranks_without_a_process_group_go_by_their_launcher(monkeypatch):
    def record_as(rank, port):
        monkeypatch.setenv("RANK", rank)
        monkeypatch.setenv("MASTER_PORT", port)
        return str(train(Net()).path.relative_to(Path.cwd()))

    paths = [record_as("1", "1000"), record_as("0", "2000"), record_as("0", "1000")]
    assert paths == ["traces/rank1.json.gz", "traces/run2/rank0.json.gz", "traces/rank0.json.gz"]


@pytest.mark.filterwarnings("ignore::rooftrace.TraceWarning")
def test_the_tokens_of_a_data_parallel_job_add_up():
    body = """
        import sys
        import torch.distributed as dist

        dist.init_process_group("gloo")
        assert sys.argv[1:] == [f"--local-rank={dist.get_rank()}"]
        model = nn.parallel.DistributedDataParallel(Net())
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(7):
            model(torch.zeros(2 + dist.get_rank(), 6, dtype=torch.long)).sum().backward()
            optimizer.step()
        dist.barrier()
        dist.destroy_process_group()
    """
    run_script(body, *two_ranks("torch.distributed.launch"), "-m", "rooftrace.record")
    summary = rooftrace.open("traces").summary().to_dict()
    first, second = (rank["per_step"]["span_us"] for rank in summary["ranks"])
    assert summary["per_step"]["tokens_per_s"] == pytest.approx(12e6 / first + 18e6 / second)
