"""The tables that readers fill. Unknown is null, never 0."""

from enum import StrEnum

from hipscope.tracer.tables.schema import ID, LAUNCH_SHAPE, ORIGIN, PROCESS, THREAD, Column, Holds, Table

_CALL = Column("call", Holds.EVENT, "The row of `calls` that issued it")
_STREAM = Column("stream", Holds.INTEGER, "Its row in `streams`, within the process", derived=True)
_STREAM_KEY = Column("stream_key", Holds.TEXT, "A profiler's own stream id, unique within the process", internal=True)
NULL_STREAM_KEY = "null/"
"""How `stream_key` begins for a null stream. The device follows."""
_DEVICE = Column("device", Holds.INTEGER, "Its row in `devices`, within the process")
_KERNEL = (
    Column("kernel", Holds.TEXT, "The kernel's name, demangled"),
    Column("symbol", Holds.TEXT, "The name as the source gave it, where that differs"),
)
CODE = Column("code", Holds.TEXT, "The digest of its code object", internal=True)
_GPU_TIMES = (
    Column("start_ns", Holds.INTEGER, "When the GPU began it"),
    Column("end_ns", Holds.INTEGER, "When the GPU finished it"),
)

PROCESSES = Table(
    "processes",
    "One row per process of the run.",
    (
        Column("process", Holds.PROCESS, "The process's number, from 0"),
        Column("pid", Holds.INTEGER, "The operating system's id"),
        Column("rank", Holds.INTEGER, "Its rank in the job, from a launcher's prefix, the file's name or the trace"),
        Column("label", Holds.TEXT, "The prefix that a launcher put before its lines", internal=True),
        Column("host", Holds.TEXT, "Its machine, which tells equal pids apart", internal=True),
        Column("hip_version", Holds.TEXT, "The HIP version, where the source states it"),
        Column("log_level", Holds.INTEGER, "The highest `AMD_LOG_LEVEL` among its lines; null without a runtime log"),
        Column("command", Holds.TEXT, "The recorded command line"),
        Column("ending", Holds.TEXT, "How a recorded process ended: `exited`, `signalled` or `unknown`"),
        Column("exit_status", Holds.INTEGER, "Its exit status"),
        Column("signal", Holds.TEXT, "The signal that ended it, such as `SIGSEGV`"),
        Column("crash_address", Holds.ADDRESS, "The address of the host access that crashed it"),
        Column("stack", Holds.TEXT, "The stack at that crash, a frame a line"),
        Column("crash_line", Holds.INTEGER, "The line that records that crash", internal=True),
        Column("shows", Holds.INTEGER, "What its sources show: the bits of `Shows`", internal=True),
        Column("is_cut", Holds.BOOLEAN, "Its recording stopped early, and it went on", internal=True),
        Column("running_at_ns", Holds.INTEGER, "Host time when it was read, if it was still running", internal=True),
        Column("profiled", Holds.BOOLEAN, "A profiler file describes it", internal=True),
        Column("prefix_style", Holds.TEXT, "The first release with its kind of log prefix", internal=True),
        Column("shader_line", Holds.INTEGER, "The runtime's source line that prints `ShaderName`", internal=True),
        Column("graph_launch_line", Holds.INTEGER, "The runtime's source line of `hipGraphLaunch`", internal=True),
        *ORIGIN,
    ),
)

DEVICES = Table(
    "devices",
    "One row per GPU that a process saw.",
    (
        PROCESS,
        Column("device", Holds.INTEGER, "The GPU's index, from 0"),
        Column("arch", Holds.TEXT, "Its target, such as `gfx942`"),
        Column("name", Holds.TEXT, "Its product name"),
        Column("compute_units", Holds.INTEGER, "Compute units"),
        Column("memory_bytes", Holds.INTEGER, "Device memory"),
        Column("max_threads_per_block", Holds.INTEGER, "The largest workgroup"),
        Column("max_shared_bytes", Holds.INTEGER, "The most shared memory of one workgroup"),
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
        Column(
            "domain", Holds.TEXT, "`hip` (with `__hip*`), `rocblas`, `rocsolver`, `hipblaslt`, `hsa`, `rccl` or `mpi`"
        ),
        Column("name", Holds.TEXT, "The function"),
        Column("args", Holds.TEXT, "Its arguments, as the source printed them"),
        Column("status", Holds.TEXT, "What it returned, such as `hipSuccess`; null if the source does not say"),
        Column("start_ns", Holds.INTEGER, "Host time of the entry"),
        Column("end_ns", Holds.INTEGER, "Host time of the return"),
        Column("parent", Holds.EVENT, "The library call that it was made inside"),
        Column("site", Holds.TEXT, "Where the program made it: file and line, or module and offset"),
        Column("stack", Holds.INTEGER, "Its rows in `stacks`, within the process"),
        _STREAM,
        Column("end_id", Holds.EVENT, "The place of its return in the order of ids", internal=True),
        Column("end_line", Holds.INTEGER, "The line of its return", internal=True),
        Column("stream_address", Holds.ADDRESS, "0 for the null stream, 1 legacy, 2 per-thread", internal=True),
        Column("queue_address", Holds.ADDRESS, "Of work that logs no stream, its queue; 0 for null", internal=True),
        Column("event_address", Holds.ADDRESS, "The event; of two, the start event", internal=True),
        Column("stop_event_address", Holds.ADDRESS, "The second event", internal=True),
        Column("handle_address", Holds.ADDRESS, "The library handle", internal=True),
        Column("object_address", Holds.ADDRESS, "The function, module, graph or exec acted on", internal=True),
        Column("created", Holds.ADDRESS, "The pointer or handle that it made", internal=True),
        Column("dst", Holds.ADDRESS, "Memory written, freed, registered or given as workspace", internal=True),
        Column("src", Holds.ADDRESS, "Memory read", internal=True),
        Column("size_bytes", Holds.INTEGER, "Bytes copied, set, allocated or offered as workspace", internal=True),
        Column("row_bytes", Holds.INTEGER, "Of a 2D copy or fill, the contiguous bytes of a row", internal=True),
        Column("dst_pitch_bytes", Holds.INTEGER, "How far apart its rows are written", internal=True),
        Column("src_pitch_bytes", Holds.INTEGER, "How far apart they are read", internal=True),
        Column("is_ragged", Holds.BOOLEAN, "A launch's last workgroups are smaller than the rest", internal=True),
        Column("flags", Holds.INTEGER, "The flags or mode argument", internal=True),
        Column("device", Holds.INTEGER, "The device that it selects or reports", internal=True),
        *(Column(column.name, column.holds, column.doc, internal=True) for column in LAUNCH_SHAPE),
        *ORIGIN,
    ),
)


class FrameKind(StrEnum):
    NATIVE = "native"
    OPERATOR = "operator"
    BACKWARD = "backward"
    PACKAGE = "package"
    PYTHON = "python"


STACKS = Table(
    "stacks",
    "One row per frame of each distinct stack that a recorded call came from. ROCm's own frames are left out.",
    (
        PROCESS,
        Column("stack", Holds.INTEGER, "Its number in the process"),
        Column("depth", Holds.INTEGER, "The frame's place in it, from 0 for the innermost"),
        Column("function", Holds.TEXT, "The function, where its module has a symbol for it"),
        Column("place", Holds.TEXT, "File and line, or module and offset"),
        Column("kind", Holds.TEXT, "`native`, `python`, an installed `package`, or PyTorch's `operator` or `backward`"),
        Column("operands", Holds.TEXT, "The types and shapes of an operator's tensors"),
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
        CODE,
        Column("operator", Holds.TEXT, "The operation that XLA compiled it from"),
        *LAUNCH_SHAPE,
        Column("scratch_bytes", Holds.INTEGER, "Private memory per work-item"),
        _STREAM,
        _DEVICE,
        Column("queue", Holds.ADDRESS, "The hardware queue, which streams may share"),
        *_GPU_TIMES,
        Column("graph", Holds.INTEGER, "The row of `graphs` whose launch ran it", derived=True),
        Column("launch", Holds.EVENT, "The key of its rows in `kernel_args`", derived=True),
        Column("kernarg_address", Holds.ADDRESS, "Where its arguments lay", internal=True),
        Column("exact_args", Holds.BOOLEAN, "The agent read its arguments from its packet", internal=True),
        Column("given", Holds.EVENT, "When its arguments were fixed", internal=True, derived=True),
        Column("issued_ns", Holds.INTEGER, "Host time of its line in the log", internal=True),
        _STREAM_KEY,
        Column("tick", Holds.EVENT, "Its place in its stream's order: see model.ordering", internal=True, derived=True),
        Column("guessed", Holds.BOOLEAN, "Its call and arguments may be another thread's", internal=True, derived=True),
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
        Column("call", Holds.EVENT, "The call that captured, added, instantiated or updated it"),
        Column("role", Holds.TEXT, "`prepared`: as the runtime will run it. `intended`: as the program gave it"),
        Column("node_address", Holds.ADDRESS, "The node's handle"),
        *_KERNEL,
        CODE,
        *LAUNCH_SHAPE,
        *ORIGIN,
    ),
)

KERNEL_CODE = Table(
    "kernel_code",
    "One row per launched kernel of each code object, with what is kept of its machine code.",
    (
        CODE,
        _KERNEL[0],
        Column("extract", Holds.TEXT, "Its `KernelCode`, as JSON"),
        Column("problem", Holds.TEXT, "Why it has none"),
    ),
)

SOURCE_FILES = Table(
    "source_files",
    "One row per file that a stack or a kernel's line names, and that could be read where it was recorded.",
    (
        Column("file", Holds.TEXT, "As it is named there"),
        Column("checksum", Holds.INTEGER, "Of its text; null if it changed while the program ran"),
    ),
)

KERNEL_ARGS = Table(
    "kernel_args",
    "One row per kernel argument. Join `launch` to `dispatches.launch`: the replays of a graph share their rows.",
    (
        Column("launch", Holds.EVENT, "The dispatch, or the graph node that it replays"),
        PROCESS,
        Column("position", Holds.INTEGER, "Which argument, from 0"),
        Column("name", Holds.TEXT, "Its name, for kernels that have them"),
        Column("type", Holds.TEXT, "Its type, for a kernel built with `-g`", derived=True),
        Column("size_bytes", Holds.INTEGER, "Its size"),
        Column("value", Holds.ADDRESS, "Its first 8 bytes as an integer. Up to ROCm 5.7 a narrow one has junk on top"),
        Column("data", Holds.TEXT, "Its bytes in memory order, in hex, if it is wider than 8"),
        Column("is_pointer", Holds.BOOLEAN, "The source says that it is a pointer"),
        Column("buffer", Holds.INTEGER, "The row of `allocations` that it points into", derived=True),
        Column("buffer_offset", Holds.INTEGER, "How far into that buffer", derived=True),
        Column("offset", Holds.INTEGER, "Its place in the argument block", internal=True),
        Column("object_start", Holds.ADDRESS, "The runtime allocation that holds the pointer", internal=True),
        Column("object_end", Holds.ADDRESS, "The end of that allocation, exclusive", internal=True),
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
        Column("direction", Holds.TEXT, "`HtoD`, `DtoH`, `DtoD`, `HtoH` or `fill`"),
        Column("dst", Holds.ADDRESS, "Where it wrote"),
        Column("src", Holds.ADDRESS, "Where it read"),
        Column("size_bytes", Holds.INTEGER, "How much"),
        _STREAM,
        *_GPU_TIMES,
        _STREAM_KEY,
        *ORIGIN,
    ),
)

MEMORY_EVENTS = Table(
    "memory_events",
    "An allocation or a release that is no HIP call: the driver's below one, or an allocator's above.",
    (
        ID,
        PROCESS,
        THREAD,
        _CALL,
        Column("action", Holds.TEXT, "`allocate` or `free`; `describe` or `name`; `disown`, for all of an allocator's"),
        Column("address", Holds.ADDRESS, "The first byte"),
        Column("size_bytes", Holds.INTEGER, "Its size"),
        Column("allocator", Holds.TEXT, "The allocator that carved it out of a buffer; null for a buffer itself"),
        Column("stream_address", Holds.ADDRESS, "The stream that a block is taken for"),
        Column("text", Holds.TEXT, "The name, or the tensor that it holds, as in `float32[4, 8]`"),
        Column("site", Holds.TEXT, "As in `calls`"),
        Column("stack", Holds.INTEGER, "Its rows in `stacks`"),
        _DEVICE,
        *ORIGIN,
    ),
)

PROFILES = Table(
    "profiles",
    "One row per process in a profiler's file or set of files. Linking tells its events from a log's by their ids.",
    (
        PROCESS,
        Column("first_id", Holds.EVENT, "The first event of the file"),
        Column("last_id", Holds.EVENT, "Its last"),
    ),
)

MARKERS = Table(
    "markers",
    "One row per range or instant that the program named, as with ROCTx.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("text", Holds.TEXT, "Its name"),
        Column("start_ns", Holds.INTEGER, "Host time of its start"),
        Column("end_ns", Holds.INTEGER, "Host time of its end; equal to the start for an instant"),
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
        Column("origin", Holds.TEXT, "`runtime` (a HIP log line), `rocm` (other known text) or `unknown`"),
        Column("level", Holds.INTEGER, "The runtime's log level for it"),
        Column("text", Holds.TEXT, "The line, without prefixes and colours"),
        Column("time_ns", Holds.INTEGER, "Host time"),
        *ORIGIN,
    ),
)
