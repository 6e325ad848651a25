"""The filter language: terms such as `stream:2 kernel:Cijk* grid.y=1`, all of which must hold."""

import difflib
import operator
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse.events import EventKind
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import dispatches, streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import STACKS, FrameKind

_TERM = re.compile(r"([a-z][a-z.]*)(<=|>=|!=|[=<>]|:(?!:))(.*)", re.DOTALL)
_COMPARISONS = {
    ":": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_UNITS = {"": 1, "ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "b": 1}
_UNITS |= {prefix + suffix: 1 << 10 * power for power, prefix in enumerate("kmg", 1) for suffix in ("", "b", "ib")}
_NUMBER_COLUMNS = {
    **{name: name for name in ("id", "process", "stream", "queue", "thread", "graph", "line")},
    **{f"grid.{axis}": f"groups_{axis}" for axis in "xyz"},
    **{f"block.{axis}": f"block_{axis}" for axis in "xyz"},
    "size": "size_bytes",
    "duration": "duration_ns",
}
_OBJECT_FIELDS = ("rank", "buffer", "pointer", "handle", "device")
_TEXT_FIELDS = ("kernel", "name", "status", "text", "site", "operator")
_CHOICES = {"kind": tuple(kind.value for kind in EventKind), "is": ("finding", "failed", "routine")}
FIELDS = (*_TEXT_FIELDS, *_CHOICES, *_NUMBER_COLUMNS, *_OBJECT_FIELDS, "gemm")
_MOST_VALUES = 100  # polars takes minutes to plan a filter of thousands
_GEMM_SIZES = re.compile("[x×]".join([r"([0-9]{1,18}|\*)"] * 3))


@dataclass(frozen=True)
class Term:
    field: str
    """Empty for a bare word."""
    comparison: str
    values: tuple[str, ...]
    """Any one of them will do."""
    negated: bool = False


def parse(text: str) -> tuple[Term, ...]:
    lexer = shlex.shlex(text.encode(errors="replace").decode(), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        terms = tuple(_term(word) for word in list(lexer) if word)
    except ValueError as error:
        raise HipscopeError("A quotation mark is not closed.") from error
    if sum(len(term.values) for term in terms) > _MOST_VALUES:
        raise HipscopeError(f"A filter takes up to {_MOST_VALUES} values. For more, use the SQL view.")
    return terms


def exact_term(field: str, value: str) -> str:
    """The term that matches this text and no other."""
    return f"{field}={value if re.fullmatch(r'[A-Za-z0-9_:<>]+', value) else shlex.quote(value)}"


def with_term(text: str, term: str) -> str:
    """The filter with one more term, unless it has that already."""
    return text if set(parse(term)) <= set(parse(text)) else f"{text} {term}".strip()


def _term(word: str) -> Term:
    negated = word.startswith("-") and len(word) > 1
    word = word.removeprefix("-") if negated else word
    if not (match := _TERM.fullmatch(word)):
        return Term("", ":", (word,), negated)
    field, comparison, value = match.groups()
    if comparison == "!=":
        comparison, negated = "=", not negated
    if field not in FIELDS:
        close = difflib.get_close_matches(field, FIELDS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"To look for that text, write text:{word}"
        raise HipscopeError(f"There is no field {field!r}. {advice}")
    if not value:
        raise HipscopeError(f"{field}{comparison} needs a value.")
    if comparison not in (":", "=") and field not in _NUMBER_COLUMNS:
        raise HipscopeError(f"{field} cannot be compared with {comparison}. Write {field}:{value}")
    values = (value,) if field in _TEXT_FIELDS else tuple(value.split(","))
    for one in values:
        if field in _CHOICES and one not in _CHOICES[field]:
            raise HipscopeError(f"{field}: takes {', '.join(_CHOICES[field])}, not {one!r}.")
        if field in _NUMBER_COLUMNS or field in _OBJECT_FIELDS:
            _number(one)
        if field == "gemm" and not _GEMM_SIZES.fullmatch(one):
            raise HipscopeError("gemm: takes M, N and K, each a number or *, as in gemm:4096x16x*")
    return Term(field, comparison, values, negated)


def _number(text: str) -> int:
    text = text.lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", text):
        return (int(text, 16) + 2**63) % 2**64 - 2**63  # the tables hold addresses as signed numbers
    match = re.fullmatch(r"([0-9]{1,19})(\.[0-9]+)?([a-zµ]*)", text)
    if not match or match[3] not in _UNITS:
        raise HipscopeError(f"{text!r} is not a number. These are: 16, 0x7f00, 4KiB, 1.5ms.")
    return min(int(match[1]) * _UNITS[match[3]] + round(float(match[2] or 0) * _UNITS[match[3]]), 2**63 - 1)


def expression(run: Run, terms: Sequence[Term], flagged: Collection[int] = ()) -> pl.Expr:
    """Over the columns of the event list. `flagged` are the events that findings cite."""
    tests = [pl.lit(True)]
    for term in terms:
        test = reduce(operator.or_, (_test(run, term, value, flagged) for value in term.values)).fill_null(False)
        tests.append(~test if term.negated else test)
    return reduce(operator.and_, tests)


def _test(run: Run, term: Term, value: str, flagged: Collection[int]) -> pl.Expr:
    if term.field in _NUMBER_COLUMNS:
        test: pl.Expr = _COMPARISONS[term.comparison](pl.col(_NUMBER_COLUMNS[term.field]), _number(value))
        return test
    if term.field in _OBJECT_FIELDS:
        return _OBJECT_TESTS[term.field](run, _number(value))
    if term.field == "gemm":
        return _of_gemm(run, value)
    if term.field == "kind":
        return pl.col("kind") == value
    if term.field == "is":
        return pl.col("id").is_in(list(flagged)) if value == "finding" else pl.col(value)
    return _text_test(run, term.field, _pattern(value, exact=term.comparison == "="))


def _text_test(run: Run, field: str, pattern: str) -> pl.Expr:
    """Without a field, any of them may match."""
    if field == "text":
        return pl.col("text").cast(pl.String).str.contains(pattern)
    if field in ("site", "operator"):
        return _issued_from(run, field, pattern)
    if field == "name":
        return _named(run, pattern)
    if field == "kernel":
        return _named(run, pattern) & pl.col("kind").is_in([EventKind.KERNEL, EventKind.NODE])
    statuses = event_list(run).frame["status"].unique().cast(pl.String)
    has_status = pl.col("status").is_in(statuses.filter(statuses.str.contains(pattern)).to_list())
    if field == "status":
        return has_status
    return _named(run, pattern) | has_status | pl.col("text").cast(pl.String).str.contains(pattern)


def _pattern(value: str, *, exact: bool) -> str:
    """After `=` the whole text. After `:` any part of it in any case, or with `*` the whole."""
    if exact:
        return f"^{pl.escape_regex(value)}$"
    pattern = ".*".join(map(pl.escape_regex, value.split("*")))
    whole_line = r"\b" if re.search(r":[0-9]+$", value) else ""  # or a.py:2 would match a.py:25
    return f"(?i)^{pattern}$" if "*" in value else f"(?i){pattern}{whole_line}"


def _named(run: Run, pattern: str) -> pl.Expr:
    """Matches the distinct names and their labels, which are few however many events there are."""
    events = event_list(run)
    matching = events.names.str.contains(pattern) | events.names.replace(events.labels).str.contains(pattern)
    return pl.col("name").is_in(events.names.filter(matching).to_list())


def _issued_from(run: Run, field: str, pattern: str) -> pl.Expr:
    """The events with a matching frame anywhere in their stacks, and the work that they issued."""
    is_operator = pl.col("kind").is_in([FrameKind.OPERATOR, FrameKind.BACKWARD])
    matches = pl.col("function").str.contains(pattern)
    wanted = is_operator & matches if field == "operator" else matches | pl.col("place").str.contains(pattern)
    stacks = run.recorded(STACKS).filter(wanted).select(pl.col("process", "stack").cast(pl.Int32, strict=False))
    events = event_list(run).frame.lazy()
    own = events.filter(pl.col(field).cast(pl.String).str.contains(pattern))
    ids = pl.concat(rows.select("id") for rows in (own, events.join(stacks, on=["process", "stack"], how="semi")))
    ids = pl.concat([ids, _inside_ranges(run, pattern)]) if field == "operator" else ids
    return pl.any_horizontal(pl.col("id", "call").is_in(ids.collect()["id"].implode()))


def _inside_ranges(run: Run, pattern: str) -> pl.LazyFrame:
    """The calls made within a marker of that name, which is how a profiler's trace gives operators."""
    events, thread = event_list(run).frame.lazy().drop_nulls("host_ns"), ["process", "thread"]
    ranges = events.filter(_named(run, pattern), kind=EventKind.MARKER.value).sort("host_ns")
    ranges = ranges.select(*thread, "host_ns", end=(pl.col("host_ns") + pl.col("duration_ns")).cum_max().over(thread))
    calls = events.filter(pl.col("kind") != EventKind.KERNEL).select("id", *thread, "host_ns").sort("host_ns")
    placed = calls.join_asof(ranges, on="host_ns", by=thread, check_sortedness=False)
    return placed.filter(pl.col("host_ns") <= pl.col("end")).select("id")


def _among(*ids: pl.Series) -> pl.Expr:
    return pl.col("id").is_in(pl.concat(ids).drop_nulls().implode())


def _of_gemm(run: Run, sizes: str) -> pl.Expr:
    given = zip("mnk", re.split("[x×]", sizes), strict=True)
    own = gemms(run).filter(pl.lit(True), **{name: int(size) for name, size in given if size != "*"})
    return _among(own["dispatch"], own["call"], own["mention"])


def _of_rank(run: Run, rank: int) -> pl.Expr:
    return pl.col("process").is_in([number for number, process in processes(run).items() if process.rank == rank])


def _of_buffer(run: Run, buffer: int) -> pl.Expr:
    own = allocations(run).filter(buffer=buffer)
    return _among(accesses(run).filter(buffer=buffer)["event"], own["created"], own["destroyed"])


def _of_pointer(run: Run, address: int) -> pl.Expr:
    in_arguments = pl.col("text").cast(pl.String).str.contains(rf"{address % 2**64:#x}\b")
    uses, allocated = accesses(run).filter(address=address), allocations(run).filter(address=address)
    return _among(uses["event"], allocated["created"]) | in_arguments


def _of_handle(run: Run, handle: int) -> pl.Expr:
    """The calls that name it, and the work that was given its workspace."""
    own = handles(run).filter(handle=handle)
    uses = accesses(run).join(own, on=["process", "buffer"], how="semi")
    return (pl.col("handle") == handle) | _among(uses["event"], own["created"], own["destroyed"])


def _of_device(run: Run, device: int) -> pl.Expr:
    """What is on its streams, and what makes or frees its buffers."""
    own, buffers = streams(run).filter(device=device), allocations(run).filter(device=device)
    on_stream = pl.struct("process", "stream").is_in(
        own.select(pl.struct(pl.col("process", "stream").cast(pl.Int32))).to_series().implode()
    )
    kernels = dispatches(run).filter(pl.col("stream").is_null(), device=device)
    return on_stream | _among(kernels["id"], buffers["created"], buffers["destroyed"])


_OBJECT_TESTS: dict[str, Callable[[Run, int], pl.Expr]] = {
    "rank": _of_rank,
    "buffer": _of_buffer,
    "pointer": _of_pointer,
    "handle": _of_handle,
    "device": _of_device,
}
