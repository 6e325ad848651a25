"""The tables of things with a lifetime, which the models derive. An address that is used again is a new row."""

from hipscope.tracer.tables.schema import ORIGIN, PROCESS, Column, Holds, Table

_LIFETIME = (
    Column("created", Holds.EVENT, "The call that made it; null if the source does not show one"),
    Column("destroyed", Holds.EVENT, "The call that released it"),
)

SOURCES = Table(
    "sources",
    "One row per input file.",
    (
        Column("source", Holds.SOURCE, "The file's number, from 0"),
        Column("file", Holds.TEXT, "Its name, as given"),
        Column("format", Holds.TEXT, "What it was read as"),
        Column("lines", Holds.INTEGER, "How many lines it has; null for a source without lines"),
        Column("unknown", Holds.INTEGER, "Lines or records that were not understood, program output included"),
        Column("damage", Holds.TEXT, "What is wrong with the file, if anything"),
    ),
)

STREAMS = Table(
    "streams",
    "One row per stream.",
    (
        PROCESS,
        Column("stream", Holds.INTEGER, "Its number in the process. 0 is the null stream of device 0"),
        Column("kind", Holds.TEXT, "`null`, `blocking`, `non-blocking`, `per-thread` or `unknown`"),
        Column("address", Holds.ADDRESS, "Its handle"),
        Column("device", Holds.INTEGER, "Its device"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

ALLOCATIONS = Table(
    "allocations",
    "One row per buffer from HIP, and per block that an allocator carved out of one.",
    (
        PROCESS,
        Column("buffer", Holds.INTEGER, "Its number in the process, from 1"),
        Column("kind", Holds.TEXT, "`device`, `pool`, `managed`, `pinned` or `unknown`"),
        Column("address", Holds.ADDRESS, "Its first byte"),
        Column("size_bytes", Holds.INTEGER, "Its size"),
        *_LIFETIME,
        Column("parent", Holds.INTEGER, "For a block, the buffer that it lies in, or 0 if that is unknown"),
        Column("allocator", Holds.TEXT, "For a block, who handed it out, such as `CuPy` or `PyTorch`"),
        Column("site", Holds.TEXT, "For a block, where the program took it"),
        Column("stream", Holds.INTEGER, "For a block, the row of `streams` that it was taken for"),
        Column("dtype", Holds.TEXT, "The type of the tensor that it was taken for, such as `float32`"),
        Column("shape", Holds.TEXT, "That tensor's sizes, such as `[4, 8]`"),
        Column("name", Holds.TEXT, "What the program called it"),
        Column("device", Holds.INTEGER, "The GPU that holds it; null for the host's memory", internal=True),
        Column(
            "segment", Holds.INTEGER, "The same for all buffers that are parts of one range of memory", internal=True
        ),
        Column("limit", Holds.ADDRESS, "Its end; for a mapping, that of the mappings which follow it", internal=True),
        Column("since", Holds.EVENT, "From when pointers into it mean it", internal=True),
        *ORIGIN,
    ),
)

ACCESSES = Table(
    "accesses",
    "One row per range of memory that a kernel, a copy, a fill or a pool's operation touches through one pointer.",
    (
        PROCESS,
        Column("event", Holds.EVENT, "The dispatch, or the call"),
        Column("stream", Holds.INTEGER, "Its row in `streams`"),
        Column("name", Holds.TEXT, "The kernel or the function"),
        Column("position", Holds.INTEGER, "Which of a kernel's arguments holds the pointer"),
        Column("argument", Holds.TEXT, "The name of that argument or struct member, where the code has it"),
        Column("direction", Holds.TEXT, "`read`, `write` or `atomic`"),
        Column("buffer", Holds.INTEGER, "The row of `allocations` that the pointer is in. The range is cut to it"),
        Column("buffer_offset", Holds.INTEGER, "How far into that buffer the range begins"),
        Column("address", Holds.ADDRESS, "Its first byte, or else the pointer"),
        Column("size_bytes", Holds.INTEGER, "Its size; null if only the pointer is known"),
        Column("rows", Holds.INTEGER, "How often it repeats, as the columns of a submatrix do"),
        Column("stride_bytes", Holds.INTEGER, "From one repeat to the next"),
        Column("basis", Holds.TEXT, "How that is known: `call`, `gemm`, `workspace`, `code` or `guess`"),
        Column("is_sure", Holds.BOOLEAN, "Every byte of it is touched, whatever the data"),
        Column("is_complete", Holds.BOOLEAN, "The rows for this pointer and direction leave no byte out"),
    ),
)

HANDLES = Table(
    "handles",
    "One row per rocBLAS or hipBLASLt handle and buffer that it owned: a workspace that moves adds a row.",
    (
        PROCESS,
        Column("handle", Holds.INTEGER, "Its number in the process, from 1"),
        Column("library", Holds.TEXT, "`rocblas` or `hipblaslt`"),
        Column("address", Holds.ADDRESS, "The handle, where the source names it"),
        Column("workspace", Holds.ADDRESS, "Its workspace; for hipBLASLt, its `Synchronizer`"),
        Column("workspace_bytes", Holds.INTEGER, "The size of that"),
        Column("buffer", Holds.INTEGER, "The row of `allocations` that holds it"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

GRAPHS = Table(
    "graphs",
    "One row per instantiated graph.",
    (
        PROCESS,
        Column("graph", Holds.INTEGER, "Its number in the process, from 1"),
        Column("address", Holds.ADDRESS, "The `hipGraphExec_t`"),
        Column("nodes", Holds.INTEGER, "The nodes that the source shows"),
        Column("launches", Holds.INTEGER, "How often it was launched"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

FINDINGS = Table(
    "findings",
    "One row per finding, most important first.",
    (
        Column("rule", Holds.TEXT, "The rule's id"),
        Column("severity", Holds.TEXT, "`error`, `warning` or `note`"),
        Column("confidence", Holds.TEXT, "`proven`, `likely` or `possible`"),
        Column("count", Holds.INTEGER, "How often the cause showed"),
        Column("title", Holds.TEXT, "What is wrong, in a line"),
        Column("explanation", Holds.TEXT, "What was seen, what was expected, and the effect"),
        Column("fix", Holds.TEXT, "What to do"),
        PROCESS,
        Column("event", Holds.EVENT, "The event that it is about"),
        *ORIGIN,
    ),
)
