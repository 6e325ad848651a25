import pytest

from hipscope.tracer.diff import OverallVerdict, Verdict, compare
from hipscope.tracer.loading import open_run
from tests.support import SHARED


def recorded(name):
    return open_run(sorted((SHARED / "recorded" / name).glob("*.log*")))


@pytest.mark.shared
@pytest.mark.parametrize(
    ("good", "bad", "kind", "words"),
    [
        ("rocm-6.4/customgsu-ok", "rocm-6.4/customgsu-bug-edited", "grid", "64×16×1 in the good run, 64×1×1 in"),
        ("rocm-6.4/customgsu-ok", "rocm-6.4/customgsu-bug-edited-tensile-only", "grid", "64×1×1"),
        ("rocm-6.4/blas-dot-sync", "rocm-6.4/blas-dot-bug", "missing wait", "hipStreamSynchronize"),
        ("rocm-7.2/blas-dot-handles", "rocm-7.2/blas-dot-bug", "argument", "Argument 8"),
        ("rocm-6.4/potrf-blocking", "rocm-6.4/potrf-bug", "stream kind", "non-blocking in the bad"),
        ("rocm-7.2/pipeline-ok", "rocm-7.2/pipeline-bug", "missing wait", "hipStreamWaitEvent"),
        ("hip-5.2/graph-captured-level4", "hip-5.2.1/graph-captured-level4", "argument", "buf 1+0xc"),
        ("hip-5.6.1/heap-malloc-with-images", "hip-5.6.1/heap-malloc", "status", "never returned"),
    ],
)
def test_a_faulty_recording_differs_from_its_twin_by_the_fault(good, bad, kind, words):
    first = compare(recorded(good), recorded(bad)).differences[0]
    assert first.kind == kind
    assert words in first.title


@pytest.mark.shared
def test_graph_replays_are_compared_in_full_across_releases():
    comparison = compare(recorded("rocm-6.4/graph-captured-level4"), recorded("rocm-7.2/graph-captured-level5"))
    assert comparison.verdict is OverallVerdict.SAME
    assert comparison.rows.filter(kind="kernel")["verdict"].to_list() == [Verdict.SAME] * 4


@pytest.mark.shared
@pytest.mark.parametrize("stack", ["hip-5.2", "conda-6.3", "rocm-7.2"])
def test_a_threaded_program_is_the_same_on_another_release(stack):
    assert compare(recorded("rocm-6.4/pipeline-ok"), recorded(f"{stack}/pipeline-ok")).verdict is OverallVerdict.SAME


@pytest.mark.nullgpu
@pytest.mark.parametrize("levels", [("4", "4"), ("3", "3"), ("4", "3")])
def test_a_threaded_program_run_twice_is_the_same(nullgpu, tmp_path, levels):
    runs = []
    for level, kernel_us in zip(levels, ("20", "1500"), strict=True):
        variables = {"AMD_LOG_LEVEL": level, "NULLGPU_KERNEL_US": kernel_us}
        path = tmp_path / f"{kernel_us}.log"
        path.write_text(nullgpu.run("pipeline_threads ok 6 5", variables, devices=2).stderr)
        runs.append(open_run([path]))
    comparison = compare(*runs)
    assert (comparison.verdict, comparison.differences) == (OverallVerdict.SAME, ())
    assert comparison.rows.filter(kind="kernel").height == 30
