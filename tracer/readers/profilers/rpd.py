"""The database of rocmProfileData's tracer. Its tables are also named `rocpd_*`, but have nothing to do with rocpd."""

import polars as pl

from hipscope.tracer.readers.profilers.database import Database
from hipscope.tracer.readers.profilers.frames import looked_up
from hipscope.tracer.readers.profilers.profile import COPY_KINDS, Profile, RecordKind, add_operations

_NEWEST_SCHEMA = 3
_SHAPE = " ".join(f"grid{axis} workgroup{axis}" for axis in "XYZ")


def read(database: Database, profile: Profile) -> None:
    profile.about.format = "rpd"
    profile.shows_results = True
    versions = database.read("rocpd_metadata", "version=value", "tag").filter(tag="schema_version")["version"]
    if (version := max(versions.drop_nulls(), default=0)) > _NEWEST_SCHEMA:
        profile.refuse(
            f"Its rpd schema is version {version}, and this hipscope reads up to {_NEWEST_SCHEMA}. Upgrade hipscope."
        )
        return
    strings = database.read("rocpd_string", "id", "string")
    # Schema 3 keeps arguments apart from the strings that repeat.
    argument_strings = database.read("rocpd_ustring", "id", "string") if "rocpd_ustring" in database.tables else strings

    def spelled(rows: pl.DataFrame, name: str, source: pl.DataFrame = strings) -> pl.DataFrame:
        return looked_up(rows, f"{name}_id", source.rename({"id": f"{name}_id", "string": name}))

    calls = database.read(
        "rocpd_api", "correlation=id pid thread=tid start_ns=start end_ns=end name_id=apiName_id args_id"
    )
    calls = spelled(spelled(calls, "name"), "args", argument_strings)
    profile.add(RecordKind.MARKERS, calls.filter(name="UserMarker").with_columns(text="args"))
    # The remaining rows are the tracer's notes on its own work.
    calls = looked_up(calls.filter(pl.col("name").str.contains("^_*hip")), "correlation", _arguments(database))
    args = pl.coalesce("said", pl.col("args").replace("", None))
    profile.add(RecordKind.CALLS, calls.with_columns(domain=pl.lit("hip"), args=args))

    operations = database.read(
        "rocpd_op",
        "op=id agent=gpuId queue=queueId start_ns=start end_ns=end symbol_id=description_id operation_id=opType_id",
    )
    operations = looked_up(operations, "op", database.read("rocpd_api_ops", "op=op_id correlation=api_id"))
    add_operations(profile, spelled(spelled(operations, "symbol"), "operation"))


def _arguments(database: Database) -> pl.DataFrame:
    """`correlation`, and as `said` what the tables of launches and copies hold, in the words of HIP's own headers."""
    launches = database.read("rocpd_kernelapi", f"correlation=api_ptr_id groupSegmentSize {_SHAPE}", "stream")
    launch = _dim3("grid", "grid"), _dim3("workgroup", "block"), _named("groupSegmentSize", "sharedMemBytes")
    copies = database.read("rocpd_copyapi", "correlation=api_ptr_id size width height kind", "dst src stream")
    copies = copies.with_columns(pl.col("kind").replace_strict(COPY_KINDS, default=None))
    copy = map(_named, ("dst", "src", "size", "width", "height", "kind"))
    return pl.concat(
        rows.select("correlation", said=pl.concat_str(*said, _named("stream"), separator=", ", ignore_nulls=True))
        for rows, said in ((launches, launch), (copies, copy))
    )


def _dim3(columns: str, label: str) -> pl.Expr:
    sizes = pl.format("x={}, y={}, z={}", *(f"{columns}{axis}" for axis in "XYZ"))
    return pl.lit(label + "={") + sizes + pl.lit("}")


def _named(column: str, label: str = "") -> pl.Expr:
    return pl.format(f"{label or column}={{}}", pl.col(column).cast(pl.String).replace("", None))
