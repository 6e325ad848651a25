"""The columns and the histogram that kernels and GEMMs have in common."""

from hipscope.tracer.browse.totals import Totals
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Span, bar, sparkline
from hipscope.views.explorer.widgets.columns import Column
from hipscope.views.explorer.widgets.sheet import Page
from hipscope.views.explorer.widgets.table import RowValues


def measure_text(totals: Totals, measure: float | None) -> str:
    return "" if measure is None else naming.duration(measure) if totals.timed else f"{measure:,.0f}"


def total_columns(totals: Totals, room: int = 0) -> list[Column[RowValues]]:
    """`room` is how much more the columns before these need than a name does."""
    weight = "total_ns" if totals.timed else "launches"
    whole = float(totals.table[weight].sum()) or 1

    def measure(name: str, title: str, needs: int) -> Column[RowValues]:
        return Column(
            title, 9, lambda row, _: measure_text(totals, row[name]), right=True, needs=needs + room, sort=name
        )

    def share(row: RowValues, width: int) -> Span:
        return f"{row[weight] / whole:>4.0%} {bar(row[weight] / whole, width - 5)}", "link"

    def spread(row: RowValues, width: int) -> Span:
        step = len(row["bins"]) // width
        bins = [sum(row["bins"][index : index + step]) for index in range(0, width * step, step)]
        return sparkline(bins)[0] if row["least"] != row["most"] else "", "kernel"

    count_width = max(len(f"{max(totals.table['launches']):,}"), len("count▾"))
    total = Column[RowValues]("total", 8, lambda row, _: naming.duration(row["total_ns"]), right=True, sort="total_ns")
    return [
        Column("count", count_width, lambda row, _: f"{row['launches']:,}", right=True, sort="launches"),
        *([total] if totals.timed else []),
        Column("share", 10, share),
        measure("least", "least", 130),
        measure("median", "median" if totals.timed else "groups", 100 if totals.timed else 70),
        measure("most", "most", 130),
        Column("spread", 8, spread, needs=70 + room),
        Column("streams", 8, lambda row, _: str(row["streams"] or ""), right=True, needs=110 + room, sort="streams"),
    ]


def histogram(page: Page, totals: Totals, row: RowValues) -> None:
    unit = "on the GPU" if totals.timed else "workgroups"
    least, most = measure_text(totals, row["least"]), measure_text(totals, row["most"])
    if row["least"] != row["most"]:
        cell = max(min(page.width - 22, 100) // len(row["bins"]), 1)
        for index, text in enumerate(sparkline(row["bins"], max(page.height // 3, 2))):
            peak = f" ─ {naming.counted(max(row['bins']), 'launch', 'launches')}" if index == 0 else ""
            page.add(("".join(level * cell for level in text), "kernel"), (peak, "dim"))
        median = f"median {measure_text(totals, row['median'])} {unit}"
        page.add((least + median.center(cell * len(row["bins"]) - len(least) - len(most)) + most, "dim"))
    elif least:
        page.add((f"{naming.counted(row['launches'], 'launch', 'launches')}, each {least} {unit}", "dim"))
