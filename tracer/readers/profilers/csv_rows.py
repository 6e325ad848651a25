"""From a CSV file's bytes to typed rows that know their line, whatever a spreadsheet did to the numbers."""

import re
from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.profilers.csv_header import Header, column_name
from hipscope.tracer.readers.profilers.profile import Profile
from hipscope.tracer.readers.text import decoding

_TEXTS = {"symbol", "name", "kind", "domain", "operation", "direction", "product", "agenttype", "countername"}
_AGENTS = {"agent", "src_agent", "dst_agent"}
_TIMES = {"start_ns", "end_ns", "issued_ns"}
_END_MARK = "\x03"
_GROUPED = r"^\d{1,3}(?:[,.' \u00a0\u202f]\d{3})+$"
# A spreadsheet keeps 15 digits. With fewer than 14, no duration is left.
_PRECISE_DECIMALS = 13
_TEXT = pl.col("text")


def read_rows(file: Input, header: Header, profile: Profile, progress: Progress) -> Iterator[pl.DataFrame]:
    """The understood columns and `line`. Keeps the text as the source's lines, and notes what cannot be read."""
    store = profile.about.lines
    assert store is not None
    unreadable: list[pl.Series] = []
    blocks = decoding.as_utf8(file.blocks(profile.note, progress), file.head)
    for chunk in decoding.chunks(blocks, profile.note):
        lines = decoding.split_lines(chunk, store.count + 1)
        store.append(chunk)
        has_values = _TEXT.str.contains(rf'[^\s"{re.escape(header.separator)}]')
        lines = lines.filter(pl.col("line") > header.line, has_values)
        fields = _fields(lines, header)
        fields = fields.filter(_is_record(fields))
        unreadable.append(lines.join(fields, on="line", how="anti")["line"])
        if not (fields := _without_repeated_header(fields)).is_empty():
            yield _typed(fields, profile)
    if count := sum(map(len, unreadable)):
        profile.about.unknown += count
        profile.note(
            f"Left out {count:,} of its lines, from line {pl.concat(unreadable).sort()[0]:,} on: they are cut off, "
            f"are no records, or do not have the header's {header.width} columns. "
            "A name with the separator in it needs quotes."
        )


def _fields(lines: pl.DataFrame, header: Header) -> pl.DataFrame:
    lines = _well_quoted(lines, header.separator)
    lines = lines.filter(~(pl.col("torn") & _TEXT.str.ends_with(header.separator)))
    if lines.is_empty():
        return lines.select("line")
    # The mark shows where each row ends, so that one with too few or too many fields is not read askew.
    marks = f"{header.separator}{_END_MARK}\n"
    table = pl.read_csv(
        f"{header.separator * header.width}\n{lines['text'].str.join(marks).item()}{marks}".encode(),
        has_header=False,
        separator=header.separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )[1:]
    beyond = pl.nth(header.width).fill_null("").str.strip_chars().is_in(["", _END_MARK])
    is_short = pl.any_horizontal(pl.nth(range(max(header.columns.values()) + 1)) == _END_MARK).fill_null(False)
    named = (
        pl.nth(position).str.strip_chars().replace("", None).alias(name) for name, position in header.columns.items()
    )
    return table.select(*named, line=lines["line"], is_whole=beyond & ~is_short).filter("is_whole").drop("is_whole")


def _well_quoted(lines: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Mends blanks around quotes, and a marker's own quotes, which rocprofv3 does not double. Drops other flaws."""
    escaped = re.escape(separator)
    field = rf'(?:"(?:[^"]|"")*"|[^"{escaped}]*)'
    is_well_quoted = _TEXT.str.contains(rf"^{field}(?:{escaped}{field})*$")
    sound = lines.select(is_well_quoted).to_series()
    if sound.all():
        return lines
    mended = _TEXT.str.replace_all(rf" *{escaped} *\"", separator + '"')
    mended = mended.str.replace_all(rf'" +{escaped}', '"' + separator)
    mended = mended.str.replace_all(rf'([^{escaped}])"([^{escaped}])', "${1}'${2}")
    return lines.with_columns(text=pl.when(sound).then(_TEXT).otherwise(mended)).filter(is_well_quoted)


def _is_record(fields: pl.DataFrame) -> pl.Expr:
    """Not a row of totals or of units that someone added. A repeated header passes, and is dropped without a word."""
    if "start_ns" not in fields.columns:
        return pl.lit(True)
    start = pl.col("start_ns")
    is_record = start.str.contains(r"\d|(?i:start|begin)").fill_null(True)
    if "symbol" in fields.columns and "operation" not in fields.columns:
        is_dispatch = pl.col("kind").eq_missing("KERNEL_DISPATCH") if "kind" in fields.columns else pl.lit(False)
        is_record = is_dispatch | (is_record & pl.col("symbol").is_not_null())
    return is_record


def _without_repeated_header(fields: pl.DataFrame) -> pl.DataFrame:
    """As in files that were joined with `cat`."""
    name = next((name for name in ("start_ns", "queue", "node") if name in fields.columns), None)
    if name is None:
        return fields
    words = fields[name].filter(fields[name].str.contains("^[A-Za-z]")).unique()
    return fields.filter(~pl.col(name).is_in([word for word in words if column_name(word)]).fill_null(False))


def _typed(fields: pl.DataFrame, profile: Profile) -> pl.DataFrame:
    # 256.000 is 256 to three decimals, unless the times show that digits are grouped.
    groups_digits = "start_ns" in fields.columns and fields["start_ns"].str.contains(_GROUPED).any()
    typed = []
    for text in fields.drop("line"):
        if text.name in _AGENTS:
            typed.append(text.str.extract(r"^(?:[A-Za-z]+ )?(\d{1,9})").cast(pl.Int64))
            typed.append(text.str.to_uppercase().str.extract("^([CG]PU)").alias(f"{text.name}_type"))
        elif text.name not in _TEXTS:
            typed.append(numbers := _integers(text, groups_digits))
            if numbers.null_count() > text.null_count():
                _note_lost(fields.filter(numbers.is_null() & text.is_not_null()), text.name, profile)
    return fields.with_columns(typed)


def _integers(text: pl.Series, groups_digits: bool) -> pl.Series:
    plain = text.cast(pl.Int64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    value = pl.col(text.name).str.strip_chars("'=\"")
    whole = decimal(value if groups_digits else value.str.replace(r"[.,]0+$", ""))
    value = value.str.replace(r"[.,]0{1,2}$", "")
    ungrouped = decimal(pl.when(value.str.contains(_GROUPED)).then(value.str.replace_all(r"\D", "")))
    decimals = value.str.extract(r"^\d[.,](\d+)[eE]").str.len_bytes()
    exponent = decimal(value.str.extract(r"[eE]\+?(\d+)$"))
    scientific = value.str.replace(",", ".").cast(pl.Float64, strict=False).round().cast(pl.Int64, strict=False)
    return (
        text.to_frame()
        .select(
            pl.coalesce(
                whole,
                ungrouped,
                pl.when(value.str.contains("^0[xX]")).then(hexadecimal(value.str.to_lowercase())),
                pl.when(decimals >= exponent.clip(upper_bound=_PRECISE_DECIMALS)).then(scientific),
            )
        )
        .to_series()
    )


def _note_lost(rows: pl.DataFrame, column: str, profile: Profile) -> None:
    is_rounded = rows[column].str.contains(r"^\d(?:[.,]\d+)?[eE]\+?\d+$")[0]
    what = "times" if column in _TIMES else "numbers"
    cause = "were rounded, as a spreadsheet does" if is_rounded else "cannot be read"
    start = f"Some {what} {cause}"
    if not any(note.startswith(start) for note in profile.about.damage):
        profile.note(
            f"{start} ({rows[column][0][:40]} on line {rows['line'][0]:,}), so they were left out. "
            "Give the file as the profiler wrote it."
        )
