"""Assembles the runtime's parsed lines into calls, dispatches and arguments, a chunk at a time."""

import polars as pl

from hipscope.tracer.readers.runtime import prefix
from hipscope.tracer.readers.runtime.facts import Facts
from hipscope.tracer.readers.runtime.nesting import PACKET, RETURN, SHADER, Nesting
from hipscope.tracer.readers.runtime.queues import lacks_stream, with_queues
from hipscope.tracer.readers.runtime.records import Records
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.rocm.calls import NEVER_LOG_A_RETURN, Action, names_of
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.rocm.name_columns import with_kernel_names
from hipscope.tracer.tables.events import CALLS, DEVICES, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, MESSAGES
from hipscope.tracer.tables.schema import BLOCK, GROUPS
from hipscope.tracer.tables.shows import Shows

_NAME, _OWNER = pl.col("name"), pl.col("owner")
_SHAPE = [*GROUPS, *BLOCK, "shared_bytes"]
_OF_PACKET = ["queue", "kernarg_address", "scratch_bytes"]
_MOST_HELD_ARGUMENTS = 100_000
# Factors that make one key of two numbers, which is cheaper to join on.
_MORE_THAN_PROCESSES = 4099
_MORE_THAN_ARGUMENTS = 4096


class RuntimeReader:
    """Holds back the calls, kernels and arguments that the next chunk may complete."""

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._nesting = Nesting()
        self._facts = Facts(source)
        self._calls = pl.DataFrame()
        self._kernels = pl.DataFrame()
        self._arguments = pl.DataFrame()

    def read(self, records: Records, process_of_turns: pl.Series) -> None:
        turns = records.turns.with_columns(process=process_of_turns)

        def placed(rows: pl.DataFrame) -> pl.DataFrame:
            """Adds `id`, `process`, `thread`, and a `key` for that thread of that process."""
            process = turns["process"].gather(turns["line"].search_sorted(rows["line"], "right") - 1)
            thread = records.senders["thread"].gather(rows["sender"])
            key = thread.fill_null(0) * _MORE_THAN_PROCESSES + process
            return rows.hstack([process, thread, key.alias("key"), rows["line"].alias("id")])

        nested = self._with_owners(placed(records.nested))
        entries = placed(records.entries)
        returns, shaders, packets = (
            placed(rows).hstack([nested["owner"].filter(nested["kind"] == kind)])
            for rows, kind in ((records.returns, RETURN), (records.shaders, SHADER), (records.packets, PACKET))
        )
        first_turns = turns.unique(["sender", "process"], maintain_order=True, keep="first")
        self._facts.note_senders(first_turns.join(records.senders, on="sender", maintain_order="left"))
        self._facts.note_source_line("shader_line", shaders.filter(~pl.col("is_replay")))
        self._facts.note_source_line("graph_launch_line", entries.filter(name="hipGraphLaunch"))
        arguments = placed(records.arguments)
        for rows, shows in ((shaders, Shows.KERNELS), (packets, Shows.KERNELS), (arguments, Shows.ARGUMENTS)):
            self._source.declare(rows["process"].unique(), shows)
        self._facts.note_calls(entries)

        calls = _stacked(self._calls, entries.drop("head"))
        kernels = _stacked(self._kernels, _kernels(shaders, packets, calls))
        self._add_arguments(arguments, shaders)
        self._add_messages(placed(records.messages), returns.filter(_OWNER.is_null()))
        self._calls = _with_returns(calls, returns)
        if len(records.queues) and lacks_stream(self._calls).any():
            self._calls = with_queues(self._calls, placed(records.queues))
        self._kernels = _with_packets(kernels, packets)
        self._release(self._nesting.unfinished())

    def finish(self) -> None:
        self._release([])
        self._source.add(DEVICES, self._facts.devices())

    def process_facts(self) -> pl.DataFrame:
        return self._facts.processes()

    def _with_owners(self, nested: pl.DataFrame) -> pl.DataFrame:
        rest = nested.with_row_index().filter(~pl.col("settled"))
        columns = rest["id"], rest["kind"], rest["key"], rest["thread"].is_not_null(), rest["name"].fill_null("")
        owners = self._nesting.owners(zip(*(column.to_list() for column in columns), strict=True))
        return nested.with_columns(nested["owner"].scatter(rest["index"], pl.Series(owners, dtype=pl.Int64)))

    def _add_arguments(self, arguments: pl.DataFrame, shaders: pl.DataFrame) -> None:
        """An argument belongs to its thread's next kernel, unless that is of a call entered after it."""
        arguments = _stacked(self._arguments, arguments)
        if arguments.is_empty():
            return
        kernels = shaders.select("id", "key", "owner", launch="id")
        rows = arguments.join_asof(kernels, on="id", by="key", strategy="forward", check_sortedness=False)
        self._arguments = arguments.filter(rows["launch"].is_null()).tail(_MOST_HELD_ARGUMENTS)
        # ROCm 6.4 prints a known pointer twice, the second time with its allocation.
        is_last = (pl.col("launch") * _MORE_THAN_ARGUMENTS + pl.col("position")).is_last_distinct()
        self._source.add(KERNEL_ARGS, rows.filter(pl.col("id") > _OWNER.fill_null(0), pl.col("launch") > 0, is_last))

    def _add_messages(self, lines: pl.DataFrame, lone_returns: pl.DataFrame) -> None:
        """A return with no entry is a message. Those of the runtime's inner functions only repeat the outer one."""
        if not lone_returns.is_empty():
            lone_returns = lone_returns.filter(~_NAME.str.ends_with("_common"), ~_NAME.is_in(NEVER_LOG_A_RETURN))
            lines = _stacked(lines, lone_returns).sort("id")
        self._facts.note_messages(lines)
        head = pl.col("head")
        messages = lines.with_columns(origin=pl.lit("runtime"), level=prefix.level(head), time_ns=prefix.time_ns(head))
        self._source.add(MESSAGES, messages)

    def _release(self, unfinished: list[int]) -> None:
        done, self._calls = _split(self._calls, unfinished)
        self._source.add(CALLS, done.with_columns(domain=pl.repeat("hip", pl.len())))
        done, self._kernels = _split(self._kernels, unfinished)
        if not done.is_empty():
            done = with_kernel_names(done)
            self._source.add(DISPATCHES, done.filter(~pl.col("is_node")))
            self._source.add(GRAPH_NODES, done.filter("is_node").with_columns(role=pl.lit("prepared")))


def _split(rows: pl.DataFrame, unfinished: list[int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    if rows.is_empty() or not unfinished:
        return rows, pl.DataFrame()
    held = rows["id"].is_in(unfinished)
    return rows.filter(~held), rows.filter(held)


def _stacked(held: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    if held.is_empty():
        return new
    return held if new.is_empty() else pl.concat([held, new], how="diagonal")


def _with_returns(calls: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    created = pl.when(~pl.col("torn")).then("created")
    outcomes = returns.select("end_ns", "status", id="owner", end_id="id", end_line="line", created=created)
    # Only calls that have not returned are held, so nothing is lost with these columns.
    calls = calls.drop("end_id", "end_line", "end_ns", "status", "created", strict=False)
    return calls.join(outcomes, on="id", how="left", maintain_order="left")


def _kernels(shaders: pl.DataFrame, packets: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    """A row for each name, and for each packet that has none. The shape is the call's, until a packet gives one."""
    columns = ["id", "line", "process", "thread", "issued_ns", "owner"]
    heads = _stacked(
        shaders.select(*columns, "symbol"),
        packets.filter(_OWNER.is_null()).select(*columns, symbol=pl.lit(None, pl.String)),
    )
    if heads.is_empty():
        return pl.DataFrame()
    shape = [pl.col(name) if name in calls.columns else pl.lit(None, pl.Int64).alias(name) for name in _SHAPE]
    owners = calls.select(*shape, owner="id", is_node=_NAME.is_in(names_of(Action.INSTANTIATE, Action.UPDATE_GRAPH)))
    is_own = ~is_runtime_kernel(pl.col("symbol"))
    return (
        heads.sort("id")
        .join(owners, on="owner", how="left", maintain_order="left")
        .with_columns(pl.when(is_own).then(pl.col(_SHAPE)), pl.col("is_node").fill_null(False))
        .rename({"owner": "call"})
    )


def _with_packets(kernels: pl.DataFrame, packets: pl.DataFrame) -> pl.DataFrame:
    """Without thread ids a packet may be another thread's, so there the call's shape stands."""
    if packets.is_empty():
        return kernels
    sent = packets.select(*_SHAPE, *_OF_PACKET, id=_OWNER.fill_null(pl.col("id")))
    joined = kernels.drop(_OF_PACKET, strict=False).join(
        sent, on="id", how="left", maintain_order="left", suffix="_sent"
    )
    trusted = pl.col("thread").is_not_null()
    shape = [
        pl.coalesce(pl.when(trusted | (name == "shared_bytes")).then(f"{name}_sent"), name, f"{name}_sent").alias(name)
        for name in _SHAPE
    ]
    return joined.with_columns(shape).drop(f"{name}_sent" for name in _SHAPE)
