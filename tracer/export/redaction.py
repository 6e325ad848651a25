"""A copy of a run that can be shared: its tables, source lines and manifest, without what is private."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.export.scrubbing import Scrubber, names_in
from hipscope.tracer.export.vocabulary import REMOVED, safe_words, telling_words
from hipscope.tracer.link.processes import PID_IN_NAME, link_processes
from hipscope.tracer.model.run import Run
from hipscope.tracer.readers.runtime.prefix import split_runtime_lines
from hipscope.tracer.readers.text.decoding import split_lines, uncoloured
from hipscope.tracer.readers.text.wrappers import unwrap
from hipscope.tracer.rocm import log_prefix
from hipscope.tracer.storage.lines import line_count
from hipscope.tracer.storage.part import Part, Source
from hipscope.tracer.tables.breakage import BROKEN_LINES
from hipscope.tracer.tables.events import CALLS, KERNEL_CODE, MARKERS, MEMORY_EVENTS, MESSAGES, PROCESSES, SOURCE_FILES
from hipscope.tracer.tables.values import VALUES

ABOUT = "Redacted: folders, host and user names and the program's own output were removed."
_OF_DATA = ("digest", "minimum", "maximum", "norm")
"""Of a short range, these give the contents away."""
_FRAMEWORK_MARKER = r"^(?:aten|c10d|nccl|rccl):{1,2}\w+$"


def redacted(run: Run) -> Run:
    """Every text column of every table is scrubbed, whichever tables there are. Ids and line numbers stay."""
    scrubber = Scrubber(names_in(_all_text(run)))
    numbers, linked = link_processes(run.parts)
    try:
        scratch = tempfile.TemporaryDirectory(prefix="hipscope-")
        parts: list[Part] = []
        for part, processes in zip(run.parts, numbers, strict=True):
            copy = Part(Path(tempfile.mkdtemp(dir=scratch.name)), id_limit=part.id_limit)
            _copy_tables(part, copy, scrubber, _identities(processes, linked))
            _copy_sources(part, copy, scrubber, sum(len(earlier.sources) for earlier in parts))
            parts.append(copy)
    except OSError as error:
        raise HipscopeError(f"Cannot make the redacted copy: {error}. Set TMPDIR to a folder with room.") from error
    result = Run(parts, about=ABOUT)
    result.keep_alive.append(scratch)
    return result


def changed_rules(run: Run, copy: Run, settings: Settings) -> list[str]:
    """The rules whose findings the redaction changed. There should be none."""
    before, after = (
        Counter(
            (finding.rule, finding.severity, finding.confidence, finding.count)
            for finding in check(one, settings).findings
        )
        for one in (run, copy)
    )
    return sorted({rule for rule, *_ in (before - after) + (after - before)})


def _batches(part: Part) -> Iterator[tuple[str, pl.DataFrame]]:
    """The kernels' code is the user's property, and is left out with what is noted of their source."""
    for name, batches in part.batches.items():
        for batch in batches if name not in (KERNEL_CODE.name, SOURCE_FILES.name) else ():
            yield name, pl.scan_ipc(batch, glob=False).collect() if isinstance(batch, Path) else batch


def _lines(source: Source) -> Iterator[tuple[pl.DataFrame, range]]:
    """The lines that are not blank, a block at a time, and the numbers of all in the block."""
    for first, block in source.lines.blocks() if source.lines else ():
        lines = split_lines(block, first)
        yield lines.with_columns(uncoloured(lines["text"])), range(first, first + line_count(block))


def _all_text(run: Run) -> Iterator[pl.Series]:
    yield pl.Series([run.about, *(str(Path(source.file).absolute()) for source in run.sources)])
    for source in (source for part in run.parts for source in part.sources):
        yield from (lines["text"] for lines, _ in _lines(source))
    for part in run.parts:
        for _, rows in _batches(part):
            yield from rows.select(pl.col(pl.String))


def _identities(processes: dict[int, int], linked: pl.DataFrame) -> pl.DataFrame:
    """File names and launchers' labels said which lines are one process. Plain numbers now say the same."""
    own = pl.DataFrame(list(processes.items()), {"process": pl.Int64, "number": pl.Int64}, orient="row")
    label = pl.format("process {}", "number") if linked.height > 1 else pl.lit(None, pl.String)
    return (
        own.join(linked.select("rank", "pid", number="process"), on="number").with_columns(label=label).drop("number")
    )


def _copy_tables(part: Part, copy: Part, scrubber: Scrubber, identities: pl.DataFrame) -> None:
    is_broken = _is_broken(part)
    for name, rows in _batches(part):
        text = pl.col("text")
        if name.endswith(PROCESSES.name):
            rows = rows.drop("command", "label", "host", strict=False)
        if name == PROCESSES.name:
            rows = rows.drop("rank", "pid", strict=False).join(identities, on="process", maintain_order="left")
        elif name == MESSAGES.name:
            rows = _safe_messages(rows, is_broken)
        elif name == CALLS.name and "args" in rows.columns:
            rows = rows.with_columns(pl.when(pl.col("name") != "hiprtcCreateProgram").then("args"))
        elif name == MEMORY_EVENTS.name and "text" in rows.columns:
            rows = rows.with_columns(pl.when(pl.col("action") != "name").then(text))
        elif name == VALUES.name:
            rows = rows.drop(_OF_DATA, strict=False)
        elif name == MARKERS.name and "text" in rows.columns:
            rows = rows.with_columns(text=pl.when(text.str.contains(_FRAMEWORK_MARKER)).then(text).fill_null(REMOVED))
        copy.add_batch(name, rows.with_columns(map(scrubber.scrubbed, rows.select(pl.col(pl.String)))))


def _is_broken(part: Part) -> pl.Expr:
    """Such a line of the runtime's may end in the program's words."""
    lines = part.scan(BROKEN_LINES)
    return pl.lit(False) if lines is None else pl.col("id").is_in(lines.select("id").collect()["id"].implode())


def _safe_messages(rows: pl.DataFrame, is_broken: pl.Expr) -> pl.DataFrame:
    text = pl.col("text")
    of_errors = rows.select(pl.when((pl.col("origin") == "rocm") | is_broken).then(text)).to_series()
    output = pl.when(origin="unknown").then(telling_words(text))
    return rows.with_columns(text=pl.coalesce(output, map_distinct(of_errors, safe_words, pl.String), text))


def _copy_sources(part: Part, copy: Part, scrubber: Scrubber, first_number: int) -> None:
    replaced = _replaced_lines(copy)
    for number, source in enumerate(part.sources):
        pid = PID_IN_NAME.search(source.file)  # it may be all that names the process
        name = f"input-{first_number + number + 1}" + (f"_{pid[1]}" if pid else "")
        copy.add_source(name, source.format, has_lines=source.lines is not None)
        store = copy.sources[number].lines
        damage = pl.Series([sentence.replace(source.file, name) for sentence in source.damage], dtype=pl.String)
        copy.sources[number] = replace(source, file=name, lines=store, damage=scrubber.scrubbed(damage).to_list())
        own = replaced.filter(source=number).drop("source")
        for lines, numbers in _lines(source):
            assert store is not None
            near = own.slice(own["line"].search_sorted(numbers.start), len(numbers))
            store.append(_redacted_block(lines, numbers, near, scrubber))


def _replaced_lines(copy: Part) -> pl.DataFrame:
    """The lines that are messages or markers, with what is left of them in those tables."""
    found = [pl.LazyFrame(schema={"source": pl.Int64, "line": pl.Int64, "left": pl.String})]
    if (messages := copy.scan(MESSAGES)) is not None:
        is_replaced = (pl.col("origin") != "runtime") | _is_broken(copy)
        found.append(messages.filter(is_replaced).select("source", "line", left="text"))
    if (markers := copy.scan(MARKERS)) is not None:
        found.append(markers.select("source", "line", left="text"))
    return pl.concat(found).drop_nulls().unique(["source", "line"]).sort("source", "line").collect()


def _redacted_block(lines: pl.DataFrame, numbers: range, replaced: pl.DataFrame, scrubber: Scrubber) -> bytes:
    """Whatever stands before ROCm's own text on a line goes: a launcher's prefix, or the program's last words."""
    _, others = split_runtime_lines(lines)
    unwrapped = unwrap(others.lazy()).select("line", bare="text")
    text = pl.col("text")
    from_prefix = pl.when(~text.str.starts_with(":")).then(text).str.extract(f"{log_prefix.HEAD}.*", 0)
    kept = (
        pl.LazyFrame({"line": numbers}, {"line": pl.Int64})
        .join(lines.lazy(), on="line", how="left", maintain_order="left")
        .join(unwrapped, on="line", how="left", maintain_order="left")
        .join(replaced.lazy(), on="line", how="left", maintain_order="left")
        .select(pl.coalesce("left", "bare", from_prefix, text, pl.lit("")).str.replace_all("\n", " ", literal=True))
        .select(pl.first().str.replace_all(rf" (?:{'|'.join(_OF_DATA)})=\S+", ""))
        .collect()
    )
    return (scrubber.scrubbed(kept.to_series()).str.join("\n").item() + "\n").encode()  # type: ignore[no-any-return]
