"""The real CuPy, Triton and JAX on the null GPU, and PyTorch on the CPU. scripts/test-frameworks runs these."""

import json
from functools import cache, partial

import polars as pl
import pytest

import hipscope as api
from tests.frameworks import rig

pytestmark = [pytest.mark.frameworks, pytest.mark.usefixtures("bed", "small_input_engine")]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def record(line, python="python", **variables):
        capture = tmp_path_factory.mktemp("frameworks") / "capture"
        settings = (f"{name}={value}" for name, value in variables.items())
        capture.with_name("printed").write_text(rig.record(capture, "env", *settings, python, *line.split()))
        return capture

    return record


def printed(capture):
    return capture.with_name("printed").read_text()


def summary(hipscope, capture):
    return json.loads(hipscope("summary", capture, "--format", "json").out)


@pytest.mark.parametrize(
    "line", ["cupy_recycled.py ok", "cupy_blocks.py ok", "cupy_everyday.py", "triton_scale.py ok", "jax_training.py"]
)
def test_a_correct_program_has_no_finding(recorded, line):
    report = api.check(recorded(line))
    assert (report.findings, report.problems) == ((), ())
    assert api.open(recorded(line)).table("processes")["exit_status"].to_list() == [0]


def test_cupy_behaves_as_it_does_unrecorded(recorded):
    assert printed(recorded("cupy_everyday.py")) == rig.run("python", "cupy_everyday.py").stdout != ""


def test_a_recycled_block(recorded):
    (finding,) = api.check(recorded("cupy_recycled.py bug")).findings
    made = rig.line_of("cupy_recycled.py", "batch = ")
    assert f"(float32[512, 512] from {made}) is recycled while stream 2 may still use it" in finding.title
    assert finding.fix.startswith("Call stream_1.wait_event(stream_2.record()) before the array is dropped")


def test_every_rule_goes_by_cupys_blocks(recorded):
    line = partial(rig.line_of, "cupy_blocks.py")
    said = {finding.rule: finding.explanation for finding in api.check(recorded("cupy_blocks.py bug")).findings}
    expected = {
        "out-of-bounds": f"(counts, float32[65536] from {line('counts = ')}",
        "use-after-free": f"given back to CuPy at {line('# dropped')}",
        "graph-stale-pointer": f"given back to CuPy at {line('# rebound')}",
        "uninitialised-read": f"from {line('x = cp.zeros(N')}",
        "out-of-memory": f"{line('# threaded')} (6 MiB in 1 buffer)",
    }
    assert set(said) == set(expected)
    assert [rule for rule, words in expected.items() if words not in said[rule]] == []


def test_kernels_by_line_and_range(recorded, hipscope):
    totals = summary(hipscope, recorded("cupy_blocks.py bug"))
    assert totals["lines"][0]["site"].endswith(rig.line_of("cupy_blocks.py", "cp.RawKernel"))
    assert {row["range"]: row["count"] for row in totals["ranges"]}["kept_address"] == 2


def test_tritons_argument_and_line(recorded):
    (finding,) = api.check(recorded("triton_scale.py bug")).findings
    assert finding.title.startswith("scale writes up to 2 KiB past the end of buf 4 (float32[3584]")
    assert f"argument 1 (target), at {rig.line_of('triton_on_cupy.py', '# stores')}" in finding.explanation


def test_xlas_operations(recorded, hipscope):
    counts = {row["operator"]: row["count"] for row in summary(hipscope, recorded("jax_training.py"))["operators"]}
    assert (counts["jit(step)/sub"], counts["jit(true_divide)/div"]) == (20, 10)


def test_pytorchs_operators(recorded):
    capture = recorded("torch_operators.py", rig.TORCH_PYTHON)
    assert printed(capture) == "128.0 25 1\n"
    run, line = api.open(capture), partial(rig.line_of, "torch_operators.py")
    frames = run.table("stacks").sort("depth").filter(pl.col("kind") != "package")
    said = pl.coalesce("operands", pl.col("place").str.extract("[^/]+$", 0), "function")
    stacks = frames.filter(pl.col("function").first().over("stack") == "demo::double").group_by("stack").agg(said)
    forward, backward, in_thread, compiled = stacks.sort("stack")[:, 1].to_list()
    assert forward == ["float32[4, 8]", line("1 << 13"), line("# forward")]
    assert backward == ["float32[4, 8]", "GeneratedBackwardFor_demo_double_defaultBackward", line("# forward")]
    assert in_thread == ["bfloat16[3]", line("1 << 13")]
    assert (compiled[0], compiled[-1]) == ("int64[5]", line("print("))


def test_pytorch_runs_on_without_a_compiler(recorded, tmp_path):
    capture = recorded(
        "small_operations.py torch", rig.TORCH_PYTHON, CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path)
    )
    assert float(printed(capture)) > 0
    (problem,) = api.check(capture).problems
    assert "The hook for torch's operators is off, because it needs a C++ compiler" in problem
