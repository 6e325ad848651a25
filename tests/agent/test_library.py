"""The preloaded library without ROCm: how it is built, and that it leaves other programs alone."""

import os
import platform
import subprocess
import sys
from ctypes import CDLL
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from hipscope.tracer.agent import library
from hipscope.tracer.agent.library import NoLibraryError, preload_library
from hipscope.tracer.agent.variables import Layer, recording_variables
from hipscope.tracer.agent.wrappers import wrappers
from hipscope.tracer.loading import open_run
from hipscope.tracer.tables.events import CALLS

GLIBC = tuple(int(number) for number in platform.libc_ver()[1].split(".") if number)

# The longest signature of rocBLAS has 29 parameters. rocSOLVER passes tolerances by value.
STAND_IN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <signal.h>
int rocblas_create_handle(long *handle) { *handle = 0xabc0; return 0; }
int rocblas_gemm_strided_batched_ex(long handle, PARAMETERS) { return (SUM) == 406 ? 0 : 11; }
int rocsolver_ssyevj(long handle, float tolerance) { return tolerance == 0.5f ? 0 : 11; }
int rocblas_sgemm(long handle) {
    if (getenv("TENSILE_DB")) fwrite("Kernel Cijk\n", 1, 12, stdout);
    return 0;
}
int rocblas_sdot(long handle) { return raise(SIGKILL); }
int rocblas_saxpy(long handle) { return 0; }
void call_for_ever(volatile int *calls) { for (;;) *calls += 1 + rocblas_saxpy(1); }
"""


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def stand_in(compiler, tmp_path_factory):
    names = [f"p{number}" for number in range(1, 29)]
    source = STAND_IN.replace("PARAMETERS", ", ".join(f"int {name}" for name in names)).replace("SUM", "+".join(names))
    path = tmp_path_factory.mktemp("stand-in") / "librocblas.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-x", "c", "-", "-o", path], input=source.encode(), check=True)
    return path


@pytest.fixture(scope="module")
def habits(compiler, tmp_path_factory):
    path, source = tmp_path_factory.mktemp("habits") / "habits", Path(__file__).with_name("habits.c")
    flags = ["-rdynamic", "-pthread", "-ldl", "-Wl,-z,now"]
    subprocess.run([compiler, source, "-o", path, *flags], check=True)
    return path


@pytest.fixture
def python(stand_in, tmp_path):
    """Runs Python code under the library, with `blas` a stand-in for rocBLAS that it loads late."""
    folder = tmp_path / "recording"
    folder.mkdir()

    def run(code, **more):
        variables = recording_variables(os.environ | more, folder, Layer.GPU, preload_library())
        start = f"from ctypes import *; import os; blas = CDLL({str(stand_in)!r}); handle = c_long()\n"
        return subprocess.run([sys.executable, "-c", start + code], env=variables, capture_output=True, text=True)

    run.folder = folder
    return run


def calls_in(folder):
    return open_run([folder]).recorded(CALLS).sort("id").collect()


def test_it_compiles_without_warnings(compiler):
    flags = [*library.FLAGS, f"-I{library.SOURCES}", "-Wall", "-Wextra", "-fsyntax-only", "-xc", "-"]
    command = [compiler, *flags, *library.SOURCES.glob("*.c")]
    assert subprocess.run(command, input=wrappers(), capture_output=True, text=True).stderr == ""


def test_its_files_have_no_cycle(compiler, tmp_path):
    """A name that libc has too, such as `getenv`, means libc's."""
    subprocess.run([compiler, "-c", *library.SOURCES.glob("*.c")], cwd=tmp_path, check=True)
    objects = [path.name for path in tmp_path.iterdir()]
    listing = subprocess.check_output(["nm", "-gAP", *objects], cwd=tmp_path, text=True)
    symbols = [line.split()[:3] for line in listing.splitlines()]
    owners = {name: file for file, name, kind in symbols if kind not in "Uw"}
    order = TopologicalSorter()
    for file, name, kind in symbols:
        if kind == "U" and name in owners and not hasattr(CDLL(None), name):
            order.add(file, owners[name])
    assert len(list(order.static_order())) == len(objects)


def test_it_is_built_once(compiler, monkeypatch):
    built = preload_library()
    monkeypatch.setenv("CC", "false")
    assert preload_library() == built


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [("CC", "no-such-compiler", "Set CC"), ("CC", "false", "could not build"), ("PATH", "", "Install gcc or clang")],
)
def test_without_a_working_compiler(empty_cache, monkeypatch, variable, value, advice):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(library, "_COMPILERS", ("cc",))
    monkeypatch.setenv(variable, value)
    with pytest.raises(NoLibraryError, match=advice):
        preload_library()


def test_a_cache_that_cannot_be_named_in_ld_preload_is_not_used(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my files"))
    built = preload_library()
    assert built.is_file()
    assert " " not in str(built)


def test_a_program_without_rocm_sees_nothing_of_it(python):
    probed = ("hipMalloc", "rocblas_zhemm", "rocprofiler_configure", "printf")
    result = python(f"print([hasattr(CDLL(None), name) for name in {probed}], len(os.listdir('/proc/self/task')))")
    assert (result.stdout, result.stderr) == ("[False, False, False, True] 1\n", "")
    assert not any(python.folder.iterdir())


@pytest.mark.parametrize(
    "habit",
    [
        "print_dlerror",
        "reload",
        "limit_file_size",
        "call_in_fiber",
        "fault_on_own_stack",
        "fault_on_small_stacks",
        pytest.param("print_after_fork", marks=pytest.mark.skipif(GLIBC < (2, 35), reason="needs _dl_find_object")),
        "exit_in_handler",
    ],
)
def test_a_correct_program_still_works(habits, stand_in, tmp_path, habit):
    under_library = recording_variables(os.environ, tmp_path, Layer.GPU, preload_library())
    plain, recorded = (
        subprocess.run([habits, habit, stand_in], env=variables, capture_output=True)
        for variables in (os.environ, under_library)
    )
    assert (recorded.returncode, recorded.stderr) == (plain.returncode, plain.stderr)
    assert plain.returncode == 0


def test_a_daemon_thread_may_go_on_calling_while_python_ends(python):
    """Python frees the thread's frames, which the debugging allocator then overwrites."""
    result = python(
        "import threading; allocate = CDLL(None).calloc; allocate.restype = POINTER(c_int); calls = allocate(1, 4)\n"
        "threading.Thread(target=blas.call_for_ever, args=[calls], daemon=True).start()\n"
        "while not calls[0]: pass",
        PYTHONMALLOC="debug",
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_a_file_of_the_programs_with_a_name_like_the_logs_is_its_own(python):
    path = python.folder / "runtime_stats.csv"
    python(f"c = CDLL(None); c.fopen.restype = c_void_p; c.fputs(b'mine', c_void_p(c.fopen({bytes(path)}, b'w')))")
    assert path.read_text() == "mine"


def test_arguments_pass_through_unchanged(python):
    result = python(
        "blas.rocblas_create_handle(byref(handle))\n"
        "print(blas.rocblas_gemm_strided_batched_ex(handle, *range(1, 29)))\n"
        "print(*(blas.rocsolver_ssyevj(handle, c_float(tolerance)) for tolerance in (0.5, 1)))"
    )
    assert result.stdout == "0\n0 11\n"
    assert calls_in(python.folder)["domain", "handle_address", "status"].rows() == [
        ("rocblas", 0xABC0, "rocblas_status_success"),
        ("rocblas", 0xABC0, "rocblas_status_success"),
        ("rocsolver", 0xABC0, "rocblas_status_success"),
        ("rocsolver", 0xABC0, "rocblas_status_invalid_value"),
    ]


@pytest.mark.parametrize(("given", "shown"), [({}, ""), ({"TENSILE_DB": "0x40"}, "Kernel Cijk\n")])
def test_tensiles_dump_reaches_stdout_only_if_the_user_asked_for_it(python, given, shown):
    result = python("blas.rocblas_sgemm(handle); CDLL(None).puts(b'own')", **given)
    assert result.stdout == f"{shown}own\n"
    assert "Kernel Cijk" in open_run([python.folder]).sources[0].lines.lines(1, 99)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the library does not know this Python's frames")
def test_a_call_from_python_has_the_programs_own_line(python):
    python(
        "blas.rocblas_sgemm(handle)\n"
        "import heapq\n"
        "heapq.nsmallest(1, [1], key=blas.rocblas_sgemm)\n"
        "def inner():\n"
        "    return [blas.rocblas_sgemm(handle) for _ in range(2)]\n"
        "inner()"
    )
    assert calls_in(python.folder)["site"].to_list() == ["<string>:2", "<string>:4", "<string>:6", "<string>:6"]


def test_the_last_record_survives_sigkill(python):
    python("blas.rocblas_sgemm(handle); blas.rocblas_sdot(handle)")
    assert calls_in(python.folder)["name", "status"].rows() == [
        ("rocblas_sgemm", "rocblas_status_success"),
        ("rocblas_sdot", None),
    ]


def test_fork_and_exec_each_start_a_log(python):
    python(
        "import sys; blas.rocblas_sgemm(handle)\n"
        "if os.fork() == 0:\n"
        "    blas.rocblas_create_handle(byref(handle))\n"
        "    again = f'import ctypes; ctypes.CDLL({blas._name!r}).rocsolver_ssyevj(0)'\n"
        "    os.execv(sys.executable, [sys.executable, '-c', again])\n"
        "os.wait(); blas.rocblas_sgemm(handle)"
    )
    by_file = calls_in(python.folder).group_by("source").agg("name")["name"].to_list()
    assert sorted(by_file) == [["rocblas_create_handle"], ["rocblas_sgemm"] * 2, ["rocsolver_ssyevj"]]


def test_threads_do_not_mix_their_records(python):
    python(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "list(ThreadPoolExecutor(4).map(lambda number: blas.rocblas_sgemm(c_long(number)), range(1, 3001)))"
    )
    calls = calls_in(python.folder)
    assert sorted(calls["handle_address"]) == list(range(1, 3001))
    assert (calls["status"].null_count(), calls["parent"].count()) == (0, 0)
