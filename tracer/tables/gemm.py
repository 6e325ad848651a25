"""What Tensile and the BLAS libraries print, and the `gemms` table that is made from it."""

from tracer.tables.events import KERNEL_ARGS
from tracer.tables.schema import ID, LAUNCH_SHAPE, ORIGIN, PROCESS, Column, Kind, Table

TENSILE_DUMPS = Table(
    "tensile_dumps",
    "One row per launch that `TENSILE_DB=0x40` printed, and per table of a grouped GEMM's problems.",
    (
        ID,
        PROCESS,
        Column("kernel", Kind.TEXT, "The kernel's name; null for a table of problems"),
        *LAUNCH_SHAPE,
        Column("tile", Kind.TEXT, "The `Macrotile:` of a custom call, such as `64, 16, 64`"),
        Column("skipped", Kind.BOOLEAN, "`TENSILE_DB2` kept it from being launched"),
        Column("mixed", Kind.BOOLEAN, "Lines of another launch are among its own"),
        Column("has_gaps", Kind.BOOLEAN, "Arguments are missing before its last; null if it has none"),
        Column("dispatch", Kind.EVENT, "Set by linking: the dispatch that it is known to describe"),
        Column("call", Kind.EVENT, "Set by linking: the launch call that it is known to describe"),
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
        Column("domain", Kind.TEXT, "`rocblas`, `rocsolver` or `hipblaslt`"),
        Column("form", Kind.TEXT, "`trace`, `api`, `bench`, `internal` or `profile`"),
        Column("name", Kind.TEXT, "The function"),
        Column("args", Kind.TEXT, "Its arguments, as printed"),
        Column("call", Kind.EVENT, "Set by linking: its row in `calls`"),
        Column("bench", Kind.TEXT, "Set by linking: the flags of the bench line for the same call"),
        *ORIGIN,
    ),
)

GEMMS = Table(
    "gemms",
    "One row per matrix product asked for, however many sources mention it: D = alpha op(A) op(B) + beta C.",
    (
        PROCESS,
        Column("call", Kind.EVENT, "The library call that asked for it, or else the HIP call that launched it"),
        Column("dispatch", Kind.EVENT, "Its main kernel's row in `dispatches`"),
        Column("m", Kind.INTEGER, "The rows of D"),
        Column("n", Kind.INTEGER, "The columns of D"),
        Column("k", Kind.INTEGER, "The length of each sum"),
        Column("batch", Kind.INTEGER, "How many such products were asked for at once"),
        Column("transposes", Kind.TEXT, "op(A) and op(B), each `N`, `T` or `C`, such as `NT`"),
        Column("types", Kind.TEXT, "The types of A, B and D and of the sums, such as `f16,f16,f32,f32`"),
        Column("kernel", Kind.TEXT, "The main kernel's name"),
        Column("tile", Kind.TEXT, "The part of D that a workgroup computes, such as `64x16`"),
        Column("split_k", Kind.INTEGER, "Into how many slices each sum is split (GSU)"),
        Column("workspace_bytes", Kind.INTEGER, "The workspace that the caller offered", internal=True),
        Column("mention", Kind.EVENT, "Its row in `blas_lines`", internal=True),
        *ORIGIN,
    ),
)
