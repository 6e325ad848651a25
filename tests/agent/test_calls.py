"""How HIP calls are recorded, with a stand-in for a runtime that is newer than the null GPU's."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from hipscope.tracer.agent import library
from hipscope.tracer.agent.variables import Layer, recording_variables
from hipscope.tracer.loading import open_run
from hipscope.tracer.rocm.prototypes import positions
from hipscope.tracer.tables.events import DISPATCHES, STACKS
from tests.agent.conftest import Recorded
from tests.nullgpu.rig import HIPSCOPE

INTERPOSER = """
#define _GNU_SOURCE
#include <dlfcn.h>
int hipFree(void *pointer) { return ((int (*)(void *))dlsym(RTLD_NEXT, "hipFree"))(pointer); }
"""
NESTED = """
#include <dlfcn.h>
static int (*wait)(void);
void wait_for_queue(void) { wait(); }
static void factor(void) { wait_for_queue(); }
static void solve(void) { wait_for_queue(); }
int main(int count, char **arguments) {
    wait = dlsym(dlopen(arguments[1], RTLD_NOW), "hipDeviceSynchronize");
    for (int round = 0; round < 2; round++) factor(), solve();
}
"""


def compiled(compiler, source, path, *flags):
    subprocess.run([compiler, "-w", "-xc", "-", "-o", path, *flags, "-ldl"], input=source, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def runtimes(compiler, tmp_path_factory):
    source = Path(__file__).with_name("runtime.c").read_text()
    paths = {name: tmp_path_factory.mktemp(name) / "libamdhip64.so.7" for name in ("KNOWN", "NEWER")}
    return {name: compiled(compiler, source, path, "-shared", "-fPIC", f"-DIS_{name}") for name, path in paths.items()}


def script(runtime, code):
    return [sys.executable, "-S", "-c", f"from ctypes import *; hip = CDLL({str(runtime)!r}); p = c_long()\n{code}"]


@pytest.fixture
def python(runtimes, tmp_path):
    def run(code, *, ahead="", keep_last_bytes=0):
        variables = recording_variables(os.environ, tmp_path, Layer.GPU, library.preload_library(), keep_last_bytes)
        variables["LD_PRELOAD"] = f"{ahead}:{variables['LD_PRELOAD']}"
        subprocess.run(script(runtimes["KNOWN"], code), env=variables, check=True)
        return Recorded(next(tmp_path.glob("*.rec")))

    return run


@pytest.mark.parametrize(
    ("prototype", "expected"),
    [
        ("object grid block values shared stream", [1, 2, 4, 6, 7, 8]),
        ("pitched i extent stream", [7, 1, 11, 2]),
        ("_ _ _ _ _ grid i +null", [1, 2, 3, 4, 5, 7, 6]),
    ],
)
def test_where_parameters_lie(prototype, expected):
    assert [position for _, position in positions(prototype)] == expected


def test_a_cluster_launch_has_its_stream_and_its_grid(python):
    recorded = python("hip.hipLaunchKernelExC((c_uint * 10)(8, 3, 1, 64, 1, 1, 128, 0, 0xABC0), 0x100, None)")
    shape = ("groups_x", "groups_y", "block_x")
    assert recorded.calls["stream_address", "shared_bytes", *shape].rows() == [(0xABC0, 128, 8, 3, 64)]
    assert recorded.run.recorded(DISPATCHES).select(shape).collect().rows() == [(8, 3, 64)]


def test_each_copy_of_a_batch(python):
    arrays = "(c_long * 2)(16, 32), (c_long * 2)(48, 64), (c_long * 2)(5, 6)"
    calls = python(f"hip.hipMemcpyBatchAsync({arrays}, 2, None, None, None, None, c_long(0xABC0))").calls
    assert calls["dst", "src", "size_bytes", "stream_address"].rows() == [(16, 48, 5, 0xABC0), (32, 64, 6, 0xABC0)]


def test_results_come_through_pointers(python):
    calls = python("hip.hipMallocPitch(byref(p), byref(c_long()), 300, 4)").calls
    assert calls["created", "size_bytes"].rows() == [(0x7F0000100000, 2048)]


def test_a_routine_call_is_counted_unless_it_fails(python):
    recorded = python("hip.hipFree(0)\nfor _ in range(50): hip.hipGetDevice(byref(p))\nhip.hipGetDevice(None)")
    assert recorded.calls["name", "status"].rows() == [
        ("hipFree", "hipSuccess"),
        ("hipGetDevice", "hipErrorInvalidValue"),
    ]
    assert "count name=hipGetDevice number=50" in recorded.text


def test_a_function_from_hipgetprocaddress(python):
    calls = python("hip.hipGetProcAddress(b'hipDeviceSynchronize', byref(p)); CFUNCTYPE(c_int)(p.value)()").calls
    assert calls["name"].to_list() == ["hipGetProcAddress", "hipDeviceSynchronize"]


def test_another_interposer_may_be_ahead(python, compiler, tmp_path):
    ahead = compiled(compiler, INTERPOSER, tmp_path / "libother.so", "-shared", "-fPIC")
    assert python("CDLL(None).hipFree(None)", ahead=ahead).calls["name"].to_list() == ["hipFree"]


def test_native_stacks_have_names_without_debug_information(runtimes, compiler, tmp_path):
    program = compiled(compiler, NESTED, tmp_path / "nested")
    subprocess.run([HIPSCOPE, "record", "-o", tmp_path / "capture", program, runtimes["KNOWN"]], check=True)
    recorded = Recorded(tmp_path / "capture")
    callers = recorded.calls.join(recorded.run.recorded(STACKS).filter(depth=1).collect(), on="stack").sort("id")
    assert callers["function"].to_list() == ["factor", "solve"] * 2
    assert recorded.calls["site"].n_unique() == 1
    assert "in wait_for_queue < solve < main" in recorded.text


def test_the_site_of_generated_python_is_the_file_that_ran_it(python, tmp_path):
    (tmp_path / "train.py").write_text("def step(hip):\n    exec('hip.hipFree(0)')\n")
    recorded = python(f"import sys; sys.path.append({str(tmp_path)!r}); import train; train.step(hip)")
    assert recorded.calls["site"].to_list() == [f"{tmp_path}/train.py:2"]
    assert "step" in recorded.run.recorded(STACKS).collect()["function"]


def test_a_newer_runtime_is_logged_once_and_then_known(runtimes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    program = script(runtimes["NEWER"], "hip.hipFutureSynchronize()")
    said = [subprocess.run([HIPSCOPE, "record", "-o", tmp_path / name, *program], capture_output=True) for name in "ab"]
    assert [b"log stands in" in result.stderr for result in said] == [True, False]
    first, second = (Recorded(tmp_path / name).calls["name", "site"].rows() for name in "ab")
    assert (first, second) == ([("hipFutureSynchronize", None)], [("hipFutureSynchronize", "<string>:2")])


def test_keep_last_keeps_the_end_and_the_births_of_what_is_alive(python, tmp_path):
    recorded = python(
        "hip.hipMalloc(byref(p), 111); hip.hipMalloc(byref(p), 222); hip.hipFree(p)\n"
        "for number in range(60_000): hip.hipMemset(16, 0, number)",
        keep_last_bytes=1 << 20,
    )
    assert 680_000 < sum(file.stat().st_size for file in tmp_path.iterdir() if file.suffix != ".pending") < 1_100_000
    births = recorded.calls.filter(name="hipMalloc")
    assert births["size_bytes", "created", "site"].rows() == [(111, 0x7F0000100000, "<string>:2")]
    fills = recorded.calls.filter(pl.col("name") == "hipMemset")["size_bytes"].to_list()
    assert fills == list(range(fills[0], 60_000))
    assert 0 < fills[0] < 50_000
    assert open_run([tmp_path]).sources[0].damage == []
