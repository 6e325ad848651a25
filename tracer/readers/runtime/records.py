"""Parses one chunk's runtime lines. This needs nothing from other chunks, so several are parsed at once."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.numbers import pointer
from hipscope.tracer.base.strings import after, before, codes
from hipscope.tracer.readers.runtime import kernel_lines, prefix, queues
from hipscope.tracer.readers.runtime.nesting import ARGUMENT, CHATTER, ENTRY, MESSAGE, PACKET, QUEUE, RETURN, SHADER
from hipscope.tracer.readers.runtime.operands import operands
from hipscope.tracer.readers.runtime.wholeness import malformed
from hipscope.tracer.rocm.calls import NEVER_LOG_A_RETURN, SUCCESS, Action, names_of
from hipscope.tracer.rocm.kernels import is_runtime_kernel

_TEXT, _KIND, _NAME, _LINE = pl.col("text"), pl.col("kind"), pl.col("name"), pl.col("line")
_TIME_NS = prefix.time_ns(pl.col("head"))
_INFO_LEVEL = 3  # those below are errors and warnings

# Printed for every command and of no use to a rule. The lines stay in the source.
_CHATTER_LINE = (
    r"^(?:[Cc]ommand |KernargSegmentByteSize|[SH]Wq=|Barrier|Set Handler|Handler: |Signal = |Check HW event|HSA "
    r"|[Qq]ueue marker|Marker queued|All commands finished|No HW event|HW Event not|[Ww]aiting (?:for event|on null)"
    r"|[Ee]vent 0x|No command await|finish\(\)|Last copy mask|Query copy engine|Searching for code"
    r"|Using [Nn]ative code|bundleEntryId|offload bundle|ihip\w+ \(|\w+: Returned hipSuccess|$)"
)


@dataclass(frozen=True)
class Records:
    """Each frame but `senders` has `line` and `sender`, and is in the order of lines."""

    senders: pl.DataFrame
    """One row per distinct `label` and `who`, numbered as `sender`, with `pid`, `thread` and its highest `level`."""
    turns: pl.DataFrame
    """The lines whose sender differs from that of the line before, with their `head`."""
    entries: pl.DataFrame
    returns: pl.DataFrame
    shaders: pl.DataFrame
    packets: pl.DataFrame
    arguments: pl.DataFrame
    queues: pl.DataFrame
    messages: pl.DataFrame
    nested: pl.DataFrame
    """Entries, returns, shaders and packets together: `kind`, `name`, and for those `settled` here, their `owner`."""
    malformed: pl.Series
    """The lines that are taken as `torn` because of their text."""


def parse(lines: pl.DataFrame) -> Records:
    """`lines` are as `prefix.split_runtime_lines` gives them.

    But for its time, a line mostly repeats an earlier one. So each distinct *body* is parsed once.
    """
    body = (codes(lines["label"]).cast(pl.Int64) * len(lines) + codes(lines["rest"])) * 2 + lines["torn"]
    lines = lines.with_columns(body=body)
    bodies = prefix.with_message(lines.filter(body.is_first_distinct()).drop("line"))
    bodies = bodies.with_columns(is_malformed=malformed(bodies["text"]) & ~bodies["torn"])
    bodies = bodies.with_columns(pl.col("torn") | pl.col("is_malformed")).with_columns(kind=_kind())
    senders = bodies.group_by("label", "who", maintain_order=True).agg(level=prefix.level(pl.col("head")).max())
    senders = senders.with_columns(prefix.ids(pl.col("who"))).with_row_index("sender")
    bodies = bodies.join(senders, on=["label", "who"], nulls_equal=True)
    lines = lines.select("line", "head", "body").join(
        bodies.select("body", "kind", "sender"), on="body", maintain_order="left"
    )

    def of_kind(kind: int, read: Callable[[pl.DataFrame], pl.DataFrame], *columns: pl.Expr | str) -> pl.DataFrame:
        own = bodies.filter(kind == _KIND)
        fields = own.select("body", "torn").hstack(read(own)) if len(own) or kind != ARGUMENT else own.select("body")
        rows = lines.filter(kind == _KIND).select("line", "sender", "body", *columns)
        return rows.join(fields, on="body", maintain_order="left").drop("body")

    entries = of_kind(ENTRY, _entries, "head", _TIME_NS.alias("start_ns"))
    returns = of_kind(RETURN, _returns, "head", _TIME_NS.alias("end_ns"))
    shaders = of_kind(SHADER, kernel_lines.symbols, "head", _TIME_NS.alias("issued_ns"))
    packets = of_kind(PACKET, kernel_lines.packets, _TIME_NS.alias("issued_ns"))
    turns = lines.filter(pl.col("sender").ne_missing(pl.col("sender").shift())).select("line", "sender", "head")
    return Records(
        senders=senders,
        turns=turns,
        entries=entries,
        returns=returns,
        shaders=shaders,
        packets=packets,
        arguments=of_kind(ARGUMENT, kernel_lines.arguments),
        queues=of_kind(QUEUE, queues.parsed),
        messages=of_kind(MESSAGE, lambda own: own.select("text"), "head"),
        nested=_settled(_in_line_order(entries, returns, shaders, packets)),
        malformed=lines["line"].filter(lines["body"].is_in(bodies.filter("is_malformed")["body"].implode())),
    )


def _kind() -> pl.Expr:
    """A torn line counts only if what the tables take from it is seen to be whole."""
    whole = ~pl.col("torn")
    return (
        pl.when(_TEXT.str.contains(r"^_*hip[A-Za-z0-9_]+ \(") & (whole | _TEXT.str.ends_with(" )")))
        .then(ENTRY)
        .when(_TEXT.str.contains(r"^_*hip[A-Za-z0-9_]+: Returned [A-Za-z]+ :"))
        .then(RETURN)
        .when(~whole)
        .then(MESSAGE)
        .when(_TEXT.str.contains(r"^Arg[0-9]+:.*="))
        .then(ARGUMENT)
        .when(_TEXT.str.starts_with("Graph ShaderName : [Graph "))  # a barrier between a graph's kernels
        .then(CHATTER)
        .when(_TEXT.str.contains(r"^(?:ShaderName|Graph shader name|Graph ShaderName|kernel) : "))
        .then(SHADER)
        .when(_TEXT.str.contains(r"^(?:[SH]Wq=.{0,90})?Dispatch Header = "))
        .then(PACKET)
        .when(_TEXT.str.contains(r"^_*hip[A-Za-z0-9_]+: Returned [A-Za-z]+$"))
        .then(RETURN)
        .when(_TEXT.str.contains(queues.LINE))
        .then(QUEUE)
        .when(_TEXT.str.contains(_CHATTER_LINE) & (prefix.level(pl.col("head")) >= _INFO_LEVEL))
        .then(CHATTER)
        .otherwise(MESSAGE)
        .cast(pl.Int8)
    )


def _entries(lines: pl.DataFrame) -> pl.DataFrame:
    calls = lines.select(name=before(_TEXT, " "), args=after(_TEXT, "(").str.strip_suffix(")").str.strip_chars())
    # Other output can break into a line, and the runtime cuts a long one.
    is_whole = lines["text"].str.contains(r"[ (]\)$")
    return calls.hstack(operands(calls.with_columns(pl.when(is_whole).then("args"))))


def _returns(lines: pl.DataFrame) -> pl.DataFrame:
    said = _TEXT.str.splitn(" ", 6).struct.rename_fields(["name", "_returned", "status", "_colon", "result", "_more"])
    creators = names_of(Action.ALLOCATE, Action.CREATE_STREAM, Action.CREATE_EVENT, Action.INSTANTIATE)
    created = pl.when((pl.col("status") == SUCCESS) & _NAME.is_in(creators)).then("result").str.strip_suffix(":")
    words = lines.select("text", said.struct.unnest()).with_columns(_NAME.str.strip_suffix(":"))
    return words.select("text", "name", "status", created=pointer(created))


def _in_line_order(
    entries: pl.DataFrame, returns: pl.DataFrame, shaders: pl.DataFrame, packets: pl.DataFrame
) -> pl.DataFrame:
    named = (
        (entries, ENTRY, _NAME),
        (returns, RETURN, _NAME),
        (shaders, SHADER, pl.col("symbol")),
        (packets, PACKET, pl.lit("")),
    )
    kinds = [rows.select("line", "sender", kind=pl.lit(kind, pl.Int8), name=name) for rows, kind, name in named]
    return pl.concat(kinds).sort("line")


def _settled(nested: pl.DataFrame) -> pl.DataFrame:
    """Most calls are an entry, at most a kernel and its packet, and a return, with no other sender's line between.

    Settling those here leaves the state machine only the odd cases.
    """
    is_launch = _NAME.is_in(names_of(Action.LAUNCH))
    serves_call = is_launch != is_runtime_kernel(_NAME.shift(-1))
    # A return straight after a launch's entry may be another thread's, whose kernel came earlier.
    shapes = {(RETURN,): ~is_launch, (SHADER, RETURN): serves_call, (SHADER, PACKET, RETURN): serves_call}
    starts = {}
    for shape, fits in shapes.items():
        follows = [
            (_KIND.shift(-i) == kind) & (pl.col("sender").shift(-i) == pl.col("sender"))
            for i, kind in enumerate(shape, 1)
        ]
        is_shape = pl.all_horizontal(_KIND == ENTRY, *follows, _NAME.shift(-len(shape)) == _NAME, fits)
        starts[f"starts {len(shape)}"] = is_shape.fill_null(False)
    # A packet's owner is its kernel, in the row before. Any other row's is the entry.
    owner = pl.coalesce(
        pl.when(pl.col(f"starts {len(shape)}").shift(offset)).then(_LINE.shift(1 if kind == PACKET else offset))
        for shape in shapes
        for offset, kind in enumerate(shape, 1)
    )
    settled = pl.any_horizontal(*starts, pl.col("owner").is_not_null(), _NAME.is_in(NEVER_LOG_A_RETURN))
    rows = nested.lazy().with_columns(**starts).with_columns(owner=owner)
    return rows.select(*nested.columns, "owner", settled=settled).collect(engine="in-memory")
