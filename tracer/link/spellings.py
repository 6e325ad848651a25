"""Gives each kernel one name."""

import polars as pl

from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.rocm.kernel_names import spelling
from hipscope.tracer.tables.events import DISPATCHES, GRAPH_NODES


def link_spellings(tables: LinkedTables) -> None:
    """The runtime demangles a launch's name itself, but leaves a replay's to us, and the two may not agree."""
    if not tables.has(GRAPH_NODES):
        return
    names = pl.concat(tables[table].select("kernel").unique() for table in (GRAPH_NODES, DISPATCHES)).collect()
    first: dict[str, str] = {}
    chosen = {name: first.setdefault(spelling(name), name) for name in names["kernel"].drop_nulls().sort()}
    if others := {name: choice for name, choice in chosen.items() if name != choice}:
        for table in (GRAPH_NODES, DISPATCHES):
            tables[table] = tables[table].with_columns(pl.col("kernel").replace(others))
