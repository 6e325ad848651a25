"""How a table is declared."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import polars as pl


class Holds(Enum):
    """What a column holds. Readers number events, processes and sources locally, and linking renumbers them."""

    EVENT = auto()
    PROCESS = auto()
    SOURCE = auto()
    # Signed, so that arithmetic with sizes neither wraps nor widens. An address from 2**63 up reads as negative.
    ADDRESS = auto()
    INTEGER = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    TEXT = auto()

    @property
    def dtype(self) -> pl.DataType:
        return {Holds.FLOAT: pl.Float64(), Holds.BOOLEAN: pl.Boolean(), Holds.TEXT: pl.String()}.get(self, pl.Int64())


@dataclass(frozen=True)
class Column:
    name: str
    holds: Holds
    doc: str
    internal: bool = False
    """Left out of queries, exports and the docs, so it may change between releases."""
    derived: bool = False
    """Added by a model when the run is opened. Readers do not fill it and captures do not hold it."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    doc: str
    columns: tuple[Column, ...]

    @cached_property
    def recorded_schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.holds.dtype for column in self.columns if not column.derived})

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.holds.dtype for column in self.columns})

    @cached_property
    def _nulls(self) -> dict[str, pl.Expr]:
        return {name: pl.lit(None, dtype).alias(name) for name, dtype in self.schema.items()}

    @property
    def public_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.internal]

    def conform(self, frame: pl.LazyFrame, *, derived: bool = False) -> pl.LazyFrame:
        """Gives `frame` exactly this table's columns and types. Missing columns are null."""
        present = frame.collect_schema()
        schema = self.schema if derived else self.recorded_schema
        missing = [self._nulls[name] for name in schema if name not in present]
        return frame.with_columns(missing).select(
            pl.col(name) if present.get(name, dtype) == dtype else pl.col(name).cast(dtype)
            for name, dtype in schema.items()
        )


ID = Column("id", Holds.EVENT, "The event's number, unique in the run. Within a process's log, ids rise in issue order")
PROCESS = Column("process", Holds.PROCESS, "Its row in `processes`")
THREAD = Column("thread", Holds.ADDRESS, "The host thread, as the source identifies it")
ORIGIN = (
    Column("source", Holds.SOURCE, "Its row in `sources`"),
    Column("line", Holds.INTEGER, "The line in that source, from 1; null for a source without lines"),
)
LAUNCH_SHAPE = (
    *(
        Column(f"groups_{axis}", Holds.INTEGER, f"Workgroups in {axis}, whatever unit the source used")
        for axis in "xyz"
    ),
    *(Column(f"block_{axis}", Holds.INTEGER, f"Work-items of a workgroup in {axis}") for axis in "xyz"),
    Column("shared_bytes", Holds.INTEGER, "Shared memory (LDS) per workgroup"),
)
GROUPS = ("groups_x", "groups_y", "groups_z")
BLOCK = ("block_x", "block_y", "block_z")
