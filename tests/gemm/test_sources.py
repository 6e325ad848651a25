"""Reading dumps and BLAS logs, and joining them to the HIP log."""

from itertools import chain

import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.model.access.arguments import argument_accesses
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.gemm.bench import reproducer
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.query.catalog import table
from hipscope.tracer.readers.text import decoding
from hipscope.tracer.rocm.tensile.names import kernel_name
from hipscope.tracer.rules.grid_mismatch import RULE
from tests.support.hiplog import HipLog
from tests.support.rules import outcome_in
from tests.support.tensile import SYNCHRONIZER, WORKSPACE, A, B, D, classic, legacy, lite, matmul_line, reduction

TRACE = (
    "rocblas_cgemm_strided_batched,C,N,64,32,128,(1,0),0x7fda8c200000,128,16384,0x7fda8c250000,128,16384,(0,0),"
    "0x7fda8c298000,128,16384,3,atomics_not_allowed"
)
BENCH = (
    "./rocblas-bench -f gemm_strided_batched -r f32_c --transposeA C --transposeB N -m 64 -n 32 -k 128 --alpha -1 "
    "--lda 128 --stride_a 16384 --ldb 128 --stride_b 16384 --beta 0 --ldc 128 --stride_c 16384 --batch_count 3"
)
PROFILE = (
    "- { rocblas_function: \"rocblas_cgemm_strided_batched\", atomics_mode: atomics_not_allowed, transA: 'C', "
    "transB: 'N', M: 64, N: 32, K: 128, alpha: 1.0, lda: 128, beta: 0.0, batch_count: 3, call_count: 2 }"
)
LT_BENCH = "hipblaslt-bench --api_method c -m 256 -n 32 -k 4096 --transA N --transB N --solution_index 7 ; true"


@pytest.fixture
def files(tmp_path):
    def run(*texts):
        paths = [tmp_path / f"input{index}" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return open_run(paths)

    return run


def rows(run, name, *columns):
    return table(run, name, internal=True).select(columns).collect().rows()


@pytest.mark.parametrize("lines", [[TRACE, BENCH] * 2 + [PROFILE], [TRACE] * 2, [BENCH] * 2, [PROFILE]])
def test_a_rocblas_call_counts_once_in_any_mix_of_layers(files, lines):
    run = files("\n".join(lines) + "\n")
    product = (64, 32, 128, 3, "CN", "c32,c32,c32,c32")
    assert rows(run, "gemms", "m", "n", "k", "batch", "transposes", "types") == [product] * 2
    calls = [] if lines == [PROFILE] else [("rocblas", "rocblas_cgemm_strided_batched")] * 2
    assert (rows(run, "calls", "domain", "name"), run.sources[0].unknown) == (calls, 0)


def test_streams_and_workspaces_of_library_calls(files):
    run = files(
        "rocblas_create_handle,atomics_allowed\nrocblas_set_stream,0x55dbb1217f20,atomics_allowed\n"
        "------- ENTER rocsolver_dpotrf trace tree -------\n"
        "    rocsolver_potf2_template (uplo: L, n: 64, shiftA: 0, lda: 512, bc: 1)\n"
        f"------- EXIT rocsolver_dpotrf trace tree -------\n{matmul_line(256, 32, 4096, 1024)}\n{LT_BENCH}\n"
        f"{BENCH[:110]}"
    )
    assert rows(run, "calls", "name", "stream_address", "dst", "size_bytes") == [
        ("rocblas_create_handle", None, None, None),
        ("rocblas_set_stream", 0x55DBB1217F20, None, None),
        ("rocsolver_dpotrf", None, None, None),
        ("rocblaslt_matmul", 0x55B12A5EAB60, WORKSPACE, 1024),
    ]


@pytest.mark.parametrize("merged", [True, False])
def test_three_sources_are_one_product(log, files, merged):
    stdout = ""
    for kernel in (lite(slices=4), reduction(256, 32, 4)):
        log.print(matmul_line(256, 32, 4096) if "_MT" in kernel.name else "")
        log.print(kernel.dump() if merged else "")
        stdout += "" if merged else kernel.dump()
        kernel.launch(log, arguments=False)
    run = files(stdout, log.text)
    assert rows(run, "dispatches", "groups_x", "stream") == [(32, 0), (8, 0)]
    assert rows(run, "gemms", "m", "n", "k", "tile", "split_k") == [(256, 32, 4096, "64x16", 4)]
    assert rows(run, "kernel_args", "name", "value").count(("ws_d", WORKSPACE)) == 1


@pytest.mark.parametrize(("kept", "depths"), [(slice(1, None), [None, 20, 30]), (slice(2), [10, 20, None])])
def test_a_cut_stdout_joins_the_right_launches(log, files, kept, depths):
    kernels = [lite(m=64, k=10), lite(m=128, k=20), lite(m=192, k=30)]
    for kernel in kernels:
        kernel.launch(log, arguments=False)
    run = files(log.text, "".join(kernel.dump() for kernel in kernels[kept]))
    assert gemms(run)["k"].to_list() == depths


def test_launches_that_differ_only_in_the_order_of_their_values_are_told_apart(log):
    for m, n in ((64, 128), (128, 64), (64, 128)):
        lite(m=128, n=128).having(size_0=m, size_1=n).launch(log)
    assert rows(log.run(), "gemms", "m", "n") == [(64, 128), (128, 64), (64, 128)]


def test_a_split_factor_too_large_to_be_one_is_unknown(files):
    assert rows(files(classic(slices=2).dump().replace("GSU2", "GSU" + "9" * 25)), "gemms", "split_k") == [(None,)]


def test_a_dump_that_fits_several_launches_describes_none(log, files):
    for k in (10, 20):
        lite(k=k).launch(log, arguments=False)
    assert gemms(files(log.text, lite(k=20).dump()))["k"].to_list() == [None, None]


def test_a_dump_from_another_run_is_not_joined(log, files):
    lite().launch(log)
    run = files(log.text, lite().having(d=D + 4096).dump())
    assert rows(run, "dispatches", "stream") == [(0,), (None,)]
    assert D + 4096 not in argument_accesses(run)["address"]


def test_a_refused_launch_is_no_dispatch(log):
    log.print(legacy().on(64, 1, 1).dump())
    legacy().on(64, 1, 1).launch(log, arguments=False, status="hipErrorInvalidValue")
    assert (rows(log.run(), "dispatches", "id"), list(outcome_in(log.run(), RULE).findings)) == ([], [])


def test_a_captured_launch_is_checked_though_its_replays_show_no_grid(log):
    kernel, stream = legacy().on(64, 1, 1), log.stream()
    log.begin_capture(stream)
    log.print(kernel.dump())
    kernel.launch(log, stream, arguments=False)
    del log.lines[-2]  # nothing runs, so no kernel is named
    log.end_capture(stream)
    graph = log.instantiate((kernel.name,))
    for _ in range(2):
        log.launch_graph(graph, stream, kernel.name)
    run = log.run()
    assert rows(run, "dispatches", "graph") == [(1,), (1,)]
    assert [finding.picture.expected for finding in outcome_in(run, RULE).findings] == [(64, 16, 1)]


def test_stdout_finds_its_process_by_its_pointers(tmp_path, files):
    logs = [HipLog(tmp_path, pid=pid) for pid in (100, 200)]
    kernels = [lite().having(d=D + offset) for offset in (0, 4096)]
    for log, kernel in zip(logs, kernels, strict=True):
        kernel.launch(log)
    run = files(logs[0].text, logs[1].text, kernels[1].dump())
    assert rows(run, "processes", "pid") == [(100,), (200,)]
    assert rows(run, "gemms", "process") == [(0,), (1,)]


def test_dumps_span_chunks(files, monkeypatch):
    text = legacy().dump("custom") + classic(slices=2).dump() + reduction(256, 64, 2).dump()
    whole = rows(files(text), "kernel_args", "launch", "name", "value")
    monkeypatch.setattr(decoding, "chunks", lambda *_: (line.encode() for line in _in_threes(text)))
    assert rows(files(text), "kernel_args", "launch", "name", "value") == whole
    assert len({launch for launch, *_ in whole}) == 3


def _in_threes(text):
    lines = text.splitlines(keepends=True)
    return ("".join(lines[start : start + 3]) for start in range(0, len(lines), 3))


@pytest.mark.parametrize("lead", [0, 1, 6])
def test_threads_that_mix_their_lines_cause_no_finding(files, lead):
    one, other = (lite(m=m, n=n).dump().splitlines(keepends=True) for m, n in ((4096, 16), (64, 64)))
    run = files("".join([*one[:lead], *chain(*zip(one[lead:], other, strict=False)), *other[len(one) - lead :]]))
    outcome = outcome_in(run, RULE)
    assert (outcome.findings, outcome.status, len(gemms(run))) == ([], "partial", 2)


def test_a_dump_cut_anywhere_causes_no_finding(files):
    text = legacy().dump()
    for end in range(len(text.splitlines()[0]) + 1, len(text), 67):
        assert outcome_in(files(text[:end]), RULE).findings == []


def test_operands_for_the_race_rules(log):
    legacy().launch(log)
    assert set(argument_accesses(log.run()).select("role", "address", "direction", "size_bytes").rows()) == {
        ("A", A, Direction.READ, 4096 * 2048 * 2),
        ("B", B, Direction.READ, 2048 * 16 * 2),
        ("D", D, Direction.WRITE, None),
        ("workspace", WORKSPACE, Direction.WRITE, None),
        ("synchronizer", SYNCHRONIZER, Direction.WRITE, None),
    }


def test_an_unsplit_kernel_leaves_the_synchronizer_and_the_padding_alone(log):
    lite(tokens="GSUAMBSK").having(strideD1=512, Synchronizer=SYNCHRONIZER).launch(log)
    written = argument_accesses(log.run()).filter(direction=int(Direction.WRITE))
    assert written.select("role", "size_bytes").rows() == [("D", 256 * 4)]


def test_reproducer_from_the_arguments(files):
    run = files(classic().dump())
    assert reproducer(run, gemms(run)["dispatch"][0]) == (
        "rocblas-bench -f gemm_ex -m 256 -n 64 -k 512 --transposeA N --transposeB N --lda 256 --ldb 512 --ldc 256 "
        "--ldd 256 --alpha 1 --beta 0 --a_type f32_r --b_type f32_r --c_type f32_r --d_type f32_r "
        "--compute_type f32_r -v 1"
    )


def test_reproducer_quotes_the_librarys_own_line(files):
    run = files(f"{matmul_line(256, 32, 4096)}\n{LT_BENCH}\n{lite().dump()}")
    assert reproducer(run, gemms(run)["dispatch"][0]).endswith(
        "--solution_index 7 ';' true --verify --print_kernel_info"
    )


@pytest.mark.parametrize(
    ("name", "transposes", "types"),
    [
        ("Cijk_AlikC_Bjlk_ZB_MT32x32x8_SN", "CT", "c64,c64,c64,c64"),
        ("Cijk_Alik_Bljk_HBH_MT32x32x8_SN", "TN", "f16,f16,f16,f32"),
        ("Cijk_Alik_Bljk_BBS_BH_MT32x32x8_SN", "TN", "bf16,bf16,bf16,f32"),
        ("Cijk_Ailk_Bljk_S_B_UserArgs_MT32x32x8_SN", "NN", "f32,f32,f32,f32"),
        ("Cijk_Ailk_Bljk_I8II_BH_MT32x32x8_SN", "NN", "i8,i8,i32,i32"),
        ("Custom_Cijk_Ailk_Bljk_F8NH_HHS_BH_shortname0", "NN", "f8_fnuz,f16,f16,f32"),
    ],
)
def test_names(name, transposes, types):
    assert (kernel_name(name).transposes, str(kernel_name(name).types)) == (transposes, types)


def test_a_fault_in_a_gemm_comes_with_the_bench_line_that_replays_it(log):
    classic(m=256, n=64, k=512).launch(log)
    log.print("Memory access fault by GPU node-2 (Agent handle: 0x55d1c7a20e40) on address (nil). Reason: Unknown.")
    (finding,) = log.alarms()
    assert finding.rule == "memory-fault"
    assert finding.reproduce.startswith("rocblas-bench")
    assert "-m 256 -n 64 -k 512" in finding.reproduce
