"""Reads what RCCL prints with NCCL_DEBUG=INFO: its communicators, and with the subsystem COLL each call."""

import re
from collections import Counter
from typing import Any

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.base.ranks import is_one_to_one
from hipscope.tracer.readers.collectives.rccl_fields import with_meanings
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.readers.text.wrappers import WRAPPERS
from hipscope.tracer.rocm.collectives import LINE_PREFIX
from hipscope.tracer.rocm.log_prefix import USUAL_HEAD
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES, Change, Witness

_TEXT = pl.col("text")
_POINTER = r"(?:0x[0-9a-f]+|\(nil\))"
_CALL = (
    rf"[A-Za-z_]+: opCount [0-9a-f]+ sendbuff {_POINTER} recvbuff {_POINTER} (?:acc {_POINTER} )?count [0-9]+ "
    rf"datatype [0-9]+ op [0-9]+ root -?[0-9]+ comm 0x[0-9a-f]+ \[nranks=[0-9]+\] stream {_POINTER}"
    r"(?: task [0-9]+ globalrank [0-9]+)?$"
)
_CHANGE = (
    r"(?:\[Rank \d+\] )?(?:\w+ )?comm 0x[0-9a-f]+ rank \d+ nranks \d+ cudaDev [\w -]+- "
    r"(?:Init (?:START|COMPLETE)|Destroy COMPLETE)$"
)
_WHOLE = f" NCCL INFO (?:{_CALL}|{_CHANGE})"
_PIECE_OF_CALL = r": opCount | datatype [0-9]+ op |\[nranks=| globalrank [0-9]+$"
_FIELD = re.compile(r"\b(comm|rank|nranks|commId|parent|splitCount|color) (0x[0-9a-f]{1,16}|-?\d{1,10})\b")


def _call_columns() -> dict[str, pl.Expr]:
    """Counting words costs a fifth of what capturing them does."""
    word = pl.col("words").list.get
    later = pl.col("words").list.get(7) == "acc"

    def after_buffers(place: int) -> pl.Expr:
        return word(place + 2 * later.cast(pl.Int64), null_on_oob=True)

    return {
        "name": word(0).str.strip_suffix(":"),
        "launches": hexadecimal(word(2)),
        **{name: decimal(after_buffers(8 + 2 * nth)) for nth, name in enumerate(("count", "datatype", "reduction"))},
        "root": decimal(after_buffers(14)),
        "handle": hexadecimal(after_buffers(16)),
        "ranks": decimal(after_buffers(17).str.strip_chars("[nraks=]")),
        "rank": decimal(after_buffers(23)),
        "witness": pl.lit(Witness.LOG.value),
    }


_CALL_COLUMNS = _call_columns()


class RcclReader:
    signature = r" NCCL INFO (?:\w+: opCount |.* - Init (?:START|COMPLETE))"

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._names: dict[tuple[int, str], str | None] = {}
        """Of the communicators, by process and address."""
        self._starting: set[tuple[int, str]] = set()
        self._members: list[dict[str, Any]] = []
        self._pieces = 0

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A line that follows the program's own words is read, and stays a message too."""
        parts = _TEXT.str.split_exact(" NCCL INFO ", 1).struct.rename_fields(["prefix", "said"])
        is_whole = lines.select(
            _TEXT.str.contains(_WHOLE) & (_TEXT.str.count_matches(" NCCL INFO ", literal=True) == 1)
        )
        own = lines.filter(is_whole.to_series()).with_columns(parts.struct.unnest())
        others = lines.filter(~is_whole.to_series())
        senders = {prefix: re.search(LINE_PREFIX, f"{prefix[-400:]} NCCL INFO ") for prefix in own["prefix"].unique()}
        self._note_losses(others, own, [prefix for prefix, sender in senders.items() if not sender])
        own = self._with_processes(own, {prefix: sender for prefix, sender in senders.items() if sender})
        is_call = pl.col("said").str.contains(": opCount ", literal=True)
        calls = own.filter(is_call).with_columns(words=pl.col("said").str.split(" ")).with_columns(**_CALL_COLUMNS)
        self._source.add(COLLECTIVES, with_meanings(calls))
        changes = filter(None, map(self._change, own.filter(~is_call).iter_rows(named=True)))
        self._source.add(COMMUNICATOR_CHANGES, pl.DataFrame(list(changes), COMMUNICATOR_CHANGES.recorded_schema))
        alone = [prefix for prefix, sender in senders.items() if sender and not sender.start() and len(prefix) < 400]
        return lines.filter(~pl.col("id").is_in(own.filter(pl.col("prefix").is_in(alone))["id"].implode()))

    def _note_losses(self, others: pl.DataFrame, own: pl.DataFrame, unknown_senders: list[str]) -> None:
        pieces = others.filter(_TEXT.str.contains(_PIECE_OF_CALL) | pl.col("torn"))
        if unknown_senders:
            pieces = pl.concat([pieces, own.filter(pl.col("prefix").is_in(unknown_senders)).select(pieces.columns)])
        if not pieces.is_empty():
            self._pieces += len(pieces.filter(~pl.col("torn")))
            first = pieces.sort("id").head(1).with_columns(change=pl.lit(Change.LOST.value))
            self._source.add(COMMUNICATOR_CHANGES, first)

    def _with_processes(self, own: pl.DataFrame, senders: dict[str, re.Match[str]]) -> pl.DataFrame:
        pairs = [
            pair for pair in own.select("process", "prefix").unique(maintain_order=True).rows() if pair[1] in senders
        ]
        keys = [(process, senders[prefix]["host"], senders[prefix]["pid"]) for process, prefix in pairs]
        distinct = dict.fromkeys(keys)
        pids = Counter(process for process, _ in {(process, pid) for process, _, pid in distinct})
        found = {
            (process, host, pid): self._source.processes.of_pid(process, int(pid), host, alone=pids[process] == 1)
            for process, host, pid in distinct
        }
        rows = [(*pair, found[key]) for pair, key in zip(pairs, keys, strict=True)]
        numbers = pl.DataFrame(rows, {"process": pl.Int64, "prefix": pl.String, "number": pl.Int64}, orient="row")
        return own.join(numbers, on=["process", "prefix"], maintain_order="left").with_columns(process="number")

    def _change(self, line: dict[str, Any]) -> dict[str, Any] | None:
        fields = dict(_FIELD.findall(line["said"]))
        if not {"comm", "rank", "nranks"} <= set(fields):
            return None
        key = line["process"], fields["comm"]
        row = {name: line[name] for name in ("id", "line", "process")} | {
            "handle": (int(fields["comm"], 16) + 2**63) % 2**64 - 2**63,
            "witness": Witness.LOG,
        }
        if line["said"].endswith("Destroy COMPLETE"):
            return row | {"change": Change.LEFT}
        if line["said"].endswith("START"):
            self._starting.add(key)
        elif key in self._starting:
            self._starting.remove(key)
            return None
        self._names[key] = self._name(line["process"], fields)
        member = {"communicator": self._names[key], "rank": int(fields["rank"]), "ranks": int(fields["nranks"])}
        self._members.append(row | member)
        return row | member | {"change": Change.JOINED}

    def _name(self, process: int, fields: dict[str, str]) -> str | None:
        if "parent" not in fields:
            return fields.get("commId")
        parent = self._names.get((process, fields["parent"]))
        return parent and f"{parent[-200:]}/{fields.get('splitCount') or fields.get('commId')}.{fields.get('color')}"

    def _ranks(self) -> dict[int, int]:
        """Of processes that share the file with no prefix, or with their node's: those in the largest communicator."""
        largest = max((member["ranks"] for member in self._members), default=0)
        pairs = {(member["process"], member["rank"]) for member in self._members if member["ranks"] == largest}
        if len(pairs) < 2 or not is_one_to_one(pairs):
            return {}
        labelled = {row["process"]: row.get("rank") for row in self._source.processes.table().to_dicts()}
        return {} if is_one_to_one({(process, labelled[process]) for process, _ in pairs}) else dict(pairs)

    def finish(self) -> None:
        self._source.processes.ranks = self._ranks()
        if self._pieces:
            self._source.about.damage.append(
                f"RCCL's lines that other output has torn: {self._pieces:,}. "
                "NCCL_DEBUG_FILE=rccl.%h.%p.log gives each process a file."
            )


def rejoined(lines: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Mends `others`, the `lines` that are not the runtime's. RCCL's are buffered, so the runtime's cut them in two."""
    if len(others) == len(lines) or not others["text"].str.contains(RcclReader.signature).any():
        return others
    cut = lines.lazy().filter(~_TEXT.str.contains(f"^(?:{WRAPPERS})?{USUAL_HEAD}"), _TEXT.str.contains(USUAL_HEAD))
    heads = cut.select("line", head=_TEXT.str.head(_TEXT.str.find(USUAL_HEAD)))
    tails = others.lazy().select(tail="line", text="text")
    whole = (
        heads.join_asof(tails, left_on="line", right_on="tail", strategy="forward", check_sortedness=False)
        .select(line="tail", whole=pl.col("head") + _TEXT)
        .filter(pl.col("whole").str.contains(_WHOLE), pl.col("line").is_unique())
    )
    mended = others.lazy().join(whole, on="line", how="left", maintain_order="left")
    return mended.with_columns(text=pl.coalesce("whole", _TEXT)).drop("whole").collect()
