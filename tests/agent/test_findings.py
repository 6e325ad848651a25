"""Each faulty workload gives its finding, with handles and call sites. Its repaired twin gives none."""

import re
import signal

import pytest

from hipscope.tracer.base.findings import Confidence
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.handles import handles
from tests.nullgpu.rig import HERE

pytestmark = pytest.mark.nullgpu


def site(workload, code):
    """The place of the first line with `code`."""
    lines = (HERE / "workloads" / workload).read_text().splitlines()
    return f"{workload}:{next(n for n, line in enumerate(lines, 1) if code in line and not line.startswith('//'))}"


def only(recorded, rule):
    assert recorded.rules == [rule]
    assert f"[{rule}]" in recorded.result.stderr
    return recorded.findings[0]


def printed(recorded, name):
    return re.findall(rf"{name}=(0x\w+)", recorded.result.stdout)


def need(nullgpu, library):
    if not nullgpu.has(library):
        pytest.skip(f"{nullgpu.name} has no {library}")


def test_one_rocblas_handle_on_three_streams(record):
    recorded = record("blas_streams bug dot 3 6")
    finding = only(recorded, "workspace-overlap")
    assert f"handle 1 ({printed(recorded, 'handle')[0]})" in finding.subject
    assert f"inside rocblas_sdot at {site('blas_streams.cpp', 'rocblas_sdot')}" in finding.explanation
    dots = recorded.calls.filter(name="rocblas_sdot")
    assert [hex(stream) for stream in dots["stream_address"]] == printed(recorded, "stream") * 2


@pytest.mark.parametrize("mode", ["events dot", "handles dot", "workspaces dot", "bug axpy"])
def test_rocblas_on_three_streams_done_right(record, mode):
    recorded = record(f"blas_streams {mode} 3 6")
    assert recorded.findings == []
    known = handles(recorded.run).filter(library="rocblas")
    assert {hex(address) for address in known["address"]} == set(printed(recorded, "handle"))


def test_a_handle_is_known_whatever_the_size_of_its_workspace(record):
    recorded = record("blas_streams bug trsm 2 2", {"ROCBLAS_DEVICE_MEMORY_SIZE": "20000000"})
    assert "rocBLAS handle 1" in only(recorded, "workspace-overlap").title


def test_one_workspace_lent_to_two_rocblas_handles(record):
    recorded = record("blas_streams lent trsm 2 4")
    subject = only(recorded, "workspace-overlap").subject
    assert all(f"handle {n} ({address})" in subject for n, address in enumerate(printed(recorded, "handle"), 1))


def test_one_hipblaslt_workspace_on_two_streams(nullgpu, record):
    need(nullgpu, "hipblaslt")
    recorded = record("lt_matmul bug 256 16 32768")
    finding = only(recorded, "workspace-overlap")
    assert f"inside hipblasLtMatmul at {site('lt_matmul.cpp', 'hipblasLtMatmul(')}" in finding.explanation
    assert all(f"handle {n} ({address})" in finding.subject for n, address in enumerate(printed(recorded, "handle"), 1))
    assert all(line.startswith("handle=") for line in recorded.result.stdout.splitlines())
    assert "] size_3: 00 80 00 00" in recorded.text
    assert record("lt_matmul separate 256 16 32768").findings == []


def test_the_programs_own_null_stream_work(record):
    finding = only(record("potrf_null_stream bug 128"), "null-stream-race")
    assert site("potrf_null_stream.cpp", "set_diagonal<<<") in finding.explanation
    assert "library's" not in finding.fix


def test_null_stream_work_inside_a_library_call(record):
    finding = only(record("potrf_null_stream same-stream 128", shim="null_stream_potrf"), "null-stream-race")
    call = site("potrf_null_stream.cpp", "CHECK(rocsolver_dpotrf")
    assert f"hipMemset inside rocsolver_dpotrf at {call}" in finding.explanation
    assert "the fault is the library's" in finding.fix
    assert record("potrf_null_stream blocking 128", shim="null_stream_potrf").findings == []


@pytest.mark.parametrize("mode", ["captured", "nodes"])
def test_graphs_that_replay_the_latest_arguments(record, mode):
    recorded = record(f"graph_args {mode}", shim="latest_graph_args")
    finding = only(recorded, "graph-args-duplicated")
    assert (finding.confidence, finding.count) == (Confidence.PROVEN, 3)
    assert re.search(r"100 .* 103", finding.explanation)
    assert "graph_args.cpp:" in finding.subject + finding.explanation
    assert graphs(recorded.run).launches["certain"].to_list() == [True] * 4


def test_graphs_that_were_meant_to_have_equal_arguments(record):
    assert record("graph_args identical", shim="latest_graph_args").findings == []


def test_graphs_whose_arguments_the_program_changes(record):
    recorded = record("graph_updates")
    assert recorded.result.returncode == 0
    assert recorded.findings == []


def test_a_host_read_of_device_memory(record):
    recorded = record("host_read bug", small_bar=True)
    finding = only(recorded, "host-access")
    assert recorded.result.returncode == -signal.SIGSEGV
    assert finding.subject == f"SIGSEGV at {site('host_read.cpp', 'source[5]')}"
    assert "buf 1+0x14" in finding.title
    assert record("host_read ok", small_bar=True).findings == []


@pytest.mark.parametrize(
    ("workload", "rule", "code"),
    [
        ("use_after_free", "use-after-free", "accumulate<<<kCount / 256, 256, 0, stream>>>(total, source"),
        ("pipeline_threads", "stream-race", "hipMemcpyAsync"),
        ("malloc_async", "stream-race", "hipFreeAsync"),
        ("capture_fork_join", "capture-violation", "hipStreamEndCapture"),
        ("bad_launch", "invalid-launch", "<<<"),
    ],
)
def test_faults_of_the_runtime_alone(record, workload, rule, code):
    recorded = record(f"{workload} bug")
    assert rule in recorded.rules
    assert site(f"{workload}.cpp", code) in recorded.result.stderr
    assert record(f"{workload} ok").findings == []


def test_python_which_loads_rocm_late(record):
    pytest.importorskip("hip")
    recorded = record("python_streams.py bug")
    finding = only(recorded, "workspace-overlap")
    assert f"handle 1 ({printed(recorded, 'handle')[0]})" in finding.subject
    assert f"inside rocblas_snrm2 at {site('python_streams.py', 'rocblas_snrm2')}" in finding.explanation
    assert recorded.calls.filter(name="hipMalloc")["site"][-1].endswith(site("python_streams.py", "hip.hipMalloc"))
    assert record("python_streams.py ok").findings == []
