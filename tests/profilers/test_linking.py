"""A log and a profiler file of one run give one set of calls and kernels. Those of two runs do not."""

import random
from dataclasses import replace

import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import table
from tests.support import profiles
from tests.support.hiplog import HipLog
from tests.support.profiles import PID, Launch, kineto_event, rows

COUNT = 24
MANGLED, READABLE = ("_Z4fillPf", "_Z5scalePf"), ("fill(float*)", "scale(float*)")


class TimedLog(HipLog):
    """A loop of launches at uneven times, with what a profiler would have seen of it in `launches`."""

    def __init__(self, path, seed=1, **options):
        self.now_us = 3_798_735_000
        super().__init__(path, **options)
        pauses = random.Random(seed)
        buffer, launches, self.first_lines = self.malloc(), [], []
        for index in range(COUNT):
            self.now_us += pauses.randrange(50, 400)
            self.first_lines.append(len(self.lines))
            called_ns = self.now_us * 1000 + 400
            self.launch(MANGLED[index % 2], buffer + index)
            start_ns = called_ns + 20_000
            launches.append(
                Launch(READABLE[index % 2], (4, 1, 1), called_ns, start_ns, start_ns + 1_000 + index, stream=0)
            )
        self.now_us += 100
        self.sync()
        self.launches = profiles.numbered(launches)

    def say(self, message, **options):
        super().say(message, **options)
        self.now_us += 1
        self.lines[-1] = self.lines[-1].replace(f"{3798735000 + len(self.lines) - 1:010d}", str(self.now_us), 1)


def traced(folder, launches, with_calls):
    profiles.kernel_csv(folder / "set" / f"{PID}_kernel_trace.csv", launches)
    if with_calls:
        profiles.api_csv(folder / "set" / f"{PID}_hip_api_trace.csv", profiles.calls_of(launches))
    return folder / "set"


def joined(run):
    """For each kernel with both: which launch its argument says it is, and which its duration does."""
    both = table(run, "dispatches").join(table(run, "kernel_args"), on="launch").drop_nulls("start_ns").collect()
    return sorted(
        (value & 0xFF, end - start - 1_000) for value, start, end in both["value", "start_ns", "end_ns"].rows()
    )


def count(run, name):
    return len(table(run, name).collect())


@pytest.mark.parametrize("with_calls", [True, False])
@pytest.mark.parametrize(
    ("logged", "profiled"),
    [((0, COUNT), (0, COUNT)), ((0, COUNT), (6, 16)), ((8, COUNT), (0, COUNT)), ((0, 14), (4, COUNT))],
)
def test_times_come_from_the_profiler_and_arguments_from_the_log(logged, profiled, with_calls, tmp_path):
    log = TimedLog(tmp_path / "run.log")
    marks = [0, *log.first_lines[1:], len(log.lines)]
    log.lines = log.lines[marks[logged[0]] : marks[logged[1]]]
    run = open_run([log.save(), traced(tmp_path, log.launches[slice(*profiled)], with_calls)])

    both = set(range(*logged)) & set(range(*profiled))
    assert joined(run) == [(index, index) for index in sorted(both)]
    assert (count(run, "processes"), count(run, "dispatches"), count(run, "streams")) == (1, COUNT, 1)
    assert len(table(run, "calls").filter(name="hipLaunchKernel").collect()) == (
        COUNT if with_calls else len(range(*logged))
    )
    assert not check(run).findings


def kineto(folder, launches):
    events = [
        kineto_event("cuda_runtime", *call[:1], *call[2:], correlation=call[1]) for call in profiles.calls_of(launches)
    ]
    events += (kineto_event("kernel", k.kernel, k.start_ns, k.end_ns, correlation=k.correlation) for k in launches)
    return profiles.kineto_file(folder / "trace.json", events, baseTimeNanoseconds=1_759_300_074_000_000_000)


def test_a_trace_on_another_clock_is_moved_to_the_logs(tmp_path):
    log = TimedLog(tmp_path / "run.log")
    run = open_run([log.save(), kineto(tmp_path, log.launches[5:20])])
    assert joined(run) == [(index, index) for index in range(5, 20)]
    assert abs(table(run, "dispatches").collect()["start_ns"][5] - log.launches[5].start_ns) < 2_000


def test_another_run_with_the_same_pid_stays_apart(tmp_path):
    log, other = TimedLog(tmp_path / "run.log"), TimedLog(tmp_path / "other.log", seed=2)
    later = [replace(k, start_ns=k.start_ns + 10**10, end_ns=k.end_ns + 10**10) for k in other.launches]
    for path in (
        kineto(tmp_path, other.launches),
        traced(tmp_path / "a", other.launches, True),
        traced(tmp_path, later, False),
    ):
        run = open_run([log.save(), path])
        assert (count(run, "processes"), count(run, "dispatches"), joined(run)) == (2, 2 * COUNT, [])


def test_of_logs_without_pids_the_one_whose_calls_fit_is_joined(tmp_path):
    logs = [TimedLog(tmp_path / f"{seed}.log", seed, release="6.4 level 3") for seed in (1, 2)]
    run = open_run([*(log.save() for log in logs), traced(tmp_path, logs[1].launches, True)])
    assert table(run, "dispatches").drop_nulls("start_ns").collect()["process"].to_list() == [1] * COUNT


def test_a_copy_without_a_traced_call_is_not_counted_twice(tmp_path):
    log = TimedLog(tmp_path / "run.log")
    called_ns = (log.now_us + 1) * 1000
    log.copy(profiles.BUFFER, profiles.HOST)
    folder = traced(tmp_path, log.launches, False)
    profiles.copy_csv(folder / f"{PID}_memory_copy_trace.csv", [(99, called_ns + 100, called_ns + 900)])
    assert rows("copies", log.save(), folder)["size_bytes", "start_ns"].rows() == [(4096, called_ns + 100)]


def test_one_run_saved_in_three_formats_counts_once(tmp_path):
    for write in (profiles.rocprofv3_csv, profiles.rocprofv3_json, profiles.rocpd):
        write(tmp_path)
    run = open_run([tmp_path])
    names = "processes", "calls", "dispatches", "copies", "markers", "allocations", "streams"
    assert [count(run, name) for name in names] == [1, 4, 2, 1, 1, 1, 2]
    assert set(table(run, "calls").collect()["status"]) == {"hipSuccess"}
