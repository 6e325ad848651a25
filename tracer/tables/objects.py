"""The tables of things with a lifetime, which the models derive. An address that is used again is a new row."""

from tracer.tables.schema import ORIGIN, PROCESS, Column, Kind, Table

_LIFETIME = (
    Column("created", Kind.EVENT, "The call that made it; null if the source does not show one"),
    Column("destroyed", Kind.EVENT, "The call that released it"),
)

SOURCES = Table(
    "sources",
    "One row per input file.",
    (
        Column("source", Kind.SOURCE, "The file's number, from 0"),
        Column("file", Kind.TEXT, "Its name, as given"),
        Column("format", Kind.TEXT, "What it was read as"),
        Column("lines", Kind.INTEGER, "How many lines it has; null for a source without lines"),
        Column("unknown", Kind.INTEGER, "Lines or records that were not understood, program output included"),
        Column("damage", Kind.TEXT, "What is wrong with the file, if anything"),
    ),
)

STREAMS = Table(
    "streams",
    "One row per stream.",
    (
        PROCESS,
        Column("stream", Kind.INTEGER, "Its number in the process. 0 is the null stream of device 0"),
        Column("kind", Kind.TEXT, "`null`, `blocking`, `non-blocking`, `per-thread` or `unknown`"),
        Column("address", Kind.ADDRESS, "Its handle"),
        Column("device", Kind.INTEGER, "Its device"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

ALLOCATIONS = Table(
    "allocations",
    "One row per buffer.",
    (
        PROCESS,
        Column("buffer", Kind.INTEGER, "Its number in the process, from 1"),
        Column("kind", Kind.TEXT, "`device`, `pool`, `managed`, `pinned` or `unknown`"),
        Column("address", Kind.ADDRESS, "Its first byte"),
        Column("size_bytes", Kind.INTEGER, "Its size"),
        *_LIFETIME,
        Column("since", Kind.EVENT, "From when pointers into it mean it", internal=True),
        *ORIGIN,
    ),
)

HANDLES = Table(
    "handles",
    "One row per rocBLAS or hipBLASLt handle and buffer that it owned: a workspace that moves adds a row.",
    (
        PROCESS,
        Column("handle", Kind.INTEGER, "Its number in the process, from 1"),
        Column("library", Kind.TEXT, "`rocblas` or `hipblaslt`"),
        Column("address", Kind.ADDRESS, "The handle, where the source names it"),
        Column("workspace", Kind.ADDRESS, "Its workspace; for hipBLASLt, its `Synchronizer`"),
        Column("workspace_bytes", Kind.INTEGER, "The size of that"),
        Column("buffer", Kind.INTEGER, "The row of `allocations` that holds it"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

GRAPHS = Table(
    "graphs",
    "One row per instantiated graph.",
    (
        PROCESS,
        Column("graph", Kind.INTEGER, "Its number in the process, from 1"),
        Column("address", Kind.ADDRESS, "The `hipGraphExec_t`"),
        Column("nodes", Kind.INTEGER, "The nodes that the source shows"),
        Column("launches", Kind.INTEGER, "How often it was launched"),
        *_LIFETIME,
        *ORIGIN,
    ),
)

FINDINGS = Table(
    "findings",
    "One row per finding, most important first.",
    (
        Column("rule", Kind.TEXT, "The rule's id"),
        Column("severity", Kind.TEXT, "`error`, `warning` or `note`"),
        Column("confidence", Kind.TEXT, "`proven`, `likely` or `possible`"),
        Column("count", Kind.INTEGER, "How often the cause showed"),
        Column("title", Kind.TEXT, "What is wrong, in a line"),
        Column("explanation", Kind.TEXT, "What was seen, what was expected, and the effect"),
        Column("fix", Kind.TEXT, "What to do"),
        PROCESS,
        Column("event", Kind.EVENT, "The event that it is about"),
        *ORIGIN,
    ),
)
