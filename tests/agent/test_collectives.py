"""Recordings of workloads/collectives.cpp, with shims/rccl.c in RCCL's place."""

import pytest

import hipscope
from hipscope.tracer.agent.recorder import Recorder
from hipscope.tracer.agent.variables import Layer

pytestmark = [pytest.mark.nullgpu, pytest.mark.usefixtures("small_input_engine")]


@pytest.fixture(scope="module")
def recorded(nullgpu, tmp_path_factory):
    variables = nullgpu.variables(devices=2)
    variables["LD_PRELOAD"] += f":{nullgpu.shim('rccl')}"

    def record(arguments, **options):
        command, capture = nullgpu.command(f"collectives {arguments}"), tmp_path_factory.mktemp("rccl") / "capture"
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            recorder = Recorder(command, capture, layer=Layer.GPU, limit_bytes=1 << 30, **options)
            recorder.start()
            assert recorder.finish().has_capture
        assert recorder.wait() == 0
        return recorder.folder

    return record


@pytest.fixture(scope="module")
def every(recorded):
    return hipscope.open(recorded("every"))


def test_a_correct_program_is_checked_in_full(every):
    report = every.check()
    assert {finding.rule for finding in report.findings} <= {"slow-call"}
    assert {check.rule for check in report.checks if check.status != "ran"} == {"bad-value"}


def test_only_the_programs_own_calls_are_steps(every):
    rows = every.query("SELECT step, operation, root, site FROM collectives WHERE rank = 1 AND ranks = 2").rows()
    assert [row[:3] for row in rows[4:]] == [
        *((5, "AllToAll", None), (6, "AllToAllv", None), (7, "Broadcast", 0), (8, "Gather", 0), (9, "Scatter", 1)),
        *((1, "Recv", 0), (10, "Broadcast", 0)),
    ]
    assert all(row[3].startswith("collectives.cpp:") for row in rows)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("AllReduce", "r in 0+1024, w in 0+1024", "r in 0+1024, w in 0+1024"),
        ("ReduceScatter", "r in 0+2048, w out 0+1024", "r in 0+2048, w out 0+1024"),
        ("Reduce", "r in 0+512", "r in 0+512, w out 0+512"),
        ("AllGather", "r in 0+1024, w in 1024+1024", "r in 1024+1024, w in 0+1024"),
        ("AllToAll", "r in 0+2048, w out 0+2048", "r in 0+2048, w out 0+2048"),
        ("AllToAllv", "r in 20+120, w out 0+80", "r in 20+120, w out 0+160"),
        ("Broadcast", "r in 0+1024, w out 0+1024", "w out 0+1024"),
        ("Bcast", "r in 0+1024", "w in 0+1024"),
        ("Gather", "r in 0+1024, w out 0+2048", "r in 0+1024"),
        ("Scatter", "w out 0+1024", "r in 0+2048, w out 0+1024"),
        ("Send", "r in 0+1024", ""),
        ("Recv", "", "w out 0+1024"),
    ],
)
def test_the_bytes_of_each_rank(every, name, first, second):
    rows = every.table("accesses").filter(name=f"nccl{name}")
    devices = dict(every.table("streams").select("stream", "device").rows())
    found = [[], []]
    for row in rows.sort("direction").iter_rows(named=True):
        rank, is_out = divmod(row["buffer"] - 1, 2)
        assert devices[row["stream"]] == rank
        found[rank].append(f"{row['direction'][0]} {('in', 'out')[is_out]} {row['buffer_offset']}+{row['size_bytes']}")
    assert list(map(", ".join, found)) == [first, second]


def test_a_missing_wait_is_a_race_on_a_stream_and_in_a_graph(recorded):
    (race,) = hipscope.check(recorded("early"), ignore=["slow-call"]).findings
    assert (race.rule, race.confidence, race.count) == ("stream-race", "proven", 4)
    assert "B: ncclAllReduce at collectives.cpp:" in race.explanation
    assert race.evidence[1].text.startswith("ncclAllReduce (")


def test_a_rank_that_leaves_early_is_named_even_if_the_starts_are_lost(recorded):
    captures = [recorded(f"rank {rank} {9000 - rank}", keep_last_bytes=1 << 20) for rank in (0, 1)]
    run = hipscope.open(*captures)
    assert run.table("collectives")["step"].min() > 1
    (hang,) = (finding for finding in run.check().findings if finding.severity != "note")
    assert hang.title == "ncclAllReduce hangs at step 9000: rank 1 never arrived"
    assert "got only to step 8999, and destroyed the communicator" in hang.explanation
