"""The tables that readers fill. Unknown is null, never 0."""

from tracer.tables.schema import ID, LAUNCH_SHAPE, ORIGIN, PROCESS, THREAD, Column, Kind, Table

_CALL = Column("call", Kind.EVENT, "The row of `calls` that issued it")
_STREAM = Column("stream", Kind.INTEGER, "Its row in `streams`, within the process", derived=True)
_STREAM_KEY = Column("stream_key", Kind.TEXT, "A profiler's own stream id, unique within the process", internal=True)
NULL_STREAM_KEY = "null/"
"""How `stream_key` begins for a null stream. The device follows."""
_DEVICE = Column("device", Kind.INTEGER, "Its row in `devices`, within the process")
_KERNEL = (
    Column("kernel", Kind.TEXT, "The kernel's name, demangled"),
    Column("symbol", Kind.TEXT, "The name as the source gave it, where that differs"),
)
_GPU_TIMES = (
    Column("start_ns", Kind.INTEGER, "When the GPU began it"),
    Column("end_ns", Kind.INTEGER, "When the GPU finished it"),
)

PROCESSES = Table(
    "processes",
    "One row per process of the run.",
    (
        Column("process", Kind.PROCESS, "The process's number, from 0"),
        Column("pid", Kind.INTEGER, "The operating system's id"),
        Column("rank", Kind.INTEGER, "Its rank in the job, from a launcher's prefix, the file's name or the trace"),
        Column("label", Kind.TEXT, "The prefix that a launcher put before its lines", internal=True),
        Column("hip_version", Kind.TEXT, "The HIP version, where the source states it"),
        Column("log_level", Kind.INTEGER, "The highest `AMD_LOG_LEVEL` among its lines; null without a runtime log"),
        Column("command", Kind.TEXT, "The recorded command line"),
        Column("ending", Kind.TEXT, "How a recorded process ended: `exited`, `signalled` or `unknown`"),
        Column("exit_status", Kind.INTEGER, "Its exit status"),
        Column("signal", Kind.TEXT, "The signal that ended it, such as `SIGSEGV`"),
        Column("crash_address", Kind.ADDRESS, "The address of the host access that crashed it"),
        Column("stack", Kind.TEXT, "The stack at that crash, a frame a line"),
        Column("crash_line", Kind.INTEGER, "The line that records that crash", internal=True),
        Column("is_cut", Kind.BOOLEAN, "Its recording stopped early, and it went on", internal=True),
        Column("profiled", Kind.BOOLEAN, "A profiler file describes it", internal=True),
        Column("prefix_style", Kind.TEXT, "The first release with its kind of log prefix", internal=True),
        Column("shader_line", Kind.INTEGER, "The runtime's source line that prints `ShaderName`", internal=True),
        Column("graph_launch_line", Kind.INTEGER, "The runtime's source line of `hipGraphLaunch`", internal=True),
        *ORIGIN,
    ),
)

DEVICES = Table(
    "devices",
    "One row per GPU that a process saw.",
    (
        PROCESS,
        Column("device", Kind.INTEGER, "The GPU's index, from 0"),
        Column("arch", Kind.TEXT, "Its target, such as `gfx942`"),
        Column("name", Kind.TEXT, "Its product name"),
        Column("compute_units", Kind.INTEGER, "Compute units"),
        Column("memory_bytes", Kind.INTEGER, "Device memory"),
        Column("max_threads_per_block", Kind.INTEGER, "The largest workgroup"),
        Column("max_shared_bytes", Kind.INTEGER, "The most shared memory of one workgroup"),
        *ORIGIN,
    ),
)

CALLS = Table(
    "calls",
    "One row per API call entered.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("domain", Kind.TEXT, "`hip` (with `__hip*`), `rocblas`, `rocsolver`, `hipblaslt`, `hsa` or `rccl`"),
        Column("name", Kind.TEXT, "The function"),
        Column("args", Kind.TEXT, "Its arguments, as the source printed them"),
        Column("status", Kind.TEXT, "What it returned, such as `hipSuccess`; null if the source does not say"),
        Column("start_ns", Kind.INTEGER, "Host time of the entry"),
        Column("end_ns", Kind.INTEGER, "Host time of the return"),
        Column("parent", Kind.EVENT, "The library call that it was made inside"),
        Column("site", Kind.TEXT, "Where the program made it: file and line, or module and offset"),
        _STREAM,
        Column("end_id", Kind.EVENT, "The place of its return in the order of ids", internal=True),
        Column("end_line", Kind.INTEGER, "The line of its return", internal=True),
        Column("stream_address", Kind.ADDRESS, "0 for the null stream, 1 legacy, 2 per-thread", internal=True),
        Column("event_address", Kind.ADDRESS, "The event; of two, the start event", internal=True),
        Column("stop_event_address", Kind.ADDRESS, "The second event", internal=True),
        Column("handle_address", Kind.ADDRESS, "The library handle", internal=True),
        Column("object_address", Kind.ADDRESS, "The function, module, graph or exec acted on", internal=True),
        Column("created", Kind.ADDRESS, "The pointer or handle that it made", internal=True),
        Column("dst", Kind.ADDRESS, "Memory written, freed, registered or given as workspace", internal=True),
        Column("src", Kind.ADDRESS, "Memory read", internal=True),
        Column("size_bytes", Kind.INTEGER, "Bytes copied, set, allocated or offered as workspace", internal=True),
        Column("row_bytes", Kind.INTEGER, "Of a 2D copy or fill, the contiguous bytes of a row", internal=True),
        Column("flags", Kind.INTEGER, "The flags or mode argument", internal=True),
        Column("device", Kind.INTEGER, "The device that it selects or reports", internal=True),
        *(Column(column.name, column.kind, column.doc, internal=True) for column in LAUNCH_SHAPE),
        *ORIGIN,
    ),
)

DISPATCHES = Table(
    "dispatches",
    "One row per kernel sent to the GPU, the runtime's own `__amd_rocclr_*` included.",
    (
        ID,
        PROCESS,
        THREAD,
        _CALL,
        *_KERNEL,
        *LAUNCH_SHAPE,
        Column("scratch_bytes", Kind.INTEGER, "Private memory per work-item"),
        _STREAM,
        _DEVICE,
        Column("queue", Kind.ADDRESS, "The hardware queue, which streams may share"),
        *_GPU_TIMES,
        Column("graph", Kind.INTEGER, "The row of `graphs` whose launch ran it", derived=True),
        Column("launch", Kind.EVENT, "The key of its rows in `kernel_args`", derived=True),
        Column("kernarg_address", Kind.ADDRESS, "Where its arguments lay", internal=True),
        Column("exact_args", Kind.BOOLEAN, "The agent read its arguments from its packet", internal=True),
        Column("given", Kind.EVENT, "When its arguments were fixed: its node, or itself", internal=True, derived=True),
        Column("issued_ns", Kind.INTEGER, "Host time of its line in the log", internal=True),
        _STREAM_KEY,
        Column("tick", Kind.EVENT, "Its place in its stream's order: see model.ordering", internal=True, derived=True),
        Column("guessed", Kind.BOOLEAN, "Its call and arguments may be another thread's", internal=True, derived=True),
        *ORIGIN,
    ),
)

GRAPH_NODES = Table(
    "graph_nodes",
    "A graph's kernel, described while nothing runs. Its arguments are in `kernel_args` under its id.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("call", Kind.EVENT, "The call that captured, added, instantiated or updated it"),
        Column("role", Kind.TEXT, "`prepared`: as the runtime will run it. `intended`: as the program gave it"),
        Column("node_address", Kind.ADDRESS, "The node's handle"),
        *_KERNEL,
        *LAUNCH_SHAPE,
        *ORIGIN,
    ),
)

KERNEL_ARGS = Table(
    "kernel_args",
    "One row per kernel argument. Join `launch` to `dispatches.launch`: the replays of a graph share their rows.",
    (
        Column("launch", Kind.EVENT, "The dispatch, or the graph node that it replays"),
        PROCESS,
        Column("position", Kind.INTEGER, "Which argument, from 0"),
        Column("name", Kind.TEXT, "Its name, for kernels that have them"),
        Column("size_bytes", Kind.INTEGER, "Its size"),
        Column("value", Kind.ADDRESS, "Its first 8 bytes as an integer. Up to ROCm 5.7 a narrow one has junk on top"),
        Column("data", Kind.TEXT, "Its bytes in memory order, in hex, if it is wider than 8"),
        Column("is_pointer", Kind.BOOLEAN, "The source says that it is a pointer"),
        Column("buffer", Kind.INTEGER, "The row of `allocations` that it points into", derived=True),
        Column("buffer_offset", Kind.INTEGER, "How far into that buffer", derived=True),
        Column("offset", Kind.INTEGER, "Its place in the argument block", internal=True),
        Column("object_start", Kind.ADDRESS, "The runtime allocation that holds the pointer", internal=True),
        Column("object_end", Kind.ADDRESS, "The end of that allocation, exclusive", internal=True),
        *ORIGIN,
    ),
)

COPIES = Table(
    "copies",
    "One row per copy or fill. Readers record a profiler's GPU records here; the model adds those known from `calls`.",
    (
        ID,
        PROCESS,
        _CALL,
        Column("direction", Kind.TEXT, "`HtoD`, `DtoH`, `DtoD`, `HtoH` or `fill`"),
        Column("dst", Kind.ADDRESS, "Where it wrote"),
        Column("src", Kind.ADDRESS, "Where it read"),
        Column("size_bytes", Kind.INTEGER, "How much"),
        _STREAM,
        *_GPU_TIMES,
        _STREAM_KEY,
        *ORIGIN,
    ),
)

MEMORY_EVENTS = Table(
    "memory_events",
    "A profiler's record of an allocation or a release, below the HIP call if there is one.",
    (
        ID,
        PROCESS,
        _CALL,
        Column("action", Kind.TEXT, "`allocate` or `free`"),
        Column("address", Kind.ADDRESS, "The first byte"),
        Column("size_bytes", Kind.INTEGER, "Its size"),
        _DEVICE,
        *ORIGIN,
    ),
)

PROFILES = Table(
    "profiles",
    "One row per process in a profiler's file or set of files. Linking tells its events from a log's by their ids.",
    (
        PROCESS,
        Column("first_id", Kind.EVENT, "The first event of the file"),
        Column("last_id", Kind.EVENT, "Its last"),
    ),
)

MARKERS = Table(
    "markers",
    "One row per range or instant that the program named, as with ROCTx.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("text", Kind.TEXT, "Its name"),
        Column("start_ns", Kind.INTEGER, "Host time of its start"),
        Column("end_ns", Kind.INTEGER, "Host time of its end; equal to the start for an instant"),
        *ORIGIN,
    ),
)

MESSAGES = Table(
    "messages",
    "Lines that are in no other table. Blank lines and the runtime's routine chatter are only in the source.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("origin", Kind.TEXT, "`runtime` (a HIP log line), `rocm` (other known text) or `unknown`"),
        Column("level", Kind.INTEGER, "The runtime's log level for it"),
        Column("text", Kind.TEXT, "The line, without prefixes and colours"),
        Column("time_ns", Kind.INTEGER, "Host time"),
        *ORIGIN,
    ),
)
