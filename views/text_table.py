"""Aligned columns that fit a width."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len, set_cell_size

_NARROWEST_COLUMN = 12


def table_lines(columns: Mapping[str, Sequence[str]], width: int) -> list[str]:
    """The headings, then a line for each row. A column whose heading begins with `<` is set to the left.

    The last column may take the rest of the width, and any other half of the rest.
    """
    lines = [""] * (1 + max(map(len, columns.values()), default=0))
    for place, (heading, cells) in enumerate(columns.items(), 1):
        room = width - cell_len(lines[0]) - 2
        texts = [heading.removeprefix("<"), *cells]
        allowed = max(room if place == len(columns) else room // 2, _NARROWEST_COLUMN)
        column_width = min(max(map(cell_len, texts)), allowed)
        for index, text in enumerate(_fitted(text, column_width) for text in texts):
            padding = " " * (column_width - cell_len(text))
            lines[index] += f"  {text}{padding}" if heading.startswith("<") else f"  {padding}{text}"
    return [line.rstrip() for line in lines]


def _fitted(text: str, width: int) -> str:
    """Both ends stay, since names differ at either."""
    if cell_len(text) <= width:
        return text
    tail = text[-(width // 2) :] if cell_len(text) == len(text) else ""
    return f"{set_cell_size(text, width - len(tail) - 1)}…{tail}"
