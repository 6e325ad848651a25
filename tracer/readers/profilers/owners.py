"""Finds the call that issued each kernel, copy and allocation. Calls are known by `row`."""

import polars as pl

from hipscope.tracer.rocm.calls import Action

_ISSUING = (Action.LAUNCH, Action.LAUNCH_GRAPH, Action.COPY, Action.FILL)
_THREAD = ["pid", "thread"]
# The GPU's clock is converted to the host's, and can be a little early.
_CLOCK_ERROR_NS = 10_000_000
_MICROSECOND_NS = 1_000


def with_parents(calls: pl.DataFrame) -> pl.DataFrame:
    """Adds `parent_row`: of an HSA call, the HIP call that it was made inside."""
    inner = calls.filter(domain="hsa")
    if inner.is_empty():
        return calls.with_columns(parent_row=pl.lit(None, pl.Int64))
    parents = inner.select("row", parent_row=_enclosing(inner, "start_ns", calls.filter(domain="hip")))
    return calls.join(parents, on="row", how="left", maintain_order="left")


def with_owners(work: pl.DataFrame, calls: pl.DataFrame, usual: Action) -> pl.DataFrame:
    """Adds `owner`. `usual` is what the calls that issue such work mostly do."""
    if work.is_empty() or calls.is_empty():
        return work.with_columns(owner=pl.lit(None, pl.Int64))
    owner = _correlated(work, calls, usual)
    if work["issued_ns"].is_not_null().any():
        issuing = calls.filter(pl.col("action").is_in([int(action) for action in _ISSUING]))
        owner = owner.fill_null(_enclosing(work, "issued_ns", issuing))
    if usual is Action.COPY and work["correlation"].is_null().all() and owner.has_nulls():
        owner = _with_blocking_copies(owner, work, calls)
    return work.with_columns(owner=owner)


def _correlated(work: pl.DataFrame, calls: pl.DataFrame, usual: Action) -> pl.Series:
    """Ids repeat in merged files, and in old Kineto among one operator's calls. There the nth goes with the nth."""
    key = ["correlation"] if work["pid"].has_nulls() or calls["pid"].has_nulls() else ["pid", "correlation"]
    action = pl.col("action")
    fitness = (action == int(usual)).fill_null(False).cast(pl.Int8) + action.is_not_null().cast(pl.Int8)
    nth = pl.int_range(pl.len()).over(key, order_by="start_ns")
    candidates = (
        calls.lazy()
        .filter(pl.col("correlation") != 0)
        .join(work.lazy(), on=key, how="semi")
        .filter(fitness == fitness.max().over(key))
        .select(*key, nth=nth, owner=pl.coalesce("parent_row", "row"), called_ns="start_ns")
    )
    counts = candidates.group_by(key).agg(last=pl.col("nth").max())
    is_too_early = (pl.col("start_ns") < pl.col("called_ns") - _CLOCK_ERROR_NS).fill_null(False)
    return (
        work.lazy()
        .join(counts, on=key, how="left", maintain_order="left")
        .with_columns(nth=pl.min_horizontal(nth, "last"))
        .join(candidates, on=[*key, "nth"], how="left", maintain_order="left")
        .select(pl.when(~is_too_early).then("owner"))
        .collect()
        .to_series()
    )


def _enclosing(rows: pl.DataFrame, time: str, calls: pl.DataFrame) -> pl.Series:
    """For each row, the call that its thread was in at `time`, which may be rounded up to a microsecond."""
    who = [pl.col(name).fill_null(0) for name in _THREAD]
    spans = calls.lazy().select(*who, "row", "end_ns", since="start_ns").drop_nulls().sort("since")
    asked = rows.lazy().select(*who, at=time).with_row_index("place")
    found = (
        asked.drop_nulls()
        .sort("at")
        .join_asof(spans, left_on="at", right_on="since", by=_THREAD, check_sortedness=False)
        .filter(pl.col("at") < pl.col("end_ns") + _MICROSECOND_NS)
    )
    return asked.join(found, on="place", how="left", maintain_order="left").select("row").collect().to_series()


def _with_blocking_copies(owner: pl.Series, copies: pl.DataFrame, calls: pl.DataFrame) -> pl.Series:
    """Some rocprof v1 files draw no flow to a copy. Their GPU clock can be 10 ms off, so order is the better clue."""
    is_blocking = (pl.col("action") == int(Action.COPY)) & ~pl.col("name").str.contains("Async", literal=True)
    free = calls.filter(is_blocking, ~pl.col("row").is_in(owner.drop_nulls().implode())).sort("start_ns")
    loose = copies.with_row_index("place").filter(owner.is_null()).sort("start_ns")
    if len(free) == len(loose):
        return owner.scatter(loose["place"], free["row"])
    return owner.fill_null(_enclosing(copies, "start_ns", free))
