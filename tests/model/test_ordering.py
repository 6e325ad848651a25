"""The engine against a brute-force oracle that shares no code with it."""

import itertools
import random

import polars as pl
import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.clocks import Point, finished_at, ordering
from hipscope.tracer.model.order.explain import why_ordered
from tests.support.hiplog import NULL, HipLog

PER_THREAD = 2


class Oracle:
    """Keeps for every step the full set of steps before it, straight from HIP's programming model."""

    def __init__(self):
        self.before = []
        self.steps_of = {}
        self.kinds = {}
        self.host = set()
        self.records = {}

    def all_of(self, streams):
        steps = {step for stream in streams for step in self.steps_of.get(stream, ())}
        return steps.union(*(self.before[step] for step in steps))

    def on_device(self, device, *kinds):
        return [stream for stream, (kind, where) in self.kinds.items() if where == device and kind in kinds]

    def enqueue(self, stream, also=()):
        kind, device = self.kinds[stream]
        implicit = {"null": self.on_device(device, "blocking"), "blocking": self.on_device(device, "null")}
        self.before.append(self.all_of([stream, *implicit.get(kind, [])]) | self.host | set(also))
        self.steps_of.setdefault(stream, []).append(len(self.before) - 1)
        return len(self.before) - 1

    def sync(self, stream):
        kind, device = self.kinds[stream]
        self.host |= self.all_of([stream, *(self.on_device(device, "blocking") if kind == "null" else [])])


def random_program(log, rng):
    """Writes a program to `log`, and returns the oracle with its step for each kernel."""
    oracle, kernels = Oracle(), []
    threads = {log.thread + index: 0 for index in range(rng.randint(1, 3))}
    handles, events = [], [log.event() for _ in range(3)]
    for _ in range(70):
        log.thread = rng.choice(list(threads))
        device = threads[log.thread]
        handle = rng.choice([NULL, PER_THREAD, *handles * 3])
        stream = {NULL: ("null", device), PER_THREAD: (log.thread, device)}.get(handle, handle)
        oracle.kinds.setdefault(stream, ("null" if handle == NULL else "blocking", device))
        event, roll = rng.choice(events), rng.random()
        if roll < 0.1 and len(handles) < 6:
            blocking = rng.random() < 0.4
            handles.append(log.stream(blocking))
            oracle.kinds[handles[-1]] = "blocking" if blocking else "non-blocking", device
        elif roll < 0.5:
            log.launch("work", stream=handle)
            kernels.append(oracle.enqueue(stream))
        elif roll < 0.67:
            log.record(event, handle)
            step = oracle.enqueue(stream)
            oracle.records[event] = oracle.before[step] | {step}
        elif roll < 0.85:
            log.wait(handle, event)
            oracle.enqueue(stream, oracle.records.get(event, ()))
        elif roll < 0.89:
            log.sync(handle)
            oracle.sync(stream)
        elif roll < 0.94:
            status = rng.choice(["hipSuccess", "hipErrorNotReady"])
            log.call("hipEventQuery", log.handle("event", event), status=status)
            oracle.host |= oracle.records.get(event, set()) if status == "hipSuccess" else set()
        elif roll < 0.95:
            log.sync()
            oracle.host |= oracle.all_of(oracle.on_device(device, "null", "blocking", "non-blocking"))
        else:
            threads[log.thread] = rng.randrange(2)
            log.call("hipSetDevice", threads[log.thread])
    return oracle, kernels


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_brute_force_on_random_programs(tmp_path, seed):
    rng = random.Random(seed)
    logs = [HipLog(tmp_path / "job.log", pid=1000 + number) for number in range(50)]
    programs = [random_program(log, rng) for log in logs]
    (tmp_path / "job.log").write_text("".join(log.text for log in logs))
    run = open_run([tmp_path / "job.log"])
    launched = dispatches(run).with_columns(finished_at(run, dispatches(run)))
    verdicts = set()
    for process, (oracle, steps) in enumerate(programs):
        own = launched.filter(process=process)
        points = list(map(Point._make, own.select("stream", "tick").rows()))
        pairs = list(itertools.combinations(range(len(steps)), 2))
        expected = [steps[first] in oracle.before[steps[second]] for first, second in pairs]
        asked = pl.DataFrame([(*points[first], *points[second]) for first, second in pairs], orient="row")
        engine = ordering(run, process)
        assert engine.ordered(asked).to_list() == expected
        for (first, second), is_ordered in rng.sample(list(zip(pairs, expected, strict=True)), 15):
            assert (engine.path(points[first], points[second]) is not None) == is_ordered
        assert own["finished_at"].is_not_null().to_list() == [step in oracle.host for step in steps]
        verdicts |= set(expected)
    assert verdicts == {True, False}


def test_names_the_waits_that_order_two_kernels(log):
    first, middle, last = (log.stream() for _ in range(3))
    log.launch("early", stream=first)
    log.order(first, middle)
    log.sync(middle)
    log.launch("late", stream=last)
    run = log.run()
    order = why_ordered(run, *reversed(dispatches(run)["id"]))
    assert order.ordered
    assert order.sentences == (
        "hipStreamWaitEvent (line 16) makes stream 2 wait for stream 1.",
        "hipStreamSynchronize (line 18) makes the host wait for stream 2.",
    )


def test_names_the_missing_call_and_the_wait_that_came_too_early(log):
    first, second = log.stream(), log.stream()
    log.order(first, second)
    log.launch("early", stream=first)
    log.launch("late", stream=second)
    run = log.run()
    order = why_ordered(run, *dispatches(run)["id"])
    assert order.ordered is False
    assert order.missing == ("hipEventRecord(event, stream 1)", "hipStreamWaitEvent(stream 2, event)")
    assert "hipStreamWaitEvent (line 11)" in order.sentences[1]
