"""The three lines that describe a launch: its arguments, its name and its packet."""

import polars as pl

from tracer.readers.numbers import decimal, hexadecimal, little_endian, workgroups

_TEXT = pl.col("text")


def _between(text: pl.Expr, before: str, after: str) -> pl.Expr:
    return text.str.splitn(before, 2).struct[1].str.splitn(after, 2).struct[0]


def symbol() -> pl.Expr:
    name = _TEXT.str.splitn(" : ", 2).struct[1]
    return name.str.splitn(", device id : ", 2).struct[0]


def arguments(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Reads `ArgN: TYPE NAME = VALUE`, where VALUE is a pointer, a number, a dump of bytes or empty."""
    halves = _TEXT.str.splitn("=", 2).struct.rename_fields(["declared", "shown"])
    declared = pl.col("declared").str.splitn(":", 2).struct.rename_fields(["position", "name"])
    shown, first = pl.col("shown"), pl.col("first")
    number = first.str.strip_prefix("val:")
    is_dump = shown.str.contains(r"^(?:val:)?0x[0-9a-f]{2} [0-9a-f]{2} ")
    data = pl.when(is_dump).then(shown).str.extract(r"0x((?:[0-9a-f]{2} )+)").str.replace_all(" ", "", literal=True)
    allocation = _between(shown, " obj:[", "]").str.splitn("-", 2).struct.rename_fields(["start", "end"])
    unsigned = number.cast(pl.UInt64, strict=False).reinterpret(signed=True)
    value = (
        pl.when(first == "ptr:(nil)")
        .then(0)
        .when("is_pointer")
        .then(hexadecimal(first.str.strip_prefix("ptr:")))
        .when(pl.col("data").is_not_null())
        .then(little_endian(pl.col("data")))
        .when(number.str.starts_with("0x"))
        .then(hexadecimal(number))
        .otherwise(decimal(number).fill_null(unsigned))
    )
    return (
        lines.select("id", "line", "process", "key", halves.struct.unnest())
        .with_columns(declared.struct.unnest(), shown.str.strip_chars_start())
        .with_columns(
            allocation.struct.unnest(),
            first=shown.str.splitn(" ", 2).struct[0],
            is_pointer=shown.str.starts_with("ptr:"),
            data=data,
        )
        .select(
            "id",
            "line",
            "process",
            "key",
            "is_pointer",
            data=pl.when(pl.col("data").str.len_bytes() > 16).then("data"),
            position=decimal(pl.col("position").str.strip_prefix("Arg")),
            name=_argument_name(pl.col("name")),
            value=value,
            size_bytes=pl.when("is_pointer").then(8).otherwise(hexadecimal(_between(shown, "(size:", ")"))),
            object_start=hexadecimal(pl.col("start")),
            object_end=hexadecimal(pl.col("end")),
        )
    )


def _argument_name(declared: pl.Expr) -> pl.Expr:
    """`declared` is ` TYPE NAME `. Tensile's kernels have no TYPE, and blanks in some names."""
    trimmed = declared.str.strip_chars()
    has_type = trimmed.str.contains(r"^(?:u?(?:char|short|int|long)|void|float|double|size_t|u?int\d+_t)\S* ")
    name = pl.when(has_type).then(trimmed.str.splitn(" ", 2).struct[1]).otherwise(trimmed)
    return pl.when(name != "").then(name)


def packets(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Reads a dispatch packet for the kernel `owner`. Its `grid` counts work-items."""
    items, block = pl.col("items"), pl.col("block")
    shape = {}
    for index, axis in enumerate("xyz"):
        size = decimal(block.struct[index].str.strip_chars_start())
        shape[f"block_{axis}"] = size
        shape[f"groups_{axis}"] = workgroups(decimal(items.struct[index].str.strip_chars_start()), size)
    return lines.with_columns(
        items=_between(_TEXT, "grid=[", "]").str.splitn(",", 3),
        block=_between(_TEXT, "workgroup=[", "]").str.splitn(",", 3),
    ).select(
        **shape,
        id="owner",
        queue=hexadecimal(_between(_TEXT, "HWq=", ",")),
        kernarg_address=hexadecimal(_between(_TEXT, "kernarg_address=", ",")),
        scratch_bytes=decimal(_between(_TEXT, "private_seg_size=", ",")),
        shared_bytes=decimal(_between(_TEXT, "group_seg_size=", ",")),
    )
