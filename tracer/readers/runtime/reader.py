"""Assembles the runtime's lines into calls, dispatches and arguments, a chunk at a time."""

import polars as pl

from tracer.hip_api import NEVER_LOG_A_RETURN, SUCCESS, Action, names_of
from tracer.readers.names import with_kernel_names
from tracer.readers.numbers import decimal
from tracer.readers.runtime import kernel_lines
from tracer.readers.runtime.facts import Facts
from tracer.readers.runtime.nesting import ARGUMENT, CHATTER, ENTRY, MESSAGE, PACKET, RETURN, SHADER, Nesting
from tracer.readers.runtime.operands import pointer, with_operands
from tracer.readers.text.context import TextSource
from tracer.tables.events import CALLS, DEVICES, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, MESSAGES
from tracer.tables.schema import BLOCK, GROUPS

_TEXT, _KIND, _NAME, _OWNER = pl.col("text"), pl.col("kind"), pl.col("name"), pl.col("owner")
_TIME_NS = (decimal(pl.col("time").str.strip_suffix("d")) * 1000).replace(0, None)
_SHAPE = [*GROUPS, *BLOCK, "shared_bytes"]
_MOST_HELD_ARGUMENTS = 100_000

# Printed for every command and of no use to a rule. The lines stay in the source.
_ROUTINE = (
    r"^(?:[Cc]ommand |KernargSegmentByteSize|[SH]Wq=|Barrier|Set Handler|Handler: |Signal = |Check HW event|HSA "
    r"|[Qq]ueue marker|Marker queued|All commands finished|No HW event|HW Event not|[Ww]aiting (?:for event|on null)"
    r"|[Ee]vent 0x|No command await|NullStream|finish\(\)|Last copy mask|Query copy engine|Searching for code"
    r"|Using [Nn]ative code|bundleEntryId|offload bundle|ihip\w+ \(|\w+: Returned hipSuccess|$)"
)


def _kind() -> pl.Expr:
    """A torn line counts only if what the tables take from it is seen to be whole."""
    whole = ~pl.col("torn")
    return (
        pl.when(_TEXT.str.contains(r"^_*hip\w+ \(") & (whole | _TEXT.str.ends_with(" )")))
        .then(ENTRY)
        .when(_TEXT.str.contains(r"^_*hip\w+: Returned \w") & (whole | _TEXT.str.contains(r"Returned \w+ :")))
        .then(RETURN)
        .when(~whole)
        .then(MESSAGE)
        .when(_TEXT.str.contains(r"^Arg\d+:.*="))
        .then(ARGUMENT)
        .when(_TEXT.str.contains(r"^(?:ShaderName|Graph shader name|Graph ShaderName|kernel) : "))
        .then(SHADER)
        .when(_TEXT.str.contains("Dispatch Header = ", literal=True))
        .then(PACKET)
        .when(_TEXT.str.contains(_ROUTINE) & (pl.col("location") >= ":3"))
        .then(CHATTER)
        .otherwise(MESSAGE)
        .cast(pl.Int8)
    )


class RuntimeReader:
    """Holds back the calls, kernels and arguments that the next chunk may complete."""

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._nesting = Nesting()
        self._facts = Facts()
        self._calls = pl.DataFrame()
        self._kernels = pl.DataFrame()
        self._arguments = pl.DataFrame()

    def read(self, lines: pl.DataFrame) -> None:
        if lines.is_empty():
            return
        key = pl.col("thread").fill_null(0) * 4099 + pl.col("process")
        lines = lines.with_columns(kind=_kind(), key=key)
        self._facts.note(lines)
        records = self._with_owners(lines.filter(_KIND <= PACKET))
        entries, returns, shaders, packets = (records.filter(kind == _KIND) for kind in (ENTRY, RETURN, SHADER, PACKET))

        calls = _stacked(self._calls, _calls(entries))
        kernels = _stacked(self._kernels, _kernels(shaders, packets, calls))
        self._add_arguments(lines.filter(_KIND == ARGUMENT), shaders)
        self._add_messages(lines.filter(_KIND == MESSAGE), returns.filter(_OWNER.is_null()))
        self._calls = _with_returns(calls, returns)
        self._kernels = _with_packets(kernels, packets)
        self._release(self._nesting.unfinished())

    def finish(self) -> None:
        self._release([])
        self._source.add(DEVICES, self._facts.devices())

    def process_facts(self) -> pl.DataFrame:
        return self._facts.processes()

    def _with_owners(self, records: pl.DataFrame) -> pl.DataFrame:
        """Most calls return on their very next line. Pairing those here spares the state machine most of its work."""
        call = _TEXT.str.splitn(" ", 2).struct[0].str.strip_suffix(":")
        same = (_NAME.shift() == _NAME) & (pl.col("key").shift() == pl.col("key"))
        closes_previous = ((_KIND == RETURN) & (_KIND.shift() == ENTRY) & same).fill_null(False)
        settled = pl.col("closes") | pl.col("closes").shift(-1, fill_value=False) | _NAME.is_in(NEVER_LOG_A_RETURN)
        name = (
            pl.when(_KIND == SHADER).then(kernel_lines.symbol()).when(_KIND == PACKET).then(pl.lit("")).otherwise(call)
        )
        records = (
            records.lazy()
            .with_columns(name=name.fill_null(""))
            .with_columns(closes=closes_previous)
            .with_columns(settled=settled, owner=pl.when("closes").then(pl.col("id").shift()))
            .collect()
        )
        rest = records.with_row_index().filter(~pl.col("settled"))
        columns = rest["id"], rest["kind"], rest["key"], rest["thread"].is_not_null(), rest["name"]
        owners = self._nesting.owners(zip(*(column.to_list() for column in columns), strict=True))
        return records.with_columns(records["owner"].scatter(rest["index"], pl.Series(owners, dtype=pl.Int64)))

    def _add_arguments(self, lines: pl.DataFrame, shaders: pl.DataFrame) -> None:
        """An argument belongs to its thread's next kernel, unless that is of a call entered after it."""
        if lines.is_empty() and self._arguments.is_empty():
            return
        kernels = shaders.lazy().select("id", "key", "owner", launch="id")
        arguments = _stacked(self._arguments, kernel_lines.arguments(lines.lazy()).collect())
        placed = arguments.lazy().join_asof(kernels, on="id", by="key", strategy="forward", check_sortedness=False)
        rows = placed.collect()
        self._arguments = rows.filter(pl.col("launch").is_null()).select(arguments.columns).tail(_MOST_HELD_ARGUMENTS)
        rows = rows.filter(pl.col("launch").is_not_null(), pl.col("id") > _OWNER.fill_null(0))
        # ROCm 6.4 prints a known pointer twice, the second time with its allocation.
        self._source.add(KERNEL_ARGS, rows.unique(["launch", "position"], keep="last", maintain_order=True))

    def _add_messages(self, lines: pl.DataFrame, lone_returns: pl.DataFrame) -> None:
        """A return with no entry is a message. Those of the runtime's inner functions only repeat the outer one."""
        lone_returns = lone_returns.filter(~_NAME.str.ends_with("_common"), ~_NAME.is_in(NEVER_LOG_A_RETURN))
        messages = pl.concat([lines, lone_returns.select(lines.columns)]).sort("id")
        self._facts.note_messages(messages)
        level = decimal(pl.col("location").str.slice(1, 1))
        self._source.add(MESSAGES, messages.with_columns(origin=pl.lit("runtime"), level=level, time_ns=_TIME_NS))

    def _release(self, unfinished: list[int]) -> None:
        held = pl.col("id").is_in(unfinished)
        if not self._calls.is_empty():
            self._source.add(CALLS, self._calls.filter(~held))
            self._calls = self._calls.filter(held)
        if not self._kernels.is_empty():
            done = with_kernel_names(self._kernels.filter(~held))
            self._source.add(DISPATCHES, done.filter(~pl.col("is_node")))
            self._source.add(GRAPH_NODES, done.filter("is_node").with_columns(role=pl.lit("prepared")))
            self._kernels = self._kernels.filter(held)


def _stacked(held: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    return new if held.is_empty() else pl.concat([held, new], how="diagonal")


def _calls(entries: pl.DataFrame) -> pl.DataFrame:
    arguments = _TEXT.str.splitn("(", 2).struct[1].str.strip_suffix(")").str.strip_chars()
    whole = _TEXT.str.ends_with(" )") | _TEXT.str.ends_with("()")
    return with_operands(
        entries.select(
            "id",
            "line",
            "process",
            "thread",
            "name",
            domain=pl.lit("hip"),
            args=arguments,
            whole=whole,
            start_ns=_TIME_NS,
        )
    )


def _with_returns(calls: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    said = _TEXT.str.splitn(" ", 6).struct.rename_fields(["_name", "_returned", "status", "_colon", "result", "_more"])
    creators = names_of(Action.ALLOCATE, Action.CREATE_STREAM, Action.CREATE_EVENT, Action.INSTANTIATE)
    has_result = (pl.col("status") == SUCCESS) & ~pl.col("torn")
    result = pl.col("result").str.strip_suffix(":")
    outcomes = (
        returns.lazy()
        .filter(_OWNER.is_not_null())
        .with_columns(said.struct.unnest())
        .select(
            id="owner",
            end_id="id",
            end_line="line",
            end_ns=_TIME_NS,
            status=pl.col("status").str.strip_suffix(":"),
            created=pointer(pl.when(has_result & _NAME.is_in(creators)).then(result)),
        )
    )
    # Only calls that have not returned are held, so nothing is lost with these columns.
    calls = calls.drop("end_id", "end_line", "end_ns", "status", "created", strict=False)
    return calls.lazy().join(outcomes, on="id", how="left", maintain_order="left").collect()


def _kernels(shaders: pl.DataFrame, packets: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A row for each name, and for each packet that has none. The shape is the call's, until a packet gives one."""
    if shaders.is_empty() and packets.is_empty():
        return pl.DataFrame()
    heads = pl.concat([shaders, packets.filter(_OWNER.is_null())]).sort("id")
    shape = [name for name in _SHAPE if name in calls.columns]
    is_node = _NAME.is_in(names_of(Action.INSTANTIATE, Action.UPDATE_GRAPH))
    owners = calls.lazy().select(*shape, owner="id", is_node=is_node)
    is_own = ~_NAME.str.starts_with("__amd_rocclr")
    return (
        heads.lazy()
        .join(owners, on="owner", how="left", maintain_order="left")
        .select(
            "id",
            "line",
            "process",
            "thread",
            *(pl.when(is_own).then(name if name in shape else pl.lit(None, pl.Int64)).alias(name) for name in _SHAPE),
            call="owner",
            symbol=pl.when(_NAME != "").then("name"),
            issued_ns=_TIME_NS,
            is_node=pl.col("is_node").fill_null(False),
        )
        .collect()
    )


def _with_packets(kernels: pl.DataFrame, packets: pl.DataFrame) -> pl.DataFrame:
    """Without thread ids a packet may be another thread's, so there the call's shape stands."""
    if packets.is_empty():
        return kernels
    read = kernel_lines.packets(packets.lazy().with_columns(_OWNER.fill_null(pl.col("id"))))
    joined = kernels.drop("queue", "kernarg_address", "scratch_bytes", strict=False).lazy()
    joined = joined.join(read, on="id", how="left", maintain_order="left", suffix="_sent")
    trusted = pl.col("thread").is_not_null()
    shape = [
        pl.coalesce(pl.when(trusted | (name == "shared_bytes")).then(f"{name}_sent"), name, f"{name}_sent").alias(name)
        for name in _SHAPE
    ]
    return joined.with_columns(shape).drop(f"{name}_sent" for name in _SHAPE).collect()
