"""How `check` grows with a log that is hard in one way. The logs are written by the tests' log builder."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import HIPSCOPE, in_turns, megabytes
from tests.support.hiplog import HipLog, Value

STEPS = 100_000
ROUNDS = 3
KERNEL = "layer(float*, float const*, int)"
Step = Callable[[int], None]


def plain_steps(log: HipLog) -> Step:
    """The calls of `many_streams`, all on one stream."""
    stream, event, own, given = log.stream(), log.event(), log.malloc(), log.malloc()
    log.memset(given, stream=stream)

    def step(_number: int) -> None:
        log.wait(stream, event)
        log.launch(KERNEL, own, given, Value(1024), stream=stream)
        log.record(event, stream)

    return step


def many_streams(log: HipLog) -> Step:
    """Each of 500 streams waits for the one before and reads its output. The host never waits."""
    lanes = [(log.stream(), log.event(), log.malloc()) for _ in range(500)]
    buffers = log.buffers

    def step(number: int) -> None:
        (_, done, given), (stream, event, own) = lanes[(number - 1) % 500], lanes[number % 500]
        log.buffers = {address: buffers[address] for address in (given, own)}  # spares the builder a search
        log.wait(stream, done)
        log.launch(KERNEL, own, given, Value(1024), stream=stream)
        log.record(event, stream)

    return step


def many_allocations(log: HipLog) -> Step:
    streams, table = (log.stream(), log.stream()), log.malloc()

    def step(number: int) -> None:
        buffer = log.malloc(4096 << number % 9)
        log.memset(buffer, stream=streams[number % 2])
        log.launch(KERNEL, buffer, table, Value(1024), stream=streams[number % 2])
        log.free(buffer)

    return step


def slices_of_reused_addresses(log: HipLog) -> Step:
    """Each buffer has the address of the one before, and 16 launches each take a new slice of it."""
    streams, table, address = (log.stream(), log.stream()), log.malloc(), log.new_buffer(1 << 30)

    def step(number: int) -> None:
        if number % 16 == 0:
            log.malloc((1 << 30) - 16 * number, address=address)
        log.launch(KERNEL, address + 4096 * number, table, Value(1024), stream=streams[number % 2])
        if number % 16 == 15:
            log.free(address)

    return step


def race_in_every_step(log: HipLog) -> Step:
    upload, compute, host, data, out = log.stream(), log.stream(), log.pinned(), log.malloc(), log.malloc()

    def step(_number: int) -> None:
        log.copy(data, host, stream=upload)
        log.launch(KERNEL, out, data, Value(1024), stream=compute)
        log.sync()

    return step


def run() -> None:
    print(f"{STEPS // 10:,} steps against {STEPS:,}, median of {ROUNDS}\n")
    print(f"{'':<28}{'MB':>6}{'seconds':>9}{'10 × MB':>9}{'seconds':>9}{'ratio':>7}{'peak MB':>9}")
    for program in (many_streams, many_allocations, slices_of_reused_addresses, race_in_every_step):
        with tempfile.TemporaryDirectory() as folder:
            logs = {
                size: written(Path(folder, size), program, steps).path
                for size, steps in (("small", STEPS // 10), ("large", STEPS))
            }
            small, large = in_turns({size: [HIPSCOPE, "check", log] for size, log in logs.items()}, ROUNDS).values()
            sizes = [megabytes(log) for log in logs.values()]
        figures = f"{sizes[0]:>6.0f}{small.seconds:>9.2f}{sizes[1]:>9.0f}{large.seconds:>9.2f}"
        print(f"{program.__name__:<28}{figures}{large.seconds / small.seconds:>7.1f}{large.peak_mb:>9.0f}", flush=True)


def written(path: Path, program: Callable[[HipLog], Step], steps: int) -> HipLog:
    log = HipLog(path)
    step = program(log)
    with path.open("w") as file:
        for number in range(steps):
            step(number)
            file.write(log.text)
            log.lines.clear()
    return log
