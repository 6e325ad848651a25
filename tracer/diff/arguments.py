"""Kernel arguments as words of 8 bytes, and when two such words are the same whichever release logged them."""

import polars as pl

from hipscope.tracer.base.frames import lean
from hipscope.tracer.base.numbers import little_endian
from hipscope.tracer.diff.steps import steps
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.tables.events import KERNEL_ARGS

_DECLARED = {
    "key": pl.UInt64,
    "position": pl.Int64,
    "declared_bytes": pl.Int64,
    "declared_pointer": pl.Boolean,
    "declared_struct": pl.Boolean,
}
# Where Linux puts the heap, mappings and stacks of a process. They move with every run.
_ADDRESSES = (0x5000_0000_0000, 0x8000_0000_0000)
_SMALL = _ADDRESSES[0] >> 32
_LOW_HALF = 0xFFFF_FFFF


@per_run
def argument_words(run: Run) -> pl.DataFrame:
    """By `launch`, `position` and `word`: `value`, `size_bytes` if known, and `buffer`, `offset` and `freed`.

    `is_struct`: some bytes may be padding. `has_junk`: the bytes above its real size are not its own.
    """
    launches = steps(run).select("launch", "key", "kernel").drop_nulls("launch")
    declared = [
        (key, position, parameter.size_bytes, parameter.is_pointer, parameter.size_bytes is None)
        for key, kernel in launches.select("key", "kernel").unique("key").drop_nulls().iter_rows()
        for position, parameter in enumerate(parameters(kernel))
    ]
    old = [number for number, process in processes(run).items() if process.releases.may_be_before(6, 0)]
    data = pl.col("data")
    words = (
        run.recorded(KERNEL_ARGS)
        .select("launch", "process", "position", "size_bytes", "value", "data", "is_pointer")
        .join(launches.lazy().select("launch", "key").unique("launch"), on="launch")
        .join(pl.LazyFrame(declared, _DECLARED, orient="row"), on=["key", "position"], how="left")
        .with_columns(word=pl.int_ranges((data.str.len_bytes().fill_null(1).clip(1) + 15) // 16, dtype=pl.Int16))
        .explode("word")
        .select(
            *("launch", "process", pl.col("position").cast(pl.Int32), "word"),
            value=little_endian(data.str.slice(pl.col("word") * 16, 16)).fill_null(pl.col("value")),
            size_bytes=pl.coalesce("size_bytes", "declared_bytes").clip(1, 8).cast(pl.Int8),
            is_pointer=pl.col("is_pointer").fill_null(False) | pl.col("declared_pointer").fill_null(False),
            is_struct=data.is_not_null() | pl.col("declared_struct").fill_null(False),
            has_junk=pl.col("process").is_in(old) & pl.col("size_bytes").is_null(),
        )
        .collect()
        .pipe(lean)
    )
    may_point = (pl.col("size_bytes").fill_null(8) == 8) & (pl.col("is_pointer") | (pl.col("value") > _LOW_HALF))
    rows = words.lazy().with_row_index().filter(may_point).select("index", "process", "value", "launch").collect()
    found = resolve(run, rows, "value", at="launch")
    empty = pl.repeat(None, words.height, dtype=pl.Int64, eager=True)

    def spread(column: str) -> pl.Series:
        return empty.clone().scatter(rows["index"], found[column])

    return words.with_columns(
        buffer=spread("buffer"), offset=spread("buffer_offset"), freed=spread("freed").is_not_null()
    )


def argument_hashes(words: pl.DataFrame) -> pl.DataFrame:
    """For each `launch`, a hash of `arguments` that tells it from others of its kernel. Only a hint for aligning."""
    value = pl.col("value")
    is_plain = ~pl.col("is_pointer") & ~pl.col("is_struct") & ~_is_address(value)
    mark = pl.when(is_plain).then(value & _LOW_HALF).when("is_pointer").then("offset")
    marks = words.lazy().select("launch", "position", mark=mark).filter(pl.col("mark") != 0)
    return marks.group_by("launch").agg(arguments=(pl.struct("position", "mark").hash() // 2**16).sum()).collect()


def _is_address(value: pl.Expr) -> pl.Expr:
    return value.is_between(*_ADDRESSES)


def _known_bytes() -> pl.Expr:
    return pl.min_horizontal("size_bytes", "size_bytes_bad")


def may_be_pointers() -> pl.Expr:
    """Junk on top of a narrow value can make it look like a pointer into a buffer, so that alone does not count."""
    declared = pl.col("is_pointer") | pl.col("is_pointer_bad")
    in_buffers = pl.col("buffer").is_not_null() & pl.col("buffer_bad").is_not_null()
    return declared | (in_buffers & (_known_bytes().fill_null(8) == 8))


def numbers_differ() -> pl.Expr:
    """For a word beside the bad run's, whose columns end in `_bad`. Null where the logs cannot tell."""
    good, bad = pl.col("value"), pl.col("value_bad")
    size_bytes = _known_bytes()
    changes = good ^ bad
    low_changes, first_byte_changes = (changes & _LOW_HALF) != 0, (changes & 0xFF) != 0
    mask = size_bytes.replace_strict({size: (1 << 8 * size) - 1 for size in range(1, 8)}, default=-1)
    has_junk = (pl.col("has_junk") | pl.col("has_junk_bad")) & size_bytes.is_null()
    is_struct = pl.col("is_struct") | pl.col("is_struct_bad")
    is_wide = size_bytes.fill_null(8) == 8
    either_address, both_addresses = _is_address(good) | _is_address(bad), _is_address(good) & _is_address(bad)
    # Padding never starts a word, and what is left in it is seldom a small number.
    all_small = pl.all_horizontal(
        half.is_between(0, _SMALL) for value in (good, bad) for half in (value & _LOW_HALF, value // 2**32)
    )
    field_changes = all_small | (first_byte_changes & (has_junk | ((changes & ~_LOW_HALF) == 0) | ~is_wide))
    fits_32_bits = good.is_between(-(2**31), _LOW_HALF) & bad.is_between(-(2**31), _LOW_HALF)
    return (
        pl.when(changes.is_null())
        .then(None)
        .when((changes & mask) == 0)
        .then(False)
        .when(is_wide & (both_addresses | (either_address & (is_struct | has_junk))))
        .then(None)
        .when(is_struct)
        .then(pl.when(field_changes & (low_changes | ~has_junk)).then(True))
        .when(has_junk)
        .then(pl.when(first_byte_changes | (low_changes & ((changes & 0xFFFF) != 0) & all_small)).then(True))
        .when(size_bytes.is_null() & fits_32_bits)  # one release extends the sign, another does not
        .then(low_changes)
        .otherwise(True)
    )
