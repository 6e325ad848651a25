"""What the explorer asks of a run, without a screen."""

import json

import polars as pl
import pytest

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse import filters
from hipscope.tracer.browse.calls import arguments
from hipscope.tracer.browse.events import FilteredEvents
from hipscope.tracer.browse.lanes import LaneRole, Lanes
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.browse.replay import Replay
from hipscope.tracer.browse.search import find_line
from hipscope.tracer.browse.totals import kernel_totals
from hipscope.tracer.loading import open_run
from hipscope.tracer.rocm.kernel_labels import kernel_labels
from hipscope.tracer.storage.lines import LineStore
from tests.support.hiplog import Value


def matching(run, text):
    events = event_list(run)
    subset = FilteredEvents(events, filters.expression(run, filters.parse(text)))
    return [events.label(event)[:12] for event in subset.between(0, len(subset))]


def everything(run):
    return FilteredEvents(event_list(run), pl.lit(True))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("stream:1 kernel:Cijk* grid.y=1", ["Cijk_Ailk_Bl"]),
        ("kind:kernel stream:2", ["reduce", "fill"]),
        ("kind:kernel -stream:1 grid.y!=1", ["fill"]),
        ("kernel:* grid.x>=16", ["Cijk_Ailk_Bl", "fill"]),
        ("kernel=fill", ["fill", "fill"]),
        ("kernel=fil", []),
        ("kernel:'float const*'", []),
        ("kernel:'*float const*'", ["reduce"]),
        ("REDUCE", ["reduce"]),
        ("is:failed", ["hipMalloc"]),
        ("status:outofmemory size>1GiB", ["hipMalloc"]),
        ("graph:1,2", ["stamp", "stamp"]),
        ("handle:1", ["hipMalloc", "reduce"]),
        ("buffer:3", ["hipMalloc", "reduce", "stamp", "stamp"]),
        ("pointer:0x7f1002800040", ["reduce"]),
        ("pointer:0xffffffffffffffff", []),
        ("at::native", []),
    ],
)
def test_filters(story_run, text, names):
    assert matching(story_run, text) == names


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("kernal:x", "Did you mean kernel"),
        ("stream:two", "not a number"),
        ("stream:", "needs a value"),
        ("kernel>2", "cannot be compared"),
        ("kind:gpu", "takes call, kernel"),
        ("gemm:1x2", "M, N and K"),
        ("name:'open", "quotation mark"),
        pytest.param("handle:" + "1," * 3000 + "1", "up to 100 values", id="endless"),
    ],
)
def test_a_bad_filter_says_what_to_write(text, advice):
    with pytest.raises(HipscopeError, match=advice):
        filters.parse(text)


def test_a_filter_with_bytes_that_are_no_text_matches_nothing(log):
    log.launch("scale")
    assert len(matching(log.run(), "kernel:\udcff")) == 0


def test_any_name_can_be_filtered_for_exactly(log):
    name = "odd 'name' \"*\\"
    log.launch(name)
    log.launch("odd")
    assert len(matching(log.run(), filters.exact_term("kernel", name))) == 1


def test_long_names_keep_what_tells_them_apart():
    padding = "at::detail::Array<char*, 3>, " * 90
    add, mul = (
        f"void at::native::vectorized_elementwise_kernel<{padding}{op}<float>, {padding}int>(int)" for op in "AM"
    )
    tensile = [f"Cijk_Ailk_Bljk_SB_MT64x64x8_SN_1LDSB0_GSU{split}_WG16" for split in (1, 4)]
    assert list(kernel_labels([add, mul, *tensile, "k<1, 2>()", "k<2, 1>()", "plain(int)"]).values()) == [
        "Cijk_Ailk_Bljk_SB_MT64x64x8<GSU1>",
        "Cijk_Ailk_Bljk_SB_MT64x64x8<GSU4>",
        "k<1>",
        "k<2>",
        "plain",
        "vectorized_elementwise_kernel<A>",
        "vectorized_elementwise_kernel<M>",
    ]


def test_a_generic_kernel_keeps_its_operation_however_it_is_spelled():
    names = [f"void k_bin_bcast<{op}, float>(float*)" for op in ("&(op_add(float, float))", "&op_add(float, float)")]
    names += ["void k_bin_bcast<&ggml::op_mul(float, float), float>(float*)", "void k<int&, F<MulFunctor<int>>>(int)"]
    labels = kernel_labels(names)
    assert [labels[name] for name in names] == [*["k_bin_bcast<op_add>"] * 2, "k_bin_bcast<op_mul>", "k<MulFunctor>"]


def test_arguments_are_decoded_by_their_declared_types(log):
    data = log.malloc()
    log.free(data)
    log.launch("k(float*, int, float, void*)", data + 8, Value(2**32 - 1), Value(0x3FC00000), 0)
    run = log.run()
    pointer, *rest = arguments(run, event_list(run).get(event_list(run).ids[-1]))
    assert (str(pointer.pointee), pointer.pointee.freed) == ("buf 1+0x8", True)
    assert [argument.value for argument in rest] == ["-1", "1.5", "null"]


def test_replay_shows_work_until_the_host_has_waited(story_run):
    replay, events = Replay(story_run, 0), everything(story_run)
    states = {}
    for event in events.between(0, len(events)):
        states.setdefault(event.name.partition("(")[0], replay.state(event))
    assert [lane.in_flight for lane in states["reduce"].streams] == [1, 1]
    assert [lane.in_flight for lane in states["hipDeviceSynchronize"].streams] == [0, 0]
    assert [state.handles[0].stream for state in (states["fill"], states["reduce"])] == [None, 2]
    assert list(states["reduce"].buffers["buffer"]) == [3, 2, 1]
    assert list(states["hipFree"].buffers["buffer"]) == [3, 1]


def test_waits_link_the_lanes(story_run):
    lanes = Lanes(story_run, everything(story_run), timed=False)
    assert [(lane.role, lane.key) for lane in lanes.lanes[-2:]] == [(LaneRole.STREAM, 1), (LaneRole.STREAM, 2)]
    names = [lane.key if lane.role is LaneRole.STREAM else "host" for lane in lanes.lanes]
    links = [(names[link.from_lane], names[link.to_lane]) for link in lanes.links(lanes.start, lanes.end)]
    assert links == [(1, "host"), (2, "host"), (1, 2), (2, "host"), (1, "host")]


def test_a_profile_is_placed_by_gpu_time(tmp_path):
    def span(category, name, start_us, length_us, **args):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 1,
            "tid": 1,
            "ts": start_us,
            "dur": length_us,
            "args": args,
        }

    trace = [span("user_annotation", "step", 1000, 100), span("user_annotation", "layer", 1010, 10)]
    for number, (start_us, length_us) in enumerate([(1050, 10), (1070, 30)], 1):
        trace.append(span("cuda_runtime", "hipLaunchKernel", 1010 + number * 2, 1, correlation=number))
        trace.append(span("kernel", "k", start_us, length_us, correlation=number, stream=7, device=0))
    (tmp_path / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": trace}))
    run = open_run([tmp_path / "trace.json"])
    outer, inner, _, gpu = Lanes(run, everything(run), timed=True).lanes
    assert (outer.depth, inner.depth) == (0, 1)
    assert (list(gpu.starts), list(gpu.ends)) == ([50_000, 70_000], [60_000, 100_000])
    assert [Replay(run, 0).state(event_list(run).get(event)).streams[-1].in_flight for event in gpu.ids] == [1, 2]
    totals = kernel_totals(everything(run)).table.row(0, named=True)
    assert (totals["total_ns"], totals["bins"][0], totals["bins"][-1]) == (40_000, 1, 1)


def test_search_crosses_frames_and_goes_round():
    store = LineStore()
    for block in (b"Needle\nhay\n", b"hay\n", b"hay\nneedle"):
        store.append(block)
    assert [find_line(store, "needle", line) for line in (1, 3, 5)] == [5, 5, 1]
    assert [find_line(store, "needle", line, backwards=True) for line in (1, 5)] == [5, 1]
    assert find_line(store, "thread", 1) is None


def test_a_profiles_annotations_are_its_operators(tmp_path):
    def span(category, name, start_us, length_us, thread=1, **args):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 1,
            "tid": thread,
            "ts": start_us,
            "dur": length_us,
            "args": args,
        }

    trace = [span("user_annotation", "forward", 1000, 50), span("user_annotation", "forward.inner", 1001, 2)]
    for number, (name, start_us, thread) in enumerate(
        [("inside", 1010, 1), ("beside", 1020, 2), ("after", 1060, 1)], 1
    ):
        trace.append(span("cuda_runtime", "hipLaunchKernel", start_us, 1, thread, correlation=number))
        trace.append(span("kernel", name, 1100 + number, 1, correlation=number, stream=number, device=number % 2))
    (tmp_path / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": trace}))
    run = open_run([tmp_path / "trace.json"])
    assert matching(run, "operator:forward kind:kernel") == ["inside"]
    assert matching(run, "device:0 kind:kernel") == ["beside"]
