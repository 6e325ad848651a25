"""Buffers that nest, join and reuse addresses."""

import random

import polars as pl
import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.tables.events import MEMORY_EVENTS
from tests.support.hiplog import STACK, Value
from tests.support.racing import PRODUCE, verdicts

MIB = 1 << 20


class Pool:
    """An allocator above HIP, whose events stand among the lines of a log."""

    def __init__(self, log):
        self.log, self.events = log, []

    def note(self, action, address, size_bytes=None):
        self.log.print(f"pool {action}")
        line = len(self.log.lines)
        self.events.append({"id": line, "line": line, "action": action, "address": address, "size_bytes": size_bytes})

    def run(self):
        run = self.log.run()
        run.parts[0].add(
            MEMORY_EVENTS, pl.DataFrame(self.events).with_columns(process=0, source=0, allocator=pl.lit("pool"))
        )
        return run


def test_a_block_has_its_own_lifetime_inside_its_segment(log):
    pool, segment = Pool(log), log.malloc(2 * MIB)
    pool.note("allocate", segment, 4096)
    pool.note("allocate", segment + 4096, 4096)
    log.launch(PRODUCE, segment + 4096, Value(1024))
    pool.note("free", segment)
    log.free(segment)
    run = pool.run()
    whole, first, second = allocations(run).to_dicts()
    assert [(one["parent"], one["segment"], one["device"]) for one in (first, second)] == [(1, 1, 0)] * 2
    assert first["destroyed"] < second["destroyed"] == whole["destroyed"]
    assert check(run).findings == ()


def test_a_kernel_that_is_given_a_freed_block(log):
    pool, segment = Pool(log), log.malloc(2 * MIB)
    pool.note("allocate", segment + 4096, 4096)
    pool.note("free", segment + 4096)
    log.launch(PRODUCE, segment + 4096, Value(1024))
    assert [finding.title for finding in check(pool.run()).findings] == ["produce was given buf 2 after it was freed"]


def test_blocks_that_share_bytes_in_turn_can_race(log):
    pool, segment = Pool(log), log.malloc(2 * MIB)
    for stream in (log.stream(), log.stream()):
        pool.note("allocate", segment, 4096)
        log.copy(segment, log.pinned(), stream=stream)
        pool.note("free", segment)
    assert [finding.rule for finding in check(pool.run()).failures] == ["stream-race"]


def mapped(log, *addresses):
    for address in addresses:
        log.call("hipMemMap", f"{address:#x}", 2 * MIB, 0, f"{log.new_handle():#x}", 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_adjacent_mappings_are_one_range(log, order):
    start = 0x7F2000000000
    mapped(log, *(start + 2 * MIB * index for index in order), start + 8 * MIB)
    rows = allocations(log.run()).sort("address")
    assert (rows["limit"] - start).to_list() == [6 * MIB] * 3 + [10 * MIB]
    assert rows["segment"].rle_id().to_list() == [0, 0, 0, 1]


def test_a_copy_across_two_mappings_races_in_the_second(log):
    start = 0x7F2000000000
    mapped(log, start, start + 2 * MIB)
    log.copy(start + MIB, log.pinned(2 * MIB), 2 * MIB, log.stream())
    log.copy(log.pinned(), start + 2 * MIB, 4096, log.stream())
    assert verdicts(log) == [("error", "stream-race", "likely")]


def test_a_buffer_knows_its_device(log):
    log.malloc()
    log.call("hipSetDevice", 1)
    log.malloc()
    log.pinned()
    assert allocations(log.run())["device"].to_list() == [0, 1, None]


@pytest.mark.parametrize("seed", range(5))
def test_a_pointer_means_the_latest_buffer_that_held_it(log, seed):
    chance, base = random.Random(seed), 0x7F0000000000
    for _ in range(60):
        log.call("hipMalloc", STACK, chance.randint(1, 40), result=f"{base + chance.randrange(100):#x}")
    run = log.run()
    asked = [(chance.choice([None, *range(base - 5, base + 150)]), chance.randrange(130)) for _ in range(400)]
    buffers = allocations(run).select("buffer", "since", "address", "limit").rows()
    expected = [
        max(
            (number for number, since, start, end in buffers if since <= at and start <= (address or 0) < end),
            default=None,
        )
        for address, at in asked
    ]
    pointers = pl.DataFrame(asked, {"address": pl.Int64, "id": pl.Int64}, orient="row").with_columns(
        process=pl.lit(0, pl.Int64)
    )
    assert resolve(run, pointers)["buffer"].to_list() == expected
