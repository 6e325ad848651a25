"""Races on a library's workspace."""

import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.model.access.accesses import accesses
from tests.support.hiplog import HipLog, Value
from tests.support.racing import verdicts
from tests.support.tensile import SYNCHRONIZER, WORKSPACE, lite

DOT = "void rocblas_dot_kernel_reduce<512, 4, float, float>(int, float*, float*)"
TRSM = "void rocblas_copy_matrix_trsm<128, 8, float, float*, float*>(float*, float*)"


def test_null_stream_work_in_a_workspace_is_the_librarys(tmp_path):
    log = HipLog(tmp_path / "run.log", "5.2.1")
    workspace, stream = log.rocblas_handle(), log.stream()
    log.launch(TRSM, log.malloc(), workspace + 64, stream=stream)
    log.memset(workspace + 64, 8)
    (finding,) = log.alarms()
    assert finding.rule == "null-stream-race"
    assert "the fault is the library's" in finding.fix
    assert finding.references[0].fixed == "ROCm 5.3"


def rocblas_calls(log, kernel, repair, with_arguments=True):
    workspace, streams = log.rocblas_handle(), [log.stream(), log.stream()]
    for stream in streams:
        if repair == "handles":
            workspace = log.rocblas_handle()
        arguments = (Value(512), workspace, log.malloc()) if kernel == DOT else (log.malloc(), workspace + 256)
        log.launch(kernel, *(arguments if with_arguments else ()), stream=stream)
        if repair == "event":
            log.order(stream, streams[1])


@pytest.mark.parametrize("kernel", [DOT, TRSM])
def test_one_workspace_on_two_streams(log, kernel):
    rocblas_calls(log, kernel, None)
    (finding,) = log.alarms()
    assert (finding.severity, finding.rule) == ("error", "workspace-overlap")
    assert "stream 1 and stream 2 share the workspace of rocBLAS handle 1" in finding.title


@pytest.mark.parametrize("kernel", ["rocblas_trtri_trsm_kernel", "rocblas_hemvn_kernel_lower"])
def test_a_workspace_that_the_program_lends(log, kernel):
    workspace = log.malloc(1 << 20)
    for stream in (log.stream(), log.stream()):
        log.launch("void rocblas_trtri_fill<128, float, float*>(float*)", workspace, stream=stream)
        log.launch(f"void {kernel}<128>(float const*, float*)", log.malloc(), workspace, stream=stream)
    assert verdicts(log) == [("error", "workspace-overlap", "likely")]


@pytest.mark.parametrize("with_arguments", [True, False])
@pytest.mark.parametrize("repair", ["event", "handles"])
def test_a_wait_or_a_handle_each_repairs_it(log, repair, with_arguments):
    rocblas_calls(log, DOT, repair, with_arguments)
    assert log.findings() == []


def test_without_arguments_the_switch_is_a_warning_and_the_check_partial(log):
    rocblas_calls(log, DOT, None, with_arguments=False)
    assert verdicts(log) == [("warning", "handle-stream-switch", "likely")]
    (overlap,) = (item for item in check(log.run()).checks if item.rule == "workspace-overlap")
    assert overlap.status == "partial"
    assert "AMD_LOG_LEVEL=5" in overlap.reason


@pytest.mark.parametrize(("routine", "expected"), [("sdot", [("note", "handle-stream-switch")]), ("sscal", [])])
def test_rocblas_own_log_gives_at_most_a_note(tmp_path, routine, expected):
    log = HipLog(tmp_path / "rocblas.log", start=False)
    for stream in ("0x55d97d453a60", "0x55d97d5aad00"):
        log.print(f"rocblas_set_stream,{stream},atomics_allowed")
        log.print(f"rocblas_{routine},1048576,0x7f6199800000,1,0x7f6199200000,1,atomics_allowed")
    assert [(finding.severity, finding.rule) for finding in log.findings()] == expected


@pytest.mark.parametrize(
    ("groups", "assignment", "used"),
    [
        (8, {"MagicShiftItersPerTile": 6}, []),
        (3, {"MagicShiftItersPerTile": 6}, [WORKSPACE, SYNCHRONIZER]),
        (3, {"TotalItems": 8, "SKTiles": 0}, [SYNCHRONIZER]),
        (8, {"TotalItems": 10, "SKTiles": 2}, [WORKSPACE, SYNCHRONIZER]),
        (8, {"MagicShiftItersPerTile": 1 << 30}, [SYNCHRONIZER]),
    ],
)
def test_what_stream_k_shares_depends_on_how_its_work_is_assigned(log, groups, assignment, used):
    kernel = lite(tokens="GSUAMB_SK3").on(groups, 1, 1)
    kernel.having(AddressWS=WORKSPACE, AddressFlags=SYNCHRONIZER, ItersPerTile=64, **assignment).launch(log)
    given = accesses(log.run())["address"]
    assert [address for address in (WORKSPACE, SYNCHRONIZER) if address in given] == used
