"""The three lines that describe a launch: its arguments, its name and its packet."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal, little_endian, workgroups
from hipscope.tracer.base.strings import after, before, between, by_distinct

_TEXT = pl.col("text")
_C_TYPE = r"^(?:u?(?:char|short|int|long)|void|float|double|size_t|u?int\d+_t)\S* "


def symbols(lines: pl.DataFrame) -> pl.DataFrame:
    return lines.select(symbol=between(_TEXT, " : ", ", device id : "), is_replay=_TEXT.str.starts_with("Graph"))


def arguments(lines: pl.DataFrame) -> pl.DataFrame:
    """Reads `ArgN: TYPE NAME = VALUE`, where VALUE is a pointer, a number, a dump of bytes or empty."""
    shown, first, declared = pl.col("shown"), pl.col("first"), pl.col("declared")
    number = first.str.strip_prefix("val:")
    is_dump = shown.str.contains(r"^(?:val:)?0x[0-9a-f]{2} [0-9a-f]{2} ")
    data = pl.when(is_dump).then(between(shown, "0x", "(")).str.replace_all(r"[ .]", "")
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
    # Tensile's kernels have no TYPE, and blanks in some names.
    name = pl.when(declared.str.contains(_C_TYPE)).then(after(declared, " ")).otherwise(declared)
    return (
        lines.lazy()
        .with_columns(
            shown=after(_TEXT, "=").str.strip_chars_start(), declared=between(_TEXT, ":", "=").str.strip_chars()
        )
        .with_columns(
            first=before(shown, " "), is_pointer=shown.str.starts_with("ptr:"), data=data, held=after(shown, "obj:[")
        )
        .select(
            "is_pointer",
            data=pl.when(pl.col("data").str.len_bytes() > 16).then("data"),
            position=decimal(between(_TEXT, "Arg", ":")),
            name=pl.when(declared != "").then(name),
            value=value,
            size_bytes=pl.when("is_pointer").then(8).otherwise(hexadecimal(between(shown, "(size:", ")"))),
            object_start=hexadecimal(before(pl.col("held"), "-")),
            object_end=hexadecimal(between(pl.col("held"), "-", "]")),
        )
        .collect(engine="in-memory")
    )


def packets(lines: pl.DataFrame) -> pl.DataFrame:
    """Everything before the kernel's address is the same from launch to launch."""
    kernarg = hexadecimal(between(_TEXT, "kernarg_address=", ","))
    return by_distinct(lines.select(text=before(_TEXT, " kernel_obj="), kernarg_address=kernarg), "text", _shapes)


def _shapes(lines: pl.DataFrame) -> pl.DataFrame:
    """A packet's `grid` counts work-items. A vendor packet has none, and counts clusters of workgroups."""
    names = ("grid", "workgroup", "cluster_count", "cluster_size")
    triples = {name: between(_TEXT, f"{name}=[", "]").str.splitn(",", 3) for name in names}
    shape = {}
    for index, axis in enumerate("xyz"):
        items, block, clusters, cluster = (
            decimal(pl.col(name).struct[index].str.strip_chars_start()) for name in triples
        )
        shape[f"block_{axis}"] = block
        shape[f"groups_{axis}"] = workgroups(items, block).fill_null(clusters * cluster)
    return lines.with_columns(**triples).select(
        **shape,
        queue=hexadecimal(between(_TEXT, "HWq=", ",")),
        scratch_bytes=decimal(between(_TEXT, "private_seg_size=", ",")),
        shared_bytes=decimal(between(_TEXT, "group_seg_size=", ",")),
    )
