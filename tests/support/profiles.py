"""Writes one small run in each profiler's format. Column names, keys and quirks are those of real files."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import table

PID = 4242
T0 = 8_059_278_208_000_000  # sixteen digits, which a float cannot hold
STREAM, BUFFER, HOST = 0x55F013360100, 0x7F1000000000, 0x55F020000010
SCALE = "void scale<float, 4>(float*, int)"
GEMM = "Cijk_Ailk_Bljk_SB_MT64x64x16"
SECRET = "hunter2"


@dataclass(frozen=True)
class Launch:
    kernel: str
    groups: tuple[int, int, int]
    called_ns: int
    start_ns: int
    end_ns: int
    call: str = "hipLaunchKernel"
    block: tuple[int, int, int] = (256, 1, 1)
    stream: int = 1
    correlation: int = 0

    @property
    def items(self):
        return tuple(groups * block for groups, block in zip(self.groups, self.block, strict=True))

    @property
    def asked(self):
        """The grid in the call's own unit."""
        return self.items if self.call == "hipExtModuleLaunchKernel" else self.groups

    @property
    def returned_ns(self):
        return self.called_ns + 3_000


def numbered(launches):
    return [replace(launch, correlation=10 + index) for index, launch in enumerate(launches)]


LAUNCHES = numbered(
    [
        Launch(SCALE, (8, 2, 1), T0 + 20_000, T0 + 31_001, T0 + 41_003),
        Launch(GEMM, (32, 4, 1), T0 + 25_000, T0 + 45_005, T0 + 145_007, "hipExtModuleLaunchKernel"),
    ]
)
MALLOC = (T0 + 1_000, T0 + 4_000)
MEMCPY = (T0 + 5_000, T0 + 15_000)
COPY = (T0 + 7_000, T0 + 12_000)


def rows(name, *paths):
    return table(open_run(paths), name).collect()


def _csv(path, header, lines):
    def spelled(values):
        return ",".join(f'"{value}"' if isinstance(value, str) else str(value) for value in values) + "\n"

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(spelled(header.split()) + "".join(map(spelled, lines)))
    return path


def kernel_csv(path, launches=LAUNCHES):
    header = (
        "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id Start_Timestamp "
        "End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Workgroup_Size_X "
        "Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z"
    )
    lines = []
    for index, k in enumerate(launches, 1):
        ids = "Agent 2", 1, k.stream, PID, index, 7, k.kernel, k.correlation
        registers = 0, 0, 8, 0, 16
        lines.append(("KERNEL_DISPATCH", *ids, k.start_ns, k.end_ns, *registers, *k.block, *k.items))
    return _csv(path, header, lines[::-1])  # real files are not in time order


def api_csv(path, calls, domain="HIP_RUNTIME_API_EXT", pid=PID):
    """`calls` are (name, correlation, start, end)."""
    header = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
    return _csv(path, header, [(domain, name, pid, pid, *rest) for name, *rest in calls])


def calls_of(launches):
    return [(k.call, k.correlation, k.called_ns, k.returned_ns) for k in launches]


def copy_csv(path, copies):
    header = (
        "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp End_Timestamp"
    )
    return _csv(
        path, header, [("MEMORY_COPY", "MEMORY_COPY_HOST_TO_DEVICE", 0, "Agent 0", "Agent 2", *c) for c in copies]
    )


def rocprofv3_csv(folder, pid=PID, launches=LAUNCHES):
    kernel_csv(folder / f"{pid}_kernel_trace.csv", launches)
    calls = [("hipMalloc", 1, *MALLOC), ("hipMemcpy", 2, *MEMCPY), *calls_of(launches)]
    api_csv(folder / f"{pid}_hip_api_trace.csv", calls, pid=pid)
    copy_csv(folder / f"{pid}_memory_copy_trace.csv", [(2, *COPY)])
    _csv(
        folder / f"{pid}_memory_allocation_trace.csv",
        "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp End_Timestamp",
        [("MEMORY_ALLOCATION", "MEMORY_ALLOCATION_ALLOCATE", "Agent 2", 4096, f"{BUFFER:#018x}", 1, *MALLOC)],
    )
    _csv(
        folder / f"{pid}_agent_info.csv",
        "Node_Id Logical_Node_Id Agent_Type Cu_Count Name Product_Name",
        [(0, 0, "CPU", 64, "EPYC", "EPYC"), *((node, node, "GPU", 304, "gfx942", "MI300X") for node in (1, 2))],
    )
    return folder


def _sdk_calls():
    """(name, correlation, start, end, arguments), with dim3 backwards as rocprofiler-sdk prints it."""
    yield "hipMalloc", 1, *MALLOC, {"ptr": "0x7ffc70b3d000", "size": "4096"}
    yield "hipMemcpy", 2, *MEMCPY, {"dst": hex(BUFFER), "src": hex(HOST), "sizeBytes": "4096", "kind": "HostToDevice"}
    for k in LAUNCHES:
        if k.call == "hipLaunchKernel":
            shape = {
                n: "{{z={2}, y={1}, x={0}}}".format(*v) for n, v in (("numBlocks", k.groups), ("dimBlocks", k.block))
            }
        else:
            shape = {f"globalWorkSize{a}": str(n) for a, n in zip("XYZ", k.items, strict=True)}
            shape |= {f"localWorkSize{a}": str(n) for a, n in zip("XYZ", k.block, strict=True)}
        yield k.call, k.correlation, k.called_ns, k.returned_ns, shape | {"stream": hex(STREAM)}


def rocprofv3_json(folder):
    def record(kind, operation, correlation, start_ns, end_ns, **more):
        times = {"start_timestamp": start_ns, "end_timestamp": end_ns}
        who = {"thread_id": PID, "correlation_id": {"internal": correlation, "external": 0}}
        return {"kind": kind, "operation": operation, **who, **times, **more}

    def dispatch(index, k):
        ids = {"agent_id": {"handle": 902}, "queue_id": {"handle": 16}, "kernel_id": index, "dispatch_id": index}
        shape = {
            "workgroup_size": dict(zip("xyz", k.block, strict=True)),
            "grid_size": dict(zip("xyz", k.items, strict=True)),
        }
        return record(3, 2, k.correlation, k.start_ns, k.end_ns, dispatch_info=ids | shape, stream_id={"handle": 1})

    calls = list(_sdk_calls())
    kinds = {
        "NONE": [],
        "HIP_RUNTIME_API_EXT": [call[0] for call in calls],
        "MEMORY_COPY": ["MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_HOST", "MEMORY_COPY_HOST_TO_DEVICE"],
        "KERNEL_DISPATCH": [],
        "MARKER_CORE_RANGE_API": ["roctxMarkA", "roctxThreadRangeA"],
    }
    sides = {"src_agent_id": {"handle": 900}, "dst_agent_id": {"handle": 902}}
    entry = {
        "metadata": {"pid": PID, "command": ["./app", f"--token={SECRET}"]},
        "agents": [{"id": {"handle": 902}, "type": 2, "name": "gfx942", "product_name": "MI300X", "cu_count": 304}],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": names} for kind, names in kinds.items()],
            "marker_api": [{"key": 3, "value": "step 1"}],
        },
        "kernel_symbols": [
            {"kernel_id": index, "kernel_name": name and f"{name}.kd", "formatted_kernel_name": name}
            for index, name in enumerate(["", *(k.kernel for k in LAUNCHES)])
        ],
        "buffer_records": {
            "kernel_dispatch": [dispatch(index, k) for index, k in enumerate(LAUNCHES, 1)],
            "hip_api": [
                record(
                    1,
                    index,
                    *call,
                    args=[{"name": n, "value": v} for n, v in args.items()],
                    retval={"uint64_t_retval": 7 << 32},
                )
                for index, (_, *call, args) in enumerate(calls)
            ],
            "marker_api": [record(4, 1, 3, T0 + 16_000, T0 + 30_000)],
            "memory_copy": [record(2, 2, 2, *COPY, **sides, bytes=4096, stream_id={"handle": 0})],
        },
    }
    path = folder / f"{PID}_results.json"
    path.write_text(json.dumps({"rocprofiler-sdk-tool": [entry]}, separators=(",", ":")))
    return path


def database(path, tables):
    """`tables` maps `name column column…` to rows."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for heading, values in tables.items():
            name, *columns = (f'"{word}"' for word in heading.split())
            connection.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", values)
    return path


def rocpd(folder, version="3", launches=LAUNCHES):
    def dispatch(index, k):
        kernel_id, event_id = 2 if k.kernel == GEMM else 1, 100 + k.correlation
        return PID, PID, 2, kernel_id, index, 16, 1, k.start_ns, k.end_ns, *k.block, *k.items, event_id

    calls = list(_sdk_calls())
    strings = ["HIP_RUNTIME_API_EXT", "MARKER_CORE_RANGE_API", "MEMORY_COPY_HOST_TO_DEVICE", *(c[0] for c in calls)]
    shape = " ".join(f"{size}_size_{axis}" for size in ("workgroup", "grid") for axis in "xyz")
    tables = {
        "metadata tag value": [("schema_version", version)],
        "string id string": list(enumerate(strings)),
        "info_process id pid command environment": [(PID, PID, f"./app {SECRET}", json.dumps({"TOKEN": SECRET}))],
        "info_agent id type name product_name extdata": [(2, "GPU", "gfx942", "MI300X", '{"cu_count":304}')],
        "info_kernel_symbol id kernel_name": [(1, f"{SCALE}.kd"), (2, f"{GEMM}.kd")],
        "event id category_id stack_id correlation_id extdata": [
            *((call[1], 0, call[1], 0, "{}") for call in calls),
            (3, 1, 3, 0, '{"message":"step 1"}'),
            (4, 2, 2, 0, "{}"),
            *((100 + k.correlation, 2, k.correlation, 0, "{}") for k in launches),
        ],
        "region pid tid start end name_id event_id": [
            *((PID, PID, start, end, strings.index(name), event) for name, event, start, end, _ in calls),
            (PID, PID, T0 + 16_000, T0 + 30_000, 1, 3),
        ],
        "arg event_id position name value": [(c[1], n, *arg) for c in calls for n, arg in enumerate(c[4].items())],
        "memory_copy pid tid start end name_id src_agent_id dst_agent_id size stream_id event_id": [
            (PID, PID, *COPY, 2, 0, 2, 4096, 0, 4)
        ],
        f"kernel_dispatch pid tid agent_id kernel_id dispatch_id queue_id stream_id start end {shape} event_id": [
            dispatch(index, k) for index, k in enumerate(launches, 1)
        ],
    }
    suffixed = {f"rocpd_{heading.replace(' ', '_00003fdc_92cb ', 1)}": values for heading, values in tables.items()}
    return database(folder / f"{PID}_results.db", suffixed)


def rpd(folder):
    malloc = f"ptr={BUFFER:#x} | size=0x1000"
    strings = ["", "hipMalloc", malloc, "hipMemcpy", "CopyHostToDevice", "KernelExecution", "UserMarker", "step 1"]
    strings += [name for k in LAUNCHES for name in (k.call, k.kernel)] + ["OpTable::writeRows"]
    big = 1 << 33
    tables = {
        "rocpd_metadata tag value": [("schema_version", "2")],
        "rocpd_string id string": list(enumerate(strings)),
        "rocpd_api id pid tid start end apiName_id args_id": [
            (1, PID, PID, *MALLOC, 1, 2),
            (2, PID, PID, *MEMCPY, 3, 0),
            (3, PID, PID, T0 + 16_000, T0 + 30_000, 6, 7),
            (4, PID, PID, T0, T0 + 1, len(strings) - 1, 0),
            *((big + k.correlation, PID, PID, k.called_ns, k.returned_ns, strings.index(k.call), 0) for k in LAUNCHES),
        ],
        "rocpd_op id gpuId queueId start end description_id opType_id": [
            (2, 2, 0, *COPY, 0, 4),
            *((k.correlation, 2, 0, k.start_ns, k.end_ns, strings.index(k.kernel), 5) for k in LAUNCHES),
        ],
        "rocpd_api_ops api_id op_id": [(2, 2), *((big + k.correlation, k.correlation) for k in LAUNCHES)],
        "rocpd_kernelapi api_ptr_id stream gridX gridY gridZ workgroupX workgroupY workgroupZ groupSegmentSize": [
            (big + k.correlation, hex(STREAM), *k.asked, *k.block, 0) for k in LAUNCHES
        ],
        "rocpd_copyapi api_ptr_id stream size width height kind dst src": [
            (2, "0x0", 4096, "", "", 1, hex(BUFFER), hex(HOST))
        ],
    }
    return database(folder / "trace.rpd", tables)


def kineto_event(category, name, start_ns, end_ns, **args):
    """As text, since a float would lose the nanoseconds."""
    pid, tid = (PID, PID) if category in ("cuda_runtime", "user_annotation") else (9, 0)
    times = ", ".join(
        f'"{key}": {ns // 1000}.{ns % 1000:03}' for key, ns in (("ts", start_ns), ("dur", end_ns - start_ns))
    )
    event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "args": args}
    return f"{json.dumps(event)[:-1]}, {times}}}"


def kineto_file(path, events, **header):
    header = {"schemaVersion": 1, "hip_runtime_version": 70253211, "distributedInfo": {"rank": 3}} | header
    path.write_text(f'\n{json.dumps(header)[:-1]},\n "traceEvents": [\n' + ",\n".join(events) + "\n]}")
    return path


def kineto(folder, *, sdk=False, pointer=BUFFER):
    copy = {"dst": hex(BUFFER), "src": hex(HOST), "bytes": 4096, "kind": 1}
    events = [
        kineto_event("cuda_runtime", "hipMalloc", *MALLOC, correlation=1, ptr=hex(pointer), bytes=4096),
        kineto_event("cuda_runtime", "hipMemcpy", *MEMCPY, correlation=2, **copy),
        kineto_event("gpu_memcpy", "Memcpy HtoD (Host -> Device)", *COPY, correlation=2, device=9, stream=0),
        kineto_event("user_annotation", "step 1", T0 + 16_000, T0 + 30_000),
        '{"ph": "M", "name": "process_name", "pid": "Spans", "tid": 0, "args": {}}',
    ]
    for k in LAUNCHES:
        shape = {"grid": k.block, "block": k.items} if sdk else {"grid": k.asked, "block": k.block}
        shape["correlation"] = k.correlation
        events.append(kineto_event("cuda_runtime", k.call, k.called_ns, k.returned_ns, **shape))
        events.append(kineto_event("kernel", k.kernel, k.start_ns, k.end_ns, device=9, stream=1, **shape))
    header = {"rocprofiler-sdk_version" if sdk else "roctracer_version": 1.0, "environment": {"TOKEN": SECRET}}
    return kineto_file(
        folder / "trace.json", events, deviceProperties=[{"id": 0, "name": "MI300X", "numSms": 304}], **header
    )


def _v1_records():
    """(table, Index, Name, begin, end, args)."""
    yield "HIP", 1, "hipMalloc", *MALLOC, f"( ptr({BUFFER:#x}) size(4096))"
    yield "HIP", 2, "hipMemcpy", *MEMCPY, f"( dst({BUFFER:#x}) src({HOST:#x}) sizeBytes(4096) kind(1))"
    yield "COPY", 2, "CopyHostToDevice", *COPY, None
    for k in LAUNCHES:
        if k.call == "hipLaunchKernel":
            shape = "numBlocks({{z({2}) y({1}) x({0}}}) dimBlocks({{z({5}) y({4}) x({3}}})".format(*k.groups, *k.block)
        else:
            names = [f"{size}WorkSize{axis}" for size in ("global", "local") for axis in "XYZ"]
            shape = " ".join(f"{name}({n})" for name, n in zip(names, k.items + k.block, strict=True))
        yield "HIP", k.correlation, k.call, k.called_ns, k.returned_ns, f"( kernel({k.kernel}) {shape} stream(1))"
        yield "OPS", k.correlation, k.kernel, k.start_ns, k.end_ns, None


def rocprof_v1_json(folder):
    events = [{}]
    for name_of_table, index, name, begin_ns, end_ns, args in _v1_records():
        is_call = name_of_table == "HIP"
        place = {"pid": 2, "tid": PID} if is_call else {"pid": 8, "tid": 1}
        facts = {"BeginNs": begin_ns, "EndNs": end_ns, "pid": PID, "tid": PID, "Name": name}
        facts |= {"args": args} if is_call else {"dev-id": 2, "queue-id": 0, "stream-id": int(name_of_table == "OPS")}
        texts = {key: str(value) for key, value in (place | {"ts": begin_ns // 1000}).items()}
        events.append({"ph": "X", "name": name, **texts, "args": {key: str(value) for key, value in facts.items()}})
        at_us = (begin_ns + end_ns) // 2000 if is_call else begin_ns // 1000
        events.append({"ts": at_us, "ph": "s" if is_call else "t", "cat": "DataFlow", "id": index, **place})
    path = folder / "results.json"
    path.write_text('{ "traceEvents":' + json.dumps(events) + "}")
    return path


def rocprof_v1_database(folder):
    records = list(_v1_records())
    tables = {"HIP Index Name BeginNs EndNs args pid tid": [(*r[1:], PID, PID) for r in records if r[0] == "HIP"]}
    for name in ("OPS", "COPY"):
        values = [(*r[1:5], 2, 0, int(name == "OPS"), PID, PID) for r in records if r[0] == name]
        tables[f"{name} Index Name BeginNs EndNs dev-id queue-id stream-id pid tid"] = values
    return database(folder / "results.db", tables)


def _flat(k):
    return k.items[0] * k.items[1] * k.items[2], k.block[0] * k.block[1] * k.block[2]


def rocprof_v1_csv(folder, launches=LAUNCHES):
    header = "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr DispatchNs BeginNs EndNs CompleteNs"
    lines = [
        (n, f"{k.kernel} [clone .kd]", 2, 0, n, PID, PID, *_flat(k), 0, 0, k.called_ns, k.start_ns, k.end_ns, k.end_ns)
        for n, k in enumerate(launches)
    ]
    return _csv(folder / "results.csv", header, lines)


def rocprof_v2_csv(folder):
    header = "Dispatch_ID GPU_ID Queue_ID PID TID Grid_Size Workgroup_Size Kernel_Name Start_Timestamp End_Timestamp"
    lines = [(n, 9, 1, PID, PID, *_flat(k), f"{k.kernel} (.kd)", k.start_ns, k.end_ns) for n, k in enumerate(LAUNCHES)]
    return _csv(folder / "results_app.csv", header, lines)
