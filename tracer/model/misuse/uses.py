"""Whether a launch uses a pointer at all."""

from enum import IntEnum, auto

import polars as pl

from hipscope.tracer.model.access.bounds import Party, parties_of
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.run import Run

_WORK = 300_000


class Use(IntEnum):
    NONE = auto()
    NOT_SEEN = auto()
    """The workgroups that were run do not, but not all were."""
    POSSIBLE = auto()
    """It depends on data, or the code could not be run."""
    SURE = auto()
    ASSUMED = auto()
    """There is no code to say."""


def with_uses(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `use` to rows of `with_bounds`."""
    unknown = pl.when(ACCESS.is_from_code).then(Use.POSSIBLE).otherwise(Use.ASSUMED).cast(pl.Int8)
    if not rows["shape"].count():
        return rows.with_columns(use=unknown)
    from hipscope.tracer.model.access.code.bytes import bytes_of
    from hipscope.tracer.model.access.code.running import Runner, surveys

    runner, parties = Runner(run, _WORK, surveys(run)), parties_of(rows)

    def use(party: Party) -> Use:
        own = bytes_of(runner, party)
        blind = [] if own.is_blurred else [reach for reach in own.reaches.values() if reach.is_blind]
        if any(reach.sure for reach in own.reaches.values()) or any(reach.is_surely_blind for reach in blind):
            return Use.SURE
        return Use.POSSIBLE if own.possible or blind else Use.NONE if own.has_all and not own.is_blind else Use.NOT_SEEN

    with_code = {party: party.shape for party in parties if party.shape is not None}
    runner.survey(with_code.values())
    runner.complete(shape for party, shape in with_code.items() if use(party) is Use.NOT_SEEN)
    uses = {party: int(use(party)) for party in with_code}
    return rows.with_columns(use=pl.coalesce(pl.Series([uses.get(party) for party in parties], dtype=pl.Int8), unknown))
