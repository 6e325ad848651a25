"""What Tensile and the BLAS libraries print, and the `gemms` table that is made from it."""

from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.schema import ID, LAUNCH_SHAPE, ORIGIN, PROCESS, Column, Holds, Table

TENSILE_DUMPS = Table(
    "tensile_dumps",
    "One row per launch that `TENSILE_DB=0x40` printed, and per table of a grouped GEMM's problems.",
    (
        ID,
        PROCESS,
        Column("kernel", Holds.TEXT, "The kernel's name; null for a table of problems"),
        *LAUNCH_SHAPE,
        Column("tile", Holds.TEXT, "The `Macrotile:` of a custom call, such as `64, 16, 64`"),
        Column("skipped", Holds.BOOLEAN, "`TENSILE_DB2` kept it from being launched"),
        Column("mixed", Holds.BOOLEAN, "Lines of another launch are among its own"),
        Column("has_gaps", Holds.BOOLEAN, "Arguments are missing before its last; null if it has none"),
        Column("dispatch", Holds.EVENT, "Set by linking: the dispatch that it is known to describe"),
        Column("call", Holds.EVENT, "Set by linking: the launch call that it is known to describe"),
        *ORIGIN,
    ),
)

TENSILE_ARGS = Table("tensile_args", "A dump's arguments. `launch` is its row in `tensile_dumps`.", KERNEL_ARGS.columns)

BLAS_LINES = Table(
    "blas_lines",
    "One row per mention of a library call. Linking keeps one for each call.",
    (
        ID,
        PROCESS,
        Column("domain", Holds.TEXT, "`rocblas`, `rocsolver` or `hipblaslt`"),
        Column("form", Holds.TEXT, "`trace`, `api`, `bench`, `internal` or `profile`"),
        Column("name", Holds.TEXT, "The function"),
        Column("args", Holds.TEXT, "Its arguments, as printed"),
        Column("call", Holds.EVENT, "Set by linking: its row in `calls`"),
        Column("bench", Holds.TEXT, "Set by linking: the flags of the bench line for the same call"),
        *ORIGIN,
    ),
)

GEMMS = Table(
    "gemms",
    "One row per matrix product asked for, however many sources mention it: D = alpha op(A) op(B) + beta C.",
    (
        PROCESS,
        Column("call", Holds.EVENT, "The library call that asked for it, or else the HIP call that launched it"),
        Column("dispatch", Holds.EVENT, "Its main kernel's row in `dispatches`"),
        Column("m", Holds.INTEGER, "The rows of D"),
        Column("n", Holds.INTEGER, "The columns of D"),
        Column("k", Holds.INTEGER, "The length of each sum"),
        Column("batch", Holds.INTEGER, "How many such products were asked for at once"),
        Column("transposes", Holds.TEXT, "op(A) and op(B), each `N`, `T` or `C`, such as `NT`"),
        Column("types", Holds.TEXT, "The types of A, B and D and of the sums, such as `f16,f16,f32,f32`"),
        Column("kernel", Holds.TEXT, "The main kernel's name"),
        Column("tile", Holds.TEXT, "The part of D that a workgroup computes, such as `64x16`"),
        Column("split_k", Holds.INTEGER, "Into how many slices each sum is split (GSU)"),
        Column("workspace_bytes", Holds.INTEGER, "The workspace that the caller offered", internal=True),
        Column("mention", Holds.EVENT, "Its row in `blas_lines`", internal=True),
        *ORIGIN,
    ),
)
