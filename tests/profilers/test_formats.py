"""One run, saved by each profiler, gives the same tables."""

import gzip
from dataclasses import replace

import pytest

from hipscope.tracer.base.zstd import zstd
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import TABLES, table
from tests.support import profiles
from tests.support.profiles import BUFFER, COPY, GEMM, LAUNCHES, PID, SCALE, T0, kineto_event, rows

WITH_CALLS = [
    *(profiles.rocprofv3_csv, profiles.rocprofv3_json, profiles.rocpd, profiles.rpd, profiles.kineto),
    *(profiles.rocprof_v1_json, profiles.rocprof_v1_database),
]
SHAPE = ("groups_x", "groups_y", "groups_z", "block_x", "block_y", "block_z")
KERNELS = [(k.kernel, *k.groups, *k.block, k.start_ns, k.end_ns) for k in LAUNCHES]


def kernels(*paths):
    return rows("dispatches", *paths)["kernel", *SHAPE, "start_ns", "end_ns"].rows()


@pytest.mark.parametrize("write", WITH_CALLS)
def test_kernels_calls_and_copies_are_tied_together(write, tmp_path):
    run = open_run([write(tmp_path)])
    calls, dispatches, copies = (table(run, name).collect() for name in ("calls", "dispatches", "copies"))

    assert dispatches["kernel", *SHAPE, "start_ns", "end_ns"].rows() == KERNELS
    assert calls["name"].to_list() == ["hipMalloc", "hipMemcpy", "hipLaunchKernel", "hipExtModuleLaunchKernel"]
    assert dispatches["call"].to_list() == calls["id"].to_list()[2:]
    assert calls["id"][2] < dispatches["id"][0] < calls["id"][3] < dispatches["id"][1]
    assert dispatches["stream"].to_list() == [1, 1]
    assert copies["call", "direction", "start_ns", "end_ns", "stream"].rows() == [(calls["id"][1], "HtoD", *COPY, 0)]
    assert table(run, "processes").collect()["pid"].to_list() == [PID]
    assert not any(source.damage or source.unknown for source in run.sources)
    assert not check(run).findings


@pytest.mark.parametrize("write", [profiles.rocprof_v1_csv, profiles.rocprof_v2_csv])
def test_a_grid_that_is_multiplied_out_has_no_y_or_z(write, tmp_path):
    found = rows("dispatches", write(tmp_path))["kernel", "groups_x", "groups_y", "line"].rows()
    assert found == [(SCALE, 16, None, 2), (GEMM, 128, None, 3)]


@pytest.mark.parametrize("write", [profiles.rocpd, profiles.kineto, profiles.rocprof_v1_csv])
@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_compressed_and_renamed(write, compress, tmp_path):
    path = write(tmp_path)
    renamed = tmp_path / "odd [name]?#.bin"
    renamed.write_bytes(compress(path.read_bytes()))
    assert kernels(renamed) == kernels(path)


@pytest.mark.parametrize("write", [profiles.rocprofv3_json, profiles.rocpd, profiles.rpd, profiles.kineto])
def test_markers_are_read_and_the_environment_is_not(write, tmp_path):
    run = open_run([write(tmp_path)])
    assert table(run, "markers").collect()["text", "start_ns"].rows() == [("step 1", T0 + 16_000)]
    assert not any(profiles.SECRET in str(table(run, name, internal=True).collect().rows()) for name in TABLES)


@pytest.mark.parametrize("write", [profiles.rocprofv3_csv, profiles.rpd, profiles.kineto, profiles.rocprof_v1_json])
def test_allocations(write, tmp_path):
    assert rows("allocations", write(tmp_path))["kind", "address", "size_bytes"].rows() == [("device", BUFFER, 4096)]


def test_a_pointer_that_is_not_the_allocation_makes_no_buffer(tmp_path):
    assert rows("allocations", profiles.rocpd(tmp_path)).is_empty()
    assert rows("allocations", profiles.kineto(tmp_path, pointer=0x8C000000060001)).is_empty()


def test_only_the_low_half_of_a_saved_result_is_the_status(tmp_path):
    assert set(rows("calls", profiles.rocprofv3_json(tmp_path))["status"]) == {"hipSuccess"}


@pytest.mark.parametrize(("result", "status"), [(701, "hipErrorLaunchOutOfResources"), (70001, "hipError 70001")])
def test_a_result_has_the_name_that_a_log_would_give(result, status, tmp_path):
    path = profiles.rocprofv3_json(tmp_path)
    path.write_text(path.read_text().replace(str(7 << 32), str(result)))
    assert set(rows("calls", path)["status"]) == {status}


def test_early_kineto_on_the_sdk_swaps_grid_and_block(tmp_path):
    assert kernels(profiles.kineto(tmp_path, sdk=True)) == KERNELS


@pytest.mark.parametrize(
    ("call", "grid", "groups"),
    [("hipLaunchKernel", 1024, 1024), ("hipModuleLaunchKernel", 4, 4), ("hipExtModuleLaunchKernel", 1024, 4)],
)
def test_later_kineto_gives_the_grid_in_the_unit_of_the_call(tmp_path, call, grid, groups):
    shape = {"grid": [grid, 1, 1], "block": [256, 1, 1], "correlation": 1}
    events = [
        kineto_event("cuda_runtime", call, 1_000, 2_000, **shape),
        kineto_event("kernel", "k", 3_000, 4_000, **shape),
    ]
    path = profiles.kineto_file(tmp_path / "trace.json", events, **{"rocprofiler-sdk_version": 1.3})
    assert rows("dispatches", path)["groups_x", "block_x"].rows() == [(groups, 256)]


def test_rocpd_with_a_minor_version_is_read(tmp_path):
    assert kernels(profiles.rocpd(tmp_path, version="3.0.4")) == KERNELS


def test_kineto_states_rank_version_and_its_base_time(tmp_path):
    base_ns = 1_759_300_074_000_000_000
    path = profiles.kineto_file(
        tmp_path / "t", [kineto_event("kernel", "k", 1_001, 2_003)], baseTimeNanoseconds=base_ns
    )
    assert rows("processes", path)["rank", "hip_version"].rows() == [(3, "7.2.53211")]
    assert rows("dispatches", path)["start_ns", "end_ns", "groups_x"].rows() == [
        (base_ns + 1_001, base_ns + 2_003, None)
    ]


def test_a_trace_may_begin_with_a_large_key_of_another_tool(tmp_path):
    path = profiles.kineto(tmp_path)
    path.write_text(path.read_text().replace("{", '{"notes": "' + "x" * 600_000 + '", ', 1))
    assert kernels(path) == KERNELS


def test_a_log_that_begins_with_json_is_still_a_log(log):
    log.lines.insert(0, '{"step": 1}')
    log.launch("k")
    log.print('{"traceEvents": []}')
    assert rows("dispatches", log.save())["kernel"].to_list() == ["k"]


def test_agents_count_cpus_and_devices_do_not(tmp_path):
    folder = profiles.rocprofv3_csv(tmp_path)
    assert rows("devices", folder)["device", "arch", "compute_units"].rows() == [(0, "gfx942", 304), (1, "gfx942", 304)]
    assert set(rows("dispatches", folder)["device"]) == {1}


def test_stream_zero_is_the_null_stream(tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv", [replace(LAUNCHES[0], stream=5), replace(LAUNCHES[1], stream=0)])
    assert rows("streams", path)["stream", "kind"].rows() == [(0, "null"), (1, "unknown")]


def test_with_hsa_tracing_a_kernel_belongs_to_the_hip_call_around_its_own(tmp_path):
    launch = LAUNCHES[0]
    profiles.kernel_csv(tmp_path / "a_kernel_trace.csv", [replace(launch, correlation=650)])
    profiles.api_csv(tmp_path / "a_hip_api_trace.csv", profiles.calls_of([launch]))
    inner = ("hsa_signal_store_screlease", 650, launch.called_ns + 10, launch.called_ns + 20)
    profiles.api_csv(tmp_path / "a_hsa_api_trace.csv", [inner], "HSA_CORE_API")
    assert rows("dispatches", tmp_path)["call"][0] == rows("calls", tmp_path).filter(domain="hip")["id"].item()


def test_a_copy_sent_in_pieces_is_one_copy(tmp_path):
    profiles.api_csv(tmp_path / "a_hip_api_trace.csv", [("hipMemcpy", 2, T0, T0 + 900)])
    profiles.copy_csv(tmp_path / "a_memory_copy_trace.csv", [(2, T0 + 100, T0 + 200), (2, T0 + 300, T0 + 400)])
    assert rows("copies", tmp_path)["start_ns", "end_ns"].rows() == [(T0 + 100, T0 + 400)]


def test_each_prefix_in_a_folder_is_a_process(tmp_path):
    later = [replace(k, start_ns=k.start_ns + 1, end_ns=k.end_ns + 1) for k in LAUNCHES]
    for pid, launches in ((100, LAUNCHES), (101, later)):
        profiles.rocprofv3_csv(tmp_path, pid, launches)
    found = rows("dispatches", tmp_path).join(rows("calls", tmp_path), left_on="call", right_on="id")
    assert sorted(found["process", "process_right"].rows()) == [(0, 0), (0, 0), (1, 1), (1, 1)]


def test_a_counter_file_repeats_each_dispatch(tmp_path):
    path = tmp_path / "counters.csv"
    header = "Dispatch_Id,Agent_Id,Queue_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value\n"
    path.write_text(header + "1,4,1,640,k,64,TCC_HIT_sum,9.0\n1,4,1,640,k,64,TCC_MISS_sum,2.0\n")
    assert rows("dispatches", path)["kernel", "groups_x"].rows() == [("k", 10)]


def test_a_capture_keeps_the_rows_and_the_lines(tmp_path, hipscope):
    folder = profiles.rocprofv3_csv(tmp_path / "set")
    assert hipscope("import", folder, "-o", tmp_path / "capture").status == 0
    run = open_run([tmp_path / "capture"])
    first = table(run, "dispatches").collect().row(0, named=True)
    assert kernels(tmp_path / "capture") == KERNELS
    assert SCALE in run.line(first["source"], first["line"])
