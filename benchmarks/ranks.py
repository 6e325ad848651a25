"""A job of many ranks, beside one of its ranks."""

import tempfile
from pathlib import Path

from benchmarks.measuring import HIPSCOPE, in_turns
from tests.support.collectives import entry, write_dumps, write_logs
from tests.support.jobs import write_job

RANKS = COLLECTIVES = 1000
ROUNDS = 3


def _train(communicator) -> None:
    for step in range(COLLECTIVES // 2):
        communicator.call("AllGather", 4096 + step).call("ReduceScatter", 4096 + step)
    communicator.destroy()


JOBS = {
    "RCCL logs": lambda folder: write_logs(folder, RANKS, _train),
    "flight-recorder dumps": lambda folder: write_dumps(folder, [[entry(n + 1) for n in range(COLLECTIVES)]] * RANKS),
    "short HIP logs": lambda folder: [log.path for log in write_job(folder, RANKS)],
}


def run() -> None:
    print(f"{f'{RANKS:,} ranks':<24}{'s':>7}{'CPU s':>8}{'peak MB':>9}{'× one rank':>12}   median of {ROUNDS}")
    for name, write in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            commands = {"one": [HIPSCOPE, "check", write(Path(folder))[0]], "all": [HIPSCOPE, "check", folder]}
            one, job = in_turns(commands, ROUNDS).values()
        print(
            f"{name:<24}{job.seconds:>7.1f}{job.cpu_seconds:>8.1f}{job.peak_mb:>9.0f}{job.seconds / one.seconds:>12.1f}"
        )
