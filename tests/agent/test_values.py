"""`record --values` on workloads whose kernels really run, and the cases in which it must not wait."""

import polars as pl
import pytest

from hipscope.tracer.agent.recorder import Recorder
from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.tracer.agent.variables import Layer
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.diff import compare
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.values.table import value_steps, values
from hipscope.tracer.tables.events import CALLS, DISPATCHES

pytestmark = [pytest.mark.nullgpu, pytest.mark.usefixtures("small_input_engine")]

CHOSEN = Settings(select=("bad-value", "grid-mismatch", "stream-race"))


@pytest.fixture(scope="module")
def recorded(nullgpu, tmp_path_factory):
    given, training = nullgpu.variables(devices=2), nullgpu.running_kernels("training")

    def record(line, variables=None, *, has_values=True, saves_code=True, **bounds):
        command, capture = nullgpu.command(line), tmp_path_factory.mktemp("values") / "capture"
        options = {"saves_code": saves_code, "values": ValueOptions(**bounds) if has_values else None}
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (given | training | (variables or {})).items():
                patch.setenv(name, value)
            recorder = Recorder(command, capture, layer=Layer.GPU, limit_bytes=1 << 30, **options)
            recorder.start()
            assert not recorder.finish().notices
        assert recorder.wait() == 0
        return open_run([recorder.folder])

    return record


@pytest.fixture(scope="module")
def good(recorded):
    return recorded("training ok")


def findings(run):
    return check(run, CHOSEN).findings


def told(run):
    return [(one.severity, one.title) for one in findings(run)]


def outcome(run):
    return next(one for one in check(run, CHOSEN).checks if one.rule == "bad-value")


def test_a_correct_program_is_checked_in_full_and_its_trace_is_unchanged(good, recorded):
    plain = recorded("training ok", has_values=False)
    assert (told(good), outcome(good).status, outcome(plain).status) == ([], "ran", "skipped")
    for table, column in ((CALLS, "name"), (DISPATCHES, "groups_x")):
        assert good.recorded(table).collect()[column].equals(plain.recorded(table).collect()[column])


def test_the_table_has_the_inputs_statistics(good):
    inputs = [60 if index == 420 else 1 + index % 7 / 4 for index in range(1000)]
    upload, read = values(good).filter(buffer=1).head(2).to_dicts()
    assert (upload["name"], read["direction"], read["digest"]) == ("hipMemcpy", "read", upload["digest"])
    for row in (upload, read):
        assert (row["type"], row["size_bytes"], row["nans"], row["minimum"], row["maximum"]) == ("f32", 4000, 0, 1, 60)
        assert row["norm"] == pytest.approx(sum(one**2 for one in inputs) ** 0.5)


@pytest.mark.parametrize("saves_code", [True, False])
def test_an_overflow_is_traced_from_the_loss_to_its_kernel(recorded, saves_code):
    (finding,) = findings(recorded("training overflow", saves_code=saves_code))
    assert (finding.severity, finding.title) == ("error", "normalise makes 1 NaN from inputs that have none")
    assert finding.subject.startswith("launch 8 ")
    for words in ("element 420", "infinities came from exponentiate", "update → mean_loss", "reaches the host"):
        assert words in finding.explanation


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("bad-input", [("warning", "hipMemcpy uploads NaN into buf 1")]),
        ("graph", [("error", "hipGraphLaunch makes 1 NaN from inputs that have none")]),
        ("poisoned", []),
        ("masked", [("note", "mask makes 100 infinities from finite inputs")]),
    ],
)
def test_what_counts_as_an_origin(recorded, mode, expected):
    assert told(recorded(f"training {mode}")) == expected


def test_a_short_grid_cites_what_stayed_unchanged(recorded):
    (finding,) = findings(recorded("training short-grid 1"))
    assert finding.rule == "grid-mismatch"
    assert "bytes 3,072 to 3,999 of buf 6 stayed unchanged" in finding.explanation


def test_diff_leads_with_the_kernel_that_computes_otherwise(good, recorded):
    bad = recorded("training ok", {"TRAINING_ERROR": "0.001"})
    assert compare(good, good).verdict == "same"
    exact = compare(good, bad)
    assert [one.title for one in exact.differences] == ["normalise (launch 3) gives another output from equal inputs"]
    assert exact.rows.row(exact.differences[0].row, named=True)["changed"] == ["values"]
    assert compare(good, bad, tolerance=1e-5).differences[0].title.startswith("The error jumps from 0 to 0.001 in norm")
    assert compare(good, bad, tolerance=0.1).verdict == "same"


def test_the_bounds_leave_steps_out_and_say_so(recorded):
    run = recorded("training ok", kernels="*a*e", launches=range(6, 9), limit_bytes=1000)
    taken = value_steps(run).filter(pl.col("outcome") != "unchosen")
    assert taken.select("launch", "outcome").rows() == [(7, "large"), (8, "large")]
    assert set(values(run)["size_bytes"]) == {400}
    assert (outcome(run).status, "--values-limit" in outcome(run).reason) == ("partial", True)


def test_a_stream_that_waits_for_the_programs_next_move_is_given_up(recorded):
    run = recorded("stuck_stream ok", patience_s=0.5)
    assert value_steps(run)["outcome"][-1] == "late"
    assert (outcome(run).status, "--values-timeout" in outcome(run).reason) == ("partial", True)


def test_nothing_waits_for_a_collective_and_a_race_is_still_found(recorded, nullgpu):
    preloaded = f"{nullgpu.variables()['LD_PRELOAD']}:{nullgpu.shim('rccl')}"
    run = recorded("collectives early", {"LD_PRELOAD": preloaded, "NULLGPU_KERNEL_US": "20000"})
    outcomes = value_steps(run).filter(~pl.col("name").str.starts_with("backward"))["outcome"]
    assert outcomes.to_list() == ["collective"] * 4
    assert {one.rule for one in findings(run)} == {"stream-race"}
