"""What `record --values` found in memory around each step: a launch, a copy, a fill or a graph's replay."""

from enum import StrEnum, auto

from hipscope.tracer.tables.schema import ID, ORIGIN, PROCESS, THREAD, Column, Holds, Table


class Use(StrEnum):
    READ = auto()
    WRITE = auto()
    UPDATE = auto()
    BEYOND = auto()
    """Not touched. It begins with what the next workgroup would write, had the grid been larger."""


class RangeBasis(StrEnum):
    CALL = auto()
    GEMM = auto()
    CODE = auto()
    BUFFER = auto()
    """The bytes are unknown, so it is all of the buffer or block."""


class Outcome(StrEnum):
    """How much of a step was taken."""

    WHOLE = auto()
    PARTIAL = auto()
    """It may also touch memory that its arguments do not show."""
    LARGE = auto()
    """But for the ranges above the size limit."""
    UNCHOSEN = auto()
    UNKNOWN = auto()
    COLLECTIVE = auto()
    LATE = auto()
    """A wait ran out of time."""
    BEHIND = auto()
    """It may have been queued behind a collective or a late step."""


VALUE_STEPS = Table(
    "value_steps",
    "One row per step. It follows the return of its call, on the same thread.",
    (ID, PROCESS, THREAD, Column("outcome", Holds.TEXT, "An `Outcome`")),
)

VALUES = Table(
    "values",
    "With `record --values`, one row per range of memory before a step, and one after it if the step may write there.",
    (
        PROCESS,
        Column("event", Holds.EVENT, "The dispatch, or the call of a copy, fill or graph's replay", derived=True),
        Column("call", Holds.EVENT, "The row of `calls` that issued it", derived=True),
        Column("name", Holds.TEXT, "The kernel or the function", derived=True),
        Column("moment", Holds.TEXT, "`before` or `after`"),
        Column("direction", Holds.TEXT, "`read`, `write`, `update`, or `beyond`: what a larger grid would write"),
        Column("position", Holds.INTEGER, "Which of a kernel's arguments holds the pointer"),
        Column("role", Holds.TEXT, "Which of a GEMM's operands it is"),
        Column("buffer", Holds.INTEGER, "The row of `allocations` that holds it", derived=True),
        Column("buffer_offset", Holds.INTEGER, "How far into that buffer it begins", derived=True),
        Column("address", Holds.ADDRESS, "Its first byte"),
        Column("size_bytes", Holds.INTEGER, "Its size"),
        Column("rows", Holds.INTEGER, "How often it repeats"),
        Column("stride_bytes", Holds.INTEGER, "From one repeat to the next"),
        Column("basis", Holds.TEXT, "How it is known: `call`, `gemm`, `code`, or `buffer` for a whole buffer or block"),
        Column("is_sure", Holds.BOOLEAN, "The step touches every byte of it"),
        Column("digest", Holds.TEXT, "Equal for equal bytes in ranges of one shape"),
        Column("unchanged_bytes", Holds.INTEGER, "After a kernel, at least this many are as they were before it"),
        Column("type", Holds.TEXT, "Of its elements, such as `f32`, `bf16`, `f8_fnuz`, `integer` or `pointer`"),
        Column("nans", Holds.INTEGER, "How many are NaN. This and the rest need a floating-point type"),
        Column("infinities", Holds.INTEGER, "How many are infinite"),
        Column("zeros", Holds.INTEGER, "How many are zero"),
        Column("minimum", Holds.FLOAT, "The least finite one"),
        Column("maximum", Holds.FLOAT, "The greatest finite one"),
        Column("norm", Holds.FLOAT, "The square root of the sum of the finite ones' squares"),
        Column("first_nan", Holds.ADDRESS, "Where the first NaN is"),
        Column("id", Holds.EVENT, "Its place after its call, on the same thread", internal=True),
        Column("thread", Holds.ADDRESS, "That thread", internal=True),
        Column("offset", Holds.INTEGER, "The pointer's place among the arguments", internal=True),
        Column("buffer_kind", Holds.TEXT, "As in `allocations`", internal=True, derived=True),
        *ORIGIN,
    ),
)
