"""Which copies, fills and frees make the host wait. The pointers' real kinds decide, not the `kind` argument.

The logic has three values. Null is "it may": the answer hangs on a release or a pointer that the log does not show.
"""

import polars as pl

from hipscope.tracer.base.frames import looked_up
from hipscope.tracer.model.calls.operations import is_action
from hipscope.tracer.model.calls.processes import Releases
from hipscope.tracer.model.objects.memory import hip_buffers, resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action

_STAGED_BYTES = 1 << 20
_NEVER_BLOCKING = (Action.LAUNCH, Action.RECORD_EVENT, Action.WAIT_EVENT, Action.SET_DEVICE)
_FOUND = {"id": pl.Int64, "blocks_host": pl.Boolean, "owner": pl.Int64}
_NAME = pl.col("name")
_IS_ASYNC = _NAME.str.contains("Async", literal=True)


class _Pointer:
    """The columns that `with_blocking` works out for `dst` or `src`."""

    def __init__(self, side: str) -> None:
        self.kind, self.offset, self.owner = (pl.col(f"{side}_{name}") for name in ("kind", "offset", "owner"))
        self.is_pageable = self.kind == "pageable"
        self.is_pinned = self.kind == "pinned"
        self.is_on_device = pl.when(self.kind != "unknown").then(self.kind.is_in(["device", "pool"]))


_DST, _SRC = _Pointer("dst"), _Pointer("src")


def with_blocking(run: Run, calls: pl.DataFrame, releases: Releases) -> pl.DataFrame:
    """Adds `blocks_host` to one process's rows of `operations`, and `owner`: the device that has `dst`, if known."""
    on_memory = calls.filter(~is_action(*_NEVER_BLOCKING))
    found = _blocking(run, on_memory, releases) if len(on_memory) else pl.DataFrame(schema=_FOUND)
    found = looked_up(calls["id"], found.with_columns(is_found=True), "id")
    return calls.with_columns(found.select("owner", pl.when("is_found").then("blocks_host").otherwise(False)))


def _blocking(run: Run, calls: pl.DataFrame, releases: Releases) -> pl.DataFrame:
    calls = calls.with_columns(*_described(run, calls, "dst"), *_described(run, calls, "src"))
    blocks_host = (
        pl.when(pl.col("size_bytes") == 0)
        .then(False)
        .when(is_action(Action.COPY))
        .then(pl.when(_IS_ASYNC).then(_async_copy_waits(releases)).otherwise(_copy_waits(releases)))
        .when(is_action(Action.FILL))
        .then(~_IS_ASYNC & (~(_DST.is_on_device & (_DST.offset == 0)) | _is_before(releases, 5, 4)))
        .when(_NAME == "hipMemUnmap")  # only the newest releases wait for every stream
        .then(None)
        .when(is_action(Action.FREE))
        .then((pl.col("dst") != 0) & ((_DST.kind != "pool") | _is_before(releases, 7, 0)))
        .when(is_action(Action.POOL_FREE))
        .then(_DST.kind == "device")
        .otherwise(False)
    )
    return calls.select("id", blocks_host=blocks_host, owner=_DST.owner)


def _described(run: Run, calls: pl.DataFrame, side: str) -> pl.DataFrame:
    """Pinned memory has no device, but belongs to the one that was current when it was allocated."""
    makers = calls.select(created="id", current="device")
    buffers = hip_buffers(run).filter(process=calls["process"][0]).join(makers, on="created", how="left")
    owners = buffers.select("buffer", owner=pl.coalesce("device", "current"))
    found = resolve(run, calls, side).join(owners, on="buffer", how="left", maintain_order="left")
    is_live = pl.col("buffer").is_not_null() & pl.col("freed").is_null()
    return found.select(
        kind=pl.when(is_live).then("buffer_kind").when(calls[side].is_not_null()).then(pl.lit("pageable")),
        offset="buffer_offset",
        owner=pl.when(is_live).then("owner"),
    ).select(pl.all().name.prefix(f"{side}_"))


def _copy_waits(releases: Releases) -> pl.Expr:
    is_within_a_device = _DST.is_on_device & _SRC.is_on_device & (_DST.owner == _SRC.owner)
    # These return at once too, but hold back the null stream of another device.
    is_elsewhere = _NAME.str.contains("Peer", literal=True) | (is_within_a_device & (_DST.owner != pl.col("device")))
    return pl.when(~is_elsewhere).then(~is_within_a_device) | _is_before(releases, 5, 6)


def _async_copy_waits(releases: Releases) -> pl.Expr:
    is_from_6_4 = ~_is_before(releases, 6, 4)
    # ROCm 6.4 does not stage a 2D copy and 7.2 does. Which release began to is not known.
    has_staged_shape = pl.when(pl.col("row_bytes").is_null() | ~_is_before(releases, 7, 2)).then(True)
    is_staged = (pl.col("size_bytes") <= _STAGED_BYTES) & has_staged_shape & is_from_6_4
    return _DST.is_pageable | (_SRC.is_pageable & ~is_staged) | (_DST.is_pinned & _SRC.is_pinned & is_from_6_4)


def _is_before(releases: Releases, major: int, minor: int) -> pl.Expr:
    may_be_before = releases.may_be_before(major, minor)
    return pl.lit(None if may_be_before and releases.may_be_from(major, minor) else may_be_before, pl.Boolean)
