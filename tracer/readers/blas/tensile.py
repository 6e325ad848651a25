"""Reads the launches that `TENSILE_DB=0x40` prints: a name, a shape, then an argument a line, with no terminator."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, little_endian, workgroups
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.tables.gemm import TENSILE_ARGS, TENSILE_DUMPS
from hipscope.tracer.tables.shows import Shows

_ARGUMENT, _KERNEL, _SHAPE, _PREAMBLE, _TILE, _GROUP, _SKIPPED, _CHATTER = range(8)
_TEXT, _KIND = pl.col("text"), pl.col("kind")

_TRIPLE = r"\((\d+), (\d+), (\d+)\)"
_SHAPE_LINE = rf"^\s*l{_TRIPLE} x g\(\d+, \d+, \d+\) = {_TRIPLE}$"
_ARGUMENT_LINE = r"^\[\d+\.\.\d+\] [\w\[\]]+:(?: [0-9a-f]{2})+(?: \(.*\))?$"
_TENSILE_KERNEL = r"^\s*Kernel (?:Cijk_|Custom)\w+$"
# Understood, and of no use to a rule.
_CHATTER_LINE = "|".join(
    (
        r"\[\d+\.\.\d+\] (?:<padding>|\w+: <unbound>)$",
        r"loaded code object |Occupancy = \d|Auto(?:WGM|GSU|Stagger)\w*: |(?:OCCUPANCY|WGM|StaggerUMapping): ",
        r"Running kernel: |Kernel (?:name|parameters):|Type: .* Semantic: |(?:Cijk_|Custom)\w+$",
        # Solution selection
        r"ProblemMap Searching|Object key: |Searching next |[MNB] (?:lower|upper): |K (?:start|End) point: ",
        r"\[ ?\d+ ?(?:, ?\d+ ?){3}\]|\d+(?:, \d+){2,3}: [\d.e+]+ [<>] |add Best to Top|Best solution is duplicated",
        r"Considered \d+.* of entries|Solution index selected: |No solution found$|Library logic index ",
    )
)
_MOST_HELD_LINES = 1 << 20


def _kind() -> pl.Expr:
    """Any program may print `Kernel foo`, so an unfamiliar name counts only before a shape."""
    before_shape = _TEXT.shift(-1).str.contains(_SHAPE_LINE)
    is_kernel = _TEXT.str.contains(_TENSILE_KERNEL) | (_TEXT.str.contains(r"^Kernel \S+$") & before_shape)
    return (
        pl.when(_TEXT.str.contains(_SHAPE_LINE))
        .then(_SHAPE)
        .when(pl.col("torn") & ~_TEXT.str.ends_with(")"))
        .then(None)
        .when(_TEXT.str.contains(_ARGUMENT_LINE))
        .then(_ARGUMENT)
        .when(is_kernel)
        .then(_KERNEL)
        .when(_TEXT.str.contains(r"^Macrotile: \d+, \d+, \d+$"))
        .then(_TILE)
        .when(_TEXT.str.contains(r"^(?:Wavefront size|Threads|Work group size|Tiles|Num work groups): \d+(?:, \d+)*$"))
        .then(_PREAMBLE)
        .when(_TEXT == "Custom call arguments:")
        .then(_PREAMBLE)
        .when(_TEXT.str.contains(r"^Grouped gemm \w+ kernels:"))
        .then(_GROUP)
        .when(_TEXT.str.starts_with("DEBUG: Skip kernel execution"))
        .then(_SKIPPED)
        .when(_TEXT.str.contains(f"^(?:{_CHATTER_LINE})"))
        .then(_CHATTER)
        .cast(pl.Int8)
    )


class TensileReader:
    """Holds back each process's last dump, which the next chunk may continue."""

    signature = "|".join(
        (
            _TENSILE_KERNEL,
            _SHAPE_LINE,
            r"^\s*(?:Num work groups: \d|Macrotile: \d|Wavefront size: \d+$|Grouped gemm \w+ kernels:)",
            r"^(?:Running kernel: (?:Cijk_|Custom)|ProblemMap Searching|loaded code object /|AutoWGM: \d)",
        )
    )

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._held = pl.DataFrame()

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        read = lines.lazy().with_columns(_TEXT.str.strip_chars_start()).with_columns(kind=_kind()).collect()
        own = read.filter(_KIND < _CHATTER).drop("torn")
        if not own.is_empty():
            rows = _in_dumps(own if self._held.is_empty() else pl.concat([self._held.select(own.columns), own]))
            is_last = pl.col("nth") == pl.col("nth").max().over("process")
            self._held = rows.filter(is_last).tail(_MOST_HELD_LINES)
            self._add(rows.filter(~is_last))
        return lines.filter(read["kind"].is_null())

    def finish(self) -> None:
        self._add(self._held)

    def _add(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        arguments = _arguments(rows.lazy().filter(_KIND == _ARGUMENT)).collect()
        dumps = _dumps(rows.lazy(), arguments.lazy()).collect()
        self._source.add(TENSILE_DUMPS, dumps)
        self._source.declare(dumps["process"].unique(), Shows.KERNELS)
        owners = dumps.select("process", "nth", launch="id")
        self._source.add(TENSILE_ARGS, arguments.join(owners, on=["process", "nth"], maintain_order="left"))


def _in_dumps(rows: pl.DataFrame) -> pl.DataFrame:
    """Numbers each process's dumps as `nth`, from 1. A custom call's preamble and its `Kernel` block are one."""
    is_preamble = _KIND.is_in([_PREAMBLE, _TILE])
    opens = (_KIND == _GROUP) | ((is_preamble | (_KIND == _KERNEL)) & ~is_preamble.shift(fill_value=False))
    return rows.with_columns(nth=opens.cum_sum().over("process").cast(pl.Int64)).filter(pl.col("nth") > 0)


def _arguments(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Reads `[FIRST..LAST] NAME: BYTES (VALUE)`. The value is rounded, so only the bytes count."""
    halves = _TEXT.str.splitn("] ", 2).struct.rename_fields(["span", "rest"])
    span = pl.col("span").str.slice(1).str.splitn("..", 2).struct
    named = pl.col("rest").str.splitn(": ", 2).struct
    digits = pl.col("digits")
    return (
        lines.select("process", "nth", "line", halves.struct.unnest())
        .with_columns(
            offset=decimal(span[0]),
            size_bytes=decimal(span[1]) - decimal(span[0]) + 1,
            name=named[0],
            digits=named[1].str.splitn(" (", 2).struct[0].str.replace_all(" ", "", literal=True),
        )
        .filter(digits.str.len_bytes() == 2 * pl.col("size_bytes"))
        .select(
            *("process", "nth", "line", "offset", "size_bytes", "name"),
            position=pl.int_range(pl.len()).over("process", "nth"),
            value=little_endian(digits),
            data=pl.when(pl.col("size_bytes") > 8).then(digits),
            is_pointer=(pl.col("size_bytes") == 8) & pl.col("rest").str.contains("(0x", literal=True),
        )
    )


def _dumps(rows: pl.LazyFrame, arguments: pl.LazyFrame) -> pl.LazyFrame:
    """A shape counts only right after its name, as threads print without a lock."""

    def first(kind: int, column: pl.Expr = _TEXT) -> pl.Expr:
        return column.filter(_KIND.eq(kind)).first()

    key = ["process", "nth"]
    gap_bytes = pl.col("offset") - (pl.col("offset") + pl.col("size_bytes")).shift(fill_value=0)
    is_padding = (gap_bytes < pl.col("size_bytes")) | (gap_bytes < 4)
    order = arguments.group_by(key).agg(disordered=(gap_bytes < 0).any(), has_gaps=~is_padding.all())
    dumps = rows.group_by(key).agg(
        id=pl.col("id").filter(_KIND.is_in([_KERNEL, _GROUP])).first(),
        kernel=first(_KERNEL),
        shape=first(_SHAPE, pl.when(_KIND.shift() == _KERNEL).then(_TEXT)),
        shapes=(_KIND == _SHAPE).sum(),
        tile=first(_TILE),
        skipped=(_KIND == _SKIPPED).any(),
    )
    numbers = pl.col("numbers").struct
    return (
        dumps.drop_nulls("id")
        .join(order, on=key, how="left")
        .sort(key)
        .with_columns(
            pl.col("kernel").str.strip_prefix("Kernel "),
            pl.col("tile").str.strip_prefix("Macrotile: "),
            line="id",
            numbers=pl.col("shape").str.extract_groups(_SHAPE_LINE),
            mixed=pl.col("disordered").fill_null(False) | (pl.col("shapes") > 1),
        )
        .with_columns(
            **{f"block_{axis}": decimal(numbers[index]) for index, axis in enumerate("xyz")},
            # `g(...)` shows only the last problem of a grouped GEMM.
            **{
                f"groups_{axis}": workgroups(decimal(numbers[index + 3]), decimal(numbers[index]))
                for index, axis in enumerate("xyz")
            },
        )
    )
