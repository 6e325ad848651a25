"""Types the logged arguments of HIP calls by position, since from ROCm 7.2 the text no longer tells a type."""

from functools import cache

import polars as pl

from hipscope.tracer.base.numbers import decimal, pointer, workgroups
from hipscope.tracer.rocm.calls import LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM, ROLES

POINTER_COLUMNS = {
    "stream": "stream_address",
    "event": "event_address",
    "stop": "stop_event_address",
    "object": "object_address",
    "dst": "dst",
    "src": "src",
}
NUMBER_COLUMNS = {
    "size": "size_bytes",
    "rows": "rows",
    "layers": "layers",
    "dpitch": "dst_pitch_bytes",
    "spitch": "src_pitch_bytes",
    "flags": "flags",
    "device": "device",
    "shared": "shared_bytes",
}
TRIPLES = {"grid": ["gx", "gy", "gz"], "block": ["bx", "by", "bz"], "extent": ["size", "rows", "layers"]}
_READ = {*POINTER_COLUMNS, *NUMBER_COLUMNS, "+null", *(kind + axis for kind in "gib" for axis in "xyz")}


def operands(calls: pl.DataFrame) -> pl.DataFrame:
    """The typed columns of the `calls` table, row for row, from `name` and `args`."""
    names = [name for name in calls["name"].unique() if name.removesuffix("_spt") in ROLES]
    if not names:
        return pl.DataFrame()
    by_name = [{"name": name, **_positions(name.removesuffix("_spt"))} for name in names]
    positions = pl.DataFrame(by_name, infer_schema_length=None)
    # A triple becomes three arguments like the others. A fill's byte is printed as a character, which may be a comma.
    flat = pl.col("args").str.replace_many(["{", "}", ", ", ",, "], ["", "", ",", ","]).str.split(",")
    known = calls.lazy().join(positions.lazy(), on="name", how="left", maintain_order="left").with_columns(args=flat)
    return adjusted(known.select("name", *_typed(set(positions.columns)))).collect(engine="in-memory")


@cache
def _positions(name: str) -> dict[str, int]:
    """The axes of a grid are `gx`, `gy` and `gz`, or `ix` and so on if it counts work-items."""
    roles = [part for role in ROLES[name] for part in TRIPLES.get(role, [role])]
    return {role: position for position, role in enumerate(roles) if role in _READ}


def _typed(roles: set[str]) -> list[pl.Expr]:
    def text(role: str) -> pl.Expr:
        return pl.col("args").list.get(pl.col(role), null_on_oob=True) if role in roles else pl.lit(None, pl.String)

    columns = [pointer(text(role)).alias(name) for role, name in POINTER_COLUMNS.items() if role in roles]
    columns += [decimal(text(role)).alias(name) for role, name in NUMBER_COLUMNS.items() if role in roles]
    if "+null" in roles:
        columns.append(pl.col("+null").is_not_null().alias("on_null_stream"))
    if "bx" in roles:
        for axis in "xyz":
            block = decimal(text(f"b{axis}"))
            groups = decimal(text(f"g{axis}")).fill_null(workgroups(decimal(text(f"i{axis}")), block))
            columns += block.alias(f"block_{axis}"), groups.alias(f"groups_{axis}")
        is_ragged = (decimal(text(f"i{axis}")) % decimal(text(f"b{axis}")) != 0 for axis in "xyz")
        columns.append(pl.any_horizontal(is_ragged).alias("is_ragged"))
    return columns


def adjusted(operands: pl.LazyFrame) -> pl.LazyFrame:
    """Applies what the call's name adds: an implied stream, or a size in elements or rows."""
    present = operands.collect_schema()
    name = pl.col("name")
    stream = pl.col("stream_address") if "stream_address" in present else pl.lit(None, pl.Int64)
    if "on_null_stream" in present:
        stream = pl.when("on_null_stream").then(NULL_STREAM).otherwise(stream)
    is_per_thread = name.str.ends_with("_spt") & stream.is_in([NULL_STREAM, LEGACY_STREAM])
    changed = {"stream_address": pl.when(is_per_thread).then(PER_THREAD_STREAM).otherwise(stream)}
    if "size_bytes" in present:
        element_bytes = pl.when(name.str.contains("D32")).then(4).when(name.str.contains("D16")).then(2).otherwise(1)
        changed["size_bytes"] = pl.col("size_bytes") * element_bytes
    if "rows" in present:
        changed["row_bytes"] = pl.when(pl.col("rows").is_not_null()).then(changed["size_bytes"])
        changed["size_bytes"] *= pl.col("rows").fill_null(1)
    if "layers" in present:
        changed["size_bytes"] *= pl.col("layers").fill_null(1)
    return operands.with_columns(**changed).drop("name")
