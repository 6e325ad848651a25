"""Maps of bytes, where bytes come from, and what a row says of an event."""

import random

import pytest

from hipscope.tracer.browse.byte_maps import ByteMap, Mark
from hipscope.tracer.browse.gists import Gists
from hipscope.tracer.browse.lineage import leads
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.rocm.code.spans import Spans
from tests.support.explorer import exploring
from tests.support.hiplog import Value

BASE = 0x7F0000000000


def spans_of(ranges):
    return Spans.union(Spans.between(BASE + start, BASE + end) for start, end in ranges)


@pytest.mark.parametrize("seed", range(30))
def test_a_cell_is_marked_exactly_if_one_of_its_bytes_is(seed):
    choose = random.Random(seed)
    size, stride = choose.randint(40, 900), choose.choice([None, choose.randint(4, 20)])
    starts = [choose.randrange(size) for _ in range(choose.randint(1, 6))]
    ranges = [(start, min(start + choose.randint(1, 60), size)) for start in starts]
    drawn = ByteMap.of(range(BASE, BASE + size), [{Mark.READ: spans_of(ranges)}], stride)
    area, cells = drawn.area, drawn.overlaid(drawn.area.rows, drawn.area.row_bytes)
    marked = {
        area.start - BASE + at for at, marks in enumerate(cell for row in cells.values() for cell in row) if marks
    }
    assert marked == {byte for start, end in ranges for byte in range(start, end)}


def test_one_byte_of_a_terabyte_shows_and_a_stride_makes_a_matrix():
    tile = spans_of((row * 4096 + 1024, row * 4096 + 2048) for row in range(8))
    drawn = ByteMap.of(range(BASE, BASE + 8 * 4096), [{Mark.WRITTEN: tile}], None)
    assert drawn.overlaid(2, 4) == {0: [0, Mark.WRITTEN, 0, 0], 4: [0, Mark.WRITTEN, 0, 0]}
    tracks = [{Mark.READ: spans_of([(0, 1 << 40)])}, {Mark.WRONG: spans_of([(3 << 38, (3 << 38) + 1)])}]
    assert ByteMap.of(range(BASE, BASE + (1 << 40)), tracks, None).track(1, 4) == [0, 0, 0, Mark.WRONG]


@pytest.mark.parametrize("rows", [256, 100_000])
def test_a_thin_block_keeps_a_row_of_its_own(rows):
    edge, size = rows // 16 * 64 + 64, rows * 64
    tracks = [{Mark.WRITTEN: spans_of([(0, edge)])}, {Mark.WRONG: spans_of([(edge, size)])}]
    first, *rest = ByteMap.of(range(BASE, BASE + size), tracks, 64).overlaid(4, 1).values()
    assert first == [Mark.WRITTEN] and len(rest) == 3 and all(cell & Mark.WRONG for (cell,) in rest)


def events_of(run, name):
    events = event_list(run)
    return [event for event in map(events.get, events.ids) if event.name.startswith(name)]


def test_the_last_writer_and_next_reader_are_those_of_the_same_bytes(log):
    data, out = log.malloc(4096), log.malloc(4096)
    log.memset(data, size=2048)
    log.memset(data + 2048, size=2048)
    log.copy(out, data + 2048, size=2048)
    log.copy(out, data, size=2048)
    run = log.run()
    (low, high), (of_high, of_low) = events_of(run, "hipMemset"), events_of(run, "hipMemcpy")

    def reached(event, **way):
        return [(lead.event, lead.is_sure) for lead in leads(run, event, **way)]

    assert reached(of_low, forward=False) == [(low.id, True)] and reached(high, forward=True) == [(of_high.id, True)]
    assert reached(low, forward=True) == [(of_low.id, True)] and reached(of_low, forward=True) == [(None, True)]


async def test_keys_go_to_the_writer_and_the_reader_and_admit_a_guess(log):
    data = log.malloc(4096)
    log.memset(data, size=4096)
    log.launch("scale(float*, int)", data, Value(2))
    log.copy(log.malloc(4096), data, size=4096)
    async with exploring(log.save()) as explorer:
        assert "nothing reads those bytes later" in await explorer.press("2", "end", ")")
        assert "Maybe the last writer of buf 1" in await explorer.press("(") and "scale" in explorer.cursor
        await explorer.press("(")
        assert "hipMemset" in explorer.cursor
        await explorer.press("[")
        assert "scale" in explorer.cursor


def test_a_row_names_buffers_streams_and_products_and_no_local(story_run):
    gists = Gists(story_run)

    def said(name):
        return [gists.of(event) for event in events_of(story_run, name)]

    assert said("hipMalloc") == ["→ buf 1", "→ buf 2", "→ buf 3", ""]
    assert said("reduce") == ["buf 2, buf 3 → buf 1"]
    assert said("hipStreamWaitEvent") == [f"for stream 1 up to line {events_of(story_run, 'hipEventRecord')[0].line}"]
    assert not [text for text in said("hip") if "0x7ffc" in text]
