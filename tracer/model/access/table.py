"""The public `accesses` table."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import Party, parties_of, with_bounds
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.code.names import pointer_at
from hipscope.tracer.model.access.host import with_transfers
from hipscope.tracer.model.access.terms import ACCESS, DIRECTION_OF_MODE, Basis, Direction
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.objects import ACCESSES

if TYPE_CHECKING:
    from hipscope.tracer.model.access.code.bytes import Bytes

_WORK = 5_000_000
_MOST_PIECES = 16
_PIECE = {
    **dict.fromkeys(("address", "size_bytes", "rows", "stride_bytes"), pl.Int64),
    "direction": pl.Int8,
    **dict.fromkeys(("is_sure", "is_complete"), pl.Boolean),
}
_Piece = tuple[int, int | None, int | None, int | None, int, bool, bool]


@per_run
def access_table(run: Run) -> pl.DataFrame:
    rows = (
        with_bounds(run, with_transfers(run, accesses(run)))
        .with_row_index("row")
        .with_columns(base=pl.col("address") - pl.col("buffer_offset"))
    )
    is_stated = pl.col("shape").is_null()
    stated = rows.filter(is_stated).with_columns(
        is_sure=pl.col("size_bytes").is_not_null(), is_complete=ACCESS.has_bytes & (pl.col("layers") == 1)
    )
    pieces = pl.concat([stated, *_from_code(run, rows.filter(~is_stated))], how="diagonal").sort(
        "row", maintain_order=True
    )
    words = {
        "direction": {int(one): one.name.lower() for one in Direction if one is not Direction.UNKNOWN},
        "basis": {int(one): one.name.lower() for one in Basis} | {int(Basis.LOOKALIKE): "guess"},
    }
    worded = pieces.with_columns(
        *(pl.col(name).replace_strict(own, default=None, return_dtype=pl.String) for name, own in words.items()),
        stride_bytes=pl.when(pl.col("rows") > 1).then("stride_bytes"),
        buffer_offset=pl.col("address") - pl.col("base"),
    )
    return ACCESSES.conform(worded.lazy(), derived=True).collect()


def _from_code(run: Run, rows: pl.DataFrame) -> list[pl.DataFrame]:
    if rows.is_empty():
        return []
    from hipscope.tracer.model.access.code.bytes import bytes_of
    from hipscope.tracer.model.access.code.running import Runner, surveys

    runner = Runner(run, _WORK, surveys(run))
    runner.survey(rows["shape"])
    runner.complete(rows["shape"])
    distinct = rows.select(Party._fields).unique(maintain_order=True).with_row_index("party")
    parties = parties_of(distinct)
    found = [(at, *piece) for at, party in enumerate(parties) for piece in _pieces(party, bytes_of(runner, party))]
    named = [pointer_at(codes(run).kernels[runner.shapes.number(one.shape or 0)], one.offset or 0) for one in parties]
    distinct = distinct.with_columns(
        argument=pl.Series([one.name or None if one else None for one in named], dtype=pl.String)
    )
    keyed = rows.join(distinct, on=Party._fields, nulls_equal=True).drop(_PIECE, strict=False)
    return [
        keyed.join(
            pl.DataFrame(found, {"party": pl.UInt32, **_PIECE}, orient="row"), on="party", maintain_order="left_right"
        )
    ]


def _pieces(party: Party, own: "Bytes") -> Iterator[_Piece]:
    for mode, reach in sorted(own.reaches.items()):
        direction, is_complete = int(DIRECTION_OF_MODE[mode]), own.has_all and not reach.is_blind
        for spans, is_sure in ((reach.sure, True), (reach.unsure - reach.sure, False)):
            if len(pieces := list(islice(spans.strided(), _MOST_PIECES + 1))) > _MOST_PIECES:
                yield spans.first, spans.end - spans.first, 1, None, direction, False, is_complete
            else:
                yield from ((*piece, direction, is_sure, is_complete) for piece in pieces)
        if reach.is_blind:
            yield party.address, None, None, None, direction, False, False
    if not own.has_all and not own.possible and not own.is_blind:
        yield party.address, None, None, None, party.direction, False, False
