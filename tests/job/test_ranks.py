import json
import os
import signal
from pathlib import Path

import pytest

from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job import checking, pool
from hipscope.tracer.job.groups import guessed_groups
from tests.support.jobs import STEPS, race, train, with_race_in, write_job

LOGS = Path("logs")
FAULT = (
    "Memory access fault by GPU node-2 (Agent handle: 0x55d0c1a2b3c0) on address 0x7f1000001000. "
    "Reason: Page not present or supervisor privilege."
)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(hipscope):
    def run(*arguments):
        result = hipscope("check", *(arguments or [LOGS]), "--format", "json")
        assert result.status != 2, result.err
        return json.loads(result.out)

    return run


def summary(report):
    return [(finding["rule"], finding["processes"]) for finding in report["findings"]]


def test_the_one_faulty_rank_of_64_is_named_first(hipscope):
    def program(log, rank):
        race(log)
        train(log, steps=2 if rank == 37 else STEPS)
        if rank == 37:
            log.launch("step(float*)", max(log.buffers))
            log.print(FAULT)

    write_job(LOGS, 64, program)
    result = hipscope("check", LOGS)
    blocks = result.out.split("\n\n")
    assert result.status == 1
    assert blocks[0] == "Look first at rank 37 (logs/rank37.log). It alone has error[memory-fault]."
    assert blocks[1].startswith("error[memory-fault]")
    assert "in ranks 0-63" in blocks[2]
    assert "in 64 ranks." in blocks[-1]


def test_a_finding_is_merged_over_ranks(hipscope):
    write_job(LOGS, 12, with_race_in(*set(range(12)) - {7}))
    out = hipscope("check", LOGS).out
    assert out.count("[stream-race]  ") == 1
    assert "in ranks 0-6, 8-11" in out


def test_a_healthy_job_has_no_odd_one_out(report):
    write_job(LOGS, 4)
    found = report()
    assert (found["findings"], found["suspect"]) == ([], None)


def test_a_rank_that_stops_early_is_a_note_and_the_suspect(report):
    write_job(LOGS, 4, lambda log, rank: train(log, steps=1 if rank == 2 else STEPS))
    found = report()
    (finding,) = found["findings"]
    assert (finding["severity"], finding["title"]) == ("note", "Stopped early, after 1 of the usual 4 launches")
    assert finding["evidence"][0]["file"] == "logs/rank2.log"
    assert found["suspect"]["process"] == 2


def test_a_kernel_of_one_rank_alone_is_a_note(hipscope):
    def program(log, rank):
        train(log)
        if rank == 3:
            log.launch("rescale()")

    write_job(LOGS, 4, program)
    result = hipscope("check", LOGS, "--fail-on", "warning")
    assert result.status == 0
    assert "note[odd-rank]  Launched rescale, which 3 of 4 ranks did not" in result.out
    assert "in rank 3" in result.out


def test_the_ranks_that_wait_come_after_the_one_that_faulted(report):
    def program(log, rank):
        train(log)
        log.launch("step(float*)", *log.buffers)
        log.enter("hipDeviceSynchronize")
        if rank == 2:
            log.print(FAULT)

    write_job(LOGS, 4, program)
    expected = [("memory-fault", [2]), ("unfinished-call", [0, 1, 3])]
    assert summary(report()) == summary(report(LOGS, "--jobs", "1")) == expected


def test_the_one_rank_that_is_not_stuck_is_the_suspect(report):
    def program(log, rank):
        train(log)
        if rank != 1:
            log.enter("hipDeviceSynchronize")

    write_job(LOGS, 3, program)
    assert report()["suspect"] == {
        "process": 1,
        "reason": "Every other rank ends inside a call, and may have been waiting for it.",
    }


def test_the_stages_of_a_pipeline_are_not_odd(report):
    write_job(LOGS, 4, lambda log, rank: [log.launch(f"stage{rank}()") for _ in range(rank + 1)])
    assert report()["findings"] == []


@pytest.mark.parametrize(("clocks_apart", "margin"), [(False, "by the logs' clocks"), (True, "2 HIP calls")])
def test_of_several_faulty_ranks_the_first_is_the_suspect(report, clocks_apart, margin):
    def program(log, rank):
        train(log, steps={1: 3, 4: 2}.get(rank, STEPS))
        if rank in (1, 4):
            log.launch("step(float*)", *log.buffers)
            log.print(FAULT)
        if clocks_apart and rank == 4:
            log.lines = [line.replace(": 37987", ": 97987") for line in log.lines]

    write_job(LOGS, 6, program)
    found = report()
    assert found["suspect"]["process"] == 4
    assert margin in found["suspect"]["reason"]
    assert found["findings"][0]["evidence"][0]["file"] == "logs/rank4.log"


def test_one_file_with_all_ranks_mixed(report):
    logs = write_job(LOGS, 4, with_race_in(2))
    lines = sorted((index, rank, line) for rank, log in enumerate(logs) for index, line in enumerate(log.lines))
    Path("slurm-1.out").write_text("".join(f"{rank}: {line}\n" for _, rank, line in lines))
    found = report("slurm-1.out")
    assert summary(found) == [("stream-race", [2])]
    assert found["suspect"]["process"] == 2


def faulting_apart(log, rank):
    """With its HIP log in a file, a process still prints a fault to its own output."""
    train(log)
    log.launch("step(float*)", *log.buffers)
    if rank == 0:
        race(log)


@pytest.mark.parametrize(
    ("log_name", "output_name", "output"),
    [
        ("rank{rank}.err", "rank1.out", FAULT),
        ("attempt_0/{rank}/stderr.log", "attempt_0/1/stdout.log", FAULT),
        ("job-{pid}.err", "job-1001.out", FAULT),
        ("rank{rank}.log", "launcher.txt", f"1: {FAULT}"),  # only its content shows whose it is
    ],
)
def test_ranks_checked_apart_give_the_report_of_one_run(report, log_name, output_name, output):
    write_job(LOGS, 3, faulting_apart, log_name)
    (LOGS / output_name).write_text(f"{output}\n")
    (LOGS / "submit.sh").write_text("srun ./app\n")
    whole, apart = report(), report(LOGS, "--jobs", "1")
    assert sorted(summary(whole)) == [("memory-fault", [1]), ("stream-race", [0])]
    assert apart | {"checks": None} == whole | {"checks": None}


def test_files_are_grouped_by_process_before_they_are_read():
    write_job(LOGS, 2, name="rank{rank}.err")
    for rank in range(2):
        (LOGS / f"rank{rank}.out").write_text("loss 0.3\n")
    assert guessed_groups(sorted(map(str, LOGS.iterdir()))) == [
        ("logs/rank0.err", "logs/rank0.out"),
        ("logs/rank1.err", "logs/rank1.out"),
    ]


def test_captures_are_ranks_too(hipscope, report):
    for log in write_job(LOGS, 3, with_race_in(1)):
        hipscope("import", log.path, "-o", f"captures/{log.path.stem}")
    assert report("captures", "--jobs", "1")["findings"] == report()["findings"]


def test_an_unreadable_rank_is_reported_and_the_rest_go_on(hipscope, report):
    logs = write_job(LOGS, 4, with_race_in(0))
    hipscope("import", logs[2].path, "-o", LOGS / "rank2")
    (LOGS / "rank2/hipscope.json").write_text("{")
    logs[2].path.unlink()
    logs[3].path.write_bytes(b"")
    found = report()
    assert summary(found) == [("stream-race", [0])]
    assert found["problems"][0].startswith("logs/rank2 could not be checked. The capture logs/rank2 is damaged")
    assert found["problems"][1].startswith("logs/rank3.log holds no HIP log")
    assert "ran" not in {check["status"] for check in found["checks"]}


def test_a_job_without_any_log_could_not_be_checked(hipscope):
    write_job(LOGS, 2, lambda log, _rank: log.lines.clear())
    result = hipscope("check", LOGS, "--jobs", "1")
    assert result.status == 2
    assert "Found no HIP log" in result.err


def test_only_a_large_job_gets_a_pool(report, monkeypatch):
    write_job(LOGS, 4, with_race_in(1))
    pools, in_pool = [], pool.in_pool
    monkeypatch.setattr(checking, "_default_workers", lambda: 2)
    monkeypatch.setattr(pool, "in_pool", lambda *arguments: pools.append(arguments) or in_pool(*arguments))
    small = report()
    assert not pools
    monkeypatch.setattr(checking, "SMALL_BYTES", 0)
    assert report()["findings"] == small["findings"] != []
    assert len(pools) == 1


class Lethal(str):
    """A path that kills the worker which receives it, as the kernel does to one that runs out of memory."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_rank_that_kills_its_worker_does_not_stop_the_others():
    write_job(LOGS, 3)
    groups = [(Lethal("logs/rank0.log"),), ("logs/rank1.log",), ("logs/rank2.log",)]
    results = {result.group[0]: result for result in pool.in_pool(groups, Settings(), 2)}
    assert "died" in results.pop("logs/rank0.log").failure
    assert [bool(result.examination) for result in results.values()] == [True, True]
