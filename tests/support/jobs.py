"""Writes the logs of a job whose ranks all do the same, but for what a test changes."""

from tests.support.hiplog import HipLog

STEPS = 4


def train(log, steps=STEPS):
    buffer = log.malloc()
    for _ in range(steps):
        log.launch("step(float*)", buffer)
        log.sync()


def race(log):
    one, other, buffer = log.stream(), log.stream(), log.malloc()
    log.memset(buffer, stream=one)
    log.launch("step(float*)", buffer, stream=other)
    log.sync()


def write_job(folder, ranks, program=lambda log, _rank: train(log), name="rank{rank}.log"):
    logs = [HipLog(folder / name.format(rank=rank, pid=1000 + rank), pid=1000 + rank) for rank in range(ranks)]
    for rank, log in enumerate(logs):
        program(log, rank)
        log.path.parent.mkdir(parents=True, exist_ok=True)
        log.save()
    return logs


def with_race_in(*faulty):
    def program(log, rank):
        train(log)
        if rank in faulty:
            race(log)

    return program
