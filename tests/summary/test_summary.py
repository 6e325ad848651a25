import json
from dataclasses import replace

import pytest
from rich.cells import cell_len

from tests.support import SHARED, profiles
from tests.support.hiplog import HipLog
from tests.support.profiles import LAUNCHES, T0


@pytest.fixture
def summary(hipscope):
    def run(*paths):
        result = hipscope("summary", *paths, "--format", "json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


def launch(kernel, start_ns, end_ns, **changes):
    return replace(LAUNCHES[0], kernel=kernel, start_ns=T0 + start_ns, end_ns=T0 + end_ns, **changes)


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_time_and_grids_by_kernel(summary, tmp_path):
    launches = [launch("often", n * 1000, n * 1001, groups=(1 + (n > 70), 1, 1)) for n in range(1, 101)]
    long, often = summary(profiles.kernel_csv(tmp_path / "k.csv", [*launches, launch("long", 0, 9000)]))["kernels"]

    assert pick([long, often], "kernel", "count", "total_ns") == [("long", 1, 9000), ("often", 100, 5050)]
    assert pick([often], "min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns") == [(1, 50, 90, 99, 100)]
    assert pick(often["grids"], "groups", "count") == [([1, 1, 1], 70), ([2, 1, 1], 30)]


def test_work_that_overlaps_is_busy_once(summary, tmp_path):
    launches = [launch("a", 0, 100), launch("a", 98, 200), launch("a", 500, 600), launch("b", 50, 300, stream=2)]
    found = summary(profiles.kernel_csv(tmp_path / "k.csv", launches))
    assert pick(found["streams"], "kernels", "busy_ns", "idle_ns") == [(3, 300, 300), (1, 250, 0)]
    assert pick(found["devices"], "busy_ns", "idle_ns") == [(400, 200)]


def test_waits_and_copies(summary, tmp_path):
    found = summary(profiles.rpd(tmp_path))
    assert pick(found["host_waits"], "call", "total_ns") == [("hipMemcpy", 10_000)]
    assert pick(found["copies"], "direction", "size_bytes", "total_ns") == [("HtoD", 4096, 5_000)]
    assert found["copies"][0]["bytes_per_second"] == pytest.approx(4096 / 5e-6)


def test_a_log_has_no_gpu_times_and_says_so(summary, hipscope, log):
    log.launch("k")
    log.print("step 1\nstep 2")
    found = summary(log.save())
    assert pick(found["kernels"], "count", "total_ns", "p50_ns") == [(1, None, None)]
    assert pick(found["streams"], "busy_ns", "idle_ns") == [(None, None)]
    assert pick(found["not_understood"], "text", "count") == [("step 1", 2)]
    assert "no GPU times" in hipscope("summary", log.path).out


def test_gemm_rate_from_a_blas_log_and_a_profile(summary, log, tmp_path):
    kernel = "Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_GSU1_WG64_4_1"
    log.print("./rocblas-bench -f gemm -r f32_r --transposeA N --transposeB N -m 128 -n 64 -k 1000 --lda 128")
    log.enter("hipExtModuleLaunchKernel", "0x1000", 512, 1, 1, 256, 1, 1, 0, "stream:<null>", "0", "0x1", "0", "0", 0)
    log.kernel(kernel)
    log.leave("hipExtModuleLaunchKernel")
    start_ns = (3_798_735_000 + len(log.lines)) * 1000
    log.sync()
    timed = replace(LAUNCHES[0], kernel=kernel, groups=(2, 1, 1), start_ns=start_ns, end_ns=start_ns + 1000)
    (gemm,) = summary(log.save(), profiles.kernel_csv(tmp_path / "k.csv", [timed]))["gemms"]
    assert pick([gemm], "m", "n", "k", "tile", "total_ns") == [(128, 64, 1000, "64x64", 1000)]
    assert gemm["tflops"] == pytest.approx(16.384)


def allocate_and_leak(log):
    first = log.malloc(1000)
    log.malloc(200)
    log.free(first)
    log.malloc(30)
    log.free(log.pinned(7))


def test_peak_and_leaked_memory(summary, log):
    allocate_and_leak(log)
    log.call("__hipUnregisterFatBinary", "0x1")
    found = pick(summary(log.save())["memory"], "kind", "peak_bytes", "unfreed", "unfreed_bytes", "caveat")
    assert found == [("device", 1200, 2, 230, None), ("pinned", 7, 0, 0, None)]


def test_a_cut_log_proves_no_leak(summary, hipscope, tmp_path):
    log = HipLog(tmp_path / "run.log", start=False)
    allocate_and_leak(log)
    caveat = summary(log.save())["memory"][0]["caveat"]
    assert "lacks its start" in caveat
    assert "may be freed later" in caveat
    assert "leaked" not in hipscope("summary", log.path).out


def test_without_pointers_there_is_no_peak(summary, tmp_path):
    assert pick(summary(profiles.rocpd(tmp_path))["memory"], "allocated_bytes", "peak_bytes") == [(4096, None)]


@pytest.mark.parametrize("columns", [80, 120])
def test_long_and_hostile_names_fit_and_stay_text(columns, hipscope, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    padding = "int, " * 1000
    names = [f"void at::native::apply<{padding}{functor}>(int)" for functor in ("AddFunctor", "MulFunctor")]
    names += ["x" * 5000, "核" * 200, "\x1b]0;title\x07 bold"]
    path = profiles.kernel_csv(tmp_path / "k.csv", [launch(name, 0, 5) for name in names])
    text = hipscope("summary", path).out

    assert max(map(cell_len, text.splitlines())) <= columns
    assert "apply<AddFunctor>" in text
    assert "apply<MulFunctor>" in text
    assert "\x1b" not in text


@pytest.mark.shared
def test_gemms_of_a_public_log(summary):
    shapes = summary(SHARED / "corpus/rocblas-log/stable-diffusion-bench")["gemms"]
    assert sum(row["count"] for row in shapes if (row["m"], row["n"], row["k"]) == (1280, 512, 1280)) == 720


def test_json_hands_no_control_characters_to_a_terminal(summary, log):
    log.launch("scale(float*)", log.malloc())
    log.print("title\x07\u202e")
    assert [row["text"] for row in summary(log.save())["not_understood"]] == ["title\ufffd\ufffd"]
